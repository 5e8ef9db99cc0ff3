//! Moves a lone MicroK8s machine to another address.
//!
//! Such a machine keeps its datastore on the loopback interface. A cluster of several has the
//! addresses in dqlite's own list of members too, which a plan does not edit.

use std::collections::BTreeSet;
use std::net::IpAddr;

use super::control_plane::{api_port, refresh, request_certificate_files};
use super::files::{self, Daemon};
use super::host::Host;
use super::restarts::DaemonRestart;
use crate::action::EditFile;
use crate::action::host::{DQLITE_MEMBERS, MICROK8S_CERTIFICATE, NameEdit};
use crate::cidr;
use crate::distro::control_plane::update_kubeconfig;
use crate::distro::joining_host::JoiningHost;
use crate::distro::{AddressChange, AddressMove};
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::hostfile::flags;
use crate::hostfile::splice::{Setting, TextEdit};
use crate::inputs::Inputs;
use crate::join::Endpoint;
use crate::plan::{Draft, RollbackStep, triggers_of};
use crate::snapshot::{Snapshot, node_file};

/// The flags that choose the node's address, each with its file.
const ADDRESS_FLAGS: [(&str, &str); 2] = [
    ("node-ip", files::KUBELET),
    ("advertise-address", files::API_SERVER),
];

pub(super) struct Survey<'s> {
    snapshot: &'s Snapshot,
    host: Host<'s>,
    address: IpAddr,
    old_addresses: Vec<IpAddr>,
}

impl<'s> Survey<'s> {
    pub(super) fn take(
        inputs: &mut Inputs<'s>,
        change: AddressChange<'s>,
        draft: &mut Draft,
    ) -> Result<Option<Self>> {
        let snapshot = inputs.snapshot;
        let mut hosts = Host::all(snapshot)?;
        let Some(host) = hosts.pop().filter(|_| hosts.is_empty()) else {
            let message = "This MicroK8s cluster has several nodes, and a plan can change the \
                address only of a lone machine.";
            let remedy =
                "Take the node out with `microk8s leave`, change its address, and join it again.";
            draft.add_findings([Finding::new(Code::Unsupported, message, remedy)]);
            return Ok(None);
        };
        request_certificate_files(inputs, host.name);
        inputs.require_files(host.name, &[files::KUBELET, DQLITE_MEMBERS]);
        if inputs.lacks_required() {
            return Ok(None);
        }
        let mut old_addresses = Vec::from_iter(host.node.ips().first().copied());
        for (name, path) in ADDRESS_FLAGS {
            let flag =
                snapshot.read_node_file(host.name, path, |text| Ok(flags::value(text, name)))?;
            let value = flag.flatten().map(|flag| flag.value).unwrap_or_default();
            old_addresses.extend(
                value
                    .split(',')
                    .filter_map(|word| word.parse::<IpAddr>().ok()),
            );
        }
        old_addresses
            .retain(|old| *old != change.address && old.is_ipv4() == change.address.is_ipv4());
        old_addresses.sort();
        old_addresses.dedup();
        let survey = Self {
            snapshot,
            host,
            address: change.address,
            old_addresses,
        };
        draft.add_findings(survey.check_datastore()?);
        Ok(Some(survey))
    }

    /// The blocker for a machine that has been in a cluster, and whose dqlite is still at its address.
    fn check_datastore(&self) -> Result<Option<Finding>> {
        let has_old_address =
            self.snapshot
                .read_node_file(self.host.name, DQLITE_MEMBERS, |text| {
                    Ok(cidr::scan(text)
                        .any(|mention| self.old_addresses.contains(&mention.range.addr())))
                })?;
        let place = Place::whole_file(node_file(self.host.name, DQLITE_MEMBERS));
        let message =
            "dqlite listens at the old address, as it does once a machine has been in a cluster.";
        let remedy = "Reconfigure it as MicroK8s's page \"Recovering from lost quorum\" \
            describes, with the address 127.0.0.1.";
        let finding = Finding::new(Code::Unsupported, message, remedy);
        Ok(finding.if_found_at((has_old_address == Some(true)).then_some(place)))
    }

    /// Whether the host still has an old address, which MicroK8s might choose if nothing told it.
    fn has_choice(&self) -> Result<bool> {
        let host = JoiningHost::read(self.snapshot, self.host.name)?;
        Ok(self.old_addresses.iter().any(|&old| host.has_address(old)))
    }

    /// A flag is added only if it is needed, because `--advertise-address` stops MicroK8s from
    /// following later changes by itself.
    fn edit_flag(&self, text: &str, name: &str) -> Result<Option<TextEdit>> {
        let changes = match flags::value(text, name) {
            Some(flag) => {
                let value = cidr::replace_addresses(&flag.value, &self.old_addresses, self.address);
                let change = (flag.span, format!("--{name}={value}"));
                Vec::from_iter((value != flag.value).then_some(change))
            }
            None if self.has_choice()? => {
                flags::at_end(text, &[format!("--{name}={}", self.address)])
            }
            None => Vec::new(),
        };
        let setting = Setting::Flag {
            name: name.into(),
            commented_out: false,
        };
        TextEdit::new(setting, text, changes)
    }
}

impl AddressMove for Survey<'_> {
    fn old_addresses(&self) -> &[IpAddr] {
        &self.old_addresses
    }

    // There is no rollback, because MicroK8s puts each of the host's addresses in the certificate.
    fn prepare(&self, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
        let certificate = self
            .snapshot
            .certificate(self.host.name, MICROK8S_CERTIFICATE)?;
        let sans = certificate
            .map(|certificate| certificate.names)
            .unwrap_or_default();
        let needed = NameEdit::adding(self.address).needed_for(&sans);
        if !needed.is_empty() {
            let steps = refresh(&self.host, &[], needed, draft);
            draft.add_steps(steps)?;
        }
        Ok(Vec::new())
    }

    fn switch(&self, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
        let name = self.host.name;
        let mut rollback = Vec::new();
        for (flag, path) in ADDRESS_FLAGS {
            let edit = self
                .snapshot
                .read_node_file(name, path, |text| self.edit_flag(text, flag))?;
            let action = edit.flatten().map(|edit| EditFile::new(name, path, edit));
            rollback.extend(draft.add_edit_if_any(
                &format!("set-{flag}"),
                "This flag chooses among the host's addresses.",
                action,
            )?);
        }
        let restart = DaemonRestart {
            name_prefix: "",
            host: &self.host,
            daemons: BTreeSet::from([Daemon::ApiServer, Daemon::Kubelet]),
            pods_can_be_ready: false,
        };
        let change = restart.change(&[], &triggers_of(&rollback));
        rollback.extend(draft.add_change(change)?);
        draft.summary().disruption.push(format!(
            "The API is down while its service restarts on {name}."
        ));
        draft.add_findings([update_kubeconfig(&Endpoint::at(
            self.address,
            api_port(self.snapshot, name)?,
        ))]);
        Ok(rollback)
    }
}
