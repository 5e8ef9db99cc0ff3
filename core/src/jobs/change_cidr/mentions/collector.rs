//! Recognises mentions of an old range in a text, and sorts them by how much they matter.
//!
//! Mentions are judged by section, such as a file or a policy. If a section names the new range as
//! often as the old one, someone has already prepared it for the move.

use ipnet::IpNet;

use crate::cidr;
use crate::finding::Place;
use crate::ranges::{RangeReplacement, RangeUse};

/// What kind of text is searched.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum TextKind {
    Setting,
    /// A firewall rule or a policy. There, a range that contains the old range also counts as a
    /// mention, unless it overlaps the new range.
    Rule,
}

struct Mention<'t> {
    text: &'t str,
    is_important: bool,
}

pub(super) struct Collector<'a> {
    pub replacement: &'a RangeReplacement,
    /// Mentions that will stop matching what they were meant to match.
    pub important: Vec<Place>,
    /// Single addresses, files that nothing reads, and mentions that have the new range beside
    /// them.
    pub minor: Vec<Place>,
    /// Rules that exclude the new range.
    pub exclusions: Vec<Place>,
    old_in_section: Vec<Place>,
    new_in_section: usize,
}

impl<'a> Collector<'a> {
    pub(super) fn new(replacement: &'a RangeReplacement) -> Self {
        Self {
            replacement,
            important: Vec::new(),
            minor: Vec::new(),
            exclusions: Vec::new(),
            old_in_section: Vec::new(),
            new_in_section: 0,
        }
    }

    fn concerns_old_range(&self, range: IpNet, kind: TextKind) -> bool {
        let concerns =
            |old: &IpNet| old.contains(&range) || (kind == TextKind::Rule && range.contains(old));
        !cidr::overlaps(range, self.replacement.new)
            && self.replacement.ranges_to_leave().iter().any(concerns)
    }

    fn mentions<'t>(&self, text: &'t str, kind: TextKind) -> Vec<Mention<'t>> {
        let written_out =
            cidr::scan(text).map(|mention| (&text[mention.span], mention.range.trunc()));
        let mut mentions = Vec::new();
        for (text, range) in written_out.chain(wildcards(text)) {
            if self.concerns_old_range(range, kind) {
                let is_single_address = range.prefix_len() == range.max_prefix_len();
                // Unlike a pod's IP, a Service's IP is one that people rely on.
                let is_important =
                    !is_single_address || self.replacement.used_for == RangeUse::Services;
                mentions.push(Mention { text, is_important });
            }
        }
        mentions
    }

    pub(super) fn has_mention(&self, text: &str) -> bool {
        !self.mentions(text, TextKind::Setting).is_empty()
    }

    /// Records the most important mention in a text. `place` gets only the mention, because the
    /// text around it could hold a secret.
    pub(super) fn search(&mut self, text: &str, kind: TextKind, place: impl FnOnce(&str) -> Place) {
        if !cidr::may_mention(text) && !text.contains(".*") {
            return;
        }
        let new = self.replacement.new;
        self.new_in_section += cidr::scan(text)
            .filter(|mention| mention.range == new)
            .count();
        let mentions = self.mentions(text, kind);
        if let Some(mention) = mentions.iter().find(|mention| mention.is_important) {
            self.old_in_section.push(place(mention.text));
        } else if let Some(mention) = mentions.first() {
            self.minor.push(place(mention.text));
        }
    }

    pub(super) fn end_section(&mut self) {
        if self.new_in_section < self.old_in_section.len() {
            self.important.append(&mut self.old_in_section);
        }
        self.end_harmless_section();
    }

    /// Ends a section whose mentions are all minor.
    pub(super) fn end_harmless_section(&mut self) {
        self.minor.append(&mut self.old_in_section);
        self.new_in_section = 0;
    }
}

/// Patterns such as `10.1.*`, which some tools accept in a list of hosts. Each comes with its
/// range.
fn wildcards(text: &str) -> Vec<(&str, IpNet)> {
    if !text.contains(".*") {
        return Vec::new();
    }
    let is_separator =
        |character: char| !character.is_ascii_alphanumeric() && !".*".contains(character);
    text.split(is_separator)
        .filter_map(|word| Some((word, wildcard_range(word)?)))
        .collect()
}

fn wildcard_range(pattern: &str) -> Option<IpNet> {
    let start = pattern.strip_suffix(".*")?.trim_end_matches(".*");
    let octets = start.split('.').count();
    let zeros = ".0".repeat(4usize.checked_sub(octets)?);
    format!("{start}{zeros}/{}", 8 * octets).parse().ok()
}
