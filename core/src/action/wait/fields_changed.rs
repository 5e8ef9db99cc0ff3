//! Waits until something else has changed some fields of an object, as when Helm applies new
//! values, or a kubelet restarts a static pod from its edited manifest.
//!
//! The object's `observedGeneration`, if it has one, must also have caught up. A Pod or a
//! ServiceCIDR must also be ready.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::action::description::diff_of_fields;
use crate::action::wait::{Condition, ConditionKind};
use crate::action::{Context, Decision, Description, Executor, Query, Right, Settings, Subject};
use crate::error::Result;
use crate::field_edits::FieldEdits;
use crate::snapshot::views::is_ready;
use crate::snapshot::views::{POD, SERVICE_CIDR, WithConditions};
use crate::snapshot::{ObjectRef, Snapshot};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct FieldsChanged {
    pub object: ObjectRef,
    pub edits: FieldEdits,
}

impl ConditionKind for FieldsChanged {
    fn subject(&self) -> Subject<'_> {
        Subject::Object(self.object.clone())
    }

    fn describe(&self) -> Description {
        let object = &self.object;
        if self.edits.is_empty() {
            return Description::new(format!("Wait until {object} is ready"));
        }
        let title = if object.is(POD) {
            format!(
                "Wait for the static pod {} to restart with these values",
                object.full_name()
            )
        } else {
            format!("Wait until {object} has these values")
        };
        Description::new(title).with_diff(diff_of_fields(&self.edits))
    }

    // The engine adds the right to `get` the subject, and the wait reads nothing else.
    fn rights(&self) -> Vec<Right> {
        Vec::new()
    }

    fn executor(&self) -> Box<dyn Executor + '_> {
        Box::new(self)
    }

    fn simulate(&self, snapshot: &mut Snapshot) -> Result<()> {
        // A static pod is replaced by a new object, and its manifest already shows the change.
        if self.object.is(POD) {
            return Ok(());
        }
        let Some(object) = snapshot.get(&self.object) else {
            return Ok(());
        };
        let mut value: Value = object.read()?;
        self.edits
            .apply(&mut value)
            .map_err(|error| object.add_name_to_error(&error))?;
        let generation = value["metadata"]["generation"].clone();
        if let Some(observed_generation) = value.pointer_mut("/status/observedGeneration") {
            *observed_generation = generation;
        }
        snapshot.put(&self.object, &value);
        Ok(())
    }

    fn reversed(&self) -> Option<Condition> {
        Some(
            Self {
                object: self.object.clone(),
                edits: self.edits.reversed(),
            }
            .into(),
        )
    }
}

impl Executor for &FieldsChanged {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        vec![Query::get(&self.object)]
    }

    fn decide(&mut self, observed: &Snapshot, _: &Context<'_>) -> Result<Decision> {
        let id = &self.object;
        // The object may be gone for a while, if its owner installs it again.
        let Some(object) = observed.get(id) else {
            return Ok(Decision::Wait(format!("{id} does not exist yet")));
        };
        let value: Value = object.read()?;
        let mut edits = self.edits.fields.iter();
        let pending = edits.find(|edit| !edit.is_reflected_in(edit.field.get(&value)));
        if let Some(edit) = pending {
            return Ok(Decision::Wait(format!(
                "{} of {id} does not have its new value yet",
                edit.field
            )));
        }
        let must_be_ready = id.is(POD) || id.is(SERVICE_CIDR);
        if must_be_ready && !is_ready(&object.read::<WithConditions>()?.status.conditions) {
            return Ok(Decision::Wait(format!("{id} is not ready")));
        }
        if let Some(generation) = value["metadata"]["generation"].as_i64()
            && let Some(observed_generation) = value["status"]["observedGeneration"].as_i64()
            && observed_generation < generation
        {
            return Ok(Decision::Wait(format!(
                "the controller has not observed the change to {id} yet"
            )));
        }
        Ok(Decision::Done)
    }
}
