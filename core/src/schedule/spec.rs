//! The fields of a pod that scheduling depends on.

use super::quantity::ResourceList;
use crate::labels::{LabelSelector, Labels, Requirement};
use crate::snapshot::views::{Condition, Metadata};
use crate::taint::Toleration;
use crate::view::views;

views! {
    /// A pod, or a workload's template for one.
    PodOrTemplate { metadata: Metadata, spec: PodSpec, status: PodStatus }
    PodStatus { phase: String, conditions: Vec<Condition> }
    PodSpec {
        node_name: String,
        node_selector: Labels,
        affinity: Affinity,
        tolerations: Vec<Toleration>,
        topology_spread_constraints: Vec<SpreadConstraint>,
        containers: Vec<Container>,
        init_containers: Vec<Container>,
        overhead: ResourceList,
        resources: ResourceRequirements,
        host_network: bool,
        volumes: Vec<PodVolume>,
    }
    Container { resources: ResourceRequirements, ports: Vec<Port>, restart_policy: String }
    ResourceRequirements { requests: ResourceList, limits: ResourceList }
    #[derive(PartialEq)]
    Port {
        container_port: u16,
        host_port: u16,
        protocol: String,
        #[serde(rename = "hostIP")]
        host_ip: String,
    }
    PodVolume { persistent_volume_claim: Option<ClaimSource> }
    ClaimSource { claim_name: String }

    Affinity {
        node_affinity: NodeAffinity,
        pod_affinity: PodAffinity,
        pod_anti_affinity: PodAffinity,
    }
    NodeAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        required: Option<NodeSelector>,
    }
    NodeSelector { node_selector_terms: Vec<NodeSelectorTerm> }
    NodeSelectorTerm { match_expressions: Vec<Requirement>, match_fields: Vec<Requirement> }
    PodAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        required: Vec<PodAffinityTerm>,
    }
    #[derive(PartialEq)]
    PodAffinityTerm {
        label_selector: Option<LabelSelector>,
        namespaces: Vec<String>,
        namespace_selector: Option<LabelSelector>,
        topology_key: String,
        match_label_keys: Vec<String>,
        mismatch_label_keys: Vec<String>,
    }
    SpreadConstraint {
        max_skew: i64,
        topology_key: String,
        when_unsatisfiable: String,
        label_selector: Option<LabelSelector>,
        min_domains: usize,
        node_affinity_policy: String,
        node_taints_policy: String,
        match_label_keys: Vec<String>,
    }
}

impl NodeSelectorTerm {
    /// Whether the term has no requirements. Such a term matches no node, so adding a requirement
    /// to it would let the pod onto more nodes, not fewer.
    pub(crate) fn is_empty(&self) -> bool {
        self.match_expressions.is_empty() && self.match_fields.is_empty()
    }

    fn matches(&self, node_name: &str, labels: &Labels) -> bool {
        let holds_for_labels = |requirement: &Requirement| requirement.matches_labels(labels);
        // The only field that a term can match is `metadata.name`.
        let holds_for_name = |requirement: &Requirement| requirement.matches_value(Some(node_name));
        !self.is_empty()
            && self.match_expressions.iter().all(holds_for_labels)
            && self.match_fields.iter().all(holds_for_name)
    }
}

impl NodeSelector {
    /// Whether any of the terms matches the node.
    pub(crate) fn matches_node(&self, node_name: &str, labels: &Labels) -> bool {
        self.node_selector_terms
            .iter()
            .any(|term| term.matches(node_name, labels))
    }
}

impl Port {
    pub(super) fn conflicts_with(&self, other: &Self) -> bool {
        self.host_port == other.host_port
            && self.protocol == other.protocol
            && (self.binds_every_ip() || other.binds_every_ip() || self.host_ip == other.host_ip)
    }

    fn binds_every_ip(&self) -> bool {
        matches!(self.host_ip.as_str(), "" | "0.0.0.0")
    }
}

impl Container {
    /// Whether this init container keeps running beside the main containers.
    pub(super) fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }
}

impl PodSpec {
    /// Returns the names of the PersistentVolumeClaims that the pod mounts.
    pub(super) fn claim_names(&self) -> impl Iterator<Item = &str> {
        self.volumes
            .iter()
            .filter_map(|volume| volume.persistent_volume_claim.as_ref())
            .map(|source| source.claim_name.as_str())
    }

    /// Returns the host ports that the running pod holds, with the API server's defaults filled in.
    pub(super) fn host_ports(&self) -> Vec<Port> {
        let sidecars = self.init_containers.iter().filter(|init| init.is_sidecar());
        let mut host_ports = Vec::new();
        for container in sidecars.chain(&self.containers) {
            for declared in &container.ports {
                let mut port = declared.clone();
                if self.host_network {
                    port.host_port = port.container_port;
                }
                if port.host_port == 0 {
                    continue;
                }
                if port.protocol.is_empty() {
                    port.protocol = "TCP".into();
                }
                host_ports.push(port);
            }
        }
        host_ports
    }

    /// Adds the pod's values for `matchLabelKeys` and `mismatchLabelKeys` to the selectors, as the
    /// API server does for a new pod.
    pub(super) fn resolve_label_keys(&mut self, labels: &Labels) {
        let add_keys = |selector: &mut Option<LabelSelector>, keys: &[String], operator: &str| {
            let Some(selector) = selector else {
                return;
            };
            for key in keys {
                if let Some(value) = labels.get(key) {
                    let requirement = Requirement::new(key, operator, &[value]);
                    selector.match_expressions.push(requirement);
                }
            }
        };
        let affinity_terms = self.affinity.pod_affinity.required.iter_mut();
        let anti_affinity_terms = self.affinity.pod_anti_affinity.required.iter_mut();
        for term in affinity_terms.chain(anti_affinity_terms) {
            add_keys(&mut term.label_selector, &term.match_label_keys, "In");
            add_keys(&mut term.label_selector, &term.mismatch_label_keys, "NotIn");
        }
        for spread in &mut self.topology_spread_constraints {
            add_keys(&mut spread.label_selector, &spread.match_label_keys, "In");
        }
    }
}
