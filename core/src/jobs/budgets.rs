//! Disruption budgets that would refuse an eviction.

use std::collections::{BTreeMap, HashMap};

use crate::error::Result;
use crate::plan::Place;
use crate::snapshot::views::{BUDGET, Budget, LabelSelector, Pod};
use crate::snapshot::{Object, Snapshot};

struct Allowance<'s> {
    object: &'s Object,
    selector: LabelSelector,
    left: i64,
}

pub(super) struct Budgets<'s> {
    all: Vec<Allowance<'s>>,
    /// By namespace, and then by a label's value that the selector demands, if there is one.
    index: HashMap<&'s str, HashMap<String, Vec<usize>>>,
    refusing: BTreeMap<usize, Place>,
}

impl<'s> Budgets<'s> {
    pub(super) fn of(snapshot: &'s Snapshot) -> Result<Self> {
        let mut budgets = Self {
            all: Vec::new(),
            index: HashMap::new(),
            refusing: BTreeMap::new(),
        };
        for object in snapshot.all(BUDGET) {
            let Budget { spec, status } = object.view()?;
            // An empty selector matches every pod in policy/v1, and none in policy/v1beta1.
            let selector = spec
                .selector
                .filter(|own| !own.is_empty() || object.id.api_version == BUDGET.api_version);
            let Some(selector) = selector else { continue };
            let around = budgets.index.entry(&object.id.namespace).or_default();
            let rarest = selector
                .match_labels
                .values()
                .min_by_key(|value| around.get(*value).map_or(0, Vec::len));
            around
                .entry(rarest.cloned().unwrap_or_default())
                .or_default()
                .push(budgets.all.len());
            let left = status.map_or(i64::MAX, |status| status.disruptions_allowed);
            budgets.all.push(Allowance {
                object,
                selector,
                left,
            });
        }
        Ok(budgets)
    }

    /// A pod whose replacement is stranded uses one of its budget's disruptions for good.
    pub(super) fn evict(&mut self, object: &Object, pod: &Pod, is_stranded: bool) {
        let (Some(around), labels) = (self.index.get(&*object.id.namespace), &pod.metadata.labels)
        else {
            return;
        };
        let near = labels
            .values()
            .map(String::as_str)
            .chain([""])
            .filter_map(|value| around.get(value))
            .flatten();
        let mut over: Vec<usize> = near
            .copied()
            .filter(|&at| self.all[at].selector.selects(labels))
            .collect();
        over.sort_unstable();
        over.dedup();
        let why = if over.len() > 1 {
            "is one of several budgets for"
        } else {
            "allows no eviction of"
        };
        for &at in &over {
            let budget = &mut self.all[at];
            if budget.left <= 0 || over.len() > 1 {
                let place =
                    || Place::object(&budget.object.id).with(format!("{why} {}", object.id.name));
                self.refusing.entry(at).or_insert_with(place);
            }
            budget.left = budget.left.saturating_sub(is_stranded.into());
        }
    }

    pub(super) fn refusing(&self) -> impl Iterator<Item = Place> {
        self.refusing.values().cloned()
    }
}
