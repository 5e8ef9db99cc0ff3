//! Compares a list or mapping with its new value, and works out which entries are kept, removed,
//! moved or added. The `block` and `flow` modules then turn the result into text edits.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use super::matching::{identity, match_items};
use crate::manifest::tree::Node;

/// The differences between the entries of a collection and those of its new value.
pub(super) struct EntryDiff<'d, 'v> {
    pub existing: Vec<ExistingEntry<'d, 'v>>,
    /// These are in the order in which they are to be written.
    pub additions: Vec<Addition<'d, 'v>>,
}

/// An entry that is in the source text.
pub(super) struct ExistingEntry<'d, 'v> {
    /// `None` for an item of a list.
    pub key: Option<Node<'d>>,
    pub value: Node<'d>,
    pub action: Action<'v>,
}

/// What to do with an existing entry.
#[derive(Clone, Copy)]
pub(super) enum Action<'v> {
    /// Leave it alone. The entry is a `<<` merge that need not change, or a key that a later key
    /// overrides.
    Ignore,
    /// Keep it where it is, and edit its value if that differs.
    Keep {
        old: &'v Value,
        new: &'v Value,
    },
    Remove,
    /// Remove it here. An [`Addition`] puts its text somewhere else in the list.
    Move,
}

/// An entry to insert.
pub(super) struct Addition<'d, 'v> {
    /// The index of the existing entry that it goes before. One past the last index appends it.
    pub before: usize,
    pub key: Option<&'v str>,
    pub value: &'v Value,
    pub moved_from: Option<MovedItem<'d, 'v>>,
}

/// A list item that changes its position.
#[derive(Clone, Copy)]
pub(super) struct MovedItem<'d, 'v> {
    pub node: Node<'d>,
    pub old_value: &'v Value,
}

impl ExistingEntry<'_, '_> {
    /// Whether the entry stays where it is.
    pub(super) fn stays(&self) -> bool {
        matches!(self.action, Action::Ignore | Action::Keep { .. })
    }
}

pub(super) fn diff_map<'d, 'v>(
    node: Node<'d>,
    old: &'v Map<String, Value>,
    new: &'v Map<String, Value>,
) -> EntryDiff<'d, 'v> {
    // The values that are written in this mapping, as opposed to merged into it with `<<`.
    let direct_values: HashSet<usize> = node
        .pairs_or_empty()
        .map(|(_, value)| value.index)
        .collect();
    // For each key, the index of the node that provides its value.
    let mut effective_values = HashMap::new();
    // A key that comes from a `<<` merge can be overridden but not removed. To remove one, the `<<`
    // entry is deleted, and the other keys that it provided are written out.
    let mut must_expand_merge = false;
    // This cannot fail, because the old value has already been read from the same node.
    let _ = node.visit_merged_pairs(&mut |key, value| {
        if !direct_values.contains(&value.index) && !new.contains_key(&*key) {
            must_expand_merge = true;
        }
        effective_values.insert(key, value.index);
        Ok(())
    });

    let needs_new_entry = |key: &str| {
        if !old.contains_key(key) {
            return true;
        }
        let is_merged = effective_values
            .get(key)
            .is_some_and(|index| !direct_values.contains(index));
        is_merged && (must_expand_merge || old.get(key) != new.get(key))
    };
    let action_for = |key: Node<'d>, value: Node<'d>| {
        if key.is_merge_key() {
            return if must_expand_merge {
                Action::Remove
            } else {
                Action::Ignore
            };
        }
        let key = key.as_key().unwrap_or_default();
        let Some((old, new)) = old.get(&*key).zip(new.get(&*key)) else {
            return Action::Remove;
        };
        if needs_new_entry(&key) {
            Action::Remove
        } else if effective_values.get(&key) == Some(&value.index) {
            Action::Keep { old, new }
        } else {
            Action::Ignore
        }
    };

    let mut existing = Vec::with_capacity(direct_values.len());
    for (key, value) in node.pairs_or_empty() {
        existing.push(ExistingEntry {
            key: Some(key),
            value,
            action: action_for(key, value),
        });
    }
    let mut additions = Vec::new();
    for (key, value) in new {
        if needs_new_entry(key) {
            additions.push(Addition {
                before: existing.len(),
                key: Some(key),
                value,
                moved_from: None,
            });
        }
    }
    EntryDiff {
        existing,
        additions,
    }
}

/// `known_origins` has the old index of each new item, if a JSON patch named the items by index.
pub(super) fn diff_list<'d, 'v>(
    node: Node<'d>,
    old: &'v [Value],
    new: &'v [Value],
    known_origins: Option<&Vec<Option<usize>>>,
) -> EntryDiff<'d, 'v> {
    let origins = match known_origins {
        Some(origins) => origins.clone(),
        None => match_items(old, new),
    };
    let mut existing: Vec<ExistingEntry<'d, 'v>> = node
        .children()
        .map(|value| ExistingEntry {
            key: None,
            value,
            action: Action::Remove,
        })
        .collect();
    for (&origin, new_item) in origins.iter().zip(new) {
        if let Some(index) = origin {
            existing[index].action = Action::Keep {
                old: &old[index],
                new: new_item,
            };
        }
    }

    // The indices of the removed items, by identity. They are reversed so that `pop` gives the
    // first.
    let mut removed: HashMap<&Value, Vec<usize>> = HashMap::new();
    for (index, old_item) in old.iter().enumerate().rev() {
        if !existing[index].stays() {
            removed.entry(identity(old_item)).or_default().push(index);
        }
    }

    let mut additions = Vec::new();
    let mut insert_before = 0;
    for (origin, value) in origins.into_iter().zip(new) {
        if let Some(index) = origin {
            insert_before = index + 1;
            continue;
        }
        // An item that is removed in one place and added in another has moved.
        let mut moved_from = None;
        if let Some(index) = removed.get_mut(identity(value)).and_then(Vec::pop) {
            existing[index].action = Action::Move;
            moved_from = Some(MovedItem {
                node: existing[index].value,
                old_value: &old[index],
            });
        }
        additions.push(Addition {
            before: insert_before,
            key: None,
            value,
            moved_from,
        });
    }
    EntryDiff {
        existing,
        additions,
    }
}
