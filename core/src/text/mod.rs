//! Small helpers for reading, splicing and wording text.

use std::borrow::Cow;
use std::fmt::Display;
use std::ops::Range;

use sha2::{Digest, Sha256};

use crate::error::{Error, Result};

/// The text of a command's output or a typed file: UTF-8, or UTF-16 behind its byte order mark.
pub(crate) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text),
        (text, _, true) => {
            let line = line_at(&text, text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0));
            Err(
                Error::new("not-text", "this is not valid text; save the file as UTF-8")
                    .on_line(line),
            )
        }
    }
}

/// The text of a file that is edited in place, where no byte may change on the way in.
pub(crate) fn utf8(bytes: &[u8]) -> Result<&str> {
    std::str::from_utf8(bytes).map_err(|error| {
        let line = 1 + bytes[..error.valid_up_to()]
            .iter()
            .filter(|&&byte| byte == b'\n')
            .count();
        Error::new(
            "not-text",
            "this is not UTF-8, which a file must be to be edited in place; save it so",
        )
        .on_line(line)
    })
}

/// Like [`utf8`], for a file that a node's own programs read.
pub(crate) fn verbatim(bytes: &[u8]) -> Result<&str> {
    let text = utf8(bytes)?;
    let (at, advice) = match text.find('\0') {
        Some(at) => (
            at,
            "this is not text; copy the file from its node byte for byte",
        ),
        None if !text.contains('\n') && text.trim_end().contains('\r') => (
            0,
            "lines end in a lone CR, so the node reads this as one line; save it with LF line endings",
        ),
        None => return Ok(text),
    };
    Err(Error::new("not-text", advice).on_line(line_at(text, at)))
}

pub(crate) fn check_size(size: usize, limit: usize, what: &str) -> Result<()> {
    if size <= limit {
        return Ok(());
    }
    let message = format!(
        "{what} may have at most {} MiB; check that this is the right file",
        limit >> 20
    );
    Err(Error::new("too-large", message))
}

/// The usual reasons why the output of a command, from `start` on, is not JSON. Gives the cause and its line.
pub(crate) fn json_mishap(
    text: &str,
    start: usize,
    error: &serde_json::Error,
) -> Option<(&'static str, usize)> {
    let rest = text[start..].trim_start();
    let opens = |line: &str| {
        line.starts_with("{\"")
            || line.starts_with("[{")
            || ["{", "[", "[]"].contains(&line.trim_end())
    };
    let cause = match () {
        () if rest.is_empty() => "this is empty, as when the command failed",
        () if error.is_eof() => {
            return Some((
                "this JSON is cut short",
                line_at(text, text.trim_end().len()),
            ));
        }
        () if rest.starts_with(['{', '[']) || error.is_data() => return None,
        () if rest.lines().any(opens) => {
            "this line is no part of the JSON below it, as when `2>&1` saves a warning"
        }
        () => "this is not JSON",
    };
    Some((cause, line_at(text, text.len() - rest.len())))
}

/// The line, from 1, that holds a byte offset.
pub(crate) fn line_at(text: &str, offset: usize) -> usize {
    1 + memchr::memchr_iter(b'\n', &text.as_bytes()[..offset]).count()
}

/// One line of a text.
pub(crate) struct Line<'a> {
    pub number: usize,
    /// Where `text` starts.
    pub start: usize,
    /// Without the line ending.
    pub text: &'a str,
    /// Where the next line starts.
    pub next: usize,
}

/// The lines of a text, past its byte order mark.
pub(crate) fn lines(text: &str) -> impl Iterator<Item = Line<'_>> {
    let body = text.trim_start_matches('\u{feff}');
    let mut next = text.len() - body.len();
    body.split_inclusive('\n')
        .enumerate()
        .map(move |(index, line)| {
            let start = next;
            next += line.len();
            Line {
                number: index + 1,
                start,
                text: line.trim_end_matches(['\r', '\n']),
                next,
            }
        })
}

/// The line ending that a text uses.
pub(crate) fn newline(text: &str) -> &'static str {
    match text.find('\n') {
        Some(at) if text[..at].ends_with('\r') => "\r\n",
        _ => "\n",
    }
}

/// Where `part`, a slice of `whole`, lies in it.
pub(crate) fn span_of(whole: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

/// Replaces ranges of a text, which are in order and do not overlap.
pub(crate) fn splice<S: AsRef<str>>(
    text: &str,
    changes: impl IntoIterator<Item = (Range<usize>, S)>,
) -> String {
    let mut out = String::with_capacity(text.len());
    let mut kept = 0;
    for (range, new) in changes {
        out.push_str(&text[kept..range.start]);
        out.push_str(new.as_ref());
        kept = range.end;
    }
    out + &text[kept..]
}

/// Spells out the characters that would move a terminal's cursor or reorder what a reviewer reads.
pub fn printable(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            out.extend(c.escape_default());
        } else {
            out.push(c);
        }
    }
    out
}

/// A value as JSON that is also YAML, which allows some characters only as escapes.
pub(crate) fn as_yaml(value: &impl serde::Serialize) -> serde_json::Result<String> {
    let mut out = String::new();
    for c in serde_json::to_string(value)?.chars() {
        match c {
            '\u{7f}'..='\u{9f}'
            | '\u{2028}'
            | '\u{2029}'
            | '\u{feff}'
            | '\u{fffe}'
            | '\u{ffff}' => out += &format!("\\u{:04x}", u32::from(c)),
            _ => out.push(c),
        }
    }
    Ok(out)
}

/// A word as a shell must be given it.
pub(crate) fn shell_word(word: &str) -> String {
    // Only a NUL cannot be quoted, and `printable` leaves none.
    shlex::try_quote(&printable(word))
        .map(Cow::into_owned)
        .unwrap_or_default()
}

/// In hexadecimal, as `sha256sum` prints it.
pub(crate) fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// The known word that `typed` was probably meant to be.
pub(crate) fn near_miss<'a>(
    typed: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let typed: String = typed.to_lowercase().chars().take(100).collect();
    let distances = known.into_iter().map(|word| {
        (
            strsim::damerau_levenshtein(&typed, &word.to_lowercase()),
            word,
        )
    });
    distances
        .min()
        .filter(|(distance, _)| *distance <= 2)
        .map(|(_, word)| word)
}

/// "a, b and c".
pub(crate) fn listed<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    match items.pop() {
        Some(last) if items.is_empty() => last,
        Some(last) => format!("{} and {last}", items.join(", ")),
        None => String::new(),
    }
}

/// Like [`listed`], but a long list ends in "and 12 more".
pub(crate) fn short_list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 8;
    let mut items = items.into_iter();
    let mut shown: Vec<String> = items
        .by_ref()
        .take(SHOWN)
        .map(|item| item.to_string())
        .collect();
    match items.count() {
        0 => {}
        more => shown.push(format!("{more} more")),
    }
    listed(shown)
}

/// "1 node", "2 nodes".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
