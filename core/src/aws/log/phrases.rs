//! The phrases to look for in a controller's log.
//!
//! They have no white space, because they are matched against the compact log, which is the log
//! with all its white space removed.

use crate::aws::failure::FailureKind;

/// The start of "expected to find 2, but found 1 subnets".
const WRONG_COUNT: &str = "expectedtofind";
const NO_SUCH_ID: &str = "InvalidSubnetID.NotFound:ThesubnetID";
const SHARED_ZONE: &str = "multiplesubnetsinsameAvailabilityZone";

/// The phrases that report a failure, each with its kind.
///
/// "ELB requires at least 8 free" is not listed. On its own it only says that a subnet was skipped.
const FAILURES: &[(&str, FailureKind)] = {
    use FailureKind::*;
    &[
        ("NotenoughIPspaceavailablein", NotEnoughIps),
        ("couldnotfindanysuitablesubnets", NoSubnets),
        ("unabletoresolveatleastonesubnet", NoSubnets),
        ("unabletodiscoveratleastonesubnet", NoSubnets),
        ("unabletoresolveemptysubnetslice", EmptyAnnotation),
        (WRONG_COUNT, Unresolved),
        ("findallsubnets,", Unresolved),
        ("subnetwithNametag", Unresolved),
        (NO_SUCH_ID, Unresolved),
        ("cannotbeattachedtomultiplesubnetsinthesame", SameZone),
        (SHARED_ZONE, SameZone),
        ("attemptedtodetachallthesubnets", DetachAll),
        ("MusthavesamenumberofEIP", EipCount),
        ("countofEIPallocations(", EipCount),
        ("MusthavesamenumberofPrivateIPv4", AddressCount),
        ("countofprivateIPv4addresses(", AddressCount),
        ("subnetsinmultiplelocales", MixedLocales),
        (
            "cannotspecifyanadditionalsubnetfromanAvailabilityZone",
            SameZoneSwap,
        ),
        ("subnetscountlessthanminimalrequiredcount", TooFew),
        ("failedtoresolve2qualifiedsubnet", TooFew),
        ("donothaveanassociatedIPv6CIDRblock", NoIpv6),
        ("mustspecifysubnetswithanassociatedIPv6", NoIpv6),
        ("couldnotlocateroutingtableforsubnet", NoRouteTable),
        ("EIPallocationscanonlybesetfor", InvalidScheme),
        ("privateIPv4addressescanonlybesetfor", InvalidScheme),
    ]
};

/// A controller logs these when it chooses between subnets of one zone. They are not failures, but
/// they show which zone a subnet is in. Each phrase comes with the most subnet ids that can follow
/// it: cloud-provider-aws names 3, which are its choice and the two candidates.
const TIE_BREAKS: &[(&str, usize)] = &[
    ("FoundmultiplesubnetsinAZ", 3),
    ("multiplesubnetinthesameAvailabilityZone", usize::MAX),
    ("multiplesubnetsinthesameAvailabilityZone", usize::MAX),
];

#[derive(Clone, Copy)]
pub(super) enum Meaning {
    Failure(FailureKind),
    /// A zone follows the phrase, and then at most `limit` of that zone's subnets.
    SubnetsOfZone {
        limit: usize,
    },
}

/// One occurrence of a phrase.
pub(super) struct Match {
    pub start: usize,
    pub meaning: Meaning,
    phrase: &'static str,
}

/// Every occurrence of every phrase, in the order of the log.
pub(super) fn find_all(compact_log: &str) -> Vec<Match> {
    let mut matches = Vec::new();
    let mut search = |phrase: &'static str, meaning: Meaning| {
        for (start, _) in compact_log.match_indices(phrase) {
            matches.push(Match {
                start,
                meaning,
                phrase,
            });
        }
    };
    for &(phrase, limit) in TIE_BREAKS {
        search(phrase, Meaning::SubnetsOfZone { limit });
    }
    for &(phrase, kind) in FAILURES {
        search(phrase, Meaning::Failure(kind));
    }
    matches.sort_by_key(|found| found.start);
    matches
}

impl Match {
    pub(super) fn end(&self) -> usize {
        self.start + self.phrase.len()
    }

    pub(super) fn is_followed_by_subnet(&self) -> bool {
        match self.meaning {
            Meaning::Failure(FailureKind::NotEnoughIps | FailureKind::NoRouteTable) => true,
            _ => self.phrase == NO_SUCH_ID,
        }
    }

    pub(super) fn is_followed_by_zone(&self) -> bool {
        self.phrase == SHARED_ZONE
    }

    /// Whether `details`, the text after the phrase, shows that the message is not about subnets.
    /// Other controllers also start messages with "expected to find".
    pub(super) fn is_unrelated(&self, details: &str) -> bool {
        if self.phrase != WRONG_COUNT {
            return false;
        }
        match skip_digits(details).strip_prefix(",butfound") {
            Some(rest) => !skip_digits(rest).starts_with("subnets"),
            None => true,
        }
    }
}

fn skip_digits(text: &str) -> &str {
    text.trim_start_matches(|c: char| c.is_ascii_digit())
}
