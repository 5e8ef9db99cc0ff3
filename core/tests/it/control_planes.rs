//! Clusters for the tests of control planes, made from the manual's sample. It has the control planes
//! alder, birch and cedar, the worker dogwood, and the spare host elm.

use std::fs;
use std::path::Path;

use kuberefit::{Intent, Snapshot};
use serde_json::json;

use crate::cluster::*;

pub(crate) const ENDPOINT: &str = "192.0.2.100:6443";
pub(crate) const MOVE_BIRCH: &str = "{kind: ChangeNodeAddress, node: birch, address: 192.0.2.51}";
pub(crate) const MOVE_DOGWOOD: &str =
    "{kind: ChangeNodeAddress, node: dogwood, address: 192.0.2.53}";
pub(crate) const EDIT_NAMES: &str =
    "{kind: EditCertificateNames, add: api.example.com, remove: old.example.com}";
pub(crate) const RENEW: &str = "kind: RenewCertificates";
pub(crate) const SET_ENDPOINT: &str = "{kind: SetApiEndpoint, endpoint: api.example.com}";
pub(crate) const JOIN: &str = "{kind: JoinNode, name: elm, role: control-plane}";
pub(crate) const REMOVE: &str = "{kind: RemoveNode, node: birch}";
pub(crate) const RENAME: &str = "{kind: RenameNode, node: birch, newName: cp-2}";
const SNAP_CERTIFICATES: &str = "files/var/snap/microk8s/current/certs";

pub(crate) fn intent(text: &str) -> Intent {
    text.parse().unwrap()
}

fn read_files(root: &Path, folder: &Path, files: &mut Vec<(String, Vec<u8>)>) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            read_files(root, &path, files);
        } else {
            let relative = path.strip_prefix(root).unwrap().to_str().unwrap();
            files.push((relative.into(), fs::read(&path).unwrap()));
        }
    }
}

pub(crate) fn three() -> Cluster {
    let root = Path::new("../examples/samples/control-plane/snapshot");
    let mut files = Vec::new();
    read_files(root, root, &mut files);
    Cluster::of(&Snapshot::from_files(files).unwrap())
}

impl Cluster {
    /// Replaces a text in every object, and in each file whose path has `path_part`.
    pub(crate) fn replacing(mut self, path_part: &str, old: &str, new: &str) -> Self {
        let before = json!(self);
        for (path, text) in &mut self.files {
            if path.contains(path_part) {
                *text = text.replace(old, new);
            }
        }
        if path_part.is_empty() {
            self.objects =
                serde_json::from_str(&json!(self.objects).to_string().replace(old, new)).unwrap();
        }
        assert_ne!(json!(self), before, "nothing has {old}");
        self
    }

    pub(crate) fn without_host(mut self, name: &str) -> Self {
        self.files
            .retain(|path, _| !path.starts_with(&format!("nodes/{name}/")));
        self
    }

    /// The cluster after a control plane has been removed.
    pub(crate) fn without_control_plane(self, name: &str) -> Self {
        let mut cluster = self.after(&intent(&format!("{{kind: RemoveNode, node: {name}}}")));
        cluster
            .objects
            .retain(|object| object["spec"]["nodeName"] != name);
        cluster.without_host(name)
    }

    /// The cluster once this control plane's machine has been off for a while.
    pub(crate) fn with_dead(mut self, name: &str) -> Self {
        let node = self.get("Node", name);
        node["status"]["conditions"] = json!([{"type": "Ready", "status": "Unknown"}]);
        let address = node["status"]["addresses"][0]["address"]
            .as_str()
            .unwrap()
            .to_owned();
        let check = format!(r#""endpoint": "https://{address}:2379", "health": "#);
        self.without_host(name).replacing(
            "etcd-status",
            &format!("{check}true"),
            &format!("{check}false"),
        )
    }

    /// What a capture finds while the API is down.
    pub(crate) fn without_api(mut self) -> Self {
        self.objects.clear();
        self.files
            .retain(|path, _| path.starts_with("nodes/") && !path.ends_with("etcd-status"));
        self.without_host("elm")
    }

    /// The same cluster, this many days later.
    pub(crate) fn days_later(self, days: u64) -> Self {
        let first_line = self.files["nodes/birch/host-facts"]
            .lines()
            .next()
            .unwrap()
            .to_owned();
        let time: u64 = first_line["time ".len()..].parse().unwrap();
        self.replacing(
            "host-facts",
            &first_line,
            &format!("time {}", time + days * 86_400),
        )
    }

    /// The cluster once birch has only its new address.
    pub(crate) fn with_lost_address(self) -> Self {
        self.replacing("birch/ip-addr", "192.0.2.11", "127.0.0.1")
    }
}

/// birch is the only control plane, and its own address is the endpoint.
pub(crate) fn one() -> Cluster {
    let cluster = three()
        .without_control_plane("cedar")
        .without_control_plane("alder");
    let cluster = cluster.replacing(
        "",
        &format!("controlPlaneEndpoint: {ENDPOINT}"),
        "clusterName: one",
    );
    cluster.replacing("", ENDPOINT, "192.0.2.11:6443")
}

/// A lone MicroK8s machine that has two addresses.
pub(crate) fn lone_microk8s() -> Cluster {
    let mut cluster = Cluster::new(32, &[("birch", false)]);
    cluster.get("Node", "birch")["status"]["addresses"] =
        json!([{"type": "InternalIP", "address": "192.0.2.11"}]);
    let sample = three();
    for path in [
        "nodes/birch/ip-addr.json",
        "nodes/birch/files/etc/machine-id",
    ] {
        cluster.set(path, &sample.files[path]);
    }
    let template =
        "[ alt_names ]\nDNS.1 = kubernetes\nDNS.2 = Old.Example.com\nIP.1 = 127.0.0.1\n#MOREIPS\n";
    let certificate = &sample.files["nodes/birch/files/etc/kubernetes/pki/apiserver.crt"];
    let service = object(
        "v1",
        "Service",
        "default/kubernetes",
        json!({"spec": {"clusterIPs": ["10.96.0.1"]}}),
    );
    cluster
        .with_file(
            format!("nodes/birch/{SNAP_CERTIFICATES}/csr.conf.template"),
            template,
        )
        .with_file(
            format!("nodes/birch/{SNAP_CERTIFICATES}/server.crt"),
            certificate,
        )
        .with(service)
}

/// A cluster and an intent for each path through these jobs.
pub(crate) fn jobs() -> Vec<(Cluster, Intent)> {
    let mut jobs = Vec::new();
    for text in [
        MOVE_BIRCH,
        MOVE_DOGWOOD,
        EDIT_NAMES,
        RENEW,
        SET_ENDPOINT,
        JOIN,
        REMOVE,
        RENAME,
    ] {
        jobs.push((three(), text));
    }
    for text in [MOVE_BIRCH, RENEW, SET_ENDPOINT, RENAME] {
        jobs.push((one(), text));
    }
    jobs.extend([
        (three(), "{kind: RemoveNode, node: dogwood}"),
        (three().with_dead("birch"), REMOVE),
        (three().with_lost_address(), MOVE_BIRCH),
        (three().days_later(245), RENEW),
        (three().days_later(300).without_api(), RENEW),
        (lone_microk8s(), EDIT_NAMES),
        (lone_microk8s(), MOVE_BIRCH),
    ]);
    jobs.into_iter()
        .map(|(cluster, text)| (cluster, intent(text)))
        .collect()
}
