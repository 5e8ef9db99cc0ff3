//! Moves a kubeadm node to another address.
//!
//! A worker needs only a new `--node-ip`. A control plane also has the address in three
//! certificates, in its manifests, in etcd's list of members and in its kubeconfigs. If the address
//! is the cluster's endpoint too, every other node must follow.

mod steps;

use std::net::IpAddr;

use super::etcd::{self, Etcd};
use super::host::{Host, request_control_planes};
use super::servers;
use crate::action::host::KubeadmCertificate;
use crate::distro::AddressChange;
use crate::distro::kubeadm::config;
use crate::distro::kubeadm::kubelet_flag;
use crate::distro::kubeadm::stale_settings::{NODE_IP_FLAG, node_ips};
use crate::distro::kubeadm::static_pod::{API_SERVER, ETCD};
use crate::error::Result;
use crate::finding::{Code, Finding};
use crate::hostfile::kubeconfigs::KUBELET_KUBECONFIG;
use crate::inputs::{Importance, Inputs};
use crate::join::Endpoint;
use crate::plan::Draft;

const PEER_URL_FLAG: &str = "initial-advertise-peer-urls";

pub(super) struct Survey<'s> {
    host: Host<'s>,
    change: AddressChange<'s>,
    old_addresses: Vec<IpAddr>,
    /// Whether the other nodes reach the API at this node's own address.
    is_endpoint: bool,
    /// It is `None` for a worker, and while the API is down.
    etcd: Option<Etcd<'s>>,
    /// The peer URL that etcd's list of members has for this node.
    peer_url: Option<Endpoint>,
}

impl<'s> Survey<'s> {
    pub(super) fn take(
        inputs: &mut Inputs<'s>,
        change: AddressChange<'s>,
        draft: &mut Draft,
    ) -> Result<Option<Self>> {
        let snapshot = inputs.snapshot;
        let host = Host {
            snapshot,
            name: change.node,
        };
        host.request_inputs(inputs, Importance::Required)?;
        let is_control_plane = host.is_control_plane()?;
        if is_control_plane {
            request_control_planes(inputs)?;
        }
        if inputs.lacks_required() {
            return Ok(None);
        }
        let mut survey = Self {
            host,
            change,
            old_addresses: Vec::new(),
            is_endpoint: false,
            etcd: None,
            peer_url: None,
        };
        if snapshot.is_without_api() {
            draft.add_findings(survey.check_without_api()?);
            survey.peer_url = host
                .flag(ETCD, PEER_URL_FLAG)?
                .and_then(|url| Endpoint::parse(&url));
        } else if is_control_plane {
            draft.add_findings(survey.check_is_not_shared_address()?);
            survey.find_member(draft)?;
            survey.request_other_hosts(inputs)?;
        }
        if inputs.lacks_required() || draft.is_blocked() {
            return Ok(None);
        }
        survey.old_addresses = survey.find_old_addresses()?;
        Ok(Some(survey))
    }

    /// Without the API, only a control plane can be moved, and only its kubelet's certificate shows
    /// that the host is the right one.
    fn check_without_api(&self) -> Result<Option<Finding>> {
        let name = self.host.name;
        let certificate = self.host.certificate(KUBELET_KUBECONFIG)?;
        let user = certificate
            .map(|certificate| certificate.common_name)
            .unwrap_or_default();
        let (message, remedy) = if !self.host.runs(API_SERVER) || !self.host.runs(ETCD) {
            (
                format!(
                    "The API does not answer, and {name} is not a kubeadm control plane with its \
                     own etcd."
                ),
                "Change the control plane's address first. If the API is running, point your \
                 kubeconfig at it.",
            )
        } else if user != format!("system:node:{name}") {
            (
                format!(
                    "The host that was read is not {name}: its kubelet's certificate is for {user}."
                ),
                "Correct the intent's `node` or `address`, or the targets.",
            )
        } else {
            return Ok(None);
        };
        Ok(Some(Finding::new(Code::InputMissing, message, remedy)))
    }

    /// The blocker for a floating address, such as kube-vip's, which the host has only for now.
    fn check_is_not_shared_address(&self) -> Result<Option<Finding>> {
        let new = self.change.address;
        let endpoint = servers::stored_endpoint(self.host.snapshot)?;
        if endpoint.and_then(|endpoint| endpoint.address()) != Some(new)
            || self.host.advertised()?.ip() == new
        {
            return Ok(None);
        }
        let message =
            format!("{new} is the cluster's controlPlaneEndpoint, which may move to another host.");
        Ok(Some(Finding::new(
            Code::AddressUnusable,
            message,
            "Choose an address that only this host has.",
        )))
    }

    fn find_member(&mut self, draft: &mut Draft) -> Result<()> {
        let host = self.host;
        let Some(etcd) = Etcd::require(host.snapshot, host.name, draft)? else {
            return Ok(());
        };
        let name = host.flag(ETCD, "name")?.unwrap_or_default();
        match etcd.status.labelled(&name) {
            Some(member) => {
                self.peer_url = member
                    .peer_urls
                    .first()
                    .and_then(|url| Endpoint::parse(url))
            }
            None => draft.add_findings([etcd::not_a_member(host.name, &etcd)]),
        }
        self.etcd = Some(etcd);
        Ok(())
    }

    /// Any node's kubeconfig may have the address. If the address is the endpoint, all of them do.
    fn request_other_hosts(&mut self, inputs: &mut Inputs<'_>) -> Result<()> {
        let mut own_addresses = self.find_old_addresses()?;
        own_addresses.push(self.change.address);
        let endpoints = servers::endpoints_in_config_maps(self.host.snapshot)?;
        let mut addresses = endpoints.iter().filter_map(Endpoint::address);
        self.is_endpoint = addresses.any(|address| own_addresses.contains(&address));
        let importance = if self.is_endpoint {
            Importance::Required
        } else {
            Importance::ForChecks
        };
        for other in Host::all(self.host.snapshot) {
            other.request_inputs(inputs, importance)?;
        }
        Ok(())
    }

    fn find_old_addresses(&self) -> Result<Vec<IpAddr>> {
        let host = self.host;
        let new = self.change.address;
        let is_same_family = |address: &IpAddr| address.is_ipv4() == new.is_ipv4();
        let mut addresses = Vec::new();
        if let Some(node) = host.node()? {
            addresses.extend(node.ips().into_iter().find(is_same_family));
        }
        addresses.extend(node_ips(
            &kubelet_flag::read(host.snapshot, host.name, NODE_IP_FLAG)?
                .before
                .unwrap_or_default(),
        ));
        if host.runs(API_SERVER) {
            addresses.push(host.advertised()?.ip());
            let configured = host
                .flag(ETCD, PEER_URL_FLAG)?
                .and_then(|url| Endpoint::parse(&url));
            addresses.extend(
                configured
                    .iter()
                    .chain(&self.peer_url)
                    .filter_map(Endpoint::address),
            );
            addresses.extend(self.former_addresses_still_called()?);
        }
        addresses
            .retain(|address| *address != new && is_same_family(address) && !address.is_loopback());
        addresses.sort();
        addresses.dedup();
        Ok(addresses)
    }

    /// The addresses that this control plane has already left, and at which something still looks for
    /// the API. etcd's peer certificate shows them, because kubeadm puts no shared address in it.
    ///
    /// For example, after a repair from 192.0.2.10 to 192.0.2.50, that certificate has both addresses,
    /// and the workers' kubeconfigs still have the first.
    fn former_addresses_still_called(&self) -> Result<Vec<IpAddr>> {
        let snapshot = self.host.snapshot;
        let mut servers_in_use = servers::endpoints_in_config_maps(snapshot)?;
        let mut addresses_of_others = Vec::new();
        for host in Host::all(snapshot) {
            servers_in_use.extend(
                snapshot
                    .kubeconfigs(host.name)?
                    .servers()
                    .filter_map(|(_, url)| Endpoint::parse(url)),
            );
            if host.name != self.host.name {
                addresses_of_others.extend(host.node()?.iter().flat_map(|node| node.ips()));
            }
        }
        let configuration = config::cluster_configuration().read(snapshot)?;
        let extra_names = configuration["etcd"]["local"]["peerCertSANs"]
            .as_array()
            .into_iter()
            .flatten();
        addresses_of_others
            .extend(extra_names.filter_map(|name| name.as_str()?.parse::<IpAddr>().ok()));

        let names = self.host.sans(KubeadmCertificate::EtcdPeer)?;
        let mut addresses = Vec::from_iter(names.iter().filter_map(|name| name.parse().ok()));
        addresses.retain(|address| !addresses_of_others.contains(address));
        addresses.retain(|&address| {
            servers_in_use
                .iter()
                .any(|endpoint| endpoint.address() == Some(address))
        });
        Ok(addresses)
    }
}
