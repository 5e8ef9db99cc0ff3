//! Moves through YAML text by lines and tokens. Every position is a byte offset.

use crate::manifest::parse;

pub(super) const LINE_BREAKS: [char; 2] = ['\n', '\r'];
pub(super) const BYTE_ORDER_MARK: char = '\u{feff}';

#[derive(Clone, Copy)]
pub(super) struct Source<'d> {
    pub text: &'d str,
}

impl<'d> Source<'d> {
    pub(super) fn new(text: &'d str) -> Self {
        Self { text }
    }

    pub(super) fn has_byte(self, offset: usize, byte: u8) -> bool {
        self.text.as_bytes().get(offset) == Some(&byte)
    }

    /// Skips whitespace and comments.
    pub(super) fn next_token(self, offset: usize) -> usize {
        parse::next_token(self.text, offset)
    }

    /// The offset after the next token, if that token is `byte`.
    pub(super) fn after_token(self, offset: usize, byte: u8) -> Option<usize> {
        let token = self.next_token(offset);
        self.has_byte(token, byte).then_some(token + 1)
    }

    /// Skips whitespace, comments and at most one comma.
    pub(super) fn next_entry(self, offset: usize) -> usize {
        let after_comma = self.after_token(offset, b',').unwrap_or(offset);
        self.next_token(after_comma)
    }

    /// Skips spaces and tabs.
    pub(super) fn skip_spaces(self, offset: usize) -> usize {
        let rest = self.text[offset..].trim_start_matches([' ', '\t']);
        self.text.len() - rest.len()
    }

    /// The spaces and tabs that start at an offset.
    pub(super) fn spaces_at(self, offset: usize) -> &'d str {
        &self.text[offset..self.skip_spaces(offset)]
    }

    /// The end of the block scalar header, such as `|2-`, that begins at `start`.
    pub(super) fn block_header_end(self, start: usize) -> usize {
        let is_indicator = |c: char| c.is_ascii_digit() || "+-".contains(c);
        let rest = self.text[start + 1..].trim_start_matches(is_indicator);
        self.text.len() - rest.len()
    }

    /// The start of the line that holds an offset, after any byte order mark.
    pub(super) fn line_start(self, offset: usize) -> usize {
        let previous_break = self.text[..offset].rfind(LINE_BREAKS);
        let start = previous_break.map_or(0, |line_break| line_break + 1);
        offset
            - self.text[start..offset]
                .trim_start_matches(BYTE_ORDER_MARK)
                .len()
    }

    /// The end of the line that holds an offset, before its line break.
    pub(super) fn line_end(self, offset: usize) -> usize {
        match self.text[offset..].find(LINE_BREAKS) {
            Some(length) => offset + length,
            None => self.text.len(),
        }
    }

    /// The start of the next line, or the end of the text.
    pub(super) fn next_line(self, offset: usize) -> usize {
        let end = self.line_end(offset);
        let break_length = if self.text[end..].starts_with("\r\n") {
            2
        } else {
            1
        };
        (end + break_length).min(self.text.len())
    }

    /// Whether only whitespace precedes the offset on its line.
    pub(super) fn starts_line(self, offset: usize) -> bool {
        let before = self.text[..offset].trim_end_matches([' ', '\t', BYTE_ORDER_MARK]);
        before.is_empty() || before.ends_with(LINE_BREAKS)
    }

    /// Whether only whitespace or a comment follows the offset on its line.
    pub(super) fn ends_line(self, offset: usize) -> bool {
        let next_byte = self.text.as_bytes().get(self.skip_spaces(offset));
        matches!(next_byte, None | Some(b'\n' | b'\r' | b'#'))
    }

    /// The comment that directly follows an offset, with the spaces before it, or else "".
    pub(super) fn comment_after(self, offset: usize) -> &'d str {
        if self.has_byte(self.skip_spaces(offset), b'#') {
            &self.text[offset..self.line_end(offset)]
        } else {
            ""
        }
    }

    pub(super) fn column(self, offset: usize) -> usize {
        offset - self.line_start(offset)
    }

    /// The indentation of the line that holds an offset.
    pub(super) fn indentation(self, offset: usize) -> &'d str {
        self.spaces_at(self.line_start(offset))
    }
}
