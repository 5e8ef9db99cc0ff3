//! The output of `iptables-save`: reading its rules, and predicting it after a change.

mod backend;
mod dump;
mod forward;

pub(crate) use backend::Backend;
pub(crate) use dump::{Dump, Match, Rule};
pub(crate) use forward::{Accept, Direction, surplus};
