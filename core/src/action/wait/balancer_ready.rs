//! Waits until an AWS load balancer has an address, or has moved to its new subnets. AWS itself is
//! not asked: the step reads only the Service, and the Events that the controller writes about it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::action::wait::ConditionKind;
use crate::action::{
    ApiPath, Context, Decision, Description, Executor, Query, Right, Settings, Stability, Subject,
};
use crate::aws::{self, annotation_key};
use crate::error::Result;
use crate::snapshot::views::Event;
use crate::snapshot::views::{EVENT, Service};
use crate::snapshot::{Object, ObjectRef, Snapshot};

const SUCCESS_REASONS: [&str; 2] = ["EnsuredLoadBalancer", "SuccessfullyReconciled"];
const FAILURE_REASONS: [&str; 4] = [
    "SyncLoadBalancerFailed",
    "CreatingLoadBalancerFailed",
    "FailedBuildModel",
    "FailedDeployModel",
];
/// The length of a timestamp up to its whole seconds.
const UP_TO_SECONDS: usize = "2026-01-01T00:00:00".len();

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct BalancerReady {
    /// The Service or the Ingress.
    pub service: ObjectRef,
    /// Whether the controller must report success after the subnets were last set. Otherwise it
    /// is enough that the Service has an address.
    #[serde(rename = "synced")]
    pub must_sync: bool,
}

impl ConditionKind for BalancerReady {
    fn subject(&self) -> Subject<'_> {
        Subject::Object(self.service.clone())
    }

    fn describe(&self) -> Description {
        let service = &self.service;
        Description::new(if self.must_sync {
            format!("Wait until the controller reports success for {service}")
        } else {
            format!("Wait until {service} has an address")
        })
    }

    fn rights(&self) -> Vec<Right> {
        Right::to(&["list"], ApiPath::all(EVENT, &self.service.namespace))
    }

    fn executor(&self) -> Box<dyn Executor + '_> {
        Box::new(Watcher {
            balancer: self,
            success: Stability::default(),
        })
    }
}

struct Watcher<'a> {
    balancer: &'a BalancerReady,
    /// How long the success has been reported. The step lets more than a second pass, because Event
    /// times are in whole seconds. If the plan edited the Service again within the same second,
    /// this Event would count as a success for that edit too.
    success: Stability,
}

impl Executor for Watcher<'_> {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        let service = &self.balancer.service;
        vec![Query::get(service), Query::list(EVENT, &service.namespace)]
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        let BalancerReady {
            service: id,
            must_sync,
        } = self.balancer;
        let Some(service) = observed.get(id) else {
            return Ok(Decision::Wait(format!("{id} does not exist yet")));
        };
        if !must_sync && service.view::<Service>()?.load_balancer_address().is_some() {
            return Ok(Decision::Done);
        }
        let report = latest_report(service, observed)?;
        if *must_sync && report.as_ref().is_some_and(|report| report.is_success) {
            if self.success.is_stable_in_state("success", context.now) {
                return Ok(Decision::Done);
            }
            return Ok(Decision::Poll(
                "the controller has just reported success".into(),
            ));
        }
        self.success.reset();
        let failure = report.filter(|report| !report.is_success);
        let reason = if let Some(failure) = failure {
            format!("the controller reports: {}", failure.cause()?)
        } else if *must_sync {
            format!("the controller has not reported on {id} since it changed")
        } else {
            format!("{id} has no address")
        };
        Ok(Decision::Wait(reason))
    }
}

/// An Event in which the controller reports success or failure.
struct Report<'s> {
    object: &'s Object,
    event: Event,
    is_success: bool,
}

impl Report<'_> {
    fn cause(self) -> Result<String> {
        let failure = aws::read_event(&self.object.read::<Value>()?)?;
        Ok(failure.map_or(self.event.reason, |failure| failure.message))
    }
}

/// The latest report since the subnets were set. If a success and a failure have the same time,
/// which is in whole seconds, the success wins.
fn latest_report<'s>(service: &Object, observed: &'s Snapshot) -> Result<Option<Report<'s>>> {
    let since = time_of_subnet_change(&service.read()?);
    let mut reports = Vec::new();
    for object in observed.all(EVENT) {
        let event: Event = object.read()?;
        let is_success = SUCCESS_REASONS.contains(&event.reason.as_str());
        let is_report = is_success || FAILURE_REASONS.contains(&event.reason.as_str());
        let is_about_service = service.uid.as_ref() == Some(&event.involved_object.uid);
        if is_report && is_about_service && event.time() >= since.as_str() {
            reports.push(Report {
                object,
                event,
                is_success,
            });
        }
    }
    Ok(reports
        .into_iter()
        .max_by_key(|report| (report.event.time().to_owned(), report.is_success)))
}

/// When the field manager of the subnets annotation last changed the Service.
fn time_of_subnet_change(service: &Value) -> String {
    let key = format!(
        "f:{}",
        annotation_key(service["kind"].as_str().unwrap_or_default(), "subnets")
    );
    let managers = service["metadata"]["managedFields"]
        .as_array()
        .into_iter()
        .flatten();
    let times = managers
        .filter(|manager| {
            manager["fieldsV1"]["f:metadata"]["f:annotations"]
                .get(&key)
                .is_some()
        })
        .filter_map(|manager| manager["time"].as_str()?.get(..UP_TO_SECONDS));
    times.max().unwrap_or_default().to_owned()
}
