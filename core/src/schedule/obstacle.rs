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
    /// The claim's volume excludes every node other than the one that is being drained.
    VolumeOnDrainedNode {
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
            Self::NodeName => f.write_str("the pod's nodeName names another node"),
            Self::Taint(taint) => write!(f, "untolerated taint {taint}"),
            Self::NodeSelector { key, value } => write!(f, "lacks the label {key}={value}"),
            Self::NodeAffinity => f.write_str("does not match the node affinity"),
            Self::HostPort(port) => write!(f, "host port {port} is in use"),
            Self::Resource(name) if name == PODS => f.write_str("too many pods"),
            Self::Resource(name) => write!(f, "too little {name} available"),
            Self::VolumeAffinity { claim } => write!(
                f,
                "the volume of PersistentVolumeClaim {claim} is restricted to certain nodes"
            ),
            Self::VolumeOnDrainedNode { claim } => write!(
                f,
                "no other node can use the volume of PersistentVolumeClaim {claim}"
            ),
            Self::VolumeInUse { claim } => write!(
                f,
                "the volume of PersistentVolumeClaim {claim} is attached to another node"
            ),
            Self::TopologySpread { topology_key } => {
                write!(f, "topology spread constraint on {topology_key}")
            }
            Self::PodAffinity { topology_key } => write!(f, "unmet pod affinity on {topology_key}"),
            Self::PodAntiAffinity { topology_key } => {
                write!(f, "pod anti-affinity on {topology_key}")
            }
        }
    }
}
