//! The intent to add taints to nodes, or remove them.

use serde::Serialize;

use crate::error::Result;
use crate::fields::Fields;
use crate::taint::{Edit, MAX_ENTRIES};

/// Add taints to nodes, or remove them. What is already so is left alone.
///
/// ```
/// use kuberefit::{EditTaints, Intent};
///
/// let intent = EditTaints::on(["w1"], ["old-"]);
/// assert_eq!(Intent::from(intent), "{kind: EditTaints, nodes: w1, taints: old-}".parse()?);
/// # Ok::<(), kuberefit::Error>(())
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct EditTaints {
    /// The Nodes' names. Give these or a selector.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<String>,
    /// The Nodes' labels, as `kubectl get -l` takes them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,
    /// As `kubectl taint` takes them: `key=value:Effect` adds, `key:Effect-` and `key-` remove.
    pub taints: Vec<String>,
    /// The codes of the risks that are accepted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub accept: Vec<String>,
}

impl EditTaints {
    /// Make these edits on the nodes with these names.
    pub fn on(
        nodes: impl IntoIterator<Item = impl Into<String>>,
        taints: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let (nodes, taints) = (
            nodes.into_iter().map(Into::into),
            taints.into_iter().map(Into::into),
        );
        Self {
            nodes: nodes.collect(),
            taints: taints.collect(),
            ..Self::default()
        }
    }

    pub(super) fn read(fields: &Fields<'_>) -> Result<Self> {
        fields.allow(&["kind", "nodes", "selector", "taints", "accept"])?;
        let (nodes, selector, taints) = (
            fields.list("nodes")?,
            fields.selector("selector")?,
            fields.list("taints")?,
        );
        if nodes.is_empty() == selector.is_none() {
            return Err(fields.invalid(
                "EditTaints takes either `nodes: [worker-1]` or `selector: disk=ssd`",
                "selector",
            ));
        }
        if taints.is_empty() {
            let message = format!(
                "EditTaints takes 1 to {MAX_ENTRIES} taints, as in `taints: [gpu=yes:NoSchedule]`"
            );
            return Err(fields.invalid(message, "taints"));
        }
        let typed: Vec<&str> = taints.iter().map(|(typed, _)| *typed).collect();
        Edit::parse_all(&typed).map_err(|(index, error)| error.on_line(taints[index].1))?;
        Ok(Self {
            // A Node's name is always in lower case.
            nodes: nodes
                .into_iter()
                .map(|(name, _)| name.to_ascii_lowercase())
                .collect(),
            selector: selector.map(str::to_owned),
            taints: taints
                .into_iter()
                .map(|(typed, _)| typed.to_owned())
                .collect(),
            accept: super::accepted(fields)?,
        })
    }
}
