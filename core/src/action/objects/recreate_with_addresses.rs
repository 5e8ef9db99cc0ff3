//! Deletes a Service, Node or ServiceCIDR, and creates it again with other addresses. Its cluster
//! IPs, podCIDRs or CIDRs cannot be edited in place.
//!
//! Both happen in one step, so that the object is gone only for a moment. The new object is a copy
//! of the one that exists then, which keeps any edit made since planning. The copy is journalled
//! first, so a resume or a rollback can create an object that a killed run had just deleted.
//!
//! A Node that has no podCIDR is only patched, because the field may be set once.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::admission_trial::remove_allocated_fields;
use super::recreator::Recreator;
use super::{advice_for_stale_allocator, k3s_etcd_member, service_cidr_users};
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
    /// The starts of the keys of the annotations that the new object does not get. The pod network
    /// writes them again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dropped_annotations: Vec<String>,
    /// Whether the Node is a k3s server's, whose deletion would remove its etcd member.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keeps_k3s_etcd_member: bool,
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
            dropped_annotations: Vec::new(),
            keeps_k3s_etcd_member: false,
        }
    }

    /// Whether the action gives a Node its podCIDRs, which needs no deletion.
    pub(super) fn sets_first_pod_cidrs(&self) -> bool {
        self.object.is(NODE) && self.before.is_empty()
    }

    fn drop_annotations(&self, object: &mut Value) {
        if let Some(Value::Object(annotations)) = object.pointer_mut("/metadata/annotations") {
            let starts = &self.dropped_annotations;
            annotations.retain(|key, _| !starts.iter().any(|start| key.starts_with(start)));
        }
    }

    fn describe_node_change(&self) -> Description {
        let node = unambiguous_name(&self.object);
        if self.sets_first_pod_cidrs() {
            return Description::new(format!("Give {node} its podCIDR"));
        }
        let pod_cidr = if self.after.is_empty() {
            "no podCIDR"
        } else {
            "its new podCIDR"
        };
        let mut diff = Vec::new();
        if self.keeps_k3s_etcd_member {
            diff.push(DiffLine::context(
                "annotations keep k3s from removing the etcd member; the new Node lacks them",
            ));
        }
        for start in &self.dropped_annotations {
            diff.push(DiffLine::removed(format!("the annotations {start}*")));
        }
        Description::new(format!("Delete {node}, and recreate it with {pod_cidr}")).with_diff(diff)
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
        self.drop_annotations(&mut manifest);
        k3s_etcd_member::remove_protection(&mut manifest);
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

fn joined_or_none(addresses: &[String]) -> String {
    if addresses.is_empty() {
        return "none".into();
    }
    addresses.join(",")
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
        let before = joined_or_none(&self.before);
        let after = joined_or_none(&self.after);
        let has_endpoints = self.endpoints.is_some();

        let mut description = if self.object.is(NODE) && !self.keeps_old_ips && !has_endpoints {
            // The podCIDRs go only in the list row, and not in a diff. The steps of all Nodes then
            // look alike, so the rendered plan can show them as one.
            self.describe_node_change()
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
            before: self.after.clone(),
            after: self.before.clone(),
            saved: None,
            ..self.clone()
        };
        Some(reversed.into())
    }

    fn advice(&self, last_seen: &str) -> Option<&str> {
        advice_for_stale_allocator(last_seen)
    }
}
