//! Finds the firewall rules that could drop the traffic of pods in a new range.
//!
//! The distribution or the pod network appends its ACCEPT rules for a pod range to the FORWARD
//! chain. So any earlier rule that rejects or drops a packet wins over them.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;

use ipnet::IpNet;

use super::MoveInputs;
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::hostfile::firewall::Match;
use crate::hostfile::firewall::{Backend, Direction, Dump, Rule};
use crate::snapshot::views::NODE;
use crate::{cidr, cni, kube_proxy};

/// The name prefixes of other tools' bridges. A rule for such a bridge never matches pod traffic.
const OTHER_BRIDGES: [&str; 8] = [
    "docker",
    "br-",
    "virbr",
    "lxdbr",
    "lxcbr",
    "podman",
    "cni-podman",
    "mpqemubr",
];
/// Options that limit a rule to a small part of the traffic.
const NARROWING_OPTIONS: [&str; 9] = [
    "--dport",
    "--sport",
    "--dports",
    "--sports",
    "--ports",
    "--icmp-type",
    "--tcp-flags",
    "--mark",
    "--match-set",
];
const SOURCE_AND_DESTINATION: [&str; 2] = ["-s", "-d"];

pub(super) fn check(move_inputs: MoveInputs<'_>, new: IpNet) -> Result<Option<Finding>> {
    let MoveInputs {
        snapshot, setup, ..
    } = move_inputs;
    let comment = setup.distro.pod_range().forward_rule_comment();
    let mut places = Vec::new();
    for node in snapshot.all(NODE).map(|object| &object.id.name) {
        for backend in Backend::BOTH {
            let Some((path, text)) = snapshot.firewall_of_family(node, backend, new)? else {
                continue;
            };
            let dump = Dump::parse(&text)?;
            let accepted_at = comment.and_then(|comment| line_that_accepts(&dump, comment, new));
            for (line, refusal) in refusals(&dump, new, accepted_at) {
                places.push(Place::file(&path, line).with_detail(refusal));
            }
        }
    }
    let owner = if comment.is_some() {
        setup.distro.name()
    } else {
        setup.network.name()
    };
    let message = format!(
        "These rules come before {owner}'s ACCEPT rules for {new}, which go last in FORWARD. \
         They may cut pods off."
    );
    let remedy = format!(
        "Allow {new} ahead of them, in the tool that manages them: with firewalld, add it to the \
         trusted zone."
    );
    Ok(Finding::new(Code::ForwardBlocked, message, remedy).if_found_at(places))
}

/// The line of the later of the two ACCEPT rules, one for each direction, that have this comment
/// and this range. It is `None` unless both exist.
fn line_that_accepts(dump: &Dump<'_>, comment: &str, new: IpNet) -> Option<usize> {
    let accepts = dump.all_accept_rules(comment);
    let mut last_line = 0;
    for direction in Direction::BOTH {
        let (_range, _rule, line) = accepts
            .iter()
            .find(|(range, rule, _)| *range == new && rule.direction == direction)?;
        last_line = last_line.max(*line);
    }
    Some(last_line)
}

/// Each REJECT or DROP that pod traffic can reach before it is accepted, with its line.
/// `accepted_at` is the line from which FORWARD accepts the new range, if it already does.
fn refusals(dump: &Dump<'_>, new: IpNet, accepted_at: Option<usize>) -> Vec<(usize, String)> {
    let mut rules_by_chain: HashMap<&str, Vec<&Rule<'_>>> = HashMap::new();
    for rule in dump.rules.iter().filter(|rule| rule.table == "filter") {
        let is_after_accept =
            rule.chain == "FORWARD" && accepted_at.is_some_and(|line| rule.line >= line);
        if !is_after_accept {
            rules_by_chain.entry(rule.chain).or_default().push(rule);
        }
    }

    let mut chains_to_visit = vec!["FORWARD".to_owned()];
    let mut visited = HashSet::new();
    let mut refusals = Vec::new();
    while let Some(chain) = chains_to_visit.pop() {
        if is_cluster_chain(&chain) || !visited.insert(chain.clone()) {
            continue;
        }
        let mut directions_let_through = HashSet::new();
        for rule in rules_by_chain.get(chain.as_str()).into_iter().flatten() {
            let Some((conditions, target)) = conditions_and_target(rule) else {
                continue;
            };
            match target.as_str() {
                "ACCEPT" | "RETURN" => {
                    directions_let_through.extend(directions_covered(&conditions, new))
                }
                _ if !may_match_pods(&conditions, new) => {}
                "REJECT" | "DROP" => refusals.push((rule.line, format!("{target} in {chain}"))),
                _ => chains_to_visit.push(target),
            }
            // Traffic from and to the range has left the chain, so no later rule in it matters.
            if directions_let_through.len() == SOURCE_AND_DESTINATION.len() {
                break;
            }
        }
    }
    refusals.sort();
    refusals
}

/// Whether a chain belongs to kube-proxy or to the pod network. Such a chain drops only what a
/// Service or a network policy says to drop, whatever the range.
fn is_cluster_chain(chain: &str) -> bool {
    chain.starts_with(kube_proxy::CHAIN_PREFIX)
        || cni::any_footprint(|network| network.owns_chain(chain))
}

/// Splits a rule at `-j` or `-g`. `-m` and `--comment` restrict nothing, so they are dropped.
fn conditions_and_target(rule: &Rule<'_>) -> Option<(Vec<Match>, String)> {
    let mut conditions = rule.matches();
    let jump = conditions
        .iter()
        .position(|condition| condition.option == "-j" || condition.option == "-g")?;
    let target = conditions[jump].value.clone();
    conditions.truncate(jump);
    conditions.retain(|condition| condition.option != "-m" && condition.option != "--comment");
    Some((conditions, target))
}

/// The directions (`-s`, `-d`) in which a rule with these conditions matches all the range's
/// traffic.
fn directions_covered(conditions: &[Match], range: IpNet) -> Vec<&'static str> {
    let mut directions = SOURCE_AND_DESTINATION.to_vec();
    directions.retain(|direction| match conditions {
        [] => true,
        [only] if only.option == *direction && !only.negated => only
            .value
            .parse::<IpNet>()
            .is_ok_and(|named| named.contains(&range)),
        _ => false,
    });
    directions
}

/// Whether a rule is aimed at the range, or is broad enough to hit the pods' ordinary traffic. A
/// rule about one port, or about another tool's bridge, treats the new range as it did the old one.
fn may_match_pods(conditions: &[Match], range: IpNet) -> bool {
    let is_address =
        |condition: &&Match| SOURCE_AND_DESTINATION.contains(&condition.option.as_str());
    let (addresses, others): (Vec<&Match>, Vec<&Match>) = conditions.iter().partition(is_address);
    let is_aimed_at_range = addresses
        .iter()
        .any(|address| !address.negated && matches_part_of(address, range));
    let addresses_may_match = addresses
        .iter()
        .all(|address| matches_part_of(address, range));
    is_aimed_at_range
        || (addresses_may_match && others.iter().all(|condition| is_broad(condition, range)))
}

/// Whether a `-s` or `-d` condition holds for at least one address of the range.
fn matches_part_of(address: &Match, range: IpNet) -> bool {
    match address.value.parse::<IpNet>() {
        Ok(named) if address.negated => !named.contains(&range),
        Ok(named) => cidr::overlaps(named, range),
        Err(_) => false,
    }
}

/// Whether a condition holds for much of the pods' ordinary traffic.
fn is_broad(condition: &Match, range: IpNet) -> bool {
    let value = condition.value.as_str();
    match condition.option.as_str() {
        // A condition on the state is broad if it matches new connections.
        "--ctstate" | "--state" => condition.negated != value.contains("NEW"),
        _ if condition.negated => true,
        "-i" | "-o" => !OTHER_BRIDGES.iter().any(|bridge| value.starts_with(bridge)),
        "-p" => ["tcp", "udp", "all"].contains(&value),
        "--src-range" | "--dst-range" => first_and_last(value)
            .is_none_or(|(first, last)| first <= range.broadcast() && range.network() <= last),
        option => !NARROWING_OPTIONS.contains(&option),
    }
}

/// Parses a span such as `10.0.0.1-10.0.0.9`.
fn first_and_last(span: &str) -> Option<(IpAddr, IpAddr)> {
    let (first, last) = span.split_once('-')?;
    Some((first.parse().ok()?, last.parse().ok()?))
}
