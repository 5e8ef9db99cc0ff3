//! The state machine that runs a plan's steps. The runner calls [`Run::next`] in a loop, does the
//! I/O, and reports each outcome.
//!
//! A **task** is a step in the run's queue. A **lane** takes tasks one after another. Usually there
//! is one lane with one task. The steps of a batch have several lanes, usually one for each node,
//! and those run side by side. The next task begins only when every lane has ended.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use super::journal::{Journal, Record};
use super::lane::Lane;
use super::progress::Event;
use super::run_state::RunState;
use super::tasks::{PhaseLabel, QueuedStep};
use crate::action::{Operation, Query, Settings, TransientError};
use crate::error::{Error, Result};
use crate::plan::{Plan, Step};
use crate::snapshot::Snapshot;

/// What the runner must do next.
///
/// The first three are requests for one step. The runner may ask for more work while it carries them
/// out, and passes each outcome to [`Run::handle`]. It finishes any other work before it asks again.
pub enum Next<'p> {
    /// Run these queries.
    Observe {
        step: &'p str,
        queries: Vec<Query>,
    },
    /// Make these changes in order.
    Perform {
        step: &'p str,
        operations: Vec<Operation>,
    },
    Pause {
        step: &'p str,
        pause: Pause,
    },
    /// Append this to the journal, and sync the file.
    Record(Record),
    /// Capture the cluster again, and check that the plan still fits it.
    Recheck,
    /// Report this event to the program that started the run.
    Tell(Event),
    /// There is nothing to do until one of the requests has been answered.
    Idle,
    /// The run is over. That is a success only if no step has failed.
    End,
}

/// How long a step rests before it goes on.
pub struct Pause {
    pub length: Duration,
    /// The pause may end as soon as the result of one of these queries changes.
    pub wake_on: Vec<Query>,
    /// How long the pause may last if the runner is watching all of those queries.
    pub length_if_watched: Duration,
}

/// The outcome of a request.
#[allow(
    clippy::large_enum_variant,
    reason = "a reply is handled at once, and never stored"
)]
pub enum Reply {
    Observed(Snapshot),
    /// Every change was made.
    Performed,
    Paused,
    /// A request failed with an error that may be temporary. The change may still have been made.
    Failed(TransientError),
}

/// An apply or a rollback. Each `now` is the time since one arbitrary fixed moment.
pub struct Run<'p> {
    state: RunState<'p>,
    /// The tasks that no lane has taken yet.
    queue: VecDeque<QueuedStep<'p>>,
    lanes: Vec<Lane<'p>>,
    /// The first step at which a lane has ended because the caller asked for a stop.
    stopped_at: Option<&'p str>,
}

impl<'p> Run<'p> {
    pub(crate) fn new(
        plan: &'p Plan,
        journal: Journal,
        settings: &'p Settings,
        tasks: Vec<QueuedStep<'p>>,
    ) -> Result<Self> {
        let mut run = Self::with_tasks(plan, journal, settings, tasks);
        if settings.rollback && !run.state.journal.is_rolling_back() {
            let record = Record::RollingBack {};
            run.state.journal.note(&record);
            run.lanes.push(Lane::of_record(record));
        }
        let status = run.state.journal.status(plan)?;
        run.state.steps_done = status.done;
        run.state.steps_in_total = status.total;
        Ok(run)
    }

    /// A run of one check that is not part of the plan, such as that of the probe pods. The runner
    /// must not write its records to the journal.
    pub fn of_check(plan: &'p Plan, step: &'p Step, settings: &'p Settings) -> Self {
        let no_phase = PhaseLabel {
            number: 0,
            title: "",
        };
        let task = QueuedStep::new(step, no_phase);
        Self::with_tasks(plan, Journal::default(), settings, vec![task])
    }

    fn with_tasks(
        plan: &'p Plan,
        journal: Journal,
        settings: &'p Settings,
        tasks: Vec<QueuedStep<'p>>,
    ) -> Self {
        Self {
            state: RunState::new(plan, journal, settings),
            queue: tasks.into(),
            lanes: Vec::new(),
            stopped_at: None,
        }
    }

    pub fn journal(&self) -> &Journal {
        &self.state.journal
    }

    /// Says what to do next.
    ///
    /// With `stop`, the run ends after the current steps. A step that only waits, or that goes pod
    /// by pod, ends sooner.
    ///
    /// # Errors
    ///
    /// The run has stopped as requested.
    pub fn next(&mut self, now: Duration, stop: bool) -> Result<Next<'p>> {
        loop {
            for lane in &mut self.lanes {
                if let Some(next) = lane.next(&mut self.state, now, stop) {
                    return Ok(next);
                }
                self.stopped_at = self.stopped_at.or(lane.stopped_at);
            }
            self.lanes.retain(Lane::awaits_reply);
            if !self.lanes.is_empty() {
                return Ok(Next::Idle);
            }
            if let Some(step) = self.stopped_at {
                let message = format!("stopped at step {step}; run again to go on from there");
                return Err(Error::new("stopped", message));
            }
            if self.queue.is_empty() {
                return Ok(Next::End);
            }
            self.open_lanes();
        }
    }

    /// Gives a lane to the next task, or opens each lane of the next batch.
    fn open_lanes(&mut self) {
        let Some(first) = self.queue.pop_front() else {
            return;
        };
        let Some(batch) = first.batch() else {
            self.lanes.push(Lane::of_task(first));
            return;
        };
        let mut lane_by_name = HashMap::from([(&batch.lane, 0)]);
        self.lanes.push(Lane::of_task(first));
        while let Some(next) = self.queue.front().and_then(QueuedStep::batch)
            && next.name == batch.name
            && let Some(task) = self.queue.pop_front()
        {
            match lane_by_name.get(&next.lane) {
                Some(&position) => self.lanes[position].push(task),
                None => {
                    lane_by_name.insert(&next.lane, self.lanes.len());
                    self.lanes.push(Lane::of_task(task));
                }
            }
        }
    }

    /// Takes the outcome of the last request for a step.
    ///
    /// # Errors
    ///
    /// The step has failed, and the run has [given it up](Self::give_up).
    pub fn handle(&mut self, step_id: &str, reply: Reply, now: Duration) -> Result<()> {
        let Some(position) = self.lanes.iter().position(|lane| lane.is_at(step_id)) else {
            let message = format!(
                "the runner replied for the step {step_id}, which is not running; please report \
                 this"
            );
            return Err(Error::new("internal", message));
        };
        let other_lanes = self.lanes.iter().filter(|lane| !lane.is_at(step_id));
        let disrupted_elsewhere = Vec::from_iter(other_lanes.filter_map(Lane::disrupted_owner));
        self.lanes[position]
            .handle(&mut self.state, reply, &disrupted_elsewhere, now)
            .inspect_err(|_| self.give_up(step_id))
    }

    /// Ends the lane of a step that has failed. The other lanes of its batch go on to their end,
    /// so that no node is left half changed. Nothing begins after that.
    pub fn give_up(&mut self, step_id: &str) {
        self.lanes.retain(|lane| !lane.is_at(step_id));
        self.queue.clear();
    }

    /// Whether a lane is working on this step.
    pub fn is_at(&self, step_id: &str) -> bool {
        self.lanes.iter().any(|lane| lane.is_at(step_id))
    }
}
