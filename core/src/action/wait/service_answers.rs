//! Checks that a new pod on every node reaches a Service that selects the probes' server pods.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::prober::{ProbeTest, Prober};
use crate::action::wait::ConditionKind;
use crate::action::{Description, Executor, ProbeNodes, Right, Subject};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ServiceAnswers {
    pub cluster_ip: IpAddr,
}

impl ConditionKind for ServiceAnswers {
    fn subject(&self) -> Subject<'_> {
        Subject::Cluster
    }

    fn describe(&self) -> Description {
        Description::new(format!(
            "Check that a new pod on each node reaches the trial Service at {}",
            self.cluster_ip
        ))
    }

    fn rights(&self) -> Vec<Right> {
        Prober::rights()
    }

    fn executor(&self) -> Box<dyn Executor + '_> {
        let test = ProbeTest {
            ranges: None,
            dns: false,
        };
        Box::new(Prober::new(ProbeNodes::All, Some(test)).also_calling(self.cluster_ip))
    }

    fn probe_nodes(&self) -> Option<ProbeNodes<'_>> {
        Some(ProbeNodes::All)
    }
}
