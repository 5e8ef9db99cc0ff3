//! Finds, adds and deletes the rules of the FORWARD chain that accept a range.
//!
//! MicroK8s adds such rules for its pod range, so a move must replace them. They are told apart
//! from the operator's own rules by their iptables comment, which is the `comment` parameter here.

use std::ops::Range;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::dump::{Dump, Rule};
use crate::error::Result;
use crate::{cidr, text};

/// Whether a rule matches traffic from a range, or to it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Direction {
    Source,
    Destination,
}

impl Direction {
    pub(crate) const BOTH: [Self; 2] = [Self::Source, Self::Destination];

    fn option(self) -> &'static str {
        match self {
            Self::Source => "-s",
            Self::Destination => "-d",
        }
    }

    /// The rule that accepts forwarded traffic in this direction, as `iptables-save` prints it.
    pub(crate) fn rule(self, range: IpNet, comment: &str) -> String {
        format!("-A FORWARD {}", self.specification(range, comment))
    }

    /// The part of that rule which follows the name of the chain.
    fn specification(self, range: IpNet, comment: &str) -> String {
        let comment = comment.replace('\\', "\\\\").replace('"', "\\\"");
        format!(
            "{} {range} -m comment --comment \"{comment}\" -j ACCEPT",
            self.option()
        )
    }
}

/// One ACCEPT rule of a range in the FORWARD chain.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Accept {
    pub direction: Direction,
    /// The rule's number in the chain, counted from 1. It is `None` for a rule to append.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub position: Option<usize>,
}

/// For each direction, skips as many of the first `rules` as `others` has in that direction, and
/// returns the rest. Positions are ignored.
pub(crate) fn surplus(rules: &[Accept], others: &[Accept]) -> Vec<Accept> {
    let mut unmatched: Vec<Direction> = others.iter().map(|rule| rule.direction).collect();
    let mut extra = Vec::new();
    for rule in rules {
        match unmatched.iter().rposition(|other| *other == rule.direction) {
            Some(index) => {
                unmatched.swap_remove(index);
            }
            None => extra.push(*rule),
        }
    }
    extra
}

/// The direction and range of a rule that only accepts one range, and has this comment.
fn accepted_range(rule: &Rule<'_>, comment: &str) -> Option<(Direction, IpNet)> {
    let words = shlex::split(rule.text)?;
    let [option, range, rest @ ..] = &words[..] else {
        return None;
    };
    if rest != ["-m", "comment", "--comment", comment, "-j", "ACCEPT"] {
        return None;
    }
    let direction = Direction::BOTH
        .into_iter()
        .find(|direction| direction.option() == option)?;
    let range = cidr::parse_with_host_bits(range).ok()?.trunc();
    Some((direction, range))
}

impl<'a> Dump<'a> {
    fn forward_rules(&self) -> impl Iterator<Item = &Rule<'a>> {
        self.rules
            .iter()
            .filter(|rule| rule.table == "filter" && rule.chain == "FORWARD")
    }

    /// The ACCEPT rules in FORWARD that have this comment, whatever their range. Each comes with
    /// its range and its line number in the dump.
    pub(crate) fn all_accept_rules(&self, comment: &str) -> Vec<(IpNet, Accept, usize)> {
        let mut accepts = Vec::new();
        for (index, rule) in self.forward_rules().enumerate() {
            if let Some((direction, range)) = accepted_range(rule, comment) {
                let position = Some(index + 1);
                accepts.push((
                    range,
                    Accept {
                        direction,
                        position,
                    },
                    rule.line,
                ));
            }
        }
        accepts
    }

    /// The FORWARD rules that accept this range and have this comment.
    pub(crate) fn accept_rules_for(&self, range: IpNet, comment: &str) -> Vec<Accept> {
        self.all_accept_rules(comment)
            .into_iter()
            .filter(|(accepted, ..)| *accepted == range)
            .map(|(_, accept, _)| accept)
            .collect()
    }

    /// Predicts the dump's text once the range has exactly the `wanted` rules. A wanted rule that
    /// already exists stays where it is.
    pub(crate) fn with_accept_rules(
        &self,
        range: IpNet,
        comment: &str,
        wanted: &[Accept],
    ) -> String {
        let newline = text::newline(self.text);
        let present = self.accept_rules_for(range, comment);
        let forward: Vec<&Rule<'_>> = self.forward_rules().collect();

        let mut changes: Vec<(Range<usize>, String)> = Vec::new();
        for unwanted in surplus(&present, wanted) {
            if let Some(position) = unwanted.position {
                changes.push((forward[position - 1].span.clone(), String::new()));
            }
        }

        let chain_end = self.forward_chain_end();
        let mut rules_for_new_filter_table = String::new();
        for (added_so_far, missing) in surplus(wanted, &present).into_iter().enumerate() {
            let line = missing.direction.rule(range, comment) + newline;
            // `position` counts from 1, and includes the rules that this loop has added. An index
            // into `forward` does neither.
            let next_rule = missing
                .position
                .and_then(|position| forward.get(position.saturating_sub(1 + added_so_far)));
            match next_rule.map(|rule| rule.span.start).or(chain_end) {
                Some(offset) => changes.push((offset..offset, line)),
                None => rules_for_new_filter_table += &line,
            }
        }

        changes.sort_by_key(|(span, _)| (span.start, span.end));
        let mut edited = text::splice(self.text, changes);
        if !rules_for_new_filter_table.is_empty() {
            append_filter_table(&mut edited, &rules_for_new_filter_table, newline);
        }
        edited
    }

    /// Where a rule that is appended to FORWARD would be printed, if there is a filter table.
    fn forward_chain_end(&self) -> Option<usize> {
        if let Some(last) = self.forward_rules().last() {
            return Some(last.span.end);
        }
        // iptables-save prints the built-in chains' rules first: INPUT, FORWARD, OUTPUT.
        let mut rules = self.rules.iter();
        match rules.find(|rule| rule.table == "filter" && rule.chain != "INPUT") {
            Some(next_rule) => Some(next_rule.span.start),
            None => self.filter_end,
        }
    }

    /// The input for `iptables-restore --noflush` that makes, in one transaction, the change that
    /// [`with_accept_rules`](Self::with_accept_rules) predicts.
    ///
    /// Rules are deleted by content and not by number, because other programs may shift the
    /// numbers. If a rule has duplicates, iptables then deletes the first, which may be one that
    /// should stay. So in a direction that changes, every copy is deleted and the wanted ones are
    /// put back.
    pub(crate) fn restore_script(
        &self,
        range: IpNet,
        comment: &str,
        wanted: &[Accept],
    ) -> Result<String> {
        let present = self.accept_rules_for(range, comment);
        let differences = [surplus(&present, wanted), surplus(wanted, &present)].concat();
        let is_in_changed_direction = |rule: &Accept| {
            differences
                .iter()
                .any(|other| other.direction == rule.direction)
        };

        let mut script = "*filter\n".to_owned();
        let mut chain_length = self.forward_rules().count();
        for rule in present.into_iter().filter(is_in_changed_direction) {
            let specification = rule.direction.specification(range, comment);
            script += &format!("-D FORWARD {specification}\n");
            chain_length -= 1;
        }

        let edited = self.with_accept_rules(range, comment, wanted);
        let final_rules = Dump::parse(&edited)?.accept_rules_for(range, comment);
        for rule in final_rules.into_iter().filter(is_in_changed_direction) {
            let specification = rule.direction.specification(range, comment);
            script += &match rule.position {
                Some(position) if position <= chain_length => {
                    format!("-I FORWARD {position} {specification}\n")
                }
                _ => format!("-A FORWARD {specification}\n"),
            };
            chain_length += 1;
        }
        Ok(script + "COMMIT\n")
    }
}

/// Appends a filter table with these rules. The kernel creates that table only when its first rule
/// is added.
fn append_filter_table(dump: &mut String, rules: &str, newline: &str) {
    if !dump.is_empty() && !dump.ends_with('\n') {
        dump.push_str(newline);
    }
    for line in [
        "*filter",
        ":INPUT ACCEPT [0:0]",
        ":FORWARD ACCEPT [0:0]",
        ":OUTPUT ACCEPT [0:0]",
    ] {
        dump.push_str(line);
        dump.push_str(newline);
    }
    dump.push_str(rules);
    dump.push_str("COMMIT");
    dump.push_str(newline);
}
