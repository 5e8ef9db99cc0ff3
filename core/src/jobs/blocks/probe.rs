//! Steps that start pods in order to see whether the network works.

use ipnet::IpNet;

use crate::action::wait::{NodeNetworkWorks, PodNetworkWorks, Wait};
use crate::plan::Step;
use crate::ranges::{RangeMove, family_suffix};

const TIMEOUT_MINUTES: u64 = 5;

/// A step that checks that new pods get addresses in the new range, and can reach each other.
pub(crate) fn pod_network(name: &str, reason: &str, ranges: &RangeMove, checks_dns: bool) -> Step {
    let works = PodNetworkWorks {
        ranges: ranges.clone(),
        dns: checks_dns,
    };
    Step::new(name, reason, Wait::new(works, TIMEOUT_MINUTES))
}

/// The steps that check that new pods reach each other over IPv4, and then over IPv6.
pub(crate) fn both_families(
    name: &str,
    reason: &str,
    ipv4: IpNet,
    ipv6: IpNet,
    checks_dns: bool,
) -> [Step; 2] {
    [ipv4, ipv6].map(|new| {
        let ranges = RangeMove {
            old: Vec::new(),
            new,
        };
        pod_network(
            &format!("{name}{}", family_suffix(new)),
            reason,
            &ranges,
            checks_dns,
        )
    })
}

/// A step that checks that pods on these nodes get a network, and can reach each other.
pub(crate) fn nodes(name: &str, reason: &str, works: NodeNetworkWorks) -> Step {
    Step::new(name, reason, Wait::new(works, TIMEOUT_MINUTES))
}
