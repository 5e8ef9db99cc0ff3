//! The intents to rename a node, and to join one.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::error::Result;
use crate::fields::Fields;
use crate::labels;
use crate::taint::{self, Taint};

/// Give a worker another name, and keep all else.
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
    /// The Node's name now.
    pub node: String,
    /// Its name afterwards, which becomes the hostname too.
    pub new_name: String,
    /// The codes of the risks that are accepted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub accept: Vec<String>,
}

/// Join a host to a kubeadm cluster as a worker.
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
#[non_exhaustive]
pub struct JoinNode {
    /// The new Node's name, under which the targets have the host. It becomes the hostname too.
    pub name: String,
    /// The new Node's labels, which may be roles.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Each as `key=value:Effect` or `key:Effect`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<String>,
    /// The codes of the risks that are accepted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub accept: Vec<String>,
}

/// kubeadm lowers a name's case. A name becomes a label's value, and so may be no longer than one.
fn name(fields: &Fields<'_>, key: &str, longest: usize) -> Result<String> {
    let typed = fields
        .text(key)?
        .ok_or_else(|| fields.invalid(format!("the intent lacks `{key}`, a Node's name"), key))?;
    let name = typed.to_ascii_lowercase();
    if name.len() > longest || !labels::is_domain(&name) {
        let rule = format!(
            "up to {longest} letters, digits, '-' and '.', with a letter or digit at each end of each part"
        );
        return Err(fields.invalid(
            format!("\"{typed}\" is not a Node's name, which has {rule}"),
            key,
        ));
    }
    Ok(name)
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
        let (node, new_name) = (name(fields, "node", 253)?, name(fields, "newName", 63)?);
        if node == new_name {
            return Err(fields.invalid(
                format!("{node} is both the old name and the new"),
                "newName",
            ));
        }
        Ok(Self {
            node,
            new_name,
            accept: super::accepted(fields)?,
        })
    }
}

impl JoinNode {
    /// Join the host that the targets have under this name.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }

    pub(super) fn read(fields: &Fields<'_>) -> Result<Self> {
        fields.allow(&["kind", "name", "labels", "taints", "accept"])?;
        let mut join = Self::new(name(fields, "name", 63)?);
        for (key, value, line) in fields.pairs("labels")? {
            if let Some(flaw) = labels::key_flaw(key).or_else(|| labels::value_flaw(value)) {
                return Err(fields
                    .invalid(
                        format!("\"{key}={value}\" is not a label: {flaw}"),
                        "labels",
                    )
                    .on_line(line));
            }
            join.labels.insert(key.into(), value.into());
        }
        let mut taints: Vec<Taint> = Vec::new();
        for (typed, line) in fields.list("taints")? {
            taints.push(
                typed
                    .parse::<Taint>()
                    .map_err(|error| error.on_line(line))?,
            );
            join.taints.push(typed.into());
        }
        taint::validate(&taints)
            .map_err(|error| error.on_line(fields.get("taints").map_or(1, |list| list.line())))?;
        Ok(Self {
            accept: super::accepted(fields)?,
            ..join
        })
    }
}
