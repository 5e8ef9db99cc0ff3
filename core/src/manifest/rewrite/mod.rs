//! Gives a document a new value, and changes its text only where the old and new values differ.
//!
//! Every patch and field edit ends here. The [`Editor`] walks the old tree beside the new value and
//! collects text replacements. The result is then parsed again, and is used only if it has the
//! intended value.

mod block;
mod editor;
mod entries;
mod flow;
mod flow_style;
mod flow_writer;
mod layout;
mod matching;
mod replace;
mod source;
mod strings;
mod style;
mod trace;
mod writer;

use std::ops::Range;

use editor::{Editor, SharedAnchor};
use layout::Layout;
use serde_json::Value;
use source::LINE_BREAKS;
use style::Parent;
use trace::ItemOrigins;
pub(super) use trace::{EntryChange, Trace};

use super::parse::Reader;
use super::tree::Document;
use crate::error::{Error, Result};
use crate::text;

/// A span of the source, and the text that replaces it.
pub(super) type Replacement = (Range<usize>, String);

/// One way to write an edit.
struct Attempt {
    /// Whether to avoid block scalars and to quote every string that a parser might misread.
    writes_safest_style: bool,
    /// Whether a file without a final newline may gain one.
    may_add_final_newline: bool,
}

/// The ways to write an edit, in the order in which they are tried.
///
/// The lines around a block scalar (`|` or `>`) can change its value. For example, deleting the key
/// below one can turn an indented comment into its last line. So the edit that keeps the most style
/// may turn out wrong, and the later attempts give up some style to avoid that.
const ATTEMPTS: [Attempt; 4] = [
    Attempt {
        writes_safest_style: false,
        may_add_final_newline: false,
    },
    Attempt {
        writes_safest_style: true,
        may_add_final_newline: false,
    },
    Attempt {
        writes_safest_style: false,
        may_add_final_newline: true,
    },
    Attempt {
        writes_safest_style: true,
        may_add_final_newline: true,
    },
];

/// Applies `change` to the value of each document of a text, and keeps every other byte.
pub(crate) fn edit_each_document(
    source: &str,
    mut change: impl FnMut(&mut Value),
) -> Result<String> {
    let mut reader = Reader::new(source);
    let mut replacements = Vec::new();
    while let Some(document) = reader.next_document()? {
        replacements.extend(rewrite(&document, |value, _| {
            change(value);
            Ok(())
        })?);
    }
    Ok(text::splice(source, replacements))
}

/// Applies `change` to the document's value, and returns the document's span with its new text.
/// Returns `None` if the value stays the same.
///
/// Only a JSON patch fills in the [`Trace`]. Any other `change` can ignore it.
pub(super) fn rewrite(
    document: &Document<'_>,
    change: impl FnOnce(&mut Value, &mut Trace) -> Result<()>,
) -> Result<Option<Replacement>> {
    let root = document.root();
    let old = root.value()?;
    let mut new = old.clone();
    let mut trace = Trace::default();
    change(&mut new, &mut trace)?;
    if new == old {
        return Ok(None);
    }

    let layout = Layout::of(document);
    let mut origins = ItemOrigins::new();
    trace.collect_origins(root, &mut origins);
    let mut shared_anchor = None;
    for attempt in ATTEMPTS {
        let mut editor = Editor::new(&layout, &origins, attempt.writes_safest_style);
        editor.edit(root, &old, &new, Parent::Root);
        if document.has_anchors && shared_anchor.is_none() {
            shared_anchor = editor.find_shared_anchor();
        }
        if let Some(text) = editor.finish(attempt.may_add_final_newline)
            && parses_as(&text, &new, document)
        {
            return Ok(Some((document.span.clone(), text)));
        }
    }
    Err(unsafe_edit(document, shared_anchor))
}

/// The error for an edit that no attempt could write with the intended value.
fn unsafe_edit(document: &Document<'_>, shared_anchor: Option<SharedAnchor>) -> Error {
    let Some(SharedAnchor {
        anchor_line,
        alias_line,
    }) = shared_anchor
    else {
        let message = "this edit cannot be made without also changing another value in the \
                       document; make the change by hand";
        return Error::new("manifest-unsafe-edit", message).on_line(document.root().line());
    };
    let message = format!(
        "the alias on line {alias_line} refers to this value and would change \
         with it; replace that alias with a copy of the value first"
    );
    Error::new("manifest-unsafe-edit", message).on_line(anchor_line)
}

/// Writes a value as a new YAML document.
pub(crate) fn to_yaml(value: &Value) -> Result<String> {
    // Editing a minimal document gives the default style, and checks the result like any edit.
    let placeholder = "a: 1\n";
    let Some(document) = Reader::new(placeholder).next_document()? else {
        return Ok(placeholder.to_owned());
    };
    let replacement = rewrite(&document, |old, _| {
        old.clone_from(value);
        Ok(())
    })?;
    Ok(text::splice(placeholder, replacement))
}

/// Whether `text` is one document with the expected value. The edit must also not have introduced
/// an ending that parsers disagree about: see [`ends_in_block_scalar_without_newline`].
fn parses_as(text: &str, expected: &Value, original: &Document<'_>) -> bool {
    let mut reader = Reader::new(text);
    let is_right = match reader.next_document() {
        Ok(Some(edited)) => {
            edited.root().value().as_ref() == Ok(expected)
                && (ends_in_block_scalar_without_newline(original)
                    || !ends_in_block_scalar_without_newline(&edited))
        }
        Ok(None) => expected.is_null(),
        Err(_) => false,
    };
    is_right && matches!(reader.next_document(), Ok(None))
}

/// Whether the file ends, without a line break, in a block scalar that keeps its last line break.
/// kubectl adds the missing line break to the value, and other parsers do not.
pub(super) fn ends_in_block_scalar_without_newline(document: &Document<'_>) -> bool {
    let last = document.last_node();
    let span = &last.data().span;
    if !last.is_block_scalar() || span.end != document.source.len() {
        return false;
    }
    let written = &document.source[span.start..];
    // A header such as `|2-` has at most three characters.
    let strips_line_break = written.bytes().take(3).any(|byte| byte == b'-');
    !written.ends_with(LINE_BREAKS) && !strips_line_break
}
