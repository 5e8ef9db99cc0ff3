//! Recognises mentions of an old range in a text, and sorts them by how much they matter.
//!
//! Mentions are judged by section, such as a file, a firewall chain or one list of peers in a
//! policy. If a section names the new range at least as often as the old one, someone has already
//! prepared it for the move, and its mentions are minor.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;

use ipnet::IpNet;

use crate::cidr;
use crate::cidr::patterns;
use crate::finding::Place;
use crate::ranges::{RangeReplacement, RangeUse};

/// What kind of text is searched.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum TextKind {
    /// Ordinary configuration. Only an address or a range inside an old range counts as a mention.
    Setting,
    /// A firewall rule or a policy. There, a range that contains the old range also counts as a
    /// mention, unless it overlaps the new range.
    Rule,
}

struct Mention<'t> {
    text: &'t str,
    range: IpNet,
    is_important: bool,
}

/// What has been found in the section that is being searched.
#[derive(Default)]
pub(super) struct Section {
    /// The mentions of an old range that are important, unless the section turns out to be
    /// prepared.
    old: Vec<Place>,
    /// How often the section names the new range.
    new_count: usize,
}

/// Gathers the mentions of the old ranges that one new range replaces.
pub(super) struct Collector<'a> {
    pub replacement: &'a RangeReplacement,
    /// Mentions that will stop matching what they were meant to match.
    pub important: Vec<Place>,
    /// Single addresses, files that nothing reads, and mentions that have the new range beside
    /// them.
    pub minor: Vec<Place>,
    /// Rules that exclude the new range.
    pub exclusions: Vec<Place>,
    /// The new cluster IP of each Service that moves, by its old one.
    new_addresses: &'a HashMap<IpAddr, IpAddr>,
    /// The first number of each old IPv4 range.
    first_octets: BTreeSet<u8>,
    section: Section,
}

impl<'a> Collector<'a> {
    pub(super) fn new(
        replacement: &'a RangeReplacement,
        new_addresses: &'a HashMap<IpAddr, IpAddr>,
    ) -> Self {
        let mut first_octets = BTreeSet::new();
        for range in replacement.ranges_to_leave() {
            if let IpNet::V4(range) = range {
                first_octets.insert(range.network().octets()[0]);
            }
        }
        Self {
            replacement,
            important: Vec::new(),
            minor: Vec::new(),
            exclusions: Vec::new(),
            new_addresses,
            first_octets,
            section: Section::default(),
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
        let patterns = self
            .first_octets
            .iter()
            .flat_map(|&octet| patterns::find(text, octet));
        let mut mentions = Vec::new();
        // Patterns come first, because `cidr::scan` reads `10.244.0.0 255.255.0.0` as single
        // addresses, and the first mention is the one that is reported.
        for (text, range) in patterns.chain(written_out) {
            if self.concerns_old_range(range, kind) {
                let is_single_address = range.prefix_len() == range.max_prefix_len();
                // Unlike a pod's IP, a Service's IP is one that people rely on.
                let is_important =
                    !is_single_address || self.replacement.used_for == RangeUse::Services;
                mentions.push(Mention {
                    text,
                    range,
                    is_important,
                });
            }
        }
        mentions
    }

    pub(super) fn has_mention(&self, text: &str) -> bool {
        !self.mentions(text, TextKind::Setting).is_empty()
    }

    /// Records the most important mention in a text. The callback `place` is given only the mention
    /// itself, because the text around it could hold a secret.
    pub(super) fn search(&mut self, text: &str, kind: TextKind, place: impl FnOnce(&str) -> Place) {
        let new = self.replacement.new;
        let mut ranges: Vec<IpNet> = cidr::scan(text).map(|mention| mention.range).collect();
        if let IpNet::V4(new) = new {
            let patterns = patterns::find(text, new.network().octets()[0]);
            ranges.extend(patterns.into_iter().map(|(_, range)| range));
        }
        self.section.new_count += ranges.iter().filter(|&&range| range == new).count();

        let mentions = self.mentions(text, kind);
        if let Some(mention) = mentions.iter().find(|mention| mention.is_important) {
            let place = self.with_new_address(place(mention.text), mention);
            self.section.old.push(place);
        } else if let Some(mention) = mentions.first() {
            self.minor.push(place(mention.text));
        }
    }

    /// If the mention is a Service's old cluster IP, adds its new one to the place's detail.
    fn with_new_address(&self, mut place: Place, mention: &Mention<'_>) -> Place {
        let address = mention.range.addr();
        if mention.range == address.into()
            && let Some(new) = self.new_addresses.get(&address)
            && let Some(detail) = &mut place.detail
        {
            *detail += &format!(", which becomes {new}");
        }
        place
    }

    /// Begins a nested section. Returns the outer one, to be passed to `end_inner_section`.
    pub(super) fn begin_inner_section(&mut self) -> Section {
        std::mem::take(&mut self.section)
    }

    pub(super) fn end_inner_section(&mut self, outer: Section) {
        self.end_section();
        self.section = outer;
    }

    /// Ends a section. Its mentions are important if they outnumber those of the new range.
    pub(super) fn end_section(&mut self) {
        if self.section.new_count < self.section.old.len() {
            self.important.append(&mut self.section.old);
        }
        self.end_harmless_section();
    }

    /// Ends a section whose mentions are all minor.
    pub(super) fn end_harmless_section(&mut self) {
        self.minor.append(&mut self.section.old);
        self.section.new_count = 0;
    }
}
