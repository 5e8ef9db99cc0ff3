//! Findings that a plan reports without being blocked by them.

use kuberefit::Severity::{Note, Risk};
use serde_json::{Value, json};

use crate::cluster::*;

fn policy(range: &str) -> Value {
    object(
        "networking.k8s.io/v1",
        "NetworkPolicy",
        "shop/in",
        json!({"spec": {"ingress": [{"ipBlock": {"cidr": range}}]}}),
    )
}

fn budget(name: &str, selector: Value, allowed: u32) -> Value {
    object(
        "policy/v1",
        "PodDisruptionBudget",
        name,
        json!({"spec": {"selector": selector}, "status": {"disruptionsAllowed": allowed}}),
    )
}

#[test]
fn a_pod_that_nothing_recreates_is_deleted_after_the_last_probe_and_before_the_pool() {
    let cluster = Cluster::stock().with(pod("shop/debug", "10.1.0.9", None));
    let plan = cluster.plan();
    assert_has(
        &finding_text(&plan, Risk, "unmanaged-pods"),
        &["[Pod shop/debug]"],
    );
    assert_has(
        &ids(&plan).join(" "),
        &["probe-after-move delete-pod-shop/debug check-unused"],
    );
    assert_has(
        &plan.to_string(),
        &[
            "A rollback does not bring back the deleted pods: shop/debug.",
            "These pods are deleted for good",
        ],
    );
    assert_eq!(cluster.moved().pod_addresses(), ["10.2.0.5", "10.2.1.5"]);
}

#[test]
fn accepting_a_risk_closes_it_and_changes_no_step() {
    let cluster = Cluster::stock().with(pod("shop/debug", "10.1.0.9", None));
    let accepting = |code: &str| {
        cluster.plan_for(
            &format!("kind: ChangeCidr\npods: {NEW}\naccept: untried-path, {code}")
                .parse()
                .unwrap(),
        )
    };
    assert_eq!(cluster.plan().open_risks().count(), 1);
    assert_eq!(accepting("unmanaged-pods").open_risks().count(), 0);
    assert_eq!(
        accepting("unmanaged-pods").phases(),
        cluster.plan().phases()
    );
    assert_has(
        &finding_text(&accepting("unmanged-pods"), Note, "not-a-risk"),
        &["Did you mean unmanaged-pods?"],
    );
}

#[test]
fn a_jobs_pod_is_raised() {
    assert_has(
        &finding_text(
            &Cluster::stock()
                .with(pod("shop/backup", "10.1.0.9", Some("Job")))
                .plan(),
            Risk,
            "running-jobs",
        ),
        &["shop/backup"],
    );
}

#[test]
fn a_budget_is_raised_only_if_it_would_refuse_a_pod_that_moves() {
    let web = || json!({"matchExpressions": [{"key": "app", "operator": "In", "values": ["web"]}]});
    let raised = |budgets: &[Value]| {
        budgets
            .iter()
            .fold(Cluster::stock(), |cluster, budget| {
                cluster.with(budget.clone())
            })
            .plan()
    };
    assert_has(
        &finding_text(
            &raised(&[budget("shop/x", web(), 0)]),
            Risk,
            "eviction-refused",
        ),
        &["shop/x: allows no eviction of web-0"],
    );
    let two = raised(&[budget("shop/x", web(), 1), budget("shop/y", json!({}), 1)]);
    assert_has(
        &finding_text(&two, Risk, "eviction-refused"),
        &["shop/x: is one of several", "shop/y"],
    );
    let harmless = [
        budget("shop/x", web(), 1),
        budget("other/x", web(), 0),
        budget("shop/db", json!({"matchLabels": {"app": "db"}}), 0),
    ];
    assert_eq!(codes(&raised(&harmless)), [""; 0]);
}

#[test]
fn a_pin_with_no_running_pod_is_a_risk() {
    let pinned = json!({"metadata": {"annotations": {"cni.projectcalico.org/ipv4pools": "[\"10.1.0.0/16\"]"}}});
    let cron = object(
        "batch/v1",
        "CronJob",
        "shop/nightly",
        json!({"spec": {"jobTemplate": {"spec": {"template": pinned}}}}),
    );
    let plan = Cluster::stock()
        .with(object("v1", "Namespace", "billing", pinned))
        .with(cron)
        .plan();
    assert_has(
        &finding_text(&plan, Risk, "pool-pinned"),
        &["Namespace billing", "CronJob shop/nightly"],
    );
    assert_eq!(codes(&plan), ["pool-pinned"]);
}

#[test]
fn a_policy_is_raised_if_it_matches_the_old_range_and_not_the_new() {
    for (range, raised) in [
        (OLD, true),
        ("10.1.4.0/24", true),
        ("10.0.0.0/15", true),
        ("10.0.0.0/8", false),
        ("110.1.0.0/16", false),
    ] {
        let plan = Cluster::stock().with(policy(range)).plan();
        assert_eq!(codes(&plan) == ["old-range-mentioned"], raised, "{range}");
        assert_eq!(
            plan.to_string()
                .contains(&format!("shop/in: {range} in spec.ingress[0].ipBlock.cidr")),
            raised
        );
    }
}

#[test]
fn mentions_are_found_in_objects_files_and_rules_without_quoting_their_surroundings() {
    let hba = json!({"data": {"pg_hba.conf": "password hunter2\n10.1.0.0/16 md5", "dns": "forward 10.1.0.53"}});
    let ingress =
        json!({"metadata": {"annotations": {"nginx/allowlist": "1.1.1.1/32,10.1.0.0/16"}}});
    let plan = Cluster::stock()
        .with(object("v1", "ConfigMap", "shop/db", hba))
        .with(object(
            "networking.k8s.io/v1",
            "Ingress",
            "shop/admin",
            ingress,
        ))
        .with_file(
            "nodes/a/files/etc/microk8s.yaml",
            format!("# {OLD}\nsecret: hunter2, range: {OLD}\n"),
        )
        .with_file(args("a", "cni-network/cni.yaml.backup"), cni_manifest(OLD))
        .with_file(
            dump("b", "nft"),
            filter(&format!(
                "-A INPUT -s {OLD} -j ACCEPT\n-A cali-x -s {OLD} -j ACCEPT\n"
            )),
        )
        .plan();
    let places = "[ConfigMap shop/db: 10.1.0.0/16 in data.pg_hba.conf; \
                  Ingress shop/admin: 10.1.0.0/16 in the annotation nginx/allowlist; \
                  nodes/a/files/etc/microk8s.yaml, line 2: 10.1.0.0/16; nodes/b/iptables-nft-save, line 5: 10.1.0.0/16]";
    assert_has(&finding_text(&plan, Risk, "old-range-mentioned"), &[places]);
    assert_has(
        &finding_text(&plan, Note, "minor-mention"),
        &["10.1.0.53 in data.dns", "cni.yaml.backup, line 16"],
    );
    assert!(!plan.to_json().contains("hunter2"));
}

#[test]
fn what_controllers_rewrite_by_themselves_is_no_mention() {
    let slice = json!({"endpoints": [{"addresses": ["10.1.0.5"], "targetRef": {"kind": "Pod"}}]});
    let mut cluster = Cluster::stock()
        .with(object(
            "discovery.k8s.io/v1",
            "EndpointSlice",
            "shop/web-x",
            slice,
        ))
        .with(object(
            "apps/v1",
            "ControllerRevision",
            "kube-system/calico-node-1",
            json!({"data": OLD}),
        ))
        .with(pod(
            "kube-system/calico-node-x",
            "10.1.0.8",
            Some("DaemonSet"),
        ));
    let agent_pod = cluster.get("Pod", "calico-node-x");
    agent_pod["metadata"]["ownerReferences"][0]["name"] = "calico-node".into();
    agent_pod["spec"] = json!({"hostNetwork": true, "containers": [{"env": [{"value": OLD}]}]});
    cluster.get("DaemonSet", "calico-node")["metadata"]["annotations"] =
        json!({"kubectl.kubernetes.io/last-applied-configuration": OLD});
    assert_eq!(codes(&cluster.plan()), [""; 0]);
}

#[test]
fn a_check_that_cannot_run_is_a_risk_with_its_command() {
    let mut cluster = Cluster::stock();
    cluster.files.retain(|path, _| {
        ![
            "cluster/networkpolicies.yaml",
            "nodes/a/ip-route.json",
            "nodes/b/iptables-nft-save",
        ]
        .contains(&&**path)
    });
    let wanted = [
        "get networkpolicies.networking.k8s.io -A",
        "ip -j route > nodes/a/ip-route.json",
        "iptables-nft-save of b",
    ];
    assert_has(&finding_text(&cluster.plan(), Risk, "not-checked"), &wanted);
}

#[test]
fn nodes_that_may_not_behave_as_planned_are_raised() {
    let mut cluster = Cluster::stock();
    cluster.get("Node", "a")["status"]["conditions"][0]["status"] = "Unknown".into();
    cluster.get("Node", "b")["status"]["nodeInfo"]["kubeletVersion"] = "v1.37.0".into();
    let plan = cluster
        .with_file(args("b", "kube-proxy"), "--config /etc/proxy.yaml")
        .plan();
    assert_has(&finding_text(&plan, Risk, "node-not-ready"), &["[Node a]"]);
    assert_has(
        &finding_text(&plan, Risk, "unknown-version"),
        &["[Node b: v1.37.0]"],
    );
    assert_has(
        &finding_text(&plan, Risk, "not-checked"),
        &["clusterCIDR", "kube-proxy, line 1"],
    );
}

#[test]
fn public_space_is_raised() {
    assert_has(
        &finding_text(
            &Cluster::stock().plan_for(&to("172.32.0.0/16")),
            Risk,
            "public-range",
        ),
        &["172.32.0.0/16"],
    );
}

#[test]
fn a_manifest_that_a_refresh_replaces_is_noted() {
    let with_calico = |minor, version: &str| {
        let manifest =
            cni_manifest(OLD) + &format!("        image: docker.io/calico/node:v{version}\n");
        Cluster::new(minor, &[("a", false)])
            .with_file(args("a", "cni-network/cni.yaml"), manifest)
            .plan()
    };
    assert_has(
        &finding_text(&with_calico(24, "3.21.4"), Note, "refresh-resets-manifest"),
        &["cni.yaml"],
    );
    assert_eq!(
        codes(&with_calico(23, "3.19.1")),
        ["refresh-resets-manifest"]
    );
    assert_eq!(codes(&with_calico(25, "3.23.5")), [""; 0]);
}

#[test]
fn following_the_remedy_for_a_mention_leaves_only_a_note() {
    let with = |ranges: &[&str]| {
        let rules: Vec<Value> = ranges
            .iter()
            .map(|range| json!({"ipBlock": {"cidr": range}}))
            .collect();
        Cluster::stock()
            .with(object(
                "networking.k8s.io/v1",
                "NetworkPolicy",
                "shop/in",
                json!({"spec": {"ingress": rules}}),
            ))
            .plan()
    };
    assert_eq!(codes(&with(&[OLD, NEW])), ["minor-mention"]);
    assert_eq!(codes(&with(&[OLD, NEW, OLD])), ["old-range-mentioned"]);
}

#[test]
fn a_wildcard_for_the_old_range_is_a_mention() {
    let with = |entry: &str| {
        Cluster::stock()
            .with_file(
                args("a", "containerd-env"),
                format!("no_proxy=localhost,{entry}"),
            )
            .plan()
    };
    assert_has(
        &finding_text(&with("10.1.*"), Risk, "old-range-mentioned"),
        &["line 1: 10.1.*]"],
    );
    assert_has(
        &finding_text(&with("10.1.*.*"), Risk, "old-range-mentioned"),
        &["line 1: 10.1.*.*]"],
    );
    assert_eq!(codes(&with("110.1.*,10.*,v10.1.*,1.2.3.4.5.*")), [""; 0]);
}

#[test]
fn a_policy_that_makes_an_exception_of_the_new_range_alone_is_raised() {
    let excepting = |ranges: &[&str]| {
        let mut policy = policy("10.0.0.0/8");
        policy["spec"]["ingress"][0]["ipBlock"]["except"] = json!(ranges);
        Cluster::stock().with(policy).plan()
    };
    assert_has(
        &finding_text(&excepting(&["10.2.7.0/24"]), Risk, "new-range-excluded"),
        &["10.2.7.0/24 in spec.ingress[0].ipBlock.except"],
    );
    assert_eq!(codes(&excepting(&["10.0.0.0/14"])), [""; 0]);
}

#[test]
fn a_pod_of_an_unknown_controller_is_raised() {
    let plan = Cluster::stock()
        .with(pod("shop/build", "10.1.0.9", Some("TaskRun")))
        .plan();
    assert_has(
        &finding_text(&plan, Risk, "unknown-controller"),
        &["[Pod shop/build]"],
    );
}

#[test]
fn one_cordon_is_a_risk_and_all_of_them_a_blocker() {
    let mut cluster = Cluster::stock();
    cluster.get("Node", "b")["spec"]["unschedulable"] = true.into();
    assert_has(
        &finding_text(&cluster.plan(), Risk, "node-cordoned"),
        &["[Node b]"],
    );
    cluster.get("Node", "a")["spec"]["unschedulable"] = true.into();
    assert_has(
        &finding_text(
            &cluster.plan(),
            kuberefit::Severity::Blocker,
            "no-schedulable-node",
        ),
        &["[Node a; Node b]"],
    );
}

#[test]
fn an_ipip_tunnel_that_moves_restarts_a_node_that_reissues_its_certificate() {
    let mut cluster = Cluster::stock();
    cluster.get("IPPool", "default-ipv4-ippool")["spec"]["ipipMode"] = "Always".into();
    assert_has(
        &finding_text(&cluster.plan(), Risk, "containers-restart"),
        &["[Node a: its new tunnel address", "no-cert-reissue"],
    );
    let locked = cluster.with_file(
        "nodes/a/files/var/snap/microk8s/current/var/lock/no-cert-reissue",
        "",
    );
    assert_eq!(codes(&locked.plan()), [""; 0]);
}

#[test]
fn unknown_services_are_not_taken_for_none() {
    let mut cluster = Cluster::stock();
    cluster.files.remove("cluster/services.yaml");
    assert_has(
        &finding_text(&cluster.plan(), Risk, "not-checked"),
        &["kubectl get services -A"],
    );
}
