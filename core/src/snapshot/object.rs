//! One API object. It is kept as JSON bytes, and parsed only when a field is wanted.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use memchr::memmem;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::reference::ObjectRef;
use super::views::{Metadata, POD};
use crate::error::{Error, Result, json_cause};

#[derive(Clone)]
pub(crate) struct Object {
    pub id: ObjectRef,
    pub uid: Option<String>,
    /// For a pod, the name of its node. This and `pod_controller` are cached, so that most pods of
    /// a large cluster are parsed only once.
    pub(super) node: Box<str>,
    /// A pod's controller.
    pub pod_controller: Option<Arc<ObjectRef>>,
    pub(super) json: Bytes,
    /// Where `managedFields` is in the JSON. It makes up half of most objects and is seldom needed,
    /// so `view` skips it.
    pub(super) managed_fields: Option<Range<usize>>,
    /// Where the object was read from. `None` for an object that a simulation produced.
    pub(super) origin: Option<Origin>,
}

/// Where in a snapshot folder an object was read.
#[derive(Clone)]
pub(super) struct Origin {
    pub file: Arc<str>,
    pub line: usize,
}

impl Object {
    /// An object that a simulation has made or changed.
    pub(super) fn predicted(id: ObjectRef, value: &Value) -> Self {
        let mut object = Self {
            id,
            uid: value["metadata"]["uid"].as_str().map(str::to_owned),
            node: Box::default(),
            pod_controller: None,
            json: compact_bytes(value.to_string()),
            managed_fields: None,
            origin: None,
        };
        if object.id.is(POD) {
            object.node = value["spec"]["nodeName"].as_str().unwrap_or("").into();
            if let Ok(metadata) = Metadata::deserialize(&value["metadata"]) {
                object.pod_controller = metadata.controller(&object.id.namespace).map(Arc::new);
            }
        }
        object
    }

    pub(crate) fn json(&self) -> &[u8] {
        &self.json
    }

    /// A quick test before parsing. `false` means that the name or key is nowhere in the object.
    /// `true` means only that it may be there.
    pub(crate) fn json_may_contain(&self, word: &str) -> bool {
        memmem::find(&self.json, word.as_bytes()).is_some() || self.has_unusual_escapes()
    }

    /// Whether the JSON has escapes that could hide a word from a byte search. JSON may spell any
    /// character as an escape, though kubectl does so only with <, > and &.
    fn has_unusual_escapes(&self) -> bool {
        if memmem::find(&self.json, b"\\/").is_some() {
            return true;
        }
        memmem::find_iter(&self.json, "\\u")
            .filter_map(|start| self.json.get(start + 2..start + 6))
            .any(|digits| !matches!(digits, b"003c" | b"003e" | b"0026"))
    }

    /// Parses the whole object as a `T`, including its `managedFields`.
    pub(crate) fn read<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        serde_json::from_slice(&self.json)
            .map_err(|error| self.unreadable_error(&json_cause(&error)))
    }

    /// The object's JSON, with an empty list for `managedFields`.
    pub(crate) fn json_without_managed_fields(&self) -> Cow<'_, [u8]> {
        let Some(span) = &self.managed_fields else {
            return Cow::Borrowed(&self.json);
        };
        Cow::Owned([&self.json[..span.start], b"[]", &self.json[span.end..]].concat())
    }

    /// A quicker [`read`](Self::read) that skips `managedFields`. Do not write the result back,
    /// because that list would be lost.
    pub(crate) fn view<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.json_without_managed_fields())
            .map_err(|error| self.unreadable_error(&json_cause(&error)))
    }

    /// The error for an object that cannot be read.
    pub(crate) fn unreadable_error(&self, cause: &str) -> Error {
        let message = format!("{} cannot be read: {cause}; collect it again", self.id);
        self.at_origin(Error::new("object-invalid", message))
    }

    /// Adds the object's name to an error about something that it holds, such as embedded YAML.
    pub(crate) fn add_name_to_error(&self, error: &Error) -> Error {
        self.at_origin(Error::new(error.code(), format!("{}: {error}", self.id)))
    }

    /// Where the object was read from.
    pub(crate) fn file_and_line(&self) -> Option<(&str, usize)> {
        self.origin
            .as_ref()
            .map(|origin| (&*origin.file, origin.line))
    }

    fn at_origin(&self, error: Error) -> Error {
        match &self.origin {
            Some(origin) => error.in_file(&*origin.file).on_line(origin.line),
            None => error,
        }
    }
}

/// Drops a string's spare capacity, which adds up over thousands of objects or firewall dumps.
pub(super) fn compact_bytes(text: String) -> Bytes {
    text.into_bytes().into_boxed_slice().into()
}
