//! kubeadm's part in a move of the pods.
//!
//! A controller manager that allocates podCIDRs crashes at its start if one Node's podCIDR is
//! outside its range. So allocation is off while the Nodes move. `kubeadm-config` changes last,
//! because until then it tells a later plan what the old range was.

use crate::distro::Distro;
use std::collections::BTreeSet;

use ipnet::IpNet;
use serde_json::Value;

use super::missing_pod_range::RequiredPodRange;
use super::static_pod::{API_SERVER, CONTROLLER_MANAGER, ManifestEdit, StaticPod};
use super::{Kubeadm, config, node_ips, pod_cidr_length, proxy};
use crate::distro::{
    KubeProxyRestarts, PodCidrAllocation, PodMove, PodRange, PodSettings, RestartRollback,
};
use crate::error::Result;
use crate::field_edits::FieldEdit;
use crate::finding::Finding;
use crate::hostfile::flags;
use crate::kube_proxy::Masquerading;
use crate::manifest::FieldPath;
use crate::plan::{Draft, RollbackStep};
use crate::ranges::RangeSetting;
use crate::ranges::{AddressSpace, RangeReplacement, family_suffix};
use crate::snapshot::Snapshot;
use crate::snapshot::views::NODE;
use crate::{cidr, kube_proxy};

pub(super) const RANGE_FLAG: &str = "cluster-cidr";
pub(super) const ALLOCATE_FLAG: &str = "allocate-node-cidrs";

fn cluster_configuration_fields() -> Vec<FieldPath> {
    let mut fields = vec![FieldPath::of("networking.podSubnet")];
    fields.extend(config::extra_arg("controllerManager", RANGE_FLAG));
    fields
}

impl PodRange for Kubeadm {
    fn assigns_pod_cidrs(&self) -> bool {
        true
    }

    fn has_allocation_turned_off(&self, snapshot: &Snapshot) -> Result<bool> {
        let mut manifests = Vec::new();
        for node in self.control_planes(snapshot)? {
            manifests.push(CONTROLLER_MANAGER.manifest(node).read(snapshot)?);
            if let Some(mirror_pod) = snapshot.get(&CONTROLLER_MANAGER.mirror_pod(node)) {
                manifests.push(mirror_pod.read()?);
            }
        }
        // A snapshot may have neither the file nor the pod's flags.
        manifests.retain(|manifest| manifest["spec"]["containers"][0]["command"].is_array());
        Ok(!manifests.is_empty() && allocation(snapshot, &manifests)? != PodCidrAllocation::On)
    }

    fn forward_rule_comment(&self) -> Option<&'static str> {
        None
    }

    fn settings(&self, snapshot: &Snapshot) -> Result<Vec<RangeSetting>> {
        let mut settings =
            config::cluster_configuration().ranges(snapshot, &cluster_configuration_fields())?;
        settings.extend(config::kube_proxy().ranges(snapshot, &proxy::range_field())?);
        for node in self.control_planes(snapshot)? {
            settings.extend(
                CONTROLLER_MANAGER
                    .manifest(node)
                    .ranges(snapshot, &CONTROLLER_MANAGER.flag_paths(RANGE_FLAG))?,
            );
        }
        Ok(settings)
    }

    fn survey<'s>(
        &self,
        snapshot: &'s Snapshot,
        new: &[IpNet],
    ) -> Result<Box<dyn PodSettings + 's>> {
        let mut ranges: BTreeSet<IpNet> = self
            .settings(snapshot)?
            .iter()
            .map(|setting| setting.range)
            .collect();
        for node in snapshot.all(NODE) {
            ranges.extend(kube_proxy::running_ranges(snapshot, &node.id.name, new)?);
        }
        let control_planes = self.control_planes(snapshot)?;
        let mut manifests = Vec::new();
        for node in &control_planes {
            manifests.push(CONTROLLER_MANAGER.manifest(node).read(snapshot)?);
        }
        Ok(Box::new(Survey {
            snapshot,
            control_planes,
            ranges,
            allocation: allocation(snapshot, &manifests)?,
            controller_manager: manifests.into_iter().next().unwrap_or_default(),
        }))
    }

    fn masquerading(&self, snapshot: &Snapshot) -> Result<Masquerading> {
        proxy::masquerading(snapshot)
    }

    fn detect_pods_by_interface(
        &self,
        prefix: &str,
        draft: &mut Draft,
    ) -> Result<Vec<RollbackStep>> {
        proxy::detect_pods_by_interface(prefix, draft)
    }

    fn detect_pods_by_range(
        &self,
        _: &str,
        former_settings: &Value,
        new: &[IpNet],
        draft: &mut Draft,
    ) -> Result<Vec<RollbackStep>> {
        proxy::detect_pods_by_range(former_settings, new, draft)
    }
}

/// The value that the ClusterConfiguration's `extraArgs` give `--allocate-node-cidrs`, if any.
pub(super) fn stored_allocate_flag(cluster_configuration: &Value) -> Option<bool> {
    config::extra_arg_value(cluster_configuration, "controllerManager", ALLOCATE_FLAG)
        .map(flags::is_true)
}

fn allocation(snapshot: &Snapshot, controller_managers: &[Value]) -> Result<PodCidrAllocation> {
    let allocates = |manifest: &Value| {
        CONTROLLER_MANAGER
            .flag_value(manifest, ALLOCATE_FLAG)
            .is_some_and(flags::is_true)
    };
    if controller_managers.iter().any(allocates) {
        return Ok(PodCidrAllocation::On);
    }
    let configuration = config::cluster_configuration().read(snapshot)?;
    let has_pod_subnet = configuration["networking"]["podSubnet"].is_string();
    let would_allocate_after_upgrade =
        stored_allocate_flag(&configuration).unwrap_or(has_pod_subnet);
    Ok(if would_allocate_after_upgrade {
        PodCidrAllocation::Paused
    } else {
        PodCidrAllocation::Off
    })
}

struct Survey<'s> {
    snapshot: &'s Snapshot,
    control_planes: Vec<&'s str>,
    /// Every pod range in the settings, and in the rules of a running kube-proxy.
    ranges: BTreeSet<IpNet>,
    allocation: PodCidrAllocation,
    /// The manifest of the first control plane's controller manager.
    controller_manager: Value,
}

impl Survey<'_> {
    fn pauses_allocation(&self, pod_move: &PodMove) -> bool {
        pod_move.changes_pod_cidrs && self.allocation == PodCidrAllocation::On
    }

    /// Edits a static pod on one control plane after another. `fields` gives each node's edits.
    fn restart_on_each_control_plane(
        &self,
        pod: StaticPod,
        step_name: &str,
        reason: &str,
        draft: &mut Draft,
        fields: impl Fn(&Snapshot, &str) -> Result<Vec<FieldEdit>>,
    ) -> Result<Vec<RollbackStep>> {
        let mut undo = Vec::new();
        for &node in &self.control_planes {
            let edit = ManifestEdit {
                step_name,
                reason,
                node,
                fields: fields(draft.state(), node)?,
                kept_in_rollback: None,
            };
            let undo_on_node = draft.add_change(pod.restart(draft.state(), edit)?)?;
            // Prepend, so that the rollback takes the nodes in reverse order.
            undo.splice(..0, undo_on_node);
        }
        Ok(undo)
    }
}

fn allocation_edits(
    snapshot: &Snapshot,
    node: &str,
    wanted: PodCidrAllocation,
) -> Result<Vec<FieldEdit>> {
    let is_on = wanted == PodCidrAllocation::On;
    CONTROLLER_MANAGER.manifest(node).field_edits(
        snapshot,
        CONTROLLER_MANAGER.flag_paths(ALLOCATE_FLAG),
        |_| format!("--{ALLOCATE_FLAG}={is_on}").into(),
    )
}

impl PodSettings for Survey<'_> {
    fn find_old_ranges(&self, replacement: &mut RangeReplacement) {
        replacement.add_old(self.ranges.iter().copied());
    }

    fn shows_unfinished_move(&self, new: IpNet) -> bool {
        self.ranges
            .iter()
            .any(|&range| cidr::same_family(range, new) && range != new)
    }

    fn pod_cidr_allocation(&self) -> PodCidrAllocation {
        self.allocation
    }

    fn pod_cidr_length(&self, new: IpNet) -> Option<u8> {
        pod_cidr_length::in_manifest(&self.controller_manager, new)
    }

    fn has_pod_cidr_length(&self, range: IpNet, length: u8) -> Result<bool> {
        let configuration = config::cluster_configuration().read(self.snapshot)?;
        let mut is_right = pod_cidr_length::stored_edit(&configuration, range, length).is_none();
        for node in &self.control_planes {
            let manifest = CONTROLLER_MANAGER.manifest(node).read(self.snapshot)?;
            is_right &= pod_cidr_length::manifest_edit(&manifest, range, length).is_none();
        }
        Ok(is_right)
    }

    fn check_nodes(&self) -> Result<Vec<Finding>> {
        Ok(Vec::new())
    }

    fn check_range(&self, _: IpNet, _: &AddressSpace) -> Option<Finding> {
        None
    }

    fn prepare(&self, pod_move: &PodMove, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
        if !self.pauses_allocation(pod_move) {
            return Ok(Vec::new());
        }
        draft.start_phase("Pause the allocation of podCIDRs");
        let why = "A controller manager that allocates podCIDRs crashes at its start while any \
            Node's podCIDR is outside its range. It could also give a new Node one that the plan needs.";
        self.restart_on_each_control_plane(
            CONTROLLER_MANAGER,
            "pause-allocation",
            why,
            draft,
            |state, node| allocation_edits(state, node, PodCidrAllocation::Off),
        )
    }

    fn write_settings(&self, pod_move: &PodMove, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
        if pod_move.adds_ipv6() {
            return node_ips::add_ipv6(self.snapshot, draft);
        }
        Ok(Vec::new())
    }

    fn prepare_kube_proxy_for_turns(
        &self,
        pod_move: &PodMove,
        draft: &mut Draft,
    ) -> Result<Option<KubeProxyRestarts>> {
        let required = RequiredPodRange::of(self.snapshot, pod_move)?;
        proxy::set_ranges_for_turns(self.snapshot, pod_move, required.as_ref(), draft).map(Some)
    }

    fn restart_with_new_range(
        &self,
        pod_move: &PodMove,
        draft: &mut Draft,
    ) -> Result<RestartRollback> {
        let replacements = &pod_move.replacements;
        draft.start_phase(if pod_move.only_resizes {
            "Give the control plane the new size"
        } else if pod_move.kube_proxy_restarts_elsewhere {
            "Give the control plane the new range"
        } else {
            "Give kube-proxy and the control plane the new range"
        });
        let required = RequiredPodRange::of(self.snapshot, pod_move)?;
        let undo_proxy = proxy::set_ranges(self.snapshot, pod_move, required.as_ref(), draft)?;

        let was_paused =
            pod_move.is_old_range_in_use && self.allocation == PodCidrAllocation::Paused;
        let resumes_allocation = was_paused || self.pauses_allocation(pod_move);
        let why = "A Node that joins later must get a podCIDR from the new range.";
        let undo_managers = self.restart_on_each_control_plane(
            CONTROLLER_MANAGER,
            "edit-controller-manager",
            why,
            draft,
            |state, node| {
                let mut fields =
                    CONTROLLER_MANAGER.range_edits(state, node, RANGE_FLAG, replacements)?;
                fields.extend(CONTROLLER_MANAGER.no_proxy_edits(state, node, replacements)?);
                let manifest = CONTROLLER_MANAGER.manifest(node).read(state)?;
                if pod_move.adds_ipv6() {
                    fields.extend(pod_cidr_length::rename_in_manifest(&manifest));
                }
                for (&range, &length) in &pod_move.pod_cidr_lengths {
                    fields.extend(pod_cidr_length::manifest_edit(&manifest, range, length));
                }
                if let Some(required) = &required {
                    fields.extend(required.controller_manager_edits(state, node)?);
                } else if resumes_allocation {
                    fields.extend(allocation_edits(state, node, PodCidrAllocation::On)?);
                }
                Ok(fields)
            },
        )?;
        if !undo_managers.is_empty() {
            draft.summary().disruption.push(
                "While a controller manager restarts, a pod that fails is not replaced.".into(),
            );
        }

        let why = "The API server must reach pods without the HTTP proxy.";
        let undo_servers = self.restart_on_each_control_plane(
            API_SERVER,
            "edit-api-server",
            why,
            draft,
            |state, node| API_SERVER.no_proxy_edits(state, node, replacements),
        )?;
        let undo_environments = config::edit_environments(replacements, draft)?;
        Ok(RestartRollback {
            undo_before_pods_return: [undo_environments, undo_servers, undo_managers, undo_proxy]
                .concat(),
            undo_after_pods_return: Vec::new(),
        })
    }

    fn finish(&self, pod_move: &PodMove, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
        let fields = cluster_configuration_fields();
        let mut undo = config::store_ranges(fields, &pod_move.replacements, draft)?;
        let required = RequiredPodRange::of(self.snapshot, pod_move)?;
        if let Some(edit) = required.and_then(|required| required.cluster_configuration_edit()) {
            let action = config::cluster_configuration().action(draft.state(), vec![edit]);
            let why = "An upgrade writes the controller manager's manifest from this ConfigMap, \
                and would turn the allocation of podCIDRs off.";
            undo.extend(draft.add_edit_if_any("add-pod-subnet", why, action)?);
        }
        let source = config::cluster_configuration();
        if pod_move.adds_ipv6() {
            let edits = pod_cidr_length::rename_stored(&source.read(draft.state())?);
            let action = source.action(draft.state(), edits);
            let why = "A controller manager with two ranges refuses --node-cidr-mask-size.";
            undo.splice(..0, draft.add_edit_if_any("rename-mask-size", why, action)?);
        }
        for (&range, &length) in &pod_move.pod_cidr_lengths {
            let edit = pod_cidr_length::stored_edit(&source.read(draft.state())?, range, length);
            let action = source.action(draft.state(), Vec::from_iter(edit));
            let name = format!("store-pod-cidr-size{}", family_suffix(range));
            let why = "After an upgrade, a Node that joins must still get a podCIDR of this size.";
            undo.splice(..0, draft.add_edit_if_any(&name, why, action)?);
        }
        Ok(undo)
    }

    fn report_consequences(&self, pod_move: &PodMove, draft: &mut Draft) -> Result<()> {
        if !draft.has_steps() {
            return Ok(());
        }
        let has_old_setting = pod_move
            .replacements
            .iter()
            .any(|replacement| self.shows_unfinished_move(replacement.new));
        let required = RequiredPodRange::of(self.snapshot, pod_move)?;
        let summary = draft.summary();
        if required.is_some_and(|required| required.cluster_configuration_edit().is_some()) {
            summary.changes.push(
                "The cluster was set up without a pod range. The range is added to kubeadm-config, \
                and to the settings of kube-proxy and the controller managers that lack it."
                    .into(),
            );
        }
        if has_old_setting {
            summary.changes.push(
                "The range changes in kubeadm-config, in kube-proxy's settings, \
                in the controller managers' manifests and in any NO_PROXY."
                    .into(),
            );
        }
        if pod_move.adds_ipv6() {
            summary.changes.push(
                "The pods' IPv6 range is added to kubeadm-config, to the settings of kube-proxy \
                 and the controller managers, and to any NO_PROXY."
                    .into(),
            );
        }
        if !pod_move.pod_cidr_lengths.is_empty() {
            let line = "The controller managers and kubeadm-config get the size for Nodes that join later.";
            summary.changes.push(line.into());
        }
        summary
            .survives
            .push("Restarts, reboots and `kubeadm upgrade`.".into());
        summary.undone_by.push(if pod_move.adds_ipv6() {
            "The network's manifest or chart, or a kubeadm configuration file of your own, if you \
             apply it again without the IPv6 range. A node that joins needs both addresses in \
             --node-ip."
                .into()
        } else if pod_move.only_resizes {
            "A kubeadm configuration file of your own that lacks the size, if you apply it again."
                .into()
        } else {
            "The old range comes back if you apply the network's manifest or \
            chart again with that range in it, or a kubeadm configuration file of your own."
                .into()
        });
        Ok(())
    }
}
