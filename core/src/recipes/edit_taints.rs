//! Adds taints to nodes and removes them, one list entry at a time.
//!
//! Controllers keep taints of their own in the same list, so no step guards or replaces all of it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, json};

use crate::error::{Error, Result};
use crate::intent::EditTaints;
use crate::labels::LabelSelector;
use crate::manifest::FieldPath;
use crate::plan::{Action, Code, Draft, Effect, Finding, Place, Step, Target};
use crate::snapshot::views::{NAMESPACE, NODE, Node, POD, Pod};
use crate::snapshot::{Need, Object, Snapshot};
use crate::taint::{self, Edit, NO_EXECUTE, Taint};
use crate::text::{self, counted, some_of};

/// The node controller adds and removes these as the node's conditions and cordon change.
const MANAGED: [&str; 7] = [
    "not-ready",
    "unreachable",
    "unschedulable",
    "memory-pressure",
    "disk-pressure",
    "pid-pressure",
    "network-unavailable",
];

/// One taint of one node.
struct Change<'s> {
    node: &'s Object,
    position: usize,
    before: Option<Taint>,
    after: Option<Taint>,
}

fn edits(intent: &EditTaints) -> Result<Vec<Edit>> {
    intent.taints.iter().map(|typed| Edit::parse(typed)).collect()
}

pub(super) fn needs(snapshot: &Snapshot, intent: &EditTaints) -> Result<Vec<Need>> {
    let evicts = edits(intent)?.iter().any(|edit| !edit.removes && edit.taint.effect == NO_EXECUTE);
    let kinds = [NODE, NAMESPACE].into_iter().chain(evicts.then_some(POD));
    Ok(kinds.filter(|kind| !snapshot.knows(*kind)).map(Need::objects).collect())
}

pub(super) fn plan(snapshot: &Snapshot, intent: &EditTaints, draft: &mut Draft) -> Result<()> {
    let chosen =
        intent.selector.as_ref().map_or_else(|| some_of(&intent.nodes), |labels| format!("the nodes with {labels}"));
    draft.summary().title = format!("Edit the taints of {chosen}");
    let nodes = choose(snapshot, intent, draft)?;
    if draft.is_blocked() {
        return Ok(());
    }
    draft.summary().subject = format!("{} of {}.", counted(nodes.len(), "node"), snapshot.all(NODE).count());
    let edits = edits(intent)?;
    let mut changes = Vec::new();
    for node in nodes {
        changes.extend(changes_of(node, &edits)?);
    }

    let mut undo = Vec::new();
    // Adding comes first, so that a node whose taint is exchanged is never open to every pod.
    for (title, adds) in [("Add taints", true), ("Remove taints", false)] {
        draft.phase(title, None);
        for change in changes.iter().filter(|change| change.after.is_some() == adds) {
            undo.push(draft.edit(change.step())?);
        }
    }
    draft.roll_back(undo.into_iter().rev());
    review(snapshot, &changes, draft)
}

fn choose<'s>(snapshot: &'s Snapshot, intent: &EditTaints, draft: &mut Draft) -> Result<Vec<&'s Object>> {
    if !snapshot.knows(NODE) {
        let remedy = "Run this in the snapshot folder, and plan again.";
        let missing = Finding::new(Code::InputMissing, "There is no plan without the Nodes.", remedy);
        draft.raise([missing.collecting([&Need::objects(NODE)])]);
        return Ok(Vec::new());
    }
    let selector = intent.selector.as_deref().map(LabelSelector::parse).transpose();
    let selector = selector.map_err(|flaw| Error::new("intent-invalid", flaw))?;
    let mut unmatched: BTreeSet<&str> = intent.nodes.iter().map(String::as_str).collect();
    let mut nodes = Vec::new();
    for object in snapshot.all(NODE) {
        let is_chosen = match &selector {
            Some(selector) => selector.selects(&object.read::<Node>()?.metadata.labels),
            None => unmatched.remove(object.id.name.as_str()),
        };
        nodes.extend(is_chosen.then_some(object));
    }
    let names = || snapshot.all(NODE).map(|object| object.id.name.as_str());
    let (message, meant) = match (unmatched.first(), &intent.selector) {
        (Some(typed), _) => (format!("No Node is called {}.", some_of(&unmatched)), text::near_miss(typed, names())),
        (_, Some(labels)) if nodes.is_empty() => (format!("No Node has the labels {labels}."), None),
        _ => return Ok(nodes),
    };
    let remedy =
        meant.map_or_else(|| format!("The Nodes are {}.", some_of(names())), |name| format!("Did you mean {name}?"));
    draft.raise([Finding::new(Code::NoSuchNode, message, remedy)]);
    Ok(nodes)
}

fn changes_of<'s>(node: &'s Object, edits: &[Edit]) -> Result<Vec<Change<'s>>> {
    let changes = taint::changes(&node.read::<Node>()?.spec.taints, edits).into_iter();
    Ok(changes.map(|taint::Change { position, before, after }| Change { node, position, before, after }).collect())
}

impl Change<'_> {
    fn taint(&self) -> &Taint {
        self.after.as_ref().or(self.before.as_ref()).expect("a change has a side")
    }

    fn evicts(&self) -> bool {
        self.after.as_ref().is_some_and(|taint| taint.effect == NO_EXECUTE)
    }

    fn step(&self) -> Step {
        let Taint { key, effect, .. } = self.taint();
        let (verb, why) = match (&self.after, effect.as_str()) {
            (None, _) => ("untaint", "It no longer keeps pods away."),
            (_, NO_EXECUTE) => ("taint", "Pods that do not tolerate it are evicted, and no more are placed here."),
            (_, "NoSchedule") => ("taint", "Running pods stay. New ones must tolerate it."),
            _ => ("taint", "The scheduler prefers other nodes for pods that do not tolerate it."),
        };
        let action = Action::SetEntry {
            target: Target::of(self.node),
            field: FieldPath::of("spec.taints"),
            key: Map::from_iter([("key".into(), json!(key)), ("effect".into(), json!(effect))]),
            position: self.position,
            before: self.before.as_ref().map(|taint| json!(taint)),
            after: self.after.as_ref().map(|taint| json!(taint)),
        };
        let evictions =
            Effect::NotShown { what: "Pods that do not tolerate a new NoExecute taint are evicted.".into() };
        Step::new(&format!("{verb}-{key}:{effect}@{}", self.node.id.name), why, action)
            .with_effects(self.evicts().then_some(evictions))
    }
}

fn review(snapshot: &Snapshot, changes: &[Change<'_>], draft: &mut Draft) -> Result<()> {
    let mut lines: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for change in changes {
        let verb = if change.after.is_some() { "goes on" } else { "comes off" };
        lines.entry(format!("{} {verb}", change.taint())).or_default().push(&change.node.id.name);
    }
    draft.summary().changes = lines.into_iter().map(|(line, nodes)| format!("{line} {}.", some_of(nodes))).collect();

    let evicted = evicted(snapshot, changes)?;
    if !evicted.is_empty() {
        let line = format!("Kubernetes evicts {}. A rollback does not bring any back.", counted(evicted.len(), "pod"));
        draft.summary().disruption.push(line);
    }
    let is_managed = |change: &&Change<'_>| {
        change.taint().key.strip_prefix("node.kubernetes.io/").is_some_and(|name| MANAGED.contains(&name))
    };
    let place =
        |change: &Change<'_>| Place::object(&change.node.id).with(change.before.as_ref().unwrap_or(change.taint()));
    let unchecked = Finding::new(
        Code::NotChecked,
        "The snapshot lacks the pods, so those that a NoExecute taint evicts went unseen.",
        "Run this in the snapshot folder, and plan again.",
    );
    let findings = [
        Finding::new(
            Code::TaintEvicts,
            "These pods do not tolerate a new NoExecute taint for good. They are deleted, whatever their disruption budgets say.",
            "Give them a toleration first, or use NoSchedule and drain the node.",
        )
        .wherever(evicted),
        Finding::new(
            Code::TaintManaged,
            "Kubernetes sets these taints from the node's conditions and its cordon, and will undo the edit.",
            "Mend the condition, or cordon or uncordon the node.",
        )
        .wherever(changes.iter().filter(is_managed).map(place)),
        (!snapshot.knows(POD) && changes.iter().any(Change::evicts)).then(|| unchecked.collecting([&Need::objects(POD)])),
        Finding::new(
            Code::TaintReplaced,
            "These taints get another value, as with kubectl's --overwrite.",
            "Check that no pod still needs a toleration of the old value to be placed.",
        )
        .wherever(changes.iter().filter(|change| change.before.is_some() && change.after.is_some()).map(place)),
    ];
    draft.raise(findings.into_iter().flatten());
    Ok(())
}

fn evicted(snapshot: &Snapshot, changes: &[Change<'_>]) -> Result<Vec<Place>> {
    let mut added: BTreeMap<&str, Vec<&Taint>> = BTreeMap::new();
    for change in changes.iter().filter(|change| change.evicts()) {
        added.entry(&change.node.id.name).or_default().push(change.taint());
    }
    let mut places = Vec::new();
    for object in snapshot.all(POD).filter(|_| !added.is_empty()) {
        let pod: Pod = object.read()?;
        // A static pod's object is deleted too, but the pod runs on.
        let taints = added.get(pod.spec.node_name.as_str()).filter(|_| !pod.is_static() && !pod.is_ending());
        if let Some(taint) = taints.into_iter().flatten().find(|taint| taint::evicts(taint, &pod.spec.tolerations)) {
            let fate = if pod.is_replaced() { "" } else { ", and nothing recreates it" };
            places.push(Place::object(&object.id).with(format!("by {taint}{fate}")));
        }
    }
    Ok(places)
}
