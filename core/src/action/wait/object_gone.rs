//! Waits until a controller has deleted an object, as Calico's operator deletes a pool.

use serde::{Deserialize, Serialize};

use crate::action::description::unambiguous_name;
use crate::action::wait::ConditionKind;
use crate::action::{Context, Decision, Description, Executor, Query, Right, Settings, Subject};
use crate::error::Result;
use crate::snapshot::{ObjectRef, Snapshot};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ObjectGone {
    pub object: ObjectRef,
}

impl ConditionKind for ObjectGone {
    fn subject(&self) -> Subject<'_> {
        Subject::Object(self.object.clone())
    }

    fn describe(&self) -> Description {
        let object = unambiguous_name(&self.object);
        Description::new(format!("Wait until {object} has been deleted"))
    }

    // The engine adds the right to `get` the subject, and the wait reads nothing else.
    fn rights(&self) -> Vec<Right> {
        Vec::new()
    }

    fn executor(&self) -> Box<dyn Executor + '_> {
        Box::new(self)
    }

    fn simulate(&self, snapshot: &mut Snapshot) -> Result<()> {
        snapshot.remove(&self.object);
        Ok(())
    }
}

impl Executor for &ObjectGone {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        vec![Query::get(&self.object)]
    }

    fn decide(&mut self, observed: &Snapshot, _: &Context<'_>) -> Result<Decision> {
        Ok(match observed.get(&self.object) {
            Some(object) => Decision::Wait(format!("{} still exists", object.id)),
            None => Decision::Done,
        })
    }
}
