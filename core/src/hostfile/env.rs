//! Variables that hold comma-separated lists, in shell source or `/etc/environment`.
//!
//! Only the assignments of the wanted variable are read. The others hold proxy
//! passwords, and their quoting differs between the shell and PAM.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::text;

/// The entries of each assignment of a variable. Case does not matter: `NO_PROXY` finds `no_proxy` too.
pub(crate) fn lists(text: &str, variable: &str) -> Result<Vec<Vec<Range<usize>>>> {
    let mut lists = Vec::new();
    let mut read_to = 0;
    for line in text::lines(text) {
        for word in line.text.split([' ', '\t', ';']) {
            let start = text::span_of(text, word).start;
            if start < read_to {
                continue;
            }
            if word.starts_with('#') {
                break;
            }
            let Some(rest) = after_name(&text[start..], variable) else {
                continue;
            };
            let value = value_of(rest).ok_or_else(|| {
                let message =
                    format!("a quote in {variable} is never closed; close it, on the node too");
                Error::new("env-syntax", message).on_line(line.number)
            })?;
            read_to = text::span_of(text, value).end;
            let words = value.split(|c| is_glue(c) || "\"'{};".contains(c));
            // In `${NO_PROXY:-a}`, the entry is `a`.
            let entries = words
                .flat_map(|word| word.split(":-"))
                .filter(|entry| !entry.is_empty());
            lists.push(entries.map(|entry| text::span_of(text, entry)).collect());
        }
    }
    Ok(lists)
}

/// Whether a character stands between the entries of a list.
pub(crate) fn is_glue(c: char) -> bool {
    c.is_whitespace() || c == ',' || c == '\\'
}

fn after_name<'a>(text: &'a str, variable: &str) -> Option<&'a str> {
    let (_, rest) = text
        .split_at_checked(variable.len())
        .filter(|(name, _)| name.eq_ignore_ascii_case(variable))?;
    let rest = rest.trim_start_matches([' ', '\t']);
    let value = rest.strip_prefix('=').or_else(|| rest.strip_prefix("+="))?;
    let spaced = value.trim_start_matches([' ', '\t']);
    // After "NAME= " may come the value, or the next assignment, or a comment.
    let is_value = spaced
        .split_whitespace()
        .next()
        .is_some_and(|word| !word.contains(['=', '#']));
    Some(if is_value { spaced } else { value })
}

/// The value that `rest` starts with, or `None` if a quote in it stays open.
fn value_of(rest: &str) -> Option<&str> {
    let mut quote = None;
    let mut at = 0;
    while let Some(c) = rest[at..].chars().next() {
        let mut length = c.len_utf8();
        match (quote, c) {
            (Some(open), _) if c == open => quote = None,
            (None | Some('"'), '\\') if rest[at + 1..].starts_with("\r\n") => length += 2,
            (None | Some('"'), '\\') => {
                length += rest[at + 1..].chars().next().map_or(0, char::len_utf8)
            }
            (Some(_), _) => {}
            (None, '"' | '\'') => quote = Some(c),
            (None, ';' | '\r' | '\n') => break,
            (None, ' ' | '\t') => {
                // PAM takes the whole line, so people do leave spaces around commas.
                let next = rest[at..].trim_start_matches([' ', '\t']);
                let continued = rest[..at].ends_with([',', '\n']) || next.starts_with(',');
                if !continued || next.starts_with('#') {
                    break;
                }
                length = rest.len() - next.len() - at;
            }
            (None, _) => {}
        }
        at += length;
    }
    quote.is_none().then_some(&rest[..at])
}

/// The span to cut so that entry `index` leaves its list, with the comma on one side.
/// Gives `None` unless just a comma and spaces part it from its neighbour there.
pub(crate) fn with_comma(
    text: &str,
    list: &[Range<usize>],
    index: usize,
    comma_before: bool,
) -> Option<Range<usize>> {
    let entry = &list[index];
    let (gap, span) = if comma_before {
        let start = list.get(index.checked_sub(1)?)?.end;
        (start..entry.start, start..entry.end)
    } else {
        let end = list.get(index + 1)?.start;
        (entry.end..end, entry.start..end)
    };
    let gap = &text[gap];
    (gap.contains(',') && gap.chars().all(is_glue)).then_some(span)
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
