//! Adds taints to nodes and removes them, one list entry at a time.
//!
//! Controllers keep taints of their own in the same list, so no step guards or replaces all of it.

mod preview;

use std::collections::BTreeSet;

use serde_json::{Map, json};

use crate::error::{Error, Result};
use crate::intent::EditTaints;
use crate::labels::LabelSelector;
use crate::manifest::FieldPath;
use crate::plan::{Action, Code, Draft, Effect, Finding, Step, Target};
use crate::snapshot::views::{NAMESPACE, NODE, Node};
use crate::snapshot::{Need, Object, Snapshot};
use crate::taint::{self, Edit, NO_EXECUTE, Taint};
use crate::text::{self, counted, short_list};

/// One taint of one node.
struct Change<'s> {
    node: &'s Object,
    position: usize,
    before: Option<Taint>,
    after: Option<Taint>,
}

fn edits(intent: &EditTaints) -> Result<Vec<Edit>> {
    intent
        .taints
        .iter()
        .map(|typed| Edit::parse(typed))
        .collect()
}

pub(super) fn needs(snapshot: &Snapshot, intent: &EditTaints) -> Result<Vec<Need>> {
    let added: Vec<Taint> = edits(intent)?
        .into_iter()
        .filter(|edit| !edit.removes)
        .map(|edit| edit.taint)
        .collect();
    let kinds = [NODE, NAMESPACE]
        .into_iter()
        .chain(preview::kinds(snapshot, &added)?);
    Ok(kinds
        .filter(|kind| !snapshot.knows(*kind))
        .map(Need::objects)
        .collect())
}

pub(super) fn plan(snapshot: &Snapshot, intent: &EditTaints, draft: &mut Draft) -> Result<()> {
    let chosen = intent.selector.as_ref().map_or_else(
        || short_list(&intent.nodes),
        |labels| format!("the nodes with {labels}"),
    );
    draft.summary().title = format!("Edit the taints of {chosen}");
    let nodes = choose(snapshot, intent, draft)?;
    if draft.is_blocked() {
        return Ok(());
    }
    draft.summary().subject = format!(
        "{} of {}.",
        counted(nodes.len(), "node"),
        snapshot.all(NODE).count()
    );
    let edits = edits(intent)?;
    let mut changes = Vec::new();
    for node in nodes {
        changes.extend(changes_of(node, &edits)?);
    }

    let mut undo = Vec::new();
    // Adding comes first, so that a node whose taint is exchanged is never open to every pod.
    for (title, adds) in [("Add taints", true), ("Remove taints", false)] {
        draft.phase(title, None);
        for change in changes
            .iter()
            .filter(|change| change.after.is_some() == adds)
        {
            undo.push(draft.edit(change.step())?);
        }
    }
    draft.add_rollback(undo.into_iter().rev());
    preview::write(snapshot, &changes, draft)
}

fn choose<'s>(
    snapshot: &'s Snapshot,
    intent: &EditTaints,
    draft: &mut Draft,
) -> Result<Vec<&'s Object>> {
    if !snapshot.knows(NODE) {
        let remedy = "Run this in the snapshot folder, and plan again.";
        let missing = Finding::new(
            Code::InputMissing,
            "There is no plan without the Nodes.",
            remedy,
        );
        draft.raise([missing.with_commands_for([&Need::objects(NODE)])]);
        return Ok(Vec::new());
    }
    let selector = intent
        .selector
        .as_deref()
        .map(LabelSelector::parse)
        .transpose();
    let selector = selector.map_err(|flaw| Error::new("intent-invalid", flaw))?;
    let mut unmatched: BTreeSet<&str> = intent.nodes.iter().map(String::as_str).collect();
    let mut nodes = Vec::new();
    for object in snapshot.all(NODE) {
        let is_chosen = match &selector {
            Some(selector) => selector.selects(&object.view::<Node>()?.metadata.labels),
            None => unmatched.remove(object.id.name.as_str()),
        };
        nodes.extend(is_chosen.then_some(object));
    }
    let names = || snapshot.all(NODE).map(|object| object.id.name.as_str());
    let (message, meant) = match (unmatched.first(), &intent.selector) {
        (Some(typed), _) => (
            format!("No Node is called {}.", short_list(&unmatched)),
            text::near_miss(typed, names()),
        ),
        (_, Some(labels)) if nodes.is_empty() => {
            (format!("No Node has the labels {labels}."), None)
        }
        _ => return Ok(nodes),
    };
    let remedy = meant.map_or_else(
        || format!("The Nodes are {}.", short_list(names())),
        |name| format!("Did you mean {name}?"),
    );
    draft.raise([Finding::new(Code::NoSuchNode, message, remedy)]);
    Ok(nodes)
}

fn changes_of<'s>(node: &'s Object, edits: &[Edit]) -> Result<Vec<Change<'s>>> {
    let changes = taint::changes(&node.view::<Node>()?.spec.taints, edits).into_iter();
    Ok(changes
        .map(
            |taint::Change {
                 position,
                 before,
                 after,
             }| Change {
                node,
                position,
                before,
                after,
            },
        )
        .collect())
}

impl Change<'_> {
    fn taint(&self) -> &Taint {
        self.after
            .as_ref()
            .or(self.before.as_ref())
            .expect("a change has a side")
    }

    fn evicts(&self) -> bool {
        self.after
            .as_ref()
            .is_some_and(|taint| taint.effect == NO_EXECUTE)
    }

    fn step(&self) -> Step {
        let Taint { key, effect, .. } = self.taint();
        let (verb, why) = match (&self.after, effect.as_str()) {
            (None, _) => ("untaint", "It no longer keeps pods away."),
            (_, NO_EXECUTE) => (
                "taint",
                "Pods that do not tolerate it are evicted, and no more are placed here.",
            ),
            (_, "NoSchedule") => ("taint", "Running pods stay. New ones must tolerate it."),
            _ => (
                "taint",
                "The scheduler prefers other nodes for pods that do not tolerate it.",
            ),
        };
        let action = Action::SetEntry {
            target: Target::of(self.node),
            field: FieldPath::of("spec.taints"),
            key: Map::from_iter([("key".into(), json!(key)), ("effect".into(), json!(effect))]),
            position: self.position,
            before: self.before.as_ref().map(|taint| json!(taint)),
            after: self.after.as_ref().map(|taint| json!(taint)),
        };
        let evictions = Effect::NotShown {
            what: "Pods that do not tolerate a new NoExecute taint are evicted.".into(),
        };
        Step::new(
            &format!("{verb}-{key}:{effect}@{}", self.node.id.name),
            why,
            action,
        )
        .with_effects(self.evicts().then_some(evictions))
    }
}
