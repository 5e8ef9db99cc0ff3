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
    /// What leaves the change in place.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub survives: Vec<String>,
    /// What undoes it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lost_to: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub placement: Vec<Placement>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub subnets: Vec<SubnetRow>,
}

impl Summary {
    /// Adds what a part of the plan says, where that is new.
    pub(super) fn absorb(&mut self, part: Self) {
        if self.subject.is_empty() {
            self.subject = part.subject;
        }
        for (own, more) in [
            (&mut self.changes, part.changes),
            (&mut self.restarts, part.restarts),
            (&mut self.disruption, part.disruption),
            (&mut self.survives, part.survives),
            (&mut self.lost_to, part.lost_to),
        ] {
            let new: Vec<String> = more
                .into_iter()
                .filter(|line| !own.contains(line))
                .collect();
            own.extend(new);
        }
        for usage in part.address_space {
            match self
                .address_space
                .iter_mut()
                .find(|own| own.range == usage.range)
            {
                Some(own) if usage.before != usage.after => own.after = usage.after,
                Some(_) => {}
                None => self.address_space.push(usage),
            }
        }
        self.address_space.sort();
    }
}

/// A subnet of the cluster's VPC.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SubnetRow {
    pub subnet: String,
    pub zone: String,
    pub free: u32,
    /// What the controller makes of it, and why.
    pub before: String,
    /// Whether the plan names it, if it names any.
    pub after: Option<bool>,
}

/// Whether a workload's pods can run on some nodes, before and after the plan.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Placement {
    pub nodes: Vec<String>,
    /// How many of its pods they have now.
    pub pods: usize,
    /// Why not, if they cannot.
    pub before: Option<String>,
    pub after: Option<String>,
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
