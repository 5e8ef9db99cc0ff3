//! Files as people and their tools really write them are read, or refused with the cause.

use kuberefit::manifest::{Patch, PatchType, patch};
use kuberefit::{Intent, Snapshot, Targets};

use crate::cluster::*;
use crate::shop::Shop;

fn intent_error(text: &str) -> String {
    text.parse::<Intent>().unwrap_err().to_string()
}

#[test]
fn targets_may_share_settings_with_a_merge_key() {
    let merged = "nodes:\n  w1: &d {ssh: a, sudo: true}\n  w2: {<<: *d, ssh: b}";
    let written_out = "nodes:\n  w1: {ssh: a, sudo: true}\n  w2: {ssh: b, sudo: true}";
    assert_eq!(
        merged.parse::<Targets>().unwrap(),
        written_out.parse().unwrap()
    );
}

#[test]
fn a_bare_star_is_explained() {
    let error = "nodes:\n  *: local".parse::<Targets>().unwrap_err();
    assert_has(&error.to_string(), &["line 2", "write it in quotes"]);
}

#[test]
fn a_stray_byte_in_a_log_is_no_error() {
    let log = b"caf\xe9\nInvalidSubnet: Not enough IP space available in subnet-0a. ELB requires";
    assert_eq!(
        kuberefit::aws::read_log(log).unwrap()[0].subnet.as_deref(),
        Some("subnet-0a")
    );
}

#[test]
fn joined_files_are_patched_and_their_lines_are_counted_through() {
    let change = Patch::from_slice(PatchType::Strategic, b"a: 2").unwrap();
    for text in [
        "{\n  \"a\": 1\n}\n{\n  \"a\": 1\n}\n",
        "\u{feff}{\"a\": 1}\r\n\u{feff}{\"a\": 1}",
        "\u{feff}a: 1\r\n---\r\n\u{feff}a: 1\r\n",
    ] {
        assert_eq!(patch(text, &change).unwrap(), text.replace('1', "2"));
    }
    let error = patch("a: 1\n---\n\u{feff}a: b: c\n", &change).unwrap_err();
    assert_eq!(error.line(), Some(3));
}

#[test]
fn a_snapshot_takes_joined_windows_files() {
    let node = |name: &str| {
        format!("\u{feff}apiVersion: v1\r\nkind: Node\r\nmetadata: {{name: {name}}}\r\n")
    };
    let text = format!("{}---\r\n{}", node("a"), node("b"));
    let snapshot = Snapshot::from_files([("cluster/nodes.yaml", text)]).unwrap();
    assert_eq!(Cluster::of(&snapshot).all("Node").len(), 2);
}

#[test]
fn a_taint_written_as_a_mapping_is_explained() {
    let error =
        intent_error("{kind: EditTaints, nodes: a, taints: [{key: a, effect: NoSchedule}]}");
    assert_has(&error, &["each item of `taints`", "key=value:Effect"]);
}

#[test]
fn the_folder_of_static_pods_is_no_patch_directory() {
    let pin = "{kind: PinWorkload, workload: a/deployment/b, role: c, patchDirectory: /etc/kubernetes/manifests/}";
    assert_has(&intent_error(pin), &["static pod"]);
    assert!(
        !Shop::new()
            .plan("role: control-plane\npatchDirectory: /etc/kubernetes/manifests.d")
            .is_blocked()
    );
}

#[test]
fn a_huge_value_is_not_echoed_whole() {
    let error = intent_error(&format!("kind: {}", "é".repeat(400_000)));
    assert!(
        error.len() < 1000 && error.ends_with("RenewCertificates"),
        "{}",
        error.len()
    );
}
