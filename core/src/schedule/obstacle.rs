//! The reasons why a pod cannot run on a node.

use std::fmt;

use super::quantity::PODS;
use crate::taint::Taint;

/// The first reason for which the scheduler would reject a node.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Obstacle {
    Cordon,
    /// The pod's `nodeName` names another node.
    NodeName,
    Taint(Taint),
    /// The node lacks this entry of the pod's `nodeSelector`.
    NodeSelector {
        key: String,
        value: String,
    },
    NodeAffinity,
    HostPort(u16),
    /// The node has too little of the resource with this name.
    Resource(String),
    /// The node affinity of the claim's volume excludes the node.
    VolumeAffinity {
        claim: String,
    },
    /// Only one node can attach the claim's volume, and another node has it.
    VolumeInUse {
        claim: String,
    },
    TopologySpread {
        topology_key: String,
    },
    PodAffinity {
        topology_key: String,
    },
    PodAntiAffinity {
        topology_key: String,
    },
}

/// A node that cannot take a pod, with the reason.
pub(crate) struct BlockedNode {
    pub node_index: usize,
    pub obstacle: Obstacle,
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cordon => f.write_str("cordoned"),
            Self::NodeName => f.write_str("nodeName is another's"),
            Self::Taint(taint) => write!(f, "taint {taint}"),
            Self::NodeSelector { key, value } => write!(f, "lacks the label {key}={value}"),
            Self::NodeAffinity => f.write_str("outside the node affinity"),
            Self::HostPort(port) => write!(f, "host port {port} is taken"),
            Self::Resource(name) if name == PODS => f.write_str("too many pods"),
            Self::Resource(name) => write!(f, "too little {name}"),
            Self::VolumeAffinity { claim } => write!(f, "the volume of {claim} is elsewhere"),
            Self::VolumeInUse { claim } => write!(f, "the volume of {claim} is elsewhere"),
            Self::TopologySpread { topology_key } => write!(f, "spread over {topology_key}"),
            Self::PodAffinity { topology_key } => write!(f, "pod affinity on {topology_key}"),
            Self::PodAntiAffinity { topology_key } => {
                write!(f, "pod anti-affinity on {topology_key}")
            }
        }
    }
}
