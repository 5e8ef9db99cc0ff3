//! A Deployment, StatefulSet or DaemonSet: the pods that it makes, and how it replaces them.

use serde::Deserialize;
use serde_json::Value;

use super::room::{Newcomer, Resident};
use super::spec::{NodeTerms, Template, Tie};
use crate::error::{Result, json_cause};
use crate::labels::LabelSelector;
use crate::snapshot::views::{CLAIM, DAEMON_SET, DEPLOYMENT, STATEFUL_SET, VOLUME};
use crate::snapshot::{Kind, Object, ObjectRef, Snapshot};
use crate::taint::{NO_EXECUTE, NO_SCHEDULE, Taint, Toleration};
use crate::view::views;

pub(crate) const WORKLOADS: [Kind; 3] = [DEPLOYMENT, STATEFUL_SET, DAEMON_SET];
/// Where each has its pods' spec.
pub(crate) const TEMPLATE: &str = "spec.template.spec";
/// The most pods that Kubernetes supports in a cluster.
const MAX_REPLICAS: usize = 150_000;

views! {
    Manifest { spec: ManifestSpec }
    ManifestSpec {
        replicas: Option<usize>,
        selector: LabelSelector,
        template: Template,
        paused: bool,
        #[serde(alias = "updateStrategy")] strategy: Strategy,
        ordinals: Ordinals,
        volume_claim_templates: Vec<Named>,
    }
    Strategy { r#type: String, rolling_update: Pace }
    Pace { max_surge: Value, max_unavailable: Value, partition: usize }
    Ordinals { start: u32 }
    Named { metadata: Name }
    Name { name: String }

    Claim { spec: ClaimSpec }
    ClaimSpec { volume_name: String, access_modes: Vec<String> }
    Volume { spec: VolumeSpec }
    VolumeSpec { node_affinity: VolumeAffinity }
    VolumeAffinity { required: Option<NodeTerms> }
}

pub(crate) struct Workload {
    pub id: ObjectRef,
    /// A DaemonSet has none.
    pub replicas: Option<usize>,
    /// The pod that its template gives, as of a revision that no running pod has.
    pub pod: Newcomer,
    selector: LabelSelector,
    pub(super) strategy: Strategy,
    is_paused: bool,
    first_ordinal: usize,
    claim_templates: Vec<String>,
}

impl Workload {
    pub(crate) fn read(object: &Object) -> Result<Self> {
        Ok(Self::new(&object.id, object.read()?))
    }

    /// The object as it would be with this value.
    pub(crate) fn edited(object: &Object, value: &Value) -> Result<Self> {
        Ok(Self::new(
            &object.id,
            Manifest::deserialize(value).map_err(|error| object.fault(&json_cause(&error)))?,
        ))
    }

    fn new(id: &ObjectRef, Manifest { spec }: Manifest) -> Self {
        let mut template = spec.template;
        let revision = if id.is(DEPLOYMENT) {
            "pod-template-hash"
        } else {
            "controller-revision-hash"
        };
        template
            .metadata
            .labels
            .insert(revision.into(), "next".into());
        if id.is(DAEMON_SET) {
            template
                .spec
                .tolerations
                .extend(daemon_tolerations(template.spec.host_network));
        }
        Self {
            id: id.clone(),
            replicas: (!id.is(DAEMON_SET)).then_some(spec.replicas.unwrap_or(1).min(MAX_REPLICAS)),
            pod: Newcomer::new(&id.namespace, template),
            selector: spec.selector,
            strategy: spec.strategy,
            is_paused: spec.paused,
            first_ordinal: spec.ordinals.start as usize,
            claim_templates: spec
                .volume_claim_templates
                .into_iter()
                .map(|claim| claim.metadata.name)
                .collect(),
        }
    }

    pub(crate) fn owns(&self, resident: &Resident) -> bool {
        let is_ours = |owner: &ObjectRef| match owner.kind.as_str() {
            "ReplicaSet" => {
                self.id.is(DEPLOYMENT) && self.selector.selects(&resident.footprint.labels)
            }
            kind => kind == self.id.kind && owner.name == self.id.name,
        };
        resident.footprint.namespace == self.id.namespace
            && resident.controller.as_deref().is_some_and(is_ours)
    }

    /// Why a new template replaces no pod by itself, if it does not.
    pub(crate) fn hold(&self) -> Option<&'static str> {
        match self.strategy.r#type.as_str() {
            _ if self.is_paused => Some("is paused"),
            "OnDelete" => Some("has the strategy OnDelete"),
            _ => None,
        }
    }

    /// How many of a StatefulSet's pods keep the old template.
    pub(crate) fn partition(&self) -> usize {
        self.strategy
            .rolling_update
            .partition
            .min(self.replicas.unwrap_or(0))
    }

    /// The name of a StatefulSet's pod, counted from its first.
    pub(super) fn pod_name(&self, index: usize) -> String {
        format!("{}-{}", self.id.name, self.first_ordinal + index)
    }

    /// The claims of one of its pods.
    fn claims(&self, index: usize) -> impl Iterator<Item = String> {
        let own = self
            .claim_templates
            .iter()
            .map(move |claim| format!("{claim}-{}", self.pod_name(index)));
        self.pod.spec.claims().map(str::to_owned).chain(own)
    }

    pub(crate) fn has_claims(&self) -> bool {
        self.claims(0).next().is_some()
    }

    /// The volumes that tie its pods to nodes: a list for each pod if they differ, or else one for all.
    pub(crate) fn ties(&self, snapshot: &Snapshot) -> Result<Vec<Vec<Tie>>> {
        let mut ties = vec![
            Vec::new();
            self.replicas
                .filter(|_| !self.claim_templates.is_empty())
                .unwrap_or(1)
                .max(1)
        ];
        for (index, own) in ties.iter_mut().enumerate() {
            for claim in self.claims(index) {
                own.extend(tie(snapshot, &self.id.namespace, claim)?);
            }
        }
        Ok(ties)
    }

    /// A claim that all its pods share, and that only one node can have at a time.
    pub(super) fn exclusive_claim(&self, snapshot: &Snapshot) -> Result<Option<String>> {
        for claim in self.claims(0).filter(|_| self.id.is(DEPLOYMENT)) {
            let modes = claim_spec(snapshot, &self.id.namespace, &claim)?.access_modes;
            if !modes.is_empty() && modes.iter().all(|mode| mode.starts_with("ReadWriteOnce")) {
                return Ok(Some(claim));
            }
        }
        Ok(None)
    }
}

fn claim_spec(snapshot: &Snapshot, namespace: &str, name: &str) -> Result<ClaimSpec> {
    Ok(snapshot
        .get(&CLAIM.named(namespace, name))
        .map(Object::read::<Claim>)
        .transpose()?
        .unwrap_or_default()
        .spec)
}

/// The nodes that a claim's volume allows, unless it allows all.
pub(super) fn tie(snapshot: &Snapshot, namespace: &str, claim: String) -> Result<Option<Tie>> {
    let volume =
        snapshot.get(&VOLUME.named("", &claim_spec(snapshot, namespace, &claim)?.volume_name));
    let nodes = volume
        .map(Object::read::<Volume>)
        .transpose()?
        .unwrap_or_default()
        .spec
        .node_affinity;
    Ok(nodes.required.map(|nodes| Tie { claim, nodes }))
}

/// What the DaemonSet controller gives each of its pods.
fn daemon_tolerations(has_host_network: bool) -> impl Iterator<Item = Toleration> {
    let pressures = [
        "disk-pressure",
        "memory-pressure",
        "pid-pressure",
        "unschedulable",
    ]
    .into_iter();
    let pressures = pressures
        .chain(has_host_network.then_some("network-unavailable"))
        .map(|name| (name, NO_SCHEDULE));
    let all = [("not-ready", NO_EXECUTE), ("unreachable", NO_EXECUTE)]
        .into_iter()
        .chain(pressures);
    all.map(|(name, effect)| {
        Toleration::of(
            &Taint::new(&format!("node.kubernetes.io/{name}"), "", effect),
            true,
        )
    })
}
