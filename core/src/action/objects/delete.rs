//! Deletes an object, and waits until it is gone.

use serde::{Deserialize, Serialize};

use super::patcher::target_to_change;
use super::{is_being_deleted, service_cidr_users, wait_for_deletion};
use crate::action::description::unambiguous_name;
use crate::action::{
    ActionKind, ApiPath, Behavior, Context, Decision, Description, Executor, Operation, Query,
    Right, Settings, State, StepHistory, Subject, Target,
};
use crate::error::Result;
use crate::snapshot::Snapshot;
use crate::snapshot::views::NODE;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Delete {
    pub target: Target,
}

impl Delete {
    /// Whether another step was to create the target, and that step never started. An existing
    /// object of that name then belongs to someone else.
    fn was_never_created(&self, context: &Context<'_>) -> bool {
        let Some(creator_id) = &self.target.created_by else {
            return false;
        };
        self.target.uid.is_none() && !context.history.of(creator_id).started
    }
}

impl ActionKind for Delete {
    fn subject(&self) -> Subject<'_> {
        Subject::Object(self.target.object.clone())
    }

    fn leaves_node_cordoned(&self) -> Option<bool> {
        self.target.object.is(NODE).then_some(false)
    }

    fn behavior(&self) -> Behavior {
        Behavior::SLOW_CHANGE
    }

    fn describe(&self) -> Description {
        Description::new(format!("Delete {}", unambiguous_name(&self.target.object)))
    }

    fn rights(&self) -> Vec<Right> {
        let mut rights = Right::to(&["delete"], ApiPath::of(&self.target.object));
        rights.extend(service_cidr_users::rights(&self.target.object));
        rights
    }

    fn guard(&self, snapshot: &Snapshot) -> Result<State> {
        self.target.guard_deletion(snapshot, |_| Ok(State::ToDo))
    }

    fn simulate(&self, _: &str, snapshot: &mut Snapshot) -> Result<()> {
        snapshot.remove(&self.target.object);
        Ok(())
    }

    fn executor(&self, _: &StepHistory) -> Box<dyn Executor + '_> {
        Box::new(self)
    }

    fn target(&self) -> Option<&Target> {
        Some(&self.target)
    }

    fn target_mut(&mut self) -> Option<&mut Target> {
        Some(&mut self.target)
    }
}

impl Executor for &Delete {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        let mut queries = vec![Query::get(&self.target.object)];
        queries.extend(service_cidr_users::queries(&self.target.object));
        queries
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        if self.was_never_created(context) {
            return Ok(Decision::Done);
        }
        let Some(object) = target_to_change(&self.target, observed, context)? else {
            return Ok(Decision::Done);
        };
        service_cidr_users::refuse_if_in_use(object, observed)?;
        if is_being_deleted(object) {
            return Ok(wait_for_deletion(object));
        }
        Ok(Decision::act(vec![Operation::delete(object)]))
    }
}
