//! What still names the old range once the plan has run.

use std::collections::BTreeMap;

use ipnet::IpNet;
use serde_json::Value;
use serde_json::value::RawValue;

use super::survey::Survey;
use crate::error::Result;
use crate::hostfile::firewall::{Backend, Dump};
use crate::plan::{Code, Finding, Place};
use crate::platform::{calico, microk8s};
use crate::snapshot::views::{Described, POD};
use crate::snapshot::{Object, Snapshot, node_file};
use crate::{cidr, text};

/// Kinds that only record what happened, or describe a schema.
const RECORDS: [&str; 4] = ["Event", "ControllerRevision", "CustomResourceDefinition", "Lease"];

struct Search<'a> {
    survey: &'a Survey<'a>,
    /// Mentions that will stop meaning the pods.
    ranges: Vec<Place>,
    /// Single addresses, and files that nothing reads.
    minor: Vec<Place>,
}

pub(super) fn check<'a>(survey: &'a Survey<'a>, after: &Snapshot) -> Result<Vec<Finding>> {
    if survey.former().is_empty() {
        return Ok(Vec::new());
    }
    let mut search = Search { survey, ranges: Vec::new(), minor: Vec::new() };
    after.every_object().try_for_each(|object| search.object(after, object))?;
    survey.nodes.iter().try_for_each(|node| search.node(after, node.host.name))?;
    let (old, new) = (text::listed(survey.former()), survey.new);
    let findings = [
        Finding::new(
            Code::OldRangeMentioned,
            format!("These name the old range, {old}, and the plan does not change them. Where that means the pods, it will no longer match."),
            format!("Add {new} beside the old range before the move, and take the old one out after it."),
        )
        .wherever(search.ranges),
        Finding::new(
            Code::OldAddressMentioned,
            format!("These name a single address in {old}, or are copies that nothing reads. The plan does not change them."),
            "Check that none of them means a pod, and do not restore such a copy after the move.",
        )
        .wherever(search.minor),
    ];
    Ok(findings.into_iter().flatten().collect())
}

impl Search<'_> {
    /// The mentions in a text that concern the old range, each with whether it is more than one address.
    /// In a rule, a wider range counts too if it leaves the new one out.
    fn hits<'t>(&'t self, text: &'t str, is_rule: bool) -> impl Iterator<Item = (cidr::Mention, bool)> + 't {
        let (old, new) = (self.survey.former(), self.survey.new);
        cidr::scan(text).filter_map(move |mention| {
            let range: IpNet = mention.range.trunc();
            let concerns = old.iter().any(|old| old.contains(&range) || (is_rule && range.contains(old)));
            (concerns && !cidr::overlaps(range, new)).then_some((mention, range.prefix_len() < range.max_prefix_len()))
        })
    }

    /// Records the weightiest mention in a text. Only the mention is quoted, never what surrounds it.
    fn text(&mut self, text: &str, is_rule: bool, is_inert: bool, place: impl FnOnce(&str) -> Place) {
        let hit = self.hits(text, is_rule).min_by_key(|(_, is_range)| !is_range);
        if let Some((mention, is_range)) = hit {
            if is_range && !is_inert { &mut self.ranges } else { &mut self.minor }.push(place(&text[mention.span]));
        }
    }

    fn node(&mut self, after: &Snapshot, node: &str) -> Result<()> {
        for (path, bytes) in after.files_of(node) {
            for line in text::lines(&String::from_utf8_lossy(bytes)) {
                let code = line.text.split(" #").next().filter(|code| !code.trim_start().starts_with('#'));
                let place = |mention: &str| Place::file(node_file(node, path), line.number).with(mention);
                self.text(code.unwrap_or_default(), false, microk8s::is_inert(path), place);
            }
        }
        for backend in Backend::BOTH {
            let Some((path, dump)) = self.survey.snapshot.firewall(node, backend)? else { continue };
            let dump = Dump::parse(&dump)?;
            let own: Vec<usize> = dump.accepts(microk8s::RULE_COMMENT).into_iter().map(|(.., line)| line).collect();
            for rule in &dump.rules {
                let is_generated = rule.chain.starts_with(microk8s::PROXY_CHAINS) || calico::owns_chain(rule.chain);
                if !is_generated && own.binary_search(&rule.line).is_err() {
                    self.text(rule.text, true, false, |mention| Place::file(&path, rule.line).with(mention));
                }
            }
        }
        Ok(())
    }

    fn object(&mut self, after: &Snapshot, object: &Object) -> Result<()> {
        let id = &object.id;
        if RECORDS.contains(&&*id.kind) || calico::ALLOCATIONS.iter().any(|(kind, _)| id.is(*kind)) {
            return Ok(());
        }
        let metadata = object.read::<Described>()?.metadata;
        let owner = metadata.controller(&id.namespace);
        let is_copy = id.is(POD) || ["ReplicaSet", "Job"].contains(&&*id.kind);
        if (is_copy && owner.is_some_and(|owner| after.get(&owner).is_some())) || follows_pods(object) {
            return Ok(());
        }
        let is_rule = id.kind.ends_with("NetworkPolicy") || id.kind.ends_with("NetworkSet");
        for (key, value) in metadata.annotations.iter().filter(|(key, _)| !is_bookkeeping(key)) {
            self.text(value, false, false, |mention| {
                Place::object(id).with(format!("{mention} in the annotation {key}"))
            });
        }
        for (key, part) in object.read::<BTreeMap<String, &RawValue>>()? {
            // Most objects name no such range, and need not be parsed.
            if !["metadata", "status"].contains(&&*key) && self.hits(part.get(), is_rule).next().is_some() {
                let value = serde_json::from_str(part.get()).map_err(|_| object.fault("it is nested too deeply"))?;
                self.value(object, &value, &key, is_rule);
            }
        }
        Ok(())
    }

    fn value(&mut self, object: &Object, value: &Value, path: &str, is_rule: bool) {
        match value {
            Value::String(text) => self
                .text(text, is_rule, false, |mention| Place::object(&object.id).with(format!("{mention} in {path}"))),
            Value::Array(items) => {
                items
                    .iter()
                    .enumerate()
                    .for_each(|(index, item)| self.value(object, item, &format!("{path}[{index}]"), is_rule));
            }
            Value::Object(map) => {
                let sorted: BTreeMap<&String, &Value> =
                    map.iter().filter(|(key, _)| !calico::PIN_ANNOTATIONS.contains(&key.as_str())).collect();
                sorted.into_iter().for_each(|(key, item)| self.value(object, item, &format!("{path}.{key}"), is_rule));
            }
            _ => {}
        }
    }
}

/// Whether it lists pods' addresses for a Service, which a controller keeps up to date.
fn follows_pods(object: &Object) -> bool {
    object.id.kind.starts_with("Endpoint") && String::from_utf8_lossy(object.json()).contains("\"targetRef\"")
}

/// Annotations that tools write for themselves, and pins, which have a finding of their own.
fn is_bookkeeping(key: &str) -> bool {
    key == "kubectl.kubernetes.io/last-applied-configuration"
        || key.starts_with("k8s.v1.cni.cncf.io/network")
        || calico::is_status_annotation(key)
        || calico::PIN_ANNOTATIONS.contains(&key)
}
