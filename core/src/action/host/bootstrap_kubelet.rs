//! Has a worker's kubelet request a new client certificate with a bootstrap token, as it did when it
//! joined. The kubelet makes the key itself, so no key leaves a host.
//!
//! A control plane creates the token, because the operator's own kubeconfig may have expired too.

use serde::{Deserialize, Serialize};

use super::KubeadmSettings;
use super::issue_kubelet_certificate::restore_kubelet_credentials;
use super::joiner::{TOKEN_LIFETIME_SECONDS, derive_token};
use super::renew_with_kubeadm::renewal_state;
use crate::action::StepState;
use crate::action::host::{HostTask, Maintenance, OnHost};
use crate::action::{
    Context, Decision, Description, DiffLine, Executor, Operation, Query, Settings, State,
};
use crate::error::Result;
use crate::hostfile::kubeconfigs::KUBELET_KUBECONFIG;
use crate::join::Token;
use crate::labels::is_dns_subdomain;
use crate::snapshot::Snapshot;
use serde_json::json;

const BOOTSTRAP_KUBECONFIG: &str = "/etc/kubernetes/bootstrap-kubelet.conf";

/// Its argument is the token's id, which is no secret. The token may not exist.
const REVOKE_SCRIPT: &str =
    r#"kubeadm token delete --kubeconfig /etc/kubernetes/admin.conf "$1" || true"#;
/// kubeadm prints the token, so its output is dropped.
const CREATE_SCRIPT: &str =
    "kubeadm token create --kubeconfig /etc/kubernetes/admin.conf --config /dev/stdin >/dev/null";
/// Its argument is the bootstrap kubeconfig's path. A kubelet that has no credentials requests a
/// certificate with that file, and writes `kubelet.conf` again.
const BOOTSTRAP_SCRIPT: &str = r#"set -e; umask 077; cat >"$1"; sync "$1"; systemctl stop kubelet.service
rm -f /etc/kubernetes/kubelet.conf /var/lib/kubelet/pki/kubelet-client-current.pem
systemctl start kubelet.service"#;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct BootstrapKubelet {
    /// When the kubelet's present certificate expires.
    pub old_expiry: String,
    /// The URL at which the kubelet reaches the API.
    pub server: String,
    /// The host that creates the token.
    pub control_plane: String,
    pub kubeadm: KubeadmSettings,
}

impl BootstrapKubelet {
    fn create_token(&self, token: &Token) -> Operation {
        let lifetime = format!("{TOKEN_LIFETIME_SECONDS}s");
        let fields = json!({"bootstrapTokens": [{"token": token.expose(), "ttl": lifetime}]});
        let input = self.kubeadm.configuration(&fields, &json!({}));
        Operation::run_with_input(
            &self.control_plane,
            &["sh", "-c", CREATE_SCRIPT, "create-token"],
            input,
        )
    }

    fn restart_with(&self, node: &str, token: &Token) -> Operation {
        let cluster =
            json!({"server": self.server, "certificate-authority": "/etc/kubernetes/pki/ca.crt"});
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "cluster", "cluster": cluster}],
            "users": [{"name": "bootstrap", "user": {"token": token.expose()}}],
            "contexts": [{"name": "bootstrap", "context": {"cluster": "cluster", "user": "bootstrap"}}],
            "current-context": "bootstrap",
        });
        let command = [
            "sh",
            "-c",
            BOOTSTRAP_SCRIPT,
            "bootstrap-kubelet",
            BOOTSTRAP_KUBECONFIG,
        ];
        Operation::run_with_input(node, &command, kubeconfig.to_string())
    }
}

impl HostTask for BootstrapKubelet {
    fn describe(&self) -> Description {
        let title = format!(
            "Restart the kubelet with a ten-minute token from {}, and wait for its new certificate",
            self.control_plane
        );
        Description::new(title).with_diff([
            DiffLine::context(format!(
                "in place of the one that is valid until {}",
                self.old_expiry
            )),
            DiffLine::context(format!("requested from {}", self.server)),
            DiffLine::context(format!("the token is created {}", self.kubeadm.describe())),
        ])
    }

    // While the kubelet waits for its certificate, it has none.
    fn guard(&self, node: &str, snapshot: &Snapshot) -> Result<State> {
        let state = renewal_state(snapshot, node, KUBELET_KUBECONFIG, &self.old_expiry)?;
        Ok(State::done_if(state == State::Done))
    }

    fn simulate(&self, node: &str, snapshot: &mut Snapshot) -> Result<()> {
        snapshot.predict_renewal(node, KUBELET_KUBECONFIG);
        Ok(())
    }

    fn executor<'a>(&'a self, node: &'a str) -> Box<dyn Executor + 'a> {
        Box::new(Bootstrapper {
            on_host: OnHost { task: self, node },
            has_asked_for_cleanup: false,
        })
    }

    fn reversed(&self) -> Option<Maintenance> {
        Some(restore_kubelet_credentials())
    }

    fn has_valid_fields(&self) -> bool {
        is_dns_subdomain(&self.control_plane)
    }
}

struct Bootstrapper<'a> {
    on_host: OnHost<'a, BootstrapKubelet>,
    has_asked_for_cleanup: bool,
}

impl Executor for Bootstrapper<'_> {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        vec![Query::kubeconfigs(self.on_host.node)]
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        let OnHost { task, node } = self.on_host;
        let token = derive_token(context)?;
        let revoke = ["sh", "-c", REVOKE_SCRIPT, "revoke-token", token.id()];
        let revoke = Operation::run(&task.control_plane, &revoke);
        let is_applied = context.state == StepState::Applied;

        if task.guard(node, observed)? == State::Done {
            if !context.state.has_started() || (is_applied && self.has_asked_for_cleanup) {
                return Ok(Decision::Done);
            }
            self.has_asked_for_cleanup = true;
            let remove_file = Operation::run(node, &["rm", "-f", BOOTSTRAP_KUBECONFIG]);
            return Ok(Decision::act(vec![remove_file, revoke]));
        }
        if is_applied {
            return Ok(Decision::Wait(format!(
                "the kubelet of {node} has no new certificate yet; `kubectl get csr` shows its request"
            )));
        }
        Ok(Decision::act(vec![
            revoke,
            task.create_token(&token),
            task.restart_with(node, &token),
        ]))
    }
}
