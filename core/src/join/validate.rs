//! Checks the values that commands and configurations have in common.
//!
//! The errors never quote the value, because it may be a token that was pasted in the wrong place.

use std::net::Ipv6Addr;

use crate::error::{Error, Result};
use crate::labels;

/// The size limit for a pasted command, a certificate bundle or a kubeconfig.
pub(super) const MAX_INPUT_BYTES: usize = 1 << 20;

pub(super) fn invalid(message: impl Into<String>) -> Error {
    Error::new("join-invalid", message)
}

pub(super) fn check_endpoint(endpoint: &str) -> Result<()> {
    if is_endpoint(endpoint) {
        return Ok(());
    }
    Err(invalid(
        "the endpoint must be a host and a port, such as 192.0.2.10:6443 or [2001:db8::a]:6443",
    ))
}

pub(super) fn is_endpoint(text: &str) -> bool {
    text.rsplit_once(':')
        .is_some_and(|(host, port)| is_host(host) && parse_port(port).is_some())
}

fn is_host(text: &str) -> bool {
    let in_brackets = text
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'));
    match in_brackets {
        Some(address) => address.parse::<Ipv6Addr>().is_ok(),
        None => labels::is_dns_subdomain(&text.to_ascii_lowercase()),
    }
}

pub(super) fn parse_port(text: &str) -> Option<u16> {
    // Rust's parser accepts a leading plus sign.
    if text.starts_with('+') {
        return None;
    }
    text.parse().ok().filter(|&port| port > 0)
}

pub(super) fn check_ca_hash(hash: &str) -> Result<()> {
    let lower_case = hash.to_ascii_lowercase();
    if lower_case
        .strip_prefix("sha256:")
        .is_some_and(is_64_hex_digits)
    {
        return Ok(());
    }
    Err(invalid(
        "a CA hash must be sha256: followed by 64 hexadecimal digits; check that it was copied \
         whole",
    ))
}

pub(super) fn is_64_hex_digits(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
