//! The `plan` example, run as an operator runs it.

use std::fs;
use std::process::Command;

const SNAPSHOT: &str = "samples/microk8s-pods/snapshot";
const INTENT: &str = "samples/microk8s-pods/intent.yaml";

/// Runs the example and returns its exit code, stdout and stderr. `cargo test` builds the examples
/// beside the folder of this test.
fn plan(arguments: &[&str]) -> (i32, String, String) {
    let program = std::env::current_exe()
        .unwrap()
        .with_file_name("../examples/plan");
    let done = Command::new(program)
        .args(arguments)
        .env_remove("CLICOLOR_FORCE")
        .output()
        .unwrap();
    (
        done.status.code().unwrap(),
        String::from_utf8(done.stdout).unwrap(),
        String::from_utf8(done.stderr).unwrap(),
    )
}

#[test]
fn with_no_arguments_it_plans_the_sample_and_no_form_shows_the_proxy_password() {
    let env = fs::read_to_string(format!(
        "{SNAPSHOT}/nodes/alder/files/var/snap/microk8s/current/args/containerd-env"
    ));
    assert!(env.unwrap().contains("sample-password"));
    for (arguments, start) in [
        (&[][..], "Move the pods"),
        (&["--markdown"], "# Move the pods"),
        (&["--json"], "{\n  \"format\": 1"),
    ] {
        let (code, out, errors) = plan(arguments);
        assert_eq!(code, 0);
        assert_eq!(errors.as_str(), "");
        assert!(
            out.starts_with(start) && out.contains("containerd-env"),
            "{out}"
        );
        assert!(!out.contains("sample-password") && !out.contains('\x1b'));
    }
}

#[test]
fn the_exit_code_tells_the_outcome() {
    let scratch = tempfile::tempdir().unwrap();
    let path = |name: &str| scratch.path().join(name).to_str().unwrap().to_owned();
    fs::write(
        path("blocked.yaml"),
        "kind: ChangeCidr\npods: 192.168.0.0/16",
    )
    .unwrap();
    fs::write(path("wrong.yaml"), "kind: ChangeCidr\npods: 10.2.0.5/16").unwrap();

    assert_eq!(
        plan(&[SNAPSHOT, INTENT, "--check", "--simulate", &path("after")]).0,
        4
    );
    assert_eq!(plan(&[&path("after"), INTENT, "--check"]).0, 0);
    assert_eq!(
        plan(&[
            SNAPSHOT,
            &path("blocked.yaml"),
            "--check",
            "--simulate",
            &path("never")
        ])
        .0,
        3
    );
    assert!(!scratch.path().join("never").exists());
    assert_eq!(plan(&[SNAPSHOT]).0, 2);
    assert_eq!(plan(&["--json", "--markdown"]).0, 2);
    let (code, out, errors) = plan(&[SNAPSHOT, &path("wrong.yaml")]);
    assert_eq!(code, 1);
    assert_eq!(out.as_str(), "");
    assert!(
        errors.contains("wrong.yaml, line 2: 10.2.0.5/16 has host bits set"),
        "{errors}"
    );
}

#[test]
fn the_readmes_excerpt_is_what_the_sample_prints() {
    let readme = include_str!("../../README.md");
    let printed = plan(&[]).1;
    let excerpt = readme
        .split("```text")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let mut printed = printed.lines();
    assert!(excerpt.lines().count() > 10);
    for line in excerpt
        .lines()
        .filter(|line| !matches!(line.trim(), "" | "…"))
    {
        assert!(
            printed.any(|printed_line| printed_line == line),
            "the plan no longer has, or has moved: {line}"
        );
    }
}

#[test]
fn each_other_sample_has_steps() {
    for (snapshot, intent) in [
        ("microk8s-pods", "taints"),
        ("pin", "pin"),
        ("pin", "tolerations"),
        ("rename", "rename"),
        ("rename", "join"),
        ("subnets", "subnets"),
        ("ranges", "ranges"),
        ("k3s", "k3s"),
        ("calico-operator", "calico-operator"),
        ("cilium", "cilium"),
    ] {
        let (code, out, _) = plan(&[
            &format!("samples/{snapshot}/snapshot"),
            &format!("samples/{intent}/intent.yaml"),
            "--check",
        ]);
        assert!(
            code == 4 && out.contains("What the change survives"),
            "{out}"
        );
    }
}
