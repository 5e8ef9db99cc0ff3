//! Selects objects by kind, name and namespace.

use std::fmt;

use crate::error::Error;
use crate::manifest::tree::Node;
use crate::text;

/// How many similar objects an error suggests.
const MAX_SUGGESTIONS: usize = 3;
/// How much of a name is compared to find similar objects. The comparison takes quadratic time.
const MAX_COMPARED_CHARS: usize = 64;

/// The fields that identify an object. In a selector, an omitted field matches any value.
#[derive(Clone, Default, PartialEq)]
pub(super) struct ObjectId {
    pub kind: Option<String>,
    pub name: Option<String>,
    pub namespace: Option<String>,
}

impl ObjectId {
    pub(super) fn of(object: Node<'_>) -> Self {
        let metadata = object.get("metadata");
        Self {
            kind: string_field(object, "kind"),
            name: metadata.and_then(|metadata| string_field(metadata, "name")),
            namespace: metadata.and_then(|metadata| string_field(metadata, "namespace")),
        }
    }

    pub(super) fn selects_everything(&self) -> bool {
        *self == Self::default()
    }

    pub(super) fn selects(&self, object: &Self) -> bool {
        let kind_matches = match (&self.kind, &object.kind) {
            (None, _) => true,
            (Some(wanted), Some(kind)) => kind.eq_ignore_ascii_case(wanted),
            (Some(_), None) => false,
        };
        let name_matches = self.name.is_none() || self.name == object.name;
        let namespace_matches = self.namespace.is_none() || self.namespace == object.namespace;
        kind_matches && name_matches && namespace_matches
    }

    /// How many typing mistakes would explain why this selector missed the object.
    fn distance_to(&self, object: &Self) -> usize {
        edit_distance(self.kind.as_deref(), object.kind.as_deref())
            + edit_distance(self.name.as_deref(), object.name.as_deref())
            + edit_distance(self.namespace.as_deref(), object.namespace.as_deref())
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.kind.as_deref().unwrap_or("object"))?;
        if let Some(name) = &self.name {
            write!(f, " \"{name}\"")?;
        }
        if let Some(namespace) = &self.namespace {
            write!(f, " in the namespace \"{namespace}\"")?;
        }
        Ok(())
    }
}

fn string_field(mapping: Node<'_>, key: &str) -> Option<String> {
    mapping.get(key)?.text().map(str::to_owned)
}

fn edit_distance(wanted: Option<&str>, found: Option<&str>) -> usize {
    let Some(wanted) = wanted else {
        return 0;
    };
    let normalize = |text: &str| {
        let start: String = text.chars().take(MAX_COMPARED_CHARS).collect();
        start.to_lowercase()
    };
    strsim::damerau_levenshtein(&normalize(wanted), &normalize(found.unwrap_or_default()))
}

/// The error for a selector that matches none of the objects that are present.
pub(super) fn nothing_selected(selector: &ObjectId, mut present: Vec<ObjectId>) -> Error {
    if present.is_empty() {
        return Error::new("patch-no-target", "the manifest has no object to patch");
    }
    present.sort_by_cached_key(|object| selector.distance_to(object));
    let closest = text::listed(present.iter().take(MAX_SUGGESTIONS));
    let message = format!("the manifest has no {selector}; closest matches: {closest}");
    Error::new("patch-no-target", message)
}
