//! kubeadm's kube-proxy: the range with which it runs, and its restart.

use std::collections::BTreeSet;

use ipnet::IpNet;

use crate::cidr;
use crate::error::Result;
use crate::hostfile::firewall::{Backend, Dump};
use crate::plan::{Action, Draft, Effect, RollbackStep, Step};
use crate::platform::microk8s;
use crate::snapshot::views::{DAEMON_SET, NODE};
use crate::snapshot::{ObjectRef, Snapshot};

pub(super) fn daemon_set() -> ObjectRef {
    DAEMON_SET.named("kube-system", "kube-proxy")
}

/// The ranges in the rules of a node's running kube-proxy.
pub(super) fn running_ranges(
    snapshot: &Snapshot,
    node: &str,
    new: &[IpNet],
) -> Result<BTreeSet<IpNet>> {
    let mut ranges = BTreeSet::new();
    for backend in Backend::BOTH {
        let Some((path, text)) = snapshot.firewall(node, backend)? else {
            continue;
        };
        ranges.extend(microk8s::proxy_ranges(
            &Dump::parse(&text).map_err(|error| error.in_file(path))?,
        ));
    }
    // Rules linger in a backend that kube-proxy has stopped using.
    if ranges.iter().any(|range| new.contains(range)) {
        ranges.retain(|range| new.contains(range));
    }
    Ok(ranges)
}

/// A node's rules come to name another range.
pub(super) struct Rewrite {
    node: String,
    from: IpNet,
    to: IpNet,
}

fn effect(node: &str, from: IpNet, to: IpNet) -> Effect {
    Effect::RewriteRules {
        node: node.into(),
        chains: microk8s::PROXY_CHAINS.into(),
        from,
        to,
    }
}

/// What a restart with the new ranges does to the nodes' rules.
pub(super) fn rewrites(snapshot: &Snapshot, new: &[IpNet]) -> Result<Vec<Rewrite>> {
    let mut rewrites = Vec::new();
    for node in snapshot.all(NODE).map(|object| &object.id.name) {
        for from in running_ranges(snapshot, node, new)? {
            let to = new
                .iter()
                .find(|to| cidr::same_family(from, **to) && from != **to);
            rewrites.extend(to.map(|&to| Rewrite {
                node: node.clone(),
                from,
                to,
            }));
        }
    }
    Ok(rewrites)
}

/// Replaces its pods after an edit of its settings. Gives the rollback's entries for both, in order.
pub(super) fn restart(
    name: &str,
    edit: Option<RollbackStep>,
    rewrites: &[Rewrite],
    draft: &mut Draft,
) -> Result<Vec<RollbackStep>> {
    if draft.state().get(&daemon_set()).is_none() {
        return Ok(Vec::from_iter(edit));
    }
    let step = |name: &str| {
        let action = Action::RestartPods {
            owner: daemon_set(),
            node: None,
        };
        Step::new(name, "It reads its settings only when it starts.", action)
    };
    draft.push(
        step(name).with_effects(
            rewrites
                .iter()
                .map(|own| effect(&own.node, own.from, own.to)),
        ),
    )?;
    let Some(edit) = edit else {
        return Ok(Vec::new());
    };
    let again = step(&format!("undo-{name}")).with_effects(
        rewrites
            .iter()
            .map(|own| effect(&own.node, own.to, own.from)),
    );
    let again = again.triggered_by(&edit.triggers);
    Ok(vec![edit, again])
}
