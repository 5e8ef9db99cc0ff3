//! The code that the Python and Node bindings share, so that neither has logic of its own.
//!
//! Data is exchanged as JSON. This module is not part of the API, and may change in any release.

mod cluster;
mod failure;
mod json;
mod planning;
mod transforms;

pub use cluster::{
    TargetsSource, capture, capture_for_inspection, load_cluster, rewrite_folder, run, status,
};
pub use failure::{Failure, Outcome, catch_panic, catch_panic_async};
pub use planning::{
    insert, parse_intent, patch, plan, plan_property, query_snapshot, rbac_rules, rewrite,
    snapshot_property,
};
pub use transforms::transform;
