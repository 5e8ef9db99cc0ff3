//! Annotations with which a move tells a later plan what remains to be done.
//!
//! A move overwrites the settings that show the old range. So it first saves such facts in
//! annotations, and removes them at its end. If the run is interrupted, a new plan reads them.

use serde_json::{Value, json};

use crate::action::{SetFields, Target};
use crate::error::Result;
use crate::field_edits::FieldEdits;
use crate::manifest::FieldPath;
use crate::plan::{Draft, RollbackStep, Step};
use crate::snapshot::views::WithMetadata;
use crate::snapshot::{ObjectRef, Snapshot};

pub(super) const WHY_WRITE: &str =
    "If the move is interrupted, this annotation tells a new plan what remains to be done.";
pub(super) const WHY_REMOVE: &str = "The move is done, so its annotations are no longer needed.";

pub(super) fn read(snapshot: &Snapshot, id: &ObjectRef, key: &str) -> Result<Option<String>> {
    match snapshot.get(id) {
        Some(object) => Ok(object
            .view::<WithMetadata>()?
            .metadata
            .annotations
            .remove(key)),
        None => Ok(None),
    }
}

/// Adds the step that merges `annotations` into an object's, if that changes anything. A `null`
/// removes an annotation.
pub(super) fn write(
    step_name: &str,
    reason: &str,
    id: &ObjectRef,
    annotations: &Value,
    draft: &mut Draft,
) -> Result<Option<RollbackStep>> {
    let Some(object) = draft.state().get(id) else {
        return Ok(None);
    };
    let mut before: Value = object.read()?;
    let mut after = before.clone();
    json_patch::merge(
        &mut after,
        &json!({"metadata": {"annotations": annotations}}),
    );
    remove_empty_annotations(&mut before);
    let removes_last_annotation = remove_empty_annotations(&mut after);

    // A direct diff would remove only the keys, and leave `annotations: {}` behind. The opposite
    // diff adds the keys and creates the mapping, so reversing it removes the mapping too.
    let edits = if removes_last_annotation {
        FieldEdits::between(&after, &before).reversed()
    } else {
        FieldEdits::between(&before, &after)
    };
    if edits.is_empty() {
        return Ok(None);
    }
    let action = SetFields {
        target: Target::of(object),
        edits,
    };
    draft
        .add_edit(Step::new(step_name, reason, action))
        .map(Some)
}

/// Removes `metadata.annotations` if it is empty, and returns whether it did.
fn remove_empty_annotations(object: &mut Value) -> bool {
    let is_empty = object["metadata"]["annotations"] == json!({});
    if is_empty {
        FieldPath::of("metadata.annotations").remove(object);
    }
    is_empty
}
