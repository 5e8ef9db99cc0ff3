//! The laws, for a move of either range or both, on each distribution and network, and in both families.

use std::collections::BTreeMap;

use kuberefit::__runner::{Settings, compare};
use kuberefit::{Plan, Snapshot};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::cluster::*;
use crate::site::*;

/// Each with what takes the place of what, in an address as the fixtures write it.
type Wish = (&'static str, &'static [(&'static str, &'static str)]);

const POD_WISHES: [Wish; 4] = [
    ("", &[]),
    ("10.2.0.0/16", &[("10.1.", "10.2.")]),
    ("fd02::/56", &[("fd01:", "fd02:")]),
    (
        "10.2.0.0/16, fd02::/56",
        &[("10.1.", "10.2."), ("fd01:", "fd02:")],
    ),
];
const SERVICE_WISHES: [Wish; 5] = [
    ("", &[]),
    ("10.96.0.0/24", &[("10.152.183.", "10.96.0.")]),
    (
        "10.96.0.0/16",
        &[
            ("10.152.183.0/24", "10.96.0.0/16"),
            ("10.152.183.", "10.96.0."),
        ],
    ),
    ("fd99::/108", &[("fd98:", "fd99:")]),
    (
        "fd99::/108, 10.96.0.0/24",
        &[("10.152.183.", "10.96.0."), ("fd98:", "fd99:")],
    ),
];

fn case() -> impl Strategy<Value = (Cluster, String, Vec<(&'static str, &'static str)>)> {
    let parts = (
        any::<[bool; 5]>(),
        select(&[30, 34][..]),
        select(&POD_WISHES[..]),
        select(&SERVICE_WISHES[..]),
    );
    parts.prop_filter_map(
        "nothing to move",
        |([is_kubeadm, is_flannel, is_dual, is_windows, is_cordoned], minor, pods, services)| {
            let fields = format!("pods: [{}]\nservices: [{}]", pods.0, services.0);
            let has_six = fields.contains("fd");
            let mut cluster = Site {
                is_kubeadm,
                is_flannel,
                is_dual: is_dual || has_six,
                minor,
            }
            .cluster();
            for (_, text) in cluster
                .files
                .iter_mut()
                .filter(|(path, _)| is_windows && path.contains("/files/"))
            {
                *text = text.replace('\n', "\r\n");
            }
            if is_cordoned {
                cluster.get("Node", "b")["spec"]["unschedulable"] = true.into();
            } else if !is_kubeadm {
                cluster.get("Node", "b")["spec"] = json!({});
            }
            cluster
                .get("Node", "a")
                .as_object_mut()?
                .entry("spec")
                .or_insert(json!({}));
            let swaps = [pods.1, services.1].concat();
            // MicroK8s's Flannel has no IPv6.
            (!swaps.is_empty() && (is_kubeadm || !is_flannel || !(is_dual || has_six)))
                .then_some((cluster, fields, swaps))
        },
    )
}

/// Settings and objects, without what a server or a network's agent assigns.
fn state(snapshot: &Snapshot) -> BTreeMap<String, String> {
    let cluster = Cluster::of(snapshot);
    let objects = cluster
        .objects
        .into_iter()
        .filter(|own| own["kind"] != "Pod" && own["apiVersion"] != CALICO)
        .map(|mut own| {
            own["metadata"]["uid"] = Value::Null;
            own["metadata"]["annotations"]
                .as_object_mut()
                .map(|all| all.remove(TUNNEL));
            own.sort_all_objects();
            (
                format!("{} {}", own["kind"], own["metadata"]["name"]),
                own.to_string(),
            )
        });
    let files = cluster
        .files
        .into_iter()
        .filter(|(path, _)| path.contains("/files/") || path.ends_with("-save"));
    let is_flannels = |line: &&str| line.to_lowercase().contains("flannel");
    files
        .map(|(path, text)| {
            (
                path,
                text.split_inclusive('\n')
                    .filter(|line| !is_flannels(line))
                    .collect(),
            )
        })
        .chain(objects)
        .collect()
}

fn differences(found: &BTreeMap<String, String>, wanted: &BTreeMap<String, String>) -> String {
    let names = found
        .keys()
        .chain(wanted.keys().filter(|name| !found.contains_key(*name)));
    names
        .filter(|name| found.get(*name) != wanted.get(*name))
        .map(|name| {
            format!(
                "{name}: {:?}, not {:?}\n",
                found.get(name),
                wanted.get(name)
            )
        })
        .collect()
}

proptest! {
    #![proptest_config(crate::seeded(32))]

    #[test]
    fn the_laws_hold((cluster, fields, swaps) in case()) {
        let (start, intent) = (cluster.snapshot(), change(&fields));
        let plan = Plan::from_json(cluster.plan_to(&fields).to_json())?;
        prop_assert!(!plan.phases().is_empty() && !plan.to_json().contains("hunter2"), "{plan}");
        prop_assert!(!codes(&plan).contains(&"old-range-mentioned"), "{plan}");
        compare(&plan, &start, &Settings::default())?;
        let end = plan.simulate(&start)?;
        let again = kuberefit::plan(&end, &intent)?;
        prop_assert!(again.is_empty(), "{again}");

        // Everything moves, and nothing else changes.
        let mut expected = state(&start);
        for (name, text) in expected.iter_mut().filter(|(name, _)| *name != TEMPLATE) {
            let is_kept = |old: &str| name.ends_with("-save") && old.starts_with("10.152.");
            *text = swaps.iter().filter(|(old, _)| !is_kept(old)).fold(text.clone(), |text, (old, new)| text.replace(old, new)).replace("Was 10.2.", "Was 10.1.");
        }
        let mut reached = state(&end);
        reached.entry(TEMPLATE.into()).and_modify(|text| *text = text.split_inclusive('\n').filter(|line| !line.starts_with("IP.100")).collect());
        prop_assert_eq!(differences(&reached, &expected), "");
        let pods = json!(Cluster::of(&end).all("Pod")).to_string();
        prop_assert!(swaps.iter().all(|(old, _)| !pods.contains(old)), "{pods}");

        let (steps, mut now) = (ids(&plan), start.clone());
        for (done, step) in plan.steps().enumerate() {
            step.simulate(&mut now)?;
            let rest = kuberefit::plan(&now, &intent)?;
            prop_assert!(!rest.is_blocked(), "after {}: {rest}", &step.id);
            prop_assert_eq!(differences(&state(&rest.simulate(&now)?), &state(&end)), "", "after {}", &step.id);
            // These leave no trace, so a forgotten one would not show above.
            let traceless = steps[done + 1..].iter().filter(|id| ["restart-", "renew-pods", "certify"].iter().any(|part| id.contains(part)));
            for id in traceless {
                prop_assert!(ids(&rest).contains(id), "{id} is lost after {}", &step.id);
            }
            let mut back = now.clone();
            plan.rollback(steps[..=done].iter().copied())?.iter().try_for_each(|step| step.simulate(&mut back))?;
            prop_assert_eq!(differences(&state(&back), &state(&start)), "", "back from {}", &step.id);
        }
    }
}
