//! Keeps the pods from moving while the nodes have not caught up with a restart of the API server.
//!
//! A program whose watch has broken is blind for a while. Meanwhile kube-proxy sends calls to evicted
//! pods, and a kubelet starts pods with outdated ConfigMaps. A flanneld that misses the recreation of
//! a Node never learns its new podCIDR, because it compares only the annotations.

use super::MoveInputs;
use crate::action::wait::{Wait, WatchesResumed};
use crate::error::Result;
use crate::plan::{Draft, Step};

/// client-go sleeps for up to a minute before it reconnects. The restarted API server then refuses the
/// old resource version, and client-go sleeps as long again before it lists anew.
const LONGEST_BLIND_SECONDS: u64 = 120;
const TIMEOUT_MINUTES: u64 = 3;

pub(super) fn await_step(id: &str) -> Step {
    let resumed = WatchesResumed {
        seconds: LONGEST_BLIND_SECONDS,
    };
    let why = "After a restart of the API server, kube-proxy, the kubelets and the pod network can \
        miss changes for that long.";
    Step::new(id, why, Wait::new(resumed, TIMEOUT_MINUTES))
}

/// The ids of the draft's steps that make an API server restart with other settings.
pub(super) fn api_server_edits(move_inputs: MoveInputs<'_>, draft: &Draft) -> Vec<String> {
    let service_range = move_inputs.setup.distro.service_range();
    let edits = draft
        .steps()
        .filter(|step| service_range.edits_api_server(step));
    edits.map(|step| step.id.clone()).collect()
}

/// Adds the wait as a phase of its own.
pub(super) fn await_in_new_phase(id: &str, draft: &mut Draft) -> Result<()> {
    draft.start_phase("Let the nodes catch up with the API server");
    draft.add_step(await_step(id)).map(drop)
}

/// Ends the rollback of the Services' part with the wait. Call it if the pods' part has come first,
/// because its rollback then follows.
pub(super) fn await_after_rollback(move_inputs: MoveInputs<'_>, services_part: &mut Draft) {
    let edits = api_server_edits(move_inputs, services_part);
    services_part.add_rollback([await_step("undo-await-watches").triggered_by(&edits)]);
}
