//! The change that one round of the soak makes.

use fastrand::Rng;

use crate::lab::*;
use crate::moves::{assert_gone, pod_range_start};
use crate::state::network;

/// A range is given by its first two numbers, as in `10.244.`.
#[derive(Debug)]
pub(super) enum SoakJob {
    MovePods {
        old: String,
        new: String,
    },
    MoveServices {
        old: String,
        new: String,
    },
    Rename {
        host: &'static str,
        old: String,
        new: String,
    },
}

fn service_range_start() -> String {
    network(&get("service kubernetes")["spec"]["clusterIP"]).unwrap() + "."
}

fn hostname(host: &str) -> String {
    on(host, "hostname").trim().to_owned()
}

impl SoakJob {
    /// Half of the rounds are moves, and half are renames. Each round has new ranges and names.
    pub(super) fn choose(round: u64, random: &mut Rng) -> Self {
        match random.u8(..4) {
            0 => Self::MovePods {
                old: pod_range_start(),
                new: format!("10.{}.", 20 + round),
            },
            1 => Self::MoveServices {
                old: service_range_start(),
                new: format!("10.{}.", 120 + round),
            },
            _ => {
                // The local volume is on w1.
                let host = random.choice(["w1", "w1", "w2"]).unwrap();
                Self::Rename {
                    host,
                    old: hostname(host),
                    new: format!("{host}-round-{round}"),
                }
            }
        }
    }

    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::MovePods { .. } => "move of the pods",
            Self::MoveServices { .. } => "move of the Services",
            Self::Rename { .. } => "rename",
        }
    }

    pub(super) fn intent(&self) -> String {
        match self {
            Self::MovePods { new, .. } => {
                format!("{{kind: ChangeCidr, pods: {new}0.0/16, accept: [network-outage]}}")
            }
            Self::MoveServices { new, .. } => {
                format!("{{kind: ChangeCidr, services: {new}0.0/20, accept: [service-outage]}}")
            }
            Self::Rename { old, new, .. } => format!(
                "{{kind: RenameNode, node: {old}, newName: {new}, accept: [local-volumes, pods-stranded]}}"
            ),
        }
    }

    /// Asserts that the cluster has only the new range or name, or else only the old one.
    pub(super) fn assert_outcome(&self, is_applied: bool) {
        let (Self::MovePods { old, new }
        | Self::MoveServices { old, new }
        | Self::Rename { old, new, .. }) = self;
        let (present, absent) = if is_applied { (new, old) } else { (old, new) };
        match self {
            Self::MovePods { .. } => {
                assert_eq!(pod_range_start(), *present);
                assert_gone(absent);
            }
            Self::MoveServices { .. } => {
                assert_eq!(service_range_start(), *present);
                assert_gone(absent);
            }
            Self::Rename { host, .. } => {
                assert_eq!(hostname(host), *present);
                kubectl(&format!("get node {present}"));
                assert_eq!(
                    kubectl(&format!("get node {absent} --ignore-not-found")),
                    ""
                );
            }
        }
    }
}
