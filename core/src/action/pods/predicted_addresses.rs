//! Gives pods, and the nodes' tunnel interfaces, new addresses in a simulation. The addresses that
//! a real CNI gives out cannot be predicted, so these are placeholders from the right range.

use std::collections::HashSet;
use std::net::IpAddr;

use ipnet::{IpAddrRange, IpNet};
use serde_json::Value;

use crate::action::request::NO_NAMESPACE;
use crate::error::{Error, Result};
use crate::manifest::FieldPath;
use crate::ranges::RangeMove;
use crate::snapshot::views::{NODE, POD, Pod, WithMetadata};
use crate::snapshot::{Object, Snapshot};
use crate::{cidr, object_addresses, text};

struct Allocator<'m> {
    ranges: &'m RangeMove,
    /// The part of the new range from which addresses are given out.
    block: IpNet,
    taken: HashSet<IpAddr>,
    untried: IpAddrRange,
}

impl<'m> Allocator<'m> {
    /// An allocator for the pods of one node, or of all nodes. If the one node has a podCIDR in the
    /// new range, addresses come only from that podCIDR.
    fn new(snapshot: &Snapshot, ranges: &'m RangeMove, node: Option<&str>) -> Result<Self> {
        let mut pod_cidr = None;
        if let Some(object) = node.and_then(|node| snapshot.get(&NODE.named(NO_NAMESPACE, node))) {
            let pod_cidrs = object_addresses::cluster_ips_or_pod_cidrs(&object.read()?);
            pod_cidr = pod_cidrs
                .iter()
                .filter_map(|text| text.parse::<IpNet>().ok())
                .find(|pod_cidr| ranges.new.contains(pod_cidr));
        }
        // Only the node's own pods can have addresses in its podCIDR. `None` means all nodes.
        let node_to_search = if pod_cidr.is_some() { node } else { None };
        let mut taken = HashSet::new();
        for pod in pods(snapshot, node_to_search) {
            taken.extend(pod.view::<Pod>()?.addresses());
        }
        let block = pod_cidr.unwrap_or(ranges.new);
        Ok(Self {
            ranges,
            block,
            taken,
            untried: block.hosts(),
        })
    }

    /// The address at the same offset in the new range if that is free, or else the lowest free
    /// one.
    fn replacement_for(&mut self, old: IpAddr) -> Result<IpAddr> {
        let ranges = self.ranges;
        let block = self.block;
        let same_offset = ranges
            .old
            .iter()
            .filter_map(|&range| cidr::move_address(old, range, ranges.new).ok());
        for address in same_offset.chain(&mut self.untried) {
            if block.contains(&address) && self.taken.insert(address) {
                return Ok(address);
            }
        }
        Err(Error::new(
            "conflict",
            format!("{block} has no address left; plan again from this snapshot"),
        ))
    }
}

/// Stands in place of a node's name, to select the pods of the whole cluster.
pub(super) const ON_ANY_NODE: Option<&str> = None;

fn pods<'s>(snapshot: &'s Snapshot, node: Option<&str>) -> Vec<&'s Object> {
    match node {
        Some(node) => snapshot.pods_on(node).collect(),
        None => snapshot.all(POD).collect(),
    }
}

/// The pods that have a controller and an address in an old range, on one node or on all.
pub(super) fn pods_to_replace<'s>(
    snapshot: &'s Snapshot,
    ranges: &RangeMove,
    node: Option<&str>,
) -> Result<Vec<&'s Object>> {
    let mut found = Vec::new();
    for object in pods(snapshot, node) {
        let pod: Pod = object.view()?;
        if pod.would_be_recreated() && ranges.must_move_any(&pod.addresses()) {
            found.push(object);
        }
    }
    Ok(found)
}

/// Gives addresses in the new range to the pods that would be replaced. They keep their names and
/// UIDs, since a simulation could only invent new ones.
pub(super) fn move_pods(
    snapshot: &mut Snapshot,
    ranges: &RangeMove,
    node: Option<&str>,
) -> Result<()> {
    let mut allocator = Allocator::new(snapshot, ranges, node)?;
    let moving: Vec<Object> = pods_to_replace(snapshot, ranges, node)?
        .into_iter()
        .cloned()
        .collect();
    for object in moving {
        let mut pod: Value = object.read()?;
        for old in object.view::<Pod>()?.addresses() {
            if !ranges.must_move(old) {
                continue;
            }
            if ranges.drops_family() {
                if let Some(Value::Array(entries)) = pod.pointer_mut("/status/podIPs") {
                    entries.retain(|entry| entry["ip"] != old.to_string());
                }
                continue;
            }
            let new = allocator.replacement_for(old)?;
            // The CNI repeats the address in annotations of its own.
            for pointer in ["/status", "/metadata/annotations"] {
                if let Some(part) = pod.pointer_mut(pointer) {
                    replace_address(part, old, new);
                }
            }
        }
        snapshot.put(&object.id, &pod);
    }
    Ok(())
}

fn replace_address(value: &mut Value, old: IpAddr, new: IpAddr) {
    match value {
        Value::String(text) => {
            let mentions = cidr::scan(text).filter(|mention| mention.range == old.into());
            let changes = mentions.map(|mention| {
                let written = if mention.is_range {
                    IpNet::from(new).to_string()
                } else {
                    new.to_string()
                };
                (mention.span, written)
            });
            *text = text::splice(text, changes);
        }
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| replace_address(item, old, new)),
        Value::Object(fields) => fields
            .values_mut()
            .for_each(|field| replace_address(field, old, new)),
        _ => {}
    }
}

/// An address in an annotation of a Node, such as the address of Calico's tunnel interface.
pub(in crate::action) struct AnnotatedAddress<'a> {
    pub node: &'a Object,
    key: &'a str,
    pub address: IpAddr,
}

/// The addresses that the Nodes have in these annotations.
pub(in crate::action) fn annotated_addresses<'a>(
    snapshot: &'a Snapshot,
    keys: &'a [String],
) -> Result<Vec<AnnotatedAddress<'a>>> {
    let mut found = Vec::new();
    for node in snapshot.all(NODE) {
        let annotations = node.view::<WithMetadata>()?.metadata.annotations;
        for key in keys {
            if let Some(address) = annotations.get(key).and_then(|text| text.parse().ok()) {
                found.push(AnnotatedAddress { node, key, address });
            }
        }
    }
    Ok(found)
}

/// Moves one Node's addresses without looking for a free one. A plan has such a step for each node,
/// and a search of all pods in each would take quadratic time.
fn move_annotations_of(
    node: &str,
    snapshot: &mut Snapshot,
    keys: &[String],
    ranges: &RangeMove,
) -> Result<()> {
    let id = NODE.named(NO_NAMESPACE, node);
    let Some(object) = snapshot.get(&id) else {
        return Ok(());
    };
    let mut value: Value = object.read()?;
    for key in keys {
        let annotation = FieldPath::of("metadata.annotations").key(key);
        let text = annotation.get(&value).and_then(Value::as_str);
        let address = text.and_then(|text| text.parse::<IpAddr>().ok());
        if let Some(address) = address.filter(|&address| ranges.must_move(address)) {
            let mut old_ranges = ranges.old.iter();
            let same_offset =
                old_ranges.find_map(|&old| cidr::move_address(address, old, ranges.new).ok());
            let new = same_offset.unwrap_or(ranges.new.network());
            annotation.set(&mut value, Some(new.to_string().into()));
        }
    }
    snapshot.put(&id, &value);
    Ok(())
}

pub(in crate::action) fn move_node_annotations(
    snapshot: &mut Snapshot,
    keys: &[String],
    ranges: &RangeMove,
    only_node: Option<&str>,
) -> Result<()> {
    if let Some(node) = only_node {
        return move_annotations_of(node, snapshot, keys, ranges);
    }
    let before = snapshot.clone();
    let annotated = annotated_addresses(&before, keys)?;
    let mut allocator = Allocator::new(&before, ranges, ON_ANY_NODE)?;
    allocator
        .taken
        .extend(annotated.iter().map(|entry| entry.address));
    for AnnotatedAddress { node, key, address } in annotated {
        if ranges.must_move(address) {
            let mut value: Value = snapshot.get(&node.id).unwrap_or(node).read()?;
            let annotation = FieldPath::of("metadata.annotations").key(key);
            if ranges.drops_family() {
                annotation.remove(&mut value);
            } else {
                let new = allocator.replacement_for(address)?;
                annotation.set(&mut value, Some(new.to_string().into()));
            }
            snapshot.put(&node.id, &value);
        }
    }
    Ok(())
}
