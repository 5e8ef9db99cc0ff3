//! Takes a host out of the cluster, renames it, and joins it.
//!
//! A command outlives a killed run, and a look at its host waits for it. So what is seen is always its outcome.

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::attempt::{Verdict, conflict};
use super::request::{Location, Operation, Query, Read, words};
use super::schedule::Settings;
use crate::error::{Error, Result};
use crate::join::{Configuration, Token};
use crate::plan::{HOSTNAME, Join, Step, Task};
use crate::snapshot::views::{self, CONFIG_MAP, NODE, Node, SECRET};
use crate::snapshot::{Snapshot, node_file, node_output};
use crate::text;

const KUBELET_CONF: &str = "/etc/kubernetes/kubelet.conf";
const CERTIFICATE: &str = "/var/lib/kubelet/pki/kubelet-client-current.pem";
/// What a join writes, and a reset removes last.
const TRACES: [&str; 4] = [
    KUBELET_CONF,
    CERTIFICATE,
    "/etc/kubernetes/bootstrap-kubelet.conf",
    "/etc/kubernetes/pki/ca.crt",
];
/// The checks that a member fails only because it has yet to be reset.
const MEMBERS_FAULTS: [&str; 4] = [
    "FileAvailable--etc-kubernetes-kubelet.conf",
    "FileAvailable--etc-kubernetes-bootstrap-kubelet.conf",
    "FileAvailable--etc-kubernetes-pki-ca.crt",
    "Port-10250",
];
const TOKEN_SECONDS: u32 = 600;
pub(super) const MICROK8S: &str = "/snap/bin/microk8s";
const WORKER_LOCK: &str = "/var/snap/microk8s/current/var/lock/clustered.lock";
const DQLITE_MEMBERS: &str = "/var/snap/microk8s/current/var/kubernetes/backend/cluster.yaml";
/// The names under which outputs are seen.
const PRESENT: &str = "present";
const NAME: &str = "name";
const INVITATION: &str = "invitation";

#[derive(Default, Clone, Copy, PartialEq)]
enum Stage {
    #[default]
    Start,
    Revoking,
    Issuing,
    Running,
}

/// How far a join has come in this process. After a kill, it starts over with a new token.
#[derive(Default)]
pub(super) struct Membership(Stage);

/// What is known beside the observation.
pub(super) struct Context<'c> {
    pub step: &'c Step,
    pub node: &'c str,
    pub journal: &'c str,
    pub settings: &'c Settings,
    /// Whether this run or an earlier one has begun the step.
    pub has_started: bool,
    /// Whether the changes that were last asked for were all made.
    pub is_through: bool,
}

fn present(node: &str, paths: &[&str]) -> Query {
    let script = [
        "sh",
        "-c",
        r#"for path; do [ ! -e "$path" ] || echo "$path"; done"#,
        "sh",
    ];
    Query::output(node, PRESENT, &[&script, paths].concat())
}

pub(super) fn file(node: &str, path: &str) -> Query {
    Query::Host {
        node: node.into(),
        read: Read::File(path.into()),
    }
}

fn printed(seen: &Snapshot, path: &str) -> String {
    String::from_utf8_lossy(seen.file(path).unwrap_or_default())
        .trim()
        .to_owned()
}

fn link_path(link: &str) -> String {
    format!("/sys/class/net/{link}")
}

pub(super) fn run(node: &str, command: &[&str], input: String) -> Operation {
    Operation::Run {
        node: node.into(),
        command: words(command),
        input,
    }
}

fn reset(node: &str, cri_socket: Option<&String>) -> Operation {
    let socket = cri_socket.map(|socket| format!("--cri-socket={socket}"));
    run(
        node,
        &["kubeadm", "reset", "--force"]
            .into_iter()
            .chain(socket.as_deref())
            .collect::<Vec<_>>(),
        String::new(),
    )
}

impl Membership {
    pub(super) fn queries(&self, node: &str, task: &Task) -> Vec<Query> {
        let microk8s = || vec![file(node, WORKER_LOCK), file(node, DQLITE_MEMBERS)];
        match task {
            Task::TryJoin { join, .. } | Task::Join { join } => {
                let info = CONFIG_MAP.named("kube-public", "cluster-info");
                vec![
                    present(node, &TRACES),
                    Query::get(&info),
                    Query::get(&NODE.named("", &join.name)),
                ]
            }
            Task::Reset { .. } => vec![present(node, &TRACES)],
            Task::Clear { paths, links } => {
                let all: Vec<String> = paths
                    .iter()
                    .cloned()
                    .chain(links.iter().map(|link| link_path(link)))
                    .collect();
                vec![present(
                    node,
                    &all.iter().map(String::as_str).collect::<Vec<_>>(),
                )]
            }
            Task::SetHostname { .. } => vec![
                file(node, HOSTNAME),
                Query::output(node, NAME, &["uname", "-n"]),
            ],
            Task::Microk8sRemoveNode { name } => {
                vec![present(node, &[]), Query::get(&NODE.named("", name))]
            }
            Task::Microk8sJoin { via, .. } if self.0 == Stage::Issuing => {
                let command = [
                    MICROK8S,
                    "add-node",
                    "--token-ttl",
                    &TOKEN_SECONDS.to_string(),
                    "--format",
                    "token-check",
                ];
                [microk8s(), vec![Query::output(via, INVITATION, &command)]].concat()
            }
            Task::Microk8sLeave | Task::Microk8sJoin { .. } => microk8s(),
        }
    }

    pub(super) fn decide(
        &mut self,
        task: &Task,
        seen: &Snapshot,
        context: &Context<'_>,
    ) -> Result<Verdict> {
        let node = context.node;
        let listing = printed(seen, &node_output(node, PRESENT));
        let is_present = |path: &str| listing.lines().any(|line| line == path);
        let is_clustered = seen.file(&node_file(node, WORKER_LOCK)).is_some()
            || printed(seen, &node_file(node, DQLITE_MEMBERS))
                .matches("Address:")
                .count()
                > 1;
        let plain = |command: &[&str]| run(node, command, String::new());
        let (is_done, ops) = match task {
            Task::TryJoin { join, is_member } => {
                return self.join(join, Some(*is_member), seen, context);
            }
            Task::Join { join } => return self.join(join, None, seen, context),
            // It also stops containers, of which no file tells.
            Task::Reset { cri_socket } => (
                context.has_started && listing.is_empty(),
                vec![reset(node, cri_socket.as_ref())],
            ),
            Task::Clear { paths, links } => {
                let paths = paths
                    .iter()
                    .filter(|path| is_present(path))
                    .map(|path| plain(&["rm", "-rf", "--one-file-system", path]));
                let links = links.iter().filter(|link| is_present(&link_path(link)));
                (
                    listing.is_empty(),
                    paths
                        .chain(links.map(|link| plain(&["ip", "link", "delete", "dev", link])))
                        .collect(),
                )
            }
            Task::SetHostname { name } => {
                let is_named = [node_file(node, HOSTNAME), node_output(node, NAME)]
                    .iter()
                    .all(|path| printed(seen, path) == *name);
                (
                    is_named,
                    vec![plain(&["hostnamectl", "set-hostname", name])],
                )
            }
            Task::Microk8sLeave => (!is_clustered, vec![plain(&[MICROK8S, "leave"])]),
            Task::Microk8sRemoveNode { name } => (
                seen.get(&NODE.named("", name)).is_none(),
                vec![plain(&[MICROK8S, "remove-node", name])],
            ),
            Task::Microk8sJoin { .. }
                if !is_clustered && !context.is_through && self.0 != Stage::Issuing =>
            {
                self.0 = Stage::Issuing;
                return Ok(Verdict::Again);
            }
            Task::Microk8sJoin {
                via,
                address,
                as_worker,
                ..
            } => {
                self.0 = Stage::Running;
                let invitation = printed(seen, &node_output(via, INVITATION));
                let url = format!(
                    "{}/{}\n",
                    std::net::SocketAddr::new(*address, 25000),
                    invitation.lines().last().unwrap_or_default()
                );
                let script = format!(
                    "read -r url && exec {MICROK8S} join \"$url\" {}",
                    if *as_worker { "--worker" } else { "" }
                );
                (
                    is_clustered,
                    vec![run(node, &["sh", "-c", script.trim_end()], url)],
                )
            }
        };
        match (is_done, context.is_through) {
            (true, _) => Ok(Verdict::Done(None)),
            (_, true) => Err(in_vain(context)),
            _ => Ok(Verdict::Act(ops, None)),
        }
    }

    /// `trial` is given for the checks alone, and says whether the host is still a member.
    fn join(
        &mut self,
        join: &Join,
        trial: Option<bool>,
        seen: &Snapshot,
        context: &Context<'_>,
    ) -> Result<Verdict> {
        let (node, token) = (context.node, token(context)?);
        let listing = printed(seen, &node_output(node, PRESENT));
        let has = |path: &str| trial.is_none() && listing.lines().any(|line| line == path);
        let own = seen
            .all(NODE)
            .next()
            .map(|node| node.view::<Node>())
            .transpose()?
            .unwrap_or_default();
        // A kubelet writes its kubeconfig before it has a certificate, which it may never get.
        let has_joined = has(KUBELET_CONF)
            && (has(CERTIFICATE) || !own.status.node_info.kubelet_version.is_empty());
        let info = seen
            .all(CONFIG_MAP)
            .next()
            .map(|info| info.read::<Value>())
            .transpose()?
            .unwrap_or_default();
        let is_signed = info["data"][format!("jws-kubeconfig-{}", token.id())].is_string();
        let secret =
            Location::of(&SECRET.named("kube-system", &format!("bootstrap-token-{}", token.id())));
        let revoke = Operation::Delete {
            at: secret.clone(),
            uid: None,
        };
        let (stage, ops) = match (self.0, context.is_through) {
            _ if has(KUBELET_CONF) && !context.has_started => {
                return Err(conflict(
                    context.step,
                    "a host that has been reset",
                    KUBELET_CONF,
                ));
            }
            (Stage::Start, _) | (_, false) => (Stage::Revoking, vec![revoke]),
            (Stage::Revoking, _) if has_joined => return Ok(Verdict::Done(None)),
            (Stage::Running, _) => return Ok(Verdict::Done(None)),
            // kubeadm would take an earlier token's signature for a forgery.
            (Stage::Revoking, _) if is_signed => {
                return Ok(Verdict::Wait(
                    "cluster-info still bears an earlier token's signature".into(),
                ));
            }
            (Stage::Revoking, _) => (
                Stage::Issuing,
                vec![Operation::Issue {
                    at: secret,
                    token,
                    seconds: TOKEN_SECONDS,
                }],
            ),
            (Stage::Issuing, _) if !is_signed => {
                return Ok(Verdict::Wait(
                    "the controller manager has yet to sign cluster-info for the token".into(),
                ));
            }
            (Stage::Issuing, _) => {
                let phase = trial.map_or(&[][..], |_| &["phase", "preflight"]);
                let command = [&["kubeadm", "join"], phase, &["--config", "/dev/stdin"]].concat();
                // A join that failed leaves files that the next one refuses.
                let tidy = (trial.is_none() && !listing.is_empty())
                    .then(|| reset(node, join.cri_socket.as_ref()));
                let act = run(
                    node,
                    &command,
                    configuration(join, token, trial == Some(true))?,
                );
                (
                    Stage::Running,
                    tidy.into_iter().chain([act, revoke]).collect(),
                )
            }
        };
        self.0 = stage;
        Ok(Verdict::Act(ops, None))
    }
}

pub(super) fn in_vain(context: &Context<'_>) -> Error {
    let message = format!(
        "step {} ran its command on {}, but the host does not show it; look there, then resume or skip the step",
        context.step.id, context.node
    );
    Error::new("reverted", message)
}

/// Its id is the same in every run of a journal, so a resume can revoke what a killed run left. Its secret is the process's.
fn token(context: &Context<'_>) -> Result<Token> {
    let own = format!("{} {}", context.journal, context.step.id);
    let drawn = Token::from_entropy(
        &Sha256::new_with_prefix(context.settings.entropy.0)
            .chain_update(&own)
            .finalize()
            .into(),
    );
    drawn
        .expose()
        .replacen(drawn.id(), &text::sha256(own.as_bytes())[..6], 1)
        .parse()
}

fn configuration(join: &Join, token: Token, is_member: bool) -> Result<String> {
    let mut configuration = Configuration::new(&*join.endpoint, token, join.ca_hashes.clone());
    configuration.node_name = Some(join.name.clone());
    configuration.cri_socket.clone_from(&join.cri_socket);
    configuration.taints = Some(join.taints.clone());
    configuration.kubelet_args.clone_from(&join.kubelet_args);
    configuration.ignore_preflight_errors = if is_member {
        words(&MEMBERS_FAULTS)
    } else {
        Vec::new()
    };
    configuration.expose_yaml(views::minor(&join.version).unwrap_or_default())
}
