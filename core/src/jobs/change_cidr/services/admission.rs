//! Finds the admission webhooks and policies that could refuse a recreated Service or pod. A move
//! of the Services deletes each one first, so a refusal would leave it missing.

use serde_json::Value;

use super::survey::Survey;
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::snapshot::views::{ADMISSION, SERVICE};
use crate::snapshot::{Object, Snapshot};

/// The name of the core API group, which has Services and pods.
const CORE_GROUP: &str = "";

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Whether a list in a webhook's rule has one of these words, or a wildcard.
fn matches_any(list: &Value, words: &[&str]) -> bool {
    items(list)
        .filter_map(Value::as_str)
        .any(|entry| entry.starts_with('*') || words.contains(&entry))
}

/// Whether a webhook is asked about the creation or deletion of any of these core resources.
fn intercepts(webhook: &Value, resources: &[&str]) -> bool {
    items(&webhook["rules"]).any(|rule| {
        matches_any(&rule["apiGroups"], &[CORE_GROUP])
            && matches_any(&rule["resources"], resources)
            && matches_any(&rule["operations"], &["CREATE", "DELETE"])
    })
}

fn admission_objects(snapshot: &Snapshot) -> impl Iterator<Item = &Object> {
    ADMISSION.iter().flat_map(|kind| snapshot.all(*kind))
}

/// The blocker for webhooks that must approve new Services or pods, and whose own Service or pods
/// the plan deletes. With the webhook down, those could never be created again.
pub(super) fn check_webhooks(survey: &Survey<'_>, replaces_pods: bool) -> Result<Option<Finding>> {
    let deletes_all_pods = replaces_pods && !survey.keeps_old_ips;
    let mut places = Vec::new();
    for object in admission_objects(survey.move_inputs.snapshot) {
        let configuration: Value = object.read()?;
        for webhook in items(&configuration["webhooks"]) {
            if webhook["failurePolicy"] == "Ignore" || !intercepts(webhook, &["services", "pods"]) {
                continue;
            }
            let reference = &webhook["clientConfig"]["service"];
            let Some(name) = reference["name"].as_str() else {
                continue;
            };
            let service = SERVICE.named(reference["namespace"].as_str().unwrap_or_default(), name);
            let loses_service = survey
                .ips
                .moving()
                .any(|moving| moving.object.id == service);
            let loses_pods = deletes_all_pods && intercepts(webhook, &["pods"]);
            if loses_service || loses_pods {
                places.push(Place::object(&object.id).with_detail(format!("through {service}")));
            }
        }
    }
    let message = "These webhooks must approve every new Service or pod. The plan deletes their \
        own Service, or all their pods. With the webhook down, neither could be created again.";
    let remedy = "Set their failurePolicy to Ignore for the move, and plan again.";
    Ok(Finding::new(Code::WebhookDeadlock, message, remedy).if_found_at(places))
}

/// Whether it is safe to give each Service its old IP as an external IP. Admission often forbids
/// external IPs, and by the time it refused the new Service, the old one would be gone. So any
/// webhook on Services counts as unsafe, as does any policy that mentions `externalIPs`.
pub(super) fn allows_old_ips(survey: &Survey<'_>) -> Result<bool> {
    let snapshot = survey.move_inputs.snapshot;
    let network = survey.move_inputs.setup.network;
    if !network.lets_pods_reach_external_ips(snapshot)? {
        return Ok(false);
    }
    for object in admission_objects(snapshot) {
        let value: Value = object.read()?;
        let intercepts_services =
            items(&value["webhooks"]).any(|webhook| intercepts(webhook, &["services"]));
        if intercepts_services || value["spec"].to_string().contains("externalIPs") {
            return Ok(false);
        }
    }
    let service_range = survey.move_inputs.setup.distro.service_range();
    for node in &survey.control_planes {
        let server = service_range.api_server(snapshot, node)?;
        if server.arguments.contains("DenyServiceExternalIPs") {
            return Ok(false);
        }
    }
    // If the API's Service takes over another Service's IP, that other Service cannot also keep the
    // IP as an external one.
    let mut others = survey.ips.moving().filter(|service| !service.is_api());
    let is_taken_over = survey
        .api_address
        .is_some_and(|address| others.any(|service| service.before.contains(&address)));
    Ok(!is_taken_over)
}

/// The risk that the AWS Load Balancer Controller takes over recreated Services. Its webhook gives
/// its own class to each new Service of type LoadBalancer that has none.
pub(super) fn check_balancer_class(survey: &Survey<'_>) -> Option<Finding> {
    let mut configurations = admission_objects(survey.move_inputs.snapshot);
    if !configurations.any(|object| object.json_may_contain("mservice.elbv2.k8s.aws")) {
        return None;
    }
    let without_class = survey.ips.moving().filter(|service| {
        let spec = &service.value["spec"];
        spec["type"] == "LoadBalancer" && spec["loadBalancerClass"].is_null()
    });
    let message = "The AWS Load Balancer Controller's webhook would give these Services its class \
        when they are recreated. Each would get a Network Load Balancer, which is internal by \
        default. The run stops before it deletes such a Service.";
    let remedy = "Set enableServiceMutatorWebhook to false in the controller's chart for the move.";
    Finding::new(Code::BalancerClassAdded, message, remedy)
        .if_found_at(without_class.map(|service| Place::object(&service.object.id)))
}
