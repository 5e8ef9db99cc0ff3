//! Deletes a Service, Node or ServiceCIDR, and creates it again with other addresses.
//!
//! Both happen in one step, so that the object is gone only for a moment. The new object is a copy
//! of the one that exists then, which keeps any edit made since planning. The copy is journalled
//! first, so a resume or a rollback can create an object that a killed run had just deleted.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{advice_for_stale_allocator, is_being_deleted, wait_for_deletion};
use crate::action::description::unambiguous_name;
use crate::action::guard::listed_or_nothing;
use crate::action::history::ObjectCopy;
use crate::action::{
    Action, ActionKind, Behavior, Checkpoint, Context, Decision, Description, DiffLine, Executor,
    Location, Operation, Query, Right, Settings, Stability, State, StepHistory, Subject,
};
use crate::error::Result;
use crate::manifest::FieldPath;
use crate::object_addresses;
use crate::object_addresses::OLD_IPS_ANNOTATION;
use crate::snapshot::views::{ENDPOINTS, NODE, SERVICE, SERVICE_CIDR};
use crate::snapshot::{Object, ObjectRef, Plane, Snapshot};
use crate::text::listed;

/// How long a recreated Service's Endpoints must exist before the step is done. A controller
/// deletes them when it learns of the Service's deletion, which may be after the recreation.
const ENDPOINTS_MUST_STAY: Duration = Duration::from_secs(1);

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

    fn endpoints_id(&self) -> ObjectRef {
        ENDPOINTS.named(&self.object.namespace, &self.object.name)
    }

    /// The copy, with the new addresses.
    fn new_manifest(&self, copy: &ObjectCopy) -> Value {
        let mut manifest = copy.object.clone();
        if object_addresses::addresses(&manifest) != self.after {
            object_addresses::set_addresses(&mut manifest, &self.after, self.keeps_old_ips);
        }
        manifest
    }

    /// A dry run of the creation, so that admission can refuse it before the old object is deleted.
    ///
    /// Node ports are left out, since the old object still holds them. So are the cluster IPs: a
    /// dry run checks them against one ServiceCIDR, which the API server picks at random.
    fn dry_run(&self, mut manifest: Value) -> Operation {
        if let Some(spec) = manifest["spec"].as_object_mut() {
            spec.retain(|key, _| key != "healthCheckNodePort" && !key.starts_with("clusterIP"));
            if let Some(Value::Array(ports)) = spec.get_mut("ports") {
                for port in ports {
                    FieldPath::of("nodePort").remove(port);
                }
            }
        }
        Operation::Try {
            at: Location::collection_of(&self.object),
            manifest,
        }
    }
}

impl ActionKind for RecreateWithAddresses {
    fn subject(&self) -> Subject<'_> {
        Subject::Object(self.object.clone())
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
            // The podCIDRs go in the list row alone, so that the steps of all Nodes look alike.
            Description::new(format!(
                "Delete {object}, and recreate it with its new podCIDR"
            ))
        } else {
            let with = if has_endpoints {
                " with its Endpoints"
            } else {
                ""
            };
            let kept = if self.keeps_old_ips {
                "; it keeps answering at its old cluster IP"
            } else {
                ""
            };
            Description::new(format!("Delete and recreate {object}{with}{kept}"))
                .with_diff([DiffLine::removed(&before), DiffLine::added(&after)])
        };

        let with = if has_endpoints {
            ", with its Endpoints"
        } else {
            ""
        };
        description.list_row = Some(format!(
            "{}: {before} to {after}{with}",
            self.object.full_name()
        ));
        if self.object.is(NODE) {
            description.about_node = Some(self.object.name.clone());
        }
        if self.object.is(SERVICE) && self.object.plane == Plane::Cluster {
            let kept = if self.keeps_old_ips {
                "; they keep answering at their old cluster IPs"
            } else {
                ""
            };
            description.list_title = Some(format!("Delete and recreate these Services{kept}"));
        }
        description
    }

    fn rights(&self) -> Vec<Right> {
        let mut rights = Right::to(&["delete", "create"], Location::collection_of(&self.object));
        if self.endpoints.is_some() {
            let endpoints = Location::collection_of(&self.endpoints_id());
            rights.extend(Right::to(&["get", "create"], endpoints));
        }
        rights
    }

    fn guard(&self, snapshot: &Snapshot) -> Result<State> {
        let Some(object) = snapshot.get(&self.object) else {
            return Ok(State::Done);
        };
        let found = object_addresses::addresses(&object.read()?);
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
        // A recreated object does not keep its field managers.
        FieldPath::of("metadata.managedFields").remove(&mut value);
        object_addresses::set_addresses(&mut value, &self.after, self.keeps_old_ips);
        snapshot.put(&self.object, &value);
        Ok(())
    }

    fn executor(&self, _: &StepHistory) -> Box<dyn Executor + '_> {
        Box::new(Recreator {
            action: self,
            endpoints: Stability::requiring(ENDPOINTS_MUST_STAY),
        })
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

struct Recreator<'a> {
    action: &'a RecreateWithAddresses,
    endpoints: Stability,
}

fn act_with_copy(copy: &ObjectCopy, operations: Vec<Operation>) -> Decision {
    Decision::act_after(Checkpoint::ObjectCopy(Box::new(copy.clone())), operations)
}

impl Executor for Recreator<'_> {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        let mut queries = vec![Query::get(&self.action.object)];
        if self.action.endpoints.is_some() {
            queries.push(Query::get(&self.action.endpoints_id()));
        }
        queries
    }

    fn decide(&mut self, seen: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        let action = self.action;
        let id = &action.object;
        let journalled_copy = context.history.unfinished_copy(id);
        let Some(object) = seen.get(id) else {
            return Ok(match journalled_copy {
                Some(copy) => {
                    act_with_copy(copy, vec![Operation::create(id, action.new_manifest(copy))])
                }
                // Someone else has deleted the object, and it stays deleted.
                None => Decision::Done,
            });
        };
        if is_being_deleted(object) && id.is(SERVICE_CIDR) {
            return Ok(Decision::Wait(format!(
                "{id} is still being deleted; it stays for as long as a Service has a cluster IP \
                 that no other ServiceCIDR covers"
            )));
        }
        if is_being_deleted(object) {
            return Ok(wait_for_deletion(object));
        }

        let value: Value = object.read()?;
        let found = object_addresses::addresses(&value);
        let copy = match journalled_copy {
            None if found == action.after => return Ok(Decision::Done),
            Some(copy) if found == action.after => return self.finish(object, copy, seen, context),
            _ if found == action.before => self.take_copy(&value, journalled_copy, seen)?,
            // The kubelet or the object's owner has recreated the object first, without the copied
            // fields. Replace it with the journalled copy.
            Some(copy) => copy.clone(),
            None => return Err(context.conflict(&listed(&action.before), &listed(&found))),
        };

        let manifest = action.new_manifest(&copy);
        let mut operations = vec![action.dry_run(manifest.clone()), Operation::delete(object)];
        // With finalizers the object lingers, and a later decision creates the new one.
        let finalizers = value["metadata"]["finalizers"].as_array();
        if finalizers.is_none_or(Vec::is_empty) {
            operations.push(Operation::create(id, manifest));
        }
        Ok(act_with_copy(&copy, operations))
    }
}

impl Recreator<'_> {
    fn take_copy(
        &self,
        object: &Value,
        earlier_copy: Option<&ObjectCopy>,
        seen: &Snapshot,
    ) -> Result<ObjectCopy> {
        let endpoints = match seen.get(&self.action.endpoints_id()) {
            Some(endpoints) => Some(object_addresses::copy_to_recreate(&endpoints.read()?)),
            None => earlier_copy.and_then(|copy| copy.endpoints.clone()),
        };
        Ok(ObjectCopy {
            object: object_addresses::copy_to_recreate(object),
            endpoints,
        })
    }

    /// Once the object has its new addresses, restores what was lost with the old object: the
    /// Endpoints, and the old cluster IPs that a Service is to keep.
    fn finish(
        &mut self,
        object: &Object,
        copy: &ObjectCopy,
        seen: &Snapshot,
        context: &Context<'_>,
    ) -> Result<Decision> {
        let mut operations = Vec::new();
        operations.extend(restore_old_ips(object, &self.action.new_manifest(copy))?);
        let endpoints_id = self.action.endpoints_id();
        if let Some(endpoints) = &copy.endpoints
            && seen.get(&endpoints_id).is_none()
        {
            operations.push(Operation::create(&endpoints_id, endpoints.clone()));
        }
        if !operations.is_empty() {
            self.endpoints.reset();
            return Ok(act_with_copy(copy, operations));
        }
        if copy.endpoints.is_some() && !self.endpoints.has_settled_at("present", context.now) {
            let id = &object.id;
            return Ok(Decision::Wait(format!(
                "checking that {id} keeps its Endpoints"
            )));
        }
        Ok(Decision::Done)
    }
}

/// The patch that adds the old cluster IP to a Service that lacks it. This is needed if the API
/// server has recreated the Service `kubernetes` before this step could, which takes it seconds.
fn restore_old_ips(object: &Object, wanted: &Value) -> Result<Option<Operation>> {
    let mut service: Value = object.read()?;
    let annotation = FieldPath::of("metadata.annotations").key(OLD_IPS_ANNOTATION);
    let (Some(old_ips), None) = (annotation.get(wanted), annotation.get(&service)) else {
        return Ok(None);
    };
    service["metadata"]["annotations"][OLD_IPS_ANNOTATION] = old_ips.clone();
    service["spec"]["externalIPs"] = wanted["spec"]["externalIPs"].clone();
    Operation::patch(object, &service).map(Some)
}
