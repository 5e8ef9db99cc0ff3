//! Cordons a Node for a change, and uncordons it afterwards.
//!
//! An annotation records whether the cordon is the plan's own. So a later plan can finish what an
//! earlier one began, and never lifts a cordon that an operator has set.

use crate::view::views;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::action::{SetFields, Target};
use crate::error::{Result, json_cause};
use crate::field_edits::FieldEdits;
use crate::plan::{Change, Step};
use crate::snapshot::Object;
use crate::snapshot::views::Node;

/// The annotation that a Node has for as long as a change of that Node is unfinished.
pub(crate) const ANNOTATION: &str = "kuberefit/cordon";
/// The annotation's value if the plan has set the cordon, and so must lift it at the end.
pub(crate) const LIFT: &str = "lift";
/// The annotation's value if the Node was already cordoned, and so must stay cordoned.
const KEEP: &str = "keep";

views! {
    CordonFields { metadata: Annotated, spec: Value }
    Annotated { annotations: Option<Value> }
}

/// The value that the annotation has on this Node, or will get.
pub(crate) fn annotation_value(node: &Node) -> &str {
    match node.metadata.annotations.get(ANNOTATION) {
        Some(value) => value,
        None if node.spec.unschedulable => KEEP,
        None => LIFT,
    }
}

/// Whether the Node has a cordon that no plan has set.
pub(crate) fn is_cordoned_by_someone_else(node: &Node) -> bool {
    annotation_value(node) == KEEP
}

/// Whether a plan has begun a change of this Node, and has not finished it.
pub(crate) fn has_unfinished_change(object: &Object) -> Result<bool> {
    Ok(object.json_may_contain(ANNOTATION)
        && object
            .view::<Node>()?
            .metadata
            .annotations
            .contains_key(ANNOTATION))
}

/// Cordons and annotates a Node. There is no step if it is already cordoned and annotated.
pub(crate) fn set(step_name: &str, object: &Object, target: Target) -> Result<Change> {
    let CordonFields { metadata, spec } = object.view()?;
    let mut before = json!({"metadata": {}});
    if let Some(annotations) = metadata.annotations {
        before["metadata"]["annotations"] = annotations;
    }
    if !spec.is_null() {
        before["spec"] = spec;
    }
    let node =
        Node::deserialize(&before).map_err(|error| object.unreadable_error(&json_cause(&error)))?;
    let cordoned = json!({
        "metadata": {"annotations": {ANNOTATION: annotation_value(&node)}},
        "spec": {"unschedulable": true},
    });
    let mut after = before.clone();
    json_patch::merge(&mut after, &cordoned);

    let edits = FieldEdits::between(&before, &after);
    if edits.is_empty() {
        return Ok(Change::default());
    }
    let why = "No new pod may be scheduled on the node while it changes.";
    Ok(Change::of_edit(Step::new(
        step_name,
        why,
        SetFields { target, edits },
    )))
}

/// Removes the annotation, whose value is `annotation_value`. It also uncordons the Node, if the
/// plan had cordoned it.
pub(crate) fn lift(step_name: &str, annotation_value: &str, target: Target) -> Change {
    let before = json!({
        "metadata": {"annotations": {ANNOTATION: annotation_value}},
        "spec": {"unschedulable": true},
    });
    let mut after = json!({"metadata": {"annotations": {}}, "spec": {}});
    let mut why = "Pods can be scheduled on the node again.";
    if annotation_value == KEEP {
        after["spec"] = before["spec"].clone();
        why = "The node was cordoned before the plan, so it stays cordoned.";
    }
    let edits = FieldEdits::between(&before, &after);
    Change::of_edit(Step::new(step_name, why, SetFields { target, edits }))
}
