//! Waits until an object's annotation is gone, or no longer has the given value.
//!
//! A rollback uses this after it has restored a Helm chart's values. The release must remove the
//! plan's value before a value that was set by hand can be restored.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::action::wait::ConditionKind;
use crate::action::{Context, Decision, Description, Executor, Query, Right, Settings, Subject};
use crate::error::Result;
use crate::snapshot::{ObjectRef, Snapshot};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct AnnotationDropped {
    pub object: ObjectRef,
    pub annotation: String,
    pub value: String,
}

impl ConditionKind for AnnotationDropped {
    fn subject(&self) -> Subject<'_> {
        Subject::Object(self.object.clone())
    }

    fn describe(&self) -> Description {
        let Self {
            object, annotation, ..
        } = self;
        Description::new(format!(
            "Wait until {object} no longer has the plan's value for {annotation}"
        ))
    }

    // The engine adds the right to `get` the subject, and the wait reads nothing else.
    fn rights(&self) -> Vec<Right> {
        Vec::new()
    }

    fn executor(&self) -> Box<dyn Executor + '_> {
        Box::new(self)
    }
}

impl Executor for &AnnotationDropped {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        vec![Query::get(&self.object)]
    }

    fn decide(&mut self, observed: &Snapshot, _: &Context<'_>) -> Result<Decision> {
        let id = &self.object;
        if let Some(object) = observed.get(id) {
            let value: Value = object.read()?;
            if value["metadata"]["annotations"][&self.annotation] != self.value {
                return Ok(Decision::Done);
            }
        }
        Ok(Decision::Wait(format!(
            "the owner of {id} has not applied it again yet"
        )))
    }
}
