//! Edits of several fields that one step makes together. A plan stores each field's value before
//! and after, so that the step can be guarded and reversed.
//!
//! The fields are those of an object or a file, or of YAML that is embedded in one of an object's
//! strings, such as `data["config.conf"]` in kube-proxy's ConfigMap.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use crate::error::{Error, Result};
use crate::manifest;
use crate::manifest::FieldPath;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[derive(Default)]
pub(crate) struct FieldEdits {
    /// The path of the string with the embedded YAML. It is `None` if the fields are not embedded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub within: Option<FieldPath>,
    pub fields: Vec<FieldEdit>,
}

/// The edit of one field. An omitted `before` or `after` means that the field is absent. `null` is
/// a value: Helm uses it to drop a default.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct FieldEdit {
    pub field: FieldPath,
    #[serde(
        default,
        deserialize_with = "keep_null",
        skip_serializing_if = "Option::is_none"
    )]
    pub before: Option<Value>,
    #[serde(
        default,
        deserialize_with = "keep_null",
        skip_serializing_if = "Option::is_none"
    )]
    pub after: Option<Value>,
    /// How many of the field's parents the edit creates. The reverse edit removes them if they are
    /// left empty. For example, adding `a.b.c` to `{a: {}}` creates one parent, `b`. For embedded
    /// YAML, a new document counts as one more parent, and so does a new string that holds it.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub new_parents: usize,
}

/// Reads `null` as `Some(Value::Null)`. By default, serde would read it as `None`.
fn keep_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

/// Whether `whole` has all that `part` has, at any depth and in any order.
pub(crate) fn contains(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Array(entries), Value::Array(wanted)) => wanted
            .iter()
            .all(|wanted| entries.iter().any(|entry| contains(entry, wanted))),
        (_, Value::Object(wanted)) => wanted
            .iter()
            .all(|(key, wanted)| contains(&whole[key], wanted)),
        _ => whole == part,
    }
}

fn list_entries(list: Option<&Value>) -> &[Value] {
    list.and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// The entries that are in `list` and not in `other`.
pub(crate) fn list_entries_only_in<'v>(
    list: Option<&'v Value>,
    other: Option<&'v Value>,
) -> impl Iterator<Item = &'v Value> {
    list_entries(list)
        .iter()
        .filter(move |entry| !list_entries(other).contains(entry))
}

impl FieldEdit {
    /// Sets a field of a document, whether or not it has a value now.
    pub(crate) fn set(field: FieldPath, document: &Value, after: Value) -> Self {
        let before = field.get(document).cloned();
        Self {
            field,
            before,
            after: Some(after),
            new_parents: 0,
        }
    }

    /// Whether `found`, the field's live value, shows this edit. A step asks this while it waits
    /// for a controller to make the edit. The comparison is loose, because the controller may order
    /// a list differently, or omit `false`.
    pub(crate) fn is_reflected_in(&self, found: Option<&Value>) -> bool {
        let before = self.before.as_ref();
        let after = self.after.as_ref();
        let is_list = before.is_none_or(Value::is_array) && after.is_none_or(Value::is_array);
        if !is_list {
            let is_omitted_false = found.is_none() && after == Some(&Value::Bool(false));
            return found == after || is_omitted_false;
        }
        let entries = list_entries(found);
        let has_additions = list_entries_only_in(after, before)
            .all(|added| entries.iter().any(|entry| contains(entry, added)));
        let lacks_removals =
            list_entries_only_in(before, after).all(|removed| !entries.contains(removed));
        has_additions && lacks_removals
    }
}

impl FieldEdits {
    /// What differs between two mappings, field by field. A list counts as one field.
    pub(crate) fn between(before: &Value, after: &Value) -> Self {
        let mut edits = Self::default();
        let root = FieldPath::default();
        let new_parents = 0;
        edits.add_differences(&root, Some(before), Some(after), new_parents);
        edits
    }

    /// The edits that make the YAML embedded at `string_path` equal to `after`.
    pub(crate) fn inside(object: &Value, string_path: &FieldPath, after: &Value) -> Result<Self> {
        let before = manifest::read_mapping(text_at(string_path, object))?;
        let mut edits = Self {
            within: Some(string_path.clone()),
            fields: Vec::new(),
        };
        edits.add_differences(
            &FieldPath::default(),
            before.as_ref(),
            Some(after),
            string_path.missing(object),
        );
        Ok(edits)
    }

    fn add_differences(
        &mut self,
        field: &FieldPath,
        before: Option<&Value>,
        after: Option<&Value>,
        new_parents: usize,
    ) {
        if before == after {
            return;
        }
        // A mapping that is new, or that replaces a mapping, is compared key by key. Any other
        // change is one edit of the whole value.
        let (None | Some(Value::Object(_)), Some(Value::Object(new))) = (before, after) else {
            self.fields.push(FieldEdit {
                field: field.clone(),
                before: before.cloned(),
                after: after.cloned(),
                new_parents,
            });
            return;
        };
        let old = before.and_then(Value::as_object);
        let removed_keys = old
            .into_iter()
            .flat_map(Map::keys)
            .filter(|key| !new.contains_key(*key));
        let new_parents = if old.is_some() { 0 } else { new_parents + 1 };
        for key in new.keys().chain(removed_keys) {
            let old_value = old.and_then(|old| old.get(key));
            self.add_differences(
                &field.clone().key(key),
                old_value,
                new.get(key),
                new_parents,
            );
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }

    pub(crate) fn reversed(&self) -> Self {
        let mut reversed = self.clone();
        for edit in &mut reversed.fields {
            std::mem::swap(&mut edit.before, &mut edit.after);
        }
        reversed
    }

    /// The mapping that holds the fields: the object itself, or the YAML in its string.
    pub(crate) fn mapping_in(&self, object: Value) -> Result<Value> {
        let Some(string_path) = &self.within else {
            return Ok(object);
        };
        let mapping = manifest::read_mapping(text_at(string_path, &object))
            .map_err(|error| error_in_string(string_path, &error))?;
        Ok(mapping.unwrap_or_default())
    }

    /// Makes the edits in an object.
    pub(crate) fn apply(&self, object: &mut Value) -> Result<()> {
        let Some(string_path) = &self.within else {
            return self.set_fields(object);
        };
        // Removing a field also removes the empty parents that were created for it, which may reach
        // beyond the embedded YAML. Counted outwards, level 1 is the YAML document, level 2 is its
        // string, and further levels are the object's mappings around that string.
        let removals = self.fields.iter().filter(|edit| edit.after.is_none());
        let levels_to_remove = removals
            .map(|edit| (edit.new_parents + 1).saturating_sub(edit.field.len()))
            .max()
            .unwrap_or(0);
        let may_remove_document = levels_to_remove >= 1;
        let edited = manifest::edit_mapping(
            text_at(string_path, object),
            may_remove_document,
            |mapping| self.set_fields(mapping),
        )
        .map_err(|error| error_in_string(string_path, &error))?;
        if edited.is_empty() && levels_to_remove >= 2 {
            string_path.remove_with_empty_parents(object, levels_to_remove - 2);
            return Ok(());
        }
        string_path
            .set(object, Some(edited.into()))
            .ok_or_else(|| no_place_for(string_path))
    }

    /// Makes the edits in the mapping that holds the fields.
    pub(crate) fn set_fields(&self, mapping: &mut Value) -> Result<()> {
        for FieldEdit {
            field,
            after,
            new_parents,
            ..
        } in &self.fields
        {
            match after {
                Some(after) => field
                    .set(mapping, Some(after.clone()))
                    .ok_or_else(|| no_place_for(field))?,
                None => field.remove_with_empty_parents(mapping, *new_parents),
            }
        }
        Ok(())
    }
}

fn text_at<'v>(string_path: &FieldPath, object: &'v Value) -> &'v str {
    string_path
        .get(object)
        .and_then(Value::as_str)
        .unwrap_or_default()
}

fn no_place_for(field: &FieldPath) -> Error {
    Error::new(
        "manifest-no-field",
        format!("there is no place for {field}, because one of its parents is not a mapping"),
    )
}

fn error_in_string(string_path: &FieldPath, error: &Error) -> Error {
    Error::new(
        error.code(),
        format!("in the string at {string_path}, {error}"),
    )
}
