//! Address ranges: strict parsing, overlap, free space, and rewriting in text.
//!
//! Parsing is strict because the readers of a cluster's settings disagree on
//! loose forms. Given `010.2.0.0/16`, the API server reads 10 and iptables 8.
//!
//! # Example
//!
//! ```
//! use kuberefit::cidr;
//!
//! let (old, new) = (cidr::parse("10.1.0.0/16")?, cidr::parse("10.2.0.0/16")?);
//! assert!(!cidr::overlaps(old, new));
//! assert_eq!(cidr::rewrite("110.1.0.0/16,10.1.0.0/16", old, new), "110.1.0.0/16,10.2.0.0/16");
//! # Ok::<(), cidr::CidrError>(())
//! ```

mod scan;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

pub use ipnet::IpNet;
use ipnet::{Ipv4Net, Ipv6Net};
pub(crate) use scan::{may_mention, scan};

use crate::text;

/// Why text is not a usable address range, or an address cannot move.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CidrError {
    /// The text is no address and prefix length.
    #[error("\"{typed}\" is not an address range; write one like 10.2.0.0/16")]
    #[non_exhaustive]
    Malformed {
        /// The text as given.
        typed: String,
    },
    /// The prefix length is missing, or too long for the family.
    #[error("{typed} needs a prefix length from /0 to /{longest}, as in 10.2.0.0/16")]
    #[non_exhaustive]
    BadLength {
        /// The text as given.
        typed: String,
        /// The longest prefix of the address's family.
        longest: u8,
    },
    /// A number starts with a zero.
    #[error(
        "{typed} has a leading zero, which iptables reads as octal and Kubernetes as decimal; leave it out"
    )]
    #[non_exhaustive]
    LeadingZero {
        /// The text as given.
        typed: String,
    },
    /// The address is inside the range, but is not its first.
    #[error(
        "{typed} has host bits set; the range that holds it is {network}, so write that if you mean it"
    )]
    #[non_exhaustive]
    HostBits {
        /// The text as given.
        typed: String,
        /// The range with its host bits cleared.
        network: IpNet,
    },
    /// The address is not in the range that it should leave.
    #[error("{address} is not in {range}")]
    #[non_exhaustive]
    Outside {
        /// The address to move.
        address: IpAddr,
        /// The range to move it from.
        range: IpNet,
    },
    /// The other range is too small for the address's offset, or of another family.
    #[error(
        "{range} has no address at the offset of {address}; choose a larger range of the same family"
    )]
    #[non_exhaustive]
    DoesNotFit {
        /// The address to move.
        address: IpAddr,
        /// The range to move it to.
        range: IpNet,
    },
}

impl CidrError {
    /// A stable name for this failure.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Malformed { .. } => "cidr-malformed",
            Self::BadLength { .. } => "cidr-bad-length",
            Self::LeadingZero { .. } => "cidr-leading-zero",
            Self::HostBits { .. } => "cidr-host-bits",
            Self::Outside { .. } => "cidr-outside",
            Self::DoesNotFit { .. } => "cidr-does-not-fit",
        }
    }
}

impl From<CidrError> for crate::Error {
    fn from(error: CidrError) -> Self {
        Self::new(error.code(), error.to_string())
    }
}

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
    if range == range.trunc() {
        Ok(range)
    } else {
        Err(CidrError::HostBits {
            typed: text.trim().to_owned(),
            network: range.trunc(),
        })
    }
}

/// For what a cluster already holds: its components mask host bits, so these are no fault there.
pub(crate) fn parse_with_host_bits(text: &str) -> Result<IpNet, CidrError> {
    let text = text.trim();
    let typed = || text.to_owned();
    let digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let padded = |part: &str| part.len() > 1 && part.starts_with('0') && digits(part);
    let (address, length) = text.split_once('/').unwrap_or((text, ""));
    if padded(length) || (address.contains('.') && address.split('.').any(padded)) {
        return Err(CidrError::LeadingZero { typed: typed() });
    }
    let address: IpAddr = address
        .parse()
        .map_err(|_| CidrError::Malformed { typed: typed() })?;
    let length = length.parse().ok().filter(|_| digits(length));
    length
        .and_then(|length| IpNet::new(address, length).ok())
        .ok_or_else(|| CidrError::BadLength {
            typed: typed(),
            longest: IpNet::from(address).max_prefix_len(),
        })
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

const fn v4(a: u8, b: u8, length: u8) -> IpNet {
    IpNet::V4(Ipv4Net::new_assert(Ipv4Addr::new(a, b, 0, 0), length))
}

const fn v6(first: u16, length: u8) -> IpNet {
    IpNet::V6(Ipv6Net::new_assert(
        Ipv6Addr::new(first, 0, 0, 0, 0, 0, 0, 0),
        length,
    ))
}

/// Space that is never routed on the internet, in the order in which it is offered.
const PRIVATE: [IpNet; 5] = [
    v4(10, 0, 8),
    v4(172, 16, 12),
    v4(192, 168, 16),
    v4(100, 64, 10),
    v6(0xfd00, 8),
];

/// Space in which no pod can have an address.
pub(crate) const RESERVED: [(IpNet, &str); 7] = [
    (v4(0, 0, 8), "addresses that mean \"this network\""),
    (v4(127, 0, 8), "loopback addresses"),
    (v4(169, 254, 16), "link-local addresses"),
    (v4(224, 0, 4), "multicast addresses"),
    (v6(0, 8), "loopback and IPv4-mapped addresses"),
    (v6(0xfe80, 10), "link-local addresses"),
    (v6(0xff00, 8), "multicast addresses"),
];

pub(crate) fn is_reserved(range: IpNet) -> bool {
    RESERVED
        .iter()
        .any(|(reserved, _)| reserved.contains(&range))
}

/// Whether a range lies wholly in space that no host on the internet uses.
pub(crate) fn is_private(range: IpNet) -> bool {
    let also_unrouted = [v4(198, 18, 15), v4(240, 0, 4)];
    PRIVATE
        .iter()
        .chain(&also_unrouted)
        .any(|block| block.contains(&range))
}

/// The first private range of the size of `like`, from `like` upward, that overlaps nothing in `taken`.
///
/// The search covers the private block that holds `like`, and then the others:
/// 10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16 and 100.64.0.0/10, or fd00::/8.
/// It gives `None` if none has room.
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
    let blocks = PRIVATE
        .iter()
        .filter(|block| same_family(**block, like) && block.prefix_len() <= like.prefix_len());
    let own = blocks.clone().find(|block| block.contains(&like));
    let starts = own
        .into_iter()
        .chain(blocks)
        .map(|block| (block, block.network()));
    own.map(|block| (block, like.network()))
        .into_iter()
        .chain(starts)
        .find_map(|(block, start)| {
            let mut candidate = IpNet::new(start, like.prefix_len()).ok()?;
            for &range in &taken {
                if overlaps(candidate, range) {
                    let past =
                        number(candidate.broadcast().max(range.broadcast())).checked_add(1)?;
                    candidate = IpNet::new(address(past, like)?, like.prefix_len()).ok()?;
                }
            }
            block.contains(&candidate).then_some(candidate)
        })
}

/// The address that lies as far into `new` as `address` lies into `old`.
///
/// # Errors
///
/// The address is not in `old`, or `new` is too small or of the other family.
///
/// ```
/// use kuberefit::cidr::{move_address, parse};
///
/// let dns = move_address("10.152.183.10".parse()?, parse("10.152.183.0/24")?, parse("10.96.0.0/20")?)?;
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
    let offset = number(address) - number(old.network());
    let moved = number(new.network())
        .checked_add(offset)
        .and_then(|moved| self::address(moved, new));
    moved
        .filter(|moved| same_family(old, new) && new.contains(moved))
        .ok_or(CidrError::DoesNotFit {
            address,
            range: new,
        })
}

/// Replaces each mention of the range `old` with `new`, and keeps every other byte.
///
/// Ranges are compared by value, so `FD01:0::/64` is `fd01::/64`. Parts of
/// `old`, and addresses in it, are left alone.
///
/// ```
/// use kuberefit::cidr::{parse, rewrite};
///
/// let (old, new) = (parse("10.1.0.0/16")?, parse("10.2.0.0/16")?);
/// assert_eq!(rewrite("10.1.0.0/16,110.1.0.0/16", old, new), "10.2.0.0/16,110.1.0.0/16");
/// # Ok::<(), kuberefit::Error>(())
/// ```
pub fn rewrite(text: &str, old: IpNet, new: IpNet) -> String {
    // Compare whole addresses: as text, 10.1.0.0/16 also occurs in 110.1.0.0/16.
    let hits = scan(text).filter(|mention| mention.is_range && mention.range == old);
    let new = new.to_string();
    text::splice(text, hits.map(|mention| (mention.span, &new)))
}

pub(crate) fn same_family(a: IpNet, b: IpNet) -> bool {
    a.max_prefix_len() == b.max_prefix_len()
}

/// The address at this offset, if the range has one.
pub(crate) fn nth(range: IpNet, offset: u8) -> Option<IpAddr> {
    address(number(range.network()).checked_add(offset.into())?, range)
        .filter(|own| range.contains(own))
}

/// The block that a node most likely has around an address: a /24 or a /64.
pub(crate) fn around(range: IpNet) -> IpNet {
    let length = range
        .prefix_len()
        .min(if range.addr().is_ipv4() { 24 } else { 64 });
    IpNet::new(range.network(), length).map_or(range, |wider| wider.trunc())
}

/// How many subnets of a prefix length a range holds.
pub(crate) fn subnet_count(range: IpNet, length: u8) -> u128 {
    length.checked_sub(range.prefix_len()).map_or(0, |bits| {
        1u128.checked_shl(bits.into()).unwrap_or(u128::MAX)
    })
}

fn number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

fn address(number: u128, family: IpNet) -> Option<IpAddr> {
    match family {
        IpNet::V4(_) => u32::try_from(number)
            .ok()
            .map(|bits| Ipv4Addr::from_bits(bits).into()),
        IpNet::V6(_) => Some(Ipv6Addr::from_bits(number).into()),
    }
}
