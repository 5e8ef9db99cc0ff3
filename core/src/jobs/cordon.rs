//! A Node's turn: a cordon that says whose it is, so that a later plan can finish what an earlier one began.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::{Result, json_cause};
use crate::plan::{Code, FieldEdits, Finding, Place};
use crate::snapshot::Object;
use crate::snapshot::views::Node;
use crate::view::views;

/// On a Node whose change is under way: `lift` if the cordon is the plan's, and `keep` if it was there before.
pub(super) const CORDON: &str = "kuberefit/cordon";

views! {
    Cordoned { metadata: Annotated, spec: Value }
    Annotated { annotations: Option<Value> }
}

pub(super) fn mark(node: &Node) -> &str {
    node.metadata.annotations.get(CORDON).map_or(
        if node.spec.unschedulable {
            "keep"
        } else {
            "lift"
        },
        String::as_str,
    )
}

/// The edits that cordon and mark a Node, unless it is both.
pub(super) fn put(object: &Object) -> Result<Option<FieldEdits>> {
    let Cordoned { metadata, spec } = object.view()?;
    let mut before = json!({"metadata": {}, "spec": spec});
    metadata
        .annotations
        .into_iter()
        .for_each(|all| before["metadata"]["annotations"] = all);
    before
        .as_object_mut()
        .into_iter()
        .for_each(|all| all.retain(|_, part| !part.is_null()));
    let node = Node::deserialize(&before).map_err(|error| object.fault(&json_cause(&error)))?;
    let mut after = before.clone();
    json_patch::merge(
        &mut after,
        &json!({"metadata": {"annotations": {CORDON: mark(&node)}}, "spec": {"unschedulable": true}}),
    );
    Ok(Some(FieldEdits::between(&before, &after)).filter(|edits| !edits.is_empty()))
}

/// The edits that take the mark off, and the cordon if it is the plan's, with the reason.
pub(super) fn lift(mark: &str) -> (FieldEdits, &'static str) {
    let side = |annotations: Value, spec: Value| json!({"metadata": {"annotations": annotations}, "spec": spec});
    let cordoned = json!({"unschedulable": true});
    let (spec, why) = match mark {
        "keep" => (cordoned.clone(), "The cordon was there before, and stays."),
        _ => (json!({}), "Pods may come."),
    };
    (
        FieldEdits::between(
            &side(json!({CORDON: mark}), cordoned),
            &side(json!({}), spec),
        ),
        why,
    )
}

/// For the Nodes that a plan deletes.
pub(super) fn finalizers<'o>(
    nodes: impl IntoIterator<Item = &'o Object>,
) -> Result<Option<Finding>> {
    let mut places = Vec::new();
    for object in nodes
        .into_iter()
        .filter(|object| object.may_contain("finalizers"))
    {
        let held = object.view::<Node>()?.metadata.finalizers;
        places.extend(
            (!held.is_empty()).then(|| Place::object(&object.id).with(crate::text::listed(held))),
        );
    }
    let message = "The plan deletes these Nodes, and a controller acts on that. Some, such as Karpenter and Rancher, remove the machine.";
    let remedy = "Find out what it does. If it must not act, stop it and take its finalizer off.";
    Ok(Finding::new(Code::NodeFinalizers, message, remedy).if_found_at(places))
}
