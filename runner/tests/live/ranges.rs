//! The pods and the Services of a kubeadm cluster move to other ranges, under a FORWARD policy of DROP.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use kuberefit::{Plan, Snapshot};
use serde_json::{Value, json};

use crate::job::{Job, Point, serve_as_victim};
use crate::lab::*;

const ALL_HOSTS: [&str; 3] = ["cp1", "w1", "w2"];

struct Move {
    job: Job,
    start: Snapshot,
    plan: Plan,
}

/// What a plan touches, without what servers assign. A certificate is new each time.
fn state(snapshot: &Snapshot) -> BTreeMap<String, Value> {
    let mut state = BTreeMap::new();
    for (path, bytes) in snapshot.to_files() {
        let text = String::from_utf8(bytes.into_owned()).unwrap();
        if path.contains("/files/") && !path.ends_with(".crt") {
            state.insert(path, text.into());
        } else if ["nodes", "services", "servicecidrs", "namespaces", "configmaps"]
            .iter()
            .any(|kind| path.split('.').next() == Some(&format!("cluster/{kind}")))
        {
            for mut item in text.parse::<Value>().unwrap()["items"].as_array().unwrap().clone() {
                // A controller follows the cordon and the conditions with these, in its own time.
                let taints = item["spec"]["taints"].take().as_array().cloned().unwrap_or_default();
                let taints: Value = taints
                    .into_iter()
                    .filter(|own| !own["key"].as_str().unwrap().starts_with("node.kubernetes.io/"))
                    .collect();
                let metadata = &item["metadata"];
                let name = format!("{path} {} {}", metadata["namespace"], metadata["name"]);
                state.insert(
                    name,
                    json!([item["spec"], taints, item["data"], metadata["labels"], metadata["annotations"]]),
                );
            }
        }
    }
    state.retain(|name, _| !name.contains("cluster-info"));
    state
}

#[track_caller]
fn assert_same(found: &Snapshot, wanted: &Snapshot) {
    let (found, wanted) = (state(found), state(wanted));
    assert!(wanted.keys().any(|name| name.ends_with("\"kube-dns\"")));
    found.keys().chain(wanted.keys()).for_each(|name| assert_eq!(found.get(name), wanted.get(name), "{name}"));
}

fn nodes() -> Vec<String> {
    kubectl("get nodes -o jsonpath={.items[*].metadata.name}").split(' ').map(str::to_owned).collect()
}

/// A new pod on each node reaches each pod of web, that Service by name, the outside, and the API by TLS. Gives their addresses.
fn assert_works() -> Vec<String> {
    kubectl("rollout status deployment/web --timeout 120s");
    let peers = kubectl(
        "get endpointslices -l kubernetes.io/service-name=web -o 'jsonpath={.items[*].endpoints[?(@.conditions.ready)].addresses[0]}'",
    );
    let script = format!(
        "for at in $(printf '%s:8080 ' {peers}) web 172.30.0.1:8080; do timeout 5 wget -qO /dev/null http://$at; done; \
         kubectl get --raw /version >/dev/null; hostname -i"
    );
    let names = nodes();
    for node in &names {
        let container = json!({"name": "main", "image": "localhost/lab/labnet:1", "command": ["sh", "-ec", script]});
        let spec = json!({"nodeName": node, "restartPolicy": "Never", "containers": [container]});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": format!("try-{node}"), "labels": {"try": "it"}}, "spec": spec});
        try_kubectl("create -f -", &pod.to_string()).ok();
    }
    let _remove = Finally(|| drop(kubectl("delete pods -l try --now")));
    let addresses = names.iter().map(|node| {
        let phase = || get(&format!("pod try-{node}"))["status"]["phase"].take();
        eventually("the pod has ended", || ["Succeeded", "Failed"].contains(&phase().as_str().unwrap()));
        let log = kubectl(&format!("logs try-{node}"));
        assert_eq!(phase(), "Succeeded", "on {node}: {log}");
        log
    });
    addresses.collect()
}

/// No route, address, rule or setting has anything that starts so, and an upgrade would bring none back.
#[track_caller]
fn assert_gone(start: &str) {
    let files =
        "/etc/kubernetes/manifests/* /etc/cni/net.d/* /var/lib/kubelet/config.yaml /var/lib/kubelet/kubeadm-flags.env";
    let hosts = || {
        ALL_HOSTS
            .map(|host| on(host, &format!("shopt -s nullglob; ip route; ip addr; iptables-nft-save; cat {files}")))
            .concat()
    };
    eventually("the hosts have nothing of the old range", || !hosts().contains(start));
    let upgrade = on("cp1", "kubeadm upgrade diff v1.34.3 --context-lines 1000");
    let cluster =
        kubectl("get nodes,services,servicecidrs,configmaps -A -o yaml") + &kubectl("get pods -A -o wide") + &upgrade;
    let named: Vec<&str> = cluster.lines().filter(|line| line.contains(start)).collect();
    assert!(named.is_empty(), "{named:#?}");
}

impl Move {
    fn new(fields: &str) -> Self {
        ALL_HOSTS.iter().for_each(|host| drop(on(host, "iptables-nft -P FORWARD DROP")));
        // What a rename's test leaves. With one node for its pods, web's budget would hold the move up.
        try_kubectl("taint node db-1 dedicated-", "");
        kubectl(&format!("apply -f {FOLDER}/web.yaml -f {FOLDER}/caller.yaml"));
        kubectl("rollout status deployment/web deployment/caller --timeout 120s");
        let job = Job::new(&crate::microk8s::targets("ssh_config"), &format!("kind: ChangeCidr\n{fields}"));
        let shared = format!("ControlMaster auto\nControlPersist 60\nControlPath {}-%h\n", ssh_config());
        job.write("ssh_config", &(shared + &std::fs::read_to_string(ssh_config()).unwrap()));
        let mut planned = job.plan();
        eventually("the budgets allow an eviction", || {
            planned = job.plan();
            planned.1.open_risks().all(|risk| risk.code != "eviction-refused")
        });
        assert!(
            planned.1.open_risks().count() == 0 && !planned.1.is_empty() && !planned.1.is_blocked(),
            "{}",
            planned.1
        );
        Self { job, start: planned.0, plan: planned.1 }
    }

    /// The id of the step that starts so and is at this place among those that do.
    fn step(&self, start: &str, place: usize) -> &str {
        &self.plan.steps().filter(|step| step.id.starts_with(start)).nth(place).unwrap().id
    }

    /// Kills the run there, rolls it back, and plans again.
    fn there_and_back(&mut self, (start, place): (&str, usize)) {
        self.job.kill(false, Point::After, self.step(start, place));
        self.job.apply("--rollback").ok();
        assert_same(&self.job.capture(), &self.start);
        assert_works();
        std::fs::remove_file(self.job.path("journal")).unwrap();
        (self.start, self.plan) = self.job.plan();
    }

    /// Kills the run once, and resumes it. Prints how long it took, and what the caller saw.
    fn complete(&self, (start, place): (&str, usize)) -> Snapshot {
        ALL_HOSTS.iter().for_each(|host| drop(on(host, "rm -f /var/caller/calls")));
        let began = Instant::now();
        self.job.kill(false, Point::After, self.step(start, place));
        self.job.apply("").ok();
        let (took, calls) =
            (began.elapsed().as_secs(), ALL_HOSTS.map(|host| on(host, "cat /var/caller/calls || true")).concat());
        let failed: Vec<&str> = calls.lines().filter_map(|line| line.strip_suffix(" failed")).collect();
        let (seconds, all) = (BTreeSet::from_iter(&failed), calls.lines().count());
        println!(
            "{took} s; {} of {all} calls failed, in {} different seconds: {seconds:?}",
            failed.len(),
            seconds.len()
        );
        assert!(calls.contains("served"));
        let end = self.job.capture();
        assert_same(&end, &self.plan.simulate(&self.start).unwrap());
        assert!(kuberefit::plan(&end, self.plan.intent()).unwrap().is_empty());
        end
    }
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn the_pods_go_halfway_and_back_and_then_all_the_way() {
    serve_as_victim();
    let container =
        json!({"name": "main", "image": "localhost/lab/busybox:1", "command": ["httpd", "-f", "-p", "8080"]});
    let pod = json!({"metadata": {"labels": {"app": "agent"}}, "spec": {"terminationGracePeriodSeconds": 1, "containers": [container]}});
    let spec = json!({"selector": {"matchLabels": {"app": "agent"}}, "template": pod});
    let agents = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "agent"}, "spec": spec});
    try_kubectl("apply -f -", &agents.to_string()).ok();
    let _remove = Finally(|| drop(kubectl("delete daemonset agent")));
    kubectl("rollout status daemonset/agent --timeout 120s");
    let mut moving = Move::new("pods: 10.50.0.0/16\naccept: network-outage");
    // At this point the node's agent has an address of the old range, and no network.
    moving.there_and_back(("clear-network", 1));
    for address in kubectl("get pods -l app=agent -o jsonpath={.items[*].status.podIP}").split(' ') {
        on("cp1", &format!("timeout 5 curl -sS -o /dev/null http://{address}:8080"));
    }
    assert_gone("10.50.");
    on("w2", "ip link add flannel.1 type bridge && ip addr add 10.244.2.0/32 dev flannel.1");
    moving.complete(("recreate-node", 2));
    assert!(assert_works().iter().all(|address| address.starts_with("10.50.")));
    assert_gone("10.244.");
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn the_services_go_halfway_and_back_and_then_all_the_way() {
    serve_as_victim();
    let endpoints = json!([{"addresses": [{"ip": "172.30.0.1"}], "ports": [{"port": 8080}]}]);
    let outside = |kind: &str, key: &str, value: Value| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "outside"}, key: value});
    for object in [
        outside("Service", "spec", json!({"ports": [{"port": 80, "targetPort": 8080}]})),
        outside("Endpoints", "subsets", endpoints),
    ] {
        try_kubectl("apply -f -", &object.to_string()).ok();
    }
    let certificate =
        || on("cp1", "openssl x509 -in /etc/kubernetes/pki/apiserver.crt -noout -serial -ext subjectAltName");
    let (mut moving, before) = (Move::new("services: 10.100.0.0/20\naccept: service-outage"), certificate());
    moving.there_and_back(("services-recreate-default/outside", 0));
    assert_eq!(certificate(), before);
    assert_gone("10.100.");

    moving.complete(("services-recreate-kube-system/kube-dns", 0));
    assert_works();
    assert_gone("10.96.");
    assert_has(&certificate(), &["10.100.0.1"]);
    assert_has(&certificate(), &before.lines().last().unwrap().trim().split(", ").collect::<Vec<_>>());
    assert_eq!(on("cp1", "stat -c %a /etc/kubernetes/pki/apiserver.key*"), "600\n600\n");
    on("w2", "timeout 5 curl -fsS http://172.30.0.10:30080");
    kubectl("exec deployment/web -- timeout 5 wget -qO /dev/null http://outside");
}
