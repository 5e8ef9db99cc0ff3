//! Who will revert an edit to an object, followed up the chain, and the place where the edit lasts.
//!
//! Each owner has a file, and a line in [`OWNERS`].

mod argo;
mod case;
mod eks;
mod flux;
mod helm;
mod helm_controller;
mod k3s;
mod kommander;
mod kubeadm;
mod microk8s;
mod operator;
mod platform9;
mod source;
mod values;

use case::Case;
pub(crate) use case::Wish;
use serde_json::Value;
use source::Source;

use crate::error::Result;
use crate::plan::{Finding, RollbackStep, Step};
use crate::snapshot::{Need, Object, Snapshot};

enum Owner {
    /// One whose own settings a plan can reach.
    Keeper(fn(&mut Case<'_>) -> Result<Option<Custody>>),
    /// One that takes objects from a place beyond a plan's reach.
    Source(fn(&mut Case<'_>, &Object) -> Result<Option<Source>>),
}

/// The first that claims an object owns it. An operator copies its resource's marks to what it makes, and whatever
/// drives Helm leaves Helm's marks too.
const OWNERS: [Owner; 13] = [
    Owner::Source(operator::controller),
    Owner::Keeper(platform9::claim),
    Owner::Keeper(flux::claim),
    Owner::Keeper(helm_controller::claim),
    Owner::Keeper(k3s::claim),
    Owner::Source(k3s::source),
    Owner::Source(flux::kustomization),
    Owner::Source(argo::source),
    Owner::Source(eks::source),
    Owner::Source(helm::source),
    Owner::Keeper(microk8s::claim),
    Owner::Keeper(kubeadm::claim),
    Owner::Source(operator::addon_manager),
];

/// What an object's owner means for a change to it.
#[derive(Default)]
pub(crate) struct Custody {
    /// In words, if there is one.
    pub owner: Option<String>,
    /// They make the change last, and come before the object is edited.
    pub steps: Vec<Step>,
    /// What takes those back, in order.
    pub undo: Vec<RollbackStep>,
    /// Whether the owner then changes the object itself.
    pub renders: bool,
    /// Lines for the summary.
    pub changes: Vec<String>,
    pub survives: Vec<String>,
    pub lost_to: Vec<String>,
    /// The finding about what can still revert the change.
    pub loss: Option<Finding>,
    pub findings: Vec<Finding>,
    /// The part as the chart's values have it, if they are known.
    pub values: Value,
    /// Whether it comes from a chart, and where that takes the part is not known.
    pub wants_path: bool,
    /// What the answer had to do without.
    pub needs: Vec<Need>,
}

impl Custody {
    fn of(owner: impl Into<String>) -> Self {
        Self {
            owner: Some(owner.into()),
            ..Self::default()
        }
    }

    /// Adds a step, whose undoing comes before that of the earlier ones.
    fn push(&mut self, step: Step) {
        self.undo.splice(..0, step.undo());
        self.steps.push(step);
    }
}

pub(crate) fn custody(snapshot: &Snapshot, wish: &Wish<'_>) -> Result<Custody> {
    let mut case = Case::new(snapshot, wish)?;
    let mut found = None;
    for owner in &OWNERS {
        found = match owner {
            Owner::Keeper(claim) => claim(&mut case)?,
            Owner::Source(source) => source(&mut case, wish.object)?
                .map(|source| source.custody(&case))
                .transpose()?,
        };
        if found.is_some() {
            break;
        }
    }
    let unowned = || Custody {
        survives: vec!["Upgrades of the cluster: the object shows no owner.".into()],
        lost_to: vec!["Applying or replacing it from a manifest that lacks the change.".into()],
        ..Custody::default()
    };
    Ok(Custody {
        needs: case.needs,
        values: case.values,
        ..found.unwrap_or_else(unowned)
    })
}

/// What would revert an edit to an object that holds an owner's settings.
fn upstream(case: &mut Case<'_>, object: &Object) -> Result<Option<Source>> {
    for owner in &OWNERS {
        if let Owner::Source(source) = owner
            && let Some(source) = source(case, object)?
        {
            return Ok(Some(source));
        }
    }
    Ok(None)
}
