//! The fields by which an object is indexed, and a way through a JSON List that reads each byte once.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::view::{or_default, views};

/// `S` is what is read of `spec`, which a custom kind may give any shape.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a Kubernetes object")]
pub(super) struct Head<'a, S: Default = Option<Berth>> {
    #[serde(deserialize_with = "given")]
    pub api_version: Option<String>,
    #[serde(deserialize_with = "given")]
    pub kind: Option<String>,
    #[serde(borrow, deserialize_with = "or_default")]
    pub metadata: Names<'a>,
    pub spec: S,
    #[serde(borrow)]
    pub items: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Names<'a> {
    pub name: Option<String>,
    pub namespace: Option<String>,
    pub uid: Option<String>,
    pub resource_version: Option<String>,
    #[serde(borrow)]
    pub owner_references: Option<&'a RawValue>,
    #[serde(borrow)]
    pub managed_fields: Option<&'a RawValue>,
}

views! {
    Placed { spec: Berth }
    Berth { node_name: Box<str> }
}

/// Tells a key that has `null` from one that is not there.
fn given<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    or_default(from).map(Some)
}

/// The value that a text starts with, its own text, and what follows.
fn first<'a, T: Deserialize<'a>>(
    text: &'a str,
) -> Option<serde_json::Result<(T, &'a str, &'a str)>> {
    let text = skip(text);
    let mut stream = serde_json::Deserializer::from_str(text).into_iter();
    Some(stream.next()?.map(|value| {
        (
            value,
            &text[..stream.byte_offset()],
            &text[stream.byte_offset()..],
        )
    }))
}

fn skip(text: &str) -> &str {
    text.trim_start_matches([' ', '\t', '\r', '\n'])
}

impl<'a> Head<'a> {
    /// A `spec` that is no pod's is read as none.
    pub(super) fn of(json: &'a str) -> serde_json::Result<Self> {
        serde_json::from_str(json).or_else(|_| {
            let Head::<Option<&RawValue>> {
                api_version,
                kind,
                metadata,
                items,
                ..
            } = serde_json::from_str(json)?;
            Ok(Self {
                api_version,
                kind,
                metadata,
                spec: None,
                items,
            })
        })
    }

    pub(super) fn api_version(&self) -> &str {
        self.api_version.as_deref().unwrap_or_default()
    }

    pub(super) fn kind(&self) -> &str {
        self.kind.as_deref().unwrap_or_default()
    }

    /// The kind of a list's items: `Pod` for a `PodList`, and empty for a plain `List`.
    pub(super) fn item_kind(&self) -> Option<&str> {
        let is_list = self.items.is_some() || self.metadata.name.is_none();
        self.kind().strip_suffix("List").filter(|_| is_list)
    }
}

/// The items of a text that is one List, and the text without them. `None` for any other, which takes the longer way.
///
/// serde can give an item's fields or its text, but both only by reading it twice.
pub(super) fn split(text: &str) -> Option<(String, Vec<(Head<'_>, &str)>)> {
    let mut rest = skip(text).strip_prefix('{')?;
    loop {
        let (key, _, after) = first::<Cow<'_, str>>(rest)?.ok()?;
        rest = skip(skip(after).strip_prefix(':')?);
        if key == "items" {
            break;
        }
        rest = skip(first::<&RawValue>(rest)?.ok()?.2).strip_prefix(',')?;
    }
    let (start, mut items) = (&text[..text.len() - rest.len()], Vec::new());
    rest = rest.strip_prefix('[')?;
    loop {
        let (head, own, after) = first(rest)?.ok()?;
        items.push((head, own));
        match skip(after).split_at_checked(1)? {
            (",", more) => rest = more,
            ("]", end) => return Some((format!("{start}[]{end}"), items)),
            _ => return None,
        }
    }
}
