//! The edit that a job wants to make, and what an owner needs in order to plan it.

use crate::field_edits::FieldEdits;
use serde_json::{Value, json};

use super::ownership_metadata;
use crate::error::Result;
use crate::manifest::FieldPath;
use crate::snapshot::views::{Metadata, NODE, WithMetadata};
use crate::snapshot::{Kind, Need, Object, Presence, Snapshot};

/// An edit to one part of an object, such as its pod spec. The same edit can be made to a chart's
/// values for that part, or to a patch for it.
pub(crate) struct DesiredEdit<'w> {
    pub object: &'w Object,
    /// The path of the edited part within the object.
    pub part: FieldPath,
    /// Makes the edit. It must be idempotent, and return `None` for a value of the wrong shape.
    pub change: &'w dyn Fn(&mut Value) -> Option<()>,
    /// The changes that the edit makes to the live object. It is empty if the object already has
    /// the edit.
    pub live: &'w FieldEdits,
    /// The lists and other fields of the part that the edit relies on, such as `tolerations`. A
    /// list in Helm values or in a patch replaces the whole list that it overrides. So each of
    /// these fields is written out in full, with its existing entries.
    pub lists: Vec<FieldPath>,
    /// Given a chart's name and its known values, returns the path of the part in those values.
    pub values_path: &'w dyn Fn(&str, &Value) -> Option<FieldPath>,
    /// The directory that the user passes to kubeadm as `--patches`, if not the default.
    pub patch_directory: Option<&'w str>,
}

/// The state of one search for an owner.
pub(super) struct OwnerContext<'c> {
    pub snapshot: &'c Snapshot,
    pub edit: &'c DesiredEdit<'c>,
    /// The metadata of the edited object.
    pub metadata: Metadata,
    /// The edited part as it is in the cluster now.
    pub live_part: Value,
    /// The edited part as the chart's values set it, once those have been read.
    pub chart_values: Value,
    /// What was looked for so far, and is missing from the snapshot.
    pub needs: Vec<Need>,
}

/// Node names, split by whether a capture has looked for the wanted files there. A node counts as
/// captured even if the files turned out not to exist.
#[derive(Default)]
pub(super) struct NodesByCapture<'c> {
    pub captured: Vec<&'c str>,
    pub not_captured: Vec<&'c str>,
}

impl<'c> OwnerContext<'c> {
    pub(super) fn new(snapshot: &'c Snapshot, edit: &'c DesiredEdit<'c>) -> Result<Self> {
        let manifest: Value = edit.object.read()?;
        let live_part = edit.part.get(&manifest).cloned();
        Ok(Self {
            snapshot,
            edit,
            metadata: edit.object.view::<WithMetadata>()?.metadata,
            live_part: live_part.unwrap_or_else(|| json!({})),
            chart_values: Value::Null,
            needs: Vec::new(),
        })
    }

    pub(super) fn add_need(&mut self, need: Need) {
        if !self.needs.contains(&need) {
            self.needs.push(need);
        }
    }

    /// Records a kind as needed, unless the snapshot already shows its objects.
    pub(super) fn add_need_if_not_captured(&mut self, kind: Kind) {
        if !self.snapshot.knows(kind) {
            self.add_need(Need::objects(kind));
        }
    }

    /// Looks an object up, and records its kind as needed if the snapshot lacks the kind.
    pub(super) fn find(&mut self, kind: Kind, namespace: &str, name: &str) -> Option<&'c Object> {
        self.add_need_if_not_captured(kind);
        self.snapshot.get(&kind.named(namespace, name))
    }

    /// Lists the nodes that have any of `roles`. If the snapshot does not say whether a node has
    /// the files at `paths`, records those files as needed.
    pub(super) fn look_for_node_files(
        &mut self,
        roles: &[&str],
        paths: &[&str],
    ) -> Result<NodesByCapture<'c>> {
        let mut nodes = NodesByCapture::default();
        for object in self.snapshot.all(NODE) {
            let labels = object.view::<WithMetadata>()?.metadata.labels;
            let has_role = roles
                .iter()
                .any(|role| labels.contains_key(&format!("node-role.kubernetes.io/{role}")));
            if !has_role {
                continue;
            }
            let node = object.id.name.as_str();
            let has_unknown_file = paths
                .iter()
                .any(|path| matches!(self.snapshot.presence(node, path), Presence::Unknown));
            if has_unknown_file {
                self.add_need(Need::Files {
                    node: node.into(),
                    paths: paths.iter().map(|&path| path.into()).collect(),
                });
                nodes.not_captured.push(node);
            } else {
                nodes.captured.push(node);
            }
        }
        Ok(nodes)
    }

    /// Returns `base` with the edit applied, or `None` if `base` has the wrong shape. `base` is the
    /// edited part as an owner stores it, such as in Helm values.
    ///
    /// Each of [`DesiredEdit::lists`] is first copied from `fallback`, if `base` lacks the list or
    /// `prefers_fallback` is true for it. `fallback` is the live part, so the result keeps the
    /// entries that the object has now.
    pub(super) fn apply_edit(
        &self,
        base: &Value,
        fallback: &Value,
        prefers_fallback: impl Fn(&FieldPath) -> bool,
    ) -> Option<Value> {
        let mut edited = if base.is_null() {
            json!({})
        } else {
            base.clone()
        };
        for list in &self.edit.lists {
            let is_missing = list.get(base).is_none_or(Value::is_null);
            if (is_missing || prefers_fallback(list))
                && let Some(entries) = list.get(fallback)
            {
                list.set_creating_parents(&mut edited, entries.clone())?;
            }
        }
        (self.edit.change)(&mut edited)?;
        Some(edited)
    }

    /// Returns the edit as a merge patch for the edited part.
    pub(super) fn merge_patch(&self) -> Value {
        let mut patch = self
            .apply_edit(&Value::Null, &self.live_part, |_| false)
            .unwrap_or_default();
        for field in self.removed_fields() {
            field.set_creating_parents(&mut patch, Value::Null);
        }
        patch
    }

    /// Returns the fields that the edit removes from the part.
    pub(super) fn removed_fields(&self) -> Vec<FieldPath> {
        let mut edited = self.live_part.clone();
        (self.edit.change)(&mut edited);
        FieldEdits::between(&self.live_part, &edited)
            .fields
            .into_iter()
            .filter(|edit| edit.after.is_none())
            .map(|edit| edit.field)
            .collect()
    }

    /// Returns the name of the chart that rendered the object, if its label gives one.
    pub(super) fn chart_name(&self) -> Option<&str> {
        let label = self.metadata.labels.get("helm.sh/chart")?;
        Some(ownership_metadata::strip_chart_version(label))
    }
}
