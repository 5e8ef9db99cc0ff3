//! Files of command-line flags, such as those in MicroK8s's `args` folder.
//!
//! Several programs read these files, each by its own rules. The only form
//! that all of them understand is one unquoted `--name=value` on its own line.

use std::ops::Range;

use crate::text::{self, Line};

/// One use of a flag.
pub(crate) struct Flag {
    /// The flag and its value, quotes included.
    pub span: Range<usize>,
    /// Without quotes.
    pub value: String,
    pub line: usize,
}

/// Each use of `--name`, in order. The last one counts.
pub(crate) fn find(text: &str, name: &str) -> Vec<Flag> {
    let words =
        text::lines(text).flat_map(|line| split(&line).0.split_whitespace().map(move |word| (word, line.number)));
    among(text, words, name)
}

/// The value that counts.
pub(crate) fn value(text: &str, name: &str) -> Option<Flag> {
    find(text, name).pop()
}

fn among<'a>(text: &str, words: impl Iterator<Item = (&'a str, usize)>, name: &str) -> Vec<Flag> {
    let unquoted = |word: &str| word.replace(['"', '\''], "");
    let mut words = words.peekable();
    let mut found = Vec::new();
    while let Some((word, line)) = words.next() {
        let bare = unquoted(word);
        let (key, value) = bare.split_once('=').map_or((bare.as_str(), None), |(key, value)| (key, Some(value)));
        // Kubernetes reads an underscore in a flag's name as a dash.
        if key.strip_prefix("--").is_none_or(|key| key.replace('_', "-") != name) {
            continue;
        }
        let mut span = text::span_of(text, word);
        let mut value = value.map(str::to_owned);
        if let Some((next, _)) = words.next_if(|(next, _)| value.is_none() && !unquoted(next).starts_with('-')) {
            span.end = text::span_of(text, next).end;
            value = Some(unquoted(next));
        }
        found.push(Flag { span, value: value.unwrap_or_default(), line });
    }
    found
}

/// A line's flags, and its comment.
fn split<'a>(line: &Line<'a>) -> (&'a str, &'a str) {
    let comment = line.text.split_whitespace().find(|word| word.starts_with('#'));
    line.text.split_at(comment.map_or(line.text.len(), |word| text::span_of(line.text, word).start))
}

/// Lines that are nothing but `--name` and some ranges, commented out. Each span starts at the `#`.
pub(crate) fn commented_out(text: &str, name: &str) -> Vec<Range<usize>> {
    let lines = text::lines(text).filter(|line| split(line).0.trim().is_empty());
    let hits = lines.filter(|line| {
        let body = line.text.trim().trim_start_matches('#').trim();
        let flags = among(text, body.split_whitespace().map(|word| (word, line.number)), name);
        let only_ranges = |flag: &Flag| flag.value.split(',').all(|range| range.parse::<ipnet::IpNet>().is_ok());
        matches!(&flags[..], [flag] if flag.span.len() == body.len() && only_ranges(flag))
    });
    hits.map(|line| text::span_of(text, line.text.trim())).collect()
}

/// Where any of `words` occurs in a comment, in order.
pub(crate) fn in_comments(text: &str, words: &[&str]) -> Vec<Range<usize>> {
    let comments = text::lines(text).map(|line| split(&line).1);
    let hits = comments.flat_map(|comment| words.iter().flat_map(move |word| comment.matches(word)));
    let mut spans: Vec<Range<usize>> = hits.map(|hit| text::span_of(text, hit)).collect();
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|later, earlier| later.start < earlier.end);
    spans
}

/// The change that makes the flag at `span` read `flag`, in column 0 of a line of its own.
pub(crate) fn on_own_line(text: &str, span: &Range<usize>, flag: &str) -> (Range<usize>, String) {
    let (before, after) = around(text, span);
    let newline = text::newline(text);
    let start = span.start - (before.len() - before.trim_end().len());
    let lead = if before.trim().is_empty() { "" } else { newline };
    if after.trim().is_empty() || after.trim_start().starts_with('#') {
        return (start..span.end, format!("{lead}{flag}"));
    }
    (start..span.end + (after.len() - after.trim_start().len()), format!("{lead}{flag}{newline}"))
}

/// The changes that add whole lines at the end. If the last line has no line ending, they go
/// before it, so that adding and removing them never changes how the file ends.
pub(crate) fn at_end(text: &str, lines: &[String]) -> Vec<(Range<usize>, String)> {
    let newline = text::newline(text);
    let position = match text::lines(text).last() {
        Some(last) if !text.ends_with('\n') => last.start,
        _ => text.len(),
    };
    let insertion = |line| (position..position, format!("{line}{newline}"));
    lines.iter().map(insertion).collect()
}

/// The changes that remove these lines, wherever they are. It is the reverse of [`at_end`].
pub(crate) fn without_lines(text: &str, lines: &[String]) -> Vec<(Range<usize>, String)> {
    let is_meant = |line: &Line<'_>| lines.iter().any(|meant| meant == line.text.trim());
    let removal = |line: Line<'_>| (line.start..line.next, String::new());
    text::lines(text).filter(is_meant).map(removal).collect()
}

/// Whether Go reads a boolean's value as true. A flag that stands alone has an empty one.
pub(crate) fn is_true(value: &str) -> bool {
    !["false", "f", "0"].contains(&&*value.to_lowercase())
}

/// The whole line of `span` with its ending, if nothing else is on it.
pub(crate) fn whole_line(text: &str, span: &Range<usize>) -> Option<Range<usize>> {
    let (before, after) = around(text, span);
    let end = text[span.end..].find('\n').map_or(text.len(), |at| span.end + at + 1);
    (before.trim().is_empty() && after.trim().is_empty()).then_some(span.start - before.len()..end)
}

/// What shares a line with `span`, before and after it.
fn around<'a>(text: &'a str, span: &Range<usize>) -> (&'a str, &'a str) {
    let before = text[..span.start].rsplit(['\n', '\u{feff}']).next().unwrap_or_default();
    (before, text[span.end..].split(['\r', '\n']).next().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_flag_is_found() {
        for typed in [
            "--pod-cidr=10.1.0.0/16",
            "\u{feff}--pod-cidr=10.1.0.0/16\r\n",
            "\t--pod-cidr   '10.1.0.0/16'  ",
            "\"--pod_cidr=10.1.0.0/16\"",
            "--v=2 --pod-cidr\n10.1.0.0/16 --x",
            "--pod-cidr=10.9.0.0/16\n--pod-cidr=10.1.0.0/16 # not --pod-cidr=10.8.0.0/16",
        ] {
            assert_eq!(value(typed, "pod-cidr").unwrap().value, "10.1.0.0/16", "{typed}");
        }
        assert!(find("# --pod-cidr=10.1.0.0/16\n--pod-cidr-x=1\n--x=--pod-cidr", "pod-cidr").is_empty());
    }

    #[test]
    fn a_comment_with_prose_is_not_a_commented_out_flag() {
        let text = "#--pod-cidr=10.1.0.0/16\n# was --pod-cidr=10.1.0.0/16\n# --pod-cidr=ask-ops\n";
        let found: Vec<&str> = commented_out(text, "pod-cidr").into_iter().map(|span| &text[span]).collect();
        assert_eq!(found, ["#--pod-cidr=10.1.0.0/16"]);
    }
}
