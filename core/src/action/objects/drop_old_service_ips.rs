//! Removes the old cluster IPs that Services have kept as `externalIPs` during a move of the
//! service range. The pods that had not been replaced yet still used those IPs.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::action::request::ALL_NAMESPACES;
use crate::action::{
    ActionKind, ApiPath, Behavior, Context, Decision, Description, Executor, Operation, Query,
    Right, Settings, State, StepHistory, Subject,
};
use crate::error::Result;
use crate::object_addresses;
use crate::object_addresses::OLD_IPS_ANNOTATION;
use crate::snapshot::views::{SERVICE, WithMetadata};
use crate::snapshot::{Object, Snapshot};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct DropOldServiceIps {}

/// The Services that still have their old cluster IPs as `externalIPs`.
pub(crate) fn services_with_old_ips(snapshot: &Snapshot) -> Result<Vec<&Object>> {
    let mut services = Vec::new();
    for object in snapshot
        .all(SERVICE)
        .filter(|object| object.json_may_contain(OLD_IPS_ANNOTATION))
    {
        let annotations = object.view::<WithMetadata>()?.metadata.annotations;
        if annotations.contains_key(OLD_IPS_ANNOTATION) {
            services.push(object);
        }
    }
    Ok(services)
}

fn without_old_ips(object: &Object) -> Result<Value> {
    let mut service = object.read()?;
    object_addresses::drop_old_ips(&mut service);
    Ok(service)
}

impl ActionKind for DropOldServiceIps {
    fn subject(&self) -> Subject<'_> {
        Subject::Cluster
    }

    fn behavior(&self) -> Behavior {
        Behavior {
            can_stop_midway: true,
            ..Behavior::OBJECT_EDIT
        }
    }

    fn describe(&self) -> Description {
        Description::new("Remove the old cluster IP from each Service's externalIPs")
    }

    fn rights(&self) -> Vec<Right> {
        Right::to(&["list", "patch"], ApiPath::all(SERVICE, ALL_NAMESPACES))
    }

    fn guard(&self, snapshot: &Snapshot) -> Result<State> {
        Ok(State::done_if(services_with_old_ips(snapshot)?.is_empty()))
    }

    fn simulate(&self, _: &str, snapshot: &mut Snapshot) -> Result<()> {
        for object in services_with_old_ips(&snapshot.clone())? {
            snapshot.put(&object.id, &without_old_ips(object)?);
        }
        Ok(())
    }

    fn executor(&self, _: &StepHistory) -> Box<dyn Executor + '_> {
        Box::new(self)
    }
}

impl Executor for &DropOldServiceIps {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        vec![Query::list(SERVICE, ALL_NAMESPACES)]
    }

    fn decide(&mut self, observed: &Snapshot, _: &Context<'_>) -> Result<Decision> {
        let mut patches = Vec::new();
        for object in services_with_old_ips(observed)? {
            patches.push(Operation::patch(object, &without_old_ips(object)?)?);
        }
        Ok(if patches.is_empty() {
            Decision::Done
        } else {
            Decision::act(patches)
        })
    }
}
