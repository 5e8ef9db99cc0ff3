//! Parses and prints a `kubeadm join` command line.

use std::fmt;
use std::str::FromStr;

use super::flags::{
    self, CA_HASH, CERTIFICATE_KEY, CONTROL_PLANE, DISCOVERY_TOKEN, Flag, FlagValue,
    SKIP_CA_VERIFICATION, TLS_BOOTSTRAP_TOKEN, TOKEN,
};
use super::token::{self, CertificateKey, MASK, Token};
use super::validate::{MAX_INPUT_BYTES, check_ca_hash, check_endpoint, invalid};
use super::words::{self, Word};
use crate::error::{Error, Result};
use crate::text::{self, shell_word};

/// A `kubeadm join` command. It keeps `sudo`, the path to kubeadm, and every flag in its order.
///
/// `Debug` and `Display` mask tokens and the certificate key. If a flag that does not take a list
/// is repeated, its last value counts.
#[derive(Clone, PartialEq, Eq)]
pub struct Command {
    /// The words up to and including kubeadm's path, such as `sudo -E /usr/bin/kubeadm`.
    program: Vec<String>,
    endpoint: Option<String>,
    flags: Vec<Flag>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Secrets {
    Exposed,
    Masked,
}

impl Command {
    /// Builds the command that `kubeadm token create --print-join-command` would print.
    ///
    /// # Errors
    ///
    /// Fails if the endpoint is not `host:port`, if a hash is malformed, or if there is no hash.
    ///
    /// ```
    /// let token = "abcdef.0123456789abcdef".parse()?;
    /// let hash = format!("sha256:{}", "5b".repeat(32));
    /// let command = kuberefit::join::Command::new("192.0.2.10:6443", token, vec![hash])?;
    ///
    /// let start = "kubeadm join 192.0.2.10:6443 --token abcdef.0123456789abcdef";
    /// assert!(command.expose().starts_with(start));
    /// assert_eq!(command.endpoint(), Some("192.0.2.10:6443"));
    /// assert!(!command.is_control_plane());
    /// # Ok::<(), kuberefit::Error>(())
    /// ```
    pub fn new(endpoint: impl Into<String>, token: Token, ca_hashes: Vec<String>) -> Result<Self> {
        let endpoint = endpoint.into();
        check_endpoint(&endpoint)?;
        let mut flags = vec![Flag {
            name: TOKEN,
            value: FlagValue::Token(token),
        }];
        for hash in ca_hashes {
            check_ca_hash(&hash)?;
            flags.push(Flag {
                name: CA_HASH,
                value: FlagValue::Text(hash),
            });
        }
        let command = Self {
            program: vec!["kubeadm".into()],
            endpoint: Some(endpoint),
            flags,
        };
        command.check_discovery()?;
        Ok(command)
    }

    /// The API server, as `host:port`. A command with `--config` or `--discovery-file` may omit it.
    pub fn endpoint(&self) -> Option<&str> {
        self.endpoint.as_deref()
    }

    /// The value of `--discovery-token`, or else of `--token`, or else of `--tls-bootstrap-token`.
    pub fn token(&self) -> Option<&Token> {
        self.token_value(DISCOVERY_TOKEN)
            .or_else(|| self.token_value(TOKEN))
            .or_else(|| self.token_value(TLS_BOOTSTRAP_TOKEN))
    }

    /// Every value of `--discovery-token-ca-cert-hash`.
    pub fn ca_hashes(&self) -> Vec<String> {
        self.list_values(CA_HASH)
    }

    /// Whether the node joins the control plane.
    pub fn is_control_plane(&self) -> bool {
        self.is_set(CONTROL_PLANE)
    }

    /// The value of `--node-name`.
    pub fn node_name(&self) -> Option<&str> {
        self.text_value("node-name")
    }

    /// The value of `--cri-socket`.
    pub fn cri_socket(&self) -> Option<&str> {
        self.text_value("cri-socket")
    }

    /// The command on one line, with its secrets, quoted for a POSIX shell.
    pub fn expose(&self) -> String {
        self.print(Secrets::Exposed)
    }

    fn last_value(&self, name: &str) -> Option<&FlagValue> {
        let flag = self.flags.iter().rfind(|flag| flag.name == name)?;
        Some(&flag.value)
    }

    /// Whether the flag is given, with a value that is neither empty nor false.
    pub(super) fn is_set(&self, name: &str) -> bool {
        match self.last_value(name) {
            Some(FlagValue::Text(text)) => !text.is_empty(),
            Some(FlagValue::Switch(is_on)) => *is_on,
            Some(FlagValue::Token(_) | FlagValue::CertificateKey(_)) => true,
            None => false,
        }
    }

    pub(super) fn text_value(&self, name: &str) -> Option<&str> {
        match self.last_value(name)? {
            FlagValue::Text(text) if !text.is_empty() => Some(text),
            _ => None,
        }
    }

    pub(super) fn token_value(&self, name: &str) -> Option<&Token> {
        match self.last_value(name)? {
            FlagValue::Token(token) => Some(token),
            _ => None,
        }
    }

    pub(super) fn certificate_key(&self) -> Option<&CertificateKey> {
        match self.last_value(CERTIFICATE_KEY)? {
            FlagValue::CertificateKey(key) => Some(key),
            _ => None,
        }
    }

    pub(super) fn list_values(&self, name: &str) -> Vec<String> {
        let mut items = Vec::new();
        for flag in &self.flags {
            if flag.name == name
                && let FlagValue::Text(item) = &flag.value
            {
                items.push(item.clone());
            }
        }
        items
    }

    /// Checks that the command has the flags with which kubeadm finds and verifies the cluster.
    /// They are often missing because a line was lost in copying.
    fn check_discovery(&self) -> Result<()> {
        if self.is_set("config") {
            if self.token().is_some() {
                return Err(invalid(
                    "--config cannot be mixed with a token; put the token in the file",
                ));
            }
            return Ok(());
        }
        if self.is_set("discovery-file") {
            if self.is_set(DISCOVERY_TOKEN) {
                return Err(invalid(
                    "--discovery-file cannot be mixed with --discovery-token; keep only one of \
                     them",
                ));
            }
            return Ok(());
        }
        if self.endpoint.is_none() {
            return Err(invalid(
                "the API server's host:port is missing after `kubeadm join`",
            ));
        }
        if !self.is_set(TOKEN) && !self.is_set(DISCOVERY_TOKEN) {
            return Err(invalid(
                "--token is missing; check that every line was copied",
            ));
        }
        if !self.is_set(CA_HASH) && !self.is_set(SKIP_CA_VERIFICATION) {
            return Err(invalid(
                "--discovery-token-ca-cert-hash is missing; check that every line was copied",
            ));
        }
        Ok(())
    }

    fn set_endpoint(&mut self, word: &str) -> Result<()> {
        if self.endpoint.is_some() {
            return Err(invalid(
                "a word after the endpoint belongs to no flag; check for a lost flag or a stray \
                 space",
            ));
        }
        check_endpoint(word)?;
        self.endpoint = Some(word.to_owned());
        Ok(())
    }

    fn print(&self, secrets: Secrets) -> String {
        let mut words = Vec::new();
        for word in &self.program {
            words.push(print_program_word(word, secrets));
        }
        words.push("join".into());
        if let Some(endpoint) = &self.endpoint {
            words.push(shell_word(endpoint));
        }
        for flag in &self.flags {
            words.push(print_flag(flag, secrets));
        }
        let line = words.join(" ");
        match secrets {
            Secrets::Exposed => line,
            // Tokens are masked in the whole line, because one may also be part of a URL or a path.
            Secrets::Masked => token::mask_tokens(&line),
        }
    }
}

fn print_program_word(word: &str, secrets: Secrets) -> String {
    // A variable, as in `sudo https_proxy=… kubeadm`, may hold a proxy's URL with its password.
    if secrets == Secrets::Masked
        && let Some((variable, _)) = word.split_once('=')
        && !variable.starts_with('-')
    {
        return format!("{}={MASK}", shell_word(variable));
    }
    shell_word(word)
}

/// Prints one flag. It never masks a token, because the caller masks those in the whole line.
fn print_flag(flag: &Flag, secrets: Secrets) -> String {
    let name = flag.name;
    match &flag.value {
        FlagValue::Switch(true) => format!("--{name}"),
        FlagValue::Switch(false) => format!("--{name}=false"),
        FlagValue::Text(text) if text.starts_with('-') => format!("--{name}={}", shell_word(text)),
        FlagValue::Text(text) => format!("--{name} {}", shell_word(text)),
        FlagValue::Token(token) => format!("--{name} {}", token.expose()),
        FlagValue::CertificateKey(key) => match secrets {
            Secrets::Exposed => format!("--{name} {}", key.expose()),
            Secrets::Masked => format!("--{name} {MASK}"),
        },
    }
}

/// The index of the word that names kubeadm. Only `sudo` and its arguments may come before it.
fn find_kubeadm(words: &[Word]) -> Option<usize> {
    let index = words.windows(2).position(|pair| {
        let argument = &pair[1].text;
        is_program(&pair[0], "kubeadm") && (argument == "join" || argument.starts_with('-'))
    })?;
    let is_run_directly_or_by_sudo = index == 0 || is_program(&words[0], "sudo");
    is_run_directly_or_by_sudo.then_some(index)
}

fn is_program(word: &Word, name: &str) -> bool {
    word.text.rsplit('/').next() == Some(name)
}

fn not_a_join_command() -> Error {
    invalid(
        "this is not `kubeadm join`; `kubeadm token create --print-join-command` prints a join \
         command",
    )
}

impl FromStr for Command {
    type Err = Error;

    fn from_str(pasted: &str) -> Result<Self> {
        text::check_size(pasted.len(), MAX_INPUT_BYTES, "a join command")?;
        let words = words::split(pasted)?;
        let kubeadm_index = find_kubeadm(&words).ok_or_else(not_a_join_command)?;
        let (program, arguments) = words.split_at(kubeadm_index + 1);
        let mut command = Self {
            program: program.iter().map(|word| word.text.clone()).collect(),
            endpoint: None,
            flags: Vec::new(),
        };

        // Flags may come before the word `join` as well as after it.
        let mut has_seen_join = false;
        let mut arguments = arguments.iter();
        while let Some(word) = arguments.next() {
            let on_this_line = |error: Error| error.on_line(word.line);
            if word.text.starts_with('-') {
                let flags = flags::parse(&word.text, &mut arguments).map_err(on_this_line)?;
                command.flags.extend(flags);
            } else if has_seen_join {
                command.set_endpoint(&word.text).map_err(on_this_line)?;
            } else if word.text == "join" {
                has_seen_join = true;
            } else {
                return Err(not_a_join_command());
            }
        }
        if !has_seen_join {
            return Err(not_a_join_command());
        }
        command.check_discovery()?;
        Ok(command)
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.print(Secrets::Masked))
    }
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Command({self})")
    }
}
