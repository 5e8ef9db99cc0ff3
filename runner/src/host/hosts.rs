//! Hands out a shell for a Node's host, after checking that the right machine has answered.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;
use kuberefit::__runner::{Machine, Read, SnapshotBuilder, access_for_node};
use kuberefit::Targets;

use super::custom::Transport;
use super::shell::{Route, Shell};
use super::ssh_pool::SshPool;
use crate::error::{AttemptError, Error};

/// How many hosts are contacted at once. sshd starts to drop logins when ten are pending, which
/// matters on a shared jump host.
pub(crate) const MAX_CONCURRENT_HOSTS: usize = 8;

pub(crate) struct Hosts {
    targets: Targets,
    /// The folder from which relative paths in the targets start.
    base_dir: PathBuf,
    /// If it is set, it replaces the `nodes` of the targets.
    transport: Option<Arc<dyn Transport>>,
    ssh_pool: SshPool,
    /// The machine ID and address that each Node's host must have, by the Node's name.
    pub machines: BTreeMap<String, Machine>,
    /// Each host that has been verified, at the address by which it answered.
    verified: Mutex<BTreeMap<String, Machine>>,
}

impl Hosts {
    pub(crate) fn new(
        targets: Targets,
        base_dir: PathBuf,
        transport: Option<Arc<dyn Transport>>,
        ssh_pool: SshPool,
    ) -> Self {
        Self {
            targets,
            base_dir,
            transport,
            ssh_pool,
            machines: BTreeMap::new(),
            verified: Mutex::default(),
        }
    }

    /// Returns a shell on a Node's host. The first call for each Node checks that the machine
    /// which answers has the Node's machine ID and address, and that commands run as root.
    pub(crate) async fn shell(&self, node: &str) -> Result<Shell, AttemptError> {
        let Some(machine) = self.machines.get(node) else {
            let message = format!("the cluster has no Node {node}; capture and plan again");
            return Err(Error::new("plan-stale", message).into());
        };
        if let Some(verified) = self.verified().get(node) {
            return Ok(self.unverified_shell(node, verified)?);
        }
        let mut failure = AttemptError::transient(format!("{node} has no address"));
        for candidate in machine.at_each_address() {
            match self.verify(node, &candidate).await {
                Ok(shell) => {
                    self.verified().insert(node.to_owned(), candidate);
                    return Ok(shell);
                }
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    async fn verify(&self, node: &str, machine: &Machine) -> Result<Shell, AttemptError> {
        let shell = self.unverified_shell(node, machine)?;
        let mut host_facts = SnapshotBuilder::default();
        read_into(&mut host_facts, &shell, &Machine::reads()).await?;
        machine.verify(node, host_facts.snapshot())?;
        Ok(shell)
    }

    /// Like [`shell`](Self::shell), but also accepts a host that has no Node because it has yet to
    /// join. The planner then checks that such a host does not belong to another Node.
    pub(crate) async fn shell_for_capture(&self, node: &str) -> Result<Shell, AttemptError> {
        if self.machines.contains_key(node) {
            return self.shell(node).await;
        }
        Ok(self.unverified_shell(node, &Machine::unknown())?)
    }

    fn unverified_shell(&self, node: &str, machine: &Machine) -> Result<Shell, Error> {
        if let Some(transport) = &self.transport {
            let route = Route::Custom(Arc::clone(transport), machine.address());
            return Ok(Shell::by_route(node, route));
        }
        let access = access_for_node(&self.targets, node, machine)?;
        Ok(Shell::new(node, &access, &self.base_dir, &self.ssh_pool))
    }

    fn verified(&self) -> MutexGuard<'_, BTreeMap<String, Machine>> {
        self.verified
            .lock()
            .expect("nothing panics while the lock is held")
    }
}

/// Performs reads that must all succeed, and adds their results to a snapshot.
pub(crate) async fn read_into(
    builder: &mut SnapshotBuilder,
    shell: &Shell,
    reads: &[Read],
) -> Result<(), AttemptError> {
    let outcomes = shell.read(reads).await?;
    for (read, outcome) in reads.iter().zip(outcomes) {
        let content = outcome.map_err(|reason| shell.read_error(read, &reason))?;
        add_to_snapshot(builder, &shell.node, read, content)?;
    }
    Ok(())
}

/// Adds the result of one read to a snapshot. `None` records that a file does not exist.
pub(crate) fn add_to_snapshot(
    builder: &mut SnapshotBuilder,
    node: &str,
    read: &Read,
    content: Option<Bytes>,
) -> Result<(), kuberefit::Error> {
    match read {
        Read::File(path) => builder.file(node, path, content),
        Read::Output { name, .. } => builder.output(node, name, content.unwrap_or_default()),
    }
}
