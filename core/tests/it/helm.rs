//! Checks the values that a plan computes and writes against what Helm renders from them.

use std::process::Command;

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::cluster::*;
use crate::edge::*;
use crate::shop::*;

/// Values files, which Helm merges in layers. `KEY` stands for the subnets annotation.
const LAYERS: [&str; 9] = [
    "",
    "replicas: 2\n",
    "service:\n  annotations: {}\n",
    "service:\n  annotations:\n    team: edge\n",
    "service:\n  annotations:\n    KEY: subnet-b1\n",
    "service:\n  annotations:\n    KEY: subnet-a1,subnet-b2\n",
    "service:\n  annotations:\n    KEY: null\n    chart: null\n",
    "service:\n  annotations:\n",
    "service:\n  annotationsTCP:\n    KEY: subnet-a9\n",
];

/// The Service's annotations as Helm renders them. The layers of values are passed in the order
/// that their controller uses.
fn rendered(cluster: &mut Cluster, is_flux: bool) -> Value {
    let mut layers = Vec::new();
    if is_flux {
        let spec = cluster.get("HelmRelease", "web")["spec"].clone();
        for entry in spec["valuesFrom"].as_array().unwrap() {
            layers.push(
                cluster.get("ConfigMap", entry["name"].as_str().unwrap())["data"]["values.yaml"]
                    .clone(),
            );
        }
        layers.push(spec["values"].to_string().into());
    } else {
        let charts_then_configs =
            [cluster.all("HelmChart"), cluster.all("HelmChartConfig")].concat();
        layers.extend(
            charts_then_configs
                .iter()
                .map(|chart| chart["spec"]["valuesContent"].clone()),
        );
    }
    let folder = tempfile::tempdir().unwrap();
    let mut helm = Command::new(std::env::var("HELM").expect("HELM names Helm"));
    helm.args([
        "template",
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/chart"),
    ])
    .env("KUBECONFIG", "/dev/null");
    for (index, layer) in layers.iter().enumerate() {
        let path = folder.path().join(index.to_string());
        std::fs::write(&path, layer.as_str().unwrap_or_default()).unwrap();
        helm.arg("--values").arg(path);
    }
    let done = helm.output().unwrap();
    assert!(
        done.status.success(),
        "{}",
        String::from_utf8_lossy(&done.stderr)
    );
    let mut annotations =
        serde_yaml::from_slice::<Value>(&done.stdout).unwrap()["metadata"]["annotations"].take();
    annotations
        .as_object_mut()
        .unwrap()
        .retain(|_, value| !value.is_null());
    annotations
}

proptest! {
    #![proptest_config(crate::seeded(100))]

    #[test]
    #[ignore = "needs Helm; run `make test-live`"]
    fn helm_renders_the_service_that_a_plan_predicts(layers in [select(&LAYERS[..]), select(&LAYERS[..]), select(&LAYERS[..])], owner in 0..3) {
        let [low, middle, high] = layers.map(|text| text.replace("KEY", SUBNETS));
        let mut shop = match owner {
            0 => {
                let from = json!([{"kind": "ConfigMap", "name": "low"}, {"kind": "ConfigMap", "name": "middle"}]);
                let spec = json!({"valuesFrom": from, "values": serde_yaml::from_str::<Value>(&high)?});
                Shop::edge().under_flux("traefik", spec).with(values_map("low", &low)).with(values_map("middle", &middle))
            }
            1 => {
                let mut shop = Shop::edge().under_kommander(Some(&high));
                shop.0.get("ConfigMap", "defaults")["data"]["values.yaml"] = low.into();
                shop
            }
            _ => Shop::edge().under_helm_chart("traefik", json!({"valuesContent": low}), json!({"valuesContent": high})),
        };
        // Kommander (owner 1) installs its charts through Flux.
        let is_flux = owner < 2;
        let mut before = rendered(&mut shop.0, is_flux);
        shop.0.objects[0]["metadata"]["annotations"] = before.clone();
        let shop = shop.patched(by_helm("traefik"));

        // The plan has steps exactly when Helm renders other subnets. It never reports that the
        // Service differs from its values.
        let plan = shop.subnet_plan("a1 b2");
        prop_assert_eq!(plan.is_empty(), before[SUBNETS] == list("a1 b2"), "{}", plan);
        prop_assert!(codes(&plan).iter().all(|code| ["shared-overrides", "balancer-fails"].contains(code)), "{plan}");
        before[SUBNETS] = list("a1 b2").into();
        let after = rendered(&mut shop.0.after(&subnets("a1 b2", "")), is_flux);
        // Replacing a null with a mapping restores the chart's defaults, which no snapshot shows.
        if layers.contains(&"service:\n  annotations:\n") && after["chart"].is_string() {
            before["chart"] = after["chart"].clone();
        }
        prop_assert_eq!(after, before, "{}", plan);
    }
}
