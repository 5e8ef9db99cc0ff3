//! k3s's part in a move of the Services.
//!
//! Unless `cluster-dns` is set, DNS is at the tenth address of the range. The kubelets would then get
//! the new address before the DNS Service has it. So a drop-in holds the old address in between.

use std::net::IpAddr;
use std::ops::RangeInclusive;

use ipnet::IpNet;
use serde_json::{Value, json};

use super::K3s;
use super::edits::{self, DropIn};
use super::host::{Entry, Host, SERVICE_CIDR};
use super::restarts::{self, Restart};
use crate::action::{SetFields, Target};
use crate::cidr;
use crate::distro::{
    ApiServer, Distro, NameServerSetting, ServiceMove, ServiceRange, feature_gates,
};
use crate::error::Result;
use crate::field_edits::FieldEdits;
use crate::hostfile::flags;
use crate::plan::{Batch, Draft, RollbackStep, Step, triggers_of};
use crate::ranges::RangeSetting;
use crate::snapshot::Snapshot;
use crate::snapshot::views::{CONFIG_MAP, NODE, Node};

pub(super) const API_SERVER_ARGUMENTS: &str = "kube-apiserver-arg";
pub(super) const FEATURE_GATE: DropIn = DropIn {
    file_name: "zz-kuberefit-feature-gate.yaml",
    purpose: "Kubernetes 1.33 needs this since the Services have moved. Delete it on 1.34.",
};
const HELD_DNS: DropIn = DropIn {
    file_name: "zz-kuberefit-old-dns.yaml",
    purpose: "kuberefit is moving the Services, and deletes this file when DNS has moved.",
};
const CLUSTER_DNS: &str = "cluster-dns";
const DNS_OFFSET: u8 = 10;
const EDIT_RANGE_STEP: &str = "edit-service-cidr";

impl ServiceRange for K3s {
    fn api_server_settings(&self, snapshot: &Snapshot) -> Result<Vec<RangeSetting>> {
        Host::ranges_of_servers(snapshot, SERVICE_CIDR)
    }

    fn other_settings(&self, _: &Snapshot) -> Result<Vec<RangeSetting>> {
        Ok(Vec::new())
    }

    fn edits_api_server(&self, step: &Step) -> bool {
        step.id.starts_with(EDIT_RANGE_STEP)
    }

    fn api_server(&self, snapshot: &Snapshot, node: &str) -> Result<ApiServer> {
        let server = Host::require(snapshot, node)?;
        let minor = match snapshot.get(&NODE.named("", node)) {
            Some(object) => object.view::<Node>()?.minor(),
            None => None,
        };
        Ok(ApiServer {
            arguments: api_server_arguments(&server),
            minor,
            place: server.config_place(),
        })
    }

    fn size_limits_in_bits(&self) -> Option<RangeInclusive<u8>> {
        None
    }

    fn required_dns_address(&self, range: IpNet) -> Option<IpAddr> {
        cidr::nth(range, DNS_OFFSET)
    }

    fn name_server_settings(&self, snapshot: &Snapshot) -> Result<Vec<NameServerSetting>> {
        let mut settings = Vec::new();
        for node in snapshot.all(NODE) {
            let host = Host::require(snapshot, &node.id.name)?;
            for entry in dns_entries(&host) {
                settings.push(NameServerSetting {
                    place: host.place_of(&entry),
                    text: entry.text,
                });
            }
        }
        Ok(settings)
    }

    // A server adds the range's first address to its certificate as it starts, and keeps the others.
    fn add_certificate_address(
        &self,
        _: &ServiceMove<'_>,
        _: &mut Draft,
    ) -> Result<Vec<RollbackStep>> {
        Ok(Vec::new())
    }

    fn set_service_range(
        &self,
        service_move: &ServiceMove<'_>,
        draft: &mut Draft,
    ) -> Result<Vec<RollbackStep>> {
        let mut undo_no_proxy = Vec::new();
        for node in service_move.snapshot.all(NODE).map(|node| &node.id.name) {
            undo_no_proxy.splice(
                ..0,
                edits::add_no_proxy_edits(node, service_move.replacements, draft)?,
            );
        }
        let mut undo = Vec::new();
        for server in self.control_planes(service_move.snapshot)? {
            undo.splice(..0, set_range_on(server, service_move, draft)?);
        }
        // Otherwise `set_cluster_dns` restarts the agents.
        if service_move.is_old_range_in_use && !changes_dns(service_move, draft.state())? {
            let restart = Restart {
                name_prefix: "",
                reason: "An agent gets the service range only when it starts.",
                pods_can_be_ready: service_move.keeps_old_ips,
            };
            let triggers = distinct_triggers(&undo);
            undo.extend(restart_agents(service_move, &restart, &triggers, draft)?);
        }
        // The two kinds of edit may be in one file, so they are undone in reverse order.
        undo.extend(undo_no_proxy);
        Ok(undo)
    }

    fn set_cluster_dns(
        &self,
        service_move: &ServiceMove<'_>,
        draft: &mut Draft,
    ) -> Result<Vec<RollbackStep>> {
        if !changes_dns(service_move, draft.state())? {
            return Ok(Vec::new());
        }
        let why = "The kubelet gives each new pod this name server.";
        let mut undo = Vec::new();
        let mut edit_ids = Vec::new();
        for node in service_move.snapshot.all(NODE).map(|node| &node.id.name) {
            let host = Host::require(draft.state(), node)?;
            let release = HELD_DNS.remove(&host)?;
            let mut entries = dns_entries(&host);
            entries.retain(|entry| !HELD_DNS.holds(&host, entry));
            let steps = edits::as_steps(
                "edit-dns",
                why,
                host.edit(&entries, service_move.with_new_dns)?,
            );
            undo.splice(..0, edits::add_all(steps, draft)?);
            // A rollback needs no drop-in, because the old range brings the old address back.
            if let Some(release) = release {
                let why = "DNS is at the new range's tenth address now, where k3s expects it.";
                edit_ids.push(draft.add_step(Step::new("release-dns", why, release))?);
            }
        }
        edit_ids.extend(triggers_of(&undo));

        let restart = Restart {
            name_prefix: "dns-",
            reason: "A kubelet gets the address of DNS only when k3s starts.",
            pods_can_be_ready: service_move.keeps_old_ips,
        };
        for server in self.control_planes(service_move.snapshot)? {
            undo.extend(restart.add(server, &edit_ids, draft)?);
        }
        undo.extend(restart_agents(service_move, &restart, &edit_ids, draft)?);
        Ok(undo)
    }

    fn store_service_range(
        &self,
        service_move: &ServiceMove<'_>,
        draft: &mut Draft,
    ) -> Result<Vec<RollbackStep>> {
        let Some(object) = draft
            .state()
            .get(&CONFIG_MAP.named("kube-system", CLUSTER_DNS))
        else {
            return Ok(Vec::new());
        };
        let before: Value = object.read()?;
        let mut after = before.clone();
        if let Some(Value::String(address)) = after.pointer_mut("/data/clusterDNS") {
            *address = (service_move.with_new_dns)(address);
        }
        let edits = FieldEdits::between(&before, &after);
        let target = Target::of(object);
        let action = (!edits.is_empty()).then_some(SetFields { target, edits });
        let why =
            "k3s writes this ConfigMap only once, and other tools read the address of DNS from it.";
        Ok(Vec::from_iter(draft.add_edit_if_any(
            "store-dns",
            why,
            action,
        )?))
    }

    fn report_consequences(&self, service_move: &ServiceMove<'_>, draft: &mut Draft) -> Result<()> {
        let server_count = self.control_planes(service_move.snapshot)?.len();
        restarts::describe_server_restarts(server_count, draft);
        let summary = draft.summary();
        if let Some(api) = service_move
            .api_address
            .filter(|_| service_move.api_service_moves)
        {
            summary.not_restored.push(format!(
                "k3s adds {api} to its certificate, and never takes a name out of it."
            ));
        }
        edits::describe_lasting(SERVICE_CIDR, summary);
        Ok(())
    }
}

/// The flags that the operator passes on to the API server, one on each line.
fn api_server_arguments(server: &Host<'_>) -> String {
    let entries = server.list(API_SERVER_ARGUMENTS);
    let lines = entries.iter().map(|entry| {
        let (name, value) = entry.text.split_once('=').unwrap_or((&entry.text, "true"));
        format!("--{}={value}\n", name.trim_matches(['-', '+']))
    });
    lines.collect()
}

/// The entries that name a server for the pods' DNS.
fn dns_entries(host: &Host<'_>) -> Vec<Entry> {
    let mut entries = host.passed_flags("kubelet-arg", CLUSTER_DNS);
    if host.role() == Some("server") {
        entries.extend(host.list(CLUSTER_DNS));
    }
    entries
}

/// Whether a kubelet's name server must change, or may have changed without its restart.
fn changes_dns(service_move: &ServiceMove<'_>, state: &Snapshot) -> Result<bool> {
    let mut is_outdated = service_move.has_stale_pods;
    for node in state.all(NODE) {
        let host = Host::require(state, &node.id.name)?;
        is_outdated |= HELD_DNS.exists_on(&host);
        for entry in dns_entries(&host) {
            is_outdated |= (service_move.with_new_dns)(&entry.text) != entry.text;
        }
    }
    Ok(is_outdated)
}

/// Edits one server's settings, and restarts it.
fn set_range_on(
    name: &str,
    service_move: &ServiceMove<'_>,
    draft: &mut Draft,
) -> Result<Vec<RollbackStep>> {
    let server = Host::require(draft.state(), name)?;
    let mut gate = None;
    if service_move
        .nodes_needing_dual_write_disabled
        .contains(name)
    {
        // Some releases keep only the last use of a flag, so it repeats the operator's own gates.
        let own_gates = flags::find(&api_server_arguments(&server), feature_gates::FLAG);
        let own_gates = Vec::from_iter(own_gates.into_iter().map(|flag| flag.value)).join(",");
        let flag = format!(
            "{}={}",
            feature_gates::FLAG,
            feature_gates::with_no_dual_write(&own_gates)
        );
        gate = FEATURE_GATE.write(
            &server,
            &json!({format!("{API_SERVER_ARGUMENTS}+"): [flag]}),
        )?;
    }
    let mut steps = Vec::new();
    if server.list(CLUSTER_DNS).is_empty() {
        let ranges = server.ranges(SERVICE_CIDR)?;
        let addresses = ranges
            .iter()
            .filter_map(|setting| cidr::nth(setting.range, DNS_OFFSET));
        let present = Vec::from_iter(addresses.map(|address| address.to_string())).join(",");
        if (service_move.with_new_dns)(&present) != present {
            let hold = HELD_DNS.write(&server, &json!({CLUSTER_DNS: present}))?;
            let why = "Until the DNS Service has moved, a new pod needs its old address.";
            steps.extend(hold.map(|hold| Step::new("hold-dns", why, hold)));
        }
    }
    let why = "The API server gives out cluster IPs from this range.";
    let actions = server.set_ranges(SERVICE_CIDR, service_move.replacements)?;
    steps.extend(edits::as_steps(EDIT_RANGE_STEP, why, actions));

    if let Some(gate) = gate {
        draft.add_step(Step::new(
            "add-feature-gate",
            feature_gates::WHY_NO_DUAL_WRITE,
            gate,
        ))?;
    }
    let mut undo = edits::add_all(steps, draft)?;
    // During an unfinished move, nothing shows whether the server has read an earlier plan's edit.
    if service_move.is_old_range_in_use {
        let restart = Restart {
            name_prefix: "",
            reason: "The server reads its settings only when it starts.",
            pods_can_be_ready: service_move.keeps_old_ips,
        };
        undo.extend(restart.add(name, &triggers_of(&undo), draft)?);
    }
    Ok(undo)
}

fn distinct_triggers(rollback: &[RollbackStep]) -> Vec<String> {
    let mut triggers = triggers_of(rollback);
    triggers.sort();
    triggers.dedup();
    triggers
}

/// Restarts the agents, in their batches. Returns the rollback.
fn restart_agents(
    service_move: &ServiceMove<'_>,
    restart: &Restart<'_>,
    triggers: &[String],
    draft: &mut Draft,
) -> Result<Vec<RollbackStep>> {
    let servers = K3s.control_planes(service_move.snapshot)?;
    let mut undo = Vec::new();
    for batch in service_move.node_batches {
        let mut agents = batch.clone();
        agents.retain(|node| !servers.contains(node));
        for agent in &agents {
            let lane = Batch::among(&agents, agent);
            undo.extend(draft.in_batch(lane, |draft| restart.add(agent, triggers, draft))?);
        }
    }
    Ok(undo)
}
