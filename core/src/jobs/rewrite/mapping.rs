//! Says what each old range, part of a range and address becomes in a move.

use std::collections::{BTreeSet, HashMap};

use ipnet::IpNet;

use super::NotRewritten;
use crate::cidr::{self, Mention, patterns};
use crate::plan::Plan;
use crate::text;

pub(super) struct Mapping {
    /// Each old range, with the new one that replaces it.
    ranges: Vec<(IpNet, IpNet)>,
    /// The cluster IPs and podCIDRs for which the plan has chosen new values.
    assigned: HashMap<IpNet, IpNet>,
}

impl Mapping {
    pub(super) fn of(plan: &Plan) -> Self {
        let mut ranges = Vec::new();
        for change in plan.moves() {
            ranges.extend(change.old.iter().map(|&old| (old, change.new)));
        }
        let mut assigned = HashMap::new();
        let parse = |text: &String| cidr::scan(text).next().map(|mention| mention.range);
        for (before, after) in plan
            .steps()
            .filter_map(|step| step.action.changed_addresses())
        {
            let pairs = before
                .iter()
                .filter_map(parse)
                .zip(after.iter().filter_map(parse));
            assigned.extend(pairs.filter(|&(old, new)| cidr::same_family(old, new)));
        }
        Self { ranges, assigned }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.ranges.is_empty()
    }

    /// The old and the new range, if `range` is an old range or a part of one that must move.
    fn move_of(&self, range: IpNet) -> Option<(IpNet, IpNet)> {
        let must_move = |&(old, new): &(IpNet, IpNet)| {
            old.contains(&range) && (range.trunc() == old || !new.contains(&range))
        };
        self.ranges.iter().copied().find(must_move)
    }

    /// What a range or an address becomes. It is `None` if it stays, or has no place in the new range.
    fn new_range(&self, range: IpNet) -> Option<IpNet> {
        let (old, new) = self.move_of(range)?;
        if range == old {
            return Some(new);
        }
        if let Some(&assigned) = self.assigned.get(&range) {
            return Some(assigned);
        }
        let address = cidr::move_address(range.addr(), old, new).ok()?;
        let is_whole_range = range.trunc() == old;
        let length = if is_whole_range {
            new.prefix_len()
        } else {
            range.prefix_len()
        };
        IpNet::new(address, length)
            .ok()
            .filter(|moved| new.contains(moved))
    }

    /// What a mention in `source` is rewritten as.
    pub(super) fn new_text(&self, source: &str, mention: &Mention) -> Option<String> {
        let moved = self.new_range(mention.range)?;
        if mention.is_range {
            return Some(moved.to_string());
        }
        // With the address alone moved, the netmask might no longer fit the range.
        let has_netmask = patterns::starts_with_pattern(&source[mention.span.start..]);
        (!has_netmask && !may_be_version(source, mention)).then(|| moved.addr().to_string())
    }

    /// What a range in CIDR notation is after the move. It is `None` if it must move and cannot.
    pub(super) fn moved_or_kept(&self, text: &str) -> Option<String> {
        let range = cidr::parse_with_host_bits(text).ok()?;
        match self.move_of(range) {
            Some(_) => Some(self.new_range(range)?.to_string()),
            None => Some(text.to_owned()),
        }
    }

    /// The text with every mention replaced that can be.
    pub(super) fn replace_all(&self, source: &str) -> String {
        let changes = cidr::scan(source).filter_map(|mention| {
            let new_text = self.new_text(source, &mention)?;
            Some((mention.span, new_text))
        });
        text::splice(source, changes)
    }

    /// The mentions that no rewrite can move.
    pub(super) fn find_unmovable(&self, source: &str) -> Vec<NotRewritten> {
        let ranges_in_text = BTreeSet::from_iter(cidr::scan(source).map(|mention| mention.range));
        let mut left = Vec::new();
        for line in text::lines(source) {
            let mut report = |mention: &str, reason: String| {
                left.push(NotRewritten {
                    line: line.number,
                    mention: mention.to_owned(),
                    reason,
                });
            };
            for mention in cidr::scan(line.text) {
                if let Some(moved) = self.new_range(mention.range)
                    && may_be_version(line.text, &mention)
                {
                    let reason = format!(
                        "looks like a version; if it is an address, it becomes {}",
                        moved.addr()
                    );
                    report(&line.text[mention.span.clone()], reason);
                }
                if let Some(reason) = self.why_unmovable(mention.range, &ranges_in_text) {
                    report(&line.text[mention.span], reason);
                }
            }
            for &(old, new) in &self.ranges {
                let IpNet::V4(old_ipv4) = old else {
                    continue;
                };
                for (pattern, range) in patterns::find(line.text, old_ipv4.network().octets()[0]) {
                    if cidr::overlaps(range, old) && !range.contains(&new) {
                        report(
                            pattern,
                            format!("is not in CIDR notation; the new range is {new}"),
                        );
                    }
                }
            }
        }
        left
    }

    fn why_unmovable(&self, range: IpNet, ranges_in_text: &BTreeSet<IpNet>) -> Option<String> {
        if let Some((_, new)) = self.move_of(range) {
            let does_not_fit = self.new_range(range).is_none();
            return does_not_fit.then(|| format!("has no place at the same offset in {new}"));
        }
        let covers_only_old = |(old, new): &&(IpNet, IpNet)| {
            range.contains(old) && !range.contains(new) && !ranges_in_text.contains(new)
        };
        let (old, new) = self.ranges.iter().find(covers_only_old)?;
        Some(format!(
            "covers the old range {old}, but not the new range {new}"
        ))
    }
}

/// Whether four numbers with dots are more likely a version, as in `db:10.1.0.5` after `image:`, or in
/// `chart-10.1.0.4.tgz`.
fn may_be_version(source: &str, mention: &Mention) -> bool {
    const CONTEXT_BYTES: usize = 200;
    if mention.is_range || mention.range.addr().is_ipv6() {
        return false;
    }
    let context_start =
        source.floor_char_boundary(mention.span.start.saturating_sub(CONTEXT_BYTES));
    let before = &source[context_start..mention.span.start];
    let field = before
        .rsplit(['\n', ','])
        .next()
        .unwrap_or_default()
        .to_ascii_lowercase();
    let key = field
        .split([':', '='])
        .next()
        .unwrap_or_default()
        .trim_end_matches(['"', '\'']);
    let is_version_field = ["version", "image", "tag"]
        .iter()
        .any(|word| key.ends_with(word));
    let follows_name =
        matches!(before.as_bytes(), [.., letter, b'-'] if letter.is_ascii_alphabetic());
    let after = &source.as_bytes()[mention.span.end..];
    let has_suffix = matches!(after, [b'-' | b'.', letter, ..] if letter.is_ascii_alphabetic());
    is_version_field || follows_name || has_suffix
}
