//! A cluster's nodes and the pods on them, reduced to what placement depends on.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use super::resources::{self, Amounts};
use super::spec::{PodTerm, Port, Spec, Template};
use crate::error::Result;
use crate::labels::Labels;
use crate::snapshot::views::{Described, Metadata, NAMESPACE, NODE, NodeSpec, POD, is_ready};
use crate::snapshot::{ObjectRef, Snapshot};
use crate::taint::Taint;
use crate::view::views;

views! {
    Node { metadata: Metadata, spec: NodeSpec, status: NodeStatus }
    NodeStatus { allocatable: Amounts }
}

pub(crate) struct Site {
    pub name: String,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub is_cordoned: bool,
    /// Empty if the Node does not say.
    pub(super) allocatable: Amounts,
}

/// What a pod means to other pods.
#[derive(PartialEq)]
pub(crate) struct Footprint {
    pub namespace: String,
    pub labels: Labels,
    pub(super) requests: Amounts,
    pub(super) ports: Vec<Port>,
    pub(super) repels: Vec<PodTerm>,
    pub is_leaving: bool,
}

/// A pod that is on a node.
pub(crate) struct Resident {
    /// An index into the sites.
    pub site: usize,
    pub name: String,
    pub controller: Option<Arc<ObjectRef>>,
    pub is_ready: bool,
    /// Replicas share one.
    pub footprint: Rc<Footprint>,
}

/// A pod that is yet to be placed.
pub(crate) struct Newcomer {
    pub spec: Spec,
    pub(super) footprint: Footprint,
}

pub(crate) struct Room {
    /// In the order of their names.
    pub sites: Vec<Site>,
    pub residents: Vec<Resident>,
    namespaces: HashMap<String, Labels>,
}

impl Newcomer {
    pub(crate) fn labels(&self) -> &Labels {
        &self.footprint.labels
    }

    pub(super) fn new(
        namespace: &str,
        Template {
            metadata, mut spec, ..
        }: Template,
    ) -> Self {
        spec.bind_label_keys(&metadata.labels);
        Self {
            footprint: Footprint::of(namespace, metadata, &spec),
            spec,
        }
    }
}

impl Footprint {
    fn of(namespace: &str, metadata: Metadata, spec: &Spec) -> Self {
        Self {
            namespace: namespace.to_owned(),
            is_leaving: metadata.deletion_timestamp.is_some(),
            labels: metadata.labels,
            requests: spec.requests(),
            ports: spec.host_ports(),
            repels: spec.affinity.pod_anti_affinity.required.clone(),
        }
    }
}

impl Room {
    /// The nodes alone.
    pub(crate) fn empty(snapshot: &Snapshot) -> Result<Self> {
        let mut sites = Vec::new();
        for object in snapshot.all(NODE) {
            let Node {
                metadata,
                spec,
                status,
            } = object.view()?;
            sites.push(Site {
                name: object.id.name.clone(),
                labels: metadata.labels,
                taints: spec.taints,
                is_cordoned: spec.unschedulable,
                allocatable: resources::rounded(status.allocatable),
            });
        }
        Ok(Self {
            sites,
            residents: Vec::new(),
            namespaces: HashMap::new(),
        })
    }

    pub(crate) fn with_pods(snapshot: &Snapshot) -> Result<Self> {
        let mut room = Self::empty(snapshot)?;
        for object in snapshot.all(NAMESPACE) {
            room.namespaces.insert(
                object.id.name.clone(),
                object.view::<Described>()?.metadata.labels,
            );
        }
        for object in snapshot.all(POD) {
            let Template {
                metadata,
                spec,
                status,
            } = object.view()?;
            let Ok(site) = room
                .sites
                .binary_search_by(|site| site.name.cmp(&spec.node_name))
            else {
                continue;
            };
            if !["Succeeded", "Failed"].contains(&&*status.phase) {
                let is_ready =
                    is_ready(&status.conditions) && metadata.deletion_timestamp.is_none();
                let footprint = Footprint::of(&object.id.namespace, metadata, &spec);
                let shared = room
                    .residents
                    .last()
                    .map(|last| &last.footprint)
                    .filter(|last| ***last == footprint);
                room.residents.push(Resident {
                    site,
                    name: object.id.name.clone(),
                    controller: object.pod_owner.clone(),
                    is_ready,
                    footprint: shared.cloned().unwrap_or_else(|| footprint.into()),
                });
            }
        }
        Ok(room)
    }

    /// Whether a term of `own` is about the pod `other`.
    pub(super) fn concerns(&self, term: &PodTerm, own: &Footprint, other: &Footprint) -> bool {
        let is_in_scope = || match (&term.namespace_selector, term.namespaces.is_empty()) {
            (None, true) => own.namespace == other.namespace,
            (selector, _) => {
                let labels = self.namespaces.get(&other.namespace);
                term.namespaces.contains(&other.namespace)
                    || selector
                        .as_ref()
                        .is_some_and(|selector| selector.selects(labels.unwrap_or(&Labels::new())))
            }
        };
        term.label_selector
            .as_ref()
            .is_some_and(|selector| selector.selects(&other.labels))
            && is_in_scope()
    }
}
