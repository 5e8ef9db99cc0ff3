//! A host's own name, and what a CNI leaves on it.

use super::Inputs;
use crate::error::Result;
use crate::hostfile::hosts;
use crate::plan::{Action, Code, Draft, Finding, HOSTNAME, Place, Step, Task};
use crate::snapshot::{Snapshot, node_file};
use crate::text;

const HOSTS: &str = "/etc/hosts";
const CLOUD_INIT: &str = "/etc/cloud/cloud.cfg";
const CLOUD_INIT_OWN: &str = "/etc/cloud/cloud.cfg.d/99-kuberefit-hostname.cfg";

/// Leases of addresses, Calico's record of the name, and the settings that each CNI's DaemonSet writes when it starts.
/// Those that the operator wrote by hand have other names, and stay.
const STALE_PATHS: [&str; 8] = [
    "/var/lib/cni/networks",
    "/var/lib/calico/nodename",
    "/etc/cni/net.d/10-flannel.conflist",
    "/etc/cni/net.d/10-calico.conflist",
    "/etc/cni/net.d/10-canal.conflist",
    "/etc/cni/net.d/10-weave.conflist",
    "/etc/cni/net.d/05-cilium.conflist",
    "/etc/cni/net.d/05-cilium.conf",
];
const STALE_LINKS: [&str; 2] = ["cni0", "flannel.1"];

pub(super) fn ask(inputs: &mut Inputs<'_>, node: &str) {
    inputs.require_files(node, &[HOSTNAME, HOSTS, CLOUD_INIT, CLOUD_INIT_OWN]);
}

pub(super) fn task(name: &str, node: &str, why: &str, task: Task) -> Step {
    Step::new(
        name,
        why,
        Action::Host {
            node: node.into(),
            task,
        },
    )
}

pub(super) fn clear_network(node: &str) -> Step {
    let clear = Task::Clear {
        paths: STALE_PATHS.map(Into::into).into(),
        links: STALE_LINKS.map(Into::into).into(),
    };
    task(
        "clear-network",
        node,
        "A reset leaves these, and with them the node is Ready but its pods may get no network.",
        clear,
    )
}

/// Gives the host that the plan calls `node` this name.
pub(super) fn rename(snapshot: &Snapshot, node: &str, name: &str, draft: &mut Draft) -> Result<()> {
    let read = |path| snapshot.read_node_file(node, path, |text| Ok(text.to_owned()));
    let hostname = read(HOSTNAME)?.unwrap_or_default();
    let hostname = text::lines(&hostname)
        .map(|line| line.text.trim())
        .find(|line| !line.is_empty() && !line.starts_with('#'));
    if hostname == Some(name) && node == name {
        return Ok(());
    }
    let table = read(HOSTS)?.unwrap_or_default();
    let mut old: Vec<String> = [node]
        .into_iter()
        .chain(hostname)
        .map(str::to_ascii_lowercase)
        .collect();
    old.dedup();
    old.retain(|own| {
        own != name
            && !own.starts_with("localhost")
            && !hosts::mentions(&table, std::slice::from_ref(own)).is_empty()
    });
    if !old.is_empty() {
        let action = Action::EditHosts {
            node: node.into(),
            path: HOSTS.into(),
            before: old,
            after: name.into(),
        };
        draft.push(Step::new(
            "edit-hosts",
            "The host must find its own name. Only whole names change.",
            action,
        ))?;
    }
    let (before, after) = (
        read(CLOUD_INIT_OWN)?,
        format!("preserve_hostname: true\nhostname: \"{name}\"\n"),
    );
    if snapshot.file(&node_file(node, CLOUD_INIT)).is_some() && before.as_ref() != Some(&after) {
        let action = Action::WriteFile {
            node: node.into(),
            path: CLOUD_INIT_OWN.into(),
            before,
            after: Some(after),
        };
        draft.push(Step::new(
            "keep-hostname",
            "cloud-init would otherwise set the old name at a boot.",
            action,
        ))?;
    }
    draft.push(task(
        "set-hostname",
        node,
        "The host and its Node are to have one name.",
        Task::SetHostname { name: name.into() },
    ))?;
    draft
        .summary()
        .changes
        .push(format!("The hostname becomes {name}."));
    let managed = table
        .find("manage_etc_hosts")
        .map(|at| Place::file(node_file(node, HOSTS), text::line_at(&table, at)));
    let message = "cloud-init writes this file anew at each boot. If the instance's user data names the host, the old name comes back in it.";
    draft.raise(
        Finding::new(
            Code::HostsManaged,
            message,
            "Change the name in the user data too.",
        )
        .if_found_at(managed),
    );
    Ok(())
}
