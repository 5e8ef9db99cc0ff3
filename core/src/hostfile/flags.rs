//! Finds and edits flags in files of command-line flags, such as those in MicroK8s's `args` folder.
//!
//! Several programs read these files, each by its own rules. The only form that all of them
//! understand is one unquoted `--name=value` on its own line.
//!
//! The editing functions return changes, each of which is a span and the text that replaces it.

use std::ops::Range;

use crate::text::{self, Line};

/// One use of a flag.
pub(crate) struct Flag {
    /// The flag and its value, quotes included.
    pub span: Range<usize>,
    /// The value, without quotes.
    pub value: String,
    pub line: usize,
}

/// A slice of the file between spaces, and the number of its line.
struct Word<'a> {
    text: &'a str,
    line: usize,
}

fn words(text: &str, line: usize) -> impl Iterator<Item = Word<'_>> {
    text.split_whitespace().map(move |text| Word { text, line })
}

/// Each use of `--name`, in order.
pub(crate) fn find(text: &str, name: &str) -> Vec<Flag> {
    let words = text::lines(text).flat_map(|line| words(before_comment(line.text), line.number));
    find_in_words(text, words, name)
}

/// The last use of `--name`, which is the one that counts.
pub(crate) fn value(text: &str, name: &str) -> Option<Flag> {
    find(text, name).pop()
}

fn find_in_words<'a>(text: &str, words: impl Iterator<Item = Word<'a>>, name: &str) -> Vec<Flag> {
    let mut words = words.peekable();
    let mut found = Vec::new();
    while let Some(word) = words.next() {
        let unquoted = without_quotes(word.text);
        let (key, attached_value) = match unquoted.split_once('=') {
            Some((key, value)) => (key, Some(value)),
            None => (unquoted.as_str(), None),
        };
        if !is_flag_named(key, name) {
            continue;
        }
        let mut flag = Flag {
            span: text::span_of(text, word.text),
            value: attached_value.unwrap_or_default().to_owned(),
            line: word.line,
        };
        if attached_value.is_none()
            && let Some(next) = words.next_if(|next| !without_quotes(next.text).starts_with('-'))
        {
            flag.span.end = text::span_of(text, next.text).end;
            flag.value = without_quotes(next.text);
        }
        found.push(flag);
    }
    found
}

fn without_quotes(word: &str) -> String {
    word.replace(['"', '\''], "")
}

/// Whether `key` is the flag `name`. Kubernetes reads an underscore in a flag's name as a dash.
fn is_flag_named(key: &str, name: &str) -> bool {
    key.strip_prefix("--")
        .is_some_and(|key| key.replace('_', "-") == name)
}

/// The line without its comment, which begins at the first word that starts with `#`.
fn before_comment(line: &str) -> &str {
    match line.split_whitespace().find(|word| word.starts_with('#')) {
        Some(word) => &line[..text::span_of(line, word).start],
        None => line,
    }
}

/// The comment lines that hold only `--name` with CIDR ranges as its value, such as
/// `#--cluster-cidr=10.1.0.0/16`. Each span starts at the `#`.
pub(crate) fn commented_out(text: &str, name: &str) -> Vec<Range<usize>> {
    let mut spans = Vec::new();
    for line in text::lines(text) {
        if !before_comment(line.text).trim().is_empty() {
            continue;
        }
        let comment = line.text.trim();
        let body = comment.trim_start_matches('#').trim();
        if let [flag] = &find_in_words(text, words(body, line.number), name)[..]
            && flag.span.len() == body.len()
            && flag
                .value
                .split(',')
                .all(|range| range.parse::<ipnet::IpNet>().is_ok())
        {
            spans.push(text::span_of(text, comment));
        }
    }
    spans
}

/// Where any of `words` occurs in a comment, in order.
pub(crate) fn in_comments(text: &str, words: &[&str]) -> Vec<Range<usize>> {
    let mut spans = Vec::new();
    for line in text::lines(text) {
        let comment = &line.text[before_comment(line.text).len()..];
        for word in words {
            spans.extend(
                comment
                    .matches(word)
                    .map(|found| text::span_of(text, found)),
            );
        }
    }
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|later, earlier| later.start < earlier.end);
    spans
}

/// The change that replaces the flag at `span` with `flag`, at the start of a line of its own.
pub(crate) fn on_own_line(text: &str, span: &Range<usize>, flag: &str) -> (Range<usize>, String) {
    let newline = text::newline(text);
    let mut replaced = span.clone();
    let mut replacement = String::new();

    let before = line_before(text, span.start);
    replaced.start -= before.len() - before.trim_end().len();
    if !before.trim().is_empty() {
        replacement += newline;
    }
    replacement += flag;

    let after = line_after(text, span.end);
    let next_words = after.trim_start();
    if !next_words.is_empty() && !next_words.starts_with('#') {
        replaced.end += after.len() - next_words.len();
        replacement += newline;
    }
    (replaced, replacement)
}

/// The changes that add whole lines at the end. If the last line has no line ending, the new lines
/// go above that line, so that adding and removing them never changes how the file ends.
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
    let is_unwanted = |line: &Line<'_>| lines.iter().any(|unwanted| unwanted == line.text.trim());
    let removal = |line: Line<'_>| (line.start..line.next, String::new());
    text::lines(text).filter(is_unwanted).map(removal).collect()
}

/// Whether a boolean flag's value means true. Anything but a spelling of false does, including the
/// empty value of a flag that stands alone.
pub(crate) fn is_true(value: &str) -> bool {
    !matches!(value.to_lowercase().as_str(), "false" | "f" | "0")
}

/// The whole line of `span` with its ending, if nothing else is on it.
pub(crate) fn whole_line(text: &str, span: &Range<usize>) -> Option<Range<usize>> {
    let before = line_before(text, span.start);
    let after = line_after(text, span.end);
    if !before.trim().is_empty() || !after.trim().is_empty() {
        return None;
    }
    let end = match text[span.end..].find('\n') {
        Some(distance) => span.end + distance + 1,
        None => text.len(),
    };
    Some(span.start - before.len()..end)
}

/// The part of a line that comes before an offset, without a byte order mark.
fn line_before(text: &str, offset: usize) -> &str {
    let mut lines = text[..offset].rsplit(['\n', '\u{feff}']);
    lines.next().unwrap_or_default()
}

/// The part of a line that comes after an offset, without its ending.
fn line_after(text: &str, offset: usize) -> &str {
    let mut lines = text[offset..].split(['\r', '\n']);
    lines.next().unwrap_or_default()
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
            assert_eq!(
                value(typed, "pod-cidr").unwrap().value,
                "10.1.0.0/16",
                "{typed}"
            );
        }
        assert!(
            find(
                "# --pod-cidr=10.1.0.0/16\n--pod-cidr-x=1\n--x=--pod-cidr",
                "pod-cidr"
            )
            .is_empty()
        );
    }

    #[test]
    fn a_comment_with_prose_is_not_a_commented_out_flag() {
        let text = "#--pod-cidr=10.1.0.0/16\n# was --pod-cidr=10.1.0.0/16\n# --pod-cidr=ask-ops\n";
        let found: Vec<&str> = commented_out(text, "pod-cidr")
            .into_iter()
            .map(|span| &text[span])
            .collect();
        assert_eq!(found, ["#--pod-cidr=10.1.0.0/16"]);
    }
}
