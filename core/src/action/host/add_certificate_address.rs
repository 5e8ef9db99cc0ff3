//! Reissues the API server's certificate with one more address among its SANs.
//!
//! A move of the service range needs this. The Service `kubernetes` gets a new cluster IP, and pods
//! verify the certificate against that address.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::certificate::{backup_suffix, new_san_note, refresh_certs, wait_for_microk8s};
use crate::action::host::{HostTask, Issuer, KubeadmSettings, OnHost, PKI_FOLDER};
use crate::action::{
    Context, Decision, Description, DiffLine, Executor, Operation, Query, Settings,
};
use crate::error::Result;
use crate::snapshot::Snapshot;

/// Reissues the certificate. Its arguments are the PKI folder and the suffix of the backups.
///
/// kubeadm does not overwrite an existing certificate, and a renewal keeps the old SANs. So the
/// script has kubeadm write to an empty folder, and only then replaces the certificate and key. An
/// existing backup is never overwritten: if a power cut interrupted an earlier attempt, the key in
/// use may already be the new one, and only the backup has the original.
const REISSUE_SCRIPT: &str = r#"set -e; cd "$1"; umask 077; rm -rf kuberefit; mkdir kuberefit; trap 'rm -rf kuberefit' EXIT
ln -s ../ca.crt ../ca.key kuberefit/
kubeadm init phase certs apiserver --config /dev/stdin
for part in key crt; do
  chown --reference="apiserver.$part" "kuberefit/apiserver.$part"
  chmod --reference="apiserver.$part" "kuberefit/apiserver.$part"
  [ -e "apiserver.$part.$2" ] || cp -p "apiserver.$part" "apiserver.$part.$2"
done
chmod 600 "apiserver.key.$2"
sync "apiserver.key.$2" "apiserver.crt.$2"
for part in key crt; do mv -f "kuberefit/apiserver.$part" .; done
sync ."#;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct AddCertificateAddress {
    pub address: IpAddr,
    pub issuer: Issuer,
}

impl HostTask for AddCertificateAddress {
    fn describe(&self) -> Description {
        let address = self.address;
        match &self.issuer {
            Issuer::Kubeadm {
                settings,
                advertised,
            } => {
                let title = format!(
                    "Reissue {} with kubeadm, and add {address} to its SANs",
                    self.issuer.path()
                );
                Description::new(title).with_diff([DiffLine::context(format!(
                    "advertised at {advertised}, with {settings}"
                ))])
            }
            Issuer::Microk8sByItself {} => Description::new(format!(
                "Wait until MicroK8s has reissued its certificate with {address}, and has restarted"
            )),
            Issuer::Microk8sRefreshCerts {} => Description::new(format!(
                "Run `microk8s refresh-certs --cert server.crt`, and check that the SANs have \
                 {address}"
            )),
        }
    }

    fn simulate(&self, node: &str, snapshot: &mut Snapshot) -> Result<()> {
        snapshot.note_effect_not_shown(&new_san_note(node, self.address));
        Ok(())
    }

    fn executor<'a>(&'a self, node: &'a str) -> Box<dyn Executor + 'a> {
        Box::new(OnHost { task: self, node })
    }
}

impl Executor for OnHost<'_, AddCertificateAddress> {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        self.task.issuer.queries(self.node)
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        let AddCertificateAddress { address, issuer } = self.task;
        let sans = issuer.names(observed, self.node)?;
        let has_address = sans
            .as_ref()
            .is_some_and(|sans| sans.contains(&address.to_string()));
        if has_address {
            return issuer.after_reissue(observed, self.node);
        }
        let command = match issuer {
            Issuer::Microk8sByItself {} => return Ok(wait_for_microk8s()),
            Issuer::Microk8sRefreshCerts {} => refresh_certs(self.node),
            Issuer::Kubeadm {
                settings: cluster_configuration,
                advertised,
            } => {
                // Start from the current certificate's SANs: the ClusterConfiguration may lack
                // some.
                let mut sans =
                    sans.ok_or_else(|| context.conflict(issuer.path(), "no such file"))?;
                sans.push(address.to_string());
                let configuration =
                    kubeadm_configuration(self.node, cluster_configuration, *advertised, &sans);
                let command = [
                    "sh",
                    "-c",
                    REISSUE_SCRIPT,
                    "sh",
                    PKI_FOLDER,
                    &backup_suffix(*address),
                ];
                Operation::run_with_input(self.node, &command, configuration)
            }
        };
        context.run_once_or_fail(vec![command])
    }
}

/// The configuration with which kubeadm writes a certificate with these SANs to the empty folder of
/// [`REISSUE_SCRIPT`].
fn kubeadm_configuration(
    node: &str,
    cluster_configuration: &Value,
    advertised: IpAddr,
    sans: &[String],
) -> String {
    let settings = KubeadmSettings {
        cluster: cluster_configuration.clone(),
        node_name: node.into(),
        advertised,
    };
    let cluster_fields = json!({
        "certificatesDir": format!("{PKI_FOLDER}/kuberefit"),
        "apiServer": {"certSANs": sans},
    });
    settings.configuration(&json!({}), &cluster_fields)
}
