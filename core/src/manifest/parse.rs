//! Turns the parser's events into trees, within limits. The only user of `granit-parser`.

use std::collections::HashMap;
use std::ops::Range;

use granit_parser::{
    ErrorKind, Event, Options, Parser, ScalarKind, ScanError, Span, StrInput, StructureStyle,
};

use super::tree::{Document, Entry, Node, Shape, Style};
use crate::error::{Error, Result};
use crate::text;

/// The deepest nesting, aliases expanded. Large CRDs reach about 40.
pub(super) const MAX_DEPTH: usize = 100;
/// How much the aliases of one file may add to it, in the units of [`Size::weight`].
pub(super) const MAX_EXPANSION: usize = 32 << 20;
/// About what a value takes in memory, apart from its text.
pub(super) const NODE_WEIGHT: usize = 64;

/// What a node amounts to with its aliases expanded.
#[derive(Clone, Copy)]
struct Size {
    weight: usize,
    height: usize,
}

/// A collection whose end has not been read yet.
struct Open {
    index: usize,
    anchor: usize,
    size: Size,
    children: usize,
    last_child: usize,
    /// Whether this is the `items` list of the document's top mapping.
    is_items: bool,
    flow: bool,
}

/// Reads the documents of a text one at a time.
pub(crate) struct Reader<'a> {
    source: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    expansion: usize,
    /// Where the last document ended.
    read_to: usize,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(source: &'a str) -> Self {
        let mut options = Options::default();
        options.flow_nesting_limit = MAX_DEPTH + 1;
        options.block_nesting_limit = MAX_DEPTH + 1;
        options.emit_anchor_events = true;
        Self {
            source,
            parser: Parser::new_from_str_with_options(source, options),
            expansion: 0,
            read_to: 0,
        }
    }

    /// The next document that is not empty.
    pub(crate) fn next_document(&mut self) -> Result<Option<Document<'a>>> {
        self.read(None)
    }

    /// Like [`Self::next_document`], but hands over each entry of a top-level `items` list as it ends,
    /// and may leave it out of the tree. A List of any length then needs the memory of one item.
    pub(crate) fn next_list(&mut self, on_item: OnItem<'_>) -> Result<Option<Document<'a>>> {
        self.read(Some(on_item))
    }

    fn read(&mut self, mut on_item: Option<OnItem<'_>>) -> Result<Option<Document<'a>>> {
        let mut document = Document {
            source: self.source,
            span: 0..0,
            body: self.read_to,
            has_anchors: false,
            entries: Vec::new(),
        };
        let mut open: Vec<Open> = Vec::new();
        let mut anchors: HashMap<usize, (usize, Size)> = HashMap::new();
        let mut last_anchored = 0;
        while let Some(event) = self.parser.next_event() {
            let (event, span) = event.map_err(|error| syntax_error(&error))?;
            let fault = |code, message: String| {
                Error::new(code, message).at(span.start.line(), span.start.col() + 1)
            };
            let index = document.entries.len();
            let mut push = |shape, bytes, anchor: usize, is_tagged: bool| {
                let properties = u8::from(anchor != 0) + u8::from(is_tagged);
                document.entries.push(Entry {
                    shape,
                    span: bytes,
                    line: span.start.line(),
                    next: index + 1,
                    properties,
                });
            };
            let (index, anchor, size) = match event {
                Event::Scalar {
                    value,
                    style,
                    anchor_id,
                    tag,
                    ..
                } => {
                    let size = Size {
                        weight: NODE_WEIGHT + value.len(),
                        height: 0,
                    };
                    let mut at = bytes(&span);
                    let style = match (style.kind(), style.block_syntax()) {
                        (_, Some(block)) => {
                            at.start = block
                                .header_byte_range(&span)
                                .map_or(at.start, |header| header.start);
                            Style::Block {
                                indent: block.content_indent,
                            }
                        }
                        (ScalarKind::SingleQuoted, _) => Style::Single,
                        (ScalarKind::DoubleQuoted, _) => Style::Double,
                        _ => Style::Plain,
                    };
                    // The parser spells an omitted value as "~".
                    let text = if style == Style::Plain && at.is_empty() {
                        "".into()
                    } else {
                        value
                    };
                    if style == Style::Plain
                        && open.last().is_some_and(|parent| parent.flow)
                        && is_misread_in_flow(&text, &self.source[at.end..])
                    {
                        return Err(fault(
                            "yaml-ambiguous",
                            misread("put it in quotes, or a space after its colon"),
                        ));
                    }
                    let (is_tagged, tag) = (
                        tag.is_some(),
                        tag.map(|tag| {
                            tag.suffix_in_namespace("tag:yaml.org,2002:")
                                .unwrap_or("str".into())
                                .into()
                        }),
                    );
                    push(Shape::Scalar { text, style, tag }, at, anchor_id, is_tagged);
                    (index, anchor_id, size)
                }
                Event::Anchor { name, .. }
                    if !name
                        .bytes()
                        .all(|c| c.is_ascii_alphanumeric() || b"_-".contains(&c)) =>
                {
                    return Err(fault(
                        "yaml-ambiguous",
                        misread("name the anchor with letters, digits, - and _ alone"),
                    ));
                }
                Event::Alias { anchor_id, .. } => {
                    // An anchor is recorded when its node ends, so an alias inside that node finds none.
                    let Some(&(target, size)) = anchors.get(&anchor_id) else {
                        let message =
                            "this alias refers to a node that holds it; write the value out";
                        return Err(fault("yaml-alias-cycle", message.into()));
                    };
                    self.expansion += size.weight;
                    if self.expansion > MAX_EXPANSION {
                        let message = format!(
                            "aliases add over {} MiB to this file; use fewer",
                            MAX_EXPANSION >> 20
                        );
                        return Err(fault("too-large", message));
                    }
                    if open.len() + size.height > MAX_DEPTH {
                        return Err(fault("too-deep", too_deep()));
                    }
                    push(Shape::Alias(target), bytes(&span), 0, false);
                    (index, 0, size)
                }
                Event::SequenceStart {
                    anchor_id,
                    style,
                    ref tag,
                    ..
                }
                | Event::MappingStart {
                    anchor_id,
                    style,
                    ref tag,
                    ..
                } => {
                    if open.len() == MAX_DEPTH {
                        return Err(fault("too-deep", too_deep()));
                    }
                    let is_list = matches!(event, Event::SequenceStart { .. });
                    let flow = style == StructureStyle::Flow;
                    push(
                        if is_list {
                            Shape::List { flow }
                        } else {
                            Shape::Map { flow }
                        },
                        bytes(&span),
                        anchor_id,
                        tag.is_some(),
                    );
                    let is_items =
                        is_list && matches!(&open[..], [top] if follows_items_key(&document, top));
                    let size = Size {
                        weight: NODE_WEIGHT,
                        height: 1,
                    };
                    open.push(Open {
                        index,
                        anchor: anchor_id,
                        size,
                        children: 0,
                        last_child: 0,
                        is_items,
                        flow,
                    });
                    continue;
                }
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                    let Some(done) = open.pop() else { continue };
                    let entry = &mut document.entries[done.index];
                    (entry.next, entry.span.end) = (
                        index,
                        if done.flow {
                            bytes(&span).end
                        } else {
                            bytes(&span).start
                        },
                    );
                    (done.index, done.anchor, done.size)
                }
                Event::DocumentStart { explicit, .. } => {
                    document.body = if explicit {
                        bytes(&span).end
                    } else {
                        self.read_to
                    };
                    continue;
                }
                Event::DocumentEnd { explicit, .. } => {
                    // The parser may stop short of the comments that follow, which an edit could swallow.
                    let end = next_token(
                        self.source,
                        if explicit {
                            bytes(&span).end
                        } else {
                            bytes(&span).start
                        },
                    );
                    let end = if explicit && end < self.source.len() {
                        bytes(&span).end
                    } else {
                        end
                    };
                    document.span = std::mem::replace(&mut self.read_to, end)..end;
                    check_line_breaks(&document)?;
                    if !document.is_blank() {
                        return Ok(Some(document));
                    }
                    document.entries.clear();
                    anchors.clear();
                    continue;
                }
                _ => continue,
            };
            if anchor != 0 {
                anchors.insert(anchor, (index, size));
                document.has_anchors = true;
                last_anchored = last_anchored.max(index);
            }
            let Some(parent) = open.last_mut() else {
                continue;
            };
            parent.size.weight += size.weight;
            parent.size.height = parent.size.height.max(size.height + 1);
            parent.children += 1;
            parent.last_child = index;
            if parent.is_items
                && let Some(on_item) = &mut on_item
            {
                on_item(document.node(index))?;
                // A later alias may still need an anchored node.
                if last_anchored < index && parent.anchor == 0 {
                    document.entries.truncate(index);
                }
            }
        }
        Ok(None)
    }
}

type OnItem<'f> = &'f mut dyn FnMut(Node<'_>) -> Result<()>;

fn follows_items_key(document: &Document<'_>, top: &Open) -> bool {
    let is_map = matches!(document.entries[top.index].shape, Shape::Map { .. });
    is_map && top.children % 2 == 1 && document.node(top.last_child).text() == Some("items")
}

/// kubectl reads `[a:]` as one string and `[?a]` as a mapping. YAML 1.2 has it the other way round.
fn is_misread_in_flow(text: &str, following: &str) -> bool {
    text.starts_with('?')
        || (!text.is_empty()
            && matches!(
                following.as_bytes(),
                [b':', b',' | b']' | b'}' | b'[' | b'{', ..]
            ))
}

/// In YAML, kubectl ends a line at these characters, even inside a comment.
fn check_line_breaks(document: &Document<'_>) -> Result<()> {
    let text = &document.source[document.span.clone()];
    let found = if text.is_ascii() {
        None
    } else {
        text.find(['\u{85}', '\u{2028}', '\u{2029}'])
    };
    match found.filter(|_| !super::scalar::is_json(text.trim_start_matches('\u{feff}'))) {
        Some(at) => {
            let error = Error::new(
                "yaml-ambiguous",
                misread("remove the Unicode line separator, or escape it in double quotes"),
            );
            Err(error.on_line(text::line_at(document.source, document.span.start + at)))
        }
        None => Ok(()),
    }
}

/// Past white space and comments.
pub(super) fn next_token(source: &str, at: usize) -> usize {
    let mut rest = source.get(at..).unwrap_or_default();
    loop {
        rest = rest.trim_start_matches([' ', '\t', '\n', '\r', '\u{feff}']);
        if !rest.starts_with('#') {
            return source.len() - rest.len();
        }
        rest = rest.trim_start_matches(|c| c != '\n' && c != '\r');
    }
}

fn misread(advice: &str) -> String {
    format!("kubectl and other YAML readers take this differently; {advice}")
}

fn bytes(span: &Span) -> Range<usize> {
    // Offsets are absent only for input that is not a `str`.
    span.byte_range().unwrap_or_default()
}

pub(super) fn too_deep() -> String {
    format!("this is nested over {MAX_DEPTH} levels deep; check that it is the right file")
}

fn syntax_error(error: &ScanError) -> Error {
    let fault = match error.kind() {
        ErrorKind::RecursionLimitExceeded => Error::new("too-deep", too_deep()),
        _ => Error::new(
            "yaml-syntax",
            format!(
                "this is not valid YAML: {}; mend the file",
                text::printable(&error.info())
            ),
        ),
    };
    fault.at(error.marker().line(), error.marker().col() + 1)
}
