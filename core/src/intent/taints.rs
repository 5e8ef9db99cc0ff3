//! The intent to add taints to nodes, or remove them.

use serde::Serialize;

use super::accept::accepted_risks;
use super::shared::lowercase_list;
use crate::error::Result;
use crate::fields::Fields;
use crate::taint::{Edit, MAX_ENTRIES};

/// Add taints to nodes, or remove them. A node that needs no change is left alone.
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
    /// The names of the Nodes. Give either `nodes` or `selector`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<String>,
    /// A label selector for the Nodes, written as for `kubectl get -l`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,
    /// The edits, written as for `kubectl taint`. `key=value:Effect` adds a taint, and
    /// `key:Effect-` or `key-` removes one.
    pub taints: Vec<String>,
    /// The codes of the risks that you accept.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(test, schemars(with = "Vec<crate::schema::Accepted>"))]
    pub accept: Vec<String>,
}

impl EditTaints {
    /// Make these edits on the nodes with these names.
    pub fn on(
        nodes: impl IntoIterator<Item = impl Into<String>>,
        taints: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self {
            nodes: nodes.into_iter().map(Into::into).collect(),
            taints: taints.into_iter().map(Into::into).collect(),
            ..Self::default()
        }
    }

    pub(super) fn read(fields: &Fields<'_>) -> Result<Self> {
        fields.allow(&["kind", "nodes", "selector", "taints", "accept"])?;
        // A Node's name is always in lower case.
        let nodes = lowercase_list(fields, "nodes")?;
        let selector = fields.selector("selector")?;
        let (taints, lines): (Vec<&str>, Vec<usize>) = fields.list("taints")?.into_iter().unzip();
        let has_nodes = !nodes.is_empty();
        let has_both_or_neither = has_nodes == selector.is_some();
        if has_both_or_neither {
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
        Edit::parse_all(&taints).map_err(|(index, error)| error.on_line(lines[index]))?;
        Ok(Self {
            nodes,
            selector: selector.map(str::to_owned),
            taints: taints.into_iter().map(str::to_owned).collect(),
            accept: accepted_risks(fields)?,
        })
    }
}
