//! Records in the journal which of a node's pods are ready, before its kubelet restarts. Afterwards
//! the run waits only for those, so that a pod which was already broken does not hold it up.
//!
//! This counts as a condition, because it only observes the cluster and changes nothing in it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::action::request::ALL_NAMESPACES;
use crate::action::wait::ConditionKind;
use crate::action::{
    ApiPath, Checkpoint, Context, Decision, Description, Executor, Query, Right, Settings, Subject,
};
use crate::error::Result;
use crate::snapshot::Snapshot;
use crate::snapshot::views::{POD, Pod};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct RecordReadyPods {
    pub node: String,
}

impl ConditionKind for RecordReadyPods {
    fn subject(&self) -> Subject<'_> {
        Subject::Node(&self.node)
    }

    fn describe(&self) -> Description {
        Description::new("Record which of the node's pods are ready")
    }

    fn rights(&self) -> Vec<Right> {
        Right::to(&["list"], ApiPath::all(POD, ALL_NAMESPACES))
    }

    fn executor(&self) -> Box<dyn Executor + '_> {
        Box::new(self)
    }
}

impl Executor for &RecordReadyPods {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        vec![Query::pods_on(&self.node)]
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        if context.checkpoint().is_some() {
            return Ok(Decision::Done);
        }
        let mut uids = BTreeSet::new();
        for object in observed.pods_on(&self.node) {
            if object.view::<Pod>()?.is_ready()
                && let Some(uid) = &object.uid
            {
                uids.insert(uid.clone());
            }
        }
        let checkpoint = Checkpoint::ReadyPods {
            node: self.node.clone(),
            uids,
        };
        Ok(Decision::save_checkpoint(checkpoint))
    }
}
