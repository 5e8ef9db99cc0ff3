//! Edits inside a long string, such as a ConfigMap's embedded file, that leave the rest of it as it is written.

use std::ops::Range;

use similar::{Algorithm, DiffOp};

use super::Editor;
use crate::manifest::scalar;
use crate::manifest::tree::{Node, Style};

const SPACE: [char; 3] = [' ', '\t', '\n'];

/// Words, runs of white space, and single signs.
fn tokens(text: &str) -> Vec<&str> {
    let class = |c: char| {
        if SPACE.contains(&c) {
            Some(false)
        } else {
            c.is_alphanumeric().then_some(true)
        }
    };
    let mut tokens = Vec::new();
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let length = class(first).map_or(first.len_utf8(), |own| {
            rest.find(|c| class(c) != Some(own)).unwrap_or(rest.len())
        });
        let (token, after) = rest.split_at(length);
        tokens.push(token);
        rest = after;
    }
    tokens
}

/// Where each character of a scalar's value that is not white space is written.
/// Every style keeps those in order, however it folds and indents what lies between.
fn written_signs(source: &str, span: Range<usize>, style: Style) -> Vec<Range<usize>> {
    let (mut signs, mut at) = (Vec::new(), span.start);
    while let Some(first) = source
        .get(at..span.end)
        .and_then(|rest| rest.chars().next())
    {
        let second = source[at + first.len_utf8()..]
            .chars()
            .next()
            .unwrap_or_default();
        let (length, is_space) = match (style, first, second) {
            (Style::Single, '\'', _) => (2, false),
            (Style::Double, '\\', 'x' | 'u' | 'U') => {
                let length = 2 + [('x', 2), ('u', 4)]
                    .iter()
                    .find(|(mark, _)| *mark == second)
                    .map_or(8, |(_, digits)| *digits);
                let code = source
                    .get(at + 2..at + length)
                    .and_then(|digits| u32::from_str_radix(digits, 16).ok())
                    .unwrap_or(0);
                // JSON writes a character past the first plane as two escapes.
                (
                    if (0xd800..0xdc00).contains(&code) {
                        12
                    } else {
                        length
                    },
                    char::from_u32(code).is_some_and(|c| SPACE.contains(&c)),
                )
            }
            (Style::Double, '\\', _) => (1 + second.len_utf8(), "nt \t\n\r".contains(second)),
            _ => (first.len_utf8(), SPACE.contains(&first) || first == '\r'),
        };
        signs.extend((!is_space).then_some(at..at + length));
        at += length;
    }
    signs
}

impl<'d> Editor<'d> {
    /// Gives `None`, having changed nothing, if the string is better written anew.
    pub(super) fn edit_string(&mut self, node: Node<'d>, old: &str, new: &str) -> Option<()> {
        let (layout, style) = (self.layout, node.style()?);
        let at = layout.at(node);
        let span = match style {
            Style::Block { .. } => layout.next_line(at.begin)..at.end,
            Style::Single | Style::Double => at.begin + 1..at.end - 1,
            Style::Plain => at.begin..at.end,
        };
        let edges = |text: &'_ str| {
            let inner = crate::text::span_of(text, text.trim_matches(SPACE));
            (!inner.is_empty())
                .then(|| [text[..inner.start].to_owned(), text[inner.end..].to_owned()])
        };
        let is_simple = !matches!(style, Style::Block { .. })
            && !layout.source[span.clone()].contains(['\n', '\r', '\\']);
        let fits = style != Style::Plain || scalar::can_stay_plain(new, true);
        if self.writer.cautious
            || is_simple
            || !fits
            || node.text() != Some(old)
            || edges(old)? != edges(new)?
        {
            return None;
        }

        let (olds, news) = (
            tokens(old.trim_matches(SPACE)),
            tokens(new.trim_matches(SPACE)),
        );
        let signs = written_signs(layout.source, span, style);
        let mut spans: Vec<Range<usize>> = Vec::with_capacity(olds.len());
        let mut seen = 0;
        for token in &olds {
            if token.starts_with(SPACE) {
                spans.push(spans.last()?.end..signs.get(seen)?.start);
            } else {
                let count = token.chars().count();
                spans.push(signs.get(seen)?.start..signs.get(seen + count - 1)?.end);
                seen += count;
            }
        }

        let mut changes = Vec::new();
        for op in similar::capture_diff_slices(Algorithm::Myers, &olds, &news)
            .iter()
            .filter(|op| !matches!(op, DiffOp::Equal { .. }))
        {
            let (gone, text) = (
                op.old_range(),
                self.spelt(&news[op.new_range()].concat(), node)?,
            );
            let start = spans
                .get(gone.start)
                .map_or(spans.last()?.end, |span| span.start);
            changes.push((
                start..if gone.is_empty() {
                    start
                } else {
                    spans[gone.end - 1].end
                },
                text,
            ));
        }
        changes
            .into_iter()
            .for_each(|(span, text)| self.splice(span, text));
        Some(())
    }

    /// A piece of a string as it is written inside this scalar, if its style can hold it.
    fn spelt(&self, text: &str, node: Node<'d>) -> Option<String> {
        let is_literal = self.layout.is(self.layout.at(node).begin, b'|');
        let needs_escape =
            text.contains(|c| scalar::needs_escape(c) && c != '\t' && !(is_literal && c == '\n'));
        match node.style()? {
            Style::Double => Some(scalar::double_quoted(text))
                .map(|quoted| quoted[1..quoted.len() - 1].to_owned()),
            _ if needs_escape => None,
            Style::Single => Some(text.replace('\'', "''")),
            Style::Plain => Some(text.to_owned()),
            Style::Block { indent } => {
                let (margin, mut lines) =
                    (" ".repeat(indent as usize), text.split('\n').peekable());
                let mut out = lines.next()?.to_owned();
                while let Some(line) = lines.next() {
                    let is_blank = line.is_empty() && lines.peek().is_some();
                    out.extend([
                        self.layout.newline,
                        if is_blank { "" } else { &margin },
                        line,
                    ]);
                }
                Some(out)
            }
        }
    }
}
