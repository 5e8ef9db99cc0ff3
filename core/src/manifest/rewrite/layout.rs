//! Where each node's punctuation stands. The parser reports only where scalars do.

use std::ops::Range;

use crate::manifest::tree::{Document, Node, Shape, Style};
use crate::manifest::{parse, scalar};

/// Byte offsets of one node. In `- &a x`, the dash is `lead`, and `intro` is just past it.
#[derive(Clone, Default)]
pub(super) struct Place {
    /// The start of its entry: its dash, or its key.
    pub lead: usize,
    /// Past the dash or colon that introduces it.
    pub intro: usize,
    pub tag: Range<usize>,
    /// Past its anchor and tag.
    pub properties_end: usize,
    pub begin: usize,
    /// Past its last character. Comments and blank lines that follow are outside.
    pub end: usize,
    /// Whether it is the omitted value of a key that has no colon.
    pub lacks_colon: bool,
}

pub(super) struct Layout<'d> {
    pub document: &'d Document<'d>,
    /// The source up to the document's end.
    pub source: &'d str,
    pub newline: &'static str,
    pub is_json: bool,
    places: Vec<Place>,
    /// By node index: how far mappings, and how far lists, are indented under their keys.
    indents: [Vec<(usize, usize)>; 2],
}

const BREAKS: [char; 2] = ['\n', '\r'];

impl<'d> Layout<'d> {
    pub(super) fn of(document: &'d Document<'d>) -> Self {
        let source = &document.source[..document.span.end];
        let own = &source[document.span.start..];
        let sample = if own.contains(BREAKS) {
            own
        } else {
            document.source
        };
        let newline = match sample.find(BREAKS).map(|at| &sample.as_bytes()[at..]) {
            Some([b'\r', b'\n', ..]) => "\r\n",
            Some([b'\r', ..]) => "\r",
            _ => "\n",
        };
        let places = vec![Place::default(); document.entries.len()];
        let mut layout = Self {
            document,
            source,
            newline,
            is_json: false,
            places,
            indents: Default::default(),
        };
        let root = document.root();
        layout.walk(root, document.body, document.body);
        let at = layout.at(root);
        layout.is_json = (root.is_flow() || root.style() == Some(Style::Double))
            && scalar::is_json(&source[at.begin..at.end]);
        // An item of a List is edited alone, and its own dash shows how far that file indents lists.
        let (begin, is_list) = (
            layout.at(root).begin,
            root.is_block() && root.items().is_some(),
        );
        if is_list && layout.column(begin) > 0 {
            layout.indents[1].push((0, layout.column(begin)));
        }
        layout
            .indents
            .iter_mut()
            .for_each(|indents| indents.sort_unstable());
        layout
    }

    pub(super) fn at(&self, node: Node<'_>) -> &Place {
        &self.places[node.index]
    }

    /// Records a node and all inside it, and gives its end.
    fn walk(&mut self, node: Node<'d>, lead: usize, intro: usize) -> usize {
        let mut place = Place {
            lead,
            intro,
            properties_end: intro,
            ..Place::default()
        };
        for _ in 0..node.entry().properties {
            let start = self.next_token(place.properties_end);
            let rest = &self.source[start..];
            let ends = |c: char| {
                c.is_ascii_whitespace() || (",[]{}".contains(c) && !rest.starts_with("!<"))
            };
            place.properties_end = start + rest.find(ends).unwrap_or(rest.len());
            if rest.starts_with('!') {
                place.tag = start..place.properties_end;
            }
        }
        let span = node.entry().span.clone();
        (place.begin, place.end) = match node.entry().shape {
            Shape::Scalar {
                style: Style::Block { indent },
                ..
            } => (span.start, self.block_scalar_end(span, indent as usize)),
            Shape::Scalar { .. } if span.is_empty() => (place.properties_end, place.properties_end),
            Shape::Scalar { .. } | Shape::Alias(_) => (span.start, span.end),
            Shape::List { .. } | Shape::Map { .. } => {
                let begin = self.next_token(place.properties_end);
                (begin, self.walk_entries(node, begin))
            }
        };
        let end = place.end;
        self.places[node.index] = place;
        end
    }

    fn walk_entries(&mut self, node: Node<'d>, begin: usize) -> usize {
        let is_map = matches!(node.entry().shape, Shape::Map { .. });
        let has_brackets = node.is_flow() && self.is(begin, if is_map { b'{' } else { b'[' });
        let mut at = begin + usize::from(has_brackets);
        let mut children = node.children();
        while let Some(first) = children.next() {
            let lead = self.next_token(self.past(at, b',').unwrap_or(at));
            if !is_map {
                at = self.walk(first, lead, lead + usize::from(node.is_block()));
                continue;
            }
            let is_explicit = self.is(lead, b'?') && first.entry().span.start != lead;
            let key_end = self.walk(first, lead, lead + usize::from(is_explicit));
            let Some(value) = children.next() else { break };
            let colon = self.past(key_end, b':');
            at = self.walk(value, lead, colon.unwrap_or(key_end));
            self.places[value.index].lacks_colon = colon.is_none();
            if value.is_block() && self.starts_line(self.at(value).begin) {
                let indent = self
                    .column(self.at(value).begin)
                    .saturating_sub(self.column(lead));
                self.indents[usize::from(value.items().is_some())].push((value.index, indent));
            }
        }
        if has_brackets {
            (self.next_token(self.past(at, b',').unwrap_or(at)) + 1).min(self.source.len())
        } else {
            at
        }
    }

    /// The end of its last line of content. Blank lines after that are content only with `+`.
    fn block_scalar_end(&self, span: Range<usize>, indent: usize) -> usize {
        let mut end = self.header_end(span.start);
        let keeps = self.source[span.start..end].contains('+');
        let mut start = self.next_line(end);
        while start < span.end.min(self.source.len()) {
            let line_end = self.line_end(start);
            let line = &self.source[start..line_end];
            let is_blank =
                line.bytes().all(|byte| byte == b' ') && (line.len() <= indent || indent == 0);
            if line_end <= span.end && (keeps || !is_blank) {
                end = line_end;
            }
            start = self.next_line(start);
        }
        end
    }

    /// How far the nearest mapping, or list, is indented under its key.
    pub(super) fn indent_near(&self, node: Node<'_>, of_list: bool) -> Option<usize> {
        let indents = &self.indents[usize::from(of_list)];
        let next = indents.partition_point(|(index, _)| *index < node.index);
        let around = indents[next.saturating_sub(1)..].iter().take(2);
        around
            .min_by_key(|(index, _)| index.abs_diff(node.index))
            .map(|(_, indent)| *indent)
    }

    /// Whether a flow collection has its brackets. The one pair in `[a: 1]` has none.
    pub(super) fn has_brackets(&self, node: Node<'_>) -> bool {
        node.is_flow()
            && self.is(
                self.at(node).begin,
                if node.items().is_some() { b'[' } else { b'{' },
            )
    }

    pub(super) fn is(&self, at: usize, byte: u8) -> bool {
        self.source.as_bytes().get(at) == Some(&byte)
    }

    /// Past the next token, if it is this character.
    pub(super) fn past(&self, at: usize, byte: u8) -> Option<usize> {
        Some(self.next_token(at))
            .filter(|&at| self.is(at, byte))
            .map(|at| at + 1)
    }

    fn next_token(&self, at: usize) -> usize {
        parse::next_token(self.source, at)
    }

    pub(super) fn past_spaces(&self, at: usize) -> usize {
        self.source.len() - self.source[at..].trim_start_matches([' ', '\t']).len()
    }

    pub(super) fn header_end(&self, begin: usize) -> usize {
        self.source.len()
            - self.source[begin + 1..]
                .trim_start_matches(|c: char| c.is_ascii_digit() || "+-".contains(c))
                .len()
    }

    pub(super) fn line_start(&self, at: usize) -> usize {
        let start = self.source[..at].rfind(BREAKS).map_or(0, |end| end + 1);
        at - self.source[start..at].trim_start_matches('\u{feff}').len()
    }

    pub(super) fn line_end(&self, at: usize) -> usize {
        self.source[at..]
            .find(BREAKS)
            .map_or(self.source.len(), |length| at + length)
    }

    pub(super) fn next_line(&self, at: usize) -> usize {
        let end = self.line_end(at);
        (end + 1 + usize::from(self.source[end..].starts_with("\r\n"))).min(self.source.len())
    }

    /// Whether only white space precedes it on its line.
    pub(super) fn starts_line(&self, at: usize) -> bool {
        let before = self.source[..at].trim_end_matches([' ', '\t', '\u{feff}']);
        before.is_empty() || before.ends_with(BREAKS)
    }

    /// Whether only white space or a comment follows it on its line.
    pub(super) fn ends_line(&self, at: usize) -> bool {
        matches!(
            self.source.as_bytes().get(self.past_spaces(at)),
            None | Some(b'\n' | b'\r' | b'#')
        )
    }

    /// The comment that follows it on its line, with the spaces before that.
    pub(super) fn comment_after(&self, at: usize) -> &'d str {
        if self.is(self.past_spaces(at), b'#') {
            &self.source[at..self.line_end(at)]
        } else {
            ""
        }
    }

    /// Whether the last thing before it is a block scalar that takes in the blank lines below it.
    pub(super) fn follows_keeping_scalar(&self, at: usize) -> bool {
        let last = self
            .places
            .partition_point(|place| place.begin < at)
            .checked_sub(1)
            .map(|index| &self.places[index]);
        last.is_some_and(|place| {
            (self.is(place.begin, b'|') || self.is(place.begin, b'>'))
                && self.source[place.begin..self.header_end(place.begin)].contains('+')
        })
    }

    pub(super) fn column(&self, at: usize) -> usize {
        at - self.line_start(at)
    }

    /// The white space that starts its line.
    pub(super) fn margin(&self, at: usize) -> &'d str {
        let start = self.line_start(at);
        &self.source[start..self.past_spaces(start)]
    }

    /// The column of the `#`, if the line that starts here is a comment and not part of a scalar.
    pub(super) fn comment_line(&self, start: usize) -> Option<usize> {
        let mark = Some(self.past_spaces(start)).filter(|&mark| self.is(mark, b'#'))?;
        let before = self
            .places
            .partition_point(|place| place.begin <= mark)
            .checked_sub(1);
        let in_scalar = before.is_some_and(|index| {
            self.document.node(index).style().is_some() && mark < self.places[index].end
        });
        (!in_scalar).then_some(mark - start)
    }
}
