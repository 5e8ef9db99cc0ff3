//! Changes a setting in the values of a Flux HelmRelease, for a job that also edits the live object
//! itself.
//!
//! The setting need not have the same shape in both. For example, Flannel's range is the value
//! `podCidr` in its chart, but part of a JSON text in its ConfigMap.

use serde_json::Value;

use super::context::{DesiredEdit, OwnerContext};
use super::flux;
use super::plan::OwnerPlan;
use crate::error::Result;
use crate::field_edits::FieldEdits;
use crate::manifest::FieldPath;
use crate::snapshot::{Object, Snapshot};

/// Plans to change the top-level values from `before` to `after`. Returns `None` if Flux does not
/// render `object` from the chart named `chart`, or if the plan may not write the release's values.
pub(crate) fn plan_chart_values(
    snapshot: &Snapshot,
    object: &Object,
    chart: &str,
    before: &Value,
    after: &Value,
) -> Result<Option<OwnerPlan>> {
    let merge_new_values = |values: &mut Value| {
        json_patch::merge(values, after);
        Some(())
    };
    let edit = DesiredEdit {
        object,
        part: FieldPath::default(),
        change: &merge_new_values,
        live: &FieldEdits::between(before, after),
        lists: Vec::new(),
        values_path: &|name, _| (name == chart).then(FieldPath::default),
        patch_directory: None,
    };
    let mut context = OwnerContext::new(snapshot, &edit)?;
    context.live_part = before.clone();
    let plan = flux::plan(&mut context)?;
    Ok(plan.filter(|plan| plan.revert_finding.is_none()))
}
