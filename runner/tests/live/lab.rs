//! Runs commands in the lab, the local test clusters. A tier is one kind of lab cluster. These
//! helpers fail if the test's tier is not running.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

pub(crate) const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/lab");
pub(crate) const HOSTS: [&str; 2] = ["cp1", "w1"];
pub(crate) const ARGS: &str = "/var/snap/microk8s/current/args";

#[derive(Debug)]
pub(crate) struct Ran {
    pub code: Option<i32>,
    pub out: String,
    pub errors: String,
}

pub(crate) fn run(command: &mut Command, input: &str) -> Ran {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let done = child.wait_with_output().unwrap();
    let [out, errors] = [done.stdout, done.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ran {
        code: done.status.code(),
        out,
        errors,
    }
}

impl Ran {
    #[track_caller]
    pub(crate) fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{}\n{}", self.out, self.errors);
        self.out
    }

    /// Asserts that the exit code is 1, and that the last line of stderr has all these words.
    #[track_caller]
    pub(crate) fn fails(self, words: &[&str]) {
        assert_eq!(self.code, Some(1), "{}\n{}", self.out, self.errors);
        assert_has(self.errors.lines().last().unwrap(), words);
    }
}

#[track_caller]
pub(crate) fn assert_has(text: &str, words: &[&str]) {
    words
        .iter()
        .for_each(|word| assert!(text.contains(word), "{word:?} is not in: {text}"));
}

pub(crate) fn lab(arguments: &[&str]) -> Ran {
    run(
        Command::new(Path::new(FOLDER).join("lab")).args(arguments),
        "",
    )
}

/// Runs a script as root on a host.
#[track_caller]
pub(crate) fn on(host: &str, script: &str) -> String {
    lab(&["exec", host, "bash", "-ec", script]).ok()
}

/// Whether the cluster that is up is laid out as MicroK8s.
pub(crate) fn is_snap() -> bool {
    lab(&["exec", "cp1", "test", "-d", ARGS]).code == Some(0)
}

/// Whether the cluster that is up is laid out as k3s.
pub(crate) fn is_k3s() -> bool {
    lab(&["exec", "cp1", "test", "-d", "/var/lib/rancher/k3s"]).code == Some(0)
}

/// The hosts of the cluster that is up, without the spare one.
pub(crate) fn hosts() -> Vec<&'static str> {
    let status = lab(&["status"]).ok();
    let mut hosts = vec!["cp1", "cp2", "cp3", "w1", "w2", "w3", "w4", "w5", "w6"];
    hosts.retain(|host| status.contains(&format!("cluster/{host}/init ")));
    hosts
}

/// Runs kubectl. The arguments are split as a shell would split them.
pub(crate) fn try_kubectl(arguments: &str, input: &str) -> Ran {
    run(
        Command::new(Path::new(FOLDER).join("lab"))
            .arg("kubectl")
            .args(shlex::split(arguments).unwrap()),
        input,
    )
}

#[track_caller]
pub(crate) fn kubectl(arguments: &str) -> String {
    try_kubectl(arguments, "").ok()
}

#[track_caller]
pub(crate) fn get(what: &str) -> Value {
    serde_json::from_str(&kubectl(&format!("get {what} -o json"))).unwrap()
}

pub(crate) fn kubeconfig(tier: &str) -> PathBuf {
    lab(&["kubeconfig", tier]).ok().trim().into()
}

pub(crate) fn ssh_config() -> String {
    std::env::var("LAB_SSH_CONFIG").expect("this test must be run by `lab run`")
}

#[track_caller]
pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(
            start.elapsed() < Duration::from_secs(120),
            "gave up waiting until {what}"
        );
        std::thread::sleep(Duration::from_millis(500));
    }
}

/// Runs something when it is dropped, so that a test leaves the lab as it was even if it fails.
pub(crate) struct Finally<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}
