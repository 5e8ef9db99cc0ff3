//! Disruption budgets that would refuse an eviction.

use std::collections::BTreeMap;

use crate::error::Result;
use crate::plan::Place;
use crate::snapshot::views::{BUDGET, Budget, LabelSelector, Pod};
use crate::snapshot::{Object, Snapshot};

pub(super) fn refusing<'p>(
    snapshot: &Snapshot,
    pods: impl Iterator<Item = (&'p Object, &'p Pod)>,
) -> Result<Vec<Place>> {
    let mut budgets: BTreeMap<&String, Vec<(&Object, LabelSelector, bool)>> = BTreeMap::new();
    for object in snapshot.all(BUDGET) {
        let budget: Budget = object.read()?;
        let allows = budget.status.is_none_or(|status| status.disruptions_allowed > 0);
        // An empty selector matches every pod in policy/v1, and none in policy/v1beta1.
        let selector =
            budget.spec.selector.filter(|selector| !selector.is_empty() || object.id.api_version == BUDGET.api_version);
        budgets.entry(&object.id.namespace).or_default().extend(selector.map(|selector| (object, selector, allows)));
    }
    let mut refusing = BTreeMap::new();
    for (pod, view) in pods {
        let around = budgets.get(&pod.id.namespace).into_iter().flatten();
        let over: Vec<_> = around.filter(|(_, selector, _)| selector.selects(&view.metadata.labels)).collect();
        for (budget, ..) in over.iter().filter(|(.., allows)| !allows || over.len() > 1) {
            let why = if over.len() > 1 { "is one of several budgets for" } else { "allows no eviction of" };
            refusing
                .entry(budget.id.full_name())
                .or_insert_with(|| Place::object(&budget.id).with(format!("{why} {}", pod.id.name)));
        }
    }
    Ok(refusing.into_values().collect())
}
