//! The steps that change ranges in Cilium's settings, and that restart what reads them.

use ipnet::IpNet;
use serde_json::{Value, json};

use super::config::{Config, RangeKey};
use super::daemon_set;
use crate::action::wait::{FieldsChanged, ObjectReady, Wait};
use crate::action::{RestartDaemonSet, RestartDeployment, SetFields, Target};
use crate::error::Result;
use crate::field_edits::FieldEdits;
use crate::finding::{Code, Finding, Place};
use crate::owner::ChartValues;
use crate::plan::{Change, Draft, RollbackStep, Step, triggers_of};
use crate::snapshot::ObjectRef;
use crate::snapshot::views::{DEPLOYMENT, WithMetadata};
use crate::text::shell_word;

const RENDER_TIMEOUT_MINUTES: u64 = 10;

/// Keys of the ConfigMap, each with the ranges that it is to have.
pub(super) type Wanted = Vec<(RangeKey, Vec<IpNet>)>;

pub(super) fn operator(config: &Config) -> ObjectRef {
    DEPLOYMENT.named(&config.id.namespace, "cilium-operator")
}

fn as_text(ranges: &[IpNet]) -> String {
    Vec::from_iter(ranges.iter().map(IpNet::to_string)).join(" ")
}

/// Changes the settings, in the values of Cilium's Helm release too if the plan may edit those.
/// Returns the rollback, which is empty if nothing changes.
pub(super) fn set(
    name: &str,
    reason: &str,
    wanted: &Wanted,
    draft: &mut Draft,
) -> Result<Vec<RollbackStep>> {
    let state = draft.state().clone();
    let config = Config::read(&state)?;
    let mut values = ChartValues {
        chart: "cilium",
        object: config.id.clone(),
        defaults: json!({"ipam": {"operator": {
            "clusterPoolIPv4PodCIDRList": ["10.0.0.0/8"],
            "clusterPoolIPv6PodCIDRList": ["fd00::/104"],
        }}}),
        before: json!({}),
        after: json!({}),
    };
    let mut before = json!({"data": {}});
    let mut after = before.clone();
    for (key, ranges) in wanted {
        let present = config.ranges_in(key.name)?;
        if present != *ranges {
            key.set_value(&mut values.before, &present);
            key.set_value(&mut values.after, ranges);
            before["data"][key.name] = config.written(key.name).cloned().unwrap_or_default();
            after["data"][key.name] = as_text(ranges).into();
        }
    }
    let edits = FieldEdits::between(&before, &after);
    if edits.is_empty() {
        return Ok(Vec::new());
    }

    let written = values.write(&state, &format!("-{name}"), draft)?;
    let mut undo = written.undo;
    if written.owner_applies_edit {
        // An edit of our own could be overtaken by the upgrade that an earlier one has started.
        let changed = FieldsChanged {
            object: config.id,
            edits,
        };
        let wait = Step::new(name, reason, Wait::new(changed, RENDER_TIMEOUT_MINUTES));
        let triggers = triggers_of(&undo);
        undo.extend(wait.undo().map(|undo| undo.step.triggered_by(&triggers)));
        draft.add_step(wait)?;
        if let Some(object) = values.ready_flux_release(&state)? {
            let ready = Wait::new(ObjectReady { object }, RENDER_TIMEOUT_MINUTES);
            let why = "The upgrade may restart Cilium, and Flux undoes one that fails.";
            draft.add_step(Step::new(&format!("{name}-await-upgrade"), why, ready))?;
        }
    } else {
        let target = Target::named(config.id);
        undo.push(draft.add_edit(Step::new(name, reason, SetFields { target, edits }))?);
    }
    Ok(undo)
}

/// Restarts the operator. The rollback does so again if one of the `triggers` has acted.
pub(super) fn restart_operator(name: &str, triggers: &[String], draft: &Draft) -> Result<Change> {
    let deployment = operator(&Config::read(draft.state())?);
    let why = "The operator reads its ranges only when it starts.";
    let restart = Step::new(name, why, RestartDeployment { deployment });
    Ok(Change::repeated_in_rollback(vec![restart], triggers))
}

/// Like [`restart_operator`], for the agents of all nodes.
pub(super) fn restart_agents(name: &str, triggers: &[String], draft: &Draft) -> Change {
    let restart = daemon_set(draft.state()).map(|object| {
        let why = "An agent reads the native routing range only when it starts.";
        Step::new(name, why, RestartDaemonSet::new(object.id.clone(), None))
    });
    let mut change = Change::repeated_in_rollback(Vec::from_iter(restart), triggers);
    let line = "Cilium's agents, one at a time, for the native routing range. Their nodes' pods keep running.";
    change.summary.restarts.push(line.into());
    change
}

/// The note with the values that make the move last, if the plan could not write them.
pub(super) fn values_to_keep(wanted: &Wanted, draft: &Draft) -> Result<Option<Finding>> {
    let config = Config::read(draft.state())?;
    let Some(object) = draft.state().get(&config.id) else {
        return Ok(None);
    };
    if wanted.is_empty() || draft.owner_has_change(&config.id) {
        return Ok(None);
    }
    let mut values = Value::Null;
    for (key, ranges) in wanted {
        key.set_value(&mut values, ranges);
    }
    let message = format!(
        "The plan edits Cilium's ConfigMap, and cannot edit the values that it is rendered from. They \
         must get {values}."
    );
    let remedy = "Put that in your values file after the move. If you upgrade by hand, set \
        CILIUM_VERSION to the version that runs now.";
    let mut finding =
        Finding::new(Code::UpgradeReverts, message, remedy).at([Place::object(&config.id)]);
    let annotations = object.view::<WithMetadata>()?.metadata.annotations;
    if let Some(release) = annotations.get("meta.helm.sh/release-name") {
        finding.commands.push(format!(
            "echo '{values}' | helm upgrade --namespace {} --version \"$CILIUM_VERSION\" --reuse-values \
             --values - -- {} cilium/cilium",
            shell_word(&config.id.namespace),
            shell_word(release)
        ));
    }
    Ok(Some(finding))
}
