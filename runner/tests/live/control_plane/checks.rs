//! What must hold after every change to a control plane.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::lab::*;

pub(super) const BALANCER: &str = "172.30.0.1:6443";
pub(super) const ETCDCTL: &str =
    "cd /etc/kubernetes/pki/etcd; etcdctl --cacert ca.crt --cert peer.crt --key peer.key";

/// The hosts that are nodes of the cluster now.
pub(super) fn members() -> Vec<&'static str> {
    let is_member = |host: &&str| {
        lab(&["exec", host, "test", "-e", "/etc/kubernetes/kubelet.conf"]).code == Some(0)
    };
    ["cp1", "cp2", "cp3", "spare", "w1", "w2"]
        .into_iter()
        .filter(is_member)
        .collect()
}

pub(super) fn control_planes() -> Vec<&'static str> {
    let has_key = |host: &&str| {
        lab(&["exec", host, "test", "-e", "/etc/kubernetes/pki/ca.key"]).code == Some(0)
    };
    members().into_iter().filter(has_key).collect()
}

/// The checksums of every file that these jobs may change.
pub(super) fn files() -> String {
    let script = "find /etc/kubernetes /var/lib/kubelet/kubeadm-flags.env /var/lib/kubelet/pki/kubelet-client-current.pem \
        -path /etc/kubernetes/tmp -prune -o -xtype f -print | sort | xargs sha256sum";
    members().into_iter().map(|host| on(host, script)).collect()
}

/// What the ConfigMaps of kubeadm and kube-proxy say about the API.
pub(super) fn config_maps() -> String {
    kubectl("-n kube-system get configmap kubeadm-config kube-proxy -o jsonpath={.items[*].data}")
        + &kubectl("-n kube-public get configmap cluster-info -o jsonpath={.data.kubeconfig}")
}

/// Each member of etcd, as `NAME PEER_URL`.
pub(super) fn etcd_members() -> Vec<String> {
    let list = on(control_planes()[0], &format!("{ETCDCTL} member list"));
    let mut members = Vec::new();
    for line in list.lines() {
        let fields = Vec::from_iter(line.split(", "));
        members.push(format!("{} {}", fields[2], fields[3]));
    }
    members.sort();
    members
}

/// The SANs of the certificate that a host's API server really serves.
pub(super) fn served_names(host: &str) -> String {
    on(
        host,
        "openssl s_client -connect 127.0.0.1:6443 </dev/null 2>/dev/null | openssl x509 -noout -ext subjectAltName",
    )
}

/// Asserts that a pod on every node resolves the API's name, and gets an answer from it.
pub(super) fn assert_pods_reach_dns_and_api() {
    let call = "timeout 5 wget -O- http://kubernetes.default.svc.cluster.local:443";
    eventually("the API answers", || {
        try_kubectl(&format!("apply -f {FOLDER}/everywhere.yaml"), "").code == Some(0)
    });
    let mut nodes = String::new();
    eventually("the Nodes are listed", || {
        nodes = try_kubectl("get nodes -o jsonpath={.items[*].metadata.name}", "").out;
        !nodes.is_empty()
    });
    for node in nodes.split(' ') {
        eventually(&format!("a pod on {node} reaches DNS and the API"), || {
            let query =
                format!("get pods -l app=everywhere --field-selector spec.nodeName={node} -o name");
            let pod = try_kubectl(&query, "").out;
            // An API server answers plain HTTP with this status.
            try_kubectl(&format!("exec {pod} -- {call}"), "")
                .errors
                .contains("400 Bad Request")
        });
    }
}

/// Asserts that the cluster works, that it survives a reboot of every host, and that kubeadm can still
/// read its configuration and join a node.
pub(super) fn assert_change_lasts() {
    assert_pods_reach_dns_and_api();
    for host in members() {
        lab(&["reboot", host]).ok();
    }
    assert_pods_reach_dns_and_api();
    for host in control_planes() {
        eventually(
            &format!("kubeadm reads the configuration on {host}"),
            || {
                lab(&[
                    "exec",
                    host,
                    "kubeadm",
                    "upgrade",
                    "node",
                    "phase",
                    "kubelet-config",
                    "--dry-run",
                ])
                .code
                    == Some(0)
            },
        );
    }
    on(
        "w1",
        "kubeadm reset --force; rm -rf /var/lib/cni /run/flannel/subnet.env; ip link delete cni0; ip link delete flannel.1",
    );
    kubectl("delete node w1");
    kubectl("delete pods -A --field-selector spec.nodeName=w1 --force");
    let join = on(
        control_planes()[0],
        "kubeadm token create --ttl 5m --print-join-command",
    );
    on(
        "w1",
        &format!(
            "{} --ignore-preflight-errors FileExisting-crictl",
            join.trim()
        ),
    );
    kubectl("wait --for condition=Ready nodes --all --timeout 120s");
    assert_pods_reach_dns_and_api();
}

/// A client that reads from the API through the balancer, and retries each failed call once.
pub(super) struct Reader {
    must_stop: Arc<AtomicBool>,
    thread: JoinHandle<Vec<Ran>>,
}

impl Reader {
    pub(super) fn start() -> Self {
        let must_stop = Arc::new(AtomicBool::new(false));
        let stop = Arc::clone(&must_stop);
        let thread = thread::spawn(move || {
            let url =
                format!("https://{BALANCER}/api/v1/namespaces/kube-public/configmaps/cluster-info");
            let options = "-fksS -o /dev/null --max-time 10 --retry 1 --retry-all-errors";
            let mut calls = Vec::new();
            while !stop.load(Ordering::Relaxed) {
                calls.push(run(
                    Command::new("curl").args(options.split(' ')).arg(&url),
                    "",
                ));
                thread::sleep(Duration::from_millis(200));
            }
            calls
        });
        Self { must_stop, thread }
    }

    pub(super) fn assert_no_call_failed(self) {
        self.must_stop.store(true, Ordering::Relaxed);
        let calls = self.thread.join().unwrap();
        let retried = calls.iter().filter(|call| !call.errors.is_empty()).count();
        println!("{} calls, of which {retried} were retried", calls.len());
        let failed = Vec::from_iter(calls.iter().filter(|call| call.code != Some(0)));
        assert!(calls.len() > 20 && failed.is_empty(), "{failed:?}");
    }
}
