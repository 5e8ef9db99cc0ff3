//! What a plan and its rollback must be allowed to do, and on which hosts.

use std::collections::BTreeSet;

use super::probe;
use super::request::Location;
use super::schedule::Settings;
use crate::plan::{Action, Chore, Condition, Plan, Step, Task};
use crate::snapshot::ObjectRef;
use crate::snapshot::views::{ENDPOINTS, EVENT, LEASE, NODE, POD, SECRET, SERVICE};

/// A request that the API server must allow.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Right {
    pub verb: &'static str,
    pub at: Location,
    pub subresource: &'static str,
}

fn wanted<'p>(plan: &'p Plan, settings: &Settings) -> impl Iterator<Item = &'p Step> {
    plan.every_step()
        .filter(|step| !settings.skip.contains(&step.id))
}

/// The nodes on which the plan reads or acts.
pub fn hosts<'p>(plan: &'p Plan, settings: &Settings) -> BTreeSet<&'p str> {
    let on_host = wanted(plan, settings).filter(|step| !matches!(step.action, Action::Wait { .. }));
    on_host.filter_map(|step| step.action.node()).collect()
}

pub fn rights(plan: &Plan, settings: &Settings) -> BTreeSet<Right> {
    let mut rights = BTreeSet::new();
    let mut need = |verbs: &[&'static str], at: Location, subresource| {
        rights.extend(verbs.iter().map(|verb| Right {
            verb,
            at: at.clone(),
            subresource,
        }));
    };
    for action in wanted(plan, settings).map(|step| &step.action) {
        let object = action
            .object()
            .map(|id| Location::of(&id))
            .unwrap_or_default();
        if action.object().is_some() {
            need(&["get"], object.clone(), "");
        }
        match action {
            Action::Create { .. } => need(
                &["create"],
                Location {
                    name: String::new(),
                    ..object
                },
                "",
            ),
            Action::SetField { .. }
            | Action::SetEntry { .. }
            | Action::SetFields { .. }
            | Action::Annotate { .. } => need(&["patch"], object, ""),
            Action::Delete { .. } => need(&["delete"], object, ""),
            Action::DeleteVolume { .. } => need(&["delete", "patch"], object, ""),
            Action::Host {
                task: Task::TryJoin { .. } | Task::Join { .. },
                ..
            } => {
                need(
                    &["create", "delete"],
                    Location::all(SECRET, "kube-system"),
                    "",
                );
            }
            Action::DeleteInRange {
                api_version, kind, ..
            } => {
                need(
                    &["list", "delete"],
                    Location::of(&ObjectRef::new(api_version, kind, "", "")),
                    "",
                );
            }
            Action::Readdress { endpoints, .. } => {
                if endpoints.is_some() {
                    need(
                        &["get", "create"],
                        Location::all(ENDPOINTS, &object.namespace),
                        "",
                    );
                }
                need(
                    &["delete", "create"],
                    Location {
                        name: String::new(),
                        ..object
                    },
                    "",
                );
            }
            Action::Unbridge {} => need(&["list", "patch"], Location::all(SERVICE, ""), ""),
            Action::RenewPods { at_once: true } => {
                need(&["list", "delete"], Location::all(POD, ""), "")
            }
            Action::RestartPods { owner, .. } => need(
                &["list", "delete"],
                Location::all(POD, &owner.namespace),
                "",
            ),
            Action::RecreatePods { .. }
            | Action::Drain { .. }
            | Action::Vacate { .. }
            | Action::Rewire { .. }
            | Action::RenewPods { .. } => {
                need(&["list"], Location::all(POD, ""), "");
                need(&["create"], Location::all(POD, ""), "eviction");
                super::pods::COUNTED_OWNERS
                    .iter()
                    .for_each(|kind| need(&["get"], Location::all(*kind, ""), ""));
            }
            Action::Wait {
                condition: Condition::NodeReady { .. },
                ..
            } => {
                need(&["get"], Location::all(NODE, ""), "");
                need(&["get"], Location::all(LEASE, super::waits::HEARTBEATS), "");
            }
            Action::Wait {
                condition: Condition::PodNetwork { .. } | Condition::NodeNetwork { .. },
                ..
            } => {
                need(&["list"], Location::all(NODE, ""), "");
                need(
                    &["list", "create", "delete"],
                    Location::all(POD, probe::NAMESPACE),
                    "",
                );
            }
            Action::Wait {
                condition: Condition::RangeUnused { .. },
                ..
            } => {
                [NODE, POD]
                    .into_iter()
                    .for_each(|kind| need(&["list"], Location::all(kind, ""), ""));
            }
            Action::Wait {
                condition: Condition::NoteReadyPods { .. } | Condition::PodsReadyAgain { .. },
                ..
            } => {
                need(&["list"], Location::all(POD, ""), "");
            }
            Action::Wait {
                condition: Condition::TunnelsMoved(tunnels),
                ..
            } => {
                need(&["list"], Location::all(NODE, ""), "");
                need(
                    &["list", "delete"],
                    Location::all(POD, &tunnels.agent.namespace),
                    "",
                );
            }
            Action::Upkeep {
                chore: Chore::Shed { .. },
                ..
            } => need(&["get"], Location::all(NODE, ""), ""),
            Action::Wait {
                condition: Condition::Balancer { service, .. },
                ..
            } => {
                need(&["list"], Location::all(EVENT, &service.namespace), "");
            }
            Action::Wait {
                condition: Condition::Admitted { metadata, .. },
                ..
            } => {
                need(
                    &["create"],
                    Location::all(POD, metadata["namespace"].as_str().unwrap_or_default()),
                    "",
                );
            }
            Action::Wait {
                condition:
                    Condition::RolledOut { .. }
                    | Condition::Changed { .. }
                    | Condition::Dropped { .. }
                    | Condition::FlannelStarted { .. },
                ..
            }
            | Action::WriteFile { .. }
            | Action::EditHosts { .. }
            | Action::Host { .. }
            | Action::EditFile { .. }
            | Action::EditFields { .. }
            | Action::Upkeep { .. }
            | Action::EditManifest { .. }
            | Action::SetForwardRules { .. }
            | Action::Restart { .. } => {}
        }
    }
    rights
}
