//! Properties of a move of either range or both, on each distribution, network and version.

use ipnet::IpNet;
use kuberefit::__runner::{Settings, compare};
use kuberefit::{Intent, Plan, Snapshot, Step};
use serde_json::{Value, json};

use crate::cases::{State, assert_same_state, check_each};
use crate::cluster::*;
use crate::platforms::Platform;
use crate::site::*;

/// One minor version on each side of 1.33, since which the Service range is a ServiceCIDR.
const MINORS: [u32; 2] = [30, 34];
const NEW_V6: &str = "fd02::/56";
const NODES: [&str; 2] = ["a", "b"];
const CALICO_ALLOCATIONS: [&str; 3] = ["IPAMBlock", "BlockAffinity", "IPAMHandle"];
const POOL_METADATA: &str = "metadata of IPPool";

/// The new ranges of the pods or of the Services.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Goal {
    /// The ranges as written in the intent.
    ranges: &'static str,
    /// The old and new text of each address that moves, as the fixtures write it.
    replacements: &'static [(&'static str, &'static str)],
}

const STAY: Goal = Goal {
    ranges: "",
    replacements: &[],
};
const PODS_V4: Goal = Goal {
    ranges: NEW,
    replacements: &[("10.1.", "10.2.")],
};
const PODS_V6: Goal = Goal {
    ranges: NEW_V6,
    replacements: &[("fd01:", "fd02:")],
};
const PODS_DUAL: Goal = Goal {
    ranges: "10.2.0.0/16, fd02::/56",
    replacements: &[("10.1.", "10.2."), ("fd01:", "fd02:")],
};
const SERVICES_V4: Goal = Goal {
    ranges: "10.96.0.0/24",
    replacements: &[("10.152.183.", "10.96.0.")],
};
const SERVICES_LARGER: Goal = Goal {
    ranges: "10.96.0.0/16",
    replacements: &[
        ("10.152.183.0/24", "10.96.0.0/16"),
        ("10.152.183.", "10.96.0."),
    ],
};
const SERVICES_V6: Goal = Goal {
    ranges: "fd99::/108",
    replacements: &[("fd98:", "fd99:")],
};
const SERVICES_DUAL: Goal = Goal {
    ranges: "fd99::/108, 10.96.0.0/24",
    replacements: &[("10.152.183.", "10.96.0."), ("fd98:", "fd99:")],
};

#[derive(Clone, Copy, Debug)]
struct Case {
    site: Site,
    /// What takes the place of the site's distribution or network.
    platform: Option<Platform>,
    pods: Goal,
    services: Goal,
    /// Whether the nodes' files have Windows line endings.
    has_crlf: bool,
    /// Whether the worker is cordoned before the plan.
    is_cordoned: bool,
    /// Whether the worker has a pod without a controller.
    has_bare_pod: bool,
}

/// Every version with every choice of what moves, then IPv6, then a pod without a controller.
///
/// Line endings, the cordon and a second IP family that does not move should not matter, so they
/// alternate between cases.
fn cases(platform: Site) -> Vec<Case> {
    // MicroK8s's Flannel has no IPv6.
    let has_ipv6 = platform.is_kubeadm || !platform.is_flannel;
    let mut cases = Vec::new();
    let mut add = |minor, pods, services, is_dual| {
        let turn = cases.len();
        cases.push(Case {
            site: Site {
                minor,
                is_dual,
                ..platform
            },
            platform: None,
            pods,
            services,
            has_crlf: turn % 2 == 1,
            is_cordoned: turn % 4 >= 2,
            has_bare_pod: false,
        });
    };
    for minor in MINORS {
        let is_dual = has_ipv6 && minor == MINORS[0];
        add(minor, PODS_V4, STAY, is_dual);
        add(minor, STAY, SERVICES_V4, false);
        add(minor, PODS_V4, SERVICES_LARGER, false);
    }
    if has_ipv6 {
        add(MINORS[0], PODS_V6, SERVICES_V6, true);
        add(MINORS[1], PODS_DUAL, SERVICES_DUAL, true);
    }
    cases.push(Case {
        has_bare_pod: true,
        ..cases[0]
    });
    cases
}

#[test]
fn the_laws_hold_on_kubeadm_with_flannel() {
    check_each(cases(KUBEADM), check_laws);
}

#[test]
fn the_laws_hold_on_kubeadm_with_calico() {
    let platform = Site {
        is_flannel: false,
        ..KUBEADM
    };
    check_each(cases(platform), check_laws);
}

#[test]
fn the_laws_hold_on_microk8s_with_flannel() {
    let platform = Site {
        is_flannel: true,
        ..MICROK8S
    };
    check_each(cases(platform), check_laws);
}

#[test]
fn the_laws_hold_on_microk8s_with_calico() {
    check_each(cases(MICROK8S), check_laws);
}

fn check_laws_on(platform: Platform) {
    let with_platform = |case| Case {
        platform: Some(platform),
        ..case
    };
    let cases = cases(platform.base()).into_iter().map(with_platform);
    check_each(cases, check_laws);
}

#[test]
fn the_laws_hold_on_k3s_with_one_server() {
    check_laws_on(Platform::K3s);
}

#[test]
fn the_laws_hold_on_k3s_with_embedded_etcd() {
    check_laws_on(Platform::K3sWithEtcd);
}

#[test]
fn the_laws_hold_on_k3s_with_calico() {
    check_laws_on(Platform::K3sWithCalico);
}

#[test]
fn the_laws_hold_under_calicos_operator() {
    check_laws_on(Platform::CalicoOperator);
}

#[test]
fn the_laws_hold_under_a_calico_operator_that_leaves_the_pools_alone() {
    check_laws_on(Platform::OldCalicoOperator);
}

#[test]
fn the_laws_hold_under_cilium_with_its_own_pool() {
    check_laws_on(Platform::CiliumClusterPool);
}

#[test]
fn the_laws_hold_under_cilium_with_pod_cidrs() {
    check_laws_on(Platform::CiliumKubernetes);
}

impl Case {
    fn intent(&self) -> Intent {
        let pods = self.pods.ranges;
        let services = self.services.ranges;
        change(&format!("pods: [{pods}]\nservices: [{services}]"))
    }

    fn replacements(&self) -> Vec<(&'static str, &'static str)> {
        [self.pods.replacements, self.services.replacements].concat()
    }

    fn cluster(&self) -> Cluster {
        let mut cluster = match self.platform {
            Some(platform) => platform.cluster_from(self.site),
            None => self.site.cluster(),
        };
        for (path, text) in &mut cluster.files {
            if self.has_crlf && path.contains("/files/") {
                *text = text.replace('\n', "\r\n");
            }
        }
        for (index, name) in NODES.into_iter().enumerate() {
            let node = cluster.get("Node", name);
            if node["spec"].is_null() {
                node["spec"] = json!({});
            }
            // A drain does not evict a DaemonSet's pod, so the plan itself has to move that pod.
            let daemon = self.pod(&format!("agent-{index}"), index, 6, Some("DaemonSet"));
            cluster.objects.push(daemon);
        }
        if self.is_cordoned {
            cluster.get("Node", "b")["spec"]["unschedulable"] = true.into();
        }
        if self.has_bare_pod {
            cluster.objects.push(self.pod("bare", 1, 7, None));
        }
        cluster
    }

    fn pod(&self, name: &str, node: usize, host: u8, owner: Option<&str>) -> Value {
        let ipv4 = format!("10.1.{node}.{host}");
        let mut pod = pod(&format!("shop/{name}"), &ipv4, owner);
        pod["spec"]["nodeName"] = NODES[node].into();
        if self.site.is_dual {
            let ipv6 = format!("fd01:0:0:{node}::{host}");
            pod["status"]["podIPs"] = json!([{"ip": ipv4}, {"ip": ipv6}]);
        }
        pod
    }

    /// The settings and objects to compare. Each address that the network assigns is reduced to its
    /// range.
    fn state(&self, snapshot: &Snapshot) -> State {
        let mut cluster = Cluster::of(snapshot);
        let mut state = State::new();
        if self.site.is_flannel || self.has_calico_operator() {
            // A simulation removes evicted pods and does not replace them. Add the pods that their
            // ReplicaSet would recreate, each in the ranges that its node now assigns.
            for (index, node) in NODES.into_iter().enumerate() {
                let ranges = self.ranges_given_out(&mut cluster, node);
                state.insert(format!("Pod web-{index}"), format!("on {node} in {ranges}"));
            }
        }
        if self.platform == Some(Platform::CiliumKubernetes) {
            // Each agent copies its Node's podCIDRs, which is not simulated.
            cluster = cluster.without("CiliumNode");
        }
        for object in cluster.objects {
            add_object(&mut state, object);
        }
        for (path, text) in cluster.files {
            if path.contains("/files/") || path.ends_with("-save") {
                state.insert(path, text);
            }
        }
        state
    }

    fn has_calico_operator(&self) -> bool {
        use Platform::{CalicoOperator, OldCalicoOperator};
        matches!(self.platform, Some(CalicoOperator | OldCalicoOperator))
    }

    /// The ranges from which the network gives addresses to a node's new pods.
    fn ranges_given_out(&self, cluster: &mut Cluster, node: &str) -> String {
        if self.has_calico_operator() {
            // The node selectors are compared with the rest of each pool.
            let mut pools = cluster.all("IPPool");
            pools.sort_by_key(|pool| pool["spec"]["cidr"].as_str());
            return pod_ranges(pools.iter().map(|pool| &pool["spec"]["cidr"]));
        }
        if self.site.is_kubeadm {
            let pod_cidrs = cluster.get("Node", node)["spec"]["podCIDRs"].as_array();
            return pod_ranges(pod_cidrs.into_iter().flatten());
        }
        let settings = &cluster.files[&args(node, "flannel-network-mgr-config")];
        let settings: Value = settings.parse().unwrap();
        pod_ranges([&settings["Network"]])
    }

    /// The state that the plan must reach, derived only from the text of the start state.
    fn expected_end(&self, start: &State) -> State {
        let mut start = start.clone();
        if self.pods.ranges.contains(NEW) {
            for kind in CALICO_ALLOCATIONS {
                remove_kind(&mut start, kind);
            }
            for node in NODES {
                remove_flannel_rules(&mut start, node);
            }
            start.remove("Pod bare");
        }
        let mut expected = State::new();
        for (old_name, mut text) in start {
            let mut name = old_name.clone();
            for (old, new) in self.replacements() {
                // kube-proxy rewrites its rules for Services by itself, which is not simulated.
                let is_service_rule = name.ends_with("-save") && old.starts_with("10.152.");
                // The certificate keeps its old SANs.
                if !is_service_rule && name != TEMPLATE {
                    name = name.replace(old, new);
                    text = text.replace(old, new);
                }
            }
            // Skip a moved pool's metadata, because the new pool has a different name.
            if name.starts_with(POOL_METADATA) && name != old_name {
                continue;
            }
            // A comment in Calico's manifest stays as it was.
            expected.insert(name, text.replace("Was 10.2.", "Was 10.1."));
        }
        expected
    }
}

fn add_object(state: &mut State, mut object: Value) {
    object["metadata"]["uid"] = Value::Null;
    if let Some(annotations) = object["metadata"].get_mut("annotations")
        && let Some(tunnel) = annotations.get_mut(TUNNEL)
    {
        *tunnel = pod_ranges([&*tunnel]).into();
    }
    object.sort_all_objects();
    let kind = object["kind"].as_str().unwrap();
    let name = format!("{kind} {}", object["metadata"]["name"].as_str().unwrap());
    match kind {
        "Pod" => {
            let node = object["spec"]["nodeName"].as_str().unwrap();
            let addresses = object["status"]["podIPs"].as_array().unwrap();
            let ranges = pod_ranges(addresses.iter().map(|entry| &entry["ip"]));
            state.insert(name, format!("on {node} in {ranges}"));
        }
        "Installation" => {
            // A moved pool has another name.
            let mut entries = object["spec"]["calicoNetwork"]["ipPools"].clone();
            for entry in entries.as_array_mut().unwrap() {
                entry["name"] = Value::Null;
            }
            state.insert(name, entries.to_string());
        }
        "IPPool" => {
            let range = object["spec"]["cidr"].as_str().unwrap();
            let metadata = object["metadata"].to_string();
            let earlier = state.insert(format!("IPPool {range}"), object["spec"].to_string());
            assert_eq!(earlier, None, "two pools have {range}");
            state.insert(format!("{POOL_METADATA} {range}"), metadata);
        }
        _ => {
            state.insert(name, object.to_string());
        }
    }
}

/// The pod range, old or new, that holds each of these addresses or podCIDRs.
fn pod_ranges<'v>(addresses: impl IntoIterator<Item = &'v Value>) -> String {
    let mut ranges = Vec::new();
    for written in addresses {
        let address = written.as_str().unwrap().split('/').next().unwrap();
        let address: std::net::IpAddr = address.parse().unwrap();
        let range = [OLD, NEW, PODS[1], NEW_V6]
            .into_iter()
            .find(|range| range.parse::<IpNet>().unwrap().contains(&address));
        ranges.push(range.unwrap_or_else(|| panic!("{address} is in no pod range")));
    }
    ranges.join(" and ")
}

fn remove_kind(state: &mut State, kind: &str) {
    let prefix = format!("{kind} ");
    state.retain(|name, _| !name.starts_with(&prefix));
}

/// Removes the two rules that the fixtures' flanneld has written for the old range.
fn remove_flannel_rules(state: &mut State, node: &str) {
    let rules = state.get_mut(&dump(node, "nft")).unwrap();
    for rule in flannel_rules(OLD) {
        *rules = rules.replace(&rule, "");
    }
}

/// The state that a rollback must reach after these steps.
///
/// That is the start state, without the deleted items that only Calico or flanneld recreates.
fn expected_after_rollback(start: &State, acted: &[&Step]) -> State {
    let mut expected = start.clone();
    for step in acted {
        let action = &json!(step)["action"];
        if action["type"] == "deleteInRange" && action["ranges"]["old"] == json!([OLD]) {
            let kind = action["kind"].as_str().unwrap();
            assert!(CALICO_ALLOCATIONS.contains(&kind), "{kind}");
            remove_kind(&mut expected, kind);
        }
        if action["chore"]["type"] == "prune" && action["chore"]["old"] == OLD {
            remove_flannel_rules(&mut expected, action["node"].as_str().unwrap());
        }
    }
    expected
}

fn check_laws(case: &Case) {
    let start = case.cluster().snapshot();
    let intent = case.intent();
    let stored = kuberefit::plan(&start, &intent).unwrap().to_json();
    let plan = Plan::from_json(&stored).unwrap();
    assert!(!plan.phases().is_empty(), "{plan}");
    assert!(!stored.contains("hunter2"), "{plan}");
    assert!(!codes(&plan).contains(&"old-range-mentioned"), "{plan}");

    let end = plan.simulate(&start).unwrap();
    let again = kuberefit::plan(&end, &intent).unwrap();
    assert!(again.is_empty(), "{again}");
    compare(&plan, &start, &Settings::default()).unwrap();
    let start_state = case.state(&start);
    let end_state = case.state(&end);
    check_only_the_ranges_change(case, &start_state, &end_state);
    let pods = json!(Cluster::of(&end).all("Pod")).to_string();
    for (old, _) in case.replacements() {
        assert!(!pods.contains(old), "{pods}");
    }

    let steps: Vec<&Step> = plan.steps().collect();
    let mut now = start;
    for done in 1..=steps.len() {
        let (acted, remaining) = steps.split_at(done);
        let last = acted[done - 1];
        last.simulate(&mut now).unwrap();
        let when = format!("after {}", last.id);
        // A new plan is blocked for the moment in which Calico's operator has yet to follow an edit.
        let awaits_pool = |next: &&Step| next.id.contains("-await-") && next.id.ends_with("-pool");
        if !remaining.first().is_some_and(awaits_pool) {
            check_a_new_plan_finishes(case, &now, remaining, &end_state, &when);
        }
        check_the_rollback(case, &plan, &now, acted, &start_state);
    }
}

fn check_only_the_ranges_change(case: &Case, start: &State, end: &State) {
    let mut reached = end.clone();
    reached.retain(|name, _| !name.starts_with(POOL_METADATA) || start.contains_key(name));
    if let Some(template) = reached.get_mut(TEMPLATE) {
        let is_new_san = |line: &str| line.starts_with("IP.100");
        let lines = template.split_inclusive('\n');
        *template = lines.filter(|line| !is_new_san(line)).collect();
    }
    assert_same_state(&reached, &case.expected_end(start), "after the whole plan");
}

fn check_a_new_plan_finishes(
    case: &Case,
    now: &Snapshot,
    remaining: &[&Step],
    end: &State,
    when: &str,
) {
    let rest = kuberefit::plan(now, &case.intent()).unwrap();
    assert!(!rest.is_blocked(), "{when}: {rest}");
    let finished = case.state(&rest.simulate(now).unwrap());
    assert_same_state(&finished, end, &format!("a new plan {when}"));

    // Check that the new plan keeps the steps that leave no trace in the state. The comparison
    // above would miss a lost one.
    let planned = ids(&rest);
    for step in remaining {
        let id = step.id.as_str();
        let parts = ["restart-", "renew-pods", "certify"];
        // Cilium works without its last restarts. For k3s's, a new plan looks at an annotation that a
        // simulation does not write.
        let may_be_lost = id.starts_with("last-restart-") || id.starts_with("resume-restart-k3s");
        if parts.iter().any(|part| id.contains(part)) && !may_be_lost {
            assert!(planned.contains(&id), "{id} is lost {when}");
        }
    }
}

fn check_the_rollback(case: &Case, plan: &Plan, now: &Snapshot, acted: &[&Step], start: &State) {
    let when = format!("the rollback after {}", acted.last().unwrap().id);
    let rollback = plan.rollback(acted.iter().map(|step| step.id.as_str()));
    let mut restored = now.clone();
    for step in rollback.unwrap_or_else(|error| panic!("{when}: {error}")) {
        step.simulate(&mut restored).unwrap();
    }
    let mut expected = expected_after_rollback(start, acted);
    if !case.state(now).contains_key("Pod bare") {
        // The plan says that a rollback does not bring this pod back.
        expected.remove("Pod bare");
    }
    assert_same_state(&case.state(&restored), &expected, &when);
}
