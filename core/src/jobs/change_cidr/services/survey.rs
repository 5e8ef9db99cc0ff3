//! Which service ranges the cluster shows, and what an earlier plan has left.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::IpNet;

use super::addresses::Addresses;
use crate::cidr;
use crate::error::Result;
use crate::intent::ChangeCidr;
use crate::jobs::change_cidr::{Distribution, Shift, space};
use crate::labels::Labels;
use crate::plan::{self, Issuer, Use};
use crate::platform::{self, kubeadm, microk8s};
use crate::snapshot::views::{
    Described, ENDPOINT_SLICE, NAMESPACE, SERVICE, SERVICE_CIDR, ServiceCidr,
};
use crate::snapshot::{Object, Snapshot, node_file};

/// On `kube-system` while a move is under way, the old ranges. Nothing else keeps them once the flags have changed.
pub(super) const FORMER: &str = "kuberefit/former-service-ranges";
/// Beside it, if the pods must be replaced. Nothing about a pod shows which addresses it was given.
pub(super) const STALE_PODS: &str = "kuberefit/stale-pods";
pub(super) const DEFAULT: &str = "kubernetes";
pub(super) const TEMPORARY: &str = "kuberefit-move";

pub(super) struct Survey<'s> {
    pub snapshot: &'s Snapshot,
    pub distribution: Distribution,
    pub planes: Vec<&'s str>,
    pub shifts: Vec<Shift>,
    /// The ranges in the settings. The first is of the primary family.
    pub flagged: Vec<IpNet>,
    /// The ranges from which the API gives out addresses, and so will again after a rollback.
    pub serving: Vec<IpNet>,
    /// Whether ServiceCIDR objects, and not the flag, say which those are.
    pub has_cidrs: bool,
    /// The API's address in the new range, if the primary family moves.
    pub api: Option<IpAddr>,
    pub addresses: Addresses<'s>,
    /// The EndpointSlices that have no owner but a Service, by its namespace and name.
    pub slices: BTreeMap<String, Vec<&'s Object>>,
    /// The annotations of `kube-system`.
    pub marks: Labels,
    pub is_underway: bool,
    /// Whether the Services keep answering at their old addresses.
    pub bridges: bool,
    /// The control planes whose API server must stop writing the old allocator's bitmap.
    pub lacking_the_gate: BTreeSet<&'s str>,
}

impl<'s> Survey<'s> {
    pub(super) fn take(
        snapshot: &'s Snapshot,
        change: &ChangeCidr,
        distribution: Distribution,
    ) -> Result<Self> {
        let planes = match distribution {
            Distribution::Kubeadm => kubeadm::control_planes(snapshot)?,
            Distribution::MicroK8s => microk8s::hosts(snapshot)?
                .iter()
                .filter(|host| !host.is_worker)
                .map(|host| host.name)
                .collect(),
        };
        let settings = space::service_settings(snapshot)?;
        let flagged: Vec<IpNet> = settings.iter().map(|(range, _)| *range).collect();
        let (mut default, mut serving, mut extra) = (Vec::new(), Vec::new(), Vec::new());
        for object in snapshot
            .all(SERVICE_CIDR)
            .filter(|object| object.id.name != TEMPORARY)
        {
            let ranges = object.read::<ServiceCidr>()?.spec.cidrs;
            serving.extend(ranges.iter().filter(|_| {
                object
                    .view::<Described>()
                    .is_ok_and(|own| own.metadata.deletion_timestamp.is_none())
            }));
            if object.id.name == DEFAULT {
                &mut default
            } else {
                &mut extra
            }
            .extend(ranges);
        }
        let has_cidrs = snapshot.all(SERVICE_CIDR).next().is_some()
            || platform::minor(snapshot)?.is_some_and(|minor| minor >= 33);
        if !has_cidrs {
            let is_server = |place: &plan::Place| {
                place
                    .file
                    .as_ref()
                    .is_some_and(|file| file.contains("kube-apiserver"))
            };
            serving.extend(
                settings
                    .iter()
                    .filter(|(_, place)| is_server(place))
                    .map(|(range, _)| *range),
            );
        }
        let system = snapshot
            .get(&NAMESPACE.named("", "kube-system"))
            .map(Object::view::<Described>)
            .transpose()?;
        let marks = system.unwrap_or_default().metadata.annotations;
        let marked = marks
            .get(FORMER)
            .into_iter()
            .flat_map(|ranges| cidr::scan(ranges))
            .map(|mention| mention.range);
        let shown: Vec<IpNet> = flagged
            .iter()
            .copied()
            .chain(default)
            .chain(marked)
            .collect();
        let is_behind = change
            .services
            .iter()
            .any(|&new| !Shift::new(new, Use::Services, shown.clone()).old.is_empty());
        let shifts = change.services.iter().map(|&new| {
            Shift::new(
                new,
                Use::Services,
                shown
                    .iter()
                    .chain(change.previous.iter().filter(|_| change.pods.is_empty()))
                    .copied(),
            )
        });
        let primary = change.services.iter().find(|new| {
            flagged
                .first()
                .is_some_and(|first| cidr::same_family(*first, **new))
        });
        let mut slices: BTreeMap<String, Vec<&Object>> = BTreeMap::new();
        for object in snapshot.all(ENDPOINT_SLICE) {
            if let [owner] = &object.view::<Described>()?.metadata.owner_references[..]
                && owner.kind == SERVICE.name
            {
                slices
                    .entry(format!("{}/{}", object.id.namespace, owner.name))
                    .or_default()
                    .push(object);
            }
        }
        Ok(Self {
            slices,
            snapshot,
            distribution,
            planes,
            shifts: shifts.collect(),
            api: primary.and_then(|&new| cidr::nth(new, 1)),
            flagged,
            serving,
            has_cidrs,
            addresses: Addresses::of(snapshot, extra)?,
            is_underway: is_behind || marks.contains_key(FORMER),
            marks,
            bridges: false,
            lacking_the_gate: BTreeSet::new(),
        })
    }

    /// The API's new address, if a node's certificate lacks it, or may.
    pub(super) fn uncertified(&self, node: &str, issuer: &Issuer) -> Result<Option<IpAddr>> {
        let Some(api) = self
            .api
            .filter(|api| !self.snapshot.predicts(&plan::certified(node, *api)))
        else {
            return Ok(None);
        };
        let path = node_file(node, issuer.path());
        let names = self
            .snapshot
            .file(&path)
            .map(crate::hostfile::certificate::names)
            .transpose()
            .map_err(|error| error.in_file(path))?;
        let lacks = names.map_or_else(
            || self.addresses.moving().any(|own| own.is_api()),
            |names| !names.contains(&api.to_string()),
        );
        Ok(lacks.then_some(api))
    }

    /// What is to stand for an address among a kubelet's DNS servers.
    pub(super) fn dns(&self, old: IpAddr) -> IpAddr {
        let was_inside = |shift: &&Shift| {
            !shift.new.contains(&old) && shift.old.iter().any(|range| range.contains(&old))
        };
        let moved = self.addresses.successor(old);
        // The Service may have moved already. An address outside the range, as of a cache on each node, stays.
        moved
            .or_else(|| self.addresses.dns(self.shifts.iter().find(was_inside)?.new))
            .unwrap_or(old)
    }

    /// A text with each of its addresses replaced by that.
    pub(super) fn with_dns(&self, text: &str) -> String {
        let addresses = cidr::scan(text).filter(|mention| !mention.is_range);
        let moved = addresses.map(|mention| {
            (
                mention.span,
                mention.range.addr(),
                self.dns(mention.range.addr()),
            )
        });
        crate::text::splice(
            text,
            moved
                .filter(|(_, old, new)| old != new)
                .map(|(span, _, new)| (span, new.to_string())),
        )
    }
}
