//! An input that a snapshot lacks, and the command that collects it.

use serde::Serialize;

use super::layout::{ADDRESSES, ROUTES, node_output};
use super::reference::Kind;
use crate::hostfile::firewall::Backend;
use crate::text::{self, shell_word};

/// An input that a plan needs and the snapshot does not have.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(
    tag = "type",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
#[non_exhaustive]
pub enum Need {
    /// Every object of a kind, from all namespaces.
    #[non_exhaustive]
    Objects {
        /// The resource's name for `kubectl get`, such as `daemonsets.apps`.
        resource: String,
    },
    /// Every object of a kind in one namespace of the management plane. That is the API server of a
    /// service that manages the cluster, such as Platform9.
    #[non_exhaustive]
    Management {
        /// The resource's name for `kubectl get`.
        resource: String,
        /// The group and version.
        api_version: String,
        /// The namespace.
        namespace: String,
    },
    /// Some files of a node. The node need not have all of them.
    #[non_exhaustive]
    Files {
        /// The Node's name.
        node: String,
        /// The files' absolute paths on the node.
        paths: Vec<String>,
    },
    /// What a command prints on a node.
    #[non_exhaustive]
    Output {
        /// The Node's name.
        node: String,
        /// The file's name in the node's folder.
        file: String,
        /// The program and its arguments, to run as root.
        command: Vec<String>,
    },
}

impl Need {
    pub(crate) fn objects(kind: Kind) -> Self {
        Self::Objects {
            resource: kind.resource(),
        }
    }

    pub(crate) fn management(kind: Kind, namespace: &str) -> Self {
        Self::Management {
            resource: kind.resource(),
            api_version: kind.api_version.into(),
            namespace: namespace.into(),
        }
    }

    pub(crate) fn output(node: &str, file: &str, command: &[&str]) -> Self {
        Self::Output {
            node: node.into(),
            file: file.into(),
            command: command.iter().map(|&word| word.into()).collect(),
        }
    }

    pub(crate) fn firewall(node: &str, backend: Backend) -> Self {
        let program = format!("{backend}-save");
        Self::output(node, &program, &[&program])
    }

    pub(crate) fn routes(node: &str) -> Self {
        Self::output(node, ROUTES, &["ip", "-j", "route"])
    }

    pub(crate) fn addresses(node: &str) -> Self {
        Self::output(node, ADDRESSES, &["ip", "-j", "addr"])
    }

    /// Names the missing input in a few words.
    pub(crate) fn name(&self) -> String {
        match self {
            Self::Objects { resource } => resource.clone(),
            Self::Management { resource, .. } => format!("{resource} of the management plane"),
            Self::Files { node, paths } => {
                let names = paths.iter().filter_map(|path| path.rsplit('/').next());
                format!("{} of {node}", text::shortened_list(names))
            }
            Self::Output { node, file, .. } => format!("{file} of {node}"),
        }
    }

    /// A shell command that collects the input. Run it in the snapshot folder.
    pub fn command(&self) -> String {
        match self {
            Self::Objects { resource } => {
                let get = format!("kubectl get {} -A -o json", shell_word(resource));
                save_objects(&get, "cluster", resource)
            }
            Self::Management {
                resource,
                namespace,
                ..
            } => {
                let get = format!(
                    "kubectl --kubeconfig \"$MANAGEMENT_KUBECONFIG\" get {} -n {} -o json",
                    shell_word(resource),
                    shell_word(namespace)
                );
                save_objects(&get, "management", resource)
            }
            Self::Files { node, paths } => copy_files(node, paths),
            Self::Output {
                node,
                file,
                command,
            } => save_output(node, file, command),
        }
    }
}

fn save_objects(kubectl_get: &str, folder: &str, resource: &str) -> String {
    let file = shell_word(&format!("{folder}/{resource}.json"));
    // Remove the file if kubectl fails. When access is denied, kubectl still prints an empty List,
    // which would read as "there are none".
    format!("mkdir -p {folder} && {kubectl_get} > {file} || rm {file}")
}

fn copy_files(node: &str, paths: &[String]) -> String {
    let host = shell_word(node);
    let folder = shell_word(&node_output(node, "files"));
    let paths: Vec<String> = paths
        .iter()
        .map(|path| shell_word(path.trim_start_matches('/')))
        .collect();
    let tar_command = format!("sudo tar -ch --ignore-failed-read -C / {}", paths.join(" "));
    format!("mkdir -p {folder} && ssh -- {host} {tar_command} | tar -xf - -C {folder}")
}

fn save_output(node: &str, file: &str, command: &[String]) -> String {
    let host = shell_word(node);
    let folder = shell_word(&node_output(node, ""));
    let file = shell_word(&node_output(node, file));
    let words = Vec::from_iter(command.iter().map(|word| remote_word(word)));
    let command = words.join(" ");
    format!("mkdir -p {folder} && ssh -- {host} sudo {command} > {file}")
}

/// Quotes a word twice, because the remote shell splits the line again.
fn remote_word(word: &str) -> String {
    if !word.contains('\n') {
        return shell_word(&shell_word(word));
    }
    // A plan shows each command on one line, so printf puts a script's line breaks back.
    let escaped_lines = word.lines().map(|line| line.replace('\\', r"\\"));
    let escaped = Vec::from_iter(escaped_lines).join(r"\n");
    shell_word(&format!("\"$(printf %b {})\"", shell_word(&escaped)))
}
