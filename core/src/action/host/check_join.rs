//! Runs only the preflight checks of `kubeadm join`, which change nothing on the host.
//!
//! A rename or a join does this first, so that a refusal shows while a rollback is still possible.

use serde::{Deserialize, Serialize};

use super::joiner::{JoinMode, Joiner};
use crate::action::host::{HostTask, JoinSettings};
use crate::action::{Description, Executor, Right};
use crate::error::Result;
use crate::labels::is_dns_subdomain;
use crate::snapshot::Snapshot;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct CheckJoin {
    pub join: Box<JoinSettings>,
    /// Whether the host still belongs to the cluster, as in a rename, where this check runs before
    /// `kubeadm reset`. Its kubelet's files and port would fail some of the preflight checks, so
    /// those failures are ignored.
    pub is_member: bool,
}

impl HostTask for CheckJoin {
    fn describe(&self) -> Description {
        Description::new(format!(
            "Run the preflight checks of `kubeadm join` against {}",
            self.join.endpoint
        ))
    }

    fn simulate(&self, _: &str, _: &mut Snapshot) -> Result<()> {
        Ok(())
    }

    fn executor<'a>(&'a self, node: &'a str) -> Box<dyn Executor + 'a> {
        Box::new(Joiner::new(
            node,
            &self.join,
            JoinMode::PreflightOnly {
                is_member: self.is_member,
            },
        ))
    }

    fn rights(&self) -> Vec<Right> {
        Joiner::rights(&self.join)
    }

    fn has_valid_fields(&self) -> bool {
        is_dns_subdomain(&self.join.name)
    }
}
