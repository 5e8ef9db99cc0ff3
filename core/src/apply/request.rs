//! What the runner can be asked to read and to do, as values.

use std::fmt;
use std::time::Duration;

use serde_json::Value;

use crate::join::Token;
use crate::snapshot::views::POD;
use crate::snapshot::{Kind, Object, ObjectRef, Plane};

/// An object on the API server or, with no name, a collection. With no namespace, that is all of them.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    pub plane: Plane,
    pub api_version: String,
    /// The plural, without its group.
    pub resource: String,
    pub namespace: String,
    pub name: String,
}

impl Location {
    pub(super) fn of(id: &ObjectRef) -> Self {
        Self {
            plane: id.plane,
            api_version: id.api_version.clone(),
            resource: id
                .resource()
                .split('.')
                .next()
                .unwrap_or_default()
                .to_owned(),
            namespace: id.namespace.clone(),
            name: id.name.clone(),
        }
    }

    pub(super) fn all(kind: Kind, namespace: &str) -> Self {
        Self::of(&kind.named(namespace, ""))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.namespace.as_str(), self.name.as_str()) {
            ("", "") => write!(f, "{}", self.resource),
            (namespace, "") => write!(f, "{} in {namespace}", self.resource),
            ("", name) => write!(f, "{} {name}", self.resource),
            (namespace, name) => write!(f, "{} {namespace}/{name}", self.resource),
        }?;
        f.write_str(if self.plane == Plane::Management {
            " on the management plane"
        } else {
            ""
        })
    }
}

/// Something to observe.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Query {
    /// An object, if it exists.
    Get(Location),
    List(Location, Filter),
    /// An object as it would be if it were created in this collection, which it is not.
    DryRun(Location, Value),
    Host {
        node: String,
        read: Read,
    },
}

/// Which objects of a collection to list. An empty selector matches all.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Filter {
    pub label_selector: String,
    pub field_selector: String,
}

impl Query {
    pub(super) fn get(id: &ObjectRef) -> Self {
        Self::Get(Location::of(id))
    }

    pub(super) fn list(kind: Kind, namespace: &str) -> Self {
        Self::List(Location::all(kind, namespace), Filter::default())
    }

    pub(super) fn pods(namespace: &str) -> Self {
        Self::list(POD, namespace)
    }

    pub(super) fn pods_on(node: &str) -> Self {
        Self::List(
            Location::all(POD, ""),
            Filter {
                field_selector: format!("spec.nodeName={node}"),
                ..Filter::default()
            },
        )
    }

    pub(super) fn output(node: &str, name: &str, command: &[&str]) -> Self {
        Self::Host {
            node: node.into(),
            read: Read::output(name, command),
        }
    }
}

/// Something to read on a node.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Read {
    /// The file at an absolute path, if there is one.
    File(String),
    /// What a command prints, which goes under this name in the node's folder.
    Output { name: String, command: Vec<String> },
}

impl Read {
    pub(super) fn output(name: &str, command: &[&str]) -> Self {
        Self::Output {
            name: name.into(),
            command: words(command),
        }
    }
}

pub(super) fn words(command: &[&str]) -> Vec<String> {
    command.iter().map(|&word| word.to_owned()).collect()
}

/// A change. It has no `Debug`, since a file's content can hold a password.
#[derive(Clone)]
pub enum Operation {
    /// Create an object in a collection.
    Create {
        at: Location,
        manifest: Value,
    },
    /// Create an object in a dry run, while another has its name and its share of any quota.
    Try {
        at: Location,
        manifest: Value,
    },
    /// Apply a JSON patch. It names the version that was observed, so that a later one is refused.
    Patch {
        at: Location,
        patch: Value,
    },
    Delete {
        at: Location,
        uid: Option<String>,
    },
    Evict {
        at: Location,
        uid: Option<String>,
    },
    /// Create a bootstrap token's Secret, which is at `at`. It expires by the server's clock.
    Issue {
        at: Location,
        token: Token,
        seconds: u32,
    },
    /// Replace a file's content in one move, unless its SHA-256 is no longer `before`.
    Replace {
        node: String,
        path: String,
        before: String,
        after: Vec<u8>,
    },
    /// Make a file and its folders, unless the file has come to be.
    Add {
        node: String,
        path: String,
        content: Vec<u8>,
    },
    /// Remove a file, unless its SHA-256 is no longer `before`.
    Remove {
        node: String,
        path: String,
        before: String,
    },
    /// Run a program with this on its standard input.
    Run {
        node: String,
        command: Vec<String>,
        input: String,
    },
}

impl Operation {
    pub(super) fn create(id: &ObjectRef, manifest: Value) -> Self {
        Self::Create {
            at: Location {
                name: String::new(),
                ..Location::of(id)
            },
            manifest,
        }
    }

    pub(super) fn delete(object: &Object) -> Self {
        Self::Delete {
            at: Location::of(&object.id),
            uid: object.uid.clone(),
        }
    }
}

/// A failure that may pass, such as a server that is restarting or an object that has just changed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TransientError {
    pub why: String,
    /// How long the server asked to be left alone.
    pub retry_after: Duration,
}

impl TransientError {
    pub fn new(why: impl Into<String>) -> Self {
        Self {
            why: why.into(),
            retry_after: Duration::ZERO,
        }
    }
}
