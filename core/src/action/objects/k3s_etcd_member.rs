//! Keeps a k3s server's etcd member while its Node is deleted.
//!
//! k3s removes the member when the Node is deleted, unless the Node's annotations say that the
//! member is gone already. Older releases need both annotations for that. They must be written and
//! removed in one request, because `remove` alone asks k3s to remove the member.

use serde_json::Value;

use crate::action::{Decision, Operation};
use crate::error::Result;
use crate::snapshot::Object;

const MEMBER_NAME: &str = "etcd.k3s.cattle.io/node-name";
const REMOVE: &str = "etcd.k3s.cattle.io/remove";
const REMOVED_NAME: &str = "etcd.k3s.cattle.io/removed-node-name";
/// Tells a plan's annotations from those of a member that really has been removed.
const WRITTEN_BY_PLAN: &str = "kuberefit/keeps-etcd-member";

/// What must happen before the Node may be deleted. It is `None` once the member is protected.
pub(super) fn protect(node: &Object) -> Result<Option<Decision>> {
    let mut value: Value = node.read()?;
    let annotations = &mut value["metadata"]["annotations"];
    let Some(member) = annotations[MEMBER_NAME].as_str().map(str::to_owned) else {
        let reason = format!("k3s has not written {MEMBER_NAME} on {} yet", node.id);
        return Ok(Some(Decision::Wait(reason)));
    };
    if annotations[REMOVE] == "true" && annotations[REMOVED_NAME] == member {
        return Ok(None);
    }
    annotations[REMOVE] = "true".into();
    annotations[REMOVED_NAME] = member.into();
    annotations[WRITTEN_BY_PLAN] = "true".into();
    Ok(Some(Decision::act(vec![Operation::patch(node, &value)?])))
}

/// Takes the annotations that [`protect`] has written out of a Node. Returns whether it had them.
pub(super) fn remove_protection(node: &mut Value) -> bool {
    let Some(Value::Object(annotations)) = node.pointer_mut("/metadata/annotations") else {
        return false;
    };
    if annotations.shift_remove(WRITTEN_BY_PLAN).is_none() {
        return false;
    }
    annotations.shift_remove(REMOVE);
    annotations.shift_remove(REMOVED_NAME);
    true
}
