//! Readers for the fields that several kinds of intent have.

use crate::error::Result;
use crate::fields::Fields;

/// The codes in `accept`, in lower case.
pub(super) fn accepted_risks(fields: &Fields<'_>) -> Result<Vec<String>> {
    lowercase_list(fields, "accept")
}

pub(super) fn lowercase_list(fields: &Fields<'_>, key: &str) -> Result<Vec<String>> {
    let items = fields.list(key)?.into_iter();
    Ok(items
        .map(|(item, _line)| item.to_ascii_lowercase())
        .collect())
}

/// The keys in `valuesPath`, without a leading dot. A lone `.` stands for the top of the values.
pub(super) fn values_path(fields: &Fields<'_>) -> Result<Option<String>> {
    let Some(typed) = fields.text("valuesPath")? else {
        return Ok(None);
    };
    if typed == "." {
        return Ok(Some(typed.to_owned()));
    }
    let path = typed.trim_start_matches('.');
    let is_key = |key: &str| !key.is_empty() && !key.contains(['[', ' ']);
    if !path.split('.').all(is_key) {
        let message = "`valuesPath` must be keys with dots between them, such as `controller`, or \
                       `.` for the top level";
        return Err(fields.invalid(message, "valuesPath"));
    }
    Ok(Some(path.to_owned()))
}
