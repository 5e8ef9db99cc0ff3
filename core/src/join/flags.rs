//! Parses the flags of a pasted `kubeadm join` command, and checks their values.

use std::net::IpAddr;

use super::token::{CertificateKey, Token};
use super::validate::{check_ca_hash, invalid, parse_port};
use super::words::Word;
use crate::error::{Error, Result};
use crate::text;

pub(super) const ADVERTISE_ADDRESS: &str = "apiserver-advertise-address";
pub(super) const BIND_PORT: &str = "apiserver-bind-port";
pub(super) const CERTIFICATE_KEY: &str = "certificate-key";
pub(super) const CONTROL_PLANE: &str = "control-plane";
pub(super) const DISCOVERY_TOKEN: &str = "discovery-token";
pub(super) const CA_HASH: &str = "discovery-token-ca-cert-hash";
pub(super) const SKIP_CA_VERIFICATION: &str = "discovery-token-unsafe-skip-ca-verification";
pub(super) const TLS_BOOTSTRAP_TOKEN: &str = "tls-bootstrap-token";
pub(super) const TOKEN: &str = "token";

#[derive(Clone, Copy, PartialEq, Eq)]
enum ValueType {
    /// A boolean flag, which needs no value.
    Switch,
    Text,
    List,
    CaHashes,
    Token,
    CertificateKey,
    IpAddress,
    Port,
}

const KNOWN_FLAGS: [(&str, ValueType); 26] = [
    (ADVERTISE_ADDRESS, ValueType::IpAddress),
    (BIND_PORT, ValueType::Port),
    (CERTIFICATE_KEY, ValueType::CertificateKey),
    ("config", ValueType::Text),
    (CONTROL_PLANE, ValueType::Switch),
    ("cri-socket", ValueType::Text),
    ("discovery-file", ValueType::Text),
    (DISCOVERY_TOKEN, ValueType::Token),
    (CA_HASH, ValueType::CaHashes),
    (SKIP_CA_VERIFICATION, ValueType::Switch),
    ("dry-run", ValueType::Switch),
    ("ignore-preflight-errors", ValueType::List),
    ("node-name", ValueType::Text),
    ("patches", ValueType::Text),
    ("rootfs", ValueType::Text),
    ("skip-phases", ValueType::List),
    (TLS_BOOTSTRAP_TOKEN, ValueType::Token),
    (TOKEN, ValueType::Token),
    // The rest control logging.
    ("add-dir-header", ValueType::Switch),
    ("log-file", ValueType::Text),
    ("log-file-max-size", ValueType::Text),
    ("one-output", ValueType::Switch),
    ("skip-headers", ValueType::Switch),
    ("skip-log-headers", ValueType::Switch),
    ("v", ValueType::Text),
    ("vmodule", ValueType::Text),
];

/// One flag with one value. A flag that takes a list is stored once for each item.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Flag {
    pub name: &'static str,
    pub value: FlagValue,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) enum FlagValue {
    Switch(bool),
    Text(String),
    Token(Token),
    CertificateKey(CertificateKey),
}

/// Parses a word that starts with a dash. If the flag's value is the next word, it takes that word
/// from `following`. A flag that takes a list gives one [`Flag`] for each item.
pub(super) fn parse<'w>(
    word: &'w str,
    following: &mut impl Iterator<Item = &'w Word>,
) -> Result<Vec<Flag>> {
    let (given_name, attached_value) = split_name_and_value(word)?;
    let Some(&(name, value_type)) = KNOWN_FLAGS.iter().find(|(name, _)| *name == given_name) else {
        return Err(unknown_flag(given_name));
    };
    let value = match attached_value {
        Some(value) => value,
        None if value_type == ValueType::Switch => "true",
        None => match following.next() {
            // kubeadm would take the next flag as the value, which is never what was meant.
            Some(next) if !next.text.starts_with("--") => &next.text,
            _ => return Err(invalid(format!("--{name} needs a value"))),
        },
    };
    let values = parse_values(name, value_type, value)?;
    Ok(values
        .into_iter()
        .map(|value| Flag { name, value })
        .collect())
}

/// Splits `--name=value`, `--name`, `-v=5`, `-v5` or `-v`.
fn split_name_and_value(word: &str) -> Result<(&str, Option<&str>)> {
    if let Some(long_flag) = word.strip_prefix("--") {
        return Ok(match long_flag.split_once('=') {
            Some((name, value)) => (name, Some(value)),
            None => (long_flag, None),
        });
    }
    match word.strip_prefix("-v") {
        Some("") => Ok(("v", None)),
        Some(level) => Ok(("v", Some(level.strip_prefix('=').unwrap_or(level)))),
        None => Err(invalid("every flag except -v starts with two dashes")),
    }
}

fn parse_values(name: &str, value_type: ValueType, text: &str) -> Result<Vec<FlagValue>> {
    let expected = |what: &str| invalid(format!("--{name} takes {what}"));
    let value = match value_type {
        ValueType::Switch => match text {
            "1" | "t" | "T" | "true" | "True" | "TRUE" => FlagValue::Switch(true),
            "0" | "f" | "F" | "false" | "False" | "FALSE" => FlagValue::Switch(false),
            _ => return Err(expected("true, false or no value")),
        },
        ValueType::Token => FlagValue::Token(text.parse()?),
        ValueType::CertificateKey => FlagValue::CertificateKey(text.parse()?),
        ValueType::IpAddress if text.parse::<IpAddr>().is_err() => {
            return Err(expected("an IP address"));
        }
        ValueType::Port if parse_port(text).is_none() => {
            return Err(expected("a port, from 1 to 65535"));
        }
        ValueType::Text | ValueType::IpAddress | ValueType::Port => FlagValue::Text(text.into()),
        ValueType::CaHashes => return parse_list(text, check_ca_hash),
        ValueType::List => {
            return parse_list(text, |item| {
                if item.is_empty() || item.contains('"') {
                    return Err(expected("names with one comma between them"));
                }
                Ok(())
            });
        }
    };
    Ok(vec![value])
}

fn parse_list(text: &str, check_item: impl Fn(&str) -> Result<()>) -> Result<Vec<FlagValue>> {
    if text.is_empty() {
        return Ok(Vec::new());
    }
    let mut values = Vec::new();
    for item in text.split(',') {
        check_item(item)?;
        values.push(FlagValue::Text(item.into()));
    }
    Ok(values)
}

fn unknown_flag(name: &str) -> Error {
    // An error must not quote a secret, and a secret becomes part of the name if the space after
    // the flag was lost. Such a name is long, or contains digits or a dot, so it is not quoted.
    let is_safe_to_quote = name.len() < 50
        && name
            .bytes()
            .all(|byte| byte.is_ascii_lowercase() || byte == b'-');
    let flag = if is_safe_to_quote {
        format!("--{name}")
    } else {
        "a flag on this line".to_owned()
    };
    let advice = match text::closest_word(name, KNOWN_FLAGS.map(|(known, _)| known)) {
        Some(known) => format!("did you mean --{known}?"),
        None => "see `kubeadm join --help`".to_owned(),
    };
    invalid(format!("{flag} is not known; {advice}"))
}
