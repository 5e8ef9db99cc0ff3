//! The internals that `kuberefit-runner` and the tests use, exported as `kuberefit::__runner`.
//! They are not part of the API, and may change in any release.

#![allow(missing_docs)]

pub use crate::action::wait::probe_pods::{all_probes, probe_removals};
pub use crate::action::{
    ApiPath, Entropy, Filter, Operation, Query, Read, Right, Settings, State, TransientError,
};
pub use crate::engine::for_runner::*;
pub use crate::jobs::{
    PLAN_ANNOTATION, STARTED_BY_ANNOTATION, compare, must_check_rollback, preview_rollback,
    recheck, refuse_to_cut_off_runner_pod, refuse_unsafe_rollback,
};
pub use crate::schedule::obstacles;
pub use crate::snapshot::{Plane, SnapshotBuilder};
pub use crate::text::printable;
use crate::{Error, Event, Intent, Plan, Snapshot, Step, engine, jobs};

/// Starts a run, or resumes it from where the journal ends. If the API server is down, a rollback
/// first takes the steps that may repair it.
pub fn start_run<'p>(
    plan: &'p Plan,
    journal: Journal,
    settings: &'p Settings,
    api_is_down: bool,
) -> std::result::Result<Run<'p>, Error> {
    let mut tasks = engine::tasks(plan, &journal, settings)?;
    jobs::add_recovery_steps(&mut tasks, plan, journal.history(), settings, api_is_down);
    Run::new(plan, journal, settings, tasks)
}

/// Removes the file and line from an error about text that the user never saw.
pub fn without_file_and_line(error: Error) -> Error {
    error.without_file_and_line()
}

/// Reads an intent from JSON. `Deserialize` does that too, but its error loses [`Error::code`].
pub fn intent(value: &serde_json::Value) -> std::result::Result<Intent, Error> {
    Intent::validated(value)
}

/// The manifest of a bootstrap token's Secret.
pub fn token_secret(token: &crate::join::Token, expiration: &str) -> serde_json::Value {
    token.secret_manifest(expiration, "For one join by kuberefit.")
}

/// One line with a plan's title, and whether it is blocked, is empty or has risks.
pub fn outline(plan: &Plan) -> String {
    plan.outline()
}

/// The event that tells the caller that the runner has begun to check `what`.
pub fn checking(what: &str) -> Event {
    Event::Checking { what: what.into() }
}

/// The event that tells the caller why the run goes on waiting.
pub fn waiting(step: &str, seen: String) -> Event {
    let step = step.into();
    Event::Waiting { step, seen }
}

/// The most bytes that a snapshot accepts at this relative path, or `None` if the path is not part
/// of a snapshot's layout.
pub fn size_limit_of(path: &str) -> Option<u64> {
    Snapshot::size_limit_of(path)
}

/// Lets the tests check and simulate one step at a time.
pub trait Stepwise {
    fn state(&self, snapshot: &Snapshot) -> std::result::Result<State, Error>;
    fn simulate(&self, snapshot: &mut Snapshot) -> std::result::Result<(), Error>;
}

impl Stepwise for Step {
    fn state(&self, snapshot: &Snapshot) -> std::result::Result<State, Error> {
        self.action.guard(snapshot)
    }

    fn simulate(&self, snapshot: &mut Snapshot) -> std::result::Result<(), Error> {
        Step::simulate(self, snapshot)
    }
}

/// Lets the tests see which steps a rollback takes, given the ids of the steps that have acted.
pub trait Reversible {
    fn rollback<'a>(
        &self,
        acted: impl IntoIterator<Item = &'a str>,
    ) -> std::result::Result<Vec<&Step>, Error>;
}

impl Reversible for Plan {
    fn rollback<'a>(
        &self,
        acted: impl IntoIterator<Item = &'a str>,
    ) -> std::result::Result<Vec<&Step>, Error> {
        Plan::rollback(self, acted)
    }
}

/// Whether a capture for this intent goes on with the hosts alone if the API cannot be used.
pub fn works_without_api(intent: &Intent) -> bool {
    intent.works_without_api()
}

/// Whether the plan was made from the hosts alone. Its run then never contacts the API.
pub fn is_without_api(plan: &Plan) -> bool {
    plan.is_without_api()
}
