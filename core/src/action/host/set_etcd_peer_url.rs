//! Tells etcd that one of its members has another peer URL. The member keeps its id and its data.

use serde::{Deserialize, Serialize};

use crate::action::LocalEtcd;
use crate::action::etcd::no_answer;
use crate::action::host::{HostTask, Maintenance, OnHost};
use crate::action::{Context, Decision, Description, DiffLine, Executor, Query, Settings, State};
use crate::error::Result;
use crate::snapshot::Snapshot;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct SetEtcdPeerUrl {
    pub before: String,
    pub after: String,
    pub etcd: LocalEtcd,
}

impl HostTask for SetEtcdPeerUrl {
    fn describe(&self) -> Description {
        Description::new("Run `etcdctl member update`, and read the list of members again")
            .with_diff([
                DiffLine::context(self.etcd.describe()),
                DiffLine::removed(&self.before),
                DiffLine::added(&self.after),
            ])
    }

    fn guard(&self, node: &str, snapshot: &Snapshot) -> Result<State> {
        Ok(match snapshot.etcd_status(node)? {
            Some(status) if status.with_peer_url(&self.after).is_some() => State::Done,
            Some(status) if status.with_peer_url(&self.before).is_none() => {
                State::conflict(format!("a member of etcd at {}", self.before), "none")
            }
            _ => State::ToDo,
        })
    }

    fn simulate(&self, _: &str, snapshot: &mut Snapshot) -> Result<()> {
        snapshot.edit_etcd_status(|status| {
            for member in &mut status.members {
                if member.has_peer_url(&self.before) {
                    member.peer_urls = vec![self.after.clone()];
                }
            }
        })
    }

    fn executor<'a>(&'a self, node: &'a str) -> Box<dyn Executor + 'a> {
        Box::new(OnHost { task: self, node })
    }

    fn reversed(&self) -> Option<Maintenance> {
        let mut reversed = self.clone();
        std::mem::swap(&mut reversed.before, &mut reversed.after);
        Some(reversed.into())
    }

    fn has_valid_fields(&self) -> bool {
        self.etcd.is_valid()
    }
}

impl Executor for OnHost<'_, SetEtcdPeerUrl> {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        vec![self.task.etcd.query_status(self.node)]
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        let SetEtcdPeerUrl {
            before,
            after,
            etcd,
        } = self.task;
        let Some(status) = observed.etcd_status(self.node)? else {
            return Ok(Decision::Wait(no_answer(self.node)));
        };
        let is_to_do = context.is_to_do(self.task.guard(self.node, observed)?)?;
        let Some(member) = status.with_peer_url(before).filter(|_| is_to_do) else {
            return Ok(Decision::Done);
        };
        if status.members.len() > 1 && !status.keeps_quorum_without(member) {
            return Ok(Decision::Wait(format!(
                "etcd would have no quorum while the member moves: {}",
                status.describe()
            )));
        }
        let id = member.hexadecimal_id();
        let update = ["member", "update", &id, &format!("--peer-urls={after}")];
        context.run_once_or_fail(vec![etcd.etcdctl(self.node, &update)])
    }
}
