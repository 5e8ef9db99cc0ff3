//! Works out which service ranges a cluster has, and how far an interrupted move has got. This runs
//! before any step of the Services' move is written.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;

use super::PodsMove;
use super::assignment::ServiceIps;
use super::service_cidrs::{DEFAULT_NAME, TEMPORARY_NAME};
use crate::distro::ServiceMove;
use crate::error::Result;
use crate::finding::Finding;
use crate::jobs::blocks::batches::Batcher;
use crate::jobs::change_cidr::inputs::FIRST_MINOR_WITH_SERVICE_CIDRS;
use crate::jobs::change_cidr::{MoveInputs, progress_annotations};
use crate::ranges::{RangeReplacement, RangeSetting, RangeUse};
use crate::snapshot::views::NODE;
use crate::snapshot::views::{NAMESPACE, SERVICE_CIDR, ServiceCidr, WithMetadata};
use crate::snapshot::{ObjectRef, Snapshot};
use crate::{cidr, distro, text};

/// The annotation that has the old ranges during a move. Nothing else shows them once the flags
/// have changed.
pub(super) const FORMER_RANGES: &str = "kuberefit/former-service-ranges";
/// The annotation that says that the pods must still be replaced. Nothing about a pod shows which
/// Service IPs it was given.
pub(super) const STALE_PODS: &str = "kuberefit/stale-pods";

/// The object that has the annotations [`FORMER_RANGES`] and [`STALE_PODS`].
pub(super) fn annotated_object() -> ObjectRef {
    NAMESPACE.named("", "kube-system")
}

/// Whether an earlier plan has begun a move of the Services, and has not finished it.
pub(in crate::jobs::change_cidr) fn is_unfinished(snapshot: &Snapshot) -> Result<bool> {
    Ok(progress_annotations::read(snapshot, &annotated_object(), FORMER_RANGES)?.is_some())
}

pub(super) struct Survey<'s> {
    pub move_inputs: MoveInputs<'s>,
    pub pods_move: PodsMove,
    /// The nodes whose kubelets may restart together.
    pub node_batches: Vec<Vec<&'s str>>,
    pub control_planes: Vec<&'s str>,
    pub replacements: Vec<RangeReplacement>,
    /// The ranges in the settings. The first is of the primary address family.
    pub configured: Vec<IpNet>,
    /// The ranges from which the API server allocates IPs now, and so will again after a rollback.
    pub allocating: Vec<IpNet>,
    /// Whether the allocating ranges come from ServiceCIDR objects, rather than from the API
    /// server's flag.
    pub has_service_cidrs: bool,
    /// The IP of the Service `kubernetes` in the new range, if the primary family moves.
    pub api_address: Option<IpAddr>,
    pub ips: ServiceIps<'s>,
    /// The value of [`FORMER_RANGES`].
    pub noted_ranges: Option<String>,
    /// Whether the cluster has [`STALE_PODS`].
    pub has_stale_pods: bool,
    /// Whether a setting or an annotation still shows an old range.
    pub is_old_range_in_use: bool,
    /// Whether each Service keeps its old IP as an external IP until the pods are replaced.
    pub keeps_old_ips: bool,
    /// The control planes whose API server needs the feature gate `DisableAllocatorDualWrite`.
    pub nodes_needing_dual_write_disabled: BTreeSet<&'s str>,
}

/// The ranges of the ServiceCIDR objects, apart from the plan's temporary one.
#[derive(Default)]
struct ServiceCidrRanges {
    of_default: Vec<IpNet>,
    of_others: Vec<IpNet>,
    not_being_deleted: Vec<IpNet>,
}

impl ServiceCidrRanges {
    fn read(snapshot: &Snapshot) -> Result<Self> {
        let mut found = Self::default();
        for object in snapshot
            .all(SERVICE_CIDR)
            .filter(|object| object.id.name != TEMPORARY_NAME)
        {
            let ranges = object.read::<ServiceCidr>()?.spec.cidrs;
            if object
                .view::<WithMetadata>()?
                .metadata
                .deletion_timestamp
                .is_none()
            {
                found.not_being_deleted.extend(&ranges);
            }
            if object.id.name == DEFAULT_NAME {
                found.of_default.extend(ranges);
            } else {
                found.of_others.extend(ranges);
            }
        }
        Ok(found)
    }
}

fn ranges_of(settings: &[RangeSetting]) -> Vec<IpNet> {
    settings.iter().map(|setting| setting.range).collect()
}

impl<'s> Survey<'s> {
    pub(super) fn take(move_inputs: MoveInputs<'s>, pods_move: PodsMove) -> Result<Self> {
        let MoveInputs {
            snapshot,
            intent,
            setup,
            ..
        } = move_inputs;
        let service_range = setup.distro.service_range();
        let in_api_servers = ranges_of(&service_range.api_server_settings(snapshot)?);
        let mut configured = in_api_servers.clone();
        configured.extend(ranges_of(&service_range.other_settings(snapshot)?));

        let service_cidrs = ServiceCidrRanges::read(snapshot)?;
        let has_service_cidrs = snapshot.all(SERVICE_CIDR).next().is_some()
            || distro::minor_version(snapshot)? >= Some(FIRST_MINOR_WITH_SERVICE_CIDRS);
        let noted_ranges =
            progress_annotations::read(snapshot, &annotated_object(), FORMER_RANGES)?;
        let mut ranges_in_cluster = [&configured[..], &service_cidrs.of_default].concat();
        if let Some(noted) = &noted_ranges {
            ranges_in_cluster.extend(cidr::scan(noted).map(|mention| mention.range));
        }

        let mut is_old_range_in_use = noted_ranges.is_some();
        let mut replacements = Vec::new();
        for &new in &intent.services {
            let mut replacement = RangeReplacement::new(new, RangeUse::Services);
            replacement.add_old(ranges_in_cluster.iter().copied());
            is_old_range_in_use |= !replacement.old.is_empty();
            // If the pods move too, `previous` is about their range.
            if intent.pods.is_empty() {
                replacement.add_old(intent.previous.iter().copied());
            }
            replacements.push(replacement);
        }

        let is_primary_family = |new: &&IpNet| {
            configured
                .first()
                .is_some_and(|&first| cidr::same_family(first, **new))
        };
        let new_primary = intent.services.iter().find(is_primary_family);
        Ok(Self {
            move_inputs,
            pods_move,
            node_batches: Vec::new(),
            control_planes: setup.distro.control_planes(snapshot)?,
            replacements,
            api_address: new_primary.and_then(|&new| cidr::nth(new, 1)),
            configured,
            allocating: if has_service_cidrs {
                service_cidrs.not_being_deleted
            } else {
                in_api_servers
            },
            has_service_cidrs,
            ips: ServiceIps::of(snapshot, service_cidrs.of_others)?,
            noted_ranges,
            has_stale_pods: progress_annotations::read(snapshot, &annotated_object(), STALE_PODS)?
                .is_some(),
            is_old_range_in_use,
            keeps_old_ips: false,
            nodes_needing_dual_write_disabled: BTreeSet::new(),
        })
    }

    /// Fills in the batches, and returns the note if they are smaller than the intent allows.
    pub(super) fn divide_nodes(&mut self) -> Result<Option<Finding>> {
        let MoveInputs {
            snapshot, intent, ..
        } = self.move_inputs;
        let nodes = Vec::from_iter(snapshot.all(NODE).map(|node| node.id.name.as_str()));
        // Once the pods have moved, nobody knows which replicas share a batch.
        let most_nodes = match self.pods_move {
            PodsMove::Earlier => 1,
            PodsMove::Never | PodsMove::InBetween => intent.nodes_at_once(nodes.len()),
        };
        let mut batcher = Batcher::new(snapshot, self.control_planes.clone(), most_nodes)?;
        let canaries = 1;
        self.node_batches = batcher.divide(&nodes, canaries)?;
        Ok(batcher.note_if_lowered("the restarts of the kubelets"))
    }

    pub(super) fn moves_any_service(&self) -> bool {
        self.ips.moving().next().is_some()
    }

    /// Calls `callback` with what a distribution needs to know about this move.
    pub(super) fn with_service_move<T>(&self, callback: impl FnOnce(&ServiceMove<'_>) -> T) -> T {
        callback(&ServiceMove {
            snapshot: self.move_inputs.snapshot,
            replacements: &self.replacements,
            is_old_range_in_use: self.is_old_range_in_use,
            api_address: self.api_address,
            api_service_moves: self.ips.moving().any(|service| service.is_api()),
            keeps_old_ips: self.keeps_old_ips,
            has_stale_pods: self.has_stale_pods,
            nodes_needing_dual_write_disabled: &self.nodes_needing_dual_write_disabled,
            node_batches: &self.node_batches,
            with_new_dns: &|text| self.with_new_dns(text),
        })
    }

    /// The address that replaces one of a kubelet's name servers, if any does. An address outside
    /// the old ranges, such as that of a node-local DNS cache, stays.
    fn new_name_server(&self, old: IpAddr) -> Option<IpAddr> {
        if let Some(new) = self.ips.new_ip_of(old) {
            return Some(new);
        }
        // No Service has this IP. If it is in an old range, the DNS Service has probably moved
        // already, so use that Service's IP in the new range.
        let leaves_old_address = |replacement: &&RangeReplacement| {
            !replacement.new.contains(&old)
                && replacement.old.iter().any(|range| range.contains(&old))
        };
        let replacement = self.replacements.iter().find(leaves_old_address)?;
        self.ips.dns_ip_in(replacement.new)
    }

    /// A kubelet's list of name servers, with each address that moves replaced by its new one.
    fn with_new_dns(&self, text: &str) -> String {
        let mut changes = Vec::new();
        for mention in cidr::scan(text).filter(|mention| !mention.is_range) {
            let old = mention.range.addr();
            if let Some(new) = self.new_name_server(old)
                && new != old
            {
                changes.push((mention.span, new.to_string()));
            }
        }
        text::splice(text, changes)
    }
}
