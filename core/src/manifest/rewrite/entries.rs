//! Which entries of a collection stay, go, move or are new.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use serde_json::{Map, Value};
use similar::{Algorithm, DiffOp};

use crate::manifest::tree::Node;

/// An entry as it is written.
pub(super) struct Slot<'d, 'v> {
    pub key: Option<Node<'d>>,
    pub value: Node<'d>,
    pub fate: Fate<'v>,
}

#[derive(Clone, Copy)]
pub(super) enum Fate<'v> {
    /// It has no say: a merge key that is still right, or a key that a later one overrides.
    Idle,
    /// Its old and new value.
    Stays(&'v Value, &'v Value),
    Removed,
    Moved,
}

pub(super) struct Addition<'d, 'v> {
    /// The index of the slot that it goes before.
    pub before: usize,
    pub key: Option<&'v str>,
    pub value: &'v Value,
    /// The item that it was, if it only moves.
    pub source: Option<(Node<'d>, &'v Value)>,
}

pub(super) struct Entries<'d, 'v> {
    pub slots: Vec<Slot<'d, 'v>>,
    /// In order.
    pub additions: Vec<Addition<'d, 'v>>,
}

impl Slot<'_, '_> {
    pub(super) fn goes(&self) -> bool {
        matches!(self.fate, Fate::Removed | Fate::Moved)
    }
}

pub(super) fn of_map<'d, 'v>(
    node: Node<'d>,
    old: &'v Map<String, Value>,
    new: &'v Map<String, Value>,
) -> Entries<'d, 'v> {
    let pairs: Vec<(Node<'d>, Node<'d>)> = node.pairs().into_iter().flatten().collect();
    let own: HashSet<usize> = pairs.iter().map(|(_, value)| value.index).collect();
    // The node that gives each key its value. The old value was read, so no key is faulty.
    let mut winners = HashMap::new();
    let mut unmerge = false;
    _ = node.visit(&mut |key, value| {
        // A merged key can be overridden but not removed, so then the merge is written out.
        unmerge |= !own.contains(&value.index) && !new.contains_key(&*key);
        winners.insert(key, value.index);
        Ok(())
    });
    let is_merged = |key: &str| winners.get(key).is_some_and(|index| !own.contains(index));
    let is_added = |key: &str| {
        !old.contains_key(key) || (is_merged(key) && (unmerge || old.get(key) != new.get(key)))
    };

    let fate = |key: Node<'d>, value: Node<'d>| {
        if key.is_merge_key() {
            return if unmerge { Fate::Removed } else { Fate::Idle };
        }
        let key = key.key().unwrap_or_default();
        match old
            .get(&*key)
            .zip(new.get(&*key))
            .filter(|_| !is_added(&key))
        {
            Some((old, new)) if winners.get(&key) == Some(&value.index) => Fate::Stays(old, new),
            Some(_) => Fate::Idle,
            None => Fate::Removed,
        }
    };
    let added = new.iter().filter(|(key, _)| is_added(key));
    Entries {
        slots: pairs
            .iter()
            .map(|&(key, value)| Slot {
                key: Some(key),
                value,
                fate: fate(key, value),
            })
            .collect(),
        additions: added
            .map(|(key, value)| Addition {
                before: pairs.len(),
                key: Some(key),
                value,
                source: None,
            })
            .collect(),
    }
}

pub(super) fn of_list<'d, 'v>(
    node: Node<'d>,
    old: &'v [Value],
    new: &'v [Value],
    traced: Option<&Vec<Option<usize>>>,
) -> Entries<'d, 'v> {
    let mut slots: Vec<Slot<'d, 'v>> = node
        .children()
        .map(|value| Slot {
            key: None,
            value,
            fate: Fate::Removed,
        })
        .collect();
    let partners = traced.cloned().unwrap_or_else(|| partners(old, new));
    for (partner, value) in partners.iter().zip(new) {
        partner
            .iter()
            .for_each(|&index| slots[index].fate = Fate::Stays(&old[index], value));
    }
    let mut leaving: HashMap<&Value, Vec<usize>> = HashMap::new();
    (0..old.len())
        .rev()
        .filter(|&index| slots[index].goes())
        .for_each(|index| {
            leaving
                .entry(identity(&old[index]))
                .or_default()
                .push(index)
        });

    let (mut additions, mut before) = (Vec::new(), 0);
    for (partner, value) in partners.into_iter().zip(new) {
        if let Some(index) = partner {
            before = index + 1;
            continue;
        }
        let source = leaving
            .get_mut(identity(value))
            .and_then(Vec::pop)
            .map(|index| {
                slots[index].fate = Fate::Moved;
                (slots[index].value, &old[index])
            });
        additions.push(Addition {
            before,
            key: None,
            value,
            source,
        });
    }
    Entries { slots, additions }
}

/// What tells an item from the others: its name, or else all of it.
fn identity(item: &Value) -> &Value {
    item.get("name").unwrap_or(item)
}

/// For each new item, the old one that becomes it where it stands.
fn partners(old: &[Value], new: &[Value]) -> Vec<Option<usize>> {
    let [olds, news] = [old, new].map(|items| items.iter().map(identity).collect::<Vec<_>>());
    let [in_old, in_new] =
        [&olds, &news].map(|items| items.iter().copied().collect::<HashSet<_>>());
    let mut partners = vec![None; new.len()];
    let mut gap = (0, 0);
    let runs = similar::capture_diff_slices(Algorithm::Myers, &olds, &news)
        .into_iter()
        .filter_map(|op| match op {
            DiffOp::Equal {
                old_index,
                new_index,
                len,
            } => Some((old_index, new_index, len)),
            _ => None,
        });
    for (old_start, new_start, length) in runs.chain([(old.len(), new.len(), 0)]) {
        // An item that is elsewhere in the other list moves, and is not edited into its neighbour.
        let own = |range: Range<usize>, items: &[&Value], others: &HashSet<&Value>| {
            Vec::from_iter(range.filter(|&index| !others.contains(items[index])))
        };
        let (leaving, coming) = (
            own(gap.0..old_start, &olds, &in_new),
            own(gap.1..new_start, &news, &in_old),
        );
        for (from, to) in pair_up(&leaving, &coming, |from, to| likeness(&old[from], &new[to])) {
            partners[to] = Some(from);
        }
        (0..length).for_each(|offset| partners[new_start + offset] = Some(old_start + offset));
        gap = (old_start + length, new_start + length);
    }
    partners
}

/// How much of one item an edit into the other would keep. With 0, it is better written anew.
fn likeness(old: &Value, new: &Value) -> usize {
    let (Value::Object(old), Value::Object(new)) = (old, new) else {
        return 1;
    };
    let shared = old
        .iter()
        .filter(|(key, value)| new.get(*key) == Some(value))
        .count();
    let is_another = old.contains_key("name")
        && new.contains_key("name")
        && shared + 1 < old.len().max(new.len());
    if is_another { 0 } else { 1 + shared }
}

/// The pairs, in order, with the most likeness. Long runs pair by position, which keeps the time linear.
fn pair_up(
    olds: &[usize],
    news: &[usize],
    likeness: impl Fn(usize, usize) -> usize,
) -> Vec<(usize, usize)> {
    if olds.len().min(news.len()) > 64 {
        return olds.iter().copied().zip(news.iter().copied()).collect();
    }
    let mut best = vec![vec![0; news.len() + 1]; olds.len() + 1];
    for (i, &old) in olds.iter().enumerate().rev() {
        for (j, &new) in news.iter().enumerate().rev() {
            best[i][j] = (likeness(old, new) + best[i + 1][j + 1])
                .max(best[i + 1][j])
                .max(best[i][j + 1]);
        }
    }
    let (mut i, mut j, mut pairs) = (0, 0, Vec::new());
    while best[i][j] > 0 {
        let gain = likeness(olds[i], news[j]);
        if gain > 0 && best[i][j] == gain + best[i + 1][j + 1] {
            pairs.push((olds[i], news[j]));
            (i, j) = (i + 1, j + 1);
        } else if best[i][j] == best[i + 1][j] {
            i += 1;
        } else {
            j += 1;
        }
    }
    pairs
}
