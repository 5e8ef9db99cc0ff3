//! Fills the lab's API server with 500 nodes and 15,000 pods, and times a capture against kubectl.
//! See `make scale-capture`.

use std::fs;
use std::path::Path;
use std::process::Command;

use kuberefit_benches::cluster::{self, Form};
use kuberefit_benches::measure::{Outcome, built, median, run};
use serde_json::{Value, json};

const LAB: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../runner/lab/lab");
const WRITERS: usize = 4;

fn items(snapshot: &Path, resource: &str) -> Outcome<Vec<Value>> {
    let mut list: Value =
        fs::read_to_string(snapshot.join(format!("cluster/{resource}.json")))?.parse()?;
    Ok(serde_json::from_value(list["items"].take())?)
}

/// Creates the generated nodes and their pods, but not the lab's own. Owner references are removed,
/// so that the garbage collector deletes no pod.
fn fill(folder: &Path, kubectl: &dyn Fn() -> Command) -> Outcome<()> {
    let snapshot = folder.join("generated");
    cluster::write(&snapshot, 503, Form::Capture)?;
    for resource in ["nodes", "pods"] {
        let mut all = items(&snapshot, resource)?;
        all.retain(|object| {
            object["spec"]["nodeName"]
                .as_str()
                .or(object["metadata"]["name"].as_str())
                .is_some_and(|name| name.starts_with("worker"))
        });
        for object in &mut all {
            object["metadata"]
                .as_object_mut()
                .into_iter()
                .for_each(|metadata| {
                    metadata.retain(|key, _| ["name", "labels"].contains(&&**key))
                });
            object["metadata"]["namespace"] = json!((resource == "pods").then_some("default"));
            let dropped_fields = [
                "serviceAccount",
                "serviceAccountName",
                "podCIDR",
                "podCIDRs",
            ];
            object["spec"]
                .as_object_mut()
                .into_iter()
                .for_each(|spec| spec.retain(|key, _| !dropped_fields.contains(&&**key)));
        }
        let mut writers = Vec::new();
        for (number, part) in all.chunks(all.len().div_ceil(WRITERS)).enumerate() {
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
            writer
                .wait()?
                .success()
                .then_some(())
                .ok_or("kubectl create failed")?;
        }
    }
    Ok(())
}

fn main() -> Outcome<()> {
    let folder = tempfile::tempdir()?;
    let [targets, intent, snapshot, out] =
        ["targets.yaml", "intent.yaml", "snapshot", "out"].map(|name| folder.path().join(name));
    run(Command::new(LAB).args(["kubeconfig", "api"]), &out)?;
    let kubeconfig = fs::read_to_string(&out)?;
    let kubectl = || {
        let mut command = Command::new(LAB);
        command.args(["kubectl", "--kubeconfig", kubeconfig.trim()]);
        command
    };
    fill(folder.path(), &kubectl)?;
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

    let mut ours = Vec::new();
    let mut theirs = Vec::new();
    let mut kinds = Vec::new();
    for _ in 0..5 {
        ours.push(run(
            built("examples/capture")?.args([&targets, &intent, &snapshot]),
            &out,
        )?);
        let files = fs::read_dir(snapshot.join("cluster"))?.filter_map(Result::ok);
        kinds = files
            .filter_map(|file| Some(file.path().file_stem()?.to_str()?.to_owned()))
            .collect();
        theirs.push(run(
            kubectl().args(["get", &kinds.join(","), "-A", "-o", "json"]),
            &out,
        )?);
    }
    let [ours, theirs] = [ours, theirs].map(|runs| median(runs, |cost| cost.wall));
    println!(
        "{} nodes and {} pods, of: {}",
        items(&snapshot, "nodes")?.len(),
        items(&snapshot, "pods")?.len(),
        kinds.join(", ")
    );
    // No peak memory: a child's would include what this process still holds from filling the
    // server.
    for (name, cost) in [("capture", ours), ("kubectl", theirs)] {
        println!(
            "{name}: {:.1} s, of which {:.1} s of CPU",
            cost.wall, cost.cpu
        );
    }
    if ours.wall <= theirs.wall {
        Ok(())
    } else {
        Err("the capture is slower".into())
    }
}
