//! An in-memory cluster, on which tests run plans without an API server or hosts.
//!
//! It answers a run's queries and performs its operations. It imitates only as much of the
//! controllers as the steps wait for.

mod controllers;
pub(crate) mod deployments;
mod flannel;
mod hosts;

use std::collections::BTreeMap;

use kuberefit::__runner::{
    ApiPath, Operation, Plane, Query, Read, SnapshotBuilder, TransientError,
};
use kuberefit::{Snapshot, cidr};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::cluster::*;

#[derive(Clone)]
pub(crate) struct Fake {
    pub cluster: Cluster,
    /// Each systemd unit's state and number of starts, by a key such as `b kubelet.service`.
    pub units: BTreeMap<String, (&'static str, usize)>,
    /// Each change that was made, in a few words.
    pub log: Vec<String>,
    /// The API is down until the unit with this key is started.
    pub api_down_until_started: Option<String>,
    /// Whether new pods get ready. If not, they stay Pending.
    pub pods_start: bool,
    /// Whether the new pod of a rolling restart can be scheduled while the old one runs.
    pub has_room_for_second_pod: bool,
    /// Whether a running flanneld mistakes its own Node for a peer when the Node is recreated with
    /// another podCIDR.
    pub flannel_misroutes: bool,
    /// Whether each flanneld adds firewall rules and a tunnel address, which no later one removes.
    flannel_has_leftovers: bool,
    /// Whether calico-node moves a tunnel address as soon as its pool is disabled. If not, it does
    /// so only when it starts.
    pub calico_watches_pools: bool,
    /// The unit with this key exits as soon as it has started, and systemd starts it again.
    pub crashing_unit: Option<String>,
    /// Whether the API server, like 1.33, still writes Service IPs to its old allocation bitmap.
    /// That bitmap keeps the original service range.
    pub has_old_bitmap: bool,
    /// What admission adds to a new pod's spec.
    admission: Value,
    /// What admission adds to a new Service's spec.
    pub service_admission: Value,
    /// A counter that makes UIDs, resource versions and generated names unique.
    pub serial: usize,
}

/// The file that holds the only object on Platform9's management plane.
const MANAGEMENT_OBJECT: &str = "management/addon.json";

/// Whether an API path selects this object. An empty namespace or name in the path matches any.
fn is_at(object: &Value, at: &ApiPath) -> bool {
    let kind = object["kind"].as_str().unwrap().to_lowercase();
    let resource_names = [
        kind.clone(),
        kind.clone() + "s",
        kind.clone() + "es",
        kind.replace("ty", "ties").replace("cy", "cies"),
    ];
    let field_matches =
        |field: &str, wanted: &String| wanted.is_empty() || object["metadata"][field] == **wanted;
    resource_names.contains(&at.resource)
        && field_matches("namespace", &at.namespace)
        && field_matches("name", &at.name)
}

/// Whether an object passes a query's selectors. Their terms are `KEY=VALUE`, or a label's key alone.
fn selects(query: &Query, object: &Value) -> bool {
    let Query::List(_, filter) = query else {
        return true;
    };
    let labels = &object["metadata"]["labels"];
    let has_label = |term: &str| match term.split_once('=') {
        Some((key, value)) => labels[key] == value,
        None => labels[term].is_string(),
    };
    let has_field = |term: &str| {
        let (path, value) = term.split_once('=').unwrap();
        *path.split('.').fold(object, |parent, key| &parent[key]) == value
    };
    filter.label_selector.split_terminator(',').all(has_label)
        && filter.field_selector.split_terminator(',').all(has_field)
}

pub(crate) fn is_probe(object: &Value) -> bool {
    object["metadata"]["labels"]["kuberefit/probe"].is_string()
}

impl Fake {
    /// A fake that lacks what `new` adds: the pods' ReplicaSet and the calico-node pods.
    pub(crate) fn bare(cluster: &Cluster) -> Self {
        let mut cluster = cluster.clone();
        for object in &mut cluster.objects {
            object["metadata"]["resourceVersion"] = "0".into();
        }
        Self {
            cluster,
            units: BTreeMap::new(),
            log: Vec::new(),
            api_down_until_started: None,
            pods_start: true,
            has_room_for_second_pod: true,
            flannel_misroutes: true,
            flannel_has_leftovers: false,
            calico_watches_pools: true,
            crashing_unit: None,
            has_old_bitmap: false,
            admission: json!({}),
            service_admission: json!({}),
            serial: 0,
        }
    }

    /// A fake for a Calico cluster. It makes each pod that has an owner a ready replica of the
    /// ReplicaSet shop/web, and adds a calico-node pod for each node.
    pub(crate) fn new(cluster: &Cluster) -> Self {
        let mut fake = Self::bare(cluster);
        let mut replicas = 0;
        for object in &mut fake.cluster.objects {
            if let Some(owner) = object.pointer_mut("/metadata/ownerReferences/0") {
                owner["uid"] = "uid-ReplicaSet-shop/web".into();
                object["status"]["conditions"] = json!([{"type": "Ready", "status": "True"}]);
                replicas += 1;
            }
        }
        fake.cluster.objects.push(object(
            "apps/v1",
            "ReplicaSet",
            "shop/web",
            json!({"spec": {"replicas": replicas}}),
        ));
        let nodes: Vec<Value> = cluster
            .all("Node")
            .iter()
            .map(|node| node["metadata"]["name"].clone())
            .collect();
        let count = nodes.len();
        fake.cluster.get("DaemonSet", "calico-node")["status"] = json!({"desiredNumberScheduled": count, "updatedNumberScheduled": count, "numberAvailable": count});
        for node in nodes {
            let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "calico-node", "controller": true, "uid": "uid-DaemonSet-kube-system/calico-node"});
            let rest = json!({
                "metadata": {"ownerReferences": [owner]},
                "spec": {"hostNetwork": true, "nodeName": node},
                "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
            });
            fake.cluster.objects.push(object(
                "v1",
                "Pod",
                &format!("kube-system/calico-{}", node.as_str().unwrap()),
                rest,
            ));
        }
        fake
    }

    fn next(&mut self) -> usize {
        self.serial += 1;
        self.serial
    }

    fn require_api(&self) -> Result<(), TransientError> {
        if self.api_down_until_started.is_some() {
            return Err(TransientError::new("connection refused"));
        }
        Ok(())
    }

    pub(crate) fn observe(&mut self, queries: &[Query]) -> Result<Snapshot, TransientError> {
        let mut observation = SnapshotBuilder::default();
        if let Some((_, starts)) = self
            .crashing_unit
            .as_ref()
            .and_then(|unit| self.units.get_mut(unit))
        {
            *starts += 1;
        }
        for query in queries {
            match query {
                Query::Get(at) if at.resource == "leases" && at.namespace != "kube-system" => {
                    self.require_api()?;
                    let rest = json!({"spec": {"renewTime": self.next().to_string()}});
                    let lease = object(
                        &at.api_version,
                        "Lease",
                        &format!("{}/{}", at.namespace, at.name),
                        rest,
                    );
                    observation
                        .objects(at.plane, "leases", lease.to_string().into())
                        .unwrap();
                }
                Query::Get(at) if at.plane == Plane::Management => {
                    observation
                        .objects(
                            at.plane,
                            &at.resource,
                            self.cluster.files[MANAGEMENT_OBJECT].clone().into(),
                        )
                        .unwrap();
                }
                Query::Get(at) | Query::List(at, _) => {
                    self.require_api()?;
                    let objects = self.cluster.objects.iter();
                    let found =
                        objects.filter(|object| is_at(object, at) && selects(query, object));
                    for object in found {
                        observation
                            .objects(at.plane, &at.resource, object.to_string().into())
                            .unwrap();
                    }
                }
                Query::DryRun(at, pod) => {
                    let mut admitted = pod.clone();
                    admitted["metadata"]["name"] = "dry-run".into();
                    json_patch::merge(&mut admitted["spec"], &self.admission);
                    observation
                        .objects(at.plane, &at.resource, admitted.to_string().into())
                        .unwrap();
                }
                Query::DryRunIfAllowed(at, service) => {
                    self.require_api()?;
                    let mut admitted = service.clone();
                    admitted["metadata"]["name"] = "dry-run".into();
                    json_patch::merge(&mut admitted["spec"], &self.service_admission);
                    observation
                        .objects(at.plane, &at.resource, admitted.to_string().into())
                        .unwrap();
                }
                Query::Host {
                    node,
                    read: Read::File(path),
                } => {
                    let content = self
                        .cluster
                        .files
                        .get(&format!("nodes/{node}/files{path}"))
                        .cloned();
                    observation
                        .file(node, path, content.map(Into::into))
                        .unwrap();
                }
                Query::Host {
                    node,
                    read: Read::Output { name, command },
                } => {
                    observation
                        .output(node, name, self.output(node, command).into())
                        .unwrap();
                }
            }
        }
        Ok(observation.snapshot().clone())
    }

    pub(crate) fn perform(&mut self, op: &Operation) -> Result<(), TransientError> {
        let log_entry = match op {
            Operation::ReplaceFile {
                node,
                path,
                before,
                after,
            } => {
                let file = self
                    .cluster
                    .files
                    .get_mut(&format!("nodes/{node}/files{path}"))
                    .unwrap();
                let current_digest: String = Sha256::digest(&file)
                    .iter()
                    .map(|byte| format!("{byte:02x}"))
                    .collect();
                assert_eq!(*before, current_digest);
                *file = String::from_utf8(after.clone()).unwrap();
                format!("write {node} {path}")
            }
            Operation::CreateBootstrapToken { at, token, .. } => {
                self.cluster.get("ConfigMap", "cluster-info")["data"]
                    [format!("jws-kubeconfig-{}", token.id())] = "signed".into();
                format!("create {at}")
            }
            Operation::Delete { at, .. } if at.resource == "secrets" => {
                let signature = at.name.replace("bootstrap-token", "jws-kubeconfig");
                self.cluster.get("ConfigMap", "cluster-info")["data"]
                    .as_object_mut()
                    .unwrap()
                    .remove(&signature);
                format!("remove {at}")
            }
            Operation::Patch { at, patch } if at.plane == Plane::Management => {
                let mut object: Value = self.cluster.files[MANAGEMENT_OBJECT].parse().unwrap();
                let changes = serde_json::from_value::<json_patch::Patch>(patch.clone()).unwrap();
                json_patch::patch(&mut object, &changes[1..]).unwrap();
                self.cluster.set(MANAGEMENT_OBJECT, object.to_string());
                format!("patch {at}")
            }
            Operation::CreateFile {
                node,
                path,
                content,
            } => {
                let content = String::from_utf8(content.clone()).unwrap();
                assert_eq!(
                    self.cluster
                        .files
                        .insert(format!("nodes/{node}/files{path}"), content),
                    None
                );
                format!("add {node} {path}")
            }
            Operation::RemoveFile { node, path, .. } => {
                self.cluster
                    .files
                    .remove(&format!("nodes/{node}/files{path}"))
                    .unwrap();
                format!("remove {node} {path}")
            }
            Operation::Run {
                node,
                command,
                input,
            } => {
                self.run(node, command, input);
                format!("run {node} {}", command.join(" "))
            }
            Operation::Create { at, manifest } => {
                self.require_api()?;
                if self.has_old_bitmap
                    && at.resource == "services"
                    && self.writes_bitmap_of_another_range()
                {
                    return Err(TransientError::new(
                        "422 the provided range does not match the current range",
                    ));
                }
                self.create(manifest.clone());
                format!("create {at}")
            }
            Operation::DryRunCreate { at, manifest } => {
                self.require_api()?;
                let addresses =
                    ["clusterIP", "clusterIPs"].map(|field| manifest["spec"].get(field));
                assert_eq!(
                    addresses,
                    [None, None],
                    "with two ServiceCIDRs, a dry run refuses these at random"
                );
                format!("try {at}")
            }
            Operation::Patch { at, patch } => {
                self.require_api()?;
                let version = self.next().to_string();
                let object = self
                    .cluster
                    .objects
                    .iter_mut()
                    .find(|object| is_at(object, at))
                    .unwrap();
                assert_eq!(patch[0]["value"], object["metadata"]["resourceVersion"]);
                json_patch::patch(
                    object,
                    &serde_json::from_value::<json_patch::Patch>(patch.clone()).unwrap(),
                )
                .unwrap();
                object["metadata"]["resourceVersion"] = version.into();
                let changes_pods = patch.to_string().contains("/spec/template");
                if at.resource == "daemonsets"
                    && changes_pods
                    && object["spec"]["updateStrategy"]["type"] != "OnDelete"
                {
                    self.move_tunnels(None);
                }
                if at.resource == "deployments" && patch.to_string().contains("replaces-pod") {
                    self.roll_deployment(&at.name);
                }
                if at.resource == "ippools" && self.calico_watches_pools {
                    self.move_tunnels(None);
                }
                format!("patch {at}")
            }
            Operation::Delete { at, uid } | Operation::Evict { at, uid } => {
                self.require_api()?;
                let index = self
                    .cluster
                    .objects
                    .iter()
                    .position(|object| is_at(object, at))
                    .unwrap();
                let gone = self.cluster.objects.remove(index);
                assert_eq!(gone["metadata"]["uid"].as_str(), uid.as_deref());
                if gone["kind"] == "Node" {
                    self.show_deletion_to_flannel(&gone);
                }
                let owner_kind = gone["metadata"]["ownerReferences"][0]["kind"].as_str();
                if matches!(owner_kind, Some("ReplicaSet" | "DaemonSet")) {
                    self.create(gone);
                }
                format!("remove {at}")
            }
        };
        self.log.push(log_entry);
        Ok(())
    }

    /// Whether the API server still writes to the old bitmap although its service range has moved.
    fn writes_bitmap_of_another_range(&self) -> bool {
        let flags = &self.cluster.files[crate::site::SERVER];
        !flags.contains("range=10.152.183.0/24")
            && !flags.contains("DisableAllocatorDualWrite=true")
    }

    /// The ranges of the enabled IPv4 pools, apart from `guests`, which is not in the pod range.
    fn enabled_pools(&self) -> Vec<ipnet::IpNet> {
        let pools = self.cluster.all("IPPool").into_iter().filter(|pool| {
            pool["spec"]["disabled"] != true && pool["metadata"]["name"] != "guests"
        });
        let ranges = pools.map(|pool| cidr::parse(pool["spec"]["cidr"].as_str().unwrap()).unwrap());
        ranges.filter(|range| range.addr().is_ipv4()).collect()
    }

    /// Assigns a pod address. If several pools are enabled, it picks the old pool, which is the
    /// worst case for a plan.
    fn address(&mut self) -> Option<String> {
        if self.cluster.all("IPPool").is_empty()
            && !self.cluster.files.contains_key("cluster/ippools.yaml")
        {
            return Some("10.244.0.9".into());
        }
        let pools = self.enabled_pools();
        let pool = pools
            .iter()
            .find(|pool| pool.to_string() == OLD)
            .or(pools.last())?;
        pool.hosts()
            .nth(self.next() % 200)
            .map(|address| address.to_string())
    }

    /// Gives a new address to each Calico tunnel whose address is in no enabled pool, on one node
    /// or, with `None`, on all.
    fn move_tunnels(&mut self, only_node: Option<&Value>) {
        let pools = self.enabled_pools();
        let Some(address) = self.address() else {
            return;
        };
        let nodes = self
            .cluster
            .objects
            .iter_mut()
            .filter(|node| only_node.is_none_or(|name| node["metadata"]["name"] == *name));
        for tunnel in
            nodes.filter_map(|node| node["metadata"].get_mut("annotations")?.get_mut(TUNNEL))
        {
            let current: std::net::IpAddr = tunnel.as_str().unwrap().parse().unwrap();
            if !pools.iter().any(|pool| pool.contains(&current)) {
                *tunnel = address.clone().into();
            }
        }
    }

    /// Creates an object. A recreated pod keeps its name, as a StatefulSet's pod does.
    fn create(&mut self, mut object: Value) {
        let serial = self.next();
        object["metadata"]["uid"] = format!("uid-{serial}").into();
        object["metadata"]["resourceVersion"] = "0".into();
        if object["metadata"]["creationTimestamp"].is_string() {
            object["metadata"]["creationTimestamp"] = format!("2026-{serial:06}").into();
        }
        if is_probe(&object) {
            object["metadata"]["name"] = format!("probe-{serial}").into();
            let is_client = object["metadata"]["labels"]["kuberefit/role"] == "client";
            object["status"] = json!({"phase": if is_client { "Succeeded" } else { "Running" }, "podIP": "", "podIPs": [{"ip": ""}]});
        }
        if object["kind"] == "Node" {
            self.show_node_to_flannel(&object);
        } else if object["kind"] == "ServiceCIDR" {
            object["status"]["conditions"] = controllers::ready();
        } else if object["metadata"]["ownerReferences"][0]["name"] == "kube-flannel-ds" {
            self.start_flannel(object["spec"]["nodeName"].as_str().unwrap());
        } else if object["spec"]["hostNetwork"] == true {
            self.move_tunnels(Some(&object["spec"]["nodeName"]));
        } else if object["kind"] == "Pod" {
            self.start_pod(&mut object);
        }
        self.cluster.objects.push(object);
    }

    /// The range from which a new pod on this node gets a second address, if it gets one.
    fn ipv6_range(&self, node: &str) -> Option<ipnet::IpNet> {
        if self.has_flannel() {
            return self.flannel_variable(node, "FLANNEL_IPV6_SUBNET=");
        }
        let config_maps = json!(self.cluster.all("ConfigMap")).to_string();
        let pools = self.cluster.all("IPPool").into_iter();
        let mut ranges =
            pools.map(|pool| cidr::parse(pool["spec"]["cidr"].as_str().unwrap()).unwrap());
        let range = ranges.find(|range| range.addr().is_ipv6());
        config_maps
            .contains("assign_ipv6")
            .then(|| range.expect("no pod starts without a pool"))
    }

    /// Schedules a pod and gives it an address, or leaves it Pending if it cannot start.
    fn start_pod(&mut self, pod: &mut Value) {
        self.schedule(pod);
        let node = pod["spec"]["nodeName"].as_str().unwrap_or_default();
        let address = if self.has_flannel() {
            self.flannel_address(node)
        } else {
            self.address()
        };
        let second = self
            .ipv6_range(node)
            .and_then(|range| range.hosts().nth(2 + self.serial));
        // A probe's client fails on a node that routes its own pods' subnet into the tunnel.
        if pod["status"]["phase"] == "Succeeded" && self.is_misrouted(node) {
            pod["status"]["phase"] = "Failed".into();
        }
        let may_start = self.pods_start || is_probe(pod);
        let Some(address) = address.filter(|_| may_start) else {
            pod["status"] = json!({"phase": "Pending"});
            return;
        };
        for pointer in [
            "/status/podIP",
            "/status/podIPs/0/ip",
            "/metadata/annotations/cni.projectcalico.org~1podIP",
        ] {
            if let Some(field) = pod.pointer_mut(pointer) {
                *field = address.clone().into();
            }
        }
        if let Some(Value::Array(entries)) = pod.pointer_mut("/status/podIPs") {
            entries.truncate(1);
            entries.extend(second.map(|ip| json!({"ip": ip})));
        }
    }
}
