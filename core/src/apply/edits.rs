//! Steps with a guard: they edit a file, firewall rules or an object.

use serde_json::{Value, json};

use super::attempt::{Verdict, conflict};
use super::journal::Journal;
use super::request::{Location, Operation, words};
use crate::error::{Error, Result};
use crate::hostfile::firewall::Dump;
use crate::plan::{self, Action, Plan, State, Step};
use crate::snapshot::views::Described;
use crate::snapshot::{Object, Snapshot, node_file};
use crate::text::sha256;

/// `acted` says whether this process has already made the step's change.
pub(super) fn decide(
    step: &Step,
    seen: &Snapshot,
    plan: &Plan,
    journal: &Journal,
    acted: bool,
) -> Result<Verdict> {
    identified(step, seen, plan, journal)?
        .map_or(Ok(Verdict::Done(None)), |step| edit(&step, seen, acted))
}

fn edit(step: &Step, seen: &Snapshot, acted: bool) -> Result<Verdict> {
    let object = step.action.object().and_then(|id| seen.get(&id));
    let is_leaving = |object: &&Object| {
        object
            .view::<Described>()
            .is_ok_and(|view| view.metadata.deletion_timestamp.is_some())
    };
    let creates = matches!(step.action, Action::Create { .. });
    let lingers = |object: &Object| {
        Ok(Verdict::Wait(format!(
            "{} is still being deleted",
            object.id
        )))
    };
    match (step.state(seen)?, object) {
        (_, Some(object)) if creates && is_leaving(&object) => return lingers(object),
        // Admission may have changed what was sent.
        (state, Some(object)) if creates && (acted || state == State::Done) => {
            return Ok(Verdict::Done(object.uid.clone()));
        }
        (State::Done, _) => return Ok(Verdict::Done(None)),
        (State::Conflict { expected, found }, _) => return Err(conflict(step, &expected, &found)),
        (State::ToDo, _) => {}
    }
    let ops = match (&step.action, object) {
        (Action::Delete { .. }, Some(object)) if is_leaving(&object) => return lingers(object),
        // Kubernetes would hold it back for as long as it is bound.
        (Action::DeleteVolume { .. }, Some(object)) if is_leaving(&object) => {
            let mut freed: Value = object.read()?;
            freed["metadata"]["finalizers"] = json!([]);
            vec![patch(object, &freed)?]
        }
        (Action::Delete { .. } | Action::DeleteVolume { .. }, Some(object)) => {
            vec![Operation::delete(object)]
        }
        (
            Action::DeleteInRange {
                api_version,
                kind,
                field,
                ranges,
            },
            _,
        ) => {
            let (leaving, rest): (Vec<_>, Vec<_>) =
                plan::in_range(seen, (api_version, kind), field, ranges)?
                    .into_iter()
                    .partition(is_leaving);
            match leaving.first() {
                Some(object) if rest.is_empty() => return lingers(object),
                _ => rest.into_iter().map(Operation::delete).collect(),
            }
        }
        _ if acted => {
            let message = format!(
                "step {} made its change, but something has already undone it; stop that first",
                step.id
            );
            return Err(Error::new("reverted", message));
        }
        (Action::Create { manifest }, _) => step
            .action
            .object()
            .map(|id| Operation::create(&id, manifest.clone()))
            .into_iter()
            .collect(),
        (_, Some(object)) => vec![patch(object, &step.action.edited_object(object)?)?],
        _ => host_edit(&step.action, seen)?.into_iter().collect(),
    };
    Ok(Verdict::Act(ops, None))
}

/// The step, with the real UID of a target that another step created. `None` if there is nothing for it to do:
/// that step never got to create it, or this one would delete what someone else had made.
fn identified(
    step: &Step,
    seen: &Snapshot,
    plan: &Plan,
    journal: &Journal,
) -> Result<Option<Step>> {
    let deletes = matches!(step.action, Action::Delete { .. });
    let mut step = step.clone();
    let Some(target) = step.action.target_mut() else {
        return Ok(Some(step));
    };
    let Some(creator) = plan
        .every_step()
        .find(|each| Some(&each.id) == target.created_by.as_ref())
    else {
        return Ok(Some(step));
    };
    let progress = journal.progress(&creator.id);
    let has_started = progress.is_some_and(|progress| progress.started);
    let is_ours = match (
        seen.get(&target.object),
        progress.and_then(|progress| progress.uid.as_ref()),
    ) {
        (None, None) if target.uid.is_none() => return Ok(None),
        _ if deletes && !has_started && target.uid.is_none() => return Ok(None),
        (Some(object), Some(uid)) => object.uid.as_ref() == Some(uid),
        // An interrupted create is known by its content.
        (Some(_), None) => has_started && creator.state(seen)? == State::Done,
        (None, _) => false,
    };
    if is_ours {
        target.uid = seen
            .get(&target.object)
            .and_then(|object| object.uid.clone());
    }
    Ok(Some(step))
}

/// The guard was met by this version of the object, so the patch is for this version alone.
pub(super) fn patch(object: &Object, after: &Value) -> Result<Operation> {
    let before: Value = object.read()?;
    let version = json!({"op": "add", "path": "/metadata/resourceVersion", "value": before["metadata"]["resourceVersion"]});
    let changes = json_patch::diff(&before, after)
        .0
        .into_iter()
        .map(|change| json!(change));
    Ok(Operation::Patch {
        at: Location::of(&object.id),
        patch: [version].into_iter().chain(changes).collect(),
    })
}

fn host_edit(action: &Action, seen: &Snapshot) -> Result<Option<Operation>> {
    if let Action::SetForwardRules {
        node,
        backend,
        range,
        comment,
        after,
        ..
    } = action
    {
        let Some((_, dump)) = seen.firewall(node, *backend)? else {
            return Ok(None);
        };
        let command = words(&[&format!("{backend}-restore"), "--wait", "--noflush"]);
        return Ok(Some(Operation::Run {
            node: node.clone(),
            command,
            input: Dump::parse(&dump)?.script_for(*range, comment, after)?,
        }));
    }
    let Some((node, path)) = action.node().zip(action.path()) else {
        return Ok(None);
    };
    let (before, after) = (
        seen.file(&node_file(node, path)).map(sha256),
        action.edited_file(seen)?,
    );
    let (node, path) = (node.to_owned(), path.to_owned());
    Ok(match (before, after) {
        (Some(before), Some(after)) => Some(Operation::Replace {
            node,
            path,
            before,
            after: after.into(),
        }),
        (Some(before), None) => Some(Operation::Remove { node, path, before }),
        (None, after) => after.map(|content| Operation::Add {
            node,
            path,
            content: content.into(),
        }),
    })
}
