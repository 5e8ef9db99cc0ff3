//! Describes a cluster before there is an intent: its platform, its ranges, its certificates, and any
//! run that is in progress.

mod ranges;
mod text;

use serde::Serialize;
use serde_json::Value;

use super::blocks::cordon;
use super::change_cidr;
use crate::cni;
use crate::distro::{self, Distro, Platform};
use crate::engine::rbac::LEASE_NAME;
use crate::error::Result;
use crate::hostfile::certificate;
use crate::inputs::{Importance, Inputs};
use crate::snapshot::views::{LEASE, NODE, Node};
use crate::snapshot::{Need, Snapshot, node_file};
pub use ranges::{RangeInUse, free_range};

/// The Lease's annotation that names the user and the machine of a run.
pub const STARTED_BY_ANNOTATION: &str = "kuberefit/started-by";
/// The Lease's annotation that has the title of a run's plan.
pub const PLAN_ANNOTATION: &str = "kuberefit/plan";

/// What a snapshot shows of its cluster.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Inspection {
    /// The distribution, such as `kubeadm`, if it is recognised.
    pub distribution: Option<String>,
    /// The version of Kubernetes, such as `v1.34.3`.
    pub version: Option<String>,
    /// The pod network, such as `Flannel`, if it is recognised.
    pub network: Option<String>,
    /// How many Nodes there are.
    pub nodes: usize,
    /// The ranges that are in use, with those of the pods and the Services first.
    pub ranges: Vec<RangeInUse>,
    /// The control planes' certificates, with the one that expires first at the top.
    pub certificates: Vec<CertificateExpiry>,
    /// The run that holds the cluster's Lease, if one does.
    pub run: Option<RunInProgress>,
    /// The Nodes whose change a run has begun, and has not finished.
    pub unfinished_nodes: Vec<String>,
    /// The inputs that the snapshot lacks. A range or a certificate may be missing because of them.
    pub not_read: Vec<String>,
}

/// When a certificate expires.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct CertificateExpiry {
    /// The end of its validity, in RFC 3339 format.
    pub expires: String,
    /// The node that has it.
    pub node: String,
    /// Its file on that node.
    pub path: String,
}

/// A run that holds the cluster's Lease. A run that was killed still holds it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RunInProgress {
    /// The id in the first line of the run's journal.
    pub journal: String,
    /// The title of its plan.
    pub plan: Option<String>,
    /// The user and the machine, such as `ana@laptop`, as the run itself reports them.
    pub started_by: Option<String>,
    /// When it last renewed the Lease, in RFC 3339 format. A live run does so about every ten seconds.
    pub last_seen: Option<String>,
}

/// Describes the cluster in a snapshot.
///
/// # Errors
///
/// An object or a file in the snapshot cannot be read.
pub fn inspect(snapshot: &Snapshot) -> Result<Inspection> {
    let platform = distro::detect(snapshot)?;
    let mut network = cni::installed(snapshot);
    let mut certificates = Vec::new();
    let distribution = match platform {
        Platform::Supported(distro) => {
            network = network.or(distro.builtin_network(snapshot));
            certificates = read_certificates(snapshot, distro)?;
            Some(distro.name())
        }
        Platform::Unsupported(name) => Some(name),
        Platform::Unknown => None,
    };
    let network = cni::unsupported_network(snapshot).or(network.map(|network| network.name()));
    let mut unfinished_nodes = Vec::new();
    for node in snapshot.all(NODE) {
        if cordon::has_unfinished_change(node)? {
            unfinished_nodes.push(node.id.name.clone());
        }
    }
    Ok(Inspection {
        distribution: distribution.map(str::to_owned),
        version: version(snapshot)?,
        network: network.map(str::to_owned),
        nodes: snapshot.all(NODE).count(),
        ranges: ranges::in_use(snapshot)?,
        certificates,
        run: run_in_progress(snapshot)?,
        unfinished_nodes,
        not_read: inspection_needs(snapshot)?.iter().map(Need::name).collect(),
    })
}

/// The inputs that [`inspect`] and [`free_range`] want and the snapshot lacks. As with
/// [`needs`](crate::needs), collect them and ask again.
///
/// # Errors
///
/// An object that is already in the snapshot cannot be read.
pub fn inspection_needs(snapshot: &Snapshot) -> Result<Vec<Need>> {
    let mut inputs = Inputs::new(snapshot);
    change_cidr::request_inputs_for_ranges(&mut inputs)?;
    inputs.request_objects(Importance::ForChecks, &[LEASE]);
    if let Platform::Supported(distro) = distro::detect(snapshot)? {
        for node in distro.control_planes(snapshot)? {
            inputs.request_files(Importance::ForChecks, node, distro.certificate_files());
        }
    }
    Ok(inputs.into_needs())
}

/// The API server's version, or else the first Node's.
fn version(snapshot: &Snapshot) -> Result<Option<String>> {
    if let Some(version) = snapshot.server_version() {
        return Ok(Some(version.to_owned()));
    }
    let Some(object) = snapshot.all(NODE).next() else {
        return Ok(None);
    };
    let version = object.view::<Node>()?.status.node_info.kubelet_version;
    Ok(Some(version).filter(|version| !version.is_empty()))
}

fn read_certificates(snapshot: &Snapshot, distro: &dyn Distro) -> Result<Vec<CertificateExpiry>> {
    let mut certificates = Vec::new();
    for node in distro.control_planes(snapshot)? {
        for &path in distro.certificate_files() {
            let file = node_file(node, path);
            if let Some(bytes) = snapshot.file(&file) {
                certificates.push(CertificateExpiry {
                    expires: certificate::expiry(bytes).map_err(|error| error.in_file(file))?,
                    node: node.to_owned(),
                    path: path.to_owned(),
                });
            }
        }
    }
    certificates.sort();
    Ok(certificates)
}

fn run_in_progress(snapshot: &Snapshot) -> Result<Option<RunInProgress>> {
    let Some(object) = snapshot.get(&LEASE.named("kube-system", LEASE_NAME)) else {
        return Ok(None);
    };
    let lease: Value = object.read()?;
    let text_of = |value: &Value| value.as_str().map(str::to_owned);
    let holder = lease["spec"]["holderIdentity"].as_str().unwrap_or_default();
    let annotations = &lease["metadata"]["annotations"];
    Ok(holder
        .split_once('/')
        .map(|(journal, _process)| RunInProgress {
            journal: journal.to_owned(),
            plan: text_of(&annotations[PLAN_ANNOTATION]),
            started_by: text_of(&annotations[STARTED_BY_ANNOTATION]),
            last_seen: text_of(&lease["spec"]["renewTime"]),
        }))
}
