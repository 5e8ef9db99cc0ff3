//! The names by which an API object is found: its API server, kind, namespace and name.

use std::fmt;

use serde::{Deserialize, Serialize};

/// An object's namespace and name.
pub(super) type Key = (String, String);

/// Which API server an object lives on.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "camelCase")]
pub enum Plane {
    /// The cluster's own API server.
    #[default]
    Cluster,
    /// The API server of a service that manages the cluster, such as Platform9.
    Management,
}

impl Plane {
    /// The folder of a snapshot that holds this server's objects.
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

/// A kind that jobs ask for. Objects of any version of its group match.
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

/// The API group of an `apiVersion`. It is empty for the core group.
pub(super) fn group(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// The name that `kubectl get` takes for a kind, such as `daemonsets.apps`. The plural is guessed
/// by the rules of English, and is not looked up on the API server.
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

/// Identifies one object. It is part of a plan's stored format.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
        Self {
            plane: Plane::Cluster,
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }

    pub(crate) fn is(&self, kind: Kind) -> bool {
        self.kind == kind.name && group(&self.api_version) == group(kind.api_version)
    }

    /// Whether the fields are safe to use as parts of a URL or a file's path. For example, a name
    /// must not be `..` or have a slash in it. This is looser than Kubernetes's rules for names.
    pub(crate) fn is_valid(&self) -> bool {
        self.api_version.splitn(2, '/').all(is_identifier)
            && is_identifier(&self.kind)
            && !self.name.is_empty()
            && is_path_segment(&self.name)
            && is_path_segment(&self.namespace)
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

    pub(super) fn key(&self) -> Key {
        (self.namespace.clone(), self.name.clone())
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.full_name())
    }
}

fn is_identifier(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'.' || byte == b'-';
    !text.is_empty() && text.bytes().all(is_allowed)
}

fn is_path_segment(text: &str) -> bool {
    !matches!(text, "." | "..") && !text.contains('/')
}
