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
//! assert!(plan.findings()[0].commands[0].contains("kubectl get nodes -A -o json > cluster/nodes.json"));
//! # Ok::<(), kuberefit::Error>(())
//! ```

mod error;
mod format;
mod printable;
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
mod fields;
mod intent;
mod plan;
mod snapshot;

// Knowledge
mod owner;
mod platform;
mod schedule;

mod jobs;

#[allow(missing_docs, reason = "most of it is public only to the runner")]
mod apply;

#[doc(hidden)]
#[path = "hidden.rs"]
pub mod __runner;

pub use apply::{Event, Stage, Status, Targets};
pub use error::Error;
pub use intent::{
    ChangeCidr, EditTaints, EditTolerations, Intent, JoinNode, PinWorkload, RenameNode,
    SetLoadBalancerSubnets,
};
pub use jobs::{needs, plan};
pub use plan::{Finding, Phase, Place, Plan, Severity, Step};
pub use snapshot::{Need, Snapshot};
