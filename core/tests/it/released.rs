//! Resumes and rolls back runs that a release began. Each file under `formats/1/runs` was written
//! by that release's own code, with `freeze`.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use kuberefit::__runner::{Journal, Settings, compare};
use kuberefit::{Intent, Plan, Stage};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::cluster::*;
use crate::fake::Fake;
use crate::jobs::jobs;
use crate::process::{World, rollback_settings};
use crate::shop::Shop;
use crate::site::*;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats/1/runs");

/// One job, as a release planned and ran it.
#[derive(Serialize, Deserialize)]
struct Sample {
    plan: Value,
    start: Cluster,
    /// The difference between `start` and the cluster after the release's own run.
    applied: json_patch::Patch,
    interruptions: Vec<Interruption>,
}

/// The state that a kill or a failure left.
#[derive(Serialize, Deserialize)]
struct Interruption {
    journal: String,
    /// The status that the release reported.
    status: Value,
    changes: json_patch::Patch,
    unit_starts: BTreeMap<String, usize>,
    /// The difference between the start and the cluster after the release's own rollback. `None` if
    /// the run had reached a phase with no way back.
    rolled_back: Option<json_patch::Patch>,
}

impl Sample {
    fn plan(&self) -> Plan {
        Plan::from_json(self.plan.to_string()).unwrap()
    }

    /// The cluster that results from applying these changes to `start`.
    fn after(&self, changes: &json_patch::Patch) -> Cluster {
        let mut cluster = by_name(&self.start);
        json_patch::patch(&mut cluster, changes).unwrap();
        let objects = cluster["objects"]
            .as_object()
            .unwrap()
            .values()
            .cloned()
            .collect();
        Cluster {
            files: serde_json::from_value(cluster["files"].take()).unwrap(),
            objects,
        }
    }

    fn world(&self, interruption: &Interruption) -> World {
        let mut fake = Fake::bare(&self.after(&interruption.changes));
        fake.units = interruption
            .unit_starts
            .iter()
            .map(|(unit, starts)| (unit.clone(), ("active", *starts)))
            .collect();
        // Start high, so that new UIDs differ from those that the release's run assigned.
        fake.serial = 10_000;
        World {
            journal: interruption.journal.clone().into(),
            ..World::living(fake)
        }
    }
}

/// The cluster as JSON, with its objects keyed by name so that a diff ignores their order.
fn by_name(cluster: &Cluster) -> Value {
    let name = |object: &Value| {
        json!([
            object["kind"],
            object["metadata"]["namespace"],
            object["metadata"]["name"]
        ])
    };
    let objects: BTreeMap<String, &Value> = cluster
        .objects
        .iter()
        .map(|object| (name(object).to_string(), object))
        .collect();
    json!({"files": cluster.files, "objects": objects})
}

/// The files and objects to compare, without server-assigned fields. Pod and tunnel addresses are
/// reduced to their range.
fn comparable_state(cluster: &Cluster) -> Value {
    let range = |address: &Value| {
        json!(
            address
                .as_str()
                .map(|text| text.split('.').take(2).collect::<Vec<_>>())
        )
    };
    let mut cluster = cluster.clone();
    cluster
        .files
        .retain(|path, _| !path.ends_with("ip-route.json"));
    cluster
        .objects
        .retain(|object| object["kind"] != "Event" && object["spec"]["hostNetwork"] != true);
    for object in &mut cluster.objects {
        for assigned in ["uid", "resourceVersion", "creationTimestamp"] {
            object["metadata"][assigned] = Value::Null;
        }
        if object["kind"] == "Pod" {
            object["metadata"]["annotations"] = Value::Null;
            object["spec"] = Value::Null;
        }
        object["status"] = range(&object["status"]["podIP"]);
        if let Some(tunnel) = object["metadata"]["annotations"].get_mut(TUNNEL) {
            *tunnel = range(tunnel);
        }
    }
    by_name(&cluster)
}

#[track_caller]
fn assert_same(found: &Cluster, wanted: &Cluster, name: &str) {
    let differences = json_patch::diff(&comparable_state(wanted), &comparable_state(found));
    assert!(differences.is_empty(), "{name}: {differences:#}");
}

fn samples() -> Vec<(String, Sample)> {
    let read = |path: &Path| serde_json::from_str(&fs::read_to_string(path).unwrap()).unwrap();
    let paths = fs::read_dir(FOLDER)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .map(|path| (path.file_stem().unwrap().display().to_string(), read(&path)))
        .collect()
}

#[test]
fn every_kind_of_intent_has_a_run_that_was_begun_and_one_whose_rollback_was() {
    let samples = samples();
    for kind in [
        "ChangeCidr",
        "EditTaints",
        "EditTolerations",
        "PinWorkload",
        "RenameNode",
        "JoinNode",
        "SetLoadBalancerSubnets",
    ] {
        let of_kind = samples
            .iter()
            .filter(|(_, sample)| sample.plan["intent"]["kind"] == kind);
        let stages: Vec<&Value> = of_kind
            .flat_map(|(_, sample)| &sample.interruptions)
            .map(|interruption| &interruption.status["stage"])
            .collect();
        assert!(stages.contains(&&json!(Stage::Applying)), "{kind}");
        // A join has nothing to roll back before its irreversible phase.
        assert_eq!(
            stages.contains(&&json!(Stage::RollingBack)),
            kind != "JoinNode",
            "{kind}"
        );
    }
}

#[test]
fn released_plans_and_journals_open_whole_and_show_the_status_that_they_had() {
    for (name, sample) in samples() {
        let plan = sample.plan();
        assert_eq!(
            serde_json::to_string(&plan).unwrap(),
            sample.plan.to_string(),
            "{name}"
        );
        assert!(
            plan.to_string().contains(plan.phases()[0].title.as_str()),
            "{name}"
        );
        for interruption in &sample.interruptions {
            let (journal, _) =
                Journal::read(&plan, interruption.journal.as_bytes(), String::new()).unwrap();
            let mut status = json!(journal.status(&plan).unwrap());
            // Later releases added fields.
            status
                .as_object_mut()
                .unwrap()
                .retain(|field, _| interruption.status.get(field).is_some());
            assert_eq!(status, interruption.status, "{name}");
        }
    }
}

#[test]
fn a_released_run_resumes_to_the_end_that_its_release_reached() {
    for (name, sample) in samples() {
        let plan = sample.plan();
        for interruption in sample
            .interruptions
            .iter()
            .filter(|interruption| interruption.status["stage"] == json!(Stage::Applying))
        {
            let mut world = sample.world(interruption);
            let status = world
                .run(&plan, &Settings::default())
                .unwrap_or_else(|error| panic!("{name}: {error}"));
            assert_eq!(status.stage, Stage::Applied, "{name}");
            assert_same(&world.fake.cluster, &sample.after(&sample.applied), &name);
        }
    }
}

#[test]
fn a_released_run_rolls_back_as_its_release_would_or_is_refused_untouched() {
    for (name, sample) in samples() {
        let plan = sample.plan();
        for interruption in &sample.interruptions {
            let mut world = sample.world(interruption);
            let outcome = world.run(&plan, &rollback_settings());
            let Some(rolled_back) = &interruption.rolled_back else {
                assert_eq!(outcome.unwrap_err().code(), "no-way-back", "{name}");
                assert_eq!(world.fake.log.len(), 0, "{name}");
                continue;
            };
            assert_eq!(
                outcome
                    .unwrap_or_else(|error| panic!("{name}: {error}"))
                    .stage,
                Stage::RolledBack
            );
            assert_same(&world.fake.cluster, &sample.after(rolled_back), &name);
        }
    }
}

#[test]
fn a_released_plan_that_was_never_started_still_fits_unless_it_moves_a_range() {
    for (name, sample) in samples() {
        let Err(refusal) = compare(
            &sample.plan(),
            &sample.start.snapshot(),
            &Settings::default(),
        ) else {
            continue;
        };
        assert_eq!(refusal.code(), "plan-stale", "{name}");
        assert_eq!(
            &sample.plan["intent"]["kind"],
            &json!("ChangeCidr"),
            "{name}"
        );
        assert_has(&refusal.to_string(), &["plan again"]);
    }
}

#[test]
fn on_1_33_a_released_run_stops_before_it_deletes_a_service_and_goes_on_once_the_gate_is_set() {
    let (_, sample) = samples()
        .into_iter()
        .find(|(name, _)| name == "22-ChangeCidr")
        .unwrap();
    let plan = sample.plan();
    let mut world = World::living(Fake::bare(&sample.start));
    world.fake.has_old_bitmap = true;
    world.run_through(&plan, "services-await-edit-controller-manager@a");
    let error = world.run(&plan, &Settings::default()).unwrap_err();
    assert_has(
        &error.to_string(),
        &[
            "services-prove-range gave up",
            "add DisableAllocatorDualWrite=true",
        ],
    );
    assert_eq!(world.count("remove services default/kubernetes"), 0);

    let gate = "- --feature-gates=DisableAllocatorDualWrite=true\n    - --tls";
    world.fake.cluster = world.fake.cluster.edited(SERVER, "- --tls", gate);
    assert_eq!(
        world.run(&plan, &Settings::default()).unwrap().stage,
        Stage::Applied
    );
    assert_eq!(world.fake.cluster.all("Service").len(), 3);
}

/// Records the state in which a run was left, and what a rollback from there does.
fn interruption(plan: &Plan, start: &Cluster, world: &World) -> Interruption {
    let changes = |world: &World| json_patch::diff(&by_name(start), &by_name(&world.fake.cluster));
    let (journal, _) = Journal::read(plan, &world.journal, String::new()).unwrap();
    let mut undone = world.clone();
    // Roll back without Flannel's wrong routes, which would make the rollback fail.
    undone.fake.flannel_misroutes = false;
    for (path, routes) in &mut undone.fake.cluster.files {
        if path.ends_with("ip-route.json") {
            *routes = routes.replace("flannel.1", "eth0");
        }
    }
    let outcome = undone.run(plan, &rollback_settings());
    assert!(
        outcome
            .as_ref()
            .err()
            .is_none_or(|error| error.code() == "no-way-back"),
        "{outcome:?}"
    );
    Interruption {
        journal: String::from_utf8(world.journal.clone()).unwrap(),
        status: json!(journal.status(plan).unwrap()),
        changes: changes(world),
        unit_starts: world
            .fake
            .units
            .iter()
            .map(|(unit, (_, starts))| (unit.clone(), *starts))
            .collect(),
        rolled_back: outcome.is_ok().then(|| changes(&undone)),
    }
}

/// The states just after a change, whose step is not yet journalled as finished.
fn after_each_change(kills: Vec<World>) -> Vec<World> {
    let changed = kills
        .windows(2)
        .filter(|pair| pair[0].fake.log.len() < pair[1].fake.log.len());
    changed.map(|pair| pair[1].clone()).collect()
}

/// Runs one job, and records it a third and two thirds of the way through, and halfway through a
/// rollback.
fn sample(cluster: &Cluster, intent: &Intent) -> Sample {
    let fresh = World::living(Fake::living(cluster));
    let start = fresh.fake.cluster.clone();
    let plan = start.plan_for(intent);
    let mut whole = fresh.clone();
    whole.fake.flannel_misroutes = false;
    let forward = after_each_change(
        whole
            .states_at_each_kill(&plan, &Settings::default())
            .unwrap(),
    );

    let mut interrupted = vec![
        forward[forward.len() / 3].clone(),
        forward[forward.len() * 2 / 3].clone(),
    ];
    interrupted.dedup_by_key(|world| world.fake.log.len());
    let backward = forward
        .iter()
        .rev()
        .find_map(|world| {
            world
                .clone()
                .states_at_each_kill(&plan, &rollback_settings())
                .ok()
        })
        .map(after_each_change);
    interrupted.extend(backward.and_then(|states| states.get(states.len() / 2).cloned()));
    // Also record runs and rollbacks that fail, as the first release's did on real Flannel.
    let mut stuck = fresh;
    for settings in [Settings::default(), rollback_settings()] {
        if stuck.run(&plan, &settings).is_ok() {
            break;
        }
        interrupted.push(stuck.clone());
    }
    Sample {
        plan: json!(plan),
        applied: json_patch::diff(&by_name(&start), &by_name(&whole.fake.cluster)),
        interruptions: interrupted
            .iter()
            .map(|world| interruption(&plan, &start, world))
            .collect(),
        start,
    }
}

/// Writes the samples. Run it on a release's commit, with `FREEZE_INTO` naming a new folder.
#[test]
#[ignore = "writes a release's samples"]
fn freeze() {
    let folder = std::env::var("FREEZE_INTO").unwrap();
    fs::create_dir(&folder).unwrap();
    let more = [
        (MICROK8S.cluster(), change("pods: 10.2.0.0/16")),
        (KUBEADM.cluster(), change("pods: 10.2.0.0/16")),
        (
            Site {
                minor: 33,
                ..KUBEADM
            }
            .cluster(),
            change("services: 10.96.0.0/20"),
        ),
        (
            Shop::new().0,
            Shop::new().intent("add: dedicated=db:NoSchedule"),
        ),
    ];
    for ((cluster, intent), number) in jobs().into_iter().chain(more).zip(1..) {
        let name = format!(
            "{number:02}-{}.json",
            json!(intent)["kind"].as_str().unwrap()
        );
        println!("{name}");
        fs::write(
            Path::new(&folder).join(name),
            json!(sample(&cluster, &intent)).to_string() + "\n",
        )
        .unwrap();
    }
}
