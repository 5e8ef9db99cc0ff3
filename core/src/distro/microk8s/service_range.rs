//! MicroK8s's part in a move of the Services: it edits the service range and the kubelet's name
//! server in each node's files.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::ops::RangeInclusive;

use ipnet::IpNet;

use super::files::{self, Daemon, SERVICE_RANGE_FILES, SERVICE_RANGE_FLAG};
use super::host::{Host, control_plane_ranges};
use super::restarts::DaemonRestart;
use super::{MicroK8s, certificate, summary};
use crate::action::EditFile;
use crate::distro::node_setting::flag_changes;
use crate::distro::{ApiServer, NameServerSetting, ServiceMove, ServiceRange, feature_gates};
use crate::error::Result;
use crate::finding::Place;
use crate::hostfile::flags;
use crate::hostfile::splice::{Setting, TextEdit};
use crate::plan::triggers_of;
use crate::plan::{Draft, RollbackStep, Step};
use crate::ranges::{RangeSetting, family_suffix};
use crate::snapshot::views::{NODE, Node};
use crate::snapshot::{Snapshot, node_file};

const DNS_FLAG: &str = "cluster-dns";

impl ServiceRange for MicroK8s {
    fn api_server_settings(&self, snapshot: &Snapshot) -> Result<Vec<RangeSetting>> {
        control_plane_ranges(snapshot, files::API_SERVER, SERVICE_RANGE_FLAG)
    }

    fn other_settings(&self, _: &Snapshot) -> Result<Vec<RangeSetting>> {
        Ok(Vec::new())
    }

    fn edits_api_server(&self, step: &Step) -> bool {
        step.action.path() == Some(files::API_SERVER)
    }

    fn api_server(&self, snapshot: &Snapshot, node: &str) -> Result<ApiServer> {
        let arguments =
            snapshot.read_node_file(node, files::API_SERVER, |text| Ok(text.to_owned()))?;
        let minor = match snapshot.get(&NODE.named("", node)) {
            Some(object) => object.view::<Node>()?.minor(),
            None => None,
        };
        Ok(ApiServer {
            arguments: arguments.unwrap_or_default(),
            minor,
            place: Place::whole_file(node_file(node, files::API_SERVER)),
        })
    }

    fn size_limits_in_bits(&self) -> Option<RangeInclusive<u8>> {
        None
    }

    fn required_dns_address(&self, _: IpNet) -> Option<IpAddr> {
        None
    }

    fn name_server_settings(&self, snapshot: &Snapshot) -> Result<Vec<NameServerSetting>> {
        NameServerSetting::in_node_files(snapshot, files::KUBELET, |text| {
            let flag = flags::value(text, DNS_FLAG);
            Ok(flag.map(|flag| flag.value).unwrap_or_default())
        })
    }

    fn add_certificate_address(
        &self,
        service_move: &ServiceMove<'_>,
        draft: &mut Draft,
    ) -> Result<Vec<RollbackStep>> {
        certificate::add_api_address(service_move, draft)
    }

    fn set_service_range(
        &self,
        service_move: &ServiceMove<'_>,
        draft: &mut Draft,
    ) -> Result<Vec<RollbackStep>> {
        let hosts = Host::workers_first(service_move.snapshot)?;
        let mut undo = Vec::new();
        for host in &hosts {
            // Prepend, so that the rollback takes the nodes in reverse order.
            undo.splice(..0, set_range_on(host, &hosts, service_move, draft)?);
        }
        Ok(undo)
    }

    fn set_cluster_dns(
        &self,
        service_move: &ServiceMove<'_>,
        draft: &mut Draft,
    ) -> Result<Vec<RollbackStep>> {
        let hosts = Host::workers_first(service_move.snapshot)?;
        let mut undo = Vec::new();
        for host in &hosts {
            let action = dns_edit(draft.state(), host.name, service_move)?;
            let undo_edit = draft.add_edit_if_any(
                "edit-dns",
                "The kubelet gives each new pod this name server.",
                action,
            )?;
            // Restart the kubelet after an edit, and also if an earlier plan's move is unfinished:
            // nothing shows whether the kubelet has read that plan's edit.
            if undo_edit.is_some() || service_move.has_stale_pods {
                let restart = DaemonRestart {
                    name_prefix: "dns-",
                    host,
                    daemons: [Daemon::Kubelet].into(),
                    pods_can_be_ready: service_move.keeps_old_ips,
                };
                let change = restart.change(&hosts, &triggers_of(&undo_edit));
                undo.extend(undo_edit);
                undo.extend(draft.add_change(change)?);
            }
        }
        Ok(undo)
    }

    fn store_service_range(&self, _: &ServiceMove<'_>, _: &mut Draft) -> Result<Vec<RollbackStep>> {
        Ok(Vec::new())
    }

    fn report_consequences(&self, service_move: &ServiceMove<'_>, draft: &mut Draft) -> Result<()> {
        if draft.steps().any(|step| self.edits_api_server(step)) {
            draft
                .summary()
                .restarts
                .push("Each control plane restarts, one at a time.".into());
            summary::describe_control_plane_restart(
                &Host::all(service_move.snapshot)?,
                draft.summary(),
            );
        }
        let summary = draft.summary();
        summary
            .survives
            .push("Restarts, reboots and a refresh of the snap.".into());
        summary.undone_by.push(match service_move.api_address {
            Some(api) => format!(
                "A control plane that joins later has the default range, \
                and a certificate without {api}, so the pods' calls that reach it fail. Install it \
                with a launch configuration that has the range under extraCNIEnv and that address \
                under extraSANs, or plan again after the join."
            ),
            None => "A control plane that joins later lacks this range. Install it with a launch \
                configuration that has the range under extraCNIEnv."
                .into(),
        });
        Ok(())
    }
}

/// Edits one host's files, and restarts what reads them.
fn set_range_on<'s>(
    host: &Host<'s>,
    all_hosts: &[Host<'s>],
    service_move: &ServiceMove<'_>,
    draft: &mut Draft,
) -> Result<Vec<RollbackStep>> {
    let mut daemons = BTreeSet::new();
    if service_move
        .nodes_needing_dual_write_disabled
        .contains(host.name)
    {
        add_feature_gate(host.name, draft)?;
        daemons.insert(Daemon::ApiServer);
    }
    let mut undo = Vec::new();
    for file in &SERVICE_RANGE_FILES {
        for replacement in service_move.replacements {
            let drops_comments = false;
            let action =
                file.setting
                    .edit(draft.state(), host.name, replacement, drops_comments)?;
            let name = format!("edit-{}{}", file.name, family_suffix(replacement.new));
            let undo_edit = draft.add_edit_if_any(&name, file.reason, action)?;
            // During an unfinished move, also restart a daemon whose file already has the new
            // range: nothing shows whether the daemon has read an earlier plan's edit.
            let has_new_range =
                file.setting
                    .has_range(service_move.snapshot, host.name, replacement.new)?;
            if undo_edit.is_some() || (service_move.is_old_range_in_use && has_new_range) {
                daemons.extend(file.read_by);
            }
            undo.extend(undo_edit);
        }
    }
    let restart = DaemonRestart {
        name_prefix: "",
        host,
        daemons,
        pods_can_be_ready: service_move.keeps_old_ips,
    };
    let change = restart.change(all_hosts, &triggers_of(&undo));
    undo.reverse();
    undo.extend(draft.add_change(change)?);
    Ok(undo)
}

/// Turns `DisableAllocatorDualWrite` on in the API server's last `--feature-gates`, or adds that
/// flag if the file lacks it.
fn add_feature_gate(node: &str, draft: &mut Draft) -> Result<()> {
    let edit = draft
        .state()
        .read_node_file(node, files::API_SERVER, |text| {
            let flag = |gates: &str| {
                format!(
                    "--{}={}",
                    feature_gates::FLAG,
                    feature_gates::with_no_dual_write(gates)
                )
            };
            let changes = match flags::value(text, feature_gates::FLAG) {
                Some(last) => vec![flags::on_own_line(text, &last.span, &flag(&last.value))],
                None => flags::at_end(text, &[flag("")]),
            };
            TextEdit::new(
                Setting::Flag {
                    name: feature_gates::FLAG.into(),
                    commented_out: false,
                },
                text,
                changes,
            )
        })?;
    if let Some(edit) = edit.flatten() {
        draft.add_step(Step::new(
            "add-feature-gate",
            feature_gates::WHY_NO_DUAL_WRITE,
            EditFile::new(node, files::API_SERVER, edit),
        ))?;
    }
    Ok(())
}

fn dns_edit(
    snapshot: &Snapshot,
    node: &str,
    service_move: &ServiceMove<'_>,
) -> Result<Option<EditFile>> {
    let with_new_dns = service_move.with_new_dns;
    let edit = snapshot.read_node_file(node, files::KUBELET, |text| {
        if flags::value(text, DNS_FLAG).is_none_or(|flag| with_new_dns(&flag.value) == flag.value) {
            return Ok(None);
        }
        TextEdit::new(
            Setting::Flag {
                name: DNS_FLAG.into(),
                commented_out: false,
            },
            text,
            flag_changes(text, DNS_FLAG, with_new_dns)?,
        )
    })?;
    Ok(edit
        .flatten()
        .map(|edit| EditFile::new(node, files::KUBELET, edit)))
}
