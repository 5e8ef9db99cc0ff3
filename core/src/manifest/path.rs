//! The path to one field of an object, such as `spec.containers[coredns].image`. Plans use such
//! paths to name the fields that they read and edit.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::tree::Node;

/// A sequence of keys and list entries, from the top of an object down to one field.
///
/// A list entry is chosen by name and never by index, so a path stays right when the list changes.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FieldPath(Vec<Segment>);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
enum Segment {
    Key(String),
    /// The last list entry with this `name`. When `env` repeats a name, the last one counts.
    Named {
        name: String,
    },
    /// The last item of a list of arguments that is `--flag` or `--flag=value`.
    Flag {
        flag: String,
    },
}

impl Segment {
    /// The key, the entry's name or the flag's name.
    fn text(&self) -> &str {
        match self {
            Self::Key(key) => key,
            Self::Named { name } => name,
            Self::Flag { flag } => flag,
        }
    }

    /// Whether this segment refers to the given list item.
    fn matches_item(&self, item: &Value) -> bool {
        match self {
            Self::Key(_) => false,
            Self::Named { name } => item["name"] == name.as_str(),
            Self::Flag { flag } => is_flag(item.as_str(), flag),
        }
    }
}

fn is_flag(argument: Option<&str>, flag: &str) -> bool {
    let Some(argument) = argument else {
        return false;
    };
    let name = argument.split_once('=').map_or(argument, |(name, _)| name);
    name.strip_prefix("--") == Some(flag)
}

impl FieldPath {
    /// A path of keys separated by dots, such as `spec.disabled`.
    pub(crate) fn of(dotted: &str) -> Self {
        Self::default().keys(dotted)
    }

    /// A path as a user writes it in an intent, where `.` is the top of the object.
    pub(crate) fn from_user_text(dotted: &str) -> Self {
        if dotted == "." {
            Self::default()
        } else {
            Self::of(dotted)
        }
    }

    /// Appends keys that are separated by dots.
    pub(crate) fn keys(mut self, dotted: &str) -> Self {
        for key in dotted.split('.') {
            self = self.key(key);
        }
        self
    }

    /// Appends one key, which may contain dots.
    pub(crate) fn key(mut self, key: &str) -> Self {
        self.0.push(Segment::Key(key.to_owned()));
        self
    }

    /// Appends the list entry that has this `name`.
    pub(crate) fn named(mut self, name: &str) -> Self {
        let name = name.to_owned();
        self.0.push(Segment::Named { name });
        self
    }

    /// Appends the argument that sets this flag. The flag is given without its dashes.
    pub(crate) fn flag(mut self, flag: &str) -> Self {
        let flag = flag.to_owned();
        self.0.push(Segment::Flag { flag });
        self
    }

    pub(crate) fn join(&self, rest: &Self) -> Self {
        Self([&self.0[..], &rest.0].concat())
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// The key, entry name or flag name at the end of the path.
    pub(crate) fn last(&self) -> Option<&str> {
        self.0.last().map(Segment::text)
    }

    fn prefix(&self, length: usize) -> Self {
        Self(self.0[..length].to_vec())
    }

    /// Whether the two paths name the same field, or one field is inside the other.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.0.starts_with(&other.0) || other.0.starts_with(&self.0)
    }

    /// How many segments at the end of the path do not exist in `root`.
    pub(crate) fn missing(&self, root: &Value) -> usize {
        (1..=self.len())
            .filter(|&length| self.prefix(length).get(root).is_none())
            .count()
    }

    /// A mapping that has `value` at this path and nothing else.
    pub(crate) fn wrap_value(&self, mut value: Value) -> Value {
        for segment in self.0.iter().rev() {
            let mut parent = Map::new();
            parent.insert(segment.text().to_owned(), value);
            value = Value::Object(parent);
        }
        value
    }

    pub(super) fn find_node<'d>(&self, root: Node<'d>) -> Option<Node<'d>> {
        let mut node = root;
        for segment in &self.0 {
            node = match segment {
                Segment::Key(key) => node.get(key)?,
                Segment::Flag { flag } => node
                    .items()?
                    .filter(|item| is_flag(item.text(), flag))
                    .last()?,
                Segment::Named { name } => node
                    .items()?
                    .filter(|item| item.get("name").and_then(Node::text) == Some(name))
                    .last()?,
            };
        }
        Some(node)
    }

    pub(crate) fn get<'v>(&self, root: &'v Value) -> Option<&'v Value> {
        let mut value = root;
        for segment in &self.0 {
            value = match segment {
                Segment::Key(key) => value.get(key)?,
                _ => value
                    .as_array()?
                    .iter()
                    .rfind(|item| segment.matches_item(item))?,
            };
        }
        Some(value)
    }

    /// Sets the field, or removes it if `new` is `None`. Missing parent mappings are created.
    ///
    /// Returns `None` if a parent has the wrong type, or is a list entry that does not exist.
    pub(crate) fn set(&self, root: &mut Value, new: Option<Value>) -> Option<()> {
        let (last, parents) = self.0.split_last()?;
        let mut parent = root;
        for segment in parents {
            parent = match segment {
                Segment::Key(key) => {
                    let map = parent.as_object_mut()?;
                    map.entry(key).or_insert_with(|| Map::new().into())
                }
                Segment::Named { .. } => {
                    let items = parent.as_array_mut()?;
                    items.iter_mut().rfind(|item| segment.matches_item(item))?
                }
                Segment::Flag { .. } => return None,
            };
        }
        match last {
            Segment::Key(key) => set_key(parent.as_object_mut()?, key, new),
            _ => set_item(parent.as_array_mut()?, last, new),
        }
        Some(())
    }

    /// Sets the field, and turns any parent that is missing or `null` into a mapping.
    ///
    /// Returns `None` if a parent has any other value than `null` or a mapping.
    pub(crate) fn set_creating_parents(&self, root: &mut Value, new: Value) -> Option<()> {
        let mut value = root;
        for segment in &self.0 {
            let Segment::Key(key) = segment else {
                return None;
            };
            if !value.is_null() && !value.is_object() {
                return None;
            }
            value = &mut value[key];
        }
        *value = new;
        Some(())
    }

    /// Removes the field, if it is there.
    pub(crate) fn remove(&self, root: &mut Value) {
        self.remove_with_empty_parents(root, 0);
    }

    /// Removes the field, and then up to `max_parents` enclosing mappings if they are left empty.
    pub(crate) fn remove_with_empty_parents(&self, root: &mut Value, max_parents: usize) {
        if self.get(root).is_some() {
            self.set(root, None);
        }
        if max_parents == 0 || self.len() <= 1 {
            return;
        }
        let parent = self.prefix(self.len() - 1);
        let parent_map = parent.get(root).and_then(Value::as_object);
        if parent_map.is_some_and(Map::is_empty) {
            parent.remove_with_empty_parents(root, max_parents - 1);
        }
    }
}

fn set_key(map: &mut Map<String, Value>, key: &str, new: Option<Value>) {
    match new {
        Some(new) => map.insert(key.to_owned(), new),
        None => map.shift_remove(key),
    };
}

/// Replaces or removes the last item that matches. If none does, a new item goes at the end.
fn set_item(items: &mut Vec<Value>, segment: &Segment, new: Option<Value>) {
    let position = items.iter().rposition(|item| segment.matches_item(item));
    match (position, new) {
        (Some(index), Some(new)) => items[index] = new,
        (Some(index), None) => {
            items.remove(index);
        }
        (None, Some(new)) => items.push(new),
        (None, None) => {}
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, segment) in self.0.iter().enumerate() {
            match segment {
                Segment::Key(key) if index == 0 => write!(f, "{key}")?,
                Segment::Key(key) => write!(f, ".{key}")?,
                Segment::Named { name } => write!(f, "[{name}]")?,
                Segment::Flag { flag } => write!(f, "[--{flag}]")?,
            }
        }
        Ok(())
    }
}
