//! How the API servers give out Services' addresses, which their version and two feature gates decide.
//!
//! From 1.33, ServiceCIDR objects hold the ranges. 1.33 also still writes the old bitmap, whose range it never changes.
//! Once the flag differs from that, no address can be given out, so the gate that ends those writes must come with it.

use std::collections::{BTreeMap, BTreeSet};

use super::survey::Survey;
use crate::error::Result;
use crate::hostfile::flags;
use crate::jobs::change_cidr::Distribution;
use crate::plan::{Code, Finding, Place};
use crate::platform::kubeadm::{self, API_SERVER, Home};
use crate::platform::{self, microk8s};
use crate::snapshot::views::{NODE, Node, minor};
use crate::snapshot::{Snapshot, node_file};

pub(super) const GATES_FLAG: &str = "feature-gates";
const NO_DUAL_WRITE: &str = "DisableAllocatorDualWrite";
/// A gate may name its component so. An API server does not start if only some of its gates do.
const COMPONENT: &str = "kube:";
const MULTI_CIDR: &str = "MultiCIDRServiceAllocator";
const FIRST_WITH_SERVICE_CIDRS: u32 = 33;
const FIRST_WITHOUT_DUAL_WRITES: u32 = 34;

struct ApiServer {
    minor: Option<u32>,
    gates: BTreeMap<String, bool>,
    emulated_version: Option<String>,
    place: Place,
}

fn gate_name(entry: &str) -> &str {
    entry
        .split('=')
        .next()
        .unwrap_or_default()
        .trim()
        .trim_start_matches(COMPONENT)
}

impl ApiServer {
    fn read(snapshot: &Snapshot, distribution: Distribution, node: &str) -> Result<Self> {
        let (arguments, minor, place) = match distribution {
            Distribution::Kubeadm => {
                let home = Home::manifest(node, API_SERVER);
                let manifest = home.read(snapshot)?;
                // In an upgrade, the image changes before the kubelet does.
                let own = kubeadm::image_tag(&manifest, API_SERVER).and_then(minor);
                (
                    kubeadm::arguments(&manifest, API_SERVER),
                    own.or(platform::minor(snapshot)?),
                    home.place(),
                )
            }
            Distribution::MicroK8s => {
                let text = snapshot
                    .read_node_file(node, microk8s::API_SERVER, |text| Ok(text.to_owned()))?;
                let own = snapshot
                    .get(&NODE.named("", node))
                    .map(|object| object.view::<Node>())
                    .transpose()?;
                let place = Place::file(node_file(node, microk8s::API_SERVER), None);
                (
                    text.unwrap_or_default(),
                    own.and_then(|node| node.minor()),
                    place,
                )
            }
        };
        // Each use of the flag adds to the earlier ones.
        let lists = flags::find(&arguments, GATES_FLAG);
        let entries = lists
            .iter()
            .flat_map(|flag| flag.value.split(','))
            .filter_map(|entry| entry.split_once('='));
        let gates = entries
            .map(|(name, value)| (gate_name(name).to_owned(), flags::is_true(value.trim())))
            .collect();
        let emulated_version = flags::value(&arguments, "emulated-version").map(|flag| flag.value);
        Ok(Self {
            minor,
            gates,
            emulated_version,
            place,
        })
    }

    fn is_at_least(&self, minor: u32) -> bool {
        self.minor.is_some_and(|own| own >= minor)
    }

    /// The setting that makes it choose another allocator than its version does by default.
    fn unusual_setting(&self) -> Option<String> {
        let emulated = self.emulated_version.as_deref();
        if let Some(version) =
            emulated.filter(|version| minor(version.trim_start_matches("kube=")) != self.minor)
        {
            return Some(format!("--emulated-version={version}"));
        }
        let by_default = self.is_at_least(FIRST_WITH_SERVICE_CIDRS);
        if let Some(&is_on) = self.gates.get(MULTI_CIDR) {
            return (is_on != by_default).then(|| format!("{MULTI_CIDR}={is_on}"));
        }
        let group = match self.minor? {
            27..=30 => "AllAlpha",
            31..=32 => "AllBeta",
            _ => return None,
        };
        (self.gates.get(group) == Some(&true))
            .then(|| format!("{group}=true, which turns {MULTI_CIDR} on"))
    }

    fn writes_the_old_bitmap(&self) -> bool {
        let is_disabled = self
            .gates
            .get(NO_DUAL_WRITE)
            .copied()
            .unwrap_or(self.is_at_least(FIRST_WITHOUT_DUAL_WRITES));
        self.is_at_least(FIRST_WITH_SERVICE_CIDRS) && !is_disabled
    }
}

pub(super) fn check(survey: &Survey<'_>) -> Result<Vec<Finding>> {
    let servers = survey
        .planes
        .iter()
        .map(|node| ApiServer::read(survey.snapshot, survey.distribution, node));
    let servers = servers.collect::<Result<Vec<_>>>()?;
    let unusual = servers
        .iter()
        .filter_map(|server| Some(server.place.clone().with(server.unusual_setting()?)));
    let gated = Finding::new(
        Code::Unsupported,
        "With these settings, an API server gives out Services' addresses otherwise than its version does by default. After a move it could give out none.",
        format!(
            "Take the setting away, or upgrade to 1.{FIRST_WITHOUT_DUAL_WRITES}, and plan again."
        ),
    );
    let mut findings = Vec::from_iter(gated.if_found_at(unusual));

    let with_cidrs = servers
        .iter()
        .filter(|server| server.is_at_least(FIRST_WITH_SERVICE_CIDRS))
        .count();
    if with_cidrs > 0 && with_cidrs < servers.len() {
        let message = format!(
            "Some API servers are older than 1.{FIRST_WITH_SERVICE_CIDRS} and some are not, so they keep the Services' addresses in two ways."
        );
        let places = servers
            .iter()
            .filter_map(|server| Some(server.place.clone().with(format!("1.{}", server.minor?))));
        findings.push(
            Finding::new(
                Code::VersionSkew,
                message,
                "Finish the upgrade, and plan again.",
            )
            .at(places),
        );
    }
    Ok(findings)
}

/// The control planes whose API server needs the gate.
pub(super) fn lacking_the_gate<'s>(survey: &Survey<'s>) -> Result<BTreeSet<&'s str>> {
    let mut nodes = BTreeSet::new();
    for &node in &survey.planes {
        if ApiServer::read(survey.snapshot, survey.distribution, node)?.writes_the_old_bitmap() {
            nodes.insert(node);
        }
    }
    Ok(nodes)
}

/// A list of feature gates, with the one that ends the writes to the old bitmap turned on.
pub(super) fn with_the_gate(gates: &str) -> String {
    let is_other = |entry: &&str| !entry.trim().is_empty() && gate_name(entry) != NO_DUAL_WRITE;
    let component = if gates.contains(COMPONENT) {
        COMPONENT
    } else {
        ""
    };
    let turned_on = format!("{component}{NO_DUAL_WRITE}=true");
    gates
        .split(',')
        .filter(is_other)
        .chain([turned_on.as_str()])
        .collect::<Vec<_>>()
        .join(",")
}

pub(super) const WHY_GATE: &str = "Without this gate, the API server gives out no address once its range has changed. A rollback keeps it.";

pub(super) fn gate_added() -> Finding {
    Finding::new(
        Code::FeatureGateAdded,
        format!(
            "The plan turns the API servers' feature gate {NO_DUAL_WRITE} on, as 1.{FIRST_WITHOUT_DUAL_WRITES} does by default. Without it they could give out no address in the new range. A rollback keeps it."
        ),
        format!(
            "Take it out again once the cluster runs 1.{FIRST_WITHOUT_DUAL_WRITES}: an API server does not start with a gate that its version has dropped."
        ),
    )
}
