//! Reads a targets file, which says how to reach a cluster's API server and its nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use super::access::{Access, HostAccess};
use super::machine::Machine;
use crate::error::{Error, Result};
use crate::fields::{Codes, Fields};
use crate::manifest::{Node as YamlNode, Reader};
use crate::text;

const CODES: Codes = Codes {
    invalid: "targets-invalid",
    unknown_field: "targets-unknown-field",
};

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

impl Targets {
    /// The most bytes that a targets file may have: 4 MiB.
    pub const MAX_BYTES: u64 = 4 << 20;

    /// Reads a targets file, in YAML or JSON.
    ///
    /// # Errors
    ///
    /// A field is unknown, repeated or malformed, or the file is empty. An empty file is more
    /// likely a mistake than a wish for the defaults, which is written `{}`.
    pub fn from_slice(bytes: &[u8]) -> Result<Self> {
        text::check_size(bytes.len(), Self::MAX_BYTES as usize, "a targets file")?;
        let text = text::decode(bytes)?;
        let mut reader = Reader::new(&text);
        let expected = "the targets are one mapping, with fields such as `kubeconfig` and \
            `nodes`; for all defaults, write `{}`";
        let document = reader
            .next_document()?
            .ok_or_else(|| Error::new(CODES.invalid, expected))?;
        if let Some(second) = reader.next_document()? {
            return Err(Error::new(CODES.invalid, expected).on_line(second.root().line()));
        }
        let targets =
            Fields::of(document.root(), CODES, expected).and_then(|fields| Self::read(&fields));
        targets.map_err(Error::shortened)
    }

    /// Uses this kubeconfig instead of kubectl's choice.
    ///
    /// ```
    /// use kuberefit::{HostAccess, Targets};
    ///
    /// let ssh = HostAccess::ssh("ubuntu@{address}").sudo();
    /// let built = Targets::default().kubeconfig("config").context("prod").node("*", ssh);
    /// let file = "{kubeconfig: config, context: prod, nodes: {'*': {ssh: 'ubuntu@{address}', sudo: true}}}";
    /// assert_eq!(built, file.parse()?);
    /// # Ok::<(), kuberefit::Error>(())
    /// ```
    #[must_use]
    pub fn kubeconfig(mut self, path: impl Into<String>) -> Self {
        self.kubeconfig = Some(path.into());
        self
    }

    /// Uses this context instead of the kubeconfig's current one.
    #[must_use]
    pub fn context(mut self, name: impl Into<String>) -> Self {
        self.context = Some(name.into());
        self
    }

    /// Uses this image for the pods that test the network.
    #[must_use]
    pub fn probe_image(mut self, image: impl Into<String>) -> Self {
        self.probe_image = Some(image.into());
        self
    }

    /// Says how to reach the host of the Node with this name. The name `*` stands for all others.
    #[must_use]
    pub fn node(mut self, name: impl AsRef<str>, access: HostAccess) -> Self {
        self.nodes
            .insert(name.as_ref().trim().to_ascii_lowercase(), access.0);
        self
    }

    fn read(fields: &Fields<'_>) -> Result<Self> {
        fields.allow(&["kubeconfig", "context", "management", "probeImage", "nodes"])?;
        let text_of = |key| fields.text(key).map(|text| text.map(str::to_owned));
        Ok(Self {
            kubeconfig: text_of("kubeconfig")?,
            context: text_of("context")?,
            management: fields.get("management").map(Management::read).transpose()?,
            probe_image: text_of("probeImage")?,
            nodes: match fields.get("nodes") {
                Some(nodes) => read_nodes(nodes)?,
                None => BTreeMap::new(),
            },
        })
    }
}

fn read_nodes(nodes: YamlNode<'_>) -> Result<BTreeMap<String, Access>> {
    let expected = "`nodes` is a mapping from each Node's name, or \"*\", to its host";
    Fields::of(nodes, CODES, expected)?;
    let mut by_name = BTreeMap::new();
    for (key, value) in nodes.merged_pairs() {
        let name = key.text().unwrap_or_default().trim().to_ascii_lowercase();
        if !is_node_name_or_wildcard(&name) || by_name.contains_key(&name) {
            let message = "each key of `nodes` is one Node's name, or \"*\" for all the others, \
                and is given once";
            return Err(Error::new(CODES.invalid, message).on_line(key.line()));
        }
        by_name.insert(name, Access::read(value, CODES)?);
    }
    Ok(by_name)
}

fn is_node_name_or_wildcard(key: &str) -> bool {
    let is_allowed =
        |character: char| character.is_ascii_alphanumeric() || ".-".contains(character);
    key == "*" || (!key.is_empty() && key.chars().all(is_allowed))
}

impl Management {
    fn read(mapping: YamlNode<'_>) -> Result<Self> {
        let expected = "`management` is a mapping with `kubeconfig`, `context` or both";
        let fields = Fields::of(mapping, CODES, expected)?;
        fields.allow(&["kubeconfig", "context"])?;
        let kubeconfig = fields.text("kubeconfig")?.map(str::to_owned);
        let context = fields.text("context")?.map(str::to_owned);
        if kubeconfig.is_none() && context.is_none() {
            return Err(fields.invalid(expected, "kubeconfig"));
        }
        Ok(Self {
            kubeconfig,
            context,
        })
    }
}

/// The kubeconfig's path, exactly as the targets give it, and the name of the context.
pub fn api_server(targets: &Targets) -> (Option<&str>, Option<&str>) {
    (targets.kubeconfig.as_deref(), targets.context.as_deref())
}

/// The kubeconfig's path and the context for the management plane, if the targets name one.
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

/// The hosts that the targets name one by one.
pub fn named_hosts(targets: &Targets) -> BTreeSet<String> {
    targets
        .nodes
        .keys()
        .filter(|name| *name != "*")
        .cloned()
        .collect()
}

pub fn probe_image(targets: &Targets) -> &str {
    targets.probe_image.as_deref().unwrap_or("busybox:1.37")
}

/// How to reach one node, with its name and address filled in.
pub fn access_for_node(targets: &Targets, node: &str, machine: &Machine) -> Result<Access> {
    match targets.nodes.get(node).or_else(|| targets.nodes.get("*")) {
        Some(access) => access.clone().for_node(node, machine),
        None => {
            let message = format!(
                "the targets do not say how to reach {node}; add it under `nodes`, or give the \
                 command --ssh"
            );
            Err(Error::new("no-target", message))
        }
    }
}

impl FromStr for Targets {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::from_slice(text.as_bytes())
    }
}

// The `exec` lists are left out, because one may have a password among its arguments.
impl fmt::Debug for Targets {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Targets")
            .field("context", &self.context)
            .field("nodes", &self.nodes.keys())
            .finish_non_exhaustive()
    }
}
