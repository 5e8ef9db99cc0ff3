//! JSON patches, as in RFC 6902.
//!
//! Unlike in the RFC, a path may continue into a string that holds YAML or JSON, as
//! `/data/config/mode` does in a ConfigMap. [`Nesting`] says how many such strings enclose the
//! current value. [`Trace`] records which list items are added and removed, so that the other items
//! can keep their text.

use json_patch::jsonptr::{Pointer, PointerBuf};
use json_patch::{AddOperation, PatchError, PatchErrorKind, PatchOperation, RemoveOperation};
use serde_json::Value;

use super::embedded::Nesting;
use crate::error::{Error, Result};
use crate::manifest::limits::{MAX_DEPTH, MAX_EXPANSION, Size, too_deep};
use crate::manifest::rewrite::{EntryChange, Trace};
use crate::manifest::tree::Node;

pub(super) fn read_operations(patch: Node<'_>) -> Result<Vec<PatchOperation>> {
    let Some(items) = patch.items() else {
        let message = "a JSON patch must be a list of operations; for a mapping, use the \
                       patch type merge or strategic";
        return Err(Error::new("patch-invalid", message).on_line(patch.line()));
    };
    items.map(read_operation).collect()
}

fn read_operation(node: Node<'_>) -> Result<PatchOperation> {
    serde_json::from_value(node.value()?).map_err(|_| {
        let message = "an operation needs `op` (add, remove, replace, move, copy or test), \
                       a `path` that starts with /, and `value` or `from`";
        Error::new("patch-invalid", message).on_line(node.line())
    })
}

pub(super) fn apply(
    root: &mut Value,
    trace: &mut Trace,
    operations: &[PatchOperation],
    nesting: Nesting,
) -> Result<()> {
    Progress::default().apply_all(root, trace, operations, nesting)
}

/// The state of a patch that is being applied to one object.
#[derive(Default)]
struct Progress {
    /// How many operations have been started. Errors name the operation by this number.
    started: usize,
    /// The estimated memory that `copy` operations have added to the object.
    copied_bytes: usize,
}

impl Progress {
    fn apply_all(
        &mut self,
        root: &mut Value,
        trace: &mut Trace,
        mut operations: &[PatchOperation],
        nesting: Nesting,
    ) -> Result<()> {
        while let Some(first) = operations.first() {
            // Consecutive operations inside the same string share one edit of that string.
            if let Some(string) = find_embedded(root, first.path()) {
                let batch: Vec<PatchOperation> = operations
                    .iter()
                    .map_while(|operation| relative_to(operation, string.path))
                    .collect();
                if !batch.is_empty() {
                    nesting.edit(
                        string.text,
                        string.path.as_str(),
                        |embedded, trace, nesting| self.apply_all(embedded, trace, &batch, nesting),
                    )?;
                    operations = &operations[batch.len()..];
                    continue;
                }
            }
            self.started += 1;
            if let Err(error) = self.apply_one(root, trace, first, nesting) {
                let message = format!("operation {}, on {}: {error}", self.started, first.path());
                return Err(Error::new(error.code(), message));
            }
            operations = &operations[1..];
        }
        Ok(())
    }

    /// Applies one operation. A `copy` becomes an `add`, and a `move` becomes a `remove` and an
    /// `add`, because their two paths may lead into different strings.
    fn apply_one(
        &mut self,
        root: &mut Value,
        trace: &mut Trace,
        operation: &PatchOperation,
        nesting: Nesting,
    ) -> Result<()> {
        let value = match operation {
            PatchOperation::Copy(copy) => {
                let value = value_at(root, &copy.from, nesting)?;
                self.count_copy(&value)?;
                value
            }
            PatchOperation::Move(movement) => {
                let value = value_at(root, &movement.from, nesting)?;
                if movement.path == movement.from {
                    return Ok(());
                }
                if movement.path.starts_with(&movement.from) {
                    return Err(Error::new(
                        "patch-failed",
                        "a value cannot be moved into itself",
                    ));
                }
                let path = movement.from.clone();
                let removal = PatchOperation::Remove(RemoveOperation { path });
                apply_simple(root, trace, &removal, nesting)?;
                value
            }
            _ => return apply_simple(root, trace, operation, nesting),
        };
        let path = operation.path().to_buf();
        let addition = PatchOperation::Add(AddOperation { path, value });
        apply_simple(root, trace, &addition, nesting)
    }

    /// Counts a copied value against the same size limit as aliases, because copies too can grow a
    /// document exponentially.
    fn count_copy(&mut self, value: &Value) -> Result<()> {
        self.copied_bytes += Size::of_value(value).bytes;
        if self.copied_bytes > MAX_EXPANSION {
            let limit = MAX_EXPANSION >> 20;
            let message = format!("`copy` operations may add at most {limit} MiB to a document");
            return Err(Error::new("too-large", message));
        }
        Ok(())
    }
}

/// Applies an `add`, `remove`, `replace` or `test`.
fn apply_simple(
    root: &mut Value,
    trace: &mut Trace,
    operation: &PatchOperation,
    nesting: Nesting,
) -> Result<()> {
    let path = operation.path();
    if let Some(string) = find_embedded(root, path)
        && let Some(relative) = relative_to(operation, string.path)
    {
        return nesting.edit(
            string.text,
            string.path.as_str(),
            |embedded, trace, nesting| apply_simple(embedded, trace, &relative, nesting),
        );
    }

    let added_depth = match operation {
        PatchOperation::Add(add) => Size::of_value(&add.value).depth,
        PatchOperation::Replace(replace) => Size::of_value(&replace.value).depth,
        _ => 0,
    };
    if path.count() + added_depth > MAX_DEPTH {
        return Err(too_deep());
    }
    if let Some(change) = entry_change(operation) {
        let segments: Vec<String> = path
            .tokens()
            .map(|token| token.decoded().into_owned())
            .collect();
        trace.record(root, &segments, change);
    }
    // "Unsafe" means that a failure is not rolled back. A failed patch is discarded anyway.
    json_patch::patch_unsafe(root, std::slice::from_ref(operation))
        .map_err(|error| convert_error(&error))
}

fn entry_change(operation: &PatchOperation) -> Option<EntryChange> {
    match operation {
        PatchOperation::Add(_) => Some(EntryChange::Added),
        PatchOperation::Replace(_) => Some(EntryChange::Replaced),
        PatchOperation::Remove(_) => Some(EntryChange::Removed),
        _ => None,
    }
}

fn convert_error(error: &PatchError) -> Error {
    if matches!(error.kind, PatchErrorKind::TestFailed) {
        return Error::new(
            "patch-test-failed",
            "the value differs from the one that the `test` operation expects",
        );
    }
    let message = "the path does not exist in the document; for `add` the path's parent \
                   must exist, and for other operations the path itself";
    Error::new("patch-failed", message)
}

/// A string that a path continues into.
struct EmbeddedString<'v, 'p> {
    text: &'v mut String,
    /// The part of the path that leads to the string.
    path: &'p Pointer,
    /// The rest of the path.
    inner_path: &'p Pointer,
}

/// Follows a path until it meets a string. Returns `None` if the path ends first, or leads to a
/// value that does not exist.
fn find_embedded<'v, 'p>(root: &'v mut Value, path: &'p Pointer) -> Option<EmbeddedString<'v, 'p>> {
    let mut value = root;
    let mut remaining = path;
    loop {
        let (token, after_token) = remaining.split_front()?;
        value = match value {
            Value::String(text) => {
                return Some(EmbeddedString {
                    text,
                    path: path.strip_suffix(remaining)?,
                    inner_path: remaining,
                });
            }
            Value::Array(items) => items.get_mut(token.decoded().parse::<usize>().ok()?)?,
            other => other.get_mut(&*token.decoded())?,
        };
        remaining = after_token;
    }
}

/// A copy of the value at a path.
fn value_at(root: &mut Value, path: &Pointer, nesting: Nesting) -> Result<Value> {
    let Some(string) = find_embedded(root, path) else {
        return match root.pointer(path.as_str()) {
            Some(value) => Ok(value.clone()),
            None => Err(Error::new(
                "patch-failed",
                format!("there is no value at {path}"),
            )),
        };
    };
    // Read the string through an edit that changes nothing, so that reading it makes the same
    // checks as editing it.
    let mut found = Value::Null;
    nesting.edit(string.text, string.path.as_str(), |embedded, _, nesting| {
        found = value_at(embedded, string.inner_path, nesting)?;
        Ok(())
    })?;
    Ok(found)
}

/// The operation with its paths made relative to a string, if all of them lead into that string.
fn relative_to(operation: &PatchOperation, string_path: &Pointer) -> Option<PatchOperation> {
    let relative = |path: &Pointer| {
        let rest = path.as_str().strip_prefix(string_path.as_str())?;
        if !rest.starts_with('/') {
            return None;
        }
        PointerBuf::parse(rest).ok()
    };
    let path = relative(operation.path())?;
    let mut operation = operation.clone();
    match &mut operation {
        PatchOperation::Add(add) => add.path = path,
        PatchOperation::Remove(remove) => remove.path = path,
        PatchOperation::Replace(replace) => replace.path = path,
        PatchOperation::Test(test) => test.path = path,
        PatchOperation::Move(movement) => {
            movement.path = path;
            movement.from = relative(&movement.from)?;
        }
        PatchOperation::Copy(copy) => {
            copy.path = path;
            copy.from = relative(&copy.from)?;
        }
    }
    Some(operation)
}
