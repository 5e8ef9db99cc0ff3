//! Saves each job's input files in the ways that people do. Either the plan stays the same, or an
//! error names the file.

use std::collections::{BTreeMap, BTreeSet};

use kuberefit::{Error, Intent, Plan, Snapshot, Targets};

use crate::cluster::*;
use crate::jobs::jobs;

/// Variants of a text: a description, the bytes, and whether the variant must be accepted. Files
/// copied from a node may be rejected in any variant.
fn forms(text: &str) -> Vec<(&'static str, Vec<u8>, bool)> {
    let windows = format!(
        "\u{feff}{}",
        text.replace("\r\n", "\n").replace('\n', "\r\n")
    );
    vec![
        ("a byte order mark and CRLF", windows.clone().into(), true),
        (
            "UTF-16",
            windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            true,
        ),
        ("blank lines", format!("{text}\n \n\n").into(), true),
        (
            "trailing spaces",
            text.replace("\r\n", "\n").replace('\n', " \t\n").into(),
            true,
        ),
        ("tabs", text.replace("\n  ", "\n\t").into(), false),
        (
            "a warning above",
            format!("Warning: this is deprecated in v1.33+; use another\n{text}").into(),
            false,
        ),
    ]
}

/// What must stay the same in a plan: its steps' ids and its open risks' codes.
fn outline(plan: &Plan) -> String {
    format!(
        "{:?} {:?}",
        ids(plan),
        Vec::from_iter(plan.open_risks().map(|risk| &risk.code))
    )
}

#[test]
fn a_snapshots_file_gives_the_same_plan_or_is_named() {
    let mut tried = BTreeSet::new();
    let mut wrong = Vec::new();
    for (cluster, intent) in jobs().into_iter().chain(crate::control_planes::jobs()) {
        let mut files: BTreeMap<String, Vec<u8>> = cluster
            .snapshot()
            .to_files()
            .map(|(path, bytes)| (path, bytes.into()))
            .collect();
        // A snapshot that was taken without the API has no Nodes.
        if let Some(json) = files.remove("cluster/nodes.json") {
            let nodes: serde_json::Value = serde_json::from_slice(&json).unwrap();
            files.insert(
                "cluster/nodes.yaml".into(),
                serde_yaml::to_string(&nodes).unwrap().into(),
            );
        }
        let plan = |files: BTreeMap<String, Vec<u8>>| {
            kuberefit::plan(&Snapshot::from_files(files)?, &intent)
        };
        let clean = outline(&plan(files.clone()).unwrap());
        for (path, bytes) in &files {
            let text = std::str::from_utf8(bytes).unwrap();
            let name = path.rsplit('/').next().unwrap();
            // Try each file name once, and only two lists of objects: one in YAML, one in JSON.
            let is_other_list =
                path.starts_with("cluster/") && !["nodes.yaml", "pods.json"].contains(&name);
            if is_other_list || text.is_empty() || !tried.insert(name.to_owned()) {
                continue;
            }
            let plan_with = |content: Vec<u8>| {
                let mut resaved = files.clone();
                resaved.insert(path.clone(), content);
                plan(resaved)
            };
            for (form, content, must_pass) in forms(text) {
                // A node's own files may be rejected in any form. An added line changes such a
                // file's content, so it may also change the plan.
                let is_node_file = path.contains("/files/");
                match plan_with(content) {
                    Ok(plan)
                        if outline(&plan) == clean
                            || (is_node_file && form == "a warning above") => {}
                    Err(error) if name.ends_with(".json") && form == "a warning above" => {
                        assert_has(
                            &error.to_string(),
                            &[&format!("{path}, line 1: "), "a warning"],
                        );
                    }
                    Err(error) if error.file() == Some(path) && (is_node_file || !must_pass) => {}
                    other => wrong.push(format!(
                        "{path}, {form}: {:?}",
                        other.map(|plan| codes(&plan).join(" "))
                    )),
                }
            }
            // Truncate the file. The remainder may be valid, but any error must name the file, and
            // half of a JSON file must not give a different plan.
            for cut in [0, bytes.len() / 2] {
                match plan_with(bytes[..cut].to_vec()) {
                    Err(error) if error.file() != Some(path) => {
                        wrong.push(format!("{path}, cut at {cut}: {error}"))
                    }
                    Ok(plan) if cut > 0 && name.ends_with(".json") && outline(&plan) != clean => {
                        wrong.push(format!("{path}, cut short"));
                    }
                    _ => {}
                }
            }
        }
    }
    assert!(
        tried.len() > 25 && wrong.is_empty(),
        "{} {wrong:#?}",
        tried.len()
    );
}

fn assert_reads<T: PartialEq + std::fmt::Debug>(
    text: &str,
    read: impl Fn(&[u8]) -> Result<T, Error>,
) {
    let clean = read(text.as_bytes()).unwrap();
    for (form, content, must_pass) in forms(text) {
        match read(&content) {
            Ok(value) => assert_eq!(value, clean, "{form}"),
            Err(error) => assert!(!must_pass && error.line().is_some(), "{form}: {error}"),
        }
    }
}

#[test]
fn an_intent_targets_and_a_plan_are_read_alike_or_the_line_is_named() {
    let intent = include_str!("../formats/1/intent.yaml");
    let plan = include_str!("../formats/1/taints-plan.json");
    assert_reads(intent, Intent::from_slice);
    assert_reads(
        include_str!("../formats/1/targets.yaml"),
        Targets::from_slice,
    );
    assert_reads(plan, |bytes| Plan::from_json(bytes));
    assert_eq!(
        format!("---\n---\n{intent}---\n").parse::<Intent>(),
        intent.parse()
    );
    assert!(Intent::from_slice(b"").is_err());
    for (text, cause) in [
        ("", "empty"),
        (&plan[..plan.len() / 2], "cut short"),
        (intent, "not JSON"),
        (
            &format!("   Compiling kuberefit\n{plan}"),
            "not part of the JSON",
        ),
    ] {
        let error = Plan::from_json(text).unwrap_err();
        assert!(
            error.line().is_some() && error.to_string().contains(cause),
            "{error}"
        );
    }
}

#[test]
fn a_machine_id_is_read_alike_or_refused() {
    let cluster = crate::nodes::stock();
    let intent = crate::nodes::JOIN.parse().unwrap();
    let clean = cluster.plan_for(&intent);
    let mut refused = 0;
    for (path, id) in cluster
        .files
        .iter()
        .filter(|(path, _)| path.ends_with("machine-id"))
    {
        let plan = |text: String| {
            kuberefit::plan(&cluster.clone().with_file(path, text).snapshot(), &intent)
        };
        assert_eq!(
            plan(format!("\u{feff}{} \r\n\r\n", id.trim())).unwrap(),
            clean
        );
        for text in [String::new(), id[..9].into(), format!("Warning: x\n{id}")] {
            refused += usize::from(plan(text).is_err_and(|error| error.file() == Some(path)));
        }
    }
    assert_eq!(refused, 3);
}
