//! The host and port at which a client reaches the API.

use std::fmt;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::validate::{is_endpoint, parse_port};

/// The port that kubeadm assumes if a `controlPlaneEndpoint` has none.
pub(crate) const DEFAULT_API_PORT: u16 = 6443;
const HTTPS_PORT: u16 = 443;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Endpoint {
    /// A DNS name in lower case, or an IP address without brackets.
    pub host: String,
    pub port: u16,
}

impl Endpoint {
    pub(crate) fn at(address: IpAddr, port: u16) -> Self {
        Self {
            host: address.to_string(),
            port,
        }
    }

    /// Reads `host`, `host:port`, or a server's URL from a kubeconfig.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let text = text.trim().to_ascii_lowercase();
        let (authority, default_port) = match text.strip_prefix("https://") {
            Some(rest) => (rest.trim_end_matches('/'), HTTPS_PORT),
            None => (text.as_str(), DEFAULT_API_PORT),
        };
        if let Ok(address) = authority.parse() {
            return Some(Self::at(address, default_port));
        }
        let with_port = if is_endpoint(authority) {
            authority.to_owned()
        } else {
            format!("{authority}:{default_port}")
        };
        if !is_endpoint(&with_port) {
            return None;
        }
        let (host, port) = with_port.rsplit_once(':')?;
        let port = parse_port(port)?;
        Some(match host.trim_matches(['[', ']']).parse() {
            Ok(address) => Self::at(address, port),
            Err(_) => Self {
                host: host.to_owned(),
                port,
            },
        })
    }

    /// The host's IP address. It is `None` for a DNS name.
    pub(crate) fn address(&self) -> Option<IpAddr> {
        self.host.parse().ok()
    }

    pub(crate) fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.address().is_some_and(|address| address.is_loopback())
    }

    pub(crate) fn url(&self) -> String {
        format!("https://{self}")
    }
}

/// A name or an address as it is written before a port. An IPv6 address gets brackets.
pub(crate) fn url_host(host: &str) -> String {
    if host.contains(':') {
        format!("[{host}]")
    } else {
        host.to_owned()
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", url_host(&self.host), self.port)
    }
}

impl From<Endpoint> for String {
    fn from(endpoint: Endpoint) -> Self {
        endpoint.to_string()
    }
}

impl TryFrom<String> for Endpoint {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(&text).ok_or("an endpoint is a host and a port")
    }
}
