//! How an action identifies the object that it edits or deletes, so that it does not mistake a
//! later object of the same name for it.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::fmt;

use crate::action::State;
use crate::error::Result;
use crate::snapshot::{Object, ObjectRef, Snapshot};

/// The object that an action edits or deletes. With neither `uid` nor `created_by`, any object of
/// that name will do.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Target {
    pub object: ObjectRef,
    /// The object's UID at planning time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    /// The id of the step that creates the object, or creates it again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub created_by: Option<String>,
}

impl Target {
    /// Exactly this object.
    pub(crate) fn of(object: &Object) -> Self {
        Self {
            object: object.id.clone(),
            uid: object.uid.clone(),
            created_by: None,
        }
    }

    /// Whichever object has the name.
    pub(crate) fn named(object: ObjectRef) -> Self {
        Self {
            object,
            uid: None,
            created_by: None,
        }
    }

    /// The object that a step of the same plan creates.
    pub(crate) fn created(object: ObjectRef, step_id: &str) -> Self {
        Self {
            object,
            uid: None,
            created_by: Some(step_id.to_owned()),
        }
    }

    /// Whether an object with the target's name is really the target, according to its UID.
    fn identifies(&self, object: &Object) -> bool {
        if self.uid.is_none() && self.created_by.is_none() {
            return true;
        }
        let simulated_uid = self.created_by.as_deref().map(predicted_uid);
        object.uid.is_some() && (object.uid == self.uid || object.uid == simulated_uid)
    }

    /// The guard of an edit. The target must exist, and `check` then decides.
    pub(super) fn guard_edit(
        &self,
        snapshot: &Snapshot,
        check: impl FnOnce(&Object) -> Result<State>,
    ) -> Result<State> {
        if snapshot.get(&self.object).is_none() {
            return Ok(State::conflict(self, "no such object"));
        }
        // For an object that exists, both guards make the same checks.
        self.guard_deletion(snapshot, check)
    }

    /// The guard of a deletion. It is done if the target is gone, and otherwise `check` decides.
    pub(super) fn guard_deletion(
        &self,
        snapshot: &Snapshot,
        check: impl FnOnce(&Object) -> Result<State>,
    ) -> Result<State> {
        match snapshot.get(&self.object) {
            None => Ok(State::Done),
            Some(object) if self.identifies(object) => check(object),
            Some(_) => Ok(State::conflict(self, "another object of that name")),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.object.fmt(f)
    }
}

/// The UID that a simulation gives to the object that a step creates.
pub(crate) fn predicted_uid(step_id: &str) -> String {
    format!("predicted-{step_id}")
}

/// The kind and name of the object that a manifest describes.
pub(crate) fn object_of_manifest(manifest: &Value) -> ObjectRef {
    let field = |pointer| {
        manifest
            .pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or_default()
    };
    ObjectRef::new(
        field("/apiVersion"),
        field("/kind"),
        field("/metadata/namespace"),
        field("/metadata/name"),
    )
}
