//! Plans the intents about the API's endpoint and the cluster's certificates.
//!
//! The distribution writes nearly all of their steps. Each job here adds the summary, the backup and
//! the last check, and returns the inputs that the snapshot lacks.

use crate::action::host::NameEdit;
use crate::distro::{self, Distro};
use crate::error::Result;
use crate::finding::{Code, Finding};
use crate::inputs::{Importance, Inputs};
use crate::intent::{EditCertificateNames, RenewCertificates, SetApiEndpoint};
use crate::jobs::blocks::setup::{
    finish_without_api, has_inputs_and_no_blocker, report_missing, supported_distro,
};
use crate::jobs::blocks::{backup, old_address};
use crate::join::Endpoint;
use crate::plan::Draft;
use crate::snapshot::views::{DAEMON_SET, DEPLOYMENT, NAMESPACE, NODE, POD};
use crate::snapshot::{Need, Snapshot};
use crate::text::{counted, shortened_list};

/// Finds the distribution, has it write its steps, and puts a backup before them.
fn plan_with_backup<'s>(
    snapshot: &'s Snapshot,
    what: &str,
    draft: &mut Draft,
    add_steps: impl FnOnce(&dyn Distro, &mut Inputs<'s>, &mut Draft) -> Result<()>,
) -> Result<Vec<Need>> {
    let mut inputs = Inputs::new(snapshot);
    inputs.request_objects(Importance::Required, &[NODE]);
    inputs.request_objects(Importance::ForChecks, &[NAMESPACE]);
    inputs.request_objects(Importance::Optional, &[POD]);
    if has_inputs_and_no_blocker(&inputs, draft)
        && let Some(distro) =
            supported_distro(&mut inputs, what, "Use the platform's own tools.", draft)?
    {
        add_steps(distro, &mut inputs, draft)?;
        if draft.has_steps() {
            draft.add_findings(distro.control_plane().check_restarts(snapshot, draft));
            backup::add(snapshot, draft)?;
        }
    }
    Ok(report_missing(inputs, draft))
}

pub(super) fn edit_certificate_names(
    snapshot: &Snapshot,
    intent: &EditCertificateNames,
    draft: &mut Draft,
) -> Result<Vec<Need>> {
    let edit = NameEdit {
        add: intent.add.clone(),
        remove: intent.remove.clone(),
    };
    let added = shortened_list(&edit.add);
    let removed = shortened_list(&edit.remove);
    let summary = draft.summary();
    summary.title = match (edit.add.is_empty(), edit.remove.is_empty()) {
        (false, true) => format!("Add {added} to the API server's certificate"),
        (true, _) => format!("Remove {removed} from the API server's certificate"),
        (false, false) => {
            format!("Add {added} to the API server's certificate, and remove {removed}")
        }
    };
    summary
        .survives
        .push("Reboots, upgrades and renewals.".into());
    let what = "edit the certificate's names only on kubeadm, k3s and MicroK8s";
    plan_with_backup(snapshot, what, draft, |distro, inputs, draft| {
        distro
            .control_plane()
            .edit_certificate_names(inputs, &edit, draft)
    })
}

pub(super) fn set_endpoint(
    snapshot: &Snapshot,
    intent: &SetApiEndpoint,
    draft: &mut Draft,
) -> Result<Vec<Need>> {
    let endpoint = Endpoint::parse(&intent.endpoint).expect("the intent has been validated");
    let summary = draft.summary();
    summary.title = format!("Make {endpoint} the API's endpoint");
    summary
        .survives
        .push("Reboots, upgrades, renewals and joins.".into());
    plan_with_backup(
        snapshot,
        "set the endpoint only on kubeadm",
        draft,
        |distro, inputs, draft| {
            inputs.request_objects(Importance::Required, &[DAEMON_SET]);
            inputs.request_objects(Importance::Optional, &[DEPLOYMENT]);
            let old_hosts = distro
                .control_plane()
                .set_endpoint(inputs, &endpoint, draft)?;
            draft.add_findings(old_address::find_mentions(&old_hosts, draft));
            Ok(())
        },
    )
}

pub(super) fn renew_certificates(
    snapshot: &Snapshot,
    intent: &RenewCertificates,
    draft: &mut Draft,
) -> Result<Vec<Need>> {
    let days = intent.days();
    draft.summary().title = format!(
        "Renew the certificates that expire within {}",
        counted(days as usize, "day")
    );
    draft
        .summary()
        .survives
        .push("Reboots and upgrades. A new certificate lasts a year by default.".into());
    if !snapshot.is_without_api() {
        return plan_with_backup(
            snapshot,
            "renew certificates only on kubeadm",
            draft,
            |distro, inputs, draft| {
                distro
                    .control_plane()
                    .renew_certificates(inputs, days, draft)
            },
        );
    }
    let mut inputs = Inputs::new(snapshot);
    distro::REPAIRABLE_WITHOUT_API
        .control_plane()
        .renew_certificates(&mut inputs, days, draft)?;
    if !draft.is_blocked() {
        let message = format!(
            "The API could not be read, so the plan covers only {}. A node that the targets do \
             not name may have expired too.",
            shortened_list(snapshot.node_folders())
        );
        let remedy = "Once your kubeconfig works again, plan the same intent once more.";
        draft.add_findings([Finding::new(Code::PlanAgain, message, remedy)]);
        finish_without_api(snapshot, draft)?;
    }
    Ok(report_missing(inputs, draft))
}
