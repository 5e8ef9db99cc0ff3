//! Merge patches, as in RFC 7386.
//!
//! The `json-patch` crate has these too, but it cannot patch the YAML or JSON inside a string.

use serde_json::{Map, Value};

use super::embedded::Nesting;
use crate::error::Result;

/// Merges `patch` into `target`. `nesting` says whether `target` is part of the manifest itself, or
/// of YAML or JSON that is embedded in a string, such as a value of a ConfigMap.
pub(super) fn apply(target: &mut Value, patch: &Value, nesting: Nesting) -> Result<()> {
    let Value::Object(patch) = patch else {
        target.clone_from(patch);
        return Ok(());
    };
    let mut map = take_map(target);
    remove_keys_set_to_null(&mut map, patch);
    for (key, change) in patch {
        if change.is_null() {
            continue;
        }
        match map.entry(key).or_insert(Value::Null) {
            Value::String(text) if change.is_object() && nesting.should_patch_inside(text) => {
                nesting.edit_mapping(text, key, |embedded, nesting| {
                    apply(embedded, change, nesting)
                })?;
            }
            current => apply(current, change, nesting)?,
        }
    }
    *target = Value::Object(map);
    Ok(())
}

/// Takes the mapping out of a value. If the value is not a mapping, returns an empty one.
pub(super) fn take_map(value: &mut Value) -> Map<String, Value> {
    match value.take() {
        Value::Object(map) => map,
        _ => Map::new(),
    }
}

/// Removes the keys that the patch sets to `null`.
///
/// Removing a key moves the mapping's last key into its position. Call this before adding new keys,
/// so that those stay at the end and in order.
pub(super) fn remove_keys_set_to_null(map: &mut Map<String, Value>, patch: &Map<String, Value>) {
    for (key, change) in patch {
        if change.is_null() {
            map.swap_remove(key);
        }
    }
}
