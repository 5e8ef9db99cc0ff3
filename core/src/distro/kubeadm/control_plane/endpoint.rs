//! Introduces or changes the `controlPlaneEndpoint`, in every place that has a copy of it.
//!
//! `kubeadm-config` changes last. Until then a new plan restarts every kubelet and kube-proxy,
//! because nothing shows whether they have read their edited settings.

use std::collections::BTreeSet;

use super::host::Host;
use super::host_change::HostChange;
use super::{certificate_names, servers};
use crate::action::host::NameEdit;
use crate::action::wait::{ApiAnswers, CLUSTER_INTERNAL_NAME};
use crate::distro::control_plane::{until_served, update_kubeconfig};
use crate::distro::kubeadm::host::CA_FILE;
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::hostfile::kubeconfigs::KUBELET_KUBECONFIG;
use crate::inputs::{Importance, Inputs};
use crate::join::Endpoint;
use crate::plan::{Draft, RollbackStep, Step};
use crate::snapshot::{ENDPOINT_CHECK, node_output};
use crate::text;

pub(super) fn plan(
    inputs: &mut Inputs<'_>,
    endpoint: &Endpoint,
    draft: &mut Draft,
) -> Result<Vec<String>> {
    let snapshot = inputs.snapshot;
    let hosts = Host::all(snapshot);
    for &host in &hosts {
        host.request_inputs(inputs, Importance::Required)?;
        let command = first_contact(host, endpoint).command();
        let words = Vec::from_iter(command.iter().map(String::as_str));
        inputs.request_output(Importance::Required, host.name, ENDPOINT_CHECK, &words);
    }
    if inputs.lacks_required() {
        return Ok(Vec::new());
    }
    draft.add_findings(check_answers(&hosts, endpoint)?);
    let is_unfinished = servers::stored_endpoint(snapshot)?.as_ref() != Some(endpoint);

    // Try the switch on a copy. If there is none to make, no node needs to prove anything.
    let mut trial = draft.part();
    add_switch(&hosts, endpoint, is_unfinished, &mut trial)?;

    draft.start_phase("Add the endpoint to the API servers' certificates");
    let name = NameEdit::adding(&endpoint.host);
    let undo_certificates = certificate_names::reissue_everywhere(snapshot, &name, draft)?;
    if trial.has_steps() {
        draft.start_phase("Check that every node reaches the endpoint");
        for host in &hosts {
            let wait = until_served(host.name, endpoint.clone(), CA_FILE, &name, &[]);
            draft.add_step(Step::new(
                "check-endpoint",
                "Nothing depends on the endpoint yet.",
                wait,
            ))?;
        }
        let undo_switch = add_switch(&hosts, endpoint, is_unfinished, draft)?;
        draft.add_rollback(undo_switch);
        draft.add_findings([update_kubeconfig(endpoint)]);
        let change = format!("The nodes, kube-proxy and kubeadm reach the API at {endpoint}.");
        draft.summary().changes.push(change);
    }
    draft.add_rollback(undo_certificates);

    let old_endpoints = servers::endpoints_in_config_maps(snapshot)?.into_iter();
    let replaced = old_endpoints.filter(|old| old.host != endpoint.host && !old.is_loopback());
    Ok(Vec::from_iter(BTreeSet::from_iter(
        replaced.map(|old| old.host),
    )))
}

/// The check that the endpoint leads to this cluster. It needs no new name in the certificate.
fn first_contact(host: Host<'_>, endpoint: &Endpoint) -> ApiAnswers {
    ApiAnswers {
        node: host.name.into(),
        endpoint: endpoint.clone(),
        ca_file: CA_FILE.into(),
        names: vec![CLUSTER_INTERNAL_NAME.into()],
        refused_names: Vec::new(),
    }
}

fn check_answers(hosts: &[Host<'_>], endpoint: &Endpoint) -> Result<Option<Finding>> {
    let mut places = Vec::new();
    for &host in hosts {
        let path = node_output(host.name, ENDPOINT_CHECK);
        let output = text::decode(host.snapshot.file(&path).unwrap_or_default());
        let output = output.map_err(|error| error.in_file(&path))?;
        let problem = first_contact(host, endpoint).problem(&output);
        places.extend(problem.map(|problem| Place::whole_file(path).with_detail(problem)));
    }
    let message = format!("These nodes do not reach the cluster's API at {endpoint}.");
    let remedy = "Make the name resolve on every node, and make the load balancer forward TCP to the \
        API servers without ending TLS. Then capture again.";
    Ok(Finding::new(Code::EndpointUnreachable, message, remedy).if_found_at(places))
}

/// Whether a kubeconfig's server is meant to differ from the cluster's endpoint. A control plane's
/// own programs use its own API server, and some workers use a local proxy.
fn keeps_server(path: &str, server: &Endpoint, own_endpoint: Option<&Endpoint>) -> bool {
    let is_for_administrators = path.ends_with("admin.conf");
    server.is_loopback() || (own_endpoint == Some(server) && !is_for_administrators)
}

fn add_switch(
    hosts: &[Host<'_>],
    endpoint: &Endpoint,
    is_unfinished: bool,
    draft: &mut Draft,
) -> Result<Vec<RollbackStep>> {
    let replacement =
        |old: &Endpoint| (old != endpoint && !old.is_loopback()).then(|| endpoint.clone());
    let mut rollback = Vec::new();

    draft.start_phase("Switch one node at a time");
    for &host in hosts {
        let own_endpoint = if host.is_control_plane()? {
            Some(host.own_endpoint()?)
        } else {
            None
        };
        let keeps = |path: &str, old: &Endpoint| keeps_server(path, old, own_endpoint.as_ref());
        let mut change = HostChange::new(host);
        change.set_servers(
            |path, old| replacement(old).filter(|_| !keeps(path, old)),
            draft,
        )?;
        let kubeconfigs = host.snapshot.kubeconfigs(host.name)?;
        let kubelet_server = kubeconfigs
            .server(KUBELET_KUBECONFIG)
            .and_then(Endpoint::parse);
        change.restarts_kubelet |= is_unfinished && kubelet_server.as_ref() == Some(endpoint);
        rollback.extend(change.restart_and_wait(draft)?);
    }

    draft.start_phase("Switch kube-proxy and kubeadm");
    rollback.extend(servers::repoint(&replacement, is_unfinished, draft)?.into_rollback());
    if let Some(undo) = keep_old_name(endpoint, draft)? {
        rollback.insert(0, undo);
    }
    if let Some(step) = servers::store_endpoint(endpoint, draft)? {
        rollback.insert(0, draft.add_edit(step)?);
    }
    Ok(rollback)
}

/// Lists the old endpoint in `certSANs`. Otherwise a control plane that joins later would not have
/// that name, and a client that still uses it would fail whenever the balancer chose that one.
fn keep_old_name(endpoint: &Endpoint, draft: &mut Draft) -> Result<Option<RollbackStep>> {
    match servers::stored_endpoint(draft.state())? {
        Some(old) if old.host != endpoint.host => {
            let name = NameEdit::adding(&old.host);
            certificate_names::store_names("keep-old-endpoint", &name, draft)
        }
        _ => Ok(None),
    }
}
