//! What the `apply` and `capture` examples do without a cluster. The live tests run them with one.

use std::fs;
use std::process::Command;

use kuberefit::Targets;

const SNAPSHOT: &str = "samples/microk8s-pods/snapshot";

fn example(name: &str, arguments: &[&str]) -> (i32, String) {
    let program = std::env::current_exe()
        .unwrap()
        .with_file_name("../examples")
        .join(name);
    let done = Command::new(program).args(arguments).output().unwrap();
    (
        done.status.code().unwrap(),
        String::from_utf8([done.stdout, done.stderr].concat()).unwrap(),
    )
}

#[test]
fn each_outcome_has_its_exit_code() {
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str, content: &str| {
        fs::write(folder.path().join(name), content).unwrap();
        folder.path().join(name).to_str().unwrap().to_owned()
    };
    let stored = |name, intent: &str| file(name, &example("plan", &[SNAPSHOT, intent, "--json"]).1);
    let plan = stored("plan.json", "samples/taints/intent.yaml");
    let blocked = stored(
        "blocked.json",
        &file("intent.yaml", "kind: EditTaints\nnodes: oak\ntaints: a-"),
    );
    let targets = file("targets.yaml", "\nnode: {}");
    let journal = file("journal", "");
    for (name, arguments, code, words) in [
        (
            "apply",
            vec![&*targets, &plan, &journal, "--status"],
            0,
            "Not started: 0 of 1 step.\nNext: taint-dedicated:NoSchedule@birch",
        ),
        (
            "apply",
            vec![&targets, &plan, "no-journal", "--status"],
            1,
            "no-journal",
        ),
        (
            "apply",
            vec![&targets, &plan, &journal],
            1,
            "targets.yaml, line 2: unknown field \"node\"; did you mean \"nodes\"?",
        ),
        (
            "apply",
            vec![&targets, &plan, &journal, "--rollback", "--until", "1"],
            2,
            "cannot be used with",
        ),
        ("apply", vec![&targets, &blocked, &journal], 3, "blocked"),
        (
            "capture",
            vec![&targets, "samples/taints/intent.yaml"],
            2,
            "<DIR>",
        ),
    ] {
        let (found, said) = example(name, &arguments);
        assert!(
            found == code && said.contains(words),
            "{arguments:?} gave {found}: {said}"
        );
    }
}

#[test]
fn the_sample_targets_and_those_in_the_manual_can_be_read() {
    let manual = include_str!("../../docs/apply.md")
        .split("```yaml\n")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    for text in [manual, include_str!("../samples/targets.yaml")] {
        assert_ne!(text.parse::<Targets>().unwrap(), Targets::default());
    }
}
