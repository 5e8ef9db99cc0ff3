//! What a step can do to a host's name, and to its membership of the cluster.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::error::Result;
use crate::labels::is_domain;
use crate::snapshot::views::{NODE, Pod};
use crate::snapshot::{RESET_LIST, Snapshot, node_output};
use crate::taint::Taint;
use crate::text::listed;

pub(crate) const HOSTNAME: &str = "/etc/hostname";
pub(crate) const FLANNEL_SUBNET: &str = "/run/flannel/subnet.env";
/// How the paths start that `kubeadm reset` removes.
const RESET: [&str; 5] = [
    "/etc/kubernetes/manifests/",
    "/etc/kubernetes/pki/",
    "/etc/kubernetes/kubelet.conf",
    "/var/lib/kubelet/",
    "/var/lib/etcd/",
];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(
    tag = "type",
    rename_all = "camelCase",
    rename_all_fields = "camelCase",
    deny_unknown_fields
)]
pub(crate) enum Task {
    /// Run the checks of `kubeadm join`, which change nothing. `is_member` passes over what a reset will clear.
    TryJoin {
        join: Box<Join>,
        is_member: bool,
    },
    Reset {
        cri_socket: Option<String>,
    },
    /// Remove files, folders and network interfaces, where they are there.
    Clear {
        paths: Vec<String>,
        links: Vec<String>,
    },
    SetHostname {
        name: String,
    },
    /// With a token that is made for it, and revoked afterwards.
    Join {
        join: Box<Join>,
    },
    Microk8sLeave,
    Microk8sRemoveNode {
        name: String,
    },
    /// With a token from the node `via`, which has this address.
    Microk8sJoin {
        name: String,
        version: String,
        via: String,
        address: std::net::IpAddr,
        as_worker: bool,
    },
}

/// A JoinConfiguration, without its token.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Join {
    pub name: String,
    /// That of the host's kubeadm.
    pub version: String,
    pub endpoint: String,
    pub ca_hashes: Vec<String>,
    pub cri_socket: Option<String>,
    pub taints: Vec<Taint>,
    pub kubelet_args: Vec<(String, String)>,
    /// For a host that has no Node to be known by. It is only compared with that of a new plan.
    pub machine_id: Option<String>,
}

impl Task {
    /// Whether no name could be taken for an option, and no path leads elsewhere than it shows.
    pub(super) fn is_valid(&self) -> bool {
        let is_deep = |path: &String| {
            path == FLANNEL_SUBNET
                || (path.matches('/').count() > 3 && super::action::is_plain_path(path))
        };
        match self {
            Self::TryJoin { join, .. } | Self::Join { join } => is_domain(&join.name),
            Self::SetHostname { name } | Self::Microk8sRemoveNode { name } => is_domain(name),
            Self::Microk8sJoin { name, via, .. } => is_domain(name) && is_domain(via),
            Self::Clear { paths, links } => {
                paths.iter().all(is_deep)
                    && links.iter().all(|link| is_domain(&link.replace('_', "-")))
            }
            Self::Reset { .. } | Self::Microk8sLeave => true,
        }
    }

    /// A title, and lines of a diff.
    pub(super) fn describe(&self) -> (String, Vec<(char, String)>) {
        let title = match self {
            Self::TryJoin { join, .. } => {
                format!("Run the checks of `kubeadm join` against {}", join.endpoint)
            }
            Self::Reset { .. } => "Run `kubeadm reset`".into(),
            Self::Clear { .. } => "Remove these, where they are there".into(),
            Self::SetHostname { name } => format!("Set the hostname, and {HOSTNAME}, to {name}"),
            Self::Join { join } => format!(
                "Run `kubeadm join` as {}, with a token that lives ten minutes",
                join.name
            ),
            Self::Microk8sLeave => "Run `microk8s leave`".into(),
            Self::Microk8sRemoveNode { name } => format!("Run `microk8s remove-node {name}`"),
            Self::Microk8sJoin {
                via,
                address,
                as_worker,
                ..
            } => {
                let flag = if *as_worker { " --worker" } else { "" };
                format!(
                    "Run `microk8s join{flag}`, with a token from `microk8s add-node` on {via}, at {address}"
                )
            }
        };
        let diff = match self {
            Self::Clear { paths, links } => {
                let links = links.iter().map(|link| format!("the interface {link}"));
                paths
                    .iter()
                    .cloned()
                    .chain(links)
                    .map(|line| ('-', line))
                    .collect()
            }
            Self::Reset {
                cri_socket: Some(socket),
            } => vec![('@', format!("CRI socket {socket}"))],
            Self::Join { join } => {
                let lines = [
                    format!("endpoint {}", join.endpoint),
                    format!("CA {}", listed(&join.ca_hashes)),
                ]
                .into_iter();
                let lines = lines.chain(
                    join.cri_socket
                        .iter()
                        .map(|socket| format!("CRI socket {socket}")),
                );
                let lines = lines.chain(join.taints.iter().map(|taint| format!("taint {taint}")));
                let flags = join
                    .kubelet_args
                    .iter()
                    .map(|(name, value)| format!("kubelet --{name}={value}"));
                lines.chain(flags).map(|line| ('+', line)).collect()
            }
            _ => Vec::new(),
        };
        (title, diff)
    }

    pub(super) fn enact(&self, node: &str, snapshot: &mut Snapshot) -> Result<()> {
        match self {
            Self::TryJoin { .. } => {}
            Self::Reset { .. } => {
                remove_files(snapshot, node, |path| {
                    RESET.iter().any(|start| path.starts_with(start))
                });
                snapshot.set_file(node_output(node, RESET_LIST), String::new());
                remove_pods(snapshot, node, |_| true)?;
            }
            Self::Microk8sLeave => remove_pods(snapshot, node, |_| true)?,
            Self::Clear { paths, links } => {
                super::upkeep::drop_links(snapshot, node, links);
                remove_files(snapshot, node, |path| {
                    paths
                        .iter()
                        .any(|own| format!("{path}/").starts_with(&format!("{own}/")))
                });
            }
            Self::SetHostname { name } => {
                snapshot.write_node_file(node, HOSTNAME, Some(format!("{name}\n")))
            }
            Self::Microk8sRemoveNode { name } => snapshot.remove(&NODE.named("", name)),
            Self::Join { join } => joined(snapshot, node, &join.name, &join.version)?,
            Self::Microk8sJoin { name, version, .. } => joined(snapshot, node, name, version)?,
        }
        Ok(())
    }
}

fn remove_files(snapshot: &mut Snapshot, node: &str, goes: impl Fn(&str) -> bool) {
    let paths: Vec<String> = snapshot
        .files_of(node)
        .map(|(path, _)| path.to_owned())
        .filter(|path| goes(path))
        .collect();
    paths
        .iter()
        .for_each(|path| snapshot.write_node_file(node, path, None));
}

pub(super) fn remove_pods(
    snapshot: &mut Snapshot,
    node: &str,
    goes: impl Fn(&Pod) -> bool,
) -> Result<()> {
    let mut gone = Vec::new();
    for object in snapshot.pods_on(node) {
        gone.extend(goes(&object.read()?).then(|| object.id.clone()));
    }
    gone.iter().for_each(|id| snapshot.remove(id));
    Ok(())
}

fn joined(snapshot: &mut Snapshot, node: &str, name: &str, version: &str) -> Result<()> {
    let id = NODE.named("", name);
    if let Some(object) = snapshot.get(&id) {
        let mut value: Value = object.read()?;
        let status = json!({"nodeInfo": {"kubeletVersion": version}, "conditions": [{"type": "Ready", "status": "True"}]});
        json_patch::merge(&mut value, &json!({"status": status}));
        snapshot.put(&id, &value);
    }
    snapshot.rename_host(node, name);
    snapshot.mark_predicted(Some(
        "A join writes the kubelet's files and the Node's status, and DaemonSets start their pods there.",
    ));
    Ok(())
}
