//! Deletes a pod network's files, folders and interfaces from a host, such as a bridge that still
//! has its old address. Any that do not exist are skipped.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::inspection::{existing_paths, query_existing_paths};
use super::simulation::{remove_files, remove_ip_entries};
use crate::action::host::{HostTask, OnHost};
use crate::action::kind::is_plain_path;
use crate::action::{
    Context, Decision, Description, DiffLine, Executor, Operation, Query, Settings,
};
use crate::error::Result;
use crate::labels::is_dns_subdomain;
use crate::snapshot::{ADDRESSES, IPV6_ROUTES, ROUTES, Snapshot};

pub(crate) const FLANNEL_SUBNET_FILE: &str = "/run/flannel/subnet.env";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct RemoveFromHost {
    pub paths: Vec<String>,
    #[serde(rename = "links")]
    pub interfaces: Vec<String>,
}

/// The path that exists for as long as an interface does.
fn sysfs_path(interface: &str) -> String {
    format!("/sys/class/net/{interface}")
}

impl HostTask for RemoveFromHost {
    fn describe(&self) -> Description {
        let interfaces = self
            .interfaces
            .iter()
            .map(|interface| format!("the interface {interface}"));
        let title = if self.interfaces.is_empty() {
            "Delete these files of the pod network, if they exist"
        } else {
            "Delete these files and interfaces of the pod network, if they exist"
        };
        Description::new(title)
            .with_diff(self.paths.iter().map(DiffLine::removed))
            .with_diff(interfaces.map(DiffLine::removed))
    }

    fn simulate(&self, node: &str, snapshot: &mut Snapshot) -> Result<()> {
        let is_removed = |name: &Value| self.interfaces.iter().any(|interface| name == interface);
        remove_ip_entries(snapshot, node, ADDRESSES, |entry| {
            is_removed(&entry["ifname"])
        });
        for listing in [ROUTES, IPV6_ROUTES] {
            remove_ip_entries(snapshot, node, listing, |entry| is_removed(&entry["dev"]));
        }
        remove_files(snapshot, node, |file| {
            self.paths
                .iter()
                .any(|path| format!("{file}/").starts_with(&format!("{path}/")))
        });
        Ok(())
    }

    fn executor<'a>(&'a self, node: &'a str) -> Box<dyn Executor + 'a> {
        Box::new(OnHost { task: self, node })
    }

    // A path must be at least four levels deep, so that an edited plan cannot remove `/var/lib`.
    // The one exception is Flannel's subnet file.
    fn has_valid_fields(&self) -> bool {
        let is_safe = |path: &String| {
            path == FLANNEL_SUBNET_FILE || (path.matches('/').count() > 3 && is_plain_path(path))
        };
        let is_valid_name = |interface: &String| is_dns_subdomain(&interface.replace('_', "-"));
        self.paths.iter().all(is_safe) && self.interfaces.iter().all(is_valid_name)
    }
}

impl Executor for OnHost<'_, RemoveFromHost> {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        let mut paths = self.task.paths.clone();
        paths.extend(
            self.task
                .interfaces
                .iter()
                .map(|interface| sysfs_path(interface)),
        );
        let paths: Vec<&str> = paths.iter().map(String::as_str).collect();
        vec![query_existing_paths(self.node, &paths)]
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        let existing = existing_paths(observed, self.node)?;
        let mut commands = Vec::new();
        for path in &self.task.paths {
            if existing.contains(path) {
                commands.push(Operation::run(
                    self.node,
                    &["rm", "-rf", "--one-file-system", path],
                ));
            }
        }
        for interface in &self.task.interfaces {
            if existing.contains(&sysfs_path(interface)) {
                commands.push(Operation::run(
                    self.node,
                    &["ip", "link", "delete", "dev", interface],
                ));
            }
        }
        context.run_once_or_fail(commands)
    }
}
