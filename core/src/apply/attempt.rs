//! One step while it runs: what to observe for it, and what that calls for.

use std::time::Duration;

use super::journal::{Journal, Progress, Witness};
use super::membership::{Context, Membership};
use super::pods::{self, Leaving, Recreation};
use super::probe::{self, Probes, Scope};
use super::request::{Filter, Location, Operation, Query, Read};
use super::schedule::Settings;
use super::steady::Steady;
use super::tunnels::TunnelWatch;
use super::waits::{self, HEARTBEATS, Heartbeat};
use super::{balancer, edits, readdress, ready_pods, units, upkeep};
use crate::error::{Error, Result};
use crate::plan::{Action, Condition, Plan, State, Step};
use crate::snapshot::views::{EVENT, LEASE, NODE, SERVICE};
use crate::snapshot::{Object, ObjectRef, Snapshot};

pub(super) enum Verdict {
    /// With the UID of what the step created.
    Done(Option<String>),
    /// The witness is journalled first.
    Act(Vec<Operation>, Option<Witness>),
    Wait(String),
    /// One part is behind, and something else must be observed. The time starts again.
    Again,
}

pub(super) fn conflict(step: &Step, expected: &str, found: &str) -> Error {
    let place = step
        .action
        .path()
        .map(str::to_owned)
        .or_else(|| step.action.object().map(|id| id.to_string()));
    let place = place.map_or(String::new(), |place| format!(" in {place}"));
    let message = format!(
        "step {} expects {expected}{place}, but finds {found}; put that back, plan again, or skip the step",
        step.id
    );
    Error::new("conflict", message)
}

/// What is kept between observations. A killed run loses it, and can do without.
#[derive(Default)]
pub(super) struct Attempt {
    /// Whether this process has changed something for the step.
    pub acted: bool,
    /// Whether the changes that were last asked for were all made.
    pub is_through: bool,
    membership: Membership,
    heartbeat: Option<Heartbeat>,
    /// How often in a row a wait has seen what it wants.
    looks: usize,
    recreation: Recreation,
    probes: Probes,
    steady: Steady,
    tunnels: TunnelWatch,
}

impl Attempt {
    pub(super) fn new(progress: Option<&Progress>) -> Self {
        Self {
            recreation: Recreation::resuming(progress),
            ..Self::default()
        }
    }

    /// How long the step may take or, where it replaces pods, each of them.
    pub(super) fn limit(action: &Action) -> Duration {
        Duration::from_secs(match action {
            Action::Wait {
                timeout_seconds, ..
            } => *timeout_seconds,
            Action::RecreatePods { .. }
            | Action::RestartPods { .. }
            | Action::Drain { .. }
            | Action::Host { .. }
            | Action::Vacate { .. }
            | Action::Rewire { .. }
            | Action::RenewPods { .. }
            | Action::Upkeep { .. }
            | Action::Readdress { .. }
            | Action::Delete { .. } => 600,
            Action::EditFile { .. }
            | Action::EditManifest { .. }
            | Action::WriteFile { .. }
            | Action::SetForwardRules { .. } => 120,
            _ => 300,
        })
    }

    pub(super) fn queries(&self, action: &Action, settings: &Settings) -> Vec<Query> {
        let object = action.object().map(|id| Query::get(&id));
        let others = match action {
            Action::EditFile { node, path, .. }
            | Action::EditManifest { node, path, .. }
            | Action::WriteFile { node, path, .. }
            | Action::EditFields { node, path, .. }
            | Action::EditHosts { node, path, .. } => {
                vec![Query::Host {
                    node: node.clone(),
                    read: Read::File(path.clone()),
                }]
            }
            Action::SetForwardRules { node, backend, .. } => {
                let program = format!("{backend}-save");
                vec![Query::output(node, &program, &[&program])]
            }
            Action::Restart { node, unit } => vec![units::query(node, unit)],
            Action::DeleteInRange {
                api_version, kind, ..
            } => {
                vec![Query::List(
                    Location::of(&ObjectRef::new(api_version, kind, "", "")),
                    Filter::default(),
                )]
            }
            Action::RestartPods { owner, .. } => vec![Query::pods(&owner.namespace)],
            Action::RenewPods { at_once: true } => vec![Query::pods("")],
            Action::Upkeep { node, chore } => upkeep::queries(node, chore),
            Action::Readdress {
                object,
                endpoints: Some(_),
                ..
            } => vec![Query::get(&readdress::endpoints_of(object))],
            Action::Unbridge {} => vec![Query::list(SERVICE, "")],
            Action::RecreatePods { .. }
            | Action::Drain { .. }
            | Action::Vacate { .. }
            | Action::Rewire { .. }
            | Action::RenewPods { .. } => self.recreation.queries(),
            Action::Host { node, task } => self.membership.queries(node, task),
            Action::Wait { condition, .. } => match condition {
                Condition::NodeReady { node } => {
                    vec![
                        Query::get(&NODE.named("", node)),
                        Query::get(&LEASE.named(HEARTBEATS, node)),
                    ]
                }
                Condition::PodNetwork { .. } | Condition::NodeNetwork { .. } => {
                    Probes::queries(settings)
                }
                Condition::RangeUnused { .. } => vec![Query::pods(""), Query::list(NODE, "")],
                Condition::NoteReadyPods { node } | Condition::PodsReadyAgain { node } => {
                    vec![Query::pods_on(node)]
                }
                Condition::TunnelsMoved(tunnels) => {
                    vec![Query::pods(&tunnels.agent.namespace), Query::list(NODE, "")]
                }
                Condition::FlannelStarted {
                    node, subnet_file, ..
                } => {
                    vec![Query::Host {
                        node: node.clone(),
                        read: Read::File(subnet_file.clone()),
                    }]
                }
                Condition::Admitted { metadata, .. } => vec![probe::dry_run(settings, metadata)],
                Condition::Balancer { service, .. } => vec![Query::list(EVENT, &service.namespace)],
                Condition::RolledOut { .. }
                | Condition::Changed { .. }
                | Condition::Dropped { .. } => Vec::new(),
            },
            Action::Create { .. }
            | Action::SetField { .. }
            | Action::SetEntry { .. }
            | Action::SetFields { .. }
            | Action::Annotate { .. }
            | Action::Readdress { .. }
            | Action::DeleteVolume { .. }
            | Action::Delete { .. } => Vec::new(),
        };
        object.into_iter().chain(others).collect()
    }

    pub(super) fn decide(
        &mut self,
        step: &Step,
        seen: &Snapshot,
        run: (&Plan, &Journal, &Settings),
        now: Duration,
    ) -> Result<Verdict> {
        let (plan, journal, settings) = run;
        let witness = journal
            .progress(&step.id)
            .and_then(|progress| progress.witness.as_ref());
        let has_started = journal.has_started(step);
        let node = step.action.node().unwrap_or_default();
        let context = Context {
            step,
            node,
            journal: journal.id(),
            settings,
            has_started,
            is_through: self.is_through,
        };
        match &step.action {
            Action::Restart { node, unit } => Ok(units::restart(
                (node, unit),
                seen,
                witness,
                self.acted,
                (&mut self.steady, now),
            )),
            Action::RestartPods { owner, node } => {
                pods::restart(step, (owner, node.as_deref()), seen, witness)
            }
            Action::RecreatePods { ranges } => {
                self.recreation.decide(step, Leaving::Range(ranges), seen)
            }
            Action::Rewire { node, .. } => self.recreation.renew(step, Some(node), seen),
            Action::Drain { node, stranded } => {
                self.recreation
                    .decide(step, Leaving::Node(node, stranded), seen)
            }
            Action::Vacate { node } => self.recreation.decide(step, Leaving::Network(node), seen),
            Action::RenewPods { at_once: true } => pods::delete_all(seen, witness),
            Action::RenewPods { .. } => self.recreation.renew(step, None, seen),
            Action::Host { task, .. } => self.membership.decide(task, seen, &context),
            Action::Upkeep { chore, .. } => upkeep::decide(chore, seen, &context),
            Action::Readdress {
                object,
                before,
                after,
                bridge,
                ..
            } => readdress::decide(
                step,
                (object, before, after, *bridge),
                (seen, journal),
                &mut self.looks,
            ),
            Action::Unbridge {} => readdress::unbridge(seen),
            Action::Wait { condition, .. } => match condition {
                Condition::NodeReady { node } => {
                    waits::node_ready(step, node, seen, &mut self.heartbeat)
                }
                Condition::NoteReadyPods { node } => ready_pods::note(node, seen, witness),
                Condition::PodsReadyAgain { node } => {
                    ready_pods::wait(node, seen, journal, &mut self.steady, now)
                }
                Condition::TunnelsMoved(tunnels) => self.tunnels.decide(step, tunnels, seen, now),
                Condition::FlannelStarted {
                    node,
                    subnet_file,
                    network,
                } => waits::flannel_started(node, subnet_file, *network, seen),
                Condition::RolledOut { workload } => {
                    waits::rolled_out(existing(step, workload, seen)?)
                }
                Condition::Changed { object, edits } => waits::changed(object, edits, seen),
                Condition::Dropped {
                    object,
                    annotation,
                    value,
                } => waits::dropped(object, annotation, value, seen),
                Condition::Balancer { service, synced } => {
                    balancer::ready(service, *synced, seen, &mut self.looks)
                }
                Condition::Admitted { spec, given, .. } => waits::admitted(spec, *given, seen),
                Condition::PodNetwork { ranges, dns } => {
                    self.probes
                        .decide(step, (Scope::Moved(ranges), *dns), seen, settings)
                }
                Condition::NodeNetwork { nodes, dns } => {
                    self.probes
                        .decide(step, (Scope::Nodes(nodes), *dns), seen, settings)
                }
                Condition::RangeUnused { ranges, .. } => Ok(match step.state(seen)? {
                    State::Conflict { found, .. } => {
                        Verdict::Wait(format!("still in {}: {found}", ranges.left()))
                    }
                    _ => Verdict::Done(None),
                }),
            },
            _ => edits::decide(step, seen, plan, journal, self.acted),
        }
    }
}

pub(super) fn existing<'s>(step: &Step, id: &ObjectRef, seen: &'s Snapshot) -> Result<&'s Object> {
    seen.get(id)
        .ok_or_else(|| conflict(step, &id.to_string(), "no such object"))
}
