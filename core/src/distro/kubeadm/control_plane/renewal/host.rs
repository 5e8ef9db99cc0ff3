//! Finds which of one host's certificates are due, and writes the steps that renew them on a control plane.

use std::collections::BTreeMap;

use super::SECONDS_PER_DAY;
use crate::action::host::{
    HostMaintenance, IssueKubeletCertificate, KubeadmCertificate, RenewWithKubeadm,
};
use crate::action::wait::EtcdExpectation;
use crate::distro::kubeadm::control_plane::etcd::{self, API_OUTAGE};
use crate::distro::kubeadm::control_plane::host::{CAS, Host};
use crate::distro::kubeadm::control_plane::host_change::HostChange;
use crate::distro::kubeadm::static_pod::{
    API_SERVER, CONTROLLER_MANAGER, ETCD, KUBEADM_PODS, SCHEDULER, StaticPod,
};
use crate::error::Result;
use crate::hostfile::certificate::Details;
use crate::hostfile::kubeconfigs::KUBELET_KUBECONFIG;
use crate::plan::{Draft, RollbackStep, Sequence, Step};
use crate::text::counted;

/// What must be renewed on one host.
pub(super) struct Renewal<'s> {
    pub host: Host<'s>,
    /// Each certificate with its present expiry.
    pub certificates: BTreeMap<KubeadmCertificate, String>,
    /// The kubelet's certificate, if that must be renewed.
    pub kubelet: Option<Details>,
    pub has_expired: bool,
    /// Whether an expired certificate keeps this host's etcd from running, or from being reached.
    pub is_etcd_broken: bool,
    /// Whether etcd must keep running, although its certificates are renewed.
    pub spares_etcd: bool,
}

/// The static pod that uses a certificate.
fn user_of(certificate: KubeadmCertificate) -> Option<StaticPod> {
    use KubeadmCertificate::*;
    match certificate {
        Apiserver | ApiserverEtcdClient | ApiserverKubeletClient | FrontProxyClient => {
            Some(API_SERVER)
        }
        EtcdServer | EtcdPeer => Some(ETCD),
        ControllerManager => Some(CONTROLLER_MANAGER),
        Scheduler => Some(SCHEDULER),
        EtcdHealthcheckClient | Admin | SuperAdmin => None,
    }
}

/// Whether a kubelet should have rotated this certificate by now. It does so before nine tenths of
/// the lifetime have passed.
fn is_rotation_overdue(certificate: &Details, now: u64) -> bool {
    let lifetime = certificate.not_after.saturating_sub(certificate.not_before);
    certificate.not_after.saturating_sub(now) < lifetime / 10
}

impl<'s> Renewal<'s> {
    pub(super) fn survey(host: Host<'s>, days: u32) -> Result<Self> {
        let now = host.time()?;
        let deadline = now + u64::from(days) * SECONDS_PER_DAY;
        let mut renewal = Self {
            host,
            certificates: BTreeMap::new(),
            kubelet: None,
            has_expired: false,
            is_etcd_broken: false,
            spares_etcd: false,
        };
        for certificate in KubeadmCertificate::ALL {
            if let Some(details) = host.certificate(&certificate.path())?
                && details.not_after <= deadline
            {
                let has_expired = details.not_after <= now;
                let is_for_etcd = user_of(certificate) == Some(ETCD)
                    || certificate == KubeadmCertificate::ApiserverEtcdClient;
                renewal.has_expired |= has_expired;
                renewal.is_etcd_broken |= has_expired && is_for_etcd;
                renewal.certificates.insert(certificate, details.expiry);
            }
        }
        if let Some(details) = host.certificate(KUBELET_KUBECONFIG)? {
            let has_expired = details.not_after <= now;
            if has_expired || (details.not_after <= deadline && is_rotation_overdue(&details, now))
            {
                renewal.has_expired |= has_expired;
                // Such a kubelet may have failed to start, and with it every static pod.
                renewal.is_etcd_broken |= has_expired && host.snapshot.is_without_api();
                renewal.kubelet = Some(details);
            }
        }
        Ok(renewal)
    }

    /// The restarts that the control plane needs. They include those that someone has forgotten after
    /// a renewal by hand.
    pub(super) fn restarts(&self) -> Result<HostChange<'s>> {
        let mut change = HostChange::new(self.host);
        for pod in self
            .certificates
            .keys()
            .filter_map(|&certificate| user_of(certificate))
        {
            if pod != ETCD || !self.spares_etcd {
                change.restart_pod(pod, Vec::new());
            }
        }
        change.restart_if_outdated(&KUBEADM_PODS)?;
        Ok(change)
    }

    /// Adds the steps that renew the certificates, and that start the restarts.
    pub(super) fn add_renewal(&self, change: &mut HostChange<'_>, draft: &mut Draft) -> Result<()> {
        let host = self.host;
        let mut cas = Vec::from_iter(self.certificates.keys().map(|certificate| certificate.ca()));
        cas.extend(self.kubelet.as_ref().map(|_| "ca"));
        for ca in CAS.into_iter().filter(|ca| cas.contains(ca)) {
            draft.add_findings(host.check_ca(ca)?);
        }
        if !cas.is_empty() {
            draft.add_step(host.back_up_files())?;
        }
        if !self.certificates.is_empty() {
            let renew = RenewWithKubeadm {
                certificates: self.certificates.clone(),
                kubeadm: host.kubeadm_settings()?,
            };
            let why = "Each certificate keeps its names, and gets a new key.";
            change.sequence.edit(
                Step::new("renew", why, HostMaintenance::new(host.name, renew)),
                draft,
            )?;
            let count = counted(self.certificates.len(), "certificate");
            draft
                .summary()
                .changes
                .push(format!("kubeadm renews {count} on {}.", host.name));
        }
        if let Some(certificate) = &self.kubelet {
            renew_own_kubelet(host, certificate, &mut change.sequence, draft)?;
        }
        change.edit_manifests(draft)?;
        let is_api_down = host.snapshot.is_without_api() && change.sequence.has_edits();
        if self.kubelet.is_some() || is_api_down {
            change.restart_kubelet_and_pods(draft)?;
        }
        Ok(())
    }

    /// Renews a control plane that still works, while the others go on serving. Returns the rollback.
    pub(super) fn renew_alone(
        &self,
        control_plane_count: usize,
        draft: &mut Draft,
    ) -> Result<Vec<RollbackStep>> {
        let host = self.host;
        let mut change = self.restarts()?;
        let loses_quorum = change.restarts(ETCD) && control_plane_count < 3;
        let loses_only_server = change.restarts(API_SERVER) && control_plane_count == 1;
        if (loses_quorum || loses_only_server) && draft.summary().disruption.is_empty() {
            draft.summary().disruption.push(API_OUTAGE.into());
        }
        if change.restarts(ETCD)
            && let Some((access, name)) = host.local_etcd()?.zip(host.flag(ETCD, "name")?)
        {
            let why = "The other members must have a quorum while this one restarts.";
            draft.add_step(etcd::wait_on(
                host.name,
                &access,
                "check-etcd",
                why,
                EtcdExpectation::CanSpare(name),
            ))?;
        }
        self.add_renewal(&mut change, draft)?;
        change.wait_for_pods(draft)?;
        Ok(change.sequence.into_rollback())
    }
}

fn renew_own_kubelet(
    host: Host<'_>,
    certificate: &Details,
    sequence: &mut Sequence,
    draft: &mut Draft,
) -> Result<()> {
    let mut kubeadm = host.kubeadm_settings()?;
    // Without the API, the targets may call the host something else than its Node.
    if let Some(node_name) = certificate.common_name.strip_prefix("system:node:") {
        kubeadm.node_name = node_name.into();
    }
    let issue = IssueKubeletCertificate {
        old_expiry: certificate.expiry.clone(),
        kubeadm,
        drops_serving_certificate: false,
    };
    let why = "The kubelet has not rotated its certificate by itself.";
    sequence.edit(
        Step::new("renew-kubelet", why, HostMaintenance::new(host.name, issue)),
        draft,
    )?;
    draft.summary().changes.push(kubelet_change(host));
    Ok(())
}

pub(super) fn kubelet_change(host: Host<'_>) -> String {
    format!("The kubelet of {} gets a new certificate.", host.name)
}
