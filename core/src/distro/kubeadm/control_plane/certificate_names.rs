//! Edits the SANs of every API server's certificate, and `certSANs` in `kubeadm-config`.

use serde_json::{Value, json};

use super::host::Host;
use super::servers;
use crate::action::host::{KubeadmCertificate, NameEdit};
use crate::cidr;
use crate::distro::control_plane::{NameUse, check_names_are_unused, until_served};
use crate::distro::kubeadm::config;
use crate::distro::kubeadm::host::CA_FILE;
use crate::distro::kubeadm::static_pod::API_SERVER;
use crate::error::Result;
use crate::inputs::{Importance, Inputs};
use crate::join::Endpoint;
use crate::plan::{Draft, RollbackStep, Sequence, Step};
use crate::snapshot::Snapshot;

const CERTIFICATE: KubeadmCertificate = KubeadmCertificate::Apiserver;

pub(super) fn plan(inputs: &mut Inputs<'_>, edit: &NameEdit, draft: &mut Draft) -> Result<()> {
    let snapshot = inputs.snapshot;
    for host in Host::all(snapshot) {
        if host.is_control_plane()? {
            host.request_inputs(inputs, Importance::Required)?;
        } else if !edit.remove.is_empty() {
            host.request_inputs(inputs, Importance::ForChecks)?;
        }
    }
    if inputs.lacks_required() {
        return Ok(());
    }
    for host in Host::control_planes(snapshot)? {
        let sans = host.sans(CERTIFICATE)?;
        let uses = names_in_use(host, &sans)?;
        draft.add_findings(check_names_are_unused(
            edit,
            &sans,
            &uses,
            &host.place(&CERTIFICATE.path()),
        ));
    }

    draft.start_phase("Reissue the API servers' certificates");
    let undo_certificates = reissue_everywhere(snapshot, edit, draft)?;
    draft.start_phase("Store the names for later control planes");
    let undo_stored = store_names("edit-kubeadm-config", edit, draft)?;
    draft.add_rollback(undo_stored);
    draft.add_rollback(undo_certificates);
    Ok(())
}

/// Reissues the certificate on each control plane that needs it, and checks what is then served.
pub(super) fn reissue_everywhere(
    snapshot: &Snapshot,
    edit: &NameEdit,
    draft: &mut Draft,
) -> Result<Vec<RollbackStep>> {
    let mut rollback = Vec::new();
    for host in Host::control_planes(snapshot)? {
        let Some(reissue) = host.reissue(CERTIFICATE, edit, &host.kubeadm_settings()?, draft)?
        else {
            continue;
        };
        draft.add_findings(host.check_has_curl()?);
        draft.add_step(host.back_up_files())?;
        let mut sequence = Sequence::default();
        sequence.edit(reissue, draft)?;

        let old_sans = host.sans(CERTIFICATE)?;
        let needed = edit.needed_for(&old_sans);
        let endpoint = host.own_endpoint()?;
        let check = |edit: &NameEdit, sans: &[String]| {
            let wait = until_served(host.name, endpoint.clone(), CA_FILE, edit, sans);
            Step::new(
                "check-certificate",
                "A new file proves nothing until the API server serves it.",
                wait,
            )
        };
        let check_rollback = check(&needed.reversed(), &needed.applied_to(&old_sans));
        sequence.then_or_in_rollback(check(&needed, &old_sans), check_rollback, draft)?;
        rollback.extend(sequence.into_rollback());
        let change = format!(
            "The API server's certificate on {} is reissued, with a new key and expiry.",
            host.name
        );
        draft.summary().changes.push(change);
    }
    Ok(rollback)
}

/// The names that must stay in a control plane's certificate.
fn names_in_use(host: Host<'_>, sans: &[String]) -> Result<Vec<NameUse>> {
    let snapshot = host.snapshot;
    let mut uses = NameUse::common(snapshot, sans);
    uses.push(NameUse::new(
        host.name,
        "kubeadm, which always adds the Node's name",
    ));
    uses.push(NameUse::new(
        host.advertised()?.ip(),
        "the API server, which advertises it",
    ));
    let service_ranges = host
        .flag(API_SERVER, "service-cluster-ip-range")?
        .unwrap_or_default();
    for range in service_ranges
        .split(',')
        .filter_map(|text| cidr::parse_with_host_bits(text).ok())
    {
        let first_address = range.hosts().find(|&address| address != range.network());
        uses.extend(first_address.map(|address| NameUse::new(address, "the Service kubernetes")));
    }
    if let Some(endpoint) = servers::stored_endpoint(snapshot)? {
        uses.push(NameUse::new(endpoint.host, "the controlPlaneEndpoint"));
    }
    for server in servers::shared_servers(snapshot)? {
        uses.push(NameUse::new(
            server.endpoint.host,
            format!("the ConfigMap {}", server.name),
        ));
    }
    for other in Host::all(snapshot) {
        for (path, url) in snapshot.kubeconfigs(other.name)?.servers() {
            let user = format!("{path} on {}", other.name);
            uses.extend(Endpoint::parse(url).map(|endpoint| NameUse::new(endpoint.host, user)));
        }
    }
    Ok(uses)
}

/// Adds the step that edits `certSANs`, unless they are right.
pub(super) fn store_names(
    step_id: &str,
    edit: &NameEdit,
    draft: &mut Draft,
) -> Result<Option<RollbackStep>> {
    let source = config::cluster_configuration();
    let mut configuration = source.read(draft.state())?;
    let stored = configuration["apiServer"]["certSANs"]
        .as_array()
        .into_iter()
        .flatten();
    let stored = Vec::from_iter(stored.filter_map(Value::as_str).map(str::to_owned));
    if edit.needed_for(&stored).is_empty() {
        return Ok(None);
    }
    let names = Some(edit.applied_to(&stored)).filter(|names| !names.is_empty());
    json_patch::merge(
        &mut configuration,
        &json!({"apiServer": {"certSANs": names}}),
    );
    let action = source.edit_to(draft.state(), &configuration)?;
    let why = "A control plane that joins later gets its certificate's names from this ConfigMap.";
    draft.add_edit_if_any(step_id, why, action)
}
