//! Starts a k3s agent with a bootstrap token, and revokes the token once the agent has joined. From
//! then on the agent authenticates with its kubelet's certificate.

use serde::{Deserialize, Serialize};

use super::inspection::{existing_paths, query_existing_paths};
use super::joiner::{TOKEN_LIFETIME_SECONDS, derive_token};
use super::simulation::join_as;
use crate::action::host::HostTask;
use crate::action::kind::is_plain_path;
use crate::action::request::NO_NAMESPACE;
use crate::action::{
    ActionKind, ApiPath, Context, Decision, Description, DiffLine, Executor, Operation, Query,
    RestartUnit, Right, Settings, StepState,
};
use crate::error::Result;
use crate::labels::is_dns_subdomain;
use crate::snapshot::Snapshot;
use crate::snapshot::views::{NODE, Node, SECRET};

/// The file from which the agent reads its token.
pub(crate) const K3S_TOKEN_FILE: &str = "/etc/rancher/k3s/kuberefit-token";
/// Writes its standard input to a file that only root can read.
const WRITE_SECRET_FILE: &str = r#"umask 077 && mkdir -p "${1%/*}" && cat >"$1""#;

/// How k3s is installed on an agent's host.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct K3sAgent {
    pub unit: String,
    pub data_dir: String,
}

impl K3sAgent {
    pub(crate) fn kubelet_certificate(&self) -> String {
        format!("{}/agent/client-kubelet.crt", self.data_dir)
    }

    pub(super) fn is_valid(&self) -> bool {
        let any_node = "";
        RestartUnit::new(any_node, &self.unit).has_valid_fields() && is_plain_path(&self.data_dir)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct K3sJoin {
    /// The name of the Node that the host joins as.
    pub name: String,
    pub agent: K3sAgent,
    /// The SHA-256 of the servers' CA file, by which the agent recognises them.
    pub ca_hash: String,
    /// The kubelet's version, for a simulation.
    pub version: String,
    /// The machine ID of a host that has no Node yet. It is stored so that the comparison with a new
    /// plan fails if the host is now a different machine.
    pub machine_id: Option<String>,
}

impl HostTask for K3sJoin {
    fn describe(&self) -> Description {
        let Self { name, agent, .. } = self;
        Description::new(format!(
            "Enable and start {} as {name}, with a token that expires after ten minutes",
            agent.unit
        ))
        .with_diff([
            DiffLine::added(format!("the token, in {K3S_TOKEN_FILE}")),
            DiffLine::added(format!("CA sha256:{}", self.ca_hash)),
            DiffLine::removed(format!("any Secret kube-system/{}", self.password_secret())),
        ])
    }

    // In a rename, a later step may still edit the host's files under its old name.
    fn simulate(&self, _: &str, snapshot: &mut Snapshot) -> Result<()> {
        join_as(snapshot, &self.name, &self.name, &self.version)
    }

    fn executor<'a>(&'a self, node: &'a str) -> Box<dyn Executor + 'a> {
        Box::new(Joiner {
            node,
            join: self,
            stage: Stage::Start,
        })
    }

    fn rights(&self) -> Vec<Right> {
        let mut rights = Right::to(&["create", "delete"], ApiPath::all(SECRET, "kube-system"));
        rights.extend(Right::to(&["get"], ApiPath::all(NODE, NO_NAMESPACE)));
        rights
    }

    fn has_valid_fields(&self) -> bool {
        is_dns_subdomain(&self.name) && self.agent.is_valid()
    }
}

impl K3sJoin {
    /// The Secret with the hash of a host's password. A server refuses any other host that name.
    fn password_secret(&self) -> String {
        format!("{}.node-password.k3s", self.name)
    }
}

/// What the executor last asked for. After a kill or a failure, it starts over with a new token.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Start,
    StartedAgent,
    RevokedToken,
}

struct Joiner<'a> {
    /// The host. In a rename this is the old name, and `join.name` is the new one.
    node: &'a str,
    join: &'a K3sJoin,
    stage: Stage,
}

fn secret_path(name: &str) -> ApiPath {
    ApiPath::of(&SECRET.named("kube-system", name))
}

fn deletion(at: ApiPath) -> Operation {
    Operation::Delete { at, uid: None }
}

impl Joiner<'_> {
    fn has_joined(&self, observed: &Snapshot) -> Result<bool> {
        let Some(object) = observed.get(&NODE.named(NO_NAMESPACE, &self.join.name)) else {
            return Ok(false);
        };
        let node: Node = object.view()?;
        let has_certificate = !existing_paths(observed, self.node)?.is_empty();
        Ok(has_certificate && node.has_had_kubelet() && !node.is_silent())
    }
}

impl Executor for Joiner<'_> {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        vec![
            query_existing_paths(self.node, &[&self.join.agent.kubelet_certificate()]),
            Query::get(&NODE.named(NO_NAMESPACE, &self.join.name)),
        ]
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        let Self { node, join, .. } = *self;
        let unit = &join.agent.unit;
        let token = derive_token(context)?;
        let token_secret = secret_path(&format!("bootstrap-token-{}", token.id()));
        // Start over unless all that the last decision asked for has succeeded.
        if context.state != StepState::Applied {
            self.stage = Stage::Start;
        }
        if self.stage == Stage::RevokedToken {
            return Ok(Decision::Done);
        }
        if self.has_joined(observed)? {
            self.stage = Stage::RevokedToken;
            return Ok(Decision::act(vec![deletion(token_secret)]));
        }
        if self.stage == Stage::StartedAgent {
            return Ok(Decision::Poll(format!(
                "the agent has not joined yet; if that lasts, read the log of {unit} on {node}"
            )));
        }

        self.stage = Stage::StartedAgent;
        let full_token = format!("K10{}::{}\n", join.ca_hash, token.expose());
        let write_token = ["sh", "-c", WRITE_SECRET_FILE, "write-token", K3S_TOKEN_FILE];
        Ok(Decision::act(vec![
            deletion(token_secret.clone()),
            deletion(secret_path(&join.password_secret())),
            Operation::CreateBootstrapToken {
                at: token_secret,
                token,
                seconds: TOKEN_LIFETIME_SECONDS,
            },
            Operation::run_with_input(node, &write_token, full_token),
            // This also makes systemd read the unit's files again.
            Operation::run(node, &["systemctl", "enable", unit]),
            Operation::run(node, &["systemctl", "restart", unit, "--no-block"]),
        ]))
    }
}
