//! The reads and changes that an executor can request, as plain values. The runner, which is the
//! crate that does all I/O, carries them out.

use std::fmt;
use std::time::Duration;

use serde_json::{Value, json};

use crate::error::Result;
use crate::hostfile::kubeconfigs::LIST_KUBECONFIGS;
use crate::join::Token;
use crate::snapshot::views::POD;
use crate::snapshot::{KUBECONFIGS, Kind, Object, ObjectRef, Plane};

/// The namespace argument that selects the objects of every namespace.
pub(super) const ALL_NAMESPACES: &str = "";
/// The namespace argument for a cluster-scoped kind, such as Node.
pub(super) const NO_NAMESPACE: &str = "";

/// An object on the API server, or a collection if the name is empty. An empty namespace means
/// all namespaces.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ApiPath {
    pub plane: Plane,
    pub api_version: String,
    /// The plural name of the kind, without its group.
    pub resource: String,
    pub namespace: String,
    pub name: String,
}

impl ApiPath {
    pub(crate) fn of(id: &ObjectRef) -> Self {
        Self {
            name: id.name.clone(),
            ..Self::collection_of(id)
        }
    }

    /// The collection that holds an object: all objects of its kind in its namespace.
    pub(super) fn collection_of(id: &ObjectRef) -> Self {
        // For example, `daemonsets.apps` becomes `daemonsets`.
        let resource_with_group = id.resource();
        let resource = resource_with_group.split('.').next().unwrap_or_default();
        Self {
            plane: id.plane,
            api_version: id.api_version.clone(),
            resource: resource.to_owned(),
            namespace: id.namespace.clone(),
            name: String::new(),
        }
    }

    /// The collection of all objects of a kind in a namespace.
    pub(super) fn all(kind: Kind, namespace: &str) -> Self {
        let no_name = "";
        Self::collection_of(&kind.named(namespace, no_name))
    }
}

impl fmt::Display for ApiPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.namespace.as_str(), self.name.as_str()) {
            ("", "") => write!(f, "{}", self.resource)?,
            (namespace, "") => write!(f, "{} in {namespace}", self.resource)?,
            ("", name) => write!(f, "{} {name}", self.resource)?,
            (namespace, name) => write!(f, "{} {namespace}/{name}", self.resource)?,
        }
        if self.plane == Plane::Management {
            f.write_str(" on the management plane")?;
        }
        Ok(())
    }
}

/// A request that the API server must allow.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Right {
    pub verb: &'static str,
    pub at: ApiPath,
    pub subresource: &'static str,
}

impl Right {
    /// One right for each verb.
    pub(crate) fn to(verbs: &[&'static str], at: ApiPath) -> Vec<Self> {
        verbs
            .iter()
            .map(|&verb| Self {
                verb,
                at: at.clone(),
                subresource: "",
            })
            .collect()
    }
}

/// Something to observe.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Query {
    /// An object, if it exists.
    Get(ApiPath),
    /// The objects of a collection.
    List(ApiPath, Filter),
    /// An object as the API server would store it in this collection. Nothing is stored.
    DryRun(ApiPath, Value),
    /// Like `DryRun`, but if the API server refuses the object, the observation simply lacks it.
    DryRunIfAllowed(ApiPath, Value),
    /// Something on a node's machine.
    Host { node: String, read: Read },
}

/// Which objects of a collection to list. An empty selector matches all.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Filter {
    pub label_selector: String,
    pub field_selector: String,
}

impl Query {
    pub(super) fn get(id: &ObjectRef) -> Self {
        Self::Get(ApiPath::of(id))
    }

    pub(super) fn list(kind: Kind, namespace: &str) -> Self {
        Self::List(ApiPath::all(kind, namespace), Filter::default())
    }

    /// Lists one object. Unlike [`get`](Self::get), this needs only the right to `list`.
    pub(super) fn list_one(id: &ObjectRef) -> Self {
        let filter = Filter {
            field_selector: format!("metadata.name={}", id.name),
            ..Filter::default()
        };
        Self::List(ApiPath::collection_of(id), filter)
    }

    pub(super) fn pods_on(node: &str) -> Self {
        let any_labels = "";
        Self::pods(ALL_NAMESPACES, any_labels, Some(node))
    }

    /// Lists the pods that a label selector matches, on one node or on all.
    pub(super) fn pods(namespace: &str, label_selector: &str, node: Option<&str>) -> Self {
        let field_selector = node.map(|node| format!("spec.nodeName={node}"));
        let filter = Filter {
            label_selector: label_selector.into(),
            field_selector: field_selector.unwrap_or_default(),
        };
        Self::List(ApiPath::all(POD, namespace), filter)
    }

    /// Whether a watch would report few changes. A whole collection changes all the time.
    pub(crate) fn is_worth_watching(&self) -> bool {
        match self {
            Self::Get(_) => true,
            Self::List(_, filter) => *filter != Filter::default(),
            Self::DryRun(..) | Self::DryRunIfAllowed(..) | Self::Host { .. } => false,
        }
    }

    pub(super) fn file(node: &str, path: &str) -> Self {
        Self::Host {
            node: node.into(),
            read: Read::File(path.into()),
        }
    }

    pub(super) fn kubeconfigs(node: &str) -> Self {
        Self::output(node, KUBECONFIGS, &LIST_KUBECONFIGS)
    }

    pub(super) fn output(node: &str, name: &str, command: &[&str]) -> Self {
        Self::Host {
            node: node.into(),
            read: Read::output(name, command),
        }
    }
}

/// Something to read on a node's machine.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Read {
    /// The file at an absolute path, if there is one.
    File(String),
    /// What a command prints. The observation has it under `name`, in the node's folder.
    Output { name: String, command: Vec<String> },
}

impl Read {
    pub(crate) fn output(name: &str, command: &[&str]) -> Self {
        Self::Output {
            name: name.into(),
            command: to_strings(command),
        }
    }
}

pub(super) fn to_strings(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.to_owned()).collect()
}

/// A change. It does not implement `Debug`, since a file's content can hold a password.
#[derive(Clone)]
pub enum Operation {
    /// Create an object in a collection.
    Create { at: ApiPath, manifest: Value },
    /// Create an object in a dry run, before the object that it will replace is deleted. A name
    /// conflict or an exceeded quota is not a failure, because the old object causes those.
    DryRunCreate { at: ApiPath, manifest: Value },
    /// Apply a JSON patch. It has the observed resourceVersion, so it fails if the object changed.
    Patch { at: ApiPath, patch: Value },
    /// Delete an object, unless it has a different UID.
    Delete { at: ApiPath, uid: Option<String> },
    /// Evict a pod, unless it has a different UID.
    Evict { at: ApiPath, uid: Option<String> },
    /// Create the Secret of a bootstrap token. It expires by the API server's clock.
    CreateBootstrapToken {
        at: ApiPath,
        token: Token,
        seconds: u32,
    },
    /// Replace a file's content atomically, unless its SHA-256 is no longer `before`.
    ReplaceFile {
        node: String,
        path: String,
        before: String,
        after: Vec<u8>,
    },
    /// Create a file and its folders, unless the file exists by now.
    CreateFile {
        node: String,
        path: String,
        content: Vec<u8>,
    },
    /// Remove a file, unless its SHA-256 is no longer `before`.
    RemoveFile {
        node: String,
        path: String,
        before: String,
    },
    /// Run a program, with `input` on its standard input.
    Run {
        node: String,
        command: Vec<String>,
        input: String,
    },
}

impl Operation {
    pub(super) fn create(id: &ObjectRef, manifest: Value) -> Self {
        Self::Create {
            at: ApiPath::collection_of(id),
            manifest,
        }
    }

    pub(super) fn delete(object: &Object) -> Self {
        Self::Delete {
            at: ApiPath::of(&object.id),
            uid: object.uid.clone(),
        }
    }

    /// A patch that turns an observed object into `after`. The guard has checked only the observed
    /// version, so the patch fails if the object's resourceVersion has changed since.
    pub(super) fn patch(object: &Object, after: &Value) -> Result<Self> {
        let before: Value = object.read()?;
        let version = &before["metadata"]["resourceVersion"];
        let mut patch =
            vec![json!({"op": "add", "path": "/metadata/resourceVersion", "value": version})];
        patch.extend(
            json_patch::diff(&before, after)
                .iter()
                .map(|change| json!(change)),
        );
        Ok(Self::Patch {
            at: ApiPath::of(&object.id),
            patch: patch.into(),
        })
    }

    pub(super) fn run(node: &str, command: &[&str]) -> Self {
        Self::run_with_input(node, command, String::new())
    }

    pub(super) fn run_with_input(node: &str, command: &[&str], input: String) -> Self {
        Self::Run {
            node: node.into(),
            command: to_strings(command),
            input,
        }
    }
}

/// A failure that may be temporary, as when a server is restarting or an object has just changed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TransientError {
    pub why: String,
    /// How long the server asked us to wait before the next try.
    pub retry_after: Duration,
    /// Whether the server has answered that it is too busy.
    pub is_throttled: bool,
}

impl TransientError {
    pub fn new(why: impl Into<String>) -> Self {
        Self {
            why: why.into(),
            retry_after: Duration::ZERO,
            is_throttled: false,
        }
    }
}
