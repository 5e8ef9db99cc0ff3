//! The search for the old range: its notations, its limits, and what remains after the move.

use kuberefit::__runner::Settings;
use kuberefit::Severity::{Note, Risk};
use serde_json::json;

use crate::cluster::*;
use crate::process::World;
use crate::site::*;

const PODS_MOVE: &str = "pods: 10.2.0.0/16";

fn with_setting(text: &str) -> Cluster {
    KUBEADM.cluster().with(object(
        "v1",
        "ConfigMap",
        "shop/grants",
        json!({"data": {"rule": text}}),
    ))
}

#[test]
fn prefixes_and_netmasks_are_mentions() {
    for (text, mention) in [
        ("GRANT ALL TO 'app'@'10.1.%'", "10.1.%"),
        ("allow 10.1.*.*;", "10.1.*.*"),
        ("ALL: 10.1. EXCEPT", "10.1."),
        (r"internalProxies=10\.1\.\d+\.\d+", r"10\.1\."),
        ("/srv 10.1.0.0/255.255.0.0(rw)", "10.1.0.0/255.255.0.0"),
        (
            "host all all 10.1.0.0 255.255.0.0 md5",
            "10.1.0.0 255.255.0.0",
        ),
    ] {
        let plan = with_setting(text).plan_to(PODS_MOVE);
        assert_has(
            &finding_text(&plan, Risk, "old-range-mentioned"),
            &[&format!("shop/grants: {mention} in")],
        );
    }
    for text in [
        "backup-10.1.tar",
        "110.1.%",
        "10.10.%",
        "10.%",
        "version 10.1",
    ] {
        let plan = with_setting(text).plan_to(PODS_MOVE);
        assert!(!codes(&plan).contains(&"old-range-mentioned"), "{text}");
    }
}

#[test]
fn each_list_of_peers_is_judged_by_itself() {
    let block = |range: &str| json!({"ipBlock": {"cidr": range}});
    let spec = json!({"spec": {"ingress": [{"from": [block(OLD)]}], "egress": [{"to": [block(OLD), block(NEW), block(NEW)]}]}});
    let policy = object("networking.k8s.io/v1", "NetworkPolicy", "shop/db", spec);
    let finding = finding_text(
        &KUBEADM.cluster().with(policy).plan_to(PODS_MOVE),
        Risk,
        "old-range-mentioned",
    );
    assert!(
        finding.contains("ingress[0]") && !finding.contains("egress"),
        "{finding}"
    );
}

#[test]
fn a_services_address_is_given_with_its_new_value() {
    let plan = with_setting("resolver 10.152.183.10;").plan_to("services: 10.96.0.0/20");
    assert_has(
        &finding_text(&plan, Risk, "old-range-mentioned"),
        &["which becomes 10.96.0.10"],
    );
}

#[test]
fn the_plan_says_what_it_has_not_searched() {
    let text = KUBEADM.cluster().plan_to(PODS_MOVE).to_string();
    assert_has(
        &text,
        &[
            "Searched: the objects of the kinds ConfigMap",
            "Not searched: Secrets",
        ],
    );
}

#[test]
fn the_range_that_stays_is_held_against_avoid() {
    let avoiding = |range: &str| {
        KUBEADM
            .cluster()
            .plan_to(&format!("{PODS_MOVE}\navoid: [{OLD}, {range}]"))
    };
    let finding = finding_text(&avoiding("10.144.0.0/12"), Risk, "overlap-remains");
    assert_has(
        &finding,
        &["the service range 10.152.183.0/24 overlaps 10.144.0.0/12"],
    );
    assert!(!codes(&avoiding("10.96.0.0/12")).contains(&"overlap-remains"));
}

#[test]
fn a_run_ends_with_what_is_left_to_do() {
    let (mut world, plan) = World::planned(&with_setting("allow 10.1.0.0/16;"), &change(PODS_MOVE));
    let status = world.run(&plan, &Settings::default()).unwrap();
    assert_has(
        &status.todo.join("\n"),
        &["Replace or remove the old range (ConfigMap shop/grants"],
    );
}

#[test]
fn a_later_plan_still_knows_the_former_range() {
    let mut moved = with_setting("allow 10.1.0.0/16;").changed(PODS_MOVE);
    let later = moved.plan_to(PODS_MOVE);
    assert_has(
        &finding_text(&later, Note, "former-range-mentioned"),
        &[OLD, "shop/grants"],
    );

    moved.get("ConfigMap", "grants")["data"]["rule"] = "allow 10.2.0.0/16;".into();
    assert!(!codes(&moved.plan_to(PODS_MOVE)).contains(&"former-range-mentioned"));
}
