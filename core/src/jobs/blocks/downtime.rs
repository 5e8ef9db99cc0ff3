//! Finds the workloads that have no ready pod for a while, and waits until they are back.

use std::collections::BTreeMap;

use crate::action::wait::{AwaitedWorkload, Wait, WorkloadsReady};
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::plan::Step;
use crate::snapshot::views::{DEPLOYMENT, POD, Pod};
use crate::snapshot::{Object, ObjectRef, Snapshot};

const TIMEOUT_MINUTES: u64 = 10;

/// The workload by which people know a pod. That is the Deployment, and not its ReplicaSet.
pub(crate) fn workload_of(object: &Object, pod: &Pod) -> Option<ObjectRef> {
    let controller = object.pod_controller.as_deref()?;
    let hash = pod.metadata.labels.get("pod-template-hash");
    let deployment = hash.and_then(|hash| controller.name.strip_suffix(hash)?.strip_suffix('-'));
    Some(match deployment {
        Some(name) if controller.kind == "ReplicaSet" => {
            DEPLOYMENT.named(&controller.namespace, name)
        }
        _ => controller.clone(),
    })
}

/// The pods of one workload that are replaced.
struct Replicas<'s> {
    workload: ObjectRef,
    first_pod: &'s Object,
    count: usize,
    ready: usize,
    /// How many of them can run on no other node.
    confined: usize,
    serves_dns: bool,
}

impl Replicas<'_> {
    fn is_confined(&self) -> bool {
        self.confined == self.count
    }

    fn why_down(&self) -> Option<&'static str> {
        if self.is_confined() {
            Some("its pods can run on only one node, and are down while that node moves")
        } else if self.count == 1 {
            Some("it has one pod")
        } else if self.ready == 1 {
            Some("only one of its pods is ready")
        } else {
            None
        }
    }
}

/// The workloads whose pods a plan replaces one at a time.
#[derive(Default)]
pub(crate) struct Downtime<'s> {
    by_workload: BTreeMap<String, Replicas<'s>>,
}

impl<'s> Downtime<'s> {
    fn replicas_of(&mut self, object: &'s Object, pod: &Pod) -> Option<&mut Replicas<'s>> {
        // A Job serves nobody, and `running-jobs` says what it loses.
        let workload = workload_of(object, pod).filter(|workload| workload.kind != "Job")?;
        let entry = self.by_workload.entry(workload.to_string());
        Some(entry.or_insert(Replicas {
            workload,
            first_pod: object,
            count: 0,
            ready: 0,
            confined: 0,
            serves_dns: pod.serves_dns(),
        }))
    }

    pub(crate) fn add(&mut self, object: &'s Object, pod: &Pod) {
        if let Some(replicas) = self.replicas_of(object, pod) {
            replicas.count += 1;
            replicas.ready += usize::from(pod.is_ready());
        }
    }

    /// Notes that a pod which has been added can run on no other node, and that its node is drained.
    pub(crate) fn confine(&mut self, object: &'s Object, pod: &Pod) {
        if let Some(replicas) = self.replicas_of(object, pod) {
            replicas.confined += 1;
        }
    }

    /// The workloads that will have no ready pod, each with the reason. DNS comes first.
    fn down(&self) -> Vec<(&Replicas<'s>, &'static str)> {
        let all = self.by_workload.values();
        let mut down: Vec<_> = all
            .filter_map(|replicas| Some((replicas, replicas.why_down()?)))
            .collect();
        down.sort_by_key(|(replicas, _)| (!replicas.serves_dns, replicas.workload.full_name()));
        down
    }

    pub(crate) fn names(&self) -> Vec<String> {
        let down = self.down().into_iter();
        down.map(|(replicas, _)| replicas.workload.full_name())
            .collect()
    }

    /// One pod of each workload that will be down.
    pub(crate) fn sample_pods(&self) -> Vec<&'s Object> {
        let down = self.down().into_iter();
        down.map(|(replicas, _)| replicas.first_pod).collect()
    }

    pub(crate) fn findings(&self) -> Vec<Finding> {
        let down = self.down();
        let dns = down
            .iter()
            .filter(|(replicas, _)| replicas.serves_dns && replicas.is_confined());
        let message = "All of the cluster's DNS can run on only one node. While that node moves, no \
            pod in the cluster can resolve a name.";
        let remedy = "Let DNS run on a second node for the move, or plan for the outage.";
        let dns_outage = Finding::new(Code::DnsOutage, message, remedy)
            .if_found_at(dns.map(|(replicas, _)| Place::object(&replicas.workload)));

        let message = "These workloads have no ready pod until their replacements have started.";
        let remedy = "To keep one up, give it a second replica that can run on another node.";
        let places = down
            .iter()
            .map(|(replicas, why)| Place::object(&replicas.workload).with(why));
        let all_down = Finding::new(Code::WorkloadsDown, message, remedy).if_found_at(places);
        dns_outage.into_iter().chain(all_down).collect()
    }
}

/// The step that waits until the controllers of these pods have as many ready pods as they have now.
pub(crate) fn wait_for(snapshot: &Snapshot, pods: &[&Object]) -> Result<Option<Step>> {
    let mut awaited = BTreeMap::new();
    for controller in pods.iter().filter_map(|pod| pod.pod_controller.as_deref()) {
        let workload = AwaitedWorkload {
            controller: controller.clone(),
            ready: 0,
        };
        awaited.insert(controller.to_string(), workload);
    }
    if awaited.is_empty() {
        return Ok(None);
    }
    for object in snapshot.all(POD) {
        if let Some(controller) = &object.pod_controller
            && let Some(workload) = awaited.get_mut(&controller.to_string())
            && object.view::<Pod>()?.is_ready()
        {
            workload.ready += 1;
        }
    }
    awaited.retain(|_, workload| workload.ready > 0);
    if awaited.is_empty() {
        return Ok(None);
    }
    let ready = WorkloadsReady {
        workloads: awaited.into_values().collect(),
    };
    let wait = Wait::new(ready, TIMEOUT_MINUTES)
        .with_advice("If that pod is broken for another reason, skip this step");
    let why = "A pod that fits on no other node can start only once its node is uncordoned.";
    Ok(Some(Step::new("await-workloads", why, wait)))
}
