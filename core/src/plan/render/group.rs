//! Groups similar steps, so that the rendered plan of a large cluster stays short.
//!
//! Steps that repeat on several nodes are shown once, under a line that names those nodes. A long
//! series of steps that differ only in their object, such as one for each Service, is shown as one
//! step with a list of the objects.

use super::MOST_SHOWN;
use crate::action::{Description, DiffLine};
use crate::plan::Step;

/// The text of a step. It leaves out the node, so the same step on two nodes gives equal entries.
#[derive(Clone, PartialEq)]
pub(super) struct Entry {
    pub title: String,
    pub reason: Option<String>,
    pub diff: Vec<DiffLine>,
    pub id: Option<String>,
}

/// An entry that may stand for several steps.
pub(super) struct SharedEntry {
    pub entry: Entry,
    /// One line for each of those steps, if they differ in more than their node.
    pub rows: Vec<String>,
}

/// Consecutive entries that are repeated for each of `nodes`, one node after another. If `nodes` is
/// empty, the entries act on the cluster.
pub(super) struct Group<'p> {
    pub nodes: Vec<&'p str>,
    pub entries: Vec<SharedEntry>,
    /// Whether some of the nodes take these steps side by side instead.
    pub has_batches: bool,
}

/// How much is shown of a step.
#[derive(Clone, Copy)]
pub(super) enum Detail<'p> {
    /// A step of a phase has its reason and its id.
    Full,
    /// A step of the rollback is shown without its reason and its id.
    Brief,
    /// A rollback step that exactly reverses the given step is shown as "Undo the step ID".
    ReverseOf(&'p Step),
}

/// A step that is about to be shown.
pub(super) struct ShownStep<'p> {
    step: &'p Step,
    detail: Detail<'p>,
    description: Description,
    /// The node under which the step is shown.
    node: Option<&'p str>,
}

impl<'p> ShownStep<'p> {
    pub(super) fn new(step: &'p Step, detail: Detail<'p>) -> Self {
        let description = step.action.describe();
        // A step that edits a Node object does not run on that node's host, but may be shown under
        // the node too. Ids are shown there as `name@node`, so the step's id must have that form.
        let named_node = step.id.rsplit_once('@').map(|(_, node)| node);
        let about_node = named_node.filter(|node| description.about_node.as_deref() == Some(node));
        let node = step.action.node().or(about_node);
        Self {
            step,
            detail,
            description,
            node,
        }
    }

    /// The id of `step`, without the `@node` suffix of the node under which `self` is shown.
    fn name_of<'s>(&self, step: &'s Step) -> &'s str {
        let name = self
            .node
            .and_then(|node| step.id.strip_suffix(node)?.strip_suffix('@'));
        name.unwrap_or(&step.id)
    }

    fn entry(&self) -> SharedEntry {
        let mut entry = Entry {
            title: self.description.title.clone(),
            reason: None,
            diff: self.description.diff.clone(),
            id: None,
        };
        if let Some(node) = self.node
            && self.step.action.node().is_none()
        {
            entry.title = entry.title.replacen(&format!("Node {node}"), "the Node", 1);
        }
        let mut rows = Vec::new();
        if entry.diff.is_empty() {
            rows.extend(self.description.list_row.clone());
        }
        match self.detail {
            Detail::Full => {
                entry.reason = Some(self.step.reason.clone());
                entry.id = Some(self.name_of(self.step).to_owned());
            }
            Detail::Brief => {}
            Detail::ReverseOf(original) => {
                entry.title = format!("Undo the step {}", self.name_of(original));
                entry.diff.clear();
                rows.clear();
            }
        }
        SharedEntry { entry, rows }
    }

    /// The entry that would stand for a long series of steps like this one, with only this step's
    /// row in it. It is `None` if the step cannot be shown as part of such a series.
    fn list_entry(&self) -> Option<SharedEntry> {
        let title = self.description.list_title.clone()?;
        let step = match self.detail {
            Detail::Full => self.step,
            Detail::Brief => return None,
            Detail::ReverseOf(original) => original,
        };
        let id_start = step.id.strip_suffix(&step.action.object()?.full_name())?;
        let id = format!("{id_start}NAMESPACE/NAME");
        let entry = match self.detail {
            Detail::Full => Entry {
                title,
                reason: Some(step.reason.clone()),
                diff: Vec::new(),
                id: Some(id),
            },
            Detail::Brief | Detail::ReverseOf(_) => Entry {
                title: format!("Undo the steps {id}"),
                reason: None,
                diff: Vec::new(),
                id: None,
            },
        };
        Some(SharedEntry {
            entry,
            rows: vec![step.action.describe().list_row?],
        })
    }
}

impl Entry {
    /// The entry with its full id, given the nodes under which it is shown.
    pub(super) fn for_nodes(&self, nodes: &[&str]) -> Self {
        let id = self.id.as_ref().map(|name| match nodes {
            [] => name.clone(),
            [node] => format!("{name}@{node}"),
            _ => format!("{name}@NODE"),
        });
        Self { id, ..self.clone() }
    }
}

/// The entries for steps that are all under one node, or all under none. More than [`MOST_SHOWN`]
/// consecutive steps that differ only in their object become one entry.
fn entries(steps: &[ShownStep<'_>]) -> Vec<SharedEntry> {
    let candidates: Vec<_> = steps.iter().map(|step| (step, step.list_entry())).collect();
    let all_series = candidates.chunk_by(|(_, this), (_, next)| match (this, next) {
        (Some(this), Some(next)) => this.entry == next.entry,
        _ => false,
    });
    let mut entries = Vec::new();
    for series in all_series {
        match &series[0] {
            (_, Some(first)) if series.len() > MOST_SHOWN => {
                let listed = series.iter().filter_map(|(_, listed)| listed.as_ref());
                entries.push(SharedEntry {
                    entry: first.entry.clone(),
                    rows: listed.flat_map(|listed| listed.rows.clone()).collect(),
                });
            }
            _ => entries.extend(series.iter().map(|(step, _)| step.entry())),
        }
    }
    entries
}

impl Group<'_> {
    /// Whether a node that has these entries can join the group, because its nodes have the same.
    fn can_take_node_with(&self, entries: &[SharedEntry]) -> bool {
        let group_entries = self.entries.iter().map(|shared| &shared.entry);
        let node_entries = entries.iter().map(|shared| &shared.entry);
        !self.nodes.is_empty() && group_entries.eq(node_entries)
    }
}

/// Splits the steps wherever the node changes, and merges consecutive nodes with equal entries.
pub(super) fn groups<'p>(steps: &[ShownStep<'p>]) -> Vec<Group<'p>> {
    let mut groups: Vec<Group<'p>> = Vec::new();
    for series in steps.chunk_by(|step, next| step.node == next.node) {
        let node = series[0].node;
        let entries = entries(series);
        let has_batches = series.iter().any(|shown| shown.step.batch.is_some());
        match (groups.last_mut(), node) {
            (Some(group), Some(node)) if group.can_take_node_with(&entries) => {
                group.nodes.push(node);
                group.has_batches |= has_batches;
                for (shared, added) in group.entries.iter_mut().zip(entries) {
                    shared.rows.extend(added.rows);
                }
            }
            _ => groups.push(Group {
                nodes: Vec::from_iter(node),
                entries,
                has_batches,
            }),
        }
    }
    groups
}
