//! How kube-proxy uses the pod range, on any distribution. A plan that moves the pods needs this.
//!
//! kube-proxy masquerades traffic to a Service, replacing its source address with the node's,
//! unless it comes from a local pod. By default it recognises local pods by one pod range for each
//! IP family. So while the pods are in two ranges, those of one range are masqueraded, and a
//! NetworkPolicy may drop their traffic.

use std::collections::BTreeSet;

use ipnet::IpNet;
use serde_json::Value;

use crate::action::Effect;
use crate::cidr;
use crate::error::Result;
use crate::hostfile::firewall::{Backend, Dump, Rule};
use crate::snapshot::Snapshot;

/// The prefix of the names of kube-proxy's iptables chains.
pub(crate) const CHAIN_PREFIX: &str = "KUBE-";
/// The mode in which kube-proxy recognises local pods by their interface's name, not their range.
pub(crate) const INTERFACE_MODE: &str = "InterfaceNamePrefix";
/// The minor version of Kubernetes that introduced that mode.
pub(crate) const FIRST_MINOR_WITH_INTERFACE_MODE: u32 = 24;

/// The reason that a plan gives for switching to the interface mode before the pods move.
pub(crate) const WHY_INTERFACE_MODE: &str = "With only one pod range, kube-proxy would \
    masquerade the pods of the other, and a NetworkPolicy would drop their calls.";
/// The reason that a plan gives for switching back afterwards.
pub(crate) const WHY_RANGE_MODE: &str = "Every pod is in the new range now.";

/// What kube-proxy would do to pods' traffic while the pods are in two ranges.
pub(crate) enum Masquerading {
    /// Nothing changes, because kube-proxy does not recognise local pods by the pod range.
    Unchanged,
    /// kube-proxy would masquerade one range, but it can use the interface mode during the move.
    Avoidable {
        /// The settings to restore afterwards.
        former_settings: Value,
    },
    /// kube-proxy may masquerade one range, and the plan cannot switch it to the interface mode.
    Unavoidable { reason: String },
}

impl Masquerading {
    pub(crate) fn unavoidable(reason: impl Into<String>) -> Self {
        Self::Unavoidable {
            reason: reason.into(),
        }
    }
}

/// The pod ranges with which a node's kube-proxy is running, as its firewall rules show.
/// `new` has the ranges that the pods are moving to, and only their address families are read.
pub(crate) fn running_ranges(
    snapshot: &Snapshot,
    node: &str,
    new: &[IpNet],
) -> Result<BTreeSet<IpNet>> {
    let mut ranges = BTreeSet::new();
    for &new in new {
        let mut of_family = BTreeSet::new();
        for backend in Backend::BOTH {
            if let Some((path, text)) = snapshot.firewall_of_family(node, backend, new)? {
                let dump = Dump::parse(&text).map_err(|error| error.in_file(path))?;
                of_family.extend(unmasqueraded_ranges(&dump));
            }
        }
        // If any rule has the new range, ignore the other ranges. Old rules linger in a backend that
        // kube-proxy has stopped using.
        if of_family.contains(&new) {
            ranges.insert(new);
        } else {
            ranges.extend(of_family);
        }
    }
    Ok(ranges)
}

/// The ranges in rules such as `-A KUBE-SERVICES ! -s 10.1.0.0/16 ... -j KUBE-MARK-MASQ`.
fn unmasqueraded_ranges(dump: &Dump<'_>) -> Vec<IpNet> {
    let masquerades = |rule: &&Rule<'_>| {
        rule.chain.starts_with(CHAIN_PREFIX) && rule.text.ends_with("-j KUBE-MARK-MASQ")
    };
    let conditions = dump
        .rules
        .iter()
        .filter(masquerades)
        .flat_map(Rule::matches);
    let exempt_sources =
        conditions.filter(|condition| condition.negated && condition.option == "-s");
    exempt_sources
        .filter_map(|source| cidr::parse(&source.value).ok())
        .collect()
}

/// The effect on a node's firewall rules of restarting kube-proxy with the pod range `to`.
pub(crate) fn rewritten_rules(node: &str, from: IpNet, to: IpNet) -> Effect {
    Effect::RewriteRules {
        node: node.into(),
        chains: CHAIN_PREFIX.into(),
        from,
        to,
    }
}
