//! Reads and sets one of the kubelet's flags, in whichever of its files counts.

use super::config::KUBELET_FLAG_FILES;
use super::kubelet_unit;
use crate::action::SetKubeletFlag;
use crate::error::Result;
use crate::finding::{Code, Finding};
use crate::hostfile::kubelet_flags;
use crate::plan::{Draft, Step};
use crate::snapshot::Snapshot;

/// One of the kubelet's flags, as the file that counts has it.
pub(super) fn read(snapshot: &Snapshot, node: &str, name: &str) -> Result<SetKubeletFlag> {
    let mut flag = SetKubeletFlag {
        node: node.into(),
        path: KUBELET_FLAG_FILES[0].path.into(),
        variable: KUBELET_FLAG_FILES[0].variable.into(),
        name: name.into(),
        before: None,
        after: None,
    };
    for file in KUBELET_FLAG_FILES {
        let value = snapshot.read_node_file(node, file.path, |text| {
            Ok(kubelet_flags::value(text, file.variable, name)?.map(str::to_owned))
        })?;
        if let Some(value) = value.flatten() {
            flag.path = file.path.into();
            flag.variable = file.variable.into();
            flag.before = Some(value);
        }
    }
    Ok(flag)
}

/// The step that gives one of the kubelet's flags a value, unless it has that. Any obstacle is reported.
pub(super) fn set(
    snapshot: &Snapshot,
    node: &str,
    name: &str,
    value: String,
    reason: &str,
    draft: &mut Draft,
) -> Result<Option<Step>> {
    draft.add_findings(kubelet_unit::check_flag_is_free(snapshot, node, name));
    let mut flag = read(snapshot, node, name)?;
    flag.after = Some(value);
    if snapshot
        .read_node_file(node, &flag.path, |_| Ok(()))?
        .is_none()
    {
        let message = format!(
            "{node} lacks {}, in which kubeadm keeps the kubelet's flags.",
            flag.path
        );
        draft.add_findings([Finding::new(
            Code::Unsupported,
            message,
            "Use the tool that set the node up.",
        )]);
    }
    Ok((flag.before != flag.after).then(|| Step::new(&format!("set-{name}"), reason, flag)))
}
