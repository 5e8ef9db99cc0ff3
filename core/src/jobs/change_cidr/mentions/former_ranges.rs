//! The ConfigMap that keeps an old range after a move, if something still names that range.
//!
//! No setting shows the old range once the move is done. With this ConfigMap, a later plan can say
//! what is left to clean up.

use std::collections::BTreeSet;

use ipnet::IpNet;
use serde_json::{Value, json};

use crate::action::{Action, Create, SetFields, Target};
use crate::cidr;
use crate::error::Result;
use crate::field_edits::FieldEdits;
use crate::plan::{Draft, Step};
use crate::ranges::{RangeReplacement, RangeUse};
use crate::snapshot::views::CONFIG_MAP;
use crate::snapshot::{ObjectRef, Snapshot};

pub(super) fn config_map() -> ObjectRef {
    CONFIG_MAP.named("kube-system", "kuberefit-former-ranges")
}

fn key(used_for: RangeUse) -> &'static str {
    if used_for == RangeUse::Pods {
        "pods"
    } else {
        "services"
    }
}

fn ranges_in(config_map: &Value, used_for: RangeUse) -> BTreeSet<IpNet> {
    let list = config_map["data"][key(used_for)]
        .as_str()
        .unwrap_or_default();
    cidr::scan(list).map(|mention| mention.range).collect()
}

/// Reads the ranges that earlier moves have recorded. They are returned as the old ranges of a
/// replacement, so that the same search can find their mentions.
pub(super) fn read(snapshot: &Snapshot, present: &RangeReplacement) -> Result<RangeReplacement> {
    let mut former = RangeReplacement::new(present.new, present.used_for);
    if let Some(object) = snapshot.get(&config_map()) {
        let mut ranges = ranges_in(&object.read()?, present.used_for);
        ranges.retain(|range| !present.ranges_to_leave().contains(range));
        former.add_old(ranges);
    }
    Ok(former)
}

/// Adds a first phase that records the old ranges of these replacements, unless they are recorded.
pub(super) fn record(
    snapshot: &Snapshot,
    replacements: &[&RangeReplacement],
    draft: &mut Draft,
) -> Result<()> {
    let id = config_map();
    let existing = snapshot.get(&id);
    let before: Value = match existing {
        Some(object) => object.read()?,
        None => json!({
            "apiVersion": id.api_version,
            "kind": id.kind,
            "metadata": {"name": id.name, "namespace": id.namespace},
        }),
    };
    let mut after = before.clone();
    for replacement in replacements {
        let mut ranges = ranges_in(&after, replacement.used_for);
        ranges.extend(replacement.ranges_to_leave());
        let list = Vec::from_iter(ranges.iter().map(IpNet::to_string)).join(",");
        json_patch::merge(
            &mut after,
            &json!({"data": {key(replacement.used_for): list}}),
        );
    }
    // Without all ConfigMaps, the plan cannot know whether this one exists.
    if after == before || !snapshot.knows(CONFIG_MAP) {
        return Ok(());
    }
    let action: Action = match existing {
        Some(object) => SetFields {
            target: Target::of(object),
            edits: FieldEdits::between(&before, &after),
        }
        .into(),
        None => Create::new(after).into(),
    };
    let why = "After the move, a new plan reads the old range here, and lists what still names it.";
    let step = Step::new("record-old-range", why, action);
    draft.add_rollback(step.undo());
    draft.add_first_phase("Record the old range", step)
}
