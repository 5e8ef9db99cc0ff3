//! Switches how kube-proxy recognises local pods on MicroK8s, for the duration of a move.
//!
//! kube-proxy masquerades Service traffic from outside its pod range, which would include the pods
//! of one of the two ranges. So the plan adds two flags to each node's `args/kube-proxy`, which
//! make it recognise pods by their interface's name. A comment above them marks them for removal.

use serde_json::json;

use super::files::{Daemon, KUBE_PROXY};
use super::host::Host;
use super::restarts::DaemonRestart;
use crate::action::EditFile;
use crate::distro::node_setting::flag_changes;
use crate::error::Result;
use crate::hostfile::flags;
use crate::hostfile::splice::{Setting, TextEdit};
use crate::kube_proxy::{INTERFACE_MODE, Masquerading};
use crate::plan::triggers_of;
use crate::plan::{Draft, RollbackStep};
use crate::ranges::TextChanges;
use crate::snapshot::Snapshot;
use crate::snapshot::views::NODE;
use crate::{kube_proxy, text};

const COMMENT: &str = "# kuberefit removes this and the next two lines when the pods have moved.";

fn added_lines(prefix: &str) -> [String; 3] {
    [
        COMMENT.into(),
        format!("--detect-local-mode={INTERFACE_MODE}"),
        format!("--pod-interface-name-prefix={prefix}"),
    ]
}

fn has_added_lines(text: &str) -> bool {
    text::lines(text).any(|line| line.text.trim() == COMMENT)
}

/// Whether a move has added its flags on a node.
pub(super) fn detects_by_interface(snapshot: &Snapshot, node: &str) -> Result<bool> {
    Ok(snapshot.read_node_file(node, KUBE_PROXY, |text| Ok(has_added_lines(text)))? == Some(true))
}

fn masquerading_on(node: &str, text: &str) -> Masquerading {
    let flag = |name| flags::value(text, name).map(|flag| flag.value);
    if flag("config").is_some() {
        return Masquerading::unavoidable(format!(
            "on {node} it reads a configuration file, which the plan does not edit"
        ));
    }
    match flag("detect-local-mode").as_deref() {
        Some(INTERFACE_MODE | "BridgeInterface") => Masquerading::Unchanged,
        Some(_) => Masquerading::unavoidable(format!(
            "on {node} it has a --detect-local-mode of your own"
        )),
        None if flag("cluster-cidr").is_none_or(|ranges| ranges.is_empty()) => {
            Masquerading::Unchanged
        }
        None if flag("pod-interface-name-prefix").is_some() => Masquerading::unavoidable(format!(
            "on {node} it has a --pod-interface-name-prefix of your own"
        )),
        None => Masquerading::Avoidable {
            former_settings: json!({}),
        },
    }
}

/// The worst result among the nodes: `Unavoidable`, then `Avoidable`, then `Unchanged`.
pub(super) fn masquerading(snapshot: &Snapshot) -> Result<Masquerading> {
    let mut worst = Masquerading::Unchanged;
    for node in snapshot.all(NODE).map(|object| &object.id.name) {
        // Fail now if `--cluster-cidr` cannot be edited, by trying an edit that changes nothing.
        // Once the plan has added its lines, the error could name the wrong line number.
        snapshot.read_node_file(node, KUBE_PROXY, |text| {
            flag_changes(text, "cluster-cidr", str::to_owned)
        })?;
        match snapshot.read_node_file(node, KUBE_PROXY, |text| Ok(masquerading_on(node, text)))? {
            Some(unavoidable @ Masquerading::Unavoidable { .. }) => return Ok(unavoidable),
            Some(avoidable @ Masquerading::Avoidable { .. }) => worst = avoidable,
            Some(Masquerading::Unchanged) | None => {}
        }
    }
    Ok(worst)
}

fn edit_lines(
    snapshot: &Snapshot,
    node: &str,
    changes: impl Fn(&str) -> TextChanges,
) -> Result<Option<EditFile>> {
    let edit = snapshot.read_node_file(node, KUBE_PROXY, |text| {
        TextEdit::new(Setting::Line, text, changes(text))
    })?;
    Ok(edit
        .flatten()
        .map(|edit| EditFile::new(node, KUBE_PROXY, edit)))
}

/// Adds the flags to each node's file, with no restart. kube-proxy reads them later, at the restart
/// that gives it the new range.
pub(super) fn detect_by_interface(prefix: &str, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
    let snapshot = draft.state().clone();
    let mut undo = Vec::new();
    for node in snapshot.all(NODE).map(|object| &object.id.name) {
        let action = edit_lines(&snapshot, node, |text| match masquerading_on(node, text) {
            Masquerading::Avoidable { .. } => flags::at_end(text, &added_lines(prefix)),
            Masquerading::Unchanged | Masquerading::Unavoidable { .. } => TextChanges::new(),
        })?;
        undo.extend(draft.add_edit_if_any(
            "detect-by-interface",
            kube_proxy::WHY_INTERFACE_MODE,
            action,
        )?);
    }
    Ok(undo)
}

/// Removes the added flags from each node's file, and restarts kube-proxy one node at a time.
pub(super) fn detect_by_range(prefix: &str, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
    let snapshot = draft.state().clone();
    let hosts = Host::workers_first(&snapshot)?;
    let removals = |text: &str| {
        if has_added_lines(text) {
            flags::without_lines(text, &added_lines(prefix))
        } else {
            TextChanges::new()
        }
    };
    let mut undo_edits = Vec::new();
    for host in &hosts {
        let action = edit_lines(&snapshot, host.name, removals)?;
        undo_edits.push(draft.add_edit_if_any(
            "detect-by-range",
            kube_proxy::WHY_RANGE_MODE,
            action,
        )?);
    }

    let mut undo: Vec<RollbackStep> = undo_edits.iter().flatten().cloned().collect();
    // Restart kube-proxy even if no edit was needed. An earlier plan may have made the edit, and
    // nothing shows whether kube-proxy has read it.
    for (host, undo_edit) in hosts.iter().zip(&undo_edits) {
        let restart = DaemonRestart {
            name_prefix: "by-range-",
            host,
            daemons: [Daemon::KubeProxy].into(),
            pods_can_be_ready: true,
        };
        undo.extend(draft.add_change(restart.change(&hosts, &triggers_of(undo_edit)))?);
    }
    draft.summary().restarts.push(
        "kubelite restarts once more at the end, one node at a time, to restore kube-proxy's \
         setting."
            .into(),
    );
    Ok(undo)
}
