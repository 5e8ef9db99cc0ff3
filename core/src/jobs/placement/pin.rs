//! Derives a pin from the cluster's own Nodes. Their roles' labels and taints differ by distribution and version.

use std::collections::BTreeSet;

use super::change::{Change, Label};
use crate::error::{Error, Result};
use crate::intent::PinWorkload;
use crate::labels::{LabelSelector, Requirement};
use crate::plan::{Code, Finding};
use crate::schedule::{Room, Site, Workload};
use crate::snapshot::Object;
use crate::taint::{Taint, Toleration};
use crate::text::short_list;

const ROLE: &str = "node-role.kubernetes.io/";
/// The best first: `master` goes at kubeadm's upgrade to 1.24, and new k3s servers lack it.
const CONTROL_PLANE: [&str; 4] = [
    "node-role.kubernetes.io/control-plane",
    "node.kubernetes.io/microk8s-controlplane",
    "node-role.kubernetes.io/controlplane",
    "node-role.kubernetes.io/master",
];
const WORKER: [&str; 2] = [
    "node-role.kubernetes.io/worker",
    "node.kubernetes.io/microk8s-worker",
];
/// How the keys start of taints that say a node is unwell, unready or on its way out. No pin tolerates those.
const PASSING: [&str; 9] = [
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "node.cluster.x-k8s.io/",
    "node.cilium.io/",
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/",
    "aws-node-termination-handler/",
    "cloud.google.com/impending-node-termination",
    "weave.works/kured-node-reboot",
];

pub(super) fn derive(
    object: &Object,
    pin: &PinWorkload,
    room: &Room,
) -> Result<Result<Change, Finding>> {
    let (mut change, own_taints) = match (&pin.role, &pin.selector) {
        (Some(role), _) => match of_role(role, &room.sites) {
            Some(found) => found,
            None => return Ok(Err(no_such_role(role, &room.sites))),
        },
        (_, selector) => {
            let selector = LabelSelector::parse(selector.as_deref().unwrap_or_default());
            (
                of_selector(selector.map_err(|flaw| Error::new("intent-invalid", flaw))?),
                Vec::new(),
            )
        }
    };
    let narrowed = Workload::edited(object, &change.applied_to(object)?)?
        .pod
        .spec;
    let chosen: Vec<&Site> = room
        .sites
        .iter()
        .filter(|site| narrowed.mismatch(site).is_none())
        .collect();
    change.taints = taints(&chosen, &own_taints);
    Ok(Ok(change))
}

fn of_selector(selector: LabelSelector) -> Change {
    let all = selector.match_expressions;
    // `nodeSelector` has one entry for each key, so two conditions on one key both go into the affinity.
    let is_alone = |own: &Requirement| all.iter().all(|other| other.key != own.key || other == own);
    let labels = all.iter().map(|requirement| Label {
        value: (requirement.operator == "In"
            && requirement.values.len() == 1
            && is_alone(requirement))
        .then(|| requirement.values[0].clone()),
        requirement: requirement.clone(),
    });
    Change {
        labels: labels.collect(),
        ..Change::default()
    }
}

/// With the keys of the role's own taints.
fn of_role(role: &str, sites: &[Site]) -> Option<(Change, Vec<String>)> {
    let named = [format!("{ROLE}{role}")];
    let keys: Vec<&str> = match &*role.to_ascii_lowercase() {
        "control-plane" | "controlplane" | "master" => CONTROL_PLANE.into(),
        "worker" => WORKER.into(),
        _ => vec![&named[0]],
    };
    let holders = |key: &str| {
        sites
            .iter()
            .filter(|site| site.labels.contains_key(key))
            .count()
    };
    let Some(key) = keys
        .iter()
        .rev()
        .max_by_key(|key| holders(key))
        .filter(|key| holders(key) > 0)
    else {
        // kubeadm and k3s give workers no label. They are the nodes that are no control plane.
        let others = CONTROL_PLANE
            .iter()
            .filter(|key| keys == WORKER && holders(key) > 0);
        let labels = others.map(|key| Label {
            requirement: Requirement::new(key, "DoesNotExist", &[]),
            value: None,
        });
        let change = Change {
            labels: labels.collect(),
            ..Change::default()
        };
        return (!change.labels.is_empty()).then_some((change, Vec::new()));
    };
    let mut values: BTreeSet<&String> = sites
        .iter()
        .filter_map(|site| site.labels.get(*key))
        .collect();
    let value = values.pop_first().filter(|_| values.is_empty()).cloned();
    let change = Change {
        labels: vec![Label {
            requirement: Requirement::new(key, "Exists", &[]),
            value,
        }],
        // As an article's fixed selector leaves them on another distribution.
        stale: keys
            .iter()
            .filter(|key| holders(key) == 0)
            .map(|&key| key.to_owned())
            .collect(),
        ..Change::default()
    };
    let etcd = (keys == CONTROL_PLANE).then(|| format!("{ROLE}etcd"));
    Some((
        change,
        keys.into_iter().map(str::to_owned).chain(etcd).collect(),
    ))
}

/// The role's own taints, and those that all the chosen nodes have. One that only some have is meant to set them apart.
fn taints(chosen: &[&Site], own: &[String]) -> Vec<(Taint, Toleration)> {
    let lasting = |taint: &&Taint| {
        taint.is_hard() && !PASSING.iter().any(|start| taint.key.starts_with(start))
    };
    let all = || chosen.iter().flat_map(|site| &site.taints).filter(lasting);
    let distinct: BTreeSet<(&str, &str, &str)> = all()
        .map(|taint| (&*taint.key, &*taint.effect, &*taint.value))
        .collect();
    let is_shared = |key: &str, effect: &str| {
        chosen.iter().all(|site| {
            site.taints
                .iter()
                .any(|taint| taint.key == key && taint.effect == effect)
        })
    };
    let mut wanted = Vec::new();
    for alike in
        Vec::from_iter(distinct).chunk_by(|one, other| (one.0, one.1) == (other.0, other.1))
    {
        let (key, effect, value) = alike[0];
        if own.iter().any(|own| own == key) || is_shared(key, effect) {
            // A role's taint has the value "true" on some distributions, and none on others.
            let any_value = key.starts_with(ROLE) || value.is_empty() || alike.len() > 1;
            let taints = alike
                .iter()
                .map(|(_, _, value)| Taint::new(key, value, effect));
            wanted.extend(taints.map(|taint| (taint.clone(), Toleration::of(&taint, any_value))));
        }
    }
    wanted
}

fn no_such_role(role: &str, sites: &[Site]) -> Finding {
    let roles: BTreeSet<&str> = sites
        .iter()
        .flat_map(|site| site.labels.keys())
        .filter_map(|key| key.strip_prefix(ROLE))
        .collect();
    let remedy = match roles.is_empty() {
        true => {
            "No Node has a role; a hosted cluster does not show its control plane. Use a selector."
                .to_owned()
        }
        false => format!(
            "The roles are {}. Name one, or use a selector.",
            short_list(roles)
        ),
    };
    Finding::new(
        Code::NoEligibleNode,
        format!("No Node has the role {role}."),
        remedy,
    )
}
