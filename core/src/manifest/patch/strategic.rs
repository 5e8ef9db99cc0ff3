//! Strategic merge patches, which are the default type of `kubectl patch`.
//!
//! The results follow kubectl's, down to the order of lists, but a directive such as `$patch` is
//! never copied into the object. Unlike in kubectl, a patch can also reach into a string that holds
//! YAML or JSON, such as a file in a ConfigMap.
//!
//! Two parameters are passed down through the merge. [`Schema`] says which lists are merged, and by
//! which key. [`Nesting`] says whether the current value is part of the document or is inside such
//! a string, which affects whether a further string is patched inside or replaced.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use super::embedded::Nesting;
use super::merge::{remove_keys_set_to_null, take_map};
use super::schema::{self, Field, Schema};
use crate::error::{Error, Result};

const PATCH_DIRECTIVE: &str = "$patch";
const RETAIN_KEYS: &str = "$retainKeys";
const SET_ORDER_PREFIX: &str = "$setElementOrder/";
const DELETE_FROM_LIST_PREFIX: &str = "$deleteFromPrimitiveList/";

type Mapping = Map<String, Value>;

/// The value of a `$patch` key.
enum Directive {
    Replace,
    Delete,
}

/// What to do with the nulls in a part of the patch that is copied into the object.
#[derive(Clone, Copy, PartialEq)]
enum Nulls {
    Keep,
    Drop,
}

/// A `$setElementOrder` directive.
struct ListOrder<'p> {
    field: &'p str,
    /// The items in the order that the directive asks for.
    order: &'p [Value],
    /// The list before the patch was applied.
    original: Vec<Value>,
}

/// Merges `patch`, which must be a mapping, into `target`.
pub(super) fn apply(
    target: &mut Value,
    patch: &Value,
    schema: Schema,
    nesting: Nesting,
) -> Result<()> {
    let mut map = take_map(target);
    if let Value::Object(fields) = patch {
        match directive(patch)? {
            Some(Directive::Replace) => map = copy_fields(fields, Nulls::Keep),
            Some(Directive::Delete) => map.clear(),
            None => merge_mapping(&mut map, fields, schema, nesting)?,
        }
    }
    *target = Value::Object(map);
    Ok(())
}

fn merge_mapping(
    map: &mut Mapping,
    patch: &Mapping,
    schema: Schema,
    nesting: Nesting,
) -> Result<()> {
    retain_keys(map, patch)?;
    remove_keys_set_to_null(map, patch);
    let list_orders = read_list_orders(map, patch)?;
    for (key, change) in patch {
        if sets_field(key, change) {
            merge_field(map, key, change, schema.field(key), nesting)?;
        }
    }
    for ListOrder {
        field,
        order,
        original,
    } in list_orders
    {
        if let Some(Value::Array(items)) = map.get_mut(field) {
            let merge_key = match schema.field(field) {
                Field::ByKey(merge_key, _) => Some(merge_key),
                _ => None,
            };
            *items = order_items(std::mem::take(items), order, &original, merge_key);
        }
    }
    delete_from_primitive_lists(map, patch)
}

fn merge_field(
    map: &mut Mapping,
    key: &str,
    change: &Value,
    field: Field,
    nesting: Nesting,
) -> Result<()> {
    match (map.get_mut(key), change, field) {
        (Some(current @ Value::Object(_)), Value::Object(_), Field::Nested(schema)) => {
            apply(current, change, schema, nesting)?;
        }
        (Some(Value::String(text)), Value::Object(_), _) if nesting.should_patch_inside(text) => {
            nesting.edit_mapping(text, key, |embedded, nesting| {
                apply(embedded, change, schema::EMPTY, nesting)
            })?;
        }
        (Some(Value::Array(items)), Value::Array(changes), Field::ByKey(merge_key, schema)) => {
            merge_list_by_key(items, changes, key, merge_key, schema, nesting)?;
        }
        (Some(Value::Array(items)), Value::Array(changes), Field::Set) => {
            *items = merge_sets(items, changes);
        }
        (current, ..) => {
            // There is nothing to merge with, so the patch's value is copied. As in kubectl, its
            // nulls are kept if a list replaces a list, and dropped if the field is new or changes
            // its type.
            let replaces_list = change.is_array() && matches!(current, Some(Value::Array(_)));
            let nulls = if replaces_list {
                Nulls::Keep
            } else {
                Nulls::Drop
            };
            match copy_value(change, nulls) {
                Some(value) => map.insert(key.to_owned(), value),
                None => map.shift_remove(key),
            };
        }
    }
    Ok(())
}

fn is_directive(key: &str) -> bool {
    key == PATCH_DIRECTIVE
        || key == RETAIN_KEYS
        || key.starts_with(SET_ORDER_PREFIX)
        || key.starts_with(DELETE_FROM_LIST_PREFIX)
}

/// Whether an entry of the patch gives a field a value.
fn sets_field(key: &str, change: &Value) -> bool {
    !is_directive(key) && !change.is_null()
}

fn directive(patch: &Value) -> Result<Option<Directive>> {
    let Some(value) = patch.get(PATCH_DIRECTIVE) else {
        return Ok(None);
    };
    match value.as_str() {
        Some("replace") => Ok(Some(Directive::Replace)),
        Some("delete") => Ok(Some(Directive::Delete)),
        _ => Err(invalid("the value of $patch must be replace or delete")),
    }
}

/// The list that a directive takes as its value.
fn directive_list<'v>(value: &'v Value, directive: &str) -> Result<&'v [Value]> {
    match value {
        Value::Array(items) => Ok(items),
        _ => Err(invalid(format!("the value of {directive} must be a list"))),
    }
}

/// Applies `$retainKeys`, which removes every key that it does not list.
fn retain_keys(map: &mut Mapping, patch: &Mapping) -> Result<()> {
    let Some(listed) = patch.get(RETAIN_KEYS) else {
        return Ok(());
    };
    let listed = directive_list(listed, RETAIN_KEYS)?;
    let retained: HashSet<&str> = listed.iter().filter_map(Value::as_str).collect();
    for (key, change) in patch {
        if sets_field(key, change) && !retained.contains(key.as_str()) {
            return Err(invalid(format!(
                "the patch sets {key}, so $retainKeys must list it"
            )));
        }
    }
    map.retain(|key, _| retained.contains(key.as_str()));
    Ok(())
}

fn read_list_orders<'p>(map: &Mapping, patch: &'p Mapping) -> Result<Vec<ListOrder<'p>>> {
    let mut orders = Vec::new();
    for (key, value) in patch {
        if let Some(field) = key.strip_prefix(SET_ORDER_PREFIX) {
            let original = map.get(field).and_then(Value::as_array);
            orders.push(ListOrder {
                field,
                order: directive_list(value, key)?,
                original: original.cloned().unwrap_or_default(),
            });
        }
    }
    Ok(orders)
}

fn delete_from_primitive_lists(map: &mut Mapping, patch: &Mapping) -> Result<()> {
    for (key, value) in patch {
        if let Some(field) = key.strip_prefix(DELETE_FROM_LIST_PREFIX)
            && let Some(Value::Array(items)) = map.get_mut(field)
        {
            let deleted: HashSet<&Value> = directive_list(value, key)?.iter().collect();
            items.retain(|item| !deleted.contains(item));
        }
    }
    Ok(())
}

/// Copies a part of the patch that has nothing to merge with, leaving out its directives.
/// A mapping that contains `$patch` is left out altogether.
fn copy_value(value: &Value, nulls: Nulls) -> Option<Value> {
    match value {
        Value::Object(map) if map.contains_key(PATCH_DIRECTIVE) => None,
        Value::Object(map) => Some(Value::Object(copy_fields(map, nulls))),
        Value::Array(items) => Some(Value::Array(copy_items(items, nulls))),
        _ => Some(value.clone()),
    }
}

fn copy_fields(map: &Mapping, nulls: Nulls) -> Mapping {
    let mut copy = Map::new();
    for (key, value) in map {
        if is_directive(key) || (value.is_null() && nulls == Nulls::Drop) {
            continue;
        }
        if let Some(value) = copy_value(value, nulls) {
            copy.insert(key.clone(), value);
        }
    }
    copy
}

fn copy_items(items: &[Value], nulls: Nulls) -> Vec<Value> {
    items
        .iter()
        .filter_map(|item| copy_value(item, nulls))
        .collect()
}

fn merge_sets(items: &[Value], changes: &[Value]) -> Vec<Value> {
    let mut seen = HashSet::new();
    let mut union = Vec::new();
    for item in items.iter().chain(changes) {
        if seen.insert(item) {
            union.push(item.clone());
        }
    }
    order_items(union, changes, items, None)
}

/// Merges a list whose items are identified by the field `merge_key`, as containers are by `name`.
/// `list_name` is used only in errors.
fn merge_list_by_key(
    items: &mut Vec<Value>,
    patch: &[Value],
    list_name: &str,
    merge_key: &str,
    schema: Schema,
    nesting: Nesting,
) -> Result<()> {
    let missing_key = || {
        invalid(format!(
            "each item of {list_name} in the patch must have `{merge_key}`, \
             because that list is merged by that key"
        ))
    };
    let mut changes = Vec::new();
    let mut deleted = HashSet::new();
    let mut replaces_list = false;
    for change in patch {
        match (directive(change)?, change.get(merge_key)) {
            (Some(Directive::Replace), _) => replaces_list = true,
            (_, None) => return Err(missing_key()),
            (Some(Directive::Delete), Some(id)) => {
                deleted.insert(id);
            }
            (None, Some(_)) => changes.push(change.clone()),
        }
    }
    if replaces_list {
        *items = copy_items(&changes, Nulls::Keep);
        return Ok(());
    }

    items.retain(|item| !deleted.contains(&item[merge_key]));
    let mut merged = items.clone();
    let mut positions = first_positions(items, Some(merge_key));
    for change in &changes {
        let id = &change[merge_key];
        if let Some(&position) = positions.get(id) {
            apply(&mut merged[position], change, schema, nesting)?;
        } else if let Some(new_item) = copy_value(change, Nulls::Keep) {
            positions.insert(id, merged.len());
            merged.push(new_item);
        }
    }
    *items = order_items(merged, &changes, items, Some(merge_key));
    Ok(())
}

/// What identifies an item: the value of its merge key or, in a list without one, the item itself.
fn identity<'v>(item: &'v Value, merge_key: Option<&str>) -> &'v Value {
    match merge_key {
        Some(key) => &item[key],
        None => item,
    }
}

/// The index at which each identity first occurs.
fn first_positions<'v>(items: &'v [Value], merge_key: Option<&str>) -> HashMap<&'v Value, usize> {
    let mut positions = HashMap::with_capacity(items.len());
    for (index, item) in items.iter().enumerate() {
        positions.entry(identity(item, merge_key)).or_insert(index);
    }
    positions
}

/// Orders a merged list as kubectl does.
///
/// The items that the patch mentions take the patch's order, and the others keep theirs. A
/// mentioned item goes before an unmentioned one, unless the original had them the other way round.
///
/// A new item directly follows the item before it in the patch, or goes first if there is none. So
/// `[a, b]` becomes `[new, a, b]` with the patch `[new]`, and `[a, b, new]` with `[b, new]`.
fn order_items(
    merged: Vec<Value>,
    patch: &[Value],
    original: &[Value],
    merge_key: Option<&str>,
) -> Vec<Value> {
    let patch_positions = first_positions(patch, merge_key);
    let original_positions = first_positions(original, merge_key);
    let position_in_patch = |item: &Value| patch_positions.get(identity(item, merge_key)).copied();
    let position_in_original =
        |item: &Value| original_positions.get(identity(item, merge_key)).copied();

    let mut ordered = Vec::with_capacity(merged.len());
    let (mut mentioned, mut unmentioned): (Vec<Value>, Vec<Value>) = merged
        .into_iter()
        .partition(|item| position_in_patch(item).is_some());
    mentioned.sort_by_cached_key(position_in_patch);
    unmentioned.sort_by_cached_key(position_in_original);

    let mut unmentioned = unmentioned.into_iter().peekable();
    for item in mentioned {
        if let Some(position) = position_in_original(&item) {
            let was_earlier =
                |other: &Value| position_in_original(other).is_some_and(|index| index < position);
            while let Some(earlier) = unmentioned.next_if(was_earlier) {
                ordered.push(earlier);
            }
        }
        ordered.push(item);
    }
    ordered.extend(unmentioned);
    ordered
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new("patch-invalid", message)
}
