//! The closed set of things that a step can do. None holds shell.

use std::fmt;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Chore, Condition, FieldEdits, Move, Task, Tunnels};
use crate::hostfile::firewall::{Accept, Backend};
use crate::hostfile::splice::TextEdit;
use crate::manifest::{FieldPath, Selector};
use crate::snapshot::{Object, ObjectRef};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(
    tag = "type",
    rename_all = "camelCase",
    rename_all_fields = "camelCase",
    deny_unknown_fields
)]
pub(crate) enum Action {
    /// Edit one setting of a flag or env file.
    EditFile {
        node: String,
        path: String,
        edit: TextEdit,
    },
    /// Replace one string in a YAML or JSON file.
    EditManifest {
        node: String,
        path: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        document: Option<Selector>,
        field: FieldPath,
        /// For the reviewer only.
        line: usize,
        before: String,
        after: String,
    },
    /// Change several fields of a YAML file in one move.
    EditFields {
        node: String,
        path: String,
        edits: FieldEdits,
    },
    /// Create, replace or remove a whole file, which must be one that holds no secret.
    WriteFile {
        node: String,
        path: String,
        before: Option<String>,
        after: Option<String>,
    },
    /// Replace whole names in a hosts file.
    EditHosts {
        node: String,
        path: String,
        before: Vec<String>,
        after: String,
    },
    /// Change a host's name or membership.
    Host {
        node: String,
        task: Task,
    },
    Upkeep {
        node: String,
        chore: Chore,
    },
    /// Make `after` the only FORWARD rules that accept the range and bear the comment.
    SetForwardRules {
        node: String,
        backend: Backend,
        range: IpNet,
        comment: String,
        before: Vec<Accept>,
        after: Vec<Accept>,
    },
    Create {
        manifest: Value,
    },
    /// `null` stands for an absent field, which the guard takes for `default`.
    SetField {
        target: Target,
        field: FieldPath,
        before: Option<Value>,
        after: Option<Value>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        default: Option<Box<Value>>,
    },
    /// Add, replace or remove the entry of a list that has the fields of `key`.
    SetEntry {
        target: Target,
        field: FieldPath,
        key: Map<String, Value>,
        /// Where an entry is added, counted from 0.
        position: usize,
        before: Option<Value>,
        after: Option<Value>,
    },
    /// Change several fields in one request, so that a workload rolls out once.
    SetFields {
        target: Target,
        edits: FieldEdits,
    },
    /// Set an annotation whose every new value is a request to a controller. No old value is a conflict.
    Annotate {
        target: Target,
        key: String,
        value: String,
    },
    Delete {
        target: Target,
    },
    /// Delete a Service, Node or ServiceCIDR, and make it again as it was, but for its addresses.
    Readdress {
        object: ObjectRef,
        before: Vec<String>,
        after: Vec<String>,
        /// Whether a Service keeps its old addresses as external ones.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        bridge: bool,
        /// The object at planning time, for the record.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        saved: Option<Box<Value>>,
        /// Likewise, the Endpoints of a Service without a selector. If it has any, they are brought back with it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        endpoints: Option<Box<Value>>,
    },
    /// Take from every Service the old addresses that it has kept.
    Unbridge {},
    /// Delete a PersistentVolume although it is bound, if its policy is `Retain`.
    DeleteVolume {
        target: Target,
    },
    /// Delete each object of a kind whose field, or every key in that field, is a range that is being left.
    DeleteInRange {
        api_version: String,
        kind: String,
        field: FieldPath,
        ranges: Move,
    },
    /// Restart a systemd unit.
    Restart {
        node: String,
        unit: String,
    },
    /// Replace a DaemonSet's pods one node at a time, waiting until each new one is ready.
    RestartPods {
        owner: ObjectRef,
        /// The only node on which to do so.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        node: Option<String>,
    },
    /// Evict each pod that has an address to leave and a controller, and wait for its replacement.
    RecreatePods {
        ranges: Move,
    },
    /// Evict each pod on a node's pod network, whatever its address: the bridge that it was on is gone.
    Rewire {
        node: String,
        /// Where the replacements are expected.
        moves: Vec<Move>,
    },
    /// Replace each pod that there is and that has a controller: by eviction in turn, or by deleting all at once.
    RenewPods {
        at_once: bool,
    },
    /// Evict those of a node's pods that are on the pod network, and wait for each replacement that finds a place.
    Vacate {
        node: String,
    },
    /// Evict a node's pods in turn, and wait for each replacement, unless its controller is `stranded`.
    Drain {
        node: String,
        stranded: Vec<ObjectRef>,
    },
    Wait {
        condition: Condition,
        timeout_seconds: u64,
        /// What to do if the time runs out.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        advice: Option<String>,
    },
}

/// An object, and how to tell it from another of the same name. With neither field, the name is enough.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Target {
    pub object: ObjectRef,
    /// Its UID at planning time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    /// The step that makes it, or makes it again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub created_by: Option<String>,
}

impl Target {
    pub(crate) fn of(object: &Object) -> Self {
        Self {
            object: object.id.clone(),
            uid: object.uid.clone(),
            created_by: None,
        }
    }

    /// Whichever object has the name.
    pub(crate) fn named(object: ObjectRef) -> Self {
        Self {
            object,
            uid: None,
            created_by: None,
        }
    }

    pub(crate) fn created(object: ObjectRef, step: &str) -> Self {
        Self {
            object,
            uid: None,
            created_by: Some(step.to_owned()),
        }
    }

    pub(crate) fn identifies(&self, object: &Object) -> bool {
        let uids = [
            self.uid.clone(),
            self.created_by.as_deref().map(predicted_uid),
        ];
        uids == [None, None] || (object.uid.is_some() && uids.contains(&object.uid))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.object.fmt(f)
    }
}

/// The UID that a simulation gives the object that a step creates.
pub(super) fn predicted_uid(step: &str) -> String {
    format!("predicted-{step}")
}

/// The object that a manifest describes.
pub(crate) fn described(manifest: &Value) -> ObjectRef {
    let text = |pointer| {
        manifest
            .pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or_default()
    };
    ObjectRef::new(
        text("/apiVersion"),
        text("/kind"),
        text("/metadata/namespace"),
        text("/metadata/name"),
    )
}

impl Action {
    pub(crate) fn wait(condition: Condition, minutes: u64) -> Self {
        Self::Wait {
            condition,
            timeout_seconds: minutes * 60,
            advice: None,
        }
    }

    pub(crate) fn with_advice(mut self, text: &str) -> Self {
        if let Self::Wait { advice, .. } = &mut self {
            *advice = Some(text.to_owned());
        }
        self
    }

    /// The one node that the action is about.
    pub(crate) fn node(&self) -> Option<&str> {
        match self {
            Self::EditFile { node, .. }
            | Self::EditManifest { node, .. }
            | Self::WriteFile { node, .. }
            | Self::EditHosts { node, .. }
            | Self::EditFields { node, .. }
            | Self::Upkeep { node, .. }
            | Self::Vacate { node }
            | Self::RestartPods {
                node: Some(node), ..
            }
            | Self::Rewire { node, .. }
            | Self::Host { node, .. }
            | Self::Drain { node, .. }
            | Self::SetForwardRules { node, .. }
            | Self::Restart { node, .. }
            | Self::Wait {
                condition:
                    Condition::NodeReady { node }
                    | Condition::NoteReadyPods { node }
                    | Condition::PodsReadyAgain { node }
                    | Condition::FlannelStarted { node, .. },
                ..
            } => Some(node),
            _ => None,
        }
    }

    /// The absolute path of the file that the action edits.
    pub(crate) fn path(&self) -> Option<&str> {
        match self {
            Self::EditFile { path, .. }
            | Self::EditManifest { path, .. }
            | Self::EditFields { path, .. }
            | Self::WriteFile { path, .. }
            | Self::EditHosts { path, .. } => Some(path),
            _ => None,
        }
    }

    /// The object that the action edits or deletes.
    pub(crate) fn target(&self) -> Option<&Target> {
        match self {
            Self::SetField { target, .. }
            | Self::SetEntry { target, .. }
            | Self::SetFields { target, .. }
            | Self::Annotate { target, .. }
            | Self::DeleteVolume { target }
            | Self::Delete { target } => Some(target),
            _ => None,
        }
    }

    pub(crate) fn target_mut(&mut self) -> Option<&mut Target> {
        match self {
            Self::SetField { target, .. }
            | Self::SetEntry { target, .. }
            | Self::SetFields { target, .. }
            | Self::Delete { target } => Some(target),
            _ => None,
        }
    }

    /// The one object that the action is about.
    pub(crate) fn object(&self) -> Option<ObjectRef> {
        match self {
            Self::Create { manifest } => Some(described(manifest)),
            Self::RestartPods { owner: id, .. }
            | Self::Readdress { object: id, .. }
            | Self::Wait {
                condition:
                    Condition::RolledOut { workload: id }
                    | Condition::TunnelsMoved(Tunnels { agent: id, .. })
                    | Condition::Changed { object: id, .. }
                    | Condition::Dropped { object: id, .. }
                    | Condition::Balancer { service: id, .. },
                ..
            } => Some(id.clone()),
            _ => self.target().map(|target| target.object.clone()),
        }
    }

    /// The edit that takes this one back.
    pub(super) fn reversed(&self) -> Option<Self> {
        let mut reversed = match self {
            Self::Readdress {
                object,
                before,
                after,
                bridge,
                endpoints,
                ..
            } => {
                let (object, before, after, endpoints) = (
                    object.clone(),
                    after.clone(),
                    before.clone(),
                    endpoints.clone(),
                );
                return Some(Self::Readdress {
                    object,
                    before,
                    after,
                    bridge: *bridge,
                    saved: None,
                    endpoints,
                });
            }
            _ => self.clone(),
        };
        match &mut reversed {
            Self::EditFile { edit, .. } => *edit = edit.reversed(),
            Self::EditManifest { before, after, .. } => std::mem::swap(before, after),
            Self::WriteFile { before, after, .. } => std::mem::swap(before, after),
            Self::SetFields { edits, .. }
            | Self::EditFields { edits, .. }
            | Self::Wait {
                condition: Condition::Changed { edits, .. },
                ..
            } => {
                *edits = edits.reversed();
            }
            Self::SetForwardRules { before, after, .. } => std::mem::swap(before, after),
            Self::SetField { before, after, .. } | Self::SetEntry { before, after, .. } => {
                std::mem::swap(before, after)
            }
            _ => return None,
        }
        Some(reversed)
    }

    /// Whether its names mean what they show: a path with `..` in it would not.
    pub(super) fn is_valid(&self) -> bool {
        let names = match self {
            Self::DeleteInRange {
                api_version, kind, ..
            } => ObjectRef::new(api_version, kind, "", "any").is_valid(),
            // systemctl would take a leading dash for an option, and a pattern for many units.
            Self::Restart { unit, .. } => {
                !unit.starts_with('-')
                    && unit
                        .chars()
                        .all(|c| c.is_ascii_alphanumeric() || "-_.@:".contains(c))
            }
            Self::Host { task, .. } => task.is_valid(),
            Self::Wait {
                condition: Condition::FlannelStarted { subnet_file, .. },
                ..
            } => is_plain_path(subnet_file),
            Self::EditHosts { after, .. } => crate::labels::is_domain(after),
            // A line break would start another rule.
            Self::SetForwardRules { comment, .. } => !comment.contains(char::is_control),
            _ => self.object().is_none_or(|id| id.is_valid()),
        };
        names && self.node().is_none_or(is_segment) && self.path().is_none_or(is_plain_path)
    }
}

fn is_segment(part: &str) -> bool {
    !matches!(part, "" | "." | "..") && !part.contains(['/', '\0'])
}

pub(super) fn is_plain_path(path: &str) -> bool {
    path.strip_prefix('/')
        .is_some_and(|rest| rest.split('/').all(is_segment))
}
