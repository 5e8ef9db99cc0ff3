//! Property tests for `RenameNode` and `JoinNode`. `docs/architecture.md` states the laws.

use kuberefit::Plan;
use proptest::prelude::*;
use proptest::sample::subsequence;
use serde_json::{Value, json};

use crate::cluster::*;
use crate::nodes::*;
use crate::shop::HOST;

/// Generates the stock cluster with any subset of seven variations.
fn cluster() -> impl Strategy<Value = Cluster> {
    subsequence(Vec::from_iter(0..7), 0..=7).prop_map(|variants| {
        let taints = json!([{"key": "node.kubernetes.io/db", "value": "1", "effect": "NoExecute"}]);
        variants.into_iter().fold(stock(), |cluster, variant| match variant {
            0 => merged(cluster, "Node", "w1", json!({"spec": {"unschedulable": true}})),
            1 => merged(
                cluster,
                "Node",
                "w1",
                json!({"spec": {"taints": taints, "podCIDR": "10.1.1.0/24", "podCIDRs": ["10.1.1.0/24"]}}),
            ),
            2 => merged(
                cluster,
                "Node",
                "w1",
                json!({"metadata": {"annotations": {"own": "w1", "node.alpha.kubernetes.io/ttl": "0"}}}),
            ),
            3 => cluster.with(volume(json!({"local": {"path": "/data"}}), HOST)),
            4 => cluster
                .with_file("nodes/w1/files/etc/cloud/cloud.cfg", "")
                .with_file("nodes/new/files/etc/cloud/cloud.cfg", ""),
            5 => cluster.with_file("nodes/new/files/etc/kubernetes/pki/ca.crt", CA),
            _ => as_microk8s(cluster),
        })
    })
}

/// The node files and objects to compare, without pods and UIDs.
fn state(snapshot: &kuberefit::Snapshot) -> Value {
    let Cluster {
        mut files,
        mut objects,
    } = Cluster::of(snapshot);
    objects.retain(|object| object["kind"] != "Pod");
    for object in &mut objects {
        object["metadata"]["uid"] = Value::Null;
    }
    files.retain(|path, _| path.starts_with("nodes/"));
    json!([files, objects])
}

proptest! {
    #![proptest_config(crate::seeded(64))]

    #[test]
    fn the_laws_hold(cluster in cluster(), joins in any::<bool>()) {
        let is_microk8s = cluster.all("Node")[0]["metadata"]["labels"]["microk8s.io/cluster"].is_string();
        // Only the rename is checked on MicroK8s.
        let joins = joins && !is_microk8s;
        let start = cluster.snapshot();
        let intent = if joins { JOIN.parse()? } else { rename() };
        let plan = Plan::from_json(cluster.plan_for(&intent).to_json())?;
        let steps = ids(&plan);
        let end = plan.simulate(&start)?;
        let mut now = start.clone();
        let is_irreversible = |id: &str| {
            ["reset@", "leave@", "create-node"].iter().any(|prefix| id.starts_with(prefix))
        };
        let first_irreversible = steps.iter().position(|id| is_irreversible(id)).unwrap();
        for (done, step) in plan.steps().enumerate() {
            step.simulate(&mut now)?;
            let has_no_way_back = done >= first_irreversible;
            let rest = kuberefit::plan(&now, &intent)?;
            if rest.is_blocked() {
                prop_assert!(rest.findings()[0].remedy.contains("journal"), "{rest}");
                prop_assert!(has_no_way_back, "{rest}");
            } else {
                prop_assert_eq!(state(&rest.simulate(&now)?), state(&end), "after {}", &step.id);
            }
            let mut back = now.clone();
            let undo = plan.rollback(steps[..=done].iter().copied());
            prop_assert_eq!(undo.is_err(), has_no_way_back);
            if let Ok(undo) = undo {
                for undo_step in undo {
                    undo_step.simulate(&mut back)?;
                }
                prop_assert_eq!(state(&back), state(&start));
            }
        }

        let mut before = cluster.clone();
        let mut after = cluster.after(&intent);
        let (old, new) = if joins { ("new", "new") } else { ("w1", "db-1") };
        prop_assert_eq!(&after.files[&format!("nodes/{new}/files/etc/hosts")], &format!("127.0.1.1\tw1.lan {new} w10 # w1\r\n"));
        let cloud_config = format!("nodes/{old}/files/etc/cloud/cloud.cfg");
        let has_cloud_init = before.files.contains_key(&cloud_config);
        let has_drop_in = after.files.keys().any(|path| path.contains("cloud.cfg.d"));
        prop_assert_eq!(has_cloud_init, has_drop_in);
        for name in ["cp", "w2"] {
            prop_assert_eq!(before.get("Node", name), after.get("Node", name));
        }
        if !joins {
            let mut expected = before.get("Node", "w1").clone();
            let renamed = after.get("Node", "db-1").clone();
            expected["metadata"]["labels"][HOST] = new.into();
            expected["spec"].as_object_mut().unwrap().retain(|_, value| *value != json!([]));
            prop_assert_eq!(&renamed["metadata"]["labels"], &expected["metadata"]["labels"]);
            prop_assert_eq!(&renamed["spec"], &expected["spec"]);
            let mut annotations = json!({"kuberefit/renamed-from": "w1"});
            json_patch::merge(&mut annotations, &json!({"own": expected["metadata"]["annotations"]["own"]}));
            prop_assert_eq!(&renamed["metadata"]["annotations"], &annotations);
            let old_volumes = before.all("PersistentVolume");
            for (original, copy) in old_volumes.into_iter().zip(after.all("PersistentVolume")) {
                // The copy names the new node, and its claimRef has no resourceVersion.
                let spec = original["spec"].to_string().replace("\"w1\"", "\"db-1\"");
                let spec = spec.replace(",\"resourceVersion\":\"7\"", "");
                prop_assert_eq!(copy["spec"].to_string(), spec);
            }
        }
    }
}
