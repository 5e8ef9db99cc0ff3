//! Sets or removes the taint that makes the scheduler prefer other nodes to one that has yet to move.
//! Without it, an evicted pod could land on such a node, and be evicted again.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::patcher::{ObjectEdit, Patcher, set_field};
use crate::action::description::unambiguous_name;
use crate::action::{
    Action, ActionKind, Behavior, Description, Executor, Right, State, StepHistory, Subject, Target,
};
use crate::error::Result;
use crate::manifest::FieldPath;
use crate::snapshot::views::{NODE, Node};
use crate::snapshot::{Object, Snapshot};

const TAINT_KEY: &str = "kuberefit/not-moved";
const TAINT_EFFECT: &str = "PreferNoSchedule";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct SteerPods {
    /// The Node, by its name alone, because the move recreates it.
    pub target: Target,
    /// Whether the Node has the taint afterwards.
    pub away: bool,
}

impl SteerPods {
    pub(crate) fn has_taint(node: &Object) -> Result<bool> {
        if !node.json_may_contain(TAINT_KEY) {
            return Ok(false);
        }
        let taints = node.view::<Node>()?.spec.taints;
        Ok(taints.iter().any(|taint| taint.key == TAINT_KEY))
    }
}

impl ObjectEdit for SteerPods {
    fn edit(&self, object: &Object, value: &mut Value) -> Result<()> {
        let field = FieldPath::of("spec.taints");
        let taints = field.get(value).and_then(Value::as_array);
        let mut taints = taints.cloned().unwrap_or_default();
        taints.retain(|taint| taint["key"] != TAINT_KEY);
        if self.away {
            taints.push(json!({"key": TAINT_KEY, "effect": TAINT_EFFECT}));
        }
        // The API server leaves an empty list out.
        let taints = Some(taints).filter(|taints| !taints.is_empty());
        set_field(object, value, &field, taints.map(Into::into))
    }
}

impl ActionKind for SteerPods {
    fn subject(&self) -> Subject<'_> {
        Subject::Object(self.target.object.clone())
    }

    fn behavior(&self) -> Behavior {
        Behavior {
            is_harmless_if_needless: true,
            may_be_missing_from_stored_plan: true,
            ..Behavior::OBJECT_EDIT
        }
    }

    fn describe(&self) -> Description {
        let name = &self.target.object.name;
        let node = unambiguous_name(&self.target.object);
        let title = if self.away {
            format!("Taint {node} with {TAINT_KEY}:{TAINT_EFFECT}")
        } else {
            format!("Remove the taint {TAINT_KEY} from {node}")
        };
        Description {
            about_node: Some(name.clone()),
            ..Description::new(title)
        }
    }

    fn rights(&self) -> Vec<Right> {
        Patcher::rights(&self.target)
    }

    // A Node that is gone needs no steering. A rollback recreates it later, without the taint.
    fn guard(&self, snapshot: &Snapshot) -> Result<State> {
        Ok(match snapshot.get(&self.target.object) {
            Some(node) if Self::has_taint(node)? != self.away => State::ToDo,
            _ => State::Done,
        })
    }

    fn simulate(&self, _: &str, snapshot: &mut Snapshot) -> Result<()> {
        Patcher::new(self, &self.target).simulate(snapshot)
    }

    fn executor(&self, _: &StepHistory) -> Box<dyn Executor + '_> {
        Box::new(Patcher::new(self, &self.target))
    }

    fn can_run_in_this_version(&self) -> bool {
        self.target.object.is(NODE)
    }

    fn reversed(&self) -> Option<Action> {
        let mut reversed = self.clone();
        reversed.away = !self.away;
        Some(reversed.into())
    }
}
