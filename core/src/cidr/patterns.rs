//! Finds IPv4 ranges that are not written in CIDR notation.
//!
//! Databases, proxies and NFS each have a notation of their own: `10.244.%`, `10.244.*`, `10.244.`,
//! `10\.244\.`, `10.244.0.0/255.255.0.0` and `10.244.0.0 255.255.0.0`.

use std::net::Ipv4Addr;

use ipnet::{IpNet, Ipv4Net};

/// The ways to write a dot: escaped in a regular expression inside JSON, escaped in one outside
/// JSON, in a character class, and plainly.
const DOTS: [&str; 4] = [r"\\.", r"\.", "[.]", "."];
const WILDCARDS: [char; 2] = ['*', '%'];

/// Finds the patterns that begin with `first_octet`. Each comes with the range that it means.
pub(crate) fn find(text: &str, first_octet: u8) -> Vec<(&str, IpNet)> {
    let mut found = Vec::new();
    for (start, _) in text.match_indices(&first_octet.to_string()) {
        let rest = &text[start..];
        if !is_inside_word(&text[..start])
            && let Some((after, range)) = leading_pattern(rest)
        {
            found.push((&rest[..rest.len() - after.len()], range.trunc().into()));
        }
    }
    found
}

/// Whether a text starts with such a pattern.
pub(crate) fn starts_with_pattern(text: &str) -> bool {
    leading_pattern(text).is_some()
}

fn is_inside_word(before: &str) -> bool {
    match before.as_bytes() {
        // An escaped line break or tab, as in JSON, ends a word.
        [.., b'\\', b'n' | b'r' | b't'] => false,
        [.., last] => last.is_ascii_alphanumeric() || *last == b'.',
        [] => false,
    }
}

/// Reads a pattern at the start of a text. Returns the text after it, and its range.
fn leading_pattern(text: &str) -> Option<(&str, Ipv4Net)> {
    let mut octets = [0; 4];
    let mut rest = text;
    for count in 1..=octets.len() {
        let (digits, after_digits) = split_while(rest, |character| character.is_ascii_digit());
        octets[count - 1] = digits.parse().ok()?;
        if count == octets.len() {
            return with_netmask(octets.into(), after_digits);
        }
        rest = DOTS.iter().find_map(|dot| after_digits.strip_prefix(dot))?;
        if !rest.starts_with(|character: char| character.is_ascii_digit()) {
            return as_prefix(octets.into(), count, rest);
        }
    }
    None
}

/// Reads the end of a pattern such as `10.244.` or `10.244.*`, which gives only the first `count`
/// octets. `rest` is the text after the dot that follows them.
fn as_prefix(address: Ipv4Addr, count: usize, rest: &str) -> Option<(&str, Ipv4Net)> {
    let has_wildcard = rest.starts_with(WILDCARDS);
    // `10.` ends too many sentences, and `10.244.tar` is a file's name.
    if !has_wildcard && (count == 1 || rest.starts_with(char::is_alphanumeric)) {
        return None;
    }
    let mut after = rest;
    if has_wildcard {
        // Skip all of `*.*`, but leave a full stop that ends a sentence.
        let (wildcards, _) = split_while(rest, |next| WILDCARDS.contains(&next) || next == '.');
        after = &rest[wildcards.trim_end_matches('.').len()..];
    }
    Some((after, Ipv4Net::new(address, 8 * count as u8).ok()?))
}

/// Reads the netmask after a whole address.
fn with_netmask(address: Ipv4Addr, rest: &str) -> Option<(&str, Ipv4Net)> {
    let mut rest = rest.trim_start_matches(['/', ' ', '\t']);
    for word in ["netmask ", "mask "] {
        rest = rest.strip_prefix(word).unwrap_or(rest);
    }
    let (mask, after) = split_while(rest, |next| next.is_ascii_digit() || next == '.');
    if !mask.starts_with("255.") {
        return None;
    }
    let range = Ipv4Net::with_netmask(address, mask.parse().ok()?).ok()?;
    Some((after, range))
}

/// Splits a text before its first character that is not allowed.
fn split_while(text: &str, is_allowed: impl Fn(char) -> bool) -> (&str, &str) {
    let length = text.find(|next| !is_allowed(next)).unwrap_or(text.len());
    text.split_at(length)
}
