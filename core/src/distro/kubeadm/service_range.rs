//! kubeadm's part in a move of the Services: it edits the range in the static pods' manifests and
//! in `kubeadm-config`.

use crate::distro::Distro;
use std::net::IpAddr;
use std::ops::RangeInclusive;

use ipnet::IpNet;
use serde_json::Value;

use super::static_pod::{API_SERVER, CONTROLLER_MANAGER, ManifestEdit, StaticPod};
use super::{Kubeadm, certificate, config, kubelet_dns};
use crate::distro::{ApiServer, NameServerSetting, ServiceMove, ServiceRange, feature_gates};
use crate::error::Result;
use crate::field_edits::FieldEdit;
use crate::manifest::FieldPath;
use crate::plan::{Draft, RollbackStep, Step};
use crate::ranges::RangeSetting;
use crate::snapshot::Snapshot;
use crate::snapshot::views::minor;
use crate::{cidr, distro, manifest};

const RANGE_FLAG: &str = "service-cluster-ip-range";
/// kubeadm expects the DNS Service at this offset in the service range, as in 10.96.0.10.
const DNS_ADDRESS_OFFSET: u8 = 10;

fn cluster_configuration_fields() -> Vec<FieldPath> {
    let mut fields = vec![FieldPath::of("networking.serviceSubnet")];
    fields.extend(config::extra_arg("apiServer", RANGE_FLAG));
    fields.extend(config::extra_arg("controllerManager", RANGE_FLAG));
    fields
}

fn ranges_in_flags(snapshot: &Snapshot, pod: StaticPod) -> Result<Vec<RangeSetting>> {
    let mut settings = Vec::new();
    for node in Kubeadm.control_planes(snapshot)? {
        settings.extend(
            pod.manifest(node)
                .ranges(snapshot, &pod.flag_paths(RANGE_FLAG))?,
        );
    }
    Ok(settings)
}

impl ServiceRange for Kubeadm {
    fn api_server_settings(&self, snapshot: &Snapshot) -> Result<Vec<RangeSetting>> {
        ranges_in_flags(snapshot, API_SERVER)
    }

    fn other_settings(&self, snapshot: &Snapshot) -> Result<Vec<RangeSetting>> {
        let mut settings = ranges_in_flags(snapshot, CONTROLLER_MANAGER)?;
        settings.extend(
            config::cluster_configuration().ranges(snapshot, &cluster_configuration_fields())?,
        );
        Ok(settings)
    }

    fn edits_api_server(&self, step: &Step) -> bool {
        step.action.path() == Some(&API_SERVER.manifest_path())
    }

    fn api_server(&self, snapshot: &Snapshot, node: &str) -> Result<ApiServer> {
        let source = API_SERVER.manifest(node);
        let manifest = source.read(snapshot)?;
        // Prefer the image's version: during an upgrade, it changes before the kubelet's does.
        let minor = match API_SERVER.image_tag(&manifest).and_then(minor) {
            Some(minor) => Some(minor),
            None => distro::minor_version(snapshot)?,
        };
        Ok(ApiServer {
            arguments: API_SERVER.arguments(&manifest),
            minor,
            place: source.place(),
        })
    }

    fn size_limits_in_bits(&self) -> Option<RangeInclusive<u8>> {
        // In IPv4, kubeadm accepts a service range from /28 to /12.
        Some(4..=20)
    }

    fn required_dns_address(&self, range: IpNet) -> Option<IpAddr> {
        cidr::nth(range, DNS_ADDRESS_OFFSET)
    }

    fn name_server_settings(&self, snapshot: &Snapshot) -> Result<Vec<NameServerSetting>> {
        NameServerSetting::in_node_files(snapshot, config::KUBELET_CONFIG_FILE, |text| {
            let settings = manifest::read_mapping(text)?.unwrap_or_default();
            Ok(settings["clusterDNS"].to_string())
        })
    }

    fn add_certificate_address(
        &self,
        service_move: &ServiceMove<'_>,
        draft: &mut Draft,
    ) -> Result<Vec<RollbackStep>> {
        certificate::add_api_address(service_move, draft)
    }

    fn set_service_range(
        &self,
        service_move: &ServiceMove<'_>,
        draft: &mut Draft,
    ) -> Result<Vec<RollbackStep>> {
        let mut undo = config::edit_environments(service_move.replacements, draft)?;
        if !service_move.nodes_needing_dual_write_disabled.is_empty() {
            store_feature_gate(draft)?;
        }
        for node in self.control_planes(service_move.snapshot)? {
            // Prepend, so that the rollback takes the nodes in reverse order.
            undo.splice(..0, restart_control_plane(service_move, node, draft)?);
        }
        Ok(undo)
    }

    fn set_cluster_dns(
        &self,
        service_move: &ServiceMove<'_>,
        draft: &mut Draft,
    ) -> Result<Vec<RollbackStep>> {
        kubelet_dns::set(service_move, draft)
    }

    fn store_service_range(
        &self,
        service_move: &ServiceMove<'_>,
        draft: &mut Draft,
    ) -> Result<Vec<RollbackStep>> {
        config::store_ranges(
            cluster_configuration_fields(),
            service_move.replacements,
            draft,
        )
    }

    fn report_consequences(&self, service_move: &ServiceMove<'_>, draft: &mut Draft) -> Result<()> {
        draft.add_findings(kubelet_dns::check_files_have_name_server(
            service_move.snapshot,
        )?);
        draft
            .summary()
            .survives
            .push("Restarts, reboots and `kubeadm upgrade`.".into());
        Ok(())
    }
}

/// Gives one node's API server and controller manager the new range. The API server goes first,
/// because a controller manager exits if it finds none at its start.
fn restart_control_plane(
    service_move: &ServiceMove<'_>,
    node: &str,
    draft: &mut Draft,
) -> Result<Vec<RollbackStep>> {
    let mut undo = Vec::new();
    for (pod, step_name) in [
        (API_SERVER, "edit-api-server"),
        (CONTROLLER_MANAGER, "edit-controller-manager"),
    ] {
        let mut fields =
            pod.range_edits(draft.state(), node, RANGE_FLAG, service_move.replacements)?;
        fields.extend(pod.no_proxy_edits(draft.state(), node, service_move.replacements)?);
        let mut kept_in_rollback = None;
        if pod == API_SERVER
            && service_move
                .nodes_needing_dual_write_disabled
                .contains(node)
        {
            kept_in_rollback = feature_gate_edit(service_move.snapshot, node)?;
        }
        let reason = "All of the control plane must agree on the range.";
        let edit = ManifestEdit {
            step_name,
            reason,
            node,
            fields,
            kept_in_rollback,
        };
        undo.extend(draft.add_change(pod.restart(draft.state(), edit)?)?);
    }
    Ok(undo)
}

/// The edit that turns `DisableAllocatorDualWrite` on in a node's API server manifest.
fn feature_gate_edit(snapshot: &Snapshot, node: &str) -> Result<Option<FieldEdit>> {
    let source = API_SERVER.manifest(node);
    let manifest = source.read(snapshot)?;
    // Choose between `command` and `args`. Use the list that already has `--feature-gates`, or else
    // the list that has the range's flag.
    let list_with = |flag: &str| {
        API_SERVER
            .flag_paths(flag)
            .iter()
            .rposition(|field| field.get(&manifest).is_some())
    };
    let Some(list_index) = list_with(feature_gates::FLAG).or_else(|| list_with(RANGE_FLAG)) else {
        return Ok(None);
    };
    let field = API_SERVER
        .flag_paths(feature_gates::FLAG)
        .swap_remove(list_index);
    let gates = match field.get(&manifest).and_then(Value::as_str) {
        Some(entry) => source.flag_value(&field, entry)?,
        None => "",
    };
    let entry = format!(
        "--{}={}",
        feature_gates::FLAG,
        feature_gates::with_no_dual_write(gates)
    );
    Ok(Some(FieldEdit::set(field, &manifest, entry.into())))
}

/// Stores the gate in `kubeadm-config`. An upgrade within 1.33 rewrites the manifest from that
/// ConfigMap, and would otherwise drop the gate.
fn store_feature_gate(draft: &mut Draft) -> Result<()> {
    const FLAG: &str = feature_gates::FLAG;
    let source = config::cluster_configuration();
    let document = source.read(draft.state())?;
    let present_gates = config::extra_arg_value(&document, "apiServer", FLAG);
    let gates = feature_gates::with_no_dual_write(present_gates.unwrap_or_default());
    let edit = config::set_extra_arg(&document, "apiServer", FLAG, gates);
    if edit.before != edit.after
        && let Some(action) = source.action(draft.state(), vec![edit])
    {
        draft.add_step(Step::new(
            "store-feature-gate",
            feature_gates::WHY_NO_DUAL_WRITE,
            action,
        ))?;
    }
    Ok(())
}
