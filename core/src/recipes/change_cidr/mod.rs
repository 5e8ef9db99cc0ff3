//! Moves the pods of a MicroK8s cluster with Calico to another range.
//!
//! Changing `cni.yaml` moves nothing: Calico reads that range only when it has
//! no pool. So the plan migrates the pool, and opens the firewall to the new
//! range before any pod has it and closes it to the old after the last has left.

mod files;
mod forward;
mod inputs;
mod mentions;
mod pods;
mod pool;
mod restarts;
mod space;
mod steps;
mod summary;
mod support;
mod survey;

pub(super) use inputs::needs;
use survey::Survey;

use crate::error::Result;
use crate::intent::ChangeCidr;
use crate::plan::Draft;
use crate::snapshot::Snapshot;

pub(super) fn plan(snapshot: &Snapshot, change: &ChangeCidr, draft: &mut Draft) -> Result<()> {
    draft.summary().title = summary::title(change, &[]);
    let inputs = inputs::assess(snapshot)?;
    draft.raise(support::check(snapshot, change)?);
    if !draft.is_blocked() {
        draft.raise(inputs.blocker(snapshot));
    }
    if draft.is_blocked() {
        return Ok(());
    }

    let mut survey = Survey::take(snapshot, change)?;
    let space = space::Space::of(&survey)?;
    survey.outside = space.outside();
    summary::introduce(&survey, &space, draft.summary());
    draft.raise(support::check_nodes(&survey)?);
    draft.raise(pool::check(&survey));
    draft.raise(space.check(&survey));
    draft.raise(pods::check(&survey)?);
    if draft.is_blocked() {
        return Ok(());
    }

    steps::write(&survey, draft)?;
    let outage = restarts::check(&survey, draft)?;
    summary::complete(&survey, outage.as_ref(), draft);
    draft.raise(outage);
    draft.raise(forward::check(&survey)?);
    let mentions = mentions::check(&survey, draft.state())?;
    draft.raise(mentions.into_iter().chain(inputs.risk()));
    Ok(())
}
