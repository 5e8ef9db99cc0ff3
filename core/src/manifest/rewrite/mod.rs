//! Makes a document's text say a new value, by splicing only where the two values differ.

mod block;
mod entries;
mod flow;
mod layout;
mod strings;
mod trace;
mod write;

use std::ops::Range;

use layout::Layout;
use serde_json::Value;
use trace::Partners;
pub(super) use trace::{Event, Trace};
use write::{Model, Parent, Writer};

use super::parse::Reader;
use super::tree::{Document, Node, Shape, Style};
use crate::error::{Error, Result};

/// Changes a document's value, and gives its span of the source with its new text, unless it stays the same.
pub(super) fn rewrite(
    document: &Document<'_>,
    change: impl FnOnce(&mut Value, &mut Trace) -> Result<()>,
) -> Result<Option<(Range<usize>, String)>> {
    let old = document.root().value()?;
    let mut new = old.clone();
    let mut trace = Trace::default();
    change(&mut new, &mut trace)?;
    if new == old {
        return Ok(None);
    }
    let layout = Layout::of(document);
    let mut partners = Partners::new();
    trace.collect(document.root(), &mut partners);
    let mut shared = None;
    // What stands around a block scalar can change it. The later attempts give up some style to rule that out.
    for (cautious, may_end_line) in [(false, false), (true, false), (false, true), (true, true)] {
        let mut editor = Editor {
            layout: &layout,
            writer: Writer {
                layout: &layout,
                cautious,
            },
            partners: &partners,
            splices: Vec::new(),
        };
        editor.edit(document.root(), &old, &new, Parent::Root);
        if document.has_anchors && shared.is_none() {
            shared = editor.shared_anchor();
        }
        if let Some(text) = editor
            .finish(may_end_line)
            .filter(|text| says(text, &new, document))
        {
            return Ok(Some((document.span.clone(), text)));
        }
    }
    let (line, message) = match shared {
        Some((anchor, alias)) => (
            anchor,
            format!("the alias on line {alias} shares this value and would change with it; write that one out first"),
        ),
        None => (
            document.root().line(),
            "this document cannot be edited so without changing another value; make the change by hand".into(),
        ),
    };
    Err(Error::new("manifest-unsafe-edit", message).on_line(line))
}

/// A value as a new YAML document.
pub(crate) fn fresh(value: &Value) -> Result<String> {
    let seed = "a: 1\n";
    let document = Reader::new(seed).next_document()?;
    let change = document
        .map(|document| {
            rewrite(&document, |old, _| {
                old.clone_from(value);
                Ok(())
            })
        })
        .transpose()?
        .flatten();
    Ok(crate::text::splice(seed, change))
}

/// Whether a text has this value, and ends no less clearly than the document that it replaces.
fn says(text: &str, value: &Value, before: &Document<'_>) -> bool {
    let mut reader = Reader::new(text);
    let agrees = match reader.next_document() {
        Ok(Some(after)) => {
            after.root().value().as_ref() == Ok(value)
                && (ends_unclearly(before) || !ends_unclearly(&after))
        }
        Ok(None) => value.is_null(),
        Err(_) => false,
    };
    agrees && matches!(reader.next_document(), Ok(None))
}

/// Whether the file ends inside a block scalar that keeps its last line break, without having one.
/// kubectl supplies that line break, and other readers do not.
pub(super) fn ends_unclearly(document: &Document<'_>) -> bool {
    let last = document.node(document.entries.len() - 1);
    let written = &document.source[last.entry().span.start..];
    matches!(last.style(), Some(Style::Block { .. }))
        && last.entry().span.end == document.source.len()
        && !written.ends_with(['\n', '\r'])
        && !written.bytes().take(3).any(|byte| byte == b'-')
}

struct Splice {
    span: Range<usize>,
    text: String,
    /// Whether the text is whole lines, which need a line ending before them at the end of a file.
    is_lines: bool,
}

struct Editor<'d> {
    layout: &'d Layout<'d>,
    writer: Writer<'d>,
    partners: &'d Partners,
    splices: Vec<Splice>,
}

impl<'d> Editor<'d> {
    fn splice(&mut self, span: Range<usize>, text: impl Into<String>) {
        self.splices.push(Splice {
            span,
            text: text.into(),
            is_lines: false,
        });
    }

    fn insert_lines(&mut self, at: usize, text: String) {
        if !text.is_empty() {
            self.splices.push(Splice {
                span: at..at,
                text,
                is_lines: true,
            });
        }
    }

    fn edit(&mut self, node: Node<'d>, old: &Value, new: &Value, parent: Parent<'d>) {
        if old == new {
            return;
        }
        let entries = match (&node.entry().shape, old, new) {
            (Shape::Map { .. }, Value::Object(old), Value::Object(new))
                if !old.is_empty() && !new.is_empty() =>
            {
                entries::of_map(node, old, new)
            }
            (Shape::List { .. }, Value::Array(old), Value::Array(new))
                if !old.is_empty() && !new.is_empty() =>
            {
                entries::of_list(node, old, new, self.partners.get(&node.index))
            }
            (_, Value::String(old), Value::String(new))
                if self.edit_string(node, old, new).is_some() =>
            {
                return;
            }
            _ => return self.replace(node, new, parent),
        };
        if node.is_block() {
            self.edit_block(node, &entries);
        } else if self.layout.has_brackets(node) && entries.slots.iter().any(|slot| !slot.goes()) {
            self.edit_flow(node, &entries);
        } else {
            self.replace(node, new, parent);
        }
    }

    /// Writes a node anew.
    fn replace(&mut self, node: Node<'d>, new: &Value, parent: Parent<'d>) {
        let (layout, at) = (self.layout, self.layout.at(node));
        let keeps_tag = new.is_string()
            && matches!(&node.entry().shape, Shape::Scalar { tag: Some(tag), .. } if &**tag == "str");
        if !keeps_tag && !at.tag.is_empty() {
            let spaces = &layout.source[..at.tag.start];
            self.splice(
                spaces.trim_end_matches(' ').len().max(at.intro)..at.tag.end,
                "",
            );
        }
        if node.is_flow() {
            self.keep_comments_above(at.begin..at.end);
        }
        let written = self.writer.value(new, Model::Replaced(node), parent);
        let gap = match (at.begin == at.end, parent) {
            (true, _) if at.lacks_colon => ": ",
            (true, _) => " ",
            // `"a":1` is JSON, but `a:b` is one word.
            (false, Parent::Flow { .. })
                if at.begin == at.intro
                    && !layout.is_json
                    && layout.source[..at.intro].ends_with(':') =>
            {
                " "
            }
            _ => "",
        };
        let is_block_scalar = matches!(node.style(), Some(Style::Block { .. }));
        if written.body.is_empty() && !node.is_block() && !is_block_scalar {
            return self.splice(at.begin..at.end, format!("{gap}{}", written.head));
        }

        let lines = layout.next_line(at.end);
        let after_marker = matches!(parent, Parent::Root)
            && !layout.starts_line(at.begin)
            && layout.source[..at.intro].ends_with("---");
        if matches!(parent, Parent::Root) && (layout.starts_line(at.begin) || after_marker) {
            let start = if after_marker {
                at.begin
            } else {
                layout.line_start(at.begin)
            };
            let lead = if after_marker { layout.newline } else { "" };
            self.splice(
                start..start,
                format!("{lead}{}{}{}", written.head, layout.newline, written.body),
            );
            let comment = layout.comment_after(at.end).trim_start();
            if !node.is_block() && !comment.is_empty() {
                self.splice(start..start, format!("{comment}{}", layout.newline));
            }
            return self.remove_lines(start..lines, 0);
        }
        if layout.starts_line(at.begin) && at.begin < at.end {
            if !written.head.is_empty() {
                self.splice(
                    at.properties_end..at.properties_end,
                    format!(" {}", written.head),
                );
            }
            self.insert_lines(layout.line_start(at.begin), written.body);
            return self.remove_lines(layout.line_start(at.begin)..lines, 0);
        }
        // The node starts on the line of its key or dash.
        let first_end = match () {
            () if node.is_block() => layout.line_end(at.begin),
            () if is_block_scalar => layout.header_end(at.begin),
            () => at.end,
        };
        match written.head.is_empty() {
            true => self.splice(at.properties_end..first_end, ""),
            false => self.splice(at.begin..first_end, format!("{gap}{}", written.head)),
        }
        self.insert_lines(layout.next_line(first_end), written.body);
        self.remove_lines(layout.next_line(first_end)..lines, 0);
    }

    /// Copies the comment lines of a span that is about to go to above its first line.
    fn keep_comments_above(&mut self, span: Range<usize>) {
        let layout = self.layout;
        if !layout.source[span.clone()].contains('#') {
            return;
        }
        let starts = std::iter::successors(Some(layout.next_line(span.start)), |&at| {
            Some(layout.next_line(at))
        });
        let comments = starts
            .take_while(|&at| at < span.end)
            .filter_map(|at| Some(at + layout.comment_line(at)?));
        let lines = comments.flat_map(|mark| {
            [
                layout.margin(span.start),
                &layout.source[mark..layout.line_end(mark)],
                layout.newline,
            ]
        });
        self.insert_lines(layout.line_start(span.start), lines.collect());
    }

    /// The text of a node that moves, from `span`, with its own edits made.
    fn moved(
        &mut self,
        span: Range<usize>,
        node: Node<'d>,
        values: (&Value, &Value),
        parent: Parent<'d>,
    ) -> String {
        let first = self.splices.len();
        self.edit(node, values.0, values.1, parent);
        let own = self.splices.split_off(first);
        // Lines that were added below its trailing comments still belong to it.
        let clamp = |at: usize| at.min(span.end);
        let own = own
            .into_iter()
            .map(|splice| Splice {
                span: clamp(splice.span.start)..clamp(splice.span.end),
                ..splice
            })
            .collect();
        self.assemble(span, own).unwrap_or_default()
    }

    /// A span of the source with splices made. Gives `None` if they overlap.
    fn assemble(&self, span: Range<usize>, mut splices: Vec<Splice>) -> Option<String> {
        splices.sort_by_key(|splice| (splice.span.start, splice.span.end));
        let (mut out, mut kept) = (String::with_capacity(span.len()), span.start);
        for splice in splices {
            out += self.layout.source.get(kept..splice.span.start)?;
            if splice.is_lines
                && !out.trim_start_matches('\u{feff}').is_empty()
                && !out.ends_with(['\n', '\r'])
            {
                out += self.layout.newline;
            }
            out += &splice.text;
            kept = splice.span.end;
        }
        Some(out + self.layout.source.get(kept..span.end)?)
    }

    fn finish(mut self, may_end_line: bool) -> Option<String> {
        let (layout, span) = (self.layout, self.layout.document.span.clone());
        let ends_line = layout.source[span.clone()].ends_with(['\n', '\r']);
        let splices = std::mem::take(&mut self.splices);
        let mut text = self.assemble(span, splices)?;
        if !ends_line && !may_end_line {
            text.truncate(text.trim_end_matches(['\n', '\r']).len());
        }
        Some(text)
    }

    /// The lines of an anchored node that is edited, and of an alias to it.
    fn shared_anchor(&self) -> Option<(usize, usize)> {
        let document = self.layout.document;
        let mut spans: Vec<&Range<usize>> =
            self.splices.iter().map(|splice| &splice.span).collect();
        spans.sort_by_key(|span| (span.start, span.end));
        document.entries.iter().find_map(|alias| {
            let Shape::Alias(target) = alias.shape else {
                return None;
            };
            let at = self.layout.at(document.node(target));
            let over = spans.get(spans.partition_point(|span| span.end <= alias.span.start));
            over.is_none_or(|span| span.start > alias.span.start)
                .then_some(())?;
            let next = spans.get(spans.partition_point(|span| span.end <= at.intro))?;
            (next.start <= self.layout.next_line(at.end))
                .then(|| (crate::text::line_at(document.source, at.intro), alias.line))
        })
    }
}
