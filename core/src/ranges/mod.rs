//! The types with which a move describes address ranges: which ranges are replaced by which, and
//! what else uses the address space.

mod address_space;
mod replacement;

use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::cidr;
use crate::finding::Place;
use crate::text::listed;
pub(crate) use address_space::{AddressSpace, NEVER_SUGGESTED, RangeUsage, RangeUse, UsedRange};
pub(crate) use replacement::{RangeReplacement, TextChanges, replace_range};

/// Addresses that must move from some old ranges to a new one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct RangeMove {
    pub old: Vec<IpNet>,
    pub new: IpNet,
}

impl RangeMove {
    /// Whether an address or range is inside an old range, and not inside the new one.
    pub(crate) fn must_move(&self, range: impl Into<IpNet>) -> bool {
        let range = range.into();
        !self.new.contains(&range) && self.old.iter().any(|old| old.contains(&range))
    }

    /// Whether the addresses are given up, as when a rollback takes IPv6 away again. `new` is then
    /// the IPv4 range, which stays.
    pub(crate) fn drops_family(&self) -> bool {
        self.old
            .iter()
            .any(|&old| !cidr::same_family(old, self.new))
    }

    pub(crate) fn must_move_any(&self, addresses: &[IpAddr]) -> bool {
        addresses.iter().any(|&address| self.must_move(address))
    }

    pub(crate) fn old_ranges_in_words(&self) -> String {
        listed(&self.old)
    }
}

/// A range that a setting names, and where that setting is.
pub(crate) struct RangeSetting {
    pub range: IpNet,
    pub place: Place,
}

/// The suffix that distinguishes an IPv6 step's name from that of the same step for IPv4.
pub(crate) fn family_suffix(range: IpNet) -> &'static str {
    if range.addr().is_ipv4() { "" } else { "-v6" }
}
