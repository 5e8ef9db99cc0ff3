//! Parses CIDR ranges, checks them for overlap, finds free ones, and replaces them in text.
//!
//! Parsing is strict because the programs that read a cluster's settings disagree about loose
//! forms. In `010.2.0.0/16`, the API server reads the first number as 10, and iptables reads it as
//! octal, which is 8.
//!
//! # Example
//!
//! ```
//! use kuberefit::cidr;
//!
//! let old = cidr::parse("10.1.0.0/16")?;
//! let new = cidr::parse("10.2.0.0/16")?;
//! assert!(!cidr::overlaps(old, new));
//! assert_eq!(cidr::rewrite("110.1.0.0/16,10.1.0.0/16", old, new), "110.1.0.0/16,10.2.0.0/16");
//! # Ok::<(), cidr::CidrError>(())
//! ```

mod error;
pub(crate) mod patterns;
mod scan;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

pub use error::CidrError;
pub use ipnet::IpNet;
use ipnet::{Ipv4Net, Ipv6Net};
pub(crate) use scan::{Mention, replace_addresses, scan};

use crate::text;

/// Reads a range such as `10.2.0.0/16` or `fd01::/64`. Spaces around it are ignored.
///
/// # Errors
///
/// Host bits, leading zeros, and a missing or impossible prefix length are refused.
///
/// ```
/// let error = kuberefit::cidr::parse("10.2.0.5/16").unwrap_err();
/// assert_eq!(error.code(), "cidr-host-bits");
/// ```
pub fn parse(text: &str) -> Result<IpNet, CidrError> {
    let range = parse_with_host_bits(text)?;
    let network = range.trunc();
    if range != network {
        let typed = text.trim().to_owned();
        return Err(CidrError::HostBits { typed, network });
    }
    Ok(range)
}

/// Like [`parse`], but allows host bits. Use it for a cluster's existing settings, since its
/// components ignore those bits.
pub(crate) fn parse_with_host_bits(text: &str) -> Result<IpNet, CidrError> {
    let text = text.trim();
    let (address, length) = text.split_once('/').unwrap_or((text, ""));
    let has_padded_octet = address.contains('.') && address.split('.').any(has_leading_zero);
    if has_padded_octet || has_leading_zero(length) {
        return Err(CidrError::LeadingZero {
            typed: text.to_owned(),
        });
    }
    let Ok(address) = address.parse::<IpAddr>() else {
        return Err(CidrError::Malformed {
            typed: text.to_owned(),
        });
    };
    // `str::parse` would accept `+16`, so check for digits too.
    if is_digits(length)
        && let Ok(length) = length.parse()
        && let Ok(range) = IpNet::new(address, length)
    {
        return Ok(range);
    }
    Err(CidrError::BadLength {
        typed: text.to_owned(),
        longest: IpNet::from(address).max_prefix_len(),
    })
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn has_leading_zero(number: &str) -> bool {
    number.len() > 1 && number.starts_with('0') && is_digits(number)
}

/// Whether two ranges share an address. Ranges of different families never do.
///
/// ```
/// use kuberefit::cidr::{overlaps, parse};
///
/// assert!(overlaps(parse("10.0.0.0/8")?, parse("10.2.0.0/16")?));
/// # Ok::<(), kuberefit::Error>(())
/// ```
pub fn overlaps(a: IpNet, b: IpNet) -> bool {
    a.contains(&b) || b.contains(&a)
}

/// The range `first.second.0.0/length`.
const fn v4(first: u8, second: u8, length: u8) -> IpNet {
    IpNet::V4(Ipv4Net::new_assert(
        Ipv4Addr::new(first, second, 0, 0),
        length,
    ))
}

/// The range `first::/length`.
const fn v6(first: u16, length: u8) -> IpNet {
    IpNet::V6(Ipv6Net::new_assert(
        Ipv6Addr::new(first, 0, 0, 0, 0, 0, 0, 0),
        length,
    ))
}

/// The private ranges, in the order in which [`next_free`] searches them.
const PRIVATE: [IpNet; 5] = [
    v4(10, 0, 8),
    v4(172, 16, 12),
    v4(192, 168, 16),
    v4(100, 64, 10),
    v6(0xfd00, 8),
];

/// The ranges in which no pod can have an address, each with its description.
pub(crate) const RESERVED: [(IpNet, &str); 7] = [
    (v4(0, 0, 8), "addresses that mean \"this network\""),
    (v4(127, 0, 8), "loopback addresses"),
    (v4(169, 254, 16), "link-local addresses"),
    (v4(224, 0, 4), "multicast addresses"),
    (v6(0, 8), "loopback and IPv4-mapped addresses"),
    (v6(0xfe80, 10), "link-local addresses"),
    (v6(0xff00, 8), "multicast addresses"),
];

/// Whether the range lies entirely inside one of the [`RESERVED`] ranges.
pub(crate) fn is_reserved(range: IpNet) -> bool {
    RESERVED
        .iter()
        .any(|(reserved, _)| reserved.contains(&range))
}

/// Whether the range lies inside a private range, or inside 198.18.0.0/15 or 240.0.0.0/4, which the
/// internet does not route either. The [`RESERVED`] ranges, such as loopback, do not count.
pub(crate) fn is_private(range: IpNet) -> bool {
    // These are set aside for benchmarking and for future use.
    let also_unrouted = [v4(198, 18, 15), v4(240, 0, 4)];
    PRIVATE
        .iter()
        .chain(&also_unrouted)
        .any(|unrouted| unrouted.contains(&range))
}

/// Finds a private range of the same size as `like` that overlaps nothing in `taken`.
///
/// The search starts at `like` and goes upward through the private range that contains it. It then
/// starts again at the bottom of that range, and at last tries the other private ranges:
/// 10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16 and 100.64.0.0/10, or fd00::/8 for IPv6. It returns
/// `None` if none has room.
///
/// ```
/// use kuberefit::cidr::{next_free, parse};
///
/// let taken = [parse("10.1.0.0/16")?, parse("10.2.7.0/24")?];
/// assert_eq!(next_free(taken[0], &taken), Some(parse("10.3.0.0/16")?));
/// # Ok::<(), kuberefit::cidr::CidrError>(())
/// ```
pub fn next_free(like: IpNet, taken: &[IpNet]) -> Option<IpNet> {
    let mut taken: Vec<IpNet> = taken
        .iter()
        .filter(|range| same_family(**range, like))
        .map(IpNet::trunc)
        .collect();
    taken.sort();

    let enclosing = PRIVATE.into_iter().find(|private| private.contains(&like));
    if let Some(enclosing) = enclosing {
        for start in [like.network(), enclosing.network()] {
            if let Some(free) = first_free(enclosing, start, like.prefix_len(), &taken) {
                return Some(free);
            }
        }
    }
    PRIVATE
        .into_iter()
        .filter(|private| same_family(*private, like) && private.prefix_len() <= like.prefix_len())
        .find_map(|private| first_free(private, private.network(), like.prefix_len(), &taken))
}

/// The first free subnet of `within` from `start` upward. `taken` must be sorted.
fn first_free(within: IpNet, start: IpAddr, prefix_length: u8, taken: &[IpNet]) -> Option<IpNet> {
    let mut candidate = IpNet::new(start, prefix_length).ok()?;
    for &range in taken {
        if overlaps(candidate, range) {
            let last_blocked = candidate.broadcast().max(range.broadcast());
            let next_start = add_offset(last_blocked, 1)?;
            candidate = IpNet::new(next_start, prefix_length).ok()?;
        }
    }
    within.contains(&candidate).then_some(candidate)
}

/// The address that has the same offset in `new` as `address` has in `old`.
///
/// # Errors
///
/// Fails if the address is not in `old`, or if `new` is too small or of the other IP family.
///
/// ```
/// use kuberefit::cidr::{move_address, parse};
///
/// let old = parse("10.152.183.0/24")?;
/// let new = parse("10.96.0.0/20")?;
/// let dns = move_address("10.152.183.10".parse()?, old, new)?;
/// assert_eq!(dns.to_string(), "10.96.0.10");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn move_address(address: IpAddr, old: IpNet, new: IpNet) -> Result<IpAddr, CidrError> {
    if !old.contains(&address) {
        return Err(CidrError::Outside {
            address,
            range: old,
        });
    }
    let offset = to_number(address) - to_number(old.network());
    match add_offset(new.network(), offset) {
        Some(moved) if same_family(old, new) && new.contains(&moved) => Ok(moved),
        _ => Err(CidrError::DoesNotFit {
            address,
            range: new,
        }),
    }
}

/// Replaces each mention of the range `old` with `new`, and keeps every other byte.
///
/// Ranges are compared by value, so `FD01:0::/64` is `fd01::/64`. Subnets of `old`, and single
/// addresses in it, are left alone.
///
/// ```
/// use kuberefit::cidr::{parse, rewrite};
///
/// let old = parse("10.1.0.0/16")?;
/// let new = parse("10.2.0.0/16")?;
/// assert_eq!(rewrite("10.1.0.0/16,110.1.0.0/16", old, new), "10.2.0.0/16,110.1.0.0/16");
/// # Ok::<(), kuberefit::Error>(())
/// ```
pub fn rewrite(text: &str, old: IpNet, new: IpNet) -> String {
    // Compare whole addresses: as text, 10.1.0.0/16 also occurs in 110.1.0.0/16.
    let mentions = scan(text).filter(|mention| mention.is_range && mention.range == old);
    let new = new.to_string();
    text::splice(text, mentions.map(|mention| (mention.span, &new)))
}

pub(crate) fn same_family(a: IpNet, b: IpNet) -> bool {
    a.max_prefix_len() == b.max_prefix_len()
}

/// The address at this offset in a range, if the range is large enough.
pub(crate) fn nth(range: IpNet, offset: u8) -> Option<IpAddr> {
    let address = add_offset(range.network(), offset.into())?;
    range.contains(&address).then_some(address)
}

/// Widens an address or a small range to the usual size of a node's podCIDR: a /24 or a /64.
pub(crate) fn enclosing_pod_cidr(range: IpNet) -> IpNet {
    let length = range.prefix_len().min(default_pod_cidr_length(range));
    IpNet::new(range.network(), length).map_or(range, |wider| wider.trunc())
}

/// How many subnets with this prefix length fit in a range.
pub(crate) fn subnet_count(range: IpNet, length: u8) -> u128 {
    let Some(extra_bits) = length.checked_sub(range.prefix_len()) else {
        return 0;
    };
    1u128.checked_shl(extra_bits.into()).unwrap_or(u128::MAX)
}

fn to_number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

/// Returns `None` if the sum is past the last address of the family.
fn add_offset(address: IpAddr, offset: u128) -> Option<IpAddr> {
    let sum = to_number(address).checked_add(offset)?;
    match address {
        IpAddr::V4(_) => Some(Ipv4Addr::from_bits(sum.try_into().ok()?).into()),
        IpAddr::V6(_) => Some(Ipv6Addr::from_bits(sum).into()),
    }
}

/// The prefix length of a podCIDR in a range's address family, unless a setting chooses another.
pub(crate) fn default_pod_cidr_length(range: IpNet) -> u8 {
    match range {
        IpNet::V4(_) => 24,
        IpNet::V6(_) => 64,
    }
}
