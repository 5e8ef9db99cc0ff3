//! What `kubeadm join` takes: its command line, bootstrap tokens, the CA hash and a JoinConfiguration.
//!
//! `Debug`, `Display` and errors never show a token's secret half or a certificate key. Only the methods whose names
//! start with `expose` give them.
//!
//! # Example
//!
//! ```
//! use kuberefit::join::{Command, Configuration};
//!
//! let hash = format!("sha256:{}", "5b".repeat(32));
//! let pasted = format!(
//!     "$ sudo kubeadm join 192.0.2.10:6443 --token=abcdef.0123456789abcdef \\
//!         --discovery-token-ca-cert-hash {hash}"
//! );
//! let command: Command = pasted.parse()?;
//! assert!(command.to_string().contains("--token abcdef.****************"));
//!
//! // No flag sets a taint, so a node that must be born with one needs a configuration.
//! let mut configuration = Configuration::try_from(&command)?;
//! configuration.taints = Some(vec!["dedicated=dns:NoSchedule".parse()?]);
//! assert!(configuration.expose_yaml(34)?.starts_with("apiVersion: kubeadm.k8s.io/v1beta4"));
//! # Ok::<(), kuberefit::Error>(())
//! ```
//!
//! # Limits
//!
//! No shell runs, so a command that holds a variable, a pipe or a second command is refused. A certificate is
//! hashed, not verified: the hash is as trustworthy as the way the certificate came.

mod ca;
mod command;
mod configuration;
mod flags;
mod token;
mod words;

use std::net::Ipv6Addr;

pub(crate) use ca::ClusterInfo;
pub use ca::{ca_hash, ca_hashes};
pub use command::Command;
pub use configuration::{Configuration, ControlPlane};
pub use token::{CertificateKey, Token};

use crate::labels;

const MAX_BYTES: usize = 1 << 20;

// These never quote what they refuse: it may be a token in the wrong place.

fn endpoint_flaw(endpoint: &str) -> Option<&'static str> {
    let is_host = |host: &str| match host
        .strip_prefix('[')
        .and_then(|host| host.strip_suffix(']'))
    {
        Some(address) => address.parse::<Ipv6Addr>().is_ok(),
        None => labels::is_domain(&host.to_ascii_lowercase()),
    };
    let is_sound = endpoint
        .rsplit_once(':')
        .is_some_and(|(host, number)| is_host(host) && port(number).is_some());
    (!is_sound).then_some(
        "the endpoint must be a host and a port, such as 192.0.2.10:6443 or [2001:db8::a]:6443",
    )
}

fn hash_flaw(hash: &str) -> Option<&'static str> {
    let is_sound = hash
        .to_ascii_lowercase()
        .strip_prefix("sha256:")
        .is_some_and(is_32_bytes);
    (!is_sound).then_some(
        "a CA hash must be sha256: and 64 hexadecimal digits; check that it was copied whole",
    )
}

fn port(text: &str) -> Option<u16> {
    text.parse()
        .ok()
        .filter(|&port| port > 0 && !text.starts_with('+'))
}

fn is_32_bytes(hex: &str) -> bool {
    hex.len() == 64 && hex.bytes().all(|digit| digit.is_ascii_hexdigit())
}
