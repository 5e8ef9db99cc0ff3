//! Checks that the host which the targets give for a Node is really that Node's machine, so that a
//! mistake in the targets cannot make a run change the wrong one.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::action::Read;
use crate::error::{Error, Result};
use crate::hostfile::network;
use crate::intent::Intent;
use crate::snapshot::views::{NODE, Node};
use crate::snapshot::{ADDRESSES, MACHINE_ID, Snapshot, node_file, node_output};

const USER_ID_OUTPUT: &str = "user-id";

/// What identifies a node's machine. Cloned machines share a machine id, so the address counts too.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Machine {
    machine_id: String,
    pub(super) address: Option<IpAddr>,
    /// The address to which the node is moving. The host may have either, or both.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    new_address: Option<IpAddr>,
}

fn trimmed_text(snapshot: &Snapshot, path: &str) -> Option<String> {
    Some(
        String::from_utf8_lossy(snapshot.file(path)?)
            .trim()
            .to_owned(),
    )
}

impl Machine {
    /// The machine of each Node in a snapshot, and of each host in it that has no Node yet.
    pub fn all(snapshot: &Snapshot, intent: Option<&Intent>) -> Result<BTreeMap<String, Self>> {
        let join = match intent {
            Some(Intent::JoinNode(join)) => Some(join),
            _ => None,
        };
        let join_of = |host: &str| join.filter(|join| join.name == host);
        let mut machines = BTreeMap::new();
        for object in snapshot.all(NODE) {
            let node: Node = object.view()?;
            // A reinstalled host has a new machine id, and may have a new address too.
            if join_of(&object.id.name).is_some() && node.can_be_rejoined() {
                continue;
            }
            let machine = Self {
                address: node.ips().first().copied(),
                machine_id: node.status.node_info.machine_id,
                new_address: None,
            };
            machines.insert(object.id.name.clone(), machine);
        }
        for host in snapshot.node_folders() {
            if machines.contains_key(host) {
                continue;
            }
            let Some(machine_id) = trimmed_text(snapshot, &node_file(host, MACHINE_ID)) else {
                continue;
            };
            let ip_output = snapshot.file(&node_output(host, ADDRESSES));
            let entries = network::addresses(ip_output.unwrap_or(b"[]"))?;
            let mut addresses = entries.iter().map(|entry| entry.address.addr());
            let first = addresses.find(|address| address.is_ipv4() && !address.is_loopback());
            let machine = Self {
                machine_id,
                address: join_of(host).and_then(|join| join.address).or(first),
                new_address: None,
            };
            machines.insert(host.to_owned(), machine);
        }
        if let Some(Intent::ChangeNodeAddress(change)) = intent {
            let machine = machines
                .entry(change.node.clone())
                .or_insert_with(Self::unknown);
            machine.new_address = Some(change.address);
        }
        Ok(machines)
    }

    /// The machine at each address that may lead to it, in the order in which to try them. A new
    /// address comes first, because the old one may go at any time.
    pub fn at_each_address(&self) -> Vec<Self> {
        let at = |address| Self {
            machine_id: self.machine_id.clone(),
            address,
            new_address: None,
        };
        let mut addresses = Vec::from_iter(self.new_address.into_iter().chain(self.address));
        addresses.dedup();
        if addresses.is_empty() {
            return vec![at(None)];
        }
        addresses.into_iter().map(Some).map(at).collect()
    }

    /// The Node's first address, if it has one.
    pub fn address(&self) -> Option<IpAddr> {
        self.address
    }

    /// A host that has no Node yet. It cannot be verified, so it may only be read.
    pub fn unknown() -> Self {
        Self {
            machine_id: String::new(),
            address: None,
            new_address: None,
        }
    }

    /// What must be read on a host for [`verify`](Self::verify).
    pub fn reads() -> Vec<Read> {
        vec![
            Read::File(MACHINE_ID.into()),
            Read::output(ADDRESSES, &["ip", "-j", "addr"]),
            Read::output(USER_ID_OUTPUT, &["id", "-u"]),
        ]
    }

    /// Refuses a host that is not this machine, or on which commands do not run as root.
    pub fn verify(&self, node: &str, observed: &Snapshot) -> Result<()> {
        if let Some(difference) = self.difference_from_host(node, observed)? {
            let message = format!(
                "the host that the targets give for {node} is not that Node's machine: {difference}"
            );
            return Err(Error::new("wrong-host", message));
        }
        if trimmed_text(observed, &node_output(node, USER_ID_OUTPUT)).as_deref() != Some("0") {
            let message = format!(
                "commands on {node} do not run as root; add `sudo: true` to its entry in the \
                 targets"
            );
            return Err(Error::new("not-root", message));
        }
        Ok(())
    }

    /// Why the observed host cannot be accepted as this machine, or `None` if it matches.
    fn difference_from_host(&self, node: &str, observed: &Snapshot) -> Result<Option<String>> {
        let ip_output = observed.file(&node_output(node, ADDRESSES));
        let entries = network::addresses(ip_output.unwrap_or_default())?;
        if let Some(address) = self.address
            && !entries.iter().any(|entry| entry.address.addr() == address)
        {
            return Ok(Some(format!(
                "it does not have the Node's address, {address}"
            )));
        }
        let host_id = trimmed_text(observed, &node_file(node, MACHINE_ID)).unwrap_or_default();
        let can_compare_ids = !host_id.is_empty() && !self.machine_id.is_empty();
        if can_compare_ids && !host_id.eq_ignore_ascii_case(&self.machine_id) {
            return Ok(Some(format!(
                "its {MACHINE_ID} is not the Node's machineID"
            )));
        }
        if !can_compare_ids && self.address.is_none() {
            return Ok(Some(
                "the Node has neither an address nor a machineID by which to recognise it".into(),
            ));
        }
        Ok(None)
    }
}
