//! The steps that move a kubeadm node to another address.

use std::net::IpAddr;

use serde_json::Value;

use super::Survey;
use crate::action::host::{HostMaintenance, KubeadmCertificate, NameEdit, SetEtcdPeerUrl};
use crate::action::wait::EtcdExpectation;
use crate::cidr;
use crate::distro::control_plane::update_kubeconfig;
use crate::distro::kubeadm::control_plane::host::Host;
use crate::distro::kubeadm::control_plane::host_change::HostChange;
use crate::distro::kubeadm::control_plane::servers;
use crate::distro::kubeadm::host::check_serving_certificate;
use crate::distro::kubeadm::kubelet_flag;
use crate::distro::kubeadm::stale_settings::{NODE_IP_FLAG, node_ips};
use crate::distro::kubeadm::static_pod::{API_SERVER, ETCD, KUBEADM_PODS, PROBES, StaticPod};
use crate::distro::{AddressMove, RestartAndWait};
use crate::error::Result;
use crate::field_edits::FieldEdit;
use crate::finding::{Code, Finding};
use crate::join::Endpoint;
use crate::manifest::FieldPath;
use crate::plan::{Draft, RollbackStep, Step};

/// The flags in which a static pod may have its host's address.
const ADDRESS_FLAGS: [&str; 9] = [
    "advertise-address",
    "bind-address",
    "etcd-servers",
    "advertise-client-urls",
    "initial-advertise-peer-urls",
    "initial-cluster",
    "listen-client-urls",
    "listen-metrics-urls",
    "listen-peer-urls",
];
/// kubeadm learns a control plane's addresses from these, for an upgrade, a join or a reset.
const ADDRESS_ANNOTATIONS: [&str; 2] = [
    "kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint",
    "kubeadm.kubernetes.io/etcd.advertise-client-urls",
];
const CERTIFICATES: [KubeadmCertificate; 3] = [
    KubeadmCertificate::Apiserver,
    KubeadmCertificate::EtcdServer,
    KubeadmCertificate::EtcdPeer,
];

impl AddressMove for Survey<'_> {
    fn old_addresses(&self) -> &[IpAddr] {
        &self.old_addresses
    }

    // The certificates keep the old address. The host may still connect from it, and etcd refuses a
    // peer whose certificate lacks the address that the connection comes from.
    fn prepare(&self, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
        let host = self.host;
        draft.add_findings(check_serving_certificate(host.snapshot)?);
        if !host.runs(API_SERVER) {
            return Ok(Vec::new());
        }
        let mut kubeadm = host.kubeadm_settings()?;
        kubeadm.advertised = self.change.address;
        let name = NameEdit::adding(self.change.address);
        draft.add_step(host.back_up_files())?;
        let mut rollback = Vec::new();
        for certificate in CERTIFICATES {
            if let Some(step) = host.reissue(certificate, &name, &kubeadm, draft)? {
                rollback.push(draft.add_edit(step)?);
            }
        }
        Ok(rollback)
    }

    fn switch(&self, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
        let mut rollback = self.switch_own_host(draft)?;
        if !self.host.runs(API_SERVER) {
            return Ok(rollback);
        }
        draft.add_findings(self.advise_about_callers()?);
        if self.etcd.is_some() {
            rollback.extend(self.switch_callers(draft)?);
        }
        Ok(rollback)
    }
}

impl Survey<'_> {
    fn member_name(&self) -> Result<String> {
        Ok(self.host.flag(ETCD, "name")?.unwrap_or_default())
    }

    /// The endpoint that replaces one at an old address.
    fn moved(&self, endpoint: &Endpoint) -> Option<Endpoint> {
        let is_old = self.old_addresses.contains(&endpoint.address()?);
        is_old.then(|| Endpoint::at(self.change.address, endpoint.port))
    }

    fn manifest_edits(&self, pod: StaticPod) -> Result<Vec<FieldEdit>> {
        let mut fields = Vec::from_iter(ADDRESS_FLAGS.iter().flat_map(|flag| pod.flag_paths(flag)));
        fields
            .extend(ADDRESS_ANNOTATIONS.map(|key| FieldPath::of("metadata.annotations").key(key)));
        fields.extend(PROBES.map(|probe| pod.container().key(probe).keys("httpGet.host")));
        let replace = |value: &Value| match value.as_str() {
            Some(text) => {
                cidr::replace_addresses(text, &self.old_addresses, self.change.address).into()
            }
            None => value.clone(),
        };
        pod.manifest(self.host.name)
            .field_edits(self.host.snapshot, fields, replace)
    }

    /// The new value of `--node-ip`. A dual-stack node keeps its address of the other family.
    fn node_ip(&self) -> Result<String> {
        let new = self.change.address;
        let mut addresses = node_ips(
            &kubelet_flag::read(self.host.snapshot, self.host.name, NODE_IP_FLAG)?
                .before
                .unwrap_or_default(),
        );
        match addresses
            .iter_mut()
            .find(|address| address.is_ipv4() == new.is_ipv4())
        {
            Some(address) => *address = new,
            None => addresses.push(new),
        }
        Ok(Vec::from_iter(addresses.iter().map(IpAddr::to_string)).join(","))
    }

    /// The step that updates the member's peer URL, through `via`.
    fn update_member(&self, via: Host<'_>) -> Result<Option<Step>> {
        let Some((before, etcd)) = self.peer_url.as_ref().zip(via.local_etcd()?) else {
            return Ok(None);
        };
        Ok(self.moved(before).map(|after| {
            let update = SetEtcdPeerUrl {
                before: before.url(),
                after: after.url(),
                etcd,
            };
            let why = "The other members, and kubeadm, find this member by its peer URL.";
            Step::new("update-member", why, HostMaintenance::new(via.name, update))
        }))
    }

    /// Edits all of the host's files first, so that each program restarts only once.
    fn switch_own_host(&self, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
        let host = self.host;
        if let Some(etcd) = &self.etcd
            && !self.manifest_edits(ETCD)?.is_empty()
            && let Some(member) = etcd.status.labelled(&self.member_name()?)
            && let Some(check) = etcd.check_restart(member, draft)
        {
            draft.add_step(check)?;
        }
        let mut change = HostChange::new(host);
        change.set_servers(|_, server| self.moved(server), draft)?;
        let why = "Without this flag, the kubelet chooses one of the host's addresses by itself.";
        if let Some(step) = kubelet_flag::set(
            host.snapshot,
            host.name,
            NODE_IP_FLAG,
            self.node_ip()?,
            why,
            draft,
        )? {
            change.sequence.edit(step, draft)?;
        }
        for pod in KUBEADM_PODS {
            let edits = self.manifest_edits(pod)?;
            if !edits.is_empty() {
                change.restart_pod(pod, edits);
            }
        }
        change.edit_manifests(draft)?;

        // A member with peers needs its new URL in order to rejoin them.
        let via = self.etcd.as_ref().map_or(host, |etcd| etcd.via);
        let has_peers = via.name != host.name;
        if has_peers && let Some(update) = self.update_member(via)? {
            change.sequence.edit(update, draft)?;
        }
        change.restart_kubelet_and_pods(draft)?;
        change.wait_for_pods(draft)?;
        // A lone member starts with its old URL, and can only be told once it runs.
        if !has_peers && let Some(update) = self.update_member(host)? {
            change.sequence.edit(update, draft)?;
        }
        if let Some(etcd) = &self.etcd {
            let why = "The member must answer at its new address.";
            let healthy = EtcdExpectation::Healthy(self.member_name()?);
            change
                .sequence
                .then([etcd.wait("await-member", why, healthy)], draft)?;
        }
        if host.node()?.is_some() {
            change
                .sequence
                .then(RestartAndWait::new(host.name).around("", Vec::new()), draft)?;
        }
        Ok(change.sequence.into_rollback())
    }

    /// Switches the other nodes and the ConfigMaps that look for the API at the old address. The
    /// kubelets come first, because only they can restart kube-proxy.
    fn switch_callers(&self, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
        let snapshot = self.host.snapshot;
        let must_restart = self.change.is_resumed && self.is_endpoint;
        let mut rollback = Vec::new();
        for other in Host::all(snapshot)
            .into_iter()
            .filter(|other| other.name != self.host.name)
        {
            let mut change = HostChange::new(other);
            change.set_servers(|_, server| self.moved(server), draft)?;
            change.restarts_kubelet |= must_restart;
            if change.sequence.has_edits() || must_restart {
                rollback.extend(change.restart_and_wait(draft)?);
            }
        }
        rollback.extend(
            servers::repoint(&|server| self.moved(server), must_restart, draft)?.into_rollback(),
        );
        if let Some(endpoint) =
            servers::stored_endpoint(snapshot)?.and_then(|stored| self.moved(&stored))
            && let Some(step) = servers::store_endpoint(&endpoint, draft)?
        {
            rollback.push(draft.add_edit(step)?);
        }
        Ok(rollback)
    }

    /// The note about whatever outside the cluster calls this API server.
    fn advise_about_callers(&self) -> Result<Option<Finding>> {
        let host = self.host;
        let new = Endpoint::at(self.change.address, host.advertised()?.port());
        let kubeconfigs = host.snapshot.kubeconfigs(host.name)?;
        let admin_server = kubeconfigs
            .server(&KubeadmCertificate::Admin.path())
            .and_then(Endpoint::parse);
        if self.is_endpoint || admin_server.is_some_and(|server| self.moved(&server).is_some()) {
            return Ok(Some(update_kubeconfig(&new)));
        }
        let message = format!(
            "The API server of {} moves to {new}, and the plan changes no load balancer or DNS record.",
            host.name
        );
        let remedy = "Point them at the new address before you remove the old one from the host.";
        Ok(Some(Finding::new(Code::UpdateBalancer, message, remedy)))
    }
}
