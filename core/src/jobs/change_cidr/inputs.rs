//! Lists the objects, files and command outputs that a move of a range needs, and reports those
//! that the snapshot lacks. It runs before planning, and also tells a capture what to collect.

use ipnet::IpNet;

use super::dual_stack::{self, Addition};
use super::setup::{self, Detection, Setup};
use super::{MoveInputs, range_locations};
use crate::cni::Strategy;
use crate::distro;
use crate::distro::{FileSelection, NodeFiles, Platform};
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::hostfile::firewall::Backend;
use crate::inputs::{Importance, Inputs};
use crate::intent::ChangeCidr;
use crate::jobs::blocks::owners;
use crate::snapshot::views::{
    ADMISSION, BUDGET, CONFIG_MAP, CRON_JOB, DAEMON_SET, DEPLOYMENT, ENDPOINT_SLICE, ENDPOINTS,
    NAMESPACE, NETWORK_POLICY, NODE, PERSISTENT_VOLUME, POD, SERVICE, SERVICE_CIDR, STATEFUL_SET,
};
use crate::snapshot::{
    ADDRESSES, IPV6_ROUTES, Need, Presence, ROUTES, Snapshot, node_file, node_output,
};
use crate::text::shortened_list;

/// The minor version from which ServiceCIDR objects hold the service ranges.
pub(super) const FIRST_MINOR_WITH_SERVICE_CIDRS: u32 = 33;

pub(crate) fn needs(snapshot: &Snapshot, intent: &ChangeCidr) -> Result<Vec<Need>> {
    let detection = setup::detect(snapshot)?;
    Ok(assess(snapshot, intent, &detection)?.into_needs())
}

/// The inputs from which the ranges in use are read. They are a part of what a move needs.
pub(crate) fn request_inputs_for_ranges(inputs: &mut Inputs<'_>) -> Result<()> {
    let snapshot = inputs.snapshot;
    inputs.request_objects(
        Importance::Required,
        &[NODE, POD, DAEMON_SET, CONFIG_MAP, SERVICE],
    );
    if distro::minor_version(snapshot)? >= Some(FIRST_MINOR_WITH_SERVICE_CIDRS) {
        inputs.request_objects(Importance::Required, &[SERVICE_CIDR]);
    }
    for node in snapshot.all(NODE).map(|object| &object.id.name) {
        for (name, need) in [
            (ROUTES, Need::routes(node)),
            (ADDRESSES, Need::addresses(node)),
        ] {
            if snapshot.file(&node_output(node, name)).is_none() {
                inputs.add_missing(Importance::ForChecks, need);
            }
        }
    }
    if let Detection::Supported(setup) = setup::detect(snapshot)? {
        setup.network.request_inputs(inputs);
        let no_intent = ChangeCidr::default();
        let move_inputs = MoveInputs::new(snapshot, &no_intent, setup);
        for (node, selection) in file_selections_by_node(move_inputs)? {
            let files = setup.distro.node_files(&selection);
            let paths = Vec::from_iter(files.essential.iter().map(String::as_str));
            inputs.request_files(Importance::ForChecks, node, &paths);
            if selection.is_control_plane {
                setup
                    .distro
                    .request_settings(inputs, Importance::ForChecks, node);
            }
        }
    }
    Ok(())
}

fn required_if(is_required: bool) -> Importance {
    if is_required {
        Importance::Required
    } else {
        Importance::ForChecks
    }
}

/// Works out which inputs the move needs, and which of them are missing.
pub(super) fn assess<'s>(
    snapshot: &'s Snapshot,
    intent: &ChangeCidr,
    detection: &Detection,
) -> Result<Inputs<'s>> {
    let mut inputs = Inputs::new(snapshot);
    request_kubernetes_objects(&mut inputs, intent)?;
    let Detection::Supported(setup) = *detection else {
        range_locations::request_inputs(&mut inputs);
        return Ok(inputs);
    };
    setup.network.request_inputs(&mut inputs);
    owners::request_inputs(&mut inputs);
    let move_inputs = MoveInputs::new(snapshot, intent, setup);
    let moves_pods = !intent.pods.is_empty() || intent.sets_pod_cidr_length();
    let addition = Addition::find(move_inputs)?;
    if !addition.is_empty() {
        inputs.request_objects(Importance::Required, &[NAMESPACE, CONFIG_MAP]);
    }
    let mut new_ranges = intent.pods.iter().chain(&intent.services);
    let ipv6 = new_ranges.find(|range| range.addr().is_ipv6());
    for (node, mut selection) in file_selections_by_node(move_inputs)? {
        selection.adds_ipv6 = addition.pods.is_some();
        if let Some(&ipv6) = ipv6 {
            request_ipv6_outputs(&mut inputs, node, ipv6, !addition.is_empty());
        }
        request_files(&mut inputs, node, &setup.distro.node_files(&selection));
        setup
            .distro
            .request_settings(&mut inputs, Importance::Required, node);
        setup
            .distro
            .request_host_details(&mut inputs, node, &selection);
        request_command_outputs(&mut inputs, node, setup, moves_pods)?;
        super::name_servers::request_inputs(&mut inputs, node);
    }
    Ok(inputs)
}

fn request_kubernetes_objects(inputs: &mut Inputs<'_>, intent: &ChangeCidr) -> Result<()> {
    let snapshot = inputs.snapshot;
    let is_service_move = !intent.services.is_empty();
    inputs.request_objects(Importance::Required, &[NODE, POD, DAEMON_SET]);
    inputs.request_objects(
        Importance::ForChecks,
        &[BUDGET, NETWORK_POLICY, DEPLOYMENT, STATEFUL_SET, CRON_JOB],
    );

    let needs_config_maps = match distro::detect(snapshot)? {
        Platform::Supported(distro) => distro.keeps_settings_in_config_maps(),
        Platform::Unsupported(_) | Platform::Unknown => true,
    };
    inputs.request_objects(required_if(needs_config_maps), &[CONFIG_MAP]);
    inputs.request_objects(required_if(is_service_move), &[NAMESPACE, SERVICE]);
    if distro::minor_version(snapshot)? >= Some(FIRST_MINOR_WITH_SERVICE_CIDRS) {
        inputs.request_objects(required_if(is_service_move), &[SERVICE_CIDR]);
    }
    if is_service_move {
        inputs.request_objects(Importance::Optional, &[PERSISTENT_VOLUME]);
        let [validating_webhooks, mutating_webhooks, policies] = ADMISSION;
        inputs.request_objects(
            Importance::ForChecks,
            &[
                ENDPOINTS,
                ENDPOINT_SLICE,
                validating_webhooks,
                mutating_webhooks,
            ],
        );
        inputs.request_objects(Importance::Optional, &[policies]);
    }
    Ok(())
}

/// Each node's name, with the facts that decide which of its files are read.
fn file_selections_by_node(move_inputs: MoveInputs<'_>) -> Result<Vec<(&str, FileSelection)>> {
    let Setup {
        distro,
        has_builtin_network,
        ..
    } = move_inputs.setup;
    let control_planes = distro.control_planes(move_inputs.snapshot)?;
    let mut selections = Vec::new();
    for node in move_inputs
        .snapshot
        .all(NODE)
        .map(|object| object.id.name.as_str())
    {
        let selection = FileSelection {
            is_control_plane: control_planes.contains(&node),
            has_builtin_network,
            is_service_move: !move_inputs.intent.services.is_empty(),
            ..FileSelection::default()
        };
        selections.push((node, selection));
    }
    Ok(selections)
}

fn request_files(inputs: &mut Inputs<'_>, node: &str, files: &NodeFiles) {
    let snapshot = inputs.snapshot;
    let is_empty = |path: &str| {
        snapshot
            .file(&node_file(node, path))
            .is_some_and(|bytes| bytes.trim_ascii().is_empty())
    };
    let mut missing = [&files.essential[..], &files.expected, &files.optional].concat();
    missing.retain(|path| {
        let is_essential = files.essential.contains(path);
        match snapshot.presence(node, path) {
            // A failed command to copy the file into the snapshot leaves an empty file.
            Presence::Present => {
                (is_essential || files.never_empty.contains(path)) && is_empty(path)
            }
            Presence::Absent => is_essential,
            // If a file that every node has is missing, it was more likely left out of the snapshot
            // than deleted from the node.
            Presence::AssumedAbsent => !files.optional.contains(path),
            Presence::Unknown => true,
        }
    });
    if !missing.is_empty() {
        let importance = required_if(missing.iter().any(|path| files.essential.contains(path)));
        inputs.add_missing(
            importance,
            Need::Files {
                node: node.into(),
                paths: missing,
            },
        );
    }
}

/// Asks for a node's firewall rules, routes and addresses.
fn request_command_outputs(
    inputs: &mut Inputs<'_>,
    node: &str,
    setup: Setup,
    moves_pods: bool,
) -> Result<()> {
    let snapshot = inputs.snapshot;
    let changes_subnet = match setup.network.strategy() {
        Strategy::NodeByNode(network) => moves_pods && network.has_range_on_hosts(),
        Strategy::SideBySide(_) => false,
    };
    let changes_rules =
        changes_subnet || (moves_pods && setup.distro.pod_range().forward_rule_comment().is_some());

    let mut missing_backends = Vec::new();
    let mut has_rules = false;
    for backend in Backend::BOTH {
        match snapshot.firewall(node, backend)? {
            Some((_, dump)) => has_rules |= !dump.trim().is_empty(),
            None => missing_backends.push(backend),
        }
    }
    // One empty dump is normal, since a node may use only one of iptables' two backends. If both
    // are empty, the commands did not run as root, so ask for both again.
    if !has_rules {
        missing_backends = Backend::BOTH.into();
    }
    for backend in missing_backends {
        inputs.add_missing(
            required_if(changes_rules && !has_rules),
            Need::firewall(node, backend),
        );
    }

    if snapshot.file(&node_output(node, ROUTES)).is_none() {
        inputs.add_missing(Importance::ForChecks, Need::routes(node));
    }
    if snapshot.file(&node_output(node, ADDRESSES)).is_none() {
        inputs.add_missing(required_if(changes_subnet), Need::addresses(node));
    }
    Ok(())
}

/// Asks for a node's IPv6 routes and rules, and for what else the addition of IPv6 needs.
fn request_ipv6_outputs(inputs: &mut Inputs<'_>, node: &str, range: IpNet, is_added: bool) {
    let list_routes = ["ip", "-6", "-j", "route"];
    inputs.request_output(required_if(is_added), node, IPV6_ROUTES, &list_routes);
    for backend in Backend::BOTH {
        let save = backend.program(range, "save");
        inputs.request_output(Importance::ForChecks, node, &save, &[&save]);
    }
    if is_added {
        dual_stack::request_inputs(inputs, node);
    }
}

/// The blocker for missing inputs. It also lists the folders under `nodes/` that match no Node's
/// name, since the missing files may be in one of them.
pub(super) fn blocker(inputs: &Inputs<'_>) -> Option<Finding> {
    let snapshot = inputs.snapshot;
    let mut blocker = inputs.blocker()?;
    blocker.remedy += " If a node is gone for good, remove it from the cluster.";
    let mut unmatched = snapshot.node_folders();
    unmatched.retain(|name| snapshot.knows(NODE) && snapshot.get(&NODE.named("", name)).is_none());
    if !unmatched.is_empty() {
        blocker.message += &format!(
            " A folder under nodes/ must have its Node's name, and no Node is called {}.",
            shortened_list(unmatched)
        );
    }
    Some(blocker)
}

/// The blocker for files that are truncated. The plan would not find the range in such a file, and
/// so would leave it unedited.
pub(super) fn check_files_are_complete(move_inputs: MoveInputs<'_>) -> Result<Option<Finding>> {
    let distro = move_inputs.setup.distro;
    let mut places = Vec::new();
    let mut needs = Vec::new();
    for (node, selection) in file_selections_by_node(move_inputs)? {
        for path in distro.node_files(&selection).essential {
            if !distro.is_file_complete(move_inputs.snapshot, node, &path)? {
                places.push(Place::whole_file(node_file(node, &path)));
                needs.push(Need::Files {
                    node: node.into(),
                    paths: vec![path],
                });
            }
        }
    }
    let message = format!(
        "These files lack a part that {} always writes in them. So they are cut short, or are \
         not the right files.",
        distro.name()
    );
    let finding = Finding::new(
        Code::InputMissing,
        message,
        "Run these in the snapshot folder, and plan again.",
    );
    Ok(finding.with_commands_for(&needs).if_found_at(places))
}
