//! The steps that rename or join a k3s agent.
//!
//! Both give the agent a bootstrap token, because the one that it once joined with may have expired.
//! The servers' own token is never used.

use std::net::IpAddr;

use serde_json::json;

use super::edits::{self, DropIn};
use super::host::{CLUSTER_CIDR, Host, Origin};
use super::{K3s, checks, is_server, not_on_k3s};
use crate::action::host::{
    HostCommand, K3S_TOKEN_FILE, K3sAgent, K3sJoin, K3sStop, RemoveFromHost,
};
use crate::action::{Action, Delete, Effect, Target, WriteFile};
use crate::distro::joining_host::JoiningHost;
use crate::distro::{
    HostKind, LeavingNode, Membership, MembershipSteps, NewNode, RemovalSteps, RenamedNode,
};
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::inputs::{Importance, Inputs};
use crate::join::Endpoint;
use crate::plan::{Draft, Step};
use crate::snapshot::views::{NODE, Node};
use crate::snapshot::{Need, Object, Snapshot, node_file};
use crate::text;

const JOIN_SETTINGS: DropIn = DropIn {
    file_name: "zz-kuberefit-join.yaml",
    purpose: "kuberefit has joined this agent. k3s needs the token's file even after it has expired.",
};
/// k3s's cloud controller gives a Node its addresses and its provider ID only while it has this taint.
const UNINITIALIZED_TAINT: &str = "node.cloudprovider.kubernetes.io/uninitialized=true:NoSchedule";
const CALICO_NODE_NAME: &str = "/var/lib/calico/nodename";

/// The first server that is Ready and has an address.
fn ready_server(snapshot: &Snapshot) -> Result<Option<(&str, Node)>> {
    for object in snapshot.all(NODE) {
        let node: Node = object.view()?;
        if is_server(&node) && node.is_ready() && !node.ips().is_empty() {
            return Ok(Some((&object.id.name, node)));
        }
    }
    Ok(None)
}

fn untried(what: &str) -> Finding {
    let message = format!("{what} has never been run with k3s's own program.");
    Finding::new(
        Code::UntriedPath,
        message,
        "Try it on a spare cluster first.",
    )
}

impl Membership for K3s {
    fn check_rename(&self, snapshot: &Snapshot, object: &Object) -> Result<Vec<Finding>> {
        if is_server(&object.view()?) {
            let remedy = "Join a server under the new name, and then remove this one.";
            return Ok(vec![
                not_on_k3s("rename a server", remedy).at([Place::object(&object.id)]),
            ]);
        }
        let mut findings = Vec::from_iter(checks::check_versions(snapshot)?);
        findings.push(untried("A rename"));
        Ok(findings)
    }

    fn builtin_cloud_provider(&self) -> Option<&'static str> {
        Some("k3s")
    }

    fn request_inputs(&self, inputs: &mut Inputs<'_>, host: &str, kind: HostKind) -> Result<()> {
        let snapshot = inputs.snapshot;
        Host::request_inputs(inputs, Importance::Required, host);
        if kind == HostKind::New
            && let Some(agent) = Host::read(snapshot, host)?
        {
            inputs.require_files(host, &[&installation(&agent).kubelet_certificate()]);
        }
        if let Some((name, _)) = ready_server(snapshot)? {
            Host::request_inputs(inputs, Importance::Required, name);
            if let Some(server) = Host::read(snapshot, name)? {
                let path = server.server_ca_file();
                if snapshot.file(&node_file(name, &path)).is_none() {
                    let need = Need::Files {
                        node: name.into(),
                        paths: vec![path],
                    };
                    inputs.add_missing(Importance::Required, need);
                }
            }
        }
        Ok(())
    }

    fn request_control_planes(&self, _: &mut Inputs<'_>) -> Result<()> {
        Ok(())
    }

    fn remove(
        &self,
        _: &mut Inputs<'_>,
        _: LeavingNode<'_>,
        draft: &mut Draft,
    ) -> Result<Option<RemovalSteps>> {
        let remedy = "Drain the node, stop k3s on it, and delete its Node. k3s then removes any etcd member.";
        draft.add_findings([not_on_k3s("remove a node", remedy)]);
        Ok(None)
    }

    fn rename(
        &self,
        snapshot: &Snapshot,
        renamed: RenamedNode<'_>,
        draft: &mut Draft,
    ) -> Result<Option<MembershipSteps>> {
        let old_name = renamed.object.id.name.as_str();
        let Some(join) = Join::survey(snapshot, old_name, renamed.new_name, draft)? else {
            return Ok(None);
        };
        let version = renamed
            .object
            .view::<Node>()?
            .status
            .node_info
            .kubelet_version;
        let mut steps = join.steps(version.clone(), None)?;
        if let Some(last) = steps.join.last_mut() {
            last.effects.push(Effect::RenameKubelet {
                from: old_name.into(),
                to: renamed.new_name.into(),
                version,
            });
        }
        let why = "k3s would otherwise register the old name again.";
        let stop = K3sStop {
            agent: installation(&join.agent),
        };
        let target = Target::of(renamed.object);
        steps.leave = vec![
            Step::new("stop-k3s", why, HostCommand::new(old_name, stop)),
            Step::new(
                "delete-node",
                "A Node's name cannot be edited.",
                Delete { target },
            ),
        ];
        let calico_node_name = RemoveFromHost {
            paths: vec![CALICO_NODE_NAME.into()],
            interfaces: Vec::new(),
        };
        steps.clean_up = Some(Step::new(
            "clear-network",
            "Calico, if the cluster runs it, would keep the old name.",
            HostCommand::new(old_name, calico_node_name),
        ));
        Ok(Some(steps))
    }

    fn join(
        &self,
        snapshot: &Snapshot,
        new: NewNode<'_>,
        draft: &mut Draft,
    ) -> Result<Option<MembershipSteps>> {
        let name = new.intent.name.as_str();
        draft.add_findings(check_intent(&new)?);
        draft.add_findings(checks::check_versions(snapshot)?);
        if draft.is_blocked() {
            return Ok(None);
        }
        let Some(mut join) = Join::survey(snapshot, name, name, draft)? else {
            return Ok(None);
        };
        let host = JoiningHost::read(snapshot, name)?;
        draft.add_findings(join.check_host_is_free(new.existing.is_some()));
        draft.add_findings(host.check_reaches(join.server_address));
        if draft.is_blocked() {
            return Ok(None);
        }
        join.node_ip = new
            .intent
            .address
            .filter(|&address| !join.has_node_ip(address));
        draft.add_findings(join.check_one_address_is_enough()?);
        if draft.is_blocked() {
            return Ok(None);
        }
        draft.add_findings([untried("A join")]);
        let mut steps = join.steps(join.server_version.clone(), host.machine_id)?;
        steps.address = new.intent.address;
        if new.existing.is_some() {
            // The cloud controller has seen to that Node already.
            steps.taints.clear();
        }
        Ok(Some(steps))
    }
}

fn check_intent(new: &NewNode<'_>) -> Result<Option<Finding>> {
    let was_server = match new.existing {
        Some(object) => is_server(&object.view()?),
        None => false,
    };
    if new.intent.is_control_plane() || was_server {
        let remedy =
            "Install it with `k3s server`, the cluster's token and the other servers' settings.";
        return Ok(Some(not_on_k3s("join a server", remedy)));
    }
    if new.intent.cri_socket.is_some() || !new.intent.ignore_preflight_errors.is_empty() {
        let remedy = "Leave `criSocket` and `ignorePreflightErrors` out of the intent.";
        return Ok(Some(not_on_k3s("pass on kubeadm's options", remedy)));
    }
    Ok(None)
}

fn installation(agent: &Host<'_>) -> K3sAgent {
    K3sAgent {
        unit: agent.unit.name.clone(),
        data_dir: agent.data_dir(),
    }
}

/// An agent's host, and the server that it joins through.
struct Join<'s> {
    agent: Host<'s>,
    new_name: &'s str,
    node_ip: Option<IpAddr>,
    server: Host<'s>,
    server_address: IpAddr,
    server_version: String,
    ca_hash: String,
}

impl<'s> Join<'s> {
    /// If the result is `None`, a blocker has been reported.
    fn survey(
        snapshot: &'s Snapshot,
        host: &'s str,
        new_name: &'s str,
        draft: &mut Draft,
    ) -> Result<Option<Self>> {
        let Some((server_name, server_node)) = ready_server(snapshot)? else {
            let message = "There is no Ready server to join through.";
            draft.add_findings([Finding::new(
                Code::ControlPlane,
                message,
                "Repair one first.",
            )]);
            return Ok(None);
        };
        let agent = Host::read(snapshot, host)?.filter(|agent| agent.role() == Some("agent"));
        let Some(agent) = agent else {
            let message = format!("The host of {host} has no systemd unit that runs `k3s agent`.");
            let remedy = "Run k3s's installer there with INSTALL_K3S_SKIP_ENABLE=true, the cluster's \
                version in INSTALL_K3S_VERSION, and the argument `agent`.";
            draft.add_findings([Finding::new(Code::Unsupported, message, remedy)]);
            return Ok(None);
        };
        let Some(server) = Host::read(snapshot, server_name)? else {
            draft.add_findings(checks::check_hosts_can_be_read(snapshot, &[server_name])?);
            return Ok(None);
        };
        let ca_file = node_file(server_name, &server.server_ca_file());
        let ca = snapshot.file(&ca_file).unwrap_or_default();
        // k3s hashes a single certificate's file as it is, but a chain by its root.
        if String::from_utf8_lossy(ca)
            .matches("BEGIN CERTIFICATE")
            .count()
            != 1
        {
            let remedy =
                "Use a token from `k3s token create`, and start the agent with it by hand.";
            let blocker = not_on_k3s("make a token for a custom chain of CAs", remedy);
            draft.add_findings([blocker.at([Place::whole_file(ca_file)])]);
            return Ok(None);
        }
        let join = Self {
            agent,
            new_name,
            node_ip: None,
            server,
            server_address: server_node.ips()[0],
            server_version: server_node.status.node_info.kubelet_version,
            ca_hash: text::sha256(ca),
        };
        draft.add_findings(join.check_settings());
        Ok((!draft.is_blocked()).then_some(join))
    }

    fn check_settings(&self) -> Vec<Finding> {
        let agent = &self.agent;
        let with_id = agent
            .switch("with-node-id")
            .map(|entry| agent.place_of(&entry));
        let fixed_name = Finding::new(
            Code::NameFixed,
            "With with-node-id, k3s appends an ID of its own to the node's name.",
            "Remove that setting, and plan again.",
        );
        let in_unit = agent
            .value("token-file")
            .filter(|entry| matches!(entry.origin, Origin::Unit(_)));
        let overridden_token = Finding::new(
            Code::SetTwice,
            "The plan gives the agent a token in a drop-in, and this flag would override that.",
            "Move token-file from the unit to k3s's configuration file, and plan again.",
        );
        let findings = [
            fixed_name.if_found_at(with_id),
            overridden_token.if_found_at(in_unit.map(|entry| agent.place_of(&entry))),
        ];
        findings.into_iter().flatten().collect()
    }

    fn has_node_ip(&self, address: IpAddr) -> bool {
        let entries = self.agent.list("node-ip");
        let mut texts = entries.iter().flat_map(|entry| entry.text.split(','));
        texts.any(|text| text.trim().parse() == Ok(address))
    }

    /// With `node-ip`, an agent no longer looks for an address of the other family.
    fn check_one_address_is_enough(&self) -> Result<Option<Finding>> {
        if self.node_ip.is_none() || self.server.ranges(CLUSTER_CIDR)?.len() == 1 {
            return Ok(None);
        }
        let message =
            "In a dual-stack cluster, k3s does not start with only one address in node-ip.";
        let remedy = "Give node-ip both of the host's addresses in this file, and plan again.";
        Ok(Some(
            Finding::new(Code::AddressUnusable, message, remedy).at([self.agent.config_place()]),
        ))
    }

    /// The blocker for a host that is an agent already, unless it is to take its Node over again.
    fn check_host_is_free(&self, has_node: bool) -> Option<Finding> {
        let agent = &self.agent;
        let certificate = node_file(agent.name, &installation(agent).kubelet_certificate());
        let has_joined = agent.snapshot.file(&certificate).is_some();
        let message = format!("The host of {} has already joined a cluster.", agent.name);
        let remedy =
            "Correct the targets. Or stop k3s there, delete this certificate, and plan again.";
        let place = (has_joined && !has_node).then(|| Place::whole_file(certificate));
        Finding::new(Code::HostInUse, message, remedy).if_found_at(place)
    }

    fn steps(&self, version: String, machine_id: Option<String>) -> Result<MembershipSteps> {
        let agent = &self.agent;
        let mut steps = MembershipSteps::default();
        if self.server.switch("disable-cloud-controller").is_none() {
            steps.taints.push(UNINITIALIZED_TAINT.parse()?);
        }
        let why = "k3s takes the node's name from this setting, and not from the hostname.";
        steps.join = edits::as_steps("edit-node-name", why, self.name_edits()?);

        let (write, restore) = self.drop_in_edits()?;
        let why = "The agent finds the server and its token through these settings.";
        steps
            .join
            .extend(write.map(|write| Step::new("write-join-settings", why, write)));
        let join = K3sJoin {
            name: self.new_name.into(),
            agent: installation(agent),
            ca_hash: self.ca_hash.clone(),
            version,
            machine_id,
        };
        let why = "The server gives the kubelet a certificate for this name.";
        steps
            .join
            .push(Step::new("join", why, HostCommand::new(agent.name, join)));
        let why = "The agent's own token is the one that it should use from now on.";
        steps
            .join
            .extend(restore.map(|restore| Step::new("restore-token", why, restore)));
        Ok(steps)
    }

    fn name_edits(&self) -> Result<Vec<Action>> {
        let Some(entry) = self.agent.value_or_variable("node-name", "K3S_NODE_NAME") else {
            return Ok(Vec::new());
        };
        self.agent.edit(&[entry], &|_| self.new_name.to_owned())
    }

    /// The edit that gives the agent the plan's token. If the agent has a token of its own, the second
    /// edit takes the plan's away again.
    fn drop_in_edits(&self) -> Result<(Option<WriteFile>, Option<WriteFile>)> {
        let agent = &self.agent;
        let mut settings = json!({});
        let own_path = JOIN_SETTINGS.path(agent);
        if let Some((_, earlier)) = agent.config.iter().find(|(path, _)| *path == own_path) {
            json_patch::merge(&mut settings, earlier);
        }
        if agent.value_or_variable("server", "K3S_URL").is_none() {
            let endpoint = Endpoint::at(self.server_address, self.server.api_port());
            settings["server"] = endpoint.url().into();
        }
        if let Some(address) = self.node_ip {
            settings["node-ip"] = address.to_string().into();
        }
        let lasting = match settings.as_object() {
            Some(fields) if !fields.is_empty() => Some(JOIN_SETTINGS.content(&settings)),
            _ => None,
        };
        settings["token-file"] = K3S_TOKEN_FILE.into();
        let write = JOIN_SETTINGS.write(agent, &settings)?;

        let own_token = agent.value_or_variable("token-file", "K3S_TOKEN_FILE");
        let own_token = own_token.or_else(|| agent.value_or_variable("token", "K3S_TOKEN"));
        let has_own_token = own_token.is_some_and(|entry| !JOIN_SETTINGS.holds(agent, &entry));
        let restore = has_own_token.then(|| WriteFile {
            node: agent.name.into(),
            path: own_path,
            before: Some(JOIN_SETTINGS.content(&settings)),
            after: lasting,
        });
        Ok((write, restore))
    }
}
