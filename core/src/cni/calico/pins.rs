//! Finds the annotations and CNI settings that tie pods to one of Calico's old pools. Such pods
//! could not start once a move has disabled that pool.
//!
//! A "pin" here is such a tie to a pool, and has nothing to do with nodes.

use std::collections::BTreeSet;

use serde_json::Value;

use super::cni_config;
use super::survey::Survey;
use crate::cidr;
use crate::cni::PoolRequest;
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::ranges::RangeMove;
use crate::snapshot::Object;
use crate::snapshot::views::{CRON_JOB, DAEMON_SET, DEPLOYMENT, NAMESPACE, STATEFUL_SET};

/// The annotations with which a pod or its namespace asks for certain pools or addresses.
pub(super) const ANNOTATIONS: [&str; 4] = [
    "cni.projectcalico.org/ipv6pools",
    "cni.projectcalico.org/ipv4pools",
    "cni.projectcalico.org/ipAddrs",
    "cni.projectcalico.org/ipAddrsNoIpam",
];

struct Search<'a> {
    survey: &'a Survey<'a>,
    ranges: &'a RangeMove,
}

pub(super) fn check(survey: &Survey<'_>, request: &PoolRequest<'_>) -> Result<Vec<Finding>> {
    let search = Search {
        survey,
        ranges: request.ranges,
    };
    let mut with_running_pods = Vec::new();
    let mut without_pods = Vec::new();
    for object in request
        .evicted_pods
        .iter()
        .filter(|object| may_have_pin(object))
    {
        with_running_pods.extend(search.pin_in(object, &object.view::<Value>()?));
    }
    with_running_pods.extend(search.pin_in_cni_config()?);

    let namespaces_with_evictions: BTreeSet<&String> = request
        .evicted_pods
        .iter()
        .map(|object| &object.id.namespace)
        .collect();
    for object in survey.snapshot.all(NAMESPACE) {
        let pin = search.pin_in(object, &object.view::<Value>()?);
        if namespaces_with_evictions.contains(&object.id.name) {
            with_running_pods.extend(pin);
        } else {
            without_pods.extend(pin);
        }
    }
    // A pod's annotation must be removed from its workload, so list both in the same finding.
    let workloads = search.pins_in_workloads()?;
    if with_running_pods.is_empty() {
        without_pods.extend(workloads);
    } else {
        with_running_pods.extend(workloads);
    }

    let remedy = "Remove the annotation or setting before the move. Afterwards, it can name the \
        new pool or an address in it.";
    let findings = [
        Finding::new(
            Code::PodsPinned,
            "These annotations or settings tie running pods to the \
            old pool. Once evicted, those pods would never start again.",
            remedy,
        )
        .if_found_at(with_running_pods),
        Finding::new(
            Code::PoolPinned,
            "These objects are tied to the old pool. They have no pod \
            in it now, and none of their pods would start after the move.",
            remedy,
        )
        .if_found_at(without_pods),
    ];
    Ok(findings.into_iter().flatten().collect())
}

fn may_have_pin(object: &Object) -> bool {
    ANNOTATIONS.iter().any(|key| object.json_may_contain(key))
}

impl Search<'_> {
    /// Whether a JSON list names an old range, an address in one, or an old pool.
    fn names_old_pool(&self, list: &str) -> bool {
        let names_range =
            cidr::scan(list).any(|mention| self.ranges.must_move(mention.range.trunc()));
        names_range
            || list
                .split('"')
                .any(|word| self.survey.old_pools.iter().any(|pool| pool.name() == word))
    }

    /// The place of an annotation that names an old pool, if there is one. `annotated` is the part
    /// of the object that has `metadata`: the object itself, or its pod template.
    fn pin_in(&self, object: &Object, annotated: &Value) -> Option<Place> {
        let annotations = &annotated["metadata"]["annotations"];
        let key = ANNOTATIONS.iter().find(|key| {
            annotations[key]
                .as_str()
                .is_some_and(|list| self.names_old_pool(list))
        })?;
        Some(Place::object(&object.id).with_detail(key))
    }

    fn pin_in_cni_config(&self) -> Result<Option<Place>> {
        let Some((object, config)) = cni_config(self.survey.snapshot)? else {
            return Ok(None);
        };
        let key = if self.survey.new.addr().is_ipv4() {
            "ipv4_pools"
        } else {
            "ipv6_pools"
        };
        let list = config
            .split_once(&format!("\"{key}\""))
            .and_then(|(_, rest)| rest.split(']').next());
        Ok(list
            .filter(|list| self.names_old_pool(list))
            .map(|_| Place::object(&object.id).with_detail(key)))
    }

    fn pins_in_workloads(&self) -> Result<Vec<Place>> {
        let mut places = Vec::new();
        for kind in [DEPLOYMENT, STATEFUL_SET, DAEMON_SET, CRON_JOB] {
            for object in self
                .survey
                .snapshot
                .all(kind)
                .filter(|object| may_have_pin(object))
            {
                let value: Value = object.read()?;
                let spec = value
                    .pointer("/spec/jobTemplate/spec")
                    .unwrap_or(&value["spec"]);
                places.extend(self.pin_in(object, &spec["template"]));
            }
        }
        Ok(places)
    }
}
