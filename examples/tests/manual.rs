//! What the README and the manual show: their files are read, their commands on samples run, and
//! their links lead somewhere.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use kuberefit::manifest::{Patch, PatchType, patch};
use kuberefit::{Intent, Snapshot, Targets};

fn pages() -> Vec<(PathBuf, String)> {
    let paths = fs::read_dir("../docs")
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain(["../README.md".into(), "../CONTRIBUTING.md".into()]);
    paths
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
        .collect()
}

fn blocks(language: &str) -> Vec<String> {
    let text: String = pages().into_iter().map(|(_, text)| text).collect();
    text.split(&format!("```{language}\n"))
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap().into())
        .collect()
}

#[test]
fn each_intent_targets_file_and_header_is_read() {
    let all = blocks("yaml");
    assert!(all.len() > 10);
    for block in all {
        if block.starts_with("kind:") {
            for document in block.split("---\n") {
                drop(document.parse::<Intent>().unwrap());
            }
        } else if block.starts_with("kubeconfig:") {
            drop(block.parse::<Targets>().unwrap());
        } else if block.starts_with("format:") {
            drop(Snapshot::from_files([("snapshot.yaml", block)]).unwrap());
        } else if block.starts_with("data:") {
            let change = Patch::from_slice(PatchType::Merge, block.as_bytes()).unwrap();
            let edited = patch(
                "data:\n  config.conf: |\n    clusterCIDR: 10.1.0.0/16\n",
                &change,
            )
            .unwrap();
            assert!(edited.ends_with("|\n    clusterCIDR: 10.2.0.0/16\n"));
        } else {
            assert!(block.starts_with("# yaml-language-server"), "{block}");
        }
    }
}

#[test]
fn each_command_on_a_sample_runs() {
    let all = blocks("sh").concat();
    let commands = all
        .lines()
        .filter_map(|line| line.strip_prefix("cargo run --example "));
    let commands: Vec<&str> = commands
        .filter(|command| command.contains("examples/samples/"))
        .collect();
    assert!(commands.len() > 8);
    for (name, arguments) in commands
        .into_iter()
        .map(|command| command.split_once(" -- ").unwrap())
    {
        let program = std::env::current_exe()
            .unwrap()
            .with_file_name("../examples")
            .join(name);
        let done = Command::new(program)
            .args(arguments.split(' '))
            .current_dir("..")
            .output()
            .unwrap();
        assert!(
            done.status.success() && !done.stdout.is_empty(),
            "{name} {arguments}: {done:?}"
        );
    }
}

#[test]
fn each_link_leads_to_a_file_and_a_heading() {
    let anchor = |line: &str| {
        let heading = line
            .strip_prefix('#')?
            .trim_start_matches('#')
            .trim()
            .to_lowercase()
            .replace(' ', "-");
        Some(heading.replace(|c: char| !c.is_alphanumeric() && c != '-', ""))
    };
    for (page, text) in pages() {
        for link in text
            .split("](")
            .skip(1)
            .map(|rest| rest.split(')').next().unwrap())
        {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let path = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(Path::new(file))
            };
            let has_heading = || {
                fs::read_to_string(&path)
                    .unwrap()
                    .lines()
                    .filter_map(anchor)
                    .any(|found| found == heading)
            };
            assert!(
                link.starts_with("https://")
                    || (path.exists() && (heading.is_empty() || has_heading())),
                "{page:?}: {link}"
            );
        }
    }
}
