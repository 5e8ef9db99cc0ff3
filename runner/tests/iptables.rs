//! Holds the plan's firewall steps, and their simulation, to the real iptables of both backends.
//!
//! Each script runs in a network namespace of its own, so the machine's rules are never touched.

use std::process::Command;

use kuberefit::Snapshot;

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/samples/microk8s-pods/snapshot");
const OWN: &str = "-m comment --comment 'generated for MicroK8s pods' -j ACCEPT";

fn in_namespace(script: &str) -> String {
    let done = Command::new("unshare").args(["--net", "sh", "-ec", script]).output().unwrap();
    assert!(done.status.success(), "{script}\n{}", String::from_utf8_lossy(&done.stderr));
    String::from_utf8(done.stdout).unwrap()
}

fn rules(dump: &str) -> Vec<&str> {
    dump.lines().filter(|line| !line.starts_with('#')).collect()
}

/// The sample, with this as the only dump of the node `alder`.
async fn snapshot_with(name: &str, dump: &str) -> Snapshot {
    let sample = kuberefit_runner::load(SAMPLE).await.unwrap();
    let others = sample.to_files().filter(|(path, _)| !path.starts_with("nodes/alder/iptables"));
    Snapshot::from_files(others.chain([(format!("nodes/alder/{name}"), dump.as_bytes().into())])).unwrap()
}

fn dump_in(snapshot: &Snapshot, name: &str) -> String {
    let (_, bytes) = snapshot.to_files().find(|(path, _)| *path == format!("nodes/alder/{name}")).unwrap();
    String::from_utf8(bytes.into_owned()).unwrap()
}

#[tokio::test]
#[ignore = "needs root and iptables; run `make test-live`"]
async fn the_reviewed_rules_give_the_simulated_dump_and_the_rollback_gives_the_first() {
    let own = |side: &str| format!("-A FORWARD -{side} 10.1.0.0/16 {OWN}");
    let neighbours =
        ["-P FORWARD DROP", "-N mine", "-A INPUT -j mine", "-A OUTPUT -j mine", "-A mine -j RETURN"].map(String::from);
    let crowded = [&neighbours[..], &[own("s"), "-A FORWARD -j mine".into(), own("d"), own("s"), own("d")]].concat();
    for program in ["iptables-legacy", "iptables-nft"] {
        for setup in [&crowded[..], &neighbours[..]] {
            let setup: String = setup.iter().map(|rule| format!("{program} {rule}\n")).collect();
            // Under the plain name, the dump's own header must tell the backend.
            let (name, before) = ("iptables-save", in_namespace(&format!("{setup}{program}-save")));
            let mut snapshot = snapshot_with(name, &before).await;
            let plan = kuberefit::plan(&snapshot, &"kind: ChangeCidr\npods: 10.2.0.0/16".parse().unwrap()).unwrap();

            let mut script = setup.clone();
            let mut is_ours = false;
            let review = plan.to_string();
            let mut scope = "";
            for line in review.lines().map(str::trim).take_while(|line| *line != "Rollback") {
                scope = if line.starts_with("On ") { line } else { scope };
                match (line.strip_prefix("+ -A "), line.strip_prefix("- -A ")) {
                    (Some(rule), _) if is_ours => script += &format!("{program} -A {rule}\n"),
                    (_, Some(rule)) if is_ours => script += &format!("{program} -D {rule}\n"),
                    _ if line.contains("FORWARD chain of") => {
                        is_ours = line.contains(program) && scope.contains("alder")
                    }
                    _ => {}
                }
            }
            // This is how MicroK8s decides at each start that it need not add its rules again.
            script += &format!("{program} -C FORWARD -s 10.2.0.0/16 {OWN}\n{program}-save");
            snapshot = plan.simulate(&snapshot).unwrap();
            assert_eq!(rules(&dump_in(&snapshot, name)), rules(&in_namespace(&script)));

            let undo = plan.rollback(plan.steps().map(|step| step.id.as_str())).unwrap();
            undo.iter().for_each(|step| step.simulate(&mut snapshot).unwrap());
            assert_eq!(dump_in(&snapshot, name), before);
        }
    }
}
