//! Refuses, during parsing, the few forms of YAML that kubectl reads differently from other
//! parsers. For those, this parser cannot tell what value the cluster would get.

use super::scalar;
use super::tree::Document;
use crate::error::{Error, Result};
use crate::text;

/// Checks an unquoted scalar inside brackets or braces. `following` is the source after it.
///
/// kubectl reads `[a:]` as one string and `[?a]` as a mapping. YAML 1.2 does the opposite.
pub(super) fn check_plain_in_flow(text: &str, following: &str) -> Result<()> {
    let has_bare_colon = !text.is_empty()
        && matches!(
            following.as_bytes(),
            [b':', b',' | b']' | b'}' | b'[' | b'{', ..]
        );
    if text.starts_with('?') || has_bare_colon {
        return Err(ambiguous(
            "put the value in quotes, or add a space after its colon",
        ));
    }
    Ok(())
}

pub(super) fn check_anchor_name(name: &str) -> Result<()> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    if name.bytes().all(is_allowed) {
        return Ok(());
    }
    Err(ambiguous(
        "use only letters, digits, '-' and '_' in the anchor's name",
    ))
}

/// Refuses Unicode line separators in YAML. kubectl ends a line at them, even inside a comment.
pub(super) fn check_line_breaks(document: &Document<'_>) -> Result<()> {
    let text = &document.source[document.span.clone()];
    // This test is much faster than the search below, and most manifests pass it.
    if text.is_ascii() {
        return Ok(());
    }
    let Some(offset) = text.find(['\u{85}', '\u{2028}', '\u{2029}']) else {
        return Ok(());
    };
    if scalar::is_json(text.trim_start_matches('\u{feff}')) {
        return Ok(());
    }
    let line = text::line_at(document.source, document.span.start + offset);
    let error = ambiguous("remove the Unicode line separator, or escape it in double quotes");
    Err(error.on_line(line))
}

fn ambiguous(advice: &str) -> Error {
    let message = format!("kubectl and other YAML parsers read this differently; {advice}");
    Error::new("yaml-ambiguous", message)
}
