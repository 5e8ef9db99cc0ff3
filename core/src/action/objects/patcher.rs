//! The executor of the actions that patch one object, and how a run finds an action's target.

use serde_json::Value;

use crate::action::{
    ApiPath, Context, Decision, Executor, Operation, Query, Right, Settings, State, Target,
};
use crate::error::Result;
use crate::manifest::FieldPath;
use crate::snapshot::{Object, Snapshot};

/// An action that patches one object. The simulation and the real run both use this trait.
pub(super) trait ObjectEdit: Sync {
    /// Makes the edit in `value`, which is the content of `object`.
    fn edit(&self, object: &Object, value: &mut Value) -> Result<()>;
}

pub(super) struct Patcher<'a> {
    edit: &'a dyn ObjectEdit,
    target: &'a Target,
}

impl<'a> Patcher<'a> {
    pub(super) fn new(edit: &'a dyn ObjectEdit, target: &'a Target) -> Self {
        Self { edit, target }
    }

    pub(super) fn rights(target: &Target) -> Vec<Right> {
        Right::to(&["patch"], ApiPath::of(&target.object))
    }

    fn edited(&self, object: &Object) -> Result<Value> {
        let mut value = object.read()?;
        self.edit.edit(object, &mut value)?;
        Ok(value)
    }

    pub(super) fn simulate(&self, snapshot: &mut Snapshot) -> Result<()> {
        if let Some(object) = snapshot.get(&self.target.object) {
            snapshot.put(&self.target.object, &self.edited(object)?);
        }
        Ok(())
    }
}

impl Executor for Patcher<'_> {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        vec![Query::get(&self.target.object)]
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        let Some(object) = target_to_change(self.target, observed, context)? else {
            return Ok(Decision::Done);
        };
        context.refuse_to_repeat()?;
        let patch = Operation::patch(object, &self.edited(object)?)?;
        Ok(Decision::act(vec![patch]))
    }
}

/// Sets one field, or removes it if the new value is `None`.
pub(super) fn set_field(
    object: &Object,
    value: &mut Value,
    field: &FieldPath,
    new_value: Option<Value>,
) -> Result<()> {
    field
        .set(value, new_value)
        .ok_or_else(|| object.unreadable_error(&format!("it has no place for {field}")))
}

/// The observed target, if the running action's guard says that it is still to be changed.
///
/// A plan cannot know the UID of an object that one of its steps creates. So the guard is given the
/// real UID, provided that the journal shows that the step in `created_by` created this object.
pub(super) fn target_to_change<'s>(
    target: &Target,
    observed: &'s Snapshot,
    context: &Context<'_>,
) -> Result<Option<&'s Object>> {
    let object = observed.get(&target.object);
    let mut action = context.action.clone();
    if let (Some(creator_id), Some(creator)) = (&target.created_by, context.target_creator) {
        let creation = context.history.of(creator_id);
        let is_created_by_plan = match (object, &creation.created_uid) {
            // The creating step never created the object, so there is nothing to change.
            (None, None) if target.uid.is_none() => return Ok(None),
            (None, _) => false,
            (Some(object), Some(uid)) => object.uid.as_ref() == Some(uid),
            // The creating step journaled no UID, as when it was interrupted. The object counts as
            // the plan's if that step had started, and the object has the content that it creates.
            (Some(_), None) => creation.started && creator.guard(observed)? == State::Done,
        };
        if is_created_by_plan && let Some(real_target) = action.target_mut() {
            real_target.uid = object.and_then(|object| object.uid.clone());
        }
    }
    if context.is_to_do(action.guard(observed)?)? {
        Ok(object)
    } else {
        Ok(None)
    }
}
