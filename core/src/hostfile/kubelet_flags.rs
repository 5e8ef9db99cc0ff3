//! Finds and sets one flag in a variable of the kubelet's environment files, such as
//! `KUBELET_KUBEADM_ARGS="--node-ip=192.0.2.1"`.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::text;

/// The last use of a flag, which is the one that counts.
struct Flag {
    whole: Range<usize>,
    value: Range<usize>,
}

/// The flags in the last assignment of the variable, without the quotes around them.
fn assigned_flags<'t>(file: &'t str, variable: &str) -> Result<Option<&'t str>> {
    let mut found = None;
    for line in text::lines(file) {
        let after_name = line.text.trim().strip_prefix(variable);
        let Some(value) = after_name.and_then(|rest| rest.strip_prefix('=')) else {
            continue;
        };
        let flags = match value.chars().next() {
            Some(quote @ ('"' | '\'')) => value[1..].strip_suffix(quote),
            _ => Some(value).filter(|value| !value.ends_with('\\')),
        };
        let Some(flags) = flags else {
            let message = format!("write {variable} on one line, with nothing after its value");
            return Err(Error::new("setting-unclear", message).on_line(line.number));
        };
        found = Some(flags);
    }
    Ok(found)
}

fn find(file: &str, flags: &str, name: &str) -> Option<Flag> {
    let option = format!("--{name}");
    let mut found = None;
    let mut words = flags.split_whitespace();
    while let Some(word) = words.next() {
        let value = match word.split_once('=') {
            Some((key, value)) if key == option => value,
            None if word == option => words.next()?,
            _ => continue,
        };
        found = Some(Flag {
            whole: text::span_of(file, word).start..text::span_of(file, value).end,
            value: text::span_of(file, value.trim_matches(['"', '\''])),
        });
    }
    found
}

pub(crate) fn value<'t>(file: &'t str, variable: &str, name: &str) -> Result<Option<&'t str>> {
    let flag = assigned_flags(file, variable)?.and_then(|flags| find(file, flags, name));
    Ok(flag.map(|flag| &file[flag.value]))
}

/// Gives the flag a value, or removes it. Removing a flag that was added restores the file exactly.
pub(crate) fn set(file: &str, variable: &str, name: &str, value: Option<&str>) -> Result<String> {
    let Some(flags) = assigned_flags(file, variable)? else {
        let message = format!("this file does not set {variable}; restore it on the node");
        return Err(Error::new("setting-unclear", message));
    };
    let end = text::span_of(file, flags).end;
    let change = match (find(file, flags, name), value) {
        (Some(flag), Some(value)) => (flag.value, value.to_owned()),
        (Some(Flag { whole, .. }), None) => {
            let space_before = usize::from(file[..whole.start].ends_with(' '));
            (whole.start - space_before..whole.end, String::new())
        }
        (None, Some(value)) if flags.is_empty() => (end..end, format!("--{name}={value}")),
        (None, Some(value)) => (end..end, format!(" --{name}={value}")),
        (None, None) => return Ok(file.to_owned()),
    };
    Ok(text::splice(file, [change]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flag_is_set_and_restored_however_the_file_was_typed() {
        for (before, after) in [
            ("ARGS=\"\"\n", "ARGS=\"--ip=B\"\n"),
            ("ARGS=\n", "ARGS=--ip=B\n"),
            ("ARGS='--v=2'\r\n", "ARGS='--v=2 --ip=B'\r\n"),
            (
                "# ARGS=--ip=C\n ARGS=--ip-x=1",
                "# ARGS=--ip=C\n ARGS=--ip-x=1 --ip=B",
            ),
            ("ARGS=\"--ip A --v=2\"", "ARGS=\"--ip B --v=2\""),
            ("ARGS=\"--ip=C --ip='A'\"", "ARGS=\"--ip=C --ip='B'\""),
        ] {
            assert_eq!(set(before, "ARGS", "ip", Some("B")).unwrap(), after);
            let old_value = value(before, "ARGS", "ip").unwrap();
            assert_eq!(set(after, "ARGS", "ip", old_value).unwrap(), before);
        }
    }

    #[test]
    fn a_value_on_several_lines_is_refused_with_its_line() {
        let error = value("\nARGS=\"--v=2 \\\n --ip=A\"", "ARGS", "ip").unwrap_err();
        assert_eq!((error.code(), error.line()), ("setting-unclear", Some(2)));
    }
}
