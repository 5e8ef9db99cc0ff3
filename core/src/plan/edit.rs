//! What a step's edit makes of a file or an object. Simulation and apply both go by this.

use serde_json::{Map, Value};

use super::{Action, Condition};
use crate::error::Result;
use crate::hostfile::hosts;
use crate::manifest::{self, FieldPath};
use crate::snapshot::{Object, Snapshot};

/// The entry of a list that has these fields, and its position.
pub(super) fn entry<'v>(
    object: &'v Value,
    list: &FieldPath,
    key: &Map<String, Value>,
) -> Option<(usize, &'v Value)> {
    let mut entries = list.get(object)?.as_array()?.iter().enumerate();
    entries.find(|(_, entry)| key.iter().all(|(name, value)| entry[name] == *value))
}

impl Action {
    /// The text of the file that the action edits, afterwards.
    pub(crate) fn edited_file(&self, snapshot: &Snapshot) -> Result<Option<String>> {
        match self {
            Self::EditFile { node, path, edit } => {
                snapshot.read_node_file(node, path, |text| edit.apply(text))
            }
            Self::EditManifest {
                node,
                path,
                document,
                field,
                after,
                ..
            } => snapshot.read_node_file(node, path, |text| {
                manifest::set_string(text, document.as_ref(), field, after)
            }),
            Self::EditHosts {
                node,
                path,
                before,
                after,
            } => {
                snapshot.read_node_file(node, path, |text| Ok(hosts::renamed(text, before, after)))
            }
            Self::EditFields { node, path, edits } => snapshot.read_node_file(node, path, |text| {
                manifest::edit_mapping(text, false, |value| edits.set(value))
            }),
            Self::WriteFile { after, .. } => Ok(after.clone()),
            _ => Ok(None),
        }
    }

    /// The action's target, afterwards.
    pub(crate) fn edited_object(&self, object: &Object) -> Result<Value> {
        let mut value: Value = object.read()?;
        let (field, new) = match self {
            Self::SetField { field, after, .. } => (field, after.clone()),
            Self::SetEntry {
                field,
                key,
                position,
                after,
                ..
            } => {
                let mut list = field
                    .get(&value)
                    .and_then(Value::as_array)
                    .cloned()
                    .unwrap_or_default();
                let free = list.len().min(*position);
                let place = entry(&value, field, key).map_or(free..free, |(at, _)| at..at + 1);
                list.splice(place, after.clone());
                // The API server leaves an empty list out.
                (field, (!list.is_empty()).then_some(list.into()))
            }
            Self::SetFields { edits, .. }
            | Self::Wait {
                condition: Condition::Changed { edits, .. },
                ..
            } => {
                return edits
                    .apply(&mut value)
                    .map(|()| value)
                    .map_err(|error| object.about(&error));
            }
            Self::Annotate { key, value, .. } => (
                &FieldPath::of("metadata.annotations").key(key),
                Some(value.as_str().into()),
            ),
            _ => return Ok(value),
        };
        field
            .set(&mut value, new)
            .ok_or_else(|| object.fault(&format!("it has no place for {field}")))?;
        Ok(value)
    }
}
