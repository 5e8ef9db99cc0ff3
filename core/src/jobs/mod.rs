//! One job for each kind of intent. A job reads a snapshot, and writes findings and steps into a
//! draft.
//!
//! `rollback`, `runner_pod` and `staleness` are not jobs, but checks that the runner makes when it
//! applies or rolls back a stored plan. `recovery` then adjusts the order of that run's steps. `inspect`,
//! `locate`, `permissions` and `rewrite` answer questions about a snapshot or a finished plan.

mod blocks;
mod change_cidr;
mod control_plane;
mod credentials;
mod edit_taints;
mod inspect;
mod load_balancer;
mod locate;
mod nodes;
mod permissions;
mod placement;
mod recovery;
mod rewrite;
mod rollback;
mod runner_pod;
mod secrets;
mod staleness;

pub use inspect::{
    CertificateExpiry, Inspection, PLAN_ANNOTATION, RangeInUse, RunInProgress,
    STARTED_BY_ANNOTATION, free_range, inspect, inspection_needs,
};
use placement::Request;
pub(crate) use recovery::add_recovery_steps;
pub use rewrite::{NotRewritten, RewriteMode, Rewritten};
pub use rollback::{must_check_rollback, preview_rollback, refuse_unsafe_rollback};
pub use runner_pod::refuse_to_cut_off_runner_pod;
pub use staleness::{compare, recheck};

use crate::error::Result;
use crate::intent::Intent;
use crate::plan::{Draft, Plan, SubnetDecision};
use crate::snapshot::{Need, Snapshot};

/// Plans what remains to be done for a cluster to match an intent.
///
/// A change that cannot work is no error: its plan [is blocked](Plan::is_blocked), and says why.
///
/// # Errors
///
/// The intent is malformed, or a file or object that the plan rests on cannot be read.
pub fn plan(snapshot: &Snapshot, intent: &Intent) -> Result<Plan> {
    plan_from(snapshot, intent, None)
}

/// Plans a stored plan's intent again from a fresh capture. A capture lacks the `aws/` folder, in
/// which the operator saves the AWS CLI's output. So the stored plan's choice of subnets is reused.
fn plan_again(fresh: &Snapshot, plan: &Plan) -> Result<Plan> {
    plan_from(fresh, plan.intent(), plan.subnet_decision())
}

fn plan_from(
    snapshot: &Snapshot,
    intent: &Intent,
    subnet_decision: Option<&SubnetDecision>,
) -> Result<Plan> {
    let intent = Intent::validated(intent)?;
    let mut draft = Draft::new(snapshot, intent.clone());
    match &intent {
        Intent::ChangeCidr(change) => change_cidr::plan(snapshot, change, &mut draft)?,
        Intent::EditTaints(edit) => edit_taints::plan(snapshot, edit, &mut draft)?,
        Intent::PinWorkload(pin) => placement::plan(snapshot, &Request::Pin(pin), &mut draft)?,
        Intent::EditTolerations(edit) => {
            placement::plan(snapshot, &Request::Tolerate(edit), &mut draft)?
        }
        // These jobs also return the missing inputs, which only `needs` uses.
        Intent::RenameNode(rename) => drop(nodes::rename(snapshot, rename, &mut draft)?),
        Intent::JoinNode(join) => drop(nodes::join(snapshot, join, &mut draft)?),
        Intent::RemoveNode(remove) => drop(nodes::remove(snapshot, remove, &mut draft)?),
        Intent::ChangeNodeAddress(change) => {
            drop(nodes::change_address(snapshot, change, &mut draft)?)
        }
        Intent::SetApiEndpoint(set) => {
            drop(control_plane::set_endpoint(snapshot, set, &mut draft)?)
        }
        Intent::EditCertificateNames(edit) => drop(control_plane::edit_certificate_names(
            snapshot, edit, &mut draft,
        )?),
        Intent::RenewCertificates(renew) => drop(control_plane::renew_certificates(
            snapshot, renew, &mut draft,
        )?),
        Intent::SetLoadBalancerSubnets(set) => {
            load_balancer::plan(snapshot, set, subnet_decision, &mut draft)?
        }
    }
    secrets::screen(snapshot, &mut draft)?;
    Ok(draft.finish())
}

/// The inputs that planning an intent wants and the snapshot lacks.
///
/// Some inputs depend on others: for example, the Nodes determine which files to read. So collect
/// these inputs, and then call this function again.
///
/// # Errors
///
/// The intent is malformed, or an object that is already in the snapshot cannot be read.
///
/// ```
/// let intent = kuberefit::RenameNode::new("w1", "db-1").into();
/// let needs = kuberefit::needs(&kuberefit::Snapshot::default(), &intent)?;
/// assert!(needs.iter().any(|need| need.command().contains("kubectl get nodes")));
/// # Ok::<(), kuberefit::Error>(())
/// ```
pub fn needs(snapshot: &Snapshot, intent: &Intent) -> Result<Vec<Need>> {
    let intent = Intent::validated(intent)?;
    let scratch = &mut Draft::new(snapshot, intent.clone());
    match &intent {
        Intent::ChangeCidr(change) => change_cidr::needs(snapshot, change),
        Intent::EditTaints(edit) => edit_taints::needs(snapshot, edit),
        Intent::PinWorkload(pin) => placement::needs(snapshot, &Request::Pin(pin)),
        Intent::EditTolerations(edit) => placement::needs(snapshot, &Request::Tolerate(edit)),
        Intent::RenameNode(rename) => nodes::rename(snapshot, rename, scratch),
        Intent::JoinNode(join) => nodes::join(snapshot, join, scratch),
        Intent::RemoveNode(remove) => nodes::remove(snapshot, remove, scratch),
        Intent::ChangeNodeAddress(change) => nodes::change_address(snapshot, change, scratch),
        Intent::SetApiEndpoint(set) => control_plane::set_endpoint(snapshot, set, scratch),
        Intent::EditCertificateNames(edit) => {
            control_plane::edit_certificate_names(snapshot, edit, scratch)
        }
        Intent::RenewCertificates(renew) => {
            control_plane::renew_certificates(snapshot, renew, scratch)
        }
        Intent::SetLoadBalancerSubnets(set) => load_balancer::needs(snapshot, set),
    }
}
