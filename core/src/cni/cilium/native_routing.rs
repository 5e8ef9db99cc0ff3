//! Keeps calls between the old and the new range from being masqueraded.
//!
//! With native routing, Cilium masquerades whatever goes to an address outside one range. A policy
//! would then see a node's address, and drop the call. So that range covers both during a move.

use ipnet::IpNet;

use super::config::{Config, RangeKey, family_word};
use crate::cidr;
use crate::config_source::ConfigSource;
use crate::error::Result;
use crate::finding::{Code, Finding};
use crate::snapshot::Snapshot;
use crate::snapshot::views::CONFIG_MAP;
use crate::text::shortened_list;

/// What must happen so that calls to the new range are not masqueraded.
#[derive(Clone, Copy)]
pub(super) enum Exemption {
    /// Cilium does not masquerade them anyway.
    NotNeeded,
    /// The native routing range must become this one, which also covers the new range.
    Widen(IpNet),
    /// The masquerade agent's list decides, and it lacks the new range.
    NotInList,
}

impl Exemption {
    pub(super) fn for_range(snapshot: &Snapshot, config: &Config, new: IpNet) -> Result<Self> {
        let masquerades =
            config.get(&format!("enable-{}-masquerade", family_word(new))) != Some("false");
        let native = present_range(config, new)?;
        if !config.routes_natively()
            || !masquerades
            || native.is_some_and(|native| native.contains(&new))
        {
            return Ok(Self::NotNeeded);
        }
        if config.get("enable-ip-masq-agent") == Some("true") {
            let is_listed = is_in_agent_list(snapshot, config, new)?;
            return Ok(if is_listed {
                Self::NotNeeded
            } else {
                Self::NotInList
            });
        }
        Ok(native.map_or(Self::NotNeeded, |native| Self::Widen(covering(native, new))))
    }

    /// The finding for the exemption. `outside` are the known networks outside the cluster.
    pub(super) fn check(self, config: &Config, new: IpNet, outside: &[IpNet]) -> Option<Finding> {
        let key = RangeKey::native_range(new).name;
        let finding = match self {
            Self::NotNeeded => return None,
            Self::NotInList => Finding::new(
                Code::Unsupported,
                format!("Cilium's masquerade agent would masquerade the calls to pods in {new}."),
                "Add the range to ipMasqAgent.config.nonMasqueradeCIDRs in Cilium's values, and plan again.",
            ),
            Self::Widen(both) if !cidr::is_private(both) => Finding::new(
                Code::Unsupported,
                format!(
                    "{key} must cover both ranges during the move. That takes {both}, and pods could \
                     not reach the public addresses in it."
                ),
                "Choose a range closer to the old one. Or turn ipMasqAgent on, with both ranges in its list.",
            ),
            Self::Widen(both) => {
                let mut message = format!(
                    "{key} must cover both ranges, so it becomes {both} for the move. A host outside \
                     the cluster but in that range then sees the pods' own addresses."
                );
                let covered = Vec::from_iter(
                    outside
                        .iter()
                        .filter(|&&network| cidr::overlaps(network, both)),
                );
                if !covered.is_empty() {
                    message += &format!(" That includes {}.", shortened_list(covered));
                }
                let remedy = "Check that such hosts have a route to both ranges, or choose a range closer to the old one.";
                Finding::new(Code::MasqueradingWidened, message, remedy)
            }
        };
        Some(finding.at([config.place(key)]))
    }
}

pub(super) fn present_range(config: &Config, family: IpNet) -> Result<Option<IpNet>> {
    Ok(config.ranges_in(RangeKey::native_range(family).name)?.pop())
}

/// The smallest range that contains both.
pub(super) fn covering(first: IpNet, second: IpNet) -> IpNet {
    let mut both = first;
    while !both.contains(&second)
        && let Some(wider) = both.supernet()
    {
        both = wider;
    }
    both
}

fn is_in_agent_list(snapshot: &Snapshot, config: &Config, new: IpNet) -> Result<bool> {
    let source = ConfigSource::ConfigMap {
        id: CONFIG_MAP.named(&config.id.namespace, "ip-masq-agent"),
        key: "config",
    };
    let list = source.read(snapshot)?["nonMasqueradeCIDRs"].to_string();
    let ranges = Vec::from_iter(cidr::scan(&list).map(|mention| mention.range.trunc()));
    if ranges.is_empty() {
        // The agent's default list has the private IPv4 ranges.
        return Ok(new.addr().is_ipv4() && cidr::is_private(new));
    }
    Ok(ranges.iter().any(|range| range.contains(&new)))
}
