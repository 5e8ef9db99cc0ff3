//! The runner's loop, over a cluster and a journal in memory. The clock only advances when the
//! runner pauses.

use std::time::Duration;

use kuberefit::__runner::{
    Journal, Next, Record, Reply, Settings, must_check_rollback, preview_rollback, recheck,
    refuse_unsafe_rollback, start_run,
};
use kuberefit::{Error, Event, Intent, Plan, Status};

use crate::cluster::Cluster;
use crate::fake::{Fake, is_probe};

/// The state that survives when the runner's process is killed.
#[derive(Clone)]
pub(crate) struct World {
    pub fake: Fake,
    pub journal: Vec<u8>,
    pub events: Vec<String>,
    pub clock: Duration,
    /// Whether simulated controllers bring about the conditions that steps wait for.
    pub has_controllers: bool,
}

/// The settings for a rollback.
pub(crate) fn rollback_settings() -> Settings {
    Settings {
        rollback: true,
        ..Settings::default()
    }
}

impl World {
    pub(crate) fn new(fake: Fake) -> Self {
        Self {
            fake,
            journal: Vec::new(),
            events: Vec::new(),
            clock: Duration::ZERO,
            has_controllers: false,
        }
    }

    /// Returns a [`Self::living`] world for this cluster, and the plan for the intent.
    pub(crate) fn planned(cluster: &Cluster, intent: &Intent) -> (Self, Plan) {
        let world = Self::living(Fake::living(cluster));
        let plan = world.fake.cluster.plan_for(intent);
        (world, plan)
    }

    /// A world with simulated controllers, in which every job can run to its end.
    pub(crate) fn living(fake: Fake) -> Self {
        Self {
            has_controllers: true,
            ..Self::new(fake)
        }
    }

    /// Whether the journal's last line is complete, and records this event for this step.
    pub(crate) fn has_journalled(&self, event: &str, step: &str) -> bool {
        let last = String::from_utf8_lossy(&self.journal)
            .lines()
            .last()
            .unwrap()
            .to_owned();
        self.journal.ends_with(b"\n") && last.contains(&format!(r#""{event}","step":"{step}""#))
    }

    /// Runs until this step has finished.
    pub(crate) fn run_through(&mut self, plan: &Plan, step: &str) {
        let stopped = self.run_with(plan, &Settings::default(), |world| {
            world.has_journalled("finished", step)
        });
        assert_eq!(stopped.unwrap_err().code(), "stopped");
    }

    pub(crate) fn preview_rollback(&self, plan: &Plan) -> Plan {
        let (journal, _) = Journal::read(plan, &self.journal, "test".into()).unwrap();
        preview_rollback(
            plan,
            &journal,
            &self.fake.cluster.snapshot(),
            &rollback_settings(),
        )
        .unwrap()
    }

    /// Counts the logged changes that contain this text.
    pub(crate) fn count(&self, change: &str) -> usize {
        self.fake
            .log
            .iter()
            .filter(|line| line.contains(change))
            .count()
    }

    /// Runs the plan, and records in the journal any error that ends the run.
    pub(crate) fn run(&mut self, plan: &Plan, settings: &Settings) -> Result<Status, Error> {
        self.run_with(plan, settings, |_| false)
            .inspect_err(|error| {
                let failure = Record::Failed {
                    code: error.code().into(),
                    message: error.to_string(),
                };
                self.journal.extend(failure.line("").bytes());
            })
    }

    /// Runs the plan. `watch` sees each state that a kill could leave, and may change that state.
    /// It returns true to ask for a stop.
    pub(crate) fn run_with(
        &mut self,
        plan: &Plan,
        settings: &Settings,
        mut watch: impl FnMut(&mut Self) -> bool,
    ) -> Result<Status, Error> {
        let (journal, complete_bytes) = Journal::read(plan, &self.journal, "test".into())?;
        settings.verify(plan, &journal)?;
        // Drop a record that a kill has cut short.
        self.journal.truncate(complete_bytes);
        if complete_bytes == 0 {
            self.journal.extend(journal.header().bytes());
        } else {
            self.journal.push(b'\n');
        }
        self.fake.cluster.objects.retain(|object| !is_probe(object));
        let api_is_down = self.fake.api_down_until_started.is_some();
        if settings.rollback && !api_is_down && must_check_rollback(&journal, settings) {
            let snapshot = self.fake.cluster.snapshot();
            let preview = preview_rollback(plan, &journal, &snapshot, settings)?;
            refuse_unsafe_rollback(&preview)?;
        }
        let mut run = start_run(plan, journal, settings, api_is_down)?;
        let mut stop = false;
        // The requests in flight, each with the time at which it is answered.
        let mut in_flight: Vec<(Duration, Next<'_>)> = Vec::new();
        let mut failure = None;
        loop {
            assert!(
                self.fake.log.len() < 2_000,
                "the run does not end: {:?}",
                self.fake.log.last()
            );
            match run.next(self.clock, stop)? {
                Next::End => return failure.map_or_else(|| run.journal().status(plan), Err),
                Next::Tell(event) => {
                    if self.has_controllers
                        && let Event::Waiting { step, .. } = &event
                    {
                        self.fake.catch_up(plan, step);
                    }
                    self.events.push(event.to_string());
                }
                Next::Recheck => {
                    self.events.push("Rechecked".into());
                    recheck(plan, &self.fake.cluster.snapshot(), settings, run.journal())?;
                }
                Next::Record(record) => {
                    let line = record.line("2026-01-01T00:00:00Z");
                    // Write the line in two halves, because a kill can interrupt a write.
                    let (first_half, second_half) = line.split_at(line.len() / 2);
                    for half in [first_half, second_half] {
                        self.journal.extend(half.bytes());
                        stop |= watch(self);
                    }
                }
                Next::Pause { step, pause } => {
                    in_flight.push((self.clock + pause.length, Next::Pause { step, pause }));
                }
                request @ (Next::Observe { .. } | Next::Perform { .. }) => {
                    in_flight.push((self.clock, request));
                }
                Next::Idle => {
                    in_flight.sort_by_key(|(due, _)| *due);
                    let (due, request) = in_flight.remove(0);
                    self.clock = self.clock.max(due);
                    let (step, reply) = self.answer(request, |world| stop |= watch(world));
                    failure = failure.or(run.handle(step, reply, self.clock).err());
                }
            }
        }
    }

    /// Carries out a request, and returns its step's id with the reply.
    fn answer<'p>(
        &mut self,
        request: Next<'p>,
        mut after_each_change: impl FnMut(&mut Self),
    ) -> (&'p str, Reply) {
        match request {
            Next::Observe { step, queries } => {
                let observed = self.fake.observe(&queries);
                (step, observed.map_or_else(Reply::Failed, Reply::Observed))
            }
            Next::Perform { step, operations } => {
                for operation in &operations {
                    if let Err(error) = self.fake.perform(operation) {
                        return (step, Reply::Failed(error));
                    }
                    after_each_change(self);
                }
                (step, Reply::Performed)
            }
            Next::Pause { step, .. } => (step, Reply::Paused),
            _ => panic!("this is not a request"),
        }
    }

    /// Runs the plan to its end, and returns every state that a kill could have left.
    pub(crate) fn states_at_each_kill(
        &mut self,
        plan: &Plan,
        settings: &Settings,
    ) -> Result<Vec<Self>, Error> {
        let mut states = Vec::new();
        self.run_with(plan, settings, |world| {
            states.push(world.clone());
            false
        })?;
        Ok(states)
    }
}
