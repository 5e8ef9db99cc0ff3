//! Adds names to the certificate that k3s's servers present. k3s has commands of its own for the
//! other jobs of a control plane.

use serde_json::{Value, json};

use super::host::{Host, Origin};
use super::restarts::{self, Restart};
use super::{K3s, checks, not_on_k3s};
use crate::action::Action;
use crate::action::host::NameEdit;
use crate::config_source::ConfigSource;
use crate::distro::control_plane::until_served;
use crate::distro::{AddressChange, AddressMove, ControlPlane, Distro};
use crate::error::Result;
use crate::finding::{Code, Finding};
use crate::inputs::{Importance, Inputs};
use crate::join::Endpoint;
use crate::manifest::FieldPath;
use crate::plan::{Draft, Step, triggers_of};
use crate::snapshot::Snapshot;
use crate::snapshot::views::{NODE, Node};

const TLS_SAN: &str = "tls-san";

impl ControlPlane for K3s {
    fn edit_certificate_names(
        &self,
        inputs: &mut Inputs<'_>,
        edit: &NameEdit,
        draft: &mut Draft,
    ) -> Result<()> {
        let snapshot = inputs.snapshot;
        if !edit.remove.is_empty() {
            let remedy = "k3s keeps each name that it has ever served. Take the name out of tls-san, \
                and follow k3s's manual to replace the Secret kube-system/k3s-serving.";
            draft.add_findings([not_on_k3s("remove a name from the certificate", remedy)]);
            return Ok(());
        }
        let names = self.control_planes(snapshot)?;
        for name in &names {
            Host::request_inputs(inputs, Importance::Required, name);
        }
        if inputs.lacks_required() {
            return Ok(());
        }
        draft.add_findings(checks::check_versions(snapshot)?);
        draft.add_findings(checks::check_hosts_can_be_read(snapshot, &names)?);
        if draft.is_blocked() {
            return Ok(());
        }
        draft.start_phase("Add the names on one server at a time");
        for server in Host::servers(snapshot)? {
            add_names(&server, edit, draft)?;
        }
        if draft.has_steps() {
            describe(names.len(), draft);
        }
        Ok(())
    }

    fn renew_certificates(&self, _: &mut Inputs<'_>, _: u32, draft: &mut Draft) -> Result<()> {
        let remedy =
            "Restart k3s, which renews those that expire soon, or use `k3s certificate rotate`.";
        draft.add_findings([not_on_k3s("renew certificates", remedy)]);
        Ok(())
    }

    fn set_endpoint(
        &self,
        _: &mut Inputs<'_>,
        _: &Endpoint,
        draft: &mut Draft,
    ) -> Result<Vec<String>> {
        let remedy = "Each agent balances over all servers by itself. To reach the API by a name from \
            outside, add that name with EditCertificateNames.";
        draft.add_findings([not_on_k3s("set an endpoint", remedy)]);
        Ok(Vec::new())
    }

    fn check_restarts(&self, _: &Snapshot, _: &Draft) -> Option<Finding> {
        None
    }

    fn survey_address<'s>(
        &self,
        _: &mut Inputs<'s>,
        _: AddressChange<'s>,
        draft: &mut Draft,
    ) -> Result<Option<Box<dyn AddressMove + 's>>> {
        let remedy = "Remove the node, change its address, and join it again.";
        draft.add_findings([not_on_k3s("change a node's address", remedy)]);
        Ok(None)
    }
}

fn add_names(server: &Host<'_>, edit: &NameEdit, draft: &mut Draft) -> Result<()> {
    let entries = server.list(TLS_SAN);
    let configured = entries.iter().flat_map(|entry| entry.text.split(','));
    let configured = Vec::from_iter(configured.map(|name| name.trim().to_owned()));
    let missing = edit.needed_for(&configured).add;
    let Some(object) = server.snapshot.get(&NODE.named("", server.name)) else {
        return Ok(());
    };
    let node: Node = object.view()?;
    let running = server.running_arguments()?;
    if missing.is_empty() && running.is_none_or(|words| edit.needed_for(&words).is_empty()) {
        return Ok(());
    }

    let why = "The server puts these names in its certificate when it starts.";
    let undo_edit = draft.add_edit_if_any("edit-tls-san", why, add_to_list(server, &missing)?)?;
    let restart = Restart {
        name_prefix: "",
        reason: "The server reads its settings only when it starts.",
        pods_can_be_ready: true,
    };
    let undo_restart = restart.add(server.name, &triggers_of(&undo_edit), draft)?;
    draft.add_rollback(undo_edit);
    draft.add_rollback(undo_restart);

    if let Some(&address) = node.ips().first() {
        let endpoint = Endpoint::at(address, server.api_port());
        let served = until_served(server.name, endpoint, &server.server_ca_file(), edit, &[]);
        let why = "Only the certificate that is really served counts.";
        draft.add_step(Step::new("check-certificate", why, served))?;
    }
    Ok(())
}

/// The action that adds names to the last list of them that takes effect, or to a new one.
fn add_to_list(server: &Host<'_>, names: &[String]) -> Result<Option<Action>> {
    if names.is_empty() {
        return Ok(None);
    }
    let last_key = server
        .list(TLS_SAN)
        .into_iter()
        .rev()
        .find_map(|entry| match entry.origin {
            Origin::Key { path, key } => Some((path, key)),
            Origin::Unit(_) => None,
        });
    let Some((path, key)) = last_key else {
        return server.add_key(TLS_SAN, json!(names));
    };
    let fields = vec![FieldPath::default().key(&key)];
    ConfigSource::file(server.name, &path).edit(server.snapshot, fields, |present| {
        let mut list = present
            .as_array()
            .cloned()
            .unwrap_or_else(|| vec![present.clone()]);
        list.extend(names.iter().map(|name| Value::from(name.as_str())));
        list.into()
    })
}

fn describe(server_count: usize, draft: &mut Draft) {
    restarts::describe_server_restarts(server_count, draft);
    let summary = draft.summary();
    summary
        .changes
        .push("Each server gets the names under tls-san.".into());
    summary
        .not_restored
        .push("k3s never takes a name out of its certificate.".into());
    draft.add_findings([Finding::new(
        Code::UntriedPath,
        "This change has never been run with k3s's own program.",
        "Try it on a spare cluster first.",
    )]);
}
