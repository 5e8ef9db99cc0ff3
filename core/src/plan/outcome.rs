//! What a step waits for, and what the cluster does by itself after one.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::FieldEdits;
use crate::snapshot::ObjectRef;
use crate::text;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(
    tag = "type",
    rename_all = "camelCase",
    rename_all_fields = "camelCase",
    deny_unknown_fields
)]
pub(crate) enum Condition {
    /// The API answers, and the node has reported Ready since this step began.
    NodeReady {
        node: String,
    },
    /// The journal says which of the node's pods are ready.
    NoteReadyPods {
        node: String,
    },
    /// The pods that were last noted as ready on the node are so again, unless they are ending.
    PodsReadyAgain {
        node: String,
    },
    TunnelsMoved(Tunnels),
    /// flanneld has written this range to its file on the node.
    FlannelStarted {
        node: String,
        subnet_file: String,
        network: IpNet,
    },
    RolledOut {
        workload: ObjectRef,
    },
    /// A controller has made these edits, and the object's own has caught up with them.
    Changed {
        object: ObjectRef,
        edits: FieldEdits,
    },
    /// An annotation no longer has this value.
    Dropped {
        object: ObjectRef,
        annotation: String,
        value: String,
    },
    /// The Service has an address or, if `synced`, its controller has reported success since its subnets were set.
    Balancer {
        service: ObjectRef,
        synced: bool,
    },
    /// In a dry run, a pod with this metadata is admitted with all of `spec` or, if not `given`, without.
    Admitted {
        metadata: Value,
        spec: Value,
        given: bool,
    },
    /// A probe pod on each node gets no address to leave, and reaches the other probes, the API and, if so said, DNS.
    PodNetwork {
        ranges: Move,
        dns: bool,
    },
    /// A probe pod on each of these nodes that exists reaches the other probes, the API and, if so said, DNS.
    NodeNetwork {
        nodes: Vec<String>,
        dns: bool,
    },
    /// No pod, and none of these annotations of a Node, has an address to leave.
    RangeUnused {
        ranges: Move,
        node_annotations: Vec<String>,
    },
}

/// No Node has an address to leave in these annotations, and the agent's pods are ready. One that lags is replaced.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Tunnels {
    pub agent: ObjectRef,
    pub ranges: Move,
    pub node_annotations: Vec<String>,
}

/// What the cluster does by itself after a step.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(
    tag = "type",
    rename_all = "camelCase",
    rename_all_fields = "camelCase",
    deny_unknown_fields
)]
pub(crate) enum Effect {
    /// A node's rules come to name another range, in the chains whose names start with `chains`.
    RewriteRules {
        node: String,
        chains: String,
        from: IpNet,
        to: IpNet,
    },
    /// The addresses in these annotations of every Node move.
    MoveNodeAddresses {
        annotations: Vec<String>,
        ranges: Move,
    },
    /// The AWS load balancer of this name comes to be in these subnets.
    MoveBalancer {
        dns_name: String,
        subnets: Vec<String>,
    },
    /// Something that a simulated snapshot cannot show.
    NotShown { what: String },
}

/// Addresses that are to leave some ranges for another.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Move {
    pub old: Vec<IpNet>,
    pub new: IpNet,
}

impl Move {
    pub(crate) fn leaves(&self, range: impl Into<IpNet>) -> bool {
        let range = range.into();
        !self.new.contains(&range) && self.old.iter().any(|old| old.contains(&range))
    }

    pub(crate) fn leaves_any(&self, addresses: &[IpAddr]) -> bool {
        addresses.iter().any(|&address| self.leaves(address))
    }

    /// The old ranges, in words.
    pub(crate) fn left(&self) -> String {
        text::listed(&self.old)
    }
}
