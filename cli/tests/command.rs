//! The command, on the samples and without a cluster.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/samples");

struct Ran {
    code: i32,
    out: String,
    err: String,
}

/// Runs the command in a folder. `@` in an argument stands for the folder of samples.
fn run(folder: &TempDir, line: &str) -> Ran {
    let done = Command::new(env!("CARGO_BIN_EXE_kuberefit"))
        .args(
            line.split_whitespace()
                .map(|word| word.replace('@', SAMPLES)),
        )
        .current_dir(folder)
        .env("KUBECONFIG", "no-such-kubeconfig")
        .env_remove("KUBERNETES_SERVICE_HOST")
        .output()
        .unwrap();
    Ran {
        code: done.status.code().unwrap(),
        out: String::from_utf8(done.stdout).unwrap(),
        err: String::from_utf8(done.stderr).unwrap(),
    }
}

/// A folder with an intent, and with the plan for it in `plan.json`.
fn planned(accept: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    let intent = format!("kind: ChangeCidr\npods: 10.2.0.0/16\naccept: [{accept}]");
    fs::write(folder.path().join("intent.yaml"), intent).unwrap();
    let ran = run(
        &folder,
        "plan intent.yaml --snapshot @/microk8s-pods/snapshot --ssh ubuntu --out plan.json",
    );
    assert_eq!(ran.code, 0, "{}", ran.err);
    folder
}

const ALL_RISKS: &str = "old-range-mentioned, untried-path";

#[test]
fn a_stored_plan_is_shown_as_it_was_when_it_was_made() {
    let folder = planned("");
    for form in [
        "",
        "--markdown",
        "--summary",
        "--markdown --summary",
        "--json",
    ] {
        let made = run(
            &folder,
            &format!("plan intent.yaml --snapshot @/microk8s-pods/snapshot --check {form}"),
        );
        let shown = run(&folder, &format!("show plan.json {form}"));
        assert_eq!((made.code, shown.code), (4, 0));
        assert!(made.out.contains("10.2.0.0/16") && !made.out.contains('\x1b'));
        assert_eq!(shown.out, made.out);
    }
    fs::write(
        folder.path().join("intent.yaml"),
        "{kind: ChangeCidr, pods: 127.0.0.0/16}",
    )
    .unwrap();
    assert_eq!(
        run(
            &folder,
            "plan intent.yaml --snapshot @/microk8s-pods/snapshot --out blocked.json"
        )
        .code,
        3
    );
    assert_eq!(run(&folder, "apply blocked.json --yes").code, 3);
}

#[test]
fn each_mistake_gets_one_sentence_that_says_what_to_try() {
    let folder = planned(ALL_RISKS);
    for (line, words) in [
        ("show nothing.json", "there is no plan at \"nothing.json\""),
        ("show intent.yaml", "is an intent, not a plan"),
        ("plan plan.json", "`show` prints a stored plan"),
        (
            "plan intent.yaml --snapshot nowhere",
            "there is no snapshot folder",
        ),
        (
            "plan intent.yaml --snapshot @/microk8s-pods/snapshot --out intent.yaml",
            "choose another --out",
        ),
        (
            "plan intent.yaml --targets nothing.yaml",
            "there is no targets file",
        ),
        ("inspect", "no kubeconfig was found"),
        ("status plan.json", "there is no journal at plan.journal"),
        (
            "rollback plan.json --yes",
            "there is no journal at plan.journal",
        ),
        ("apply plan.json", "pass --yes"),
        ("explain range-overlaps", "did you mean range-overlap?"),
        ("rewrite plan.json nowhere", "there is no folder"),
    ] {
        let ran = run(&folder, line);
        assert_eq!(
            (ran.code, ran.out.as_str(), ran.err.lines().count()),
            (1, "", 1),
            "{line}: {}",
            ran.err
        );
        assert!(
            ran.err.starts_with("error: ") && ran.err.contains(words),
            "{line}: {}",
            ran.err
        );
    }
    for line in [
        "",
        "aply plan.json",
        "inspect --free many",
        "inspect --free 16 --avoid 10.0.0.1/8",
        "show plan.json --json --markdown",
    ] {
        assert_eq!(run(&folder, line).code, 2, "{line}");
    }
    assert!(
        run(&planned(""), "apply plan.json --yes")
            .err
            .contains("[risk-open]")
    );
}

#[test]
fn apply_uses_the_flags_that_were_saved_beside_the_plan() {
    let folder = planned(ALL_RISKS);
    let line = "plan intent.yaml --snapshot @/microk8s-pods/snapshot --out plan.json";
    run(&folder, &format!("{line} --kubeconfig saved-config"));
    assert!(
        run(&folder, "apply plan.json --yes")
            .err
            .contains("saved-config")
    );
    assert!(
        run(&folder, "apply plan.json --yes --kubeconfig other-config")
            .err
            .contains("other-config")
    );
    run(&folder, line);
    assert!(
        run(&folder, "apply plan.json --yes")
            .err
            .contains("no kubeconfig was found")
    );
}

#[test]
fn inspect_gives_text_json_and_a_free_range() {
    let folder = TempDir::new().unwrap();
    let inspect = |flags: &str| {
        run(
            &folder,
            &format!("inspect --snapshot @/ranges/snapshot {flags}"),
        )
        .out
    };
    assert!(
        inspect("").contains("10.244.0.0/16        the pod range"),
        "{}",
        inspect("")
    );
    assert_eq!(
        inspect("--json").parse::<Value>().unwrap()["network"],
        "Flannel"
    );
    assert_eq!(
        inspect("--free /16 --avoid 10.128.0.0/16"),
        "10.129.0.0/16\n"
    );
}

#[test]
fn a_rewrite_prints_a_diff_and_changes_files_only_in_place() {
    let folder = planned("");
    let at = |name: &str| folder.path().join(name);
    fs::create_dir_all(at("apps/.git")).unwrap();
    for name in ["apps/a.yaml", "apps/.git/a"] {
        fs::write(at(name), "allow: [10.1.0.0/16] # pods\r\nhosts: 10.1.*\r\n").unwrap();
    }
    fs::write(at("apps/logo.png"), [0x89, 0xff, 0]).unwrap();
    let before = fs::read_to_string(at("apps/a.yaml")).unwrap();

    let ran = run(&folder, "rewrite plan.json apps --beside");
    assert!(
        ran.out
            .contains("+allow: [10.1.0.0/16, 10.2.0.0/16] # pods"),
        "{}{}",
        ran.out,
        ran.err
    );
    assert!(ran.err.contains("apps/a.yaml, line 2: 10.1.*") && !ran.out.contains(".git"));
    assert_eq!(fs::read_to_string(at("apps/a.yaml")).unwrap(), before);

    let plan = fs::read(at("plan.json")).unwrap();
    assert_eq!(run(&folder, "rewrite plan.json . --in-place").code, 0);
    assert_eq!(fs::read(at("plan.json")).unwrap(), plan);
    assert_eq!(
        fs::read_to_string(at("apps/a.yaml")).unwrap(),
        before.replace("10.1.0", "10.2.0")
    );
    assert_eq!(fs::read_to_string(at("apps/.git/a")).unwrap(), before);
}

#[test]
fn a_patch_of_several_files_changes_all_or_none() {
    let folder = TempDir::new().unwrap();
    let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    let read = |name: &str| fs::read_to_string(folder.path().join(name)).unwrap();
    write("change.yaml", "kind: Deployment\nspec: {replicas: 3}");
    write("web.yaml", "kind: Deployment\nspec: {replicas: 1} # kept\n");
    write("other.yaml", "kind: Service\n");
    write("broken.yaml", "a: [");

    assert_eq!(
        run(&folder, "patch change.yaml web.yaml broken.yaml --in-place").code,
        1
    );
    assert!(read("web.yaml").contains("replicas: 1"));
    assert!(
        run(&folder, "patch change.yaml other.yaml")
            .err
            .contains("[patch-no-target]")
    );
    assert_eq!(
        run(&folder, "patch change.yaml other.yaml web.yaml --in-place").code,
        0
    );
    assert_eq!(
        (read("web.yaml"), read("other.yaml")),
        (
            "kind: Deployment\nspec: {replicas: 3} # kept\n".into(),
            "kind: Service\n".into()
        )
    );
}

#[test]
fn it_has_a_version_completions_and_the_name_of_a_kubectl_plugin() {
    let folder = TempDir::new().unwrap();
    assert_eq!(
        run(&folder, "--version").out,
        format!("kuberefit {}\n", env!("CARGO_PKG_VERSION"))
    );
    assert!(run(&folder, "completions bash").out.contains("--snapshot"));
    let help = Command::new(env!("CARGO_BIN_EXE_kubectl-refit"))
        .args(["apply", "--help"])
        .output()
        .unwrap();
    assert!(
        String::from_utf8(help.stdout)
            .unwrap()
            .contains("Usage: kubectl refit apply")
    );
}

#[test]
fn the_manuals_commands_on_samples_run() {
    let root = Path::new(SAMPLES).join("../..");
    let manual = fs::read_to_string(root.join("docs/command.md")).unwrap();
    let lines = manual
        .lines()
        .filter_map(|line| line.strip_prefix("kuberefit "));
    let lines = Vec::from_iter(lines.filter(|line| line.contains("examples/samples")));
    assert!(lines.len() > 2);
    let folder = TempDir::new().unwrap();
    for line in lines {
        let ran = run(&folder, &line.replace("examples/samples", "@"));
        assert!(ran.code == 0 && !ran.out.is_empty(), "{line}: {}", ran.err);
    }
}
