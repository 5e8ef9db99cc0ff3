//! The loop of a run. It asks the `kuberefit` crate, which is imported here as `core`, what to do
//! next, and does that I/O. The requests of steps that run side by side are in flight together.

use std::collections::HashMap;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use kuberefit::__runner::{self as core, Next, Operation, Pause, Query, Reply, Run, Settings};
use kuberefit::{Event, Plan};
use tokio::time::{Instant, sleep};

use crate::error::{AttemptError, Error};
use crate::files::run_blocking;
use crate::journal::JournalWriter;
use crate::options::{Caller, Stop};
use crate::session::Session;
use crate::watches::Watches;

/// What a run works with.
pub(crate) struct Driver<'a> {
    pub plan: &'a Plan,
    pub settings: &'a Settings,
    pub session: &'a Session,
    pub caller: &'a mut Caller,
    /// It is `None` for the check that probe pods can start. That check records nothing, and sends
    /// the caller only `Waiting` events.
    pub writer: Option<&'a mut JournalWriter>,
}

/// A request that has been carried out.
struct Answer<'p> {
    step: &'p str,
    outcome: Result<Reply, AttemptError>,
    /// The step's watches, which it keeps for its next pause.
    watches: Watches,
}

/// One request of a step.
enum Request {
    Observe(Vec<Query>),
    Perform(Vec<Operation>),
    /// The pause ends early if the caller uses this stop.
    Pause(Pause, Option<Stop>),
}

impl Driver<'_> {
    /// Does what `run` asks until it ends.
    pub(crate) async fn drive(mut self, run: &mut Run<'_>) -> Result<(), Error> {
        let mut failures = Vec::new();
        let outcome = self.drive_past_failures(run, &mut failures).await;
        failures.extend(outcome.err());
        // The journal takes the code `timeout` to be about every unfinished step, so any other goes first.
        failures.sort_by_key(|failure| failure.code() == "timeout");
        let combined = failures.into_iter().reduce(|earlier, later| {
            Error::new(earlier.code(), format!("{earlier}. Also: {later}"))
        });
        combined.map_or(Ok(()), Err)
    }

    /// A step that fails does not end this loop, because the rest of its batch must finish.
    async fn drive_past_failures<'p>(
        &mut self,
        run: &mut Run<'p>,
        failures: &mut Vec<Error>,
    ) -> Result<(), Error> {
        let clock = Instant::now();
        let mut in_flight: FuturesUnordered<BoxFuture<'_, Answer<'p>>> = FuturesUnordered::new();
        let mut watches_by_step: HashMap<&str, Watches> = HashMap::new();
        loop {
            let wants_stop = self.caller.wants_stop();
            let (step, request) = match run.next(clock.elapsed(), wants_stop)? {
                Next::Observe { step, queries } => (step, Request::Observe(queries)),
                Next::Perform { step, operations } => (step, Request::Perform(operations)),
                Next::Pause { step, pause } => {
                    // A step that must finish after a stop request must not poll in a tight loop.
                    let stop = (!wants_stop).then(|| self.caller.stop());
                    (step, Request::Pause(pause, stop))
                }
                Next::Record(record) => {
                    if let Some(writer) = &mut self.writer {
                        writer.append(&record).await?;
                    }
                    continue;
                }
                Next::Recheck => {
                    self.recheck(run).await?;
                    continue;
                }
                Next::Tell(event) => {
                    self.tell(&event).await;
                    continue;
                }
                Next::Idle => {
                    watches_by_step.retain(|step, _| run.is_at(step));
                    let answer = in_flight.next().await;
                    let answer = answer.expect("a run is idle only while a request is in flight");
                    if let Err(failure) = hand_over(run, answer.step, answer.outcome, clock) {
                        self.report_failure_in_batch(answer.step, &failure, in_flight.len());
                        failures.push(failure);
                    }
                    watches_by_step.insert(answer.step, answer.watches);
                    continue;
                }
                Next::End => return Ok(()),
            };
            let watches = watches_by_step.remove(step).unwrap_or_default();
            in_flight.push(carry_out(self.session, step, request, watches).boxed());
        }
    }

    async fn recheck(&mut self, run: &mut Run<'_>) -> Result<(), Error> {
        self.caller.begin_check(
            "that the plan is still up to date, before the first step that cannot be undone",
        )?;
        let fresh = self.session.connections.capture_again(self.plan).await?;
        let journal = run.journal().clone();
        replan(self.plan, self.settings, move |plan, settings| {
            core::recheck(plan, &fresh, settings, &journal)
        })
        .await
    }

    async fn tell(&mut self, event: &Event) {
        let reason_for_wait = match event {
            Event::Waiting { seen, .. } => Some(seen.as_str()),
            _ => None,
        };
        if let Some(writer) = &mut self.writer {
            writer.report_wait(reason_for_wait).await;
        }
        if self.writer.is_some() || reason_for_wait.is_some() {
            self.caller.tell(event);
        }
    }

    /// The run's error may come much later, so the caller hears of the failure at once.
    fn report_failure_in_batch(&mut self, step: &str, failure: &Error, other_nodes: usize) {
        if other_nodes > 0 {
            let seen = format!("the rest of the batch finishes after this failure: {failure}");
            self.caller.tell(&core::waiting(step, seen));
        }
    }
}

async fn carry_out<'p>(
    session: &Session,
    step: &'p str,
    request: Request,
    mut watches: Watches,
) -> Answer<'p> {
    let outcome = match request {
        Request::Observe(queries) => {
            let start = Instant::now();
            let observed = session.observe(&queries).await;
            watches.note_observation(start.elapsed());
            observed.map(Reply::Observed)
        }
        Request::Perform(operations) => {
            let performed = session.perform(&operations).await;
            performed.map(|()| Reply::Performed)
        }
        Request::Pause(pause, None) => {
            sleep(pause.length).await;
            Ok(Reply::Paused)
        }
        Request::Pause(pause, Some(stop)) => {
            stop.unless_requested(watches.pause(session, pause)).await;
            Ok(Reply::Paused)
        }
    };
    Answer {
        step,
        outcome,
        watches,
    }
}

/// Tells the run how a request went. A transient error lets the step retry, and a final one ends it.
fn hand_over(
    run: &mut Run<'_>,
    step: &str,
    outcome: Result<Reply, AttemptError>,
    clock: Instant,
) -> Result<(), Error> {
    let reply = match outcome {
        Ok(reply) => reply,
        Err(AttemptError::Transient(error)) => Reply::Failed(error),
        Err(AttemptError::Final(error)) => {
            run.give_up(step);
            return Err(error);
        }
    };
    Ok(run.handle(step, reply, clock.elapsed())?)
}

/// Calls a function that plans again. That takes seconds on a large cluster, so it runs on another
/// thread, with copies of the plan and the settings.
pub(crate) async fn replan<T: Send + 'static>(
    plan: &Plan,
    settings: &Settings,
    work: impl FnOnce(&Plan, &Settings) -> Result<T, kuberefit::Error> + Send + 'static,
) -> Result<T, Error> {
    let (plan, settings) = (plan.clone(), settings.clone());
    Ok(run_blocking(move || work(&plan, &settings)).await?)
}
