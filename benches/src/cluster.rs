//! Generates a large cluster's snapshot for the benchmarks of scale. It starts from `benches/lab`,
//! which is a capture of the small cluster that the live tests use.
//!
//! Each added node is a copy of the worker `w2`, with its files and its kube-proxy and Flannel
//! pods. Each added application is a copy of `web`: a Deployment, a Service, a PodDisruptionBudget
//! and 14 pods. Two applications are added for each node, so there are 30 pods to a node. The
//! copies are made by replacing names and addresses in the text of the original.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use serde::Serialize;
use serde_json::Value;
use serde_json::ser::{PrettyFormatter, Serializer};
use walkdir::WalkDir;

use crate::measure::Outcome;

const LAB: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/lab");
/// The number of nodes in the lab's capture.
pub const LAB_NODES: usize = 3;
const REPLICAS: usize = 14;
/// Wider replacements for the lab's ranges, which are too small for a large cluster.
const WIDER_RANGES: [(&str, &str); 2] = [
    ("10.50.0.0/16", "10.0.0.0/10"),
    ("10.100.0.0/20", "10.100.0.0/16"),
];

/// How the objects are written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// As a capture writes them: on one line each, with their managed fields.
    Capture,
    /// As `kubectl get -o json` prints them: indented, and without managed fields.
    Kubectl,
}

/// Pairs of a text to find and the text to put in its place. They are applied in order.
type Replacements = Vec<(&'static str, String)>;

fn replace_all(text: &str, replacements: &Replacements) -> String {
    replacements
        .iter()
        .fold(text.to_owned(), |text, (old, new)| text.replace(old, new))
}

/// Returns the first three octets of an added node's podCIDR, such as `10.0.7.`.
fn pod_cidr_prefix(node: usize) -> String {
    format!("10.{}.{}.", node / 256, node % 256)
}

/// The name of an added node.
pub fn worker(node: usize) -> String {
    format!("worker-{node:04}")
}

/// Replaces the name, address and podCIDR of `w2` with those of an added node.
fn node_replacements(node: usize) -> Replacements {
    let address = format!("172.30.{}.{}", 1 + node / 250, 1 + node % 250);
    vec![
        ("\"w2\"", format!("\"{}\"", worker(node))),
        ("172.30.0.12", address),
        ("10.50.2.", pod_cidr_prefix(node)),
    ]
}

/// Replaces the name, namespace and cluster IP of `web` with those of an added application. Each
/// namespace gets 100 applications.
fn application_replacements(number: usize) -> Replacements {
    let name = format!("app{number:05}");
    let namespace_field = format!("\"namespace\": \"team-{:03}\"", number / 100);
    let cluster_ip = format!("10.100.{}.{}", 1 + number / 250, 1 + number % 250);
    vec![
        ("web", name),
        ("\"namespace\":\"default\"", namespace_field),
        ("10.100.0.3", cluster_ip),
    ]
}

/// Turns the `web` pod on `w2` into an added application's pod. The pods go to the nodes in turn.
fn pod_replacements(pod: usize, added_nodes: usize) -> Replacements {
    let node = pod % added_nodes;
    let last_octet = 2 + pod / added_nodes;
    let pod_ip = format!("{}{last_octet}", pod_cidr_prefix(node));
    let mut replacements = vec![("10.50.2.15", pod_ip)];
    replacements.extend(node_replacements(node));
    replacements.extend(application_replacements(pod / REPLICAS));
    replacements
}

/// Returns the replacements for each copy of one of the lab's objects. The list is empty if the
/// object is not copied.
fn replacements_for_copies(object: &Value, added_nodes: usize) -> Vec<Replacements> {
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    let applications = 2 * added_nodes;
    let is_on_w2 = object["spec"]["nodeName"] == "w2";
    match object["kind"].as_str().unwrap_or_default() {
        "Node" if name == "w2" => (0..added_nodes).map(node_replacements).collect(),
        "Pod" if is_on_w2 && name.starts_with("kube-") => {
            (0..added_nodes).map(node_replacements).collect()
        }
        "Pod" if is_on_w2 && name.starts_with("web") => (0..applications * REPLICAS)
            .map(|pod| pod_replacements(pod, added_nodes))
            .collect(),
        "Deployment" | "Service" | "PodDisruptionBudget" if name == "web" => {
            (0..applications).map(application_replacements).collect()
        }
        "Namespace" if name == "default" => (0..applications.div_ceil(100))
            .map(|team| vec![("\"default\"", format!("\"team-{team:03}\""))])
            .collect(),
        _ => Vec::new(),
    }
}

/// Returns an object's text as an item of a List.
fn item_text(mut object: Value, form: Form) -> Outcome<String> {
    if form == Form::Capture {
        return Ok(object.to_string());
    }
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.shift_remove("managedFields");
    }
    object.sort_all_objects();
    let mut json = Vec::new();
    object.serialize(&mut Serializer::with_formatter(
        &mut json,
        PrettyFormatter::with_indent(b"    "),
    ))?;
    // kubectl indents the items of a List by two levels.
    let margin = " ".repeat(8);
    let indented = String::from_utf8(json)?.replace('\n', &format!("\n{margin}"));
    Ok(format!("{margin}{indented}"))
}

/// Returns the text from which an object's copies are made. It has `@SERIAL@` at the end of the UID
/// and of a generated name, where each copy puts its own six digits.
fn template_for_copies(mut object: Value, form: Form) -> Outcome<String> {
    let metadata = &mut object["metadata"];
    let uid = metadata["uid"].as_str().unwrap_or_default().to_owned();
    metadata["uid"] = format!("{}@SERIAL@", &uid[..uid.len() - 6]).into();
    if let Some(prefix) = metadata["generateName"].as_str() {
        metadata["name"] = format!("{prefix}@SERIAL@").into();
    }
    let text = item_text(object, form)?;
    // `application_replacements` looks for this field without a space, in either form.
    Ok(text.replace("\"namespace\": \"default\"", "\"namespace\":\"default\""))
}

/// Writes one of the lab's Lists to `path`, with each object followed by its copies.
fn write_list(lab_list: &str, added_nodes: usize, form: Form, path: &Path) -> Outcome<()> {
    let mut list: Value = lab_list.parse()?;
    let objects: Vec<Value> = serde_json::from_value(list["items"].take())?;
    let colon = if form == Form::Capture { ":" } else { ": " };

    let mut out = BufWriter::new(File::create(path)?);
    out.write_all(br#"{"apiVersion":"v1","kind":"List","items":["#)?;
    let mut separator = "";
    for object in objects {
        write!(out, "{separator}\n{}", item_text(object.clone(), form)?)?;
        separator = ",";

        let copies = replacements_for_copies(&object, added_nodes);
        let template = template_for_copies(object, form)?;
        for (serial, mut replacements) in copies.into_iter().enumerate() {
            for (_, new) in &mut replacements {
                *new = new.replace(": ", colon);
            }
            replacements.push(("@SERIAL@", format!("{serial:06}")));
            write!(out, ",\n{}", replace_all(&template, &replacements))?;
        }
    }
    out.write_all(b"\n]}\n")?;
    Ok(out.flush()?)
}

/// Returns the text of each file of the lab's capture by its relative path, with wider ranges.
fn read_lab_files() -> Outcome<BTreeMap<String, String>> {
    let mut files = BTreeMap::new();
    for entry in WalkDir::new(LAB).into_iter().filter_map(Result::ok) {
        if !entry.file_type().is_file() {
            continue;
        }
        let mut text = fs::read_to_string(entry.path())?;
        for (old, new) in WIDER_RANGES {
            text = text.replace(old, new);
        }
        let relative_path = entry.path().strip_prefix(LAB)?;
        files.insert(relative_path.to_string_lossy().into_owned(), text);
    }
    Ok(files)
}

fn write_file(folder: &Path, relative_path: &str, text: &str) -> Outcome<()> {
    let path = folder.join(relative_path);
    fs::create_dir_all(path.parent().unwrap_or(folder))?;
    Ok(fs::write(path, text)?)
}

fn total_file_size(folder: &Path) -> u64 {
    WalkDir::new(folder)
        .into_iter()
        .filter_map(|entry| entry.ok()?.metadata().ok())
        .filter(|metadata| metadata.is_file())
        .map(|metadata| metadata.len())
        .sum()
}

/// Writes the snapshot of a cluster with this many nodes. Returns its size in bytes.
pub fn write(folder: &Path, nodes: usize, form: Form) -> Outcome<u64> {
    let added_nodes = nodes - LAB_NODES;
    let lab_files = read_lab_files()?;
    for (path, text) in &lab_files {
        write_file(folder, path, text)?;
        if path.starts_with("cluster/") {
            write_list(text, added_nodes, form, &folder.join(path))?;
        } else if path == "snapshot.yaml"
            && let Some((_, absent_files)) = text.rsplit_once("  w2:\n")
        {
            // The header ends with the files that `w2` does not have. No added node has them.
            let mut header = text.clone();
            for node in 0..added_nodes {
                header += &format!("  {}:\n{absent_files}", worker(node));
            }
            write_file(folder, path, &header)?;
        } else if let Some(node_file) = path.strip_prefix("nodes/w2/") {
            // The files that `w2` has and `w1` lacks are those that a capture reads only from the
            // node to be renamed. Only the first added node gets them.
            let is_on_every_node = lab_files.contains_key(&format!("nodes/w1/{node_file}"));
            let copies = if is_on_every_node { added_nodes } else { 1 };
            for node in 0..copies {
                let copy_path = format!("nodes/{}/{node_file}", worker(node));
                let copy_text = replace_all(text, &node_replacements(node));
                write_file(folder, &copy_path, &copy_text)?;
            }
        }
    }
    Ok(total_file_size(folder))
}
