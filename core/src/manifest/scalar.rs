//! Reads scalars as kubectl does, and decides when a string needs quotes.
//!
//! kubectl follows neither YAML 1.1 nor YAML 1.2 exactly. As in the YAML specification, a "plain"
//! scalar is an unquoted one, and "in flow" means inside brackets or braces.

use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Number, Value};

/// The value of a scalar. `tag` is the name of a standard YAML tag, such as `int` for `!!int`.
pub(super) fn read(text: &str, is_plain: bool, tag: Option<&str>) -> Result<Value, &'static str> {
    let has_tagged_type: fn(&Value) -> bool = match tag {
        None if is_plain => return read_plain(text),
        Some("null") => Value::is_null,
        Some("bool") => Value::is_boolean,
        Some("int") => |value| value.is_i64() || value.is_u64(),
        Some("float") => Value::is_number,
        Some("binary") => return read_binary(text),
        _ => return Ok(text.into()),
    };
    let value = read_plain(text)?;
    if !has_tagged_type(&value) {
        return Err("the value does not have the type that its tag declares");
    }
    Ok(value)
}

fn read_binary(text: &str) -> Result<Value, &'static str> {
    let bytes = BASE64_STANDARD
        .decode(text.replace(['\r', '\n'], ""))
        .map_err(|_| "the `!!binary` value is not valid base64")?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

/// The value of an unquoted scalar, whose type depends on how it looks.
fn read_plain(text: &str) -> Result<Value, &'static str> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Ok(Value::Null),
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            Ok(Value::Bool(true))
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            Ok(Value::Bool(false))
        }
        ".nan" | ".NaN" | ".NAN" => Err("JSON cannot represent NaN; put the value in quotes"),
        _ if matches!(without_sign(text), ".inf" | ".Inf" | ".INF") => {
            Err("JSON cannot represent infinity; put the value in quotes")
        }
        _ => match parse_number(text) {
            Some(number) => Ok(Value::Number(number)),
            None => Ok(text.into()),
        },
    }
}

fn without_sign(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

fn parse_number(text: &str) -> Option<Number> {
    match text.as_bytes().first()? {
        b'.' => parse_float(text),
        b'0'..=b'9' | b'+' | b'-' => {
            let text = text.replace('_', "");
            parse_integer(&text).or_else(|| parse_float(&text))
        }
        _ => None,
    }
}

fn parse_integer(text: &str) -> Option<Number> {
    let unsigned = without_sign(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    // `from_str_radix` would accept a second sign.
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = i128::from(u64::from_str_radix(digits, radix).ok()?);
    let is_negative = text.starts_with('-');
    Number::from_i128(if is_negative { -magnitude } else { magnitude })
}

fn parse_float(text: &str) -> Option<Number> {
    let value: f64 = text.parse().ok()?;
    // kubectl converts to JSON, which turns 1e3 into the integer 1000.
    if value.fract() == 0.0 && value.abs() < i64::MAX as f64 {
        return Some(Number::from(value as i64));
    }
    // Rust also parses "inf", "nan" and overflowing numbers, but `from_f64` refuses them.
    Number::from_f64(value)
}

/// Whether the text has one of a few forms that every common YAML parser reads as the same string
/// when it has no quotes.
pub(super) fn is_safe_plain(text: &str) -> bool {
    is_simple_word(text) || is_dotted_address(text) || is_quantity(text)
}

/// Whether the text is a name or a path, and not a word that means true, false or null.
fn is_simple_word(text: &str) -> bool {
    const KEYWORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_./@+=:-".contains(&byte);
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/' || c == '_')
        && text.bytes().all(is_allowed)
        && !text.ends_with(':')
        && !KEYWORDS.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// Whether the text looks like `10.1.0.0`, `10.1.0.0/16` or `1.2.3`.
fn is_dotted_address(text: &str) -> bool {
    let (dotted, prefix_length) = text.split_once('/').unwrap_or((text, "0"));
    dotted.split('.').count() > 2 && dotted.split('.').all(is_digits) && is_digits(prefix_length)
}

/// Whether the text looks like `100m` or `2Gi`.
fn is_quantity(text: &str) -> bool {
    const UNITS: [&str; 7] = ["m", "s", "h", "Ki", "Mi", "Gi", "Ti"];
    UNITS
        .iter()
        .any(|unit| text.strip_suffix(unit).is_some_and(is_digits))
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether a string can go without quotes where the string that it replaces, or its neighbour, has
/// none.
///
/// This accepts more than [`is_safe_plain`], in order to keep the file's style.
pub(super) fn can_stay_plain(text: &str, in_flow: bool) -> bool {
    if is_safe_plain(text) {
        return true;
    }
    let needs_quotes = |c: char| needs_escape(c) || (in_flow && ",[]{}?".contains(c));
    read_plain(text).is_ok_and(|value| value.is_string())
        && !starts_with_indicator(text)
        && !looks_numeric(text)
        && text == text.trim()
        && !text.ends_with(':')
        && !text.contains(": ")
        && !text.contains(" #")
        && !text.contains(needs_quotes)
}

/// Whether YAML gives the start of the text a special meaning. A flag such as `--v=2` has none.
fn starts_with_indicator(text: &str) -> bool {
    if text.starts_with("---") || text.starts_with("...") {
        return true;
    }
    if text.starts_with('-') {
        let flag_name = text.trim_start_matches('-');
        return !flag_name.starts_with(|c: char| c.is_ascii_alphabetic());
    }
    text.starts_with(|c| "?:,[]{}#&*!|>'\"%@`=<".contains(c))
}

/// Whether other parsers may see a date, a time or a number where kubectl sees a string.
fn looks_numeric(text: &str) -> bool {
    // No number or time has three dots, or two colons in a row.
    if text.parse::<std::net::SocketAddrV4>().is_ok() || text.contains("::") {
        return false;
    }
    text.starts_with(|c: char| c.is_ascii_digit() || "+.".contains(c))
        && text
            .chars()
            .all(|c| c.is_ascii_hexdigit() || "+-._: xoTtZ".contains(c))
}

pub(super) fn is_json(text: &str) -> bool {
    serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}

/// Whether a character must be escaped, because kubectl refuses it or ends the line at it.
pub(super) fn needs_escape(c: char) -> bool {
    c.is_control()
        || matches!(
            c,
            '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
}

/// The text in double quotes, in a form that is valid as both YAML and JSON.
pub(super) fn double_quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' | '\n' | '\r' | '\t' => quoted.extend(c.escape_default()),
            _ if needs_escape(c) => {
                // Writing to a `String` cannot fail.
                let _ = write!(quoted, "\\u{:04x}", u32::from(c));
            }
            _ => quoted.push(c),
        }
    }
    quoted.push('"');
    quoted
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn plain_scalars_have_the_types_that_kubectl_gives_them() {
        let cases = json!({
            "0644": 420, "0o644": 420, "0O644": 420, "089": 89, "0X1f": 31, "0b101": 5, "-0x10": -16,
            "1e3": 1000, "1_000": 1000, "1.10": 1.1, ".5": 0.5, "1234e56": 1.234e59,
            "y": true, "On": true, "NO": false, "~": null, "": null,
            "12:30": "12:30", "2026-01-02": "2026-01-02", "=": "=", "yEs": "yEs", "1e999": "1e999",
            "+inf": "+inf", "10.1.0.0": "10.1.0.0", "0x": "0x", "-": "-", "++1": "++1",
        });
        for (text, wanted) in cases.as_object().unwrap() {
            assert_eq!(read(text, true, None).as_ref(), Ok(wanted), "{text}");
        }
        assert!(read("-.inf", true, None).is_err());
    }

    #[test]
    fn quotes_and_tags_decide_the_type() {
        assert_eq!(read("on", false, None), Ok(json!("on")));
        assert_eq!(read("12", true, Some("str")), Ok(json!("12")));
        assert_eq!(read("12", false, Some("int")), Ok(json!(12)));
        assert!(read("twelve", true, Some("int")).is_err());
    }
}
