//! Property tests for `RenameNode` and `JoinNode`.

use kuberefit::Plan;
use proptest::prelude::*;
use proptest::sample::subsequence;
use serde_json::{Value, json};

use crate::cluster::*;
use crate::nodes::*;
use crate::shop::HOST;

fn cluster() -> impl Strategy<Value = Cluster> {
    subsequence(Vec::from_iter(0..7), 0..=7).prop_map(|traits| {
        let taints = json!([{"key": "node.kubernetes.io/db", "value": "1", "effect": "NoExecute"}]);
        traits.into_iter().fold(stock(), |cluster, variant| match variant {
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
    objects
        .iter_mut()
        .for_each(|object| object["metadata"]["uid"] = Value::Null);
    files.retain(|path, _| path.starts_with("nodes/"));
    json!([files, objects])
}

proptest! {
    #![proptest_config(crate::seeded(64))]

    #[test]
    fn the_laws_hold(cluster in cluster(), joins in any::<bool>()) {
        let is_microk8s = cluster.all("Node")[0]["metadata"]["labels"]["microk8s.io/cluster"].is_string();
        let joins = joins && !is_microk8s;
        let start = cluster.snapshot();
        let intent = if joins { JOIN.parse()? } else { rename() };
        let plan = Plan::from_json(cluster.plan_for(&intent).to_json())?;
        let steps = ids(&plan);
        let end = plan.simulate(&start)?;
        let mut now = start.clone();
        let last_return = steps.iter().position(|id| ["reset@", "leave@", "create-node"].iter().any(|start| id.starts_with(start))).unwrap();
        for (done, step) in plan.steps().enumerate() {
            step.simulate(&mut now)?;
            let rest = kuberefit::plan(&now, &intent)?;
            if rest.is_blocked() {
                prop_assert!(rest.findings()[0].remedy.contains("journal") && done >= last_return, "{rest}");
            } else {
                prop_assert_eq!(state(&rest.simulate(&now)?), state(&end), "after {}", &step.id);
            }
            let mut back = now.clone();
            let undo = plan.rollback(steps[..=done].iter().copied());
            prop_assert_eq!(undo.is_err(), done >= last_return);
            if let Ok(undo) = undo {
                undo.iter().try_for_each(|step| step.simulate(&mut back))?;
                prop_assert_eq!(state(&back), state(&start));
            }
        }

        let mut before = cluster.clone();
        let mut after = cluster.after(&intent);
        let (old, new) = if joins { ("new", "new") } else { ("w1", "db-1") };
        prop_assert_eq!(&after.files[&format!("nodes/{new}/files/etc/hosts")], &format!("127.0.1.1\tw1.lan {new} w10 # w1\r\n"));
        prop_assert_eq!(before.files.contains_key(&format!("nodes/{old}/files/etc/cloud/cloud.cfg")), after.files.keys().any(|path| path.contains("cloud.cfg.d")));
        for name in ["cp", "w2"] {
            prop_assert_eq!(before.get("Node", name), after.get("Node", name));
        }
        if !joins {
            let mut was = before.get("Node", "w1").clone();
            let is = after.get("Node", "db-1").clone();
            was["metadata"]["labels"][HOST] = new.into();
            was["spec"].as_object_mut().unwrap().retain(|_, value| *value != json!([]));
            prop_assert_eq!(&is["metadata"]["labels"], &was["metadata"]["labels"]);
            prop_assert_eq!(&is["spec"], &was["spec"]);
            let mut annotations = json!({"kuberefit/renamed-from": "w1"});
            json_patch::merge(&mut annotations, &json!({"own": was["metadata"]["annotations"]["own"]}));
            prop_assert_eq!(&is["metadata"]["annotations"], &annotations);
            for (was, is) in before.all("PersistentVolume").into_iter().zip(after.all("PersistentVolume")) {
                prop_assert_eq!(is["spec"].to_string(), was["spec"].to_string().replace("\"w1\"", "\"db-1\"").replace(",\"resourceVersion\":\"7\"", ""));
            }
        }
    }
}
