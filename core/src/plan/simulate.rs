//! What a step would make of a snapshot.

use std::collections::HashSet;
use std::net::IpAddr;

use ipnet::{IpAddrRange, IpNet};
use serde_json::Value;

use super::action::{described, predicted_uid};
use super::{Action, Condition, Effect, Move, State, Step, guard, readdress, task};
use crate::error::{Error, Result};
use crate::hostfile::firewall::{Backend, Dump};
use crate::snapshot::views::{NODE, POD, Pod};
use crate::snapshot::{Object, Snapshot, node_file};
use crate::{cidr, text};

impl Step {
    /// Changes a snapshot as the step would change the cluster, unless it is already done.
    ///
    /// # Errors
    ///
    /// Its guard meets a conflict, or cannot be read.
    pub(crate) fn simulate(&self, snapshot: &mut Snapshot) -> Result<()> {
        match self.state(snapshot)? {
            State::ToDo => self.enact(snapshot),
            State::Done => Ok(()),
            State::Conflict { expected, found } => {
                let message = format!(
                    "step {} expects {expected}, but finds {found}; plan again from this snapshot",
                    self.id
                );
                Err(Error::new("conflict", message))
            }
        }
    }

    /// Takes the step without consulting its guard.
    pub(crate) fn enact(&self, snapshot: &mut Snapshot) -> Result<()> {
        snapshot.mark_predicted(None);
        match &self.action {
            Action::EditFile { node, path, .. }
            | Action::EditManifest { node, path, .. }
            | Action::EditFields { node, path, .. }
            | Action::EditHosts { node, path, .. } => {
                if let Some(edited) = self.action.edited_file(snapshot)? {
                    snapshot.set_file(node_file(node, path), edited);
                }
            }
            Action::WriteFile {
                node, path, after, ..
            } => snapshot.write_node_file(node, path, after.clone()),
            Action::SetForwardRules {
                node,
                backend,
                range,
                comment,
                after,
                ..
            } => {
                edit_dump(snapshot, node, *backend, |dump| {
                    dump.with_accepts(*range, comment, after)
                })?;
            }
            Action::Create { manifest } => {
                let mut object = manifest.clone();
                object["metadata"]["uid"] = predicted_uid(&self.id).into();
                snapshot.put(&described(manifest), &object);
            }
            Action::SetField { target, .. }
            | Action::SetEntry { target, .. }
            | Action::SetFields { target, .. }
            | Action::Annotate { target, .. } => {
                if let Some(object) = snapshot.get(&target.object) {
                    snapshot.put(&target.object, &self.action.edited_object(object)?);
                }
            }
            // A static pod's object is a new one, and its manifest shows the change.
            Action::Wait {
                condition: Condition::Changed { object: id, .. },
                ..
            } if !id.is(POD) => {
                if let Some(object) = snapshot.get(id) {
                    let mut changed = self.action.edited_object(object)?;
                    let generation = changed["metadata"]["generation"].clone();
                    changed
                        .pointer_mut("/status/observedGeneration")
                        .into_iter()
                        .for_each(|seen| *seen = generation.clone());
                    snapshot.put(id, &changed);
                }
            }
            Action::Readdress {
                object: id,
                after,
                bridge,
                ..
            } => {
                // What is made again has other field managers.
                if let Some(mut value) = snapshot.get(id).map(Object::view::<Value>).transpose()? {
                    value["metadata"]
                        .as_object_mut()
                        .map(|all| all.shift_remove("managedFields"));
                    readdress::set(&mut value, after, *bridge);
                    snapshot.put(id, &value);
                }
            }
            Action::Unbridge {} => {
                for object in guard::bridged(&snapshot.clone())? {
                    let mut value = object.read()?;
                    readdress::unbridge(&mut value);
                    snapshot.put(&object.id, &value);
                }
            }
            Action::RenewPods { .. } => {
                snapshot.mark_predicted(Some("Controllers replace their pods."))
            }
            Action::Vacate { node } => {
                task::remove_pods(snapshot, node, |pod| {
                    pod.is_drained() && !pod.addresses().is_empty()
                })?;
                snapshot.mark_predicted(Some("Controllers replace the pods that are evicted."));
            }
            Action::Upkeep { node, chore } => chore.enact(node, snapshot)?,
            Action::Host { node, task } => task.enact(node, snapshot)?,
            Action::Drain { node, .. } => {
                task::remove_pods(snapshot, node, Pod::is_drained)?;
                snapshot.mark_predicted(Some("Controllers replace the pods that are evicted."));
            }
            Action::Delete { target } | Action::DeleteVolume { target } => {
                snapshot.remove(&target.object)
            }
            Action::DeleteInRange {
                api_version,
                kind,
                field,
                ranges,
            } => {
                let before = snapshot.clone();
                guard::in_range(&before, (api_version, kind), field, ranges)?
                    .iter()
                    .for_each(|each| snapshot.remove(&each.id));
            }
            Action::RecreatePods { ranges } => recreate_pods(snapshot, ranges, None)?,
            Action::Rewire { node, moves } => moves
                .iter()
                .try_for_each(|own| recreate_pods(snapshot, own, Some(node)))?,
            Action::Restart { .. } | Action::RestartPods { .. } | Action::Wait { .. } => {}
        }
        self.effects
            .iter()
            .try_for_each(|effect| effect.enact(snapshot))
    }
}

impl Effect {
    fn enact(&self, snapshot: &mut Snapshot) -> Result<()> {
        match self {
            Self::RewriteRules {
                node,
                chains,
                from,
                to,
            } => {
                for backend in Backend::BOTH {
                    edit_dump(snapshot, node, backend, |dump| {
                        dump.rewritten(chains, *from, *to)
                    })?;
                }
            }
            Self::MoveNodeAddresses {
                annotations,
                ranges,
            } => move_node_addresses(snapshot, annotations, ranges)?,
            Self::MoveBalancer { dns_name, subnets } => {
                super::course::move_balancer(snapshot, dns_name, subnets)
            }
            Self::NotShown { what } => snapshot.mark_predicted(Some(what)),
        }
        Ok(())
    }
}

pub(super) fn edit_dump(
    snapshot: &mut Snapshot,
    node: &str,
    backend: Backend,
    edit: impl FnOnce(&Dump<'_>) -> String,
) -> Result<()> {
    if let Some((path, dump)) = snapshot.firewall(node, backend)? {
        let edited = edit(&Dump::parse(&dump).map_err(|error| error.in_file(&path))?);
        if edited != dump {
            snapshot.set_file(path, edited);
        }
    }
    Ok(())
}

/// Stands in for the CNI. The addresses that a real one gives out cannot be predicted.
struct Allocator<'m> {
    ranges: &'m Move,
    /// The part of the new range that it gives out.
    block: IpNet,
    taken: HashSet<IpAddr>,
    unused: IpAddrRange,
}

impl<'m> Allocator<'m> {
    /// For the pods of one node or of all. A Node that has a block of the new range shares it with no other.
    fn new(snapshot: &Snapshot, ranges: &'m Move, node: Option<&str>) -> Result<Self> {
        let object = node.and_then(|node| snapshot.get(&NODE.named("", node)));
        let blocks =
            readdress::addresses(&object.map(Object::read).transpose()?.unwrap_or_default());
        let own = blocks
            .iter()
            .filter_map(|text| text.parse::<IpNet>().ok())
            .find(|own| ranges.new.contains(own));
        let mut taken = HashSet::new();
        for pod in guard::pods(snapshot, own.and(node)) {
            taken.extend(pod.view::<Pod>()?.addresses());
        }
        let block = own.unwrap_or(ranges.new);
        Ok(Self {
            ranges,
            block,
            taken,
            unused: block.hosts(),
        })
    }

    fn replace(&mut self, old: IpAddr) -> Result<IpAddr> {
        let (new, block) = (self.ranges.new, self.block);
        let same_offset = self
            .ranges
            .old
            .iter()
            .filter_map(|&range| cidr::move_address(old, range, new).ok());
        let free = same_offset
            .chain(&mut self.unused)
            .find(|&address| block.contains(&address) && self.taken.insert(address));
        free.ok_or_else(|| {
            Error::new(
                "conflict",
                format!("{block} has no address left; plan again from this snapshot"),
            )
        })
    }
}

/// Pods keep their names and UIDs, which a simulation could only invent.
fn recreate_pods(snapshot: &mut Snapshot, ranges: &Move, node: Option<&str>) -> Result<()> {
    let mut allocator = Allocator::new(snapshot, ranges, node)?;
    let leaving = guard::pods_to_leave(snapshot, ranges, node)?
        .into_iter()
        .filter(|(_, replaced)| *replaced);
    for object in Vec::from_iter(leaving.map(|(object, _)| object.clone())) {
        let mut pod: Value = object.read()?;
        for old in object
            .view::<Pod>()?
            .addresses()
            .into_iter()
            .filter(|&address| ranges.leaves(address))
        {
            let new = allocator.replace(old)?;
            // The CNI repeats the address in annotations of its own.
            for part in ["/status", "/metadata/annotations"] {
                pod.pointer_mut(part)
                    .into_iter()
                    .for_each(|value| replace_address(value, old, new));
            }
        }
        snapshot.put(&object.id, &pod);
    }
    Ok(())
}

fn replace_address(value: &mut Value, old: IpAddr, new: IpAddr) {
    match value {
        Value::String(text) => {
            let hits = cidr::scan(text).filter(|mention| mention.range == old.into());
            let spelt = |is_range| {
                if is_range {
                    IpNet::from(new).to_string()
                } else {
                    new.to_string()
                }
            };
            *text = text::splice(
                text,
                hits.map(|mention| (mention.span, spelt(mention.is_range))),
            );
        }
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| replace_address(item, old, new)),
        Value::Object(map) => map
            .values_mut()
            .for_each(|item| replace_address(item, old, new)),
        _ => {}
    }
}

fn move_node_addresses(snapshot: &mut Snapshot, keys: &[String], ranges: &Move) -> Result<()> {
    let before = snapshot.clone();
    let addresses = guard::node_addresses(&before, keys)?;
    let mut allocator = Allocator::new(&before, ranges, None)?;
    allocator
        .taken
        .extend(addresses.iter().map(|(.., address)| address));
    for (node, key, old) in addresses
        .into_iter()
        .filter(|(.., address)| ranges.leaves(*address))
    {
        let mut value: Value = snapshot.get(&node.id).unwrap_or(node).read()?;
        value["metadata"]["annotations"][key] = allocator.replace(old)?.to_string().into();
        snapshot.put(&node.id, &value);
    }
    Ok(())
}
