//! Checks that etcd keeps its quorum through a change, and builds the waits for its health.

use super::host::Host;
use crate::action::LocalEtcd;
use crate::action::wait::{EtcdExpectation, EtcdHealthy, Wait};
use crate::distro::kubeadm::config;
use crate::error::Result;
use crate::finding::{Code, Finding};
use crate::hostfile::etcd::{EtcdStatus, Member};
use crate::plan::{Draft, Step};
use crate::snapshot::Snapshot;

const TIMEOUT_MINUTES: u64 = 5;

/// etcd, as the control plane `via` sees it.
pub(super) struct Etcd<'s> {
    pub via: Host<'s>,
    pub access: LocalEtcd,
    pub status: EtcdStatus,
}

impl<'s> Etcd<'s> {
    /// Finds a control plane on which etcd answers. It is another one than `changing`, if possible.
    pub(super) fn find(snapshot: &'s Snapshot, changing: &str) -> Result<Option<Self>> {
        let mut hosts = Host::control_planes(snapshot)?;
        hosts.sort_by_key(|host| host.name == changing);
        for via in hosts {
            if let Some((access, status)) = via.local_etcd()?.zip(snapshot.etcd_status(via.name)?) {
                return Ok(Some(Self {
                    via,
                    access,
                    status,
                }));
            }
        }
        Ok(None)
    }

    /// Like [`find`](Self::find), but reports a blocker if etcd cannot be reached.
    pub(super) fn require(
        snapshot: &'s Snapshot,
        changing: &str,
        draft: &mut Draft,
    ) -> Result<Option<Self>> {
        let found = Self::find(snapshot, changing)?;
        if found.is_none() {
            let is_external =
                !config::cluster_configuration().read(snapshot)?["etcd"]["external"].is_null();
            draft.add_findings([unreachable(is_external)]);
        }
        Ok(found)
    }

    pub(super) fn wait(&self, name: &str, reason: &str, expect: EtcdExpectation) -> Step {
        wait_on(self.via.name, &self.access, name, reason, expect)
    }

    /// Reports what a restart of one member means for the API, and returns the check to run first.
    pub(super) fn check_restart(&self, member: &Member, draft: &mut Draft) -> Option<Step> {
        if self.status.members.len() == 1 {
            draft.summary().disruption.push(API_OUTAGE.into());
            return None;
        }
        if !self.status.keeps_quorum_without(member) {
            let remedy = if self.status.is_whole() {
                "Join a third control plane first, with JoinNode, or remove one of the two."
            } else {
                REPAIR_MEMBERS
            };
            draft.add_findings([
                self.quorum_at_stake(&format!("while {} restarts", member.label()), remedy)
            ]);
        }
        let why = "The other members must have a quorum while this one restarts.";
        Some(self.wait(
            "check-etcd",
            why,
            EtcdExpectation::CanSpare(member.label().into()),
        ))
    }

    /// `when` ends the sentence "etcd would have no quorum ...".
    pub(super) fn quorum_at_stake(&self, when: &str, remedy: &str) -> Finding {
        let message = format!(
            "etcd would have no quorum {when}. At present, {}.",
            self.status.describe()
        );
        Finding::new(Code::QuorumAtStake, message, remedy)
    }
}

pub(super) const API_OUTAGE: &str =
    "The API is down while the control plane restarts. Pods keep running.";
pub(super) const REPAIR_MEMBERS: &str =
    "Repair the other members first, or remove each dead one with RemoveNode.";

pub(super) fn wait_on(
    node: &str,
    etcd: &LocalEtcd,
    name: &str,
    reason: &str,
    expect: EtcdExpectation,
) -> Step {
    let healthy = EtcdHealthy {
        node: node.into(),
        etcd: etcd.clone(),
        expect,
    };
    Step::new(name, reason, Wait::new(healthy, TIMEOUT_MINUTES))
}

pub(super) fn unreachable(is_external: bool) -> Finding {
    if is_external {
        let message =
            "etcd runs outside the cluster, so the plan can neither check nor change its members.";
        return Finding::new(
            Code::EtcdUnreachable,
            message,
            "Use the tool that set etcd and the cluster up.",
        );
    }
    let message = "etcd gave no list of its members on any control plane that was read.";
    let remedy = "Check that etcd runs and has a quorum, and capture again. If most of its members are \
        lost for good, restore one of them from a backup with `etcdutl snapshot restore`.";
    Finding::new(Code::EtcdUnreachable, message, remedy)
}

/// The blocker for a control plane whose etcd is not in the list of members.
pub(super) fn not_a_member(host: &str, etcd: &Etcd<'_>) -> Finding {
    let message = format!(
        "No member of etcd runs on {host}. In etcd, {}.",
        etcd.status.describe()
    );
    let remedy = "Remove the node with RemoveNode, and join its host again with JoinNode.";
    Finding::new(Code::EtcdUnreachable, message, remedy)
}
