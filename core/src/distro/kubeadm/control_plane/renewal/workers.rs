//! Renews the client certificates of the workers' kubelets, once the API answers.

use super::host::{Renewal, kubelet_change};
use crate::action::host::{BootstrapKubelet, HostMaintenance, NameEdit};
use crate::distro::control_plane::until_served;
use crate::distro::kubeadm::control_plane::host::Host;
use crate::distro::kubeadm::control_plane::host_change::restart_kubelet;
use crate::distro::kubeadm::host::CA_FILE;
use crate::error::Result;
use crate::hostfile::kubeconfigs::KUBELET_KUBECONFIG;
use crate::plan::{Draft, RollbackStep, Step};

/// Has each kubelet request a certificate, if it needs one. Returns the rollback.
pub(super) fn renew(
    workers: &[Renewal<'_>],
    control_plane: Host<'_>,
    draft: &mut Draft,
) -> Result<Vec<RollbackStep>> {
    if workers.iter().all(|renewal| renewal.kubelet.is_none()) {
        return Ok(Vec::new());
    }
    let why = "This control plane creates the kubelets' tokens.";
    let check = until_served(
        control_plane.name,
        control_plane.own_endpoint()?,
        CA_FILE,
        &NameEdit::default(),
        &[],
    );
    draft.add_step(Step::new("check-api", why, check))?;
    let mut rollback = Vec::new();
    for Renewal { host, kubelet, .. } in workers {
        let Some(certificate) = kubelet else {
            continue;
        };
        let kubeconfigs = host.snapshot.kubeconfigs(host.name)?;
        let bootstrap = BootstrapKubelet {
            old_expiry: certificate.expiry.clone(),
            server: kubeconfigs
                .server(KUBELET_KUBECONFIG)
                .unwrap_or_default()
                .into(),
            control_plane: control_plane.name.into(),
            kubeadm: control_plane.kubeadm_settings()?,
        };
        draft.add_step(host.back_up_files())?;
        let why = "The kubelet has not rotated its certificate by itself.";
        let undo = draft.add_edit(Step::new(
            "renew-kubelet",
            why,
            HostMaintenance::new(host.name, bootstrap),
        ))?;
        let restart = restart_kubelet(*host)
            .for_rollback()
            .triggered_by(&undo.triggers);
        rollback.extend([undo, restart]);
        let summary = draft.summary();
        summary.changes.push(kubelet_change(*host));
        summary
            .restarts
            .push(format!("The kubelet restarts on {}.", host.name));
    }
    Ok(rollback)
}
