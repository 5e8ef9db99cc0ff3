//! Records which old list item became which new one while a JSON patch is applied.
//!
//! The editor needs this so that each item keeps its own comments and style. A JSON patch names
//! items by index, so it is known exactly. A comparison of the old and new lists could only guess.

use std::collections::HashMap;

use serde_json::Value;

use crate::manifest::tree::Node;

/// How a JSON patch has changed one value and the values inside it. The default trace means that
/// the value is untouched.
#[derive(Default)]
pub(crate) struct Trace {
    /// For a mapping, the traces of its values.
    keys: HashMap<String, Trace>,
    /// For a list, its current items. This is `None` until an operation's path names an item.
    items: Option<Vec<TracedItem>>,
    /// Whether the patch set the whole value. Nothing inside the value is traced after that, so the
    /// editor must match its old and new list items by comparing them.
    was_set_whole: bool,
}

struct TracedItem {
    /// The item's index in the original list, or `None` if it was added.
    old_index: Option<usize>,
    trace: Trace,
}

/// What a JSON patch operation does to a list item, or to a key of a mapping.
#[derive(Clone, Copy)]
pub(crate) enum EntryChange {
    Added,
    Removed,
    Replaced,
}

/// For each item of a patched list, its index in the original list, or `None` if it was added.
type OldIndices = Vec<Option<usize>>;

/// The [`OldIndices`] of each traced list. The key is the index of the list's node in the document.
pub(super) type ItemOrigins = HashMap<usize, OldIndices>;

impl Trace {
    fn replaced() -> Self {
        Self {
            was_set_whole: true,
            ..Self::default()
        }
    }

    /// The traced items of a list that has `count` items now.
    fn items_mut(&mut self, count: usize) -> &mut Vec<TracedItem> {
        let untouched = |index| TracedItem {
            old_index: Some(index),
            trace: Self::default(),
        };
        self.items
            .get_or_insert_with(|| (0..count).map(untouched).collect())
    }

    /// The trace of the entry with the given key or index. `value` is the value that `self` traces.
    pub(crate) fn child(&mut self, value: &Value, entry: &str) -> Option<&mut Self> {
        if self.was_set_whole {
            return None;
        }
        let Value::Array(list) = value else {
            return Some(self.keys.entry(entry.to_owned()).or_default());
        };
        let items = self.items_mut(list.len());
        let index: usize = entry.parse().ok()?;
        Some(&mut items.get_mut(index)?.trace)
    }

    /// Records what is about to happen at a path inside `value`.
    ///
    /// A path that does not exist is ignored, since the operation itself will fail.
    pub(crate) fn record(&mut self, value: &Value, path: &[String], change: EntryChange) {
        if self.was_set_whole {
            return;
        }
        match path {
            [] => *self = Self::replaced(),
            [entry] => self.record_entry(value, entry, change),
            [entry, rest @ ..] => {
                let child_value = match value {
                    Value::Array(list) => {
                        entry.parse().ok().and_then(|index: usize| list.get(index))
                    }
                    _ => value.get(entry),
                };
                if let Some(child_value) = child_value
                    && let Some(child) = self.child(value, entry)
                {
                    child.record(child_value, rest, change);
                }
            }
        }
    }

    fn record_entry(&mut self, value: &Value, entry: &str, change: EntryChange) {
        match (value, change) {
            (Value::Array(list), EntryChange::Added) => {
                // In a JSON patch, the index `-` means the end of the list.
                let index = if entry == "-" {
                    Ok(list.len())
                } else {
                    entry.parse()
                };
                if let Ok(index) = index
                    && index <= list.len()
                {
                    let added = TracedItem {
                        old_index: None,
                        trace: Self::replaced(),
                    };
                    self.items_mut(list.len()).insert(index, added);
                }
            }
            (Value::Array(list), EntryChange::Removed) => {
                if let Ok(index) = entry.parse::<usize>()
                    && index < list.len()
                {
                    self.items_mut(list.len()).remove(index);
                }
            }
            _ => {
                if let Some(child) = self.child(value, entry) {
                    *child = Self::replaced();
                }
            }
        }
    }

    /// Adds every traced list in `node` to `origins`. `node` is the node that `self` traces.
    pub(super) fn collect_origins(&self, node: Node<'_>, origins: &mut ItemOrigins) {
        if !node.is_collection() {
            return;
        }
        if let Some(items) = &self.items {
            let old_items: Vec<Node<'_>> = node.children().collect();
            for item in items {
                if let Some(&old_item) = item.old_index.and_then(|index| old_items.get(index)) {
                    item.trace.collect_origins(old_item, origins);
                }
            }
            origins.insert(
                node.index,
                items.iter().map(|item| item.old_index).collect(),
            );
        }
        if self.keys.is_empty() {
            return;
        }
        for (key, value) in node.pairs_or_empty() {
            if let Ok(key) = key.as_key()
                && let Some(child) = self.keys.get(&*key)
            {
                child.collect_origins(value, origins);
            }
        }
    }
}
