//! In a move of the Services, has kubeadm reissue each API server's certificate, so that its SANs
//! include the new cluster IP of the Service `kubernetes`.

use crate::distro::Distro;
use serde_json::{Value, json};

use super::static_pod::API_SERVER;
use super::{Kubeadm, config};
use crate::action::host::KUBEADM_CERTIFICATE;
use crate::action::host::{
    AddCertificateAddress, HostMaintenance, Issuer, RemoveCertificateAddress,
};
use crate::distro::ServiceMove;
use crate::error::Result;
use crate::finding::{Code, Finding};
use crate::manifest::FieldPath;
use crate::plan::{Draft, RollbackStep, Step};
use crate::snapshot::Snapshot;

/// The fields of the ClusterConfiguration that affect a certificate, apart from the service range.
const RELEVANT_FIELDS: [&str; 5] = [
    "apiVersion",
    "kubernetesVersion",
    "encryptionAlgorithm",
    "certificateValidityPeriod",
    "networking.dnsDomain",
];

pub(super) fn add_api_address(
    service_move: &ServiceMove<'_>,
    draft: &mut Draft,
) -> Result<Vec<RollbackStep>> {
    let snapshot = service_move.snapshot;
    let settings = certificate_settings(service_move)?;
    let mut undo = Vec::new();
    for node in Kubeadm.control_planes(snapshot)? {
        let source = API_SERVER.manifest(node);
        let manifest = source.read(snapshot)?;
        let serves_usual_file =
            API_SERVER.flag_value(&manifest, "tls-cert-file") == Some(KUBEADM_CERTIFICATE);
        let advertised = API_SERVER
            .flag_value(&manifest, "advertise-address")
            .and_then(|text| text.parse().ok());
        let Some(advertised) = advertised.filter(|_| serves_usual_file) else {
            let message = format!(
                "This API server has no --advertise-address, or it serves a certificate other \
                 than {KUBEADM_CERTIFICATE}."
            );
            draft.add_findings([Finding::new(
                Code::Unsupported,
                message,
                "Use the tool that set the cluster up.",
            )
            .at([source.place()])]);
            continue;
        };
        let issuer = Issuer::Kubeadm {
            settings: settings.clone(),
            advertised,
        };
        let Some(address) = service_move.missing_certificate_address(node, &issuer)? else {
            continue;
        };

        let add = HostMaintenance::new(
            node,
            AddCertificateAddress {
                address,
                issuer: issuer.clone(),
            },
        );
        let why = "Pods verify the certificate against that address. The API server loads the \
            new certificate without a restart.";
        let id = draft.add_step(Step::new("certify", why, add))?;
        let remove = HostMaintenance::new(node, RemoveCertificateAddress { address, issuer });
        let why = "The old certificate and key are still on the node.";
        undo.push(Step::new("undo-certify", why, remove).triggered_by([&id]));
    }
    Ok(undo)
}

/// The part of the ClusterConfiguration from which kubeadm issues the certificate, with the new
/// service range.
fn certificate_settings(service_move: &ServiceMove<'_>) -> Result<Value> {
    let mut new_ranges = service_move
        .replacements
        .iter()
        .map(|replacement| replacement.new);
    let primary_range = new_ranges.find(|range| {
        service_move
            .api_address
            .is_some_and(|address| range.contains(&address))
    });
    let mut settings = json!({"networking": {"serviceSubnet": primary_range}});
    json_patch::merge(&mut settings, &relevant_settings(service_move.snapshot)?);
    Ok(settings)
}

/// The [`RELEVANT_FIELDS`] that the cluster's ClusterConfiguration has.
pub(super) fn relevant_settings(snapshot: &Snapshot) -> Result<Value> {
    let configuration = config::cluster_configuration().read(snapshot)?;
    let mut settings = json!({});
    for field in RELEVANT_FIELDS.map(FieldPath::of) {
        if let Some(value) = field.get(&configuration) {
            field.set_creating_parents(&mut settings, value.clone());
        }
    }
    Ok(settings)
}
