//! Scalars as kubectl reads them, which follows neither YAML 1.1 nor 1.2, and how to write a string safely.

use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Number, Value};

/// The value of a scalar. `tag` is the name of a core tag, such as `int`.
pub(super) fn read(text: &str, plain: bool, tag: Option<&str>) -> Result<Value, &'static str> {
    let fits: fn(&Value) -> bool = match tag {
        None if plain => return resolve(text),
        Some("null") => Value::is_null,
        Some("bool") => Value::is_boolean,
        Some("int") => |value| value.is_i64() || value.is_u64(),
        Some("float") => Value::is_number,
        Some("binary") => {
            let bytes = BASE64_STANDARD
                .decode(text.replace(['\r', '\n'], ""))
                .map_err(|_| "the value is not base64")?;
            return Ok(String::from_utf8_lossy(&bytes).into());
        }
        _ => return Ok(text.into()),
    };
    Some(resolve(text)?)
        .filter(fits)
        .ok_or("the value is not of the type that its tag names")
}

fn resolve(text: &str) -> Result<Value, &'static str> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            true.into()
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            false.into()
        }
        ".nan" | ".NaN" | ".NAN" => return Err("JSON has no NaN; put it in quotes"),
        _ if matches!(unsigned(text), ".inf" | ".Inf" | ".INF") => {
            return Err("JSON has no infinity; put it in quotes");
        }
        _ => number(text).map_or_else(|| text.into(), Value::Number),
    })
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

fn number(text: &str) -> Option<Number> {
    match text.as_bytes().first()? {
        b'.' => float(text),
        b'0'..=b'9' | b'+' | b'-' => {
            let text = text.replace('_', "");
            integer(&text).or_else(|| float(&text))
        }
        _ => None,
    }
}

fn integer(text: &str) -> Option<Number> {
    let (radix, digits) = match unsigned(text).as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned(text)[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned(text)[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned(text)[2..]),
        [b'0', ..] => (8, unsigned(text)),
        _ => (10, unsigned(text)),
    };
    let size = i128::from(
        u64::from_str_radix(digits, radix)
            .ok()
            .filter(|_| !digits.starts_with('+'))?,
    );
    Number::from_i128(if text.starts_with('-') { -size } else { size })
}

fn float(text: &str) -> Option<Number> {
    // Rust also reads "inf" and "nan", which `from_f64` then refuses, as it does an overflow.
    let value: f64 = text.parse().ok()?;
    // On its way through JSON, 1e3 becomes the integer 1000.
    let whole = (value.fract() == 0.0 && value.abs() < i64::MAX as f64).then_some(value as i64);
    whole.map(Number::from).or_else(|| Number::from_f64(value))
}

/// Whether every common YAML reader takes the text, unquoted, for the same string.
pub(super) fn is_safe_plain(text: &str) -> bool {
    const KEYWORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    if text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/' || c == '_') {
        return text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"_./@+=:-".contains(&byte))
            && !text.ends_with(':')
            && !KEYWORDS.iter().any(|word| word.eq_ignore_ascii_case(text));
    }
    let (dotted, length) = text.split_once('/').unwrap_or((text, "0"));
    let is_address =
        dotted.split('.').count() > 2 && dotted.split('.').all(digits) && digits(length);
    let units = ["m", "s", "h", "Ki", "Mi", "Gi", "Ti"];
    is_address
        || units
            .iter()
            .any(|unit| text.strip_suffix(unit).is_some_and(digits))
}

/// Like [`is_safe_plain`], but as far as the rules allow: for a string that takes the place of a plain one.
pub(super) fn can_stay_plain(text: &str, in_flow: bool) -> bool {
    let is_option = text.starts_with('-')
        && text
            .trim_start_matches('-')
            .starts_with(|c: char| c.is_ascii_alphabetic());
    // Other readers see dates, times and numbers where kubectl sees a string.
    let looks_numeric = text.starts_with(|c: char| c.is_ascii_digit() || "+.".contains(c))
        && text
            .chars()
            .all(|c| c.is_ascii_hexdigit() || "+-._: xoTtZ".contains(c));
    is_safe_plain(text)
        || (resolve(text).is_ok_and(|value| value.is_string())
            && (is_option && !text.starts_with("---")
                || !text.starts_with(|c| "-?:,[]{}#&*!|>'\"%@`=<".contains(c)))
            && !looks_numeric
            && text == text.trim()
            && !text.ends_with(':')
            && !text.starts_with("...")
            && !text.contains(": ")
            && !text.contains(" #")
            && !text.contains(|c| needs_escape(c) || (in_flow && ",[]{}?".contains(c))))
}

pub(super) fn is_json(text: &str) -> bool {
    serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}

/// Whether a character has to be escaped: kubectl refuses it, or breaks the line there.
pub(super) fn needs_escape(c: char) -> bool {
    c.is_control()
        || matches!(
            c,
            '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
}

/// The text in double quotes, valid as both YAML and JSON.
pub(super) fn double_quoted(text: &str) -> String {
    let mut out = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' | '\n' | '\r' | '\t' => out.extend(c.escape_default()),
            _ if needs_escape(c) => _ = write!(out, "\\u{:04x}", u32::from(c)),
            _ => out.push(c),
        }
    }
    out + "\""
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
