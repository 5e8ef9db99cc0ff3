//! A move of a range on whichever cluster the lab has up, under a FORWARD policy of DROP, while a
//! pod calls a Service.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use kuberefit::{Plan, Snapshot, Step};
use serde_json::{Value, json};

use crate::job::{Job, Point};
use crate::lab::*;

const COMPARED_KINDS: [&str; 7] = [
    "nodes",
    "services",
    "servicecidrs",
    "namespaces",
    "configmaps",
    "daemonsets",
    "ippools",
];
const GATE: &str = "DisableAllocatorDualWrite";

pub(crate) struct Move {
    pub job: Job,
    start: Snapshot,
    pub plan: Plan,
}

/// How often each outcome was noted by the calling pods of `caller.yaml` and `policies.yaml`.
pub(crate) struct Calls(BTreeMap<String, usize>);

impl Calls {
    pub(crate) fn count(&self, outcome: &str) -> usize {
        self.0.get(outcome).copied().unwrap_or_default()
    }

    /// For a run that restarts the network's agent beside running pods, as a rollback under Flannel does.
    #[track_caller]
    pub(crate) fn assert_few_failed(&self) {
        self.assert_failed_below_percent(2);
    }

    #[track_caller]
    pub(crate) fn assert_failed_below_percent(&self, percent: usize) {
        assert!(self.count("failed") * 100 < self.count("served") * percent);
    }
}

/// Prints how long the work took, and gives the calls that were made meanwhile.
fn watching_calls(what: &str, work: impl FnOnce()) -> Calls {
    hosts()
        .iter()
        .for_each(|host| drop(on(host, "rm -f /var/caller/*")));
    let began = Instant::now();
    work();
    let took = began.elapsed().as_secs();
    let noted: String = hosts()
        .iter()
        .map(|host| on(host, "cat /var/caller/* || true"))
        .collect();
    let mut counts = BTreeMap::new();
    for outcome in noted.lines().filter_map(|line| line.split(' ').next_back()) {
        *counts.entry(outcome.to_owned()).or_default() += 1;
    }
    let failed_at: BTreeSet<&str> = noted
        .lines()
        .filter_map(|line| line.strip_suffix(" failed"))
        .collect();
    println!("{what}: {took} s, {counts:?}, with failures in these seconds: {failed_at:?}");
    let calls = Calls(counts);
    assert!(calls.count("served") > 0);
    calls
}

fn object_state(mut item: Value) -> Value {
    // Ignore the node.kubernetes.io/ taints. A controller derives them from the cordon and the
    // conditions, after a delay.
    let taints = item["spec"]["taints"]
        .take()
        .as_array()
        .cloned()
        .unwrap_or_default();
    let taints: Value = taints
        .into_iter()
        .filter(|taint| {
            !taint["key"]
                .as_str()
                .unwrap()
                .starts_with("node.kubernetes.io/")
        })
        .collect();
    let mut annotations = item["metadata"]["annotations"]
        .as_object()
        .cloned()
        .unwrap_or_default();
    annotations.remove("deprecated.daemonset.template.generation");
    // A network's agent reports its IPv6 addresses here, and never takes them back.
    annotations.retain(|key, _| !key.to_lowercase().contains("v6"));
    annotations.remove("projectcalico.org/Interfaces");
    // Calico's API server keeps its times and field managers here.
    annotations.remove("projectcalico.org/metadata");
    // Each k3s node lists its flags here when it starts.
    annotations.remove("k3s.io/node-args");
    if let Some(tunnel) = annotations.get_mut("projectcalico.org/IPv4VXLANTunnelAddr") {
        *tunnel = crate::state::network(tunnel).into();
    }
    json!([
        item["spec"],
        taints,
        item["data"],
        item["metadata"]["labels"],
        annotations
    ])
}

/// What a plan touches, without what servers assign. A certificate is new each time.
fn state(snapshot: &Snapshot) -> BTreeMap<String, Value> {
    let mut state = BTreeMap::new();
    for (path, bytes) in snapshot.to_files() {
        let text = String::from_utf8(bytes.into_owned()).unwrap();
        if path.contains("/files/") && !path.ends_with(".crt") {
            state.insert(path, text.into());
        } else if COMPARED_KINDS
            .iter()
            .any(|kind| path.split('.').next() == Some(&format!("cluster/{kind}")))
        {
            for item in text.parse::<Value>().unwrap()["items"].as_array().unwrap() {
                let name = format!(
                    "{path} {} {}",
                    item["metadata"]["namespace"], item["metadata"]["name"]
                );
                state.insert(name, object_state(item.clone()));
            }
        }
    }
    state.retain(|name, _| !name.contains("cluster-info"));
    state
}

#[track_caller]
fn assert_same(found: &Snapshot, wanted: &Snapshot) {
    let [found, wanted] = [found, wanted].map(|snapshot| {
        let mut state = state(snapshot);
        // A simulation does not show how Calico's operator renders its own objects.
        state.retain(|name, _| {
            !name.ends_with("\"cni-config\"") && !name.contains("\"calico-system\" \"calico-node")
        });
        state
    });
    assert!(wanted.keys().any(|name| name.ends_with("\"kube-dns\"")));
    found
        .keys()
        .chain(wanted.keys())
        .for_each(|name| assert_eq!(found.get(name), wanted.get(name), "{name}"));
}

fn nodes() -> Vec<String> {
    kubectl("get nodes -o jsonpath={.items[*].metadata.name}")
        .split(' ')
        .map(str::to_owned)
        .collect()
}

/// A new pod on each node reaches each pod of web, that Service by name, the outside, and the API
/// by TLS. Gives their addresses.
pub(crate) fn assert_works() -> Vec<String> {
    kubectl("rollout status deployment/web --timeout 120s");
    let peers = kubectl(
        "get endpointslices -l kubernetes.io/service-name=web -o 'jsonpath={.items[?(@.addressType==\"IPv4\")].endpoints[?(@.conditions.ready)].addresses[0]}'",
    );
    let script = format!(
        "for at in $(printf '%s:8080 ' {peers}) web 172.30.0.1:8080; do timeout 5 wget -qO /dev/null http://$at; done; \
         kubectl get --raw /version >/dev/null; hostname -i"
    );
    run_on_each_node(&script)
}

/// Runs a script that must succeed in a new pod on each node. Gives what each has printed.
pub(crate) fn run_on_each_node(script: &str) -> Vec<String> {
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
        eventually("the pod has ended", || {
            ["Succeeded", "Failed"].contains(&phase().as_str().unwrap())
        });
        let log = kubectl(&format!("logs try-{node}"));
        assert_eq!(phase(), "Succeeded", "on {node}: {log}");
        log
    });
    addresses.collect()
}

/// Asserts that no route, address, rule or setting contains this address prefix, and that an
/// upgrade would not bring it back.
#[track_caller]
pub(crate) fn assert_gone(start: &str) {
    let files = if is_snap() {
        format!("{ARGS}/kube* {ARGS}/*-env {ARGS}/flannel-*")
    } else if is_k3s() {
        // The last two are written when k3s starts.
        "/etc/rancher/k3s/{*.yaml,*/*.yaml} /etc/systemd/system/k3s* /etc/default/k3s* \
         /var/lib/rancher/k3s/agent/etc/{*.conf,*/*.json}"
            .into()
    } else {
        "/etc/kubernetes/manifests/* /etc/cni/net.d/*.conflist /var/lib/kubelet/{config.yaml,*.env}"
            .into()
    };
    let script = format!(
        "shopt -s nullglob; ip route; ip addr; iptables-nft-save; iptables-legacy-save; \
         ip -6 route; ip6tables-nft-save; cat /dev/null {files}"
    );
    let naming = |text: String| -> Vec<String> {
        text.lines()
            .filter(|line| line.contains(start))
            // Once its IPv6 is off, calico-node no longer tends its IPv6 routes.
            .filter(|line| !line.starts_with("blackhole fd00:"))
            // A plan only adds to this list.
            .filter(|line| !line.starts_with("NO_PROXY="))
            .map(Into::into)
            .collect()
    };
    let mut on_hosts = Vec::new();
    for _ in 0..60 {
        on_hosts = naming(hosts().iter().map(|host| on(host, &script)).collect());
        if on_hosts.is_empty() {
            break;
        }
        std::thread::sleep(std::time::Duration::from_secs(1));
    }
    assert_eq!(on_hosts, [""; 0]);
    let mut cluster = kubectl("get nodes,services -A -o yaml") + &kubectl("get pods -A -o wide");
    cluster += &try_kubectl("get servicecidrs -o yaml", "").out;
    if !is_snap() {
        cluster += &kubectl("get configmaps -A -o yaml");
    }
    if !is_snap() && !is_k3s() {
        cluster += &on(
            "cp1",
            "kubeadm upgrade diff $(kubeadm version -o short) --context-lines 1000",
        );
    }
    assert_eq!(naming(cluster), [""; 0]);
}

/// The first two numbers of the pods' addresses, as in `10.244.`.
pub(crate) fn pod_range_start() -> String {
    let address =
        get("pods -n kube-system -l k8s-app=kube-dns")["items"][0]["status"]["podIP"].take();
    crate::state::network(&address).unwrap() + "."
}

impl Move {
    /// Starts the workloads, and plans as the README does. It accepts these risks, and on the snap
    /// `untried-path`.
    pub(crate) fn new(range: &str, accepted: &str) -> Self {
        hosts()
            .iter()
            .for_each(|host| drop(on(host, "iptables-nft -P FORWARD DROP")));
        // Remove the taint that the rename test leaves. If web's pods fit on only one node, its
        // budget would block the move.
        try_kubectl("taint node db-1 dedicated-", "");
        kubectl(&format!(
            "apply -f {FOLDER}/web.yaml -f {FOLDER}/caller.yaml"
        ));
        kubectl("rollout status deployment --timeout 180s");
        let untried = if is_snap() { "untried-path," } else { "" };
        let intent = format!("kind: ChangeCidr\n{range}\naccept: [{untried}{accepted}]");
        let job = Job::on_all_hosts(&intent);
        let (start, plan) = job.plan();
        let mut planned = Self { job, start, plan };
        planned.plan_again();
        planned
    }

    pub(crate) fn plan_again(&mut self) {
        _ = std::fs::remove_file(self.job.path("journal"));
        eventually("the budgets allow an eviction", || {
            (self.start, self.plan) = self.job.plan();
            self.plan
                .open_risks()
                .all(|risk| risk.code != "eviction-refused")
        });
        let plan = &self.plan;
        assert!(
            plan.open_risks().count() == 0 && !plan.is_empty() && !plan.is_blocked(),
            "{plan}"
        );
    }

    /// Kills the run after one of the steps whose ID begins with `start`. `place` is its index
    /// among those steps.
    pub(crate) fn kill_after(&self, (start, place): (&str, usize)) {
        let step = self
            .plan
            .steps()
            .filter(|step| step.id.starts_with(start))
            .nth(place)
            .unwrap();
        self.job.kill(false, Point::After, &step.id);
    }

    #[track_caller]
    fn assert_applied(&self) {
        let end = self.job.capture();
        assert_same(&end, &self.plan.simulate(&self.start).unwrap());
        let again = kuberefit::plan(&end, self.plan.intent()).unwrap();
        assert!(again.is_empty(), "{again}");
    }

    pub(crate) fn forward(&self) -> Calls {
        let calls = watching_calls("forward", || drop(self.job.apply("").ok()));
        self.assert_applied();
        calls
    }

    pub(crate) fn killed_and_resumed(&self, step: (&str, usize)) -> Calls {
        let calls = watching_calls("killed and resumed", || {
            self.kill_after(step);
            self.job.apply("").ok();
        });
        self.assert_applied();
        calls
    }

    /// Kills the run, rolls it back, and plans the move again.
    pub(crate) fn killed_and_rolled_back(&mut self, step: (&str, usize)) -> Calls {
        let calls = watching_calls("killed and rolled back", || {
            self.kill_after(step);
            self.job.apply("--rollback").ok();
        });
        self.assert_restored();
        self.plan_again();
        calls
    }

    /// Lets a firewall drop all that comes from the new range, so that the first node fails its
    /// check. Rolls back, and plans the move again.
    pub(crate) fn stopped_by_the_canary_and_rolled_back(&mut self, new: &str) {
        let change_rule = |verb: &str| {
            for host in hosts() {
                let rule = format!("PREROUTING -s {new} -j DROP");
                on(host, &format!("iptables-nft -t raw {verb} {rule}"));
            }
        };
        change_rule("-I");
        let failed = self.job.apply("--timeout 60");
        let is_probe = |step: &&Step| step.id.starts_with("probe-node@");
        failed.fails(&[&self.plan.steps().find(is_probe).unwrap().id]);
        let cordoned = kubectl("get nodes --field-selector spec.unschedulable=true -o name");
        assert_eq!(cordoned.lines().count(), 1);

        self.job.apply("--rollback").ok();
        change_rule("-D");
        self.assert_restored();
        self.plan_again();
    }

    pub(crate) fn rolled_back(&self) -> Calls {
        let calls = watching_calls("rolled back", || drop(self.job.apply("--rollback").ok()));
        self.assert_restored();
        calls
    }

    /// Asserts that everything is restored except the feature gate, which a rollback keeps.
    #[track_caller]
    fn assert_restored(&self) {
        let mut found = state(&self.job.capture());
        let mut wanted = state(&self.start);
        if self
            .plan
            .findings()
            .iter()
            .any(|finding| finding.code == "feature-gate-added")
        {
            let (_, flags) = found
                .iter_mut()
                .find(|(name, _)| name.contains("cp1/") && name.contains("kube-apiserver"))
                .unwrap();
            let (gated, others): (Vec<_>, Vec<_>) = flags
                .as_str()
                .unwrap()
                .split_inclusive('\n')
                .partition(|line| line.contains(GATE));
            assert_eq!(gated.len(), 1);
            *flags = others.concat().into();
            for side in [&mut found, &mut wanted] {
                side.retain(|name, _| !name.contains("kubeadm-config"));
            }
        }
        found
            .keys()
            .chain(wanted.keys())
            .for_each(|name| assert_eq!(found.get(name), wanted.get(name), "{name}"));
        assert_works();
    }
}
