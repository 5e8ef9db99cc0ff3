//! What a program can read from a plan, and risks that are accepted for single objects.

use kuberefit::{Intent, Moved, Plan, Snapshot};
use serde_json::json;

use crate::cluster::*;
use crate::jobs;
use crate::site::*;

fn with_policies(names: &[&str]) -> Cluster {
    let mut cluster = KUBEADM.cluster();
    for name in names {
        let spec = json!({"spec": {"ingress": [{"from": [{"ipBlock": {"cidr": OLD}}]}]}});
        cluster = cluster.with(object(
            "networking.k8s.io/v1",
            "NetworkPolicy",
            &format!("shop/{name}"),
            spec,
        ));
    }
    cluster
}

fn is_open(plan: &Plan, code: &str) -> bool {
    plan.open_risks().any(|risk| risk.code == code)
}

#[test]
fn a_risk_is_accepted_only_if_each_of_its_objects_is() {
    for entry in [
        "{code: old-range-mentioned, object: NetworkPolicy shop/db}",
        "'Old-Range-Mentioned:  networkpolicy  shop/db'",
    ] {
        let intent = format!("pods: {NEW}\naccept: [network-outage, {entry}]");
        let plan = with_policies(&["db"]).plan_to(&intent);
        assert!(
            !is_open(&plan, "old-range-mentioned") && !codes(&plan).contains(&"not-a-risk"),
            "{plan}"
        );
        assert_eq!(Plan::from_json(plan.to_json()).unwrap(), plan);
        assert!(is_open(
            &with_policies(&["db", "web"]).plan_to(&intent),
            "old-range-mentioned"
        ));
    }
    let error = "{kind: JoinNode, name: a, accept: [{code: host-reset, node: a}]}"
        .parse::<Intent>()
        .unwrap_err()
        .to_string();
    assert_has(&error, &["`code` and an `object`"]);
}

#[test]
fn a_place_names_its_object_and_field_and_a_snapshot_finds_its_file() {
    let plan = with_policies(&["db"]).plan_to(&format!("pods: {NEW}"));
    let risk = plan
        .open_risks()
        .find(|risk| risk.code == "old-range-mentioned")
        .unwrap();
    let place = &risk.places[0];
    assert_eq!(
        (
            place.kind.as_deref(),
            place.namespace.as_deref(),
            place.name.as_deref()
        ),
        (Some("NetworkPolicy"), Some("shop"), Some("db"))
    );
    assert_eq!(
        place.field.as_deref(),
        Some("spec.ingress[0].from[0].ipBlock.cidr")
    );

    let policy = |name| {
        format!(
            "apiVersion: networking.k8s.io/v1\nkind: NetworkPolicy\nmetadata: {{name: {name}, namespace: shop}}\n"
        )
    };
    let snapshot = Snapshot::from_files([(
        "cluster/policies.yaml",
        policy("a") + "---\n" + &policy("db"),
    )])
    .unwrap();
    let located = snapshot.locate(place);
    assert_eq!(
        (located.file.as_deref(), located.line),
        (Some("cluster/policies.yaml"), Some(5))
    );
    assert_eq!(&Snapshot::default().locate(place), place);
}

#[test]
fn the_moves_have_the_old_and_the_new_ranges() {
    let moves_of = |intent: &str| {
        let moves = KUBEADM.cluster().plan_to(intent).moves().into_iter();
        Vec::from_iter(
            moves.map(|change| (change.what, format!("{:?} {}", change.old, change.new))),
        )
    };
    assert_eq!(
        moves_of("pods: 10.2.0.0/16\nservices: 10.96.0.0/20"),
        [
            (Moved::Pods, "[10.1.0.0/16] 10.2.0.0/16".to_owned()),
            (Moved::Services, "[10.152.183.0/24] 10.96.0.0/20".to_owned())
        ]
    );
    assert_eq!(
        moves_of("pods: 10.0.0.0/15")[0].1,
        "[10.1.0.0/16] 10.0.0.0/15"
    );
    assert_eq!(moves_of("pods: 10.1.0.0/16")[0].1, "[] 10.1.0.0/16");
}

#[test]
fn each_step_of_every_job_has_its_stored_action_and_the_node_in_its_id() {
    for (cluster, intent) in jobs::jobs() {
        let plan = cluster.plan_for(&intent);
        let details = plan.step_details();
        assert_eq!(details.len(), plan.steps().count());
        for (step, details) in plan.steps().zip(&details) {
            assert_eq!(json!(step)["action"]["type"], details.action);
            if let Some((_, node)) = step.id.rsplit_once('@') {
                assert_eq!(details.node.as_deref(), Some(node), "{}", step.id);
                assert!(!node.contains('/'), "{}", step.id);
            }
        }
        let seconds: u64 = details.iter().map(|step| step.estimated_seconds).sum();
        let lanes = plan
            .steps()
            .filter_map(|step| Some(json!(step)["batch"]["lane"].as_str()?.to_owned()));
        if std::collections::BTreeSet::from_iter(lanes).len() > 1 {
            assert!(plan.estimated_duration().as_secs() < seconds);
        } else {
            assert_eq!(plan.estimated_duration().as_secs(), seconds);
        }
        assert_eq!(
            plan.rollback_details().len(),
            json!(plan)["rollback"].as_array().unwrap().len()
        );
    }
}

#[test]
fn a_plan_can_be_applied_only_without_blockers_and_open_risks_and_with_a_cluster() {
    let accepted = format!("pods: {NEW}\naccept: network-outage");
    assert!(KUBEADM.cluster().plan_to(&accepted).can_apply());
    assert!(
        !KUBEADM
            .cluster()
            .plan_to(&format!("pods: {NEW}"))
            .can_apply()
    );
    assert!(!KUBEADM.cluster().plan_to("pods: 127.0.0.0/16").can_apply());
    let nameless = KUBEADM.cluster().without("Namespace").plan_for(
        &"{kind: EditTaints, nodes: a, taints: a:PreferNoSchedule}"
            .parse()
            .unwrap(),
    );
    assert_eq!(
        nameless.check_can_apply().unwrap_err().code(),
        "wrong-cluster"
    );
}

#[test]
fn the_rules_cover_the_steps_the_lease_and_the_capture() {
    let cluster = KUBEADM.cluster();
    let rules = cluster
        .plan_to(&format!("pods: {NEW}"))
        .rbac_rules(&cluster.snapshot())
        .unwrap();
    let verbs = |group: &str, resource: &str| {
        let rule = rules
            .iter()
            .find(|rule| rule.api_groups == [group] && rule.resources == [resource]);
        rule.unwrap_or_else(|| panic!("{resource} is not in {rules:?}"))
            .verbs
            .join(" ")
    };
    assert_eq!(verbs("", "pods/eviction"), "create");
    assert_eq!(
        verbs("coordination.k8s.io", "leases"),
        "create delete get patch watch"
    );
    assert_eq!(verbs("networking.k8s.io", "networkpolicies"), "list");
}

#[test]
fn the_short_markdown_fits_a_comment_however_much_was_found() {
    let mut stored = json!(KUBEADM.cluster().plan_to(&format!("pods: {NEW}")));
    let short = Plan::from_json(stored.to_string())
        .unwrap()
        .to_short_markdown();
    assert_has(
        &short,
        &[
            "### Move the pods",
            "<details open>",
            "`network-outage`",
            "</details>",
        ],
    );
    assert!(!short.contains("Phase 1"));

    let places = vec![json!({"object": format!("Pod a/{}", "b".repeat(250))}); 500];
    let finding = json!({"code": "empty-dir", "severity": "risk", "message": "m", "remedy": "r", "places": places});
    stored["findings"] = vec![finding; 40].into();
    let short = Plan::from_json(stored.to_string())
        .unwrap()
        .to_short_markdown();
    assert!((50_000..=60_000).contains(&short.len()), "{}", short.len());
    assert!(short.ends_with(" more.\n\n</details>\n"));
}
