//! Finds addresses and ranges in any text.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::Range;

use ipnet::IpNet;

/// An address or range as it stands in a text.
pub(crate) struct Mention {
    pub span: Range<usize>,
    /// Host bits are kept. A bare address has its family's longest prefix.
    pub range: IpNet,
    /// Whether a prefix length was written.
    pub is_range: bool,
}

/// Bounds the look-ahead, which keeps a scan linear. No address is spelt longer.
const LONGEST: usize = 46;

pub(crate) fn scan(text: &str) -> impl Iterator<Item = Mention> + '_ {
    let mut at = if may_mention(text) { 0 } else { text.len() };
    std::iter::from_fn(move || {
        while at < text.len() {
            if let Some(mention) = mention_at(text, at) {
                at = mention.span.end;
                return Some(mention);
            }
            at += 1;
        }
        None
    })
}

/// Most texts have no address, which is quick to tell.
pub(crate) fn may_mention(text: &str) -> bool {
    let bytes = text.as_bytes();
    memchr::memchr2_iter(b'.', b':', bytes).any(|at| match bytes[at..] {
        [b'.', b'0'..=b'9', ..] => at > 0 && bytes[at - 1].is_ascii_digit(),
        [b':', ref rest @ ..] => {
            rest.iter().take(5).find(|byte| !byte.is_ascii_hexdigit()) == Some(&b':')
        }
        _ => false,
    })
}

fn mention_at(text: &str, start: usize) -> Option<Mention> {
    let bytes = text.as_bytes();
    if !(bytes[start].is_ascii_hexdigit() || bytes[start] == b':')
        || continues_a_word(&bytes[..start])
    {
        return None;
    }
    let run = |from: usize, part: fn(&u8) -> bool| {
        let length = bytes[from..]
            .iter()
            .take(LONGEST)
            .take_while(|byte| part(byte))
            .count();
        text[from..from + length].trim_end_matches('.')
    };
    let six = run(start, |byte| {
        byte.is_ascii_hexdigit() || matches!(byte, b':' | b'.')
    });
    let four = run(start, |byte| byte.is_ascii_digit() || *byte == b'.');
    let (address, mut end) = match Some(six)
        .filter(|six| six.len() > 1)
        .and_then(|six| six.parse::<Ipv6Addr>().ok())
    {
        Some(address) => (IpAddr::V6(address), start + six.len()),
        None if four.len() < 7 => return None,
        None => (
            IpAddr::V4(four.parse::<Ipv4Addr>().ok()?),
            start + four.len(),
        ),
    };
    let mut range = IpNet::from(address);
    let is_range = matches!(bytes[end..], [b'/', b'0'..=b'9', ..]);
    if is_range {
        let length = run(end + 1, u8::is_ascii_digit);
        range = IpNet::new(address, length.parse().ok()?).ok()?;
        end += 1 + length.len();
    }
    let goes_on = match bytes[end..] {
        [b'.', next, ..] => next.is_ascii_digit(),
        [next, ..] => next.is_ascii_alphanumeric(),
        [] => false,
    };
    (!goes_on).then_some(Mention {
        span: start..end,
        range,
        is_range,
    })
}

fn continues_a_word(before: &[u8]) -> bool {
    match before {
        // An escaped line break or tab, as in JSON, ends a word.
        [.., b'\\', b'n' | b'r' | b't'] => false,
        [.., digit, b'.'] => digit.is_ascii_digit(),
        [.., last] => last.is_ascii_alphanumeric(),
        [] => false,
    }
}
