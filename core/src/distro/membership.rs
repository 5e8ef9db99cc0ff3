//! The steps with which a host leaves or joins a distribution's cluster. The jobs that rename and
//! join nodes decide their order.

use std::net::IpAddr;

use crate::error::Result;
use crate::finding::{Finding, Place};
use crate::inputs::Inputs;
use crate::intent::JoinNode;
use crate::labels::Labels;
use crate::plan::{Draft, Step};
use crate::snapshot::{Object, Snapshot};
use crate::taint::Taint;

pub(crate) trait Membership: Sync {
    /// The findings about renaming this node that follow from the Node objects alone.
    fn check_rename(&self, snapshot: &Snapshot, node: &Object) -> Result<Vec<Finding>>;

    /// The name in a Node's `providerID` of the cloud provider that comes with the distribution. It
    /// gives a renamed Node another ID.
    fn builtin_cloud_provider(&self) -> Option<&'static str> {
        None
    }

    /// Asks for what the steps below need to know about a host.
    fn request_inputs(&self, inputs: &mut Inputs<'_>, host: &str, kind: HostKind) -> Result<()>;

    /// Asks for what a join of a control plane needs to know about the present ones.
    fn request_control_planes(&self, inputs: &mut Inputs<'_>) -> Result<()>;

    /// Asks for its inputs, and returns the steps that take a node out of the cluster, apart from the
    /// deletion of its Node. If the result is `None`, an input is missing or a blocker has been reported.
    fn remove(
        &self,
        inputs: &mut Inputs<'_>,
        node: LeavingNode<'_>,
        draft: &mut Draft,
    ) -> Result<Option<RemovalSteps>>;

    /// The steps that give a host's kubelet a new name, mostly by leaving the cluster and joining
    /// again. If the result is `None`, a blocker has been reported.
    fn rename(
        &self,
        snapshot: &Snapshot,
        node: RenamedNode<'_>,
        draft: &mut Draft,
    ) -> Result<Option<MembershipSteps>>;

    /// The steps that join a host that has no working Node. If the result is `None`, a blocker has been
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
    pub intent: &'a JoinNode,
    pub taints: Vec<Taint>,
    /// The Node that is not Ready, if the host joins under the name of one.
    pub existing: Option<&'a Object>,
}

#[derive(Clone, Copy)]
pub(crate) struct LeavingNode<'a> {
    pub name: &'a str,
    /// It is `None` if someone has deleted the Node already.
    pub object: Option<&'a Object>,
    /// Whether its kubelet still reports. If not, its host may be gone.
    pub is_alive: bool,
}

#[derive(Default)]
pub(crate) struct RemovalSteps {
    /// Checks that the cluster can do without the node. These steps change nothing.
    pub checks: Vec<Step>,
    pub leave: Vec<Step>,
}

/// The distribution's steps for a rename or a join. The job puts its own steps between them.
#[derive(Default)]
pub(crate) struct MembershipSteps {
    /// Prepares the cluster, and checks whether the join would be refused. These steps run early,
    /// while a rollback is still possible.
    pub preflight: Vec<Step>,
    /// Takes the host out of the cluster, and deletes its Node if it has one.
    pub leave: Vec<Step>,
    /// Removes what the pod network has left on the host.
    pub clean_up: Option<Step>,
    pub join: Vec<Step>,
    /// Whether the host keeps its files and its data, and is only restarted under its new name.
    pub is_in_place: bool,
    /// The address that the kubelet is told to use, if it is not left to choose one.
    pub address: Option<IpAddr>,
    /// The labels that the kubelet or the join would give the Node.
    pub labels: Labels,
    /// The annotations that a new Node needs, and that no join will write.
    pub annotations: Labels,
    /// The taints that the join gives the Node, beside the intent's or the old Node's.
    pub taints: Vec<Taint>,
}
