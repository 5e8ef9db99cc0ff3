//! Every decision of an apply, a resume and a rollback, with the I/O left out.
//!
//! A [`Run`](run::Run) says what to observe, record and do next, and is told what came of it. It
//! always decides from a fresh observation, so a run that was killed needs only its journal.

mod attempt;
mod balancer;
mod check;
mod edits;
mod journal;
mod machine;
mod membership;
mod pods;
mod probe;
mod progress;
mod readdress;
mod ready_pods;
mod repairs;
mod request;
mod rights;
mod run;
mod schedule;
mod steady;
mod targets;
mod tunnels;
mod units;
mod upkeep;
mod waits;

pub use progress::{Event, Stage, Status};
pub use targets::Targets;

pub(crate) mod runner {
    pub use super::check::{admit, compare, recheck};
    pub use super::journal::{Journal, Record};
    pub use super::machine::Machine;
    pub use super::probe::{all_probes, has_probes, probe_removals};
    pub use super::request::{Filter, Location, Operation, Query, Read, TransientError};
    pub use super::rights::{Right, hosts, rights};
    pub use super::run::{Next, Run};
    pub use super::schedule::{Entropy, Settings};
    pub use super::targets::{Access, api_server, management_server, probe_image, route};
    pub use crate::text::printable;
}
