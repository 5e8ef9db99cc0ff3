//! Finds the dashes, colons and brackets around each node, and measures how a document is indented.
//! An edit needs these offsets, and the parsed tree does not have them.

use std::ops::Range;

use super::source::{LINE_BREAKS, Source};
use crate::manifest::scalar;
use crate::manifest::tree::{Document, Node, Shape, Style};

/// The byte offsets of one node and of the punctuation before it.
///
/// ```text
/// key: &anchor !tag value
/// ^   ^            ^^    ^
/// |   |            ||    end
/// |   |            |start
/// |   |            properties_end
/// |   indicator_end
/// entry_start
/// ```
#[derive(Clone, Default)]
pub(super) struct Offsets {
    /// The dash or key of the entry that holds the node.
    pub entry_start: usize,
    /// Just after the dash or colon that introduces the node.
    pub indicator_end: usize,
    /// The node's tag. The range is empty if there is none.
    pub tag: Range<usize>,
    /// Just after the node's anchor and tag, which YAML calls its properties.
    pub properties_end: usize,
    pub start: usize,
    /// Just after the node's last character. Trailing comments and blank lines are not included.
    pub end: usize,
    /// Whether the node is the omitted value of a key that has no colon, as in `{a, b: 1}`.
    pub lacks_colon: bool,
}

/// How far one block collection is indented under its key.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Indent {
    node_index: usize,
    width: usize,
}

/// How a document is laid out in its source text.
pub(super) struct Layout<'d> {
    pub document: &'d Document<'d>,
    /// The source up to the end of the document.
    pub source: Source<'d>,
    pub newline: &'static str,
    pub is_json: bool,
    /// The offsets of every node, by node index.
    offsets: Vec<Offsets>,
    /// The indents of the block mappings and of the block lists. Both are sorted by node index.
    map_indents: Vec<Indent>,
    list_indents: Vec<Indent>,
}

impl<'d> Layout<'d> {
    pub(super) fn of(document: &'d Document<'d>) -> Self {
        let source = Source::new(&document.source[..document.span.end]);
        let mut layout = Self {
            document,
            source,
            newline: detect_newline(document),
            is_json: false,
            offsets: vec![Offsets::default(); document.nodes.len()],
            map_indents: Vec::new(),
            list_indents: Vec::new(),
        };
        let root = document.root();
        let root_end = layout.record_node(root, document.content_start, document.content_start);
        let root_start = layout.offsets(root).start;

        let may_be_json = root.is_flow() || root.style() == Some(Style::DoubleQuoted);
        layout.is_json = may_be_json && scalar::is_json(&source.text[root_start..root_end]);

        // When an item of a List is edited alone, its dash shows how far the file indents lists.
        if root.is_block() && root.is_list() {
            let width = source.column(root_start);
            if width > 0 {
                layout.list_indents.push(Indent {
                    node_index: 0,
                    width,
                });
            }
        }
        layout.map_indents.sort_unstable();
        layout.list_indents.sort_unstable();
        layout
    }

    pub(super) fn offsets(&self, node: Node<'_>) -> &Offsets {
        &self.offsets[node.index]
    }

    /// Records the offsets of a node and of everything inside it. Returns the node's end.
    fn record_node(&mut self, node: Node<'d>, entry_start: usize, indicator_end: usize) -> usize {
        let mut offsets = Offsets {
            entry_start,
            indicator_end,
            properties_end: indicator_end,
            ..Offsets::default()
        };
        for _ in 0..node.data().anchor_and_tag_count {
            let property = self.next_property(offsets.properties_end);
            offsets.properties_end = property.end;
            if self.source.has_byte(property.start, b'!') {
                offsets.tag = property;
            }
        }
        let parsed = node.data().span.clone();
        let span = match node.data().shape {
            Shape::Scalar {
                style: Style::Block { indent },
                ..
            } => parsed.start..self.block_scalar_end(parsed, indent as usize),
            Shape::Scalar { .. } if parsed.is_empty() => {
                offsets.properties_end..offsets.properties_end
            }
            Shape::Scalar { .. } | Shape::Alias(_) => parsed,
            Shape::List { .. } | Shape::Map { .. } => {
                let start = self.source.next_token(offsets.properties_end);
                start..self.record_entries(node, start)
            }
        };
        offsets.start = span.start;
        offsets.end = span.end;
        self.offsets[node.index] = offsets;
        span.end
    }

    /// The span of the anchor or tag that follows an offset.
    fn next_property(&self, offset: usize) -> Range<usize> {
        let start = self.source.next_token(offset);
        let rest = &self.source.text[start..];
        let is_verbatim_tag = rest.starts_with("!<");
        let ends_property =
            |c: char| c.is_ascii_whitespace() || (!is_verbatim_tag && ",[]{}".contains(c));
        start..start + rest.find(ends_property).unwrap_or(rest.len())
    }

    /// Records the entries of the collection that begins at `start`. Returns its end.
    fn record_entries(&mut self, collection: Node<'d>, start: usize) -> usize {
        let source = self.source;
        let has_brackets =
            collection.is_flow() && source.has_byte(start, opening_bracket(collection));
        let mut end = start + usize::from(has_brackets);
        if let Some(pairs) = collection.pairs() {
            for (key, value) in pairs {
                end = self.record_pair(key, value, source.next_entry(end));
            }
        } else {
            let dash_length = usize::from(collection.is_block());
            for item in collection.children() {
                let entry_start = source.next_entry(end);
                end = self.record_node(item, entry_start, entry_start + dash_length);
            }
        }
        if !has_brackets {
            return end;
        }
        let closing_bracket = source.next_entry(end);
        (closing_bracket + 1).min(source.text.len())
    }

    /// Records one entry of a mapping. Returns the end of its value.
    fn record_pair(&mut self, key: Node<'d>, value: Node<'d>, entry_start: usize) -> usize {
        let source = self.source;
        let has_question_mark =
            source.has_byte(entry_start, b'?') && key.data().span.start != entry_start;
        let key_end = self.record_node(
            key,
            entry_start,
            entry_start + usize::from(has_question_mark),
        );
        let colon_end = source.after_token(key_end, b':');
        let value_end = self.record_node(value, entry_start, colon_end.unwrap_or(key_end));
        self.offsets[value.index].lacks_colon = colon_end.is_none();

        let value_start = self.offsets(value).start;
        if value.is_block() && source.starts_line(value_start) {
            let indent = Indent {
                node_index: value.index,
                width: source
                    .column(value_start)
                    .saturating_sub(source.column(entry_start)),
            };
            if value.is_list() {
                self.list_indents.push(indent);
            } else {
                self.map_indents.push(indent);
            }
        }
        value_end
    }

    /// The end of a block scalar's last line of content.
    /// Trailing blank lines count as content only if the header has a `+`.
    fn block_scalar_end(&self, span: Range<usize>, indent: usize) -> usize {
        let source = self.source;
        let mut end = source.block_header_end(span.start);
        let keeps_blank_lines = source.text[span.start..end].contains('+');
        let mut line_start = source.next_line(end);
        while line_start < span.end.min(source.text.len()) {
            let line_end = source.line_end(line_start);
            let line = &source.text[line_start..line_end];
            let is_blank =
                line.bytes().all(|byte| byte == b' ') && (line.len() <= indent || indent == 0);
            if line_end <= span.end && (keeps_blank_lines || !is_blank) {
                end = line_end;
            }
            line_start = source.next_line(line_start);
        }
        end
    }

    /// How far the mapping nearest to a node is indented under its key.
    pub(super) fn map_indent_near(&self, node: Node<'_>) -> Option<usize> {
        nearest_width(&self.map_indents, node)
    }

    /// How far the list nearest to a node is indented under its key.
    pub(super) fn list_indent_near(&self, node: Node<'_>) -> Option<usize> {
        nearest_width(&self.list_indents, node)
    }

    /// Whether the node is a flow collection with brackets. The mapping in `[a: 1]` has none.
    pub(super) fn has_brackets(&self, node: Node<'_>) -> bool {
        node.is_flow()
            && self
                .source
                .has_byte(self.offsets(node).start, opening_bracket(node))
    }

    /// Whether the last node before an offset is a `|+` or `>+` scalar, whose value includes the
    /// blank lines below it.
    pub(super) fn follows_scalar_that_keeps_blank_lines(&self, offset: usize) -> bool {
        let Some(index) = self.last_node_before(offset) else {
            return false;
        };
        let source = self.source;
        let start = self.offsets[index].start;
        let is_block_scalar = source.has_byte(start, b'|') || source.has_byte(start, b'>');
        is_block_scalar && source.text[start..source.block_header_end(start)].contains('+')
    }

    /// The column of the `#`, if the line is only a comment and is not inside a scalar.
    pub(super) fn comment_column(&self, line_start: usize) -> Option<usize> {
        let hash = self.source.skip_spaces(line_start);
        if !self.source.has_byte(hash, b'#') {
            return None;
        }
        if let Some(index) = self.last_node_before(hash + 1) {
            let is_scalar = self.document.node(index).style().is_some();
            if is_scalar && hash < self.offsets[index].end {
                return None;
            }
        }
        Some(hash - line_start)
    }

    /// The index of the last node that starts before an offset.
    fn last_node_before(&self, offset: usize) -> Option<usize> {
        let count = self.offsets.partition_point(|node| node.start < offset);
        count.checked_sub(1)
    }
}

/// The document's line ending or, if it has only one line, that of the file.
fn detect_newline(document: &Document<'_>) -> &'static str {
    let mut sample = &document.source[document.span.clone()];
    if !sample.contains(LINE_BREAKS) {
        sample = document.source;
    }
    let first_break = sample.find(LINE_BREAKS).unwrap_or(sample.len());
    match sample.as_bytes()[first_break..] {
        [b'\r', b'\n', ..] => "\r\n",
        [b'\r', ..] => "\r",
        _ => "\n",
    }
}

fn opening_bracket(collection: Node<'_>) -> u8 {
    if collection.is_list() { b'[' } else { b'{' }
}

fn nearest_width(indents: &[Indent], node: Node<'_>) -> Option<usize> {
    let next = indents.partition_point(|indent| indent.node_index < node.index);
    let neighbours = indents[next.saturating_sub(1)..].iter().take(2);
    let nearest = neighbours.min_by_key(|indent| indent.node_index.abs_diff(node.index))?;
    Some(nearest.width)
}
