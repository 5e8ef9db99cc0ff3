//! Searches a node's files and firewall rules for an old range.

use std::collections::HashSet;

use super::MoveInputs;
use super::collector::{Collector, TextKind};
use crate::distro::Distro;
use crate::distro::OldRangeHandling;
use crate::error::Result;
use crate::finding::Place;
use crate::hostfile::firewall::{Backend, Dump};
use crate::snapshot::{Snapshot, node_file};
use crate::{cni, kube_proxy, text};

/// The name endings of backup copies, and of the file that flanneld rewrites at each start.
const HARMLESS_ENDINGS: [&str; 6] = [
    ".backup",
    ".bak",
    ".orig",
    ".old",
    "~",
    "/flannel/subnet.env",
];

pub(super) fn search_files(
    collector: &mut Collector<'_>,
    distro: &dyn Distro,
    snapshot: &Snapshot,
    node: &str,
) {
    for (path, bytes) in snapshot.files_of(node) {
        let handling = distro.old_range_handling(path);
        if handling == OldRangeHandling::KeptOnPurpose
            || cni::any_footprint(|network| network.owns_file(path))
        {
            continue;
        }
        for line in text::lines(&String::from_utf8_lossy(bytes)) {
            let place = |mention: &str| {
                Place::file(node_file(node, path), line.number).with_detail(mention)
            };
            collector.search(without_comment(line.text), TextKind::Setting, place);
            // Judge each line alone. The plan itself writes the new range into this file, so
            // finding the new range here does not show that someone has prepared the other lines.
            if handling == OldRangeHandling::EditedByPlan {
                collector.end_section();
            }
        }
        if handling == OldRangeHandling::Unused
            || HARMLESS_ENDINGS.iter().any(|ending| path.ends_with(ending))
        {
            collector.end_harmless_section();
        } else {
            collector.end_section();
        }
    }
}

fn without_comment(line: &str) -> &str {
    if line.trim_start().starts_with('#') {
        return "";
    }
    line.split_once(" #").map_or(line, |(setting, _)| setting)
}

/// Searches the firewall rules, except those of kube-proxy, the pod network and the distribution.
/// It reads the rules as they are before the plan, so that the line numbers match the snapshot's
/// dump.
pub(super) fn search_firewall(
    collector: &mut Collector<'_>,
    move_inputs: MoveInputs<'_>,
    node: &str,
) -> Result<()> {
    let snapshot = move_inputs.snapshot;
    let family = collector.replacement.new;
    for backend in Backend::BOTH {
        let Some((path, text)) = snapshot.firewall_of_family(node, backend, family)? else {
            continue;
        };
        let dump = Dump::parse(&text)?;
        let mut distro_lines = HashSet::new();
        if let Some(comment) = move_inputs.setup.distro.pod_range().forward_rule_comment() {
            distro_lines.extend(
                dump.all_accept_rules(comment)
                    .into_iter()
                    .map(|(.., line)| line),
            );
        }
        let mut current_chain = "";
        for rule in &dump.rules {
            if rule.chain != current_chain {
                collector.end_section();
                current_chain = rule.chain;
            }
            let is_from_network = cni::any_footprint(|network| {
                network.owns_chain(rule.chain) || network.owns_rule(rule)
            });
            let is_from_kube_proxy = rule.chain.starts_with(kube_proxy::CHAIN_PREFIX);
            if !is_from_network && !is_from_kube_proxy && !distro_lines.contains(&rule.line) {
                collector.search(rule.text, TextKind::Rule, |mention| {
                    Place::file(&path, rule.line).with_detail(mention)
                });
            }
        }
        collector.end_section();
    }
    Ok(())
}
