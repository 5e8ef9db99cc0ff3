//! Checks the plan's firewall steps, and their simulation, against the real iptables of both
//! backends.
//!
//! Each script runs in a network namespace of its own, so the machine's rules are never touched.

use std::process::Command;
use std::time::Duration;

use kuberefit::__runner::{
    Journal, Next, Operation, Reply, Reversible, Settings, SnapshotBuilder, start_run,
};
use kuberefit::{Plan, Snapshot};

const SAMPLE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../examples/samples/microk8s-pods/snapshot"
);
const MICROK8S_RULE_END: &str = "-m comment --comment 'generated for MicroK8s pods' -j ACCEPT";

fn in_namespace(script: &str) -> String {
    let done = Command::new("unshare")
        .args(["--net", "sh", "-ec", script])
        .output()
        .unwrap();
    assert!(
        done.status.success(),
        "{script}\n{}",
        String::from_utf8_lossy(&done.stderr)
    );
    String::from_utf8(done.stdout).unwrap()
}

fn rules(dump: &str) -> Vec<&str> {
    dump.lines().filter(|line| !line.starts_with('#')).collect()
}

/// The sample, with this as the only dump of the node `alder`.
async fn snapshot_with(name: &str, dump: &str) -> Snapshot {
    let sample = kuberefit_runner::load(SAMPLE).await.unwrap();
    let others = sample
        .to_files()
        .filter(|(path, _)| !path.starts_with("nodes/alder/iptables"));
    Snapshot::from_files(others.chain([(format!("nodes/alder/{name}"), dump.as_bytes().into())]))
        .unwrap()
}

fn dump_in(snapshot: &Snapshot, name: &str) -> String {
    let (_, bytes) = snapshot
        .to_files()
        .find(|(path, _)| *path == format!("nodes/alder/{name}"))
        .unwrap();
    String::from_utf8(bytes.into_owned()).unwrap()
}

/// Takes the plan's steps for one backend of `alder`, and adds their commands to a script that sets
/// the rules up.
fn run(
    plan: &Plan,
    journal: Journal,
    rollback: bool,
    program: &str,
    script: &mut String,
) -> String {
    let all = plan.steps().chain(
        plan.rollback(plan.steps().map(|step| step.id.as_str()))
            .unwrap(),
    );
    let skip = all
        .map(|step| step.id.clone())
        .filter(|id| !id.ends_with(&format!("{program}@alder")))
        .collect();
    let settings = Settings {
        rollback,
        skip,
        ..Settings::default()
    };
    let mut records = String::new();
    let mut run = start_run(plan, journal, &settings, false).unwrap();
    loop {
        match run.next(Duration::ZERO, false).unwrap() {
            Next::Observe { step, .. } => {
                let mut seen = SnapshotBuilder::default();
                let save = format!("{program}-save");
                seen.output(
                    "alder",
                    &save,
                    in_namespace(&format!("{script}{save}")).into(),
                )
                .unwrap();
                let reply = Reply::Observed(seen.snapshot().clone());
                run.handle(step, reply, Duration::ZERO).unwrap();
            }
            Next::Perform { step, operations } => {
                let [Operation::Run { command, input, .. }] = &operations[..] else {
                    panic!("one command")
                };
                *script += &format!("{} <<'EOF'\n{input}EOF\n", command.join(" "));
                run.handle(step, Reply::Performed, Duration::ZERO).unwrap();
            }
            Next::Record(record) => records += &record.line(""),
            Next::End => return records,
            Next::Pause { step, .. } => run.handle(step, Reply::Paused, Duration::ZERO).unwrap(),
            Next::Tell(_) | Next::Recheck | Next::Idle => {}
        }
    }
}

#[tokio::test]
#[ignore = "needs root and iptables; run `make test-live`"]
async fn the_steps_give_the_simulated_dump_and_the_rollback_gives_the_first() {
    let microk8s_rule =
        |side: &str, range: u8| format!("-A FORWARD -{side} 10.{range}.0.0/16 {MICROK8S_RULE_END}");
    let neighbours = [
        "-P FORWARD DROP",
        "-N mine",
        "-A INPUT -j mine",
        "-A OUTPUT -j mine",
        "-A mine -j RETURN",
    ]
    .map(String::from);
    let copies = [
        microk8s_rule("s", 1),
        microk8s_rule("s", 2),
        "-A FORWARD -j mine".into(),
        microk8s_rule("d", 1),
        microk8s_rule("s", 2),
        microk8s_rule("s", 1),
        microk8s_rule("d", 1),
    ];
    let crowded = [&neighbours[..], &copies].concat();
    for program in ["iptables-legacy", "iptables-nft"] {
        for setup in [&crowded[..], &neighbours[..]] {
            let mut script: String = setup
                .iter()
                .map(|rule| format!("{program} {rule}\n"))
                .collect();
            // This file name does not give the backend, so the dump's header must identify it.
            let name = "iptables-save";
            let before = in_namespace(&format!("{script}{program}-save"));
            let snapshot = snapshot_with(name, &before).await;
            let plan = kuberefit::plan(
                &snapshot,
                &"kind: ChangeCidr\npods: 10.2.0.0/16".parse().unwrap(),
            )
            .unwrap();

            let journal = Journal::new(&plan, String::new());
            let journal = journal.header() + &run(&plan, journal, false, program, &mut script);
            // This is how MicroK8s decides at each start that it need not add its rules again.
            let after = in_namespace(&format!(
                "{script}{program} -C FORWARD -s 10.2.0.0/16 {MICROK8S_RULE_END}\n{program}-save"
            ));
            assert_eq!(
                rules(&dump_in(&plan.simulate(&snapshot).unwrap(), name)),
                rules(&after)
            );

            let (journal, _) = Journal::read(&plan, journal.as_bytes(), String::new()).unwrap();
            run(&plan, journal, true, program, &mut script);
            assert_eq!(
                rules(&in_namespace(&format!("{script}{program}-save"))),
                rules(&before)
            );
        }
    }
}
