//! A `kubeadm join` command line, read and printed.

use std::fmt;
use std::str::FromStr;

use super::flags::{
    self, Argument, CONTROL_PLANE, DISCOVERY_TOKEN, Flag, HASH, TLS_TOKEN, TOKEN, UNVERIFIED,
    invalid,
};
use super::token::{self, MASK, Token};
use super::words::{self, Word};
use super::{MAX_BYTES, endpoint_flaw, hash_flaw};
use crate::error::{Error, Result};
use crate::text;

/// A `kubeadm join` command. It keeps `sudo`, the path to kubeadm, and every flag in its order.
///
/// `Debug` and `Display` mask tokens and the certificate key. Of a repeated flag that is no list, the last counts.
#[derive(Clone, PartialEq, Eq)]
pub struct Command {
    /// The words up to kubeadm's own name, and that.
    program: Vec<String>,
    endpoint: Option<String>,
    flags: Vec<Flag>,
}

impl Command {
    /// The command that `kubeadm token create --print-join-command` would print.
    ///
    /// # Errors
    ///
    /// The endpoint is not `host:port`, a hash is malformed, or there is none.
    ///
    /// ```
    /// let (token, hash) = ("abcdef.0123456789abcdef".parse()?, format!("sha256:{}", "5b".repeat(32)));
    /// let command = kuberefit::join::Command::new("192.0.2.10:6443", token, vec![hash])?;
    /// assert!(command.expose().starts_with("kubeadm join 192.0.2.10:6443 --token abcdef.0123456789abcdef"));
    /// assert_eq!((command.endpoint(), command.is_control_plane()), (Some("192.0.2.10:6443"), false));
    /// # Ok::<(), kuberefit::Error>(())
    /// ```
    pub fn new(endpoint: impl Into<String>, token: Token, ca_hashes: Vec<String>) -> Result<Self> {
        let endpoint = endpoint.into();
        if let Some(flaw) =
            endpoint_flaw(&endpoint).or_else(|| ca_hashes.iter().find_map(|hash| hash_flaw(hash)))
        {
            return Err(invalid(flaw));
        }
        let mut flags = vec![Flag {
            name: TOKEN,
            value: Argument::Token(token),
        }];
        flags.extend(ca_hashes.into_iter().map(|hash| Flag {
            name: HASH,
            value: Argument::Text(hash),
        }));
        Self {
            program: vec!["kubeadm".into()],
            endpoint: Some(endpoint),
            flags,
        }
        .checked()
    }

    /// The API server, as `host:port`. A command with `--config` or `--discovery-file` needs none.
    pub fn endpoint(&self) -> Option<&str> {
        self.endpoint.as_deref()
    }

    /// The first there is of `--discovery-token`, `--token` and `--tls-bootstrap-token`.
    pub fn token(&self) -> Option<&Token> {
        [DISCOVERY_TOKEN, TOKEN, TLS_TOKEN]
            .into_iter()
            .find_map(|name| self.token_of(name))
    }

    /// Every hash that is pinned.
    pub fn ca_hashes(&self) -> Vec<String> {
        self.list(HASH)
    }

    /// Whether the node joins the control plane.
    pub fn is_control_plane(&self) -> bool {
        self.is_set(CONTROL_PLANE)
    }

    /// The value of `--node-name`.
    pub fn node_name(&self) -> Option<&str> {
        self.text("node-name")
    }

    /// The value of `--cri-socket`.
    pub fn cri_socket(&self) -> Option<&str> {
        self.text("cri-socket")
    }

    /// The command on one line, with its secrets, quoted for a POSIX shell.
    pub fn expose(&self) -> String {
        self.print(true)
    }

    pub(super) fn last(&self, name: &str) -> Option<&Argument> {
        self.flags
            .iter()
            .rfind(|flag| flag.name == name)
            .map(|flag| &flag.value)
    }

    pub(super) fn is_set(&self, name: &str) -> bool {
        match self.last(name) {
            Some(Argument::Text(text)) => !text.is_empty(),
            None | Some(Argument::Switch(false)) => false,
            Some(_) => true,
        }
    }

    pub(super) fn text(&self, name: &str) -> Option<&str> {
        match self.last(name)? {
            Argument::Text(text) if !text.is_empty() => Some(text),
            _ => None,
        }
    }

    pub(super) fn token_of(&self, name: &str) -> Option<&Token> {
        if let Argument::Token(token) = self.last(name)? {
            Some(token)
        } else {
            None
        }
    }

    pub(super) fn list(&self, name: &str) -> Vec<String> {
        let items = self.flags.iter().filter_map(|flag| match &flag.value {
            Argument::Text(item) if flag.name == name => Some(item.clone()),
            _ => None,
        });
        items.collect()
    }

    /// Refuses a command by which kubeadm could not find its cluster, as when a line was lost.
    fn checked(self) -> Result<Self> {
        let has = |name| self.is_set(name);
        let flaw = if has("config") {
            self.token()
                .map(|_| "--config cannot be mixed with a token; put the token in the file")
        } else if has("discovery-file") {
            has(DISCOVERY_TOKEN)
                .then_some("--discovery-file cannot be mixed with --discovery-token; keep one")
        } else if self.endpoint.is_none() {
            Some("the API server's host:port is missing after `kubeadm join`")
        } else if !has(TOKEN) && !has(DISCOVERY_TOKEN) {
            Some("--token is missing; check that every line was copied")
        } else {
            (!has(HASH) && !has(UNVERIFIED)).then_some(
                "--discovery-token-ca-cert-hash is missing; check that every line was copied",
            )
        };
        flaw.map_or(Ok(self), |flaw| Err(invalid(flaw)))
    }

    fn print(&self, exposed: bool) -> String {
        let mut words = Vec::new();
        for word in &self.program {
            words.push(match word.split_once('=') {
                // A variable that sudo passes on may be a proxy with its password.
                Some((name, _)) if !exposed && !name.starts_with('-') => {
                    format!("{}={MASK}", text::shell_word(name))
                }
                _ => text::shell_word(word),
            });
        }
        words.push("join".into());
        words.extend(self.endpoint.as_deref().map(text::shell_word));
        for Flag { name, value } in &self.flags {
            words.push(match value {
                Argument::Switch(true) => format!("--{name}"),
                Argument::Switch(false) => format!("--{name}=false"),
                Argument::Text(value) if value.starts_with('-') => {
                    format!("--{name}={}", text::shell_word(value))
                }
                Argument::Text(value) => format!("--{name} {}", text::shell_word(value)),
                Argument::Token(token) => format!("--{name} {}", token.expose()),
                Argument::Key(key) if exposed => format!("--{name} {}", key.expose()),
                Argument::Key(_) => format!("--{name} {MASK}"),
            });
        }
        // By shape, since a token may also sit in a URL or a path.
        if exposed {
            words.join(" ")
        } else {
            token::masked(&words.join(" "))
        }
    }
}

/// How many words it takes to start kubeadm.
fn program_length(words: &[Word]) -> Option<usize> {
    let names = |word: &Word, program| word.text.rsplit('/').next() == Some(program);
    let starts = |pair: &[Word]| {
        names(&pair[0], "kubeadm") && (pair[1].text == "join" || pair[1].text.starts_with('-'))
    };
    let at = words.windows(2).position(starts)?;
    (at == 0 || names(&words[0], "sudo")).then_some(at + 1)
}

impl FromStr for Command {
    type Err = Error;

    fn from_str(pasted: &str) -> Result<Self> {
        text::check_size(pasted.len(), MAX_BYTES, "a join command")?;
        let words = words::split(pasted)?;
        let other = || {
            invalid(
                "this is not `kubeadm join`; `kubeadm token create --print-join-command` prints one",
            )
        };
        let (program, rest) = words.split_at(program_length(&words).ok_or_else(other)?);
        let program = program.iter().map(|word| word.text.clone()).collect();
        let mut command = Self {
            program,
            endpoint: None,
            flags: Vec::new(),
        };

        let (mut rest, mut joins) = (rest.iter(), false);
        while let Some(Word { text, line }) = rest.next() {
            if text.starts_with('-') {
                command
                    .flags
                    .extend(flags::read(text, &mut rest).map_err(|error| error.on_line(*line))?);
            } else if !joins {
                joins = text == "join";
                if !joins {
                    break;
                }
            } else if command.endpoint.is_some() {
                let why = "a word after the endpoint belongs to no flag; check for a lost flag or a stray space";
                return Err(invalid(why).on_line(*line));
            } else if let Some(flaw) = endpoint_flaw(text) {
                return Err(invalid(flaw).on_line(*line));
            } else {
                command.endpoint = Some(text.clone());
            }
        }
        if joins {
            command.checked()
        } else {
            Err(other())
        }
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.print(false))
    }
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Command({self})")
    }
}
