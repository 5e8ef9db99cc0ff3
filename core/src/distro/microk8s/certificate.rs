//! In a move of the Services, adds the new cluster IP of the Service `kubernetes` to the
//! certificate of MicroK8s's API servers. MicroK8s issues it from `csr.conf.template`.
//!
//! A node that was never joined watches that template. After a change it reissues the certificate,
//! and then removes every container. From 1.22, the plan prevents that with MicroK8s's own lock
//! file, `no-cert-reissue`, and runs `microk8s refresh-certs` instead.

use super::files::{CSR_TEMPLATE, Daemon, NO_REISSUE_LOCK};
use super::host::Host;
use super::{csr_template, restarts};
use crate::action::host::{
    AddCertificateAddress, HostMaintenance, Issuer, Maintenance, NameEdit, RemoveCertificateAddress,
};
use crate::action::{EditFile, WriteFile};
use crate::distro::ServiceMove;
use crate::error::Result;
use crate::finding::{Code, Finding};
use crate::hostfile::splice::TextEdit;
use crate::plan::triggers_of;
use crate::plan::{Change, Draft, RollbackStep, Step};
use crate::snapshot::node_file;

/// The content of a lock file that a plan creates. MicroK8s leaves its own lock file empty, so a
/// later plan can tell the two apart.
const LOCK_TEXT: &str = "kuberefit removes this lock when it has reissued the certificate.\n";

pub(super) fn add_api_address(
    service_move: &ServiceMove<'_>,
    draft: &mut Draft,
) -> Result<Vec<RollbackStep>> {
    let Some(address) = service_move.api_address else {
        return Ok(Vec::new());
    };
    let snapshot = service_move.snapshot;
    let hosts = Host::workers_first(snapshot)?;
    let mut undo = Vec::new();
    let mut losing_containers = Vec::new();
    let mut unable_to_reissue = Vec::new();
    for host in hosts.iter().filter(|host| !host.is_worker) {
        let issuer = if host.can_reissue_on_request() {
            Issuer::Microk8sRefreshCerts {}
        } else {
            Issuer::Microk8sByItself {}
        };
        let template_edit = snapshot
            .read_node_file(host.name, CSR_TEMPLATE, |text| {
                csr_template::edit(text, &NameEdit::adding(address))
            })?
            .flatten();
        let needs_reissue = template_edit.is_some()
            || service_move
                .missing_certificate_address(host.name, &issuer)?
                .is_some();

        let mut undo_lock = None;
        let mut undo_reissue = Vec::new();
        if needs_reissue {
            let watches_template = host.reissues_by_itself(snapshot)?;
            if host.can_reissue_on_request() {
                if watches_template {
                    undo_lock = Some(lock_reissue(host, draft)?);
                }
            } else if watches_template {
                losing_containers.push(host.place());
            } else {
                unable_to_reissue.push(host.place());
            }
            undo_reissue = reissue(
                host,
                &hosts,
                template_edit,
                AddCertificateAddress { address, issuer },
                draft,
            )?;
        }
        undo.extend(unlock_reissue(host, draft)?);
        undo.extend(undo_reissue);
        undo.extend(undo_lock);
    }

    draft.add_findings(
        Finding::new(
            Code::ContainersRestart,
            "These nodes notice that the certificate's \
        template has changed, and restart every container at once, whatever the \
        PodDisruptionBudgets say. The plan takes one node at a time.",
            "Allow for the downtime, or upgrade to 1.22 or later, where only kubelite restarts.",
        )
        .if_found_at(losing_containers),
    );
    draft.add_findings(
        Finding::new(
            Code::Unsupported,
            "Before 1.22, `microk8s refresh-certs` cannot \
        give the certificate a new address. These nodes do not reissue it by themselves either: \
        they are joined, have a fixed address, or have no default route.",
            "Upgrade to MicroK8s 1.22 or later, and plan again.",
        )
        .if_found_at(unable_to_reissue),
    );
    Ok(undo)
}

/// Creates the lock file, and returns the rollback step.
pub(super) fn lock_reissue(host: &Host<'_>, draft: &mut Draft) -> Result<RollbackStep> {
    let why = "Without this lock file, MicroK8s would notice the change of the template, and \
        restart every container.";
    draft.add_edit(Step::new(
        "lock-reissue",
        why,
        set_lock(host, None, Some(LOCK_TEXT)),
    ))
}

/// Removes the lock file if this plan or an earlier plan has created it, and returns the rollback step.
pub(super) fn unlock_reissue(host: &Host<'_>, draft: &mut Draft) -> Result<Option<RollbackStep>> {
    let lock = draft.state().file(&node_file(host.name, NO_REISSUE_LOCK));
    let unlock =
        (lock == Some(LOCK_TEXT.as_bytes())).then(|| set_lock(host, Some(LOCK_TEXT), None));
    draft.add_edit_if_any(
        "unlock-reissue",
        "The certificate agrees with its template again.",
        unlock,
    )
}

/// The action that changes the lock file from `before` to `after`. `None` means that there is no
/// file.
fn set_lock(host: &Host<'_>, before: Option<&str>, after: Option<&str>) -> WriteFile {
    WriteFile {
        node: host.name.into(),
        path: NO_REISSUE_LOCK.into(),
        before: before.map(Into::into),
        after: after.map(Into::into),
    }
}

/// Edits the template if that is needed, and has the certificate reissued. That restarts the API
/// server.
fn reissue<'s>(
    host: &Host<'s>,
    all_hosts: &[Host<'s>],
    template_edit: Option<TextEdit>,
    add: AddCertificateAddress,
    draft: &mut Draft,
) -> Result<Vec<RollbackStep>> {
    let action = template_edit.map(|edit| EditFile::new(host.name, CSR_TEMPLATE, edit));
    let undo_edit = draft.add_edit_if_any(
        "edit-csr-template",
        "MicroK8s issues the API server's certificate from this template.",
        action,
    )?;
    let triggers = triggers_of(&undo_edit);

    let services = Vec::from_iter(host.service_of(Daemon::ApiServer));
    let waits = restarts::waits_for(host, &services, all_hosts);
    let with_waits = |task: Maintenance| {
        let step = Step::new(
            "certify",
            "Pods verify the certificate against that address.",
            HostMaintenance::new(host.name, task),
        );
        waits.change("reissue-", vec![step], &triggers)
    };
    let remove = RemoveCertificateAddress {
        address: add.address,
        issuer: add.issuer.clone(),
    };
    let change = Change {
        undo: with_waits(remove.into()).undo,
        ..with_waits(add.into())
    };

    let mut undo = Vec::from_iter(undo_edit);
    undo.extend(draft.add_change(change)?);
    Ok(undo)
}
