//! Journals the pods that may have the Services' old IPs, once any new pod would get the new ones.
//! A later step replaces those that the move of the pod range has left.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::action::request::ALL_NAMESPACES;
use crate::action::wait::ConditionKind;
use crate::action::{
    ApiPath, Checkpoint, Context, Decision, Description, Executor, Query, Right, Settings, Subject,
};
use crate::error::Result;
use crate::snapshot::Snapshot;
use crate::snapshot::views::POD;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RecordStalePods {}

impl ConditionKind for RecordStalePods {
    fn subject(&self) -> Subject<'_> {
        Subject::Cluster
    }

    fn describe(&self) -> Description {
        Description::new("Record which pods may have the Services' old IPs")
    }

    fn rights(&self) -> Vec<Right> {
        Right::to(&["list"], ApiPath::all(POD, ALL_NAMESPACES))
    }

    fn executor(&self) -> Box<dyn Executor + '_> {
        Box::new(self)
    }

    fn may_be_missing_from_stored_plan(&self) -> bool {
        true
    }
}

impl Executor for &RecordStalePods {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        vec![Query::list(POD, ALL_NAMESPACES)]
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        if context.checkpoint().is_some() {
            return Ok(Decision::Done);
        }
        let uids = BTreeSet::from_iter(observed.all(POD).filter_map(|pod| pod.uid.clone()));
        Ok(Decision::save_checkpoint(Checkpoint::StalePods(uids)))
    }
}
