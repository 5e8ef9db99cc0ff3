//! Kubernetes's built-in kinds, and views with the few fields that planning and applying read.

use std::net::IpAddr;

use serde::de::IgnoredAny;

use super::reference::{Kind, ObjectRef};
pub(crate) use crate::labels::{LabelSelector, Labels};
use crate::taint::{Taint, Toleration};
use crate::view::views;

pub(crate) const NODE: Kind = Kind::new("v1", "Node");
pub(crate) const NAMESPACE: Kind = Kind::new("v1", "Namespace");
pub(crate) const POD: Kind = Kind::new("v1", "Pod");
pub(crate) const SERVICE: Kind = Kind::new("v1", "Service");
pub(crate) const EVENT: Kind = Kind::new("v1", "Event");
pub(crate) const CONFIG_MAP: Kind = Kind::new("v1", "ConfigMap");
pub(crate) const SECRET: Kind = Kind::new("v1", "Secret");
pub(crate) const PERSISTENT_VOLUME: Kind = Kind::new("v1", "PersistentVolume");
pub(crate) const PERSISTENT_VOLUME_CLAIM: Kind = Kind::new("v1", "PersistentVolumeClaim");
pub(crate) const DAEMON_SET: Kind = Kind::new("apps/v1", "DaemonSet");
pub(crate) const DEPLOYMENT: Kind = Kind::new("apps/v1", "Deployment");
pub(crate) const STATEFUL_SET: Kind = Kind::new("apps/v1", "StatefulSet");
pub(crate) const REPLICA_SET: Kind = Kind::new("apps/v1", "ReplicaSet");
pub(crate) const REPLICATION_CONTROLLER: Kind = Kind::new("v1", "ReplicationController");
pub(crate) const JOB: Kind = Kind::new("batch/v1", "Job");
pub(crate) const INGRESS: Kind = Kind::new("networking.k8s.io/v1", "Ingress");
pub(crate) const CRON_JOB: Kind = Kind::new("batch/v1", "CronJob");
pub(crate) const LEASE: Kind = Kind::new("coordination.k8s.io/v1", "Lease");
pub(crate) const BUDGET: Kind = Kind::new("policy/v1", "PodDisruptionBudget");
pub(crate) const NETWORK_POLICY: Kind = Kind::new("networking.k8s.io/v1", "NetworkPolicy");
pub(crate) const SERVICE_CIDR: Kind = Kind::new("networking.k8s.io/v1", "ServiceCIDR");
pub(crate) const ENDPOINTS: Kind = Kind::new("v1", "Endpoints");
pub(crate) const ENDPOINT_SLICE: Kind = Kind::new("discovery.k8s.io/v1", "EndpointSlice");
/// The kinds that let admission control refuse a request.
pub(crate) const ADMISSION: [Kind; 3] = [
    Kind::new(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
    ),
    Kind::new(
        "admissionregistration.k8s.io/v1",
        "MutatingWebhookConfiguration",
    ),
    Kind::new(
        "admissionregistration.k8s.io/v1",
        "ValidatingAdmissionPolicy",
    ),
];

/// The taint that Kubernetes gives a cordoned Node.
pub(crate) const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";

/// The Service through which pods reach the API server.
pub(crate) fn api_service() -> ObjectRef {
    SERVICE.named("default", "kubernetes")
}

views! {
    /// Any object.
    WithMetadata { metadata: Metadata }
    Metadata {
        labels: Labels,
        annotations: Labels,
        owner_references: Vec<OwnerReference>,
        finalizers: Vec<String>,
        creation_timestamp: String,
        deletion_timestamp: Option<String>,
    }
    /// Any object, for the names of its field managers.
    WithFieldManagers { metadata: Managers }
    Managers { managed_fields: Vec<Manager> }
    Manager { manager: String }
    OwnerReference { api_version: String, kind: String, name: String, uid: String, controller: bool }
    Condition { r#type: String, status: String, message: String, last_heartbeat_time: String }

    /// Any object that has conditions.
    WithConditions { status: Conditions }
    Conditions { conditions: Vec<Condition> }

    Node { metadata: Metadata, spec: NodeSpec, status: NodeStatus }
    NodeSpec {
        #[serde(rename = "podCIDR")] pod_cidr: Option<String>,
        #[serde(rename = "providerID")] provider_id: String,
        unschedulable: bool,
        taints: Vec<Taint>,
    }
    NodeStatus { addresses: Vec<NodeAddress>, conditions: Vec<Condition>, node_info: NodeInfo }
    NodeAddress { r#type: String, address: String }
    NodeInfo {
        kubelet_version: String,
        #[serde(rename = "machineID")]
        machine_id: String,
        #[serde(rename = "systemUUID")]
        system_uuid: String,
    }
    Lease { spec: LeaseSpec }
    LeaseSpec { holder_identity: String, renew_time: String }

    Pod { metadata: Metadata, spec: PodSpec, status: PodStatus }
    PodSpec {
        node_name: String,
        host_network: bool,
        volumes: Vec<PodVolume>,
        tolerations: Vec<Toleration>,
        termination_grace_period_seconds: u64,
    }
    PodVolume { empty_dir: Option<IgnoredAny>, ephemeral: Option<IgnoredAny> }
    PodStatus {
        phase: String,
        reason: String,
        #[serde(rename = "podIP")] pod_ip: String,
        #[serde(rename = "podIPs")] pod_ips: Vec<Ip>,
        conditions: Vec<Condition>,
        container_statuses: Vec<ContainerStatus>,
        init_container_statuses: Vec<ContainerStatus>,
    }
    ContainerStatus { state: ContainerState, restart_count: u64 }
    ContainerState { waiting: Option<Cause>, terminated: Option<Cause> }
    Cause { reason: String, message: String }
    Ip { ip: String }

    /// A DaemonSet, or anything that has replicas.
    Workload { metadata: WorkloadMetadata, spec: WorkloadSpec, status: WorkloadStatus }
    WorkloadMetadata { generation: u64 }
    WorkloadSpec { replicas: Option<usize>, update_strategy: UpdateStrategy }
    /// A controller, for the selector of its pods.
    WithSelector { spec: SelectorSpec }
    SelectorSpec { selector: LabelSelector }
    UpdateStrategy { rolling_update: Partition }
    Partition { partition: usize }
    WorkloadStatus {
        observed_generation: u64,
        desired_number_scheduled: usize,
        updated_number_scheduled: usize,
        number_available: usize,
        replicas: usize,
        updated_replicas: usize,
        ready_replicas: usize,
        available_replicas: usize,
    }

    Budget { spec: BudgetSpec, status: Option<BudgetStatus> }
    BudgetSpec { selector: Option<LabelSelector>, unhealthy_pod_eviction_policy: String }
    BudgetStatus { disruptions_allowed: i64, current_healthy: i64, desired_healthy: i64 }

    Service { metadata: Metadata, spec: ServiceSpec, status: ServiceStatus }
    ServiceSpec { r#type: String, #[serde(rename = "externalIPs")] external_ips: Vec<String> }
    ServiceStatus { load_balancer: LoadBalancer }
    LoadBalancer { ingress: Vec<Ingress> }
    Ingress { ip: String, hostname: String }
    ServiceCidr { spec: ServiceCidrSpec }
    ServiceCidrSpec { cidrs: Vec<ipnet::IpNet> }

    Event {
        r#type: String,
        reason: String,
        involved_object: InvolvedObject,
        last_timestamp: String,
        event_time: String,
    }
    InvolvedObject { kind: String, name: String, uid: String }
}

impl Service {
    /// The hostname or IP address of the Service's load balancer.
    pub(crate) fn load_balancer_address(&self) -> Option<&str> {
        let ingresses = &self.status.load_balancer.ingress;
        ingresses
            .iter()
            .flat_map(|ingress| [ingress.hostname.as_str(), ingress.ip.as_str()])
            .find(|address| !address.is_empty())
    }
}

impl Event {
    /// When the event last happened, to the second.
    pub(crate) fn time(&self) -> &str {
        const LENGTH: usize = "2026-01-01T00:00:00".len();
        let latest = std::cmp::max(&self.last_timestamp, &self.event_time);
        latest.get(..LENGTH).unwrap_or_default()
    }
}

impl Metadata {
    /// The object's controller. An owner reference has no namespace, so pass the object's own.
    pub(crate) fn controller(&self, namespace: &str) -> Option<ObjectRef> {
        let owner = self
            .owner_references
            .iter()
            .find(|owner| owner.controller)?;
        Some(ObjectRef::new(
            &owner.api_version,
            &owner.kind,
            namespace,
            &owner.name,
        ))
    }
}

pub(crate) fn is_ready(conditions: &[Condition]) -> bool {
    conditions
        .iter()
        .any(|condition| condition.r#type == "Ready" && condition.status == "True")
}

impl Node {
    /// Whether a kubelet has ever reported on this Node. One that a plan has just created has none.
    pub(crate) fn has_had_kubelet(&self) -> bool {
        !self.status.node_info.kubelet_version.is_empty()
    }

    /// Whether the kubelet has stopped reporting, which makes the Ready condition `Unknown`.
    pub(crate) fn is_silent(&self) -> bool {
        let mut conditions = self.status.conditions.iter();
        conditions.any(|condition| condition.r#type == "Ready" && condition.status == "Unknown")
    }

    /// Whether a host may join under this Node's name, and take the Node over.
    pub(crate) fn can_be_rejoined(&self) -> bool {
        self.has_had_kubelet() && !self.is_ready()
    }

    /// The IP addresses in the status, with the InternalIPs first.
    pub(crate) fn ips(&self) -> Vec<IpAddr> {
        let mut entries = Vec::from_iter(&self.status.addresses);
        // `false` sorts before `true`.
        entries.sort_by_key(|entry| entry.r#type != "InternalIP");
        let ips = entries
            .iter()
            .filter_map(|entry| entry.address.parse().ok());
        ips.collect()
    }

    pub(crate) fn is_ready(&self) -> bool {
        is_ready(&self.status.conditions)
    }

    /// The kubelet's minor version: 35 for `v1.35.2`.
    pub(crate) fn minor(&self) -> Option<u32> {
        minor(&self.status.node_info.kubelet_version)
    }
}

/// The minor number of a Kubernetes version: 35 for `v1.35.2`.
pub(crate) fn minor(version: &str) -> Option<u32> {
    let after_major = version.trim_start_matches('v').strip_prefix("1.")?;
    let digits = after_major.split(|c: char| !c.is_ascii_digit()).next()?;
    digits.parse().ok()
}

impl Workload {
    /// Whether the workload has all the pods that it wants, and they are ready.
    pub(crate) fn has_all_pods_ready(&self) -> bool {
        match self.spec.replicas {
            Some(replicas) => self.status.ready_replicas >= replicas,
            // A DaemonSet has no replicas.
            None => self.status.number_available >= self.status.desired_number_scheduled,
        }
    }
}

impl Pod {
    /// The pod's addresses in the pod network. There are none if it uses the host's network, has
    /// finished or is terminating.
    pub(crate) fn addresses(&self) -> Vec<IpAddr> {
        if self.spec.host_network || self.is_finished_or_terminating() {
            return Vec::new();
        }
        let listed = self.status.pod_ips.iter().map(|entry| &entry.ip);
        let mut addresses: Vec<IpAddr> = listed
            .chain([&self.status.pod_ip])
            .filter_map(|address| address.parse().ok())
            .collect();
        addresses.sort();
        addresses.dedup();
        addresses
    }

    /// Whether the pod's annotations say that the pod network did not allocate its address. The pod
    /// either has a fixed address, or Multus has attached it to another network.
    pub(crate) fn has_foreign_address(&self) -> bool {
        let keys = [
            "cni.projectcalico.org/ipAddrsNoIpam",
            "v1.multus-cni.io/default-network",
        ];
        keys.iter()
            .any(|key| self.metadata.annotations.contains_key(*key))
    }

    /// Whether the pod is on the pod network, and has no IPv6 address there.
    pub(crate) fn has_only_ipv4(&self) -> bool {
        matches!(self.addresses()[..], [IpAddr::V4(_)])
    }

    fn has_finished(&self) -> bool {
        matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }

    /// Whether the pod has finished or is terminating.
    pub(crate) fn is_finished_or_terminating(&self) -> bool {
        self.has_finished() || self.metadata.deletion_timestamp.is_some()
    }

    pub(crate) fn is_ready(&self) -> bool {
        !self.is_finished_or_terminating() && is_ready(&self.status.conditions)
    }

    /// Whether the pod has a `Ready` condition that is not `True`. Unlike `!is_ready()`, this is
    /// false for a pod that has no such condition.
    pub(crate) fn reports_not_ready(&self) -> bool {
        let mut conditions = self.status.conditions.iter();
        conditions.any(|condition| condition.r#type == "Ready" && condition.status != "True")
    }

    /// Whether this is the mirror of a static pod, which a kubelet runs from a file. Deleting the
    /// mirror does not stop the pod.
    pub(crate) fn is_static(&self) -> bool {
        self.metadata
            .annotations
            .contains_key("kubernetes.io/config.mirror")
    }

    /// Whether a drain evicts it, by kubectl's rules.
    pub(crate) fn is_evicted_by_drain(&self) -> bool {
        // Only the controller's kind matters here.
        let any_namespace = "";
        let is_daemon = self
            .metadata
            .controller(any_namespace)
            .is_some_and(|owner| owner.is(DAEMON_SET));
        !self.is_static() && (!is_daemon || self.has_finished())
    }

    /// The Deployment whose ReplicaSet controls the pod. Pass the pod's own namespace.
    pub(crate) fn deployment(&self, namespace: &str) -> Option<ObjectRef> {
        let controller = self.metadata.controller(namespace)?;
        // A Deployment names each ReplicaSet after itself and the hash of the pod template.
        let hash = self.metadata.labels.get("pod-template-hash")?;
        let name = controller.name.strip_suffix(hash)?.strip_suffix('-')?;
        (controller.kind == "ReplicaSet").then(|| DEPLOYMENT.named(namespace, name))
    }

    pub(crate) fn serves_dns(&self) -> bool {
        self.metadata
            .labels
            .get("k8s-app")
            .is_some_and(|app| app == "kube-dns")
    }

    pub(crate) fn is_unschedulable(&self) -> bool {
        self.status
            .conditions
            .iter()
            .any(|condition| condition.r#type == "PodScheduled" && condition.status == "False")
    }

    /// Whether a controller makes a new pod when this one is evicted.
    pub(crate) fn would_be_recreated(&self) -> bool {
        !self.is_static()
            && self
                .metadata
                .owner_references
                .iter()
                .any(|owner| owner.controller)
    }
}
