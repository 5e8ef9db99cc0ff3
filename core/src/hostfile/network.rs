//! A node's addresses and routes, from `ip -j addr` and `ip -j route`.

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
}

pub(crate) struct Route {
    pub destination: IpNet,
    pub device: String,
    pub gateway: Option<IpAddr>,
    /// Who added it: a name such as `bird`, or a number.
    pub protocol: String,
    pub is_blackhole: bool,
}

fn read<T: DeserializeOwned>(bytes: &[u8], command: &str) -> Result<Vec<T>> {
    let advice = format!("collect the file again with `{command}`");
    let text = text::decode(bytes)?;
    serde_json::from_str(&text)
        .map_err(|error| Error::json_file("json-syntax", &text, &error, &advice))
}

pub(crate) fn addresses(bytes: &[u8]) -> Result<Vec<Address>> {
    #[derive(Deserialize)]
    struct Link {
        #[serde(default)]
        ifname: String,
        addr_info: Vec<Info>,
    }
    // A filtered listing has an empty entry for each address that it leaves out.
    #[derive(Deserialize)]
    struct Info {
        local: Option<IpAddr>,
        prefixlen: Option<u8>,
    }
    let links = read::<Link>(bytes, "ip -j addr")?;
    let each = links
        .iter()
        .flat_map(|link| link.addr_info.iter().map(move |info| (link, info)));
    Ok(each
        .filter_map(|(link, info)| {
            let local = info.local?;
            let address = info
                .prefixlen
                .and_then(|length| IpNet::new(local, length).ok())
                .unwrap_or(local.into());
            Some(Address {
                device: link.ifname.clone(),
                address,
            })
        })
        .collect())
}

/// Every route but the default ones, which overlap any range and yield to all.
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
    let entries = read::<Entry>(bytes, "ip -j route")?.into_iter();
    Ok(entries
        .filter_map(|entry| {
            // A VPN takes over the default route as its two halves.
            let destination = entry.dst.0.filter(|range| range.prefix_len() > 1)?;
            let is_blackhole = entry.r#type == "blackhole";
            Some(Route {
                destination,
                device: entry.dev,
                gateway: entry.gateway,
                protocol: entry.protocol,
                is_blackhole,
            })
        })
        .collect())
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Destination(Option<IpNet>);

impl TryFrom<String> for Destination {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text == "default" {
            return Ok(Self(None));
        }
        let range = text
            .parse::<IpNet>()
            .or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        range
            .map(|range| Self(Some(range)))
            .map_err(|_| format!("\"{text}\" is not a route's destination"))
    }
}

pub(crate) fn has_default_route(bytes: &[u8]) -> Result<bool> {
    #[derive(Deserialize)]
    struct Entry {
        dst: Destination,
    }
    Ok(read::<Entry>(bytes, "ip -j route")?
        .iter()
        .any(|entry| entry.dst.0.is_none()))
}
