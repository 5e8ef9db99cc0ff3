//! The layers of values that Helm merges for one release.
//!
//! A layer is one source of values, such as a ConfigMap. A higher layer takes precedence over a
//! lower one: mappings are merged, and lists are replaced.

use crate::action::{Action, Create, SetFields, Target};
use crate::field_edits::FieldEdits;
use serde_json::{Value, json};

use crate::error::Result;
use crate::manifest::{self, FieldPath};
use crate::snapshot::{ObjectRef, Snapshot};

/// The key under which Flux looks for values in a ConfigMap, unless it is given another.
pub(super) const DEFAULT_VALUES_KEY: &str = "values.yaml";

pub(super) enum Layer {
    /// Values that the snapshot shows.
    Readable(ValuesField),
    /// An object whose values the snapshot does not show, such as a Secret.
    Unreadable(ObjectRef),
    /// A single value that overrides all other layers, as `helm --set` does.
    Override { field: FieldPath, set_by: ObjectRef },
}

/// How a field stores its values.
#[derive(Clone, Copy)]
pub(super) enum Encoding {
    YamlString,
    Mapping,
}

/// Whether a plan may write to a layer. Even a `Writable` layer is left alone if the layer's own
/// owner would revert the write.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    ReadOnly,
    Writable,
}

/// A field of an object that holds values. The object need not exist yet.
pub(super) struct ValuesField {
    pub object: ObjectRef,
    pub field: FieldPath,
    pub values: Value,
    pub access: Access,
    encoding: Encoding,
}

impl Layer {
    /// Reads the values in a field. They are empty if the field or the object is missing.
    pub(super) fn read(
        snapshot: &Snapshot,
        id: &ObjectRef,
        field: FieldPath,
        encoding: Encoding,
        access: Access,
    ) -> Result<Self> {
        let mut values = None;
        if let Some(object) = snapshot.get(id) {
            values = match field.get(&object.read()?) {
                Some(Value::String(text)) => manifest::read_mapping(text)
                    .map_err(|error| object.add_name_to_error(&error))?,
                Some(mapping @ Value::Object(_)) => Some(mapping.clone()),
                _ => None,
            };
        }
        Ok(Self::Readable(ValuesField {
            object: id.clone(),
            field,
            values: values.unwrap_or_else(|| json!({})),
            access,
            encoding,
        }))
    }

    /// Makes an override from a path in the syntax of `helm --set`. A path into a list stands for
    /// the whole list.
    pub(super) fn from_set_path(path: &str, set_by: ObjectRef) -> Self {
        let before_index = path.split('[').next().unwrap_or_default();
        // An escaped dot is part of a key, so hide it while the path is split.
        let masked = before_index.replace("\\.", "\0");
        let mut field = FieldPath::default();
        for key in masked.split('.') {
            field = field.key(&key.replace('\0', "."));
        }
        Self::Override { field, set_by }
    }

    pub(super) fn as_readable(&self) -> Option<&ValuesField> {
        match self {
            Self::Readable(readable) => Some(readable),
            Self::Unreadable(_) | Self::Override { .. } => None,
        }
    }
}

impl ValuesField {
    pub(super) fn is_writable(&self) -> bool {
        self.access == Access::Writable
    }

    pub(super) fn sets(&self, field: &FieldPath) -> bool {
        field.get(&self.values).is_some()
    }

    /// Returns the action that stores `values` in this field, creating the object if necessary.
    pub(super) fn write_action(&self, snapshot: &Snapshot, values: Value) -> Result<Action> {
        let id = &self.object;
        let Some(object) = snapshot.get(id) else {
            let mut manifest = json!({
                "apiVersion": id.api_version,
                "kind": id.kind,
                "metadata": {"name": id.name, "namespace": id.namespace},
            });
            let text = manifest::to_yaml(&values)?;
            self.field.set_creating_parents(&mut manifest, text.into());
            return Ok(Create::new(manifest).into());
        };
        let before: Value = object.read()?;
        let edits = match self.encoding {
            Encoding::YamlString => FieldEdits::inside(&before, &self.field, &values)?,
            Encoding::Mapping => {
                let mut after = before.clone();
                self.field.set_creating_parents(&mut after, values);
                FieldEdits::between(&before, &after)
            }
        };
        Ok(SetFields {
            target: Target::of(object),
            edits,
        }
        .into())
    }
}

pub(super) fn readable(layers: &[Layer]) -> impl Iterator<Item = &ValuesField> {
    layers.iter().filter_map(Layer::as_readable)
}

/// Merges the readable layers. `layers` must be in order of increasing precedence.
pub(super) fn merged_values(layers: &[Layer]) -> Value {
    let mut merged = json!({});
    for layer in readable(layers) {
        merge(&mut merged, &layer.values);
    }
    merged
}

/// Merges as Helm does, except that `null` is kept, because it also removes the chart's default.
fn merge(lower: &mut Value, higher: &Value) {
    match (lower, higher) {
        (Value::Object(lower), Value::Object(higher)) => {
            for (key, value) in higher {
                merge(lower.entry(key).or_insert(Value::Null), value);
            }
        }
        (lower, _) => lower.clone_from(higher),
    }
}

/// Keeps the entries of lower layers removed where an edit has turned `null` into a mapping.
///
/// For example, `nodeSelector: null` removes the whole selector of the lower layers. If the edit
/// makes it `nodeSelector: {a: b}`, Helm merges the two, and the lower entries would reappear. So
/// each of them gets its own `null` in `after`.
///
/// `before` and `after` are the edited layer's values, and `lower` is the merged lower layers.
pub(super) fn keep_lower_entries_removed(before: Option<&Value>, after: &mut Value, lower: &Value) {
    let (Value::Object(after), Value::Object(lower)) = (after, lower) else {
        return;
    };
    let was_null = before.is_some_and(Value::is_null);
    for (key, lower_entry) in lower {
        if let Some(after_entry) = after.get_mut(key) {
            let before_entry = if was_null {
                before
            } else {
                before.and_then(|mapping| mapping.get(key))
            };
            keep_lower_entries_removed(before_entry, after_entry, lower_entry);
        } else if was_null {
            after.insert(key.clone(), Value::Null);
        }
    }
}
