//! Where a pod can run, by the filters of kube-scheduler's default profile, and whether a rollout can finish.
//!
//! It does not know of preemption, autoscalers, admission, other schedulers, devices or limits on volumes.

mod drain;
mod resources;
mod rollout;
mod room;
mod search;
mod spec;
mod workload;

use std::fmt;

pub(crate) use drain::{confined, stranded};
pub(crate) use rollout::Forecast;
pub(crate) use room::{Room, Site};
pub(crate) use search::Search;
pub(crate) use spec::{NodeTerm, Spec};
pub(crate) use workload::{TEMPLATE, Volume, WORKLOADS, Workload};

use crate::error::Result;
use crate::snapshot::Snapshot;
use crate::taint::Taint;

/// Why a pod cannot run on a node: the first reason that the scheduler would meet.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Obstacle {
    Cordon,
    NodeName,
    Taint(Taint),
    /// An entry of `nodeSelector`.
    Label(String, String),
    NodeAffinity,
    Port(u16),
    Resource(String),
    /// A claim whose volume is tied to other nodes.
    Volume(String),
    /// These three name a topology key.
    Spread(String),
    PodAffinity(String),
    AntiAffinity(String),
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cordon => f.write_str("cordoned"),
            Self::NodeName => f.write_str("nodeName is another's"),
            Self::Taint(taint) => write!(f, "taint {taint}"),
            Self::Label(key, value) => write!(f, "lacks the label {key}={value}"),
            Self::NodeAffinity => f.write_str("outside the node affinity"),
            Self::Port(port) => write!(f, "host port {port} is taken"),
            Self::Resource(name) if name == resources::PODS => f.write_str("too many pods"),
            Self::Resource(name) => write!(f, "too little {name}"),
            Self::Volume(claim) => write!(f, "the volume of {claim} is elsewhere"),
            Self::Spread(key) => write!(f, "spread over {key}"),
            Self::PodAffinity(key) => write!(f, "pod affinity on {key}"),
            Self::AntiAffinity(key) => write!(f, "pod anti-affinity on {key}"),
        }
    }
}

/// For each node, why a pod cannot run there. It is here so that a test can hold it to the real scheduler.
pub fn obstacles(
    snapshot: &Snapshot,
    pod: &serde_json::Value,
) -> Result<Vec<(String, Option<String>)>> {
    let invalid = |error| crate::Error::json("object-invalid", &error, "pass a pod");
    let template: spec::Template = serde::Deserialize::deserialize(pod).map_err(invalid)?;
    let newcomer = room::Newcomer::new(
        pod["metadata"]["namespace"].as_str().unwrap_or_default(),
        template,
    );
    let room = Room::with_pods(snapshot)?;
    let search = Search::new(&room, &newcomer, |_| true);
    let sites = room.sites.iter().enumerate();
    Ok(sites
        .map(|(index, site)| {
            (
                site.name.clone(),
                search.obstacle(index, &[]).map(|why| why.to_string()),
            )
        })
        .collect())
}
