//! JSON Patch, RFC 6902. A path may go on into a string that holds YAML or JSON.

use json_patch::jsonptr::{Pointer, PointerBuf};
use json_patch::{AddOperation, PatchErrorKind, PatchOperation, RemoveOperation};
use serde_json::Value;

use super::embedded::Scope;
use super::invalid;
use crate::error::{Error, Result};
use crate::manifest::parse::{MAX_DEPTH, MAX_EXPANSION, NODE_WEIGHT, too_deep};
use crate::manifest::tree::Node;

pub(super) fn read(patch: Node<'_>) -> Result<Vec<PatchOperation>> {
    let items = patch.items().ok_or_else(|| {
        invalid("a JSON patch is a list of operations; a mapping has the type merge or strategic").on_line(patch.line())
    })?;
    let advice = "an operation needs `op` (add, remove, replace, move, copy or test), a `path` that starts with /, and `value` or `from`";
    items.map(|item| serde_json::from_value(item.value()?).map_err(|_| invalid(advice).on_line(item.line()))).collect()
}

pub(super) fn apply(root: &mut Value, operations: &[PatchOperation], scope: Scope) -> Result<()> {
    let mut copied = 0;
    for (operation, number) in operations.iter().zip(1..) {
        let failed =
            |error: Error| Error::new(error.code(), format!("operation {number}, on {}: {error}", operation.path()));
        expand(root, operation, scope, &mut copied).map_err(failed)?;
    }
    Ok(())
}

/// Takes a move or copy as a removal and an addition, since its two paths may be in different strings.
fn expand(root: &mut Value, operation: &PatchOperation, scope: Scope, copied: &mut usize) -> Result<()> {
    let (from, path) = match operation {
        PatchOperation::Move(operation) => (&operation.from, &operation.path),
        PatchOperation::Copy(operation) => (&operation.from, &operation.path),
        _ => return enter(root, operation, scope),
    };
    let value = value_at(root, from, scope)?;
    if matches!(operation, PatchOperation::Copy(_)) {
        *copied += measure(&value).0;
        if *copied > MAX_EXPANSION {
            return Err(Error::new(
                "too-large",
                format!("copies may add at most {} MiB to a document", MAX_EXPANSION >> 20),
            ));
        }
    } else if path == from {
        return Ok(());
    } else if path.starts_with(from) {
        return Err(Error::new("patch-failed", "a value cannot move into itself"));
    } else {
        enter(root, &PatchOperation::Remove(RemoveOperation { path: from.clone() }), scope)?;
    }
    enter(root, &PatchOperation::Add(AddOperation { path: path.clone(), value }), scope)
}

/// The string that a path goes on into, with the path to it and the rest.
fn crossing<'v, 'p>(root: &'v mut Value, path: &'p Pointer) -> Option<(&'v mut String, &'p Pointer, &'p Pointer)> {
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
    scope.edit(text, outer.as_str(), |held, scope| value_at(held, inner, scope).map(|value| found = value))?;
    Ok(found)
}

fn enter(root: &mut Value, operation: &PatchOperation, scope: Scope) -> Result<()> {
    if let Some((text, outer, inner)) = crossing(root, operation.path()) {
        return scope.edit(text, outer.as_str(), |held, scope| enter(held, &at(operation, inner.to_buf()), scope));
    }
    let added = match operation {
        PatchOperation::Add(operation) => measure(&operation.value).1,
        PatchOperation::Replace(operation) => measure(&operation.value).1,
        _ => 0,
    };
    if operation.path().count() + added > MAX_DEPTH {
        return Err(Error::new("too-deep", too_deep()));
    }
    // A failed patch is thrown away whole, so the crate need not undo it.
    json_patch::patch_unsafe(root, std::slice::from_ref(operation)).map_err(|error| match error.kind {
        PatchErrorKind::TestFailed => Error::new("patch-test-failed", "the value is not the one that the test expects"),
        _ => Error::new(
            "patch-failed",
            "the document has no such place; `add` needs the parent to exist, and the others the value",
        ),
    })
}

fn at(operation: &PatchOperation, path: PointerBuf) -> PatchOperation {
    let mut operation = operation.clone();
    match &mut operation {
        PatchOperation::Add(operation) => operation.path = path,
        PatchOperation::Remove(operation) => operation.path = path,
        PatchOperation::Replace(operation) => operation.path = path,
        PatchOperation::Test(operation) => operation.path = path,
        PatchOperation::Move(_) | PatchOperation::Copy(_) => {}
    }
    operation
}

/// A value's weight and height, counted as for aliases.
fn measure(value: &Value) -> (usize, usize) {
    let add = |(weight, height): (usize, usize), (more, inner): (usize, usize)| (weight + more, height.max(inner + 1));
    match value {
        Value::Array(items) => items.iter().map(measure).fold((NODE_WEIGHT, 1), add),
        Value::Object(map) => map
            .iter()
            .fold((NODE_WEIGHT, 1), |sum, (key, value)| add(add(sum, (NODE_WEIGHT + key.len(), 0)), measure(value))),
        _ => (NODE_WEIGHT + value.as_str().map_or(0, str::len), 0),
    }
}
