//! The `patch` example, run as an operator runs it.
#![cfg(unix)]

use std::fs;
use std::process::Command;

const MANIFEST: &str = "samples/patch/shop.yaml";
const CHANGE: &str = "samples/patch/change.yaml";

/// Runs the example and returns its exit code, stdout and stderr. It gets at most 256 MiB of memory
/// where the system can enforce that.
fn patch(arguments: &[&str]) -> (Option<i32>, String, String) {
    let program = std::env::current_exe()
        .unwrap()
        .with_file_name("../examples/patch");
    let capped = "ulimit -v 262144 2>/dev/null; exec \"$@\"";
    let done = Command::new("sh")
        .args(["-c", capped, "sh"])
        .arg(program)
        .args(arguments)
        .output()
        .unwrap();
    (
        done.status.code(),
        String::from_utf8(done.stdout).unwrap(),
        String::from_utf8(done.stderr).unwrap(),
    )
}

#[test]
fn the_sample_changes_as_the_manual_shows() {
    let diff = include_str!("../../docs/patch.md")
        .split("```diff\n")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let side = |sign| {
        diff.lines()
            .filter(|line| line.starts_with([' ', sign]))
            .map(|line| format!("{}\n", &line[1..]))
            .collect::<String>()
    };
    let before = fs::read_to_string(MANIFEST).unwrap();
    assert_ne!(side('-'), side('+'));
    assert_eq!(
        patch(&[MANIFEST, CHANGE]),
        (
            Some(0),
            before.replace(&side('-'), &side('+')),
            String::new()
        )
    );
}

#[test]
fn an_error_prints_nothing_and_names_its_file() {
    let (code, out, errors) = patch(&[MANIFEST, CHANGE, "--namespace", "shop"]);
    assert_eq!(code, Some(1));
    assert_eq!(out.as_str(), "");
    assert!(
        errors.contains(
            "shop.yaml: the manifest has no Deployment \"web\" in the namespace \"shop\""
        ),
        "{errors}"
    );
    assert!(
        patch(&[MANIFEST, CHANGE, "--type", "json"])
            .2
            .contains("change.yaml, line 1")
    );
    assert_eq!(patch(&[MANIFEST, CHANGE, "--type", "other"]).0, Some(2));
}

#[test]
fn hostile_yaml_is_refused_within_the_memory_cap_as_a_manifest_and_as_a_patch() {
    let level = |n: usize| {
        format!(
            "k{n}: &k{n} [{}]\n",
            vec![format!("*k{}", n - 1); 9].join(",")
        )
    };
    let scratch = tempfile::NamedTempFile::new().unwrap();
    let path = scratch.path().to_str().unwrap();
    for (text, words) in [
        ("a: &a [*a]".to_owned(), "inside the value"),
        (
            "k0: &k0 x\n".to_owned() + &(1..10).map(level).collect::<String>(),
            "32 MiB",
        ),
        (
            format!("a: &a [{}]\nb: [{}]", "x,".repeat(5000), "*a,".repeat(5000)),
            "32 MiB",
        ),
        ("[".repeat(100_000), "100 levels"),
        ("- ".repeat(100_000), "100 levels"),
        ("#".repeat((64 << 20) + 1), "64 MiB"),
    ] {
        fs::write(path, text).unwrap();
        for (code, _, errors) in [patch(&[path, CHANGE]), patch(&[MANIFEST, path])] {
            assert!(code == Some(1) && errors.contains(words), "{errors}");
        }
    }
}
