//! Checks before a run that probe pods can start, and reach each other on the same node. A missing
//! image or a default-deny NetworkPolicy would otherwise stop the run halfway.
//!
//! Traffic between nodes is not tested, because the plan may be meant to repair just that. No plan
//! stores this condition.

use std::collections::BTreeSet;

use super::prober::Prober;
use crate::action::wait::{ConditionKind, Wait};
use crate::action::{Action, Description, Executor, ProbeNodes, Right, Subject};

const TIMEOUT_MINUTES: u64 = 5;

#[derive(Debug, Clone, PartialEq, serde::Serialize)]
pub(crate) struct ProbesStart {
    /// `None` stands for all nodes.
    nodes: Option<Vec<String>>,
}

/// The check to run before a plan with these actions. It starts a probe pod on each node that the
/// actions will probe. It is `None` if they probe no node.
pub(crate) fn probe_preflight<'a>(actions: impl Iterator<Item = &'a Action>) -> Option<Action> {
    let check = |nodes| Some(Wait::new(ProbesStart { nodes }, TIMEOUT_MINUTES).into());
    let mut nodes = BTreeSet::new();
    for action in actions {
        match action.probe_nodes() {
            Some(ProbeNodes::All) => return check(None),
            Some(ProbeNodes::Named(names)) => nodes.extend(names.iter().cloned()),
            None => {}
        }
    }
    if nodes.is_empty() {
        return None;
    }
    check(Some(nodes.into_iter().collect()))
}

impl ConditionKind for ProbesStart {
    fn subject(&self) -> Subject<'_> {
        Subject::Cluster
    }

    fn describe(&self) -> Description {
        Description::new("Check that probe pods can start on each node, and reach each other there")
    }

    fn rights(&self) -> Vec<Right> {
        Prober::rights()
    }

    fn executor(&self) -> Box<dyn Executor + '_> {
        let nodes = self
            .nodes
            .as_deref()
            .map_or(ProbeNodes::All, ProbeNodes::Named);
        Box::new(Prober::new(nodes, None))
    }
}
