//! Waits until flanneld has started with the expected pod range, which it then writes to its subnet
//! file. It writes that file only once it has its subnet lease, its tunnel and its firewall rules.

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::action::wait::ConditionKind;
use crate::action::{Context, Decision, Description, Executor, Query, Right, Settings, Subject};
use crate::error::Result;
use crate::hostfile::flannel;
use crate::snapshot::Snapshot;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct FlannelStarted {
    pub node: String,
    pub subnet_file: String,
    pub network: IpNet,
}

impl ConditionKind for FlannelStarted {
    fn subject(&self) -> Subject<'_> {
        Subject::ReadFile {
            node: &self.node,
            path: &self.subnet_file,
        }
    }

    fn describe(&self) -> Description {
        Description::new(format!(
            "Wait until flanneld has written {} to {}",
            self.network, self.subnet_file
        ))
    }

    // The file is read through a shell on the host, so no API right is needed.
    fn rights(&self) -> Vec<Right> {
        Vec::new()
    }

    fn executor(&self) -> Box<dyn Executor + '_> {
        Box::new(self)
    }

    fn may_be_missing_from_stored_plan(&self) -> bool {
        true
    }
}

impl Executor for &FlannelStarted {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        vec![Query::file(&self.node, &self.subnet_file)]
    }

    fn decide(&mut self, observed: &Snapshot, _: &Context<'_>) -> Result<Decision> {
        let FlannelStarted {
            node,
            subnet_file,
            network,
        } = self;
        let written = observed
            .read_node_file(node, subnet_file, flannel::subnet_env_network)?
            .flatten();
        if written == Some(*network) {
            return Ok(Decision::Done);
        }
        Ok(Decision::Wait(format!(
            "flanneld on {node} has not written {network} to {subnet_file} yet; if that lasts, \
             read its log"
        )))
    }
}
