//! What `PinWorkload` and `EditTolerations` derive and predict. The live tests compare the
//! predictions with the real scheduler and controllers.

use kuberefit::{Intent, Plan, Severity};
use serde_json::{Value, json};

use crate::cluster::*;
use crate::shop::*;

const MASTER: &str = "node-role.kubernetes.io/master";

/// Replaces the control plane `cp` with these nodes. The workers stay.
fn with_control_planes(shop: Shop, nodes: impl IntoIterator<Item = Value>) -> Shop {
    let mut cluster = shop.0;
    cluster
        .objects
        .retain(|object| object["metadata"]["name"] != "cp");
    cluster.objects.extend(nodes);
    Shop(cluster)
}

fn terms(shop: &Shop) -> &Value {
    &shop.pod_spec()["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]
}

fn with_terms(terms: Value) -> Shop {
    Shop::new().with_pod_spec(
        json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}),
    )
}

#[test]
fn the_selector_and_tolerations_are_those_of_the_clusters_own_nodes() {
    let exists =
        |key: &str, effect: &str| json!({"key": key, "operator": "Exists", "effect": effect});
    let critical = json!({"key": "CriticalAddonsOnly", "operator": "Equal", "value": "true", "effect": "NoExecute"});
    let microk8s = json!({"node.kubernetes.io/microk8s-controlplane": "microk8s-controlplane"});
    for (labels, taints, selector, tolerations) in [
        (
            json!({MASTER: ""}),
            format!("{MASTER}=true:NoSchedule"),
            json!({MASTER: ""}),
            json!([exists(MASTER, "NoSchedule")]),
        ),
        (
            json!({MASTER: "", ROLE: ""}),
            format!("{MASTER}:NoSchedule"),
            json!({ROLE: ""}),
            json!([exists(MASTER, "NoSchedule")]),
        ),
        (
            json!({ROLE: "true"}),
            "CriticalAddonsOnly=true:NoExecute".into(),
            json!({ROLE: "true"}),
            json!([critical]),
        ),
        (
            microk8s.clone(),
            "soft:PreferNoSchedule".into(),
            microk8s,
            Value::Null,
        ),
    ] {
        let after =
            with_control_planes(Shop::new(), [node("cp", labels, &taints)]).after(TO_CONTROL_PLANE);
        assert_eq!(&after.pod_spec()["nodeSelector"], &selector);
        assert_eq!(&after.pod_spec()["tolerations"], &tolerations);
    }
    assert_eq!(
        Shop::dns().after("role: Master").pod_spec()["tolerations"],
        Shop::dns().pod_spec()["tolerations"]
    );
}

#[test]
fn a_taint_that_sets_one_node_apart_or_says_that_it_is_unwell_is_not_tolerated() {
    let nodes = [
        node(
            "cp",
            json!({ROLE: ""}),
            "repair:NoSchedule all=a:NoSchedule",
        ),
        node("cp2", json!({ROLE: "true"}), "all=b:NoSchedule"),
    ];
    let after = with_control_planes(Shop::new(), nodes).after(TO_CONTROL_PLANE);
    assert_eq!(
        after.pod_spec()["tolerations"],
        json!([{"key": "all", "operator": "Exists", "effect": "NoSchedule"}])
    );
    assert_eq!(
        terms(&after),
        &json!([{"matchExpressions": [{"key": ROLE, "operator": "Exists"}]}])
    );
    assert!(
        Shop::new()
            .after(&format!("selector: {HOST} in (cp, w1)"))
            .pod_spec()["tolerations"]
            .is_null()
    );

    let unwell = with_control_planes(
        Shop::new(),
        [node(
            "cp",
            json!({ROLE: ""}),
            "node.kubernetes.io/disk-pressure:NoSchedule",
        )],
    );
    let refusal = finding_text(
        &unwell.plan(TO_CONTROL_PLANE),
        Severity::Blocker,
        "no-eligible-node",
    );
    assert_has(
        &refusal,
        &[
            "Node cp: untolerated taint node.kubernetes.io/disk-pressure",
            "Node w1: lacks the label",
        ],
    );
}

#[test]
fn an_affinity_is_only_ever_narrowed() {
    let existing = json!({"key": "zone", "operator": "DoesNotExist"});
    let ours = json!({"key": "disk", "operator": "NotIn", "values": ["hdd"]});
    let ssd = json!({"key": "disk", "operator": "In", "values": ["ssd"]});
    let named = json!([{"key": "metadata.name", "operator": "In", "values": ["w2"]}]);
    let shop = with_terms(
        json!([{"matchExpressions": [existing]}, {}, {"matchFields": named}, {"matchExpressions": [ssd]}]),
    );
    assert_eq!(
        terms(&shop.after("selector: disk!=hdd")),
        &json!([{"matchExpressions": [existing, ours]}, {}, {"matchFields": named, "matchExpressions": [ours]}, {"matchExpressions": [ssd]}])
    );
    assert!(
        with_terms(json!([{"matchExpressions": [ssd]}]))
            .plan("selector: disk=ssd")
            .is_empty()
    );
    assert_has(
        &finding_text(
            &with_terms(json!([{}])).plan("selector: disk"),
            Severity::Blocker,
            "no-eligible-node",
        ),
        &["node affinity"],
    );
    assert_eq!(
        terms(&Shop::new().after("role: worker")),
        &json!([{"matchExpressions": [{"key": ROLE, "operator": "DoesNotExist"}]}])
    );
}

#[test]
fn two_conditions_on_one_key_both_hold_once_its_old_entry_has_gone() {
    let after = Shop::new()
        .with_pod_spec(json!({"nodeSelector": {"disk": "hdd"}}))
        .after("selector: disk,disk!=hdd");
    assert_eq!(
        terms(&after)[0]["matchExpressions"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
}

#[test]
fn an_edit_that_was_copied_from_a_tutorial_is_put_right() {
    let toleration =
        json!({"key": MASTER, "operator": "Equal", "value": "true", "effect": "NoSchedule"});
    let shop = Shop::new().with_pod_spec(
        json!({"nodeSelector": {MASTER: "", ROLE: "true"}, "tolerations": [toleration]}),
    );
    assert_has(
        &finding_text(
            &shop.plan(TO_CONTROL_PLANE),
            Severity::Note,
            "selector-replaced",
        ),
        &[MASTER, "was \"true\""],
    );
    let after = shop.after(TO_CONTROL_PLANE);
    assert_eq!(&after.pod_spec()["nodeSelector"], &json!({ROLE: ""}));
    assert_eq!(&after.pod_spec()["tolerations"][0], &toleration);
}

#[test]
fn the_review_has_a_table_of_nodes_and_says_what_the_change_survives() {
    let plan = Plan::from_json(Shop::new().plan(TO_CONTROL_PLANE).to_json()).unwrap();
    assert!(plan.findings().is_empty());
    assert_has(
        &plan.to_markdown(),
        &[
            &format!(
                "| cp | 0 | no: untolerated taint {ROLE}:NoSchedule | yes |\n| w1 and w2 | 2 | yes | no: lacks the label {ROLE}= |"
            ),
            "## What the change survives",
            "## What can undo the change",
        ],
    );
    assert_has(
        &plan.to_string(),
        &[
            "Nodes       Pods now   Before",
            &format!("The pods now tolerate {ROLE}:NoSchedule."),
        ],
    );
}

#[test]
fn a_rollout_is_played_through() {
    let pace = |pace: Value| json!({"rollingUpdate": pace});
    let apart = json!({"spec": {"affinity": apart()}});
    let hungry = json!({"spec": {"initContainers": [{"resources": {"limits": {"cpu": "1.5"}}}]}});
    let spread = json!({"topologyKey": HOST, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"app": "it"}}});
    let port = json!({"spec": {"hostNetwork": true, "initContainers": [{"restartPolicy": "Always", "ports": [{"containerPort": 53}]}]}});
    // Each case has the workload's kind and spec, its pods' nodes, and the expected finding's code.
    let cases: [(&str, Value, &[&str], &str); 13] = [
        ("Deployment", json!({}), &["w2"], ""),
        (
            "Deployment",
            json!({"strategy": pace(json!({"maxUnavailable": 1}))}),
            &["w2"],
            "rollout-outage",
        ),
        (
            "Deployment",
            json!({"replicas": 2, "strategy": pace(json!({"maxUnavailable": 1}))}),
            &["w2", "w2"],
            "",
        ),
        (
            "Deployment",
            json!({"replicas": 2, "strategy": {"type": "Recreate"}}),
            &["w2", "w2"],
            "rollout-outage",
        ),
        (
            "Deployment",
            json!({"replicas": 2, "template": apart}),
            &["w1", "w2"],
            "replicas-pending",
        ),
        (
            "Deployment",
            json!({"template": apart}),
            &["w1"],
            "rollout-stuck",
        ),
        (
            "Deployment",
            json!({"template": hungry}),
            &["w1"],
            "rollout-stuck",
        ),
        (
            "Deployment",
            json!({"replicas": 2, "template": {"spec": {"topologySpreadConstraints": [spread]}}}),
            &["w1", "w2"],
            "",
        ),
        (
            "Deployment",
            json!({"paused": true}),
            &["w2"],
            "rollout-manual",
        ),
        ("StatefulSet", json!({}), &["w2"], "rollout-outage"),
        (
            "StatefulSet",
            json!({"replicas": 2, "updateStrategy": pace(json!({"partition": 1}))}),
            &["w2", "w2"],
            "rollout-manual",
        ),
        (
            "DaemonSet",
            json!({"updateStrategy": pace(json!({"maxSurge": 1, "maxUnavailable": 0}))}),
            &["w1"],
            "",
        ),
        (
            "DaemonSet",
            json!({"template": port, "updateStrategy": pace(json!({"maxSurge": 1, "maxUnavailable": 0}))}),
            &["w1"],
            "rollout-stuck",
        ),
    ];
    for (kind, spec, nodes, expected) in cases {
        let plan = Shop::of(kind, "shop/web", spec.clone(), nodes).plan("selector: disk=ssd");
        assert_eq!(codes(&plan).join(" "), expected, "{kind} {spec}");
        let can_finish =
            !["replicas-pending", "rollout-stuck"].contains(&expected) && spec["paused"].is_null();
        assert_eq!(
            ids(&plan).contains(&"await-rollout"),
            can_finish,
            "{kind} {spec}"
        );
    }
}

#[test]
fn the_nodes_that_lose_a_daemon_are_named_whatever_the_strategy() {
    let set = Shop::of(
        "DaemonSet",
        "shop/web",
        json!({"updateStrategy": {"type": "OnDelete"}}),
        &["w1", "w2"],
    );
    assert_has(
        &finding_text(
            &set.plan("selector: disk=ssd"),
            Severity::Risk,
            "daemons-removed",
        ),
        &["[Node w2: lacks"],
    );
    finding_text(
        &set.plan(TO_CONTROL_PLANE),
        Severity::Risk,
        "rollout-outage",
    );
}

#[test]
fn a_toleration_for_a_time_does_not_do_for_a_pin() {
    let shop = with_control_planes(
        Shop::new(),
        [node("cp", json!({ROLE: ""}), "own:NoExecute")],
    )
    .after("add: own:NoExecute for 60s");
    assert_eq!(
        shop.after(TO_CONTROL_PLANE).pod_spec()["tolerations"][0],
        json!({"key": "own", "operator": "Exists", "effect": "NoExecute"})
    );
}

fn with_volume(shop: Shop, claim: &str, node: Option<&str>) -> Shop {
    let terms = node.map(|node| json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": HOST, "operator": "In", "values": [node]}]}]}}));
    let bound = json!({"spec": {"volumeName": claim, "accessModes": ["ReadWriteOnce"]}});
    shop.with(object(
        "v1",
        "PersistentVolumeClaim",
        &format!("shop/{claim}"),
        bound,
    ))
    .with(object(
        "v1",
        "PersistentVolume",
        claim,
        json!({"spec": {"nodeAffinity": terms}}),
    ))
}

fn database() -> Shop {
    let set = Shop::of(
        "StatefulSet",
        "shop/db",
        json!({"replicas": 2, "volumeClaimTemplates": [{"metadata": {"name": "data"}}]}),
        &["w1", "w2"],
    );
    with_volume(
        with_volume(set, "data-db-0", Some("w1")),
        "data-db-1",
        Some("w2"),
    )
}

#[test]
fn volumes_hold_pods_back() {
    let finding = finding_text(
        &database().plan("selector: disk=ssd"),
        Severity::Risk,
        "replicas-pending",
    );
    assert_has(
        &finding,
        &[
            "Only 1 of the 2 pods",
            "Node w1: the volume of PersistentVolumeClaim data-db-1 is restricted to certain nodes",
        ],
    );
    let mounts = json!({"template": {"spec": {"volumes": [{"persistentVolumeClaim": {"claimName": "disk"}}]}}});
    let lone = with_volume(
        Shop::of("Deployment", "shop/web", mounts, &["w2"]),
        "disk",
        None,
    );
    assert_has(
        &finding_text(
            &lone.plan("selector: disk=ssd"),
            Severity::Risk,
            "rollout-stuck",
        ),
        &["the volume of PersistentVolumeClaim disk is attached to another node"],
    );
}

#[test]
fn a_taint_names_the_workloads_that_lose_their_last_node() {
    let taint = |shop: &Shop, nodes: &str| {
        shop.0.plan_for(
            &format!("kind: EditTaints\nnodes: {nodes}\ntaints: x:NoSchedule")
                .parse()
                .unwrap(),
        )
    };
    assert!(taint(&Shop::new(), "w1").findings().is_empty());
    assert_has(
        &finding_text(
            &taint(&Shop::new(), "w1, w2"),
            Severity::Risk,
            "last-node-lost",
        ),
        &["Deployment shop/web: untolerated taint x:NoSchedule on w1"],
    );
    assert_has(
        &finding_text(&taint(&database(), "w2"), Severity::Risk, "last-node-lost"),
        &["StatefulSet shop/db"],
    );
    assert!(
        taint(&Shop::new().after("add: x"), "w1, w2")
            .findings()
            .is_empty()
    );
    assert!(
        taint(
            &Shop::new().with_pod_spec(json!({"nodeSelector": {"had": "none"}})),
            "w1, w2"
        )
        .findings()
        .is_empty()
    );
}

#[test]
fn removing_the_toleration_that_a_pin_needs_is_blocked() {
    let pinned = Shop::new().after(TO_CONTROL_PLANE);
    finding_text(
        &pinned.plan(&format!("remove: {ROLE}")),
        Severity::Blocker,
        "no-eligible-node",
    );
    assert!(
        Shop::new()
            .after("add: [a=on, b]")
            .after("remove: a, b")
            .pod_spec()
            .get("tolerations")
            .is_none()
    );
}

#[test]
fn what_is_not_there_is_named() {
    let plan = |workload: &str| {
        Shop::new().0.plan_for(
            &format!("kind: PinWorkload\nworkload: {workload}\nrole: worker")
                .parse()
                .unwrap(),
        )
    };
    for typed in [
        "shop/deploy/webb",
        "shop/sts/web",
        "default/Deployment.apps/web",
    ] {
        assert_has(
            &finding_text(&plan(typed), Severity::Blocker, "no-such-workload"),
            &["Did you mean shop/deployment/web?"],
        );
    }
    assert_has(
        &finding_text(
            &Shop::new().plan("role: infra"),
            Severity::Blocker,
            "no-eligible-node",
        ),
        &["The roles are control-plane."],
    );
    let mut blind = Shop(Shop::new().0.without("Pod"));
    blind.0.files.remove("cluster/pods.yaml");
    assert_has(
        &finding_text(&blind.plan("add: x"), Severity::Risk, "not-checked"),
        &["kubectl get pods"],
    );
    finding_text(
        &Shop(blind.0.without("Node")).plan("add: x"),
        Severity::Blocker,
        "input-missing",
    );
}

#[test]
fn a_malformed_intent_is_named_with_its_line() {
    for (fields, line, words) in [
        (
            "PinWorkload\nworkload: deployment/web\nrole: a",
            2,
            "NAMESPACE/KIND/NAME",
        ),
        (
            "PinWorkload\nworkload: a/pod/b\nrole: a",
            2,
            "NAMESPACE/KIND/NAME",
        ),
        (
            "PinWorkload\nworkload: a/ds/..\nrole: a",
            2,
            "NAMESPACE/KIND/NAME",
        ),
        (
            "PinWorkload\nworkload: a/ds/b\nrole: a\nselector: b",
            4,
            "either",
        ),
        ("PinWorkload\nworkload: a/ds/b\nrole: a/b", 3, "one word"),
        (
            "PinWorkload\nworkload: a/ds/b\nrole: a\nenforce: 1",
            4,
            "true or false",
        ),
        (
            "PinWorkload\nworkload: a/ds/b\nrole: a\npatchDirectory: /etc/../root",
            4,
            "absolute path",
        ),
        (
            "PinWorkload\nworkload: a/ds/b\nrole: a\nvaluesPath: a..b",
            4,
            "keys with dots",
        ),
        (
            "EditTolerations\nworkload: a/ds/b",
            1,
            "`add`, `remove` or both",
        ),
        (
            "EditTolerations\nworkload: a/ds/b\nadd: a\nremove:\n- b\n- c:Never",
            6,
            "\"c:Never\" is not a toleration",
        ),
    ] {
        let error = format!("kind: {fields}").parse::<Intent>().unwrap_err();
        assert_eq!(error.line(), Some(line), "{error}");
        assert_has(&error.to_string(), &[words]);
    }
}

#[test]
fn enforcing_takes_a_server_that_has_the_policy_and_no_daemon_set() {
    let serving = |version: &str, api: &str| {
        let header = format!(
            "format: 1\nserverVersion: {version}\napis: [v1, apps/v1, admissionregistration.k8s.io/{api}]"
        );
        Shop::new()
            .with_file("snapshot.yaml", &header)
            .plan("role: control-plane\nenforce: true")
    };
    for (version, api) in [
        ("v1.33.1", "v1alpha1"),
        ("v1.34.0", "v1beta1"),
        ("v1.37.2", "v1"),
    ] {
        assert_has(
            &serving(version, api).to_string(),
            &[
                &format!("+ apiVersion: admissionregistration.k8s.io/{api}\n"),
                "failurePolicy: Ignore",
            ],
        );
    }
    for (version, api) in [
        ("v1.33.1", "v1beta1"),
        ("v1.35.0", "v1"),
        ("v1.30.0", "v1alpha1"),
    ] {
        assert_has(
            &finding_text(&serving(version, api), Severity::Blocker, "cannot-enforce"),
            &["--feature-gates"],
        );
    }
    let daemons =
        Shop::of("DaemonSet", "shop/web", json!({}), &[]).plan("role: worker\nenforce: true");
    assert_has(
        &finding_text(&daemons, Severity::Blocker, "cannot-enforce"),
        &["DaemonSet"],
    );
}

#[test]
fn what_a_node_says_stays_a_string_in_the_policy() {
    // This text would break out of a string in the policy's CEL expression if it were not escaped.
    let odd = "\"}]+[$(x)\\\n'";
    let mut cp = node("cp", json!({ROLE: odd}), "");
    cp["spec"]["taints"] = json!([{"key": odd, "value": odd, "effect": "NoSchedule"}]);
    let header =
        "format: 1\nserverVersion: v1.36.0\napis: [v1, apps/v1, admissionregistration.k8s.io/v1]";
    let shop = with_control_planes(Shop::new(), [cp]).with_file("snapshot.yaml", header);
    let stored: Value = shop
        .plan("role: control-plane\nenforce: true")
        .to_json()
        .parse()
        .unwrap();
    let (_, step) = crate::jobs::stored_steps(&stored)
        .into_iter()
        .find(|(_, step)| step["id"] == "create-policy")
        .unwrap();
    let mutations = step["action"]["manifest"]["spec"]["mutations"]
        .as_array()
        .unwrap();
    let texts = mutations
        .iter()
        .map(|mutation| mutation["jsonPatch"]["expression"].as_str().unwrap());
    let additions: Vec<&str> = texts.filter(|text| text.contains("op: \"add\"")).collect();
    assert_eq!(additions.len(), 2);
    for text in additions {
        let rest = text.replace(r#""\"}]+[$(x)\\\n'""#, "");
        assert!(rest != text && !rest.contains("$(x)"), "{text}");
    }
}
