//! Changes to the control plane: its certificates, endpoint, addresses, names and members.
//!
//! The tests of `one` and `straight_through` need `lab up cluster`, and those of `three` need
//! `lab up ha`. Those of a module share their cluster, and run in the order of their names.

mod checks;
mod jobs;
mod microk8s;
mod one;
mod straight_through;
mod three;
