//! Jobs on k3s, under Calico's operator and under Cilium. `range_laws` checks the laws of a move on
//! each.

mod calico_operator;
mod cilium;
mod fixtures;
mod k3s_agents;
mod k3s_ranges;

use kuberefit::{Intent, Severity};
use serde_json::json;

use crate::cluster::*;
use crate::site::change;
pub(crate) use fixtures::Platform;

const POD_MOVE: &str = "pods: 10.2.0.0/16";
const SERVICE_MOVE: &str = "services: 10.96.0.0/24";

#[track_caller]
fn assert_blocked(cluster: &Cluster, fields: &str, code: &str, words: &[&str]) {
    let plan = cluster.plan_to(fields);
    assert_has(&finding_text(&plan, Severity::Blocker, code), words);
}

/// A job for each kind of step that only these platforms have.
pub(crate) fn jobs() -> Vec<(Cluster, Intent)> {
    let mut jobs = k3s_agents::jobs();
    jobs.push((Platform::K3s.cluster(), change(SERVICE_MOVE)));
    let values = json!({"ipam": {"operator": {"clusterPoolIPv4PodCIDRList": [OLD]}}, "ipv4NativeRoutingCIDR": OLD});
    jobs.push((cilium::under_flux(&values), change(POD_MOVE)));
    for platform in [
        Platform::K3sWithEtcd,
        Platform::CalicoOperator,
        Platform::OldCalicoOperator,
        Platform::CiliumClusterPool,
    ] {
        jobs.push((platform.cluster(), change(POD_MOVE)));
    }
    jobs
}
