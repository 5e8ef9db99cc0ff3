//! The nodes' hosts. None is used before it has shown that it is its Node's machine.

mod shell;
#[cfg(all(test, target_os = "linux"))]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use bytes::Bytes;
use kuberefit::__runner::{Machine, Read, SnapshotBuilder, route};
pub(crate) use shell::{Found, Shell};

use crate::cluster::Cluster;
use crate::error::{Error, Fault};

/// How many hosts are spoken to at once. sshd starts to drop logins at ten, as on a shared jump host.
pub(crate) const AT_ONCE: usize = 8;

pub(crate) struct Hosts<'c> {
    cluster: &'c Cluster,
    pub machines: BTreeMap<String, Machine>,
    verified: Mutex<BTreeSet<String>>,
}

impl<'c> Hosts<'c> {
    pub(crate) fn new(cluster: &'c Cluster) -> Self {
        Self {
            cluster,
            machines: BTreeMap::new(),
            verified: Mutex::default(),
        }
    }

    /// For a capture, which may be of a host that is to join. The plan then sees that it is no other Node's.
    pub(crate) async fn shell_to_read(&self, node: &str) -> Result<Shell, Fault> {
        match self.machines.contains_key(node) {
            true => self.shell(node).await,
            false => Ok(Shell::new(
                node,
                &route(&self.cluster.targets, node, &Machine::unknown())?,
                &self.cluster.base,
            )),
        }
    }

    pub(crate) async fn shell(&self, node: &str) -> Result<Shell, Fault> {
        let gone = || {
            Error::access(
                "plan-stale",
                format!("the cluster has no Node {node}; capture and plan again"),
            )
        };
        let machine = self.machines.get(node).ok_or_else(gone)?;
        let shell = Shell::new(
            node,
            &route(&self.cluster.targets, node, machine)?,
            &self.cluster.base,
        );
        let verified = || {
            self.verified
                .lock()
                .expect("nothing panics while it is held")
        };
        if !verified().contains(node) {
            let mut seen = SnapshotBuilder::default();
            read_all(&shell, node, &Machine::reads(), &mut seen).await?;
            machine.verify(node, seen.snapshot())?;
            verified().insert(node.to_owned());
        }
        Ok(shell)
    }
}

pub(crate) fn name(read: &Read) -> &str {
    match read {
        Read::File(name) | Read::Output { name, .. } => name,
    }
}

pub(crate) fn keep(
    seen: &mut SnapshotBuilder,
    node: &str,
    read: &Read,
    found: Option<Bytes>,
) -> Result<(), kuberefit::Error> {
    match read {
        Read::File(path) => seen.file(node, path, found),
        Read::Output { name, .. } => seen.output(node, name, found.unwrap_or_default()),
    }
}

/// Reads that must all succeed.
pub(crate) async fn read_all(
    shell: &Shell,
    node: &str,
    reads: &[Read],
    seen: &mut SnapshotBuilder,
) -> Result<(), Fault> {
    for (read, found) in reads.iter().zip(shell.read(reads).await?) {
        let found = found.map_err(|complaint| match read {
            Read::File(path) => shell.failed(&format!("read {path}"), &complaint),
            Read::Output { command, .. } => {
                shell.failed(&format!("run `{}`", command.join(" ")), &complaint)
            }
        })?;
        keep(seen, node, read, found)?;
    }
    Ok(())
}
