//! The subnets that a plan has chosen for an AWS load balancer, and how it moves the balancer.
//!
//! The choice rests on output of the AWS CLI, which the operator collects by hand. Before a run,
//! the cluster is captured and planned again, to see whether the plan is stale. That capture has no
//! AWS output, so the plan stores its decision, and the second planning reuses it.

use serde::{Deserialize, Serialize};

use crate::labels::Labels;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[derive(Default)]
pub(crate) struct SubnetDecision {
    /// A digest of the parts of the Service on which the decision rests.
    #[serde(rename = "basis")]
    pub service_digest: String,
    /// The edits of the Service, in order. A balancer may need several moves to reach its subnets.
    pub stages: Vec<SubnetChange>,
    /// Whether the Service is then deleted and created again.
    pub recreates: bool,
}

/// One edit of the Service's annotations.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct SubnetChange {
    pub annotations: Labels,
    /// If the edit moves an existing balancer: its subnets before, and then after. The first list
    /// is empty if restoring the annotation would not move the balancer back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moves: Option<[Vec<String>; 2]>,
}
