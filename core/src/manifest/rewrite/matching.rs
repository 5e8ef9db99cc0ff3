//! Guesses which old item of a list became which new one, so that items are edited in place and
//! keep their comments. It is used for every changed list that a JSON patch has not traced by
//! index.

use std::collections::HashSet;
use std::ops::Range;

use serde_json::Value;
use similar::{Algorithm, DiffOp};

/// If a stretch of a list has more removed items than this, and more added ones too, they are
/// paired by position. Comparing every pair would take quadratic time.
const MAX_COMPARED_ITEMS: usize = 64;

/// What distinguishes an item from the others: its `name`, or else its whole value.
pub(super) fn identity(item: &Value) -> &Value {
    item.get("name").unwrap_or(item)
}

/// For each new item, the index of the old item that can be edited in place to produce it.
pub(super) fn match_items(old: &[Value], new: &[Value]) -> Vec<Option<usize>> {
    let old_ids: Vec<&Value> = old.iter().map(identity).collect();
    let new_ids: Vec<&Value> = new.iter().map(identity).collect();
    let old_id_set: HashSet<&Value> = old_ids.iter().copied().collect();
    let new_id_set: HashSet<&Value> = new_ids.iter().copied().collect();

    let diff = similar::capture_diff_slices(Algorithm::Myers, &old_ids, &new_ids);
    // The loop pairs up the changed items before each run of equal ones. An empty run at the end
    // makes it handle the changed items at the end of the list too.
    let final_run = DiffOp::Equal {
        old_index: old.len(),
        new_index: new.len(),
        len: 0,
    };

    let mut origins = vec![None; new.len()];
    let mut old_changes_start = 0;
    let mut new_changes_start = 0;
    for operation in diff.into_iter().chain([final_run]) {
        let DiffOp::Equal {
            old_index,
            new_index,
            len,
        } = operation
        else {
            continue;
        };
        // Pair up the items between the previous run of equal ones and this run. An item that is
        // elsewhere in the other list has moved, and must not be edited into its neighbour.
        let removed = absent_from(&new_id_set, &old_ids, old_changes_start..old_index);
        let added = absent_from(&old_id_set, &new_ids, new_changes_start..new_index);
        let pairs = best_pairs(&removed, &added, |from, to| {
            similarity(&old[from], &new[to])
        });
        for (from, to) in pairs {
            origins[to] = Some(from);
        }
        for offset in 0..len {
            origins[new_index + offset] = Some(old_index + offset);
        }
        old_changes_start = old_index + len;
        new_changes_start = new_index + len;
    }
    origins
}

/// The indices in `range` whose identity is not in the other list.
fn absent_from(other_list: &HashSet<&Value>, ids: &[&Value], range: Range<usize>) -> Vec<usize> {
    range
        .filter(|&index| !other_list.contains(ids[index]))
        .collect()
}

/// How much of `old` an edit into `new` would keep. Zero means that it is better to replace it.
fn similarity(old: &Value, new: &Value) -> usize {
    let (Value::Object(old), Value::Object(new)) = (old, new) else {
        return 1;
    };
    let equal_fields = old
        .iter()
        .filter(|(key, value)| new.get(*key) == Some(value))
        .count();
    // Two items with different names count as one renamed item only if nothing else differs.
    let are_named = old.contains_key("name") && new.contains_key("name");
    if are_named && equal_fields + 1 < old.len().max(new.len()) {
        return 0;
    }
    1 + equal_fields
}

/// Pairs old indices with new ones, keeping their order, for the highest total similarity.
fn best_pairs(
    old: &[usize],
    new: &[usize],
    similarity: impl Fn(usize, usize) -> usize,
) -> Vec<(usize, usize)> {
    if old.len().min(new.len()) > MAX_COMPARED_ITEMS {
        return old.iter().copied().zip(new.iter().copied()).collect();
    }
    // `best[i][j]` is the highest total that `old[i..]` and `new[j..]` can reach.
    let mut best = vec![vec![0; new.len() + 1]; old.len() + 1];
    for i in (0..old.len()).rev() {
        for j in (0..new.len()).rev() {
            let if_paired = similarity(old[i], new[j]) + best[i + 1][j + 1];
            best[i][j] = if_paired.max(best[i + 1][j]).max(best[i][j + 1]);
        }
    }

    let mut pairs = Vec::new();
    let mut i = 0;
    let mut j = 0;
    while best[i][j] > 0 {
        let gain = similarity(old[i], new[j]);
        if gain > 0 && best[i][j] == gain + best[i + 1][j + 1] {
            pairs.push((old[i], new[j]));
            i += 1;
            j += 1;
        } else if best[i][j] == best[i + 1][j] {
            i += 1;
        } else {
            j += 1;
        }
    }
    pairs
}
