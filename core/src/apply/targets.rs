//! How to reach a cluster's API server and its nodes.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use super::machine::Machine;
use crate::error::{Error, Result};
use crate::fields::{Codes, Fields};
use crate::manifest::{Node, Reader};
use crate::text;

const CODES: Codes = Codes {
    invalid: "targets-invalid",
    unknown_field: "targets-unknown-field",
};
const WAYS: &str =
    "a node is reached by `local`, `{ssh: user@host}` or `{exec: [program, arguments]}`";

/// How to reach a cluster and its nodes: the content of a `targets.yaml`.
///
/// The default is kubectl's own choice of cluster, and no nodes.
///
/// # Example
///
/// ```
/// use kuberefit::Targets;
///
/// "context: prod\nnodes: {'*': {ssh: 'ubuntu@{address}', sudo: true}}".parse::<Targets>()?;
/// assert_eq!("nodes: {a: remote}".parse::<Targets>().unwrap_err().code(), "targets-invalid");
/// # Ok::<(), kuberefit::Error>(())
/// ```
///
/// ```
/// use kuberefit::Targets;
///
/// let targets = Targets::from_slice(br#"nodes: {"*": {ssh: "ubuntu@{address}", sudo: true}}"#)?;
/// assert_ne!(targets, Targets::default());
/// # Ok::<(), kuberefit::Error>(())
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename_all = "camelCase"))]
pub struct Targets {
    /// Without one, kubectl's choice, or else the service account of the pod that this runs in.
    #[cfg_attr(test, schemars(with = "Option<crate::schema::FilePath>"))]
    kubeconfig: Option<String>,
    /// A context of the kubeconfig, in place of its current one.
    context: Option<String>,
    /// The API of a service that manages the cluster, such as Platform9.
    management: Option<Management>,
    /// The image of the pods that try the network. The default is `busybox:1.37`.
    probe_image: Option<String>,
    /// By Node name. `"*"` is for any other.
    #[cfg_attr(
        test,
        schemars(
            with = "BTreeMap<String, crate::schema::Host>",
            default,
            skip_serializing_if = "BTreeMap::is_empty"
        )
    )]
    nodes: BTreeMap<String, Access>,
}

/// How to reach a management plane. It takes one of these fields, or both.
#[derive(Clone, PartialEq, Eq)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Management {
    /// Without one, the cluster's own kubeconfig.
    #[cfg_attr(test, schemars(with = "Option<crate::schema::FilePath>"))]
    kubeconfig: Option<String>,
    /// A context of that kubeconfig, in place of its current one.
    context: Option<String>,
}

/// How to run a program on a node. With neither `ssh` nor a prefix, it is this machine.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Access {
    pub ssh: Option<String>,
    pub ssh_config: Option<String>,
    pub prefix: Vec<String>,
    pub sudo: bool,
}

impl Targets {
    /// The most bytes that a targets file may have: 4 MiB.
    pub const MAX_BYTES: u64 = 4 << 20;

    /// Reads a targets file, in YAML or JSON.
    ///
    /// # Errors
    ///
    /// A field is unknown, repeated or malformed, or the file is empty. An empty file is more likely a
    /// mistake than a wish for the defaults, which is written `{}`.
    pub fn from_slice(bytes: &[u8]) -> Result<Self> {
        text::check_size(bytes.len(), Self::MAX_BYTES as usize, "a targets file")?;
        let text = text::decode(bytes)?;
        let mut reader = Reader::new(&text);
        let expected = "the targets are one mapping, with fields such as `kubeconfig` and `nodes`; `{}` is the least";
        let document = reader
            .next_document()?
            .ok_or_else(|| Error::new(CODES.invalid, expected))?;
        if let Some(second) = reader.next_document()? {
            return Err(Error::new(CODES.invalid, expected).on_line(second.root().line()));
        }
        let fields = Fields::of(document.root(), CODES, expected)?;
        fields.allow(&["kubeconfig", "context", "management", "probeImage", "nodes"])?;
        let owned = |key| Result::<_>::Ok(fields.text(key)?.map(str::to_owned));
        let mut targets = Self {
            kubeconfig: owned("kubeconfig")?,
            context: owned("context")?,
            management: fields.get("management").map(Management::read).transpose()?,
            probe_image: owned("probeImage")?,
            nodes: BTreeMap::new(),
        };
        let Some(nodes) = fields.get("nodes") else {
            return Ok(targets);
        };
        Fields::of(
            nodes,
            CODES,
            "`nodes` is a mapping from each Node's name, or \"*\", to its host",
        )?;
        for (name, access) in nodes.pairs().into_iter().flatten() {
            let key = name.text().unwrap_or_default().trim().to_ascii_lowercase();
            let is_name = !key.is_empty()
                && key
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || ".-".contains(c));
            if !(is_name || key == "*")
                || targets.nodes.insert(key, Access::read(access)?).is_some()
            {
                let message = "each key of `nodes` is one Node's name, or \"*\" for all the others, and is given once";
                return Err(Error::new(CODES.invalid, message).on_line(name.line()));
            }
        }
        Ok(targets)
    }
}

impl Management {
    fn read(node: Node<'_>) -> Result<Self> {
        let expected = "`management` is a mapping with `kubeconfig`, `context` or both";
        let fields = Fields::of(node, CODES, expected)?;
        fields.allow(&["kubeconfig", "context"])?;
        match (
            fields.text("kubeconfig")?.map(str::to_owned),
            fields.text("context")?.map(str::to_owned),
        ) {
            (None, None) => Err(fields.invalid(expected, "kubeconfig")),
            (kubeconfig, context) => Ok(Self {
                kubeconfig,
                context,
            }),
        }
    }
}

impl Access {
    fn read(node: Node<'_>) -> Result<Self> {
        if node
            .text()
            .is_some_and(|word| word.trim().eq_ignore_ascii_case("local"))
        {
            return Ok(Self::default());
        }
        let fields = Fields::of(node, CODES, WAYS)?;
        fields.allow(&["ssh", "sshConfig", "exec", "sudo"])?;
        let prefix = fields.get("exec").map(|exec| {
            let words = exec
                .items()
                .and_then(|words| words.map(|word| Some(word.text()?.to_owned())).collect());
            let wrong = || {
                fields.invalid(
                    "`exec` is a list: a program, then each argument. Quote \"{name}\"",
                    "exec",
                )
            };
            words
                .filter(|words: &Vec<String>| !words.is_empty())
                .ok_or_else(wrong)
        });
        let access = Self {
            ssh: fields.text("ssh")?.map(str::to_owned),
            ssh_config: fields.text("sshConfig")?.map(str::to_owned),
            prefix: prefix.transpose()?.unwrap_or_default(),
            sudo: fields.flag("sudo")?,
        };
        match &access.ssh {
            Some(host) if host.starts_with('-') || host.contains(char::is_whitespace) => Err(fields.invalid(
                "`ssh` takes only a destination, such as user@host or ssh://user@host:2222; put options in ssh's configuration",
                "ssh",
            )),
            None if access.ssh_config.is_some() => Err(fields.invalid("`sshConfig` goes with `ssh`", "sshConfig")),
            ssh if ssh.is_some() != access.prefix.is_empty() => Err(fields.invalid(WAYS, "exec")),
            _ => Ok(access),
        }
    }
}

/// The kubeconfig's path as it was typed, and the context.
pub fn api_server(targets: &Targets) -> (Option<&str>, Option<&str>) {
    (targets.kubeconfig.as_deref(), targets.context.as_deref())
}

/// The same for the management plane, if the targets name one.
pub fn management_server(targets: &Targets) -> Option<(Option<&str>, Option<&str>)> {
    let Management {
        kubeconfig,
        context,
    } = targets.management.as_ref()?;
    Some((
        kubeconfig.as_deref().or(targets.kubeconfig.as_deref()),
        context.as_deref(),
    ))
}

pub fn probe_image(targets: &Targets) -> &str {
    targets.probe_image.as_deref().unwrap_or("busybox:1.37")
}

/// The way to one node, with its name and address filled in.
pub fn route(targets: &Targets, node: &str, machine: &Machine) -> Result<Access> {
    let missing = |message: String| Error::new("no-target", message);
    let entry = targets.nodes.get(node).or_else(|| targets.nodes.get("*"));
    let mut access = entry.cloned().ok_or_else(|| {
        missing(format!(
            "the targets do not say how to reach {node}; add it under `nodes`"
        ))
    })?;
    for word in access.ssh.iter_mut().chain(&mut access.prefix) {
        if word.contains("{address}") {
            let address = machine.address.ok_or_else(|| {
                missing(format!(
                    "{node} has no address; name its host in the targets"
                ))
            })?;
            *word = word.replace("{address}", &address.to_string());
        }
        *word = word.replace("{name}", node);
    }
    Ok(access)
}

impl FromStr for Targets {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::from_slice(text.as_bytes())
    }
}

// A prefix stays out: it may have a password among its arguments.
impl fmt::Debug for Targets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Targets")
            .field("context", &self.context)
            .field("nodes", &self.nodes.keys())
            .finish_non_exhaustive()
    }
}
