//! Reads files, changes files and runs commands on one host.
//!
//! The log events name the node, and the path or command line. They must never include a file's
//! content, or a command's input or output. Tokens are passed to commands on standard input.

use std::ffi::OsString;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use bytes::Bytes;
use kuberefit::__runner::{Access, Read};
use tokio::time::{Instant, timeout};
use tracing::debug;

use super::custom::{ScriptOutput, ScriptRequest, Transport};
use super::script::{Call, CallResult, Mode, Script, summarize_errors};
use super::ssh_pool::SshPool;
use super::transport;
use crate::error::{AttemptError, Error};

const LOCK_PATH: &str = "/run/kuberefit.lock";
/// The exit status with which `node.sh` reports that a file does not exist.
const EXIT_FILE_ABSENT: u8 = 64;
/// The exit status with which `node.sh` reports that a file has changed since it was read.
const EXIT_FILE_CHANGED: u8 = 65;
/// One byte more than a snapshot accepts, so that a larger file is refused and not truncated.
const MAX_READ_BYTES: usize = (16 << 20) + 1;
const READ_TIMEOUT: Duration = Duration::from_secs(60);
const CHANGE_TIMEOUT: Duration = Duration::from_secs(600);
/// The length of the secret part of a bootstrap token.
const MIN_TOKEN_LENGTH: usize = 16;
/// What sudo says when no retry can help.
const SUDO_REFUSALS: [&str; 4] = [
    "a password is required",
    "you must have a tty",
    "is not in the sudoers file",
    "is not allowed to execute",
];

/// What a read returned, or why it failed. `Ok(None)` means that the file does not exist.
pub(crate) type ReadOutcome = Result<Option<Bytes>, String>;

/// The means of running scripts on one host.
pub(crate) struct Shell {
    pub(super) node: String,
    pub(super) route: Route,
    pub(super) lock_path: String,
}

/// How a script gets to the host.
pub(super) enum Route {
    /// The local command line that starts a shell there. It runs once for each script, because a
    /// program of the user's choice may pass nothing on until its input has ended.
    Command(Vec<OsString>),
    /// ssh's command line, and the connections that stay open.
    Ssh(Vec<OsString>, SshPool),
    /// The caller's transport, and the Node's address.
    Custom(Arc<dyn Transport>, Option<IpAddr>),
}

impl Shell {
    pub(super) fn new(node: &str, access: &Access, base_dir: &Path, pool: &SshPool) -> Self {
        let command_line = transport::command_line(access, base_dir);
        let route = if access.ssh.is_some() && access.prefix.is_empty() {
            Route::Ssh(command_line, pool.clone())
        } else {
            Route::Command(command_line)
        };
        Self::by_route(node, route)
    }

    pub(super) fn by_route(node: &str, route: Route) -> Self {
        Self {
            node: node.to_owned(),
            route,
            lock_path: LOCK_PATH.into(),
        }
    }

    /// Performs all the reads in one script, and returns one outcome for each.
    pub(crate) async fn read(&self, reads: &[Read]) -> Result<Vec<ReadOutcome>, AttemptError> {
        let max_bytes = MAX_READ_BYTES.to_string();
        let mut calls = Vec::new();
        for read in reads {
            match read {
                Read::File(path) => {
                    debug!(node = self.node, path, "reading a file");
                    calls.push(vec!["read_file", path, &max_bytes]);
                }
                Read::Output { command, .. } => {
                    debug!(node = self.node, ?command, "reading a command's output");
                    calls.push(program_call(command));
                }
            }
        }
        let results = self.run_calls(Mode::Read, &calls).await?;

        let mut outcomes = Vec::new();
        for (read, result) in reads.iter().zip(results) {
            let is_file = matches!(read, Read::File(_));
            outcomes.push(match result {
                Ok(content) => Ok(Some(content)),
                Err(failure) if is_file && failure.exit_status == EXIT_FILE_ABSENT => Ok(None),
                Err(failure) => Err(failure.message),
            });
        }
        Ok(outcomes)
    }

    /// Replaces a file's content atomically, if the file still has this SHA-256.
    pub(crate) async fn replace_file(
        &self,
        path: &str,
        sha256: &str,
        content: &[u8],
    ) -> Result<(), AttemptError> {
        debug!(node = self.node, path, "replacing a file");
        let encoded = BASE64.encode(content);
        let call = vec!["replace_file", path, sha256, &encoded];
        self.change_file(path, call).await
    }

    /// Creates a file and its folders, if the file still does not exist.
    pub(crate) async fn create_file(&self, path: &str, content: &[u8]) -> Result<(), AttemptError> {
        debug!(node = self.node, path, "creating a file");
        let encoded = BASE64.encode(content);
        let call = vec!["create_file", path, &encoded];
        self.change_file(path, call).await
    }

    /// Removes a file, if it still has this SHA-256.
    pub(crate) async fn remove_file(&self, path: &str, sha256: &str) -> Result<(), AttemptError> {
        debug!(node = self.node, path, "removing a file");
        let call = vec!["remove_file", path, sha256];
        self.change_file(path, call).await
    }

    async fn change_file(&self, path: &str, call: Call<'_>) -> Result<(), AttemptError> {
        let Err(failure) = self.run_change(call).await? else {
            return Ok(());
        };
        if failure.exit_status == EXIT_FILE_CHANGED {
            let message = format!("{path} on {} changed after it was read", self.node);
            return Err(AttemptError::transient(message));
        }
        let action = format!("write {path}");
        Err(self.error(&action, &failure.message).into())
    }

    /// Runs a command that changes the host, with `input` on its standard input.
    pub(crate) async fn run(&self, command: &[String], input: &str) -> Result<(), AttemptError> {
        debug!(node = self.node, ?command, "running a command");
        let mut call = vec!["run_with_input", input];
        call.extend(program_call(command));
        let Err(failure) = self.run_change(call).await? else {
            return Ok(());
        };
        let reason = mask_tokens(failure.message, input);
        Err(self.command_error(command, &reason).into())
    }

    pub(super) fn read_error(&self, read: &Read, reason: &str) -> Error {
        match read {
            Read::File(path) => self.error(&format!("read {path}"), reason),
            Read::Output { command, .. } => self.command_error(command, reason),
        }
    }

    fn command_error(&self, command: &[String], reason: &str) -> Error {
        // A script is long, so the message has only its name and its arguments.
        let words = match command {
            [_, option, _, name, ..] if option == "-c" && name != "sh" => &command[3..],
            _ => command,
        };
        self.error(&format!("run `{}`", words.join(" ")), reason)
    }

    fn error(&self, action: &str, reason: &str) -> Error {
        let message = format!("cannot {action} on {}: {reason}", self.node);
        Error::new("node-failed", message)
    }

    async fn run_change(&self, call: Call<'_>) -> Result<CallResult, AttemptError> {
        let mut results = self.run_calls(Mode::Change, &[call]).await?;
        Ok(results.swap_remove(0))
    }

    /// Runs the calls in one script, and returns one result for each.
    async fn run_calls(
        &self,
        mode: Mode,
        calls: &[Call<'_>],
    ) -> Result<Vec<CallResult>, AttemptError> {
        let script = Script::new(mode, &self.lock_path, calls)
            .map_err(|_| self.error("run a script", "a path or argument contains a NUL byte"))?;
        let time_limit = match mode {
            Mode::Read => READ_TIMEOUT,
            Mode::Change => CHANGE_TIMEOUT,
        };
        let start = Instant::now();
        let outcome = self.run_script(&script, time_limit).await;
        let elapsed = start.elapsed();
        match &outcome {
            Ok(results) => debug!(
                node = self.node,
                exit_statuses = ?Vec::from_iter(results.iter().map(exit_status)),
                ?elapsed,
                "the host answered"
            ),
            Err(_) => debug!(node = self.node, ?elapsed, "the host did not answer"),
        }
        outcome
    }

    /// Runs the script. A timeout or incomplete output counts as a lost connection, which is a
    /// transient error, unless sudo has refused to run the shell.
    async fn run_script(
        &self,
        script: &Script,
        time_limit: Duration,
    ) -> Result<Vec<CallResult>, AttemptError> {
        let Ok(output) = timeout(time_limit, self.send(&script.text)).await else {
            let reason = format!("timed out after {} s", time_limit.as_secs());
            return Err(self.connection_lost(&reason));
        };
        let output = output?;
        if let Some(results) = script.parse_output(output.stdout.into()) {
            return Ok(results);
        }
        let reason = summarize_errors(&String::from_utf8_lossy(&output.stderr))
            .unwrap_or_else(|| "the connection ended early".to_owned());
        if SUDO_REFUSALS.iter().any(|refusal| reason.contains(refusal)) {
            let message = format!(
                "sudo on {} refuses to run a shell ({reason}); give the user NOPASSWD and \
                 `Defaults:USER !requiretty` in sudoers",
                self.node
            );
            return Err(Error::new("node-failed", message).into());
        }
        Err(self.connection_lost(&reason))
    }

    async fn send(&self, script: &str) -> Result<ScriptOutput, AttemptError> {
        let node = self.node.as_str();
        let (command_line, outcome) = match &self.route {
            Route::Command(command_line) => {
                let outcome = transport::run_script(command_line, script).await;
                (command_line, outcome)
            }
            Route::Ssh(command_line, pool) => {
                (command_line, pool.run_script(command_line, script).await)
            }
            Route::Custom(transport, address) => {
                let request = ScriptRequest {
                    node,
                    address: *address,
                    script,
                };
                let output = transport.run(request).await;
                return output.map_err(|error| self.connection_lost(&error.to_string()));
            }
        };
        let mut output = outcome.map_err(|error| {
            let message = format!("cannot run {:?} to reach {node}: {error}", command_line[0]);
            Error::new("unreachable", message)
        })?;
        if output.stderr.trim_ascii().is_empty() && !output.status.success() {
            output.stderr = format!("the connection ended early, with {}", output.status).into();
        }
        Ok(ScriptOutput::new(output.stdout, output.stderr))
    }

    fn connection_lost(&self, reason: &str) -> AttemptError {
        AttemptError::transient(format!("{} does not answer: {reason}", self.node))
    }
}

/// Builds the call that runs a program. The shell's `command` builtin runs the program even if a
/// function in `node.sh` has the same name.
fn program_call(command: &[String]) -> Call<'_> {
    let mut call = vec!["command"];
    call.extend(command.iter().map(String::as_str));
    call
}

fn exit_status(result: &CallResult) -> u8 {
    match result {
        Ok(_) => 0,
        Err(failure) => failure.exit_status,
    }
}

/// Hides any bootstrap token that a program's error message quotes from its input. Any long word of
/// the input that has only lower-case letters and digits is treated as a token.
fn mask_tokens(mut message: String, input: &str) -> String {
    for word in input.split(|c: char| !c.is_ascii_alphanumeric()) {
        let has_upper_case = word.contains(|c: char| c.is_ascii_uppercase());
        if word.len() >= MIN_TOKEN_LENGTH && !has_upper_case {
            message = message.replace(word, "****");
        }
    }
    message
}
