//! The Services' range on MicroK8s: the files under `args`.
//!
//! Each function adds steps, and gives the rollback's entries in order.

use std::collections::BTreeSet;

use super::allocator::{self, GATES_FLAG};
use super::survey::{STALE_PODS, Survey};
use crate::error::Result;
use crate::hostfile::flags;
use crate::hostfile::splice::{Setting, TextEdit};
use crate::jobs::change_cidr::recovery::Recovery;
use crate::jobs::change_cidr::{files, restarts};
use crate::plan::{Action, Draft, RollbackStep, Step};
use crate::platform::microk8s::{self, Daemon, Form, Host};

/// A restart of the services in which some daemons run.
struct Restart<'r, 's> {
    /// How the names of its steps start.
    prefix: &'r str,
    host: &'r Host<'s>,
    daemons: BTreeSet<Daemon>,
    /// The edits that call for it, which come first in the rollback.
    edits: Vec<RollbackStep>,
    pods_can_be_ready: bool,
}

impl<'s> Restart<'_, 's> {
    fn add(self, hosts: &[&Host<'s>], draft: &mut Draft) -> Result<Vec<RollbackStep>> {
        let mut services: Vec<&str> = self
            .daemons
            .iter()
            .filter_map(|daemon| self.host.service(*daemon))
            .collect();
        services.dedup();
        let causes: Vec<String> = self
            .edits
            .iter()
            .flat_map(|edit| edit.triggers.clone())
            .collect();
        let mut undo: Vec<RollbackStep> = self.edits.into_iter().rev().collect();
        if services.is_empty() {
            return Ok(undo);
        }
        let mut recovery = Recovery::of_snap_services(self.host, &services, hosts);
        if !self.pods_can_be_ready {
            recovery = recovery.ignoring_pods();
        }
        let steps = |prefix: &str| {
            recovery.around(
                prefix,
                restarts::restart_services(prefix, self.host, &services),
            )
        };
        draft.push_all(steps(self.prefix))?;
        undo.extend(
            steps(&format!("undo-{}", self.prefix))
                .into_iter()
                .map(|step| step.triggered_by(&causes)),
        );
        Ok(undo)
    }
}

/// Adds the gate to the last use of the flag, or the flag to the file.
fn add_the_gate(node: &str, draft: &mut Draft) -> Result<()> {
    let edit = draft
        .state()
        .read_node_file(node, microk8s::API_SERVER, |text| {
            let flag = |gates: &str| format!("--{GATES_FLAG}={}", allocator::with_the_gate(gates));
            let changes = match flags::value(text, GATES_FLAG) {
                Some(last) => vec![flags::on_own_line(text, &last.span, &flag(&last.value))],
                None => flags::at_end(text, &[flag("")]),
            };
            TextEdit::new(
                Setting::Flag {
                    name: GATES_FLAG.into(),
                    commented_out: false,
                },
                text,
                changes,
            )
        })?;
    let action = edit.flatten().map(|edit| Action::EditFile {
        node: node.into(),
        path: microk8s::API_SERVER.into(),
        edit,
    });
    draft.push_all(action.map(|action| Step::new("add-feature-gate", allocator::WHY_GATE, action)))
}

pub(super) fn reflag(survey: &Survey<'_>, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
    let mut undo = Vec::new();
    let hosts = microk8s::hosts(survey.snapshot)?;
    let hosts = microk8s::workers_first(&hosts);
    for &host in &hosts {
        let (mut edits, mut daemons) = (Vec::new(), BTreeSet::new());
        if survey.lacking_the_gate.contains(host.name) {
            add_the_gate(host.name, draft)?;
            daemons.insert(Daemon::ApiServer);
        }
        for (holder, shift) in microk8s::SERVICE_HOLDERS
            .iter()
            .flat_map(|holder| survey.shifts.iter().map(move |shift| (holder, shift)))
        {
            let edit = files::edit_one(
                &format!("edit-{}{}", holder.name, shift.suffix()),
                shift,
                (host.name, holder, false),
                draft,
            )?;
            // Nothing shows whether a daemon has read an edit of an earlier plan.
            let has_it =
                survey
                    .snapshot
                    .read_node_file(host.name, holder.path, |text| match holder.form {
                        Form::NoProxy => files::exempts(text, shift.new),
                        _ => Ok(holder.ranges(text, shift.new)?.contains(&shift.new)),
                    })?;
            daemons.extend(
                holder
                    .read_by
                    .iter()
                    .filter(|_| edit.is_some() || (survey.is_underway && has_it == Some(true))),
            );
            edits.extend(edit);
        }
        let restart = Restart {
            prefix: "",
            host,
            daemons,
            edits,
            pods_can_be_ready: survey.bridges,
        };
        undo.splice(..0, restart.add(&hosts, draft)?);
    }
    Ok(undo)
}

pub(super) fn redirect(survey: &Survey<'_>, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
    const FLAG: &str = "cluster-dns";
    let mut undo = Vec::new();
    let hosts = microk8s::hosts(survey.snapshot)?;
    let hosts = microk8s::workers_first(&hosts);
    for &host in &hosts {
        let edit = draft
            .state()
            .read_node_file(host.name, microk8s::KUBELET, |text| {
                let is_current = flags::value(text, FLAG)
                    .is_none_or(|flag| survey.with_dns(&flag.value) == flag.value);
                let changes = if is_current {
                    Vec::new()
                } else {
                    files::flag(text, FLAG, &|value| survey.with_dns(value), false)?
                };
                TextEdit::new(
                    Setting::Flag {
                        name: FLAG.into(),
                        commented_out: false,
                    },
                    text,
                    changes,
                )
            })?;
        let action = edit.flatten().map(|edit| Action::EditFile {
            node: host.name.into(),
            path: microk8s::KUBELET.into(),
            edit,
        });
        let edit = action
            .map(|action| {
                draft.edit(Step::new(
                    "edit-dns",
                    "The kubelet gives each new pod this name server.",
                    action,
                ))
            })
            .transpose()?;
        if edit.is_some() || survey.marks.contains_key(STALE_PODS) {
            let daemons = [Daemon::Kubelet].into();
            let edits = Vec::from_iter(edit);
            let restart = Restart {
                prefix: "dns-",
                host,
                daemons,
                edits,
                pods_can_be_ready: survey.bridges,
            };
            undo.extend(restart.add(&hosts, draft)?);
        }
    }
    Ok(undo)
}
