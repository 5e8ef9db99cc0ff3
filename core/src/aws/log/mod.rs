//! Finds failures in a controller's log.
//!
//! A paste may be wrapped anywhere, so line breaks mean nothing. All white space is taken out first, and the
//! phrases here are written without it.

mod names;
mod records;

use std::collections::BTreeMap;

use super::{Failure, FailureKind};
use crate::error::Error;
use crate::text;

const MAX_BYTES: usize = 64 << 20;

#[derive(Clone, Copy)]
enum Sign {
    Fails(FailureKind),
    /// A zone follows, and then at most this many of its subnets.
    Tie(usize),
}

// "ELB requires at least 8 free" is not among these: alone, it only says that a subnet was skipped.
const PHRASES: &[(&str, Sign)] = {
    use FailureKind::*;
    use Sign::*;
    &[
        ("FoundmultiplesubnetsinAZ", Tie(3)),
        ("multiplesubnetinthesameAvailabilityZone", Tie(usize::MAX)),
        ("multiplesubnetsinthesameAvailabilityZone", Tie(usize::MAX)),
        ("NotenoughIPspaceavailablein", Fails(NotEnoughIps)),
        ("couldnotfindanysuitablesubnets", Fails(NoSubnets)),
        ("unabletoresolveatleastonesubnet", Fails(NoSubnets)),
        ("unabletodiscoveratleastonesubnet", Fails(NoSubnets)),
        ("unabletoresolveemptysubnetslice", Fails(EmptyAnnotation)),
        (MISCOUNT, Fails(Unresolved)),
        ("findallsubnets,", Fails(Unresolved)),
        ("subnetwithNametag", Fails(Unresolved)),
        (NO_SUCH_ID, Fails(Unresolved)),
        (
            "cannotbeattachedtomultiplesubnetsinthesame",
            Fails(SameZone),
        ),
        (CROWDED, Fails(SameZone)),
        ("attemptedtodetachallthesubnets", Fails(DetachAll)),
        ("MusthavesamenumberofEIP", Fails(EipCount)),
        ("countofEIPallocations(", Fails(EipCount)),
        ("MusthavesamenumberofPrivateIPv4", Fails(AddressCount)),
        ("countofprivateIPv4addresses(", Fails(AddressCount)),
        ("subnetsinmultiplelocales", Fails(MixedLocales)),
        (
            "cannotspecifyanadditionalsubnetfromanAvailabilityZone",
            Fails(SameZoneSwap),
        ),
        ("subnetscountlessthanminimalrequiredcount", Fails(TooFew)),
        ("failedtoresolve2qualifiedsubnet", Fails(TooFew)),
        ("donothaveanassociatedIPv6CIDRblock", Fails(NoIpv6)),
        ("mustspecifysubnetswithanassociatedIPv6", Fails(NoIpv6)),
        ("couldnotlocateroutingtableforsubnet", Fails(NoRouteTable)),
        ("EIPallocationscanonlybesetfor", Fails(InvalidScheme)),
        ("privateIPv4addressescanonlybesetfor", Fails(InvalidScheme)),
    ]
};
const MISCOUNT: &str = "expectedtofind";
const NO_SUCH_ID: &str = "InvalidSubnetID.NotFound:ThesubnetID";
const CROWDED: &str = "multiplesubnetsinsameAvailabilityZone";

/// The subnet failures in a log of cloud-provider-aws, kube-controller-manager or the AWS Load Balancer Controller.
///
/// The log is klog or JSON lines. It may have kubectl's prefixes and timestamps, be wrapped at any place, or have
/// lost a quote. A failure that repeats is given once, and they are in the order of their last lines.
///
/// ```
/// let log = r#"
/// W0301 10:00:00.000001 1 aws.go:1] Found multiple subnets in AZ "eu-west-1a"; choosing "subnet-0a between
///     subnets "subnet-0a" and "subnet-0b"
/// E0301 10:00:01.000001 1 controller.go:1] error processing service shop/web (will retry): failed to ensure
///     load balancer: InvalidSubnet: Not enough IP space available in subnet-0a. ELB requires at least 8"#;
/// let failures = kuberefit::aws::read_log(log)?;
/// assert_eq!(failures[0].message, "subnet-0a in eu-west-1a has fewer than the 8 free addresses that AWS requires");
/// assert_eq!(failures[0].service.as_deref(), Some("shop/web"));
/// # Ok::<(), kuberefit::Error>(())
/// ```
///
/// # Errors
///
/// `not-text`, and `too-large` above 64 MiB.
pub fn read_log(log: impl AsRef<[u8]>) -> Result<Vec<Failure>, Error> {
    text::check_size(log.as_ref().len(), MAX_BYTES, "a log")?;
    let log = text::decode(log.as_ref())?;
    let dense: String = log.split_whitespace().collect();
    let mut hits: Vec<(usize, &str, Sign)> = Vec::new();
    for &(phrase, sign) in PHRASES {
        hits.extend(
            dense
                .match_indices(phrase)
                .map(|(at, _)| (at, phrase, sign)),
        );
    }
    hits.sort_by_key(|&(at, ..)| at);

    let mut zones = BTreeMap::new();
    let mut last_seen = BTreeMap::new();
    let mut rest = &hits[..];
    for record in records::split(&dense) {
        let (own, later) =
            rest.split_at(rest.iter().take_while(|(at, ..)| *at < record.end).count());
        rest = later;
        let service = own
            .first()
            .and_then(|_| names::service(&dense[record.clone()]));
        for (index, &(at, phrase, sign)) in own.iter().enumerate() {
            let end = own.get(index + 1).map_or(record.end, |&(next, ..)| next);
            let after = dense.get(at + phrase.len()..end).unwrap_or_default();
            match sign {
                Sign::Tie(count) => {
                    let Some(zone) = names::zone(after) else {
                        continue;
                    };
                    zones.extend(names::subnets(after).take(count).map(|id| (id, zone)));
                }
                Sign::Fails(_) if phrase == MISCOUNT && !counts_subnets(after) => {}
                Sign::Fails(kind) => {
                    let names_one = phrase == NO_SUCH_ID
                        || matches!(kind, FailureKind::NotEnoughIps | FailureKind::NoRouteTable);
                    let subnet = names::subnet(after).filter(|_| names_one);
                    let zone = names::zone(after).filter(|_| phrase == CROWDED);
                    last_seen.insert((kind, subnet, zone, service), at);
                }
            }
        }
    }

    let mut found = Vec::from_iter(last_seen);
    found.sort_by_key(|&(_, at)| at);
    let mut lines = log
        .split('\n')
        .map(|line| line.split_whitespace().map(str::len).sum::<usize>());
    let (mut line, mut passed) = (0, 0);
    let failures = found
        .into_iter()
        .map(|((kind, subnet, zone, service), at)| {
            while passed <= at
                && let Some(length) = lines.next()
            {
                (line, passed) = (line + 1, passed + length);
            }
            let zone = zone.or_else(|| zones.get(subnet?).copied());
            let service = service.map(|(namespace, name)| format!("{namespace}/{name}"));
            Failure {
                service,
                line: Some(line),
                ..Failure::found(kind, subnet, zone)
            }
        });
    Ok(failures.collect())
}

/// Whether "expected to find" goes on "2, but found 1 subnets". Other controllers start a sentence so too.
fn counts_subnets(after: &str) -> bool {
    let digit = |c: char| c.is_ascii_digit();
    let found = after.trim_start_matches(digit).strip_prefix(",butfound");
    found.is_some_and(|found| found.trim_start_matches(digit).starts_with("subnets"))
}
