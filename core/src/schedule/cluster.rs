//! A cluster's nodes and the pods on them, as the scheduler sees them.

use std::collections::HashMap;
use std::rc::Rc;

use super::node::{NodeInfo, read_nodes};
use super::pod::{ScheduledPod, SchedulingFacts};
use super::spec::{PodAffinityTerm, PodOrTemplate};
use crate::error::Result;
use crate::labels::Labels;
use crate::snapshot::views::{NAMESPACE, POD, WithMetadata, is_ready};
use crate::snapshot::{Object, Snapshot};

pub(crate) struct ClusterModel {
    /// Sorted by name. The rest of this module refers to a node by its index here.
    pub nodes: Vec<NodeInfo>,
    /// The pods that are bound to a node and have not finished.
    pub pods: Vec<ScheduledPod>,
    namespace_labels: HashMap<String, Labels>,
}

impl ClusterModel {
    pub(crate) fn read(snapshot: &Snapshot) -> Result<Self> {
        let mut cluster = Self {
            nodes: read_nodes(snapshot)?,
            pods: Vec::new(),
            namespace_labels: HashMap::new(),
        };
        for namespace in snapshot.all(NAMESPACE) {
            let name = namespace.id.name.clone();
            let labels = namespace.view::<WithMetadata>()?.metadata.labels;
            cluster.namespace_labels.insert(name, labels);
        }
        for pod in snapshot.all(POD) {
            cluster.add_if_scheduled(pod)?;
        }
        Ok(cluster)
    }

    pub(super) fn node_index(&self, name: &str) -> Option<usize> {
        self.nodes
            .binary_search_by(|node| node.name.as_str().cmp(name))
            .ok()
    }

    fn add_if_scheduled(&mut self, object: &Object) -> Result<()> {
        let pod: PodOrTemplate = object.view()?;
        let Some(node_index) = self.node_index(&pod.spec.node_name) else {
            return Ok(());
        };
        if matches!(pod.status.phase.as_str(), "Succeeded" | "Failed") {
            return Ok(());
        }
        let facts = SchedulingFacts::new(&object.id.namespace, pod.metadata, &pod.spec);
        // Share the previous pod's facts if they are equal. Pods come in the order of their names,
        // so the replicas of a workload are adjacent.
        let facts = match self.pods.last() {
            Some(previous) if *previous.facts == facts => Rc::clone(&previous.facts),
            _ => Rc::new(facts),
        };
        self.pods.push(ScheduledPod {
            node_index,
            name: object.id.name.clone(),
            controller: object.pod_controller.clone(),
            is_ready: is_ready(&pod.status.conditions) && !facts.is_terminating,
            facts,
        });
        Ok(())
    }

    /// Whether `term`, which belongs to the pod `holder`, selects the pod `candidate`.
    pub(super) fn term_selects(
        &self,
        term: &PodAffinityTerm,
        holder: &SchedulingFacts,
        candidate: &SchedulingFacts,
    ) -> bool {
        let Some(selector) = &term.label_selector else {
            return false;
        };
        selector.selects(&candidate.labels)
            && self.term_covers_namespace(term, holder, &candidate.namespace)
    }

    fn term_covers_namespace(
        &self,
        term: &PodAffinityTerm,
        holder: &SchedulingFacts,
        namespace: &String,
    ) -> bool {
        if term.namespaces.contains(namespace) {
            return true;
        }
        match &term.namespace_selector {
            Some(selector) => {
                let labels = self.namespace_labels.get(namespace);
                selector.selects(labels.unwrap_or(&Labels::new()))
            }
            // A term that names no namespace applies to the namespace of `holder`.
            None => term.namespaces.is_empty() && holder.namespace == *namespace,
        }
    }
}
