//! One API object, kept as JSON bytes, and the names by which it is found.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::views::{Metadata, POD};
use crate::error::{Error, Result, json_cause};

/// Which API server an object lives on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Plane {
    /// The cluster's own.
    #[default]
    Cluster,
    /// That of a service which manages the cluster.
    Management,
}

impl Plane {
    pub(super) fn folder(self) -> &'static str {
        match self {
            Self::Cluster => "cluster",
            Self::Management => "management",
        }
    }

    fn is_cluster(&self) -> bool {
        *self == Self::Cluster
    }
}

/// A kind that recipes ask for. Objects of any version of its group match.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Kind {
    pub api_version: &'static str,
    pub name: &'static str,
}

impl Kind {
    pub(crate) const fn new(api_version: &'static str, name: &'static str) -> Self {
        Self { api_version, name }
    }

    pub(crate) fn resource(self) -> String {
        resource(self.api_version, self.name)
    }

    pub(crate) fn named(self, namespace: &str, name: &str) -> ObjectRef {
        ObjectRef::new(self.api_version, self.name, namespace, name)
    }
}

pub(super) fn group(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// The name that `kubectl get` takes for a kind, such as `daemonsets.apps`.
pub(super) fn resource(api_version: &str, kind: &str) -> String {
    let kind = kind.to_ascii_lowercase();
    let plural = match kind.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'o', 'u']) => format!("{stem}ies"),
        _ if kind == "endpoints" => kind,
        _ if kind.ends_with('s') => kind + "es",
        _ => kind + "s",
    };
    match group(api_version) {
        "" => plural,
        group => format!("{plural}.{group}"),
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ObjectRef {
    #[serde(default, skip_serializing_if = "Plane::is_cluster")]
    pub plane: Plane,
    pub api_version: String,
    pub kind: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
}

impl ObjectRef {
    pub(crate) fn new(api_version: &str, kind: &str, namespace: &str, name: &str) -> Self {
        let [api_version, kind, namespace, name] =
            [api_version, kind, namespace, name].map(str::to_owned);
        Self {
            plane: Plane::Cluster,
            api_version,
            kind,
            namespace,
            name,
        }
    }

    pub(crate) fn is(&self, kind: Kind) -> bool {
        self.kind == kind.name && group(&self.api_version) == group(kind.api_version)
    }

    /// Whether the names are such as an API server gives out. They go into paths.
    pub(crate) fn is_valid(&self) -> bool {
        let word = |text: &str| {
            !text.is_empty()
                && text
                    .bytes()
                    .all(|c| c.is_ascii_alphanumeric() || b".-".contains(&c))
        };
        let segment = |text: &str| !matches!(text, "." | "..") && !text.contains('/');
        self.api_version.splitn(2, '/').all(word)
            && word(&self.kind)
            && !self.name.is_empty()
            && segment(&self.name)
            && segment(&self.namespace)
    }

    /// `namespace/name`, or the name alone.
    pub(crate) fn full_name(&self) -> String {
        if self.namespace.is_empty() {
            self.name.clone()
        } else {
            format!("{}/{}", self.namespace, self.name)
        }
    }

    pub(crate) fn resource(&self) -> String {
        resource(&self.api_version, &self.kind)
    }

    pub(super) fn key(&self) -> (String, String) {
        (self.namespace.clone(), self.name.clone())
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.full_name())
    }
}

#[derive(Clone)]
pub(crate) struct Object {
    pub id: ObjectRef,
    pub uid: Option<String>,
    /// A pod's node and controller. With these, most pods of a large cluster need not be parsed again.
    pub(super) node: Box<str>,
    pub pod_owner: Option<Arc<ObjectRef>>,
    pub(super) json: Bytes,
    /// Where its managed fields are. They are half of most objects, and few readers want them.
    pub(super) managers: Option<Range<usize>>,
    /// The file and line that it was read from.
    pub(super) origin: Option<(Arc<str>, usize)>,
}

impl Object {
    pub(super) fn predicted(id: ObjectRef, value: &Value) -> Self {
        let uid = value["metadata"]["uid"].as_str().map(str::to_owned);
        let pod = if id.is(POD) { value } else { &Value::Null };
        let node = pod["spec"]["nodeName"].as_str().unwrap_or_default().into();
        let owner = Metadata::deserialize(&pod["metadata"])
            .ok()
            .and_then(|own| own.controller(&id.namespace));
        Self {
            id,
            uid,
            node,
            pod_owner: owner.map(Arc::new),
            json: value.to_string().into_bytes().into_boxed_slice().into(),
            managers: None,
            origin: None,
        }
    }

    pub(crate) fn json(&self) -> &[u8] {
        &self.json
    }

    /// Whether a name or key can be anywhere in it. That is far quicker to tell than to parse it.
    pub(crate) fn may_contain(&self, word: &str) -> bool {
        let has = |text: &str| memchr::memmem::find(&self.json, text.as_bytes()).is_some();
        // JSON may spell any character as an escape, though kubectl does so only with <, > and &.
        let escapes =
            memchr::memmem::find_iter(&self.json, "\\u").map(|at| self.json.get(at + 2..at + 6));
        has(word)
            || has("\\/")
            || escapes
                .flatten()
                .any(|code| !matches!(code, b"003c" | b"003e" | b"0026"))
    }

    /// Parses the fields that `T` names, and skips the rest.
    pub(crate) fn read<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        serde_json::from_slice(&self.json).map_err(|error| self.fault(&json_cause(&error)))
    }

    /// Its JSON, with the managed fields empty.
    pub(crate) fn lean(&self) -> Cow<'_, [u8]> {
        let cut = |span: &Range<usize>| {
            [&self.json[..span.start], b"[]", &self.json[span.end..]]
                .concat()
                .into()
        };
        self.managers
            .as_ref()
            .map_or(Cow::Borrowed(&self.json), cut)
    }

    /// Like [`read`](Self::read) and quicker, for a `T` that is not written back and does not name the managed fields.
    pub(crate) fn view<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.lean()).map_err(|error| self.fault(&json_cause(&error)))
    }

    pub(crate) fn fault(&self, cause: &str) -> Error {
        self.place(Error::new(
            "object-invalid",
            format!("{} cannot be read: {cause}; collect it again", self.id),
        ))
    }

    /// An error in something that the object holds.
    pub(crate) fn about(&self, error: &Error) -> Error {
        self.place(Error::new(error.code(), format!("{}: {error}", self.id)))
    }

    fn place(&self, error: Error) -> Error {
        match &self.origin {
            Some((file, line)) => error.in_file(&**file).on_line(*line),
            None => error,
        }
    }
}
