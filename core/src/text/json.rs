//! Explains why a command's output is not JSON, and writes JSON that YAML parsers accept.

use super::spans::line_at;
use crate::error::Error;

/// Recognises the usual reasons why a command's output is not JSON. `start` is the byte offset in
/// `text` at which the document that failed to parse begins.
///
/// Returns the reason and its line, or `None` if the parser's own error explains it better.
pub(crate) fn explain_json_error(
    text: &str,
    start: usize,
    error: &serde_json::Error,
) -> Option<(&'static str, usize)> {
    let output = text[start..].trim_start();
    if error.is_eof() && !output.is_empty() {
        let last_line = line_at(text, text.trim_end().len());
        return Some(("this JSON is cut short", last_line));
    }
    let cause = if output.is_empty() {
        "this is empty, which may mean that the command failed"
    } else if output.starts_with(['{', '[']) || error.is_data() {
        return None;
    } else if output.lines().any(starts_json) {
        "this line is not part of the JSON below it, and may be a warning \
         that `2>&1` saved"
    } else {
        "this is not JSON"
    };
    let first_line = line_at(text, text.len() - output.len());
    Some((cause, first_line))
}

/// Whether a line looks like the first line of a JSON document.
fn starts_json(line: &str) -> bool {
    line.starts_with("{\"") || line.starts_with("[{") || matches!(line.trim_end(), "{" | "[" | "[]")
}

impl Error {
    /// Like [`Self::json`], for a file that holds a command's output.
    pub(crate) fn json_at_position(
        code: &'static str,
        text: &str,
        error: &serde_json::Error,
        advice: &str,
    ) -> Self {
        match explain_json_error(text, 0, error) {
            Some((cause, line)) => Self::new(code, format!("{cause}; {advice}")).on_line(line),
            None => Self::json(code, error, advice),
        }
    }
}

/// Writes a value as JSON that is also valid YAML. It escapes the characters that JSON allows
/// unescaped but YAML does not.
pub(crate) fn to_yaml_safe_json(value: &impl serde::Serialize) -> serde_json::Result<String> {
    let json = serde_json::to_string(value)?;
    let mut yaml = String::with_capacity(json.len());
    for c in json.chars() {
        let needs_escape = matches!(
            c,
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        );
        if needs_escape {
            yaml += &format!("\\u{:04x}", u32::from(c));
        } else {
            yaml.push(c);
        }
    }
    Ok(yaml)
}
