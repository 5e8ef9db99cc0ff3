//! Takes a node under Flannel to the new range. Its bridge keeps the address that it was made with, and so must go.

use std::collections::BTreeSet;

use ipnet::IpNet;

use super::Shift;
use crate::cidr;
use crate::error::Result;
use crate::hostfile::firewall::{Backend, Dump};
use crate::hostfile::{flannel, network};
use crate::plan::{Action, Chore, Code, Condition, Draft, Effect, Finding, Move, Step, Target, Task, Undo};
use crate::recipes::cordon;
use crate::snapshot::views::Node;
use crate::snapshot::{ADDRESSES, Object, ROUTES, Snapshot, node_output};

/// What is the same for every node.
pub(super) struct Network<'n> {
    /// One for each family that moves.
    pub moves: Vec<Move>,
    /// The way back, if Flannel's settings still show it.
    pub back: Vec<Move>,
    /// The steps that have changed those settings.
    pub edits: Vec<String>,
    /// Where a host keeps its block and its pods' leases.
    pub paths: &'n [&'n str],
}

/// What one node goes through.
pub(super) struct Turn<'t> {
    pub object: &'t Object,
    /// Its blocks before and after, if the Node is made again.
    pub blocks: Option<&'t [Vec<String>; 2]>,
    /// Whether its pods and its bridge go.
    pub resets: bool,
    pub agent: Option<Action>,
    pub restarts_kubelet: bool,
}

/// The nodes that have pods or one of Flannel's interfaces outside the new ranges, or on which a plan has begun.
pub(super) fn behind<'s>(snapshot: &'s Snapshot, new: &[IpNet], busy: &BTreeSet<String>) -> Result<BTreeSet<&'s str>> {
    let mut names = BTreeSet::new();
    for object in snapshot.all(crate::snapshot::views::NODE) {
        let (name, path) = (&*object.id.name, node_output(&object.id.name, ADDRESSES));
        let held = snapshot.file(&path).map(network::addresses).transpose().map_err(|error| error.in_file(path))?;
        let mut own = held
            .into_iter()
            .flatten()
            .filter(|each| flannel::DEVICES.contains(&&*each.device))
            .map(|each| each.address);
        let is_old = own.any(|own| {
            !cidr::is_reserved(own) && new.iter().any(|new| cidr::same_family(*new, own) && !new.contains(&own.addr()))
        });
        let is_begun =
            object.may_hold(cordon::CORDON) && object.view::<Node>()?.metadata.annotations.contains_key(cordon::CORDON);
        names.extend((is_old || is_begun || busy.contains(name)).then_some(name));
    }
    Ok(names)
}

/// Each backend that a node uses, with the ranges in Flannel's rules there.
pub(super) fn ruled(snapshot: &Snapshot, node: &str) -> Result<Vec<(Backend, Vec<IpNet>)>> {
    let mut found = Vec::new();
    for backend in Backend::BOTH {
        if let Some((path, text)) = snapshot.firewall(node, backend)?.filter(|(_, text)| !text.trim().is_empty()) {
            found.push((backend, flannel::ranges(&Dump::parse(&text).map_err(|error| error.in_file(path))?)));
        }
    }
    Ok(found)
}

pub(super) fn outage() -> Finding {
    let message = "Flannel cannot change its range without an outage. Until the last node has moved, pods in the two ranges may not reach each other or DNS, and those that do are seen at their node's address. A Flannel pod that restarts out of turn stays down.";
    Finding::new(Code::NetworkOutage, message, "Plan for a time in which the cluster may not serve.")
}

impl Network<'_> {
    /// Adds a node's steps, and gives the rollback's entries for it, in order.
    pub(super) fn take(&self, turn: &Turn<'_>, draft: &mut Draft) -> Result<Vec<Undo>> {
        let (node, name): (Node, _) = (turn.object.view()?, &turn.object.id.name);
        // By name, since the Node may be made again in between.
        let edit = |id: &str, why: &str, edits| {
            Step::new(
                &format!("{id}@{name}"),
                why,
                Action::SetFields { target: Target::named(turn.object.id.clone()), edits },
            )
        };
        let cordon = cordon::put(turn.object)?.filter(|_| turn.resets);
        let is_begun = node.metadata.annotations.contains_key(cordon::CORDON);
        let add = |step, draft: &mut Draft| if is_begun { draft.edit(step) } else { Ok(draft.edit_in_passing(step)) };
        let uncordon = cordon.map(|edits| add(edit("cordon", "No new pod may come.", edits), draft)).transpose()?;
        let mut causes = Vec::new();
        for step in self.steps(turn, &self.moves, false) {
            let is_cause = matches!(step.action, Action::Readdress { .. } | Action::Host { .. });
            causes.extend(Some(draft.push(step)?).filter(|_| is_cause));
        }
        let (edits, why) = cordon::lift(cordon::mark(&node));
        let recordon = turn.resets.then(|| add(edit("open-node", why, edits), draft)).transpose()?;

        let back = self.steps(turn, &self.back, true).into_iter().filter(|_| !turn.resets || !self.back.is_empty());
        let back = back.map(|step| {
            // An agent may have restarted by itself since its settings changed.
            let edits = if Some(&step.action) == turn.agent.as_ref() { &self.edits[..] } else { &[] };
            Step { id: format!("undo-{}", step.id), ..step }.answering(causes.iter().chain(edits))
        });
        Ok(recordon.into_iter().chain(back).chain(uncordon).collect())
    }

    fn steps(&self, turn: &Turn<'_>, moves: &[Move], is_back: bool) -> Vec<Step> {
        let (id, node) = (&turn.object.id, || turn.object.id.name.clone());
        let named = |name: &str| format!("{name}@{}", id.name);
        let mut steps = Vec::new();
        if turn.resets {
            steps.push(Step::new(
                "vacate",
                "Its pods are about to lose their network. Each disruption budget is honoured.",
                Action::Vacate { node: node() },
            ));
        }
        if let Some([before, after]) = turn.blocks.cloned() {
            let (before, after) = if is_back { (after, before) } else { (before, after) };
            let action =
                Action::Readdress { object: id.clone(), before, after, bridge: false, saved: None, endpoints: None };
            steps.push(Step::new(
                &named("recreate-node"),
                "A podCIDR cannot change. All else about the Node is kept, its status too.",
                action,
            ));
        }
        if turn.resets {
            let task = Task::Clear {
                paths: self.paths.iter().map(|&path| path.into()).collect(),
                links: vec![flannel::BRIDGE.into()],
            };
            steps.push(Step::new(
                "clear-network",
                "With the old bridge, no new pod gets a network.",
                Action::Host { node: node(), task },
            ));
        }
        steps.extend(turn.agent.clone().map(|action| {
            let effect = Effect::NotShown {
                what: "Flannel makes its interfaces, routes and rules for the range that it has.".into(),
            };
            Step::new("restart-flannel", "It reads its range only when it starts.", action).with_effects([effect])
        }));
        if turn.restarts_kubelet {
            let action = Action::Restart { node: node(), unit: "kubelet.service".into() };
            steps.push(Step::new(
                "restart-kubelet",
                "The node's CSI drivers are registered with the new Node only at a start.",
                action,
            ));
        }
        if turn.resets {
            for ranges in moves {
                let name = if ranges.new.addr().is_ipv4() { "clear-tunnel" } else { "clear-tunnel-v6" };
                let why = "Flannel leaves an address outside its range, and makes a deleted tunnel again with it.";
                let chore = Chore::Shed { ranges: ranges.clone() };
                steps.push(Step::new(name, why, Action::Upkeep { node: node(), chore }));
            }
            let action = Action::Rewire { node: node(), moves: moves.into() };
            steps.push(Step::new("recreate-daemons", "The pods that stayed have lost their network.", action));
            let probe = Action::wait(Condition::NodeNetwork { nodes: vec![node()], dns: false }, 5);
            steps.push(Step::new(&named("probe-node"), "No other node moves unless this one works.", probe));
        }
        steps
    }

    /// Adds the steps that delete what Flannel has left of the old ranges. Gives the like steps for the way back.
    pub(super) fn prune(
        &self,
        snapshot: &Snapshot,
        (node, is_touched): (&str, bool),
        shifts: &[Shift],
        draft: &mut Draft,
    ) -> Result<Vec<Undo>> {
        let (ruled, path) = (ruled(snapshot, node)?, node_output(node, ROUTES));
        let routes = snapshot
            .file(&path)
            .map(network::routes)
            .transpose()
            .map_err(|error| error.in_file(path))?
            .unwrap_or_default();
        let step = |name: &str, old: IpNet, new: IpNet, shift: &Shift| {
            // Where a network outside shares the range, its routes cannot be told from Flannel's.
            let routes = !shift.outside.iter().any(|own| cidr::overlaps(*own, old));
            let chore =
                Chore::Prune { old, new, backends: ruled.iter().map(|(backend, _)| *backend).collect(), routes };
            Step::new(
                &format!("{name}-{old}"),
                "No pod has this range now.",
                Action::Upkeep { node: node.into(), chore },
            )
        };
        let mut undo = Vec::new();
        for shift in shifts {
            for &old in &shift.old {
                let is_routed = !shift.outside.iter().any(|own| cidr::overlaps(*own, old))
                    && routes.iter().any(|route| flannel::is_stale(route, old, shift.new));
                if is_touched || is_routed || ruled.iter().any(|(_, ranges)| ranges.contains(&old)) {
                    draft.push(step("prune", old, shift.new, shift))?;
                }
            }
            let back = self.back.iter().filter(|back| back.old == [shift.new]);
            undo.extend(back.map(|back| step("undo-prune", shift.new, back.new, shift).answering(&self.edits)));
        }
        Ok(undo)
    }
}
