//! Strategic merge patches, with kubectl's results, the order of merged lists included.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use super::embedded::Scope;
use super::invalid;
use super::schema::{self, Field, Schema};
use crate::error::Result;

const DIRECTIVE: &str = "$patch";
const RETAIN: &str = "$retainKeys";
const ORDER: &str = "$setElementOrder/";
const DELETE: &str = "$deleteFromPrimitiveList/";

fn is_directive(key: &str) -> bool {
    [DIRECTIVE, RETAIN].contains(&key) || key.starts_with(ORDER) || key.starts_with(DELETE)
}

fn as_list<'v>(value: &'v Value, name: &str) -> Result<&'v [Value]> {
    value
        .as_array()
        .map(Vec::as_slice)
        .ok_or_else(|| invalid(format!("{name} takes a list")))
}

/// `patch` is a mapping.
pub(super) fn apply(target: &mut Value, patch: &Value, schema: Schema, scope: Scope) -> Result<()> {
    let mut map = if let Value::Object(map) = target.take() {
        map
    } else {
        Map::new()
    };
    let entries = || patch.as_object().into_iter().flatten();
    match patch.get(DIRECTIVE).map(Value::as_str) {
        None => {}
        Some(Some("replace")) => {
            *target = entries()
                .filter(|(key, _)| !is_directive(key))
                .filter_map(|(key, value)| Some((key.clone(), data(value, true)?)))
                .collect();
            return Ok(());
        }
        Some(Some("delete")) => {
            *target = Map::new().into();
            return Ok(());
        }
        Some(_) => return Err(invalid("$patch is replace or delete")),
    }
    if let Some(retained) = patch.get(RETAIN) {
        let retained: HashSet<&str> = as_list(retained, RETAIN)?
            .iter()
            .filter_map(Value::as_str)
            .collect();
        if let Some((key, _)) = entries().find(|(key, value)| {
            !is_directive(key) && !value.is_null() && !retained.contains(key.as_str())
        }) {
            return Err(invalid(format!(
                "the patch sets {key}, so $retainKeys must list it"
            )));
        }
        map.retain(|key, _| retained.contains(key.as_str()));
    }
    // Removals go first, since they disturb the map's order and new keys must stay last.
    entries()
        .filter(|(_, change)| change.is_null())
        .for_each(|(key, _)| _ = map.swap_remove(key));
    let mut ordered = Vec::new();
    for (key, change) in entries() {
        if let Some(name) = key.strip_prefix(ORDER) {
            ordered.push((
                name,
                as_list(change, key)?,
                map.get(name)
                    .and_then(Value::as_array)
                    .cloned()
                    .unwrap_or_default(),
            ));
        }
    }
    for (key, change) in entries().filter(|(key, change)| !is_directive(key) && !change.is_null()) {
        match (map.get_mut(key), change, schema.field(key)) {
            (Some(held @ Value::Object(_)), Value::Object(_), Field::Nested(inner)) => {
                apply(held, change, inner, scope)?
            }
            (Some(Value::String(text)), Value::Object(_), _) if scope.enters(text) => {
                scope.merge(text, key, |held, inner| {
                    apply(held, change, schema::NONE, inner)
                })?;
            }
            (Some(Value::Array(items)), Value::Array(changes), Field::ByKey(id, inner)) => {
                merge_by_key(items, changes, (key, id), inner, scope)?
            }
            (Some(Value::Array(items)), Value::Array(changes), Field::Set) => {
                let mut seen = HashSet::new();
                let merged = items
                    .iter()
                    .chain(changes)
                    .filter(|item| seen.insert(*item))
                    .cloned()
                    .collect();
                *items = interleave(merged, changes, items, None);
            }
            // kubectl keeps the nulls of a list that replaces a list, and no others.
            (held, ..) => match data(
                change,
                change.is_array() && held.is_some_and(|held| held.is_array()),
            ) {
                Some(value) => _ = map.insert(key.clone(), value),
                None => _ = map.shift_remove(key),
            },
        }
    }
    for (name, order, original) in ordered {
        if let Some(Value::Array(items)) = map.get_mut(name) {
            let id = if let Field::ByKey(id, _) = schema.field(name) {
                Some(id)
            } else {
                None
            };
            *items = interleave(std::mem::take(items), order, &original, id);
        }
    }
    for (key, change) in entries() {
        if let Some(Value::Array(items)) =
            key.strip_prefix(DELETE).and_then(|name| map.get_mut(name))
        {
            let deleted: HashSet<&Value> = as_list(change, key)?.iter().collect();
            items.retain(|item| !deleted.contains(item));
        }
    }
    *target = Value::Object(map);
    Ok(())
}

/// A part of the patch that meets nothing to merge with. A mapping with `$patch` in it is dropped.
fn data(value: &Value, keeps_nulls: bool) -> Option<Value> {
    Some(match value {
        Value::Object(map) if map.contains_key(DIRECTIVE) => return None,
        Value::Object(map) => {
            let kept = map
                .iter()
                .filter(|(key, value)| !is_directive(key) && (keeps_nulls || !value.is_null()));
            kept.filter_map(|(key, value)| Some((key.clone(), data(value, keeps_nulls)?)))
                .collect()
        }
        Value::Array(items) => items
            .iter()
            .filter_map(|item| data(item, keeps_nulls))
            .collect(),
        _ => value.clone(),
    })
}

fn merge_by_key(
    items: &mut Vec<Value>,
    patch: &[Value],
    (name, id): (&str, &str),
    schema: Schema,
    scope: Scope,
) -> Result<()> {
    let no_key = || {
        invalid(format!(
            "each item of {name} in the patch needs its `{id}`, by which that list merges"
        ))
    };
    let (mut changes, mut deleted, mut replaces) = (Vec::new(), HashSet::new(), false);
    for change in patch {
        match change.get(DIRECTIVE).map(Value::as_str) {
            Some(Some("replace")) => replaces = true,
            Some(Some("delete")) => _ = deleted.insert(change.get(id).ok_or_else(no_key)?),
            Some(_) => return Err(invalid("$patch is replace or delete")),
            None => changes.push(change.get(id).map(|_| change.clone()).ok_or_else(no_key)?),
        }
    }
    if replaces {
        *items = changes
            .iter()
            .filter_map(|change| data(change, true))
            .collect();
        return Ok(());
    }
    items.retain(|item| !deleted.contains(&item[id]));
    let mut merged = items.clone();
    let mut index: HashMap<&Value, usize> = positions(items, Some(id));
    for change in &changes {
        match index.get(&change[id]) {
            Some(&at) => apply(&mut merged[at], change, schema, scope)?,
            None => {
                index.insert(&change[id], merged.len());
                merged.extend(data(change, true));
            }
        }
    }
    *items = interleave(merged, &changes, items, Some(id));
    Ok(())
}

fn identity<'v>(item: &'v Value, id: Option<&str>) -> &'v Value {
    id.map_or(item, |id| &item[id])
}

/// Where each identity first occurs.
fn positions<'v>(items: &'v [Value], id: Option<&str>) -> HashMap<&'v Value, usize> {
    items
        .iter()
        .enumerate()
        .rev()
        .map(|(index, item)| (identity(item, id), index))
        .collect()
}

/// The patch's items in the patch's order, and the others in their own.
/// An item of the patch goes first unless the original had the other ahead of it, so new ones lead.
fn interleave(
    merged: Vec<Value>,
    patch: &[Value],
    original: &[Value],
    id: Option<&str>,
) -> Vec<Value> {
    let (in_patch, in_original) = (positions(patch, id), positions(original, id));
    let was_at = |item: &Value| in_original.get(identity(item, id)).copied();
    let (mut named, mut others): (Vec<Value>, Vec<Value>) = merged
        .into_iter()
        .partition(|item| in_patch.contains_key(identity(item, id)));
    named.sort_by_cached_key(|item| in_patch.get(identity(item, id)).copied());
    others.sort_by_cached_key(was_at);
    let (mut out, mut others) = (Vec::new(), others.into_iter().peekable());
    for item in named {
        let own = was_at(&item);
        out.extend(std::iter::from_fn(|| {
            others.next_if(|other| {
                was_at(other)
                    .zip(own)
                    .is_some_and(|(other, own)| other < own)
            })
        }));
        out.push(item);
    }
    out.extend(others);
    out
}
