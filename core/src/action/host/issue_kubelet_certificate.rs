//! Issues a client certificate for a control plane's kubelet, with the CA key on the same host. This
//! needs no API. The kubelet uses the certificate once it restarts.

use serde::{Deserialize, Serialize};

use super::renew_with_kubeadm::renewal_state;
use super::{KubeadmSettings, RestoreFiles};
use crate::action::host::{HostTask, Maintenance, OnHost};
use crate::action::{
    Context, Decision, Description, DiffLine, Executor, Operation, Query, Settings, State,
};
use crate::error::Result;
use crate::hostfile::kubeconfigs::{KUBELET_CERTIFICATE, KUBELET_KUBECONFIG};
use crate::labels::is_dns_subdomain;
use crate::snapshot::Snapshot;

/// Its argument is the Node's name. The certificate is stored as the kubelet stores its own, so
/// that the kubelet goes on rotating it.
const ISSUE_SCRIPT: &str = r#"set -e; umask 077; mkdir -p /var/lib/kubelet/pki; cd /var/lib/kubelet/pki
kubeconfig=$(kubeadm kubeconfig user --org system:nodes --client-name "system:node:$1" --config /dev/stdin)
pem=$PWD/kubelet-client-$(date +%Y-%m-%d-%H-%M-%S).pem; current=$PWD/kubelet-client-current.pem
for part in certificate key; do
  printf '%s\n' "$kubeconfig" | sed -n "s/^ *client-$part-data: //p" | base64 -d
done >"$pem"
sync "$pem"; ln -sfn "$pem" "$current"
sed -i --follow-symlinks -E "s#^( *client-(certificate|key))-data:.*#\1: $current#" /etc/kubernetes/kubelet.conf"#;

/// The kubelet's serving certificates, which have its old name. It makes or requests a new one.
const SERVING_CERTIFICATES: [&str; 3] = [
    "/var/lib/kubelet/pki/kubelet.crt",
    "/var/lib/kubelet/pki/kubelet.key",
    "/var/lib/kubelet/pki/kubelet-server-current.pem",
];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct IssueKubeletCertificate {
    /// When the kubelet's present certificate expires.
    pub old_expiry: String,
    /// The certificate is for the Node that these settings name.
    pub kubeadm: KubeadmSettings,
    /// Whether to delete the [`SERVING_CERTIFICATES`] too.
    pub drops_serving_certificate: bool,
}

/// The task that undoes a change of the kubelet's client certificate.
pub(super) fn restore_kubelet_credentials() -> Maintenance {
    let paths = vec![KUBELET_KUBECONFIG.into(), KUBELET_CERTIFICATE.into()];
    RestoreFiles { paths }.into()
}

impl IssueKubeletCertificate {
    fn user_name(&self) -> String {
        format!("system:node:{}", self.kubeadm.node_name)
    }

    fn has_other_name(&self, snapshot: &Snapshot, node: &str) -> Result<bool> {
        let certificate = snapshot.certificate(node, KUBELET_KUBECONFIG)?;
        Ok(certificate.is_some_and(|certificate| certificate.common_name != self.user_name()))
    }
}

impl HostTask for IssueKubeletCertificate {
    fn describe(&self) -> Description {
        let title = format!(
            "Issue the kubelet a client certificate as {}",
            self.user_name()
        );
        let dropped = SERVING_CERTIFICATES
            .iter()
            .filter(|_| self.drops_serving_certificate);
        Description::new(title)
            .with_diff(dropped.map(DiffLine::removed))
            .with_diff([
                DiffLine::context(format!(
                    "in place of the one that is valid until {}",
                    self.old_expiry
                )),
                DiffLine::context(self.kubeadm.describe()),
            ])
    }

    fn guard(&self, node: &str, snapshot: &Snapshot) -> Result<State> {
        if self.has_other_name(snapshot, node)? {
            return Ok(State::ToDo);
        }
        renewal_state(snapshot, node, KUBELET_KUBECONFIG, &self.old_expiry)
    }

    fn simulate(&self, node: &str, snapshot: &mut Snapshot) -> Result<()> {
        snapshot.predict_renewal(node, KUBELET_KUBECONFIG);
        Ok(())
    }

    fn executor<'a>(&'a self, node: &'a str) -> Box<dyn Executor + 'a> {
        Box::new(OnHost { task: self, node })
    }

    fn reversed(&self) -> Option<Maintenance> {
        Some(restore_kubelet_credentials())
    }

    fn has_valid_fields(&self) -> bool {
        is_dns_subdomain(&self.kubeadm.node_name)
    }
}

impl Executor for OnHost<'_, IssueKubeletCertificate> {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        vec![Query::kubeconfigs(self.node)]
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        if !context.is_to_do(self.task.guard(self.node, observed)?)? {
            return Ok(Decision::Done);
        }
        let mut commands = Vec::new();
        if self.task.drops_serving_certificate {
            let remove = [&["rm", "-f"][..], &SERVING_CERTIFICATES].concat();
            commands.push(Operation::run(self.node, &remove));
        }
        let kubeadm = &self.task.kubeadm;
        let issue = [
            "sh",
            "-c",
            ISSUE_SCRIPT,
            "issue-kubelet-certificate",
            &kubeadm.node_name,
        ];
        commands.push(Operation::run_with_input(
            self.node,
            &issue,
            kubeadm.plain_configuration(),
        ));
        context.run_once_or_fail(commands)
    }
}
