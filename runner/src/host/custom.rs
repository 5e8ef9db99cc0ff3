//! The trait by which a program reaches the hosts in its own way, such as through a privileged pod.

use std::io;
use std::net::IpAddr;

use crate::BoxFuture;

/// A way to run a shell script as root on a node's host, in place of ssh.
///
/// A run still checks that the machine which answers is the Node's.
pub trait Transport: Send + Sync {
    /// Runs `sh -s` as root on the host, with the script as its standard input.
    ///
    /// The script may have a bootstrap token, so it must not be logged or passed as an argument. An error
    /// counts as a lost connection, and the script may be sent again.
    fn run<'a>(&'a self, request: ScriptRequest<'a>) -> BoxFuture<'a, io::Result<ScriptOutput>>;
}

/// A script, and the host to run it on.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct ScriptRequest<'a> {
    /// The name that the host's Node had when the plan was made.
    pub node: &'a str,
    /// That Node's address. A host that has yet to join may have none.
    pub address: Option<IpAddr>,
    /// The script.
    pub script: &'a str,
}

/// What a script has printed. Its exit status does not matter.
#[derive(Clone)]
pub struct ScriptOutput {
    pub(super) stdout: Vec<u8>,
    pub(super) stderr: Vec<u8>,
}

impl ScriptOutput {
    /// Takes all of the standard output and the standard error.
    pub fn new(stdout: Vec<u8>, stderr: Vec<u8>) -> Self {
        Self { stdout, stderr }
    }
}
