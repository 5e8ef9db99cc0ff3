//! Waits until a controller reports an object's latest generation as Ready, as Flux does when it has
//! upgraded a HelmRelease.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::action::wait::ConditionKind;
use crate::action::{Context, Decision, Description, Executor, Query, Right, Settings, Subject};
use crate::error::Result;
use crate::snapshot::views::{WithConditions, is_ready};
use crate::snapshot::{ObjectRef, Snapshot};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ObjectReady {
    pub object: ObjectRef,
}

impl ConditionKind for ObjectReady {
    fn subject(&self) -> Subject<'_> {
        Subject::Object(self.object.clone())
    }

    fn describe(&self) -> Description {
        Description::new(format!("Wait until {} is Ready", self.object))
    }

    // The engine adds the right to `get` the subject, and the wait reads nothing else.
    fn rights(&self) -> Vec<Right> {
        Vec::new()
    }

    fn executor(&self) -> Box<dyn Executor + '_> {
        Box::new(self)
    }
}

impl Executor for &ObjectReady {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        vec![Query::get(&self.object)]
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        let object = context.require(&self.object, observed)?;
        let value: Value = object.read()?;
        let is_current = value["status"]["observedGeneration"] == value["metadata"]["generation"];
        let conditions = object.read::<WithConditions>()?.status.conditions;
        Ok(if is_current && is_ready(&conditions) {
            Decision::Done
        } else {
            Decision::Wait(format!("{} is not Ready", self.object))
        })
    }
}
