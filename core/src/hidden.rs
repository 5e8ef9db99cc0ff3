//! What `kuberefit-runner` and the tests drive. It is no part of the API, and may change in any release.

#![allow(missing_docs)]

pub use crate::apply::runner::*;
pub use crate::plan::State;
pub use crate::schedule::obstacles;
pub use crate::snapshot::{Plane, SnapshotBuilder};
use crate::{Error, Event, Intent, Plan, Snapshot, Step};

/// For a fault in text that the user never saw.
pub fn unplaced(error: Error) -> Error {
    error.unplaced()
}

/// Like deserialising one, but the error keeps its code.
pub fn intent(value: &serde_json::Value) -> Result<Intent, Error> {
    Intent::checked(value)
}

pub fn token_secret(token: &crate::join::Token, expiration: &str) -> serde_json::Value {
    token.secret_manifest(expiration, "For one join by kuberefit.")
}

/// A plan's title and verdict, in one line.
pub fn outline(plan: &Plan) -> String {
    plan.outline()
}

pub fn checking(what: &str) -> Event {
    Event::Checking { what: what.into() }
}

/// The most bytes that a snapshot takes at this relative path, if it has a place for the file.
pub fn limit_of(path: &str) -> Option<u64> {
    Snapshot::limit_of(path)
}

/// With this and [`Reversible`], the laws are tested at each step.
pub trait Stepwise {
    fn state(&self, snapshot: &Snapshot) -> Result<State, Error>;
    fn simulate(&self, snapshot: &mut Snapshot) -> Result<(), Error>;
}

impl Stepwise for Step {
    fn state(&self, snapshot: &Snapshot) -> Result<State, Error> {
        Step::state(self, snapshot)
    }

    fn simulate(&self, snapshot: &mut Snapshot) -> Result<(), Error> {
        Step::simulate(self, snapshot)
    }
}

pub trait Reversible {
    fn rollback<'a>(&self, acted: impl IntoIterator<Item = &'a str>) -> Result<Vec<&Step>, Error>;
}

impl Reversible for Plan {
    fn rollback<'a>(&self, acted: impl IntoIterator<Item = &'a str>) -> Result<Vec<&Step>, Error> {
        Plan::rollback(self, acted)
    }
}
