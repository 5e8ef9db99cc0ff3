//! How kube-proxy knows local pods on MicroK8s: two flags in each node's file, under a comment that says whose they are.

use std::ops::Range;

use serde_json::json;

use super::{MODE, Masquerading, PREFIX, WHY_PUT_BACK, WHY_SWITCH};
use crate::error::Result;
use crate::hostfile::flags;
use crate::hostfile::splice::{Setting, TextEdit};
use crate::plan::{Action, Draft, Step, Undo};
use crate::platform::microk8s::{self, Daemon, KUBE_PROXY};
use crate::recipes::change_cidr::survey::Survey;
use crate::recipes::change_cidr::{files, restarts};
use crate::text;

const COMMENT: &str = "# kuberefit removes this and the next two lines when the pods have moved.";

fn added_lines() -> [String; 3] {
    [COMMENT.into(), format!("--detect-local-mode={MODE}"), format!("--pod-interface-name-prefix={PREFIX}")]
}

/// Whether a file of kube-proxy's flags has those of a move.
pub(in crate::recipes::change_cidr) fn has_flags(text: &str) -> bool {
    text::lines(text).any(|line| line.text.trim() == COMMENT)
}

fn assess_file(node: &str, text: &str) -> Masquerading {
    let flag = |name| flags::value(text, name).map(|flag| flag.value);
    if flag("config").is_some() {
        return Masquerading::Unavoidable(format!(
            "on {node} it reads a configuration file, which the plan does not edit"
        ));
    }
    match flag("detect-local-mode").as_deref() {
        Some(MODE | "BridgeInterface") => Masquerading::Unchanged,
        Some(_) => Masquerading::Unavoidable(format!("on {node} it has a --detect-local-mode of your own")),
        None if flag("cluster-cidr").is_none_or(|ranges| ranges.is_empty()) => Masquerading::Unchanged,
        None if flag("pod-interface-name-prefix").is_some() => {
            Masquerading::Unavoidable(format!("on {node} it has a --pod-interface-name-prefix of your own"))
        }
        None => Masquerading::Avoidable(json!({})),
    }
}

pub(super) fn assess(survey: &Survey<'_>) -> Result<Masquerading> {
    let mut overall = Masquerading::Unchanged;
    for node in survey.nodes.iter().map(|node| node.host.name) {
        // An error must name a line of the file as it is now, before the added flags move its last line.
        survey
            .snapshot
            .read_node_file(node, KUBE_PROXY, |text| files::flag(text, "cluster-cidr", &str::to_owned, false))?;
        match survey.snapshot.read_node_file(node, KUBE_PROXY, |text| Ok(assess_file(node, text)))? {
            Some(unavoidable @ Masquerading::Unavoidable(_)) => return Ok(unavoidable),
            Some(avoidable @ Masquerading::Avoidable(_)) => overall = avoidable,
            Some(Masquerading::Unchanged) | None => {}
        }
    }
    Ok(overall)
}

/// Adds the edit that makes these changes to a node's file, if there are any.
fn edit(
    name: &str,
    why: &str,
    node: &str,
    changes: impl Fn(&str) -> Vec<(Range<usize>, String)>,
    draft: &mut Draft,
) -> Result<Option<Undo>> {
    let edit =
        draft.state().read_node_file(node, KUBE_PROXY, |text| TextEdit::new(Setting::Line, text, changes(text)))?;
    let Some(edit) = edit.flatten() else { return Ok(None) };
    draft.edit(Step::new(name, why, Action::EditFile { node: node.into(), path: KUBE_PROXY.into(), edit })).map(Some)
}

pub(super) fn switch(survey: &Survey<'_>, draft: &mut Draft) -> Result<Vec<Undo>> {
    let mut undo = Vec::new();
    for node in survey.nodes.iter().map(|node| node.host.name) {
        let additions = |text: &str| {
            if !matches!(assess_file(node, text), Masquerading::Avoidable(_)) {
                return Vec::new();
            }
            flags::at_end(text, &added_lines())
        };
        undo.extend(edit("detect-by-interface", WHY_SWITCH, node, additions, draft)?);
    }
    Ok(undo)
}

pub(super) fn put_back(draft: &mut Draft) -> Result<Vec<Undo>> {
    let snapshot = draft.state().clone();
    let hosts = microk8s::hosts(&snapshot)?;
    let hosts = microk8s::workers_first(&hosts);
    let removals = |text: &str| if has_flags(text) { flags::without_lines(text, &added_lines()) } else { Vec::new() };
    let mut edits = Vec::new();
    for host in &hosts {
        edits.push(edit("detect-by-range", WHY_PUT_BACK, host.name, removals, draft)?);
    }
    let mut undo: Vec<Undo> = edits.iter().flatten().cloned().collect();
    for (host, edit) in hosts.iter().zip(edits) {
        // Nothing shows whether it has read the edit of an earlier plan.
        let services = Vec::from_iter(host.service(Daemon::Proxy));
        let steps = |prefix: &str| restarts::of_services(prefix, host, &services, &hosts);
        draft.push_all(steps("by-range-"))?;
        let causes = edit.map(|edit| edit.answers).unwrap_or_default();
        undo.extend(steps("undo-by-range-").into_iter().map(|step| step.answering(&causes)));
    }
    Ok(undo)
}
