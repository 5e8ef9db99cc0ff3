//! Several fields that change in one move, in an object or in the YAML that one of its strings holds.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use crate::error::{Error, Result};
use crate::manifest::{self, FieldPath};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct FieldEdits {
    /// The string that holds the fields, if the object itself does not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub within: Option<FieldPath>,
    pub fields: Vec<FieldEdit>,
}

/// A side that is left out is an absent field. `null` is a value, with which Helm drops a default.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct FieldEdit {
    pub field: FieldPath,
    #[serde(
        default,
        deserialize_with = "present",
        skip_serializing_if = "Option::is_none"
    )]
    pub before: Option<Value>,
    #[serde(
        default,
        deserialize_with = "present",
        skip_serializing_if = "Option::is_none"
    )]
    pub after: Option<Value>,
    /// How many of the mappings around the field come and go with it. A document and its string count as two more.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub new_parents: usize,
}

fn present<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(from).map(Some)
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

/// Whether `whole` has all that `part` has, at any depth and in any order.
pub(crate) fn contains(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Array(whole), Value::Array(part)) => part
            .iter()
            .all(|part| whole.iter().any(|own| contains(own, part))),
        (_, Value::Object(part)) => part.iter().all(|(key, part)| contains(&whole[key], part)),
        _ => whole == part,
    }
}

/// The entries of one list that another lacks.
pub(super) fn surplus<'v>(
    these: Option<&'v Value>,
    those: Option<&'v Value>,
) -> impl Iterator<Item = &'v Value> {
    let entries = |list: Option<&'v Value>| {
        list.and_then(Value::as_array)
            .map_or(&[][..], Vec::as_slice)
    };
    entries(these)
        .iter()
        .filter(move |entry| !entries(those).contains(entry))
}

impl FieldEdit {
    /// Whether a controller has made this change, in its own way: it may order a list otherwise, or omit `false`.
    pub(crate) fn has_come_about(&self, found: Option<&Value>) -> bool {
        let (before, after) = (self.before.as_ref(), self.after.as_ref());
        if ![before, after].into_iter().flatten().all(Value::is_array) {
            return found == after || (found.is_none() && after == Some(&Value::Bool(false)));
        }
        let entries = found
            .and_then(Value::as_array)
            .map_or(&[][..], Vec::as_slice);
        surplus(after, before).all(|added| entries.iter().any(|own| contains(own, added)))
            && surplus(before, after).all(|removed| !entries.contains(removed))
    }
}

impl FieldEdits {
    /// What differs between two mappings, field by field. A list is one field.
    pub(crate) fn between(before: &Value, after: &Value) -> Self {
        let mut edits = Self::default();
        edits.compare(&FieldPath::default(), Some(before), Some(after), 0);
        edits
    }

    /// The edits that make the YAML in a string of an object say `after`.
    pub(crate) fn inside(object: &Value, string: &FieldPath, after: &Value) -> Result<Self> {
        let before = manifest::read_mapping(
            string
                .get(object)
                .and_then(Value::as_str)
                .unwrap_or_default(),
        )?;
        let mut edits = Self {
            within: Some(string.clone()),
            fields: Vec::new(),
        };
        edits.compare(
            &FieldPath::default(),
            before.as_ref(),
            Some(after),
            string.missing(object),
        );
        Ok(edits)
    }

    fn compare(
        &mut self,
        field: &FieldPath,
        before: Option<&Value>,
        after: Option<&Value>,
        new_parents: usize,
    ) {
        match (before, after) {
            _ if before == after => {}
            (None | Some(Value::Object(_)), Some(Value::Object(new))) => {
                let old = before.and_then(Value::as_object);
                let gone = old
                    .into_iter()
                    .flat_map(Map::keys)
                    .filter(|key| !new.contains_key(*key));
                let new_parents = if old.is_some() { 0 } else { new_parents + 1 };
                for key in new.keys().chain(gone) {
                    self.compare(
                        &field.clone().key(key),
                        old.and_then(|old| old.get(key)),
                        new.get(key),
                        new_parents,
                    );
                }
            }
            _ => self.fields.push(FieldEdit {
                field: field.clone(),
                before: before.cloned(),
                after: after.cloned(),
                new_parents,
            }),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }

    pub(crate) fn reversed(&self) -> Self {
        let mut reversed = self.clone();
        reversed
            .fields
            .iter_mut()
            .for_each(|edit| std::mem::swap(&mut edit.before, &mut edit.after));
        reversed
    }

    /// The mapping in which the fields are.
    pub(crate) fn scope(&self, object: Value) -> Result<Value> {
        let Some(string) = &self.within else {
            return Ok(object);
        };
        let text = string
            .get(&object)
            .and_then(Value::as_str)
            .unwrap_or_default();
        Ok(manifest::read_mapping(text)
            .map_err(|error| in_string(string, &error))?
            .unwrap_or_default())
    }

    pub(crate) fn apply(&self, object: &mut Value) -> Result<()> {
        let Some(string) = &self.within else {
            return self.set(object);
        };
        let text = string
            .get(object)
            .and_then(Value::as_str)
            .unwrap_or_default();
        let removals = self.fields.iter().filter(|edit| edit.after.is_none());
        let beyond = removals
            .map(|edit| (edit.new_parents + 1).saturating_sub(edit.field.len()))
            .max()
            .unwrap_or(0);
        let edited = manifest::edit_mapping(text, beyond > 0, |value| self.set(value));
        match edited.map_err(|error| in_string(string, &error))? {
            text if text.is_empty() && beyond > 1 => string.remove(object, beyond - 2),
            text => string
                .set(object, Some(text.into()))
                .ok_or_else(|| no_place(string))?,
        }
        Ok(())
    }

    pub(super) fn set(&self, scope: &mut Value) -> Result<()> {
        for FieldEdit {
            field,
            after,
            new_parents,
            ..
        } in &self.fields
        {
            match after {
                Some(after) => field
                    .set(scope, Some(after.clone()))
                    .ok_or_else(|| no_place(field))?,
                None => field.remove(scope, *new_parents),
            }
        }
        Ok(())
    }
}

fn no_place(field: &FieldPath) -> Error {
    Error::new(
        "manifest-no-field",
        format!("there is no place for {field}: a value on the way is no mapping"),
    )
}

fn in_string(string: &FieldPath, error: &Error) -> Error {
    Error::new(error.code(), format!("in the string at {string}, {error}"))
}
