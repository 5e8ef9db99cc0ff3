//! Finds lines and byte ranges in a text, and replaces them.

use std::ops::Range;

/// The number of the line that holds a byte offset, counted from 1.
pub(crate) fn line_at(text: &str, offset: usize) -> usize {
    1 + memchr::memchr_iter(b'\n', &text.as_bytes()[..offset]).count()
}

/// One line of a text.
pub(crate) struct Line<'a> {
    /// The line number, counted from 1.
    pub number: usize,
    /// The byte offset at which the line starts.
    pub start: usize,
    /// The line without its line ending.
    pub text: &'a str,
    /// The byte offset at which the next line starts.
    pub next: usize,
}

/// The lines of a text. A byte order mark is not part of the first line.
pub(crate) fn lines(text: &str) -> impl Iterator<Item = Line<'_>> {
    let body = text.trim_start_matches('\u{feff}');
    body.split_inclusive('\n').enumerate().map(|(index, line)| {
        let span = span_of(text, line);
        Line {
            number: index + 1,
            start: span.start,
            text: line.trim_end_matches(['\r', '\n']),
            next: span.end,
        }
    })
}

/// The line ending that a text uses, judged by its first line.
pub(crate) fn newline(text: &str) -> &'static str {
    match text.split_once('\n') {
        Some((first_line, _)) if first_line.ends_with('\r') => "\r\n",
        _ => "\n",
    }
}

/// The byte range of `part` within `whole`. `part` must be a slice of `whole`.
pub(crate) fn span_of(whole: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

/// Replaces byte ranges of a text. The ranges must be in order and must not overlap.
pub(crate) fn splice<S: AsRef<str>>(
    text: &str,
    changes: impl IntoIterator<Item = (Range<usize>, S)>,
) -> String {
    let mut output = String::with_capacity(text.len());
    let mut copied_to = 0;
    for (range, replacement) in changes {
        output.push_str(&text[copied_to..range.start]);
        output.push_str(replacement.as_ref());
        copied_to = range.end;
    }
    output.push_str(&text[copied_to..]);
    output
}
