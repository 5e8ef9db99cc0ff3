//! Keeps one ssh connection to each host open, and runs one script after another through it.
//!
//! The shell at the other end starts a new `sh -s` for each script, so a script behaves as it would
//! on a connection of its own. That shell exits when the connection closes.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io;
use std::process::Output;
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Child;
use tokio::sync::Semaphore;

use super::hosts::MAX_CONCURRENT_HOSTS;
use super::transport::{collect_output, local_command};
use crate::random::random_id;

/// Each connection is a process with three pipes. Beyond this many, the least recently used closes.
const MAX_IDLE_CONNECTIONS: usize = 64;

/// Clones share the connections, which close when the last clone is dropped.
#[derive(Clone)]
pub(crate) struct SshPool {
    /// The least recently used comes first.
    idle: Arc<Mutex<VecDeque<Connection>>>,
    logins: Arc<Semaphore>,
}

struct Connection {
    command_line: Vec<OsString>,
    ssh: Child,
}

/// How a script has ended.
enum Ending {
    /// The connection can take the next script.
    Succeeded(Connection, Vec<u8>),
    /// The script has failed or the connection was lost. Either way, ssh has exited.
    Closed(Output),
}

impl Default for SshPool {
    fn default() -> Self {
        Self {
            idle: Arc::default(),
            logins: Arc::new(Semaphore::new(MAX_CONCURRENT_HOSTS)),
        }
    }
}

impl SshPool {
    /// Runs a script through the shell that `command_line` starts. If the future is dropped, that
    /// connection closes.
    pub(super) async fn run_script(
        &self,
        command_line: &[OsString],
        script: &str,
    ) -> io::Result<Output> {
        let connection = match self.take_idle(command_line) {
            Some(connection) => connection,
            None => match self.log_in(command_line).await? {
                Ending::Succeeded(connection, _greeting) => connection,
                Ending::Closed(output) => return Ok(output),
            },
        };
        match connection.run(script).await? {
            Ending::Succeeded(connection, stdout) => {
                self.keep(connection);
                Ok(Output {
                    status: Default::default(),
                    stdout,
                    stderr: Vec::new(),
                })
            }
            Ending::Closed(output) => Ok(output),
        }
    }

    async fn log_in(&self, command_line: &[OsString]) -> io::Result<Ending> {
        let _permit = self.logins.acquire().await;
        let connection = Connection {
            command_line: command_line.into(),
            ssh: local_command(command_line).spawn()?,
        };
        connection.run("true").await
    }

    fn take_idle(&self, command_line: &[OsString]) -> Option<Connection> {
        let mut idle = self.idle();
        let position = idle
            .iter()
            .position(|connection| connection.command_line == command_line)?;
        let mut connection = idle.remove(position)?;
        let is_running = matches!(connection.ssh.try_wait(), Ok(None));
        is_running.then_some(connection)
    }

    fn keep(&self, connection: Connection) {
        let mut idle = self.idle();
        idle.push_back(connection);
        if idle.len() > MAX_IDLE_CONNECTIONS {
            idle.pop_front();
        }
    }

    fn idle(&self) -> MutexGuard<'_, VecDeque<Connection>> {
        self.idle
            .lock()
            .expect("nothing panics while the lock is held")
    }
}

impl Connection {
    async fn run(mut self, script: &str) -> io::Result<Ending> {
        let end_mark = format!("kuberefit-end-{}\n", random_id());
        // `printf` is built into the shell, so the script is in no process's arguments.
        let quoted = shlex::try_quote(script).map_err(io::Error::other)?;
        let line = format!("printf %s {quoted} | sh -s || exit; echo {end_mark}");

        let stdin = self.ssh.stdin.as_mut().expect("stdin is piped");
        let stdout_pipe = self.ssh.stdout.as_mut().expect("stdout is piped");
        let stderr_pipe = self.ssh.stderr.as_mut().expect("stderr is piped");
        let mut stdout = Vec::new();
        let mut stderr = Vec::new();
        let write_line = async {
            // If the other side stops reading, its standard error says why.
            _ = stdin.write_all(line.as_bytes()).await;
        };
        let read_to_end_mark = async {
            while !stdout.ends_with(end_mark.as_bytes()) {
                if stdout_pipe.read_buf(&mut stdout).await.unwrap_or(0) == 0 {
                    return false;
                }
            }
            true
        };
        // A full pipe would block ssh.
        let read_errors = async {
            _ = stderr_pipe.read_to_end(&mut stderr).await;
        };
        let has_succeeded = tokio::select! {
            (_, has_end_mark) = async { tokio::join!(write_line, read_to_end_mark) } => has_end_mark,
            () = read_errors => false,
        };
        if has_succeeded {
            stdout.truncate(stdout.len() - end_mark.len());
            return Ok(Ending::Succeeded(self, stdout));
        }
        let output = collect_output(self.ssh, "", stdout, stderr).await?;
        Ok(Ending::Closed(output))
    }
}
