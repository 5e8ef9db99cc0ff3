//! Runs tasks one after another: observe, journal, change, and observe again.
//!
//! An **extra task** runs a step one more time, outside its planned position and without journaling
//! it. For example, a rollback may restart a unit early because it is down, and restart it again
//! later as planned.

use std::collections::VecDeque;
use std::time::Duration;

use super::active_step::ActiveStep;
use super::journal::Record;
use super::progress::Event;
use super::run::{Next, Pause, Reply};
use super::run_state::RunState;
use super::tasks::{PhaseLabel, QueuedStep};
use crate::action::{Checkpoint, Context, Decision, History, Query, StepState};
use crate::error::Result;
use crate::plan::Step;
use crate::snapshot::Snapshot;

/// The longest pause between observations of something that is not watched.
const LONGEST_POLL: Duration = Duration::from_secs(1);
/// The longest pause while watches report no change. A watch can stall without saying so.
const LONGEST_WATCH: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Lane<'p> {
    /// The tasks that remain. The first is the current one.
    tasks: VecDeque<QueuedStep<'p>>,
    /// The current task's step, once it has begun.
    active: Option<ActiveStep<'p>>,
    /// What is already decided, and waits to be handed to the runner.
    outbox: VecDeque<Next<'p>>,
    awaits_reply: bool,
    /// The step at which the lane has ended because the caller asked for a stop.
    pub stopped_at: Option<&'p str>,
}

impl<'p> Lane<'p> {
    pub(super) fn of_task(task: QueuedStep<'p>) -> Self {
        Self {
            tasks: [task].into(),
            ..Self::default()
        }
    }

    /// A lane that only has a record written.
    pub(super) fn of_record(record: Record) -> Self {
        Self {
            outbox: [Next::Record(record)].into(),
            ..Self::default()
        }
    }

    pub(super) fn push(&mut self, task: QueuedStep<'p>) {
        self.tasks.push_back(task);
    }

    pub(super) fn awaits_reply(&self) -> bool {
        self.awaits_reply
    }

    pub(super) fn is_at(&self, step_id: &str) -> bool {
        let active = self.active.as_ref();
        active.is_some_and(|active| active.step.id == step_id)
    }

    /// The UID of the controller that is short of a pod because of this lane.
    pub(super) fn disrupted_owner(&self) -> Option<String> {
        let owner = self.active.as_ref()?.executor.disrupted_owner()?;
        Some(owner.to_owned())
    }

    /// What the runner must do for this lane. It is `None` if the lane awaits a reply, or has ended.
    pub(super) fn next(
        &mut self,
        run: &mut RunState<'p>,
        now: Duration,
        stop: bool,
    ) -> Option<Next<'p>> {
        while !self.awaits_reply {
            if let Some(next) = self.outbox.pop_front() {
                self.awaits_reply = matches!(
                    next,
                    Next::Observe { .. } | Next::Perform { .. } | Next::Pause { .. }
                );
                return Some(next);
            }
            let task = self.tasks.front()?;
            let step = task.step;
            let is_skipped_extra = task.bypasses_journal && run.settings.skip.contains(&step.id);
            if is_skipped_extra || self.history(run).of(&step.id).is_finished_or_skipped() {
                self.tasks.pop_front();
                continue;
            }
            if stop && self.active.as_ref().is_none_or(ActiveStep::can_stop) {
                self.stopped_at = Some(&step.id);
                return None;
            }
            match &mut self.active {
                Some(active) if active.has_pending_changes() => {
                    self.outbox.push_back(Next::Perform {
                        step: &step.id,
                        operations: active.take_changes(),
                    });
                }
                Some(active) => self.outbox.push_back(Next::Observe {
                    step: &step.id,
                    queries: active.executor.queries(run.settings),
                }),
                None => self.begin(run, step, task.phase, now),
            }
        }
        None
    }

    /// Takes the outcome of the last request. `disrupted_elsewhere` is what the other lanes disrupt.
    pub(super) fn handle(
        &mut self,
        run: &mut RunState<'p>,
        reply: Reply,
        disrupted_elsewhere: &[String],
        now: Duration,
    ) -> Result<()> {
        self.awaits_reply = false;
        if self.tasks[0].precondition.is_some() {
            return self.resolve_precondition(&reply);
        }
        match reply {
            Reply::Observed(observed) => {
                let decision = self.decide(run, &observed, disrupted_elsewhere, now)?;
                self.carry_out(run, decision, now)?;
            }
            Reply::Performed => self.active_mut().changes_succeeded(now),
            Reply::Paused => {}
            Reply::Failed(error) => {
                self.active_mut().drop_pending_changes();
                self.report_obstacle(error.why);
                let length = self.active_mut().take_backoff().max(error.retry_after);
                self.pause(run, Pause::of(length), now)?;
            }
        }
        Ok(())
    }

    fn active_mut(&mut self) -> &mut ActiveStep<'p> {
        let active = self.active.as_mut();
        active.expect("only an active step makes requests")
    }

    /// Skips the current task, asks for the recheck that is due before it, or makes it active.
    fn begin(
        &mut self,
        run: &mut RunState<'p>,
        step: &'p Step,
        phase: PhaseLabel<'p>,
        now: Duration,
    ) {
        if run.announced_phase != Some(phase.number) {
            run.announced_phase = Some(phase.number);
            self.tell(Event::Phase {
                number: phase.number,
                title: phase.title.into(),
            });
        }
        if run.settings.skip.contains(&step.id) {
            let step = step.id.clone();
            self.record(run, Record::Skipped { step: step.clone() });
            self.tell(Event::Skipped { step });
            self.end_task(run);
            return;
        }
        if run.take_recheck_before(step) {
            self.outbox.push_back(Next::Recheck);
            return;
        }
        self.active = Some(ActiveStep::new(step, self.history(run).of(&step.id), now));
        if step.action.behavior().is_wait {
            self.record_start(run, None);
            self.active_mut().state = StepState::Started;
        }
    }

    /// Keeps or drops the current task, according to its precondition. The task is also dropped if
    /// its host is unreachable. The step is still queued at its planned position, so such a host
    /// holds the run up only there, and the steps before it can run.
    fn resolve_precondition(&mut self, reply: &Reply) -> Result<()> {
        let Some(mut task) = self.tasks.pop_front() else {
            return Ok(());
        };
        if let Some(precondition) = task.precondition.take()
            && let Reply::Observed(observed) = reply
            && (precondition.is_needed)(task.step, observed)?
        {
            let phase = task.phase;
            self.tasks.push_front(task);
            for &step in precondition.run_before.iter().rev() {
                self.tasks.push_front(QueuedStep::new(step, phase));
            }
        }
        self.active = None;
        Ok(())
    }

    fn decide(
        &mut self,
        run: &RunState<'p>,
        observed: &Snapshot,
        disrupted_elsewhere: &[String],
        now: Duration,
    ) -> Result<Decision> {
        let history = self.history(run);
        let active = self.active_mut();
        let step = active.step;
        let creator_id = step
            .action
            .target()
            .and_then(|target| target.created_by.as_ref());
        let creator = creator_id.and_then(|id| {
            run.plan
                .steps_including_rollback()
                .find(|other| other.id == *id)
        });
        let context = Context {
            step_id: &step.id,
            action: &step.action,
            state: active.state,
            now,
            history,
            journal_id: run.journal.id(),
            settings: run.settings,
            target_creator: creator.map(|creator| &creator.action),
            disrupted_elsewhere,
        };
        active.executor.decide(observed, &context)
    }

    /// Does what an executor has decided.
    fn carry_out(
        &mut self,
        run: &mut RunState<'p>,
        decision: Decision,
        now: Duration,
    ) -> Result<()> {
        match decision {
            Decision::Done => self.finish(run, None),
            Decision::Created { uid } => self.finish(run, uid),
            Decision::Act {
                operations,
                checkpoint,
            } => {
                // Pause before each further change. This also checks the timeout, so that a step
                // whose changes never take effect cannot loop for ever.
                if self.active_mut().state.has_changed_something() {
                    let length = self.active_mut().take_pause(LONGEST_POLL);
                    self.pause(run, Pause::of(length), now)?;
                }
                self.record_start(run, checkpoint);
                let active = self.active_mut();
                active.queue_changes(operations);
                let perform = Next::Perform {
                    step: &active.step.id,
                    operations: active.take_changes(),
                };
                self.outbox.push_back(perform);
            }
            Decision::Wait(obstacle) => {
                self.report_obstacle(obstacle);
                let active = self.active_mut();
                let queries = active.executor.queries(run.settings);
                let pause = Pause::until_change(active.take_pause(LONGEST_POLL), queries);
                self.pause(run, pause, now)?;
            }
            Decision::Poll(obstacle) => {
                self.report_obstacle(obstacle);
                let length = self.active_mut().take_pause(LONGEST_POLL);
                self.pause(run, Pause::of(length), now)?;
            }
            Decision::ObserveAgain => self.active_mut().made_progress(now),
        }
        Ok(())
    }

    /// Journals that the step may act from now on, unless the journal already says so with the same
    /// checkpoint. It also reports the start to the caller, once in each run.
    fn record_start(&mut self, run: &mut RunState<'p>, checkpoint: Option<Checkpoint>) {
        let step = self.active_mut().step;
        let earlier = self.history(run).of(&step.id);
        if !earlier.started || earlier.checkpoint != checkpoint {
            let step = step.id.clone();
            self.record(run, Record::Started { step, checkpoint });
        }
        if !self.active_mut().is_announced() {
            self.tell(Event::Started {
                step: step.id.clone(),
                title: step.title(),
                done: run.steps_done,
                total: run.steps_in_total,
            });
        }
    }

    fn finish(&mut self, run: &mut RunState<'p>, created_uid: Option<String>) {
        let Some(active) = self.active.take() else {
            return;
        };
        let step_id = &active.step.id;
        let finished = Record::Finished {
            step: step_id.clone(),
            uid: created_uid,
        };
        self.record(run, finished);
        // An extra task that found nothing to do is not reported.
        if !self.is_on_extra_task() || active.is_announced() {
            self.tell(Event::Finished {
                step: step_id.clone(),
                acted: active.state.has_started(),
            });
        }
        self.end_task(run);
    }

    fn end_task(&mut self, run: &mut RunState<'p>) {
        if !self.is_on_extra_task() {
            run.steps_done += 1;
        }
        self.tasks.pop_front();
    }

    fn report_obstacle(&mut self, obstacle: String) {
        let active = self.active_mut();
        if active.note_obstacle(&obstacle) {
            let step = active.step.id.clone();
            self.tell(Event::Waiting {
                step,
                seen: obstacle,
            });
        }
    }

    /// Asks for a pause that ends no later than the step's timeout. Fails if the step has timed
    /// out.
    fn pause(&mut self, run: &RunState<'p>, mut pause: Pause, now: Duration) -> Result<()> {
        let active = self.active_mut();
        let time_left = active.time_left(run.settings, now)?;
        pause.length = pause.length.min(time_left);
        pause.length_if_watched = pause.length_if_watched.min(time_left);
        let step = &active.step.id;
        self.outbox.push_back(Next::Pause { step, pause });
        Ok(())
    }

    fn tell(&mut self, event: Event) {
        self.outbox.push_back(Next::Tell(event));
    }

    fn is_on_extra_task(&self) -> bool {
        self.tasks.front().is_some_and(|task| task.bypasses_journal)
    }

    /// The history that applies to the current task.
    fn history<'r>(&self, run: &'r RunState<'p>) -> &'r History {
        if self.is_on_extra_task() {
            run.extra_journal.history()
        } else {
            run.journal.history()
        }
    }

    fn record(&mut self, run: &mut RunState<'p>, record: Record) {
        if self.is_on_extra_task() {
            run.extra_journal.note(&record);
            return;
        }
        run.journal.note(&record);
        self.outbox.push_back(Next::Record(record));
    }
}

impl Pause {
    fn of(length: Duration) -> Self {
        Self {
            length,
            wake_on: Vec::new(),
            length_if_watched: length,
        }
    }

    /// A pause that a change ends. It can be long only if watches cover all of the step's queries.
    fn until_change(poll_interval: Duration, queries: Vec<Query>) -> Self {
        let (wake_on, polled): (Vec<_>, Vec<_>) =
            queries.into_iter().partition(Query::is_worth_watching);
        Self {
            length: poll_interval,
            wake_on,
            length_if_watched: if polled.is_empty() {
                LONGEST_WATCH
            } else {
                poll_interval
            },
        }
    }
}
