//! An edit to a stored plan is refused, shows in the review, or cannot make a step write elsewhere.
//!
//! The review is the plan printed as text or Markdown, which a person reads before applying it.

use std::collections::BTreeSet;

use kuberefit::Plan;
use serde_json::{Value, json};

use crate::jobs::*;

/// The fields that the review may leave out. Each is named in full, so a new one is not exempt.
const UNSHOWN: &[&str] = &[
    // These say when a step acts, waits or refuses.
    "annotate.target.uid",
    "delete.target.createdBy",
    "delete.target.uid",
    "deleteVolume.target.uid",
    "editFile.edit.setting.flag.commentedOut",
    "editFile.edit.setting.flag.name",
    "setEntry.key",
    "setEntry.target.uid",
    "setField.target.createdBy",
    "setField.target.uid",
    "setFields.target.createdBy",
    "setFields.target.uid",
    // These are for the record, or for a simulation.
    "host.task.join.join.machineId",
    "host.task.join.join.version",
    "host.task.microk8sJoin.machineId",
    "host.task.microk8sJoin.name",
    "host.task.microk8sJoin.version",
    "readdress.endpoints",
    "readdress.saved",
    "rewire.moves.new",
    "rewire.moves.old",
    "upkeep.chore.uncertify.issuer.kubeadm.advertised",
    "upkeep.chore.uncertify.issuer.kubeadm.settings",
    // These give a position within a list, chain or file that the review shows. `newParents` can
    // only remove parents that are empty.
    "editFields.edits.fields.newParents",
    "editFile.edit.splices.place",
    "setEntry.position",
    "setFields.edits.fields.newParents",
    "setForwardRules.after.position",
    "setForwardRules.before.position",
    // These can only exclude some of the items that the review shows.
    "deleteInRange.ranges.new",
    "recreatePods.ranges.new",
    "upkeep.chore.prune.new",
    "upkeep.chore.shed.ranges.new",
    // `tryJoin` only runs kubeadm's preflight checks, and does not join the host.
    "host.task.tryJoin.isMember",
    "host.task.tryJoin.join.caHashes",
    "host.task.tryJoin.join.controlPlane.advertised",
    "host.task.tryJoin.join.controlPlane.etcd.client.caFile",
    "host.task.tryJoin.join.controlPlane.etcd.client.certificateFile",
    "host.task.tryJoin.join.controlPlane.etcd.client.endpoint",
    "host.task.tryJoin.join.controlPlane.etcd.client.keyFile",
    "host.task.tryJoin.join.controlPlane.etcd.dataFolder",
    "host.task.tryJoin.join.controlPlane.kubeadm.advertised",
    "host.task.tryJoin.join.controlPlane.kubeadm.nodeName",
    "host.task.tryJoin.join.controlPlane.kubeadm.settings",
    "host.task.tryJoin.join.controlPlane.via",
    "host.task.tryJoin.join.criSocket",
    "host.task.tryJoin.join.ignorePreflightErrors",
    "host.task.tryJoin.join.kubeletArgs",
    "host.task.tryJoin.join.machineId",
    "host.task.tryJoin.join.name",
    "host.task.tryJoin.join.taints.effect",
    "host.task.tryJoin.join.taints.key",
    "host.task.tryJoin.join.taints.value",
    "host.task.tryJoin.join.version",
];

/// A leaf's name in `UNSHOWN`. `leaves` does not name the fields inside `before` and `after`, which
/// hold a cluster's data in every action but `setForwardRules`.
fn field_name(pointer: &str, field_path: &str) -> String {
    match field_path {
        "setForwardRules.before" | "setForwardRules.after" => {
            format!("{field_path}.{}", pointer.rsplit('/').next().unwrap())
        }
        _ => field_path.to_owned(),
    }
}

/// Another value of the same type.
fn another_value(value: &Value) -> Value {
    match value {
        Value::Bool(is) => json!(!is),
        Value::Number(number) => json!(number.as_u64().unwrap() + 60),
        Value::String(text) if text.starts_with("10.") || text.starts_with("192.") => {
            json!(format!("11{}", &text[text.find('.').unwrap()..]))
        }
        Value::String(text) if text == "management" => json!("cluster"),
        Value::String(text) => json!(format!("{text}x")),
        _ => json!("x"),
    }
}

/// The text and the Markdown of a plan with only this step, unless the step is refused.
fn reviews(stored: &Value, step: &Value) -> Option<[String; 2]> {
    let plan = json!({
        "format": 1,
        "intent": stored["intent"],
        "cluster": null,
        "predicted": false,
        "summary": stored["summary"],
        "findings": [],
        "phases": [{"title": "", "steps": [step]}],
        "rollback": [],
    });
    let plan: Plan = serde_json::from_value(plan).ok()?;
    Some([plan.to_string(), plan.to_markdown()])
}

/// Whether an edit of one value is accepted, and leaves either form of the review as it was.
fn is_hidden(stored: &Value, step: &Value, pointer: &str) -> bool {
    let mut edited = step.clone();
    *edited.pointer_mut(pointer).unwrap() = another_value(step.pointer(pointer).unwrap());
    let Some([edited_text, edited_markdown]) = reviews(stored, &edited) else {
        return false;
    };
    let [text, markdown] = reviews(stored, step).unwrap();
    edited_text == text || edited_markdown == markdown
}

#[test]
fn every_place_and_value_that_a_step_writes_is_in_the_review() {
    let mut tried = BTreeSet::new();
    let mut hidden = BTreeSet::new();
    for (cluster, intent) in jobs().into_iter().chain(crate::control_planes::jobs()) {
        let stored: Value = cluster.plan_for(&intent).to_json().parse().unwrap();
        for (_, step) in stored_steps(&stored) {
            if step["action"]["type"] == "wait" {
                continue;
            }
            for (pointer, field_path) in leaves(&step["action"], "/action", "") {
                let is_new = tried.insert((pointer.clone(), field_path.clone()));
                if is_new && is_hidden(&stored, step, &pointer) {
                    hidden.insert(field_name(&pointer, &field_path));
                }
            }
        }
    }
    assert!(tried.len() > 300, "only {} values were edited", tried.len());

    let exempt: BTreeSet<String> = UNSHOWN.iter().map(|&field| field.into()).collect();
    let unreviewed: Vec<_> = hidden.difference(&exempt).collect();
    let needless: Vec<_> = exempt.difference(&hidden).collect();
    assert!(
        unreviewed.is_empty() && needless.is_empty(),
        "not in the review: {unreviewed:#?}\nexempt without need: {needless:#?}"
    );
}

#[test]
fn rules_that_a_step_claims_to_find_are_in_the_review_too() {
    let mut stored: Value = crate::cluster::Cluster::stock()
        .plan()
        .to_json()
        .parse()
        .unwrap();
    let steps = stored_steps(&stored)
        .into_iter()
        .filter(|(_, step)| step["action"]["type"] == "setForwardRules");
    for pointer in Vec::from_iter(steps.map(|(pointer, _)| pointer + "/action")) {
        let action = stored.pointer_mut(&pointer).unwrap();
        let rules = json!([{"direction": "source"}]);
        action["range"] = "0.0.0.0/0".into();
        action["before"] = rules.clone();
        action["after"] = rules;
    }
    let plan = Plan::from_json(stored.to_string()).unwrap();
    assert!(
        [plan.to_string(), plan.to_markdown()]
            .iter()
            .all(|text| text.contains("1 from and 0 to 0.0.0.0/0"))
    );
}
