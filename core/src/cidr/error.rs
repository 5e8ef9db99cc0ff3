//! The errors of the `cidr` module.

use std::net::IpAddr;

use ipnet::IpNet;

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
        "{typed} has a leading zero, which iptables reads as octal and Kubernetes as decimal; \
         leave it out"
    )]
    #[non_exhaustive]
    LeadingZero {
        /// The text as given.
        typed: String,
    },
    /// The address is inside the range, but is not its first.
    #[error(
        "{typed} has host bits set; the range that holds it is {network}, \
         so write that if you mean it"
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
        "{range} has no address at the offset of {address}; \
         choose a larger range of the same family"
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
