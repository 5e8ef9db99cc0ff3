//! What a step can do on a host for a change of range: reissue the API's certificate, and clear Flannel's leavings.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Move;
use super::simulate::edit_dump;
use crate::error::Result;
use crate::hostfile::firewall::Backend;
use crate::hostfile::{flannel, network};
use crate::snapshot::{ADDRESSES, ROUTES, Snapshot, node_output};
use crate::text::{self, listed};

pub(crate) const KUBEADM_CERTIFICATE: &str = "/etc/kubernetes/pki/apiserver.crt";
pub(crate) const MICROK8S_CERTIFICATE: &str = "/var/snap/microk8s/current/certs/server.crt";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(
    tag = "type",
    rename_all = "camelCase",
    rename_all_fields = "camelCase",
    deny_unknown_fields
)]
pub(crate) enum Chore {
    /// Make the API server's certificate name this address too, and check that it does.
    Certify { address: IpAddr, issuer: Issuer },
    /// Take that back.
    Uncertify { address: IpAddr, issuer: Issuer },
    /// Take the addresses that are being left from Flannel's interfaces, and delete any route to the node's own podCIDR
    /// through a gateway.
    Shed { ranges: Move },
    /// Delete Flannel's rules for the old range and, if so said, the routes to what only that range has.
    Prune {
        old: IpNet,
        new: IpNet,
        backends: Vec<Backend>,
        routes: bool,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", deny_unknown_fields)]
pub(crate) enum Issuer {
    /// With those fields of the ClusterConfiguration that bear on a certificate.
    Kubeadm { settings: Value, advertised: IpAddr },
    /// MicroK8s, once it has noticed that its template has changed.
    Watcher {},
    /// `microk8s refresh-certs`.
    Refresh {},
}

impl Issuer {
    pub(crate) fn path(&self) -> &'static str {
        if matches!(self, Self::Kubeadm { .. }) {
            KUBEADM_CERTIFICATE
        } else {
            MICROK8S_CERTIFICATE
        }
    }
}

/// How a simulated snapshot says what it cannot show of a certificate.
pub(crate) fn certified(node: &str, address: IpAddr) -> String {
    format!("The API server's certificate on {node} names {address}.")
}

impl Chore {
    /// A title, and lines of a diff.
    pub(super) fn describe(&self) -> (String, Vec<(char, String)>) {
        let diff = match self {
            Self::Certify {
                issuer:
                    Issuer::Kubeadm {
                        settings,
                        advertised,
                    },
                ..
            } => {
                vec![('@', format!("advertised at {advertised}, with {settings}"))]
            }
            _ => Vec::new(),
        };
        let title = match self {
            Self::Certify { address, issuer } => match issuer {
                Issuer::Kubeadm { .. } => {
                    format!(
                        "Have kubeadm reissue {}, with its names and {address}",
                        issuer.path()
                    )
                }
                Issuer::Watcher {} => {
                    format!(
                        "Wait until MicroK8s has reissued its certificate with {address}, and has restarted"
                    )
                }
                Issuer::Refresh {} => {
                    format!(
                        "Run `microk8s refresh-certs --cert server.crt`, and check for {address}"
                    )
                }
            },
            Self::Uncertify { address, issuer } => {
                format!("Bring back {} without {address}", issuer.path())
            }
            Self::Shed { ranges } => format!(
                "Take any address in {} from Flannel's tunnel, and delete any stray route to the node's own podCIDR",
                ranges.left()
            ),
            Self::Prune {
                old,
                backends,
                routes,
                ..
            } => {
                let places = backends
                    .iter()
                    .map(ToString::to_string)
                    .chain(routes.then(|| "the routes".into()));
                format!(
                    "Delete what Flannel has left of {old} in {}",
                    listed(places)
                )
            }
        };
        (title, diff)
    }

    pub(super) fn enact(&self, node: &str, snapshot: &mut Snapshot) -> Result<()> {
        match self {
            Self::Certify { address, .. } => {
                snapshot.mark_predicted(Some(&certified(node, *address)))
            }
            Self::Uncertify { address, .. } => snapshot.retract(&certified(node, *address)),
            // The address that Flannel gives the tunnel in its place cannot be shown, so the whole entry goes.
            Self::Shed { ranges } => {
                drop_entries(snapshot, node_output(node, ADDRESSES), |entry| {
                    let read =
                        network::addresses(format!("[{entry}]").as_bytes()).unwrap_or_default();
                    read.iter().any(|own| is_shed(own, ranges))
                })
            }
            Self::Prune {
                old,
                new,
                backends,
                routes,
            } => {
                for backend in backends {
                    edit_dump(snapshot, node, *backend, |dump| {
                        dump.without(&flannel::rules_of(dump, *old))
                    })?;
                }
                let is_stale = |entry: &Value| {
                    let read = network::routes(format!("[{entry}]").as_bytes()).unwrap_or_default();
                    *routes
                        && read
                            .iter()
                            .any(|route| flannel::is_stale(route, *old, *new))
                };
                drop_entries(snapshot, node_output(node, ROUTES), is_stale);
            }
        }
        Ok(())
    }
}

pub(crate) fn is_shed(own: &network::Address, ranges: &Move) -> bool {
    flannel::DEVICES.contains(&&*own.device) && ranges.leaves(own.address.addr())
}

/// Takes interfaces out of a host's lists of addresses and routes.
pub(super) fn drop_links(snapshot: &mut Snapshot, node: &str, links: &[String]) {
    for (file, key) in [(ADDRESSES, "ifname"), (ROUTES, "dev")] {
        drop_entries(snapshot, node_output(node, file), |entry| {
            links.iter().any(|link| entry[key] == **link)
        });
    }
}

fn drop_entries(snapshot: &mut Snapshot, path: String, goes: impl Fn(&Value) -> bool) {
    let read = snapshot
        .file(&path)
        .and_then(|bytes| serde_json::from_str::<Vec<Value>>(&text::decode(bytes).ok()?).ok());
    let (gone, kept): (Vec<Value>, Vec<Value>) = read.into_iter().flatten().partition(goes);
    if !gone.is_empty() {
        snapshot.set_file(path, format!("{}\n", Value::from(kept)));
    }
}
