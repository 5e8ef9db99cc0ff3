//! Sets the ACCEPT rules that a node's FORWARD chain has for one range.

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::action::{
    Action, ActionKind, Behavior, Context, Decision, Description, DiffLine, Executor, Operation,
    Query, Right, Settings, State, StepHistory, Subject,
};
use crate::error::Result;
use crate::hostfile::firewall;
use crate::hostfile::firewall::{Accept, Backend, Direction, Dump};
use crate::snapshot::Snapshot;

/// Adds or removes FORWARD rules until those that accept `range` and have `comment` are exactly
/// `after`. Other rules are left alone.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct SetForwardRules {
    pub node: String,
    pub backend: Backend,
    pub range: IpNet,
    pub comment: String,
    pub before: Vec<Accept>,
    pub after: Vec<Accept>,
}

impl SetForwardRules {
    /// The text of each rule that is in `rules` and not in `others`.
    fn rules_only_in(&self, rules: &[Accept], others: &[Accept]) -> Vec<String> {
        let surplus = firewall::surplus(rules, others);
        surplus
            .iter()
            .map(|rule| rule.direction.rule(self.range, &self.comment))
            .collect()
    }
}

impl ActionKind for SetForwardRules {
    fn subject(&self) -> Subject<'_> {
        Subject::Host(&self.node)
    }

    fn behavior(&self) -> Behavior {
        Behavior::HOST_EDIT
    }

    fn describe(&self) -> Description {
        let Self {
            range,
            comment,
            backend,
            ..
        } = self;
        // Show the final counts as well as the diff. The guard does not require the chain to match
        // `before`, so the diff alone could hide a rule that the step adds or removes.
        let [from, to] = Direction::BOTH.map(|direction| {
            self.after
                .iter()
                .filter(|rule| rule.direction == direction)
                .count()
        });
        let outcome =
            format!("ACCEPT rules afterwards: {from} from and {to} to {range}, marked {comment:?}");
        let removed = self.rules_only_in(&self.before, &self.after);
        let added = self.rules_only_in(&self.after, &self.before);
        Description::new(format!("Change the FORWARD chain of {backend}"))
            .with_diff([DiffLine::context(outcome)])
            .with_diff(removed.iter().map(DiffLine::removed))
            .with_diff(added.iter().map(DiffLine::added))
    }

    fn rights(&self) -> Vec<Right> {
        Vec::new()
    }

    // Unexpected existing rules are never a conflict. Rules of one direction are interchangeable,
    // so the step can reach `after` from any number of them.
    fn guard(&self, snapshot: &Snapshot) -> Result<State> {
        let Some((path, text)) = snapshot.firewall(&self.node, self.backend)? else {
            return Ok(State::conflict(
                format!("a dump of {}", self.backend),
                "none",
            ));
        };
        let dump = Dump::parse(&text).map_err(|error| error.in_file(path))?;
        let found = dump.accept_rules_for(self.range, &self.comment);
        let missing = firewall::surplus(&self.after, &found);
        Ok(State::done_if(
            missing.is_empty() && found.len() == self.after.len(),
        ))
    }

    fn simulate(&self, _: &str, snapshot: &mut Snapshot) -> Result<()> {
        edit_firewall_dump(snapshot, &self.node, self.backend, self.range, |dump| {
            dump.with_accept_rules(self.range, &self.comment, &self.after)
        })
    }

    fn executor(&self, _: &StepHistory) -> Box<dyn Executor + '_> {
        Box::new(self)
    }

    // A line break in the comment would start another rule.
    fn has_valid_fields(&self) -> bool {
        !self.comment.contains(char::is_control)
    }

    fn reversed(&self) -> Option<Action> {
        let mut reversed = self.clone();
        std::mem::swap(&mut reversed.before, &mut reversed.after);
        Some(reversed.into())
    }
}

impl Executor for &SetForwardRules {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        let save = format!("{}-save", self.backend);
        vec![Query::output(&self.node, &save, &[&save])]
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        if !context.is_to_do(self.guard(observed)?)? {
            return Ok(Decision::Done);
        }
        context.refuse_to_repeat()?;
        let (_, text) = observed
            .firewall(&self.node, self.backend)?
            .unwrap_or_default();
        let script = Dump::parse(&text)?.restore_script(self.range, &self.comment, &self.after)?;
        let restore = format!("{}-restore", self.backend);
        let command = [restore.as_str(), "--wait", "--noflush"];
        Ok(Decision::act(vec![Operation::run_with_input(
            &self.node, &command, script,
        )]))
    }
}

/// Replaces the dump that a snapshot has of a node's firewall, if it has one.
pub(super) fn edit_firewall_dump(
    snapshot: &mut Snapshot,
    node: &str,
    backend: Backend,
    family: IpNet,
    edit: impl FnOnce(&Dump<'_>) -> String,
) -> Result<()> {
    let Some((path, text)) = snapshot.firewall_of_family(node, backend, family)? else {
        return Ok(());
    };
    let dump = Dump::parse(&text).map_err(|error| error.in_file(&path))?;
    let edited = edit(&dump);
    if edited != text {
        snapshot.set_file(path, edited);
    }
    Ok(())
}
