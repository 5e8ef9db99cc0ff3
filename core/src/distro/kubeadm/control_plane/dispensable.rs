//! Checks that the API can still be reached once a control plane has gone.

use std::net::IpAddr;

use super::host::Host;
use super::servers;
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::inputs::{Importance, Inputs};
use crate::snapshot::views::NODE;
use crate::snapshot::{RESOLVED_NAMES, node_output};
use crate::text;

/// Prints each of its arguments with each address that it resolves to.
const RESOLVE_SCRIPT: &str = r#"for name; do
  getent ahosts -- "$name" | while read -r address _; do echo "$name $address"; done
done"#;

fn endpoint_hosts(leaving: Host<'_>) -> Result<Vec<String>> {
    let endpoints = servers::endpoints_in_config_maps(leaving.snapshot)?;
    let mut hosts = Vec::from_iter(endpoints.into_iter().map(|endpoint| endpoint.host));
    hosts.dedup();
    Ok(hosts)
}

fn remaining_control_planes(leaving: Host<'_>) -> Result<Vec<Host<'_>>> {
    let mut hosts = Host::control_planes(leaving.snapshot)?;
    hosts.retain(|host| host.name != leaving.name);
    Ok(hosts)
}

/// Asks the other control planes where the API's names lead.
pub(super) fn request_inputs(inputs: &mut Inputs<'_>, leaving: Host<'_>) -> Result<()> {
    let mut names = endpoint_hosts(leaving)?;
    names.extend(leaving.snapshot.api_host().map(str::to_owned));
    names.retain(|name| name.parse::<IpAddr>().is_err());
    let mut command = vec!["sh", "-c", RESOLVE_SCRIPT, "resolve-names"];
    command.extend(names.iter().map(String::as_str));
    for host in remaining_control_planes(leaving)? {
        if host.is_read() && !names.is_empty() {
            inputs.request_output(Importance::ForChecks, host.name, RESOLVED_NAMES, &command);
        }
    }
    Ok(())
}

/// Whether a name or an address leads to the leaving host alone, as seen from any other control plane.
fn leads_only_to(name: &str, leaving: Host<'_>) -> Result<bool> {
    let own_addresses = leaving.addresses()?;
    let is_own = |text: &str| {
        text.parse()
            .is_ok_and(|address| own_addresses.contains(&address))
    };
    if name == leaving.name || is_own(name) {
        return Ok(true);
    }
    for host in remaining_control_planes(leaving)? {
        let path = node_output(host.name, RESOLVED_NAMES);
        let output = text::decode(leaving.snapshot.file(&path).unwrap_or_default());
        let output = output.map_err(|error| error.in_file(path))?;
        let pairs = text::lines(&output).filter_map(|line| line.text.trim().split_once(' '));
        let addresses = Vec::from_iter(pairs.filter(|(listed, _)| *listed == name));
        if !addresses.is_empty() && addresses.iter().all(|(_, address)| is_own(address)) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The blocker for a control plane that is the only one, or through which the API is reached.
pub(super) fn check(leaving: Host<'_>) -> Result<Option<Finding>> {
    let name = leaving.name;
    let blocker = |code, message: String, remedy| {
        Ok(Some(
            Finding::new(code, message, remedy).at([Place::object(&NODE.named("", name))]),
        ))
    };
    if remaining_control_planes(leaving)?.is_empty() {
        let message = format!(
            "{name} is the only control plane. Removing it would destroy the cluster's data and its CA."
        );
        return blocker(
            Code::ControlPlane,
            message,
            "Join another control plane first, with JoinNode.",
        );
    }
    for endpoint in endpoint_hosts(leaving)? {
        if leads_only_to(&endpoint, leaving)? {
            let message = format!("The nodes reach the API at {endpoint}, which is {name} itself.");
            let remedy = "Point the name at another control plane first, or move the endpoint \
                with SetApiEndpoint.";
            return blocker(Code::NoEndpoint, message, remedy);
        }
    }
    if let Some(own_server) = leaving.snapshot.api_host()
        && leads_only_to(own_server, leaving)?
    {
        let message = format!(
            "Your kubeconfig reaches the API on {name} itself, so the run would cut itself off."
        );
        return blocker(
            Code::NoEndpoint,
            message,
            "Point it at the cluster's endpoint, and capture again.",
        );
    }
    Ok(None)
}
