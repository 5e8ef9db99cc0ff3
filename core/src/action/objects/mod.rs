//! The actions that create, edit or delete objects on the API server.

/// A dry run that shows whether admission would change a recreated Service.
mod admission_trial;
mod annotate;
mod create;
mod delete;
mod delete_in_range;
mod delete_volume;
mod drop_old_service_ips;
mod field_managers;
mod k3s_etcd_member;
mod patcher;
mod recreate_with_addresses;
mod recreator;
mod service_cidr_users;
mod set_field;
mod set_fields;
mod set_list_entry;
mod steer_pods;

use crate::action::Decision;
use crate::snapshot::Object;
use crate::snapshot::views::WithMetadata;
pub(crate) use annotate::Annotate;
pub(crate) use create::Create;
pub(crate) use delete::Delete;
pub(crate) use delete_in_range::DeleteInRange;
pub(crate) use delete_volume::DeleteVolume;
pub(crate) use drop_old_service_ips::{DropOldServiceIps, services_with_old_ips};
pub(crate) use recreate_with_addresses::RecreateWithAddresses;
pub(crate) use set_field::SetField;
pub(crate) use set_fields::SetFields;
pub(crate) use set_list_entry::SetListEntry;
pub(crate) use steer_pods::SteerPods;

fn is_being_deleted(object: &Object) -> bool {
    object
        .view::<WithMetadata>()
        .is_ok_and(|view| view.metadata.deletion_timestamp.is_some())
}

fn wait_for_deletion(object: &Object) -> Decision {
    Decision::Wait(format!("{} is still being deleted", object.id))
}

/// The advice for a timeout whose last error suggests a stale IP allocator. Kubernetes 1.33 records
/// cluster IPs in two allocators. The older one does not follow a change of the service range, so
/// the API server then refuses to create a Service.
fn advice_for_stale_allocator(last_seen: &str) -> Option<&'static str> {
    let symptoms = [
        "does not match the current range",
        "provided IP is already allocated",
    ];
    let advice = "On Kubernetes 1.33, add DisableAllocatorDualWrite=true to each API server's \
        --feature-gates, and run again";
    symptoms
        .iter()
        .any(|symptom| last_seen.contains(symptom))
        .then_some(advice)
}
