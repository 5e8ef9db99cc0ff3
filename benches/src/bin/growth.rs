//! Checks that the CPU time of planning grows linearly with the number of nodes, in three cases
//! that could make it grow faster. See `make growth`.
//!
//! It fails if ten times the nodes take more than twelve times the CPU.

use std::fs;
use std::path::Path;

use kuberefit_benches::cluster::{self, Form};
use kuberefit_benches::measure::{Outcome, built_program, median, run};
use serde_json::{Value, json};

const ROUNDS: usize = 5;
const NODES: [usize; 2] = [400, 4000];
const MAX_CPU_RATIO: f64 = 12.0;
const POD_MOVE: &str = "{kind: ChangeCidr, pods: 10.128.0.0/10}";

struct Case {
    name: &'static str,
    intent: &'static str,
    /// Edits each of the generated cluster's objects.
    edit: fn(&mut Value),
}

const CASES: [Case; 3] = [
    Case {
        name: "A pod move, with every budget in one namespace and selecting by `matchExpressions`",
        intent: POD_MOVE,
        edit: crowd_one_namespace,
    },
    Case {
        name: "One taint on every node",
        intent: "{kind: EditTaints, selector: kubernetes.io/os=linux, taints: 'gpu:PreferNoSchedule'}",
        edit: |_| {},
    },
    Case {
        name: "A pod move, with every podCIDR outside Flannel's range",
        intent: POD_MOVE,
        edit: give_flannel_another_range,
    },
];

fn crowd_one_namespace(object: &mut Value) {
    let namespace = object["metadata"]["namespace"].as_str();
    if namespace.is_some_and(|name| name.starts_with("team-")) {
        object["metadata"]["namespace"] = "team-000".into();
    }
    if object["kind"] == "PodDisruptionBudget" {
        let selector = &mut object["spec"]["selector"];
        let requirement =
            json!({"key": "app", "operator": "In", "values": [selector["matchLabels"]["app"]]});
        *selector = json!({"matchExpressions": [requirement]});
    }
}

fn give_flannel_another_range(object: &mut Value) {
    if let Some(Value::String(settings)) = object.pointer_mut("/data/net-conf.json") {
        *settings = settings.replace("10.0.0.0/10", "10.244.0.0/16");
    }
}

fn write_snapshot(folder: &Path, nodes: usize, case: &Case) -> Outcome<()> {
    cluster::write(folder, nodes, Form::Capture)?;
    for entry in fs::read_dir(folder.join("cluster"))? {
        let path = entry?.path();
        let mut list: Value = serde_json::from_slice(&fs::read(&path)?)?;
        if let Some(objects) = list["items"].as_array_mut() {
            objects.iter_mut().for_each(case.edit);
        }
        fs::write(&path, list.to_string())?;
    }
    Ok(())
}

/// Prints the case's row, and returns the larger cluster's CPU time divided by the smaller one's.
fn measure(case: &Case) -> Outcome<f64> {
    let folder = tempfile::tempdir()?;
    let intent = folder.path().join("intent.yaml");
    let output = folder.path().join("plan.txt");
    fs::write(&intent, case.intent)?;
    let snapshots = NODES.map(|nodes| folder.path().join(nodes.to_string()));
    for (snapshot, nodes) in snapshots.iter().zip(NODES) {
        write_snapshot(snapshot, nodes, case)?;
    }

    // Alternate between the sizes, so that a change in a shared machine's speed affects both.
    let mut costs = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        for (snapshot, runs) in snapshots.iter().zip(&mut costs) {
            runs.push(run(
                built_program("examples/plan")?.args([snapshot, &intent]),
                &output,
            )?);
        }
    }
    let plan = fs::read_to_string(&output)?;
    if !plan.contains("Phase 1") {
        return Err(format!("the plan has no steps:\n{plan}").into());
    }
    // The lists of nodes at the end of the plan are not counted.
    let lines = plan.lines().take_while(|line| *line != "List 1").count();
    let [small, large] = costs.map(|runs| median(runs, |cost| cost.cpu).cpu);
    let growth = large / small;
    println!(
        "| {} | {small:.2} | {large:.2} | {growth:.1} | {lines} |",
        case.name
    );
    Ok(growth)
}

fn main() -> Outcome<()> {
    let [small, large] = NODES;
    println!("| Case | CPU s, {small} nodes | CPU s, {large} nodes | Times | Lines of text |");
    println!("|---|---|---|---|---|");
    let mut all_within_limit = true;
    for case in &CASES {
        all_within_limit &= measure(case)? <= MAX_CPU_RATIO;
    }
    if !all_within_limit {
        return Err("a case grows faster than its target".into());
    }
    Ok(())
}
