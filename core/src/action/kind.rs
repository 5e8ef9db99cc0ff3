//! The trait that every kind of action implements, and the types that say what an action works on.

use crate::action::pods::PodFilter;
use crate::action::{Action, Behavior, Description, Executor, Right, State, StepHistory, Target};
use crate::error::Result;
use crate::snapshot::{ObjectRef, Snapshot};

/// A kind of action. The plan and the engine know an action only through this trait.
pub(crate) trait ActionKind: Sync {
    /// What the action works on.
    fn subject(&self) -> Subject<'_>;

    /// How the planner and the engine must treat the action.
    fn behavior(&self) -> Behavior;

    /// The words for a reviewer. They must show all that the action writes, and where.
    fn describe(&self) -> Description;

    /// The requests that the API server must allow. If the subject has an object, the engine adds
    /// the right to `get` that object, so it is not listed here.
    fn rights(&self) -> Vec<Right>;

    /// Compares a snapshot with what the action expects. Unrelated changes make no difference.
    /// An action that leaves nothing to observe, such as a restart, is always [`State::ToDo`].
    fn guard(&self, snapshot: &Snapshot) -> Result<State>;

    /// Changes a snapshot as the action would change the cluster. It does not consult the guard.
    fn simulate(&self, step_id: &str, snapshot: &mut Snapshot) -> Result<()>;

    /// Creates the action's executor. `earlier_attempts` is what the journal says about the step.
    fn executor(&self, earlier_attempts: &StepHistory) -> Box<dyn Executor + '_>;

    /// Whether the action's fields are safe to act on. They are checked because someone may have
    /// edited a stored plan. The subject's names and paths are checked separately.
    fn has_valid_fields(&self) -> bool {
        true
    }

    /// Whether this version of kuberefit can run the action. A plan from a later version may use it
    /// on a kind of object that this version does not handle.
    fn can_run_in_this_version(&self) -> bool {
        true
    }

    /// The same edit in the other direction, if the action is an edit.
    fn reversed(&self) -> Option<Action> {
        None
    }

    /// The action that undoes this one. `step_id` is the id of the step to undo.
    fn undo(&self, _step_id: &str) -> Option<Action> {
        self.reversed()
    }

    /// The object that the action edits or deletes, with what identifies it.
    fn target(&self) -> Option<&Target> {
        None
    }

    fn target_mut(&mut self) -> Option<&mut Target> {
        None
    }

    /// Whether the action leaves its Node cordoned. It is `None` if the action does not change that.
    fn leaves_node_cordoned(&self) -> Option<bool> {
        None
    }

    /// The object's cluster IPs or podCIDRs before and after the action, if it changes them.
    fn changed_addresses(&self) -> Option<(&[String], &[String])> {
        None
    }

    /// Which pods the action evicts, if any.
    fn pod_filter(&self) -> Option<PodFilter<'_>> {
        None
    }

    /// Whether the action restarts a Deployment that has one replica, instead of evicting its pod.
    fn has_rolling_restarts(&self) -> bool {
        false
    }

    /// Turns [`has_rolling_restarts`](Self::has_rolling_restarts) on, if the action evicts pods.
    fn enable_rolling_restarts(&mut self) {}

    /// The nodes on which the action starts probe pods.
    fn probe_nodes(&self) -> Option<ProbeNodes<'_>> {
        None
    }

    /// What to suggest when the action times out. The argument is the last reason for waiting, or
    /// the last temporary error.
    fn advice(&self, _last_seen: &str) -> Option<&str> {
        None
    }
}

/// Where an action starts probe pods.
#[derive(Clone, Copy)]
pub(crate) enum ProbeNodes<'a> {
    All,
    /// The named nodes. Any that does not exist is skipped.
    Named(&'a [String]),
    /// Like `Named`, but the first node cannot run a probe until the plan has repaired it.
    FirstIsDownBeforeRun(&'a [String]),
}

/// What an action works on.
pub(crate) enum Subject<'a> {
    /// Many objects, or none in particular.
    Cluster,
    /// One object on the API server.
    Object(ObjectRef),
    /// A node's status or its pods, which are reached through the API server.
    Node(&'a str),
    /// The pod that a DaemonSet has on one node.
    DaemonPod {
        daemon_set: &'a ObjectRef,
        node: &'a str,
    },
    /// A node's machine, which is reached through a shell.
    Host(&'a str),
    /// A file that the action only reads on a node's machine.
    ReadFile { node: &'a str, path: &'a str },
    /// A file that the action edits on a node's machine.
    File { node: &'a str, path: &'a str },
}

impl<'a> Subject<'a> {
    pub(crate) fn node(&self) -> Option<&'a str> {
        match *self {
            Self::Node(node)
            | Self::DaemonPod { node, .. }
            | Self::Host(node)
            | Self::ReadFile { node, .. }
            | Self::File { node, .. } => Some(node),
            Self::Cluster | Self::Object(_) => None,
        }
    }

    /// The node on whose machine the action needs a shell.
    pub(crate) fn host(&self) -> Option<&'a str> {
        match *self {
            Self::Host(node) | Self::ReadFile { node, .. } | Self::File { node, .. } => Some(node),
            Self::Cluster | Self::Object(_) | Self::Node(_) | Self::DaemonPod { .. } => None,
        }
    }

    pub(super) fn path(&self) -> Option<&'a str> {
        match *self {
            Self::File { path, .. } => Some(path),
            _ => None,
        }
    }

    pub(super) fn into_object(self) -> Option<ObjectRef> {
        match self {
            Self::Object(id) => Some(id),
            Self::DaemonPod { daemon_set, .. } => Some(daemon_set.clone()),
            Self::Cluster
            | Self::Node(_)
            | Self::Host(_)
            | Self::ReadFile { .. }
            | Self::File { .. } => None,
        }
    }

    pub(super) fn is_valid(&self) -> bool {
        match self {
            Self::Cluster => true,
            Self::Object(id) => id.is_valid(),
            Self::Node(node) | Self::Host(node) => is_path_segment(node),
            Self::DaemonPod { daemon_set, node } => daemon_set.is_valid() && is_path_segment(node),
            Self::ReadFile { node, path } | Self::File { node, path } => {
                is_path_segment(node) && is_plain_path(path)
            }
        }
    }
}

fn is_path_segment(segment: &str) -> bool {
    !matches!(segment, "" | "." | "..") && !segment.contains(['/', '\0'])
}

/// Whether a path is absolute, and has no empty, `.` or `..` segment.
pub(super) fn is_plain_path(path: &str) -> bool {
    path.strip_prefix('/')
        .is_some_and(|relative| relative.split('/').all(is_path_segment))
}
