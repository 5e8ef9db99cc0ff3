//! The flags of `kubeadm join`, and what each takes.

use std::net::IpAddr;

use super::token::{CertificateKey, Token};
use super::words::Word;
use super::{hash_flaw, port};
use crate::error::{Error, Result};
use crate::text;

pub(super) const ADDRESS: &str = "apiserver-advertise-address";
pub(super) const PORT: &str = "apiserver-bind-port";
pub(super) const KEY: &str = "certificate-key";
pub(super) const CONTROL_PLANE: &str = "control-plane";
pub(super) const DISCOVERY_TOKEN: &str = "discovery-token";
pub(super) const HASH: &str = "discovery-token-ca-cert-hash";
pub(super) const UNVERIFIED: &str = "discovery-token-unsafe-skip-ca-verification";
pub(super) const TLS_TOKEN: &str = "tls-bootstrap-token";
pub(super) const TOKEN: &str = "token";

#[derive(Clone, Copy)]
enum Takes {
    Nothing,
    Text,
    List,
    Hashes,
    Token,
    Key,
    Address,
    Port,
}

const FLAGS: [(&str, Takes); 26] = [
    (ADDRESS, Takes::Address),
    (PORT, Takes::Port),
    (KEY, Takes::Key),
    ("config", Takes::Text),
    (CONTROL_PLANE, Takes::Nothing),
    ("cri-socket", Takes::Text),
    ("discovery-file", Takes::Text),
    (DISCOVERY_TOKEN, Takes::Token),
    (HASH, Takes::Hashes),
    (UNVERIFIED, Takes::Nothing),
    ("dry-run", Takes::Nothing),
    ("ignore-preflight-errors", Takes::List),
    ("node-name", Takes::Text),
    ("patches", Takes::Text),
    ("rootfs", Takes::Text),
    ("skip-phases", Takes::List),
    (TLS_TOKEN, Takes::Token),
    (TOKEN, Takes::Token),
    // Logging
    ("add-dir-header", Takes::Nothing),
    ("log-file", Takes::Text),
    ("log-file-max-size", Takes::Text),
    ("one-output", Takes::Nothing),
    ("skip-headers", Takes::Nothing),
    ("skip-log-headers", Takes::Nothing),
    ("v", Takes::Text),
    ("vmodule", Takes::Text),
];

/// One flag with one value. A list is one of these for each item.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Flag {
    pub name: &'static str,
    pub value: Argument,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Argument {
    Switch(bool),
    Text(String),
    Token(Token),
    Key(CertificateKey),
}

pub(super) fn invalid(why: impl Into<String>) -> Error {
    Error::new("join-invalid", why)
}

/// Reads a word that starts with a dash, and the next if that is its value.
pub(super) fn read<'w>(
    word: &'w str,
    rest: &mut impl Iterator<Item = &'w Word>,
) -> Result<Vec<Flag>> {
    let (typed, attached) = match (word.strip_prefix("--"), word.strip_prefix("-v")) {
        (Some(long), _) => long
            .split_once('=')
            .map_or((long, None), |(name, value)| (name, Some(value))),
        (_, Some("")) => ("v", None),
        (_, Some(level)) => ("v", Some(level.strip_prefix('=').unwrap_or(level))),
        _ => return Err(invalid("every flag but -v starts with two dashes")),
    };
    let &(name, takes) = FLAGS
        .iter()
        .find(|(name, _)| *name == typed)
        .ok_or_else(|| unknown(typed))?;
    let value = match (takes, attached) {
        (_, Some(value)) => value,
        (Takes::Nothing, None) => "true",
        // kubeadm would swallow the next flag, which nobody means.
        _ => (rest
            .next()
            .map(|next| next.text.as_str())
            .filter(|next| !next.starts_with("--")))
        .ok_or_else(|| invalid(format!("--{name} needs a value")))?,
    };
    let wrong = |what: &str| Err(invalid(format!("--{name} takes {what}")));
    let items = || value.split(',').filter(|_| !value.is_empty());
    let values = match takes {
        Takes::Nothing => match value {
            "1" | "t" | "T" | "true" | "True" | "TRUE" => vec![Argument::Switch(true)],
            "0" | "f" | "F" | "false" | "False" | "FALSE" => vec![Argument::Switch(false)],
            _ => return wrong("true, false or no value"),
        },
        Takes::Token => vec![Argument::Token(value.parse()?)],
        Takes::Key => vec![Argument::Key(value.parse()?)],
        Takes::Address if value.parse::<IpAddr>().is_err() => return wrong("an IP address"),
        Takes::Port if port(value).is_none() => return wrong("a port, from 1 to 65535"),
        Takes::Text | Takes::Address | Takes::Port => vec![Argument::Text(value.into())],
        Takes::Hashes if let Some(flaw) = items().find_map(hash_flaw) => return Err(invalid(flaw)),
        Takes::List if items().any(|item| item.is_empty() || item.contains('"')) => {
            return wrong("names with one comma between them");
        }
        Takes::List | Takes::Hashes => items().map(|item| Argument::Text(item.into())).collect(),
    };
    Ok(values
        .into_iter()
        .map(|value| Flag { name, value })
        .collect())
}

fn unknown(typed: &str) -> Error {
    // A secret that ran into its flag would bring digits or a dot, or make it long.
    let is_plain = typed.len() < 50
        && typed
            .bytes()
            .all(|byte| byte.is_ascii_lowercase() || byte == b'-');
    let flag = if is_plain {
        format!("--{typed}")
    } else {
        "a flag on this line".into()
    };
    let advice = text::near_miss(typed, FLAGS.map(|(name, _)| name))
        .map_or("see `kubeadm join --help`".into(), |name| {
            format!("did you mean --{name}?")
        });
    invalid(format!("{flag} is not known; {advice}"))
}
