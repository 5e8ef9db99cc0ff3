//! How the planner and the engine must treat each kind of action: its timeout, whether it can be
//! stopped midway, and how it is compared with a new plan.
//!
//! Before a stored plan is applied, the same intent is planned again on a fresh snapshot. That is
//! the "new plan" below. If the two plans differ too much, the stored one is refused as stale.

use std::time::Duration;

/// How an action must be treated. Most kinds take one of the constants, and change a field or two.
#[derive(Clone, Copy)]
pub(crate) struct Behavior {
    /// How long the step may take. A step that replaces pods gets this much for each of them.
    pub timeout: Duration,
    /// How long such a step usually takes on a small, healthy cluster. It is only for estimates.
    pub typical_duration: Duration,
    /// Whether the timeout starts again after every change, and not only after the first.
    pub timeout_restarts_after_each_change: bool,
    /// Whether a requested stop may leave the step half done. Otherwise the step is finished first.
    pub can_stop_midway: bool,
    /// Whether the step only waits. It then counts as started before its first observation.
    pub is_wait: bool,
    /// Whether the step may still run although a new plan no longer has it. This is true of a step
    /// that does no lasting harm, and whose completion cannot be observed, such as a restart.
    pub is_harmless_if_needless: bool,
    /// Whether a stored plan may lack the step without being stale. This is true of a step that
    /// only makes the run safer, as a backup does.
    pub may_be_missing_from_stored_plan: bool,
    /// Whether a new plan must have exactly the same action. This is true of an action that carries
    /// a copy of something that the plan destroys, such as the manifest of a Node to recreate. No
    /// guard would notice that the original has changed since the copy was made.
    pub must_match_new_plan: bool,
    /// Whether the whole plan is checked again before the first phase with no way back, if this
    /// step is in that phase. This is for steps such as `kubeadm reset`, whose guard cannot tell
    /// what the step would destroy.
    pub needs_recheck: bool,
    /// Whether the planner simulates the step as it writes the plan. It skips the steps whose
    /// simulation would read every pod, since no later guard depends on their outcome.
    pub is_simulated_while_planning: bool,
}

impl Behavior {
    /// One guarded request to the API server.
    pub(super) const OBJECT_EDIT: Self = Self {
        timeout: Duration::from_mins(5),
        typical_duration: Duration::from_secs(1),
        timeout_restarts_after_each_change: false,
        can_stop_midway: false,
        is_wait: false,
        is_harmless_if_needless: false,
        may_be_missing_from_stored_plan: false,
        must_match_new_plan: false,
        needs_recheck: false,
        is_simulated_while_planning: true,
    };

    /// One guarded change to a host's file or firewall.
    pub(super) const HOST_EDIT: Self = Self {
        timeout: Duration::from_mins(2),
        ..Self::OBJECT_EDIT
    };

    /// One change that may take a while, such as a deletion that finalizers hold up.
    pub(super) const SLOW_CHANGE: Self = Self {
        timeout: Duration::from_mins(10),
        typical_duration: Duration::from_secs(3),
        ..Self::OBJECT_EDIT
    };

    /// Pods are evicted one after another.
    pub(super) const EVICTION: Self = Self {
        typical_duration: Duration::from_secs(12),
        can_stop_midway: true,
        is_simulated_while_planning: false,
        ..Self::SLOW_CHANGE
    };
}
