//! Properties that every plan must have, checked on generated MicroK8s clusters whose pods
//! move. `docs/architecture.md` states the numbered laws. A prefix is a plan's first few steps.

use std::collections::BTreeMap;
use std::net::IpAddr;

use kuberefit::{Plan, Snapshot, cidr};
use proptest::prelude::*;
use serde_json::Value;

use crate::cluster::*;
use crate::generate::{Case, case};

/// Returns the plan, and the snapshots before its first step and after each step.
fn prefixes(case: &Case) -> (Plan, Vec<Snapshot>) {
    let plan = case.cluster.plan_for(&case.intent);
    assert!(!plan.phases().is_empty(), "{plan}");
    let mut states = vec![case.cluster.snapshot()];
    for step in plan.steps() {
        let mut next = states.last().unwrap().clone();
        step.simulate(&mut next).unwrap();
        states.push(next);
    }
    (plan, states)
}

pub(crate) fn node_files(cluster: &Cluster) -> BTreeMap<String, String> {
    cluster
        .files
        .clone()
        .into_iter()
        .filter(|(path, _)| path.starts_with("nodes/"))
        .collect()
}

pub(crate) fn without_lines(text: &str, mark: &str) -> String {
    text.split_inclusive('\n')
        .filter(|line| !line.contains(mark))
        .collect()
}

/// Objects by kind and name. Each assigned address is replaced by the range that contains it.
pub(crate) fn objects(cluster: &Cluster, new: &str) -> BTreeMap<String, Value> {
    let range_of = |address: &str| {
        let address: IpAddr = address.trim_end_matches("/32").parse().unwrap();
        [OLD, new]
            .into_iter()
            .find(|range| cidr::parse(range).unwrap().contains(&address))
            .unwrap_or("other")
            .to_owned()
    };
    let addresses = [
        "/status/podIP",
        "/status/podIPs/0/ip",
        "/metadata/annotations/cni.projectcalico.org~1podIP",
        "/metadata/annotations/projectcalico.org~1IPv4VXLANTunnelAddr",
    ];
    let mut by_name = BTreeMap::new();
    for mut object in cluster.objects.iter().cloned() {
        object["metadata"]["uid"] = Value::Null;
        for pointer in addresses {
            if let Some(address) = object.pointer_mut(pointer) {
                *address = range_of(address.as_str().unwrap()).into();
            }
        }
        let kind = object["kind"].as_str().unwrap();
        let name = format!("{kind} {}", object["metadata"]["name"].as_str().unwrap());
        by_name.insert(name, object);
    }
    by_name
}

/// Whether this key of [`objects`] names one of Calico's records of assigned addresses.
pub(crate) fn is_allocation(name: &str) -> bool {
    name.starts_with("IPAM") || name.starts_with("BlockAffinity")
}

/// The range that each `web` pod has its address in.
fn web_pod_ranges(cluster: &Cluster, new: &str) -> Vec<String> {
    let pods = objects(cluster, new)
        .into_iter()
        .filter(|(name, _)| name.starts_with("Pod web"));
    pods.map(|(_, pod)| pod["status"]["podIP"].as_str().unwrap().to_owned())
        .collect()
}

fn starts_with_any(text: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| text.starts_with(prefix))
}

/// Whether each thing that pods in this range need exists: MicroK8s's two FORWARD rules in each
/// iptables dump, and then the IPPool.
fn rules_and_pool_present(cluster: &Cluster, range: &str) -> Vec<bool> {
    let mut present = Vec::new();
    for (path, text) in &cluster.files {
        if path.ends_with("-save") {
            for side in ['s', 'd'] {
                present.push(text.contains(microk8s_rule(side, range).trim_end()));
            }
        }
    }
    present.push(cluster.pool_ranges().contains(&range));
    present
}

proptest! {
    #![proptest_config(crate::seeded(48))]

    #[test]
    fn law_1_planning_again_after_the_plan_finds_nothing_to_do(case in case()) {
        let plan = case.cluster.plan_for(&case.intent);
        prop_assert!(!plan.is_empty());
        let again = kuberefit::plan(&plan.simulate(&case.cluster.snapshot())?, &case.intent)?;
        prop_assert!(again.is_empty(), "{again}");
    }

    #[test]
    fn law_2_a_new_plan_finishes_from_any_prefix(case in case()) {
        let (plan, states) = prefixes(&case);
        let end = Cluster::of(states.last().unwrap());
        let steps = ids(&plan);
        for (done, state) in states.iter().enumerate() {
            let rest = kuberefit::plan(state, &case.intent)?;
            let finished = Cluster::of(&rest.simulate(state)?);
            prop_assert_eq!(node_files(&finished), node_files(&end), "after {:?}", &steps[..done]);
            prop_assert_eq!(objects(&finished, case.new), objects(&end, case.new), "after {:?}", &steps[..done]);
            // Check that the new plan keeps the remaining restarts. A restart leaves no trace in
            // most files, so the comparison above would miss a lost one.
            for restart in steps[done..].iter().filter(|id| id.starts_with("restart-")) {
                prop_assert!(ids(&rest).contains(restart), "{restart} is lost after {:?}", &steps[..done]);
            }
        }
    }

    #[test]
    fn law_3_any_prefix_rolls_back_or_is_refused(case in case()) {
        let (plan, states) = prefixes(&case);
        let steps = ids(&plan);
        for (done, mut state) in states.into_iter().enumerate() {
            let acted = &steps[..done];
            let has_no_way_back = acted.contains(&"recreate-pods") && !case.has_old_pool;
            let has_deleted_bare_pod = acted.iter().any(|id| id.starts_with("delete-pod-"));
            let undo = match plan.rollback(acted.iter().copied()) {
                Err(refusal) if has_no_way_back && refusal.code() == "no-way-back" => continue,
                undo => undo?,
            };
            prop_assert!(!has_no_way_back);
            for step in undo {
                step.simulate(&mut state)?;
            }
            let back = Cluster::of(&state);

            for (path, content) in node_files(&case.cluster) {
                // Ignore kube-proxy's rules if its flag had the new range before the plan, because
                // the rules follow the flag.
                let node = path.split('/').nth(1).unwrap();
                let ignores_proxy_rules = path.ends_with("-save")
                    && case.cluster.files[&args(node, "kube-proxy")].contains(case.new);
                let comparable = |text: &str| {
                    if ignores_proxy_rules {
                        without_lines(text, "KUBE-MARK-MASQ")
                    } else {
                        text.to_owned()
                    }
                };
                let restored = comparable(&back.files[&path]);
                prop_assert_eq!(restored, comparable(&content), "{} after {:?}", path, acted);
            }
            let kept = |cluster: &Cluster| {
                let mut objects = objects(cluster, case.new);
                objects.retain(|name, _| !is_allocation(name) && !name.starts_with("Pod web"));
                if !case.has_old_pool {
                    objects.retain(|name, _| !name.starts_with("Node"));
                }
                if has_deleted_bare_pod {
                    objects.remove("Pod debug");
                }
                objects
            };
            prop_assert_eq!(kept(&back), kept(&case.cluster), "after {:?}", acted);
            let pods = web_pod_ranges(&back, case.new);
            let switch_steps =
                ["create-pool", "enable-pool", "disable-pool", "await-tunnels", "recreate-pods"];
            let has_begun_switch = acted.iter().any(|id| starts_with_any(id, &switch_steps));
            if case.has_old_pool && has_begun_switch {
                prop_assert!(pods.iter().all(|range| range == OLD), "{pods:?} after {acted:?}");
            } else {
                prop_assert_eq!(pods, web_pod_ranges(&case.cluster, case.new));
            }
        }
    }

    #[test]
    fn law_4_everything_moves_and_nothing_else_changes(case in case()) {
        let plan = case.cluster.plan_for(&case.intent);
        let after = Cluster::of(&plan.simulate(&case.cluster.snapshot())?);
        prop_assert!(!plan.to_json().contains("hunter2"));

        let mut files = node_files(&after);
        for (_, dump) in files.iter_mut().filter(|(path, _)| path.ends_with("-save")) {
            let mut microk8s_rules: Vec<String> = dump.lines().filter(|line| line.contains("MicroK8s pods")).map(|line| format!("{line}\n")).collect();
            microk8s_rules.sort();
            prop_assert_eq!(microk8s_rules, [microk8s_rule('d', case.new), microk8s_rule('s', case.new)]);
            *dump = without_lines(dump, "MicroK8s pods");
        }
        prop_assert_eq!(files, case.expected);

        let mut expected = objects(&case.cluster, case.new);
        expected.retain(|name, object| !is_allocation(name) && name != "Pod debug" && object["spec"]["cidr"] != OLD);
        for (name, object) in &mut expected {
            if starts_with_any(name, &["Pod web", "Node", "DaemonSet"]) {
                *object = serde_json::from_str(&object.to_string().replace(OLD, case.new))?;
            }
        }
        let mut found = objects(&after, case.new);
        let (name, pool) = found.extract_if(.., |_, object| object["spec"]["cidr"] == case.new).next().unwrap();
        prop_assert_ne!(&pool["spec"]["disabled"], true);
        prop_assert_eq!(&pool["spec"]["vxlanMode"], &Value::from("Always"));
        prop_assert_eq!(&pool["spec"]["natOutgoing"], &Value::from(true));
        expected.remove(&name);
        let is_recorded = found.remove("ConfigMap kuberefit-former-ranges").is_some();
        prop_assert_eq!(is_recorded, codes(&plan).contains(&"old-range-mentioned"));
        prop_assert_eq!(found, expected);
    }

    #[test]
    fn no_prefix_takes_a_pool_or_a_rule_from_a_pod_or_moves_it_where_there_is_none(case in case()) {
        let (_, states) = prefixes(&case);
        let first_ranges = web_pod_ranges(&case.cluster, case.new);
        for state in states.iter().map(Cluster::of) {
            for (range, first_range) in web_pod_ranges(&state, case.new).iter().zip(&first_ranges) {
                let has_moved = range != first_range;
                let now = rules_and_pool_present(&state, range);
                let at_start = rules_and_pool_present(&case.cluster, range);
                // A pod may lack a rule or its pool only if it has lacked it from the start.
                for (is_present, was_present) in now.into_iter().zip(at_start) {
                    prop_assert!(is_present || (!was_present && !has_moved));
                }
            }
        }
    }

    #[test]
    fn a_plan_read_back_is_the_same_plan(case in case()) {
        let plan = case.cluster.plan_for(&case.intent);
        let read = Plan::from_json(plan.to_json())?;
        prop_assert_eq!(read.to_json(), plan.to_json());
        prop_assert_eq!(read.to_ansi(), plan.to_ansi());
        prop_assert_eq!(read.to_markdown(), plan.to_markdown());
        prop_assert_eq!(read, plan);
    }
}
