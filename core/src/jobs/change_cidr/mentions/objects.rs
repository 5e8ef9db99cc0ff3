//! Searches a cluster's objects for an old range.

use std::collections::BTreeMap;

use ipnet::IpNet;
use serde_json::Value;

use crate::error::{Result, json_cause};
use crate::finding::Place;
use crate::labels::Labels;
use crate::snapshot::views::{DEPLOYMENT, POD, WithMetadata};
use crate::snapshot::{Object, ObjectRef, Snapshot};
use crate::{cidr, cni, distro};
use serde_json::value::RawValue;

use super::collector::{Collector, TextKind};
use super::former_ranges;
use crate::snapshot::views::Metadata;

/// Kinds that only record what has happened, or describe a schema.
const RECORD_KINDS: [&str; 5] = [
    "Event",
    "IPAddress",
    "ControllerRevision",
    "CustomResourceDefinition",
    "Lease",
];

/// The lists of peers in the policies of Kubernetes and Calico.
const PEER_LISTS: [&str; 3] = ["from", "to", "nets"];
const EXCEPTION_LISTS: [&str; 2] = ["except", "notNets"];

pub(super) fn search(
    collector: &mut Collector<'_>,
    snapshot: &Snapshot,
    object: &Object,
) -> Result<()> {
    if is_exempt_from_search(snapshot, object)? {
        return Ok(());
    }
    let json = object.json_without_managed_fields();
    let mut top_level_fields: BTreeMap<String, &RawValue> = serde_json::from_slice(&json)
        .map_err(|_| object.unreadable_error("it is not a mapping"))?;
    top_level_fields.remove("status");
    if let Some(metadata) = top_level_fields.remove("metadata") {
        let metadata: Metadata = serde_json::from_str(metadata.get())
            .map_err(|error| object.unreadable_error(&json_cause(&error)))?;
        search_annotations(collector, &object.id, &metadata.annotations);
    }

    let kind = &object.id.kind;
    let is_policy = kind.ends_with("NetworkPolicy") || kind.ends_with("NetworkSet");
    let mut search = FieldSearch {
        collector,
        id: &object.id,
        kind: if is_policy {
            TextKind::Rule
        } else {
            TextKind::Setting
        },
    };
    for (key, field_json) in top_level_fields {
        // Most objects name no such range, and need not be parsed.
        if is_policy || search.collector.has_mention(field_json.get()) {
            let value = serde_json::from_str(field_json.get())
                .map_err(|_| object.unreadable_error("it is nested too deeply"))?;
            search.visit(&value, &key);
        }
    }
    collector.end_section();
    Ok(())
}

fn search_annotations(collector: &mut Collector<'_>, id: &ObjectRef, annotations: &Labels) {
    for (key, value) in annotations.iter().filter(|(key, _)| !is_bookkeeping(key)) {
        let place = |mention: &str| {
            Place::object(id).with_detail(format!("{mention} in the annotation {key}"))
        };
        collector.search(value, TextKind::Setting, place);
        collector.end_section();
    }
}

/// Whether to skip an annotation: either a tool maintains it for its own use, or the pod network's
/// own checks report it.
fn is_bookkeeping(key: &str) -> bool {
    key == "kubectl.kubernetes.io/last-applied-configuration"
        || key.starts_with("k8s.v1.cni.cncf.io/network")
        || is_handled_by_network(key)
        || distro::ALL.iter().any(|distro| distro.owns_annotation(key))
}

fn is_handled_by_network(key: &str) -> bool {
    cni::any_footprint(|network| network.handles_annotation(key))
}

/// A search through the fields of one object.
struct FieldSearch<'a, 'c> {
    collector: &'a mut Collector<'c>,
    id: &'a ObjectRef,
    kind: TextKind,
}

impl FieldSearch<'_, '_> {
    fn visit(&mut self, value: &Value, path: &str) {
        match value {
            Value::String(text) => {
                self.collector
                    .search(text, self.kind, |mention| place(self.id, mention, path));
                // A policy has each range in a string of its own, so its section spans many
                // strings. In any other object, each string is a section.
                if self.kind == TextKind::Setting {
                    self.collector.end_section();
                }
            }
            Value::Array(items) => self.visit_list(items, path),
            Value::Object(fields) => {
                let sorted: BTreeMap<&String, &Value> = fields.iter().collect();
                for (key, field) in sorted {
                    if !is_handled_by_network(key) {
                        self.visit(field, &format!("{path}.{key}"));
                    }
                }
            }
            _ => {}
        }
    }

    fn visit_list(&mut self, items: &[Value], path: &str) {
        let name = path.rsplit('.').next().unwrap_or_default();
        let is_in_policy = self.kind == TextKind::Rule;
        if is_in_policy && EXCEPTION_LISTS.contains(&name) {
            self.check_exceptions(items, path);
        }
        // Each list is a section of its own. For example, the new range in one rule's `from` does
        // not make up for its absence from another rule's.
        let mut outer = None;
        if is_in_policy && (PEER_LISTS.contains(&name) || EXCEPTION_LISTS.contains(&name)) {
            outer = Some(self.collector.begin_inner_section());
        }
        for (index, item) in items.iter().enumerate() {
            self.visit(item, &format!("{path}[{index}]"));
        }
        if let Some(outer) = outer {
            self.collector.end_inner_section(outer);
        }
    }

    /// Reports a list of exceptions, such as an ipBlock's `except`, that overlaps the new range but
    /// does not cover the old one. It would begin to exclude pods after the move.
    fn check_exceptions(&mut self, items: &[Value], path: &str) {
        let replacement = self.collector.replacement;
        let ranges: Vec<IpNet> = items
            .iter()
            .filter_map(|item| item.as_str()?.parse().ok())
            .collect();
        let covers_old = |range: &IpNet| {
            replacement
                .ranges_to_leave()
                .iter()
                .any(|old| range.contains(old))
        };
        if ranges.iter().any(covers_old) {
            return;
        }
        if let Some(range) = ranges
            .iter()
            .find(|&&range| cidr::overlaps(range, replacement.new))
        {
            self.collector
                .exclusions
                .push(place(self.id, &range.to_string(), path));
        }
    }
}

fn place(id: &ObjectRef, mention: &str, path: &str) -> Place {
    Place {
        field: Some(path.to_owned()),
        ..Place::object(id).with_detail(format!("{mention} in {path}"))
    }
}

/// Whether the object need not be searched: the cluster keeps it up to date, or generates it from
/// another object that is searched.
fn is_exempt_from_search(snapshot: &Snapshot, object: &Object) -> Result<bool> {
    let id = &object.id;
    let is_record = RECORD_KINDS.contains(&id.kind.as_str())
        || cni::any_footprint(|network| network.owns_object(id) || network.generates(object))
        || distro::ALL.iter().any(|distro| distro.generates(object));
    let is_control_plane_pod = id.is(POD)
        && id.namespace == "kube-system"
        && (id.name.starts_with("kube-apiserver")
            || id.name.starts_with("kube-controller-manager"));
    let lists_pods_of_service =
        id.kind.starts_with("Endpoint") && object.json_may_contain("\"targetRef\"");
    Ok(is_record
        || *id == former_ranges::config_map()
        || is_control_plane_pod
        || lists_pods_of_service
        || is_made_from_template(snapshot, object)?)
}

/// Whether the object's controller is in the snapshot. The controller's template is then searched
/// instead.
fn is_made_from_template(snapshot: &Snapshot, object: &Object) -> Result<bool> {
    let owner: Option<ObjectRef> = match object.id.kind.as_str() {
        "ReplicaSet" | "Job" => object
            .view::<WithMetadata>()?
            .metadata
            .controller(&object.id.namespace),
        _ => object.pod_controller.as_deref().cloned(),
    };
    let Some(owner) = owner else {
        return Ok(false);
    };
    // A capture has no ReplicaSets. A ReplicaSet's name is its Deployment's name, followed by a
    // hash.
    if owner.kind == "ReplicaSet"
        && let Some((deployment, _)) = owner.name.rsplit_once('-')
        && snapshot
            .get(&DEPLOYMENT.named(&owner.namespace, deployment))
            .is_some()
    {
        return Ok(true);
    }
    Ok(snapshot.get(&owner).is_some())
}
