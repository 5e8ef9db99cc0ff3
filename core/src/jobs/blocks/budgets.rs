//! Predicts which PodDisruptionBudgets would refuse an eviction.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::error::Result;
use crate::finding::Place;
use crate::labels::LabelSelector;
use crate::labels::Labels;
use crate::snapshot::views::Budget;
use crate::snapshot::views::{BUDGET, Pod};
use crate::snapshot::{Object, Snapshot};

struct TrackedBudget<'s> {
    object: &'s Object,
    selector: LabelSelector,
    disruptions_left: i64,
}

/// The positions of one namespace's budgets, by a label value that their selector requires. Budgets
/// that require no value are under the empty string.
type BudgetsByLabelValue = HashMap<String, Vec<usize>>;

/// When the replacement of an evicted pod becomes ready.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Replacement {
    Soon,
    /// The replacement fits on no other node, so until then the pod uses up one of its budget's
    /// disruptions.
    AfterNodeReturns,
}

/// A cluster's budgets, as a series of evictions leaves them.
pub(crate) struct Budgets<'s> {
    budgets: Vec<TrackedBudget<'s>>,
    /// This index saves matching every pod against every budget.
    by_namespace: HashMap<&'s str, BudgetsByLabelValue>,
    /// The first refusal of each budget, by the budget's position.
    refusals: BTreeMap<usize, Place>,
}

impl<'s> Budgets<'s> {
    pub(crate) fn of(snapshot: &'s Snapshot) -> Result<Self> {
        let mut budgets = Vec::new();
        let mut by_namespace: HashMap<&str, BudgetsByLabelValue> = HashMap::new();
        for object in snapshot.all(BUDGET) {
            let Budget { spec, status } = object.view()?;
            let Some(selector) = spec.selector else {
                continue;
            };
            // An empty selector matches every pod in policy/v1, and none in policy/v1beta1.
            if selector.is_empty() && object.id.api_version != BUDGET.api_version {
                continue;
            }
            let index = by_namespace.entry(&object.id.namespace).or_default();
            let budgets_under = |value: &&String| index.get(*value).map_or(0, Vec::len);
            let rarest_value = selector
                .match_labels
                .values()
                .min_by_key(budgets_under)
                .cloned();
            index
                .entry(rarest_value.unwrap_or_default())
                .or_default()
                .push(budgets.len());
            let disruptions_left = status.map_or(i64::MAX, |status| status.disruptions_allowed);
            budgets.push(TrackedBudget {
                object,
                selector,
                disruptions_left,
            });
        }
        Ok(Self {
            budgets,
            by_namespace,
            refusals: BTreeMap::new(),
        })
    }

    /// The positions of the budgets that select a pod.
    fn covering(&self, namespace: &str, labels: &Labels) -> BTreeSet<usize> {
        let Some(index) = self.by_namespace.get(namespace) else {
            return BTreeSet::new();
        };
        let values = labels.values().map(String::as_str).chain([""]);
        let candidates = values
            .filter_map(|value| index.get(value))
            .flatten()
            .copied();
        candidates
            .filter(|&position| self.budgets[position].selector.selects(labels))
            .collect()
    }

    /// Records the eviction of a pod, and any budget that would refuse it.
    pub(crate) fn evict(&mut self, object: &Object, pod: &Pod, replacement: Replacement) {
        let covering = self.covering(&object.id.namespace, &pod.metadata.labels);
        // The API server never evicts a pod that has more than one budget.
        let has_several = covering.len() > 1;
        let why = if has_several {
            "is one of several budgets for"
        } else {
            "allows no eviction of"
        };
        for position in covering {
            let budget = &mut self.budgets[position];
            if has_several || budget.disruptions_left <= 0 {
                let refusal =
                    || Place::object(&budget.object.id).with(format!("{why} {}", object.id.name));
                self.refusals.entry(position).or_insert_with(refusal);
            }
            if replacement == Replacement::AfterNodeReturns {
                budget.disruptions_left = budget.disruptions_left.saturating_sub(1);
            }
        }
    }

    /// The budgets that would refuse one of the evictions so far.
    pub(crate) fn refusing(&self) -> impl Iterator<Item = Place> {
        self.refusals.values().cloned()
    }
}
