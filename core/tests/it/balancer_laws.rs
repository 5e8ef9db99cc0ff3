//! Property tests of `SetLoadBalancerSubnets`, for each tool that may own the Service.

use kuberefit::aws::{self, Inventory, Settings};
use kuberefit::{Plan, Snapshot};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::{Value, json};

use crate::cluster::*;
use crate::edge::*;
use crate::shop::*;

/// Texts of chart values. `hunter2` stands for a secret, which no plan may contain.
const VALUES: [&str; 4] = [
    "",
    "# hunter2\r\n",
    "password: hunter2\nservice: {}\n",
    "service:\n    annotations:\n        team: edge # hunter2\n",
];

/// At most one public subnet of each zone.
fn subnets_of_zones() -> impl Strategy<Value = String> {
    (
        select(&["a1", "a2", ""][..]),
        select(&["b1", "b2", ""][..]),
        select(&["c1", ""][..]),
    )
        .prop_map(|(a, b, c)| {
            format!("{a} {b} {c}")
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" ")
        })
}

fn shop() -> impl Strategy<Value = Shop> {
    let full = subsequence(&ALL[..], 0..3);
    (0..3, subnets_of_zones(), any::<[bool; 2]>(), full, 0..6, select(&VALUES[..])).prop_map(
        |(controller, current, [has_balancer, is_annotated], full, owner, text)| {
            let mut shop = Shop::edge().with_room(&full.join(" "), 2);
            shop = match controller {
                0 => shop,
                1 => shop.with_lb_controller(),
                _ => shop.annotated("type", "nlb"),
            };
            if has_balancer && !current.is_empty() {
                shop = shop.with_balancer_in(&current);
            }
            let mut text = text.to_owned();
            // Owner 3 is Kommander without overrides, which has no values to hold the annotation.
            if is_annotated && !current.is_empty() && owner != 3 {
                shop = shop.annotated("subnets", &list(&current));
                text = format!("password: hunter2\nservice:\n  annotations:\n    {SUBNETS}: {}\n", list(&current));
            }
            match owner {
                0 => shop,
                1 => shop.patched(by_helm("traefik")),
                2 => shop.under_flux(
                    "traefik",
                    json!({"values": serde_yaml::from_str::<Option<Value>>(&text).unwrap().unwrap_or(json!({}))}),
                ),
                3 => shop.under_kommander(None),
                4 => shop.under_kommander(Some(&text)),
                _ => shop.under_helm_chart("traefik", json!({"valuesContent": text}), Value::Null),
            }
        },
    )
}

/// The objects without their UIDs, and without the HelmRelease fields that carry requests to a
/// controller or that a controller writes.
fn comparable_objects(snapshot: &Snapshot) -> Vec<Value> {
    let mut objects = Cluster::of(snapshot).objects;
    for object in &mut objects {
        object["metadata"]["uid"] = Value::Null;
        if object["kind"] == "HelmRelease" {
            object["metadata"]["annotations"] = Value::Null;
            object["spec"]["valuesFrom"] = Value::Null;
        }
    }
    objects
}

/// The subnets that the controller and AWS would give the Service, as the `aws` module predicts.
fn selection(snapshot: &Snapshot) -> aws::Selection {
    let cluster = Cluster::of(snapshot);
    let mut inventory = Inventory::default();
    for (path, text) in &cluster.files {
        if path.starts_with("aws/") {
            inventory.add(text).unwrap();
        }
    }
    aws::select(cluster.all("Service")[0], &inventory, &Settings::default()).unwrap()
}

proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn the_laws_hold(shop in shop(), requested in subnets_of_zones()) {
        let start = shop.0.snapshot();
        let intent = subnets(&requested, "");
        let plan = Plan::from_json(shop.subnet_plan(&requested).to_json())?;
        prop_assert!(!plan.to_json().contains("hunter2"));
        if plan.is_blocked() {
            prop_assert!(["2 free", "Not enough IP space"].iter().any(|words| plan.findings()[0].message.contains(words)), "{plan}");
            return Ok(());
        }
        // The plan reaches subnets that work, and a second plan is empty.
        let end = plan.simulate(&start)?;
        prop_assert!(kuberefit::plan(&end, &intent)?.is_empty(), "{plan}");
        let reached = selection(&end);
        prop_assert!(reached.failure.is_none() && (requested.is_empty() || reached.subnets.join(",") == list(&requested)), "{plan}");

        // After each step, a new plan reaches the same end, and a rollback restores the start.
        let steps = ids(&plan);
        let mut now = start.clone();
        let is_recreated = steps.contains(&"delete-service");
        for (done, step) in plan.steps().enumerate() {
            let listed = |now: &Snapshot| Cluster::of(now).all("Service").first().map(|service| service["metadata"]["annotations"][SUBNETS].clone());
            let before = listed(&now);
            step.simulate(&mut now)?;
            let again = kuberefit::plan(&now, &intent)?;
            if step.id == "delete-service" {
                prop_assert!(again.is_blocked() && again.findings()[0].remedy.contains("journal"));
                break;
            }
            prop_assert!(is_recreated || listed(&now) == before || selection(&now).failure.is_none(), "AWS refuses {}: {plan}", &step.id);
            let other_end = again.simulate(&now)?;
            prop_assert_eq!(comparable_objects(&other_end), comparable_objects(&end), "after {}", &step.id);
            prop_assert_eq!(&selection(&other_end).subnets, &reached.subnets);

            let mut back = now.clone();
            for undo in plan.rollback(steps[..=done].iter().copied())? {
                undo.simulate(&mut back)?;
            }
            prop_assert_eq!(comparable_objects(&back), comparable_objects(&start), "back from {}", &step.id);
            if !requested.is_empty() {
                let balancers = |snapshot| Cluster::of(snapshot).files.get("aws/balancers.json").map(|text| text.parse::<Value>().unwrap());
                prop_assert_eq!(balancers(&back), balancers(&start), "back from {}", &step.id);
            }
        }

        // Only the subnets, the owner's values and the status change.
        for old in comparable_objects(&start) {
            let new = comparable_objects(&end).into_iter().find(|new| (&new["kind"], &new["metadata"]["name"]) == (&old["kind"], &old["metadata"]["name"]));
            for change in json_patch::diff(&old, &new.unwrap()).0 {
                let editable_paths = ["subnets", "/spec/values", "/spec/configOverrides", "/data/values.yaml", "/status"];
                prop_assert!(editable_paths.iter().any(|part| change.path().as_str().contains(part)), "{change}");
            }
        }
    }
}
