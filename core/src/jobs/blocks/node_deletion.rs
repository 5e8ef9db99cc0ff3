//! What else happens when a plan deletes a Node.

use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::snapshot::Object;
use crate::snapshot::views::Node;
use crate::text::listed;

/// The risk that a controller acts when the plan deletes these Nodes.
pub(crate) fn check_finalizers<'o>(
    nodes: impl IntoIterator<Item = &'o Object>,
) -> Result<Option<Finding>> {
    let mut places = Vec::new();
    for object in nodes
        .into_iter()
        .filter(|object| object.json_may_contain("finalizers"))
    {
        let finalizers = object.view::<Node>()?.metadata.finalizers;
        if !finalizers.is_empty() {
            places.push(Place::object(&object.id).with(listed(finalizers)));
        }
    }
    let message = "The plan deletes these Nodes, and their finalizers make a controller act on \
        that. Some controllers, such as those of Karpenter and Rancher, then remove the machine.";
    let remedy =
        "Find out what the controller does. If it must not act, stop it and remove its finalizer.";
    Ok(Finding::new(Code::NodeFinalizers, message, remedy).if_found_at(places))
}
