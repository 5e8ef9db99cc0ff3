//! Recreates a Node with a new podCIDR, or a Service with new cluster IPs. This is the executor of
//! [`RecreateWithAddresses`]. It journals a copy of the object, deletes the object, creates it again
//! from the copy with the new addresses, and restores what the deletion lost.

use std::time::Duration;

use serde_json::Value;

use super::admission_trial::AdmissionTrial;
use super::{
    RecreateWithAddresses, field_managers, is_being_deleted, k3s_etcd_member, service_cidr_users,
    wait_for_deletion,
};
use crate::action::history::ObjectCopy;
use crate::action::{
    Checkpoint, Context, Decision, Executor, Operation, Query, Settings, Stability,
};
use crate::error::Result;
use crate::manifest::FieldPath;
use crate::object_addresses::{self, OLD_IPS_ANNOTATION};
use crate::snapshot::views::SERVICE;
use crate::snapshot::{Object, Snapshot};
use crate::text::listed;

/// How long a recreated Service's Endpoints must exist before the step is done. A controller
/// deletes them when it learns of the Service's deletion, which may be after the recreation.
const ENDPOINTS_MUST_STAY: Duration = Duration::from_secs(1);

pub(super) struct Recreator<'a> {
    action: &'a RecreateWithAddresses,
    endpoints_presence: Stability,
    admission: Admission<'a>,
    managers: field_managers::Restorer,
}

/// What this run knows of how admission treats the recreated Service.
enum Admission<'a> {
    NotTried,
    Trying(AdmissionTrial<'a>),
    NoChangeSeen,
}

impl<'a> Recreator<'a> {
    pub(super) fn new(action: &'a RecreateWithAddresses) -> Self {
        Self {
            action,
            endpoints_presence: Stability::requiring(ENDPOINTS_MUST_STAY),
            admission: Admission::NotTried,
            managers: field_managers::Restorer::default(),
        }
    }
}

fn act_with_copy(copy: &ObjectCopy, operations: Vec<Operation>) -> Decision {
    Decision::save_checkpoint_and_act(Checkpoint::ObjectCopy(Box::new(copy.clone())), operations)
}

/// Whether a Node lacks the cordon that its copy has, as one does that its kubelet has registered.
fn has_lost_cordon(node: &Value, copy: &Value) -> bool {
    copy["spec"]["unschedulable"] == true && node["spec"]["unschedulable"] != true
}

impl Executor for Recreator<'_> {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        let mut queries = vec![Query::get(&self.action.object)];
        if self.action.endpoints.is_some() {
            queries.push(Query::get(&self.action.endpoints_id()));
        }
        if let Admission::Trying(trial) = &self.admission {
            queries.push(trial.query());
        }
        queries.extend(service_cidr_users::queries(&self.action.object));
        queries
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        let action = self.action;
        let id = &action.object;
        let journalled_copy = context.history.copy_saved_by_unfinished_step(id);
        if let Admission::Trying(trial) = &self.admission {
            trial.check(observed)?;
            self.admission = Admission::NoChangeSeen;
        }
        let Some(object) = observed.get(id) else {
            return Ok(match journalled_copy {
                Some(copy) => {
                    act_with_copy(copy, vec![Operation::create(id, action.new_manifest(copy))])
                }
                // Someone else has deleted the object, and it stays deleted.
                None => Decision::Done,
            });
        };
        if is_being_deleted(object) {
            service_cidr_users::refuse_if_in_use(object, observed)?;
            return Ok(wait_for_deletion(object));
        }

        let mut value: Value = object.read()?;
        let found = object_addresses::cluster_ips_or_pod_cidrs(&value);
        let is_from_kubelet = found.is_empty()
            && journalled_copy.is_some_and(|copy| has_lost_cordon(&value, &copy.object));
        if found == action.after && !is_from_kubelet {
            // A run that was killed just before the deletion leaves the protection behind.
            if k3s_etcd_member::remove_protection(&mut value) {
                return Ok(Decision::act(vec![Operation::patch(object, &value)?]));
            }
            return match journalled_copy {
                Some(copy) => self.finish(object, copy, observed, context),
                None => Ok(Decision::Done),
            };
        }
        let is_as_planned = found == action.before && !is_from_kubelet;
        if is_as_planned && action.sets_first_pod_cidrs() {
            object_addresses::set_addresses(&mut value, &action.after, action.keeps_old_ips);
            return Ok(Decision::act(vec![Operation::patch(object, &value)?]));
        }
        let copy = if is_as_planned {
            self.take_copy(&value, journalled_copy, observed)?
        } else if let Some(copy) = journalled_copy {
            // After this step's deletion, the kubelet or the object's owner has recreated the
            // object first, without the copied fields. Replace it with the journalled copy.
            copy.clone()
        } else {
            return Err(context.conflict(&listed(&action.before), &listed(&found)));
        };

        let manifest = action.new_manifest(&copy);
        if id.is(SERVICE) && matches!(self.admission, Admission::NotTried) {
            self.admission = Admission::Trying(AdmissionTrial::new(id, manifest));
            return Ok(Decision::ObserveAgain);
        }
        service_cidr_users::refuse_if_in_use(object, observed)?;
        self.managers.reset();
        if action.keeps_k3s_etcd_member
            && let Some(decision) = k3s_etcd_member::protect(object)?
        {
            return Ok(decision);
        }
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
        observed: &Snapshot,
    ) -> Result<ObjectCopy> {
        let endpoints = match observed.get(&self.action.endpoints_id()) {
            Some(endpoints) => Some(object_addresses::copy_to_recreate(&endpoints.read()?)),
            None => earlier_copy.and_then(|copy| copy.endpoints.clone()),
        };
        let mut field_managers = Vec::new();
        if self.action.keeps_field_managers() {
            field_managers = field_managers::entries(object);
        }
        Ok(ObjectCopy {
            object: object_addresses::copy_to_recreate(object),
            endpoints,
            field_managers,
        })
    }

    /// Once the object has its new addresses, restores what was lost with the old object: the
    /// Endpoints, the old cluster IPs in `spec.externalIPs`, and the field managers.
    fn finish(
        &mut self,
        object: &Object,
        copy: &ObjectCopy,
        observed: &Snapshot,
        context: &Context<'_>,
    ) -> Result<Decision> {
        let mut operations = Vec::new();
        operations.extend(restore_old_ips(object, &self.action.new_manifest(copy))?);
        let endpoints_id = self.action.endpoints_id();
        if let Some(endpoints) = &copy.endpoints
            && observed.get(&endpoints_id).is_none()
        {
            operations.push(Operation::create(&endpoints_id, endpoints.clone()));
        }
        if !operations.is_empty() {
            self.endpoints_presence.reset();
            self.managers.reset();
            return Ok(act_with_copy(copy, operations));
        }
        if let Some(patch) = self.managers.patch(object, &copy.field_managers, context)? {
            return Ok(act_with_copy(copy, vec![patch]));
        }
        if copy.endpoints.is_some()
            && !self
                .endpoints_presence
                .is_stable_in_state("present", context.now)
        {
            let id = &object.id;
            return Ok(Decision::Poll(format!(
                "checking that {id} keeps its Endpoints"
            )));
        }
        Ok(Decision::Done)
    }
}

/// The patch that adds the old cluster IP to `spec.externalIPs`, so that running pods can still reach
/// it. This is needed if the API server has recreated the Service `kubernetes` before this step could.
fn restore_old_ips(object: &Object, wanted: &Value) -> Result<Option<Operation>> {
    let mut service: Value = object.read()?;
    let annotation = FieldPath::of("metadata.annotations").key(OLD_IPS_ANNOTATION);
    let Some(old_ips) = annotation.get(wanted) else {
        return Ok(None);
    };
    if annotation.get(&service).is_some() {
        return Ok(None);
    }
    service["metadata"]["annotations"][OLD_IPS_ANNOTATION] = old_ips.clone();
    service["spec"]["externalIPs"] = wanted["spec"]["externalIPs"].clone();
    Operation::patch(object, &service).map(Some)
}
