//! Tells whether a host is the machine of its Node.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::request::Read;
use crate::error::{Error, Result};
use crate::hostfile::network;
use crate::snapshot::views::{NODE, Node};
use crate::snapshot::{ADDRESSES, MACHINE_ID, Snapshot, node_file, node_output};

const USER: &str = "user-id";

/// What a Node says of its machine. Cloned machines share an id, so the address counts too.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Machine {
    machine_id: String,
    pub(super) address: Option<IpAddr>,
}

impl Machine {
    /// The machine of each Node in a snapshot, and of each other host that it shows.
    pub fn all(snapshot: &Snapshot) -> Result<BTreeMap<String, Self>> {
        let mut machines = BTreeMap::new();
        for object in snapshot.all(NODE) {
            let mut status = object.view::<Node>()?.status;
            status
                .addresses
                .sort_by_key(|address| address.r#type != "InternalIP");
            let address = status
                .addresses
                .iter()
                .find_map(|address| address.address.parse().ok());
            machines.insert(
                object.id.name.clone(),
                Self {
                    machine_id: status.node_info.machine_id,
                    address,
                },
            );
        }
        for node in snapshot.node_folders() {
            if let Some(id) = snapshot
                .file(&node_file(node, MACHINE_ID))
                .filter(|_| !machines.contains_key(node))
            {
                let held = network::addresses(
                    snapshot
                        .file(&node_output(node, ADDRESSES))
                        .unwrap_or(b"[]"),
                )?;
                let address = held
                    .iter()
                    .map(|own| own.address.addr())
                    .find(|own| own.is_ipv4() && !own.is_loopback());
                machines.insert(
                    node.to_owned(),
                    Self {
                        machine_id: String::from_utf8_lossy(id).trim().into(),
                        address,
                    },
                );
            }
        }
        Ok(machines)
    }

    /// A host that is yet to have a Node. It cannot be verified, so it may only be read.
    pub fn unknown() -> Self {
        Self {
            machine_id: String::new(),
            address: None,
        }
    }

    /// What [`verify`](Self::verify) must be shown of a host.
    pub fn reads() -> Vec<Read> {
        let outputs = [
            Read::output(ADDRESSES, &["ip", "-j", "addr"]),
            Read::output(USER, &["id", "-u"]),
        ];
        [Read::File(MACHINE_ID.into())]
            .into_iter()
            .chain(outputs)
            .collect()
    }

    /// Refuses a host that is not this machine, or on which commands do not run as root.
    pub fn verify(&self, node: &str, seen: &Snapshot) -> Result<()> {
        let line = |path: String| {
            seen.file(&path)
                .map(|bytes| String::from_utf8_lossy(bytes).trim().to_owned())
        };
        let held =
            network::addresses(seen.file(&node_output(node, ADDRESSES)).unwrap_or_default())?;
        let id = line(node_file(node, MACHINE_ID))
            .filter(|id| !id.is_empty() && !self.machine_id.is_empty());
        let difference = match (id, self.address) {
            (_, Some(address)) if !held.iter().any(|own| own.address.addr() == address) => {
                Some(format!("it does not have the Node's address, {address}"))
            }
            (Some(id), _) if !id.eq_ignore_ascii_case(&self.machine_id) => {
                Some(format!("its {MACHINE_ID} is not the Node's machineID"))
            }
            (None, None) => {
                Some("the Node has neither an address nor a machine id to know it by".to_owned())
            }
            _ => None,
        };
        if let Some(difference) = difference {
            let message = format!(
                "the host that the targets give for {node} is not that Node's machine: {difference}"
            );
            return Err(Error::new("wrong-host", message));
        }
        if line(node_output(node, USER)).as_deref() != Some("0") {
            let message = format!(
                "commands on {node} do not run as root; add `sudo: true` to its entry in the targets"
            );
            return Err(Error::new("not-root", message));
        }
        Ok(())
    }
}
