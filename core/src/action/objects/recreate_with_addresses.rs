//! Deletes a Service, Node or ServiceCIDR, and creates it again with other addresses. Its cluster
//! IPs, podCIDRs or CIDRs cannot be edited in place.
//!
//! Both happen in one step, so that the object is gone only for a moment. The new object is a copy
//! of the one that exists then, which keeps any edit made since planning. The copy is journalled
//! first, so a resume or a rollback can create an object that a killed run had just deleted.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::admission_trial::remove_allocated_fields;
use super::recreator::Recreator;
use super::{advice_for_stale_allocator, service_cidr_users};
use crate::action::description::unambiguous_name;
use crate::action::guard::listed_or_nothing;
use crate::action::history::ObjectCopy;
use crate::action::{
    Action, ActionKind, ApiPath, Behavior, Description, DiffLine, Executor, Operation, Right,
    State, StepHistory, Subject,
};
use crate::error::Result;
use crate::manifest::FieldPath;
use crate::object_addresses;
use crate::snapshot::views::{ENDPOINTS, NODE, SERVICE, SERVICE_CIDR};
use crate::snapshot::{ObjectRef, Plane, Snapshot};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct RecreateWithAddresses {
    pub object: ObjectRef,
    pub before: Vec<String>,
    pub after: Vec<String>,
    /// Whether a Service keeps its old cluster IPs as `externalIPs`.
    #[serde(rename = "bridge", default, skip_serializing_if = "std::ops::Not::not")]
    pub keeps_old_ips: bool,
    /// The object at planning time. A run never uses it; it is there for a repair by hand.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub saved: Option<Box<Value>>,
    /// The Endpoints of a Service without a selector, at planning time. If this is set, the run
    /// recreates the Service's present Endpoints too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub endpoints: Option<Box<Value>>,
}

impl RecreateWithAddresses {
    pub(crate) fn new(object: ObjectRef, before: Vec<String>, after: Vec<String>) -> Self {
        Self {
            object,
            before,
            after,
            keeps_old_ips: false,
            saved: None,
            endpoints: None,
        }
    }

    /// Whether the field managers are restored. That is needless for a ServiceCIDR: the only
    /// manager of one that a plan recreates is the API server.
    pub(super) fn keeps_field_managers(&self) -> bool {
        !self.object.is(SERVICE_CIDR)
    }

    pub(super) fn endpoints_id(&self) -> ObjectRef {
        ENDPOINTS.named(&self.object.namespace, &self.object.name)
    }

    /// The copy, with the new addresses.
    pub(super) fn new_manifest(&self, copy: &ObjectCopy) -> Value {
        let mut manifest = copy.object.clone();
        if object_addresses::cluster_ips_or_pod_cidrs(&manifest) != self.after {
            object_addresses::set_addresses(&mut manifest, &self.after, self.keeps_old_ips);
        }
        manifest
    }

    /// A dry run of the creation, so that admission can refuse it before the old object is deleted.
    pub(super) fn dry_run(&self, mut manifest: Value) -> Operation {
        remove_allocated_fields(&mut manifest);
        Operation::DryRunCreate {
            at: ApiPath::collection_of(&self.object),
            manifest,
        }
    }
}

impl ActionKind for RecreateWithAddresses {
    fn subject(&self) -> Subject<'_> {
        Subject::Object(self.object.clone())
    }

    fn changed_addresses(&self) -> Option<(&[String], &[String])> {
        Some((&self.before, &self.after))
    }

    fn behavior(&self) -> Behavior {
        Behavior::SLOW_CHANGE
    }

    fn describe(&self) -> Description {
        let object = unambiguous_name(&self.object);
        let before = self.before.join(",");
        let after = self.after.join(",");
        let has_endpoints = self.endpoints.is_some();

        let mut description = if self.object.is(NODE) && !self.keeps_old_ips && !has_endpoints {
            // The podCIDRs go only in the list row, and not in a diff. The steps of all Nodes then
            // look alike, so the rendered plan can show them as one.
            Description::new(format!(
                "Delete {object}, and recreate it with its new podCIDR"
            ))
        } else {
            let endpoints_note = if has_endpoints {
                " with its Endpoints"
            } else {
                ""
            };
            let old_ips_note = if self.keeps_old_ips {
                "; it keeps answering at its old cluster IP"
            } else {
                ""
            };
            let title = format!("Delete and recreate {object}{endpoints_note}{old_ips_note}");
            Description::new(title).with_diff([DiffLine::removed(&before), DiffLine::added(&after)])
        };

        let endpoints_note = if has_endpoints {
            ", with its Endpoints"
        } else {
            ""
        };
        description.list_row = Some(format!(
            "{}: {before} to {after}{endpoints_note}",
            self.object.full_name()
        ));
        if self.object.is(NODE) {
            description.about_node = Some(self.object.name.clone());
        }
        if self.object.is(SERVICE) && self.object.plane == Plane::Cluster {
            let old_ips_note = if self.keeps_old_ips {
                "; they keep answering at their old cluster IPs"
            } else {
                ""
            };
            description.list_title =
                Some(format!("Delete and recreate these Services{old_ips_note}"));
        }
        description
    }

    fn rights(&self) -> Vec<Right> {
        let mut rights = Right::to(&["delete", "create"], ApiPath::collection_of(&self.object));
        if self.keeps_field_managers() {
            rights.extend(Right::to(&["patch"], ApiPath::collection_of(&self.object)));
        }
        rights.extend(service_cidr_users::rights(&self.object));
        if self.endpoints.is_some() {
            let endpoints = ApiPath::collection_of(&self.endpoints_id());
            rights.extend(Right::to(&["get", "create"], endpoints));
        }
        rights
    }

    fn guard(&self, snapshot: &Snapshot) -> Result<State> {
        let Some(object) = snapshot.get(&self.object) else {
            return Ok(State::Done);
        };
        let found = object_addresses::cluster_ips_or_pod_cidrs(&object.read()?);
        Ok(State::of_value(
            Some(listed_or_nothing(&found)),
            Some(listed_or_nothing(&self.before)),
            Some(listed_or_nothing(&self.after)),
        ))
    }

    fn simulate(&self, _: &str, snapshot: &mut Snapshot) -> Result<()> {
        let Some(object) = snapshot.get(&self.object) else {
            return Ok(());
        };
        let mut value: Value = object.view()?;
        // `view` returns an empty `managedFields`. Remove it: the simulation has no field managers.
        FieldPath::of("metadata.managedFields").remove(&mut value);
        object_addresses::set_addresses(&mut value, &self.after, self.keeps_old_ips);
        snapshot.put(&self.object, &value);
        Ok(())
    }

    fn executor(&self, _: &StepHistory) -> Box<dyn Executor + '_> {
        Box::new(Recreator::new(self))
    }

    fn reversed(&self) -> Option<Action> {
        let reversed = Self {
            object: self.object.clone(),
            before: self.after.clone(),
            after: self.before.clone(),
            keeps_old_ips: self.keeps_old_ips,
            saved: None,
            endpoints: self.endpoints.clone(),
        };
        Some(reversed.into())
    }

    fn advice(&self, last_seen: &str) -> Option<&str> {
        advice_for_stale_allocator(last_seen)
    }
}
