//! Edits the SANs of MicroK8s's API servers, by way of their template. MicroK8s has commands of its
//! own for a renewal, and no shared endpoint to set.

use super::certificate::{lock_reissue, unlock_reissue};
use super::files::{self, Daemon};
use super::host::Host;
use super::{MicroK8s, address, csr_template, restarts};
use crate::action::EditFile;
use crate::action::host::{
    HostMaintenance, MICROK8S_CERTIFICATE, NameEdit, RefreshMicrok8sCertificate,
};
use crate::distro::control_plane::{NameUse, check_names_are_unused, until_served};
use crate::distro::{AddressChange, AddressMove, ControlPlane};
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::hostfile::flags;
use crate::inputs::{Importance, Inputs};
use crate::join::Endpoint;
use crate::object_addresses;
use crate::plan::{Draft, RollbackStep, Sequence, Step};
use crate::snapshot::views::{SERVICE, api_service};
use crate::snapshot::{ROUTES, Snapshot, node_file};

const CA_FILE: &str = "/var/snap/microk8s/current/certs/ca.crt";
const DEFAULT_API_PORT: u16 = 16443;
const LOOPBACK: std::net::Ipv4Addr = std::net::Ipv4Addr::LOCALHOST;

/// The blocker for a job that a plan does only on kubeadm. `what` ends the words "A plan can ...".
pub(super) fn left_to_microk8s(what: &str, command: &str) -> Finding {
    let message = format!("This cluster runs MicroK8s, and a plan can {what} only on kubeadm.");
    Finding::new(Code::Unsupported, message, format!("Use `{command}`."))
}

impl ControlPlane for MicroK8s {
    fn edit_certificate_names(
        &self,
        inputs: &mut Inputs<'_>,
        edit: &NameEdit,
        draft: &mut Draft,
    ) -> Result<()> {
        let snapshot = inputs.snapshot;
        let hosts = Host::all(snapshot)?;
        let control_planes = || hosts.iter().filter(|host| !host.is_worker);
        for host in control_planes() {
            request_certificate_files(inputs, host.name);
        }
        if !edit.remove.is_empty() {
            inputs.request_objects(Importance::Required, &[SERVICE]);
        }
        if inputs.lacks_required() {
            return Ok(());
        }
        draft.start_phase("Reissue the API servers' certificates");
        for host in control_planes() {
            let rollback = edit_names(snapshot, host, &hosts, edit, draft)?;
            draft.add_rollback(rollback);
        }
        Ok(())
    }

    fn renew_certificates(&self, _: &mut Inputs<'_>, _: u32, draft: &mut Draft) -> Result<()> {
        draft.add_findings([left_to_microk8s(
            "renew certificates",
            "microk8s refresh-certs",
        )]);
        Ok(())
    }

    fn set_endpoint(
        &self,
        _: &mut Inputs<'_>,
        _: &Endpoint,
        draft: &mut Draft,
    ) -> Result<Vec<String>> {
        let message =
            "This cluster runs MicroK8s, whose nodes each reach the API through a local address.";
        let remedy =
            "To reach the API by a name from outside, add that name with EditCertificateNames.";
        draft.add_findings([Finding::new(Code::Unsupported, message, remedy)]);
        Ok(Vec::new())
    }

    fn check_restarts(&self, _: &Snapshot, _: &Draft) -> Option<Finding> {
        None
    }

    fn survey_address<'s>(
        &self,
        inputs: &mut Inputs<'s>,
        change: AddressChange<'s>,
        draft: &mut Draft,
    ) -> Result<Option<Box<dyn AddressMove + 's>>> {
        let survey = address::Survey::take(inputs, change, draft)?;
        Ok(survey.map(|survey| Box::new(survey) as _))
    }
}

pub(super) fn request_certificate_files(inputs: &mut Inputs<'_>, host: &str) {
    let paths = [
        files::CSR_TEMPLATE,
        MICROK8S_CERTIFICATE,
        files::API_SERVER,
        files::NO_REISSUE_LOCK,
        // A worker without MicroK8s's label counts as a control plane until this has been read.
        files::WORKER_LOCK,
    ];
    inputs.require_files(host, &paths);
    inputs.request_output(Importance::Optional, host, ROUTES, &["ip", "-j", "route"]);
}

pub(super) fn api_port(snapshot: &Snapshot, host: &str) -> Result<u16> {
    let flag = snapshot.read_node_file(host, files::API_SERVER, |text| {
        Ok(flags::value(text, "secure-port"))
    })?;
    Ok(flag
        .flatten()
        .and_then(|flag| flag.value.parse().ok())
        .unwrap_or(DEFAULT_API_PORT))
}

/// The steps that reissue the certificate, and that wait for the restart which follows.
pub(super) fn refresh(
    host: &Host<'_>,
    all_hosts: &[Host<'_>],
    names: NameEdit,
    draft: &mut Draft,
) -> Vec<Step> {
    if !host.can_reissue_on_request() {
        let message = "Before 1.22, `microk8s refresh-certs` cannot reissue the certificate from \
            its template.";
        let finding = Finding::new(
            Code::Unsupported,
            message,
            "Upgrade to MicroK8s 1.22 or later, and plan again.",
        );
        draft.add_findings([finding.at([host.place()])]);
    }
    let action = HostMaintenance::new(host.name, RefreshMicrok8sCertificate { names });
    let step = Step::new(
        "reissue",
        "MicroK8s restarts its API server with the new certificate.",
        action,
    );
    let services = Vec::from_iter(host.service_of(Daemon::ApiServer));
    restarts::waits_for(host, &services, all_hosts).around("reissue-", vec![step])
}

fn edit_names(
    snapshot: &Snapshot,
    host: &Host<'_>,
    all_hosts: &[Host<'_>],
    edit: &NameEdit,
    draft: &mut Draft,
) -> Result<Vec<RollbackStep>> {
    let certificate = snapshot.certificate(host.name, MICROK8S_CERTIFICATE)?;
    let template = snapshot.read_node_file(host.name, files::CSR_TEMPLATE, |text| {
        Ok((csr_template::names(text), csr_template::edit(text, edit)?))
    })?;
    let Some((certificate, (template_names, template_edit))) = certificate.zip(template) else {
        let message = format!(
            "{} lacks the API server's certificate or its template.",
            host.name
        );
        draft.add_findings([Finding::new(
            Code::InputMissing,
            message,
            "Restore them, and capture again.",
        )]);
        return Ok(Vec::new());
    };
    let sans = certificate.names;
    let place = Place::whole_file(node_file(host.name, MICROK8S_CERTIFICATE));
    let uses = names_in_use(snapshot, host, &sans, &template_names)?;
    draft.add_findings(check_names_are_unused(edit, &sans, &uses, &place));

    let mut undo_lock = None;
    let mut sequence = Sequence::default();
    if let Some(template_edit) = template_edit {
        if host.reissues_by_itself(snapshot)? {
            undo_lock = Some(lock_reissue(host, draft)?);
        }
        let why = "MicroK8s issues the API server's certificate from this template.";
        let action = EditFile::new(host.name, files::CSR_TEMPLATE, template_edit);
        sequence.edit(Step::new("edit-csr-template", why, action), draft)?;
    }
    let needed = edit.needed_for(&sans);
    if !needed.is_empty() {
        let local = Endpoint::at(LOOPBACK.into(), api_port(snapshot, host.name)?);
        let mut steps_for = |edit: NameEdit, sans: &[String]| {
            let wait = until_served(host.name, local.clone(), CA_FILE, &edit, sans);
            let mut steps = refresh(host, all_hosts, edit, draft);
            steps.push(Step::new(
                "check-certificate",
                "A new file proves nothing until the API server serves it.",
                wait,
            ));
            steps
        };
        let forward = steps_for(needed.clone(), &sans);
        let backward = steps_for(needed.reversed(), &needed.applied_to(&sans));
        for (step, in_rollback) in forward.into_iter().zip(backward) {
            sequence.then_or_in_rollback(step, in_rollback, draft)?;
        }
        draft.summary().changes.push(format!(
            "The API server's certificate on {} is reissued.",
            host.name
        ));
        draft.summary().disruption.push(format!(
            "The API is down while its service restarts on {}.",
            host.name
        ));
    }
    let mut rollback = Vec::from_iter(unlock_reissue(host, draft)?);
    rollback.extend(sequence.into_rollback());
    rollback.extend(undo_lock);
    Ok(rollback)
}

fn names_in_use(
    snapshot: &Snapshot,
    host: &Host<'_>,
    sans: &[String],
    template_names: &[String],
) -> Result<Vec<NameUse>> {
    let mut uses = NameUse::common(snapshot, sans);
    uses.push(NameUse::new(LOOPBACK, "the node's own programs"));
    if let Some(service) = snapshot.get(&api_service()) {
        let addresses = object_addresses::cluster_ips_or_pod_cidrs(&service.view()?);
        uses.extend(
            addresses
                .into_iter()
                .map(|address| NameUse::new(address, "the Service kubernetes")),
        );
    }
    let is_host_address =
        |name: &&String| name.parse::<std::net::IpAddr>().is_ok() && !template_names.contains(name);
    let user = "MicroK8s, which always adds the host's addresses";
    uses.extend(
        sans.iter()
            .filter(is_host_address)
            .map(|name| NameUse::new(name, user)),
    );
    uses.extend(
        host.node
            .ips()
            .into_iter()
            .map(|address| NameUse::new(address, user)),
    );
    Ok(uses)
}
