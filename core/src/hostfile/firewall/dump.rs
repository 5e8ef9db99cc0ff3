//! Parses a dump, which is the output of `iptables-save`. Each rule keeps its position in the text,
//! so that a simulation can edit the dump.

use std::ops::Range;

use ipnet::IpNet;

use crate::error::{Error, Result};
use crate::text::Line;
use crate::{cidr, text};

pub(crate) struct Dump<'a> {
    pub(super) text: &'a str,
    pub rules: Vec<Rule<'a>>,
    /// Where the filter table's `COMMIT` starts.
    pub(super) filter_end: Option<usize>,
}

pub(crate) struct Rule<'a> {
    pub table: &'a str,
    pub chain: &'a str,
    pub line: usize,
    /// What follows the chain's name.
    pub text: &'a str,
    /// The whole line, with its ending.
    pub(super) span: Range<usize>,
}

/// One option of a rule, such as `! -s 10.0.0.0/8`.
pub(crate) struct Match {
    pub negated: bool,
    pub option: String,
    pub value: String,
}

/// A table whose `COMMIT` has not been reached yet.
struct OpenTable<'a> {
    name: &'a str,
    first_line: usize,
}

impl<'a> Dump<'a> {
    pub(crate) fn parse(text: &'a str) -> Result<Self> {
        let unexpected =
            |line: &Line<'_>| syntax_error("this line is not output of iptables-save", line.number);
        let mut dump = Self {
            text,
            rules: Vec::new(),
            filter_end: None,
        };
        let mut open_table: Option<OpenTable<'a>> = None;
        for line in text::lines(text) {
            let content = line.text.trim();
            if content.is_empty() || content.starts_with('#') {
                continue;
            }
            let Some(table) = &open_table else {
                open_table = Some(OpenTable {
                    name: content.strip_prefix('*').ok_or_else(|| unexpected(&line))?,
                    first_line: line.number,
                });
                continue;
            };
            let declares_chain = content.starts_with(':');
            if content == "COMMIT" {
                if table.name == "filter" {
                    dump.filter_end = Some(line.start);
                }
                open_table = None;
            } else if !declares_chain {
                let rule = Rule::parse(table.name, &line).ok_or_else(|| unexpected(&line))?;
                dump.rules.push(rule);
            }
        }
        if let Some(table) = open_table {
            let cause = "this table has no COMMIT, so the file is cut short";
            return Err(syntax_error(cause, table.first_line));
        }
        Ok(dump)
    }

    /// The dump's text without these rules. They must be given in the order in which the dump has
    /// them.
    pub(crate) fn without(&self, rules: &[&Rule<'_>]) -> String {
        text::splice(self.text, rules.iter().map(|rule| (rule.span.clone(), "")))
    }

    /// The dump with these rules at the top of a chain. It is unchanged if the chain has no rules.
    pub(crate) fn with_first_rules(&self, table: &str, chain: &str, rules: &[String]) -> String {
        let is_in_chain = |rule: &&Rule<'_>| rule.table == table && rule.chain == chain;
        let lines = String::from_iter(rules.iter().map(|rule| format!("-A {chain} {rule}\n")));
        let first = self.rules.iter().find(is_in_chain);
        let insertion = first.map(|rule| (rule.span.start..rule.span.start, lines.as_str()));
        text::splice(self.text, insertion)
    }

    /// The dump's text with one range replaced by another, in the chains that have this prefix.
    pub(crate) fn rewritten(&self, chain_prefix: &str, from: IpNet, to: IpNet) -> String {
        let rules = self
            .rules
            .iter()
            .filter(|rule| rule.chain.starts_with(chain_prefix));
        let changes = rules.map(|rule| {
            let span = text::span_of(self.text, rule.text);
            (span, cidr::rewrite(rule.text, from, to))
        });
        text::splice(self.text, changes)
    }
}

fn syntax_error(cause: &str, line: usize) -> Error {
    let message = format!("{cause}; collect the dump again, as root");
    Error::new("firewall-syntax", message).on_line(line)
}

impl<'a> Rule<'a> {
    fn parse(table: &'a str, line: &Line<'a>) -> Option<Self> {
        let rule = without_counters(line.text.trim())
            .strip_prefix("-A ")?
            .trim_start();
        // Edits locate a rule by its offset in the dump, so even an empty `text` must be a slice of
        // the dump.
        let (chain, text) = rule.split_at(rule.find(' ').unwrap_or(rule.len()));
        Some(Self {
            table,
            chain,
            line: line.number,
            text: text.trim_start(),
            span: line.start..line.next,
        })
    }

    /// The rule's options, each with the first word of its value.
    pub(crate) fn matches(&self) -> Vec<Match> {
        let mut matches: Vec<Match> = Vec::new();
        let mut is_next_negated = false;
        for word in shlex::Shlex::new(self.text) {
            let awaiting_value = matches.last_mut().filter(|last| last.value.is_empty());
            match awaiting_value {
                // The text of a comment or log prefix may start with a dash, and is still a value.
                Some(last) if takes_free_text(&last.option) => last.value = word,
                _ if word == "!" => is_next_negated = true,
                _ if word.starts_with('-') => {
                    matches.push(Match {
                        negated: is_next_negated,
                        option: word,
                        value: String::new(),
                    });
                    is_next_negated = false;
                }
                Some(last) => last.value = word,
                None => {}
            }
        }
        matches
    }
}

fn takes_free_text(option: &str) -> bool {
    matches!(option, "--comment" | "--log-prefix")
}

/// Removes the counters with which `iptables-save -c` starts a rule, as in `[3:180] -A FORWARD`.
fn without_counters(line: &str) -> &str {
    match line
        .strip_prefix('[')
        .and_then(|rest| rest.split_once("] "))
    {
        Some((_counters, rule)) => rule,
        None => line,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_that_only_counts_packets_is_left_as_it_is() {
        let text = "*nat\n-A KUBE-X\n-A KUBE-X -s 10.1.0.0/16\nCOMMIT\n";
        let (from, to) = (
            "10.1.0.0/16".parse().unwrap(),
            "10.2.0.0/16".parse().unwrap(),
        );
        assert_eq!(
            Dump::parse(text).unwrap().rewritten("KUBE-", from, to),
            text.replace("10.1.", "10.2.")
        );
    }

    #[test]
    fn a_broken_dump_is_an_error_with_its_line() {
        let line = |text| Dump::parse(text).err().and_then(|error| error.line());
        assert_eq!(line("# a\n*filter\n-A FORWARD -j DROP\n"), Some(2));
        assert_eq!(line("sudo: a password is required\n"), Some(1));
        assert_eq!(
            line("\n*filter\r\n[3:4] -A FORWARD -j DROP\r\n\r\nCOMMIT \r\n"),
            None
        );
    }
}
