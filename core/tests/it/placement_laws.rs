//! Property tests for `PinWorkload` and `EditTolerations` under each owner.
//! `docs/architecture.md` states the laws.

use std::collections::BTreeMap;

use kuberefit::{Plan, Snapshot};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::{Value, json};

use crate::cluster::*;
use crate::shop::*;

/// Helm values in the styles that people write. `hunter2` stands for a secret. The key `respelt`
/// marks a text whose formatting a rollback may not restore.
const VALUES: [&str; 9] = [
    "",
    "# hunter2\n",
    "password: hunter2",
    "---\r\npassword: hunter2 # why\r\n\r\nmode: 0644\r\n",
    "nodeSelector: {}\ntolerations: []\naffinity: {}\npassword: hunter2\n",
    "nodeSelector:\ntolerations:\nrespelt: hunter2\n",
    "nodeSelector:\n    disk: 'hdd' # slow\ntolerations:\n    - key: own # ours\n      operator: Exists\nrespelt: hunter2\n",
    "{\"password\": \"hunter2\", \"nodeSelector\": {\"a\": \"b\"}}",
    "affinity:\n  podAntiAffinity: {hunter2: 1}\n",
];
/// The fields of each intent to try.
const FIELDS: [&str; 9] = [
    "role: control-plane",
    "role: control-plane\nenforce: true",
    "role: worker",
    "selector: disk=ssd",
    "selector: disk in (ssd, on),!spot\nenforce: true",
    "selector: disk,disk!=hdd",
    "add: ['gpu=on:NoSchedule', 'slow:NoExecute for 5s']",
    "add: own=new\nremove: own",
    "remove: own, CriticalAddonsOnly",
];

fn shop() -> impl Strategy<Value = Shop> {
    let terms = json!([{"matchExpressions": [{"key": HOST, "operator": "Exists"}]}, {}]);
    let specs = vec![
        json!({"tolerations": [{"key": "own", "operator": "Exists"}, {"key": ROLE, "effect": "NoSchedule"}]}),
        json!({"nodeSelector": {"os": "linux"}}),
        json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}),
        json!({"affinity": apart()}),
    ];
    let kinds = select(&["Deployment", "StatefulSet"][..]);
    (0..11, kinds, subsequence(specs, 0..=4), select(&VALUES[..])).prop_map(|(owner, kind, specs, text)| {
        let unowned = || Shop::of(kind, "shop/web", json!({"replicas": 2}), &["w1", "w2"]);
        let inline = serde_yaml::from_str::<Value>(text).unwrap();
        let shop = match owner {
            0 => unowned(),
            1 => unowned().patched(by_helm("traefik")),
            2 => unowned().under_flux("traefik", if inline.is_null() { json!({}) } else { json!({"values": inline}) }),
            3 => unowned().under_kommander(None),
            4 | 5 => unowned().under_kommander(Some(text)),
            6 => unowned().under_helm_chart("traefik", json!({"valuesContent": text}), Value::Null),
            7 => unowned().under_helm_chart("traefik", json!({}), if text.is_empty() { json!({}) } else { json!({"valuesContent": text}) }),
            8 => Shop::dns().under_kubeadm(""),
            9 => Shop::dns().under_k3s(),
            _ => Shop::dns().under_platform9(),
        };
        let mut shop = specs.into_iter().fold(shop, Shop::with_pod_spec).with_file("snapshot.yaml", "format: 1\nserverVersion: v1.36.0");
        // In a snapshot with a header, a file only counts as absent if the header lists it.
        let unwritten = "[/etc/kubernetes/patches/corednsdeployment-kuberefit+strategic.yaml, /var/lib/rancher/k3s/server/manifests/coredns.yaml.skip]";
        *shop.0.files.get_mut("snapshot.yaml").unwrap() += &format!("\nabsent: {{cp: {unwritten}}}");
        for node in ["cp", "w1", "w2"] {
            shop.0.get("Node", node)["metadata"]["labels"]["os"] = "linux".into();
        }
        shop
    })
}

/// The objects and node files to compare. Omits server-assigned fields, requests to a controller,
/// and fields that a controller writes.
fn state(snapshot: &Snapshot) -> BTreeMap<String, Value> {
    let cluster = Cluster::of(snapshot);
    let files = cluster
        .files
        .into_iter()
        .filter(|(path, _)| path.starts_with("nodes/") || path.starts_with("management/"));
    let objects = cluster.objects.into_iter().map(|mut object| {
        let name = format!(
            "{} {}",
            object["kind"].as_str().unwrap(),
            object["metadata"]["name"].as_str().unwrap()
        );
        object["metadata"]["uid"] = Value::Null;
        // Compare values marked `respelt` after parsing: a rollback restores a removed entry's
        // value, but not its formatting or its comment.
        for at in ["/data/values.yaml", "/spec/valuesContent"] {
            if let Some(text) = object
                .pointer_mut(at)
                .filter(|text| text.to_string().contains("respelt"))
            {
                *text = serde_yaml::from_str(text.as_str().unwrap()).unwrap();
            }
        }
        match &*name {
            "HelmRelease web" => {
                object["metadata"]["annotations"] = Value::Null;
                object["spec"]["valuesFrom"] = Value::Null;
            }
            "Addon c-coredns" => object["spec"]["watch"] = Value::Null,
            _ => {}
        }
        (name, object)
    });
    files
        .map(|(path, text)| (path, text.into()))
        .chain(objects)
        .collect()
}

fn differences(found: &Snapshot, wanted: &Snapshot) -> String {
    let found = json!(state(found));
    let wanted = json!(state(wanted));
    json_patch::diff(&found, &wanted)
        .0
        .iter()
        .map(|change| format!("{change} for {:?}\n", found.pointer(change.path().as_str())))
        .collect()
}

/// Blanks the fields that a plan may change, so that the rest can be compared. Helm values that
/// are stored as text are parsed into `spec.values` first.
fn clear_placement(object: &mut Value) {
    // A file is a string, and is compared whole.
    if !object.is_object() {
        return;
    }
    for pointer in ["/data/values.yaml", "/spec/valuesContent"] {
        if let Some(values) = object.pointer_mut(pointer).map(Value::take) {
            object["spec"]["values"] = match values {
                Value::String(text) => serde_yaml::from_str(&text).unwrap(),
                other => other,
            };
        }
    }
    let clear_pin = |fields: &mut Value| {
        fields["affinity"]["nodeAffinity"] = Value::Null;
        fields["nodeSelector"] = Value::Null;
        fields["tolerations"] = Value::Null;
    };
    let spec = &mut object["spec"];
    clear_pin(&mut spec["template"]["spec"]);
    clear_pin(&mut spec["values"]);
    spec["configOverrides"] = Value::Null;
    spec["valuesContent"] = Value::Null;
}

proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn the_laws_hold(shop in shop(), fields in select(&FIELDS[..])) {
        let start = shop.0.snapshot();
        let intent = shop.intent(fields);
        let plan = Plan::from_json(shop.plan(fields).to_json())?;
        prop_assert!(!plan.is_blocked() && !plan.to_json().contains("hunter2"), "{plan}");
        let end = plan.simulate(&start)?;
        prop_assert!(kuberefit::plan(&end, &intent)?.is_empty());

        let steps = ids(&plan);
        let mut now = start.clone();
        for (done, step) in plan.steps().enumerate() {
            step.simulate(&mut now)?;
            let finished = kuberefit::plan(&now, &intent)?.simulate(&now)?;
            prop_assert_eq!(differences(&finished, &end), "", "after {}", &step.id);
            let mut back = now.clone();
            for undo_step in plan.rollback(steps[..=done].iter().copied())? {
                undo_step.simulate(&mut back)?;
            }
            prop_assert_eq!(differences(&back, &start), "", "back from {}", &step.id);
        }

        // Nothing but the placement changes, and only the expected objects and files are added.
        let before = state(&start);
        let mut after = state(&end);
        for (name, mut old) in before {
            let mut new = after.remove(&name).unwrap();
            clear_placement(&mut old);
            clear_placement(&mut new);
            prop_assert!(old == new || name.starts_with("management/"), "{name}: {old} became {new}");
        }
        let is_ours = |name: &String| ["Mutating", "HelmChartConfig", "ConfigMap web-overrides", "nodes/cp/"].iter().any(|start| name.starts_with(start));
        prop_assert!(after.keys().all(is_ours), "{:?}", after.keys());
    }
}
