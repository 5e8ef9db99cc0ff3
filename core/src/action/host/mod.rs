//! The two actions that run programs on a node's machine: `HostCommand` and `HostMaintenance`. Each
//! holds a node's name and one **task**, which says what to do there, such as `kubeadm reset`. Each
//! kind of task has one file.
//!
//! If a run is killed, its command keeps running on the host, and the next observation of that host
//! waits for the command to end. So an executor always sees a command's outcome, and never a
//! command in progress.

mod add_certificate_address;
mod back_up_files;
mod bootstrap_kubelet;
mod certificate;
mod check_join;
mod clean_flannel_tunnel;
mod control_plane_join;
mod exempt_from_masquerading;
mod inspection;
mod issue_kubelet_certificate;
mod joiner;
mod k3s_join;
mod k3s_stop;
mod kubeadm_certificates;
mod kubeadm_join;
mod kubeadm_reset;
mod microk8s;
mod microk8s_join;
mod microk8s_leave;
mod microk8s_remove_node;
mod refresh_microk8s_certificate;
mod reissue_certificate;
mod remove_certificate_address;
mod remove_etcd_member;
mod remove_flannel_leftovers;
mod remove_from_host;
mod renew_with_kubeadm;
mod restore_files;
mod set_etcd_peer_url;
mod set_hostname;
pub(super) mod simulation;
mod stop_api_server;
mod stop_old_static_pods;

use serde::{Deserialize, Serialize};

use crate::action::{
    Action, ActionKind, Behavior, Context, Decision, Description, Executor, Operation, Right,
    State, StepHistory, StepState, Subject,
};
use crate::error::{Error, Result};
use crate::snapshot::Snapshot;
pub(crate) use add_certificate_address::AddCertificateAddress;
pub(crate) use back_up_files::BackUpFiles;
pub(crate) use bootstrap_kubelet::BootstrapKubelet;
pub(crate) use certificate::{Issuer, KUBEADM_CERTIFICATE, MICROK8S_CERTIFICATE, new_san_note};
pub(crate) use check_join::CheckJoin;
pub(crate) use clean_flannel_tunnel::CleanFlannelTunnel;
pub(crate) use control_plane_join::ControlPlaneJoin;
pub(crate) use exempt_from_masquerading::ExemptFromMasquerading;
pub(crate) use issue_kubelet_certificate::IssueKubeletCertificate;
pub(crate) use joiner::JoinSettings;
pub(crate) use k3s_join::{K3S_TOKEN_FILE, K3sAgent, K3sJoin};
pub(crate) use k3s_stop::K3sStop;
pub(crate) use kubeadm_certificates::{KubeadmCertificate, KubeadmSettings, PKI_FOLDER};
pub(crate) use kubeadm_join::KubeadmJoin;
pub(crate) use kubeadm_reset::{KubeadmReset, is_removed_by_reset};
pub(crate) use microk8s::{DQLITE_MEMBERS, is_clustered};
pub(crate) use microk8s_join::Microk8sJoin;
pub(crate) use microk8s_leave::Microk8sLeave;
pub(crate) use microk8s_remove_node::Microk8sRemoveNode;
pub(crate) use refresh_microk8s_certificate::RefreshMicrok8sCertificate;
pub(crate) use reissue_certificate::{NameEdit, ReissueCertificate};
pub(crate) use remove_certificate_address::RemoveCertificateAddress;
pub(crate) use remove_etcd_member::RemoveEtcdMember;
pub(crate) use remove_flannel_leftovers::RemoveFlannelLeftovers;
pub(crate) use remove_from_host::{FLANNEL_SUBNET_FILE, RemoveFromHost};
pub(crate) use renew_with_kubeadm::RenewWithKubeadm;
use restore_files::RestoreFiles;
pub(crate) use set_etcd_peer_url::SetEtcdPeerUrl;
pub(crate) use set_hostname::{HOSTNAME_FILE, SetHostname};
pub(crate) use stop_api_server::StopApiServer;
pub(crate) use stop_old_static_pods::StopOldStaticPods;

kinds! {
    /// The tasks that change a host's name or membership, or that remove something for good.
    Command: HostTask {
        CheckJoin = "tryJoin",
        KubeadmReset = "reset",
        RemoveFromHost = "clear",
        SetHostname = "setHostname",
        KubeadmJoin = "join",
        Microk8sLeave = "microk8sLeave",
        Microk8sRemoveNode = "microk8sRemoveNode",
        Microk8sJoin = "microk8sJoin",
        StopApiServer = "stopApiServer",
        K3sStop = "k3sStop",
        K3sJoin = "k3sJoin",
    }
}

kinds! {
    /// The tasks that update a host's certificates, interfaces, routes or rules, or the members of etcd.
    Maintenance: HostTask {
        AddCertificateAddress = "certify",
        RemoveCertificateAddress = "uncertify",
        CleanFlannelTunnel = "shed",
        RemoveFlannelLeftovers = "prune",
        ExemptFromMasquerading = "exemptFromMasquerading",
        BackUpFiles = "backUpFiles",
        RestoreFiles = "restoreFiles",
        ReissueCertificate = "reissueCertificate",
        RenewWithKubeadm = "renewCertificates",
        IssueKubeletCertificate = "issueKubeletCertificate",
        BootstrapKubelet = "bootstrapKubelet",
        RefreshMicrok8sCertificate = "refreshMicrok8sCertificate",
        SetEtcdPeerUrl = "setEtcdPeerUrl",
        RemoveEtcdMember = "removeEtcdMember",
        StopOldStaticPods = "stopOldStaticPods",
    }
}

/// A kind of task. Each method means what its namesake in [`ActionKind`] means. `node` is the host
/// on which the task runs, under the name that it had at planning time.
pub(crate) trait HostTask: Sync {
    fn describe(&self) -> Description;

    fn simulate(&self, node: &str, snapshot: &mut Snapshot) -> Result<()>;

    fn executor<'a>(&'a self, node: &'a str) -> Box<dyn Executor + 'a>;

    fn rights(&self) -> Vec<Right> {
        Vec::new()
    }

    fn guard(&self, _node: &str, _snapshot: &Snapshot) -> Result<State> {
        Ok(State::ToDo)
    }

    /// The task that undoes this one on the same host.
    fn reversed(&self) -> Option<Maintenance> {
        None
    }

    /// Whether the fields are safe to act on. A command must not mistake a name for an option, and
    /// a path must not contain a segment such as `..`.
    fn has_valid_fields(&self) -> bool {
        true
    }
}

/// The executor of a task that remembers nothing between observations.
struct OnHost<'a, T> {
    task: &'a T,
    node: &'a str,
}

impl Context<'_> {
    /// Runs the commands that the host still needs. With no commands, the step is done. It is an
    /// error if this run has already run the step's commands, and some are still needed.
    fn run_once_or_fail(&self, commands: Vec<Operation>) -> Result<Decision> {
        if commands.is_empty() {
            return Ok(Decision::Done);
        }
        self.refuse_to_rerun()?;
        Ok(Decision::act(commands))
    }

    /// Runs a command, unless the step's guard says that it is done.
    fn run_if_to_do(&self, state: State, command: Operation) -> Result<Decision> {
        if !self.is_to_do(state)? {
            return Ok(Decision::Done);
        }
        self.run_once_or_fail(vec![command])
    }

    /// Fails if this run has already run the step's commands successfully. Call it when the host
    /// does not show their result, since running them again is unlikely to help.
    fn refuse_to_rerun(&self) -> Result<()> {
        if self.state == StepState::Applied {
            let message = format!(
                "step {} ran its command on {}, but the host does not show the result; inspect \
                 the host, then resume or skip the step",
                self.step_id,
                self.action.node().unwrap_or_default()
            );
            return Err(Error::new("reverted", message));
        }
        Ok(())
    }
}

/// A task that cannot be undone. The whole plan is checked again before the phase that has it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct HostCommand {
    pub node: String,
    pub task: Command,
}

impl HostCommand {
    pub(crate) fn new(node: &str, task: impl Into<Command>) -> Self {
        Self {
            node: node.into(),
            task: task.into(),
        }
    }
}

impl ActionKind for HostCommand {
    fn subject(&self) -> Subject<'_> {
        Subject::Host(&self.node)
    }

    fn behavior(&self) -> Behavior {
        Behavior {
            must_match_new_plan: true,
            needs_recheck: true,
            is_simulated_while_planning: false,
            ..Behavior::SLOW_CHANGE
        }
    }

    fn describe(&self) -> Description {
        self.task.describe()
    }

    fn rights(&self) -> Vec<Right> {
        self.task.rights()
    }

    fn guard(&self, snapshot: &Snapshot) -> Result<State> {
        self.task.guard(&self.node, snapshot)
    }

    fn simulate(&self, _: &str, snapshot: &mut Snapshot) -> Result<()> {
        self.task.simulate(&self.node, snapshot)
    }

    fn executor(&self, _: &StepHistory) -> Box<dyn Executor + '_> {
        self.task.executor(&self.node)
    }

    fn has_valid_fields(&self) -> bool {
        self.task.has_valid_fields()
    }
}

/// A task that checks for itself whether it is still needed, so the plan is not checked again for it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct HostMaintenance {
    pub node: String,
    #[serde(rename = "chore")]
    pub task: Maintenance,
}

impl HostMaintenance {
    pub(crate) fn new(node: &str, task: impl Into<Maintenance>) -> Self {
        Self {
            node: node.into(),
            task: task.into(),
        }
    }
}

impl ActionKind for HostMaintenance {
    fn subject(&self) -> Subject<'_> {
        Subject::Host(&self.node)
    }

    fn behavior(&self) -> Behavior {
        Behavior::SLOW_CHANGE
    }

    fn reversed(&self) -> Option<Action> {
        Some(Self::new(&self.node, self.task.reversed()?).into())
    }

    fn describe(&self) -> Description {
        self.task.describe()
    }

    fn rights(&self) -> Vec<Right> {
        self.task.rights()
    }

    fn guard(&self, snapshot: &Snapshot) -> Result<State> {
        self.task.guard(&self.node, snapshot)
    }

    fn simulate(&self, _: &str, snapshot: &mut Snapshot) -> Result<()> {
        self.task.simulate(&self.node, snapshot)
    }

    fn executor(&self, _: &StepHistory) -> Box<dyn Executor + '_> {
        self.task.executor(&self.node)
    }

    fn has_valid_fields(&self) -> bool {
        self.task.has_valid_fields()
    }
}
