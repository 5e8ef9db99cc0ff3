//! Predicts which PodDisruptionBudgets would refuse an eviction.
//!
//! An eviction that is always refused would stop a run halfway, so the jobs report these budgets
//! while they plan.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::slice;

use crate::error::Result;
use crate::finding::Place;
use crate::labels::LabelSelector;
use crate::labels::Labels;
use crate::snapshot::views::Budget;
use crate::snapshot::views::{BUDGET, Pod};
use crate::snapshot::{Object, Snapshot};

/// A PodDisruptionBudget, with the disruptions that it still allows after the evictions so far.
struct TrackedBudget<'s> {
    object: &'s Object,
    selector: LabelSelector,
    disruptions_left: i64,
    /// Whether a pod that is not ready can be evicted without using up a disruption.
    lets_unready_pods_go: bool,
}

/// Finds the budgets of one namespace that may select a pod. It maps a word, which is a label's key
/// or value, to positions in `Budgets::budgets`. A budget can select a pod only if the pod's labels
/// have one of the budget's words. A budget that requires no word is under [`ANY_POD`].
type BudgetIndex = HashMap<String, Vec<usize>>;

/// The index key of the budgets that must be tried on every pod.
const ANY_POD: &str = "";

/// Chooses the words under which a budget is indexed. For `app=web,tier=front`, either `web` or
/// `front` would do. This takes the one that has the fewest budgets so far, to keep lookups short.
fn index_words(selector: &LabelSelector, index: &BudgetIndex) -> Vec<String> {
    let mut choices: Vec<&[String]> = selector
        .match_labels
        .values()
        .map(slice::from_ref)
        .collect();
    for requirement in &selector.match_expressions {
        match requirement.operator.as_str() {
            "In" => choices.push(&requirement.values),
            "Exists" => choices.push(slice::from_ref(&requirement.key)),
            _ => {}
        }
    }
    let budgets_under = |words: &&[String]| -> usize {
        let lists = words.iter().filter_map(|word| index.get(word));
        lists.map(Vec::len).sum()
    };
    match choices.into_iter().min_by_key(budgets_under) {
        Some(words) => words.to_vec(),
        None => vec![ANY_POD.to_owned()],
    }
}

/// When the replacement of an evicted pod becomes ready.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Replacement {
    Soon,
    /// The replacement fits on no other node, so it stays Pending until the drained node is
    /// uncordoned. Meanwhile it uses up one of its budget's disruptions.
    AfterNodeReturns,
}

/// A cluster's budgets, as a series of evictions leaves them.
pub(crate) struct Budgets<'s> {
    budgets: Vec<TrackedBudget<'s>>,
    /// This index saves matching every pod against every budget.
    by_namespace: HashMap<&'s str, BudgetIndex>,
    /// The first refusal of each budget, by the budget's position.
    refusals: BTreeMap<usize, Place>,
    /// A budget's position, once for each of its pods that is waiting for its node to return.
    waiting_for_node: Vec<usize>,
}

impl<'s> Budgets<'s> {
    pub(crate) fn of(snapshot: &'s Snapshot) -> Result<Self> {
        let mut budgets = Vec::new();
        let mut by_namespace: HashMap<&str, BudgetIndex> = HashMap::new();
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
            for word in index_words(&selector, index) {
                index.entry(word).or_default().push(budgets.len());
            }
            let has_enough_ready_pods = status
                .as_ref()
                .is_some_and(|status| status.current_healthy >= status.desired_healthy);
            budgets.push(TrackedBudget {
                object,
                selector,
                disruptions_left: status.map_or(i64::MAX, |status| status.disruptions_allowed),
                lets_unready_pods_go: has_enough_ready_pods
                    || spec.unhealthy_pod_eviction_policy == "AlwaysAllow",
            });
        }
        Ok(Self {
            budgets,
            by_namespace,
            refusals: BTreeMap::new(),
            waiting_for_node: Vec::new(),
        })
    }

    /// The positions of the budgets that select a pod.
    pub(super) fn covering(&self, namespace: &str, labels: &Labels) -> BTreeSet<usize> {
        let Some(index) = self.by_namespace.get(namespace) else {
            return BTreeSet::new();
        };
        let words = labels.keys().chain(labels.values()).map(String::as_str);
        let candidates = words
            .chain([ANY_POD])
            .filter_map(|word| index.get(word))
            .flatten()
            .copied();
        candidates
            .filter(|&position| self.budgets[position].selector.selects(labels))
            .collect()
    }

    /// How many more disruptions the budget at this position allows.
    pub(super) fn disruptions_left(&self, position: usize) -> usize {
        usize::try_from(self.budgets[position].disruptions_left).unwrap_or(0)
    }

    /// Records the eviction of a pod, and any budget that would refuse it.
    pub(crate) fn evict(&mut self, object: &Object, pod: &Pod, replacement: Replacement) {
        // The API server asks no budget about a pod that has not started.
        if pod.status.phase == "Pending" {
            return;
        }
        let covering = self.covering(&object.id.namespace, &pod.metadata.labels);
        // The API server never evicts a pod that has more than one budget.
        let has_several_budgets = covering.len() > 1;
        let why = if has_several_budgets {
            "is one of several budgets for"
        } else {
            "allows no eviction of"
        };
        for position in covering {
            let budget = &mut self.budgets[position];
            if !has_several_budgets && budget.lets_unready_pods_go && pod.reports_not_ready() {
                continue;
            }
            if has_several_budgets || budget.disruptions_left <= 0 {
                let refusal = || {
                    Place::object(&budget.object.id)
                        .with_detail(format!("{why} {}", object.id.name))
                };
                self.refusals.entry(position).or_insert_with(refusal);
            }
            if replacement == Replacement::AfterNodeReturns {
                budget.disruptions_left = budget.disruptions_left.saturating_sub(1);
                self.waiting_for_node.push(position);
            }
        }
    }

    /// Records that the drained node is uncordoned, so that the pods which waited for it start.
    pub(crate) fn note_node_has_returned(&mut self) {
        for position in self.waiting_for_node.drain(..) {
            self.budgets[position].disruptions_left += 1;
        }
    }

    /// The budgets that would refuse one of the evictions so far.
    pub(crate) fn refusing(&self) -> impl Iterator<Item = Place> {
        self.refusals.values().cloned()
    }
}
