//! kubeadm's add-ons, which each upgrade writes anew.
//!
//! From 1.31 it patches CoreDNS from a directory, but does not remember which. Any control plane may be the last
//! to be upgraded, and that one writes the add-ons.

use serde_json::{Value, json};

use super::{Case, Custody};
use crate::error::Result;
use crate::manifest::{self, FieldPath};
use crate::plan::{Action, Code, FieldEdits, Finding, Place, Step};
use crate::platform::{self, Platform};
use crate::snapshot::node_file;
use crate::snapshot::views::{self, CONFIG_MAP, DAEMON_SET, DEPLOYMENT};
use crate::text::{shell_word, short_list};

const DIRECTORY: &str = "/etc/kubernetes/patches";
/// kubeadm applies every file whose name starts with the target's, so this one can stand beside the user's own.
const FILE: &str = "corednsdeployment-kuberefit+strategic.yaml";
const HEADING: &str = "# Written by kuberefit. Put changes of your own in another file.\n";
const FIRST_WITH_PATCHES: u32 = 31;

/// What kubeadm's own CoreDNS has of the lists that a patch replaces.
fn stock() -> Value {
    json!({"tolerations": [
        {"key": "CriticalAddonsOnly", "operator": "Exists"},
        {"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"},
    ]})
}

pub(super) fn claim(case: &mut Case<'_>) -> Result<Option<Custody>> {
    let id = &case.wish.object.id;
    let addon = match (&*id.namespace, &*id.name) {
        ("kube-system", "coredns") if id.is(DEPLOYMENT) => "dns",
        ("kube-system", "kube-proxy") if id.is(DAEMON_SET) => "proxy",
        _ => return Ok(None),
    };
    if !matches!(
        platform::detect(case.snapshot)?,
        Platform::Other("kubeadm") | Platform::Unknown
    ) {
        return Ok(None);
    }
    let Some(object) = case.find(CONFIG_MAP, "kube-system", "kubeadm-config") else {
        return Ok(None);
    };
    let text = object.read::<Value>()?["data"]["ClusterConfiguration"].clone();
    let config = manifest::read_mapping(text.as_str().unwrap_or_default())
        .map_err(|error| object.about(&error))?
        .unwrap_or_default();
    if config[addon]["disabled"] == true {
        return Ok(None);
    }
    let minor = config["kubernetesVersion"]
        .as_str()
        .and_then(views::minor)
        .or(platform::minor(case.snapshot)?);
    if addon == "dns" && minor.is_some_and(|minor| minor >= FIRST_WITH_PATCHES) {
        return patched(case).map(Some);
    }
    let why = if addon == "dns" {
        "Before 1.31, kubeadm has no patch for it."
    } else {
        "The plan writes no patch for it."
    };
    let message = format!(
        "Each kubeadm upgrade writes {} anew, and wipes the edit. {why}",
        id.name
    );
    Ok(Some(Custody {
        lost_to: vec!["An upgrade by kubeadm.".into()],
        loss: Some(
            Finding::new(
                Code::UpgradeReverts,
                message,
                "Plan again after each upgrade.",
            )
            .at([Place::object(id)]),
        ),
        ..Custody::of("kubeadm")
    }))
}

fn patched(case: &mut Case<'_>) -> Result<Custody> {
    let directory = case.wish.patch_directory.unwrap_or(DIRECTORY);
    let path = format!("{directory}/{FILE}");
    let (nodes, unseen) = case.hosts(&["control-plane"], &[&path])?;
    let (mut custody, mut written) = (Custody::of("kubeadm"), Vec::new());
    for &node in &nodes {
        let before = case.snapshot.read_node_file(node, &path, |text| {
            Ok((text.to_owned(), manifest::read_mapping(text)?))
        })?;
        let (before, held) = before.map_or((None, None), |(text, held)| (Some(text), held));
        let held = held.unwrap_or_else(|| json!({}));
        let Some(wanted) = wanted(case, &held) else {
            let message = "This file has more than the placement that kuberefit writes there.";
            let finding = Finding::new(
                Code::Unsupported,
                message,
                "Move the rest to a patch of another name.",
            );
            custody
                .findings
                .push(finding.at([Place::file(node_file(node, &path), None)]));
            continue;
        };
        if wanted != held {
            let after = Some(format!("{HEADING}{}", manifest::to_yaml(&wanted)?));
            let why = "An upgrade writes CoreDNS anew, and applies this patch to it if it is given the directory.";
            custody.push(Step::new(
                "write-patch",
                why,
                Action::WriteFile {
                    node: node.into(),
                    path: path.clone(),
                    before,
                    after,
                },
            ));
            written.push(node);
        }
    }
    if !written.is_empty() {
        custody.changes.push(format!(
            "A patch for upgrades, in {directory} on {}.",
            short_list(written)
        ));
    }
    let place = [Place::object(&case.wish.object.id)];
    if !unseen.is_empty() || nodes.is_empty() {
        let which = if unseen.is_empty() {
            "a control plane".to_owned()
        } else {
            short_list(unseen)
        };
        let message = format!(
            "The snapshot lacks the files of {which}, so the plan writes no patch there, and an upgrade wipes the edit."
        );
        let remedy = "Let the targets reach each control plane, or run this, and plan again.";
        custody.lost_to.push("An upgrade by kubeadm.".into());
        custody.loss = Some(
            Finding::new(Code::OwnerReverts, message, remedy)
                .at(place)
                .with_commands_for(&case.needs),
        );
        return Ok(custody);
    }
    custody
        .survives
        .push(format!("An upgrade that is given --patches {directory}."));
    custody.lost_to.push(
        "One upgrade without that flag, or on a new control plane that lacks the file.".into(),
    );
    let message = format!(
        "kubeadm does not remember a patch directory. Each upgrade, on every control plane, needs --patches {directory}."
    );
    let remedy = "Add that to your runbook. kubeadm takes only one directory, so if you have one, name it as patchDirectory in the intent.";
    let mut loss = Finding::new(Code::UpgradeNeedsPatches, message, remedy).at(place);
    loss.commands = ["apply VERSION", "node"]
        .map(|verb| format!("kubeadm upgrade {verb} --patches {}", shell_word(directory)))
        .into();
    custody.loss = Some(loss);
    Ok(custody)
}

/// The patch after the change, unless it holds something else.
fn wanted(case: &Case<'_>, held: &Value) -> Option<Value> {
    let part = &case.wish.part;
    let own = ["nodeSelector", "tolerations", "affinity"].map(|key| part.clone().key(key));
    let is_own = |field: &FieldPath| own.iter().any(|own| own.overlaps(field));
    if !FieldEdits::between(&json!({}), held)
        .fields
        .iter()
        .all(|edit| is_own(&edit.field))
    {
        return None;
    }
    // The workload's lists show what the operator's own patches add, which this one would replace.
    let held = part.get(held).unwrap_or(&Value::Null);
    let mut wanted = case.changed(held, &case.part, |_| false)?;
    // A needless copy of kubeadm's own list would keep a later version's from taking effect.
    let is_stock = |key: &str, value: &Value| {
        stock()[key] == *value && case.part[key] == *value && held[key].is_null()
    };
    wanted
        .as_object_mut()?
        .retain(|key, value| !is_stock(key, value));
    Some(if wanted.as_object()?.is_empty() {
        wanted
    } else {
        part.holding(wanted)
    })
}
