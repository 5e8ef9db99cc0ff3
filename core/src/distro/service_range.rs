//! The steps of a move of the Services that differ between distributions. The job in
//! `jobs/change_cidr` decides their order.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::ops::RangeInclusive;

use ipnet::IpNet;

use crate::action::host::Issuer;
use crate::action::host::new_san_note;
use crate::error::Result;
use crate::finding::Place;
use crate::plan::{Draft, RollbackStep, Step};
use crate::ranges::RangeReplacement;
use crate::ranges::RangeSetting;
use crate::snapshot::views::NODE;
use crate::snapshot::{Snapshot, node_file};

/// Where a distribution configures the service range, and how to change it.
///
/// Each method that adds steps to the draft returns their rollback steps, in the rollback's order.
pub(crate) trait ServiceRange: Sync {
    /// The service ranges in the flags of the API servers. The primary family's is first.
    fn api_server_settings(&self, snapshot: &Snapshot) -> Result<Vec<RangeSetting>>;

    /// The service ranges in all other settings.
    fn other_settings(&self, snapshot: &Snapshot) -> Result<Vec<RangeSetting>>;

    /// Whether a step of this trait's edits an API server's settings, which then restarts.
    fn edits_api_server(&self, step: &Step) -> bool;

    fn api_server(&self, snapshot: &Snapshot, node: &str) -> Result<ApiServer>;

    /// The fewest and the most host bits that a range may have, if the distribution has limits that
    /// are stricter than the API server's. An IPv4 /24 has 8 host bits.
    fn size_limits_in_bits(&self) -> Option<RangeInclusive<u8>>;

    /// The cluster IP that the DNS Service must have in this range, or `None` if any will do.
    /// kubeadm expects the tenth address.
    fn required_dns_address(&self, range: IpNet) -> Option<IpAddr>;

    /// Each setting that gives kubelets their name servers.
    fn name_server_settings(&self, snapshot: &Snapshot) -> Result<Vec<NameServerSetting>>;

    /// Adds the new cluster IP of the Service `kubernetes` to the SANs of each API server's
    /// certificate.
    fn add_certificate_address(
        &self,
        service_move: &ServiceMove<'_>,
        draft: &mut Draft,
    ) -> Result<Vec<RollbackStep>>;

    /// Sets the range in the control plane's flags, and restarts it one node at a time.
    fn set_service_range(
        &self,
        service_move: &ServiceMove<'_>,
        draft: &mut Draft,
    ) -> Result<Vec<RollbackStep>>;

    /// Gives each kubelet the DNS Service's new cluster IP, and restarts them.
    fn set_cluster_dns(
        &self,
        service_move: &ServiceMove<'_>,
        draft: &mut Draft,
    ) -> Result<Vec<RollbackStep>>;

    /// Sets the range in the stored configuration, such as `kubeadm-config`. Otherwise an upgrade
    /// would bring the old range back.
    fn store_service_range(
        &self,
        service_move: &ServiceMove<'_>,
        draft: &mut Draft,
    ) -> Result<Vec<RollbackStep>>;

    /// Adds the findings and summary lines, once the draft has all the steps of the move.
    fn report_consequences(&self, service_move: &ServiceMove<'_>, draft: &mut Draft) -> Result<()>;
}

pub(crate) struct NameServerSetting {
    /// The name servers, in any format. It has no other address.
    pub text: String,
    pub place: Place,
}

impl NameServerSetting {
    /// The settings in a file that each node has. `extract` takes the name servers from its text.
    pub(super) fn in_node_files(
        snapshot: &Snapshot,
        path: &str,
        extract: impl Fn(&str) -> Result<String>,
    ) -> Result<Vec<Self>> {
        let mut settings = Vec::new();
        // Most kubelets have the same file, which need not be parsed again.
        let mut last_content = None;
        let mut text = String::new();
        for node in snapshot.all(NODE).map(|object| &object.id.name) {
            let file = node_file(node, path);
            let content = snapshot.file(&file);
            if content != last_content {
                text = snapshot
                    .read_node_file(node, path, &extract)?
                    .unwrap_or_default();
                last_content = content;
            }
            settings.push(Self {
                text: text.clone(),
                place: Place::whole_file(file),
            });
        }
        Ok(settings)
    }
}

/// How one control plane's API server is started.
pub(crate) struct ApiServer {
    /// Its command line, with one flag on each line.
    pub arguments: String,
    pub minor: Option<u32>,
    pub place: Place,
}

/// What the job tells a distribution about a move of the Services.
pub(crate) struct ServiceMove<'a> {
    /// The cluster before the Services begin to move.
    pub snapshot: &'a Snapshot,
    /// One for each address family that moves.
    pub replacements: &'a [RangeReplacement],
    /// Whether a setting or an earlier plan's annotation still shows an old range.
    pub is_old_range_in_use: bool,
    /// The address of the Service `kubernetes` in the new range, if the primary family moves.
    pub api_address: Option<IpAddr>,
    /// Whether the move changes that Service's cluster IP.
    pub api_service_moves: bool,
    /// Whether the Services stay reachable at their old cluster IPs until the pods are replaced.
    /// Otherwise pods have no DNS meanwhile, and cannot be expected to be ready.
    pub keeps_old_ips: bool,
    /// Whether an earlier plan began a move and did not finish replacing the pods, which may
    /// therefore still use the old cluster IPs.
    pub has_stale_pods: bool,
    /// The control planes whose API server needs the feature gate `DisableAllocatorDualWrite`.
    pub nodes_needing_dual_write_disabled: &'a BTreeSet<&'a str>,
    /// All nodes, in batches whose kubelets may restart together.
    pub node_batches: &'a [Vec<&'a str>],
    /// Replaces each old address of DNS in a text by its new one.
    pub with_new_dns: &'a dyn Fn(&str) -> String,
}

impl ServiceMove<'_> {
    /// The API's new address, if it must be added to a node's certificate. If the snapshot does not
    /// show the certificate's SANs, the address counts as missing whenever the Service `kubernetes`
    /// moves.
    pub(super) fn missing_certificate_address(
        &self,
        node: &str,
        issuer: &Issuer,
    ) -> Result<Option<IpAddr>> {
        let Some(address) = self.api_address else {
            return Ok(None);
        };
        // A simulation cannot issue a certificate, so it only records that the SAN was added.
        if self
            .snapshot
            .has_effect_not_shown(&new_san_note(node, address))
        {
            return Ok(None);
        }
        let is_missing = match issuer.names(self.snapshot, node)? {
            Some(names) => !names.contains(&address.to_string()),
            None => self.api_service_moves,
        };
        Ok(is_missing.then_some(address))
    }
}
