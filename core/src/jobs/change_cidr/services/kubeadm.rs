//! The Services' range on kubeadm: the certificate, the static pods, the kubelets and `kubeadm-config`.
//!
//! Each function adds steps, and gives the rollback's entries in order.

use std::collections::hash_map::{Entry, HashMap};

use serde_json::{Value, json};

use super::allocator::{self, GATES_FLAG};
use super::survey::{STALE_PODS, Survey};
use crate::error::{Error, Result};
use crate::hostfile::env;
use crate::hostfile::splice::{Setting, TextEdit};
use crate::jobs::change_cidr::kubeadm::{changes, edit, restart};
use crate::jobs::change_cidr::recovery::{Recovery, restart_kubelet};
use crate::jobs::change_cidr::{files, shift};
use crate::manifest::FieldPath;
use crate::plan::{
    Action, Chore, Code, Draft, FieldEdit, Finding, Issuer, KUBEADM_CERTIFICATE, RollbackStep, Step,
};
use crate::platform::kubeadm::{self, API_SERVER, CONTROLLER_MANAGER, Home, SERVICE_FLAG};
use crate::snapshot::node_file;
use crate::snapshot::views::NODE;

pub(super) fn certify(survey: &Survey<'_>, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
    let cluster = Home::cluster().read(survey.snapshot)?;
    let range = survey
        .shifts
        .iter()
        .map(|shift| shift.new)
        .find(|new| survey.api.is_some_and(|api| new.contains(&api)));
    let mut settings = json!({"networking": {"serviceSubnet": range}});
    for key in [
        "apiVersion",
        "kubernetesVersion",
        "encryptionAlgorithm",
        "certificateValidityPeriod",
        "networking.dnsDomain",
    ]
    .map(FieldPath::of)
    {
        key.get(&cluster)
            .into_iter()
            .for_each(|value| _ = key.force(&mut settings, value.clone()));
    }
    let mut undo = Vec::new();
    for node in &survey.planes {
        let home = Home::manifest(node, API_SERVER);
        let manifest = home.read(survey.snapshot)?;
        let flag = |name| kubeadm::flag_value(&manifest, API_SERVER, name);
        let advertised = flag("advertise-address").and_then(|text| text.parse().ok());
        let Some(advertised) =
            advertised.filter(|_| flag("tls-cert-file") == Some(KUBEADM_CERTIFICATE))
        else {
            let message = format!(
                "This API server has no --advertise-address, or serves another certificate than {KUBEADM_CERTIFICATE}."
            );
            draft.raise([Finding::new(
                Code::Unsupported,
                message,
                "Use the tool that set the cluster up.",
            )
            .at([home.place()])]);
            continue;
        };
        let issuer = Issuer::Kubeadm {
            settings: settings.clone(),
            advertised,
        };
        let Some(address) = survey.uncertified(node, &issuer)? else {
            continue;
        };
        let step = |name: &str, why: &str, chore| {
            Step::new(
                name,
                why,
                Action::Upkeep {
                    node: (*node).into(),
                    chore,
                },
            )
        };
        let why =
            "Pods check it at that address. The API server takes the new one up without a restart.";
        let id = draft.push(step(
            "certify",
            why,
            Chore::Certify {
                address,
                issuer: issuer.clone(),
            },
        ))?;
        undo.push(
            step(
                "undo-certify",
                "The pair that it replaced is still on the node.",
                Chore::Uncertify { address, issuer },
            )
            .triggered_by([&id]),
        );
    }
    Ok(undo)
}

pub(super) fn reflag(survey: &Survey<'_>, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
    let moved = |value: &Value| shift::all_moved(&survey.shifts, value);
    let exempt = |value: &Value| shift::all_exempt(&survey.shifts, value);
    let mut undo = files::environments(&survey.shifts, draft)?;
    undo.reverse();
    if !survey.lacking_the_gate.is_empty() {
        store_the_gate(draft)?;
    }
    for node in &survey.planes {
        // Both at once: a controller manager that loses its API server restarts anyway.
        let mut restarts = Vec::new();
        for (name, component) in [
            ("edit-api-server", API_SERVER),
            ("edit-controller-manager", CONTROLLER_MANAGER),
        ] {
            let mut all = changes(kubeadm::flag(component, SERVICE_FLAG), &moved);
            all.extend(changes(kubeadm::no_proxy(component), &exempt));
            let mut gate = None;
            if component == API_SERVER && survey.lacking_the_gate.contains(node) {
                gate = gate_in_manifest(survey, node)?;
            }
            let why = "All of the control plane must agree on the range.";
            restarts.extend(restart(name, why, (node, component), &all, gate, draft)?);
        }
        draft.push_all(restarts.iter().map(|steps| steps.wait.clone()))?;
        let undo_edits = restarts.iter().filter_map(|steps| steps.undo_edit.clone());
        let undo_waits = restarts.iter().filter_map(|steps| steps.undo_wait.clone());
        undo.splice(..0, undo_edits.chain(undo_waits));
    }
    Ok(undo)
}

fn set(field: FieldPath, document: &Value, after: Value) -> FieldEdit {
    FieldEdit {
        before: field.get(document).cloned(),
        field,
        after: Some(after),
        new_parents: 0,
    }
}

fn gate_in_manifest(survey: &Survey<'_>, node: &str) -> Result<Option<FieldEdit>> {
    let home = Home::manifest(node, API_SERVER);
    let manifest = home.read(survey.snapshot)?;
    // The flag goes where it is already, or else in the list that has the range.
    let places = kubeadm::flag(API_SERVER, GATES_FLAG);
    let is_there = |field: &FieldPath| field.get(&manifest).is_some();
    let list = places
        .iter()
        .rposition(is_there)
        .or(kubeadm::flag(API_SERVER, SERVICE_FLAG)
            .iter()
            .rposition(is_there));
    let Some(field) = list.map(|list| places[list].clone()) else {
        return Ok(None);
    };
    let gates = match field
        .get(&manifest)
        .and_then(Value::as_str)
        .map(|entry| entry.split_once('='))
    {
        None => "",
        Some(Some((_, gates))) => gates,
        Some(None) => {
            let message = format!(
                "{}, {field}: write the flag and its value as one entry, with =. Mend it on the node, and capture again",
                home.place()
            );
            return Err(Error::new("setting-unclear", message));
        }
    };
    Ok(Some(set(
        field,
        &manifest,
        format!("--{GATES_FLAG}={}", allocator::with_the_gate(gates)).into(),
    )))
}

/// An upgrade within 1.33 writes the manifest anew from `kubeadm-config`, and would drop the gate.
fn store_the_gate(draft: &mut Draft) -> Result<()> {
    let cluster = Home::cluster().read(draft.state())?;
    let all = FieldPath::of("apiServer.extraArgs");
    let present = kubeadm::extra("apiServer", GATES_FLAG)
        .into_iter()
        .find(|field| field.get(&cluster).is_some());
    let former = present
        .as_ref()
        .and_then(|field| field.get(&cluster)?.as_str())
        .unwrap_or_default();
    let gates = Value::from(allocator::with_the_gate(former));
    let entry = json!({"name": GATES_FLAG, "value": gates});
    let edit = match (present, all.get(&cluster)) {
        (Some(field), _) => set(field, &cluster, gates),
        (None, Some(Value::Array(_))) => set(all.named(GATES_FLAG), &cluster, entry),
        (None, Some(Value::Object(_))) => set(all.key(GATES_FLAG), &cluster, gates),
        (None, _) if cluster["apiVersion"] == "kubeadm.k8s.io/v1beta3" => {
            set(all, &cluster, json!({GATES_FLAG: gates}))
        }
        (None, _) => set(all, &cluster, json!([entry])),
    };
    if edit.before == edit.after {
        return Ok(());
    }
    let action = Home::cluster().action(draft.state(), vec![edit]);
    draft
        .push_all(action.map(|action| Step::new("store-feature-gate", allocator::WHY_GATE, action)))
}

pub(super) fn redirect(survey: &Survey<'_>, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
    let servers = |list: &Value| {
        let each = |own: &Value| {
            own.as_str()
                .map_or_else(|| own.clone(), |text| survey.with_dns(text).into())
        };
        list.as_array()
            .map_or_else(|| list.clone(), |all| all.iter().map(each).collect())
    };
    let (changes, mut undo) = (
        changes(vec![FieldPath::of("clusterDNS")], &servers),
        Vec::new(),
    );
    for (home, number) in Home::kubelets(survey.snapshot).zip(1..) {
        let name = if number == 1 {
            "edit-dns-default".into()
        } else {
            format!("edit-dns-default-{number}")
        };
        undo.extend(edit(
            &name,
            "A join or an upgrade writes each kubelet's settings from this.",
            &home,
            &changes,
            draft,
        )?);
    }
    // Most kubelets have the same file, and so the same edit.
    let mut known = HashMap::new();
    for object in survey.snapshot.all(NODE) {
        let node = &object.id.name;
        let (why, path) = (
            "The kubelet gives each new pod this name server.",
            kubeadm::KUBELET_CONFIG,
        );
        let action = match known.entry(survey.snapshot.file(&node_file(node, path))) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert(Home::File(node.clone(), path.into()).edit(draft.state(), &changes)?)
            }
        };
        let mut edits = Vec::new();
        if let Some(Action::EditFields { edits: own, .. }) = action.clone() {
            let action = Action::EditFields {
                node: node.clone(),
                path: path.into(),
                edits: own,
            };
            edits.push(draft.edit(Step::new("edit-dns", why, action))?);
        }
        for (path, variable) in kubeadm::KUBELET_FLAGS {
            let flags = draft.state().read_node_file(node, path, |text| {
                let words = env::lists(text, variable)?.concat().into_iter();
                let setting = Setting::ListEntry {
                    variable: variable.into(),
                };
                TextEdit::new(
                    setting,
                    text,
                    words
                        .map(|word| (word.clone(), survey.with_dns(&text[word])))
                        .collect(),
                )
            })?;
            let name = format!("edit-dns-{}", path.rsplit('/').nth(1).unwrap_or_default());
            let action = flags.flatten().map(|edit| Action::EditFile {
                node: node.clone(),
                path: path.into(),
                edit,
            });
            edits.extend(
                action
                    .map(|action| draft.edit(Step::new(&name, why, action)))
                    .transpose()?,
            );
        }
        // Nothing shows whether a kubelet has read an edit of an earlier plan.
        if edits.is_empty() && !survey.marks.contains_key(STALE_PODS) {
            continue;
        }
        let mut recovery = Recovery::of_kubelet(object)?;
        // Without the old addresses, pods have no DNS by now.
        if !survey.bridges {
            recovery = recovery.ignoring_pods();
        }
        let steps = |prefix: &str| {
            let why = "It reads its settings only when it starts.";
            recovery.around(
                prefix,
                vec![restart_kubelet(
                    &format!("{prefix}restart-kubelet"),
                    why,
                    node,
                )],
            )
        };
        draft.push_all(steps(""))?;
        let causes: Vec<String> = edits
            .iter()
            .flat_map(|edit| edit.triggers.clone())
            .collect();
        undo.extend(
            edits.into_iter().chain(
                steps("undo-")
                    .into_iter()
                    .map(|step| step.triggered_by(&causes)),
            ),
        );
    }
    Ok(undo)
}

pub(super) fn store(survey: &Survey<'_>, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
    let moved = |value: &Value| shift::all_moved(&survey.shifts, value);
    let why = "An upgrade writes the manifests anew from this, and would bring the old range back.";
    Ok(Vec::from_iter(edit(
        "edit-kubeadm-config",
        why,
        &Home::cluster(),
        &changes(kubeadm::service_fields(), &moved),
        draft,
    )?))
}
