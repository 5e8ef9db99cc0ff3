//! Takes an added address out of the SANs of the API server's certificate again, in a rollback.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::certificate::{backup_suffix, new_san_note, refresh_certs, wait_for_microk8s};
use crate::action::host::{HostTask, Issuer, OnHost, PKI_FOLDER};
use crate::action::{Context, Decision, Description, Executor, Operation, Query, Settings};
use crate::error::Result;
use crate::snapshot::{Snapshot, node_file};

/// Restores the old certificate and key. Its arguments are the PKI folder and the backups' suffix.
const RESTORE_SCRIPT: &str = r#"set -e; cd "$1"; for part in key crt; do mv -f "apiserver.$part.$2" "apiserver.$part"; done; sync ."#;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct RemoveCertificateAddress {
    pub address: IpAddr,
    pub issuer: Issuer,
}

impl RemoveCertificateAddress {
    fn backup_path(&self) -> String {
        format!("{}.{}", self.issuer.path(), backup_suffix(self.address))
    }
}

impl HostTask for RemoveCertificateAddress {
    fn describe(&self) -> Description {
        let address = self.address;
        Description::new(format!(
            "Restore {} without the SAN {address}",
            self.issuer.path()
        ))
    }

    fn simulate(&self, node: &str, snapshot: &mut Snapshot) -> Result<()> {
        snapshot.forget_effect_not_shown(&new_san_note(node, self.address));
        Ok(())
    }

    fn executor<'a>(&'a self, node: &'a str) -> Box<dyn Executor + 'a> {
        Box::new(OnHost { task: self, node })
    }
}

impl Executor for OnHost<'_, RemoveCertificateAddress> {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        let mut queries = self.task.issuer.queries(self.node);
        queries.push(Query::file(self.node, &self.task.backup_path()));
        queries
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        let RemoveCertificateAddress { address, issuer } = self.task;
        let sans = issuer.names(observed, self.node)?;
        let lacks_address = sans
            .as_ref()
            .is_some_and(|sans| !sans.contains(&address.to_string()));
        if lacks_address {
            return issuer.after_reissue(observed, self.node);
        }
        let command = match issuer {
            Issuer::Microk8sByItself {} => return Ok(wait_for_microk8s()),
            Issuer::Microk8sRefreshCerts {} => refresh_certs(self.node),
            Issuer::Kubeadm { .. } => {
                if sans.is_none() {
                    return Err(context.conflict(issuer.path(), "no such file"));
                }
                // With no backup, the certificate already had the address before the plan.
                let backup = node_file(self.node, &self.task.backup_path());
                if observed.file(&backup).is_none() {
                    return Ok(Decision::Done);
                }
                Operation::run(
                    self.node,
                    &[
                        "sh",
                        "-c",
                        RESTORE_SCRIPT,
                        "sh",
                        PKI_FOLDER,
                        &backup_suffix(*address),
                    ],
                )
            }
        };
        context.run_once_or_fail(vec![command])
    }
}
