//! Moves the Services to another range.
//!
//! A cluster address cannot change, so each Service is deleted and made again. Running pods keep the old addresses of DNS
//! and of the API. So each Service goes on answering at its old address, as an external one, until they are all replaced.

mod addresses;
mod allocator;
mod checks;
mod kubeadm;
mod microk8s;
mod microk8s_certificate;
mod proof;
mod steps;
mod survey;

use survey::Survey;

use super::space::{self, Space};
use super::{Distribution, Shift, recovery, summary, support};
use crate::error::Result;
use crate::intent::ChangeCidr;
use crate::plan::{Action, Draft, Use};
use crate::snapshot::Snapshot;
use crate::text::{counted, listed};

pub(super) fn plan(
    snapshot: &Snapshot,
    change: &ChangeCidr,
    distribution: Distribution,
    draft: &mut Draft,
) -> Result<Vec<Shift>> {
    let mut survey = Survey::take(snapshot, change, distribution)?;
    let pods = space::pods(snapshot)?;
    for shift in &mut survey.shifts {
        if !survey
            .flagged
            .iter()
            .any(|range| crate::cidr::same_family(*range, shift.new))
        {
            draft.raise([support::no_such_family(shift.new, "Services")]);
        }
        let space = Space::of(snapshot, change, (shift.new, &shift.old), pods.clone())?;
        shift.outside = space.outside();
        draft.raise(space.check());
        draft.raise(checks::size(shift.new, distribution, survey.has_cidrs));
        draft.raise(survey.addresses.assign(shift, survey.api, &space));
        let old = Vec::from_iter(shift.old.iter().copied());
        draft
            .summary()
            .address_space
            .extend(space.picture(&old, Use::Services, old.is_empty()));
        draft.summary().title = summary::title(change, &old);
    }
    let size = counted(survey.addresses.0.len(), "Service");
    draft.summary().subject = format!(
        "{} {}: {size} with a cluster address.",
        distribution.name(),
        summary::version(snapshot)?
    );
    if survey.is_underway {
        draft.raise(allocator::check(&survey)?);
        survey.lacking_the_gate = allocator::lacking_the_gate(&survey)?;
    }
    if draft.is_blocked() {
        return Ok(Vec::new());
    }
    survey.bridges = checks::can_bridge(&survey)?;
    let renews = steps::write(&survey, draft)?;
    draft.raise(checks::webhooks(&survey, renews)?);
    draft.raise(checks::stray_dns(&survey)?);
    if draft.steps().next().is_some() {
        draft.raise(support::unready(snapshot)?);
        draft.raise(checks::unseen_dns(&survey)?);
        draft.raise(checks::costs(&survey, renews)?);
        if !survey.lacking_the_gate.is_empty() {
            draft.raise([allocator::gate_added()]);
        }
        describe(&survey, renews, draft)?;
    }
    Ok(survey.shifts)
}

fn describe(survey: &Survey<'_>, renews: bool, draft: &mut Draft) -> Result<()> {
    let has = |start: &str| draft.steps().any(|step| step.id.starts_with(start));
    let hosts = |test: &dyn Fn(&Action) -> bool| draft.steps().any(|step| test(&step.action));
    let restarts_api = hosts(&|action| {
        action
            .path()
            .is_some_and(|path| path.contains("kube-apiserver"))
    });
    let (moved, api) = (survey.addresses.moving().count(), listed(survey.api));
    let changes = summary::lines([
        (
            moved > 0,
            format!(
                "{} deleted and made again. Each keeps its ports, labels, annotations and owners, and its offset in the range where that is free.",
                counted(moved, "Service")
            ),
        ),
        (has("certify"), format!("The API's certificate gains {api}, and keeps its other names.")),
        (
            restarts_api,
            "The range in the flags of the API servers and controller managers, and in any NO_PROXY.".into(),
        ),
        (has("edit-dns"), "The DNS address of every kubelet.".into()),
        (has("replace-default"), "The ServiceCIDR kubernetes, by way of a temporary one.".into()),
    ]);
    let restarts = summary::lines([
        (restarts_api, "Each control plane, one at a time.".into()),
        (has("edit-dns"), "Each kubelet, one at a time.".into()),
        (
            renews && survey.bridges,
            "Every pod that has a controller, one at a time and within its disruption budget."
                .into(),
        ),
        (
            renews && !survey.bridges,
            "Every pod that has a controller, all at once.".into(),
        ),
    ]);
    let mut disruption = summary::lines([
        (restarts_api && survey.planes.len() == 1, "The API is down while it restarts.".into()),
        (
            restarts_api && survey.planes.len() > 1 && !survey.has_cidrs,
            "While the API servers' flags differ, making a Service can fail.".into(),
        ),
        (
            has("wait-pods") || has("dns-wait-pods"),
            "Each kubelet's restart takes its pods out of their Services until their next readiness probe passes."
                .into(),
        ),
        (moved > 0 && survey.bridges, "Each Service fails for a moment as it is made again.".into()),
        (moved > 0 && !survey.bridges, "Services and DNS fail from the first deletion until the pods are back.".into()),
        (renews, "A workload with one pod is down while that is replaced, and emptyDir volumes are lost.".into()),
    ]);
    if restarts_api && survey.distribution == Distribution::MicroK8s {
        let hosts = crate::platform::microk8s::hosts(survey.snapshot)?;
        disruption.extend(recovery::snap_disruption(&Vec::from_iter(&hosts)));
    }
    let summary = draft.summary();
    (summary.changes, summary.restarts, summary.disruption) = (changes, restarts, disruption);
    let own = if survey.distribution == Distribution::Kubeadm {
        "`kubeadm upgrade`"
    } else {
        "a refresh of the snap"
    };
    summary.survives = vec![format!("Restarts, reboots and {own}.")];
    summary.lost_to = vec![
        "Nothing moves a Service back, but a manifest that names its old address can no longer be applied.".into(),
    ];
    if survey.distribution == Distribution::MicroK8s {
        summary.lost_to.push(format!(
            "A control plane that joins brings the stock range, and a certificate without {api}, so its share of the pods' calls to the API fails. Install it with a launch configuration that has the range under extraCNIEnv and that address under extraSANs, or plan again after the join."
        ));
    }
    Ok(())
}
