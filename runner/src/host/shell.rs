//! Runs the functions of `node.sh` on one host.
//!
//! The only command line that crosses is `sh -s`. Names and contents travel on its standard input, quoted
//! once for a POSIX shell, so neither a transport nor a login shell can split them, and `ps` shows none.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Output, Stdio};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use kuberefit::__runner::{Access, Read};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use crate::cluster::resolve;
use crate::error::{Error, Fault};
use crate::journal::random_id;

const FUNCTIONS: &str = include_str!("node.sh");
const ABSENT: u8 = 64;
const CHANGED: u8 = 65;
/// One byte more than a snapshot takes of a file.
const MAX_FILE: usize = (16 << 20) + 1;
const READ_LIMIT: Duration = Duration::from_secs(60);
const CHANGE_LIMIT: Duration = Duration::from_secs(600);
const SSH_OPTIONS: [&str; 7] = [
    "BatchMode=yes",
    "StrictHostKeyChecking=yes",
    "ConnectTimeout=10",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=3",
    "RemoteCommand=none",
    "ClearAllForwardings=yes",
];

pub(crate) struct Shell {
    node: String,
    pub(super) command: Vec<OsString>,
    pub(super) lock: String,
}

/// What one call printed, or its status and complaint.
type Item = Result<Bytes, (u8, String)>;

/// What a read found, `None` for a file that is absent, or why it failed.
pub(crate) type Found = Result<Option<Bytes>, String>;

impl Shell {
    pub(crate) fn new(node: &str, access: &Access, base: &Path) -> Self {
        let mut command: Vec<OsString> = access.prefix.iter().map(Into::into).collect();
        if let Some(destination) = &access.ssh {
            command.extend(["ssh".into(), "-T".into()]);
            command.extend(
                access
                    .ssh_config
                    .iter()
                    .flat_map(|path| ["-F".into(), resolve(base, path).into()]),
            );
            command.extend(
                SSH_OPTIONS
                    .iter()
                    .flat_map(|option| ["-o", option])
                    .chain(["--", destination])
                    .map(Into::into),
            );
        }
        command.extend(
            ["sudo", "-n"]
                .into_iter()
                .filter(|_| access.sudo)
                .chain(["sh", "-s"])
                .map(Into::into),
        );
        Self {
            node: node.to_owned(),
            command,
            lock: "/run/kuberefit.lock".into(),
        }
    }

    /// Reads all over one connection.
    pub(crate) async fn read(&self, reads: &[Read]) -> Result<Vec<Found>, Fault> {
        let limit = MAX_FILE.to_string();
        let calls = reads.iter().map(|read| match read {
            Read::File(path) => vec!["show", path, &limit],
            Read::Output { command, .. } => ["command"]
                .into_iter()
                .chain(command.iter().map(String::as_str))
                .collect(),
        });
        let items = self
            .call("idle", &calls.collect::<Vec<_>>(), READ_LIMIT)
            .await?;
        let found = items
            .into_iter()
            .zip(reads)
            .map(|(item, read)| match (item, read) {
                (Ok(content), _) => Ok(Some(content)),
                (Err((ABSENT, _)), Read::File(_)) => Ok(None),
                (Err((_, complaint)), _) => Err(complaint),
            });
        Ok(found.collect())
    }

    pub(crate) async fn replace(
        &self,
        path: &str,
        sha256: &str,
        content: &[u8],
    ) -> Result<(), Fault> {
        self.write(
            path,
            vec!["replace", path, sha256, &STANDARD.encode(content)],
        )
        .await
    }

    pub(crate) async fn add(&self, path: &str, content: &[u8]) -> Result<(), Fault> {
        self.write(path, vec!["add", path, &STANDARD.encode(content)])
            .await
    }

    pub(crate) async fn remove(&self, path: &str, sha256: &str) -> Result<(), Fault> {
        self.write(path, vec!["remove", path, sha256]).await
    }

    async fn write(&self, path: &str, call: Vec<&str>) -> Result<(), Fault> {
        match self.change(call).await? {
            Ok(_) => Ok(()),
            Err((CHANGED, _)) => Err(Fault::passing(format!(
                "{path} on {} has just been changed",
                self.node
            ))),
            Err((_, complaint)) => Err(self.failed(&format!("write {path}"), &complaint).into()),
        }
    }

    pub(crate) async fn run(&self, command: &[String], input: &str) -> Result<(), Fault> {
        let call = ["run", input, "command"]
            .into_iter()
            .chain(command.iter().map(String::as_str))
            .collect();
        let outcome = self.change(call).await?;
        let failed = |complaint: String| {
            self.failed(
                &format!("run `{}`", command.join(" ")),
                &masked(complaint, input),
            )
        };
        Ok(outcome
            .map(drop)
            .map_err(|(_, complaint)| failed(complaint))?)
    }

    pub(crate) fn failed(&self, what: &str, complaint: &str) -> Error {
        Error::access(
            "node-failed",
            format!("cannot {what} on {}: {complaint}", self.node),
        )
    }

    async fn change(&self, call: Vec<&str>) -> Result<Item, Fault> {
        Ok(self
            .call("hold", &[call], CHANGE_LIMIT)
            .await?
            .swap_remove(0))
    }

    /// Gives one item for each call, or else takes the connection for lost.
    async fn call(
        &self,
        first: &str,
        calls: &[Vec<&str>],
        limit: Duration,
    ) -> Result<Vec<Item>, Fault> {
        let mark = format!("kuberefit-{}", random_id());
        let quoted = |words: &[&str]| {
            shlex::try_join(words.iter().copied())
                .map_err(|_| self.failed("name a file", "it has a NUL"))
        };
        // A shell runs nothing of a block until it has read all of it, so a script that is cut off does nothing.
        let mut script = format!(
            "mark={mark} lock={}\n{FUNCTIONS}{{\n{first}\n",
            quoted(&[&self.lock])?
        );
        for call in calls {
            script += &format!("item {}\n", quoted(call)?);
        }
        script += "end\n} </dev/null\n";

        let lost = |why: String| Fault::passing(format!("{} does not answer: {why}", self.node));
        let output = tokio::time::timeout(limit, self.exchange(&script)).await;
        let output = output
            .map_err(|_| lost(format!("nothing came back in {} s", limit.as_secs())))?
            .map_err(|error| {
                Error::access(
                    "unreachable",
                    format!(
                        "cannot run {:?} to reach {}: {error}",
                        self.command[0], self.node
                    ),
                )
            })?;
        // What comes before the first mark is a login script's greeting.
        let (printed, separator) = (Bytes::from(output.stdout), format!("\n{mark}\n"));
        let marks: Vec<usize> = memchr::memmem::find_iter(&printed, &separator).collect();
        if marks.len() != 2 * calls.len() + 1 {
            return Err(lost(last_lines(&output.stderr).unwrap_or_else(|| {
                format!("the connection ended early, with {}", output.status)
            })));
        }
        let parts: Vec<Bytes> = marks
            .windows(2)
            .map(|pair| printed.slice(pair[0] + separator.len()..pair[1]))
            .collect();
        let items = parts.chunks(2).map(|pair| {
            let ending = String::from_utf8_lossy(&pair[1]);
            let (status, errors) = ending.split_once(' ').unwrap_or_default();
            match status.parse().unwrap_or(u8::MAX) {
                0 => Ok(pair[0].clone()),
                status => Err((
                    status,
                    last_lines(errors.as_bytes())
                        .unwrap_or_else(|| format!("it ended with status {status}")),
                )),
            }
        });
        Ok(items.collect())
    }

    async fn exchange(&self, script: &str) -> std::io::Result<Output> {
        let mut command = Command::new(&self.command[0]);
        command
            .args(&self.command[1..])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        // BatchMode does not reach the ssh that a ProxyJump starts, and this keeps that from prompting too.
        command
            .env("SSH_ASKPASS_REQUIRE", "force")
            .env("SSH_ASKPASS", "false");
        // Ctrl-C goes to a terminal's whole process group, and would cut the current step short.
        #[cfg(unix)]
        command.process_group(0);
        let mut child = command.spawn()?;
        let (Some(mut input), Some(mut out), Some(mut errors)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            unreachable!("all three are piped")
        };
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        // If the far side stops reading, its own errors say why.
        let feed = async move { _ = input.write_all(script.as_bytes()).await };
        tokio::select! {
            _ = async { tokio::join!(feed, out.read_to_end(&mut stdout), errors.read_to_end(&mut stderr)) } => {}
            // A connection that ssh keeps for sharing can hold the pipes open long after.
            () = async { _ = child.wait().await; tokio::time::sleep(Duration::from_secs(1)).await } => {}
        }
        Ok(Output {
            status: child.wait().await?,
            stdout,
            stderr,
        })
    }
}

fn last_lines(errors: &[u8]) -> Option<String> {
    let errors = String::from_utf8_lossy(errors);
    // kubeadm lists what its checks found, and then ends on lines that say nothing.
    let has_list = errors.contains("[ERROR ");
    let tells = |line: &&str| !line.is_empty() && (!has_list || line.starts_with("[ERROR "));
    let lines: Vec<&str> = errors.lines().map(str::trim).filter(tells).collect();
    let last = lines[lines.len().saturating_sub(3)..].join(" ");
    (!last.is_empty()).then(|| last.chars().take(400).collect())
}

/// A program may quote its input, whose long words of lower-case letters and digits may be tokens.
fn masked(complaint: String, input: &str) -> String {
    let words = input.split(|c: char| !c.is_ascii_alphanumeric());
    let secrets =
        words.filter(|word| word.len() >= 16 && !word.contains(|c: char| c.is_ascii_uppercase()));
    secrets.fold(complaint, |complaint, secret| {
        complaint.replace(secret, "****")
    })
}
