//! Fake controllers, kubelets and owning tools, which bring about what the steps of a job wait for.

use kuberefit::{Plan, Step};
use serde_json::{Value, json};

use super::hosts::{KUBEADM_CERTIFICATE, OLD_CERTIFICATE, SNAP_DATA, file};
use super::{Fake, MANAGEMENT_OBJECT};
use crate::cluster::*;

pub(super) fn ready() -> Value {
    json!([{"type": "Ready", "status": "True"}])
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

impl Fake {
    /// Adds what a running cluster has and a made-up snapshot lacks: the pods of DaemonSets, and
    /// the hosts' own state.
    pub(crate) fn living(cluster: &Cluster) -> Self {
        let mut cluster = cluster.clone();
        for pod in cluster
            .objects
            .iter_mut()
            .filter(|object| object["kind"] == "Pod")
        {
            if let Some(owner) = pod.pointer_mut("/metadata/ownerReferences/0") {
                owner["uid"] = format!("uid-{}", text(&owner["name"])).into();
            }
            pod["metadata"]["creationTimestamp"] = "2025".into();
            pod["status"]["conditions"] = ready();
        }
        for object in &mut cluster.objects {
            if object["kind"] == "ServiceCIDR" {
                object["status"]["conditions"] = ready();
            }
        }
        let nodes: Vec<String> = cluster
            .all("Node")
            .iter()
            .map(|node| text(&node["metadata"]["name"]))
            .collect();
        let sets: Vec<Value> = cluster.all("DaemonSet").into_iter().cloned().collect();
        for node in &nodes {
            cluster
                .objects
                .extend(sets.iter().map(|set| daemon_pod(set, node)));
            let snap_certificate = format!("{SNAP_DATA}/certs/server.crt");
            // A node gets each file only if its marker file shows that it runs that component.
            for (marker_file, path, content) in [
                (
                    "/etc/kubernetes/manifests/kube-apiserver.yaml",
                    KUBEADM_CERTIFICATE,
                    OLD_CERTIFICATE,
                ),
                (
                    &format!("{SNAP_DATA}/certs/csr.conf.template"),
                    &snap_certificate,
                    OLD_CERTIFICATE,
                ),
                (
                    "/var/lib/kubelet/kubeadm-flags.env",
                    "/etc/kubernetes/kubelet.conf",
                    "",
                ),
            ] {
                if cluster.files.contains_key(&file(node, marker_file)) {
                    cluster.set(file(node, path), content);
                }
            }
        }
        let mut fake = Self::bare(&cluster);
        if fake.has_flannel() {
            for node in &nodes {
                fake.start_flannel(node);
            }
        }
        fake
    }

    /// Moves a ReplicaSet's replacement pod off a cordoned node, if another node is schedulable. Like
    /// the real scheduler, it avoids nodes that have a `PreferNoSchedule` taint.
    pub(super) fn schedule(&self, pod: &mut Value) {
        let nodes = self.cluster.all("Node");
        let is_cordoned = |node: &Value| node["spec"]["unschedulable"] == true;
        let must_leave = pod["metadata"]["ownerReferences"][0]["kind"] == "ReplicaSet"
            && nodes.iter().any(|node| {
                node["metadata"]["name"] == pod["spec"]["nodeName"] && is_cordoned(node)
            });
        let open_nodes = nodes.iter().filter(|node| must_leave && !is_cordoned(node));
        let is_preferred = |node: &&&Value| !node["spec"].to_string().contains("PreferNoSchedule");
        if let Some(other) = open_nodes.max_by_key(is_preferred) {
            pod["spec"]["nodeName"] = other["metadata"]["name"].clone();
        }
    }

    /// Brings about what this step is waiting for, if a controller would.
    pub(crate) fn catch_up(&mut self, plan: &Plan, id: &str) {
        let reversible_ids = plan
            .phases()
            .iter()
            .filter(|phase| phase.no_way_back.is_none())
            .flat_map(|phase| &phase.steps)
            .map(|step| &*step.id);
        let rollback = plan.rollback(reversible_ids);
        let step = plan
            .steps()
            .chain(rollback.unwrap())
            .find(|step| step.id == id)
            .unwrap();
        let action = &json!(step)["action"];
        let condition = &action["condition"];
        if action["chore"]["issuer"]["type"] == "watcher" {
            return self.reissue_from_template(action["node"].as_str().unwrap());
        }
        match condition["type"].as_str().unwrap_or_default() {
            "changed" if condition["object"]["kind"] == "Pod" => {
                self.recreate_mirror_pod(&text(&condition["object"]["name"]))
            }
            "staticPodRestarted" => {
                self.recreate_mirror_pod(&text(&condition["mirrorPod"]["object"]["name"]))
            }
            "changed" if condition["object"]["kind"] == "PersistentVolumeClaim" => {
                let bound = json!({"status": {"phase": "Bound"}});
                self.cluster.objects.push(object(
                    "v1",
                    "PersistentVolumeClaim",
                    "shop/data",
                    bound,
                ));
            }
            "changed" => self.follow_owner(step, &condition["object"]),
            "rolledOut" => {
                let status =
                    json!({"updatedReplicas": 2, "availableReplicas": 2, "readyReplicas": 2});
                self.named(&condition["workload"])["status"] = status;
            }
            "dropped" => {
                let annotations = &mut self.named(&condition["object"])["metadata"]["annotations"];
                annotations
                    .as_object_mut()
                    .unwrap()
                    .remove(&text(&condition["annotation"]));
            }
            "admitted" => {
                self.admission = if condition["given"] == true {
                    condition["spec"].clone()
                } else {
                    json!({})
                }
            }
            "balancer" => self.make_balancer(&condition["service"]),
            _ => {}
        }
    }

    /// Copies restored settings to the objects that Platform9 and Kommander derive from them. The
    /// real tools do so some time after a rollback, which does not wait for them.
    pub(crate) fn sync_owners(&mut self) {
        if let Some(cluster_addon) = self.cluster.files.get(MANAGEMENT_OBJECT) {
            let cluster_addon: Value = cluster_addon.parse().unwrap();
            let addon = self
                .cluster
                .get("Addon", &text(&cluster_addon["metadata"]["name"]));
            addon["spec"]["watch"] = cluster_addon["spec"]["watch"].clone();
        }
        let apps: Vec<Value> = self
            .cluster
            .all("AppDeployment")
            .into_iter()
            .cloned()
            .collect();
        for app in apps {
            if app["spec"]["configOverrides"].is_null() {
                let name = text(&app["metadata"]["name"]);
                let release = self.cluster.get("HelmRelease", &name);
                let sources = release["spec"]["valuesFrom"].as_array_mut().unwrap();
                sources.retain(|source| source["name"] != format!("{name}-overrides"));
            }
        }
    }

    fn named(&mut self, id: &Value) -> &mut Value {
        self.cluster.get(&text(&id["kind"]), &text(&id["name"]))
    }

    /// Recreates the mirror pod of a static pod from its manifest, as the kubelet does.
    fn recreate_mirror_pod(&mut self, name: &str) {
        let (component, node) = name.rsplit_once('-').unwrap();
        let manifest = &self.cluster.files
            [&file(node, &format!("/etc/kubernetes/manifests/{component}.yaml"))];
        let mut pod: Value = serde_yaml::from_str(manifest).unwrap();
        pod["metadata"]["annotations"] = json!({"kubernetes.io/config.mirror": "hash"});
        pod["spec"]["hostNetwork"] = true.into();
        pod["status"]["conditions"] = ready();
        self.cluster
            .objects
            .retain(|object| object["metadata"]["name"] != name);
        self.cluster
            .objects
            .push(object("v1", "Pod", &format!("kube-system/{name}"), pod));
    }

    /// Changes an object as its owner would, by copying it from the step's simulation.
    fn follow_owner(&mut self, step: &Step, id: &Value) {
        let mut snapshot = self.cluster.snapshot();
        step.simulate(&mut snapshot).unwrap();
        *self.named(id) = Cluster::of(&snapshot)
            .get(&text(&id["kind"]), &text(&id["name"]))
            .clone();
    }

    /// Gives a Service a load balancer if it has none, and records the controller's success Event.
    fn make_balancer(&mut self, id: &Value) {
        let service = self.named(id);
        if service["status"]["loadBalancer"]["ingress"].is_null() {
            service["status"] =
                json!({"loadBalancer": {"ingress": [{"hostname": "new.elb.example"}]}});
        }
        let report = json!({"reason": "EnsuredLoadBalancer", "involvedObject": {"uid": service["metadata"]["uid"]}});
        let name = format!("{}/ensured-{}", text(&id["namespace"]), self.next());
        self.cluster
            .objects
            .push(object("v1", "Event", &name, report));
    }
}

fn daemon_pod(set: &Value, node: &str) -> Value {
    let metadata = &set["metadata"];
    let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": metadata["name"], "uid": metadata["uid"], "controller": true});
    let rest = json!({
        "metadata": {"ownerReferences": [owner], "creationTimestamp": "2025"},
        "spec": {"hostNetwork": true, "nodeName": node},
        "status": {"phase": "Running", "conditions": ready()},
    });
    object(
        "v1",
        "Pod",
        &format!(
            "{}/{}-{node}",
            text(&metadata["namespace"]),
            text(&metadata["name"])
        ),
        rest,
    )
}
