//! The errors of the `cidr` module.

use std::net::IpAddr;

use ipnet::IpNet;

/// Why a text is not a valid address range, or why an address cannot be moved to another range.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CidrError {
    /// The text is not an IP address with a prefix length.
    #[error("\"{typed}\" is not an address range; write one like 10.2.0.0/16")]
    #[non_exhaustive]
    Malformed {
        /// The text as given.
        typed: String,
    },
    /// The prefix length is missing, or too long for the IP family.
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
        "{typed} has a number with a leading zero, which iptables reads as \
         octal and Kubernetes as decimal; remove the zero"
    )]
    #[non_exhaustive]
    LeadingZero {
        /// The text as given.
        typed: String,
    },
    /// The address is not the first address of its range.
    #[error(
        "{typed} has host bits set; if you mean the range that contains it, \
         write {network}"
    )]
    #[non_exhaustive]
    HostBits {
        /// The text as given.
        typed: String,
        /// The range with its host bits cleared.
        network: IpNet,
    },
    /// The address is not in the range that it is to be moved from.
    #[error("{address} is not in {range}")]
    #[non_exhaustive]
    Outside {
        /// The address to move.
        address: IpAddr,
        /// The range to move it from.
        range: IpNet,
    },
    /// The new range is too small for the address's offset, or is of the other IP family.
    #[error(
        "{range} has no address at the same offset as {address}; choose a \
         larger range of the same IP family"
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

impl From<CidrError> for crate::error::Error {
    fn from(error: CidrError) -> Self {
        Self::new(error.code(), error.to_string())
    }
}
