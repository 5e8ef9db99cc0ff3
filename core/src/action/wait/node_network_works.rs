//! Checks that new pods on some nodes reach each other and the API server.

use serde::{Deserialize, Serialize};

use super::prober::{ProbeTest, Prober};
use crate::action::wait::ConditionKind;
use crate::action::{Description, Executor, ProbeNodes, Right, Subject};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct NodeNetworkWorks {
    /// The node to check, followed by the nodes whose pods it must reach. Any node that does not
    /// exist is skipped.
    pub nodes: Vec<String>,
    /// Whether the pods must also resolve a name.
    pub dns: bool,
    /// Whether the first node cannot run pods until the plan has repaired it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_down_before_run: bool,
    /// Whether the server pods stay for a later check of the whole cluster.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keeps_servers: bool,
}

impl ConditionKind for NodeNetworkWorks {
    fn subject(&self) -> Subject<'_> {
        Subject::Cluster
    }

    fn describe(&self) -> Description {
        let title = format!(
            "Check that a new pod on the node reaches another pod{} and the API server",
            if self.dns { ", DNS" } else { "" }
        );
        Description {
            about_node: self.nodes.first().cloned(),
            ..Description::new(title)
        }
    }

    fn rights(&self) -> Vec<Right> {
        Prober::rights()
    }

    fn executor(&self) -> Box<dyn Executor + '_> {
        let test = ProbeTest {
            ranges: None,
            dns: self.dns,
        };
        let prober = Prober::new(ProbeNodes::Named(&self.nodes), Some(test));
        Box::new(prober.keeping_servers(self.keeps_servers))
    }

    fn probe_nodes(&self) -> Option<ProbeNodes<'_>> {
        if self.is_down_before_run {
            return Some(ProbeNodes::FirstIsDownBeforeRun(&self.nodes));
        }
        Some(ProbeNodes::Named(&self.nodes))
    }
}
