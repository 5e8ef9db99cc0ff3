//! Gives the pods IPv6 on a network that has IP pools, such as Calico. No node is drained: a pool is
//! added, and the pods are evicted one at a time.

use std::collections::BTreeSet;

use ipnet::IpNet;

use crate::action::{EvictPodsInRange, EvictPodsWithoutIpv6};
use crate::cni::PoolNetwork;
use crate::distro::PodMove;
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::jobs::blocks::probe;
use crate::jobs::change_cidr::affected_pods::AffectedPods;
use crate::jobs::change_cidr::{MoveInputs, address_space, checks, summary};
use crate::plan::{Draft, RollbackStep, Step};
use crate::ranges::{RangeMove, RangeReplacement, RangeUse};
use crate::snapshot::Snapshot;
use crate::snapshot::views::{NODE, POD, Pod};
use crate::text::counted;

/// The pods that have only IPv4.
struct Pods<'s> {
    replaced: AffectedPods<'s>,
    /// Those that nothing would recreate, or whose address is fixed.
    left_alone: Vec<Place>,
    on_network: usize,
    has_dns: bool,
}

impl<'s> Pods<'s> {
    fn of(snapshot: &'s Snapshot) -> Result<Self> {
        let mut pods = Self {
            replaced: AffectedPods::none(snapshot)?,
            left_alone: Vec::new(),
            on_network: 0,
            has_dns: false,
        };
        for object in snapshot.all(POD) {
            let pod: Pod = object.view()?;
            pods.has_dns |= pod.serves_dns();
            pods.on_network += usize::from(!pod.addresses().is_empty());
            if !pod.has_only_ipv4() {
                continue;
            }
            if pod.would_be_recreated() && !pod.has_foreign_address() {
                pods.replaced.add(object, pod);
            } else {
                pods.left_alone.push(Place::object(&object.id));
            }
        }
        pods.replaced.downtime.forecast_rolling_restarts(snapshot)?;
        Ok(pods)
    }

    fn report_consequences(&self, draft: &mut Draft) {
        let count = counted(self.replaced.count(), "pod");
        let line = format!("{count}, one at a time and within their disruption budgets.");
        draft.summary().restarts.push(line);
        self.replaced.describe_disruption(draft.summary());
        self.replaced.downtime.enable_rolling_restarts(draft);
        let message = "These pods keep only their IPv4 address, because nothing would recreate \
            them or their address is fixed.";
        let note = Finding::new(
            Code::PodsWithoutIpv6,
            message,
            "Recreate those that need IPv6.",
        );
        draft.add_findings(note.if_found_at(self.left_alone.clone()));
    }
}

pub(super) fn plan(
    move_inputs: MoveInputs<'_>,
    network: &dyn PoolNetwork,
    range: IpNet,
    draft: &mut Draft,
) -> Result<()> {
    let snapshot = move_inputs.snapshot;
    let pods = Pods::of(snapshot)?;
    let claims = address_space::service_ranges(move_inputs)?;
    let space = address_space::around(move_inputs, range, BTreeSet::new(), claims)?;
    let is_new_in_use = false;
    draft.summary().address_space = space.usage(&[], RangeUse::Pods, is_new_in_use);
    draft.summary().subject = summary::describe_pod_network(move_inputs, pods.on_network)?;
    draft.add_findings(space.check());
    draft.add_findings(network.check_ipv6_pool(snapshot, range, &space));
    draft.add_findings(checks::unready_nodes(snapshot)?);
    draft.add_findings(checks::cordoned_nodes(snapshot)?);
    draft.add_findings(pods.replaced.check());
    let Some(ipv4) = move_inputs.added_beside.filter(|_| !draft.is_blocked()) else {
        return Ok(());
    };
    let undo_distro_settings = edit_distro_settings(move_inputs, network, range, draft)?;

    let reverse_move = RangeMove {
        old: vec![range],
        new: ipv4,
    };
    draft.start_phase(&format!(
        "Turn IPv6 on in {}",
        move_inputs.setup.network.name()
    ));
    let addition = network.add_ipv6_pool(range, &reverse_move, draft)?;
    let why = "If either family does not work, the plan stops here, before any pod is evicted.";
    draft.add_steps(probe::both_families(
        "probe",
        why,
        ipv4,
        range,
        pods.has_dns,
    ))?;

    draft.start_phase("Recreate the pods");
    let why = "A pod gets its addresses only when it starts.";
    draft.add_step(Step::new(
        "recreate-pods",
        why,
        EvictPodsWithoutIpv6::default(),
    ))?;

    let evict = EvictPodsInRange {
        ranges: reverse_move.clone(),
        rolling_restarts: false,
    };
    let why = "The pods give up their IPv6 addresses.";
    let mut steps_back = vec![Step::new("undo-recreate-pods", why, evict)];
    steps_back.extend(addition.removal);
    steps_back.push(probe::pod_network(
        "undo-probe",
        "IPv4 must still work.",
        &reverse_move,
        pods.has_dns,
    ));
    draft.add_rollback(addition.undo_settings);
    draft.add_rollback(
        steps_back
            .into_iter()
            .map(|step| step.triggered_by(&addition.creation)),
    );
    draft.add_rollback(undo_distro_settings);
    pods.report_consequences(draft);
    Ok(())
}

/// Adds the range to the distribution's own settings. Where Nodes have podCIDRs, an earlier part of
/// the plan has done that.
fn edit_distro_settings(
    move_inputs: MoveInputs<'_>,
    network: &dyn PoolNetwork,
    range: IpNet,
    draft: &mut Draft,
) -> Result<Vec<RollbackStep>> {
    let snapshot = move_inputs.snapshot;
    let pod_range = move_inputs.setup.distro.pod_range();
    if pod_range.assigns_pod_cidrs() {
        return Ok(Vec::new());
    }
    let mut replacement = RangeReplacement::new(range, RangeUse::Pods);
    replacement.added_beside = move_inputs.added_beside;
    let interfaces = network.ipv6_interfaces(snapshot)?;
    let nodes = snapshot.all(NODE);
    let pod_move = PodMove {
        replacements: vec![replacement],
        // An interrupted run may have edited a file without the restart.
        is_old_range_in_use: true,
        nodes_at_once: 1,
        changed_interfaces: nodes
            .map(|node| (node.id.name.clone(), interfaces.clone()))
            .collect(),
        ..PodMove::default()
    };
    let settings = pod_range.survey(snapshot, &[range])?;
    draft.add_findings(settings.check_nodes()?);
    let undo_edits = settings.write_settings(&pod_move, draft)?;
    let restarts = settings.restart_with_new_range(&pod_move, draft)?;
    settings.report_consequences(&pod_move, draft)?;
    Ok([
        restarts.undo_before_pods_return,
        undo_edits,
        restarts.undo_after_pods_return,
    ]
    .concat())
}
