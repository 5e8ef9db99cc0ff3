//! Pods, reduced to what scheduling depends on.

use std::rc::Rc;
use std::sync::Arc;

use super::quantity::ResourceList;
use super::requests::pod_requests;
use super::spec::{PodAffinityTerm, PodOrTemplate, PodSpec, Port};
use crate::labels::Labels;
use crate::snapshot::ObjectRef;
use crate::snapshot::views::Metadata;

/// Everything about a pod that affects where other pods can run.
#[derive(PartialEq)]
pub(crate) struct SchedulingFacts {
    pub namespace: String,
    pub labels: Labels,
    pub(super) requests: ResourceList,
    pub(super) host_ports: Vec<Port>,
    pub(super) anti_affinity: Vec<PodAffinityTerm>,
    pub is_terminating: bool,
}

/// A pod that is bound to a node.
pub(crate) struct ScheduledPod {
    /// The node's position in the cluster's list of nodes.
    pub node_index: usize,
    pub name: String,
    pub controller: Option<Arc<ObjectRef>>,
    pub is_ready: bool,
    /// Replicas share one copy, to save memory.
    pub facts: Rc<SchedulingFacts>,
}

/// A pod that has yet to be scheduled.
pub(crate) struct PendingPod {
    pub spec: PodSpec,
    pub(super) facts: SchedulingFacts,
}

impl SchedulingFacts {
    pub(super) fn new(namespace: &str, metadata: Metadata, spec: &PodSpec) -> Self {
        Self {
            namespace: namespace.to_owned(),
            is_terminating: metadata.deletion_timestamp.is_some(),
            labels: metadata.labels,
            requests: pod_requests(spec),
            host_ports: spec.host_ports(),
            anti_affinity: spec.affinity.pod_anti_affinity.required.clone(),
        }
    }
}

impl PendingPod {
    pub(super) fn new(namespace: &str, template: PodOrTemplate) -> Self {
        let mut spec = template.spec;
        spec.resolve_label_keys(&template.metadata.labels);
        let facts = SchedulingFacts::new(namespace, template.metadata, &spec);
        Self { spec, facts }
    }

    pub(crate) fn labels(&self) -> &Labels {
        &self.facts.labels
    }
}
