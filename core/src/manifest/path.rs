//! The way to one field of an object.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::tree::Node;

/// Keys and list entries, from the top of an object down.
///
/// An entry is chosen by its `name` and never by its index, so a path stays right when the list changes.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FieldPath(Vec<Segment>);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
enum Segment {
    Key(String),
    /// The last entry of that name: where `env` repeats one, the last counts.
    Named {
        name: String,
    },
    /// The last entry of a command line that is this flag, with or without `=` and a value.
    Flag {
        flag: String,
    },
}

fn is_flag(entry: Option<&str>, flag: &str) -> bool {
    entry.is_some_and(|entry| {
        entry
            .split('=')
            .next()
            .and_then(|name| name.strip_prefix("--"))
            == Some(flag)
    })
}

/// Replaces or removes the last entry that is meant. With none, a new one goes at the end.
fn set_entry(list: &mut Vec<Value>, is_meant: impl Fn(&Value) -> bool, new: Option<Value>) {
    let place = list
        .iter()
        .rposition(is_meant)
        .map_or(list.len()..list.len(), |at| at..at + 1);
    list.splice(place, new);
}

impl FieldPath {
    /// A path of keys that hold no dots, such as `spec.disabled`.
    pub(crate) fn of(dotted: &str) -> Self {
        Self::default().keys(dotted)
    }

    /// A path as an intent has it, where `.` is the top.
    pub(crate) fn typed(dotted: &str) -> Self {
        if dotted == "." {
            Self::default()
        } else {
            Self::of(dotted)
        }
    }

    pub(crate) fn last(&self) -> Option<&str> {
        self.0.last().map(
            |(Segment::Key(key) | Segment::Named { name: key } | Segment::Flag { flag: key })| {
                key.as_str()
            },
        )
    }

    pub(crate) fn keys(mut self, dotted: &str) -> Self {
        self.0
            .extend(dotted.split('.').map(|key| Segment::Key(key.to_owned())));
        self
    }

    pub(crate) fn key(mut self, key: &str) -> Self {
        self.0.push(Segment::Key(key.to_owned()));
        self
    }

    pub(crate) fn join(&self, rest: &Self) -> Self {
        Self([&self.0[..], &rest.0].concat())
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether one of the two fields is the other, or lies in it.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).all(|(own, other)| own == other)
    }

    /// How many of its last segments lead nowhere.
    pub(crate) fn missing(&self, root: &Value) -> usize {
        (1..=self.len())
            .filter(|&length| Self(self.0[..length].to_vec()).get(root).is_none())
            .count()
    }

    /// A mapping that has this field and nothing else.
    pub(crate) fn holding(&self, value: Value) -> Value {
        self.0.iter().rev().fold(
            value,
            |inner, (Segment::Key(key) | Segment::Named { name: key } | Segment::Flag { flag: key })| {
                Map::from_iter([(key.clone(), inner)]).into()
            },
        )
    }

    /// Sets the field, also where there is `null` on the way. Gives `None` if anything else but a mapping is.
    pub(crate) fn force(&self, root: &mut Value, new: Value) -> Option<()> {
        let place = self
            .0
            .iter()
            .try_fold(root, |value, segment| match segment {
                Segment::Key(key) if value.is_null() || value.is_object() => Some(&mut value[key]),
                _ => None,
            })?;
        *place = new;
        Some(())
    }

    /// Removes the field, and up to `parents` of the mappings around it that this leaves empty.
    pub(crate) fn remove(&self, root: &mut Value, parents: usize) {
        if self.get(root).is_some() {
            self.set(root, None);
        }
        let parent = Self(self.0[..self.len().saturating_sub(1)].to_vec());
        if parents > 0
            && parent.len() > 0
            && parent
                .get(root)
                .and_then(Value::as_object)
                .is_some_and(Map::is_empty)
        {
            parent.remove(root, parents - 1);
        }
    }

    pub(crate) fn named(mut self, name: &str) -> Self {
        self.0.push(Segment::Named {
            name: name.to_owned(),
        });
        self
    }

    pub(crate) fn flag(mut self, flag: &str) -> Self {
        self.0.push(Segment::Flag {
            flag: flag.to_owned(),
        });
        self
    }

    pub(super) fn node<'d>(&self, root: Node<'d>) -> Option<Node<'d>> {
        self.0.iter().try_fold(root, |node, segment| match segment {
            Segment::Key(key) => node.get(key),
            Segment::Flag { flag } => node
                .items()?
                .filter(|item| is_flag(item.text(), flag))
                .last(),
            Segment::Named { name } => node
                .items()?
                .filter(|item| item.get("name").and_then(Node::text) == Some(name))
                .last(),
        })
    }

    pub(crate) fn get<'v>(&self, root: &'v Value) -> Option<&'v Value> {
        self.0
            .iter()
            .try_fold(root, |value, segment| match segment {
                Segment::Key(key) => value.get(key),
                Segment::Flag { flag } => value
                    .as_array()?
                    .iter()
                    .rfind(|item| is_flag(item.as_str(), flag)),
                Segment::Named { name } => value
                    .as_array()?
                    .iter()
                    .rfind(|item| item["name"] == name.as_str()),
            })
    }

    /// Sets the field, or removes it. Gives `None` if a list entry on the way is not there.
    pub(crate) fn set(&self, root: &mut Value, new: Option<Value>) -> Option<()> {
        let (last, parents) = self.0.split_last()?;
        let parent = parents
            .iter()
            .try_fold(root, |value, segment| match segment {
                Segment::Key(key) => Some(
                    value
                        .as_object_mut()?
                        .entry(key)
                        .or_insert_with(|| Map::new().into()),
                ),
                Segment::Named { name } => value
                    .as_array_mut()?
                    .iter_mut()
                    .rfind(|item| item["name"] == name.as_str()),
                Segment::Flag { .. } => None,
            })?;
        match (last, new) {
            (Segment::Key(key), Some(new)) => _ = parent.as_object_mut()?.insert(key.clone(), new),
            (Segment::Key(key), None) => _ = parent.as_object_mut()?.shift_remove(key),
            (Segment::Flag { flag }, new) => set_entry(
                parent.as_array_mut()?,
                |item| is_flag(item.as_str(), flag),
                new,
            ),
            (Segment::Named { name }, new) => set_entry(
                parent.as_array_mut()?,
                |item| item["name"] == name.as_str(),
                new,
            ),
        }
        Some(())
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0
            .iter()
            .enumerate()
            .try_for_each(|(index, segment)| match segment {
                Segment::Key(key) if index == 0 => write!(f, "{key}"),
                Segment::Key(key) => write!(f, ".{key}"),
                Segment::Named { name } => write!(f, "[{name}]"),
                Segment::Flag { flag } => write!(f, "[--{flag}]"),
            })
    }
}
