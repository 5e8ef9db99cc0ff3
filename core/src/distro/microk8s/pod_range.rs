//! MicroK8s's part in a move of the pods: it edits the range in each node's files, and restarts the
//! snap's services that read them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use ipnet::IpNet;
use serde_json::Value;

use super::files::{self, Daemon, KUBE_PROXY_CLUSTER_CIDR, POD_RANGE_FILES, RangeFile};
use super::forward_rules::{self, NodeRules};
use super::host::{Host, control_plane_ranges};
use super::{MicroK8s, checks, cni_manifest, local_pods, restarts, summary};
use crate::action::{Action, EditFile};
use crate::distro::node_setting::Syntax;
use crate::distro::{PodCidrAllocation, PodMove, PodRange, PodSettings, RestartRollback};
use crate::error::Result;
use crate::finding::Finding;
use crate::hostfile::flags;
use crate::hostfile::splice::{Setting, TextEdit};
use crate::kube_proxy::Masquerading;
use crate::plan::{Change, Draft, RollbackStep};
use crate::ranges::RangeSetting;
use crate::ranges::{AddressSpace, RangeReplacement};
use crate::snapshot::{Snapshot, node_file};
use crate::{cidr, kube_proxy};

impl PodRange for MicroK8s {
    fn assigns_pod_cidrs(&self) -> bool {
        false
    }

    fn has_allocation_turned_off(&self, _: &Snapshot) -> Result<bool> {
        Ok(false)
    }

    fn forward_rule_comment(&self) -> Option<&'static str> {
        Some(forward_rules::COMMENT)
    }

    fn settings(&self, snapshot: &Snapshot) -> Result<Vec<RangeSetting>> {
        control_plane_ranges(snapshot, files::KUBE_PROXY, "cluster-cidr")
    }

    // Survey only one range, and prefer IPv4. With Calico, the address families move one at a time,
    // and MicroK8s's Flannel has only IPv4.
    fn survey<'s>(
        &self,
        snapshot: &'s Snapshot,
        new: &[IpNet],
    ) -> Result<Box<dyn PodSettings + 's>> {
        let new = *new
            .iter()
            .find(|range| range.addr().is_ipv4())
            .unwrap_or(&new[0]);
        Ok(Box::new(Survey::take(snapshot, new)?))
    }

    fn masquerading(&self, snapshot: &Snapshot) -> Result<Masquerading> {
        local_pods::masquerading(snapshot)
    }

    fn detect_pods_by_interface(
        &self,
        prefix: &str,
        draft: &mut Draft,
    ) -> Result<Vec<RollbackStep>> {
        local_pods::detect_by_interface(prefix, draft)
    }

    fn detect_pods_by_range(
        &self,
        prefix: &str,
        _: &Value,
        _: &[IpNet],
        draft: &mut Draft,
    ) -> Result<Vec<RollbackStep>> {
        local_pods::detect_by_range(prefix, draft)
    }
}

/// The pod ranges on all nodes. MicroK8s has no single record of the pod range, and after a move by
/// hand, each file and rule may show a different one.
struct Survey<'s> {
    snapshot: &'s Snapshot,
    new: IpNet,
    hosts: Vec<Host<'s>>,
    /// The ranges of each host's kube-proxy, in the same order as `hosts`.
    proxies: Vec<ProxyRanges>,
    /// Empty for IPv6, for which MicroK8s has no FORWARD rules.
    forward_rules: Vec<NodeRules<'s>>,
    /// The ranges that kube-proxy or a controller manager runs with, or is configured to.
    used_ranges: BTreeSet<IpNet>,
    /// The ranges in other files and in FORWARD rules. They may be defaults that were never used.
    other_ranges: BTreeSet<IpNet>,
}

/// A kube-proxy's ranges of the new range's family.
struct ProxyRanges {
    /// The range in its `--cluster-cidr`.
    in_flag: Option<IpNet>,
    /// Those in its firewall rules, if the dumps show any.
    running: BTreeSet<IpNet>,
}

/// A snap service to restart, and the ids of the edit steps that make the restart necessary.
struct DueRestart {
    service: &'static str,
    edits: BTreeSet<String>,
}

impl<'s> Survey<'s> {
    fn take(snapshot: &'s Snapshot, new: IpNet) -> Result<Self> {
        let mut survey = Self {
            snapshot,
            new,
            hosts: Vec::new(),
            proxies: Vec::new(),
            forward_rules: Vec::new(),
            used_ranges: BTreeSet::new(),
            other_ranges: BTreeSet::new(),
        };
        for host in Host::all(snapshot)? {
            survey.read_host(&host)?;
            survey.hosts.push(host);
        }
        Ok(survey)
    }

    fn read_host(&mut self, host: &Host<'s>) -> Result<()> {
        let Self { snapshot, new, .. } = *self;
        for file in &POD_RANGE_FILES {
            let ranges = file.setting.ranges(snapshot, host.name, new)?;
            let is_read_here = file
                .read_by
                .iter()
                .any(|&daemon| host.service_of(daemon).is_some());
            if file.shows_range_in_use && is_read_here {
                self.used_ranges.extend(ranges);
            } else {
                self.other_ranges.extend(ranges);
            }
        }
        if new.addr().is_ipv4() {
            for rules in NodeRules::read(snapshot, host.name)? {
                self.other_ranges.extend(&rules.ranges);
                self.forward_rules.push(rules);
            }
        }
        let flagged = KUBE_PROXY_CLUSTER_CIDR
            .setting
            .ranges(snapshot, host.name, new)?;
        let mut running = kube_proxy::running_ranges(snapshot, host.name, &[new])?;
        running.retain(|&range| cidr::same_family(range, new));
        self.used_ranges.extend(&running);
        self.proxies.push(ProxyRanges {
            in_flag: flagged
                .into_iter()
                .find(|&range| cidr::same_family(range, new)),
            running,
        });
        Ok(())
    }

    /// Edits one file on one host.
    fn edit_file(
        &self,
        host: &Host<'_>,
        file: &RangeFile,
        replacement: &RangeReplacement,
        draft: &mut Draft,
    ) -> Result<Vec<RollbackStep>> {
        let path = file.setting.path;
        if replacement.is_added() && path == files::CNI_MANIFEST {
            return cni_manifest::add_ipv6(host.name, replacement.new, draft);
        }
        // MicroK8s passes the kubelet's range to iptables, which takes only IPv4.
        if replacement.is_added() && path == files::KUBELET {
            return Ok(Vec::new());
        }
        let grepped_flag = match file.setting.syntax {
            Syntax::Flag(_) => host
                .flags_read_at_startup(self.snapshot)?
                .into_iter()
                .find(|flag| flag.path == path),
            Syntax::FamilyVariable(_) | Syntax::NoProxy | Syntax::Field(_) => None,
        };
        let drops_comments = grepped_flag.is_some();
        let action = file
            .setting
            .edit(draft.state(), host.name, replacement, drops_comments)?;
        let mut undo = Vec::from_iter(draft.add_edit_if_any(
            &format!("edit-{}", file.name),
            file.reason,
            action,
        )?);

        if let Some(flag) = grepped_flag {
            let name = flag.name;
            let edit = draft
                .state()
                .read_node_file(host.name, path, |text| reword_comments(text, name))?;
            let action = edit
                .flatten()
                .map(|edit| EditFile::new(host.name, path, edit));
            let why = format!(
                "MicroK8s takes any line that contains \"{name}\" for the flag, even a comment, \
                 and then adds no FORWARD rule."
            );
            undo.extend(draft.add_edit_if_any(&format!("reword-{}", file.name), &why, action)?);
        }
        Ok(undo)
    }

    /// Whether a daemon must restart although this plan does not edit its file, because an earlier
    /// edit may have come after the daemon started. Only kube-proxy shows which range it runs with,
    /// in its firewall rules. For other daemons, such an edit is assumed during an unfinished move.
    fn may_have_unread_edit(
        &self,
        host: &Host<'_>,
        proxy: &ProxyRanges,
        file: &RangeFile,
        is_old_range_in_use: bool,
    ) -> Result<bool> {
        let is_proxy_file = file.setting.path == files::KUBE_PROXY;
        let proxy_has_new_range = proxy.running.contains(&self.new);
        if is_proxy_file
            && is_old_range_in_use
            && local_pods::detects_by_interface(self.snapshot, host.name)?
        {
            return Ok(true);
        }
        if is_proxy_file && !proxy.running.is_empty() {
            return Ok(proxy.in_flag.is_some() && !proxy_has_new_range);
        }
        if !is_old_range_in_use {
            return Ok(false);
        }
        match file.setting.syntax {
            Syntax::NoProxy => file.setting.has_range(self.snapshot, host.name, self.new),
            Syntax::Flag(_) if !proxy_has_new_range => {
                let ranges = file.setting.ranges(self.snapshot, host.name, self.new)?;
                Ok(!ranges.is_empty())
            }
            Syntax::Flag(_) | Syntax::FamilyVariable(_) | Syntax::Field(_) => Ok(false),
        }
    }

    fn due_restarts(
        &self,
        host: &Host<'_>,
        proxy: &ProxyRanges,
        edits_by_file: &EditsByFile,
        is_old_range_in_use: bool,
    ) -> Result<Vec<DueRestart>> {
        let mut edits_by_daemon: BTreeMap<Daemon, BTreeSet<String>> = BTreeMap::new();
        for file in &POD_RANGE_FILES {
            let edits = edits_by_file
                .get(&node_file(host.name, file.setting.path))
                .cloned()
                .unwrap_or_default();
            if !edits.is_empty()
                || self.may_have_unread_edit(host, proxy, file, is_old_range_in_use)?
            {
                for &daemon in file.read_by {
                    edits_by_daemon
                        .entry(daemon)
                        .or_default()
                        .extend(edits.iter().cloned());
                }
            }
        }
        let mut restarts: Vec<DueRestart> = Vec::new();
        for (daemon, edits) in edits_by_daemon {
            let Some(service) = host.service_of(daemon) else {
                continue;
            };
            // Several daemons share the service kubelite, which restarts only once.
            match restarts.last_mut() {
                Some(last) if last.service == service => last.edits.extend(edits),
                _ => restarts.push(DueRestart { service, edits }),
            }
        }
        Ok(restarts)
    }

    /// The restarts of one host's services, with their waits and their rollback steps.
    fn restart(&self, host: &Host<'s>, proxy: &ProxyRanges, due: &[DueRestart]) -> Change {
        let name_prefix = "";
        let mut forward = Vec::new();
        let mut backward = Vec::new();
        for &DueRestart { service, .. } in due {
            let mut restart = restarts::restart_step(name_prefix, host, service);
            let mut restart_again = restart.clone();
            if host.service_of(Daemon::KubeProxy) == Some(service)
                && !proxy.running.is_empty()
                && let Some(old) = proxy.in_flag
            {
                let outdated = proxy.running.iter().filter(|&&running| running != self.new);
                restart = restart.with_effects(
                    outdated
                        .map(|&running| kube_proxy::rewritten_rules(host.name, running, self.new)),
                );
                if old != self.new {
                    restart_again = restart_again
                        .with_effects([kube_proxy::rewritten_rules(host.name, self.new, old)]);
                }
            }
            forward.push(restart);
            backward.push(restart_again);
        }

        let services: Vec<&str> = due.iter().map(|restart| restart.service).collect();
        let waits = restarts::waits_for(host, &services, &self.hosts);
        // The rollback's restarts are triggered by the edits rather than by the plan's restarts,
        // because a service may have restarted by itself and read an edit.
        let all_edits: BTreeSet<String> = due
            .iter()
            .flat_map(|restart| restart.edits.clone())
            .collect();
        let mut undo = Vec::new();
        for step in waits.around(name_prefix, backward.clone()) {
            let triggers = match backward.iter().position(|restart| *restart == step) {
                Some(index) => &due[index].edits,
                None => &all_edits,
            };
            undo.push(step.for_rollback().triggered_by(triggers));
        }
        Change {
            undo,
            ..waits.change(name_prefix, forward, &[])
        }
    }
}

/// The ids of the steps that change a setting, by the file's path in the snapshot.
type EditsByFile = HashMap<String, Vec<String>>;

fn edits_by_file(draft: &Draft) -> EditsByFile {
    let mut edits = EditsByFile::new();
    for step in draft.steps() {
        let only_edits_comment = match &step.action {
            Action::EditFile(file) => file.edit.setting == Setting::CommentWord,
            _ => false,
        };
        if !only_edits_comment
            && let (Some(node), Some(path)) = (step.action.node(), step.action.path())
        {
            edits
                .entry(node_file(node, path))
                .or_default()
                .push(step.id.clone());
        }
    }
    edits
}

/// Turns a flag's name in comments from `cluster-cidr` into `cluster_cidr`, for example, so that
/// MicroK8s's `grep` no longer matches it. The edit covers only that word, so the rest of the
/// comment does not appear in the plan.
fn reword_comments(text: &str, flag: &str) -> Result<Option<TextEdit>> {
    let changes = flags::in_comments(text, &[flag])
        .into_iter()
        .map(|span| (span, flag.replace('-', "_")));
    TextEdit::new(Setting::CommentWord, text, changes.collect())
}

impl PodSettings for Survey<'_> {
    fn find_old_ranges(&self, replacement: &mut RangeReplacement) {
        replacement.add_old(self.used_ranges.iter().copied());
        replacement.add_possibly_old(self.other_ranges.iter().copied());
    }

    // The old range's FORWARD rules are the last thing that a move removes.
    fn shows_unfinished_move(&self, new: IpNet) -> bool {
        self.forward_rules
            .iter()
            .flat_map(|rules| &rules.ranges)
            .any(|&range| range != new)
    }

    fn pod_cidr_allocation(&self) -> PodCidrAllocation {
        PodCidrAllocation::Off
    }

    fn pod_cidr_length(&self, _: IpNet) -> Option<u8> {
        None
    }

    fn check_nodes(&self) -> Result<Vec<Finding>> {
        checks::check_nodes(self.snapshot, &self.hosts, self.new)
    }

    fn check_range(&self, new: IpNet, space: &AddressSpace) -> Option<Finding> {
        checks::check_range(new, space)
    }

    fn prepare(&self, _: &PodMove, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
        draft.start_phase("Let the new range through the firewall");
        forward_rules::accept_new(&self.forward_rules, self.new, draft)
    }

    fn write_settings(&self, pod_move: &PodMove, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
        draft.start_phase("Write the new range into the nodes' files");
        let mut undo = Vec::new();
        for file in &POD_RANGE_FILES {
            for host in &self.hosts {
                undo.extend(self.edit_file(host, file, &pod_move.replacements[0], draft)?);
            }
        }
        undo.reverse();
        Ok(undo)
    }

    fn restart_with_new_range(
        &self,
        pod_move: &PodMove,
        draft: &mut Draft,
    ) -> Result<RestartRollback> {
        draft.start_phase("Restart one node at a time");
        let edits_by_file = edits_by_file(draft);
        let mut workers_first: Vec<_> = self.hosts.iter().zip(&self.proxies).collect();
        workers_first.sort_by_key(|(host, _)| !host.is_worker);
        let mut activation = RestartRollback::default();
        for (host, proxy) in workers_first {
            let due =
                self.due_restarts(host, proxy, &edits_by_file, pod_move.is_old_range_in_use)?;
            if !due.is_empty() {
                activation
                    .undo_after_pods_return
                    .extend(draft.add_change(self.restart(host, proxy, &due))?);
            }
        }
        Ok(activation)
    }

    fn finish(&self, pod_move: &PodMove, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
        forward_rules::remove_old(
            &self.forward_rules,
            self.new,
            &pod_move.ranges_left_alone,
            draft,
        )
    }

    fn report_consequences(&self, pod_move: &PodMove, draft: &mut Draft) -> Result<()> {
        summary::review_pod_move(self.snapshot, &self.hosts, pod_move, draft)?;
        if self.new.addr().is_ipv4() {
            draft.add_findings(forward_rules::check(self.snapshot, &self.hosts, self.new)?);
        } else if let Some(ipv4) = pod_move.replacements[0].added_beside {
            let findings = forward_rules::check(draft.state(), &self.hosts, ipv4)?;
            draft.add_findings(findings);
        }
        Ok(())
    }
}
