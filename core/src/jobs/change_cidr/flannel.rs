//! Takes a node under Flannel to the new range. Its bridge keeps the address that it was made with, and so must go.

use std::collections::BTreeSet;

use ipnet::IpNet;

use super::pods::Pods;
use super::recovery::{Recovery, restart_kubelet};
use super::steps::PROBE_MINUTES;
use super::{Shift, blocks, policies};
use crate::cidr;
use crate::error::Result;
use crate::hostfile::firewall::{Backend, Dump};
use crate::hostfile::{flannel, network};
use crate::jobs::cordon;
use crate::plan::{
    Action, Chore, Code, Condition, Draft, Effect, Finding, Move, RollbackStep, Step, Target, Task,
};
use crate::platform::microk8s;
use crate::snapshot::views::{Node, Pod};
use crate::snapshot::{ADDRESSES, Object, ObjectRef, ROUTES, Snapshot, node_output};

pub(super) const WHY_RESTART_KUBELET: &str =
    "The node's CSI drivers are registered with the new Node only at a start.";

/// How flanneld runs.
pub(super) enum Agent {
    DaemonSet(ObjectRef),
    SnapService,
}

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
    /// If it is to restart.
    pub agent: Option<Agent>,
    pub restarts_kubelet: bool,
}

impl Agent {
    /// The steps that restart it on a node, and see it running with the new one of these ranges.
    fn restart(&self, node: &str, moves: &[Move]) -> Vec<Step> {
        let action = match self {
            Self::DaemonSet(owner) => Action::RestartPods {
                owner: owner.clone(),
                node: Some(node.into()),
            },
            Self::SnapService => Action::Restart {
                node: node.into(),
                unit: microk8s::unit("flanneld"),
            },
        };
        let effect = Effect::NotShown {
            what: "Flannel makes its interfaces, routes and rules for the range that it has."
                .into(),
        };
        let restart = Step::new(
            "restart-flannel",
            "It reads its range only when it starts.",
            action,
        );
        let mut steps = vec![restart.with_effects([effect])];
        if let (Self::SnapService, Some(ranges)) = (self, moves.first()) {
            let subnet_file = microk8s::FLANNEL_SUBNET_FILE.into();
            let started = Condition::FlannelStarted {
                node: node.into(),
                subnet_file,
                network: ranges.new,
            };
            let why = "Its unit is active five seconds before it starts. Meanwhile the node's pods may have no NAT.";
            steps.push(Step::new("await-flannel", why, Action::wait(started, 5)));
        }
        steps
    }
}

/// The nodes that have pods or one of Flannel's interfaces outside the new ranges, or on which a plan has begun.
pub(super) fn behind<'s>(
    snapshot: &'s Snapshot,
    new: &[IpNet],
    busy: &BTreeSet<String>,
) -> Result<BTreeSet<&'s str>> {
    let mut names = BTreeSet::new();
    for object in snapshot.all(crate::snapshot::views::NODE) {
        let (name, path) = (&*object.id.name, node_output(&object.id.name, ADDRESSES));
        let held = snapshot
            .file(&path)
            .map(network::addresses)
            .transpose()
            .map_err(|error| error.in_file(path))?;
        let mut own = held
            .into_iter()
            .flatten()
            .filter(|each| flannel::DEVICES.contains(&&*each.device))
            .map(|each| each.address);
        let is_old = own.any(|own| {
            !cidr::is_reserved(own)
                && new
                    .iter()
                    .any(|new| cidr::same_family(*new, own) && !new.contains(&own.addr()))
        });
        let is_begun = object.may_contain(cordon::CORDON)
            && object
                .view::<Node>()?
                .metadata
                .annotations
                .contains_key(cordon::CORDON);
        names.extend((is_old || is_begun || busy.contains(name)).then_some(name));
    }
    Ok(names)
}

/// Each backend that a node uses, with the ranges in Flannel's rules there.
pub(super) fn ruled(snapshot: &Snapshot, node: &str) -> Result<Vec<(Backend, Vec<IpNet>)>> {
    let mut found = Vec::new();
    for backend in Backend::BOTH {
        if let Some((path, text)) = snapshot
            .firewall(node, backend)?
            .filter(|(_, text)| !text.trim().is_empty())
        {
            found.push((
                backend,
                flannel::ranges(&Dump::parse(&text).map_err(|error| error.in_file(path))?),
            ));
        }
    }
    Ok(found)
}

/// `pods_move` says whether there will be pods in both ranges at once.
pub(super) fn outage(snapshot: &Snapshot, pods_move: bool) -> Result<Vec<Finding>> {
    let message = "Flannel has no supported way to change its range. On three nodes, with VXLAN and with host-gw, no call to a Service of two replicas failed during this move. But until the last node has moved, calls between the two ranges come from a node's address, and a Flannel pod that restarts out of turn stays down.";
    let remedy =
        "Give each workload and DNS a second replica on another node, and choose a quiet time.";
    let outage = Finding::new(Code::NetworkOutage, message, remedy);
    if !pods_move {
        return Ok(vec![outage]);
    }
    if let Some(controller) = policies::controller(snapshot)? {
        let cause = format!(
            "Flannel masquerades the calls between the two ranges, and {controller} enforces policies beside it."
        );
        return Ok([outage]
            .into_iter()
            .chain(policies::dropping_calls(snapshot, &cause)?)
            .collect());
    }
    let places = policies::on_ingress(snapshot)?.into_iter();
    Ok(vec![outage.at(places.map(|place| {
        place.with("may drop such calls, if anything enforces it")
    }))])
}

impl Network<'_> {
    /// Adds the phases in which the nodes take their turns. Gives the rollback's entries, in order.
    ///
    /// A pod with no controller is gone for good with its node's turn, so the nodes that have one come last.
    pub(super) fn take_turns(
        &self,
        turns: Vec<Turn<'_>>,
        pods: &Pods<'_>,
        no_way_back: Option<&str>,
        draft: &mut Draft,
    ) -> Result<Vec<RollbackStep>> {
        let with_unmanaged = pods
            .unmanaged
            .iter()
            .map(|object| Ok(object.view::<Pod>()?.spec.node_name));
        let with_unmanaged: BTreeSet<String> = with_unmanaged.collect::<Result<_>>()?;
        let (last, first): (Vec<_>, Vec<_>) = turns
            .iter()
            .partition(|turn| with_unmanaged.contains(&turn.object.id.name));
        let mut returns = Vec::new();
        for turn in first {
            returns.push(self.take(turn, draft)?);
        }
        pods.delete_unmanaged("It would lose its network with its node's bridge.", draft)?;
        draft.phase("Move the remaining nodes", no_way_back);
        for turn in last {
            returns.push(self.take(turn, draft)?);
        }
        Ok(returns.into_iter().rev().flatten().collect())
    }

    /// Adds a node's steps, and gives the rollback's entries for it, in order.
    fn take(&self, turn: &Turn<'_>, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
        let (node, name): (Node, _) = (turn.object.view()?, &turn.object.id.name);
        // By name, since the Node may be made again in between.
        let edit = |id: &str, why: &str, edits| {
            Step::new(
                &format!("{id}@{name}"),
                why,
                Action::SetFields {
                    target: Target::named(turn.object.id.clone()),
                    edits,
                },
            )
        };
        let cordon = cordon::put(turn.object)?.filter(|_| turn.resets);
        let is_begun = node.metadata.annotations.contains_key(cordon::CORDON);
        let add = |step, draft: &mut Draft| {
            if is_begun {
                draft.edit(step)
            } else {
                Ok(draft.edit_in_passing(step))
            }
        };
        let uncordon = cordon
            .map(|edits| add(edit("cordon", "No new pod may come.", edits), draft))
            .transpose()?;
        let mut causes = Vec::new();
        for step in self.steps(turn, &self.moves, false)? {
            let is_cause = matches!(step.action, Action::Readdress { .. } | Action::Host { .. });
            causes.extend(Some(draft.push(step)?).filter(|_| is_cause));
        }
        let (edits, why) = cordon::lift(cordon::mark(&node));
        let recordon = turn
            .resets
            .then(|| add(edit("open-node", why, edits), draft))
            .transpose()?;

        let agent_steps = turn
            .agent
            .as_ref()
            .map_or(Vec::new(), |agent| agent.restart(name, &self.back));
        let back = self
            .steps(turn, &self.back, true)?
            .into_iter()
            .filter(|_| !turn.resets || !self.back.is_empty());
        let back = back.map(|step| {
            // An agent may have restarted by itself since its settings changed.
            let edits = if agent_steps.contains(&step) {
                &self.edits[..]
            } else {
                &[]
            };
            Step {
                id: format!("undo-{}", step.id),
                ..step
            }
            .triggered_by(causes.iter().chain(edits))
        });
        Ok(recordon.into_iter().chain(back).chain(uncordon).collect())
    }

    fn steps(&self, turn: &Turn<'_>, moves: &[Move], is_back: bool) -> Result<Vec<Step>> {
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
        if let Some([before, after]) = turn.blocks {
            let (before, after) = if is_back {
                (after, before)
            } else {
                (before, after)
            };
            steps.push(blocks::recreate_node("", id, before, after));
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
        let clear_tunnel = moves.iter().filter(|_| turn.resets).map(|ranges| {
            let name = if ranges.new.addr().is_ipv4() {
                "clear-tunnel"
            } else {
                "clear-tunnel-v6"
            };
            let why = "flanneld never removes what an earlier one made for another range.";
            Step::new(
                name,
                why,
                Action::Upkeep {
                    node: node(),
                    chore: Chore::Shed {
                        ranges: ranges.clone(),
                    },
                },
            )
        });
        let mut restarts = turn
            .agent
            .as_ref()
            .map_or(Vec::new(), |agent| agent.restart(&id.name, moves));
        if turn.restarts_kubelet {
            let kubelet = restart_kubelet("restart-kubelet", WHY_RESTART_KUBELET, &id.name);
            restarts.extend(
                Recovery::of_kubelet(turn.object)?
                    .ignoring_pods()
                    .around("", vec![kubelet]),
            );
        }
        match turn.agent {
            // MicroK8s would put a second address of the tunnel in its certificate, and restart every container.
            Some(Agent::SnapService) => steps.extend(clear_tunnel.chain(restarts)),
            // Only the old flanneld's end keeps it from making the stray route again.
            Some(Agent::DaemonSet(_)) | None => {
                steps.extend(restarts.into_iter().chain(clear_tunnel))
            }
        }
        if turn.resets {
            let action = Action::Rewire {
                node: node(),
                moves: moves.into(),
            };
            steps.push(Step::new(
                "recreate-daemons",
                "The pods that stayed have lost their network.",
                action,
            ));
            let probe = Action::wait(
                Condition::NodeNetwork {
                    nodes: vec![node()],
                    dns: false,
                },
                PROBE_MINUTES,
            );
            steps.push(Step::new(
                &named("probe-node"),
                "No other node moves unless this one works.",
                probe,
            ));
        }
        Ok(steps)
    }

    /// Adds the steps that delete what Flannel has left of the old ranges. Gives the like steps for the way back.
    pub(super) fn prune(
        &self,
        snapshot: &Snapshot,
        (node, is_touched): (&str, bool),
        shifts: &[Shift],
        draft: &mut Draft,
    ) -> Result<Vec<RollbackStep>> {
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
            let chore = Chore::Prune {
                old,
                new,
                backends: ruled.iter().map(|(backend, _)| *backend).collect(),
                routes,
            };
            Step::new(
                &format!("{name}-{old}"),
                "No pod has this range now.",
                Action::Upkeep {
                    node: node.into(),
                    chore,
                },
            )
        };
        let mut undo = Vec::new();
        for shift in shifts {
            for &old in &shift.old {
                let is_routed = !shift.outside.iter().any(|own| cidr::overlaps(*own, old))
                    && routes
                        .iter()
                        .any(|route| flannel::is_stale(route, old, shift.new));
                if is_touched || is_routed || ruled.iter().any(|(_, ranges)| ranges.contains(&old))
                {
                    draft.push(step("prune", old, shift.new, shift))?;
                }
            }
            let back = self.back.iter().filter(|back| back.old == [shift.new]);
            undo.extend(back.map(|back| {
                step("undo-prune", shift.new, back.new, shift).triggered_by(&self.edits)
            }));
        }
        Ok(undo)
    }
}
