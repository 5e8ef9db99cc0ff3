//! Reads and writes the inputs of `kubeadm join`: its command line, bootstrap tokens, the CA hash
//! and a JoinConfiguration.
//!
//! `Debug`, `Display` and errors never show the secret half of a token, or a certificate key. Only
//! the methods whose names start with `expose` return them.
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
//! // No flag sets a taint, so a node that must register with one needs a configuration.
//! let mut configuration = Configuration::try_from(&command)?;
//! configuration.taints = Some(vec!["dedicated=dns:NoSchedule".parse()?]);
//! assert!(configuration.expose_yaml(34)?.starts_with("apiVersion: kubeadm.k8s.io/v1beta4"));
//! # Ok::<(), kuberefit::Error>(())
//! ```
//!
//! # Limits
//!
//! No shell is run, so a command that contains a variable, a pipe or a second command is refused.
//! A certificate is hashed but not verified, so the hash is only as trustworthy as the source of
//! the certificate.

mod ca;
mod command;
mod configuration;
mod endpoint;
mod flags;
mod token;
mod validate;
mod words;

pub(crate) use ca::ClusterInfo;
pub use ca::{ca_hash, ca_hashes};
pub use command::Command;
pub use configuration::{Configuration, ControlPlane};
pub(crate) use endpoint::{DEFAULT_API_PORT, Endpoint, url_host};
pub use token::{CertificateKey, Token};
