//! Deletes each object of a kind that belongs to an old range, such as Calico's IPAM blocks.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{is_being_deleted, wait_for_deletion};
use crate::action::request::{ALL_NAMESPACES, NO_NAMESPACE};
use crate::action::{
    ActionKind, ApiPath, Behavior, Context, Decision, Description, Executor, Filter, Operation,
    Query, Right, Settings, State, StepHistory, Subject,
};
use crate::cidr;
use crate::error::Result;
use crate::manifest::FieldPath;
use crate::ranges::RangeMove;
use crate::snapshot::{Object, ObjectRef, Snapshot};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct DeleteInRange {
    pub api_version: String,
    pub kind: String,
    /// The field that holds an object's range, or a mapping whose keys are its ranges.
    pub field: FieldPath,
    pub ranges: RangeMove,
}

impl DeleteInRange {
    fn collection(&self) -> ApiPath {
        let no_name = "";
        let id = ObjectRef::new(&self.api_version, &self.kind, ALL_NAMESPACES, no_name);
        ApiPath::collection_of(&id)
    }

    fn objects_to_delete<'s>(&self, snapshot: &'s Snapshot) -> Result<Vec<&'s Object>> {
        let is_old = |text: &String| {
            cidr::parse_with_host_bits(text).is_ok_and(|range| self.ranges.must_move(range))
        };
        let mut objects = Vec::new();
        for object in snapshot.every_object() {
            if object.id.kind != self.kind || object.id.api_version != self.api_version {
                continue;
            }
            let is_in_old_range = match self.field.get(&object.read()?) {
                Some(Value::String(range)) => is_old(range),
                Some(Value::Object(by_range)) => {
                    !by_range.is_empty() && by_range.keys().all(is_old)
                }
                _ => false,
            };
            if is_in_old_range {
                objects.push(object);
            }
        }
        Ok(objects)
    }
}

impl ActionKind for DeleteInRange {
    fn subject(&self) -> Subject<'_> {
        Subject::Cluster
    }

    fn behavior(&self) -> Behavior {
        Behavior {
            can_stop_midway: true,
            ..Behavior::OBJECT_EDIT
        }
    }

    fn describe(&self) -> Description {
        let Self {
            api_version,
            kind,
            field,
            ranges,
        } = self;
        let old = ranges.old_ranges_in_words();
        Description::new(format!(
            "Delete each {kind} ({api_version}) whose {field} is in {old}"
        ))
    }

    fn rights(&self) -> Vec<Right> {
        Right::to(&["list", "delete"], self.collection())
    }

    fn guard(&self, snapshot: &Snapshot) -> Result<State> {
        Ok(State::done_if(self.objects_to_delete(snapshot)?.is_empty()))
    }

    fn simulate(&self, _: &str, snapshot: &mut Snapshot) -> Result<()> {
        for object in self.objects_to_delete(&snapshot.clone())? {
            snapshot.remove(&object.id);
        }
        Ok(())
    }

    fn executor(&self, _: &StepHistory) -> Box<dyn Executor + '_> {
        Box::new(self)
    }

    fn has_valid_fields(&self) -> bool {
        // Only the API version and the kind are checked here, so the name is a placeholder.
        ObjectRef::new(&self.api_version, &self.kind, NO_NAMESPACE, "any").is_valid()
    }
}

impl Executor for &DeleteInRange {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        vec![Query::List(self.collection(), Filter::default())]
    }

    fn decide(&mut self, observed: &Snapshot, _: &Context<'_>) -> Result<Decision> {
        let objects = self.objects_to_delete(observed)?;
        let Some(first) = objects.first() else {
            return Ok(Decision::Done);
        };
        let untouched = objects.iter().filter(|object| !is_being_deleted(object));
        let deletions: Vec<Operation> = untouched.map(|object| Operation::delete(object)).collect();
        if deletions.is_empty() {
            return Ok(wait_for_deletion(first));
        }
        Ok(Decision::act(deletions))
    }
}
