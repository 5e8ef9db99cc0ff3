//! An edit to a stored plan is refused, shows in the review, or cannot make a step write elsewhere.

use std::collections::BTreeSet;

use kuberefit::Plan;
use serde_json::{Value, json};

use crate::jobs::*;

/// Parts of the places that the review may leave out, by why that does no harm.
const UNSHOWN: [&[&str]; 4] = [
    // These say when a step acts, waits or refuses.
    &[
        ".uid",
        ".createdBy",
        "setEntry.key",
        "editFile.edit.setting.flag.name",
        ".commentedOut",
        ".stranded",
    ],
    // These are for the record, or for a simulation.
    &[
        ".saved",
        ".endpoints",
        "rewire.moves",
        ".machineId",
        ".version",
        "microk8sJoin.name",
        "uncertify.issuer.kubeadm",
    ],
    // These say where in the list, chain or file that is shown. Only empty parents go.
    &["/position", ".place", ".newParents"],
    // These can only spare some of what is shown.
    &["ranges.new", "prune.new"],
];

fn other(value: &Value) -> Value {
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

#[test]
fn every_place_and_value_that_a_step_writes_is_in_the_review() {
    let (mut tried, mut hidden) = (BTreeSet::new(), BTreeSet::new());
    for (cluster, intent) in jobs() {
        let stored: Value = cluster.plan_for(&intent).to_json().parse().unwrap();
        for (_, step) in stored_steps(&stored)
            .into_iter()
            .filter(|(_, step)| step["action"]["type"] != "wait")
        {
            let review = |step: &Value| {
                let plan = json!({
                    "format": 1, "intent": intent, "cluster": null, "predicted": false, "summary": stored["summary"],
                    "findings": [], "phases": [{"title": "", "steps": [step]}], "rollback": [],
                });
                serde_json::from_value::<Plan>(plan)
                    .ok()
                    .map(|plan| [plan.to_string(), plan.to_markdown()])
            };
            let mut all = leaves(&step["action"], "/action", "");
            all.retain(|leaf| tried.insert(leaf.clone()));
            for (pointer, place) in all {
                let mut edited = step.clone();
                *edited.pointer_mut(&pointer).unwrap() = other(step.pointer(&pointer).unwrap());
                let (before, after) = (review(step).unwrap(), review(&edited));
                let is_hidden =
                    after.is_some_and(|after| after[0] == before[0] || after[1] == before[1]);
                // A trial of a join changes nothing.
                let is_harmless = place.contains(".tryJoin.")
                    || UNSHOWN
                        .concat()
                        .iter()
                        .any(|part| place.contains(part) || pointer.ends_with(part));
                hidden.extend((is_hidden && !is_harmless).then(|| format!("{place} {pointer}")));
            }
        }
    }
    assert!(
        tried.len() > 300 && hidden.is_empty(),
        "{} {hidden:#?}",
        tried.len()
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
        (action["range"], action["before"], action["after"]) =
            ("0.0.0.0/0".into(), rules.clone(), rules);
    }
    let plan = Plan::from_json(stored.to_string()).unwrap();
    assert!(
        [plan.to_string(), plan.to_markdown()]
            .iter()
            .all(|text| text.contains("1 from and 0 to 0.0.0.0/0"))
    );
}
