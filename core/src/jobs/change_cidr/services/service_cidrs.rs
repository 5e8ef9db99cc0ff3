//! The ServiceCIDR objects, which hold the service ranges from Kubernetes 1.33.
//!
//! The default ServiceCIDR cannot be edited, and cannot be deleted while it alone covers a
//! Service's IP. So a temporary one holds the new range until the default one has been recreated.

use ipnet::IpNet;
use serde_json::json;

use super::survey::Survey;
use crate::action::wait::{FieldsChanged, Wait};
use crate::action::{Create, Delete, RecreateWithAddresses, Target};
use crate::error::Result;
use crate::field_edits::FieldEdits;
use crate::object_addresses;
use crate::plan::{Draft, RollbackStep, Step};
use crate::ranges::replace_range;
use crate::snapshot::views::SERVICE_CIDR;
use crate::snapshot::{ObjectRef, Snapshot};

pub(super) const DEFAULT_NAME: &str = "kubernetes";
pub(super) const TEMPORARY_NAME: &str = "kuberefit-move";
const READY_TIMEOUT_MINUTES: u64 = 5;

pub(super) struct ServiceCidrs {
    /// The action that recreates the default ServiceCIDR, if that still has an old range.
    recreate_default: Option<RecreateWithAddresses>,
    temporary_ranges: Vec<String>,
}

fn temporary_id() -> ObjectRef {
    SERVICE_CIDR.named("", TEMPORARY_NAME)
}

fn default_id() -> ObjectRef {
    SERVICE_CIDR.named("", DEFAULT_NAME)
}

impl ServiceCidrs {
    pub(super) fn of(survey: &Survey<'_>) -> Result<Self> {
        let recreate_default = recreate_default(survey)?;
        let temporary_ranges = match &recreate_default {
            // The temporary ServiceCIDR also covers an address family that does not move. Otherwise
            // the default ServiceCIDR could not be deleted.
            Some(recreate) => recreate.after.clone(),
            None => survey
                .replacements
                .iter()
                .map(|replacement| replacement.new.to_string())
                .collect(),
        };
        Ok(Self {
            recreate_default,
            temporary_ranges,
        })
    }

    /// The steps that create the temporary ServiceCIDR, and wait until it is Ready.
    fn creation_steps(&self, name: &str) -> [Step; 2] {
        let manifest = json!({
            "apiVersion": SERVICE_CIDR.api_version,
            "kind": SERVICE_CIDR.name,
            "metadata": {"name": TEMPORARY_NAME},
            "spec": {"cidrs": self.temporary_ranges},
        });
        let why = "From 1.33, the API server allocates an IP only if a ServiceCIDR has its range.";
        [
            Step::new(name, why, Create::new(manifest)),
            await_ready(name, temporary_id()),
        ]
    }

    pub(super) fn create_temporary(
        &self,
        survey: &Survey<'_>,
        draft: &mut Draft,
    ) -> Result<Option<RollbackStep>> {
        let is_needed = survey.has_service_cidrs
            && (survey.moves_any_service() || self.recreate_default.is_some());
        if !is_needed || survey.move_inputs.snapshot.get(&temporary_id()).is_some() {
            return Ok(None);
        }
        let mut ids = Vec::new();
        for step in self.creation_steps("open-range") {
            ids.push(draft.add_step(step)?);
        }
        Ok(Some(deletion_step("undo-open-range").triggered_by(&ids)))
    }

    pub(super) fn replace_default(&self, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
        let Some(recreate) = self.recreate_default.clone() else {
            return Ok(Vec::new());
        };
        let id = recreate.object.clone();
        let why = "A ServiceCIDR's range cannot be edited. It can be deleted now, because no \
            Service depends on it.";
        let undo = draft.add_edit(Step::new("replace-default", why, recreate))?;
        draft.add_step(await_ready("replace-default", id.clone()))?;
        let await_again = await_ready("undo-replace-default", id).triggered_by(&undo.triggers);
        Ok(vec![undo, await_again])
    }

    pub(super) fn delete_temporary(&self, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
        if draft.state().get(&temporary_id()).is_none() {
            return Ok(Vec::new());
        }
        let id = draft.add_step(deletion_step("close-range"))?;
        Ok(self
            .creation_steps("reopen-range")
            .map(|step| step.triggered_by([&id]))
            .into())
    }
}

/// An IPv6 range that the default ServiceCIDR does not have yet. The first API server that starts with
/// the range adds it.
pub(in crate::jobs::change_cidr) struct SecondRange {
    before: Vec<String>,
    after: Vec<String>,
}

impl SecondRange {
    pub(in crate::jobs::change_cidr) fn of(
        snapshot: &Snapshot,
        range: IpNet,
    ) -> Result<Option<Self>> {
        let Some(object) = snapshot.get(&default_id()) else {
            return Ok(None);
        };
        let before = object_addresses::cluster_ips_or_pod_cidrs(&object.read()?);
        let after = [before.clone(), vec![range.to_string()]].concat();
        Ok((before.len() == 1).then_some(Self { before, after }))
    }

    pub(in crate::jobs::change_cidr) fn await_addition(&self) -> Step {
        let [before, after] =
            [&self.before, &self.after].map(|ranges| json!({"spec": {"cidrs": ranges}}));
        let changed = FieldsChanged {
            object: default_id(),
            edits: FieldEdits::between(&before, &after),
        };
        let why = "The API server adds its second range to this object when it starts.";
        Step::new(
            "await-second-range",
            why,
            Wait::new(changed, READY_TIMEOUT_MINUTES),
        )
    }

    /// The steps with which a rollback takes the range out again.
    pub(in crate::jobs::change_cidr) fn removal(&self) -> Vec<Step> {
        let temporary = ServiceCidrs {
            recreate_default: None,
            temporary_ranges: self.before.clone(),
        };
        let recreate =
            RecreateWithAddresses::new(default_id(), self.after.clone(), self.before.clone());
        let why = "A ServiceCIDR can gain a second range, but cannot lose it.";
        let mut steps = Vec::from(temporary.creation_steps("cover-ipv4-range"));
        steps.extend([
            Step::new("drop-second-range", why, recreate),
            await_ready("drop-second-range", default_id()),
            deletion_step("uncover-ipv4-range"),
        ]);
        steps
    }
}

fn recreate_default(survey: &Survey<'_>) -> Result<Option<RecreateWithAddresses>> {
    let Some(object) = survey.move_inputs.snapshot.get(&default_id()) else {
        return Ok(None);
    };
    let before = object_addresses::cluster_ips_or_pod_cidrs(&object.read()?);
    let mut after = before.clone();
    for range in &mut after {
        for replacement in &survey.replacements {
            *range = replace_range(range, replacement.new);
        }
    }
    if before == after {
        return Ok(None);
    }
    Ok(Some(RecreateWithAddresses::new(
        object.id.clone(),
        before,
        after,
    )))
}

/// The step that deletes the temporary ServiceCIDR.
fn deletion_step(name: &str) -> Step {
    let why = "The default ServiceCIDR now has the range that is in use.";
    Step::new(
        name,
        why,
        Delete {
            target: Target::named(temporary_id()),
        },
    )
}

/// The step that waits until a ServiceCIDR is Ready. `FieldsChanged` waits for only that if it has
/// no fields to compare.
fn await_ready(name: &str, object: ObjectRef) -> Step {
    let ready = FieldsChanged {
        object,
        edits: FieldEdits::default(),
    };
    let why = "IPs are allocated from a ServiceCIDR only once it is Ready.";
    let wait = Wait::new(ready, READY_TIMEOUT_MINUTES);
    Step::new(&format!("await-{name}"), why, wait)
}
