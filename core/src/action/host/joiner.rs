//! Runs `kubeadm join` or its preflight checks, and manages the bootstrap token for them.
//!
//! The executor revokes any token that a killed run has left, and creates a new one. It waits until
//! the ConfigMap `cluster-info` is signed for that token, runs kubeadm, and revokes the token.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::action::{
    ApiPath, Context, Decision, Executor, Operation, Query, Right, Settings, StepState,
};
use crate::error::Result;
use crate::snapshot::views::{CONFIG_MAP, NODE, Node, SECRET};
use crate::snapshot::{ObjectRef, Snapshot};
use crate::taint::Taint;
use crate::text;
use sha2::{Digest, Sha256};

use super::control_plane_join::ControlPlaneJoin;
use super::inspection::{existing_paths, query_existing_paths};
use super::kubeadm_reset::{MEMBERSHIP_FILES, reset_command};
use crate::action::request::{NO_NAMESPACE, to_strings};
use crate::hostfile::kubeconfigs::{KUBELET_CERTIFICATE, KUBELET_KUBECONFIG};
use crate::join::{Configuration, Token};
use crate::snapshot::views::minor;

pub(super) const TOKEN_LIFETIME_SECONDS: u32 = 600;
/// The preflight checks that a host fails only because it is still in the cluster. They pass after
/// `kubeadm reset`.
const CHECKS_THAT_A_MEMBER_FAILS: [&str; 4] = [
    "FileAvailable--etc-kubernetes-kubelet.conf",
    "FileAvailable--etc-kubernetes-bootstrap-kubelet.conf",
    "FileAvailable--etc-kubernetes-pki-ca.crt",
    "Port-10250",
];

/// The content of a JoinConfiguration, without its token.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct JoinSettings {
    /// The name of the Node that the host joins as.
    pub name: String,
    /// The version of the host's kubeadm.
    pub version: String,
    pub endpoint: String,
    pub ca_hashes: Vec<String>,
    pub cri_socket: Option<String>,
    pub taints: Vec<Taint>,
    pub kubelet_args: Vec<(String, String)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignore_preflight_errors: Vec<String>,
    /// The machine ID of a host that has no Node yet. kubeadm is not given it. It is stored so that
    /// the comparison with a new plan fails if the host is now a different machine.
    pub machine_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub control_plane: Option<ControlPlaneJoin>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum JoinMode {
    Join,
    /// With `is_member`, failures of [`CHECKS_THAT_A_MEMBER_FAILS`] are ignored.
    PreflightOnly {
        is_member: bool,
    },
}

/// What the executor last asked for. After a kill or a failure, it starts over with a new token.
#[derive(Clone, Copy)]
enum Stage {
    Start,
    RevokedOldToken,
    CreatedToken,
    RanKubeadm,
}

pub(super) struct Joiner<'a> {
    /// The host that runs kubeadm. In a rename this is the old name, and `join.name` is the new
    /// one.
    node: &'a str,
    join: &'a JoinSettings,
    mode: JoinMode,
    stage: Stage,
}

fn cluster_info() -> ObjectRef {
    CONFIG_MAP.named("kube-public", "cluster-info")
}

impl<'a> Joiner<'a> {
    pub(super) fn new(node: &'a str, join: &'a JoinSettings, mode: JoinMode) -> Self {
        Self {
            node,
            join,
            mode,
            stage: Stage::Start,
        }
    }

    pub(super) fn rights(join: &JoinSettings) -> Vec<Right> {
        let mut rights = Right::to(&["create", "delete"], ApiPath::all(SECRET, "kube-system"));
        if join.control_plane.is_some() {
            rights.extend(ControlPlaneJoin::rights());
        }
        rights
    }

    /// It is `None` for a worker, and for the preflight checks, which leave etcd alone.
    fn control_plane(&self) -> Option<&'a ControlPlaneJoin> {
        self.join
            .control_plane
            .as_ref()
            .filter(|_| self.mode == JoinMode::Join)
    }

    fn node(&self, observed: &Snapshot) -> Result<Node> {
        match observed.get(&NODE.named(NO_NAMESPACE, &self.join.name)) {
            Some(object) => object.view(),
            None => Ok(Node::default()),
        }
    }

    /// Clears away what a control plane's failed join has left. It is `None` if nothing is left.
    fn prepare_control_plane(
        &self,
        files: &BTreeSet<String>,
        observed: &Snapshot,
    ) -> Result<Option<Decision>> {
        let Some(control_plane) = self.control_plane() else {
            return Ok(None);
        };
        if let Some(decision) = control_plane.prepare_etcd(observed)? {
            return Ok(Some(decision));
        }
        if !files.is_empty() {
            let reset = reset_command(self.node, self.join.cri_socket.as_deref());
            return Ok(Some(Decision::act(vec![reset])));
        }
        if self.node(observed)?.is_ready() {
            let reason =
                "the Node is still Ready from an earlier try, so kubeadm would refuse the join";
            return Ok(Some(Decision::Wait(reason.into())));
        }
        Ok(None)
    }

    /// Ends the step, once any uploaded certificates have been deleted.
    fn finish(&mut self, observed: &Snapshot) -> Result<Decision> {
        self.stage = Stage::RanKubeadm;
        let deletions = ControlPlaneJoin::delete_upload(observed)?;
        Ok(if deletions.is_empty() {
            Decision::Done
        } else {
            Decision::act(deletions)
        })
    }

    /// Whether the join has succeeded. The kubeconfig alone does not show that: a kubelet writes it
    /// before it has a certificate, and may never get one.
    fn has_joined(&self, files: &BTreeSet<String>, observed: &Snapshot) -> Result<bool> {
        if let Some(control_plane) = self.control_plane()
            && !control_plane.has_joined_etcd(observed)?
        {
            return Ok(false);
        }
        let node = self.node(observed)?;
        let kubelet_has_reported = node.has_had_kubelet() && !node.is_silent();
        Ok(files.contains(KUBELET_KUBECONFIG)
            && (files.contains(KUBELET_CERTIFICATE) || kubelet_has_reported))
    }

    /// The `kubeadm join` command. The token is on standard input, so that no process list shows
    /// it.
    fn kubeadm_command(&self, token: Token, context: &Context<'_>) -> Result<Operation> {
        let join = self.join;
        let mut configuration = Configuration::new(&*join.endpoint, token, join.ca_hashes.clone());
        configuration.node_name = Some(join.name.clone());
        configuration.cri_socket.clone_from(&join.cri_socket);
        configuration.taints = Some(join.taints.clone());
        configuration.kubelet_args.clone_from(&join.kubelet_args);
        if let Some(control_plane) = &join.control_plane {
            configuration.control_plane = Some(control_plane.configuration(context)?);
        }
        let ignored_checks = &mut configuration.ignore_preflight_errors;
        ignored_checks.clone_from(&join.ignore_preflight_errors);

        let mut command = vec!["kubeadm", "join"];
        if let JoinMode::PreflightOnly { is_member } = self.mode {
            command.extend(["phase", "preflight"]);
            if is_member {
                ignored_checks.extend(to_strings(&CHECKS_THAT_A_MEMBER_FAILS));
            }
        }
        command.extend(["--config", "/dev/stdin"]);
        let minor_version = minor(&join.version).unwrap_or_default();
        let input = configuration.expose_yaml(minor_version)?;
        Ok(Operation::run_with_input(self.node, &command, input))
    }
}

impl Executor for Joiner<'_> {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        let mut queries = vec![
            query_existing_paths(self.node, &MEMBERSHIP_FILES),
            Query::get(&cluster_info()),
            Query::get(&NODE.named(NO_NAMESPACE, &self.join.name)),
        ];
        if let Some(control_plane) = self.control_plane() {
            queries.extend(control_plane.queries());
        }
        queries
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        // Files from an earlier join matter to a real join, but not to the preflight checks.
        let files = match self.mode {
            JoinMode::Join => existing_paths(observed, self.node)?,
            JoinMode::PreflightOnly { .. } => BTreeSet::new(),
        };
        if files.contains(KUBELET_KUBECONFIG) && !context.state.has_started() {
            return Err(context.conflict("a host that has been reset", KUBELET_KUBECONFIG));
        }
        let token = derive_token(context)?;
        let secret =
            ApiPath::of(&SECRET.named("kube-system", &format!("bootstrap-token-{}", token.id())));
        let revoke = Operation::Delete {
            at: secret.clone(),
            uid: None,
        };
        // Start over unless all that the last decision asked for has succeeded.
        if context.state != StepState::Applied {
            self.stage = Stage::Start;
        }

        match self.stage {
            Stage::Start => {
                self.stage = Stage::RevokedOldToken;
                Ok(Decision::act(vec![revoke]))
            }
            Stage::RevokedOldToken => {
                if self.has_joined(&files, observed)? {
                    return self.finish(observed);
                }
                if let Some(decision) = self.prepare_control_plane(&files, observed)? {
                    return Ok(decision);
                }
                // Wait for the signature of an earlier token with the same id to go, because
                // kubeadm would reject that signature as forged.
                if is_signed_for(&token, observed)? {
                    return Ok(Decision::Wait(
                        "cluster-info still has the signature of an earlier token".into(),
                    ));
                }
                self.stage = Stage::CreatedToken;
                Ok(Decision::act(vec![Operation::CreateBootstrapToken {
                    at: secret,
                    token,
                    seconds: TOKEN_LIFETIME_SECONDS,
                }]))
            }
            Stage::CreatedToken => {
                if !is_signed_for(&token, observed)? {
                    return Ok(Decision::Wait(
                        "the controller manager has not signed cluster-info for the token yet"
                            .into(),
                    ));
                }
                let mut operations = Vec::new();
                // If a failed join has left files, kubeadm refuses to join again. So reset first.
                if !files.is_empty() {
                    operations.push(reset_command(self.node, self.join.cri_socket.as_deref()));
                }
                if let Some(control_plane) = self.control_plane() {
                    operations.push(control_plane.upload_certificates(context)?);
                }
                operations.extend([self.kubeadm_command(token, context)?, revoke]);
                self.stage = Stage::RanKubeadm;
                Ok(Decision::act(operations))
            }
            Stage::RanKubeadm => self.finish(observed),
        }
    }
}

/// Whether `cluster-info` has a signature for the token's id. kubeadm needs it in order to join.
fn is_signed_for(token: &Token, observed: &Snapshot) -> Result<bool> {
    let Some(object) = observed.get(&cluster_info()) else {
        return Ok(false);
    };
    let signature_key = format!("jws-kubeconfig-{}", token.id());
    Ok(object.read::<Value>()?["data"][signature_key].is_string())
}

/// The step's bootstrap token. Its id is the same in every run of a journal, so a resumed run can
/// revoke a killed run's token. Its secret is known only to this process.
pub(super) fn derive_token(context: &Context<'_>) -> Result<Token> {
    let step_identity = format!("{} {}", context.journal_id, context.step_id);
    let entropy = Sha256::new_with_prefix(context.settings.entropy.0)
        .chain_update(&step_identity)
        .finalize();
    let random_token = Token::from_entropy(&entropy.into());
    let stable_id = &text::sha256(step_identity.as_bytes())[..6];
    random_token
        .expose()
        .replacen(random_token.id(), stable_id, 1)
        .parse()
}
