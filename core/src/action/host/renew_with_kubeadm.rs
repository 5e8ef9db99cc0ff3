//! Runs `kubeadm certs renew`, and reads the dates afterwards, because kubeadm reports no error for
//! a certificate that it has left as it was.

use serde::{Deserialize, Serialize};

use super::{KubeadmCertificate, KubeadmSettings, RestoreFiles};
use crate::action::host::{HostTask, Maintenance, OnHost};
use crate::action::{
    Context, Decision, Description, DiffLine, Executor, Operation, Query, Settings, State,
};
use crate::error::Result;
use crate::snapshot::Snapshot;
use std::collections::BTreeMap;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct RenewWithKubeadm {
    /// Each certificate, with the time at which it expires before the renewal.
    pub certificates: BTreeMap<KubeadmCertificate, String>,
    pub kubeadm: KubeadmSettings,
}

/// The guard of a renewal. It is done once the certificate has another expiry.
pub(super) fn renewal_state(
    snapshot: &Snapshot,
    node: &str,
    path: &str,
    old_expiry: &str,
) -> Result<State> {
    Ok(match snapshot.certificate(node, path)? {
        Some(certificate) => State::done_if(certificate.expiry != old_expiry),
        None => State::missing_file(path),
    })
}

impl HostTask for RenewWithKubeadm {
    fn describe(&self) -> Description {
        let lines = self.certificates.iter().map(|(certificate, expiry)| {
            DiffLine::context(format!("{}, valid until {expiry}", certificate.path()))
        });
        Description::new(
            "Run `kubeadm certs renew` for these certificates, and read their new dates",
        )
        .with_diff(lines)
        .with_diff([DiffLine::context(self.kubeadm.describe())])
    }

    fn guard(&self, node: &str, snapshot: &Snapshot) -> Result<State> {
        for (certificate, expiry) in &self.certificates {
            let state = renewal_state(snapshot, node, &certificate.path(), expiry)?;
            if state != State::Done {
                return Ok(state);
            }
        }
        Ok(State::Done)
    }

    fn simulate(&self, node: &str, snapshot: &mut Snapshot) -> Result<()> {
        for certificate in self.certificates.keys() {
            snapshot.predict_renewal(node, &certificate.path());
        }
        Ok(())
    }

    fn executor<'a>(&'a self, node: &'a str) -> Box<dyn Executor + 'a> {
        Box::new(OnHost { task: self, node })
    }

    fn reversed(&self) -> Option<Maintenance> {
        let files = self
            .certificates
            .keys()
            .flat_map(|certificate| certificate.files());
        Some(
            RestoreFiles {
                paths: files.collect(),
            }
            .into(),
        )
    }
}

impl Executor for OnHost<'_, RenewWithKubeadm> {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        let certificates = self.task.certificates.keys();
        let mut queries =
            Vec::from_iter(certificates.map(|certificate| certificate.query(self.node)));
        queries.dedup();
        queries
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        let mut commands = Vec::new();
        for (certificate, expiry) in &self.task.certificates {
            if context.is_to_do(renewal_state(
                observed,
                self.node,
                &certificate.path(),
                expiry,
            )?)? {
                let command = [
                    "kubeadm",
                    "certs",
                    "renew",
                    &certificate.name(),
                    "--config",
                    "/dev/stdin",
                ];
                let input = self.task.kubeadm.plain_configuration();
                commands.push(Operation::run_with_input(self.node, &command, input));
            }
        }
        context.run_once_or_fail(commands)
    }
}
