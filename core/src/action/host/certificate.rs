//! Reads and reissues the API server's certificate, on kubeadm and on MicroK8s. The steps that add
//! an address to its SANs, and that remove it again, share this code.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::microk8s::MICROK8S;
use crate::action::executor::command_text;
use crate::action::{Decision, Operation, Query};
use crate::error::Result;
use crate::hostfile::certificate;
use crate::snapshot::{Snapshot, node_file};

pub(crate) const KUBEADM_CERTIFICATE: &str = "/etc/kubernetes/pki/apiserver.crt";
pub(crate) const MICROK8S_CERTIFICATE: &str = "/var/snap/microk8s/current/certs/server.crt";

/// Prints each MicroK8s unit that runs the API server, and that has started since a file last
/// changed. Its argument is the path of that file.
const UNITS_RESTARTED_SINCE: &str = r#"export TZ=UTC
for unit in snap.microk8s.daemon-kubelite snap.microk8s.daemon-apiserver; do
  systemctl is-active --quiet "$unit" || continue
  started=$(systemctl show --property=ExecMainStartTimestamp "$unit")
  [ "$(date -d "${started#*=}" +%s)" -lt "$(stat -c %Y "$1")" ] || echo "$unit"
done"#;
const RESTARTED_UNITS: &str = "restarted";

/// What reissues the certificate.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", deny_unknown_fields)]
pub(crate) enum Issuer {
    #[serde(rename = "kubeadm")]
    Kubeadm {
        /// The fields of the ClusterConfiguration that affect a certificate.
        settings: Value,
        /// The API server's `--advertise-address`.
        advertised: IpAddr,
    },
    /// MicroK8s reissues it by itself, once it notices that the certificate's template has changed.
    /// This is for versions before 1.22, whose `refresh-certs` cannot do it.
    #[serde(rename = "watcher")]
    Microk8sByItself {},
    /// `microk8s refresh-certs`.
    #[serde(rename = "refresh")]
    Microk8sRefreshCerts {},
}

impl Issuer {
    /// Where the certificate is.
    pub(crate) fn path(&self) -> &'static str {
        match self {
            Self::Kubeadm { .. } => KUBEADM_CERTIFICATE,
            Self::Microk8sByItself {} | Self::Microk8sRefreshCerts {} => MICROK8S_CERTIFICATE,
        }
    }

    pub(super) fn queries(&self, node: &str) -> Vec<Query> {
        let mut queries = vec![Query::file(node, self.path())];
        // Read the certificate before the units, so that any restart that is reported came after
        // that version of the certificate was written.
        if *self == (Self::Microk8sByItself {}) {
            let command = ["sh", "-c", UNITS_RESTARTED_SINCE, "sh", self.path()];
            queries.push(Query::output(node, RESTARTED_UNITS, &command));
        }
        queries
    }

    /// The SANs of a node's certificate, if the snapshot has that file.
    pub(crate) fn names(&self, snapshot: &Snapshot, node: &str) -> Result<Option<Vec<String>>> {
        let path = node_file(node, self.path());
        let Some(pem) = snapshot.file(&path) else {
            return Ok(None);
        };
        certificate::names(pem)
            .map(Some)
            .map_err(|error| error.in_file(path))
    }

    /// The decision once the certificate has the right SANs. The step is done, unless MicroK8s has
    /// reissued the certificate by itself and has yet to restart.
    pub(super) fn after_reissue(&self, observed: &Snapshot, node: &str) -> Result<Decision> {
        // MicroK8s writes the certificate first, and stops everything some seconds later.
        if *self == (Self::Microk8sByItself {})
            && command_text(observed, node, RESTARTED_UNITS)?.is_empty()
        {
            return Ok(Decision::Wait(
                "MicroK8s has reissued its certificate, but has not restarted yet".into(),
            ));
        }
        Ok(Decision::Done)
    }
}

pub(super) fn wait_for_microk8s() -> Decision {
    Decision::Wait(
        "MicroK8s has not reissued its certificate yet; `microk8s refresh-certs \
        --cert server.crt` forces that"
            .into(),
    )
}

pub(super) fn refresh_certs(node: &str) -> Operation {
    Operation::run(node, &[MICROK8S, "refresh-certs", "--cert", "server.crt"])
}

/// The file name suffix for the backups of kubeadm's old certificate and key.
pub(super) fn backup_suffix(address: IpAddr) -> String {
    format!("before-{address}").replace(':', "-")
}

/// The sentence with which a simulated snapshot records a new SAN. Do not reword it: stored
/// snapshots contain it, and it is looked up by its exact text.
pub(crate) fn new_san_note(node: &str, address: IpAddr) -> String {
    format!("The API server's certificate on {node} names {address}.")
}
