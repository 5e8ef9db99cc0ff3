//! Checks that a new pod on every node gets an address outside the old ranges, and reaches the
//! other nodes' pods and the API server.

use serde::{Deserialize, Serialize};

use super::prober::{ProbeTest, Prober};
use crate::action::wait::ConditionKind;
use crate::action::{Description, Executor, ProbeNodes, Right, Subject};
use crate::ranges::RangeMove;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct PodNetworkWorks {
    pub ranges: RangeMove,
    /// Whether the pods must also resolve a name.
    pub dns: bool,
}

impl ConditionKind for PodNetworkWorks {
    fn subject(&self) -> Subject<'_> {
        Subject::Cluster
    }

    fn describe(&self) -> Description {
        Description::new(format!(
            "Check that a new pod on each node reaches other pods{}{} and the API server",
            if self.ranges.new.addr().is_ipv6() {
                " over IPv6"
            } else {
                ""
            },
            if self.dns { ", DNS" } else { "" }
        ))
    }

    fn rights(&self) -> Vec<Right> {
        Prober::rights()
    }

    fn executor(&self) -> Box<dyn Executor + '_> {
        let test = ProbeTest {
            ranges: Some(&self.ranges),
            dns: self.dns,
        };
        Box::new(Prober::new(ProbeNodes::All, Some(test)))
    }

    fn probe_nodes(&self) -> Option<ProbeNodes<'_>> {
        Some(ProbeNodes::All)
    }
}
