//! The address that each Service gets.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::Value;

use crate::cidr;
use crate::error::Result;
use crate::jobs::change_cidr::Shift;
use crate::jobs::change_cidr::space::Space;
use crate::plan::{Code, Finding, readdress};
use crate::snapshot::views::SERVICE;
use crate::snapshot::{Object, Snapshot};
use crate::text::counted;

/// How the names start of the Services with which a plan tries the new range.
pub(super) const PROOF: &str = "kuberefit-proof";

pub(super) struct Held<'s> {
    pub object: &'s Object,
    pub value: Value,
    pub before: Vec<IpAddr>,
    pub after: Vec<IpAddr>,
}

/// The Services that have a cluster address, the API's and the DNS's first, and the ranges of the other ServiceCIDRs.
pub(super) struct Addresses<'s>(pub Vec<Held<'s>>, Vec<IpNet>, Holders);
/// For each address that a Service has now, which that is, and which of its addresses.
type Holders = HashMap<IpAddr, (usize, usize)>;

impl Held<'_> {
    pub(super) fn is_api(&self) -> bool {
        self.object.id.namespace == "default" && self.object.id.name == "kubernetes"
    }

    pub(super) fn is_dns(&self) -> bool {
        self.object.id.namespace == "kube-system"
            && ["kube-dns", "coredns"].contains(&&*self.object.id.name)
    }
}

impl<'s> Addresses<'s> {
    pub(super) fn of(snapshot: &'s Snapshot, extra: Vec<IpNet>) -> Result<Self> {
        let mut all = Vec::new();
        for object in snapshot
            .all(SERVICE)
            .filter(|object| !object.id.name.starts_with(PROOF))
        {
            let value: Value = object.view()?;
            // A headless Service has the word None.
            let before: Vec<IpAddr> = readdress::addresses(&value)
                .iter()
                .filter_map(|text| text.parse().ok())
                .collect();
            all.extend((!before.is_empty()).then(|| Held {
                object,
                value,
                after: before.clone(),
                before,
            }));
        }
        all.sort_by_key(|own| (!own.is_api(), !own.is_dns()));
        let mut holders = Holders::new();
        for (index, own) in all.iter().enumerate().rev() {
            holders.extend(
                own.before
                    .iter()
                    .enumerate()
                    .map(|(place, address)| (*address, (index, place))),
            );
        }
        Ok(Self(all, extra, holders))
    }

    pub(super) fn moving(&self) -> impl Iterator<Item = &Held<'s>> {
        self.0.iter().filter(|own| own.before != own.after)
    }

    pub(super) fn successor(&self, old: IpAddr) -> Option<IpAddr> {
        self.2
            .get(&old)
            .map(|&(index, place)| self.0[index].after[place])
    }

    pub(super) fn dns(&self, range: IpNet) -> Option<IpAddr> {
        self.0
            .iter()
            .take_while(|own| own.is_api() || own.is_dns())
            .filter(|own| own.is_dns())
            .flat_map(|own| &own.after)
            .copied()
            .find(|own| range.contains(own))
    }

    /// The API gets the first address. One inside the range stays, and another keeps its offset where that fits and is free.
    pub(super) fn assign(
        &mut self,
        shift: &Shift,
        api: Option<IpAddr>,
        space: &Space,
    ) -> Option<Finding> {
        let (new, extra) = (shift.new, &self.1);
        let api = api.filter(|api| new.contains(api));
        let home = |address: &IpAddr| shift.old.iter().rfind(|old| old.contains(address));
        let is_usable = |address: &IpAddr| {
            new.contains(address)
                && *address != new.network()
                && (address.is_ipv6() || *address != new.broadcast())
        };
        let (mut taken, mut leaving) = (BTreeSet::from_iter(api), Vec::new());
        for own in &mut self.0 {
            let is_api = own.is_api();
            for address in own
                .after
                .iter_mut()
                .filter(|address| cidr::same_family((**address).into(), new))
            {
                let is_elsewhere = home(address).is_none()
                    && !new.contains(&*address)
                    && extra.iter().any(|range| range.contains(&*address));
                match api {
                    Some(api) if is_api => *address = api,
                    _ if is_elsewhere || (is_usable(address) && taken.insert(*address)) => {}
                    _ => leaving.push(address),
                }
            }
        }
        let needed = taken.len() + leaving.len();
        leaving.retain_mut(|address| {
            let same = home(address).and_then(|&old| cidr::move_address(**address, old, new).ok());
            same.filter(|own| is_usable(own) && taken.insert(*own))
                .map(|own| **address = own)
                .is_none()
        });
        let mut free = new
            .hosts()
            .filter(|own| is_usable(own) && !taken.contains(own));
        let is_short = leaving
            .into_iter()
            .any(|address| free.next().map(|own| *address = own).is_none());
        let room = cidr::subnet_count(new, new.max_prefix_len())
            .saturating_sub(if new.addr().is_ipv4() { 2 } else { 1 });
        let code = if is_short {
            Code::RangeTooSmall
        } else {
            (room < 2 * needed as u128).then_some(Code::RangeTight)?
        };
        let roomy = IpNet::new(
            new.network(),
            new.max_prefix_len() - (4 * needed).next_power_of_two().ilog2() as u8,
        )
        .ok()?;
        let message = format!(
            "{new} has room for {}, and the cluster has {needed}.",
            counted(room as usize, "Service")
        );
        Some(Finding::new(code, message, space.offer(roomy.trunc())))
    }
}
