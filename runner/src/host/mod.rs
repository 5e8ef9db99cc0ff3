//! Reads and changes the hosts of a cluster's Nodes.

mod custom;
mod hosts;
mod script;
mod shell;
mod ssh_pool;
#[cfg(all(test, target_os = "linux"))]
pub(crate) mod tests;
mod transport;

pub use custom::{ScriptOutput, ScriptRequest, Transport};
pub(crate) use hosts::{Hosts, MAX_CONCURRENT_HOSTS, add_to_snapshot, read_into};
pub(crate) use shell::ReadOutcome;
pub(crate) use ssh_pool::SshPool;
