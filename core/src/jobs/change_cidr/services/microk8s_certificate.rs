//! Gives the certificate of MicroK8s's API servers the new address, through its template.
//!
//! A node that was never joined watches that template. On a change it reissues the certificate, and then removes every
//! container. From 1.22 the plan holds that off with MicroK8s's own lock, and has the certificate reissued on request.

use std::net::IpAddr;

use super::survey::Survey;
use crate::error::{Error, Result};
use crate::hostfile::splice::{Setting, TextEdit};
use crate::jobs::change_cidr::recovery::Recovery;
use crate::plan::{Action, Chore, Code, Draft, Finding, Issuer, Place, RollbackStep, Step};
use crate::platform::microk8s::{self, CSR_TEMPLATE, Daemon, Host, NO_REISSUE_LOCK};
use crate::snapshot::node_file;
use crate::text;

/// MicroK8s leaves its own lock empty, so this tells a later plan whose it is.
const LOCK_TEXT: &str = "kuberefit removes this lock when it has reissued the certificate.\n";

/// Adds a line for the address. MicroK8s numbers the host's own addresses from 3, in the marker's place.
fn with_address(template: &str, address: IpAddr) -> Result<Option<TextEdit>> {
    let entries = text::lines(template).filter_map(|line| {
        let (number, value) = line.text.trim().strip_prefix("IP.")?.split_once('=')?;
        Some((
            number.trim().parse::<u32>().ok()?,
            value.trim().parse::<IpAddr>().ok(),
            line.start,
        ))
    });
    let entries: Vec<_> = entries.collect();
    if entries.iter().any(|(_, own, _)| *own == Some(address)) {
        return Ok(None);
    }
    let marker = text::lines(template)
        .find(|line| line.text.trim() == "#MOREIPS")
        .map(|line| line.start);
    let unclear = || {
        Error::new(
            "setting-unclear",
            "this template has neither an IP entry nor #MOREIPS; mend it, on the node too",
        )
    };
    let at = marker
        .or(entries.last().map(|(.., start)| *start))
        .ok_or_else(unclear)?;
    let number = (100..)
        .find(|number| entries.iter().all(|(own, ..)| own != number))
        .unwrap_or_default();
    TextEdit::new(
        Setting::Line,
        template,
        vec![(
            at..at,
            format!("IP.{number} = {address}{}", text::newline(template)),
        )],
    )
}

/// Adds the steps, and gives the rollback's entries in order.
pub(super) fn certify(survey: &Survey<'_>, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
    let Some(address) = survey.api else {
        return Ok(Vec::new());
    };
    let hosts = microk8s::hosts(survey.snapshot)?;
    let hosts = microk8s::workers_first(&hosts);
    let mut undo = Vec::new();
    let mut restarting = Vec::new();
    let mut unable = Vec::new();
    for host in hosts.iter().filter(|host| !host.is_worker) {
        let is_watched = host.reacts_to_new_addresses(survey.snapshot)?;
        let issuer = if host.reissues_on_request() {
            Issuer::Refresh {}
        } else {
            Issuer::Watcher {}
        };
        let template_edit = survey
            .snapshot
            .read_node_file(host.name, CSR_TEMPLATE, |text| with_address(text, address))?
            .flatten();
        let is_due = template_edit.is_some() || survey.uncertified(host.name, &issuer)?.is_some();
        if is_due && !host.reissues_on_request() {
            if is_watched {
                &mut restarting
            } else {
                &mut unable
            }
            .push(Place::object(&host.object.id));
        }

        let mut unlock = None;
        if is_due && is_watched && host.reissues_on_request() {
            let why = "Without it, MicroK8s would notice the change of the template, and restart every container.";
            unlock = Some(draft.edit(Step::new(
                "lock-reissue",
                why,
                set_lock(host, None, Some(LOCK_TEXT)),
            ))?);
        }
        let mut reissue_again = Vec::new();
        if is_due {
            reissue_again = reissue(
                host,
                &hosts,
                template_edit,
                Reissue { address, issuer },
                draft,
            )?;
        }
        if draft.state().file(&node_file(host.name, NO_REISSUE_LOCK)) == Some(LOCK_TEXT.as_bytes())
        {
            let why = "The certificate agrees with its template again.";
            undo.push(draft.edit(Step::new(
                "unlock-reissue",
                why,
                set_lock(host, Some(LOCK_TEXT), None),
            ))?);
        }
        undo.extend(reissue_again.into_iter().chain(unlock));
    }
    let outage = Finding::new(
        Code::ContainersRestart,
        "These nodes notice that the certificate's template has changed, and restart every container at once, whatever the disruption budgets say. The plan takes one node at a time.",
        "Allow for the downtime, or upgrade to 1.22 or later, where only kubelite restarts.",
    );
    let blocker = Finding::new(
        Code::Unsupported,
        "Before 1.22, `microk8s refresh-certs` cannot give the certificate a new address. These nodes do not reissue it by themselves either: they are joined, have a fixed address, or have no default route.",
        "Upgrade to MicroK8s 1.22 or later, and plan again.",
    );
    draft.raise(
        outage
            .if_found_at(restarting)
            .into_iter()
            .chain(blocker.if_found_at(unable)),
    );
    Ok(undo)
}

fn set_lock(host: &Host<'_>, before: Option<&str>, after: Option<&str>) -> Action {
    let path = NO_REISSUE_LOCK.into();
    Action::WriteFile {
        node: host.name.into(),
        path,
        before: before.map(Into::into),
        after: after.map(Into::into),
    }
}

struct Reissue {
    address: IpAddr,
    issuer: Issuer,
}

/// Edits the template if it must, and sees the certificate reissued. That restarts the API server.
fn reissue(
    host: &Host<'_>,
    hosts: &[&Host<'_>],
    template_edit: Option<TextEdit>,
    Reissue { address, issuer }: Reissue,
    draft: &mut Draft,
) -> Result<Vec<RollbackStep>> {
    let mut undo = Vec::new();
    if let Some(edit) = template_edit {
        let action = Action::EditFile {
            node: host.name.into(),
            path: CSR_TEMPLATE.into(),
            edit,
        };
        undo.push(draft.edit(Step::new(
            "edit-csr-template",
            "Each certificate of the API is made from this.",
            action,
        ))?);
    }
    let recovery = Recovery::of_snap_services(
        host,
        &Vec::from_iter(host.service(Daemon::ApiServer)),
        hosts,
    );
    let steps = |prefix: &str, chore| {
        let action = Action::Upkeep {
            node: host.name.into(),
            chore,
        };
        let step = Step::new(
            &format!("{prefix}certify"),
            "Pods check the certificate at that address.",
            action,
        );
        recovery.around(&format!("{prefix}reissue-"), vec![step])
    };
    draft.push_all(steps(
        "",
        Chore::Certify {
            address,
            issuer: issuer.clone(),
        },
    ))?;
    let causes: Vec<String> = undo.iter().flat_map(|edit| edit.triggers.clone()).collect();
    undo.extend(
        steps("undo-", Chore::Uncertify { address, issuer })
            .into_iter()
            .map(|step| step.triggered_by(&causes)),
    );
    Ok(undo)
}
