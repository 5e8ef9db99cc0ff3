//! How to run a program on one node: an entry under `nodes` in a targets file.

use std::fmt;

use super::machine::Machine;
use crate::error::{Error, Result};
use crate::fields::{Codes, Fields};
use crate::manifest::Node as YamlNode;

const EXPECTED_FORMS: &str =
    "a node is reached by `local`, `{ssh: user@host}` or `{exec: [program, arguments]}`";

/// How commands reach a node. With neither `ssh` nor `prefix`, they run on the local machine.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Access {
    /// The destination that `ssh` is given.
    pub ssh: Option<String>,
    pub ssh_config: Option<String>,
    /// A program and its arguments, such as `docker exec -i NAME`, that run a command on the node.
    pub prefix: Vec<String>,
    pub sudo: bool,
}

/// How commands reach a node's host, for [`Targets::node`](crate::Targets::node).
///
/// In a destination or an argument, `{name}` and `{address}` stand for the Node's name and address.
#[derive(Clone, PartialEq, Eq)]
#[must_use]
pub struct HostAccess(pub(super) Access);

impl HostAccess {
    /// The host is the machine on which this program runs.
    pub fn local() -> Self {
        Self(Access::default())
    }

    /// The host is reached with your `ssh` command, at a destination such as `ubuntu@{address}`.
    pub fn ssh(destination: impl Into<String>) -> Self {
        Self(Access {
            ssh: Some(destination.into()),
            ..Access::default()
        })
    }

    /// The host is reached through a program, which must run the command that follows its arguments.
    pub fn exec(
        program: impl Into<String>,
        arguments: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let mut prefix = vec![program.into()];
        prefix.extend(arguments.into_iter().map(Into::into));
        Self(Access {
            prefix,
            ..Access::default()
        })
    }

    /// Gives `ssh` this configuration file instead of the default one.
    pub fn ssh_config(mut self, path: impl Into<String>) -> Self {
        self.0.ssh_config = Some(path.into());
        self
    }

    /// Runs commands with `sudo -n`.
    pub fn sudo(mut self) -> Self {
        self.0.sudo = true;
        self
    }
}

// The arguments are left out, because one may be a password.
impl fmt::Debug for HostAccess {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("HostAccess").finish_non_exhaustive()
    }
}

impl Access {
    pub(super) fn read(entry: YamlNode<'_>, codes: Codes) -> Result<Self> {
        if entry
            .text()
            .is_some_and(|word| word.trim().eq_ignore_ascii_case("local"))
        {
            return Ok(Self::default());
        }
        let fields = Fields::of(entry, codes, EXPECTED_FORMS)?;
        fields.allow(&["ssh", "sshConfig", "exec", "sudo"])?;
        let ssh = fields.text("ssh")?.map(str::to_owned);
        let ssh_config = fields.text("sshConfig")?.map(str::to_owned);
        let mut prefix = Vec::new();
        if let Some(exec) = fields.get("exec") {
            let expected = "`exec` is a list: a program, then each argument. Quote \"{name}\"";
            prefix = words_of(exec).ok_or_else(|| fields.invalid(expected, "exec"))?;
        }
        let sudo = fields.flag("sudo")?;

        let has_options =
            |host: &String| host.starts_with('-') || host.contains(char::is_whitespace);
        if ssh.as_ref().is_some_and(has_options) {
            return Err(fields.invalid(
                "`ssh` takes only a destination, such as user@host or \
                ssh://user@host:2222; put options in ssh's configuration",
                "ssh",
            ));
        }
        if ssh.is_none() && ssh_config.is_some() {
            return Err(fields.invalid("`sshConfig` goes with `ssh`", "sshConfig"));
        }
        let has_exec = !prefix.is_empty();
        // Exactly one of `ssh` and `exec` must be given.
        if ssh.is_some() == has_exec {
            return Err(fields.invalid(EXPECTED_FORMS, "exec"));
        }
        Ok(Self {
            ssh,
            ssh_config,
            prefix,
            sudo,
        })
    }

    /// Replaces `{name}` and `{address}` by a node's name and address.
    pub(super) fn for_node(mut self, node: &str, machine: &Machine) -> Result<Self> {
        for word in self.ssh.iter_mut().chain(&mut self.prefix) {
            if word.contains("{address}") {
                let Some(address) = machine.address else {
                    return Err(Error::new(
                        "no-target",
                        format!("{node} has no address; name its host in the targets"),
                    ));
                };
                *word = word.replace("{address}", &address.to_string());
            }
            *word = word.replace("{name}", node);
        }
        Ok(self)
    }
}

/// The strings of a list. It is `None` if the list is empty or has anything else.
fn words_of(list: YamlNode<'_>) -> Option<Vec<String>> {
    let mut words = Vec::new();
    for item in list.items()? {
        words.push(item.text()?.to_owned());
    }
    if words.is_empty() { None } else { Some(words) }
}
