//! Gives a recreated object back its field managers.
//!
//! Whoever creates an object becomes the manager of all its fields, whatever `managedFields` says.
//! A later server-side apply by the object's real owner would then conflict, or fail to remove a
//! field. Only a patch after the creation can set the managers.

use serde_json::Value;

use crate::action::{Context, Operation, StepState};
use crate::error::Result;
use crate::snapshot::Object;

/// The name under which the API server records the runner's changes.
const OWN_MANAGER: &str = "kuberefit";

/// The entries of an object's `managedFields`.
pub(super) fn entries(object: &Value) -> Vec<Value> {
    let entries = object["metadata"]["managedFields"].as_array();
    entries.cloned().unwrap_or_default()
}

fn is_same_manager(one: &Value, other: &Value) -> bool {
    ["manager", "operation", "subresource"]
        .iter()
        .all(|key| one[key] == other[key])
}

/// Requests the patch that restores the managers, until it has succeeded once. Success cannot be
/// read from the object, because the API server drops the entries that own no field any more.
/// Repeating the patch after a resume is harmless.
#[derive(Default)]
pub(super) struct Restorer {
    last_request_was_patch: bool,
}

impl Restorer {
    /// Call this whenever the step requests any other change, so that the success of that change is
    /// not mistaken for the success of the patch.
    pub(super) fn reset(&mut self) {
        self.last_request_was_patch = false;
    }

    /// The patch that is still needed, if any. `former` is the old object's `managedFields`.
    pub(super) fn patch(
        &mut self,
        object: &Object,
        former: &[Value],
        context: &Context<'_>,
    ) -> Result<Option<Operation>> {
        let has_succeeded = self.last_request_was_patch && context.state == StepState::Applied;
        if former.is_empty() || has_succeeded {
            return Ok(None);
        }
        let mut value: Value = object.read()?;
        let mut managers = former.to_vec();
        for entry in entries(&value) {
            let is_known = former.iter().any(|other| is_same_manager(other, &entry));
            if !is_known && entry["manager"] != OWN_MANAGER {
                managers.push(entry);
            }
        }
        value["metadata"]["managedFields"] = managers.into();
        self.last_request_was_patch = true;
        Operation::patch(object, &value).map(Some)
    }
}
