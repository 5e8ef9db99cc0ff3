//! Restarts k3s on a host. Its containers keep running meanwhile.

use super::host::Host;
use crate::action::{Action, Effect, RestartUnit, Subject};
use crate::cni::Towards;
use crate::distro::RestartAndWait;
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::owner;
use crate::plan::{Change, Draft, RollbackStep, Step};
use crate::snapshot::Snapshot;
use crate::snapshot::views::{NODE, Node, WithMetadata};

pub(super) fn action(host: &Host<'_>) -> RestartUnit {
    RestartUnit {
        reloads_unit_files: true,
        // k3s's unit has no timeout for its start.
        no_block: true,
        ..RestartUnit::new(host.name, &host.unit.name)
    }
}

/// The effect of a restart that a simulation does not show.
pub(super) fn restarted(node: &str) -> String {
    format!("k3s on {node} lists its new flags in an annotation of its Node.")
}

pub(super) struct Restart<'a> {
    /// It makes the ids of this restart's steps differ from those of the node's other restarts.
    pub name_prefix: &'a str,
    pub reason: &'a str,
    /// It is `false` while a move of the Services leaves the pods without DNS.
    pub pods_can_be_ready: bool,
}

impl Restart<'_> {
    /// Adds the restart and its waits. The rollback repeats them if one of the `triggers` has acted.
    pub(super) fn add(
        &self,
        node: &str,
        triggers: &[String],
        draft: &mut Draft,
    ) -> Result<Vec<RollbackStep>> {
        let change = self.change(node, triggers, draft.state())?;
        draft.add_change(change)
    }

    /// Like [`add`](Self::add), for a restart that has other effects in the rollback than in the plan.
    pub(super) fn add_with_effects(
        &self,
        node: &str,
        effects: impl Fn(Towards) -> Vec<Effect>,
        triggers: &[String],
        draft: &mut Draft,
    ) -> Result<Vec<RollbackStep>> {
        let mut change = self.change(node, triggers, draft.state())?;
        for (step, undo) in change.steps.iter_mut().zip(&mut change.undo) {
            if matches!(step.action, Action::RestartUnit(_)) {
                step.effects.extend(effects(Towards::NewRange));
                undo.step.effects.extend(effects(Towards::OldRange));
            }
        }
        draft.add_change(change)
    }

    fn change(&self, node: &str, triggers: &[String], state: &Snapshot) -> Result<Change> {
        let view: Node = match state.get(&NODE.named("", node)) {
            Some(object) => object.view()?,
            None => Node::default(),
        };
        let name = format!("{}restart-k3s", self.name_prefix);
        let host = Host::require(state, node)?;
        let mut restart = Step::new(&name, self.reason, action(&host));
        // Only a server's flags are ever compared with its settings.
        if host.role() == Some("server") {
            restart.effects.push(Effect::not_shown(&restarted(node)));
        }
        let waits =
            RestartAndWait::of_kubelet(node, &view).if_pods_can_be_ready(self.pods_can_be_ready);
        Ok(waits.change(self.name_prefix, vec![restart], triggers))
    }
}

/// The risk for objects that the plan edits, and that a server's restart would then restore. A server
/// applies each file in its folder of manifests whenever it starts.
pub(super) fn check_reapplied_manifests(
    snapshot: &Snapshot,
    draft: &Draft,
) -> Result<Option<Finding>> {
    let mut places = Vec::new();
    for step in draft.steps() {
        if matches!(step.action, Action::SetField(_) | Action::SetFields(_))
            && let Subject::Object(id) = step.action.subject()
            && let Some(object) = snapshot.get(&id)
            && let Some(addon) = owner::addon_name(&object.view::<WithMetadata>()?.metadata)
        {
            let place = Place::object(&id).with_detail(format!("from the manifest {addon}"));
            if !places.contains(&place) {
                places.push(place);
            }
        }
    }
    let message = "A server applies these objects again whenever it starts, as it may during this very \
        run. That undoes the plan's edits, and can cut off the pods that have moved.";
    let remedy = "On every server, create an empty file beside each manifest, with .skip added to its \
        name. Remove it only once the manifest has the new range.";
    Ok(Finding::new(Code::ManifestReapplied, message, remedy).if_found_at(places))
}

/// Tells the reviewer what the restarts of the servers cost.
pub(super) fn describe_server_restarts(server_count: usize, draft: &mut Draft) {
    let summary = draft.summary();
    let line = "k3s on each server, one at a time. Its containers keep running.";
    summary.restarts.push(line.into());
    let outage = match server_count {
        1 => "The API is down while the server restarts.",
        2 => "With embedded etcd, the API is down while either of the two servers restarts.",
        _ => return,
    };
    summary.disruption.push(outage.into());
}
