//! Plans for `EditTaints`. The live tests compare its syntax with kubectl's.

use kuberefit::{EditTaints, Intent, Plan, Severity};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::{Value, json};

use crate::cluster::*;

fn on_a(taints: &str) -> Intent {
    EditTaints::on(["a"], taints.split(' ')).into()
}

fn tainted(taints: Value) -> Cluster {
    let mut cluster = Cluster::stock();
    cluster.get("Node", "a")["spec"] = if taints == json!([]) {
        json!({})
    } else {
        json!({"taints": taints})
    };
    cluster
}

#[test]
fn taints_are_added_before_any_is_removed_and_a_new_value_is_noted() {
    let cluster = tainted(
        json!([{"key": "old", "effect": "NoSchedule"}, {"key": "gpu", "value": "1", "effect": "NoSchedule"}]),
    );
    let intent = on_a("old- absent- gpu=on:NoSchedule");
    let plan = cluster.plan_for(&intent);
    assert_eq!(
        ids(&plan),
        ["taint-gpu:NoSchedule@a", "untaint-old:NoSchedule@a"]
    );
    assert_has(
        &finding_text(&plan, Severity::Note, "taint-replaced"),
        &["Node a: gpu=1:NoSchedule"],
    );
    assert_has(
        &plan.to_string(),
        &[
            "The taint gpu=on:NoSchedule is added to a.",
            r#"- {"key":"old","effect":"NoSchedule"}"#,
        ],
    );
    assert_eq!(
        cluster.after(&intent).get("Node", "a")["spec"]["taints"],
        json!([{"key": "gpu", "value": "on", "effect": "NoSchedule"}])
    );
}

#[test]
fn nodes_that_are_not_there_block_the_plan() {
    let plan = |fields: &str| {
        Cluster::stock().plan_for(
            &format!("kind: EditTaints\ntaints: x-\n{fields}")
                .parse()
                .unwrap(),
        )
    };
    assert_has(
        &finding_text(&plan("nodes: A, bb"), Severity::Blocker, "no-such-node"),
        &["called bb.", "Did you mean b?"],
    );
    assert_has(
        &finding_text(
            &plan("selector: disk=ssd"),
            Severity::Blocker,
            "no-such-node",
        ),
        &["disk=ssd"],
    );
    let unknown = Cluster::stock().without("Node").plan_for(&on_a("x-"));
    assert_has(
        &finding_text(&unknown, Severity::Blocker, "input-missing"),
        &["kubectl get nodes"],
    );
}

#[test]
fn a_no_execute_taint_names_the_pods_that_it_evicts() {
    let mut cluster = tainted(json!([]));
    for (name, node, tolerations) in [
        ("none", "a", json!(null)),
        ("other-value", "a", json!([{"key": "k", "value": "2"}])),
        (
            "other-effect",
            "a",
            json!([{"operator": "Exists", "effect": "NoSchedule"}]),
        ),
        (
            "for-a-while",
            "a",
            json!([{"key": "k", "operator": "Exists", "tolerationSeconds": 60}, {"operator": "Exists"}]),
        ),
        (
            "stays-equal",
            "a",
            json!([{"key": "k", "operator": "Equal", "value": "1", "effect": "NoExecute"}]),
        ),
        ("stays-all", "a", json!([{"operator": "Exists"}])),
        ("stays-elsewhere", "b", json!([])),
    ] {
        let mut pod = pod(&format!("shop/{name}"), "10.1.0.9", None);
        pod["spec"] = json!({"nodeName": node, "tolerations": tolerations});
        cluster.objects.push(pod);
    }
    let finding = finding_text(
        &cluster.plan_for(&on_a("k=1:NoExecute")),
        Severity::Risk,
        "taint-evicts",
    );
    assert_has(
        &finding,
        &[
            "shop/none: evicted by k=1:NoExecute, and no controller recreates it",
            "other-value",
            "other-effect",
            "for-a-while",
        ],
    );
    assert!(!finding.contains("stays-"));
    assert!(
        cluster
            .plan_for(&on_a("k=1:NoSchedule"))
            .findings()
            .is_empty()
    );

    cluster.files.remove("cluster/pods.yaml");
    finding_text(
        &cluster.without("Pod").plan_for(&on_a("k:NoExecute")),
        Severity::Risk,
        "not-checked",
    );
}

#[test]
fn a_taint_that_kubernetes_manages_is_a_risk() {
    let cordoned =
        tainted(json!([{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}]));
    finding_text(
        &cordoned.plan_for(&on_a("node.kubernetes.io/unschedulable-")),
        Severity::Risk,
        "taint-managed",
    );
    assert!(
        cordoned
            .plan_for(&on_a("node.kubernetes.io/out-of-service:NoSchedule"))
            .findings()
            .is_empty()
    );
}

#[test]
fn a_malformed_intent_is_named_with_its_line() {
    for (fields, line, words) in [
        (
            "nodes: a\ntaints:\n- a:NoSchedule\n- dedicated=db",
            5,
            "\"dedicated=db\" is not a taint",
        ),
        (
            "nodes: a\ntaints: [a=b:noschedule]",
            3,
            "did you mean NoSchedule?",
        ),
        (
            "nodes: a\ntaints: ['bad key:NoSchedule']",
            3,
            "a key must be",
        ),
        ("nodes: a\ntaints: a-, a:NoExecute", 3, "keep one"),
        ("nodes: a\ntaints: []", 3, "1 to 1000 taints"),
        ("nodes: a\nselector: b\ntaints: a-", 3, "either"),
        ("taints: a-", 1, "either"),
        ("selector: 'a in b'\ntaints: a-", 2, "not a label selector"),
        ("selector: 'a=b,'\ntaints: a-", 2, "not a label selector"),
        ("selector: {a: b}\ntaints: a-", 2, "a single string"),
    ] {
        let error = format!("kind: EditTaints\n{fields}")
            .parse::<Intent>()
            .unwrap_err();
        assert_eq!(error.line(), Some(line), "{error}");
        assert_has(&error.to_string(), &[words]);
    }
}

/// Generates the taints that the node has before the plan.
fn present() -> impl Strategy<Value = Vec<Value>> {
    let all = [
        ("x", "NoSchedule"),
        ("x", "NoExecute"),
        ("y", "NoSchedule"),
        ("z", "PreferNoSchedule"),
        ("kept", "NoExecute"),
    ];
    let all = all
        .map(|(key, effect)| json!({"key": key, "value": "1", "effect": effect, "timeAdded": "2026-01-01T00:00:00Z"}));
    subsequence(all.to_vec(), 0..=5).prop_shuffle()
}

/// Generates one edit in kubectl's syntax for each of the keys `x`, `y` and `z`.
fn edits() -> impl Strategy<Value = Vec<String>> {
    let edit = |key: &'static str| {
        select(
            &[
                "-",
                ":NoSchedule-",
                "=1:NoSchedule",
                "=2:NoSchedule",
                ":NoExecute",
            ][..],
        )
        .prop_map(move |rest| format!("{key}{rest}"))
    };
    ["x", "y", "z"].map(edit).prop_map(Vec::from).prop_shuffle()
}

proptest! {
    #![proptest_config(crate::seeded(128))]

    #[test]
    fn the_laws_hold(present in present(), edits in edits()) {
        let start = tainted(json!(present));
        let intent = on_a(&edits.join(" "));
        let plan = Plan::from_json(start.plan_for(&intent).to_json())?;
        let objects = Cluster::of(&start.snapshot()).objects;
        let mut end = start.after(&intent);
        let steps = ids(&plan);
        let mut state = start.snapshot();
        for (done, step) in plan.steps().enumerate() {
            step.simulate(&mut state)?;
            prop_assert_eq!(&Cluster::of(&state).after(&intent).objects, &end.objects);
            let mut back = state.clone();
            for undo_step in plan.rollback(steps[..=done].iter().copied())? {
                undo_step.simulate(&mut back)?;
            }
            prop_assert_eq!(&Cluster::of(&back).objects, &objects);
        }

        let is_named = |taint: &Value| {
            // Each key is one letter, so an edit such as `x-` removes the key with every effect.
            let Some(edit) = edits.iter().find(|edit| edit[..1] == taint["key"]) else {
                return false;
            };
            let names_every_effect = edit.len() == 2;
            names_every_effect || edit.contains(taint["effect"].as_str().unwrap())
        };
        let left = end.get("Node", "a")["spec"]["taints"].as_array().cloned().unwrap_or_default();
        let (named, others): (Vec<Value>, Vec<Value>) = left.into_iter().partition(is_named);
        prop_assert_eq!(others, Vec::from_iter(present.into_iter().filter(|taint| !is_named(taint))));
        prop_assert_eq!(named.len(), edits.iter().filter(|edit| !edit.ends_with('-')).count());
    }
}
