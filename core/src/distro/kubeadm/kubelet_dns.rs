//! In a move of the Services, gives kubeadm's kubelets the DNS Service's new cluster IP. A kubelet
//! passes that address to each new pod as its name server.

use std::collections::HashMap;

use serde_json::Value;

use super::KUBELET_UNIT;
use super::config::{self, FlagFile, KUBELET_CONFIG_FILE, KUBELET_FLAG_FILES};
use crate::action::FileEdit;
use crate::action::{EditFile, EditFileFields, RestartUnit};
use crate::config_source::ConfigSource;
use crate::distro::restart::WHY_RESTART;
use crate::distro::{RestartAndWait, ServiceMove};
use crate::error::Result;
use crate::field_edits::{FieldEdit, FieldEdits};
use crate::finding::{Code, Finding, Place};
use crate::hostfile::env;
use crate::hostfile::splice::{Setting, TextEdit};
use crate::manifest::FieldPath;
use crate::plan::triggers_of;
use crate::plan::{Batch, Draft, RollbackStep, Step};
use crate::snapshot::views::NODE;
use crate::snapshot::{Snapshot, node_file};

const WHY_EDIT: &str = "The kubelet gives each new pod this name server.";

/// An edit of a kubelet's settings file, and the file's content afterwards.
#[derive(Clone)]
struct ConfigEdit {
    edits: FieldEdits,
    content: String,
}

/// Edits the address in the `kubelet-config` ConfigMaps and in each node's files, and restarts the
/// kubelets in their batches.
pub(super) fn set(service_move: &ServiceMove<'_>, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
    let snapshot = service_move.snapshot;
    let mut undo = Vec::new();
    for (source, number) in config::all_kubelet_defaults(snapshot).iter().zip(1..) {
        let name = if number == 1 {
            "edit-dns-default".into()
        } else {
            format!("edit-dns-default-{number}")
        };
        let action = source.action(
            draft.state(),
            dns_edits(source, service_move, draft.state())?,
        );
        let why = "A join or an upgrade writes each kubelet's settings from this ConfigMap.";
        undo.extend(draft.add_edit_if_any(&name, why, action)?);
    }

    // Most kubelets have the same file, so its edit is worked out only once.
    let mut edits_by_content: HashMap<Option<&[u8]>, Option<ConfigEdit>> = HashMap::new();
    for batch in service_move.node_batches {
        for &node in batch {
            let content = snapshot.file(&node_file(node, KUBELET_CONFIG_FILE));
            let config_edit = match edits_by_content.get(&content) {
                Some(known) => known.clone(),
                None => config_edit(node, service_move)?,
            };
            edits_by_content.insert(content, config_edit.clone());
            undo.extend(draft.in_batch(Batch::among(batch, node), |draft| {
                set_on_node(node, config_edit, service_move, draft)
            })?);
        }
    }
    Ok(undo)
}

fn set_on_node(
    node: &str,
    config_edit: Option<ConfigEdit>,
    service_move: &ServiceMove<'_>,
    draft: &mut Draft,
) -> Result<Vec<RollbackStep>> {
    let mut undo = Vec::new();
    if let Some(ConfigEdit { edits, content }) = config_edit {
        let action = EditFileFields {
            node: node.into(),
            path: KUBELET_CONFIG_FILE.into(),
            edits,
        };
        let step = Step::new("edit-dns", WHY_EDIT, action);
        undo.push(draft.add_file_edit_with_content(step, content));
    }
    for file in &KUBELET_FLAG_FILES {
        undo.extend(edit_flag_file(node, file, service_move, draft)?);
    }
    // Restart the kubelet after an edit, and also if an earlier plan's move is unfinished:
    // nothing shows whether the kubelet has read that plan's edit.
    let must_restart = !undo.is_empty() || service_move.has_stale_pods;
    if must_restart && let Some(object) = service_move.snapshot.get(&NODE.named("", node)) {
        let restart = RestartUnit::new(node, KUBELET_UNIT);
        let restart = Step::new("restart-kubelet", WHY_RESTART, restart);
        let name_prefix = "";
        let change = RestartAndWait::of_kubelet(node, &object.view()?)
            .if_pods_can_be_ready(service_move.keeps_old_ips)
            .change(name_prefix, vec![restart], &triggers_of(&undo));
        undo.extend(draft.add_change(change)?);
    }
    Ok(undo)
}

fn dns_edits(
    source: &ConfigSource,
    service_move: &ServiceMove<'_>,
    snapshot: &Snapshot,
) -> Result<Vec<FieldEdit>> {
    source.field_edits(snapshot, vec![FieldPath::of("clusterDNS")], |servers| {
        let mut servers = servers.clone();
        for server in servers.as_array_mut().into_iter().flatten() {
            if let Value::String(address) = server {
                *address = (service_move.with_new_dns)(address);
            }
        }
        servers
    })
}

fn config_edit(node: &str, service_move: &ServiceMove<'_>) -> Result<Option<ConfigEdit>> {
    let snapshot = service_move.snapshot;
    let fields = dns_edits(
        &ConfigSource::file(node, KUBELET_CONFIG_FILE),
        service_move,
        snapshot,
    )?;
    if fields.is_empty() {
        return Ok(None);
    }
    let action = EditFileFields {
        node: node.into(),
        path: KUBELET_CONFIG_FILE.into(),
        edits: FieldEdits {
            within: None,
            fields,
        },
    };
    let content = action.edited_text(snapshot)?;
    Ok(content.map(|content| ConfigEdit {
        edits: action.edits,
        content,
    }))
}

fn edit_flag_file(
    node: &str,
    file: &FlagFile,
    service_move: &ServiceMove<'_>,
    draft: &mut Draft,
) -> Result<Option<RollbackStep>> {
    let edit = draft.state().read_node_file(node, file.path, |text| {
        let words = env::lists(text, file.variable)?.concat();
        let changes = words
            .into_iter()
            .map(|word| (word.clone(), (service_move.with_new_dns)(&text[word])));
        TextEdit::new(
            Setting::ListEntry {
                variable: file.variable.into(),
            },
            text,
            changes.collect(),
        )
    })?;
    // Two of the files are both called `kubelet`, so the step is named after the folder.
    let folder = file.path.rsplit('/').nth(1).unwrap_or_default();
    let action = edit
        .flatten()
        .map(|edit| EditFile::new(node, file.path, edit));
    draft.add_edit_if_any(&format!("edit-dns-{folder}"), WHY_EDIT, action)
}

/// Reports the kubelets whose files have no name server. kubeadm gives every kubelet one, so it
/// must then be set in a place that the plan does not edit.
pub(super) fn check_files_have_name_server(snapshot: &Snapshot) -> Result<Option<Finding>> {
    let mut places = Vec::new();
    for node in snapshot.all(NODE).map(|object| &object.id.name) {
        let mentions = |path: &str, word: &str| -> Result<bool> {
            Ok(snapshot.read_node_file(node, path, |text| Ok(text.contains(word)))? == Some(true))
        };
        let mut is_visible = mentions(KUBELET_CONFIG_FILE, "clusterDNS")?;
        for file in &KUBELET_FLAG_FILES {
            is_visible |= mentions(file.path, "cluster-dns")?;
        }
        if !is_visible {
            places.push(Place::whole_file(node_file(node, KUBELET_CONFIG_FILE)));
        }
    }
    let message = "These kubelets have no name server in their settings file or in their flags, \
        so the plan changes none there.";
    let remedy = "Check that each copy of the file is complete. If the address is in a \
        --config-dir, move it into this file.";
    Ok(Finding::new(Code::NotChecked, message, remedy).if_found_at(places))
}
