//! `/etc/hosts`.

use std::ops::Range;

use crate::text;

/// Where it has one of these names, whole and in any case, and on which line. Addresses and comments do not count.
pub(crate) fn mentions(text: &str, names: &[String]) -> Vec<(Range<usize>, usize)> {
    let words = text::lines(text).flat_map(|line| {
        let entry = line.text.split('#').next().unwrap_or_default();
        entry
            .split_whitespace()
            .skip(1)
            .map(move |word| (word, line.number))
    });
    let found = words.filter(|(word, _)| names.iter().any(|name| name.eq_ignore_ascii_case(word)));
    found
        .map(|(word, line)| (text::span_of(text, word), line))
        .collect()
}

pub(crate) fn renamed(text: &str, old: &[String], new: &str) -> String {
    text::splice(
        text,
        mentions(text, old).into_iter().map(|(span, _)| (span, new)),
    )
}
