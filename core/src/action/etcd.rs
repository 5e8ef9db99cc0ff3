//! Runs etcdctl on a control plane, for the actions that read or change etcd.

use serde::{Deserialize, Serialize};

use crate::action::kind::is_plain_path;
use crate::action::{Operation, Query};
use crate::snapshot::ETCD_STATUS;

/// Defines the shell function `find_etcdctl DATA_FOLDER`, which sets `$etcdctl` or fails.
///
/// A host seldom has etcdctl, so the scripts run the one in etcd's own container. Any pod can name
/// a process etcd, and such a pod's programs must not run as root on the host. So the process must
/// also belong to root, and have the host's own database file open.
pub(super) const FIND_ETCDCTL: &str = r#"find_etcdctl() {
  for process in /proc/[0-9]*; do
    { read -r name <"$process/comm"; } 2>/dev/null && [ "$name" = etcd ] && [ -O "$process" ] || continue
    for open in "$process"/fd/*; do
      [ "$open" -ef "$1/member/snap/db" ] && etcdctl=$process/root/usr/local/bin/etcdctl && return
    done
  done
  return 1
}"#;

/// Prints the members and their health, or nothing if etcd does not answer. Its arguments are
/// etcd's data folder and the flags of etcdctl.
const STATUS_SCRIPT: &str = r#"find_etcdctl "$1" || exit 0; shift
set -- "$@" --write-out=json --command-timeout=3s
"$etcdctl" "$@" member list && "$etcdctl" "$@" endpoint health --cluster || true"#;

/// Its arguments are etcd's data folder and the arguments of etcdctl.
const RUN_SCRIPT: &str = r#"find_etcdctl "$1" || { echo "no etcd runs as root with $1" >&2; exit 1; }
shift; "$etcdctl" "$@""#;

/// How the API server connects to etcd.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct EtcdClient {
    pub endpoint: String,
    pub ca_file: String,
    pub certificate_file: String,
    pub key_file: String,
}

impl EtcdClient {
    pub(crate) fn etcdctl_flags(&self) -> [String; 4] {
        [
            format!("--endpoints={}", self.endpoint),
            format!("--cacert={}", self.ca_file),
            format!("--cert={}", self.certificate_file),
            format!("--key={}", self.key_file),
        ]
    }
}

/// The member of etcd that runs on a control plane, and through which a step reaches all members.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct LocalEtcd {
    pub data_folder: String,
    pub client: EtcdClient,
}

impl LocalEtcd {
    fn command(&self, name: &str, script: &str) -> Vec<String> {
        let script = format!("{FIND_ETCDCTL}\n{script}");
        let words = ["sh", "-c", &script, name, &self.data_folder];
        let mut command = Vec::from(words.map(String::from));
        command.extend(self.client.etcdctl_flags());
        command
    }

    /// The command whose output a snapshot keeps as [`ETCD_STATUS`].
    pub(crate) fn status_command(&self) -> Vec<String> {
        self.command("etcd-status", STATUS_SCRIPT)
    }

    pub(super) fn query_status(&self, node: &str) -> Query {
        let command = self.status_command();
        let words = Vec::from_iter(command.iter().map(String::as_str));
        Query::output(node, ETCD_STATUS, &words)
    }

    pub(super) fn etcdctl(&self, node: &str, arguments: &[&str]) -> Operation {
        let command = self.command("etcdctl", RUN_SCRIPT);
        let mut words = Vec::from_iter(command.iter().map(String::as_str));
        words.extend(arguments);
        Operation::run(node, &words)
    }

    /// The line with which a step shows a reviewer how it reaches etcd.
    pub(super) fn describe(&self) -> String {
        let flags = self.client.etcdctl_flags().join(" ");
        format!(
            "with the etcdctl of the etcd that has {}, and {flags}",
            self.data_folder
        )
    }

    pub(super) fn is_valid(&self) -> bool {
        is_plain_path(&self.data_folder)
    }
}

/// The reason to wait while a host's etcd gives no list of members.
pub(super) fn no_answer(node: &str) -> String {
    format!("etcd does not answer on {node}; it may be starting, or lack a quorum")
}
