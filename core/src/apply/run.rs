//! Takes a plan's steps in turn: observe, journal, act, and observe again.

use std::collections::VecDeque;
use std::time::Duration;

use super::attempt::{Attempt, Verdict};
use super::journal::{Journal, Record, Witness};
use super::progress::Event;
use super::request::{Operation, Query, TransientError};
use super::schedule::{self, Settings, Task};
use super::{check, probe, units};
use crate::error::{Error, Result};
use crate::plan::{Action, Phase, Plan, Step};
use crate::snapshot::Snapshot;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// Between looks at something that is on its way.
const LONGEST_POLL: Duration = Duration::from_secs(1);
/// Between tries at something that fails.
const LONGEST_BACKOFF: Duration = Duration::from_secs(4);
/// What an API server says whose old allocator has not followed a change of its range, or of that range's Services.
const STALE_BITMAP: [&str; 2] = [
    "does not match the current range",
    "provided IP is already allocated",
];
/// The most changes that the runner is given at once. Between two batches it renews its Lease, and a stop is heard.
const BATCH: usize = 32;

/// What the runner is to do. It finishes each before it asks for the next.
pub enum Next {
    /// Read these, and call [`Run::observed`] or [`Run::set_back`].
    Observe(Vec<Query>),
    /// Append this to the journal, and sync it.
    Record(Record),
    /// Do these in order, and call [`Run::performed`] or, at the first that fails, [`Run::set_back`].
    Perform(Vec<Operation>),
    /// Capture again, and give that to [`recheck`](super::check::recheck).
    Recheck,
    Tell(Event),
    Pause(Duration),
    End,
}

/// An apply or a rollback. Times are since any fixed moment.
pub struct Run<'p> {
    plan: &'p Plan,
    journal: Journal,
    /// The records of the extra task in hand, which are not kept.
    scratch: Journal,
    settings: &'p Settings,
    tasks: VecDeque<Task<'p>>,
    /// Steps that are behind, and all steps.
    count: (usize, usize),
    phase: usize,
    /// The phase before whose first change the plan must be shown to fit once more.
    gate: Option<&'p Phase>,
    turn: Option<Turn>,
    outbox: VecDeque<Next>,
}

/// The first task, once it is in hand.
struct Turn {
    attempt: Attempt,
    since: Duration,
    pause: Duration,
    announced: bool,
    seen: Option<String>,
    /// The changes that the runner has yet to be given.
    pending: VecDeque<Operation>,
}

impl Turn {
    fn new(attempt: Attempt, now: Duration) -> Self {
        Self {
            attempt,
            since: now,
            pause: FIRST_PAUSE,
            announced: false,
            seen: None,
            pending: VecDeque::new(),
        }
    }

    fn next_batch(&mut self) -> Vec<Operation> {
        self.pending
            .drain(..self.pending.len().min(BATCH))
            .collect()
    }
}

impl<'p> Run<'p> {
    /// Goes on from where the journal ends. If the API server is down, a rollback first does what may repair it.
    pub fn new(
        plan: &'p Plan,
        journal: Journal,
        settings: &'p Settings,
        api_down: bool,
    ) -> Result<Self> {
        let tasks = schedule::tasks(plan, &journal, settings, api_down)?;
        let mut run = Self::of(plan, journal, settings, tasks);
        if settings.rollback && !run.journal.is_rolling_back() {
            run.record(Record::RollingBack {});
        }
        let status = run.journal.status(plan)?;
        run.count = (status.done, status.total);
        Ok(run)
    }

    fn of(
        plan: &'p Plan,
        journal: Journal,
        settings: &'p Settings,
        tasks: VecDeque<Task<'p>>,
    ) -> Self {
        Self {
            plan,
            journal,
            scratch: Journal::default(),
            settings,
            tasks,
            count: (0, 1),
            phase: 0,
            gate: check::gate(plan),
            turn: None,
            outbox: VecDeque::new(),
        }
    }

    /// The step that shows whether probe pods can start, if the plan will need them.
    pub fn trial_step(plan: &Plan, settings: &Settings) -> Option<Step> {
        probe::trial(plan, settings)
    }

    /// A run of that step alone. Its records are not to be kept.
    pub fn trial(plan: &'p Plan, step: &'p Step, settings: &'p Settings) -> Self {
        let task = Task::in_turn(step, (0, ""));
        Self::of(
            plan,
            Journal::new(plan, String::new()),
            settings,
            [task].into(),
        )
    }

    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    /// `stop` asks for an end after the current step. Steps that only wait, or go pod by pod, end sooner.
    pub fn next(&mut self, now: Duration, stop: bool) -> Result<Next> {
        loop {
            if let Some(next) = self.outbox.pop_front() {
                return Ok(next);
            }
            let Some(&Task {
                step,
                phase: (number, title),
                is_extra,
                ..
            }) = self.tasks.front()
            else {
                return Ok(Next::End);
            };
            let is_skipped = self.settings.skip.contains(&step.id);
            if self.records().is_behind(step) || (is_extra && is_skipped) {
                self.tasks.pop_front();
                continue;
            }
            if stop
                && !self
                    .turn
                    .as_ref()
                    .is_some_and(|turn| turn.attempt.acted && is_one_change(&step.action))
            {
                return Err(Error::new(
                    "stopped",
                    format!("stopped at step {}; run again to go on from there", step.id),
                ));
            }
            if let Some(turn) = &mut self.turn {
                if !turn.pending.is_empty() {
                    return Ok(Next::Perform(turn.next_batch()));
                }
                return Ok(Next::Observe(
                    turn.attempt.queries(&step.action, self.settings),
                ));
            }
            if std::mem::replace(&mut self.phase, number) != number {
                self.outbox.push_back(Next::Tell(Event::Phase {
                    number,
                    title: title.into(),
                }));
            }
            if is_skipped {
                self.record(Record::Skipped {
                    step: step.id.clone(),
                });
                self.leave(Event::Skipped {
                    step: step.id.clone(),
                });
                continue;
            }
            if let Some(gate) = self
                .gate
                .take_if(|gate| gate.steps.iter().any(|own| own.id == step.id))
                && !gate.steps.iter().any(|own| self.journal.has_started(own))
            {
                return Ok(Next::Recheck);
            }
            self.turn = Some(Turn::new(
                Attempt::new(self.records().progress(&step.id)),
                now,
            ));
            if matches!(step.action, Action::Wait { .. }) {
                self.start(step, None);
            }
        }
    }

    /// Takes what [`Next::Observe`] asked for.
    pub fn observed(&mut self, seen: &Snapshot, now: Duration) -> Result<()> {
        if let Some(task) = self.tasks.front_mut()
            && let Some(edits) = task.only_if_down.take()
        {
            self.turn = None;
            if units::runs(task.step, seen) {
                self.tasks.pop_front();
            } else {
                let phase = task.phase;
                edits
                    .into_iter()
                    .rev()
                    .for_each(|edit| self.tasks.push_front(Task::in_turn(edit, phase)));
            }
            return Ok(());
        }
        let (Some(task), Some(turn)) = (self.tasks.front(), &mut self.turn) else {
            return Ok(());
        };
        let step = task.step;
        let records = if task.is_extra {
            &self.scratch
        } else {
            &self.journal
        };
        match turn
            .attempt
            .decide(step, seen, (self.plan, records, self.settings), now)?
        {
            Verdict::Done(uid) => {
                let acted = records.has_started(step);
                self.record(Record::Finished {
                    step: step.id.clone(),
                    uid,
                });
                self.leave(Event::Finished {
                    step: step.id.clone(),
                    acted,
                });
            }
            Verdict::Act(ops, witness) => {
                turn.attempt.is_through = false;
                turn.pending = ops.into();
                let batch = turn.next_batch();
                // A step that must act over and over is held up too.
                if turn.attempt.acted {
                    self.wait(None, now, LONGEST_POLL, Duration::ZERO)?;
                }
                self.start(step, witness);
                self.outbox.push_back(Next::Perform(batch));
            }
            Verdict::Wait(seen) => self.wait(Some(seen), now, LONGEST_POLL, Duration::ZERO)?,
            Verdict::Again => (turn.since, turn.pause, turn.seen) = (now, FIRST_PAUSE, None),
        }
        Ok(())
    }

    /// Learns that all of [`Next::Perform`] was done.
    pub fn performed(&mut self, now: Duration) {
        let (Some(task), Some(turn)) = (self.tasks.front(), &mut self.turn) else {
            return;
        };
        // A deleted pod is sure to go, so the time starts again. An eviction can be accepted and do nothing.
        let deletes_pods = matches!(
            task.step.action,
            Action::RestartPods { .. } | Action::RenewPods { at_once: true }
        );
        if !turn.attempt.acted || deletes_pods {
            (turn.since, turn.pause) = (now, FIRST_PAUSE);
        }
        turn.attempt.acted = true;
        turn.attempt.is_through = turn.pending.is_empty();
    }

    /// Learns that an observation or a change failed, in a way that may pass. A change may yet have been made.
    pub fn set_back(&mut self, setback: TransientError, now: Duration) -> Result<()> {
        // A host that is out of reach holds up only the steps whose turn has come.
        if self
            .tasks
            .pop_front_if(|task| task.only_if_down.is_some())
            .is_some()
        {
            self.turn = None;
            return Ok(());
        }
        if let Some(turn) = &mut self.turn {
            turn.pending.clear();
        }
        self.wait(Some(setback.why), now, LONGEST_BACKOFF, setback.retry_after)
    }

    fn has_extra_task(&self) -> bool {
        self.tasks.front().is_some_and(|task| task.is_extra)
    }

    /// What is known of the task in hand.
    fn records(&self) -> &Journal {
        if self.has_extra_task() {
            &self.scratch
        } else {
            &self.journal
        }
    }

    fn record(&mut self, record: Record) {
        if self.has_extra_task() && record.step().is_some() {
            self.scratch.note(&record);
            return;
        }
        self.journal.note(&record);
        self.outbox.push_back(Next::Record(record));
    }

    fn start(&mut self, step: &Step, witness: Option<Witness>) {
        let is_recorded = self
            .records()
            .progress(&step.id)
            .is_some_and(|progress| progress.started && progress.witness == witness);
        if !is_recorded {
            self.record(Record::Started {
                step: step.id.clone(),
                witness,
            });
        }
        if self
            .turn
            .as_mut()
            .is_some_and(|turn| !std::mem::replace(&mut turn.announced, true))
        {
            let (done, total) = self.count;
            self.outbox.push_back(Next::Tell(Event::Started {
                step: step.id.clone(),
                title: step.title(),
                done,
                total,
            }));
        }
    }

    fn leave(&mut self, event: Event) {
        let was_extra = self.has_extra_task();
        let was_announced = self.turn.take().is_some_and(|turn| turn.announced);
        self.tasks.pop_front();
        if !was_extra {
            self.count.0 += 1;
        }
        if !was_extra || was_announced {
            self.outbox.push_back(Next::Tell(event));
        }
    }

    fn wait(
        &mut self,
        seen: Option<String>,
        now: Duration,
        longest: Duration,
        least: Duration,
    ) -> Result<()> {
        let (Some(Task { step, .. }), Some(turn)) = (self.tasks.front(), &mut self.turn) else {
            return Ok(());
        };
        let limit = self
            .settings
            .timeout
            .unwrap_or_else(|| Attempt::limit(&step.action));
        let left = limit.saturating_sub(now.saturating_sub(turn.since));
        if left.is_zero() {
            let seen = seen
                .or(turn.seen.take())
                .unwrap_or_else(|| "more to do after each try".into());
            let mut message = format!(
                "step {} gave up after {} s. Last seen: {seen}",
                step.id,
                limit.as_secs()
            );
            if let Action::Wait {
                advice: Some(advice),
                ..
            } = &step.action
            {
                message += &format!(". {advice}");
            }
            if STALE_BITMAP.iter().any(|words| seen.contains(words)) {
                message += ". On Kubernetes 1.33, add DisableAllocatorDualWrite=true to each API server's --feature-gates, and run again";
            }
            return Err(Error::new("timeout", message));
        }
        if let Some(seen) = seen.filter(|seen| turn.seen.as_ref() != Some(seen)) {
            self.outbox.push_back(Next::Tell(Event::Waiting {
                step: step.id.clone(),
                seen: seen.clone(),
            }));
            turn.seen = Some(seen);
        }
        let pause = turn.pause.min(longest);
        turn.pause = pause * 3 / 2;
        self.outbox
            .push_back(Next::Pause(pause.max(least).min(left)));
        Ok(())
    }
}

fn is_one_change(action: &Action) -> bool {
    !matches!(
        action,
        Action::RecreatePods { .. }
            | Action::RestartPods { .. }
            | Action::Drain { .. }
            | Action::Vacate { .. }
            | Action::Rewire { .. }
            | Action::RenewPods { .. }
            | Action::Unbridge {}
            | Action::DeleteInRange { .. }
            | Action::Wait { .. }
    )
}
