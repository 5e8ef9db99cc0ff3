//! Merge patches, RFC 7386. This is not the `json-patch` crate's, because it must also enter strings.

use serde_json::{Map, Value};

use super::embedded::Scope;
use crate::error::Result;

pub(super) fn apply(target: &mut Value, patch: &Value, scope: Scope) -> Result<()> {
    let Value::Object(patch) = patch else {
        target.clone_from(patch);
        return Ok(());
    };
    let mut map = if let Value::Object(map) = target.take() {
        map
    } else {
        Map::new()
    };
    // Removals go first, since they disturb the map's order and new keys must stay last.
    patch
        .iter()
        .filter(|(_, change)| change.is_null())
        .for_each(|(key, _)| _ = map.swap_remove(key));
    for (key, change) in patch.iter().filter(|(_, change)| !change.is_null()) {
        match map.entry(key).or_insert(Value::Null) {
            Value::String(text) if change.is_object() && scope.enters(text) => {
                scope.merge(text, key, |held, inner| apply(held, change, inner))?
            }
            held => apply(held, change, scope)?,
        }
    }
    *target = Value::Object(map);
    Ok(())
}
