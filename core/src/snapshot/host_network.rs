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

    /// It is `None` if the snapshot lacks the routes, or if there is no default route.
    pub(crate) fn default_route_device(&self, node: &str) -> Result<Option<String>> {
        self.parse_output(&node_output(node, ROUTES), network::default_route_device)
    }

    pub(super) fn parse_output<T: Default>(
        &self,
        path: &str,
        parse: fn(&[u8]) -> Result<T>,
    ) -> Result<T> {
        match self.file(path) {
            Some(bytes) => parse(bytes).map_err(|error| error.in_file(path)),
            None => Ok(T::default()),
        }
    }
}
