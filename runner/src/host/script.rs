//! Builds a script for a host, and parses what it prints.
//!
//! A script consists of the functions in `node.sh` and a list of calls. For each call it prints a
//! separator, the call's output, another separator, and the call's exit status and error output.
//! A last separator shows that the script ran to its end.

use bytes::Bytes;
use shlex::QuoteError;

use crate::random::random_id;

const FUNCTIONS: &str = include_str!("node.sh");
const MAX_ERROR_LINES: usize = 3;
const MAX_ERROR_CHARS: usize = 400;
/// How kubeadm starts the line for a preflight check that failed.
const KUBEADM_ERROR_PREFIX: &str = "[ERROR ";

/// Whether a script changes the host. In either mode, the script exits at once if an earlier script
/// still holds the host's lock, such as that of a run that was killed.
#[derive(Clone, Copy)]
pub(super) enum Mode {
    Read,
    /// The script holds the host's lock while it runs.
    Change,
}

/// A function of `node.sh` or a program, followed by its arguments.
pub(super) type Call<'a> = Vec<&'a str>;

/// The standard output of a call, or how it failed.
pub(super) type CallResult = Result<Bytes, CallFailure>;

pub(super) struct CallFailure {
    pub exit_status: u8,
    /// The end of the call's error output.
    pub message: String,
}

pub(super) struct Script {
    pub text: String,
    /// The line between the sections of the output. It is random, so that no file or command output
    /// contains it.
    separator: String,
    call_count: usize,
}

impl Script {
    /// Builds the script, with each word quoted for a POSIX shell. It fails if a word has a NUL.
    pub(super) fn new(mode: Mode, lock_path: &str, calls: &[Call<'_>]) -> Result<Self, QuoteError> {
        let separator = format!("kuberefit-{}", random_id());
        let lock_path = shlex::try_quote(lock_path)?;
        let mut text = format!("separator={separator} lock={lock_path}\n{FUNCTIONS}");
        // Put the calls in one block. A shell reads a whole block before it runs any of it, so a
        // truncated script does nothing.
        text += "{\n";
        text += match mode {
            Mode::Read => "exit_if_locked\n",
            Mode::Change => "take_lock\n",
        };
        for call in calls {
            let words = shlex::try_join(call.iter().copied())?;
            text += &format!("report {words}\n");
        }
        text += "print_separator\n} </dev/null\n";
        Ok(Self {
            text,
            separator,
            call_count: calls.len(),
        })
    }

    /// Returns one result for each call, or `None` if the script's output is incomplete.
    pub(super) fn parse_output(&self, stdout: Bytes) -> Option<Vec<CallResult>> {
        let separator_line = format!("\n{}\n", self.separator);
        let offsets: Vec<usize> = memchr::memmem::find_iter(&stdout, &separator_line).collect();
        // Each call prints two separators, and the script ends with one more.
        if offsets.len() != 2 * self.call_count + 1 {
            return None;
        }
        // Anything before the first separator is ignored, such as a login script's greeting.
        let section = |index: usize| {
            let start = offsets[index] + separator_line.len();
            stdout.slice(start..offsets[index + 1])
        };
        let mut results = Vec::with_capacity(self.call_count);
        for call in 0..self.call_count {
            let output = section(2 * call);
            let status_and_errors = section(2 * call + 1);
            results.push(parse_call(output, &status_and_errors));
        }
        Some(results)
    }
}

fn parse_call(output: Bytes, status_and_errors: &[u8]) -> CallResult {
    let status_and_errors = String::from_utf8_lossy(status_and_errors);
    let (exit_status, errors) = status_and_errors.split_once(' ').unwrap_or_default();
    let exit_status = exit_status.parse().unwrap_or(u8::MAX);
    if exit_status == 0 {
        return Ok(output);
    }
    let message =
        summarize_errors(errors).unwrap_or_else(|| format!("it exited with status {exit_status}"));
    Err(CallFailure {
        exit_status,
        message,
    })
}

/// Joins the last few lines of a program's error output. Returns `None` if there is no output.
pub(super) fn summarize_errors(errors: &str) -> Option<String> {
    let mut lines: Vec<&str> = errors.lines().map(str::trim).collect();
    lines.retain(|line| !line.is_empty());
    // For kubeadm, keep only the preflight checks that failed. Its last lines are generic advice.
    if errors.contains(KUBEADM_ERROR_PREFIX) {
        lines.retain(|line| line.starts_with(KUBEADM_ERROR_PREFIX));
    }
    if lines.is_empty() {
        return None;
    }
    let first_kept = lines.len().saturating_sub(MAX_ERROR_LINES);
    let summary = lines[first_kept..].join(" ");
    Some(summary.chars().take(MAX_ERROR_CHARS).collect())
}
