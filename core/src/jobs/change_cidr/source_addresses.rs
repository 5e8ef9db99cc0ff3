//! Keeps the source addresses of pods' connections while the pods are in two IP pools.
//!
//! kube-proxy masquerades a connection to a Service unless it comes from a local pod, and it
//! recognises local pods by a single range. So it would masquerade the pods of the other range, and
//! a network policy would drop their traffic. For the duration of the move, the plan makes
//! kube-proxy recognise local pods by the name of their interface instead.

use serde_json::Value;

use super::{MoveInputs, policies, progress_annotations};
use crate::cni::{PoolNetwork, Strategy};
use crate::error::Result;
use crate::kube_proxy::{FIRST_MINOR_WITH_INTERFACE_MODE, Masquerading};
use crate::plan::{Draft, RollbackStep};
use crate::snapshot::Snapshot;
use crate::snapshot::views::{NODE, Node};

/// The annotation on the network's DaemonSet while kube-proxy recognises pods by interface. It has
/// the settings that kube-proxy had before, as JSON.
pub(super) const FORMER_SETTINGS: &str = "kuberefit/former-kube-proxy-settings";

/// Whether kube-proxy would masquerade the pods of one range during the move, and whether the plan
/// can prevent that.
pub(super) fn assess(move_inputs: MoveInputs<'_>, pools: &dyn PoolNetwork) -> Result<Masquerading> {
    let snapshot = move_inputs.snapshot;
    if let Some(former_settings) = former_settings(snapshot, pools)? {
        return Ok(Masquerading::Avoidable { former_settings });
    }
    let masquerading = move_inputs
        .setup
        .distro
        .pod_range()
        .masquerading(snapshot)?;
    if !matches!(masquerading, Masquerading::Avoidable { .. }) {
        return Ok(masquerading);
    }
    for object in snapshot.all(NODE) {
        let kubelet_minor = object.view::<Node>()?.minor();
        if kubelet_minor.is_none_or(|minor| minor < FIRST_MINOR_WITH_INTERFACE_MODE) {
            return Ok(Masquerading::unavoidable(format!(
                "before 1.{FIRST_MINOR_WITH_INTERFACE_MODE}, it can recognise local pods only by \
                 their range"
            )));
        }
    }
    if pools.has_other_interface_prefix(snapshot)? {
        let prefix = pools.interface_prefix();
        return Ok(Masquerading::unavoidable(format!(
            "the names of the pods' interfaces do not all start with {prefix}"
        )));
    }
    Ok(masquerading)
}

/// kube-proxy's settings from before the move, if a move has saved them in [`FORMER_SETTINGS`].
fn former_settings(snapshot: &Snapshot, pools: &dyn PoolNetwork) -> Result<Option<Value>> {
    let id = pools.daemon_set();
    let Some(daemon_set) = snapshot.get(&id) else {
        return Ok(None);
    };
    let Some(text) = progress_annotations::read(snapshot, &id, FORMER_SETTINGS)? else {
        return Ok(None);
    };
    match serde_json::from_str(&text) {
        Ok(settings) => Ok(Some(Value::Object(settings))),
        Err(_) => Err(daemon_set.unreadable_error(&format!(
            "its annotation {FORMER_SETTINGS} is not a JSON mapping; correct it, or remove it"
        ))),
    }
}

/// Whether a move has made kube-proxy recognise pods by interface, and so will restart kube-proxy
/// at the end.
pub(super) fn kube_proxy_detects_pods_by_interface(move_inputs: MoveInputs<'_>) -> Result<bool> {
    match move_inputs.setup.network.strategy() {
        Strategy::SideBySide(pools) => Ok(former_settings(move_inputs.snapshot, pools)?.is_some()),
        Strategy::NodeByNode(_) => Ok(false),
    }
}

/// Makes kube-proxy recognise local pods by interface. If it cannot, this reports the policies that
/// may drop traffic.
pub(super) fn preserve(
    move_inputs: MoveInputs<'_>,
    pools: &dyn PoolNetwork,
    masquerading: &Masquerading,
    draft: &mut Draft,
) -> Result<Vec<RollbackStep>> {
    match masquerading {
        Masquerading::Unchanged => Ok(Vec::new()),
        Masquerading::Avoidable { .. } => {
            draft.start_phase("Make kube-proxy recognise local pods by their interface");
            move_inputs
                .setup
                .distro
                .pod_range()
                .detect_pods_by_interface(pools.interface_prefix(), draft)
        }
        Masquerading::Unavoidable { reason } => {
            let cause = format!(
                "kube-proxy masquerades the calls of one range's pods during the move, since \
                 {reason}."
            );
            draft.add_findings(policies::check(move_inputs.snapshot, &cause)?);
            Ok(Vec::new())
        }
    }
}

/// Starts the last phase of a move, and gives kube-proxy its settings back if the move changed
/// them.
pub(super) fn restore(
    move_inputs: MoveInputs<'_>,
    pools: &dyn PoolNetwork,
    draft: &mut Draft,
) -> Result<Vec<RollbackStep>> {
    let Some(settings) = former_settings(move_inputs.snapshot, pools)? else {
        draft.start_phase("Finish the move");
        return Ok(Vec::new());
    };
    draft.start_phase("Make kube-proxy recognise local pods by their range again");
    draft.summary().changes.push(
        "During the move, kube-proxy recognises local pods by the name \
        of their interface. So the pods of both ranges keep their source addresses, and network \
        policies keep working."
            .into(),
    );
    move_inputs.setup.distro.pod_range().detect_pods_by_range(
        pools.interface_prefix(),
        &settings,
        &move_inputs.intent.pods,
        draft,
    )
}
