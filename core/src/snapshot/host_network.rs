//! A node's addresses and routes, as `ip -j` printed them.

use std::net::IpAddr;

use super::{ADDRESSES, IPV6_ROUTES, ROUTES, Snapshot, node_output};
use crate::error::Result;
use crate::hostfile::network::{self, Address, Route};

impl Snapshot {
    /// The list is empty if the snapshot lacks that output.
    pub(crate) fn host_addresses(&self, node: &str) -> Result<Vec<Address>> {
        self.parse_output(&node_output(node, ADDRESSES), network::addresses)
    }

    /// The IPv6 addresses by which other hosts can reach the interface that has the address `beside`.
    pub(crate) fn host_ipv6_addresses(&self, node: &str, beside: IpAddr) -> Result<Vec<IpAddr>> {
        let entries = self.host_addresses(node)?;
        let Some(own) = entries.iter().find(|entry| entry.address.addr() == beside) else {
            return Ok(Vec::new());
        };
        let is_usable = |entry: &&Address| match entry.address.addr() {
            IpAddr::V6(address) => entry.is_lasting && !address.is_unicast_link_local(),
            IpAddr::V4(_) => false,
        };
        let on_device = entries.iter().filter(|entry| entry.device == own.device);
        let usable = on_device.filter(is_usable);
        Ok(usable.map(|entry| entry.address.addr()).collect())
    }

    /// The routes of each address family for which the snapshot has that output.
    pub(crate) fn host_routes(&self, node: &str) -> Result<Vec<Route>> {
        let mut routes = self.parse_output(&node_output(node, ROUTES), network::routes)?;
        routes.extend(self.parse_output(&node_output(node, IPV6_ROUTES), network::routes)?);
        Ok(routes)
    }

    pub(crate) fn has_default_ipv6_route(&self, node: &str) -> Result<bool> {
        self.parse_output(&node_output(node, IPV6_ROUTES), network::has_default_route)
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
