//! Kills a run after each change, and before, during and after each write to its journal.
//! From each such point, the run must resume to the same end, and roll back to the start.

use std::collections::BTreeMap;

use kuberefit::__runner::Settings;
use kuberefit::{Intent, Plan, Stage};
use proptest::prelude::*;
use serde_json::Value;

use crate::cluster::*;
use crate::fake::Fake;
use crate::generate::case;
use crate::laws::{is_allocation, node_files, objects, without_lines};
use crate::process::{World, rollback_settings};

/// How much of the move someone has made by hand before the plan.
#[derive(Clone, Copy, PartialEq)]
enum Start {
    Untouched,
    /// Some pods or tunnels may already be in the new range.
    MaybePartlyMoved,
}

/// The objects and node files to compare. Omits server-assigned fields, and kube-proxy's rules,
/// which the fake cluster does not rewrite.
fn comparable_state(cluster: &Cluster, new: &str) -> BTreeMap<String, Value> {
    let mut state = objects(cluster, new);
    for object in state.values_mut() {
        object["metadata"]["resourceVersion"] = Value::Null;
    }
    for (path, text) in node_files(cluster) {
        state.insert(path, without_lines(&text, "KUBE-MARK-MASQ").into());
    }
    state
}

/// The logged changes, apart from those to probe pods, which a resumed run may create again.
fn changes_without_probes(world: &World) -> Vec<&String> {
    let is_probe =
        |change: &str| change.contains("pods in kube-system") || change.contains("probe");
    let log = &world.fake.log;
    log.iter().filter(|change| !is_probe(change)).collect()
}

#[track_caller]
fn assert_same(found: &BTreeMap<String, Value>, wanted: &BTreeMap<String, Value>, world: &World) {
    for name in found.keys().chain(wanted.keys()) {
        assert_eq!(
            found.get(name),
            wanted.get(name),
            "{name}, after {:?}",
            world.fake.log
        );
    }
}

/// Checks the resume and the rollback after every `stride`th kill. Returns the number of points
/// at which the run can be killed.
fn check_kills(
    cluster: &Cluster,
    intent: &Intent,
    new: &str,
    start_kind: Start,
    stride: usize,
) -> usize {
    let mut world = World::new(Fake::new(cluster));
    let start = world.fake.cluster.clone();
    let plan: Plan = start.plan_for(intent);
    let end = comparable_state(
        &Cluster::of(&plan.simulate(&start.snapshot()).unwrap()),
        new,
    );
    let kills = world
        .states_at_each_kill(&plan, &Settings::default())
        .unwrap();
    assert_same(&comparable_state(&world.fake.cluster, new), &end, &world);

    let restorable_state = |cluster: &Cluster| {
        let mut state = comparable_state(cluster, new);
        state.retain(|name, _| !is_allocation(name));
        if start_kind == Start::MaybePartlyMoved {
            // The rollback also moves pods and tunnels that were in the new range before the plan.
            state.retain(|name, _| !name.starts_with("Pod web") && !name.starts_with("Node"));
        }
        state
    };
    let assert_restored = |world: &World| {
        let found = restorable_state(&world.fake.cluster);
        assert_same(&found, &restorable_state(&start), world);
    };
    for killed in kills.iter().step_by(stride) {
        let mut resumed = killed.clone();
        assert_eq!(
            resumed.run(&plan, &Settings::default()).unwrap().stage,
            Stage::Applied
        );
        assert_same(
            &comparable_state(&resumed.fake.cluster, new),
            &end,
            &resumed,
        );
        assert_eq!(
            changes_without_probes(&resumed),
            changes_without_probes(&world),
            "each change is made once"
        );

        let mut undone = killed.clone();
        match undone.run(&plan, &rollback_settings()) {
            Ok(status) => assert_eq!(status.stage, Stage::RolledBack),
            Err(refusal) => {
                assert_eq!(refusal.code(), "no-way-back", "{refusal}");
                assert_eq!(&undone.fake.log, &killed.fake.log, "{refusal}");
                assert!(
                    plan.phases()
                        .iter()
                        .any(|phase| phase.no_way_back.is_some())
                );
                continue;
            }
        }
        assert_restored(&undone);
    }
    // Kill the rollback too. There are no such kills if the rollback is refused.
    let rollback_kills = world
        .states_at_each_kill(&plan, &rollback_settings())
        .unwrap_or_default();
    for mut killed in rollback_kills.into_iter().step_by(stride) {
        killed.run(&plan, &rollback_settings()).unwrap();
        assert_restored(&killed);
    }
    kills.len()
}

#[test]
fn the_stock_move_resumes_and_rolls_back_from_every_point() {
    let cluster =
        Cluster::stock().with_file(args("a", "containerd-env"), format!("NO_PROXY={OLD}\n"));
    let steps = cluster.plan().steps().count();
    assert!(check_kills(&cluster, &to(NEW), NEW, Start::Untouched, 1) > 4 * steps);
}

#[test]
fn a_move_that_replaces_calicos_pods_itself_resumes_and_rolls_back_from_every_point() {
    let mut cluster = Cluster::stock();
    cluster.get("DaemonSet", "calico-node")["spec"]["updateStrategy"]["type"] = "OnDelete".into();
    assert!(cluster.plan().to_json().contains("restartPods"));
    check_kills(&cluster, &to(NEW), NEW, Start::Untouched, 1);
}

#[test]
fn an_edit_of_taints_resumes_and_rolls_back_from_every_point() {
    let mut cluster = Cluster::stock();
    cluster.get("Node", "a")["spec"]["taints"] = serde_json::json!([{"key": "old", "effect": "NoSchedule"}, {"key": "kept", "effect": "NoSchedule"}]);
    cluster.get("Node", "b")["spec"]["taints"] =
        serde_json::json!([{"key": "new", "value": "0", "effect": "NoSchedule"}]);
    let intent = "kind: EditTaints\nnodes: a, b\ntaints: new=1:NoSchedule, old-"
        .parse()
        .unwrap();
    assert_eq!(check_kills(&cluster, &intent, NEW, Start::Untouched, 1), 15);
}

proptest! {
    #![proptest_config(crate::seeded(6))]

    #[test]
    fn and_moves_of_generated_clusters(case in case()) {
        check_kills(&case.cluster, &case.intent, case.new, Start::MaybePartlyMoved, 13);
    }
}
