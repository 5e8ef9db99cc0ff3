//! Restarts a systemd unit once, which its start time shows.

use std::time::Duration;

use super::attempt::Verdict;
use super::journal::Witness;
use super::request::{Operation, Query, words};
use super::steady::Steady;
use crate::plan::Step;
use crate::snapshot::{Snapshot, node_output};
use crate::text;

const UNIT: &str = "unit";
const UNIT_START: &str = "ExecMainStartTimestampMonotonic";

pub(super) fn query(node: &str, unit: &str) -> Query {
    Query::output(
        node,
        UNIT,
        &[
            "systemctl",
            "show",
            &format!("--property=ActiveState,{UNIT_START}"),
            unit,
        ],
    )
}

/// A unit with no `Type=` is active from its fork, even if it then exits. So it must be seen to keep its start time.
pub(super) fn restart(
    (node, unit): (&str, &str),
    seen: &Snapshot,
    witness: Option<&Witness>,
    acted: bool,
    (steady, now): (&mut Steady, Duration),
) -> Verdict {
    let (state, start) = (
        unit_property(seen, node, "ActiveState"),
        unit_property(seen, node, UNIT_START),
    );
    let has_started = matches!(witness, Some(Witness::UnitStart(before)) if *before != start);
    let is_down = ["failed", "inactive"].contains(&&*state);
    if has_started && state == "active" {
        if steady.has_lasted(&start, now) {
            return Verdict::Done(None);
        }
        return Verdict::Wait(format!("{unit} has started on {node}, and must stay up"));
    }
    steady.reset();
    if acted || (witness.is_some() && !is_down && state != "active") {
        return Verdict::Wait(format!(
            "{unit} is {state} on {node}; its log there may say why"
        ));
    }
    // systemd refuses to start a unit that has failed too often, until that is forgotten.
    let verbs = (state == "failed")
        .then_some("reset-failed")
        .into_iter()
        .chain(["restart"]);
    let run = |verb| Operation::Run {
        node: node.into(),
        command: words(&["systemctl", verb, unit]),
        input: String::new(),
    };
    Verdict::Act(verbs.map(run).collect(), Some(Witness::UnitStart(start)))
}

fn unit_property(seen: &Snapshot, node: &str, name: &str) -> String {
    let shown = String::from_utf8_lossy(seen.file(&node_output(node, UNIT)).unwrap_or_default());
    text::lines(&shown)
        .find_map(|line| line.text.strip_prefix(name)?.strip_prefix('='))
        .unwrap_or("unknown")
        .to_owned()
}

pub(super) fn runs(step: &Step, seen: &Snapshot) -> bool {
    step.action
        .node()
        .is_some_and(|node| unit_property(seen, node, "ActiveState") == "active")
}
