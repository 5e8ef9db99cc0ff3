//! Input past a limit is refused by a process whose memory is too limited to hold it.

#![cfg(target_os = "linux")]

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

/// The memory limit, in KiB. It counts thread stacks and the allocator's reserves too.
const CAP: &str = "524288";
const INTENT: &str = "{kind: ChangeCidr, pods: 10.2.0.0/16}";

fn refusal(folder: &Path, example: &str, arguments: &str) -> String {
    let program = std::env::current_exe()
        .unwrap()
        .with_file_name("../examples")
        .join(example);
    let mut capped = Command::new("sh");
    capped
        .args(["-c", r#"ulimit -v "$0" && exec "$@""#, CAP])
        .arg(program)
        .args(arguments.split(' '));
    let done = capped.current_dir(folder).output().unwrap();
    assert_eq!(
        done.status.code(),
        Some(1),
        "{example} {arguments}: {done:?}"
    );
    String::from_utf8(done.stderr).unwrap()
}

fn folder() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let plan = include_str!("../../core/tests/formats/1/taints-plan.json");
    for (name, text) in [
        ("intent", INTENT),
        ("targets", "{}"),
        ("plan", plan),
        ("small", "a: 1"),
        ("s/logs/a", ""),
    ] {
        write(&folder.path().join(name), text);
    }
    folder
}

fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap())
        .and_then(|()| fs::write(path, text))
        .unwrap();
}

#[test]
fn a_file_that_is_too_large_is_named_with_its_limit() {
    for (name, gibibytes, example, arguments, limit) in [
        ("intent", 9, "plan", "s intent", "1 MiB"),
        ("targets", 9, "capture", "targets intent out", "4 MiB"),
        ("plan", 9, "apply", "targets plan journal", "256 MiB"),
        (
            "journal",
            9,
            "apply",
            "targets plan journal --status",
            "1024 MiB",
        ),
        ("big", 9, "patch", "big small", "64 MiB"),
        ("big", 9, "patch", "small big", "64 MiB"),
        ("s/cluster/pods.json", 9, "plan", "s intent", "4 GiB"),
        ("s/nodes/a/files/etc/hosts", 1, "plan", "s intent", "16 MiB"),
        (
            "s/nodes/a/iptables-nft-save",
            1,
            "plan",
            "s intent",
            "256 MiB",
        ),
        ("s/snapshot.yaml", 1, "plan", "s intent", "16 MiB"),
        ("s/aws/subnets.json", 1, "plan", "s intent", "64 MiB"),
        ("s/logs/controller", 1, "plan", "s intent", "64 MiB"),
    ] {
        let folder = folder();
        write(&folder.path().join(name), "");
        // A sparse file takes no disk space.
        File::create(folder.path().join(name))
            .unwrap()
            .set_len(gibibytes << 30)
            .unwrap();
        let said = refusal(folder.path(), example, arguments);
        assert!(
            said.contains(name.trim_start_matches("s/")) && said.contains(limit),
            "{name}: {said}"
        );
    }
}

#[test]
fn a_small_file_that_would_grow_without_end_is_refused() {
    let aliases = (1..40).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1));
    for text in [
        format!("a0: &a0 x\n{}", aliases.collect::<String>()),
        "[".repeat(500_000),
        "{\"a\":".repeat(100_000),
    ] {
        for (name, example, arguments) in [
            ("intent", "plan", "s intent"),
            ("targets", "capture", "targets intent out"),
            ("plan", "apply", "targets plan journal"),
            ("big", "patch", "big small"),
            ("s/cluster/pods.yaml", "plan", "s intent"),
            ("s/cluster/pods.json", "plan", "s intent"),
            ("s/snapshot.yaml", "plan", "s intent"),
        ] {
            let folder = folder();
            write(&folder.path().join(name), &text);
            let said = refusal(folder.path(), example, arguments);
            assert!(
                said.contains(name.trim_start_matches("s/")) && said.len() < 1000,
                "{name}: {said}"
            );
        }
    }
}
