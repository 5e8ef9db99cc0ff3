//! Converts the JSON that is exchanged with Python and Node.

use std::fmt::Display;

use kuberefit::Intent;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::failure::{Failure, Outcome};

pub(super) fn parse_arguments<T: DeserializeOwned>(json: &str) -> Outcome<T> {
    // Going through a `Value` keeps line and column numbers out of the error. They would refer to
    // text that the caller never saw.
    let value = serde_json::from_str(json).map_err(invalid_argument)?;
    from_value(value)
}

pub(super) fn from_value<T: DeserializeOwned>(value: Value) -> Outcome<T> {
    serde_json::from_value(value).map_err(invalid_argument)
}

pub(super) fn invalid_argument(message: impl Display) -> Failure {
    Failure::new("argument-invalid", message)
}

pub(super) fn intent_from_json(json: &str) -> Outcome<Intent> {
    let value: Value = parse_arguments(json)?;
    Ok(kuberefit::__runner::intent(&value)?)
}

/// Serialises a value, and adds its `Display` form as the field `text`.
pub(super) fn to_json_with_display_text(value: &(impl Serialize + Display)) -> String {
    let mut fields = json!(value);
    fields["text"] = value.to_string().trim_end().into();
    fields.to_string()
}
