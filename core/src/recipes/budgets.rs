//! Disruption budgets that would refuse an eviction.

use std::collections::BTreeMap;

use crate::error::Result;
use crate::plan::Place;
use crate::snapshot::views::{BUDGET, Budget, LabelSelector, Pod};
use crate::snapshot::{Object, Snapshot};

/// Each pod comes with whether its replacement is stranded, which uses one of its budget's disruptions for good.
pub(super) fn refusing<'p>(
    snapshot: &Snapshot,
    pods: impl Iterator<Item = (&'p Object, &'p Pod, bool)>,
) -> Result<Vec<Place>> {
    let mut budgets: BTreeMap<&String, Vec<(&Object, LabelSelector, i64)>> = BTreeMap::new();
    for object in snapshot.all(BUDGET) {
        let budget: Budget = object.read()?;
        let allowed = budget.status.map_or(i64::MAX, |status| status.disruptions_allowed);
        // An empty selector matches every pod in policy/v1, and none in policy/v1beta1.
        let selector =
            budget.spec.selector.filter(|selector| !selector.is_empty() || object.id.api_version == BUDGET.api_version);
        budgets.entry(&object.id.namespace).or_default().extend(selector.map(|selector| (object, selector, allowed)));
    }
    // The order of the evictions is not known, so take the worst.
    let mut pods = Vec::from_iter(pods);
    pods.sort_by_key(|(.., is_stranded)| !is_stranded);
    let mut refusing = BTreeMap::new();
    for (pod, view, is_stranded) in pods {
        let around = budgets.get_mut(&pod.id.namespace).into_iter().flatten();
        let over: Vec<_> = around.filter(|(_, selector, _)| selector.selects(&view.metadata.labels)).collect();
        let why = if over.len() > 1 { "is one of several budgets for" } else { "allows no eviction of" };
        let is_shared = over.len() > 1;
        for (budget, _, allowed) in over {
            if *allowed <= 0 || is_shared {
                let place = || Place::object(&budget.id).with(format!("{why} {}", pod.id.name));
                refusing.entry(budget.id.full_name()).or_insert_with(place);
            }
            *allowed = allowed.saturating_sub(is_stranded.into());
        }
    }
    Ok(refusing.into_values().collect())
}
