//! Platform9's add-ons. An operator reinstalls one whose objects change, unless its ClusterAddon has `watch: false`.
//!
//! The ClusterAddon is on the management plane, and is copied to an Addon in the cluster every few minutes.
//! That copy reinstalls the add-on once more, so the edit must wait for it.

use serde_json::{Value, json};

use super::{Case, Custody};
use crate::error::Result;
use crate::manifest::FieldPath;
use crate::plan::{Action, Code, Condition, FieldEdits, Finding, Place, Step, Target};
use crate::snapshot::views::NAMESPACE;
use crate::snapshot::{Kind, Need, Object, ObjectRef, Plane};

const ADDON: Kind = Kind::new("agent.pf9.io/v1", "Addon");
const CLUSTER_ADDON: Kind = Kind::new("sunpike.platform9.com/v1alpha2", "ClusterAddon");
const HOME: &str = "pf9-addons";
const MANAGEMENT_NAMESPACE: &str = "default";

/// How each add-on's type starts, its workloads' namespace, and how their names start.
const WORKLOADS: [(&str, &str, &str); 13] = [
    ("coredns", "kube-system", "coredns"),
    ("metrics-server", "kube-system", "metrics-server"),
    ("cluster-auto", "kube-system", "cluster-autoscaler"),
    ("dns-auto", "kube-system", "kube-dns-autoscaler"),
    ("kubernetes-dashboard", "kubernetes-dashboard", ""),
    ("metallb", "metallb-system", ""),
    ("monitoring", "pf9-monitoring", ""),
    ("monitoring", "pf9-operators", ""),
    ("kubevirt", "kubevirt", ""),
    ("kubevirt", "cdi", ""),
    ("luigi", "luigi-system", ""),
    ("metal3", "baremetal-operator-system", ""),
    ("pf9-profile-agent", "platform9-system", "pf9-profile-agent"),
];

fn addon<'c>(case: &mut Case<'c>) -> Result<Option<(&'c Object, Value)>> {
    let id = &case.wish.object.id;
    let known = WORKLOADS
        .iter()
        .find(|(_, namespace, start)| id.namespace == *namespace && id.name.starts_with(start));
    let Some((kind, ..)) = known else {
        return Ok(None);
    };
    if case.snapshot.get(&NAMESPACE.named("", HOME)).is_some() {
        case.ask(ADDON);
    }
    for object in case
        .snapshot
        .all(ADDON)
        .filter(|object| object.id.namespace == HOME)
    {
        let value: Value = object.read()?;
        if value["spec"]["type"]
            .as_str()
            .is_some_and(|own| own.starts_with(kind))
        {
            return Ok(Some((object, value)));
        }
    }
    Ok(None)
}

pub(super) fn claim(case: &mut Case<'_>) -> Result<Option<Custody>> {
    let Some((local, value)) = addon(case)? else {
        return Ok(None);
    };
    let id = ObjectRef {
        plane: Plane::Management,
        ..CLUSTER_ADDON.named(MANAGEMENT_NAMESPACE, &local.id.name)
    };
    let (remote, is_watched) = (case.snapshot.get(&id), value["spec"]["watch"] == true);
    let need = Need::management(CLUSTER_ADDON, MANAGEMENT_NAMESPACE);
    if !case.snapshot.knows_managed(CLUSTER_ADDON) {
        case.need(need.clone());
    }
    let mut custody = Custody::of(format!(
        "Platform9's add-on {}",
        value["spec"]["type"].as_str().unwrap_or_default()
    ));
    custody
        .lost_to
        .push("An upgrade of the cluster, or any other change to the ClusterAddon.".into());
    if is_watched && remote.is_none() {
        let message = format!(
            "Platform9 watches this add-on, and reverts the edit within five minutes. The snapshot lacks {id}, where that is turned off."
        );
        let remedy = "Name the management plane under `management` in the targets, or run this, and plan again. An upgrade reverts the edit in any case.";
        custody.lost_to.insert(
            0,
            "Platform9's next look at the add-on, within five minutes.".into(),
        );
        custody.loss = Some(
            Finding::new(Code::OwnerReverts, message, remedy)
                .at([Place::object(&local.id)])
                .with_commands_for([&need]),
        );
        return Ok(Some(custody));
    }

    if let Some(remote) = remote
        && remote.read::<Value>()?["spec"]["watch"] == true
    {
        let action = Action::SetField {
            target: Target::of(remote),
            field: FieldPath::of("spec.watch"),
            before: Some(true.into()),
            after: Some(false.into()),
            default: Some(Box::new(false.into())),
        };
        custody.push(Step::new(
            "stop-watching",
            "While Platform9 watches the add-on, it reverts any edit.",
            action,
        ));
        custody.changes.push(format!(
            "{id} gets watch: false, so Platform9 no longer repairs the add-on by itself."
        ));
    }
    let is_behind =
        value["status"]["observedGeneration"].as_i64() < value["metadata"]["generation"].as_i64();
    if is_watched || is_behind {
        let edits = FieldEdits::between(
            &json!({"spec": {"watch": true}}),
            &json!({"spec": {"watch": false}}),
        );
        let wait = Action::wait(
            Condition::Changed {
                object: local.id.clone(),
                edits,
            },
            15,
        );
        let why = "The setting takes minutes to reach the cluster, and then reinstalls the add-on, which would wipe an earlier edit.";
        custody.steps.push(Step::new("await-addon", why, wait));
    }
    custody
        .survives
        .push("Platform9's periodic repair of the add-on.".into());
    if !custody.steps.is_empty() && case.wish.live.is_empty() {
        let message = "The workload already has the change, but turning the watch off reinstalls the add-on, which wipes that and rolls its pods.";
        let remedy =
            "Plan and apply once more after this plan, which then makes the change for good.";
        custody.findings.push(
            Finding::new(Code::OwnerReverts, message, remedy)
                .at([Place::object(&case.wish.object.id)]),
        );
    }
    let message = "An upgrade of the cluster reinstalls the add-on, which has no setting for this, and so wipes the edit.";
    custody.loss = Some(
        Finding::new(
            Code::UpgradeReverts,
            message,
            "Plan again after each upgrade.",
        )
        .at([Place::object(&local.id)]),
    );
    Ok(Some(custody))
}
