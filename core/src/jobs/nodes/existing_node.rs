//! Gives labels, annotations and taints to a Node that already exists, and keeps all its others.

use serde_json::{Value, json};

use crate::action::{SetFields, Target};
use crate::error::Result;
use crate::field_edits::FieldEdits;
use crate::jobs::blocks::taint_change::TaintChange;
use crate::labels::Labels;
use crate::plan::{Draft, RollbackStep, Step};
use crate::snapshot::Object;
use crate::taint::{Edit, Taint};

/// What a Node must have.
#[derive(Default)]
pub(super) struct NodeSettings {
    pub labels: Labels,
    pub annotations: Labels,
    pub taints: Vec<Taint>,
}

/// Adds the steps for whatever the Node lacks, and returns their rollback.
pub(super) fn add_settings(
    object: &Object,
    settings: &NodeSettings,
    draft: &mut Draft,
) -> Result<Vec<RollbackStep>> {
    let mut undo = Vec::new();
    let additions = settings.taints.iter().map(|taint| Edit {
        taint: taint.clone(),
        removes: false,
    });
    for change in TaintChange::for_node(object, &Vec::from_iter(additions))? {
        undo.push(draft.add_edit(change.step())?);
    }

    if let Some(edit) = metadata_edit(object, settings)? {
        let why = "The Node keeps its other labels and annotations.";
        undo.push(draft.add_edit(Step::new("label-node", why, edit))?);
    }
    undo.reverse();
    Ok(undo)
}

/// The action that sets the labels and annotations, unless the Node has them.
pub(super) fn metadata_edit(object: &Object, settings: &NodeSettings) -> Result<Option<SetFields>> {
    let before: Value = object.read()?;
    let mut after = before.clone();
    for (field, entries) in [
        ("labels", &settings.labels),
        ("annotations", &settings.annotations),
    ] {
        if !entries.is_empty() {
            json_patch::merge(&mut after["metadata"][field], &json!(entries));
        }
    }
    let edits = FieldEdits::between(&before, &after);
    let target = Target::of(object);
    Ok((!edits.is_empty()).then_some(SetFields { target, edits }))
}
