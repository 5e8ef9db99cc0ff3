//! What a reviewer reads first.

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Summary {
    pub title: String,
    /// The platform and the cluster's size.
    pub subject: String,
    pub changes: Vec<String>,
    pub restarts: Vec<String>,
    pub disruption: Vec<String>,
    pub address_space: Vec<Usage>,
}

/// What a range is used for, before and after the plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Usage {
    pub range: IpNet,
    pub before: Use,
    pub after: Use,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Use {
    Free,
    Pods,
    Services,
    /// A network that a node is on.
    Nodes,
    /// A network that a node has a route to.
    Routed,
    Avoided,
    OtherPool,
}
