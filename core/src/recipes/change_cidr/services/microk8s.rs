//! The Services' range on MicroK8s: the certificate's template, and the files under `args`.
//!
//! Each function adds steps, and gives the rollback's entries in order.

use std::collections::BTreeSet;
use std::net::IpAddr;

use super::survey::{STALE_PODS, Survey};
use crate::error::{Error, Result};
use crate::hostfile::splice::{Setting, TextEdit};
use crate::plan::{Action, Chore, Code, Condition, Draft, Finding, Issuer, Place, Step, Undo};
use crate::platform::microk8s::{self, Daemon, Form, Host};
use crate::recipes::change_cidr::files;
use crate::text;

fn ready(name: &str, host: &Host<'_>) -> Step {
    Step::new(
        name,
        "No other node goes down until this one is back.",
        Action::wait(Condition::NodeReady { node: host.name.into() }, 10),
    )
}

/// Adds a line for the address. MicroK8s numbers the host's own addresses from 3, in the marker's place.
fn with_address(template: &str, address: IpAddr) -> Result<Option<TextEdit>> {
    let entries = text::lines(template).filter_map(|line| {
        let (number, value) = line.text.trim().strip_prefix("IP.")?.split_once('=')?;
        Some((number.trim().parse::<u32>().ok()?, value.trim().parse::<IpAddr>().ok(), line.start))
    });
    let entries: Vec<_> = entries.collect();
    if entries.iter().any(|(_, own, _)| *own == Some(address)) {
        return Ok(None);
    }
    let marker = text::lines(template).find(|line| line.text.trim() == "#MOREIPS").map(|line| line.start);
    let unclear = || {
        Error::new("setting-unclear", "this template has neither an IP entry nor #MOREIPS; mend it, on the node too")
    };
    let at = marker.or(entries.last().map(|(.., start)| *start)).ok_or_else(unclear)?;
    let number = (100..).find(|number| entries.iter().all(|(own, ..)| own != number)).unwrap_or_default();
    TextEdit::new(
        Setting::Line,
        template,
        vec![(at..at, format!("IP.{number} = {address}{}", text::newline(template)))],
    )
}

pub(super) fn certify(survey: &Survey<'_>, draft: &mut Draft) -> Result<Vec<Undo>> {
    let (mut undo, mut watched) = (Vec::new(), Vec::new());
    let Some(address) = survey.api else { return Ok(undo) };
    for host in microk8s::hosts(survey.snapshot)?.iter().filter(|host| !host.is_worker) {
        let is_watched = host.reacts_to_new_addresses(survey.snapshot)?;
        let issuer = if is_watched { Issuer::Watcher {} } else { Issuer::Refresh {} };
        let edit = survey
            .snapshot
            .read_node_file(host.name, microk8s::CSR_TEMPLATE, |text| with_address(text, address))?
            .flatten();
        let edit =
            edit.map(|edit| Action::EditFile { node: host.name.into(), path: microk8s::CSR_TEMPLATE.into(), edit });
        let edit = edit
            .map(|action| {
                draft.edit(Step::new("edit-csr-template", "Each certificate of the API is made from this.", action))
            })
            .transpose()?;
        if edit.is_none() && survey.uncertified(host.name, &issuer)?.is_none() {
            continue;
        }
        let step = |name: &str, chore| {
            Step::new(
                name,
                "Pods check the certificate at that address.",
                Action::Upkeep { node: host.name.into(), chore },
            )
        };
        draft.push(step("certify", Chore::Certify { address, issuer: issuer.clone() }))?;
        draft.push(ready("await-certified", host))?;
        watched.extend((is_watched && edit.is_some()).then(|| Place::object(&host.object.id)));
        let back = [step("undo-certify", Chore::Uncertify { address, issuer }), ready("undo-await-certified", host)];
        undo.extend(
            edit.iter().flat_map(|edit| {
                [edit.clone()].into_iter().chain(back.clone().map(|step| step.answering(&edit.answers)))
            }),
        );
    }
    let message = "These nodes notice that the certificate's template has changed, and restart every container at once, whatever the disruption budgets say. The plan takes one node at a time.";
    let remedy = format!("Allow for the downtime. With {} there, only kubelite restarts.", microk8s::NO_REISSUE_LOCK);
    draft.raise(Finding::new(Code::ContainersRestart, message, remedy).wherever(watched));
    Ok(undo)
}

/// Restarts the services in which these daemons run. `edits` are what calls for it, and come first in the rollback.
fn restart(
    prefix: &str,
    host: &Host<'_>,
    daemons: &BTreeSet<Daemon>,
    mut edits: Vec<Undo>,
    draft: &mut Draft,
) -> Result<Vec<Undo>> {
    let mut services: Vec<&str> = daemons.iter().filter_map(|daemon| host.service(*daemon)).collect();
    services.dedup();
    let steps = |undo: &str| {
        let restarts = services.iter().map(|service| {
            let action = Action::Restart { node: host.name.into(), unit: microk8s::unit(service) };
            Step::new(&format!("{undo}{prefix}restart-{service}"), "It reads its settings only when it starts.", action)
        });
        restarts.chain(services.first().map(|_| ready(&format!("{undo}{prefix}wait-ready"), host))).collect::<Vec<_>>()
    };
    steps("").into_iter().try_for_each(|step| draft.push(step).map(drop))?;
    let causes: Vec<String> = edits.iter().flat_map(|edit| edit.answers.clone()).collect();
    edits.reverse();
    Ok(edits.into_iter().chain(steps("undo-").into_iter().map(|step| step.answering(&causes))).collect())
}

pub(super) fn reflag(survey: &Survey<'_>, draft: &mut Draft) -> Result<Vec<Undo>> {
    let mut undo = Vec::new();
    for host in &microk8s::hosts(survey.snapshot)? {
        let (mut edits, mut daemons) = (Vec::new(), BTreeSet::new());
        for (holder, shift) in
            microk8s::SERVICE_HOLDERS.iter().flat_map(|holder| survey.shifts.iter().map(move |shift| (holder, shift)))
        {
            let edit = files::edit_one(
                &format!("edit-{}{}", holder.name, shift.suffix()),
                shift,
                (host.name, holder, false),
                draft,
            )?;
            // Nothing shows whether a daemon has read an edit of an earlier plan.
            let has_it = survey.snapshot.read_node_file(host.name, holder.path, |text| match holder.form {
                Form::NoProxy => files::exempts(text, shift.new),
                _ => Ok(holder.ranges(text, shift.new)?.contains(&shift.new)),
            })?;
            daemons.extend(
                holder.read_by.iter().filter(|_| edit.is_some() || (survey.is_underway && has_it == Some(true))),
            );
            edits.extend(edit);
        }
        undo.splice(..0, restart("", host, &daemons, edits, draft)?);
    }
    Ok(undo)
}

pub(super) fn redirect(survey: &Survey<'_>, draft: &mut Draft) -> Result<Vec<Undo>> {
    const FLAG: &str = "cluster-dns";
    let mut undo = Vec::new();
    for host in &microk8s::hosts(survey.snapshot)? {
        let edit = draft.state().read_node_file(host.name, microk8s::KUBELET, |text| {
            let is_current =
                crate::hostfile::flags::value(text, FLAG).is_none_or(|flag| survey.with_dns(&flag.value) == flag.value);
            let changes =
                if is_current { Vec::new() } else { files::flag(text, FLAG, &|value| survey.with_dns(value), false)? };
            TextEdit::new(Setting::Flag { name: FLAG.into(), commented_out: false }, text, changes)
        })?;
        let action = edit.flatten().map(|edit| Action::EditFile {
            node: host.name.into(),
            path: microk8s::KUBELET.into(),
            edit,
        });
        let edit = action
            .map(|action| draft.edit(Step::new("edit-dns", "The kubelet gives each new pod this name server.", action)))
            .transpose()?;
        if edit.is_some() || survey.marks.contains_key(STALE_PODS) {
            undo.extend(restart("dns-", host, &[Daemon::Kubelet].into(), Vec::from_iter(edit), draft)?);
        }
    }
    Ok(undo)
}
