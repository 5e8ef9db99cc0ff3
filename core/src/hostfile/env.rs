//! Reads variables that hold comma-separated lists, such as `NO_PROXY`, from a shell script or
//! `/etc/environment`.
//!
//! Only the assignments of the wanted variable are parsed. The others may hold proxy passwords, and
//! their quotes mean different things to the shell and to PAM, which reads `/etc/environment`.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::text;

const BLANKS: [char; 2] = [' ', '\t'];

/// For each assignment of a variable, the spans of its list's entries. Letter case is ignored, so
/// `NO_PROXY` finds `no_proxy` too.
pub(crate) fn lists(text: &str, variable: &str) -> Result<Vec<Vec<Range<usize>>>> {
    let mut lists = Vec::new();
    // A value can span several words and lines, and the words inside it must not be taken for
    // assignments or comments.
    let mut last_value_end = 0;
    for line in text::lines(text) {
        for word in line.text.split([' ', '\t', ';']) {
            let start = text::span_of(text, word).start;
            if start < last_value_end {
                continue;
            }
            if word.starts_with('#') {
                break;
            }
            let Some(rest) = after_assignment(&text[start..], variable) else {
                continue;
            };
            let Some(value) = leading_value(rest) else {
                let message = format!(
                    "a quote in {variable} is never closed; close it, both here and on the node"
                );
                return Err(Error::new("env-syntax", message).on_line(line.number));
            };
            last_value_end = text::span_of(text, value).end;
            lists.push(
                list_entries(value)
                    .map(|entry| text::span_of(text, entry))
                    .collect(),
            );
        }
    }
    Ok(lists)
}

fn list_entries(value: &str) -> impl Iterator<Item = &str> {
    value
        .split(|c| is_separator(c) || "\"'{};".contains(c))
        // In `${NO_PROXY:-a}`, the entry is `a`.
        .flat_map(|word| word.split(":-"))
        .filter(|entry| !entry.is_empty())
}

/// Whether a character can stand between the entries of a list. A backslash continues a line.
pub(super) fn is_separator(c: char) -> bool {
    c.is_whitespace() || c == ',' || c == '\\'
}

/// What follows the `=`, if the text starts with an assignment of this variable.
fn after_assignment<'a>(text: &'a str, variable: &str) -> Option<&'a str> {
    let (name, rest) = text.split_at_checked(variable.len())?;
    if !name.eq_ignore_ascii_case(variable) {
        return None;
    }
    let rest = rest.trim_start_matches(BLANKS);
    let rest = rest.strip_prefix('=').or_else(|| rest.strip_prefix("+="))?;
    // After "NAME= " may come the value, the next assignment or a comment. The blanks are skipped
    // only before a value, so the other two cases give an empty value.
    match rest.split_whitespace().next() {
        Some(word) if !word.contains(['=', '#']) => Some(rest.trim_start_matches(BLANKS)),
        _ => Some(rest),
    }
}

/// The value that a text starts with, or `None` if a quote in it is never closed.
fn leading_value(text: &str) -> Option<&str> {
    let mut open_quote = None;
    let mut end = 0;
    while let Some(c) = text[end..].chars().next() {
        let mut length = c.len_utf8();
        if open_quote == Some(c) {
            open_quote = None;
        } else if c == '\\' && open_quote != Some('\'') {
            length += escaped_length(&text[end + 1..]);
        } else if open_quote.is_none() {
            match c {
                '"' | '\'' => open_quote = Some(c),
                ';' | '\r' | '\n' => break,
                ' ' | '\t' => {
                    let (value, rest) = text.split_at(end);
                    let after_blanks = rest.trim_start_matches(BLANKS);
                    if !list_continues(value, after_blanks) {
                        break;
                    }
                    length = rest.len() - after_blanks.len();
                }
                _ => {}
            }
        }
        end += length;
    }
    open_quote.is_none().then_some(&text[..end])
}

/// The length of what a backslash escapes: one character, or a CRLF.
fn escaped_length(after_backslash: &str) -> usize {
    if after_backslash.starts_with("\r\n") {
        return 2;
    }
    after_backslash.chars().next().map_or(0, char::len_utf8)
}

/// Whether an unquoted list goes on past some blanks.
/// PAM takes the whole line as the value, so people do leave spaces around commas.
fn list_continues(before_blanks: &str, after_blanks: &str) -> bool {
    if after_blanks.starts_with('#') {
        return false;
    }
    before_blanks.ends_with([',', '\n']) || after_blanks.starts_with(',')
}

/// Which of the two commas beside an entry of a list is meant.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Comma {
    Before,
    After,
}

/// The span to delete in order to remove an entry of a list together with one comma.
///
/// Gives `None` if the entry has no neighbour on that side, or if the text between them lacks a
/// comma or has more than separators.
pub(crate) fn with_comma(
    text: &str,
    list: &[Range<usize>],
    index: usize,
    comma: Comma,
) -> Option<Range<usize>> {
    let entry = &list[index];
    let separators = if comma == Comma::Before {
        let previous = list.get(index.checked_sub(1)?)?;
        previous.end..entry.start
    } else {
        let next = list.get(index + 1)?;
        entry.end..next.start
    };
    let between = &text[separators.clone()];
    if !between.contains(',') || !between.chars().all(is_separator) {
        return None;
    }
    Some(separators.start.min(entry.start)..separators.end.max(entry.end))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entries(text: &str) -> Vec<String> {
        let words = |list: Vec<Range<usize>>| {
            list.into_iter()
                .map(|span| &text[span])
                .collect::<Vec<_>>()
                .join("|")
        };
        lists(text, "NO_PROXY")
            .unwrap()
            .into_iter()
            .map(words)
            .collect()
    }

    #[test]
    fn a_list_is_read_however_it_was_typed() {
        for typed in [
            "NO_PROXY=a,b",
            "\u{feff}no_proxy=\"a, b\"\r\n",
            "  export NO_PROXY='a,b' # c,d",
            "NO_PROXY=a, b\nOTHER=c",
            "NO_PROXY = a ,b",
            "NO_PROXY=a,\\\n  b\n",
            "NO_PROXY=a,\\\r\nb\r\n",
            "NO_PROXY=\"a,\n  b\"\n",
            "A=1; NO_PROXY=a,b; B=2",
            "export A=1 NO_PROXY=a,b B=2",
            "http_proxy=http://ops:it's@proxy\nNO_PROXY=a,,b,\n",
        ] {
            assert_eq!(entries(typed), ["a|b"], "{typed}");
        }
    }

    #[test]
    fn comments_and_other_variables_are_not_lists() {
        assert!(
            entries("# NO_PROXY=a\nX=1 # NO_PROXY=b\nMY_NO_PROXY=c\nNO_PROXY_X=d\n").is_empty()
        );
        assert_eq!(
            entries("NO_PROXY= no_proxy=a\nNO_PROXY=\nb\n"),
            ["", "a", ""]
        );
    }

    #[test]
    fn an_open_quote_is_an_error_with_its_line() {
        let error = lists("A=1\nNO_PROXY=\"a,b\n", "NO_PROXY").unwrap_err();
        assert_eq!((error.code(), error.line()), ("env-syntax", Some(2)));
    }
}
