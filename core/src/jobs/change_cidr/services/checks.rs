//! The blockers and risks of recreating the Services.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::Value;

use super::assignment::ServiceEntry;
use super::identities;
use super::survey::Survey;
use crate::cidr;
use crate::distro::Distro;
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::snapshot::views::OwnerReference;
use crate::snapshot::views::{ENDPOINT_SLICE, SERVICE, WithMetadata};

/// The API server's limits on the host bits of a service range. With ServiceCIDRs there is no upper
/// limit.
const FEWEST_HOST_BITS: u8 = 3;
const MOST_HOST_BITS: u8 = 20;

/// The blocker for a range that the distribution or the API server would refuse for its size.
pub(in crate::jobs::change_cidr) fn size(
    new: IpNet,
    distro: &dyn Distro,
    has_service_cidrs: bool,
) -> Option<Finding> {
    let (who, allowed) = match distro.service_range().size_limits_in_bits() {
        Some(limits) => (distro.name(), limits),
        None if has_service_cidrs => ("the API server", FEWEST_HOST_BITS..=u8::MAX),
        None => ("the API server", FEWEST_HOST_BITS..=MOST_HOST_BITS),
    };
    let host_bits = new.max_prefix_len() - new.prefix_len();
    let (code, comparison, limit) = if host_bits > *allowed.end() {
        (Code::RangeTooLarge, "larger", allowed.end())
    } else if host_bits < *allowed.start() {
        (Code::RangeTooSmall, "smaller", allowed.start())
    } else {
        return None;
    };
    let prefix_length = new.max_prefix_len() - limit;
    let message = format!(
        "{new} is {comparison} than a /{prefix_length}, which {who} refuses as a service range."
    );
    Some(Finding::new(code, message, "Choose another size."))
}

/// Finds the kubelets whose `clusterDNS` is in no known service range. That happens if someone has
/// moved the Services by hand, and has left the kubelets out.
pub(super) fn stray_dns(survey: &Survey<'_>) -> Result<Option<Finding>> {
    let snapshot = survey.move_inputs.snapshot;
    let service_range = survey.move_inputs.setup.distro.service_range();
    let mut known_ranges = survey.allocating.clone();
    for replacement in &survey.replacements {
        known_ranges.push(replacement.new);
        known_ranges.extend(&replacement.old);
    }
    let is_stray = |server: &IpNet| {
        let is_service_ip = survey.ips.new_ip_of(server.addr()).is_some();
        !cidr::is_reserved(*server)
            && !is_service_ip
            && !known_ranges.iter().any(|range| range.contains(server))
    };

    let mut places = Vec::new();
    for setting in service_range.name_server_settings(snapshot)? {
        let mut servers = cidr::scan(&setting.text).map(|mention| mention.range);
        if let Some(server) = servers.find(is_stray) {
            places.push(setting.place.with_detail(server.addr()));
        }
    }
    let message = "These kubelets give pods a name server that is in no service range. If the \
        DNS Service once had that address, the pods have no DNS.";
    let remedy =
        "If so, list the range that it had under `previous` in the intent, and leave `pods` out.";
    Ok(Finding::new(Code::StrayDns, message, remedy).if_found_at(places))
}

/// The findings about the outage, and about what is lost when the Services are recreated.
pub(super) fn costs(survey: &Survey<'_>, replaces_pods: bool) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    if replaces_pods {
        findings.push(outage(survey.keeps_old_ips));
    }
    if survey.keeps_old_ips && survey.moves_any_service() {
        let network = survey.move_inputs.setup.network;
        findings.extend(network.check_calls_to_old_service_ips(survey.move_inputs.snapshot)?);
    }
    findings.extend(identities::check(survey)?);
    findings.extend(costs_of_recreating_services(survey)?);
    Ok(findings)
}

fn outage(keeps_old_ips: bool) -> Finding {
    let message = if keeps_old_ips {
        "Each Service fails for a moment while it is recreated, including those of the API and \
         of DNS. DNS may cache that failure. Until the pods are replaced, calls to an old IP \
         come from a node's address, which a network policy may drop. After that, the old IPs \
         stop working."
    } else {
        "The Services cannot keep their old IPs during the move. So from the first deletion \
         until it is replaced, a pod has no DNS, cannot reach the API, and reaches no Service at \
         an IP that it knows. Node ports fail while the pods are down."
    };
    Finding::new(
        Code::ServiceOutage,
        message,
        "Choose a time when the cluster may be unavailable.",
    )
}

fn costs_of_recreating_services(survey: &Survey<'_>) -> Result<Vec<Finding>> {
    let mut load_balancers = Vec::new();
    let mut pinned = Vec::new();
    for service in survey.ips.moving() {
        let place = || Place::object(&service.object.id);
        if service.value["spec"]["type"] == "LoadBalancer" {
            load_balancers.push(place());
        }
        if let Some(owner) = who_sets_old_ip(survey, service)? {
            pinned.push(place().with_detail(owner));
        }
    }
    let mut findings = Vec::new();
    findings.extend(
        Finding::new(
            Code::DependentsDeleted,
            "These objects are owned by a Service \
        that is recreated. They are deleted with it, and a rollback does not bring them back.",
            "Remove the owner reference, unless a controller creates them again.",
        )
        .if_found_at(dependents(survey)?),
    );
    let message = "These Services' load balancers are deleted with them, and the new ones may \
        have other addresses or DNS names.";
    let remedy = "Reserve each address as its controller's documentation describes, or be ready to \
    change your DNS records.";
    findings
        .extend(Finding::new(Code::BalancerRecreated, message, remedy).if_found_at(load_balancers));
    findings.extend(
        Finding::new(
            Code::AddressPinned,
            "Whatever manages these Services names \
        their old cluster IP. After the move, the API server refuses its updates, and it cannot \
        create them again.",
            "Put the new IP in the Service's manifest or chart, or remove the IP from there.",
        )
        .if_found_at(pinned),
    );
    if survey.has_service_cidrs && survey.moves_any_service() {
        findings.push(Finding::new(
            Code::ExtraRange,
            "If you only need more room, this cluster \
            can have a second ServiceCIDR, with no outage.",
            "Create a ServiceCIDR for the new range instead of applying this plan.",
        ));
    }
    Ok(findings)
}

/// The tool or manifest, if any, that sets the old cluster IP each time it writes the Service.
fn who_sets_old_ip(survey: &Survey<'_>, service: &ServiceEntry<'_>) -> Result<Option<String>> {
    if service.is_api() {
        return Ok(None);
    }
    if service.is_dns() {
        let distro = survey.move_inputs.setup.distro;
        let required = survey
            .replacements
            .iter()
            .filter_map(|replacement| distro.service_range().required_dns_address(replacement.new));
        let required: Vec<IpAddr> = required.collect();
        // kubeadm expects DNS at a fixed offset in the range. That is a problem only if the plan
        // gives the Service another address.
        if required.iter().any(|ip| service.after.contains(ip)) {
            return Ok(None);
        }
        if !required.is_empty() {
            return Ok(Some(format!(
                "{}, which wants the range's tenth address for it",
                distro.name()
            )));
        }
    }

    let annotations = &service.value["metadata"]["annotations"];
    let last_applied = annotations["kubectl.kubernetes.io/last-applied-configuration"].as_str();
    let last_applied: Value = last_applied
        .and_then(|text| text.parse().ok())
        .unwrap_or_default();
    if last_applied["spec"]["clusterIP"]
        .as_str()
        .is_some_and(|ip| !ip.is_empty())
    {
        return Ok(Some("the manifest that was last applied".into()));
    }

    if !service.object.json_may_contain("\"f:clusterIP\"") {
        return Ok(None);
    }
    let with_managed_fields: Value = service.object.read()?;
    let managed_fields = &with_managed_fields["metadata"]["managedFields"];
    for entry in managed_fields.as_array().into_iter().flatten() {
        if entry["fieldsV1"]["f:spec"].get("f:clusterIP").is_some()
            && let Some(manager) = entry["manager"].as_str()
            && !["kuberefit", "kube-apiserver"].contains(&manager)
        {
            return Ok(Some(manager.to_owned()));
        }
    }
    Ok(None)
}

/// What the garbage collector deletes with the Services, among the kinds that the snapshot has.
fn dependents(survey: &Survey<'_>) -> Result<Vec<Place>> {
    let moving: BTreeSet<String> = survey
        .ips
        .moving()
        .map(|service| service.object.id.full_name())
        .collect();
    let mut places = Vec::new();
    for object in survey.move_inputs.snapshot.every_object() {
        // This quick test saves parsing most objects.
        let may_belong_to_service = match &object.pod_controller {
            Some(owner) => owner.is(SERVICE),
            None => {
                object.json_may_contain("\"Service\"") && object.json_may_contain("ownerReferences")
            }
        };
        if !may_belong_to_service || object.id.is(ENDPOINT_SLICE) {
            continue;
        }
        let is_recreated = |owner: &OwnerReference| {
            owner.kind == SERVICE.name
                && moving.contains(&format!("{}/{}", object.id.namespace, owner.name))
        };
        let owners = object.view::<WithMetadata>()?.metadata.owner_references;
        if !owners.is_empty() && owners.iter().all(is_recreated) {
            places.push(Place::object(&object.id));
        }
    }
    Ok(places)
}
