//! A MicroK8s node leaves, is removed by another, and joins through that one.

use super::host::task;
use crate::error::Result;
use crate::plan::{Code, Draft, Finding, Place, Step, Task};
use crate::snapshot::views::{NODE, Node};
use crate::snapshot::{Object, Snapshot};

/// The first with workers, and with an `add-node` whose output a program can read.
const OLDEST: u32 = 23;
const WORKER: &str = "node.kubernetes.io/microk8s-worker";

/// The steps that take the host out, and the one that joins it.
pub(super) fn steps(
    snapshot: &Snapshot,
    object: &Object,
    new: &str,
    draft: &mut Draft,
) -> Result<Option<(Vec<Step>, Step)>> {
    let (name, node): (&str, Node) = (&object.id.name, object.read()?);
    let as_worker = node.metadata.labels.contains_key(WORKER);
    let mut servers = Vec::new();
    for other in snapshot.all(NODE).filter(|other| other.id.name != name) {
        let view: Node = other.view()?;
        let address = view
            .status
            .addresses
            .iter()
            .filter(|own| own.r#type == "InternalIP")
            .find_map(|own| own.address.parse().ok());
        servers.extend(
            address
                .filter(|_| view.is_ready() && !view.metadata.labels.contains_key(WORKER))
                .map(|address| (&other.id.name, address)),
        );
    }
    let Some(&(via, address)) = servers.first() else {
        let message = format!(
            "No Ready control plane but {name} has the datastore. Leaving would wipe the only copy, or there would be none to join through."
        );
        let remedy = "Join another control plane first. For a lone node, reinstall MicroK8s under the new name, and restore your workloads.";
        draft.raise([
            Finding::new(Code::ControlPlane, message, remedy).at([Place::object(&object.id)])
        ]);
        return Ok(None);
    };
    if node.minor().is_none_or(|minor| minor < OLDEST) {
        draft.raise([Finding::new(
            Code::Unsupported,
            format!("{name} has a MicroK8s from before 1.{OLDEST}."),
            "Upgrade it first.",
        )]);
    }
    let member = if as_worker {
        ""
    } else {
        " The node leaves the datastore too, so the kubeconfig must name another control plane."
    };
    let message = format!(
        "This path has not been run on a real MicroK8s. Its join replaces the node's args/kubelet with the cluster's. It takes the token only as an argument, which this host's process list shows; the token expires after ten minutes.{member}"
    );
    draft.raise([Finding::new(
        Code::UntriedPath,
        message,
        "Try it on a spare cluster first, and keep a copy of the node's args folder.",
    )]);
    let nodename = Task::Clear {
        paths: vec!["/var/snap/microk8s/current/var/lib/calico/nodename".into()],
        links: Vec::new(),
    };
    let out = vec![
        task(
            "leave",
            name,
            "The host becomes a cluster of its own.",
            Task::Microk8sLeave,
        ),
        task(
            "remove-node",
            via,
            "Unlike deleting the Node, this also forgets its credentials.",
            Task::Microk8sRemoveNode { name: name.into() },
        ),
        task(
            "clear-network",
            name,
            "Calico would keep the old name.",
            nodename,
        ),
    ];
    let version = node.status.node_info.kubelet_version;
    let join = Task::Microk8sJoin {
        name: new.into(),
        version,
        via: via.clone(),
        address,
        as_worker,
    };
    Ok(Some((
        out,
        task(
            "join",
            name,
            "MicroK8s takes the name from the hostname.",
            join,
        ),
    )))
}
