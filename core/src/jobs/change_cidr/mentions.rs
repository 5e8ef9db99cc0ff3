//! What still names the old range once the plan has run.

use std::collections::BTreeMap;

use ipnet::IpNet;
use serde_json::Value;
use serde_json::value::RawValue;

use super::Shift;
use crate::error::{Result, json_cause};
use crate::hostfile::firewall::{Backend, Dump};
use crate::hostfile::flannel;
use crate::plan::{Code, Finding, Place, Use};
use crate::platform::{calico, kubeadm, microk8s};
use crate::snapshot::views::{DEPLOYMENT, Described, Metadata, NODE, POD};
use crate::snapshot::{Object, Snapshot, node_file};
use crate::{cidr, text};

/// Kinds that only record what happened, or describe a schema.
const RECORDS: [&str; 5] = [
    "Event",
    "IPAddress",
    "ControllerRevision",
    "CustomResourceDefinition",
    "Lease",
];

struct Search<'a> {
    shift: &'a Shift,
    /// The cluster before the plan.
    before: &'a Snapshot,
    /// Mentions that will stop meaning the pods.
    ranges: Vec<Place>,
    /// Single addresses, files that nothing reads, and mentions that have the new range beside them.
    minor: Vec<Place>,
    /// Rules that make an exception of the new range.
    excluded: Vec<Place>,
    /// The range mentions of the file or object being read, and how often it names the new range.
    pending: (Vec<Place>, usize),
}

pub(super) fn check(shift: &Shift, before: &Snapshot, after: &Snapshot) -> Result<Vec<Finding>> {
    if shift.former().is_empty() {
        return Ok(Vec::new());
    }
    let mut search = Search {
        shift,
        before,
        ranges: Vec::new(),
        minor: Vec::new(),
        excluded: Vec::new(),
        pending: (Vec::new(), 0),
    };
    after
        .every_object()
        .try_for_each(|object| search.object(after, object))?;
    after
        .all(NODE)
        .try_for_each(|node| search.node(after, &node.id.name))?;
    let what = if shift.used == Use::Pods {
        "pods"
    } else {
        "Services"
    };
    let (old, new) = (text::listed(shift.former()), shift.new);
    let findings = [
        Finding::new(
            Code::OldRangeMentioned,
            format!("These name the old range, {old}, and the plan does not change them. Where that means the {what}, it will no longer match."),
            format!("Add {new} beside the old range before the move, and take the old one out after it."),
        )
        .if_found_at(search.ranges),
        Finding::new(
            Code::NewRangeExcluded,
            format!("These rules make an exception of {new}, or part of it. After the move, that exception covers pods."),
            "Take the range out of them, or choose another.",
        )
        .if_found_at(search.excluded),
        Finding::new(
            Code::MinorMention,
            format!("These name one address in {old}, or have the new range too, or are copies that nothing reads. The plan leaves them."),
            format!("After the move, take out what meant the {what}, and do not restore such a copy."),
        )
        .if_found_at(search.minor),
    ];
    Ok(findings.into_iter().flatten().collect())
}

impl Search<'_> {
    /// The mentions in a text that concern the old range, each with whether it is more than one address.
    /// In a rule, a wider range counts too if it leaves the new one out.
    fn hits<'t>(&self, text: &'t str, is_rule: bool) -> Vec<(&'t str, bool)> {
        let (old, new) = (self.shift.former(), self.shift.new);
        let concerns = |range: &IpNet| {
            !cidr::overlaps(*range, new)
                && old
                    .iter()
                    .any(|old| old.contains(range) || (is_rule && range.contains(old)))
        };
        let spelt = cidr::scan(text).map(|mention| (&text[mention.span], mention.range.trunc()));
        let all = spelt
            .chain(wildcards(text))
            .filter(|(_, range)| concerns(range));
        // Unlike a pod's, a Service's address is one that people write down.
        all.map(|(mention, range)| {
            (
                mention,
                self.shift.used == Use::Services || range.prefix_len() < range.max_prefix_len(),
            )
        })
        .collect()
    }

    /// Records the weightiest mention in a text. Only the mention is quoted, never what surrounds it.
    fn text(&mut self, text: &str, is_rule: bool, place: impl FnOnce(&str) -> Place) {
        if !cidr::may_mention(text) && !text.contains(".*") {
            return;
        }
        self.pending.1 += cidr::scan(text)
            .filter(|mention| mention.range == self.shift.new)
            .count();
        if let Some((mention, is_range)) = self
            .hits(text, is_rule)
            .into_iter()
            .min_by_key(|(_, is_range)| !is_range)
        {
            if is_range {
                &mut self.pending.0
            } else {
                &mut self.minor
            }
            .push(place(mention));
        }
    }

    /// Ends a file or object. If it names the new range as often as the old, someone has prepared it for the move.
    fn settle(&mut self, is_inert: bool) {
        let (places, new) = std::mem::take(&mut self.pending);
        if is_inert || new >= places.len() {
            &mut self.minor
        } else {
            &mut self.ranges
        }
        .extend(places);
    }

    fn node(&mut self, after: &Snapshot, node: &str) -> Result<()> {
        // The certificate keeps the API's old address, and Flannel writes its CNI configuration anew.
        let is_meant =
            |path: &str| path == microk8s::CSR_TEMPLATE || path.ends_with("-flannel.conflist");
        for (path, bytes) in after.files_of(node).filter(|(path, _)| !is_meant(path)) {
            // In a file that the plan edits, the new range says nothing about the other lines.
            let is_edited = microk8s::HOLDERS.iter().any(|holder| holder.path == path);
            for line in text::lines(&String::from_utf8_lossy(bytes)) {
                let code = line
                    .text
                    .split(" #")
                    .next()
                    .filter(|code| !code.trim_start().starts_with('#'));
                let place =
                    |mention: &str| Place::file(node_file(node, path), line.number).with(mention);
                self.text(code.unwrap_or_default(), false, place);
                if is_edited {
                    self.settle(false);
                }
            }
            self.settle(microk8s::is_inert(path));
        }
        for backend in Backend::BOTH {
            let Some((path, dump)) = self.before.firewall(node, backend)? else {
                continue;
            };
            let dump = Dump::parse(&dump)?;
            let own: Vec<usize> = dump
                .accepts(microk8s::RULE_COMMENT)
                .into_iter()
                .map(|(.., line)| line)
                .collect();
            for rule in &dump.rules {
                let is_generated = rule.chain.starts_with(microk8s::PROXY_CHAINS)
                    || calico::owns_chain(rule.chain)
                    || flannel::owns_rule(rule);
                if !is_generated && own.binary_search(&rule.line).is_err() {
                    self.text(rule.text, true, |mention| {
                        Place::file(&path, rule.line).with(mention)
                    });
                }
            }
            self.settle(false);
        }
        Ok(())
    }

    fn object(&mut self, after: &Snapshot, object: &Object) -> Result<()> {
        let id = &object.id;
        if RECORDS.contains(&&*id.kind) || calico::ALLOCATIONS.iter().any(|(kind, _)| id.is(*kind))
        {
            return Ok(());
        }
        // The manifests of these two are searched instead.
        let is_mirror = id.is(POD)
            && id.namespace == "kube-system"
            && [kubeadm::API_SERVER, kubeadm::CONTROLLER_MANAGER]
                .iter()
                .any(|name| id.name.starts_with(name));
        if is_mirror || is_copy(after, object)? || follows_pods(object) {
            return Ok(());
        }
        let json = object.lean();
        let parts: BTreeMap<String, &RawValue> =
            serde_json::from_slice(&json).map_err(|_| object.fault("it is no mapping"))?;
        let metadata: Metadata =
            serde_json::from_str(parts.get("metadata").map_or("{}", |raw| raw.get()))
                .map_err(|error| object.fault(&json_cause(&error)))?;
        let is_rule = id.kind.ends_with("NetworkPolicy") || id.kind.ends_with("NetworkSet");
        for (key, value) in metadata
            .annotations
            .iter()
            .filter(|(key, _)| !is_bookkeeping(key))
        {
            self.text(value, false, |mention| {
                Place::object(id).with(format!("{mention} in the annotation {key}"))
            });
            self.settle(false);
        }
        for (key, part) in parts {
            // Most objects name no such range, and need not be parsed.
            if !["metadata", "status"].contains(&&*key)
                && (is_rule || !self.hits(part.get(), false).is_empty())
            {
                let value = serde_json::from_str(part.get())
                    .map_err(|_| object.fault("it is nested too deeply"))?;
                self.value(object, &value, &key, is_rule);
            }
        }
        self.settle(false);
        Ok(())
    }

    fn value(&mut self, object: &Object, value: &Value, path: &str, is_rule: bool) {
        let place = |mention: &str| Place::object(&object.id).with(format!("{mention} in {path}"));
        match value {
            Value::String(text) => {
                self.text(text, is_rule, place);
                // A rule lists ranges one to a string. Anywhere else, each string stands alone.
                if !is_rule {
                    self.settle(false);
                }
            }
            Value::Array(items) => {
                if is_rule && (path.ends_with(".except") || path.ends_with(".notNets")) {
                    let ranges: Vec<IpNet> = items
                        .iter()
                        .filter_map(|item| item.as_str()?.parse().ok())
                        .collect();
                    let has_old = ranges
                        .iter()
                        .any(|range| self.shift.former().iter().any(|old| range.contains(old)));
                    let new = ranges
                        .iter()
                        .find(|range| !has_old && cidr::overlaps(**range, self.shift.new));
                    self.excluded
                        .extend(new.map(|range| place(&range.to_string())));
                }
                for (index, item) in items.iter().enumerate() {
                    self.value(object, item, &format!("{path}[{index}]"), is_rule);
                }
            }
            Value::Object(map) => {
                let sorted: BTreeMap<&String, &Value> = map
                    .iter()
                    .filter(|(key, _)| !calico::PIN_ANNOTATIONS.contains(&key.as_str()))
                    .collect();
                sorted.into_iter().for_each(|(key, item)| {
                    self.value(object, item, &format!("{path}.{key}"), is_rule)
                });
            }
            _ => {}
        }
    }
}

/// Patterns such as `10.1.*`, which some tools take in a list of hosts, each with the range that it means.
fn wildcards(text: &str) -> impl Iterator<Item = (&str, IpNet)> {
    let words = text
        .contains(".*")
        .then(|| text.split(|c: char| !c.is_ascii_alphanumeric() && !".*".contains(c)));
    words.into_iter().flatten().filter_map(|word| {
        let known = word.strip_suffix(".*")?.trim_end_matches(".*");
        let octets = known.split('.').count();
        Some((
            word,
            format!(
                "{known}{}/{}",
                ".0".repeat(4usize.checked_sub(octets)?),
                8 * octets
            )
            .parse()
            .ok()?,
        ))
    })
}

/// Whether it is made from the template of an object that is searched in its place.
fn is_copy(snapshot: &Snapshot, object: &Object) -> Result<bool> {
    let owner = match &*object.id.kind {
        "ReplicaSet" | "Job" => object
            .view::<Described>()?
            .metadata
            .controller(&object.id.namespace)
            .map(Into::into),
        _ => object.pod_owner.clone(),
    };
    Ok(owner.is_some_and(|owner| {
        // A capture has no ReplicaSets. A Deployment names its own with a hash.
        let stem = owner
            .name
            .rsplit_once('-')
            .filter(|_| owner.kind == "ReplicaSet");
        stem.is_some_and(|(name, _)| {
            snapshot
                .get(&DEPLOYMENT.named(&owner.namespace, name))
                .is_some()
        }) || snapshot.get(&owner).is_some()
    }))
}

/// Whether it lists pods' addresses for a Service, which a controller keeps up to date.
fn follows_pods(object: &Object) -> bool {
    object.id.kind.starts_with("Endpoint")
        && String::from_utf8_lossy(object.json()).contains("\"targetRef\"")
}

/// Annotations that tools write for themselves, and pins, which have a finding of their own.
fn is_bookkeeping(key: &str) -> bool {
    key == "kubectl.kubernetes.io/last-applied-configuration"
        || key.starts_with("k8s.v1.cni.cncf.io/network")
        || calico::is_status_annotation(key)
        || calico::PIN_ANNOTATIONS.contains(&key)
}
