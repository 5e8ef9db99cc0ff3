//! Renames, joins or removes a node, or changes its address.
//!
//! A Node's name cannot change, so a renamed host gets a new Node. The plan
//! creates that Node before the kubelet starts, cordoned and with the old one's labels, annotations,
//! taints and podCIDR. If the kubelet created the Node, it could set neither roles nor a podCIDR,
//! and pods could land on the Node before its taints were set.
//!
//! These jobs find out which inputs they need only while they plan. So each job returns the inputs
//! that the snapshot lacked.

mod address;
mod existing_node;
mod half_renamed;
mod hostname;
mod join;
mod name_references;
mod new_node;
mod pod_cidr;
mod remove;
mod rename;
mod volumes;

use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::plan::{Draft, RollbackStep, Step};
use crate::snapshot::views::NODE;
use crate::snapshot::{Object, Snapshot};
use crate::text::{self, shortened_list};
pub(super) use address::change_address;
pub(super) use join::join;
pub(super) use remove::remove;
pub(super) use rename::rename;

const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
/// The remedy for a platform on which these jobs do not work.
const USE_OWN_TOOLS: &str =
    "Add a node with the platform's own tools. Then drain and remove any old node.";

/// Adds the phase that comes before a join changes anything on its host. Returns its rollback.
fn add_preflight(title: &str, steps: Vec<Step>, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
    draft.start_phase(title);
    let undo = steps.iter().filter_map(Step::undo).collect();
    draft.add_steps(steps)?;
    Ok(undo)
}

/// A sentence that suggests the Node that was probably meant, or else lists them all.
fn suggest_node(snapshot: &Snapshot, name: &str) -> String {
    let names = || snapshot.all(NODE).map(|object| object.id.name.as_str());
    match text::closest_word(name, names()) {
        Some(similar) => format!("Did you mean {similar}?"),
        None => format!("The Nodes are {}.", shortened_list(names())),
    }
}

fn name_taken(taken: &Object) -> Finding {
    let message = format!("There is already a Node {}.", taken.id.name);
    Finding::new(Code::NameTaken, message, "Choose another name.").at([Place::object(&taken.id)])
}
