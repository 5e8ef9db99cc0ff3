//! Pieces of a plan that more than one job uses.
//!
//! Two more live with the distributions, which need them too: `RestartAndWait`, and the edit of a
//! static pod. `Inputs`, which collects what a snapshot lacks, is in the model.

pub(super) mod budgets;
pub(super) mod cordon;
pub(super) mod drain;
pub(super) mod probe;
