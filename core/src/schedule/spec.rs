//! What a pod's spec says of where it may run, and the rules that need only that and the node.

use super::resources::Amounts;
use super::{Obstacle, Site};
use crate::labels::{LabelSelector, Labels, Requirement};
use crate::snapshot::views::Metadata;
use crate::taint::{self, NO_SCHEDULE, Taint, Toleration};
use crate::view::views;

views! {
    /// A pod, or a workload's template for one.
    Template { metadata: Metadata, spec: Spec, status: Status }
    Status { phase: String, conditions: Vec<crate::snapshot::views::Condition> }
    Spec {
        node_name: String,
        node_selector: Labels,
        affinity: Affinity,
        tolerations: Vec<Toleration>,
        topology_spread_constraints: Vec<Spread>,
        containers: Vec<Container>,
        init_containers: Vec<Container>,
        overhead: Amounts,
        resources: Resources,
        host_network: bool,
        volumes: Vec<Volume>,
    }
    Container { resources: Resources, ports: Vec<Port>, restart_policy: String }
    Resources { requests: Amounts, limits: Amounts }
    #[derive(PartialEq)]
    Port { container_port: u16, host_port: u16, protocol: String, #[serde(rename = "hostIP")] host_ip: String }
    Volume { persistent_volume_claim: Option<ClaimName> }
    ClaimName { claim_name: String }

    Affinity { node_affinity: NodeAffinity, pod_affinity: PodAffinity, pod_anti_affinity: PodAffinity }
    NodeAffinity { #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")] required: Option<NodeTerms> }
    NodeTerms { node_selector_terms: Vec<NodeTerm> }
    NodeTerm { match_expressions: Vec<Requirement>, match_fields: Vec<Requirement> }
    PodAffinity { #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")] required: Vec<PodTerm> }
    #[derive(PartialEq)]
    PodTerm {
        label_selector: Option<LabelSelector>,
        namespaces: Vec<String>,
        namespace_selector: Option<LabelSelector>,
        topology_key: String,
        match_label_keys: Vec<String>,
        mismatch_label_keys: Vec<String>,
    }
    Spread {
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

/// A claim whose volume only some nodes can use.
#[derive(Clone)]
pub(crate) struct Tie {
    pub claim: String,
    pub nodes: NodeTerms,
}

impl NodeTerm {
    /// Such a term matches no node, so adding to it would widen the affinity.
    pub(crate) fn is_empty(&self) -> bool {
        self.match_expressions.is_empty() && self.match_fields.is_empty()
    }
}

impl NodeTerms {
    pub(crate) fn admit(&self, name: &str, labels: &Labels) -> bool {
        self.node_selector_terms.iter().any(|term| {
            !term.is_empty()
                && term
                    .match_expressions
                    .iter()
                    .all(|requirement| requirement.holds(labels))
                && term
                    .match_fields
                    .iter()
                    .all(|requirement| requirement.allows(Some(name)))
        })
    }
}

impl Port {
    pub(super) fn clashes(&self, other: &Self) -> bool {
        let is_any = |port: &Self| ["", "0.0.0.0"].contains(&&*port.host_ip);
        (self.host_port, &self.protocol) == (other.host_port, &other.protocol)
            && (is_any(self) || is_any(other) || self.host_ip == other.host_ip)
    }
}

impl Container {
    pub(super) fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }
}

impl Spec {
    /// What keeps the pod from a node, whichever pods are there.
    pub(crate) fn barrier(&self, site: &Site, ties: &[Tie]) -> Option<Obstacle> {
        let cordon = || Taint::new("node.kubernetes.io/unschedulable", "", NO_SCHEDULE);
        match self.node_name.as_str() {
            // Such a pod never meets the scheduler, and a kubelet minds only NoExecute.
            name if name == site.name => {
                let evicting = |taint: &&Taint| taint.effect != NO_SCHEDULE;
                self.untolerated(site)
                    .find(evicting)
                    .cloned()
                    .map(Obstacle::Taint)
            }
            "" if site.is_cordoned && !taint::tolerates(&self.tolerations, &cordon()) => {
                Some(Obstacle::Cordon)
            }
            "" => self.untolerated(site).next().cloned().map(Obstacle::Taint),
            _ => Some(Obstacle::NodeName),
        }
        .or_else(|| self.mismatch(site))
        .or_else(|| {
            ties.iter()
                .find(|tie| !tie.nodes.admit(&site.name, &site.labels))
                .map(|tie| Obstacle::Volume(tie.claim.clone()))
        })
    }

    pub(crate) fn untolerated<'a>(&'a self, site: &'a Site) -> impl Iterator<Item = &'a Taint> {
        site.taints
            .iter()
            .filter(|taint| taint.is_hard() && !taint::tolerates(&self.tolerations, taint))
    }

    /// Why the node selector or the node affinity leaves a node out.
    pub(crate) fn mismatch(&self, site: &Site) -> Option<Obstacle> {
        let lacking = self
            .node_selector
            .iter()
            .find(|(key, value)| site.labels.get(*key) != Some(value));
        let is_outside = || {
            self.affinity
                .node_affinity
                .required
                .as_ref()
                .is_some_and(|terms| !terms.admit(&site.name, &site.labels))
        };
        let lacking = lacking.map(|(key, value)| Obstacle::Label(key.clone(), value.clone()));
        lacking.or_else(|| is_outside().then_some(Obstacle::NodeAffinity))
    }

    pub(super) fn claims(&self) -> impl Iterator<Item = &str> {
        self.volumes
            .iter()
            .filter_map(|volume| Some(&*volume.persistent_volume_claim.as_ref()?.claim_name))
    }

    pub(super) fn host_ports(&self) -> Vec<Port> {
        let lasting = self
            .init_containers
            .iter()
            .filter(|container| container.is_sidecar())
            .chain(&self.containers);
        let ports = lasting
            .flat_map(|container| &container.ports)
            .map(|port| Port {
                host_port: if self.host_network {
                    port.container_port
                } else {
                    port.host_port
                },
                protocol: if port.protocol.is_empty() {
                    "TCP".into()
                } else {
                    port.protocol.clone()
                },
                ..port.clone()
            });
        ports.filter(|port| port.host_port != 0).collect()
    }

    /// Puts the pod's own values for `matchLabelKeys` into the selectors, as the API server does for a new pod.
    pub(super) fn bind_label_keys(&mut self, labels: &Labels) {
        let bind = |selector: &mut Option<LabelSelector>, keys: &[String], operator: &str| {
            let bound = keys
                .iter()
                .filter_map(|key| Some(Requirement::new(key, operator, &[labels.get(key)?])));
            if let Some(selector) = selector {
                selector.match_expressions.extend(bound);
            }
        };
        for term in self
            .affinity
            .pod_affinity
            .required
            .iter_mut()
            .chain(&mut self.affinity.pod_anti_affinity.required)
        {
            bind(&mut term.label_selector, &term.match_label_keys, "In");
            bind(&mut term.label_selector, &term.mismatch_label_keys, "NotIn");
        }
        for spread in &mut self.topology_spread_constraints {
            bind(&mut spread.label_selector, &spread.match_label_keys, "In");
        }
    }
}
