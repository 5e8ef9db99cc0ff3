//! How an action is carried out: observe, decide, and observe again until it is done.

use std::time::Duration;

use crate::action::{Action, Checkpoint, History, Operation, Query, Settings, State};
use crate::error::{Error, Result};
use crate::snapshot::{Object, ObjectRef, Snapshot, node_output};

/// Carries out one step, with no I/O of its own. A killed run loses its executor, so an executor
/// must be able to start again from an observation and the journal alone.
pub(crate) trait Executor: Send + Sync {
    /// What to observe before the next decision.
    fn queries(&self, settings: &Settings) -> Vec<Query>;

    /// Decides what to do. `observed` holds the results of the queries, and nothing else.
    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision>;

    /// Time to add to the action's timeout, such as the grace period of a pod that is terminating.
    fn extra_time(&self) -> Duration {
        Duration::ZERO
    }

    /// The UID of the controller that is short of a pod because of this step.
    fn disrupted_owner(&self) -> Option<&str> {
        None
    }
}

/// What an executor wants next.
pub(crate) enum Decision {
    Done,
    /// The step is done, and it created the object with this UID.
    Created {
        uid: Option<String>,
    },
    /// Journal the checkpoint, make these changes, and then observe again.
    Act {
        operations: Vec<Operation>,
        checkpoint: Option<Checkpoint>,
    },
    /// Observe again once something may have changed. The text says what holds the step up.
    Wait(String),
    /// Like `Wait`, for something that the observation does not show, such as the passing of time.
    Poll(String),
    /// One part of the step is done. Observe again at once, and restart the timeout.
    ObserveAgain,
}

impl Decision {
    pub(super) fn act(operations: Vec<Operation>) -> Self {
        Self::Act {
            operations,
            checkpoint: None,
        }
    }

    /// Journal the checkpoint without changing anything, and then observe again.
    pub(super) fn save_checkpoint(checkpoint: Checkpoint) -> Self {
        Self::save_checkpoint_and_act(checkpoint, Vec::new())
    }

    pub(super) fn save_checkpoint_and_act(
        checkpoint: Checkpoint,
        operations: Vec<Operation>,
    ) -> Self {
        Self::Act {
            operations,
            checkpoint: Some(checkpoint),
        }
    }
}

/// How far the running step has come.
///
/// ```text
/// NotStarted ──┐
///              ├─▶ Started ─▶ PartlyApplied ◀─▶ Applied
/// Interrupted ─┘
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum StepState {
    /// Neither this run nor an earlier one has started the step.
    NotStarted,
    /// An earlier run started the step, and may have changed something. This run has not.
    Interrupted,
    /// This run has started the step, but none of its changes is known to have been made.
    Started,
    /// This run has made a change, but some operations of the last decision remain or have failed.
    PartlyApplied,
    /// This run has carried out all the operations of the last decision.
    Applied,
}

impl StepState {
    /// Whether this run or an earlier one has started the step.
    pub(crate) fn has_started(self) -> bool {
        self != Self::NotStarted
    }

    /// Whether this run is known to have changed something for the step.
    pub(crate) fn has_changed_something(self) -> bool {
        matches!(self, Self::PartlyApplied | Self::Applied)
    }
}

/// What an executor knows beside its observation.
pub(crate) struct Context<'c> {
    pub step_id: &'c str,
    pub action: &'c Action,
    pub state: StepState,
    /// The time since an arbitrary fixed moment. Only differences between two values mean anything.
    pub now: Duration,
    pub history: &'c History,
    /// The journal's id, which is the same after a resume.
    pub journal_id: &'c str,
    pub settings: &'c Settings,
    /// If an earlier step of the plan creates the object that this action edits or deletes, this is
    /// that step's action.
    pub target_creator: Option<&'c Action>,
    /// The [`Executor::disrupted_owner`] of each step that runs beside this one.
    pub disrupted_elsewhere: &'c [String],
}

impl Context<'_> {
    /// The step's last checkpoint in the journal.
    pub(super) fn checkpoint(&self) -> Option<&Checkpoint> {
        self.history.of(self.step_id).checkpoint.as_ref()
    }

    pub(super) fn conflict(&self, expected: &str, found: &str) -> Error {
        conflict_error(self.step_id, self.action, expected, found)
    }

    /// Returns an observed object that the step needs. It is a conflict if the object is missing.
    pub(super) fn require<'s>(&self, id: &ObjectRef, observed: &'s Snapshot) -> Result<&'s Object> {
        observed
            .get(id)
            .ok_or_else(|| self.conflict(&id.to_string(), "no such object"))
    }

    /// Returns `true` if the guard says "to do", and `false` if it says "done". A conflict is an
    /// error.
    pub(super) fn is_to_do(&self, state: State) -> Result<bool> {
        match state {
            State::ToDo => Ok(true),
            State::Done => Ok(false),
            State::Conflict { expected, found } => Err(self.conflict(&expected, &found)),
        }
    }

    /// Fails if this run has already made the step's change. Call it when the guard says "to do":
    /// if the change was made, something has reverted it, and would probably do so again.
    pub(super) fn refuse_to_repeat(&self) -> Result<()> {
        if !self.state.has_changed_something() {
            return Ok(());
        }
        let message = format!(
            "step {} made its change, but something has already undone it; stop whatever reverts \
             it, and run again",
            self.step_id
        );
        Err(Error::new("reverted", message))
    }
}

/// The error for a step whose guard finds something unexpected.
pub(crate) fn conflict_error(step_id: &str, action: &Action, expected: &str, found: &str) -> Error {
    let place = match (action.path(), action.object()) {
        (Some(path), _) => format!(" in {path}"),
        (None, Some(object)) => format!(" in {object}"),
        (None, None) => String::new(),
    };
    let message = format!(
        "step {step_id} expects {expected}{place}, but finds {found}; restore the expected \
         value, plan again, or skip the step"
    );
    Error::new("conflict", message)
}

/// What the command of a query printed. A missing output is an error, and never counts as empty.
pub(super) fn command_output<'s>(
    observed: &'s Snapshot,
    node: &str,
    name: &str,
) -> Result<&'s [u8]> {
    observed.file(&node_output(node, name)).ok_or_else(|| {
        Error::new(
            "internal",
            format!(
                "the runner did not return the output \"{name}\" of {node}; please report this"
            ),
        )
    })
}

/// Like [`command_output`], but as trimmed text.
pub(super) fn command_text(observed: &Snapshot, node: &str, name: &str) -> Result<String> {
    let output = command_output(observed, node, name)?;
    Ok(String::from_utf8_lossy(output).trim().to_owned())
}
