//! Makes a large cluster's snapshot from `lab/`, a capture of the lab.
//!
//! Each added node is a copy of `w2`, with its files, its kube-proxy and its Flannel. Each added
//! application is a copy of `web`: a Deployment, a Service, a budget and 14 pods. So there are 30
//! pods to a node.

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
const REPLICAS: usize = 14;
/// Wider replacements for the lab's ranges, which are too small for a large cluster.
const WIDER: [(&str, &str); 2] = [
    ("10.50.0.0/16", "10.0.0.0/10"),
    ("10.100.0.0/20", "10.100.0.0/16"),
];

/// How the objects are written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// On one line each, with their managed fields.
    Capture,
    /// Indented, and without managed fields.
    Kubectl,
}

type Swaps = Vec<(&'static str, String)>;

fn swapped(text: &str, swaps: &Swaps) -> String {
    swaps
        .iter()
        .fold(text.to_owned(), |text, (old, new)| text.replace(old, new))
}

fn block(node: usize) -> String {
    format!("10.{}.{}.", node / 256, node % 256)
}

/// The name of an added node.
pub fn worker(node: usize) -> String {
    format!("worker-{node:04}")
}

fn as_node(node: usize) -> Swaps {
    let address = format!("172.30.{}.{}", 1 + node / 250, 1 + node % 250);
    vec![
        ("\"w2\"", format!("\"{}\"", worker(node))),
        ("172.30.0.12", address),
        ("10.50.2.", block(node)),
    ]
}

fn as_application(number: usize) -> Swaps {
    let name = format!("app{number:05}");
    let space = format!("\"namespace\":\"team-{:03}\"", number / 100);
    let address = format!("10.100.{}.{}", 1 + number / 250, 1 + number % 250);
    vec![
        ("web", name),
        ("\"namespace\":\"default\"", space.replace(':', ": ")),
        ("10.100.0.3", address),
    ]
}

/// The text replacements for each copy of one of the lab's objects.
fn copies(object: &Value, added: usize) -> Vec<Swaps> {
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    let applications = 2 * added;
    let is_on_w2 = object["spec"]["nodeName"] == "w2";
    match object["kind"].as_str().unwrap_or_default() {
        "Node" if name == "w2" => (0..added).map(as_node).collect(),
        "Pod" if is_on_w2 && name.starts_with("kube-") => (0..added).map(as_node).collect(),
        "Pod" if is_on_w2 && name.starts_with("web") => {
            let swaps_for_pod = |pod: usize| {
                let address_swap = vec![(
                    "10.50.2.15",
                    format!("{}{}", block(pod % added), 2 + pod / added),
                )];
                [
                    address_swap,
                    as_node(pod % added),
                    as_application(pod / REPLICAS),
                ]
                .concat()
            };
            (0..applications * REPLICAS).map(swaps_for_pod).collect()
        }
        "Deployment" | "Service" | "PodDisruptionBudget" if name == "web" => {
            (0..applications).map(as_application).collect()
        }
        "Namespace" if name == "default" => (0..applications.div_ceil(100))
            .map(|team| vec![("\"default\"", format!("\"team-{team:03}\""))])
            .collect(),
        _ => Vec::new(),
    }
}

fn written(mut object: Value, form: Form) -> Outcome<String> {
    if form == Form::Capture {
        return Ok(object.to_string());
    }
    object["metadata"]
        .as_object_mut()
        .map(|all| all.shift_remove("managedFields"));
    object.sort_all_objects();
    let mut text = Vec::new();
    object.serialize(&mut Serializer::with_formatter(
        &mut text,
        PrettyFormatter::with_indent(b"    "),
    ))?;
    Ok(format!("\n{}", String::from_utf8(text)?)
        .replace('\n', "\n        ")
        .split_off(1))
}

fn list(text: &str, added: usize, form: Form, to: &Path) -> Outcome<()> {
    let mut out = BufWriter::new(File::create(to)?);
    let mut separator = "";
    out.write_all(br#"{"apiVersion":"v1","kind":"List","items":["#)?;
    for mut object in serde_json::from_value::<Vec<Value>>(text.parse::<Value>()?["items"].take())?
    {
        write!(
            out,
            "{}\n{}",
            std::mem::replace(&mut separator, ","),
            written(object.clone(), form)?
        )?;
        let copies = copies(&object, added);
        let metadata = &mut object["metadata"];
        let uid = metadata["uid"].as_str().unwrap_or_default().to_owned();
        metadata["uid"] = format!("{}@SERIAL@", &uid[..uid.len() - 6]).into();
        if let Some(start) = metadata["generateName"].as_str() {
            metadata["name"] = format!("{start}@SERIAL@").into();
        }
        let template = written(object, form)?;
        let colon = if form == Form::Capture { ":" } else { ": " };
        let template = template.replace("\"namespace\": \"default\"", "\"namespace\":\"default\"");
        for (serial, mut swaps) in copies.into_iter().enumerate() {
            swaps
                .iter_mut()
                .for_each(|(_, new)| *new = new.replace(": ", colon));
            swaps.push(("@SERIAL@", format!("{serial:06}")));
            write!(out, ",\n{}", swapped(&template, &swaps))?;
        }
    }
    Ok(out.write_all(b"\n]}\n").and_then(|()| out.flush())?)
}

/// Writes the snapshot of a cluster with this many nodes. Returns its size in bytes.
pub fn write(folder: &Path, nodes: usize, form: Form) -> Outcome<u64> {
    let added = nodes - 3;
    let mut files = BTreeMap::new();
    for entry in WalkDir::new(LAB)
        .into_iter()
        .filter_map(Result::ok)
        .filter(|entry| entry.file_type().is_file())
    {
        let text = WIDER
            .iter()
            .fold(fs::read_to_string(entry.path())?, |text, (old, new)| {
                text.replace(old, new)
            });
        files.insert(
            entry
                .path()
                .strip_prefix(LAB)?
                .to_string_lossy()
                .into_owned(),
            text,
        );
    }
    let put = |path: &str, text: &str| {
        fs::create_dir_all(folder.join(path).parent().unwrap_or(folder))
            .and_then(|()| fs::write(folder.join(path), text))
    };
    for (path, text) in &files {
        put(path, text)?;
        if path.starts_with("cluster/") {
            list(text, added, form, &folder.join(path))?;
        } else if let Some((_, absent)) = text
            .rsplit_once("  w2:\n")
            .filter(|_| path == "snapshot.yaml")
        {
            put(
                path,
                &(0..added).fold(text.clone(), |all, node| {
                    all + &format!("  {}:\n{absent}", worker(node))
                }),
            )?;
        } else if let Some(relative_path) = path.strip_prefix("nodes/w2/") {
            // A capture for a rename reads more files, but of one node only.
            let is_common = files.contains_key(&format!("nodes/w1/{relative_path}"));
            for node in 0..if is_common { added } else { 1 } {
                put(
                    &format!("nodes/{}/{relative_path}", worker(node)),
                    &swapped(text, &as_node(node)),
                )?;
            }
        }
    }
    let sizes = WalkDir::new(folder)
        .into_iter()
        .filter_map(|entry| entry.ok()?.metadata().ok());
    Ok(sizes
        .filter(|metadata| metadata.is_file())
        .map(|metadata| metadata.len())
        .sum())
}
