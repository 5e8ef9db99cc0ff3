//! What stands in the way of making the Services again, and what that costs.

use std::collections::BTreeSet;

use ipnet::IpNet;
use serde_json::Value;

use super::addresses::Held;
use super::survey::Survey;
use crate::error::Result;
use crate::hostfile::flags;
use crate::jobs::change_cidr::Distribution;
use crate::jobs::change_cidr::pods::Pods;
use crate::plan::{Code, Finding, Place};
use crate::platform::{kubeadm, microk8s};
use crate::snapshot::views::{
    ADMISSION, BUDGET, Described, ENDPOINT_SLICE, NODE, Owner, POD, Pod, SERVICE,
};
use crate::snapshot::{Object, node_file};
use crate::{cidr, manifest};

pub(super) fn size(new: IpNet, distribution: Distribution, has_cidrs: bool) -> Option<Finding> {
    let (bits, is_kubeadm) = (
        new.max_prefix_len() - new.prefix_len(),
        distribution == Distribution::Kubeadm,
    );
    let (who, fewest) = if is_kubeadm {
        ("kubeadm", 4)
    } else {
        ("the API server", 3)
    };
    let refusal = |code, word: &str, bits: u8| {
        let limit = new.max_prefix_len() - bits;
        Finding::new(
            code,
            format!("{new} is {word} than a /{limit}, which {who} refuses as a service range."),
            "Choose another size.",
        )
    };
    match bits {
        21.. if is_kubeadm || !has_cidrs => Some(refusal(Code::RangeTooLarge, "larger", 20)),
        _ => (bits < fewest).then(|| refusal(Code::RangeTooSmall, "smaller", fewest)),
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Whether a webhook hears of the creation or deletion of any of these.
fn intercepts(webhook: &Value, resources: &[&str]) -> bool {
    let has = |list: &Value, words: &[&str]| {
        items(list)
            .filter_map(Value::as_str)
            .any(|own| own.starts_with('*') || words.contains(&own))
    };
    items(&webhook["rules"]).any(|rule| {
        has(&rule["apiGroups"], &[""])
            && has(&rule["resources"], resources)
            && has(&rule["operations"], &["CREATE", "DELETE"])
    })
}

fn admission<'s>(survey: &Survey<'s>) -> Result<Vec<(&'s Object, Value)>> {
    ADMISSION
        .iter()
        .flat_map(|kind| survey.snapshot.all(*kind))
        .map(|object| Ok((object, object.read()?)))
        .collect()
}

pub(super) fn webhooks(survey: &Survey<'_>, renews: bool) -> Result<Option<Finding>> {
    let mut places = Vec::new();
    for (object, value) in admission(survey)? {
        for webhook in items(&value["webhooks"]).filter(|own| {
            own["failurePolicy"] != "Ignore" && intercepts(own, &["services", "pods"])
        }) {
            let [namespace, name] = ["namespace", "name"].map(|key| {
                webhook["clientConfig"]["service"][key]
                    .as_str()
                    .unwrap_or_default()
            });
            let id = SERVICE.named(namespace, name);
            let loses_pods =
                renews && !survey.bridges && !name.is_empty() && intercepts(webhook, &["pods"]);
            let is_cut_off = loses_pods || survey.addresses.moving().any(|own| own.object.id == id);
            places.extend(
                is_cut_off.then(|| Place::object(&object.id).with(format!("through {id}"))),
            );
        }
    }
    let message = "These webhooks must approve Services or pods, and the plan deletes their own Service or all their pods. After that, nothing that would bring them back can be made.";
    Ok(Finding::new(
        Code::WebhookDeadlock,
        message,
        "Set their failurePolicy to Ignore for the move, and plan again.",
    )
    .if_found_at(places))
}

/// Whether a Service may have its old address as an external one. A refusal would come only after its deletion.
pub(super) fn can_bridge(survey: &Survey<'_>) -> Result<bool> {
    let denies = |node: &&str| {
        let files = [
            microk8s::API_SERVER.to_owned(),
            kubeadm::manifest_path(kubeadm::API_SERVER),
        ];
        let mut texts = files
            .iter()
            .filter_map(|path| survey.snapshot.file(&node_file(node, path)));
        texts.any(|text| String::from_utf8_lossy(text).contains("DenyServiceExternalIPs"))
    };
    let is_guarded = admission(survey)?.iter().any(|(_, value)| {
        items(&value["webhooks"]).any(|webhook| intercepts(webhook, &["services"]))
            || value["spec"].to_string().contains("externalIPs")
    });
    // An address that one Service leaves and another takes cannot be both's.
    let is_reused = survey
        .addresses
        .moving()
        .any(|own| !own.is_api() && survey.api.is_some_and(|api| own.before.contains(&api)));
    Ok(!is_guarded && !is_reused && !survey.planes.iter().any(denies))
}

/// Who sends the old address along with the Service.
fn pinned_by(survey: &Survey<'_>, own: &Held<'_>) -> Option<String> {
    if own.is_dns() && survey.distribution == Distribution::Kubeadm {
        let is_tenth = survey
            .shifts
            .iter()
            .any(|shift| cidr::nth(shift.new, 10).is_some_and(|tenth| own.after.contains(&tenth)));
        return (!is_tenth).then(|| "kubeadm, which wants the range's tenth address for it".into());
    }
    let metadata = &own.value["metadata"];
    let applied = metadata["annotations"]["kubectl.kubernetes.io/last-applied-configuration"]
        .as_str()
        .and_then(|text| text.parse::<Value>().ok());
    let by_hand = applied.filter(|applied| {
        applied["spec"]["clusterIP"]
            .as_str()
            .is_some_and(|own| !own.is_empty())
    });
    let whole: Option<Value> = own
        .object
        .may_contain("\"f:clusterIP\"")
        .then(|| own.object.read().ok())
        .flatten();
    let mut managers = whole
        .iter()
        .flat_map(|whole| items(&whole["metadata"]["managedFields"]))
        .filter(|each| each["fieldsV1"]["f:spec"].get("f:clusterIP").is_some());
    let manager = managers.find_map(|each| {
        each["manager"]
            .as_str()
            .filter(|name| !["kuberefit", "kube-apiserver"].contains(name))
    });
    by_hand
        .map(|_| "the manifest that was last applied")
        .or(manager)
        .filter(|_| !own.is_api())
        .map(str::to_owned)
}

/// What the garbage collector takes with the Services, of the kinds that the snapshot has.
fn dependents(survey: &Survey<'_>) -> Result<Vec<Place>> {
    let moving: BTreeSet<String> = survey
        .addresses
        .moving()
        .map(|own| own.object.id.full_name())
        .collect();
    let may_go = |own: &&Object| {
        !own.id.is(ENDPOINT_SLICE)
            && own.pod_owner.as_ref().map_or_else(
                || own.may_contain("\"Service\"") && own.may_contain("ownerReferences"),
                |owner| owner.is(SERVICE),
            )
    };
    let mut places = Vec::new();
    for object in survey.snapshot.every_object().filter(may_go) {
        let owners = object.view::<Described>()?.metadata.owner_references;
        let goes = |own: &Owner| {
            own.kind == SERVICE.name
                && moving.contains(&format!("{}/{}", object.id.namespace, own.name))
        };
        places.extend(
            (!owners.is_empty() && owners.iter().all(goes)).then(|| Place::object(&object.id)),
        );
    }
    Ok(places)
}

/// The kubelets that give pods a name server in no range that the cluster shows, as a move by hand may leave them.
pub(super) fn stray_dns(survey: &Survey<'_>) -> Result<Option<Finding>> {
    let known = || {
        survey
            .shifts
            .iter()
            .flat_map(|shift| shift.old.iter().chain([&shift.new]))
            .chain(&survey.serving)
    };
    let is_stray = |own: &IpNet| {
        !cidr::is_reserved(*own)
            && survey.addresses.successor(own.addr()).is_none()
            && !known().any(|range| range.contains(own))
    };
    let (mut places, mut sound) = (Vec::new(), None);
    for node in survey.snapshot.all(NODE).map(|object| &*object.id.name) {
        let path = if survey.distribution == Distribution::Kubeadm {
            kubeadm::KUBELET_CONFIG
        } else {
            microk8s::KUBELET
        };
        let content = survey.snapshot.file(&node_file(node, path));
        if content == sound {
            continue;
        }
        let servers =
            survey
                .snapshot
                .read_node_file(node, path, |text| match survey.distribution {
                    Distribution::Kubeadm => Ok(manifest::read_mapping(text)?.unwrap_or_default()
                        ["clusterDNS"]
                        .to_string()),
                    Distribution::MicroK8s => Ok(flags::value(text, "cluster-dns")
                        .map(|flag| flag.value)
                        .unwrap_or_default()),
                })?;
        let stray = cidr::scan(&servers.unwrap_or_default())
            .map(|mention| mention.range)
            .find(is_stray);
        sound = content.filter(|_| stray.is_none());
        places.extend(stray.map(|own| Place::file(node_file(node, path), None).with(own.addr())));
    }
    let message = "These kubelets give pods a name server that is in no service range. If the DNS Service once had that address, the pods have no DNS.";
    let remedy =
        "If so, list the range that it had under `previous` in the intent, and leave `pods` out.";
    Ok(Finding::new(Code::StrayDns, message, remedy).if_found_at(places))
}

/// kubeadm gives every kubelet a name server. Where its files name none, that is kept elsewhere.
pub(super) fn unseen_dns(survey: &Survey<'_>) -> Result<Option<Finding>> {
    let mut places = Vec::new();
    for node in survey
        .snapshot
        .all(NODE)
        .filter(|_| survey.distribution == Distribution::Kubeadm)
    {
        let mut is_seen = false;
        let flags = kubeadm::KUBELET_FLAGS.map(|(path, _)| (path, "cluster-dns"));
        for (path, word) in [(kubeadm::KUBELET_CONFIG, "clusterDNS")]
            .into_iter()
            .chain(flags)
        {
            is_seen |= survey
                .snapshot
                .read_node_file(&node.id.name, path, |text| Ok(text.contains(word)))?
                == Some(true);
        }
        places.extend(
            (!is_seen)
                .then(|| Place::file(node_file(&node.id.name, kubeadm::KUBELET_CONFIG), None)),
        );
    }
    let message = "Neither these settings nor their kubelets' flags have a name server, so the plan moves none there.";
    let remedy = "Check that each copy is whole. If the address is in a --config-dir, move it into this file.";
    Ok(Finding::new(Code::NotChecked, message, remedy).if_found_at(places))
}

pub(super) fn costs(survey: &Survey<'_>, renews: bool) -> Result<Vec<Finding>> {
    let moving = || survey.addresses.moving();
    let outage = match survey.bridges {
        true => {
            "Each Service, the API's and DNS included, fails for a moment as it is made again, and DNS may remember that for its cache's time. Until the pods are replaced, calls to an old address come from a node's address, which a network policy may drop. Then the old addresses stop working."
        }
        false => {
            "The Services cannot keep their old addresses meanwhile. So from the first deletion until it is replaced, a pod has no DNS, cannot reach the API, and reaches no Service at an address that it knows. Node ports fail while the pods are down."
        }
    };
    let mut findings = Vec::from_iter(renews.then(|| {
        Finding::new(
            Code::ServiceOutage,
            outage,
            "Plan for a time in which the cluster may not serve.",
        )
    }));
    let balanced = moving()
        .filter(|own| own.value["spec"]["type"] == "LoadBalancer")
        .map(|own| Place::object(&own.object.id));
    let pinned = moving()
        .filter_map(|own| Some(Place::object(&own.object.id).with(pinned_by(survey, own)?)));
    let others = [
        Finding::new(Code::DependentsDeleted, "These are owned by a Service that is made again. They are deleted with it, and no rollback brings them back.", "Take the owner reference out, unless a controller makes them again.").if_found_at(dependents(survey)?),
        Finding::new(Code::BalancerRecreated, "These Services' load balancers are deleted with them, and the new ones may have other addresses or DNS names.", "Pin each address in the way that its controller has, or be ready to change your DNS records.").if_found_at(balanced),
        Finding::new(Code::AddressPinned, "These Services were given their address by their owners. The API will refuse their next update, and cannot make them again.", "Put the new address at the source, or take it out there.").if_found_at(pinned),
        (survey.has_cidrs && moving().next().is_some()).then(|| Finding::new(Code::ExtraRange, "If you only need more room, this cluster can have a second ServiceCIDR, with no outage.", "Create one for the new range, in place of this plan.")),
    ];
    findings.extend(others.into_iter().flatten());
    if !renews {
        return Ok(findings);
    }

    let (mut replaced, mut stale) = (Pods::none(survey.snapshot)?, Vec::new());
    for object in survey.snapshot.all(POD) {
        match object.view::<Pod>()? {
            pod if pod.is_ending() || (pod.is_static() && pod.spec.host_network) => {}
            pod if pod.is_replaced() => replaced.add(object, pod),
            _ => stale.push(Place::object(&object.id)),
        }
    }
    let mut hazards = replaced.check();
    hazards.retain(|finding| survey.bridges || finding.code != "eviction-refused");
    let budgets = survey
        .snapshot
        .all(BUDGET)
        .filter(|_| !survey.bridges)
        .map(|budget| Place::object(&budget.id));
    let others = [
        Finding::new(Code::PodsStale, "Nothing would recreate these pods, so the plan leaves them. They keep the old addresses of DNS and the API, which stop working.", "Recreate them yourself after the move.").if_found_at(stale),
        Finding::new(Code::BudgetsBypassed, "Pods without DNS may not be ready, and could then never be evicted. So all are deleted at once, whatever these disruption budgets say.", "Stop by hand first whatever must go down in order.").if_found_at(budgets),
    ];
    Ok(findings
        .into_iter()
        .chain(hazards)
        .chain(others.into_iter().flatten())
        .collect())
}
