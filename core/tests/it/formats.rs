//! Stored files. The samples under `formats/` are frozen: a new format version adds a folder.

use std::collections::BTreeSet;

use kuberefit::__runner::{
    Journal, Machine, Record, access_for_node, api_server, management_server, probe_image,
};
use kuberefit::{Intent, Plan, Snapshot, Stage, Targets};
use serde_json::{Value, json};

use crate::cluster::{Cluster, NEW, assert_has, to};
use crate::jobs::{jobs, leaves, stored_steps};

const PLAN: &str = include_str!("../formats/1/plan.json");

fn snapshot() -> Snapshot {
    let files: Vec<(String, String)> =
        serde_json::from_str::<Value>(include_str!("../formats/1/snapshot-files.json"))
            .unwrap()
            .as_object()
            .unwrap()
            .iter()
            .map(|(path, text)| (path.clone(), text.as_str().unwrap().to_owned()))
            .collect();
    Snapshot::from_files(files).unwrap()
}

#[test]
fn a_format_1_plan_opens_whole_and_still_acts() {
    let plan = Plan::from_json(PLAN).unwrap();
    assert_eq!(plan.to_json(), PLAN);
    assert_eq!(
        plan.intent(),
        &include_str!("../formats/1/intent.yaml")
            .parse::<Intent>()
            .unwrap()
    );
    assert!(
        !kuberefit::plan(&snapshot(), plan.intent())
            .unwrap()
            .is_empty()
    );
    assert!(
        kuberefit::plan(&plan.simulate(&snapshot()).unwrap(), plan.intent())
            .unwrap()
            .is_empty()
    );
}

#[test]
fn a_format_1_plan_of_taints_opens_whole_and_still_acts() {
    let stored = include_str!("../formats/1/taints-plan.json");
    let plan = Plan::from_json(stored).unwrap();
    assert_eq!(plan.to_json().as_str(), stored);
    assert_eq!(plan.steps().count(), 1);
    assert!(
        kuberefit::plan(&plan.simulate(&snapshot()).unwrap(), plan.intent())
            .unwrap()
            .is_empty()
    );
}

fn rewritten(record: &str) -> String {
    let mut fields: serde_json::Map<String, Value> = serde_json::from_str(record).unwrap();
    let at = fields.shift_remove("at").unwrap();
    serde_json::from_value::<Record>(fields.into())
        .unwrap()
        .line(at.as_str().unwrap())
}

#[test]
fn a_format_1_journal_opens_whole_with_its_plan() {
    let plan = Plan::from_json(PLAN).unwrap();
    let stored = include_str!("../formats/1/journal.jsonl");
    let (journal, whole) = Journal::read(&plan, stored.as_bytes(), String::new()).unwrap();
    let status = journal.status(&plan).unwrap();
    assert_eq!(whole + 1, stored.len());
    assert_eq!(journal.id(), "5d1c0a7be9f34c21");
    assert_eq!(journal.hosts().len(), 2);
    assert_eq!(status.stage, Stage::RollingBack);
    assert_eq!(status.done, 1);
    assert_eq!(status.skipped, vec!["edit-cni-env@alder".to_owned()]);
    assert_eq!(status.next.unwrap(), "disable-new-pool");
    for line in stored.split_inclusive('\n').skip(1) {
        assert_eq!(rewritten(line), line);
    }
}

#[test]
fn a_format_1_capture_opens_whole() {
    let header = include_str!("../formats/1/captured-snapshot.yaml");
    let snapshot = Snapshot::from_files([("snapshot.yaml", header)]).unwrap();
    assert_eq!(snapshot.to_files().next().unwrap().1, header.as_bytes());
    assert_eq!(
        snapshot.gaps().collect::<Vec<_>>(),
        ["node birch: birch does not answer"]
    );
}

#[test]
fn format_1_targets_name_the_same_cluster_and_hosts() {
    let targets: Targets = include_str!("../formats/1/targets.yaml").parse().unwrap();
    assert_eq!(api_server(&targets), (Some("~/.kube/config"), Some("prod")));
    assert_eq!(management_server(&targets), None);
    assert_eq!(probe_image(&targets), "busybox:1.37");
    // That image is also the default, so another shows that the field is read.
    let edited = include_str!("../formats/1/targets.yaml").replace("busybox:", "mirror/busybox:");
    assert_eq!(probe_image(&edited.parse().unwrap()), "mirror/busybox:1.37");

    let machine = json!({"machineId": "ab12", "address": "192.0.2.7"});
    let machine: Machine = serde_json::from_value(machine).unwrap();

    let alder = access_for_node(&targets, "alder", &machine).unwrap();
    assert_eq!(alder.ssh, None);
    assert_eq!(alder.ssh_config, None);
    assert!(alder.prefix.is_empty());
    assert!(!alder.sudo);

    let birch = access_for_node(&targets, "birch", &machine).unwrap();
    assert_eq!(birch.ssh, None);
    assert_eq!(birch.ssh_config, None);
    assert_eq!(birch.prefix, ["multipass", "exec", "birch", "--", "sudo"]);
    assert!(!birch.sudo);

    let any_other = access_for_node(&targets, "cedar", &machine).unwrap();
    assert_eq!(any_other.ssh.as_deref(), Some("ubuntu@192.0.2.7"));
    assert_eq!(any_other.ssh_config.as_deref(), Some("ssh_config"));
    assert!(any_other.prefix.is_empty());
    assert!(any_other.sudo);
}

#[test]
fn a_plan_saved_on_windows_opens() {
    let saved: Vec<u8> = format!("\u{feff}{}", PLAN.replace('\n', "\r\n"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    assert_eq!(Plan::from_json(saved), Plan::from_json(PLAN));
}

#[test]
fn a_later_format_is_named_before_anything_else_is_read() {
    assert_eq!(
        Plan::from_json(r#"{"phases": 7, "format": 2}"#)
            .unwrap_err()
            .code(),
        "format-unknown"
    );
    for file in ["snapshot.yaml", "predicted.yaml"] {
        assert_eq!(
            Snapshot::from_files([(file, "what: new\nformat: 2")])
                .unwrap_err()
                .code(),
            "format-unknown"
        );
    }
}

#[test]
fn a_plan_that_was_tampered_with_is_refused() {
    let step = "/phases/1/steps/0";
    for (pointer, key, value, words) in [
        (
            format!("{step}/action"),
            "onlyIf",
            json!(true),
            "unknown field `onlyIf`",
        ),
        (
            format!("{step}/action"),
            "type",
            json!("shell"),
            "unknown variant `shell`",
        ),
        (
            format!("{step}/action"),
            "path",
            json!("/var/snap/../../etc/shadow"),
            "malformed",
        ),
        (format!("{step}/action"), "node", json!("../x"), "malformed"),
        (
            "/phases/0/steps/0/action".into(),
            "comment",
            json!("x\n-F"),
            "malformed",
        ),
        (
            "/phases/3/steps/0/action".into(),
            "unit",
            json!("--host=elsewhere"),
            "malformed",
        ),
        (
            "/phases/3/steps/0/action".into(),
            "unit",
            json!("*"),
            "malformed",
        ),
        (step.into(), "id", json!("create-pool"), "two steps"),
        (
            "/rollback/0".into(),
            "answers",
            json!(["nothing"]),
            "not a step",
        ),
        (
            "/findings/0".into(),
            "severity",
            json!("blocker"),
            "both a blocker and phases",
        ),
        ("/intent".into(), "pods", json!("10.2.0.5/16"), "host bits"),
    ] {
        let mut plan: Value = serde_json::from_str(PLAN).unwrap();
        plan.pointer_mut(&pointer).unwrap()[key] = value;
        let error = Plan::from_json(plan.to_string()).unwrap_err();
        assert_eq!(error.code(), "plan-invalid");
        assert_has(&error.to_string(), &[words]);
    }
}

/// The path of every field of the plan format that the steps of a stored plan use.
fn places(plan: &Value) -> BTreeSet<String> {
    let all = stored_steps(plan)
        .into_iter()
        .flat_map(|(_, step)| leaves(step, "", ""));
    all.map(|(_, place)| place).collect()
}

/// Jobs whose plans have a backup, a wait for workloads, and a copy with field managers.
fn lived_in_jobs() -> [(Cluster, Intent); 2] {
    let mut with_etcd = crate::backups::with_stacked_etcd();
    with_etcd
        .objects
        .extend(crate::disruption::pinned_dns("10.1.0"));
    let mut with_managers = crate::nodes::stock();
    with_managers.get("Node", "w1")["metadata"]["managedFields"] =
        json!([{"manager": "flux", "operation": "Apply"}]);
    [
        (with_etcd, to(NEW)),
        (with_managers, crate::nodes::rename()),
    ]
}

#[test]
fn each_kind_of_step_intent_and_checkpoint_of_format_1_opens_whole() {
    let mut frozen = BTreeSet::new();
    let later = include_str!("../formats/1/later-plans.jsonl");
    for stored in include_str!("../formats/1/plans.jsonl")
        .lines()
        .chain(later.lines())
    {
        assert_eq!(
            serde_json::to_string(&Plan::from_json(stored).unwrap()).unwrap(),
            stored
        );
        frozen.extend(places(&stored.parse().unwrap()));
    }
    let mut unfrozen = Vec::new();
    let usual_jobs = jobs()
        .into_iter()
        .chain(lived_in_jobs())
        .chain(crate::control_planes::jobs())
        .chain(crate::platforms::jobs());
    for (cluster, intent) in usual_jobs.chain(crate::rolling_restarts::jobs_with_restarts()) {
        let plan = json!(cluster.plan_for(&intent));
        let used = places(&plan);
        if !used.is_subset(&frozen) {
            frozen.extend(used);
            unfrozen.push(plan.to_string());
        }
    }
    assert!(
        unfrozen.is_empty(),
        "add these lines to later-plans.jsonl:\n{}",
        unfrozen.join("\n")
    );
    let records = [
        include_str!("../formats/1/records.jsonl"),
        include_str!("../formats/1/later-records.jsonl"),
    ];
    for stored in records.concat().split_inclusive('\n') {
        assert_eq!(rewritten(stored), stored);
    }
}
