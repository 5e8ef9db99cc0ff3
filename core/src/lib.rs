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

// A layer may import only from itself and from the layers above it. `tests/it/layers.rs` reads
// the "Layer" comments below, and fails on any other import.

// Layer: basics
mod error;
mod explain;
mod format;
mod printable;
mod text;
mod view;

// Layer: transforms
pub mod aws;
pub mod cidr;
mod field_edits;
mod hostfile;
pub mod join;
mod labels;
pub mod manifest;
mod object_addresses;
pub mod taint;

// Layer: model
mod fields;
mod finding;
mod inputs;
mod intent;
mod ranges;
mod snapshot;

// Layer: actions
#[allow(missing_docs, reason = "its requests are public only to the runner")]
mod action;

// Layer: plan and engine
#[allow(missing_docs, reason = "most of it is public only to the runner")]
mod engine;
mod plan;

// Layer: knowledge
mod cni;
mod config_source;
mod distro;
mod kube_proxy;
mod owner;
mod schedule;

// Layer: jobs
mod jobs;

// Layer: exports
#[doc(hidden)]
#[path = "hidden.rs"]
pub mod __runner;
#[cfg(test)]
mod schema;

pub use engine::{CurrentPhase, Event, HostAccess, RbacRule, Stage, Status, Targets};
pub use error::Error;
pub use explain::{Explanation, explain};
pub use finding::{Finding, Place, Severity};
pub use intent::{
    ChangeCidr, ChangeNodeAddress, EditCertificateNames, EditTaints, EditTolerations, Intent,
    JoinNode, MaxUnavailable, NodeRole, PinWorkload, RemoveNode, RenameNode, RenewCertificates,
    SetApiEndpoint, SetLoadBalancerSubnets, Spread,
};
pub use jobs::{
    CertificateExpiry, Inspection, NotRewritten, RangeInUse, RewriteMode, Rewritten, RunInProgress,
    free_range, inspect, inspection_needs, needs, plan,
};
pub use plan::{Move, Moved, Phase, Plan, PlanSummary, Step, StepDetails};
pub use snapshot::{Need, Snapshot};
