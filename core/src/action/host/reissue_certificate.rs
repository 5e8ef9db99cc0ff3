//! Has kubeadm issue the certificate of the API server or of etcd again, with other SANs. Both
//! programs load the new certificate without a restart.

use serde::{Deserialize, Serialize};

use super::{KubeadmCertificate, KubeadmSettings, PKI_FOLDER, RestoreFiles};
use crate::action::host::{HostTask, Maintenance, OnHost};
use crate::action::{
    Context, Decision, Description, DiffLine, Executor, Operation, Query, Settings, State,
};
use crate::error::Result;
use crate::snapshot::Snapshot;
use serde_json::json;

/// Its arguments are the PKI folder, kubeadm's name for the certificate, and the files of the key
/// and the certificate.
///
/// kubeadm does not overwrite a certificate, and a renewal keeps the old SANs. So the script has
/// kubeadm write to a folder that has only the CAs. The certificate is replaced last, so an
/// interrupted script leaves the step still to do.
const REISSUE_SCRIPT: &str = r#"set -e; pki=$1; new=$1/kuberefit; name=$2; shift 2
umask 077; rm -rf "$new"; mkdir -p "$new/etcd"; trap 'rm -rf "$new"' EXIT
for file in ca.crt ca.key etcd/ca.crt etcd/ca.key; do ln -s "$pki/$file" "$new/$file"; done
kubeadm init phase certs "$name" --config /dev/stdin
for file; do
  chown --reference="$file" "$new${file#"$pki"}"; chmod --reference="$file" "$new${file#"$pki"}"
done
sync -f "$new"
for file; do mv -f "$new${file#"$pki"}" "$file"; done
sync -f "$pki""#;

/// The SANs to add to a certificate, and to remove from it. It keeps all others.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct NameEdit {
    pub add: Vec<String>,
    pub remove: Vec<String>,
}

fn has_name(names: &[String], name: &str) -> bool {
    names.iter().any(|other| other.eq_ignore_ascii_case(name))
}

impl NameEdit {
    pub(crate) fn adding(name: impl ToString) -> Self {
        Self {
            add: vec![name.to_string()],
            remove: Vec::new(),
        }
    }

    /// The part of the edit that a certificate with these SANs still needs.
    pub(crate) fn needed_for(&self, names: &[String]) -> Self {
        let mut needed = self.clone();
        needed.add.retain(|name| !has_name(names, name));
        needed.remove.retain(|name| has_name(names, name));
        needed
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.add.is_empty() && self.remove.is_empty()
    }

    pub(crate) fn applied_to(&self, names: &[String]) -> Vec<String> {
        let mut edited = names.to_vec();
        edited.retain(|name| !has_name(&self.remove, name));
        edited.extend(self.needed_for(names).add);
        edited
    }

    pub(crate) fn reversed(&self) -> Self {
        Self {
            add: self.remove.clone(),
            remove: self.add.clone(),
        }
    }

    pub(super) fn guard(&self, snapshot: &Snapshot, node: &str, path: &str) -> Result<State> {
        Ok(match snapshot.certificate(node, path)? {
            Some(certificate) => State::done_if(self.needed_for(&certificate.names).is_empty()),
            None => State::missing_file(path),
        })
    }

    pub(super) fn diff(&self) -> impl Iterator<Item = DiffLine> {
        let removed = self.remove.iter().map(DiffLine::removed);
        removed.chain(self.add.iter().map(DiffLine::added))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ReissueCertificate {
    pub certificate: KubeadmCertificate,
    pub names: NameEdit,
    pub kubeadm: KubeadmSettings,
}

impl HostTask for ReissueCertificate {
    fn describe(&self) -> Description {
        let title = format!(
            "Reissue {} with kubeadm, and keep its other SANs",
            self.certificate.path()
        );
        Description::new(title)
            .with_diff([DiffLine::context(self.kubeadm.describe())])
            .with_diff(self.names.diff())
    }

    fn guard(&self, node: &str, snapshot: &Snapshot) -> Result<State> {
        self.names.guard(snapshot, node, &self.certificate.path())
    }

    fn simulate(&self, node: &str, snapshot: &mut Snapshot) -> Result<()> {
        let path = self.certificate.path();
        snapshot.predict_names(node, &path, &self.names.add, &self.names.remove);
        Ok(())
    }

    fn executor<'a>(&'a self, node: &'a str) -> Box<dyn Executor + 'a> {
        Box::new(OnHost { task: self, node })
    }

    fn reversed(&self) -> Option<Maintenance> {
        let paths = self.certificate.files();
        Some(RestoreFiles { paths }.into())
    }

    fn has_valid_fields(&self) -> bool {
        use KubeadmCertificate::{Apiserver, EtcdPeer, EtcdServer};
        matches!(self.certificate, Apiserver | EtcdServer | EtcdPeer)
    }
}

impl Executor for OnHost<'_, ReissueCertificate> {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        vec![self.task.certificate.query(self.node)]
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        let ReissueCertificate {
            certificate,
            names,
            kubeadm,
        } = self.task;
        // Start from the SANs that the certificate has now. The ClusterConfiguration may lack some.
        let present = observed.certificate(self.node, &certificate.path())?;
        let sans = names.applied_to(&present.map(|present| present.names).unwrap_or_default());
        let mut fields = match certificate {
            KubeadmCertificate::EtcdServer => json!({"etcd": {"local": {"serverCertSANs": sans}}}),
            KubeadmCertificate::EtcdPeer => json!({"etcd": {"local": {"peerCertSANs": sans}}}),
            _ => json!({"apiServer": {"certSANs": sans}}),
        };
        fields["certificatesDir"] = format!("{PKI_FOLDER}/kuberefit").into();

        let name = certificate.name();
        let files = certificate.files();
        let mut command = vec![
            "sh",
            "-c",
            REISSUE_SCRIPT,
            "reissue-certificate",
            PKI_FOLDER,
            &name,
        ];
        command.extend(files.iter().map(String::as_str));
        let input = kubeadm.configuration(&json!({}), &fields);
        let reissue = Operation::run_with_input(self.node, &command, input);
        context.run_if_to_do(self.task.guard(self.node, observed)?, reissue)
    }
}
