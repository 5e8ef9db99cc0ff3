//! The ranges that a rollback returns to. The checks use them to find what would be left behind. If
//! the rollback is refused, they also suggest an intent that moves the cluster back.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::intent::Intent;
use crate::plan::Plan;
use crate::ranges::{RangeMove, RangeUse};

/// The moves of a plan, reversed. They are empty for a plan that moves no range.
#[derive(Default)]
pub(super) struct ReverseMove {
    pods: Vec<RangeMove>,
    services: Vec<RangeMove>,
}

impl ReverseMove {
    pub(super) fn of(plan: &Plan) -> Self {
        let Intent::ChangeCidr(intent) = plan.intent() else {
            return Self::default();
        };
        Self {
            pods: reversed_moves(plan, &intent.pods, RangeUse::Pods),
            services: reversed_moves(plan, &intent.services, RangeUse::Services),
        }
    }

    /// Whether an address or subnet is in a pod range that the rollback moves away from.
    pub(super) fn abandons_pod_range(&self, range: impl Into<IpNet> + Copy) -> bool {
        self.pods.iter().any(|ranges| ranges.must_move(range))
    }

    /// Whether an address is in a service range that the rollback moves away from.
    pub(super) fn abandons_service_address(&self, address: IpAddr) -> bool {
        self.services.iter().any(|ranges| ranges.must_move(address))
    }

    /// The intent that returns to the old ranges, as one line of YAML.
    pub(super) fn as_intent_yaml(&self) -> Option<String> {
        let mut fields = Vec::new();
        for (key, moves) in [("pods", &self.pods), ("services", &self.services)] {
            let ranges: Vec<String> = moves
                .iter()
                .map(|ranges| format!("\"{}\"", ranges.new))
                .collect();
            if !ranges.is_empty() {
                fields.push(format!("{key}: [{}]", ranges.join(", ")));
            }
        }
        (!fields.is_empty()).then(|| format!("{{kind: ChangeCidr, {}}}", fields.join(", ")))
    }
}

/// For each new range, the move from there back to the range that it has replaced.
fn reversed_moves(plan: &Plan, new_ranges: &[IpNet], used_for: RangeUse) -> Vec<RangeMove> {
    let rows = &plan.stored_summary().address_space;
    let mut moves = Vec::new();
    for &new in new_ranges {
        let mut earlier_ranges = rows
            .iter()
            .filter(|row| row.before == used_for)
            .map(|row| row.range);
        let is_predecessor =
            |old: &IpNet| *old != new && old.addr().is_ipv4() == new.addr().is_ipv4();
        if let Some(old) = earlier_ranges.find(is_predecessor) {
            moves.push(RangeMove {
                old: vec![new],
                new: old,
            });
        }
    }
    moves
}
