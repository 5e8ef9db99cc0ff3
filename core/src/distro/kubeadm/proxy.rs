//! Reconfigures and restarts kube-proxy in a move of the pods. On kubeadm, it is a DaemonSet whose
//! settings are in a ConfigMap.

use ipnet::IpNet;
use serde_json::{Value, json};

use super::config;
use super::missing_pod_range::RequiredPodRange;
use crate::action::RestartDaemonSet;
use crate::distro::restart::WHY_RESTART;
use crate::distro::{KubeProxyRestarts, PodMove};
use crate::error::Result;
use crate::kube_proxy::Masquerading;
use crate::manifest::FieldPath;
use crate::plan::{Draft, RollbackStep, Step};
use crate::ranges::RangeReplacement;
use crate::snapshot::views::{DAEMON_SET, NODE};
use crate::snapshot::{ObjectRef, Snapshot};
use crate::{cidr, kube_proxy};

/// The settings that say how kube-proxy recognises local pods.
const DETECTION_KEYS: [&str; 2] = ["detectLocalMode", "detectLocal"];
const RESTARTS_EVERYWHERE: &str = "kube-proxy restarts on every node.";

pub(super) fn daemon_set() -> ObjectRef {
    DAEMON_SET.named("kube-system", "kube-proxy")
}

pub(super) fn range_field() -> Vec<FieldPath> {
    vec![FieldPath::of("clusterCIDR")]
}

/// What the edit of kube-proxy's ranges has done.
struct RangeEdit {
    undo: Option<RollbackStep>,
    /// The new ranges, in the address families for which kube-proxy has one.
    new: Vec<IpNet>,
    /// Whether an earlier plan may have made the edit, and not the restarts.
    may_be_half_done: bool,
}

impl RangeEdit {
    fn add(
        snapshot: &Snapshot,
        pod_move: &PodMove,
        required: Option<&RequiredPodRange>,
        draft: &mut Draft,
    ) -> Result<Self> {
        let mut edits =
            config::kube_proxy().field_edits(draft.state(), range_field(), |value| {
                RangeReplacement::rewrite_field(&pod_move.replacements, value)
            })?;
        // `kubeadm-config` changes last. While it has no range, a change may be half done.
        let mut may_be_half_done = pod_move.is_old_range_in_use;
        if let Some(required) = required {
            edits.extend(required.kube_proxy_edit(draft.state())?);
            may_be_half_done |= required.cluster_configuration_edit().is_some();
        }
        let action = config::kube_proxy().action(draft.state(), edits);
        let why = "kube-proxy masquerades Service traffic that comes from outside this range.";
        let undo = draft.add_edit_if_any("edit-kube-proxy", why, action)?;

        let configured = config::kube_proxy().ranges(snapshot, &range_field())?;
        let mut new = Vec::from_iter(pod_move.replacements.iter().map(|moved| moved.new));
        new.retain(|&new| {
            configured
                .iter()
                .any(|setting| cidr::same_family(setting.range, new))
        });
        Ok(Self {
            undo,
            new,
            may_be_half_done,
        })
    }

    /// Whether a node's kube-proxy may be running with an old range.
    fn is_outdated_on(&self, snapshot: &Snapshot, node: &str) -> Result<bool> {
        if self.undo.is_some() || !self.may_be_half_done {
            return Ok(self.undo.is_some());
        }
        let running = kube_proxy::running_ranges(snapshot, node, &self.new)?;
        Ok(self.new.iter().any(|range| !running.contains(range)))
    }
}

/// Sets the new ranges, and restarts kube-proxy if it may be running with an old one.
pub(super) fn set_ranges(
    snapshot: &Snapshot,
    pod_move: &PodMove,
    required: Option<&RequiredPodRange>,
    draft: &mut Draft,
) -> Result<Vec<RollbackStep>> {
    let edit = RangeEdit::add(snapshot, pod_move, required, draft)?;
    if pod_move.kube_proxy_restarts_elsewhere {
        return Ok(Vec::from_iter(edit.undo));
    }
    let mut is_outdated = false;
    for node in snapshot.all(NODE) {
        is_outdated = is_outdated || edit.is_outdated_on(snapshot, &node.id.name)?;
    }
    if !is_outdated {
        return Ok(Vec::new());
    }
    draft.summary().restarts.push(RESTARTS_EVERYWHERE.into());
    let mut everywhere = RestartDaemonSet::new(daemon_set(), None);
    everywhere.at_once = Some(pod_move.nodes_at_once).filter(|&count| count > 1);
    let step = Step::new("restart-kube-proxy", WHY_RESTART, everywhere);
    restart(step, edit.undo, &rule_changes(snapshot, &edit.new)?, draft)
}

/// Sets the new ranges, and returns the restart for each node's turn.
pub(super) fn set_ranges_for_turns(
    snapshot: &Snapshot,
    pod_move: &PodMove,
    required: Option<&RequiredPodRange>,
    draft: &mut Draft,
) -> Result<KubeProxyRestarts> {
    let edit = RangeEdit::add(snapshot, pod_move, required, draft)?;
    let mut restarts = KubeProxyRestarts::default();
    for node in snapshot.all(NODE).map(|object| &object.id.name) {
        if snapshot.get(&daemon_set()).is_none() || !edit.is_outdated_on(snapshot, node)? {
            continue;
        }
        let why = "kube-proxy must have the range that its own node's pods are in.";
        let action = RestartDaemonSet::new(daemon_set(), Some(node));
        let step = Step::new("restart-kube-proxy", why, action);
        let changes = rule_changes_on(snapshot, node, &edit.new)?;
        restarts
            .by_node
            .insert(node.clone(), with_rule_changes(step, &changes));
    }
    if !restarts.by_node.is_empty() {
        draft.summary().restarts.push(RESTARTS_EVERYWHERE.into());
    }
    restarts.undo_edit = edit.undo;
    Ok(restarts)
}

pub(super) fn masquerading(snapshot: &Snapshot) -> Result<Masquerading> {
    if snapshot.get(&daemon_set()).is_none() {
        return Ok(Masquerading::Unchanged);
    }
    let settings = config::kube_proxy().read(snapshot)?;
    if settings.is_null() {
        return Ok(Masquerading::unavoidable(
            "its settings are not in the ConfigMap kube-system/kube-proxy",
        ));
    }
    let detects_pods_by_range = match settings["detectLocalMode"].as_str().unwrap_or_default() {
        "" | "ClusterCIDR" => settings["clusterCIDR"]
            .as_str()
            .is_some_and(|ranges| !ranges.is_empty()),
        "NodeCIDR" => true,
        _ => false,
    };
    if !detects_pods_by_range {
        return Ok(Masquerading::Unchanged);
    }
    let present = DETECTION_KEYS
        .into_iter()
        .filter_map(|key| Some((key.to_owned(), settings.get(key)?.clone())));
    Ok(Masquerading::Avoidable {
        former_settings: Value::Object(present.collect()),
    })
}

pub(super) fn detect_pods_by_interface(
    prefix: &str,
    draft: &mut Draft,
) -> Result<Vec<RollbackStep>> {
    let mut settings = config::kube_proxy().read(draft.state())?;
    let by_interface = json!({
        "detectLocalMode": kube_proxy::INTERFACE_MODE,
        "detectLocal": {"interfaceNamePrefix": prefix},
    });
    json_patch::merge(&mut settings, &by_interface);
    let action = config::kube_proxy().edit_to(draft.state(), &settings)?;
    let undo_edit = draft.add_edit_if_any(
        "detect-by-interface",
        kube_proxy::WHY_INTERFACE_MODE,
        action,
    )?;
    // Restart kube-proxy even if no edit was needed. An earlier plan may have made the edit, and
    // nothing shows whether kube-proxy has read it.
    restart(
        restart_step("restart-kube-proxy-by-interface"),
        undo_edit,
        &[],
        draft,
    )
}

pub(super) fn detect_pods_by_range(
    former_settings: &Value,
    new: &[IpNet],
    draft: &mut Draft,
) -> Result<Vec<RollbackStep>> {
    let mut settings = config::kube_proxy().read(draft.state())?;
    for key in DETECTION_KEYS {
        FieldPath::of(key).set(&mut settings, former_settings.get(key).cloned());
    }
    let action = config::kube_proxy().edit_to(draft.state(), &settings)?;
    let undo_edit = draft.add_edit_if_any("detect-by-range", kube_proxy::WHY_RANGE_MODE, action)?;
    draft
        .summary()
        .restarts
        .push("kube-proxy restarts on every node, at the start of the move and at its end.".into());
    let changes = rule_changes(draft.state(), new)?;
    restart(
        restart_step("restart-kube-proxy-by-range"),
        undo_edit,
        &changes,
        draft,
    )
}

/// A change of the pod range in the kube-proxy rules of one node.
struct RuleChange {
    node: String,
    old: IpNet,
    new: IpNet,
}

/// How a restart with the new ranges changes each node's firewall rules. These changes become the
/// effects of the restart step.
fn rule_changes(snapshot: &Snapshot, new_ranges: &[IpNet]) -> Result<Vec<RuleChange>> {
    let mut changes = Vec::new();
    for node in snapshot.all(NODE) {
        changes.extend(rule_changes_on(snapshot, &node.id.name, new_ranges)?);
    }
    Ok(changes)
}

fn rule_changes_on(
    snapshot: &Snapshot,
    node: &str,
    new_ranges: &[IpNet],
) -> Result<Vec<RuleChange>> {
    let mut changes = Vec::new();
    for old in kube_proxy::running_ranges(snapshot, node, new_ranges)? {
        let replaces_old = |&&new: &&IpNet| cidr::same_family(old, new) && old != new;
        if let Some(&new) = new_ranges.iter().find(replaces_old) {
            let node = node.into();
            changes.push(RuleChange { node, old, new });
        }
    }
    Ok(changes)
}

/// A restart with these effects, and the restart of a rollback, which has the opposite ones.
fn with_rule_changes(restart: Step, changes: &[RuleChange]) -> (Step, Step) {
    let forward = changes
        .iter()
        .map(|change| kube_proxy::rewritten_rules(&change.node, change.old, change.new));
    let backward = changes
        .iter()
        .map(|change| kube_proxy::rewritten_rules(&change.node, change.new, change.old));
    (
        restart.clone().with_effects(forward),
        restart.for_rollback().with_effects(backward),
    )
}

fn restart_step(name: &str) -> Step {
    Step::new(name, WHY_RESTART, RestartDaemonSet::new(daemon_set(), None))
}

/// Adds a restart of kube-proxy's pods after an edit of its settings. It returns the rollback steps
/// of the edit and of the restart.
fn restart(
    step: Step,
    undo_edit: Option<RollbackStep>,
    changes: &[RuleChange],
    draft: &mut Draft,
) -> Result<Vec<RollbackStep>> {
    if draft.state().get(&daemon_set()).is_none() {
        return Ok(Vec::from_iter(undo_edit));
    }
    let (forward, backward) = with_rule_changes(step, changes);
    draft.add_step(forward)?;
    let Some(undo_edit) = undo_edit else {
        return Ok(Vec::new());
    };
    let restart_again = backward.triggered_by(&undo_edit.triggers);
    Ok(vec![undo_edit, restart_again])
}
