//! Runs a shell script on a host, through ssh, a program of the user's choice, or directly.
//!
//! The only command line that reaches the host is `sh -s`. File names and contents are in the
//! script, on standard input. So neither ssh nor a login shell can split them into words, and `ps`
//! does not show them.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::{Output, Stdio};
use std::time::Duration;

use kuberefit::__runner::Access;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};
use tokio::time::sleep;

use crate::files::resolve_path;

const SSH_OPTIONS: [&str; 7] = [
    "BatchMode=yes",
    "StrictHostKeyChecking=yes",
    "ConnectTimeout=10",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=3",
    "RemoteCommand=none",
    "ClearAllForwardings=yes",
];
/// How long to keep reading after the process has exited.
const DRAIN_TIME: Duration = Duration::from_secs(1);

/// Returns the local command line that starts `sh -s` on the host.
///
/// It must not be logged, because the arguments of an `exec` target may include a password.
pub(super) fn command_line(access: &Access, base_dir: &Path) -> Vec<OsString> {
    let mut words: Vec<OsString> = access.prefix.iter().map(OsString::from).collect();
    if let Some(destination) = &access.ssh {
        words.extend(["ssh".into(), "-T".into()]);
        if let Some(config) = &access.ssh_config {
            words.extend(["-F".into(), resolve_path(base_dir, config).into()]);
        }
        for option in SSH_OPTIONS {
            words.extend(["-o".into(), option.into()]);
        }
        words.extend(["--".into(), destination.into()]);
    }
    if access.sudo {
        words.extend(["sudo".into(), "-n".into()]);
    }
    words.extend(["sh".into(), "-s".into()]);
    words
}

/// Starts the command line, writes the script to its standard input, and collects its output.
pub(super) async fn run_script(command_line: &[OsString], script: &str) -> io::Result<Output> {
    let child = local_command(command_line).spawn()?;
    collect_output(child, script, Vec::new(), Vec::new()).await
}

/// Writes a process's last input, and adds the rest of its output to what has been read so far.
pub(super) async fn collect_output(
    mut child: Child,
    input: &str,
    mut stdout: Vec<u8>,
    mut stderr: Vec<u8>,
) -> io::Result<Output> {
    let mut stdin_pipe = child.stdin.take().expect("stdin is piped");
    let mut stdout_pipe = child.stdout.take().expect("stdout is piped");
    let mut stderr_pipe = child.stderr.take().expect("stderr is piped");

    let write_input = async move {
        // If the other side stops reading, its standard error says why.
        _ = stdin_pipe.write_all(input.as_bytes()).await;
    };
    let pipes_closed = async {
        tokio::join!(
            write_input,
            stdout_pipe.read_to_end(&mut stdout),
            stderr_pipe.read_to_end(&mut stderr)
        )
    };
    // ssh's ControlMaster can keep the pipes open long after the process has exited.
    let exited_and_drained = async {
        _ = child.wait().await;
        sleep(DRAIN_TIME).await;
    };
    tokio::select! {
        _ = pipes_closed => {}
        () = exited_and_drained => {}
    }
    Ok(Output {
        status: child.wait().await?,
        stdout,
        stderr,
    })
}

pub(super) fn local_command(command_line: &[OsString]) -> Command {
    let mut command = Command::new(&command_line[0]);
    command
        .args(&command_line[1..])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true);
    // Make every password prompt fail, by having ssh ask the program `false`. BatchMode is not
    // enough, because it does not apply to the ssh that ProxyJump starts.
    command
        .env("SSH_ASKPASS_REQUIRE", "force")
        .env("SSH_ASKPASS", "false");
    // Start a separate process group. A terminal sends Ctrl-C to its whole process group, which
    // would otherwise interrupt the current step.
    #[cfg(unix)]
    command.process_group(0);
    command
}
