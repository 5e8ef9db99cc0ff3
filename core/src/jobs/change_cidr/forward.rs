//! The FORWARD rules that let pod traffic through, and what could keep them from working.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;

use ipnet::IpNet;

use super::survey::Survey;
use crate::error::Result;
use crate::hostfile::firewall::{Accept, Backend, Direction, Dump, Match, Rule};
use crate::hostfile::flags;
use crate::plan::{Action, Code, Draft, Finding, Place, RollbackStep, Step};
use crate::platform::calico;
use crate::platform::microk8s::{self, RULE_COMMENT};
use crate::snapshot::views::NODE;
use crate::snapshot::{Snapshot, node_file};
use crate::{cidr, text};

/// Appends whichever rule of the new range is missing, as MicroK8s would.
pub(super) fn allow_new(survey: &Survey<'_>, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
    let why = "A packet must pass both iptables backends, so each accepts the new range before any pod has it.";
    let complete = |present: &[Accept]| {
        let missing = Direction::BOTH
            .into_iter()
            .filter(|side| !present.iter().any(|rule| rule.direction == *side));
        present
            .iter()
            .copied()
            .chain(missing.map(|direction| Accept {
                direction,
                position: None,
            }))
            .collect()
    };
    let mut undo = Vec::new();
    for node in survey.nodes.iter().filter(|_| survey.has_own_rules()) {
        for (backend, _) in &node.own_rules {
            undo.extend(set(
                draft,
                (node.host.name, *backend),
                survey.new,
                ("allow", why),
                complete,
            )?);
        }
    }
    Ok(undo)
}

/// Removes every rule of a range that has no pool left, and spare copies of the new ones.
pub(super) fn remove_old(survey: &Survey<'_>, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
    let in_use = |range: IpNet| {
        survey
            .other_pools
            .iter()
            .any(|pool| cidr::overlaps(pool.range, range))
    };
    let one_each = |present: &[Accept]| {
        let first = |rule: &&Accept| {
            present.iter().find(|each| each.direction == rule.direction) == Some(*rule)
        };
        present.iter().filter(first).copied().collect()
    };
    let mut undo = Vec::new();
    for node in survey.nodes.iter().filter(|_| survey.has_own_rules()) {
        for (backend, ranges) in &node.own_rules {
            let at = (node.host.name, *backend);
            undo.extend(set(
                draft,
                at,
                survey.new,
                ("trim", "One copy of each rule is enough."),
                one_each,
            )?);
            for &range in ranges
                .iter()
                .filter(|&&range| range != survey.new && !in_use(range))
            {
                let why =
                    "No pod has this range now, and MicroK8s never removes its rules by itself.";
                undo.extend(set(
                    draft,
                    at,
                    range,
                    (&format!("close-{range}"), why),
                    |_| Vec::new(),
                )?);
            }
        }
    }
    Ok(undo)
}

fn set(
    draft: &mut Draft,
    (node, backend): (&str, Backend),
    range: IpNet,
    (name, why): (&str, &str),
    wanted: impl Fn(&[Accept]) -> Vec<Accept>,
) -> Result<Option<RollbackStep>> {
    let Some((_, dump)) = draft.state().firewall(node, backend)? else {
        return Ok(None);
    };
    let before = Dump::parse(&dump)?.accepts_of(range, RULE_COMMENT);
    let after = wanted(&before);
    if after == before {
        return Ok(None);
    }
    let action = Action::SetForwardRules {
        node: node.into(),
        backend,
        range,
        comment: RULE_COMMENT.into(),
        before,
        after,
    };
    draft
        .edit(Step::new(&format!("{name}-{backend}"), why, action))
        .map(Some)
}

pub(super) fn check(survey: &Survey<'_>) -> Result<Vec<Finding>> {
    let (mut blocking, mut hidden, mut unreadable) = (Vec::new(), Vec::new(), Vec::new());
    for host in survey.nodes.iter().map(|node| &node.host) {
        for backend in Backend::BOTH {
            let Some((path, text)) = survey.snapshot.firewall(host.name, backend)? else {
                continue;
            };
            let incompatible = text::lines(&text)
                .find(|line| line.text.starts_with("# Table `filter' is incompatible"));
            hidden.extend(incompatible.map(|line| Place::file(&path, line.number)));
            let refusals = refusals(&Dump::parse(&text)?, survey.new);
            blocking.extend(
                refusals
                    .into_iter()
                    .map(|(line, what)| Place::file(&path, line).with(what)),
            );
        }
        let source = host.rule_source(survey.snapshot)?;
        let holder = microk8s::HOLDERS
            .iter()
            .find(|holder| holder.path == source);
        if let Some(microk8s::Form::Flag(name)) = holder.map(|holder| holder.form) {
            let fault = survey.snapshot.read_node_file(host.name, source, |text| {
                Ok(unusable_for_iptables(text, name))
            })?;
            unreadable.extend(
                fault
                    .flatten()
                    .map(|(line, why)| Place::file(node_file(host.name, source), line).with(why)),
            );
        }
    }
    let new = survey.new;
    let findings = [
        Finding::new(
            Code::ForwardBlocked,
            format!("These rules come before MicroK8s's ACCEPT rules for {new}, which go last in FORWARD. They may cut pods off."),
            format!("Allow {new} ahead of them, in the tool that manages them: with firewalld, add it to the trusted zone."),
        )
        .if_found_at(blocking),
        Finding::new(
            Code::NotChecked,
            "iptables cannot show this filter table, which has native nftables rules. Old rules and refusals in it went unseen.",
            "Read it with `nft list table ip filter`, and remove the old range's rules yourself after the move.",
        )
        .if_found_at(hidden),
        Finding::new(
            Code::RulesNotRestored,
            "MicroK8s passes this value to iptables as it is, and iptables refuses it. After a reboot, the FORWARD rules are gone.",
            format!("If FORWARD's policy is DROP, accept {new} in the node's own persistent firewall settings."),
        )
        .if_found_at(unreadable),
    ];
    Ok(findings.into_iter().flatten().collect())
}

/// The rules that come before those of Flannel, which it appends.
pub(super) fn refused(snapshot: &Snapshot, new: IpNet) -> Result<Option<Finding>> {
    let mut places = Vec::new();
    for (node, backend) in snapshot
        .all(NODE)
        .flat_map(|node| Backend::BOTH.map(|backend| (&node.id.name, backend)))
    {
        let Some((path, text)) = snapshot.firewall(node, backend)? else {
            continue;
        };
        places.extend(
            refusals(&Dump::parse(&text)?, new)
                .into_iter()
                .map(|(line, what)| Place::file(&path, line).with(what)),
        );
    }
    let message = format!(
        "These rules come before Flannel's ACCEPT rules for {new}, which go last in FORWARD. They may cut pods off."
    );
    Ok(Finding::new(
        Code::ForwardBlocked,
        message,
        format!("Allow {new} ahead of them, in the tool that manages them."),
    )
    .if_found_at(places))
}

fn unusable_for_iptables(text: &str, name: &str) -> Option<(usize, &'static str)> {
    let flag = flags::value(text, name)?;
    match () {
        () if flag.value.contains(',') => Some((flag.line, "two ranges")),
        () if text[flag.span.end..].starts_with('\r') => Some((flag.line, "a Windows line ending")),
        () => None,
    }
}

/// Each REJECT or DROP that pod traffic can meet before the last of the new range's rules, by its line.
fn refusals(dump: &Dump<'_>, new: IpNet) -> Vec<(usize, String)> {
    let own = dump.accepts(RULE_COMMENT);
    let first = |side| {
        own.iter()
            .find(|(range, rule, _)| *range == new && rule.direction == side)
            .map(|(.., line)| *line)
    };
    let end = Direction::BOTH
        .map(|side| first(side).unwrap_or(usize::MAX))
        .into_iter()
        .max()
        .unwrap_or(usize::MAX);
    let mut chains: HashMap<&str, Vec<&Rule<'_>>> = HashMap::new();
    for rule in dump
        .rules
        .iter()
        .filter(|rule| rule.table == "filter" && (rule.chain != "FORWARD" || rule.line < end))
    {
        chains.entry(rule.chain).or_default().push(rule);
    }
    let (mut pending, mut seen, mut found) =
        (vec!["FORWARD".to_owned()], HashSet::new(), Vec::new());
    while let Some(chain) = pending.pop() {
        // These two drop only what a Service or a network policy says to, whatever the range.
        if chain.starts_with(microk8s::PROXY_CHAINS)
            || calico::owns_chain(&chain)
            || chain.starts_with("FLANNEL-")
            || !seen.insert(chain.clone())
        {
            continue;
        }
        let mut let_through = HashSet::new();
        for rule in chains.get(chain.as_str()).into_iter().flatten() {
            let mut conditions = rule.matches();
            let Some(at) = conditions
                .iter()
                .position(|each| ["-j", "-g"].contains(&&*each.option))
            else {
                continue;
            };
            let target = conditions.split_off(at).swap_remove(0).value;
            conditions.retain(|each| !["-m", "--comment"].contains(&&*each.option));
            match target.as_str() {
                "ACCEPT" | "RETURN" => let_through.extend(sides_passed(&conditions, new)),
                _ if !may_match_pods(&conditions, new) => {}
                "REJECT" | "DROP" => found.push((rule.line, format!("{target} in {chain}"))),
                _ => pending.push(target),
            }
            if let_through.len() == 2 {
                break;
            }
        }
    }
    found.sort();
    found
}

/// The sides, `-s` and `-d`, on which these conditions hold for all of the range.
fn sides_passed(conditions: &[Match], range: IpNet) -> Vec<&'static str> {
    let covers = |only: &Match| {
        !only.negated
            && only
                .value
                .parse::<IpNet>()
                .is_ok_and(|named| named.contains(&range))
    };
    let passes = |side: &&str| match conditions {
        [] => true,
        [only] => only.option == *side && covers(only),
        _ => false,
    };
    ["-s", "-d"].into_iter().filter(passes).collect()
}

/// Whether a rule is aimed at the range, or broad enough to hit pods' ordinary traffic.
/// One about a port or another tool's bridge treats the new range as it did the old.
fn may_match_pods(conditions: &[Match], range: IpNet) -> bool {
    const BRIDGES: [&str; 8] = [
        "docker",
        "br-",
        "virbr",
        "lxdbr",
        "lxcbr",
        "podman",
        "cni-podman",
        "mpqemubr",
    ];
    const NARROW: [&str; 9] = [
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
    let (addresses, others): (Vec<&Match>, Vec<&Match>) = conditions
        .iter()
        .partition(|each| ["-s", "-d"].contains(&&*each.option));
    let hits = |each: &&Match| {
        each.value.parse::<IpNet>().is_ok_and(|named| {
            if each.negated {
                !named.contains(&range)
            } else {
                cidr::overlaps(named, range)
            }
        })
    };
    let is_broad = |each: &&Match| match each.option.as_str() {
        "-i" | "-o" => each.negated || !BRIDGES.iter().any(|bridge| each.value.starts_with(bridge)),
        "--ctstate" | "--state" => each.negated != each.value.contains("NEW"),
        "-p" => each.negated || ["tcp", "udp", "all"].contains(&&*each.value),
        "--src-range" | "--dst-range" => {
            let ends = each.value.split_once('-').and_then(|(first, last)| {
                first
                    .parse::<IpAddr>()
                    .ok()
                    .zip(last.parse::<IpAddr>().ok())
            });
            each.negated
                || ends.is_none_or(|(first, last)| {
                    first <= range.broadcast() && range.network() <= last
                })
        }
        option => each.negated || !NARROW.contains(&option),
    };
    let is_aimed = addresses.iter().any(|each| !each.negated && hits(each));
    is_aimed || (others.iter().all(is_broad) && addresses.iter().all(hits))
}
