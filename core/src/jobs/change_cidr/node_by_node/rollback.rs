//! Decides what triggers each step of a node's rollback. `turn.rs` writes the steps themselves.

use super::survey::Survey;
use super::turn::Turn;
use crate::cni::Towards;
use crate::error::Result;
use crate::plan::RollbackStep;
use crate::ranges::RangeMove;

/// What is the same for the rollback of every node.
pub(super) struct Rollback {
    /// One move for each address family whose old range the network's settings still show.
    pub reverse_moves: Vec<RangeMove>,
    /// The ids of the steps that have edited the network's settings.
    pub network_edits: Vec<String>,
    /// The ids of the steps that have given kube-proxy the new range.
    pub kube_proxy_edits: Vec<String>,
}

impl Rollback {
    /// The steps that take a node back to the old range. `node_changes` are the ids of the steps
    /// that have changed the node.
    pub(super) fn move_back(
        &self,
        survey: &Survey<'_>,
        turn: &Turn<'_>,
        node_changes: &[String],
    ) -> Result<Vec<RollbackStep>> {
        // A drained node can move back only if the old range is still known.
        if turn.has_fault || (turn.is_drained && self.reverse_moves.is_empty()) {
            return Ok(Vec::new());
        }
        // Even if the run never reached this node, its agent may have restarted by itself and read
        // the new settings. After IPv6 was added, an earlier step has seen to that.
        let agent_may_have_new_range = survey.range_on_hosts().is_some() && !survey.adds_ipv6();
        let agent_restart = turn.agent_restart(survey, &self.reverse_moves).restart;

        let mut undo = Vec::new();
        for step in turn.steps(survey, &self.reverse_moves, Towards::OldRange)? {
            // The same goes for kube-proxy, which needs no restart if its settings stay.
            if turn.kube_proxy_restart(Towards::OldRange) == Some(&step) {
                undo.push(step.triggered_by(&self.kube_proxy_edits));
                continue;
            }
            let mut triggers = node_changes.to_vec();
            if turn.edits.iter().any(|edit| edit.id == step.id) {
                triggers = vec![step.id.clone()];
            } else if step.id == turn.pod_cidr_removal_id() {
                // Until the Node has its new podCIDR, a rollback needs no API to restore the files.
                triggers = vec![turn.pod_cidr_assignment_id()];
            } else if agent_may_have_new_range && agent_restart.contains(&step) {
                triggers.extend_from_slice(&self.network_edits);
            }
            undo.push(step.for_rollback().triggered_by(&triggers));
        }
        Ok(undo)
    }
}
