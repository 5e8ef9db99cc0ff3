//! JSON Patch, RFC 6902. A path may go on into a string that holds YAML or JSON.

use json_patch::jsonptr::{Pointer, PointerBuf};
use json_patch::{AddOperation, PatchErrorKind, PatchOperation, RemoveOperation};
use serde_json::Value;

use super::embedded::Scope;
use super::invalid;
use crate::error::{Error, Result};
use crate::manifest::parse::{MAX_DEPTH, MAX_EXPANSION, NODE_WEIGHT, too_deep};
use crate::manifest::rewrite::{Event, Trace};
use crate::manifest::tree::Node;

pub(super) fn read(patch: Node<'_>) -> Result<Vec<PatchOperation>> {
    let items = patch.items().ok_or_else(|| {
        invalid("a JSON patch is a list of operations; a mapping has the type merge or strategic")
            .on_line(patch.line())
    })?;
    let advice = "an operation needs `op` (add, remove, replace, move, copy or test), a `path` that starts with /, and `value` or `from`";
    items
        .map(|item| {
            serde_json::from_value(item.value()?).map_err(|_| invalid(advice).on_line(item.line()))
        })
        .collect()
}

pub(super) fn apply(
    root: &mut Value,
    trace: &mut Trace,
    operations: &[PatchOperation],
    scope: Scope,
) -> Result<()> {
    run(root, trace, operations, 1, scope, &mut 0)
}

/// `number` is that of the first operation in the patch.
fn run(
    root: &mut Value,
    trace: &mut Trace,
    mut operations: &[PatchOperation],
    mut number: usize,
    scope: Scope,
    copied: &mut usize,
) -> Result<()> {
    while let Some(first) = operations.first() {
        // Operations in a row inside one string share one edit of it.
        let string = crossing(root, first.path());
        let outer = string.as_ref().map(|(_, outer, _)| *outer);
        let inner: Vec<PatchOperation> = operations
            .iter()
            .map_while(|operation| inside(operation, outer?))
            .collect();
        match string.filter(|_| !inner.is_empty()) {
            Some((text, outer, _)) => scope.edit(text, outer.as_str(), |held, trace, scope| {
                run(held, trace, &inner, number, scope, copied)
            })?,
            None => expand(root, trace, first, scope, copied).map_err(|error| {
                Error::new(
                    error.code(),
                    format!("operation {number}, on {}: {error}", first.path()),
                )
            })?,
        }
        let done = inner.len().max(1);
        (operations, number) = (&operations[done..], number + done);
    }
    Ok(())
}

/// Takes a move or copy as a removal and an addition, since its two paths may be in different strings.
fn expand(
    root: &mut Value,
    trace: &mut Trace,
    operation: &PatchOperation,
    scope: Scope,
    copied: &mut usize,
) -> Result<()> {
    let (from, path) = match operation {
        PatchOperation::Move(operation) => (&operation.from, &operation.path),
        PatchOperation::Copy(operation) => (&operation.from, &operation.path),
        _ => return enter(root, trace, operation, scope),
    };
    let value = value_at(root, from, scope)?;
    if matches!(operation, PatchOperation::Copy(_)) {
        *copied += measure(&value).0;
        if *copied > MAX_EXPANSION {
            return Err(Error::new(
                "too-large",
                format!(
                    "copies may add at most {} MiB to a document",
                    MAX_EXPANSION >> 20
                ),
            ));
        }
    } else if path == from {
        return Ok(());
    } else if path.starts_with(from) {
        return Err(Error::new(
            "patch-failed",
            "a value cannot move into itself",
        ));
    } else {
        enter(
            root,
            trace,
            &PatchOperation::Remove(RemoveOperation { path: from.clone() }),
            scope,
        )?;
    }
    enter(
        root,
        trace,
        &PatchOperation::Add(AddOperation {
            path: path.clone(),
            value,
        }),
        scope,
    )
}

/// The string that a path goes on into, with the path to it and the rest.
fn crossing<'v, 'p>(
    root: &'v mut Value,
    path: &'p Pointer,
) -> Option<(&'v mut String, &'p Pointer, &'p Pointer)> {
    let (mut value, mut rest) = (root, path);
    loop {
        let (token, after) = rest.split_front()?;
        value = match value {
            Value::String(text) => return Some((text, path.strip_suffix(rest)?, rest)),
            Value::Array(items) => items.get_mut(token.decoded().parse::<usize>().ok()?)?,
            other => other.get_mut(&*token.decoded())?,
        };
        rest = after;
    }
}

fn value_at(root: &mut Value, path: &Pointer, scope: Scope) -> Result<Value> {
    let Some((text, outer, inner)) = crossing(root, path) else {
        return root
            .pointer(path.as_str())
            .cloned()
            .ok_or_else(|| Error::new("patch-failed", format!("there is nothing at {path}")));
    };
    let mut found = Value::Null;
    scope.edit(text, outer.as_str(), |held, _, scope| {
        value_at(held, inner, scope).map(|value| found = value)
    })?;
    Ok(found)
}

fn enter(
    root: &mut Value,
    trace: &mut Trace,
    operation: &PatchOperation,
    scope: Scope,
) -> Result<()> {
    if let Some((text, outer, _)) = crossing(root, operation.path())
        && let Some(inner) = inside(operation, outer)
    {
        return scope.edit(text, outer.as_str(), |held, trace, scope| {
            enter(held, trace, &inner, scope)
        });
    }
    let (event, added) = match operation {
        PatchOperation::Add(operation) => (Some(Event::Added), measure(&operation.value).1),
        PatchOperation::Replace(operation) => (Some(Event::Replaced), measure(&operation.value).1),
        PatchOperation::Remove(_) => (Some(Event::Removed), 0),
        _ => (None, 0),
    };
    if operation.path().count() + added > MAX_DEPTH {
        return Err(Error::new("too-deep", too_deep()));
    }
    let path: Vec<String> = operation
        .path()
        .tokens()
        .map(|token| token.decoded().into_owned())
        .collect();
    event.and_then(|event| trace.record(root, &path, event));
    // A failed patch is thrown away whole, so the crate need not undo it.
    json_patch::patch_unsafe(root, std::slice::from_ref(operation)).map_err(|error| match error.kind {
        PatchErrorKind::TestFailed => Error::new("patch-test-failed", "the value is not the one that the test expects"),
        _ => Error::new(
            "patch-failed",
            "the document has no such place; `add` needs the parent to exist, and the others the value",
        ),
    })
}

/// The operation with its paths taken from inside the string at `outer`, if all of them lead there.
fn inside(operation: &PatchOperation, outer: &Pointer) -> Option<PatchOperation> {
    let shorten = |path: &mut PointerBuf| {
        let rest = path
            .as_str()
            .strip_prefix(outer.as_str())
            .filter(|rest| rest.starts_with('/'))?;
        PointerBuf::parse(rest).ok().map(|rest| *path = rest)
    };
    let mut operation = operation.clone();
    match &mut operation {
        PatchOperation::Add(operation) => shorten(&mut operation.path)?,
        PatchOperation::Remove(operation) => shorten(&mut operation.path)?,
        PatchOperation::Replace(operation) => shorten(&mut operation.path)?,
        PatchOperation::Test(operation) => shorten(&mut operation.path)?,
        PatchOperation::Move(operation) => {
            shorten(&mut operation.path).and(shorten(&mut operation.from))?
        }
        PatchOperation::Copy(operation) => {
            shorten(&mut operation.path).and(shorten(&mut operation.from))?
        }
    }
    Some(operation)
}

/// A value's weight and height, counted as for aliases.
fn measure(value: &Value) -> (usize, usize) {
    let add = |(weight, height): (usize, usize), (more, inner): (usize, usize)| {
        (weight + more, height.max(inner + 1))
    };
    match value {
        Value::Array(items) => items.iter().map(measure).fold((NODE_WEIGHT, 1), add),
        Value::Object(map) => map.iter().fold((NODE_WEIGHT, 1), |sum, (key, value)| {
            add(add(sum, (NODE_WEIGHT + key.len(), 0)), measure(value))
        }),
        _ => (NODE_WEIGHT + value.as_str().map_or(0, str::len), 0),
    }
}
