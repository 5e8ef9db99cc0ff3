//! Edits the items of a List one at a time, each as a document of its own.
//!
//! `kubectl get` prints a whole cluster as one List, whose tree and values would take twenty times its size.

use std::ops::Range;

use serde_json::Value;

use crate::error::Result;
use crate::manifest::field::select;
use crate::manifest::rewrite::{Trace, rewrite};
use crate::manifest::tree::{Document, Node};
use crate::text;

/// Whether a List's items mean the same when read alone.
pub(super) fn is_separable(list: &Document<'_>) -> bool {
    let keys = || {
        list.root()
            .pairs()
            .into_iter()
            .flatten()
            .map(|(key, _)| key)
    };
    !list.has_anchors
        && !keys().any(Node::is_merge_key)
        && keys().filter(|key| key.text() == Some("items")).count() == 1
}

/// The text that holds just this item: from its dash on, or from brace to brace, with its indentation.
pub(super) fn span(source: &str, item: Node<'_>) -> Option<Range<usize>> {
    let own = item.entry().span.clone();
    let margin = |at: usize| {
        let before = source[..at].trim_end_matches([' ', '\t']);
        (before.ends_with(['\n', '\r']) || at == source.len()).then_some(before.len())
    };
    if item.pairs().is_none() || item.entry().properties > 0 {
        return None;
    }
    if item.is_flow() {
        return source[own.start..]
            .starts_with('{')
            .then(|| margin(own.start).unwrap_or(own.start)..own.end);
    }
    // A block mapping ends at the next token, which starts a line.
    let dash = source[..own.start]
        .trim_end_matches(' ')
        .strip_suffix('-')?
        .len();
    Some(margin(dash)?..margin(own.end)?)
}

/// The item's new text. Gives `None` on any difficulty, which the edit of the whole List then reports in its place.
pub(super) fn edit(
    item: &str,
    change: impl FnOnce(&mut Value, &mut Trace) -> Result<()>,
) -> Option<String> {
    let document = select(item, None).ok()??;
    let mut is_object = true;
    let edited = rewrite(&document, |value, trace| {
        let change = |object: &mut Value, trace: &mut Trace| {
            change(object, trace).map(|()| is_object = object.is_object())
        };
        if value.is_array() {
            in_item(value, trace, None, 0, change)
        } else {
            change(value, trace)
        }
    });
    // A flow item may be inside brackets, where only a mapping is sure to be written as it must be.
    Some(text::splice(item, edited.ok()?)).filter(|_| is_object)
}

/// Changes an item of a list, which is `value` or under its `key`.
pub(super) fn in_item(
    value: &mut Value,
    trace: &mut Trace,
    key: Option<&str>,
    index: usize,
    change: impl FnOnce(&mut Value, &mut Trace) -> Result<()>,
) -> Result<()> {
    let (trace, list) = match key {
        Some(key) => (trace.of(value, key), &mut value[key]),
        None => (Some(trace), value),
    };
    let trace = trace.and_then(|trace| trace.of(list, &index.to_string()));
    change(&mut list[index], trace.unwrap_or(&mut Trace::default()))
}
