//! Renews the certificates that expire soon, and restarts what uses them.
//!
//! Every step runs on a host, and none needs the API. The control planes on which etcd cannot work
//! go first and all together, because etcd answers only once most of its members are repaired.

mod host;
mod workers;

use self::host::Renewal;
use super::etcd::API_OUTAGE;
use super::host::{CAS, Host, ca_path};
use crate::action::host::KubeadmCertificate;
use crate::distro::kubeadm::static_pod::API_SERVER;
use crate::error::Result;
use crate::finding::{Code, Finding};
use crate::inputs::{Importance, Inputs};
use crate::plan::Draft;
use crate::text::shortened_list;

const SECONDS_PER_DAY: u64 = 24 * 60 * 60;
const NO_WAY_BACK: &str =
    "Some certificates have expired, so going back to them would only break the cluster.";

pub(super) fn plan(inputs: &mut Inputs<'_>, days: u32, draft: &mut Draft) -> Result<()> {
    let mut hosts = Host::all(inputs.snapshot);
    let mut is_a_control_plane_missing = false;
    for &host in &hosts {
        let is_control_plane = host.is_control_plane()?;
        let is_alive = host.node()?.is_some_and(|node| !node.is_silent());
        let importance = if is_control_plane && is_alive {
            Importance::Required
        } else {
            Importance::ForChecks
        };
        host.request_inputs(inputs, importance)?;
        is_a_control_plane_missing |= is_control_plane && !host.is_read();
    }
    if inputs.lacks_required() {
        return Ok(());
    }
    hosts.retain(|host| host.is_read());
    let mut control_planes = Vec::new();
    let mut workers = Vec::new();
    for host in hosts {
        let mut renewal = Renewal::survey(host, days)?;
        // With a member missing, a restart would cost etcd its quorum. etcd reads its certificates
        // again for each new connection, so the restart is only a precaution.
        renewal.spares_etcd = is_a_control_plane_missing && !renewal.is_etcd_broken;
        if host.runs(API_SERVER) {
            control_planes.push(renewal);
        } else {
            workers.push(renewal);
        }
    }
    let Some(first_control_plane) = control_planes.first().map(|renewal| renewal.host) else {
        draft.add_findings([no_control_plane(inputs)]);
        return Ok(());
    };
    draft.add_findings(check_ca_expiry(first_control_plane, days)?);
    let renews_admin = |renewal: &&Renewal<'_>| {
        renewal
            .certificates
            .contains_key(&KubeadmCertificate::Admin)
    };
    draft.add_findings(
        control_planes
            .iter()
            .find(renews_admin)
            .map(|renewal| replace_copies(renewal.host)),
    );

    let has_expired = control_planes
        .iter()
        .chain(&workers)
        .any(|renewal| renewal.has_expired);
    let no_way_back = has_expired.then_some(NO_WAY_BACK);
    let (broken, working): (Vec<_>, Vec<_>) = control_planes
        .iter()
        .partition(|renewal| renewal.is_etcd_broken);
    renew_all_together(&broken, draft)?;

    draft.start_phase_with("Renew one control plane at a time", no_way_back);
    let mut rollback = Vec::new();
    for renewal in working {
        // The rollback starts with the last control plane that changed, since that one may be down.
        rollback.splice(..0, renewal.renew_alone(control_planes.len(), draft)?);
    }
    draft.start_phase_with("Renew the workers' kubelets", no_way_back);
    rollback.extend(workers::renew(&workers, first_control_plane, draft)?);
    if no_way_back.is_none() {
        draft.add_rollback(rollback);
    }
    Ok(())
}

fn renew_all_together(renewals: &[&Renewal<'_>], draft: &mut Draft) -> Result<()> {
    draft.start_irreversible_phase(
        "Renew the control planes whose certificates have expired",
        NO_WAY_BACK,
    );
    if !renewals.is_empty() {
        draft.summary().disruption.push(API_OUTAGE.into());
    }
    let mut changes = Vec::new();
    for renewal in renewals {
        let mut change = renewal.restarts()?;
        renewal.add_renewal(&mut change, draft)?;
        changes.push(change);
    }
    for change in &mut changes {
        change.wait_for_pods(draft)?;
    }
    Ok(())
}

fn check_ca_expiry(host: Host<'_>, days: u32) -> Result<Option<Finding>> {
    // A renewed certificate lasts a year by default, but is of no use once its CA has expired.
    let deadline = host.time()? + u64::from(days.max(365)) * SECONDS_PER_DAY;
    let mut places = Vec::new();
    for path in CAS.map(ca_path) {
        if let Some(ca) = host
            .certificate(&path)?
            .filter(|ca| ca.not_after <= deadline)
        {
            places.push(
                host.place(&path)
                    .with_detail(format!("valid until {}", ca.expiry)),
            );
        }
    }
    let message = "These CAs expire soon, and a renewal does not cover them.";
    let remedy = "Replace them in time, as Kubernetes's page \"Manual Rotation of CA \
        Certificates\" describes.";
    Ok(Finding::new(Code::CaExpiresSoon, message, remedy).if_found_at(places))
}

fn no_control_plane(inputs: &Inputs<'_>) -> Finding {
    let gaps = Vec::from_iter(inputs.snapshot.gaps());
    let mut message = "No host that was read is a control plane of a kubeadm cluster.".to_owned();
    if !gaps.is_empty() {
        message += &format!(" The capture could not read {}.", shortened_list(gaps));
    }
    let remedy = "While the API is down, nothing lists the nodes. Give each node its own entry under \
        `nodes` in a targets file, such as `cp1: {ssh: ubuntu@192.0.2.10, sudo: true}`.";
    Finding::new(Code::InputMissing, message, remedy)
}

fn replace_copies(host: Host<'_>) -> Finding {
    let message = "admin.conf gets a new certificate. Any copy of it keeps the old one, and \
        stops working when that expires.";
    let remedy = format!(
        "After the plan, copy /etc/kubernetes/admin.conf from {} over each copy, such as \
         ~/.kube/config. Restart any static pod of your own that reads it, such as kube-vip.",
        host.name
    );
    Finding::new(Code::UpdateKubeconfig, message, remedy)
}
