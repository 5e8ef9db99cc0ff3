//! Takes a plan's steps in turn: observe, journal, act, and observe again.

use std::collections::VecDeque;
use std::time::Duration;

use super::attempt::{Attempt, Verdict};
use super::journal::{Journal, Record, Witness};
use super::progress::Event;
use super::request::{Op, Query, Setback};
use super::schedule::{self, Settings, Task};
use super::{check, probe, units};
use crate::error::{Error, Result};
use crate::plan::{Action, Plan, Step};
use crate::snapshot::Snapshot;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// Between looks at something that is on its way.
const LONGEST_POLL: Duration = Duration::from_secs(1);
/// Between tries at something that fails.
const LONGEST_BACKOFF: Duration = Duration::from_secs(4);

/// What the runner is to do. It finishes each before it asks for the next.
pub enum Next {
    /// Read these, and call [`Run::observed`] or [`Run::set_back`].
    Observe(Vec<Query>),
    /// Append this to the journal, and sync it.
    Record(Record),
    /// Do these in order, and call [`Run::performed`] or, at the first that fails, [`Run::set_back`].
    Perform(Vec<Op>),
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
    settings: &'p Settings,
    tasks: VecDeque<Task<'p>>,
    /// Steps that are behind, and all steps.
    count: (usize, usize),
    phase: usize,
    /// The step before which the plan must be shown to fit once more.
    gate: Option<&'p Step>,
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
}

impl<'p> Run<'p> {
    /// Goes on from where the journal ends. If the API server is down, a rollback first does what may repair it.
    pub fn new(plan: &'p Plan, journal: Journal, settings: &'p Settings, api_down: bool) -> Result<Self> {
        let tasks = schedule::tasks(plan, &journal, settings, api_down)?;
        let mut run = Self::of(plan, journal, settings, tasks);
        if settings.rollback && !run.journal.is_rolling_back() {
            run.record(Record::RollingBack {});
        }
        let status = run.journal.status(plan)?;
        run.count = (status.done, status.total);
        Ok(run)
    }

    fn of(plan: &'p Plan, journal: Journal, settings: &'p Settings, tasks: VecDeque<Task<'p>>) -> Self {
        Self {
            plan,
            journal,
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
        let task = Task { step, phase: (0, ""), only_if_down: false };
        Self::of(plan, Journal::new(plan, String::new()), settings, [task].into())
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
            let Some(Task { step, phase: (number, title), .. }) = self.tasks.front() else { return Ok(Next::End) };
            let (step, number, title) = (*step, *number, *title);
            if self.journal.is_behind(step) {
                self.tasks.pop_front();
                continue;
            }
            if stop && !self.turn.as_ref().is_some_and(|turn| turn.attempt.acted && is_one_change(&step.action)) {
                return Err(Error::new(
                    "stopped",
                    format!("stopped at step {}; run again to go on from there", step.id),
                ));
            }
            if let Some(turn) = &self.turn {
                return Ok(Next::Observe(turn.attempt.queries(&step.action, self.settings)));
            }
            if std::mem::replace(&mut self.phase, number) != number {
                self.outbox.push_back(Next::Tell(Event::Phase { number, title: title.into() }));
            }
            if self.settings.skip.contains(&step.id) {
                self.record(Record::Skipped { step: step.id.clone() });
                self.leave(Event::Skipped { step: step.id.clone() });
                continue;
            }
            if self.gate.take_if(|gate| gate.id == step.id).is_some() && self.journal.progress(&step.id).is_none() {
                return Ok(Next::Recheck);
            }
            let attempt = Attempt::new(self.journal.progress(&step.id));
            self.turn = Some(Turn { attempt, since: now, pause: FIRST_PAUSE, announced: false, seen: None });
            if matches!(step.action, Action::Wait { .. }) {
                self.start(step, None);
            }
        }
    }

    /// Takes what [`Next::Observe`] asked for.
    pub fn observed(&mut self, seen: &Snapshot, now: Duration) -> Result<()> {
        let (Some(task), Some(turn)) = (self.tasks.front(), &mut self.turn) else { return Ok(()) };
        let step = task.step;
        if task.only_if_down && !turn.announced && units::runs(step, seen) {
            (_, self.turn) = (self.tasks.pop_front(), None);
            return Ok(());
        }
        match turn.attempt.decide(step, seen, (self.plan, &self.journal, self.settings))? {
            Verdict::Done(uid) => {
                let acted = self.journal.progress(&step.id).is_some_and(|progress| progress.started);
                self.record(Record::Finished { step: step.id.clone(), uid });
                self.leave(Event::Finished { step: step.id.clone(), acted });
            }
            Verdict::Act(ops, witness) => {
                turn.attempt.is_through = false;
                // A step that must act over and over is held up too.
                if turn.attempt.acted {
                    self.wait(None, now, LONGEST_POLL, Duration::ZERO)?;
                }
                self.start(step, witness);
                self.outbox.push_back(Next::Perform(ops));
            }
            Verdict::Wait(seen) => self.wait(Some(seen), now, LONGEST_POLL, Duration::ZERO)?,
            Verdict::Again => (turn.since, turn.pause, turn.seen) = (now, FIRST_PAUSE, None),
        }
        Ok(())
    }

    /// Learns that all of [`Next::Perform`] was done.
    pub fn performed(&mut self, now: Duration) {
        let (Some(task), Some(turn)) = (self.tasks.front(), &mut self.turn) else { return };
        // A deleted pod is sure to go, so the time starts again. An eviction can be accepted and do nothing.
        if !turn.attempt.acted || matches!(task.step.action, Action::RestartPods { .. }) {
            (turn.since, turn.pause) = (now, FIRST_PAUSE);
        }
        (turn.attempt.acted, turn.attempt.is_through) = (true, true);
    }

    /// Learns that an observation or a change failed, in a way that may pass. A change may yet have been made.
    pub fn set_back(&mut self, setback: Setback, now: Duration) -> Result<()> {
        self.wait(Some(setback.why), now, LONGEST_BACKOFF, setback.retry_after)
    }

    fn record(&mut self, record: Record) {
        self.journal.note(&record);
        self.outbox.push_back(Next::Record(record));
    }

    fn start(&mut self, step: &Step, witness: Option<Witness>) {
        let is_recorded =
            self.journal.progress(&step.id).is_some_and(|progress| progress.started && progress.witness == witness);
        if !is_recorded {
            self.record(Record::Started { step: step.id.clone(), witness });
        }
        if self.turn.as_mut().is_some_and(|turn| !std::mem::replace(&mut turn.announced, true)) {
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
        (_, self.turn) = (self.tasks.pop_front(), None);
        self.count.0 += 1;
        self.outbox.push_back(Next::Tell(event));
    }

    fn wait(&mut self, seen: Option<String>, now: Duration, longest: Duration, least: Duration) -> Result<()> {
        let (Some(Task { step, .. }), Some(turn)) = (self.tasks.front(), &mut self.turn) else { return Ok(()) };
        let limit = self.settings.timeout.unwrap_or_else(|| Attempt::limit(&step.action));
        let left = limit.saturating_sub(now.saturating_sub(turn.since));
        if left.is_zero() {
            let seen = seen.or(turn.seen.take()).unwrap_or_else(|| "more to do after each try".into());
            let mut message = format!("step {} gave up after {} s. Last seen: {seen}", step.id, limit.as_secs());
            if let Action::Wait { advice: Some(advice), .. } = &step.action {
                message += &format!(". {advice}");
            }
            return Err(Error::new("timeout", message));
        }
        if let Some(seen) = seen.filter(|seen| turn.seen.as_ref() != Some(seen)) {
            self.outbox.push_back(Next::Tell(Event::Waiting { step: step.id.clone(), seen: seen.clone() }));
            turn.seen = Some(seen);
        }
        let pause = turn.pause.min(longest);
        turn.pause = pause * 3 / 2;
        self.outbox.push_back(Next::Pause(pause.max(least).min(left)));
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
            | Action::Wait { .. }
    )
}
