//! The API server's `--feature-gates`, and the gate that a move of the Services needs on 1.33.
//!
//! From 1.33, ServiceCIDR objects hold the service ranges. But 1.33 also records each cluster IP in
//! the older allocator's bitmap, whose range it never changes. Once `--service-cluster-ip-range`
//! differs from that range, no cluster IP can be allocated. So the plan turns on
//! `DisableAllocatorDualWrite`, which ends those writes, when it changes the range.

use std::collections::BTreeMap;

use crate::hostfile::flags;

pub(super) const FLAG: &str = "feature-gates";
pub(crate) const NO_DUAL_WRITE: &str = "DisableAllocatorDualWrite";
/// An optional prefix of a gate's name. An API server does not start if only some gates have it.
const COMPONENT_PREFIX: &str = "kube:";

pub(super) const WHY_NO_DUAL_WRITE: &str = "Without this feature gate, the API server allocates \
    no cluster IP once its range has changed. A rollback keeps the gate.";

fn gate_name(entry: &str) -> &str {
    let name = entry.split('=').next().unwrap_or_default();
    name.trim().trim_start_matches(COMPONENT_PREFIX)
}

/// The gates that a command line sets. Each use of the flag adds to the earlier ones.
pub(crate) fn parse(arguments: &str) -> BTreeMap<String, bool> {
    let mut gates = BTreeMap::new();
    for flag in flags::find(arguments, FLAG) {
        for (name, value) in flag
            .value
            .split(',')
            .filter_map(|entry| entry.split_once('='))
        {
            gates.insert(gate_name(name).to_owned(), flags::is_true(value.trim()));
        }
    }
    gates
}

/// The flag's value, with [`NO_DUAL_WRITE`] turned on.
pub(super) fn with_no_dual_write(gates: &str) -> String {
    let prefix = if gates.contains(COMPONENT_PREFIX) {
        COMPONENT_PREFIX
    } else {
        ""
    };
    let turned_on = format!("{prefix}{NO_DUAL_WRITE}=true");
    let mut entries: Vec<&str> = gates.split(',').collect();
    entries.retain(|entry| !entry.trim().is_empty() && gate_name(entry) != NO_DUAL_WRITE);
    entries.push(&turned_on);
    entries.join(",")
}
