//! Moves a cluster's pods, its Services or both to other ranges.
//!
//! A plan is made of parts, each planned on what the one before leaves: the pods first, and then the Services.

mod blocks;
mod calico_checks;
mod calico_nodes;
mod files;
mod flannel;
mod forward;
mod inputs;
mod kube_proxy;
mod kubeadm;
mod leases;
mod local_pods;
mod marks;
mod mentions;
mod pins;
mod pods;
mod policies;
mod pool;
mod recovery;
mod restarts;
mod room;
mod services;
mod shift;
mod sightings;
mod space;
mod steps;
mod summary;
mod support;
mod survey;
mod untried;

pub(super) use inputs::needs;
use ipnet::IpNet;
use shift::Shift;
use support::{Cni, Distribution, Setup};
use survey::Survey;

use crate::cidr;
use crate::error::Result;
use crate::intent::ChangeCidr;
use crate::plan::{Code, Draft, Finding};
use crate::snapshot::Snapshot;

enum Part {
    /// The pods of one family, by Calico's pools or MicroK8s's files.
    Pods(IpNet),
    /// The pods' range in kubeadm's settings and in the Nodes.
    Kubeadm,
    /// What a move under Calico has set only for its duration.
    PutBack,
    Services,
}

pub(super) fn plan(snapshot: &Snapshot, change: &ChangeCidr, draft: &mut Draft) -> Result<()> {
    draft.summary().title = summary::title(change, &[]);
    let (setup, inputs) = (
        support::detect(snapshot)?,
        inputs::assess(snapshot, change)?,
    );
    let (Some(Ok(setup)), None) = (&setup, inputs.blocker(snapshot)) else {
        draft.raise(
            setup
                .and_then(Result::err)
                .or_else(|| inputs.blocker(snapshot)),
        );
        return Ok(());
    };
    for (pods, services) in change
        .pods
        .iter()
        .flat_map(|pods| change.services.iter().map(move |own| (pods, own)))
    {
        let message =
            format!("The pods' new range, {pods}, overlaps that of the Services, {services}.");
        draft.raise(
            cidr::overlaps(*pods, *services)
                .then(|| Finding::new(Code::RangeOverlap, message, "Change one of them.")),
        );
    }

    let is_kubeadm = setup.distribution == Distribution::Kubeadm;
    if is_kubeadm && let Some(blocker) = inputs::damaged(snapshot, change)? {
        draft.raise([blocker]);
        return Ok(());
    }
    let families = change
        .pods
        .iter()
        .filter(|_| !is_kubeadm || setup.cni == Cni::Calico);
    let mut parts: Vec<_> = families
        .map(|&new| {
            (
                if new.addr().is_ipv4() { "" } else { "v6-" },
                Part::Pods(new),
            )
        })
        .collect();
    parts.extend((is_kubeadm && !change.pods.is_empty()).then_some(("", Part::Kubeadm)));
    if setup.cni == Cni::Calico && !change.pods.is_empty() {
        parts.push(("", Part::PutBack));
    }
    parts.extend((!change.services.is_empty()).then_some(("services-", Part::Services)));
    let mut shifts: Vec<Shift> = Vec::new();
    for (prefix, part) in parts {
        let (now, mut own) = (draft.state().clone(), draft.part());
        let found = match part {
            Part::Pods(new) => pods(&now, change, (*setup, new), &mut own)?,
            Part::Kubeadm => kubeadm::plan(&now, change, setup.cni, &mut own)?,
            Part::PutBack => {
                local_pods::put_back(change, setup.distribution, &mut own)?;
                Vec::new()
            }
            Part::Services => services::plan(&now, change, setup.distribution, &mut own)?,
        };
        for shift in found {
            match shifts.iter_mut().find(|known| known.new == shift.new) {
                Some(known) => known.old.extend(shift.old),
                None => shifts.push(shift),
            }
        }
        if change.pods.len() + change.services.len() == 1 && !own.summary().title.is_empty() {
            draft.summary().title = std::mem::take(&mut own.summary().title);
        }
        draft.absorb(own, prefix);
    }
    if draft.is_blocked() {
        return Ok(());
    }
    if draft.steps().next().is_some() {
        let untried = untried::check(snapshot, *setup, change, draft)?;
        draft.raise(untried);
    }
    for shift in &shifts {
        let mentions = mentions::check(shift, snapshot, draft.state())?;
        draft.raise(mentions);
    }
    draft.raise(inputs.risk());
    Ok(())
}

fn pods(
    snapshot: &Snapshot,
    change: &ChangeCidr,
    (setup, new): (Setup, IpNet),
    draft: &mut Draft,
) -> Result<Vec<Shift>> {
    let mut survey = Survey::take(snapshot, change, (setup, new))?;
    if new.addr().is_ipv6() && survey.model_pool().is_none() && survey.other_pools.is_empty() {
        draft.raise([support::no_such_family(new, "pods")]);
        return Ok(Vec::new());
    }
    let space = survey.space()?;
    survey.outside = space.outside();
    summary::introduce(&survey, &space, draft.summary())?;
    draft.raise(support::check_nodes(&survey)?);
    if setup.cni == Cni::Calico {
        draft.raise(pool::check(&survey));
        if survey.is_underway() {
            draft.raise(calico_checks::reservations(&survey)?);
            draft.raise(calico_checks::outside_routers(&survey)?);
        }
    } else {
        survey.pods.drain(snapshot)?;
    }
    draft.raise(room::check(&survey, &space)?);
    draft.raise(pins::check(&survey)?);
    draft.raise(survey.pods.check());
    if draft.is_blocked() {
        return Ok(Vec::new());
    }

    match setup.cni {
        Cni::Calico => steps::write(&survey, draft)?,
        Cni::Flannel => steps::write_for_flannel(&survey, draft)?,
    }
    let outage = restarts::check(&survey, draft)?;
    summary::complete(&survey, outage.as_ref(), draft);
    draft.raise(outage);
    if survey.has_own_rules() {
        draft.raise(forward::check(&survey)?);
    }
    Ok(vec![survey.shift()])
}
