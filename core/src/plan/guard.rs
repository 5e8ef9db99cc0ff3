//! Where a step stands, given what is observed.

use std::net::IpAddr;

use serde_json::Value;

use super::action::described;
use super::fields::{FieldEdit, contains};
use super::{Action, Condition, FieldEdits, Move, Step, Target, edit, readdress};
use crate::error::Result;
use crate::hostfile::firewall::{self, Dump};
use crate::hostfile::hosts;
use crate::hostfile::splice::{self, Fit};
use crate::manifest::{self, FieldPath};
use crate::snapshot::views::{Described, NODE, POD, Pod, SERVICE};
use crate::snapshot::{Object, Snapshot, node_file};
use crate::{cidr, text};

/// What an observation says of a step.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// It has yet to act. So has any step that leaves nothing to observe, such as a restart.
    ToDo,
    /// What it sets is already so.
    Done,
    /// What it guards is neither as planned from nor as planned for.
    #[non_exhaustive]
    Conflict {
        /// What the plan expects.
        expected: String,
        /// What is there.
        found: String,
    },
}

impl State {
    fn conflict(expected: impl ToString, found: impl ToString) -> Self {
        Self::Conflict {
            expected: expected.to_string(),
            found: found.to_string(),
        }
    }

    fn done_if(done: bool) -> Self {
        if done { Self::Done } else { Self::ToDo }
    }

    fn of<T: PartialEq + ToString>(found: Option<T>, before: Option<T>, after: Option<T>) -> Self {
        if found == before || found == after {
            return Self::done_if(found == after);
        }
        let shown =
            |value: Option<T>| value.map_or("no value".to_owned(), |value| value.to_string());
        Self::conflict(shown(before), shown(found))
    }
}

impl Step {
    /// Compares the step's guard with a snapshot. Changes outside the guard make no difference.
    ///
    /// # Errors
    ///
    /// The file or object that it guards cannot be read.
    pub(crate) fn state(&self, snapshot: &Snapshot) -> Result<State> {
        let no_file = |path| State::conflict(path, "no such file");
        Ok(match &self.action {
            Action::EditFile { node, path, edit } => {
                match snapshot.read_node_file(node, path, |text| edit.fit(text))? {
                    Some(Fit::Before) => State::ToDo,
                    Some(Fit::After) => State::Done,
                    Some(Fit::Neither(found)) => {
                        let expected = edit
                            .splices
                            .iter()
                            .map(|each| splice::core(&each.before).to_owned());
                        State::conflict(words(expected), words(found))
                    }
                    None => no_file(path),
                }
            }
            Action::EditManifest {
                node,
                path,
                document,
                field,
                before,
                after,
                ..
            } => {
                match snapshot.read_node_file(node, path, |text| {
                    manifest::find_string(text, document.as_ref(), field)
                })? {
                    Some(found) => State::of(
                        found.as_ref().map(|(value, _)| value),
                        Some(before),
                        Some(after),
                    ),
                    None => no_file(path),
                }
            }
            Action::EditFields { node, path, edits } => {
                let scope = snapshot.read_node_file(node, path, manifest::read_mapping)?;
                scope.map_or_else(
                    || no_file(path),
                    |scope| fields(edits, &scope.unwrap_or_default()),
                )
            }
            Action::Readdress {
                object,
                before,
                after,
                ..
            } => match snapshot.get(object) {
                Some(object) => {
                    let found = readdress::addresses(&object.read()?);
                    State::of(
                        Some(words(found)),
                        Some(words(before.clone())),
                        Some(words(after.clone())),
                    )
                }
                None => State::Done,
            },
            Action::Unbridge {} => State::done_if(bridged(snapshot)?.is_empty()),
            Action::WriteFile {
                node,
                path,
                before,
                after,
            } => {
                let found = snapshot.file(&node_file(node, path));
                match [after, before].map(|side| side.as_ref().map(String::as_bytes) == found) {
                    [true, _] => State::Done,
                    [_, true] => State::ToDo,
                    _ => State::conflict(
                        if before.is_some() {
                            "the content that the plan shows"
                        } else {
                            "no file"
                        },
                        if found.is_some() {
                            "other content"
                        } else {
                            "no such file"
                        },
                    ),
                }
            }
            Action::EditHosts {
                node, path, before, ..
            } => {
                let is_clear = snapshot.read_node_file(node, path, |text| {
                    Ok(hosts::mentions(text, before).is_empty())
                })?;
                is_clear.map_or_else(|| no_file(path), State::done_if)
            }
            // These rules are all alike, so no number of them is a conflict.
            Action::SetForwardRules {
                node,
                backend,
                range,
                comment,
                after,
                ..
            } => {
                let Some((path, dump)) = snapshot.firewall(node, *backend)? else {
                    return Ok(State::conflict(format!("a dump of {backend}"), "none"));
                };
                let found = Dump::parse(&dump)
                    .map_err(|error| error.in_file(path))?
                    .accepts_of(*range, comment);
                State::done_if(
                    found.len() == after.len() && firewall::surplus(after, &found).is_empty(),
                )
            }
            Action::Create { manifest } => match snapshot.get(&described(manifest)) {
                None => State::ToDo,
                // A server adds to what it is sent.
                Some(object) if contains(&object.read()?, manifest) => State::Done,
                Some(object) => {
                    State::conflict(format!("no {}", object.id), "one with other content")
                }
            },
            Action::SetField {
                target,
                field,
                before,
                after,
                default,
            } => guarded(snapshot, target, |object| {
                let default = default.as_deref();
                State::of(
                    field.get(object).or(default),
                    before.as_ref().or(default),
                    after.as_ref().or(default),
                )
            })?,
            Action::SetEntry {
                target,
                field,
                key,
                before,
                after,
                ..
            } => guarded(snapshot, target, |object| {
                let mut found = edit::entry(object, field, key).map(|(_, entry)| entry.clone());
                // The API server drops these, though a snapshot made by hand may have them.
                if let Some(Value::Object(fields)) = &mut found {
                    fields.retain(|_, value| !value.is_null() && value != "");
                }
                State::of(found.as_ref(), before.as_ref(), after.as_ref())
            })?,
            Action::SetFields { target, edits } => match find(snapshot, target) {
                Ok(Some(object)) => fields(
                    edits,
                    &edits
                        .scope(object.read()?)
                        .map_err(|error| object.about(&error))?,
                ),
                Ok(None) => State::conflict(target, "no such object"),
                Err(conflict) => conflict,
            },
            Action::Annotate { target, key, value } => guarded(snapshot, target, |object| {
                State::done_if(object["metadata"]["annotations"][key] == **value)
            })?,
            Action::Delete { target } => find(snapshot, target)
                .map_or_else(|conflict| conflict, |found| State::done_if(found.is_none())),
            Action::DeleteVolume { target } => match find(snapshot, target) {
                Ok(Some(object)) => {
                    match &object.read::<Value>()?["spec"]["persistentVolumeReclaimPolicy"] {
                        policy if policy == "Retain" => State::ToDo,
                        policy => State::conflict("the reclaim policy Retain", policy),
                    }
                }
                other => other.map_or_else(|conflict| conflict, |_| State::Done),
            },
            Action::DeleteInRange {
                api_version,
                kind,
                field,
                ranges,
            } => State::done_if(in_range(snapshot, (api_version, kind), field, ranges)?.is_empty()),
            Action::RecreatePods { ranges } => State::done_if(
                !pods_to_leave(snapshot, ranges, None)?
                    .iter()
                    .any(|(_, replaced)| *replaced),
            ),
            Action::Wait {
                condition:
                    Condition::RangeUnused {
                        ranges,
                        node_annotations,
                    },
                ..
            } => {
                let pods = pods_to_leave(snapshot, ranges, None)?
                    .into_iter()
                    .map(|(pod, _)| pod);
                let nodes = node_addresses(snapshot, node_annotations)?
                    .into_iter()
                    .filter(|(.., address)| ranges.leaves(*address));
                let users: Vec<_> = pods
                    .chain(nodes.map(|(node, ..)| node))
                    .map(|object| &object.id)
                    .collect();
                if users.is_empty() {
                    State::Done
                } else {
                    State::conflict(
                        format!("nothing in {}", ranges.left()),
                        text::short_list(users),
                    )
                }
            }
            Action::Restart { .. }
            | Action::RestartPods { .. }
            | Action::Host { .. }
            | Action::Drain { .. }
            | Action::Vacate { .. }
            | Action::Rewire { .. }
            | Action::RenewPods { .. }
            | Action::Upkeep { .. }
            | Action::Wait { .. } => State::ToDo,
        })
    }
}

fn fields(edits: &FieldEdits, scope: &Value) -> State {
    let mut state = State::Done;
    for FieldEdit {
        field,
        before,
        after,
        ..
    } in &edits.fields
    {
        // The API server leaves an empty list out.
        let is_dropped =
            |found: &&Value| edits.within.is_none() && found.as_array().is_some_and(Vec::is_empty);
        let is_named = |found: &&Value| {
            [before, after]
                .iter()
                .any(|side| side.as_ref() == Some(found))
        };
        let found = field
            .get(scope)
            .filter(|found| is_named(found) || !is_dropped(found));
        match State::of(found, before.as_ref(), after.as_ref()) {
            State::Conflict { expected, found } => {
                return State::conflict(format!("{expected} at {field}"), found);
            }
            State::ToDo => state = State::ToDo,
            State::Done => {}
        }
    }
    state
}

fn words(pieces: impl IntoIterator<Item = String>) -> String {
    let pieces: Vec<String> = pieces
        .into_iter()
        .filter(|piece| !piece.is_empty())
        .collect();
    if pieces.is_empty() {
        "nothing".to_owned()
    } else {
        text::listed(pieces)
    }
}

/// The target, if it exists. Another object of its name is a conflict.
fn find<'s>(snapshot: &'s Snapshot, target: &Target) -> Result<Option<&'s Object>, State> {
    match snapshot.get(&target.object) {
        Some(object) if !target.identifies(object) => {
            Err(State::conflict(target, "another object of that name"))
        }
        found => Ok(found),
    }
}

fn guarded(
    snapshot: &Snapshot,
    target: &Target,
    state: impl FnOnce(&Value) -> State,
) -> Result<State> {
    Ok(match find(snapshot, target) {
        Ok(Some(object)) => state(&object.read()?),
        Ok(None) => State::conflict(target, "no such object"),
        Err(conflict) => conflict,
    })
}

/// The Services that still answer at their old addresses.
pub(crate) fn bridged(snapshot: &Snapshot) -> Result<Vec<&Object>> {
    let mut found = Vec::new();
    for object in snapshot
        .all(SERVICE)
        .filter(|object| object.may_contain(readdress::BRIDGE))
    {
        found.extend(
            object
                .view::<Described>()?
                .metadata
                .annotations
                .contains_key(readdress::BRIDGE)
                .then_some(object),
        );
    }
    Ok(found)
}

/// Those of one node, or of all.
pub(super) fn pods<'s>(snapshot: &'s Snapshot, node: Option<&str>) -> Vec<&'s Object> {
    node.map_or_else(
        || snapshot.all(POD).collect(),
        |node| snapshot.pods_on(node).collect(),
    )
}

/// Pods with an address to leave, each with whether a controller replaces it.
pub(super) fn pods_to_leave<'s>(
    snapshot: &'s Snapshot,
    ranges: &Move,
    node: Option<&str>,
) -> Result<Vec<(&'s Object, bool)>> {
    let mut found = Vec::new();
    for object in pods(snapshot, node) {
        let pod: Pod = object.view()?;
        if ranges.leaves_any(&pod.addresses()) {
            found.push((object, pod.is_replaced()));
        }
    }
    Ok(found)
}

/// The addresses in some annotations of every Node.
pub(crate) fn node_addresses<'s, 'k>(
    snapshot: &'s Snapshot,
    keys: &'k [String],
) -> Result<Vec<(&'s Object, &'k str, IpAddr)>> {
    let mut found = Vec::new();
    for node in snapshot.all(NODE) {
        let annotations = node.view::<Described>()?.metadata.annotations;
        found.extend(
            keys.iter()
                .filter_map(|key| Some((node, key.as_str(), annotations.get(key)?.parse().ok()?))),
        );
    }
    Ok(found)
}

pub(crate) fn in_range<'s>(
    snapshot: &'s Snapshot,
    (api_version, kind): (&str, &str),
    field: &FieldPath,
    ranges: &Move,
) -> Result<Vec<&'s Object>> {
    let leaves =
        |text: &String| cidr::parse_with_host_bits(text).is_ok_and(|range| ranges.leaves(range));
    let mut found = Vec::new();
    for object in snapshot
        .every_object()
        .filter(|object| object.id.kind == kind && object.id.api_version == api_version)
    {
        match field.get(&object.read()?) {
            Some(Value::String(range)) if leaves(range) => found.push(object),
            Some(Value::Object(map)) if !map.is_empty() && map.keys().all(leaves) => {
                found.push(object)
            }
            _ => {}
        }
    }
    Ok(found)
}
