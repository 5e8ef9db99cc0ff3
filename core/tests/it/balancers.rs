//! `SetLoadBalancerSubnets`: what it chooses, what it refuses, and where it writes.
//!
//! Subnets go by the short names in `edge.rs`, such as `a1 b2`. With `""`, the planner chooses.

use kuberefit::__runner::{Settings, compare};
use kuberefit::Intent;
use kuberefit::Severity::{Blocker, Note, Risk};
use serde_json::json;

use crate::cluster::*;
use crate::edge::*;
use crate::shop::*;

/// A Service whose controller chooses subnet b1, which has too few free addresses.
fn failing() -> Shop {
    Shop::edge().with_room("b1", 3)
}

/// The successive values of the subnets annotation as the plan runs.
fn annotation_history(shop: &Shop, short: &str) -> Vec<String> {
    lists(&mut shop.0.snapshot(), shop.subnet_plan(short).steps())
}

#[test]
fn the_full_subnet_is_explained_and_only_it_is_replaced() {
    let plan = failing().subnet_plan("");
    assert_has(
        &finding_text(&plan, Note, "balancer-fails"),
        &["eu-west-1b", "subnet-b1", "3 free", "5 in subnet-b1"],
    );
    assert_eq!(ids(&plan), vec!["annotate", "await-address"]);
    assert_eq!(failing().moved_to(""), "a1 b2");
    let row = |plan: String| {
        plan.lines()
            .find(|line| line.contains("eu-west-1b") && line.contains("subnet-b2"))
            .unwrap()
            .to_owned()
    };
    assert_has(
        &row(plan.to_markdown()),
        &["| 100 | not chosen: ", "| chosen |"],
    );
}

#[test]
fn a_service_that_works_gets_no_steps() {
    assert!(Shop::edge().subnet_plan("").is_empty());
    assert!(Shop::edge().with_room("b1", 8).subnet_plan("").is_empty());
    // The AWS Load Balancer Controller skips the full subnet, and an existing balancer needs no
    // more free addresses.
    assert!(failing().with_lb_controller().subnet_plan("").is_empty());
    assert!(
        failing()
            .with_balancer_in("a1 b1 c1")
            .subnet_plan("")
            .is_empty()
    );
    assert!(
        failing()
            .annotated("subnets", " edge-a2, subnet-b2")
            .subnet_plan("b2 a2")
            .is_empty()
    );
}

#[test]
fn the_choice_suits_the_scheme_and_names_a_zone_that_is_left_out() {
    assert_eq!(
        Shop::edge()
            .with_room("a9 a1", 0)
            .annotated("internal", "true")
            .moved_to(""),
        "a2 b9"
    );
    let shop = Shop::edge().with_room("b1 b2", 7);
    assert_eq!(shop.moved_to(""), "a1");
    assert_has(
        &finding_text(&shop.subnet_plan(""), Note, "zone-left-out"),
        &["eu-west-1b", "subnet-b9, in eu-west-1b, is private"],
    );
    assert_has(
        &finding_text(
            &shop.with_room("a1 a2", 1).subnet_plan(""),
            Blocker,
            "no-usable-subnet",
        ),
        &["subnet-a2", "7 short"],
    );
    // The controller trusts the tag `kubernetes.io/role/elb` even on a private subnet, where the
    // balancer is unreachable.
    let tag_b9_as_public = |all: &mut Vec<serde_json::Value>| {
        all[5]["Tags"][0]["Key"] = "kubernetes.io/role/elb".into()
    };
    let shop = Shop::edge()
        .with_lb_controller()
        .with_room("b1 b2", 0)
        .edit_subnets(tag_b9_as_public);
    assert_has(
        &finding_text(&shop.subnet_plan(""), Note, "balancer-fails"),
        &["subnet-b9", "private"],
    );
}

#[test]
fn the_vpc_is_the_one_that_holds_the_nodes() {
    let with_second_vpc = |has_same_zones: bool| {
        failing().edit_subnets(|all| {
            let others = all.clone().into_iter().map(|mut subnet| {
                subnet["VpcId"] = "vpc-0".into();
                subnet["SubnetId"] = subnet["SubnetId"]
                    .as_str()
                    .unwrap()
                    .replace('-', "-0")
                    .into();
                if !has_same_zones {
                    subnet["AvailabilityZone"] = "eu-west-1c".into();
                }
                subnet
            });
            all.extend(others);
        })
    };
    assert_eq!(with_second_vpc(false).moved_to(""), "a1 b2");
    assert_has(
        &finding_text(
            &with_second_vpc(false).subnet_plan("0a1"),
            Blocker,
            "subnet-unusable",
        ),
        &["is in vpc-0"],
    );
    assert_has(
        &finding_text(
            &with_second_vpc(true).subnet_plan(""),
            Blocker,
            "cluster-unclear",
        ),
        &["vpc-0 and vpc-1"],
    );
}

#[test]
fn a_list_is_checked_for_what_the_controllers_let_through() {
    for (short, words) in [
        ("a1 b1", "Use subnet-b2"),
        ("a1 a2", "shares its zone"),
        ("a9", "private"),
        ("f0", "No subnet"),
    ] {
        assert_has(
            &finding_text(&failing().subnet_plan(short), Blocker, "subnet-unusable"),
            &[words],
        );
    }
    assert_has(
        &finding_text(
            &failing().with_room("a1", 9).subnet_plan("a1 b2"),
            Note,
            "subnet-tight",
        ),
        &["in subnet-a1:"],
    );
    finding_text(
        &failing().annotated("internal", "true").subnet_plan("a1 b9"),
        Note,
        "subnet-public",
    );
    let with_elastic_ips = |items: &str| {
        failing()
            .annotated("type", "nlb")
            .annotated("eip-allocations", items)
    };
    assert_has(
        &finding_text(
            &with_elastic_ips("e1").subnet_plan("a1 b2"),
            Blocker,
            "addresses-mismatch",
        ),
        &["1 item for 2 subnets"],
    );
    assert_has(
        &finding_text(
            &with_elastic_ips("e1, e2").subnet_plan("a1 b2"),
            Blocker,
            "addresses-mismatch",
        ),
        &["a space"],
    );
    assert_eq!(with_elastic_ips("e1,e2").moved_to("b2 a1"), "b2 a1");
    let private = Shop::edge()
        .with_room("a9", 0)
        .with_lb_controller()
        .annotated("scheme", "internal")
        .annotated("private-ipv4-addresses", "10.0.2.9");
    assert_eq!(private.moved_to("a9"), "a9");
    assert_has(
        &finding_text(&private.subnet_plan("b9"), Blocker, "addresses-mismatch"),
        &["no address in subnet-b9"],
    );
}

#[test]
fn what_is_missing_is_asked_for_with_all_that_the_logs_and_events_say() {
    let mut shop = failing();
    shop.0.files.retain(|path, _| !path.starts_with("aws/"));
    assert_has(
        &finding_text(&shop.subnet_plan("a1"), Risk, "not-checked"),
        &["aws ec2 describe-subnets"],
    );
    let refusal = |name: &str| {
        format!(
            "InvalidSubnet: Not enough IP space available in subnet-0{name}00000000000000. ELB requires at least 8 free IP addresses in each subnet."
        )
    };
    let event = |name: &str, subnet: &str| {
        let about = json!({"kind": "Service", "namespace": "shop", "name": name});
        let rest = json!({"type": "Warning", "reason": "SyncLoadBalancerFailed", "involvedObject": about, "message": refusal(subnet)});
        object("v1", "Event", &format!("shop/{name}.1"), rest)
    };
    let told = finding_text(
        &shop
            .with(event("web", "b1"))
            .with(event("other", "c1"))
            .subnet_plan(""),
        Blocker,
        "input-missing",
    );
    assert_has(
        &told,
        &[
            "refused subnet-0b1",
            "Event shop/web.1",
            "describe-route-tables",
        ],
    );
    assert!(!told.contains("subnet-0c1"));

    let mut shop = failing().with_balancer_in("a1");
    shop.0.files.remove("aws/balancers.json");
    assert!(shop.subnet_plan("").is_empty());
    assert_has(
        &finding_text(&shop.subnet_plan("a2"), Blocker, "input-missing"),
        &["elb describe-load-balancers"],
    );
    let broken = failing()
        .with_file("aws/vpcs.json", "{\"Vpcs\": []}")
        .with_file("aws/zones.json", "{\"Avail");
    assert_eq!(
        kuberefit::plan(&broken.0.snapshot(), &subnets("", ""))
            .unwrap_err()
            .file(),
        Some("aws/zones.json")
    );
}

#[test]
fn a_service_that_no_known_controller_will_move_is_blocked() {
    let blocked = |shop: Shop, more: &str| {
        finding_text(
            &shop.0.plan_for(&subnets("a1", more)),
            Blocker,
            "unsupported",
        )
    };
    assert_has(
        &blocked(failing().annotated("type", "external"), ""),
        &["nlb-target-type"],
    );
    assert_has(
        &blocked(failing().patched(json!({"spec": {"type": "NodePort"}})), ""),
        &["not LoadBalancer"],
    );
    assert_has(
        &blocked(failing(), "controllerVersion: 1.20.5"),
        &["ignores the subnets annotation"],
    );
    assert_has(
        &blocked(failing().annotated("type", "nlb"), "securityGroups: sg-1"),
        &["no security groups"],
    );
    let spec = json!({"template": {"spec": {"containers": [{"image": "example.org/aws-load-balancer-controller:v2.5.4"}]}}});
    let old = object(
        "apps/v1",
        "Deployment",
        "kube-system/aws-load-balancer-controller",
        json!({"spec": spec}),
    );
    assert_has(
        &blocked(
            failing().with_lb_controller().with(old),
            "securityGroups: sg-1",
        ),
        &["Before 2.6"],
    );
    let mistyped = "{kind: SetLoadBalancerSubnets, service: Shop/svc/wbe}"
        .parse()
        .unwrap();
    assert_has(
        &finding_text(&failing().0.plan_for(&mistyped), Blocker, "no-such-service"),
        &["Did you mean shop/web?"],
    );
    for wrong in [
        "service: web",
        "service: a/b\nsubnets: subnet-1 subnet-2",
        "service: a/b\nsubnets: subnet-a, Subnet-A",
    ] {
        assert_eq!(
            format!("kind: SetLoadBalancerSubnets\n{wrong}")
                .parse::<Intent>()
                .unwrap_err()
                .code(),
            "intent-invalid"
        );
    }
}

#[test]
fn security_groups_are_set_without_a_move() {
    let intent = subnets("", "securityGroups: sg-1, sg-2");
    let shop = Shop::edge().with_balancer_in("a1 b1 c1");
    let key = format!("{PREFIX}security-groups");
    assert_has(
        &finding_text(&shop.0.plan_for(&intent), Risk, "security-groups-replaced"),
        &["replace", "no part"],
    );
    let after = Shop(shop.0.after(&intent));
    assert_eq!(after.annotation(&key), "sg-1,sg-2");
    assert_eq!(after.annotation(SUBNETS), "");
}

#[test]
fn a_balancer_moves_in_changes_that_aws_accepts() {
    let classic = Shop::edge();
    let network = Shop::edge().with_lb_controller();
    assert_eq!(
        annotation_history(&classic.clone().with_balancer_in("a1 b1"), "a1 b2"),
        ["a1 b1", "a1 b2"]
    );
    assert_eq!(
        annotation_history(&classic.clone().with_balancer_in("a1 b1"), "a2 b2"),
        ["a1 b1", "b1 a2", "a2 b2"]
    );
    assert_eq!(
        annotation_history(&classic.with_balancer_in("a1"), "a2"),
        ["a1", "a1 b1", "a2 b1", "a2"]
    );
    let pinned = network
        .with_balancer_in("a1 b1")
        .annotated("subnets", &list("a1 b1"));
    assert_eq!(
        annotation_history(&pinned, "a2 b2"),
        ["b1", "b1 a2", "a2", "a2 b2"]
    );
    assert_has(
        &finding_text(&pinned.subnet_plan("a2 b1"), Risk, "connections-cut"),
        &["leaves subnet-a1."],
    );
    assert_eq!(annotation_history(&pinned, "a1 b1 c1").len(), 1);
    assert_eq!(pinned.subnet_plan("a1 b1 c1").open_risks().count(), 0);
    // Someone has already set the annotation to the final list, and AWS refuses that change.
    let stuck = pinned.annotated("subnets", &list("a2 b1"));
    assert_eq!(
        annotation_history(&stuck, "a2 b1"),
        ["a1 b1", "b1", "a2 b1"]
    );
    let untag_a9 = |all: &mut Vec<serde_json::Value>| all[2]["Tags"] = json!([]);
    let unreachable = Shop::edge()
        .with_lb_controller()
        .edit_subnets(untag_a9)
        .with_balancer_in("a9 b1")
        .subnet_plan("");
    assert_eq!(
        unreachable.findings()[0].snippet.as_deref(),
        Some("subnets: [subnet-a1, subnet-b1]\n")
    );
}

#[test]
fn where_only_a_new_balancer_will_do_its_name_is_at_risk() {
    let alone = Shop::edge().with_room("b1 b2 c1", 0).with_balancer_in("a1");
    for (shop, short) in [
        (
            Shop::edge()
                .annotated("type", "nlb")
                .with_balancer_in("a1 b1"),
            "a1 b2",
        ),
        (alone, "a2"),
    ] {
        let plan = shop.subnet_plan(short);
        assert_has(
            &finding_text(&plan, Risk, "balancer-recreated"),
            &[DNS_NAME],
        );
        assert_eq!(
            ids(&plan),
            [
                "annotate",
                "delete-service",
                "create-service",
                "await-address"
            ]
        );
        assert_eq!(
            plan.rollback(["delete-service"]).unwrap_err().code(),
            "no-way-back"
        );
        let after = shop.0.after(&subnets(short, ""));
        assert_eq!(after.all("Service")[0]["spec"], shop.0.objects[0]["spec"]);
        assert_eq!(Shop(after).annotation("team"), "edge");
    }
}

#[test]
fn each_chart_is_given_the_annotation_where_it_wins() {
    // Returns the path in the chart's values under which the plan writes the annotation.
    let values_path = |name: &str, chart: &str, values: serde_json::Value| {
        let shop = failing()
            .under_flux(chart, json!({"values": values}))
            .patched(json!({"metadata": {"name": name}}));
        let intent = format!("{{kind: SetLoadBalancerSubnets, service: shop/{name}}}")
            .parse()
            .unwrap();
        let values = shop.0.after(&intent).get("HelmRelease", "web")["spec"]["values"].to_string();
        values
            .split(&format!("\"{SUBNETS}\":\"subnet-a1,subnet-b2"))
            .next()
            .unwrap()
            .replace(['{', '"'], "")
    };
    assert_eq!(
        values_path("web", "traefik", json!({})),
        "service:annotations:"
    );
    assert_eq!(
        values_path("web", "gateway", json!({})),
        "service:annotations:"
    );
    assert_eq!(
        values_path(
            "web",
            "traefik",
            json!({"service": {"annotationsTCP": {SUBNETS: "x"}}})
        ),
        "service:annotationsTCP:"
    );
    assert_eq!(
        values_path("web-udp", "traefik", json!({})),
        "service:annotationsUDP:"
    );
    let more = json!({"service": {"additionalServices": {"lan": {}}}});
    assert_eq!(
        values_path("web-lan", "traefik", more),
        "service:additionalServices:lan:annotations:"
    );
    assert_eq!(
        values_path("web", "rke2-ingress-nginx", json!({})),
        "controller:service:annotations:"
    );
    assert_eq!(
        values_path("web-internal", "ingress-nginx", json!({})),
        "controller:service:internal:annotations:"
    );

    let unknown = failing().under_flux("own", json!({}));
    assert_has(
        &finding_text(&unknown.subnet_plan(""), Blocker, "values-path-needed"),
        &["valuesPath"],
    );
    let mut after = unknown.0.after(&subnets("", "valuesPath: lb.notes"));
    assert_eq!(
        after.get("HelmRelease", "web")["spec"]["values"],
        json!({"lb": {"notes": {SUBNETS: list("a1 b2")}}})
    );
    let by_hand = failing().patched(by_helm("traefik")).subnet_plan("");
    assert_has(
        by_hand.findings()[0].snippet.as_ref().unwrap(),
        &["service:\n  annotations:\n", "subnet-a1,subnet-b2"],
    );
}

#[test]
fn kommander_is_given_overrides_and_a_fix_by_hand_is_made_to_last() {
    let plan = failing().under_kommander(None).subnet_plan("");
    assert_eq!(
        ids(&plan),
        [
            "write-values",
            "name-overrides",
            "await-release",
            "reconcile",
            "await-owner",
            "await-address"
        ]
    );
    finding_text(&plan, Risk, "shared-overrides");
    let by_hand = |shop: Shop| {
        shop.annotated("subnets", &list("a2 b2"))
            .under_kommander(Some("# ours\n"))
            .subnet_plan("")
    };
    assert_eq!(ids(&by_hand(failing()))[..2], ["write-values", "reconcile"]);
    assert!(by_hand(Shop::edge()).is_empty());
    let stray = format!("service:\n  annotations:\n    {PREFIX}security-groups\": sg-1\n");
    finding_text(
        &failing().under_kommander(Some(&stray)).subnet_plan(""),
        Blocker,
        "annotation-malformed",
    );
}

#[test]
fn the_check_before_a_run_does_without_aws_and_sees_another_service() {
    let fits = |shop: &Shop, plan: &kuberefit::Plan| {
        let mut fresh = shop.0.clone();
        fresh.files.retain(|path, _| !path.starts_with("aws/"));
        compare(plan, &fresh.snapshot(), &Settings::default()).map_err(|error| error.code())
    };
    let moving = Shop::edge()
        .with_lb_controller()
        .with_balancer_in("a1 b1")
        .under_kommander(None);
    for (shop, short) in [(failing(), ""), (Shop::edge(), ""), (moving, "a2 b2")] {
        let plan = shop.subnet_plan(short);
        assert_eq!(fits(&shop, &plan), Ok(()));
        assert_eq!(
            fits(&shop.annotated("internal", "true"), &plan),
            Err("plan-stale")
        );
    }
    let plan = failing().subnet_plan("");
    assert_eq!(
        fits(&failing().under_flux("traefik", json!({})), &plan),
        Err("plan-stale")
    );
}

#[test]
fn what_would_change_the_scheme_or_fail_all_the_same_is_blocked() {
    let blocked =
        |shop: Shop, short: &str, code: &str| finding_text(&shop.subnet_plan(short), Blocker, code);
    let made_internal = Shop::edge()
        .with_balancer_in("a1 b1")
        .annotated("internal", "true");
    assert_has(
        &blocked(made_internal, "a9 b9", "unsupported"),
        &["asks for an internal load balancer"],
    );
    let fixed = Shop::edge()
        .with_lb_controller()
        .annotated("eip-allocations", "e1")
        .with_balancer_in("a1");
    let protected = fixed
        .clone()
        .annotated("attributes", "deletion_protection.enabled=true");
    assert_has(
        &blocked(protected, "a2", "unsupported"),
        &["protected from deletion"],
    );
    let inherited =
        fixed.patched(json!({"metadata": {"annotations": {format!("{PREFIX}scheme"): null}}}));
    assert_has(
        &blocked(inherited, "a2", "unsupported"),
        &["the other scheme"],
    );
    assert_has(
        &blocked(
            failing().with_lb_controller().annotated("scheme", "public"),
            "a9",
            "subnet-unusable",
        ),
        &["would fail too"],
    );
    let full = Shop::edge()
        .with_room("a1", 2)
        .annotated("type", "nlb")
        .with_balancer_in("a1 b1");
    assert_has(&blocked(full, "a1 b2", "subnet-unusable"), &["subnet-a1"]);
    let mut unseen = Shop::edge()
        .annotated("subnets", "subnet-f0")
        .with_balancer_in("a1");
    unseen.0.files.remove("aws/balancers.json");
    blocked(unseen, "", "input-missing");
}

#[test]
fn a_spare_zone_has_nodes_and_an_internal_balancer_is_offered_private_subnets() {
    let alone = Shop::edge()
        .with_lb_controller()
        .with_balancer_in("b1")
        .annotated("subnets", "subnet-b1");
    assert_eq!(
        annotation_history(&alone, "b2"),
        ["b1 a1", "a1", "b2 a1", "b2"]
    );
    finding_text(
        &alone.with_room("a1 a2", 0).subnet_plan("b2"),
        Risk,
        "balancer-recreated",
    );
    let untagged = Shop::edge().edit_subnets(|all| {
        for subnet in all {
            subnet["Tags"] = json!([]);
        }
    });
    assert_eq!(
        untagged
            .with_room("b1", 0)
            .annotated("internal", "true")
            .moved_to(""),
        "a9 b9"
    );
}

#[test]
fn a_rollback_puts_back_what_was_set_by_hand_and_waits_for_no_list_that_fails() {
    let rollback_ids = |shop: Shop, short: &str| {
        let plan = shop.subnet_plan(short);
        plan.rollback(ids(&plan))
            .unwrap()
            .iter()
            .map(|step| step.id.clone())
            .collect::<Vec<_>>()
            .join(" ")
    };
    for short in ["a2 b2", "a1 b2"] {
        let by_hand = failing()
            .annotated("subnets", &list("a2 b2"))
            .under_flux("traefik", json!({}));
        assert_has(
            &rollback_ids(by_hand, short),
            &["reconcile-again await-subnets-dropped restore-subnets"],
        );
    }
    assert_eq!(
        rollback_ids(
            failing()
                .with_balancer_in("a1")
                .annotated("subnets", &list("a1 b1")),
            ""
        ),
        "undo-annotate"
    );
}
