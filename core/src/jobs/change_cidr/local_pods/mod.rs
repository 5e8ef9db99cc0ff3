//! Keeps the source addresses of Calico's pods while they are in two ranges.
//!
//! kube-proxy masquerades a call to a Service unless it comes from a local pod, and knows those by its one range. So it
//! would masquerade the pods of the other, and a network policy would drop their calls. For the move, it knows them by
//! the name of their interface instead. The setting is put back once every pod is in the new range.

mod kubeadm;
mod microk8s;

use serde_json::{Value, json};

pub(super) use self::microk8s::has_flags;
use super::survey::Survey;
use super::{Distribution, marks, policies};
use crate::error::Result;
use crate::intent::ChangeCidr;
use crate::manifest::FieldPath;
use crate::plan::{Draft, RollbackStep};
use crate::platform::calico;
use crate::snapshot::Snapshot;

/// On calico-node's DaemonSet during a move: the old pools' ranges. Once MicroK8s has restarted, nothing else shows them.
pub(super) const FORMER_RANGES: &str = "kuberefit/former-pod-ranges";
/// Beside it while kube-proxy goes by interfaces: the settings that it had, as JSON.
const FORMER_SETTINGS: &str = "kuberefit/former-kube-proxy-settings";
const MODE: &str = "InterfaceNamePrefix";
const PREFIX: &str = "cali";
/// The minor version in which kube-proxy gained that mode.
const FIRST_MINOR: u32 = 24;

/// What kube-proxy would do to the calls of one range's pods.
pub(super) enum Masquerading {
    /// Nothing that it does not do now: it does not go by the pod range.
    Unchanged,
    /// It can go by interfaces for the move. With the settings to put back.
    Avoidable(Value),
    /// With the reason.
    Unavoidable(String),
}

pub(super) fn assess(survey: &Survey<'_>) -> Result<Masquerading> {
    if !survey.is_underway() {
        return Ok(Masquerading::Unchanged);
    }
    if let Some(settings) = former_settings(survey.snapshot)? {
        return Ok(Masquerading::Avoidable(settings));
    }
    let found = match survey.setup.distribution {
        Distribution::Kubeadm => kubeadm::assess(survey.snapshot)?,
        Distribution::MicroK8s => microk8s::assess(survey)?,
    };
    if !matches!(found, Masquerading::Avoidable(_)) {
        return Ok(found);
    }
    if survey.nodes.iter().any(|node| {
        node.host
            .node
            .minor()
            .is_none_or(|minor| minor < FIRST_MINOR)
    }) {
        return Ok(Masquerading::Unavoidable(format!(
            "before 1.{FIRST_MINOR}, it can know local pods only by a range"
        )));
    }
    if has_other_interfaces(survey.snapshot)? {
        return Ok(Masquerading::Unavoidable(format!(
            "the pods' interfaces are not all named {PREFIX}"
        )));
    }
    Ok(found)
}

fn has_other_interfaces(snapshot: &Snapshot) -> Result<bool> {
    let Some(agent) = snapshot.get(&calico::agent()) else {
        return Ok(false);
    };
    let variable = FieldPath::of("spec.template.spec.containers")
        .named("calico-node")
        .key("env")
        .named("FELIX_INTERFACEPREFIX");
    Ok(variable
        .get(&agent.view()?)
        .is_some_and(|entry| entry["value"] != PREFIX))
}

fn former_settings(snapshot: &Snapshot) -> Result<Option<Value>> {
    let Some(agent) = snapshot.get(&calico::agent()) else {
        return Ok(None);
    };
    let damaged = |_| {
        agent.fault(&format!(
            "its annotation {FORMER_SETTINGS} is no JSON mapping; mend it, or remove it"
        ))
    };
    let text = marks::read(snapshot, &agent.id, FORMER_SETTINGS)?;
    text.map(|text| {
        serde_json::from_str(&text)
            .map(Value::Object)
            .map_err(damaged)
    })
    .transpose()
}

/// Whether a move has set kube-proxy to go by interfaces, and so will restart it at its end.
pub(super) fn is_switched(snapshot: &Snapshot) -> Result<bool> {
    Ok(former_settings(snapshot)?.is_some())
}

/// Notes what the later steps would leave no trace of.
pub(super) fn mark(survey: &Survey<'_>, draft: &mut Draft) -> Result<Option<RollbackStep>> {
    let mut annotations = json!({});
    if survey.is_snap() && !survey.old_pools.is_empty() {
        let noted =
            marks::read(survey.snapshot, &calico::agent(), FORMER_RANGES)?.unwrap_or_default();
        let mut ranges: Vec<String> = noted.split_terminator(',').map(str::to_owned).collect();
        ranges.extend(survey.old_pools.iter().map(|pool| pool.range.to_string()));
        ranges.sort();
        ranges.dedup();
        annotations[FORMER_RANGES] = ranges.join(",").into();
    }
    if let Masquerading::Avoidable(settings) = &survey.masquerading {
        annotations[FORMER_SETTINGS] = settings.to_string().into();
    }
    let why = "If the move is interrupted, a new plan still knows what is left of it.";
    marks::write("mark-move", why, &calico::agent(), &annotations, draft)
}

/// Has kube-proxy go by interfaces, or raises the policies that will drop calls. Gives the rollback's entries, in order.
/// On MicroK8s only the files change: the restart is the one that takes up the new range.
pub(super) fn switch(survey: &Survey<'_>, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
    match (&survey.masquerading, survey.setup.distribution) {
        (Masquerading::Unchanged, _) => Ok(Vec::new()),
        (Masquerading::Avoidable(_), Distribution::Kubeadm) => kubeadm::switch(draft),
        (Masquerading::Avoidable(_), Distribution::MicroK8s) => microk8s::switch(survey, draft),
        (Masquerading::Unavoidable(reason), _) => {
            let cause = format!(
                "kube-proxy masquerades the calls of one range's pods during the move, since {reason}."
            );
            draft.raise(policies::dropping_calls(survey.snapshot, &cause)?);
            Ok(Vec::new())
        }
    }
}

/// The last part of a pod move, once every family has moved.
pub(super) fn put_back(
    change: &ChangeCidr,
    distribution: Distribution,
    draft: &mut Draft,
) -> Result<()> {
    let Some(settings) = former_settings(draft.state())? else {
        draft.phase("Finish the move", None);
        let mark_again = unmark(draft)?;
        draft.add_rollback(mark_again);
        return Ok(());
    };
    draft.phase("Have kube-proxy know local pods by their range again", None);
    let switch_again = match distribution {
        Distribution::Kubeadm => kubeadm::put_back(change, &settings, draft)?,
        Distribution::MicroK8s => microk8s::put_back(draft)?,
    };
    let mark_again = unmark(draft)?;
    draft.add_rollback(mark_again.into_iter().chain(switch_again));
    let summary = draft.summary();
    summary.changes.push("For the move only, kube-proxy knows local pods by their interface's name. So the pods of both ranges keep their source addresses, and network policies hold.".into());
    summary.restarts.push(match distribution {
        Distribution::Kubeadm => "kube-proxy on every node, at the start and at the end.".into(),
        Distribution::MicroK8s => {
            "kubelite once more at the end, one node at a time, to put that setting back.".into()
        }
    });
    Ok(())
}

fn unmark(draft: &mut Draft) -> Result<Option<RollbackStep>> {
    let gone = json!({FORMER_RANGES: null, FORMER_SETTINGS: null});
    marks::write(
        "unmark-move",
        "The move is done.",
        &calico::agent(),
        &gone,
        draft,
    )
}

const WHY_SWITCH: &str = "Going by one range, kube-proxy would masquerade the other's pods, and a network policy would drop their calls.";
const WHY_PUT_BACK: &str = "Every pod is in the new range now.";
