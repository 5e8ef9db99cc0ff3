//! Fills the lab's API server with 500 nodes and 15,000 pods, and times a capture against kubectl.
//! See `make scale-capture`.

use std::fs;
use std::path::Path;
use std::process::Command;

use kuberefit_benches::cluster::{self, Form};
use kuberefit_benches::measure::{Outcome, built_program, median, run};
use serde_json::{Value, json};

const LAB_SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../runner/lab/lab");
/// How many `kubectl create` processes run at once.
const WRITERS: usize = 4;

fn items(snapshot: &Path, resource: &str) -> Outcome<Vec<Value>> {
    let mut list: Value =
        fs::read_to_string(snapshot.join(format!("cluster/{resource}.json")))?.parse()?;
    Ok(serde_json::from_value(list["items"].take())?)
}

/// Tells whether this is a generated Node, or a pod on one, as opposed to one of the lab's own.
fn is_generated(object: &Value) -> bool {
    let node_of_pod = object["spec"]["nodeName"].as_str();
    let node = node_of_pod.or(object["metadata"]["name"].as_str());
    node.is_some_and(|name| name.starts_with("worker"))
}

/// Reduces a Node or a pod to a manifest for `kubectl create`. Owner references are among the
/// fields removed, so that the garbage collector deletes no pod.
fn prepare_for_creation(object: &mut Value, namespace: Option<&str>) {
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.retain(|key, _| ["name", "labels"].contains(&key.as_str()));
    }
    object["metadata"]["namespace"] = json!(namespace);
    let dropped_fields = [
        "serviceAccount",
        "serviceAccountName",
        "podCIDR",
        "podCIDRs",
    ];
    if let Some(spec) = object["spec"].as_object_mut() {
        spec.retain(|key, _| !dropped_fields.contains(&key.as_str()));
    }
}

/// Generates 500 nodes and their pods, and creates them on the API server.
fn fill_server(folder: &Path, kubectl: &dyn Fn() -> Command) -> Outcome<()> {
    let snapshot = folder.join("generated");
    cluster::write(&snapshot, cluster::LAB_NODES + 500, Form::Capture)?;
    for (resource, namespace) in [("nodes", None), ("pods", Some("default"))] {
        let mut objects = items(&snapshot, resource)?;
        objects.retain(is_generated);
        for object in &mut objects {
            prepare_for_creation(object, namespace);
        }
        let objects_per_writer = objects.len().div_ceil(WRITERS);
        let mut writers = Vec::new();
        for (number, part) in objects.chunks(objects_per_writer).enumerate() {
            let file = folder.join(format!("part-{number}.json"));
            fs::write(
                &file,
                json!({"apiVersion": "v1", "kind": "List", "items": part}).to_string(),
            )?;
            let log = fs::File::create(file.with_extension("log"))?;
            writers.push(
                kubectl()
                    .args(["create", "--validate=false", "-f"])
                    .arg(file)
                    .stdout(log)
                    .spawn()?,
            );
        }
        for mut writer in writers {
            if !writer.wait()?.success() {
                return Err("kubectl create failed".into());
            }
        }
    }
    Ok(())
}

fn main() -> Outcome<()> {
    let folder = tempfile::tempdir()?;
    let [targets, intent, snapshot, out] =
        ["targets.yaml", "intent.yaml", "snapshot", "out"].map(|name| folder.path().join(name));
    run(Command::new(LAB_SCRIPT).args(["kubeconfig", "api"]), &out)?;
    let kubeconfig = fs::read_to_string(&out)?;
    let kubectl = || {
        let mut command = Command::new(LAB_SCRIPT);
        command.args(["kubectl", "--kubeconfig", kubeconfig.trim()]);
        command
    };
    fill_server(folder.path(), &kubectl)?;
    run(
        kubectl().args([
            "create",
            "deployment",
            "web",
            "--image",
            "web",
            "--replicas",
            "0",
        ]),
        &out,
    )?;
    fs::write(
        &targets,
        json!({"kubeconfig": kubeconfig.trim()}).to_string(),
    )?;
    fs::write(
        &intent,
        "{kind: PinWorkload, workload: default/deployment/web, role: control-plane}",
    )?;

    let mut capture_runs = Vec::new();
    let mut kubectl_runs = Vec::new();
    let mut kinds = Vec::new();
    for _ in 0..5 {
        capture_runs.push(run(
            built_program("examples/capture")?.args([&targets, &intent, &snapshot]),
            &out,
        )?);
        // Ask kubectl for the same kinds that the capture read.
        let files = fs::read_dir(snapshot.join("cluster"))?.filter_map(Result::ok);
        kinds = files
            .filter_map(|file| Some(file.path().file_stem()?.to_str()?.to_owned()))
            .collect();
        kubectl_runs.push(run(
            kubectl().args(["get", &kinds.join(","), "-A", "-o", "json"]),
            &out,
        )?);
    }
    let capture_cost = median(capture_runs, |cost| cost.wall);
    let kubectl_cost = median(kubectl_runs, |cost| cost.wall);
    println!(
        "{} nodes and {} pods, of: {}",
        items(&snapshot, "nodes")?.len(),
        items(&snapshot, "pods")?.len(),
        kinds.join(", ")
    );
    // Peak memory is not printed, because a child's figure would include what this process still
    // holds from filling the server.
    for (name, cost) in [("capture", capture_cost), ("kubectl", kubectl_cost)] {
        println!(
            "{name}: {:.1} s, of which {:.1} s of CPU",
            cost.wall, cost.cpu
        );
    }
    if capture_cost.wall <= kubectl_cost.wall {
        Ok(())
    } else {
        Err("the capture is slower".into())
    }
}
