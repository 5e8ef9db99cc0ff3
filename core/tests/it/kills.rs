//! Kills a run after each change, and before, during and after each write to its journal.

use std::collections::BTreeMap;

use kuberefit::__runner::Settings;
use kuberefit::{Intent, Plan, Stage};
use proptest::prelude::*;
use serde_json::Value;

use crate::cluster::*;
use crate::fake::Fake;
use crate::generate::case;
use crate::laws::{is_allocation, node_files, objects, without_lines};
use crate::process::{World, back};

/// The objects and node files to compare. Omits server-assigned fields, and kube-proxy's rules,
/// which the fake cluster does not rewrite.
fn essence(cluster: &Cluster, new: &str) -> BTreeMap<String, Value> {
    let mut essence = objects(cluster, new);
    essence
        .values_mut()
        .for_each(|object| object["metadata"]["resourceVersion"] = Value::Null);
    essence.extend(
        node_files(cluster)
            .into_iter()
            .map(|(path, text)| (path, without_lines(&text, "KUBE-MARK-MASQ").into())),
    );
    essence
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

/// Checks the resume and the rollback after every `stride`th kill. `untouched` means that the
/// cluster starts with no pod in the new range.
fn check_kills(
    cluster: &Cluster,
    intent: &Intent,
    new: &str,
    untouched: bool,
    stride: usize,
) -> usize {
    let mut world = World::new(Fake::new(cluster));
    let start = world.fake.cluster.clone();
    let plan: Plan = start.plan_for(intent);
    let end = essence(
        &Cluster::of(&plan.simulate(&start.snapshot()).unwrap()),
        new,
    );
    let kills = world.kills(&plan, &Settings::default()).unwrap();
    assert_same(&essence(&world.fake.cluster, new), &end, &world);

    let restored = |world: &World| {
        let mut both = [&world.fake.cluster, &start].map(|cluster| essence(cluster, new));
        // The rollback also moves pods and tunnels that were in the new range before the plan, so
        // they are only compared if the cluster is `untouched`.
        both.iter_mut().for_each(|objects| {
            objects.retain(|name, _| {
                !is_allocation(name)
                    && (untouched || !name.starts_with("Pod web") && !name.starts_with("Node"))
            })
        });
        assert_same(&both[0], &both[1], world);
    };
    for killed in kills.iter().step_by(stride) {
        let mut resumed = killed.clone();
        assert_eq!(
            resumed.run(&plan, &Settings::default()).unwrap().stage,
            Stage::Applied
        );
        assert_same(&essence(&resumed.fake.cluster, new), &end, &resumed);
        let changes = |world: &World| {
            world
                .fake
                .log
                .iter()
                .filter(|change| {
                    !change.contains("pods in kube-system") && !change.contains("probe")
                })
                .cloned()
                .collect::<Vec<_>>()
        };
        assert_eq!(
            changes(&resumed),
            changes(&world),
            "each change is made once"
        );

        let mut undone = killed.clone();
        match undone.run(&plan, &back()) {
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
        restored(&undone);
    }
    for mut killed in world
        .kills(&plan, &back())
        .unwrap_or_default()
        .into_iter()
        .step_by(stride)
    {
        killed.run(&plan, &back()).unwrap();
        restored(&killed);
    }
    kills.len()
}

#[test]
fn the_stock_move_resumes_and_rolls_back_from_every_point() {
    let cluster =
        Cluster::stock().with_file(args("a", "containerd-env"), format!("NO_PROXY={OLD}\n"));
    let steps = cluster.plan().steps().count();
    assert!(check_kills(&cluster, &to(NEW), NEW, true, 1) > 4 * steps);
}

#[test]
fn so_does_one_that_must_replace_calicos_pods_itself() {
    let mut cluster = Cluster::stock();
    cluster.get("DaemonSet", "calico-node")["spec"]["updateStrategy"]["type"] = "OnDelete".into();
    assert!(cluster.plan().to_json().contains("restartPods"));
    check_kills(&cluster, &to(NEW), NEW, true, 1);
}

#[test]
fn and_so_do_taints() {
    let mut cluster = Cluster::stock();
    cluster.get("Node", "a")["spec"]["taints"] = serde_json::json!([{"key": "old", "effect": "NoSchedule"}, {"key": "kept", "effect": "NoSchedule"}]);
    cluster.get("Node", "b")["spec"]["taints"] =
        serde_json::json!([{"key": "new", "value": "0", "effect": "NoSchedule"}]);
    let intent = "kind: EditTaints\nnodes: a, b\ntaints: new=1:NoSchedule, old-"
        .parse()
        .unwrap();
    assert_eq!(check_kills(&cluster, &intent, NEW, true, 1), 15);
}

proptest! {
    #![proptest_config(crate::seeded(6))]

    #[test]
    fn and_moves_of_generated_clusters(case in case()) {
        check_kills(&case.cluster, &case.intent, case.new, false, 13);
    }
}
