//! A node's addresses and routes, as `ip -j` printed them.

use super::{ADDRESSES, ROUTES, Snapshot, node_output};
use crate::error::Result;
use crate::hostfile::network::{self, Address, Route};

impl Snapshot {
    /// The list is empty if the snapshot lacks that output.
    pub(crate) fn host_addresses(&self, node: &str) -> Result<Vec<Address>> {
        self.parse_output(&node_output(node, ADDRESSES), network::addresses)
    }

    /// The list is empty if the snapshot lacks that output.
    pub(crate) fn host_routes(&self, node: &str) -> Result<Vec<Route>> {
        self.parse_output(&node_output(node, ROUTES), network::routes)
    }

    fn parse_output<T>(&self, path: &str, parse: fn(&[u8]) -> Result<Vec<T>>) -> Result<Vec<T>> {
        match self.file(path) {
            Some(bytes) => parse(bytes).map_err(|error| error.in_file(path)),
            None => Ok(Vec::new()),
        }
    }
}
