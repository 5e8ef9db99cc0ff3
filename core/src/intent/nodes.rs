//! The intents to rename, join or remove a node, and to change its address.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::Serialize;

use super::accept::accepted_risks;
use crate::error::Result;
use crate::fields::Fields;
use crate::labels;
use crate::taint::{self, Taint};

/// The longest name that a Node may have.
const MAX_NAME_LENGTH: usize = 253;
/// The longest new name. The name also becomes the hostname label's value, which has this limit.
const MAX_NEW_NAME_LENGTH: usize = 63;

/// Rename a node, and keep everything else about it.
///
/// ```
/// use kuberefit::{Intent, RenameNode};
///
/// let intent = RenameNode::new("w1", "db-1");
/// assert_eq!(Intent::from(intent), "{kind: RenameNode, node: w1, newName: db-1}".parse()?);
/// # Ok::<(), kuberefit::Error>(())
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RenameNode {
    /// The Node's current name.
    pub node: String,
    /// The Node's new name, which also becomes the hostname.
    pub new_name: String,
    /// The codes of the risks that you accept.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(test, schemars(with = "Vec<crate::schema::Accepted>"))]
    pub accept: Vec<String>,
}

/// Join a host to a kubeadm or MicroK8s cluster. If a worker's Node of this name exists and is
/// not Ready, as after a reinstall, the host joins as that Node.
///
/// ```
/// use kuberefit::{Intent, JoinNode};
///
/// let mut intent = JoinNode::new("w3");
/// intent.labels.insert("disk".into(), "ssd".into());
/// assert_eq!(Intent::from(intent), "{kind: JoinNode, name: w3, labels: {disk: ssd}}".parse()?);
/// # Ok::<(), kuberefit::Error>(())
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct JoinNode {
    /// The new Node's name, which also becomes the hostname. The targets must say how to reach the
    /// host under this name.
    pub name: String,
    /// Whether the host joins as a worker, which is the default, or as a control plane.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<NodeRole>,
    /// The new Node's labels, which may include role labels.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// The new Node's taints, each written as `key=value:Effect` or `key:Effect`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<String>,
    /// The host's IP address by which the other nodes reach it. Without this, a host with several
    /// networks joins by the one that the cluster is on.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    pub address: Option<IpAddr>,
    /// The container runtime's socket. kubeadm needs it if the host has several runtimes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cri_socket: Option<String>,
    /// The preflight checks of `kubeadm join` whose errors are only warnings, such as `Swap`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignore_preflight_errors: Vec<String>,
    /// The codes of the risks that you accept.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(test, schemars(with = "Vec<crate::schema::Accepted>"))]
    pub accept: Vec<String>,
}

/// What a joining host becomes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum NodeRole {
    /// A node that only runs pods.
    Worker,
    /// A node that also runs an API server and a member of etcd. This needs kubeadm.
    ControlPlane,
}

/// Take a worker or a control plane out of a kubeadm cluster. Its host may be dead.
///
/// ```
/// use kuberefit::{Intent, RemoveNode};
///
/// let intent = RemoveNode::new("cp2");
/// assert_eq!(Intent::from(intent), "{kind: RemoveNode, node: cp2}".parse()?);
/// # Ok::<(), kuberefit::Error>(())
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RemoveNode {
    /// The Node's name.
    pub node: String,
    /// The codes of the risks that you accept.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(test, schemars(with = "Vec<crate::schema::Accepted>"))]
    pub accept: Vec<String>,
}

/// Make a node use another IP address. Its host must have that address already.
///
/// ```
/// use kuberefit::{Intent, ChangeNodeAddress};
///
/// let intent = ChangeNodeAddress::new("cp1", [192, 0, 2, 50]);
/// assert_eq!(Intent::from(intent), "{kind: ChangeNodeAddress, node: cp1, address: 192.0.2.50}".parse()?);
/// # Ok::<(), kuberefit::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ChangeNodeAddress {
    /// The Node's name.
    pub node: String,
    /// The new address, which the host has beside the old one or in its place.
    #[cfg_attr(test, schemars(with = "String"))]
    pub address: IpAddr,
    /// The codes of the risks that you accept.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(test, schemars(with = "Vec<crate::schema::Accepted>"))]
    pub accept: Vec<String>,
}

fn role(fields: &Fields<'_>) -> Result<Option<NodeRole>> {
    match fields.text("role")?.map(str::to_ascii_lowercase).as_deref() {
        None => Ok(None),
        Some("worker") => Ok(Some(NodeRole::Worker)),
        Some("control-plane") => Ok(Some(NodeRole::ControlPlane)),
        Some(_) => Err(fields.invalid("`role` must be worker or control-plane", "role")),
    }
}

/// Reads a Node's name, and puts it in lower case as kubeadm does.
fn node_name(fields: &Fields<'_>, key: &str, max_length: usize) -> Result<String> {
    let Some(name_as_written) = fields.text(key)? else {
        return Err(fields.invalid(
            format!("the intent lacks `{key}`; set it to a Node's name"),
            key,
        ));
    };
    let name = name_as_written.to_ascii_lowercase();
    if name.len() > max_length || !labels::is_dns_subdomain(&name) {
        let message = format!(
            "\"{name_as_written}\" is not a Node's name, which has up to {max_length} letters, \
             digits, '-' and '.', with a letter or digit at each end of each part"
        );
        return Err(fields.invalid(message, key));
    }
    Ok(name)
}

fn node_labels(fields: &Fields<'_>) -> Result<BTreeMap<String, String>> {
    let mut node_labels = BTreeMap::new();
    for (key, value, line) in fields.pairs("labels")? {
        if let Some(problem) = labels::key_problem(key).or_else(|| labels::value_problem(value)) {
            let message = format!("\"{key}={value}\" is not a label: {problem}");
            return Err(fields.invalid(message, "labels").on_line(line));
        }
        node_labels.insert(key.to_owned(), value.to_owned());
    }
    Ok(node_labels)
}

/// Validates the taints, and returns them as the user wrote them.
fn node_taints(fields: &Fields<'_>) -> Result<Vec<String>> {
    let mut taint_texts = Vec::new();
    let mut parsed_taints = Vec::new();
    for (taint_text, line) in fields.list("taints")? {
        let parsed = taint_text
            .parse::<Taint>()
            .map_err(|error| error.on_line(line))?;
        parsed_taints.push(parsed);
        taint_texts.push(taint_text.to_owned());
    }
    let list_line = fields.get("taints").map_or(1, |list| list.line());
    taint::validate(&parsed_taints).map_err(|error| error.on_line(list_line))?;
    Ok(taint_texts)
}

fn address(fields: &Fields<'_>) -> Result<Option<IpAddr>> {
    let Some(text) = fields.text("address")? else {
        return Ok(None);
    };
    match text.parse::<IpAddr>() {
        Ok(address) if !address.is_loopback() && !address.is_unspecified() => Ok(Some(address)),
        _ => {
            let message = "`address` must be an IP address that other nodes can reach, such as \
                192.0.2.13, without a prefix length";
            Err(fields.invalid(message, "address"))
        }
    }
}

/// Reads the socket as a URL. A bare path means a Unix socket, as it does to kubeadm.
fn cri_socket(fields: &Fields<'_>) -> Result<Option<String>> {
    let Some(text) = fields.text("criSocket")? else {
        return Ok(None);
    };
    let path = text.strip_prefix("unix://").unwrap_or(text);
    if !path.starts_with('/') || !path.chars().all(|character| character.is_ascii_graphic()) {
        let message = "`criSocket` must be a socket such as unix:///run/containerd/containerd.sock";
        return Err(fields.invalid(message, "criSocket"));
    }
    Ok(Some(format!("unix://{path}")))
}

fn ignored_checks(fields: &Fields<'_>) -> Result<Vec<String>> {
    const KEY: &str = "ignorePreflightErrors";
    let mut checks = Vec::new();
    for (check, line) in fields.list(KEY)? {
        let is_one_word = check.chars().all(|character| character.is_ascii_graphic());
        if !is_one_word || check.eq_ignore_ascii_case("all") {
            let message = "name each check as kubeadm's error does, such as Swap for [ERROR Swap]; \
                `all` would also hide the errors that make the join fail";
            return Err(fields.invalid(message, KEY).on_line(line));
        }
        checks.push(check.to_owned());
    }
    Ok(checks)
}

impl RenameNode {
    /// Rename the Node `node`.
    pub fn new(node: impl Into<String>, new_name: impl Into<String>) -> Self {
        Self {
            node: node.into(),
            new_name: new_name.into(),
            accept: Vec::new(),
        }
    }

    pub(super) fn read(fields: &Fields<'_>) -> Result<Self> {
        fields.allow(&["kind", "node", "newName", "accept"])?;
        let node = node_name(fields, "node", MAX_NAME_LENGTH)?;
        let new_name = node_name(fields, "newName", MAX_NEW_NAME_LENGTH)?;
        if node == new_name {
            return Err(fields.invalid(
                format!("{node} is both the old name and the new"),
                "newName",
            ));
        }
        Ok(Self {
            node,
            new_name,
            accept: accepted_risks(fields)?,
        })
    }
}

impl JoinNode {
    /// Join the host that has this name in the targets.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }

    pub(crate) fn is_control_plane(&self) -> bool {
        self.role == Some(NodeRole::ControlPlane)
    }

    pub(super) fn read(fields: &Fields<'_>) -> Result<Self> {
        fields.allow(&[
            "kind",
            "name",
            "role",
            "labels",
            "taints",
            "address",
            "criSocket",
            "ignorePreflightErrors",
            "accept",
        ])?;
        Ok(Self {
            name: node_name(fields, "name", MAX_NEW_NAME_LENGTH)?,
            role: role(fields)?,
            labels: node_labels(fields)?,
            taints: node_taints(fields)?,
            address: address(fields)?,
            cri_socket: cri_socket(fields)?,
            ignore_preflight_errors: ignored_checks(fields)?,
            accept: accepted_risks(fields)?,
        })
    }
}

impl RemoveNode {
    /// Remove the Node `node`.
    pub fn new(node: impl Into<String>) -> Self {
        Self {
            node: node.into(),
            accept: Vec::new(),
        }
    }

    pub(super) fn read(fields: &Fields<'_>) -> Result<Self> {
        fields.allow(&["kind", "node", "accept"])?;
        Ok(Self {
            node: node_name(fields, "node", MAX_NAME_LENGTH)?,
            accept: accepted_risks(fields)?,
        })
    }
}

impl ChangeNodeAddress {
    /// Make the Node `node` use this address.
    pub fn new(node: impl Into<String>, address: impl Into<IpAddr>) -> Self {
        Self {
            node: node.into(),
            address: address.into(),
            accept: Vec::new(),
        }
    }

    pub(super) fn read(fields: &Fields<'_>) -> Result<Self> {
        fields.allow(&["kind", "node", "address", "accept"])?;
        let node = node_name(fields, "node", MAX_NAME_LENGTH)?;
        let Some(address) = address(fields)? else {
            let message = "the intent lacks `address`; set it to the node's new IP address";
            return Err(fields.invalid(message, "address"));
        };
        Ok(Self {
            node,
            address,
            accept: accepted_risks(fields)?,
        })
    }
}
