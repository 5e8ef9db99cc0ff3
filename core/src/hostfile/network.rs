//! Parses a node's addresses and routes from the output of `ip -j addr` and `ip -j route`.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::text;

/// An address with the prefix length of its network.
pub(crate) struct Address {
    pub device: String,
    pub address: IpNet,
    /// False for an IPv6 address that is temporary, is expiring, or belongs to another host too.
    pub is_lasting: bool,
}

pub(crate) struct Route {
    pub destination: IpNet,
    pub device: String,
    pub gateway: Option<IpAddr>,
    /// What added the route: a name such as `bird`, or a number.
    pub protocol: String,
    pub is_blackhole: bool,
}

/// An entry of `ip -j addr`.
#[derive(Deserialize)]
struct Link {
    #[serde(default)]
    ifname: String,
    addr_info: Vec<Info>,
}

/// One address of a link. A filtered listing has an empty one for each address that it leaves out.
#[derive(Deserialize)]
struct Info {
    local: Option<IpAddr>,
    prefixlen: Option<u8>,
    #[serde(default)]
    temporary: bool,
    #[serde(default)]
    deprecated: bool,
    #[serde(default)]
    dadfailed: bool,
}

fn parse_listing<T: DeserializeOwned>(bytes: &[u8], command: &str) -> Result<Vec<T>> {
    let text = text::decode(bytes)?;
    serde_json::from_str(&text).map_err(|error| {
        let advice = format!("collect the file again with `{command}`");
        Error::json_at_position("json-syntax", &text, &error, &advice)
    })
}

pub(crate) fn addresses(bytes: &[u8]) -> Result<Vec<Address>> {
    let mut addresses = Vec::new();
    for link in parse_listing::<Link>(bytes, "ip -j addr")? {
        for info in link.addr_info {
            let Some(local) = info.local else {
                continue;
            };
            let with_prefix = info
                .prefixlen
                .and_then(|length| IpNet::new(local, length).ok());
            addresses.push(Address {
                device: link.ifname.clone(),
                address: with_prefix.unwrap_or(local.into()),
                is_lasting: !(info.temporary || info.deprecated || info.dadfailed),
            });
        }
    }
    Ok(addresses)
}

/// Every route but the default ones, which overlap every range and yield to any other route.
pub(crate) fn routes(bytes: &[u8]) -> Result<Vec<Route>> {
    #[derive(Deserialize)]
    struct Entry {
        dst: Destination,
        #[serde(default)]
        dev: String,
        gateway: Option<IpAddr>,
        #[serde(default)]
        protocol: String,
        #[serde(default)]
        r#type: String,
    }
    let mut routes = Vec::new();
    for entry in parse_listing::<Entry>(bytes, "ip -j route")? {
        // A VPN can take over the default route with `0.0.0.0/1` and `128.0.0.0/1`, so those count
        // as default routes too.
        if let Destination::Range(destination) = entry.dst
            && destination.prefix_len() > 1
        {
            routes.push(Route {
                destination,
                device: entry.dev,
                gateway: entry.gateway,
                protocol: entry.protocol,
                is_blackhole: entry.r#type == "blackhole",
            });
        }
    }
    Ok(routes)
}

pub(crate) fn has_default_route(bytes: &[u8]) -> Result<bool> {
    Ok(default_route_device(bytes)?.is_some())
}

/// The interface of the default route. `ip` lists the route with the lowest metric first.
pub(crate) fn default_route_device(bytes: &[u8]) -> Result<Option<String>> {
    #[derive(Deserialize)]
    struct Entry {
        dst: Destination,
        #[serde(default)]
        dev: String,
    }
    let mut entries = parse_listing::<Entry>(bytes, "ip -j route")?.into_iter();
    let default_route = entries.find(|entry| matches!(entry.dst, Destination::Default));
    Ok(default_route.map(|entry| entry.dev))
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
enum Destination {
    Default,
    Range(IpNet),
}

impl TryFrom<String> for Destination {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text == "default" {
            return Ok(Self::Default);
        }
        if let Ok(range) = text.parse::<IpNet>() {
            return Ok(Self::Range(range));
        }
        match text.parse::<IpAddr>() {
            Ok(address) => Ok(Self::Range(address.into())),
            Err(_) => Err(format!("\"{text}\" is not a route's destination")),
        }
    }
}
