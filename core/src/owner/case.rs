//! The change that a recipe wants of an object, and what the owners look at to answer it.

use serde_json::{Value, json};

use crate::error::Result;
use crate::manifest::FieldPath;
use crate::plan::FieldEdits;
use crate::snapshot::views::{Described, Metadata, NODE};
use crate::snapshot::{Kind, Need, Object, Presence, Snapshot};

/// A change to one part of an object, which can also be made to a chart's values or to a patch for that part.
pub(crate) struct Wish<'w> {
    pub object: &'w Object,
    pub part: FieldPath,
    /// Doing it twice is doing it once. `None` if the value does not have the part's shape.
    pub change: &'w dyn Fn(&mut Value) -> Option<()>,
    /// What that does to the object as it is.
    pub live: &'w FieldEdits,
    /// Lists and other fields of the part that the change relies on. A list replaces that of a lower layer, so it is written whole.
    pub lists: Vec<FieldPath>,
    /// Where a chart of this name takes the part among its values, given those that are known.
    pub values_path: &'w dyn Fn(&str, &Value) -> Option<FieldPath>,
    pub patch_directory: Option<&'w str>,
}

pub(super) struct Case<'c> {
    pub snapshot: &'c Snapshot,
    pub wish: &'c Wish<'c>,
    pub metadata: Metadata,
    /// The part as it is.
    pub part: Value,
    /// The part as the chart's values have it.
    pub values: Value,
    pub needs: Vec<Need>,
}

impl<'c> Case<'c> {
    pub(super) fn new(snapshot: &'c Snapshot, wish: &'c Wish<'c>) -> Result<Self> {
        let part = wish
            .part
            .get(&wish.object.read()?)
            .cloned()
            .unwrap_or_else(|| json!({}));
        Ok(Self {
            snapshot,
            wish,
            metadata: wish.object.view::<Described>()?.metadata,
            part,
            values: Value::Null,
            needs: Vec::new(),
        })
    }

    pub(super) fn need(&mut self, need: Need) {
        if !self.needs.contains(&need) {
            self.needs.push(need);
        }
    }

    /// Whether the snapshot shows a kind. If not, it is needed.
    pub(super) fn ask(&mut self, kind: Kind) -> bool {
        let is_known = self.snapshot.knows(kind);
        if !is_known {
            self.need(Need::objects(kind));
        }
        is_known
    }

    pub(super) fn find(&mut self, kind: Kind, namespace: &str, name: &str) -> Option<&'c Object> {
        self.ask(kind);
        self.snapshot.get(&kind.named(namespace, name))
    }

    /// The nodes that have one of these roles: those on which these files were looked for, and the others.
    pub(super) fn hosts(
        &mut self,
        roles: &[&str],
        paths: &[&str],
    ) -> Result<(Vec<&'c str>, Vec<&'c str>)> {
        let (mut seen, mut unseen) = (Vec::new(), Vec::new());
        for object in self.snapshot.all(NODE) {
            let (node, labels) = (
                &*object.id.name,
                object.view::<Described>()?.metadata.labels,
            );
            if !roles
                .iter()
                .any(|role| labels.contains_key(&format!("node-role.kubernetes.io/{role}")))
            {
                continue;
            }
            if paths
                .iter()
                .any(|path| matches!(self.snapshot.presence(node, path), Presence::Unknown))
            {
                self.need(Need::Files {
                    node: node.into(),
                    paths: paths.iter().map(|&path| path.into()).collect(),
                });
                unseen.push(node);
            } else {
                seen.push(node);
            }
        }
        Ok((seen, unseen))
    }

    /// `base` after the change. Each list that it lacks, or that is `unsure`, is first taken from `lower`.
    pub(super) fn changed(
        &self,
        base: &Value,
        lower: &Value,
        unsure: impl Fn(&FieldPath) -> bool,
    ) -> Option<Value> {
        let mut wanted = if base.is_null() {
            json!({})
        } else {
            base.clone()
        };
        for list in self
            .wish
            .lists
            .iter()
            .filter(|list| list.get(base).is_none_or(Value::is_null) || unsure(list))
        {
            if let Some(entries) = list.get(lower) {
                list.force(&mut wanted, entries.clone())?;
            }
        }
        (self.wish.change)(&mut wanted).map(|()| wanted)
    }

    /// The fields that the change is about, as a merge patch for the part.
    pub(super) fn as_patch(&self) -> Value {
        let mut patch = self
            .changed(&Value::Null, &self.part, |_| false)
            .unwrap_or_default();
        self.removals()
            .iter()
            .for_each(|field| _ = field.force(&mut patch, Value::Null));
        patch
    }

    /// The fields of the part that the change removes.
    pub(super) fn removals(&self) -> Vec<FieldPath> {
        let mut after = self.part.clone();
        (self.wish.change)(&mut after);
        let edits = FieldEdits::between(&self.part, &after).fields.into_iter();
        edits
            .filter(|edit| edit.after.is_none())
            .map(|edit| edit.field)
            .collect()
    }

    /// The chart that rendered the object, if its label says.
    pub(super) fn chart(&self) -> Option<&str> {
        self.metadata
            .labels
            .get("helm.sh/chart")
            .map(|label| without_version(label))
    }
}

/// `traefik` for `traefik-25.0.3_up25.0.0`.
pub(super) fn without_version(chart: &str) -> &str {
    let is_version = |rest: &str| {
        rest.trim_start_matches('v')
            .split_once('.')
            .is_some_and(|(major, _)| major.parse::<u32>().is_ok())
    };
    chart
        .match_indices('-')
        .find(|(at, _)| is_version(&chart[at + 1..]))
        .map_or(chart, |(at, _)| &chart[..at])
}
