//! Finds IP addresses and CIDR ranges in arbitrary text, such as an object's fields or a node's
//! files. A move uses this to find the mentions of an old range.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::Range;

use ipnet::IpNet;

/// An address or range that was found in a text.
pub(crate) struct Mention {
    pub span: Range<usize>,
    /// The range as written, including any host bits. A bare address becomes a /32 or a /128.
    pub range: IpNet,
    /// Whether a prefix length was written.
    pub is_range: bool,
}

/// No address is longer than this. Limiting the look-ahead keeps the scan linear.
const MAX_ADDRESS_LENGTH: usize = 46;
const MIN_IPV4_LENGTH: usize = "0.0.0.0".len();
const MIN_IPV6_LENGTH: usize = "::".len();

/// Finds every address and range in a text, in order.
pub(crate) fn scan(text: &str) -> impl Iterator<Item = Mention> + '_ {
    let mut offset = if may_mention(text) { 0 } else { text.len() };
    std::iter::from_fn(move || {
        while offset < text.len() {
            if let Some(mention) = mention_at(text, offset) {
                offset = mention.span.end;
                return Some(mention);
            }
            offset += 1;
        }
        None
    })
}

/// Replaces each of these addresses in a text. A range that starts at one of them is left alone.
pub(crate) fn replace_addresses(text: &str, old: &[IpAddr], new: IpAddr) -> String {
    let is_old = |mention: &Mention| !mention.is_range && old.contains(&mention.range.addr());
    let mentions = scan(text).filter(is_old);
    crate::text::splice(
        text,
        mentions.map(|mention| (mention.span, new.to_string())),
    )
}

/// A fast test that rules out most texts. If it is false, the text has no address.
fn may_mention(text: &str) -> bool {
    let bytes = text.as_bytes();
    memchr::memchr2_iter(b'.', b':', bytes).any(|offset| match &bytes[offset..] {
        // An IPv4 address has a dot between two digits.
        [b'.', b'0'..=b'9', ..] => offset > 0 && bytes[offset - 1].is_ascii_digit(),
        // An IPv6 address has two colons with at most four hex digits between them.
        [b':', rest @ ..] => {
            let after_digits = rest.iter().take(5).find(|byte| !byte.is_ascii_hexdigit());
            after_digits == Some(&b':')
        }
        _ => false,
    })
}

fn mention_at(text: &str, start: usize) -> Option<Mention> {
    let bytes = text.as_bytes();
    let can_start_address = bytes[start].is_ascii_hexdigit() || bytes[start] == b':';
    if !can_start_address || is_joined_to_previous(&bytes[..start]) {
        return None;
    }
    let (address, address_length) = leading_address(&text[start..])?;
    let mut end = start + address_length;
    let mut range = IpNet::from(address);

    let is_range = matches!(bytes[end..], [b'/', b'0'..=b'9', ..]);
    if is_range {
        let digits = leading_run(&text[end + 1..], |byte| byte.is_ascii_digit());
        let prefix_length = digits.parse().ok()?;
        range = IpNet::new(address, prefix_length).ok()?;
        end += 1 + digits.len();
    }
    if is_joined_to_next(&bytes[end..]) {
        return None;
    }
    Some(Mention {
        span: start..end,
        range,
        is_range,
    })
}

/// The address at the start of a text, and its length in bytes.
fn leading_address(text: &str) -> Option<(IpAddr, usize)> {
    let ipv6 = leading_run(text, |byte| {
        byte.is_ascii_hexdigit() || matches!(byte, b':' | b'.')
    });
    if ipv6.len() >= MIN_IPV6_LENGTH
        && let Ok(address) = ipv6.parse::<Ipv6Addr>()
    {
        return Some((address.into(), ipv6.len()));
    }
    let ipv4 = leading_run(text, |byte| byte.is_ascii_digit() || byte == b'.');
    if ipv4.len() >= MIN_IPV4_LENGTH
        && let Ok(address) = ipv4.parse::<Ipv4Addr>()
    {
        return Some((address.into(), ipv4.len()));
    }
    None
}

/// The allowed characters at the start of a text. Final dots are left out, as they end a sentence.
fn leading_run(text: &str, is_allowed: impl Fn(u8) -> bool) -> &str {
    let bytes = text.bytes().take(MAX_ADDRESS_LENGTH);
    let length = bytes.take_while(|&byte| is_allowed(byte)).count();
    text[..length].trim_end_matches('.')
}

/// Whether an address after these bytes would be the end of a longer word or number.
fn is_joined_to_previous(before: &[u8]) -> bool {
    match before {
        // An escaped line break or tab, as in JSON, ends a word.
        [.., b'\\', b'n' | b'r' | b't'] => false,
        [.., before_dot, b'.'] => before_dot.is_ascii_digit(),
        [.., last] => last.is_ascii_alphanumeric(),
        [] => false,
    }
}

/// Whether an address before these bytes would be the start of a longer word or number.
fn is_joined_to_next(after: &[u8]) -> bool {
    match after {
        [b'.', after_dot, ..] => after_dot.is_ascii_digit(),
        [first, ..] => first.is_ascii_alphanumeric(),
        [] => false,
    }
}
