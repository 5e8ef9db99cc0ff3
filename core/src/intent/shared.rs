//! Readers for the fields that several kinds of intent have.

use crate::error::Result;
use crate::fields::Fields;

pub(super) fn lowercase_list(fields: &Fields<'_>, key: &str) -> Result<Vec<String>> {
    let items = fields.list(key)?.into_iter();
    Ok(items
        .map(|(item, _line)| item.to_ascii_lowercase())
        .collect())
}

/// Reads `valuesPath`, a dotted path into a Helm chart's values, and drops any leading dot. A lone
/// `.` is kept, and stands for the top level of the values.
pub(super) fn values_path(fields: &Fields<'_>) -> Result<Option<String>> {
    let Some(path_as_written) = fields.text("valuesPath")? else {
        return Ok(None);
    };
    if path_as_written == "." {
        return Ok(Some(path_as_written.to_owned()));
    }
    let path = path_as_written.trim_start_matches('.');
    let is_key = |key: &str| !key.is_empty() && !key.contains(['[', ' ']);
    if !path.split('.').all(is_key) {
        let message = "`valuesPath` must be keys with dots between them, such as `controller`, or \
                       `.` for the top level";
        return Err(fields.invalid(message, "valuesPath"));
    }
    Ok(Some(path.to_owned()))
}
