//! Checks that a host has an address. A rollback does this before it returns a node to its old
//! address, which the operator may have removed since.

use serde::{Deserialize, Serialize};

use crate::action::wait::ConditionKind;
use crate::action::{Context, Decision, Description, Executor, Query, Right, Settings, Subject};
use crate::error::Result;
use crate::snapshot::ADDRESSES;
use crate::snapshot::Snapshot;
use std::net::IpAddr;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct HostHasAddress {
    pub node: String,
    pub address: IpAddr,
}

impl ConditionKind for HostHasAddress {
    fn subject(&self) -> Subject<'_> {
        Subject::Host(&self.node)
    }

    fn rights(&self) -> Vec<Right> {
        Vec::new()
    }

    fn describe(&self) -> Description {
        Description::new(format!(
            "Check that the host still has the address {}",
            self.address
        ))
    }

    fn executor(&self) -> Box<dyn Executor + '_> {
        Box::new(self)
    }
}

impl Executor for &HostHasAddress {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        vec![Query::output(&self.node, ADDRESSES, &["ip", "-j", "addr"])]
    }

    fn decide(&mut self, observed: &Snapshot, _: &Context<'_>) -> Result<Decision> {
        let HostHasAddress { node, address } = self;
        let entries = observed.host_addresses(node)?;
        if entries.iter().any(|entry| entry.address.addr() == *address) {
            return Ok(Decision::Done);
        }
        Ok(Decision::Wait(format!(
            "{node} does not have the address {address}; give it back to the host"
        )))
    }
}
