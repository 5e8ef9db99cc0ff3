//! Turns a snapshot of a Kubernetes cluster and an intent into a plan that a person can review.
//!
//! Everything here is a pure function: this crate reads no file, clock or
//! network, and equal inputs give equal bytes. `kuberefit-runner` does the I/O.
//!
//! [`manifest`], [`cidr`], [`taint`], [`join`] and [`aws`] are useful on their own.
//!
//! # Example
//!
//! ```
//! use kuberefit::{Intent, Snapshot};
//!
//! let intent: Intent = "kind: ChangeCidr\npods: 10.2.0.0/16".parse()?;
//! let plan = kuberefit::plan(&Snapshot::default(), &intent)?;
//!
//! // An empty snapshot blocks the plan, which says what to collect.
//! assert!(plan.is_blocked());
//! assert_eq!(plan.findings()[0].commands[0], "kubectl get nodes -A -o json > cluster/nodes.json");
//! # Ok::<(), kuberefit::Error>(())
//! ```

mod error;
mod fields;
mod format;
#[cfg(test)]
mod schema;
mod text;
mod view;

// Transforms
pub mod aws;
pub mod cidr;
mod hostfile;
pub mod join;
mod labels;
pub mod manifest;
pub mod taint;

// Model
mod intent;
mod plan;
mod snapshot;

// Knowledge
mod owner;
mod platform;
mod schedule;

mod recipes;

#[allow(missing_docs, reason = "most of it is public only to the runner")]
mod apply;

/// What `kuberefit-runner` drives. It is no part of the API, and may change in any release.
#[doc(hidden)]
pub mod __runner {
    pub use crate::apply::runner::*;
    pub use crate::schedule::obstacles;
    pub use crate::snapshot::{Gathering, Plane};

    /// For a fault in text that the user never saw.
    pub fn unplaced(error: crate::Error) -> crate::Error {
        error.unplaced()
    }

    /// Like deserialising one, but the error keeps its code.
    pub fn intent(value: &serde_json::Value) -> Result<crate::Intent, crate::Error> {
        crate::Intent::checked(value)
    }

    pub fn token_secret(token: &crate::join::Token, expiration: &str) -> serde_json::Value {
        token.secret_manifest(expiration, "For one join by kuberefit.")
    }

    /// A plan's title and verdict, in one line.
    pub fn outline(plan: &crate::Plan) -> String {
        plan.outline()
    }
}

pub use apply::{Event, Stage, Status, Targets};
pub use error::Error;
pub use intent::{
    ChangeCidr, EditTaints, EditTolerations, Intent, JoinNode, PinWorkload, RenameNode, SetLoadBalancerSubnets,
};
pub use plan::{Finding, Phase, Place, Plan, Severity, State, Step};
pub use recipes::{needs, plan};
pub use snapshot::{Need, Snapshot};
