//! Which list items became which, where a patch says so by index. Comparing values could only guess.

use std::collections::HashMap;

use serde_json::Value;

use crate::manifest::tree::Node;

/// What is known of one value's history. By default, nothing has happened to it.
#[derive(Default)]
pub(crate) struct Trace {
    keys: HashMap<String, Trace>,
    /// For each item that the list has now, its first index.
    items: Option<Vec<(Option<usize>, Trace)>>,
    /// It was set as a whole, so only a comparison can tell what is left of it.
    is_replaced: bool,
}

/// What happens to an entry.
#[derive(Clone, Copy)]
pub(crate) enum Event {
    Added,
    Removed,
    Replaced,
}

/// By the node index of a list: for each new item, the old one that it is.
pub(super) type Partners = HashMap<usize, Vec<Option<usize>>>;

impl Trace {
    fn replaced() -> Self {
        Self {
            is_replaced: true,
            ..Self::default()
        }
    }

    fn items(&mut self, count: usize) -> &mut Vec<(Option<usize>, Trace)> {
        self.items.get_or_insert_with(|| {
            (0..count)
                .map(|index| (Some(index), Self::default()))
                .collect()
        })
    }

    /// The trace of an entry of `value`, which is what this trace is about.
    pub(crate) fn of(&mut self, value: &Value, entry: &str) -> Option<&mut Self> {
        match value {
            _ if self.is_replaced => None,
            Value::Array(items) => Some(
                &mut self
                    .items(items.len())
                    .get_mut(entry.parse::<usize>().ok()?)?
                    .1,
            ),
            _ => Some(self.keys.entry(entry.to_owned()).or_default()),
        }
    }

    /// Records what is about to happen at a path of `value`.
    pub(crate) fn record(&mut self, value: &Value, path: &[String], event: Event) -> Option<()> {
        match (path, value, event) {
            _ if self.is_replaced => {}
            ([], ..) => *self = Self::replaced(),
            ([last], Value::Array(items), Event::Added) => {
                let index = if last == "-" {
                    items.len()
                } else {
                    last.parse().ok().filter(|&index| index <= items.len())?
                };
                self.items(items.len())
                    .insert(index, (None, Self::replaced()));
            }
            ([last], Value::Array(items), Event::Removed) => {
                _ = self
                    .items(items.len())
                    .remove(last.parse().ok().filter(|&index| index < items.len())?);
            }
            ([last], ..) => *self.of(value, last)? = Self::replaced(),
            ([first, rest @ ..], ..) => {
                let inner = if value.is_array() {
                    value.get(first.parse::<usize>().ok()?)
                } else {
                    value.get(first)
                };
                self.of(value, first)?.record(inner?, rest, event)?;
            }
        }
        Some(())
    }

    /// Adds the lists at and under the node that this trace is about.
    pub(super) fn collect(&self, node: Node<'_>, partners: &mut Partners) {
        if let Some(items) = self
            .items
            .as_ref()
            .filter(|_| node.is_block() || node.is_flow())
        {
            let old: Vec<Node<'_>> = node.children().collect();
            items
                .iter()
                .filter_map(|(index, trace)| Some((*old.get((*index)?)?, trace)))
                .for_each(|(item, trace)| trace.collect(item, partners));
            partners.insert(node.index, items.iter().map(|(index, _)| *index).collect());
        }
        for (key, value) in node
            .pairs()
            .into_iter()
            .flatten()
            .filter(|_| !self.keys.is_empty() && (node.is_block() || node.is_flow()))
        {
            key.key()
                .ok()
                .and_then(|key| self.keys.get(&*key))
                .into_iter()
                .for_each(|trace| trace.collect(value, partners));
        }
    }
}
