//! Moves that someone began by hand, and drift after a finished move.

use kuberefit::Severity::{Blocker, Note, Risk};
use serde_json::json;

use crate::cluster::*;

fn one_node(minor: u32) -> Cluster {
    Cluster::new(minor, &[("a", false)])
}

#[test]
fn after_the_published_procedure_only_the_rules_and_their_source_remain() {
    let mut cluster = one_node(27).moved().with_file(
        args("a", "flannel-network-mgr-config"),
        format!("{{\"Network\": \"{OLD}\"}}"),
    );
    for backend in BACKENDS {
        cluster.set(dump("a", backend), filter(&microk8s_rules(OLD)));
    }
    let wanted = "allow-iptables-legacy@a allow-iptables-nft@a edit-flannel-config@a \
                  close-10.1.0.0/16-iptables-legacy@a close-10.1.0.0/16-iptables-nft@a";
    assert_eq!(ids(&cluster.plan()).join(" "), wanted);
}

#[test]
fn with_every_setting_edited_the_pool_and_pods_still_have_to_move() {
    let mut cluster = one_node(35);
    cluster.files = cluster.moved().files;
    *cluster.agent_range() = NEW.into();
    cluster.get("IPPool", "default-ipv4-ippool")["metadata"]["name"] = "ours".into();
    let plan = cluster.plan();
    assert_eq!(
        ids(&plan)[2..7],
        [
            "restart-kubelite@a",
            "wait-ready@a",
            "create-pool",
            "disable-pool-ours",
            "await-tunnels"
        ]
    );
    assert_eq!(cluster.moved().pod_addresses(), ["10.2.0.5"]);
}

#[test]
fn a_node_whose_kube_proxy_runs_with_the_new_range_is_not_restarted_again() {
    // From 1.24 on, kube-proxy is restarted anyway, to detect local traffic by interface name.
    let mut cluster = Cluster::new(23, &[("a", false), ("b", true)]);
    cluster.files = cluster.moved().files;
    cluster.set(
        dump("a", "nft"),
        filter(&microk8s_rules(NEW)) + &proxy_rules(NEW),
    );
    cluster.set(
        dump("b", "nft"),
        filter(&microk8s_rules(NEW)) + &proxy_rules(OLD),
    );
    let plan = cluster.plan();
    assert_eq!(
        ids(&plan)
            .into_iter()
            .filter(|id| id.starts_with("restart-"))
            .collect::<Vec<_>>(),
        ["restart-kubelite@b"]
    );
}

#[test]
fn a_forgotten_restart_is_drift() {
    let cluster = one_node(35).moved().with_file(
        dump("a", "nft"),
        filter(&microk8s_rules(NEW)) + &proxy_rules(OLD),
    );
    assert_eq!(
        ids(&cluster.plan()),
        ["restart-kubelite@a", "wait-ready@a", "probe-new-range"]
    );
    assert_has(
        &cluster.moved().files[&dump("a", "nft")],
        &[&proxy_rules(NEW)],
    );
}

#[test]
fn pods_left_behind_by_a_pool_that_is_gone_are_recreated_with_no_way_back() {
    let cluster = one_node(35)
        .moved()
        .with(pod("shop/late", "10.1.7.7", Some("ReplicaSet")));
    let plan = cluster.plan();
    assert_eq!(
        plan.rollback(["recreate-pods"]).unwrap_err().code(),
        "no-way-back"
    );
    assert!(
        cluster
            .moved()
            .pod_addresses()
            .iter()
            .all(|address| address.starts_with("10.2."))
    );
}

#[test]
fn previous_finds_an_old_range_that_only_no_proxy_still_has() {
    let path = args("a", "containerd-env");
    let cluster = one_node(35)
        .moved()
        .with_file(&path, format!("NO_PROXY={OLD}"));
    assert!(cluster.plan().is_empty());
    let intent = format!("kind: ChangeCidr\npods: {NEW}\nprevious: [{OLD}]")
        .parse()
        .unwrap();
    assert_eq!(
        cluster.after(&intent).files[&path],
        format!("NO_PROXY={NEW}")
    );
}

#[test]
fn a_stock_value_that_was_never_used_does_not_cost_the_user_an_entry() {
    let path = args("a", "containerd-env");
    let list = format!("NO_PROXY={NEW},{OLD}");
    let stock = format!("{{\"Network\": \"{OLD}\"}}");
    let cluster = one_node(35)
        .moved()
        .with_file(&path, &list)
        .with_file(args("a", "flannel-network-mgr-config"), stock);
    assert_eq!(cluster.moved().files[&path], list);
    assert_has(
        &finding_text(&cluster.plan(), Note, "minor-mention"),
        &["containerd-env, line 1"],
    );
}

#[test]
fn a_pool_made_by_hand_without_the_old_settings_is_raised() {
    let cluster = Cluster::stock().with(object(
        CALICO,
        "IPPool",
        "mine",
        json!({"spec": {"cidr": NEW, "ipipMode": "Never"}}),
    ));
    assert_has(
        &finding_text(&cluster.plan(), Risk, "pool-settings-differ"),
        &["IPPool mine", "differs in natOutgoing and vxlanMode]"],
    );
}

#[test]
fn a_pool_outside_the_pod_range_stays_unless_the_intent_names_it() {
    let cluster = Cluster::stock().with(pool("guests", "10.50.0.0/16"));
    assert_has(
        &finding_text(&cluster.plan(), Note, "other-pool"),
        &["IPPool guests: 10.50.0.0/16"],
    );
    assert_eq!(cluster.moved().pool_ranges(), ["10.50.0.0/16", NEW]);
    let both = format!("kind: ChangeCidr\npods: {NEW}\nprevious: 10.50.0.0/16")
        .parse()
        .unwrap();
    assert_eq!(cluster.after(&both).pool_ranges(), [NEW]);
}

#[test]
fn the_planner_does_not_guess_which_pool_to_retire_or_copy() {
    let with_pools = |pools: &[(&str, &str)]| {
        let mut cluster = Cluster::stock().without("IPPool");
        for (name, range) in pools {
            cluster.objects.push(pool(name, range));
        }
        cluster
    };
    assert_has(
        &finding_text(&with_pools(&[]).plan(), Blocker, "pool-unclear"),
        &["no IPv4 pool"],
    );
    assert_has(
        &finding_text(
            &with_pools(&[("x", "10.7.0.0/16"), ("y", "10.8.0.0/16")]).plan(),
            Blocker,
            "pool-unclear",
        ),
        &["IPPool x", "`previous`"],
    );

    let mut halves = with_pools(&[("x", "10.1.0.0/17"), ("y", "10.1.128.0/17")]);
    assert_eq!(halves.moved().pool_ranges(), [NEW]);
    halves.get("IPPool", "y")["spec"]["nodeSelector"] = "rack == '2'".into();
    assert_has(
        &finding_text(&halves.plan(), Blocker, "pool-unclear"),
        &["IPPool y: differs in nodeSelector"],
    );
}

#[test]
fn a_setting_that_took_the_old_pool_out_of_use_is_not_copied_and_is_lifted_while_pods_return() {
    for (key, out_of_use, default) in [
        ("nodeSelector", "!all()", "all()"),
        ("assignmentMode", "Manual", "Automatic"),
    ] {
        let mut cluster = one_node(35);
        cluster.get("IPPool", "default-ipv4-ippool")["spec"][key] = out_of_use.into();
        assert_eq!(cluster.moved().all("IPPool")[0]["spec"][key], default);

        let mut cluster = cluster.with(pool("mine", NEW));
        let plan = cluster.plan();
        assert_eq!(codes(&plan), [""; 0]);
        let mut snapshot = plan.simulate(&cluster.snapshot()).unwrap();
        for step in plan
            .rollback(ids(&plan))
            .unwrap()
            .into_iter()
            .take_while(|step| step.id != "undo-recreate-pods")
        {
            step.simulate(&mut snapshot).unwrap();
        }
        assert_eq!(
            Cluster::of(&snapshot).get("IPPool", "default-ipv4-ippool")["spec"][key],
            default
        );

        cluster.get("IPPool", "mine")["spec"][key] = out_of_use.into();
        assert_has(
            &finding_text(&cluster.plan(), Blocker, "pool-unclear"),
            &[&format!("IPPool mine: {key}")],
        );
    }
}

#[test]
fn a_disabled_pool_that_only_turns_nat_off_stays() {
    let mut cluster = one_node(27)
        .with_file(args("a", "kube-proxy"), "--cluster-cidr=10.0.0.0/14")
        .with(pool("office", "10.3.0.0/16"));
    cluster.get("IPPool", "office")["spec"]["disabled"] = true.into();
    assert_eq!(cluster.moved().pool_ranges(), ["10.3.0.0/16", NEW]);
}

#[test]
fn a_probe_asks_for_dns_only_when_a_pod_can_answer() {
    let count_dns_probes = |cluster: &Cluster| {
        let printed = cluster.plan().to_string();
        let forward_steps = printed.split("Rollback").next().unwrap();
        forward_steps.matches("other pods, DNS and").count()
    };
    let mut dns = pod("kube-system/coredns", "10.1.0.9", Some("ReplicaSet"));
    dns["metadata"]["labels"]["k8s-app"] = "kube-dns".into();
    assert_eq!(count_dns_probes(&one_node(35)), 0);
    assert_eq!(count_dns_probes(&one_node(35).with(dns.clone())), 2);
    assert_eq!(count_dns_probes(&one_node(35).moved().with(dns)), 1);
}
