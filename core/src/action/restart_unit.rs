//! Restarts a systemd unit exactly once. The unit's start time is journaled first, so that a
//! resumed run can tell from a different start time that the restart has happened.

use serde::{Deserialize, Serialize};

use super::executor::command_text;
use crate::action::{
    ActionKind, Behavior, Checkpoint, Context, Decision, Description, Executor, Operation, Query,
    Right, Settings, Stability, State, StepHistory, Subject,
};
use crate::error::Result;
use crate::snapshot::Snapshot;

const OUTPUT_NAME: &str = "unit";
const START_TIME: &str = "ExecMainStartTimestampMonotonic";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct RestartUnit {
    pub node: String,
    pub unit: String,
    /// Whether systemd first reads the unit files again, because the plan may have edited one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reloads_unit_files: bool,
    /// Whether `systemctl` is told not to wait. It would wait for ever for a unit that has no
    /// timeout and never gets ready, and the host would then take no other command.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub no_block: bool,
}

impl RestartUnit {
    pub(crate) fn new(node: &str, unit: impl Into<String>) -> Self {
        Self {
            node: node.into(),
            unit: unit.into(),
            reloads_unit_files: false,
            no_block: false,
        }
    }

    /// Whether the unit runs, according to an observation of this action's queries.
    pub(crate) fn is_active(&self, observed: &Snapshot) -> Result<bool> {
        Ok(self.property(observed, "ActiveState")? == "active")
    }

    fn property(&self, observed: &Snapshot, name: &str) -> Result<String> {
        let output = command_text(observed, &self.node, OUTPUT_NAME)?;
        let value = output
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
        Ok(value.unwrap_or("unknown").to_owned())
    }
}

impl ActionKind for RestartUnit {
    fn subject(&self) -> Subject<'_> {
        Subject::Host(&self.node)
    }

    fn behavior(&self) -> Behavior {
        Behavior {
            is_harmless_if_needless: true,
            ..Behavior::OBJECT_EDIT
        }
    }

    fn describe(&self) -> Description {
        let unit = &self.unit;
        Description::new(if self.reloads_unit_files {
            format!("Reload systemd's unit files, and restart {unit}")
        } else {
            format!("Restart {unit}")
        })
    }

    fn rights(&self) -> Vec<Right> {
        Vec::new()
    }

    fn guard(&self, _: &Snapshot) -> Result<State> {
        Ok(State::ToDo)
    }

    fn simulate(&self, _: &str, _: &mut Snapshot) -> Result<()> {
        Ok(())
    }

    fn executor(&self, _: &StepHistory) -> Box<dyn Executor + '_> {
        Box::new(Restarter {
            restart: self,
            uptime: Stability::default(),
        })
    }

    // Allow only a plain unit name. systemctl would read a leading dash as an option, and would
    // expand a pattern to many units.
    fn has_valid_fields(&self) -> bool {
        let is_allowed =
            |character: char| character.is_ascii_alphanumeric() || "-_.@:".contains(character);
        !self.unit.starts_with('-') && self.unit.chars().all(is_allowed)
    }
}

struct Restarter<'a> {
    restart: &'a RestartUnit,
    uptime: Stability,
}

impl Executor for Restarter<'_> {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        let RestartUnit { node, unit, .. } = self.restart;
        let properties = format!("--property=ActiveState,{START_TIME}");
        vec![Query::output(
            node,
            OUTPUT_NAME,
            &["systemctl", "show", &properties, unit],
        )]
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        let RestartUnit { node, unit, .. } = self.restart;
        let state = self.restart.property(observed, "ActiveState")?;
        let start_time = self.restart.property(observed, START_TIME)?;
        let has_restarted = match context.checkpoint() {
            Some(Checkpoint::UnitStart(before)) => *before != start_time,
            _ => false,
        };
        if has_restarted && state == "active" {
            // Check that the unit stays up: one with no `Type=` is active as soon as it forks, even
            // if it then exits.
            if self.uptime.is_stable_in_state(&start_time, context.now) {
                return Ok(Decision::Done);
            }
            return Ok(Decision::Poll(format!(
                "{unit} has started on {node}; checking that it stays up"
            )));
        }
        self.uptime.reset();

        let is_in_transition = !["active", "failed", "inactive"].contains(&state.as_str());
        let earlier_restart_is_running = context.checkpoint().is_some() && is_in_transition;
        if context.state.has_changed_something() || earlier_restart_is_running {
            return Ok(Decision::Wait(format!(
                "{unit} is {state} on {node}; if that lasts, read the unit's log there"
            )));
        }

        let mut operations = Vec::new();
        if state == "failed" {
            // systemd refuses to start a unit that has failed too often, until this is run.
            operations.push(Operation::run(node, &["systemctl", "reset-failed", unit]));
        }
        if self.restart.reloads_unit_files {
            operations.push(Operation::run(node, &["systemctl", "daemon-reload"]));
        }
        let mut restart = vec!["systemctl", "restart", unit];
        if self.restart.no_block {
            restart.push("--no-block");
        }
        operations.push(Operation::run(node, &restart));
        Ok(Decision::save_checkpoint_and_act(
            Checkpoint::UnitStart(start_time),
            operations,
        ))
    }
}
