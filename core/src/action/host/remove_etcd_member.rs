//! Removes a member from etcd, through another control plane. `kubeadm reset` would try that too,
//! but it deletes the member's data even if the removal fails.

use serde::{Deserialize, Serialize};

use crate::action::LocalEtcd;
use crate::action::etcd::no_answer;
use crate::action::host::{HostTask, OnHost};
use crate::action::{Context, Decision, Description, DiffLine, Executor, Query, Settings, State};
use crate::error::Result;
use crate::hostfile::etcd::{EtcdStatus, Member};
use crate::snapshot::Snapshot;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct RemoveEtcdMember {
    /// The member's id in hexadecimal, as etcdctl prints it. No later member gets the same id.
    pub id: String,
    /// The member's name or peer URL, for the reviewer.
    pub label: String,
    pub etcd: LocalEtcd,
}

impl RemoveEtcdMember {
    pub(crate) fn new(member: &Member, etcd: LocalEtcd) -> Self {
        Self {
            id: member.hexadecimal_id(),
            label: member.label().into(),
            etcd,
        }
    }

    fn member<'s>(&self, status: &'s EtcdStatus) -> Option<&'s Member> {
        status
            .members
            .iter()
            .find(|member| member.hexadecimal_id() == self.id)
    }
}

/// Removes a member, or waits if the others would then have no quorum.
pub(super) fn decide_to_remove(
    member: &Member,
    status: &EtcdStatus,
    etcd: &LocalEtcd,
    node: &str,
) -> Decision {
    if !status.keeps_quorum_after_removing(member) {
        return Decision::Wait(format!(
            "etcd would have no quorum without {}: {}",
            member.label(),
            status.describe()
        ));
    }
    Decision::act(vec![
        etcd.etcdctl(node, &["member", "remove", &member.hexadecimal_id()]),
    ])
}

impl HostTask for RemoveEtcdMember {
    fn describe(&self) -> Description {
        Description::new(format!(
            "Remove the member {} ({}) from etcd, and read the list of members again",
            self.label, self.id
        ))
        .with_diff([DiffLine::context(self.etcd.describe())])
    }

    fn guard(&self, node: &str, snapshot: &Snapshot) -> Result<State> {
        let status = snapshot.etcd_status(node)?;
        Ok(State::done_if(
            status.is_some_and(|status| self.member(&status).is_none()),
        ))
    }

    fn simulate(&self, _: &str, snapshot: &mut Snapshot) -> Result<()> {
        snapshot.edit_etcd_status(|status| {
            status
                .members
                .retain(|member| member.hexadecimal_id() != self.id)
        })
    }

    fn executor<'a>(&'a self, node: &'a str) -> Box<dyn Executor + 'a> {
        Box::new(OnHost { task: self, node })
    }

    fn has_valid_fields(&self) -> bool {
        self.etcd.is_valid()
    }
}

impl Executor for OnHost<'_, RemoveEtcdMember> {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        vec![self.task.etcd.query_status(self.node)]
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        let Some(status) = observed.etcd_status(self.node)? else {
            return Ok(Decision::Wait(no_answer(self.node)));
        };
        let Some(member) = self.task.member(&status) else {
            return Ok(Decision::Done);
        };
        context.refuse_to_rerun()?;
        Ok(decide_to_remove(
            member,
            &status,
            &self.task.etcd,
            self.node,
        ))
    }
}
