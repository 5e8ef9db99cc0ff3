//! The step that is running: its state, its executor, and its timeout.

use std::collections::VecDeque;
use std::time::Duration;

use crate::action::{Executor, Operation, Settings, StepHistory, StepState};
use crate::error::{Error, Result};
use crate::plan::Step;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// The longest pause between tries at something that fails.
const LONGEST_BACKOFF: Duration = Duration::from_secs(4);
/// The most changes that the runner is given at once. Before it gets more, the runner can renew the
/// Lease that keeps other runs off the cluster, and can notice a request to stop.
const MOST_CHANGES_AT_ONCE: usize = 32;

pub(super) struct ActiveStep<'p> {
    pub step: &'p Step,
    pub executor: Box<dyn Executor + 'p>,
    pub state: StepState,
    /// The changes that the runner has not been given yet.
    pending: VecDeque<Operation>,
    timer_started_at: Duration,
    next_pause: Duration,
    next_backoff: Duration,
    /// The step's last reason for waiting, or its last temporary error. A timeout quotes it.
    last_seen: Option<String>,
}

impl<'p> ActiveStep<'p> {
    pub(super) fn new(step: &'p Step, earlier_attempts: &StepHistory, now: Duration) -> Self {
        Self {
            step,
            executor: step.action.executor(earlier_attempts),
            state: if earlier_attempts.started {
                StepState::Interrupted
            } else {
                StepState::NotStarted
            },
            pending: VecDeque::new(),
            timer_started_at: now,
            next_pause: FIRST_PAUSE,
            next_backoff: FIRST_PAUSE,
            last_seen: None,
        }
    }

    /// Whether this run has told its caller that the step has started.
    pub(super) fn is_announced(&self) -> bool {
        !matches!(self.state, StepState::NotStarted | StepState::Interrupted)
    }

    /// Whether a requested stop may take effect now.
    pub(super) fn can_stop(&self) -> bool {
        !self.state.has_changed_something() || self.step.action.behavior().can_stop_midway
    }

    /// Notes that the executor has asked for these changes.
    pub(super) fn queue_changes(&mut self, operations: Vec<Operation>) {
        self.state = if self.state.has_changed_something() {
            StepState::PartlyApplied
        } else {
            StepState::Started
        };
        self.pending = operations.into();
    }

    pub(super) fn has_pending_changes(&self) -> bool {
        !self.pending.is_empty()
    }

    pub(super) fn take_changes(&mut self) -> Vec<Operation> {
        self.pending
            .drain(..self.pending.len().min(MOST_CHANGES_AT_ONCE))
            .collect()
    }

    pub(super) fn changes_succeeded(&mut self, now: Duration) {
        let is_first_change = !self.state.has_changed_something();
        let behavior = self.step.action.behavior();
        if is_first_change || behavior.timeout_restarts_after_each_change {
            self.restart_timer(now);
        }
        self.state = if self.pending.is_empty() {
            StepState::Applied
        } else {
            StepState::PartlyApplied
        };
    }

    /// After a failure, the executor decides again from a fresh observation.
    pub(super) fn drop_pending_changes(&mut self) {
        self.pending.clear();
    }

    /// Notes that the step has finished one of its parts, such as one pod, and restarts its
    /// timeout.
    pub(super) fn made_progress(&mut self, now: Duration) {
        self.restart_timer(now);
        self.last_seen = None;
    }

    fn restart_timer(&mut self, now: Duration) {
        self.timer_started_at = now;
        self.next_pause = FIRST_PAUSE;
        self.next_backoff = FIRST_PAUSE;
    }

    /// Notes what the step is waiting for, and returns whether that has changed.
    pub(super) fn note_obstacle(&mut self, obstacle: &str) -> bool {
        let is_new = self.last_seen.as_deref() != Some(obstacle);
        self.last_seen = Some(obstacle.to_owned());
        if is_new {
            // Something is happening, so the next change may come soon.
            self.next_pause = FIRST_PAUSE;
        }
        is_new
    }

    /// The time that the step has left.
    ///
    /// # Errors
    ///
    /// The step has timed out.
    pub(super) fn time_left(&self, settings: &Settings, now: Duration) -> Result<Duration> {
        let usual_timeout = self.step.action.behavior().timeout;
        let own_timeout = usual_timeout.saturating_add(self.executor.extra_time());
        let timeout = settings.timeout.unwrap_or(own_timeout);
        let left = timeout.saturating_sub(now.saturating_sub(self.timer_started_at));
        if !left.is_zero() {
            return Ok(left);
        }
        let seen = self
            .last_seen
            .as_deref()
            .unwrap_or("each try left more to do");
        let mut message = format!(
            "step {} gave up after {} s. Last seen: {seen}",
            self.step.id,
            timeout.as_secs()
        );
        if let Some(advice) = self.step.action.advice(seen) {
            message += &format!(". {advice}");
        }
        Err(Error::new("timeout", message))
    }

    /// The next pause after a failure. Each is half as long again as the one before.
    pub(super) fn take_backoff(&mut self) -> Duration {
        let backoff = self.next_backoff.min(LONGEST_BACKOFF);
        self.next_backoff = backoff * 3 / 2;
        backoff
    }

    /// The next pause between observations. Each is a fifth longer than the one before, up to `longest`.
    pub(super) fn take_pause(&mut self, longest: Duration) -> Duration {
        let pause = self.next_pause.min(longest);
        self.next_pause = pause * 6 / 5;
        pause
    }
}
