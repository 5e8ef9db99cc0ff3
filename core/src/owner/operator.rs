//! Controllers that make workloads from something else: operators, and Kubernetes' old addon manager.

use super::Case;
use super::source::{Form, Source};
use crate::error::Result;
use crate::snapshot::Object;
use crate::snapshot::views::Described;

pub(super) fn controller(_: &mut Case<'_>, object: &Object) -> Result<Option<Source>> {
    Ok(object
        .view::<Described>()?
        .metadata
        .controller(&object.id.namespace)
        .map(|owner| Source {
            name: format!("the controller of {} {}", owner.kind, owner.name),
            when: "when it next reconciles, which may be at once".into(),
            place: format!(
                "in {} {}, in whatever form that kind takes it",
                owner.kind, owner.name
            ),
            form: Form::Manifest,
        }))
}

/// With `EnsureExists`, it only makes what is missing.
pub(super) fn addon_manager(_: &mut Case<'_>, object: &Object) -> Result<Option<Source>> {
    let labels = object.view::<Described>()?.metadata.labels;
    let mode = labels
        .get("addonmanager.kubernetes.io/mode")
        .filter(|mode| *mode == "Reconcile");
    Ok(mode.map(|_| Source {
        name: "the addon manager".into(),
        when: "within minutes, if the cluster runs one".into(),
        place:
            "in its manifest under /etc/kubernetes/addons, which a hosted cluster does not allow"
                .into(),
        form: Form::Manifest,
    }))
}
