//! Annotations with which a move tells a later plan what is left of it.

use serde_json::{Value, json};

use crate::error::Result;
use crate::manifest::FieldPath;
use crate::plan::{Action, Draft, FieldEdits, RollbackStep, Step, Target};
use crate::snapshot::views::Described;
use crate::snapshot::{ObjectRef, Snapshot};

pub(super) fn read(snapshot: &Snapshot, id: &ObjectRef, key: &str) -> Result<Option<String>> {
    let Some(object) = snapshot.get(id) else {
        return Ok(None);
    };
    Ok(object.view::<Described>()?.metadata.annotations.remove(key))
}

/// Adds the step that merges `marks` into an object's annotations, if that changes them. `null` removes one.
pub(super) fn write(
    name: &str,
    why: &str,
    id: &ObjectRef,
    marks: &Value,
    draft: &mut Draft,
) -> Result<Option<RollbackStep>> {
    let Some(object) = draft.state().get(id) else {
        return Ok(None);
    };
    let mut before: Value = object.read()?;
    let mut after = before.clone();
    json_patch::merge(&mut after, &json!({"metadata": {"annotations": marks}}));
    let removes_the_last = after["metadata"]["annotations"] == json!({});
    for side in [&mut before, &mut after]
        .into_iter()
        .filter(|side| side["metadata"]["annotations"] == json!({}))
    {
        FieldPath::of("metadata.annotations").remove(side, 0);
    }
    // Compared backwards, the last annotation takes the empty mapping away with it.
    let edits = if removes_the_last {
        FieldEdits::between(&after, &before).reversed()
    } else {
        FieldEdits::between(&before, &after)
    };
    if edits.is_empty() {
        return Ok(None);
    }
    let target = Target::of(object);
    draft
        .edit(Step::new(name, why, Action::SetFields { target, edits }))
        .map(Some)
}
