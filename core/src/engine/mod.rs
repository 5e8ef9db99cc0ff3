//! The engine, which makes every decision of an apply, a resume and a rollback. It does no I/O: the
//! runner, which is another crate, does that for it.
//!
//! A [`Run`] says what to observe, journal and change next, and is told what came of it. It always
//! decides from a fresh observation, so a run that was killed needs only its journal to go on.

mod access;
mod active_step;
mod journal;
mod lane;
mod machine;
mod preflight;
mod progress;
pub(crate) mod rbac;
mod run;
mod run_state;
mod status;
mod targets;
mod tasks;

pub use access::HostAccess;
pub(crate) use journal::Journal;
pub(crate) use preflight::{ROLLBACK_CHECK_ID, RUNNER_POD_CHECK_ID};
pub use progress::{CurrentPhase, Event, Stage, Status};
pub use rbac::RbacRule;
pub use targets::Targets;
pub(crate) use tasks::{Precondition, QueuedStep, tasks};

/// What the runner uses.
pub(crate) mod for_runner {
    pub use crate::engine::access::Access;
    pub use crate::engine::journal::{Journal, Record};
    pub use crate::engine::machine::Machine;
    pub use crate::engine::preflight::{check_applicable, has_probes, hosts, probe_check, rights};
    pub use crate::engine::rbac::{lease_path, lease_rights};
    pub use crate::engine::run::{Next, Pause, Reply, Run};
    pub use crate::engine::targets::{
        access_for_node, api_server, management_server, named_hosts, probe_image,
    };
}
