//! Puts a backup of the cluster's datastore before all other steps, or says how to save one.

use crate::distro::{self, Backup, Distro, FileSelection, Platform};
use crate::error::Result;
use crate::finding::{Code, Finding};
use crate::inputs::Inputs;
use crate::plan::Draft;
use crate::snapshot::Snapshot;

/// Requests what `add` needs to know about the first control plane's host. A job calls this if it
/// reads nothing else on the control planes.
pub(crate) fn request_inputs(inputs: &mut Inputs<'_>, distro: &dyn Distro) -> Result<()> {
    let selection = FileSelection {
        is_control_plane: true,
        ..FileSelection::default()
    };
    if let Some(node) = distro.control_planes(inputs.snapshot)?.first() {
        distro.request_host_details(inputs, node, &selection);
    }
    Ok(())
}

/// Adds the backup as the first phase, or a note on how to save one by hand. A job calls this after
/// adding its other steps, if they delete a Node or a Service or edit a control plane.
pub(crate) fn add(snapshot: &Snapshot, draft: &mut Draft) -> Result<()> {
    let backup = match distro::detect(snapshot)? {
        Platform::Supported(distro) => distro.backup(snapshot)?,
        Platform::Unsupported(_) | Platform::Unknown => Backup::ByHand {
            why: "It does not know this cluster's datastore.".into(),
            commands: Vec::new(),
        },
    };
    match backup {
        Backup::ByPlan { step, restore } => {
            draft.add_findings([restore]);
            draft.add_first_phase("Back up the cluster's objects", *step)?;
        }
        Backup::ByHand { why, commands } => {
            let message = format!("The plan saves no backup of the cluster's objects. {why}");
            let remedy = if commands.is_empty() {
                "Save one with your platform's own tools before you apply the plan."
            } else {
                "Save one on a control plane before you apply the plan."
            };
            let mut finding = Finding::new(Code::NoBackup, message, remedy);
            finding.commands = commands;
            draft.add_findings([finding]);
        }
    }
    Ok(())
}
