//! The steps with which a host leaves or joins a distribution's cluster. The jobs that rename and
//! join nodes decide their order.

use crate::error::Result;
use crate::finding::{Finding, Place};
use crate::inputs::Inputs;
use crate::plan::{Draft, Step};
use crate::snapshot::{Object, Snapshot};
use crate::taint::Taint;

pub(crate) trait Membership: Sync {
    /// The findings about renaming this node that follow from the Node objects alone.
    fn check_rename(&self, snapshot: &Snapshot, node: &Object) -> Result<Vec<Finding>>;

    /// Whether a plan can join a host that has no Node.
    fn can_join_new_hosts(&self) -> bool;

    /// Asks for what the steps below need to know about a host.
    fn request_inputs(&self, inputs: &mut Inputs<'_>, host: &str, kind: HostKind);

    /// The steps that remove a host from the cluster and join it under a new name. If the result is
    /// `None`, a blocker has been reported.
    fn rename(
        &self,
        snapshot: &Snapshot,
        node: RenamedNode<'_>,
        draft: &mut Draft,
    ) -> Result<Option<MembershipSteps>>;

    /// The steps that join a host that has no Node. If the result is `None`, a blocker has been
    /// reported.
    fn join(
        &self,
        snapshot: &Snapshot,
        node: NewNode<'_>,
        draft: &mut Draft,
    ) -> Result<Option<MembershipSteps>>;
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum HostKind {
    /// It has a Node in the cluster.
    Member,
    /// It is about to join.
    New,
}

pub(crate) struct RenamedNode<'a> {
    pub object: &'a Object,
    pub new_name: &'a str,
    /// The taints that the node keeps.
    pub taints: Vec<Taint>,
    /// The mirror pods of its static pods.
    pub static_pods: Vec<Place>,
    /// Whether an earlier plan cordoned the node and did not finish, so the host may be reset
    /// already.
    pub resumes_earlier_rename: bool,
}

pub(crate) struct NewNode<'a> {
    pub name: &'a str,
    pub taints: Vec<Taint>,
}

/// The distribution's steps for a rename or a join. The job puts its own steps between them.
pub(crate) struct MembershipSteps {
    /// Checks whether the join would be refused. It runs early, while a rollback is still possible.
    pub preflight: Option<Step>,
    /// Takes the host out of the cluster, and deletes its Node if it has one.
    pub leave: Vec<Step>,
    /// Removes what the pod network has left on the host.
    pub clean_up: Step,
    pub join: Step,
}
