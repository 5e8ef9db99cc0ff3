//! What is wanted of a pod's spec, in a form that fits a workload, a chart's values and a patch alike.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::Result;
use crate::labels::Requirement;
use crate::manifest::FieldPath;
use crate::schedule::{NodeTerm, Spec, TEMPLATE};
use crate::snapshot::Object;
use crate::taint::{self, NO_EXECUTE, Taint, Toleration, TolerationEdits};

pub(super) const TERMS: &str =
    "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms";

/// One condition on a node's labels.
pub(super) struct Label {
    pub requirement: Requirement,
    /// The value with which it can be an entry of `nodeSelector`. Without one, it goes into the node affinity.
    pub value: Option<String>,
}

#[derive(Default)]
pub(super) struct Change {
    pub labels: Vec<Label>,
    /// Keys of `nodeSelector` that go.
    pub stale: Vec<String>,
    /// Taints that the pods must tolerate, each with the toleration to add if they do not.
    pub taints: Vec<(Taint, Toleration)>,
    pub edits: Option<TolerationEdits>,
}

/// Whether each term that matches any node already demands this.
fn demand(terms: &[NodeTerm], wanted: &Requirement) -> bool {
    let meets = |term: &NodeTerm| term.match_expressions.iter().any(|own| own.implies(wanted));
    terms.iter().any(meets) && terms.iter().all(|term| term.is_empty() || meets(term))
}

fn read<T: for<'de> Deserialize<'de> + Default>(value: Option<&Value>) -> Option<T> {
    Option::<T>::deserialize(value.unwrap_or(&Value::Null))
        .ok()
        .map(Option::unwrap_or_default)
}

impl Change {
    pub(super) fn of_tolerations(edits: TolerationEdits) -> Self {
        Self {
            edits: Some(edits),
            ..Self::default()
        }
    }

    /// The lists and entries that the change rests on, in a workload that has this spec.
    pub(super) fn lists(&self, spec: &Spec) -> Vec<FieldPath> {
        let terms = spec
            .affinity
            .node_affinity
            .required
            .as_ref()
            .map_or(&[][..], |all| &all.node_selector_terms);
        let uses_terms = self
            .labels
            .iter()
            .any(|label| label.value.is_none() || demand(terms, &label.requirement));
        let met = self
            .labels
            .iter()
            .filter(|label| label.value.is_none())
            .map(|label| &label.requirement);
        let met = met.filter(|wanted| {
            spec.node_selector.contains_key(&wanted.key) && wanted.holds(&spec.node_selector)
        });
        let entries = met.map(|wanted| FieldPath::of("nodeSelector").key(&wanted.key));
        let lists = [
            (
                "tolerations",
                self.edits.is_some() || !self.taints.is_empty(),
            ),
            (TERMS, uses_terms),
        ];
        lists
            .into_iter()
            .filter(|(_, is_used)| *is_used)
            .map(|(path, _)| FieldPath::of(path))
            .chain(entries)
            .collect()
    }

    pub(super) fn applied_to(&self, workload: &Object) -> Result<Value> {
        let (mut value, part) = (workload.read::<Value>()?, FieldPath::of(TEMPLATE));
        let mut spec = part.get(&value).cloned().unwrap_or_default();
        let edited = self
            .apply(&mut spec)
            .and_then(|()| part.force(&mut value, spec));
        edited
            .map(|()| value)
            .ok_or_else(|| workload.fault("its pod template is malformed"))
    }

    /// Adds only what is missing. Gives `None` if a field is not of the type that a pod's is.
    pub(super) fn apply(&self, spec: &mut Value) -> Option<()> {
        self.stale
            .iter()
            .for_each(|key| FieldPath::of("nodeSelector").key(key).remove(spec, 0));
        for Label { requirement, .. } in self.labels.iter().filter(|label| label.value.is_none()) {
            let entry = FieldPath::of("nodeSelector").key(&requirement.key);
            if entry
                .get(spec)
                .and_then(Value::as_str)
                .is_some_and(|own| !requirement.allows(Some(own)))
            {
                entry.remove(spec, 0);
            }
        }
        self.labels.iter().try_for_each(|label| label.apply(spec))?;
        self.tolerate(spec)
    }

    fn tolerate(&self, spec: &mut Value) -> Option<()> {
        let list = FieldPath::of("tolerations");
        if self.edits.is_none() && self.taints.is_empty() {
            return Some(());
        }
        let before: Vec<Toleration> = read(list.get(spec))?;
        let mut after = before.clone();
        self.edits.iter().for_each(|edits| edits.apply(&mut after));
        for (taint, toleration) in &self.taints {
            if !taint::tolerates(&after, taint) {
                after.push(toleration.clone());
            } else if taint.effect == NO_EXECUTE && taint::evicts(taint, &after) {
                // The first that matches counts, and that one has a time.
                after.insert(0, toleration.clone());
            }
        }
        if after == before {
            return Some(());
        }
        // An entry that stays is kept as it was written.
        let written = |own: &Toleration| {
            before
                .iter()
                .position(|old| old == own)
                .map(|at| spec["tolerations"][at].clone())
        };
        let entries = after
            .iter()
            .map(|own| written(own).unwrap_or_else(|| json!(own)))
            .collect();
        list.force(spec, entries)
    }
}

impl Label {
    fn apply(&self, spec: &mut Value) -> Option<()> {
        let (entry, path) = (
            FieldPath::of("nodeSelector").key(&self.requirement.key),
            FieldPath::of(TERMS),
        );
        let terms: Vec<NodeTerm> = read(path.get(spec))?;
        match (&self.value, entry.get(spec).is_some_and(Value::is_string)) {
            (Some(_), false) if demand(&terms, &self.requirement) => return Some(()),
            (Some(value), _) => return entry.force(spec, value.as_str().into()),
            (None, true) => return Some(()),
            (None, false) => {}
        }
        let Requirement {
            key,
            operator,
            values,
        } = &self.requirement;
        let mut expression = json!({"key": key, "operator": operator});
        if !values.is_empty() {
            expression["values"] = json!(values);
        }
        // Terms are alternatives, so a new one would widen the affinity. Each that is there is narrowed.
        let mut written: Vec<Value> = read(path.get(spec))?;
        for (term, written) in terms.iter().zip(&mut written) {
            if !term.is_empty()
                && !term
                    .match_expressions
                    .iter()
                    .any(|own| own.implies(&self.requirement))
            {
                let all: Vec<Value> = read(written.get("matchExpressions"))?;
                written["matchExpressions"] = all.into_iter().chain([expression.clone()]).collect();
            }
        }
        written.extend(
            terms
                .is_empty()
                .then(|| json!({"matchExpressions": [expression]})),
        );
        path.force(spec, written.into())
    }
}
