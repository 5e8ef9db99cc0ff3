//! Checks the size and encoding of input, and turns its bytes into text.

use std::borrow::Cow;

use super::spans::line_at;
use crate::error::{Error, Result};

/// Decodes a command's output or a file that a user wrote. It may be UTF-8, or UTF-16 with a byte
/// order mark.
pub(crate) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>> {
    let (text, _encoding, has_errors) = encoding_rs::UTF_8.decode(bytes);
    if !has_errors {
        return Ok(text);
    }
    let first_error = text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0);
    let message = "this is not valid text; save the file as UTF-8";
    Err(Error::new("not-text", message).on_line(line_at(&text, first_error)))
}

/// Reads a file that will be edited in place. It must be UTF-8, since decoding would change bytes.
pub(crate) fn utf8(bytes: &[u8]) -> Result<&str> {
    std::str::from_utf8(bytes).map_err(|error| {
        let valid_part = &bytes[..error.valid_up_to()];
        let line = 1 + memchr::memchr_iter(b'\n', valid_part).count();
        let message = "this file is not UTF-8, so it cannot be edited in place; save it as \
                       UTF-8";
        Error::new("not-text", message).on_line(line)
    })
}

/// Like [`utf8`], but also refuses NUL bytes and lines that end in a lone CR, which the programs on
/// a node would misread.
pub(crate) fn node_file_text(bytes: &[u8]) -> Result<&str> {
    let text = utf8(bytes)?;
    if let Some(offset) = text.find('\0') {
        let message = "this file contains a NUL byte, so it is not text; copy it from its \
                       node again, byte for byte";
        return Err(Error::new("not-text", message).on_line(line_at(text, offset)));
    }
    if !text.contains('\n') && text.trim_end().contains('\r') {
        let message = "the lines of this file end in a lone CR, so the node reads it as one \
                       line; save it with LF line endings";
        return Err(Error::new("not-text", message).on_line(1));
    }
    Ok(text)
}

/// Refuses input of more than `limit` bytes. `what` names it in the error, as in "a plan".
pub(crate) fn check_size(size: usize, limit: usize, what: &str) -> Result<()> {
    if size <= limit {
        return Ok(());
    }
    let limit_mib = limit >> 20;
    let message = format!(
        "{what} may be at most {limit_mib} MiB; check that this is the right \
         file"
    );
    Err(Error::new("too-large", message))
}
