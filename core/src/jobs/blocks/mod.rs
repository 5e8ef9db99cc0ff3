//! Pieces of a plan that more than one job uses.
//!
//! Two more such pieces are under `distro`, because the distributions use them too:
//! `RestartAndWait`, and the edit of a static pod. `Inputs`, which collects what a snapshot lacks,
//! is in `inputs.rs`.

pub(super) mod backup;
pub(super) mod batches;
pub(super) mod budgets;
pub(super) mod cordon;
pub(super) mod downtime;
pub(super) mod drain;
pub(super) mod near_miss;
pub(super) mod node_deletion;
pub(super) mod old_address;
pub(super) mod owners;
pub(super) mod probe;
pub(super) mod setup;
pub(super) mod taint_change;
