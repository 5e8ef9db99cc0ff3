//! Writes one node's turn in a move that goes node by node: at most a cordon, a drain, a new Node
//! object, some restarts, a probe and an uncordon. The rollback takes the same steps towards the
//! old range.

use serde_json::json;

use super::pod_cidrs::PodCidrChange;
use super::survey::Survey;
use crate::action::wait::{HostReady, NodeNetworkWorks, Wait};
use crate::action::{
    Action, EvictPodNetworkPods, RecreateNodePods, RecreateWithAddresses, RestartUnit, SetFields,
    SteerPods, Target,
};
use crate::cni::AgentRestart;
use crate::distro::RestartAndWait;
use crate::error::Result;
use crate::field_edits::FieldEdits;
use crate::jobs::blocks::{cordon, probe};
use crate::plan::{Change, Draft, RollbackStep, Step, triggers_of};
use crate::ranges::RangeMove;
use crate::snapshot::Object;
use crate::snapshot::views::Node;

const HOST_CHECK_TIMEOUT_MINUTES: u64 = 2;

/// What is the same for the rollback of every node.
pub(super) struct Rollback {
    /// One move for each address family whose old range the network's settings still show.
    pub reverse_moves: Vec<RangeMove>,
    /// The ids of the steps that have edited the network's settings.
    pub network_edits: Vec<String>,
    /// The ids of the steps that have given kube-proxy the new range.
    pub kube_proxy_edits: Vec<String>,
}

/// A node's turn: what happens to one node before the plan goes on to the next.
pub(super) struct Turn<'s> {
    pub node: &'s Object,
    /// The change of the Node's podCIDRs, if any. A Node that already has one must be recreated.
    pub pod_cidrs: Option<&'s PodCidrChange>,
    /// Whether its pod network is broken before the plan begins.
    pub has_fault: bool,
    /// Whether its pods are evicted and its bridge is deleted.
    pub is_drained: bool,
    /// Whether the pod network's agent on the node, such as flanneld, is restarted.
    pub restarts_cni_agent: bool,
    pub restarts_kubelet: bool,
    /// Another node that its pods must reach afterwards.
    pub other_node_to_probe: Option<&'s str>,
    /// The plan's edit of the network's settings. The turn begins only if that edit is still in
    /// place.
    pub network_edit_to_verify: Option<Box<SetFields>>,
    /// The restart of the node's kube-proxy with the new range, and that of a rollback.
    pub kube_proxy_restarts: Option<(Step, Step)>,
    /// Whether the Node has the taint that steers pods away from it when its turn begins.
    pub is_steered_around: bool,
}

#[derive(Clone, Copy)]
enum Towards {
    NewRange,
    OldRange,
}

impl<'s> Turn<'s> {
    pub(super) fn name(&self) -> &'s str {
        &self.node.id.name
    }

    pub(super) fn does_anything(&self) -> bool {
        self.is_drained
            || self.pod_cidrs.is_some()
            || self.has_fault
            || self.restarts_cni_agent
            || self.restarts_kubelet
            || self.kube_proxy_restarts.is_some()
            || self.is_steered_around
    }

    pub(super) fn steer_away(&self) -> Step {
        let why = "A pod that was evicted to this node would have to be evicted again.";
        self.steering_step("steer-away", why, true)
    }

    fn steering_step(&self, name: &str, why: &str, away: bool) -> Step {
        let target = Target::named(self.node.id.clone());
        let id = format!("{name}@{}", self.name());
        Step::new(&id, why, SteerPods { target, away })
    }

    pub(super) fn gets_first_pod_cidr(&self) -> bool {
        self.pod_cidrs
            .is_some_and(|change| change.before.is_empty())
    }

    /// Adds the node's steps, and returns their rollback.
    pub(super) fn take(
        &self,
        survey: &Survey<'_>,
        rollback: &Rollback,
        draft: &mut Draft,
    ) -> Result<Vec<RollbackStep>> {
        let name = &self.node.id.name;
        // The Node is identified by its name alone, because recreating it changes its UID between
        // the cordon and the uncordon.
        let target = || Target::named(self.node.id.clone());

        if self.is_drained || self.restarts_kubelet {
            draft.add_step(self.check_host(self.network_edit_to_verify.clone()))?;
        }
        let mut undo_cordon = Vec::new();
        if self.is_drained {
            let cordon = cordon::set(&format!("cordon@{name}"), self.node, target())?;
            undo_cordon = self.add_cordon_change(cordon, draft)?;
        }
        if self.is_steered_around {
            let why = "Once the node has moved, it should take the pods of those that follow.";
            let step = self.steering_step("end-steering", why, false);
            if SteerPods::has_taint(self.node)? {
                draft.add_step(step)?;
            } else {
                draft.add_step_without_simulating(step);
            }
        }
        let mut node_change_ids = Vec::new();
        for step in self.steps(survey, &survey.moves_on(name)?, Towards::NewRange)? {
            let changes_node = match step.action {
                Action::RecreateWithAddresses(_) | Action::HostCommand(_) => true,
                // The kubelet then gives its Node an IPv6 address.
                Action::RestartUnit(_) => survey.adds_ipv6(),
                _ => false,
            };
            let id = draft.add_step(step)?;
            if changes_node {
                node_change_ids.push(id);
            }
        }
        let mut undo = Vec::new();
        if self.is_drained {
            let node: Node = self.node.view()?;
            let uncordon = cordon::lift(
                &format!("open-node@{name}"),
                cordon::annotation_value(&node),
                target(),
            );
            let cordon_again = self.add_cordon_change(uncordon, draft)?;
            let check_host = self.check_host(None).for_rollback();
            undo.push(check_host.triggered_by(&triggers_of(&cordon_again)));
            undo.extend(cordon_again);
        }

        // A drained node can move back only if the old range is still known.
        let can_move_back = !self.is_drained || !rollback.reverse_moves.is_empty();
        if can_move_back && !self.has_fault {
            let agent_restart = self.agent_restart(survey, &rollback.reverse_moves).restart;
            for step in self.steps(survey, &rollback.reverse_moves, Towards::OldRange)? {
                let mut triggers = node_change_ids.clone();
                // Even if the run never reached this node, its agent may have restarted by itself
                // and read the new settings. So the edit of those settings also triggers the
                // restart in the rollback. After IPv6 was added, an earlier step has seen to that.
                if agent_restart.contains(&step) && !survey.adds_ipv6() {
                    triggers.extend_from_slice(&rollback.network_edits);
                }
                // The same goes for kube-proxy, which needs no restart if its settings stay.
                if self.kube_proxy_restart(Towards::OldRange) == Some(&step) {
                    undo.push(step.triggered_by(&rollback.kube_proxy_edits));
                } else {
                    undo.push(step.for_rollback().triggered_by(&triggers));
                }
            }
        }
        undo.extend(undo_cordon);
        Ok(undo)
    }

    /// A step that checks that the host is reachable, and that `earlier_edit` has not been
    /// reverted.
    fn check_host(&self, earlier_edit: Option<Box<SetFields>>) -> Step {
        let ready = HostReady {
            node: self.node.id.name.clone(),
            earlier_edit,
        };
        let why = "A node's turn begins only if it can be finished.";
        Step::new(
            "check-host",
            why,
            Wait::new(ready, HOST_CHECK_TIMEOUT_MINUTES),
        )
    }

    /// Adds a cordon or an uncordon, and returns its rollback. A cordon that this plan both sets
    /// and lifts need not be simulated. With thousands of nodes, that saves time.
    fn add_cordon_change(&self, change: Change, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
        if cordon::has_unfinished_change(self.node)? {
            return draft.add_change(change);
        }
        for step in change.steps {
            draft.add_step_without_simulating(step);
        }
        Ok(change.undo)
    }

    fn kube_proxy_restart(&self, towards: Towards) -> Option<&Step> {
        let (forward, backward) = self.kube_proxy_restarts.as_ref()?;
        Some(match towards {
            Towards::NewRange => forward,
            Towards::OldRange => backward,
        })
    }

    fn agent_restart(&self, survey: &Survey<'_>, moves: &[RangeMove]) -> AgentRestart {
        if !self.restarts_cni_agent {
            return AgentRestart::default();
        }
        let move_inputs = survey.move_inputs;
        let agent = move_inputs.setup.network.restart_agent(
            move_inputs.snapshot,
            &self.node.id.name,
            moves,
        );
        if self.is_drained {
            agent
        } else {
            AgentRestart {
                restart: agent.restart,
                ..AgentRestart::default()
            }
        }
    }

    /// The steps between the cordon and the uncordon.
    fn steps(
        &self,
        survey: &Survey<'_>,
        moves: &[RangeMove],
        towards: Towards,
    ) -> Result<Vec<Step>> {
        let name = &self.node.id.name;
        let mut steps = Vec::new();
        if self.is_drained {
            let why = "The node's pods are about to lose their network. Each eviction respects \
                the pod's disruption budget.";
            steps.push(Step::new(
                "vacate",
                why,
                EvictPodNetworkPods {
                    node: name.clone(),
                    rolling_restarts: false,
                },
            ));
        }
        steps.extend(self.change_pod_cidrs(towards));
        if self.is_drained
            && let Some(subnets) = &survey.subnet_network
        {
            steps.push(subnets.clear_node(name));
        }

        let agent = self.agent_restart(survey, moves);
        steps.extend(agent.clean_up_before);
        steps.extend(agent.restart);
        steps.extend(self.kube_proxy_restart(towards).cloned());
        if self.restarts_kubelet {
            steps.extend(self.restart_kubelet(survey)?);
        }
        steps.extend(agent.clean_up_after);

        if self.is_drained {
            let why = "The pods that a drain leaves, such as those of DaemonSets, have lost \
                their network.";
            steps.push(Step::new(
                "recreate-daemons",
                why,
                RecreateNodePods {
                    node: name.clone(),
                    moves: moves.into(),
                },
            ));
        }
        if self.is_drained || self.restarts_kubelet || self.has_fault {
            let mut nodes = vec![name.clone()];
            nodes.extend(self.other_node_to_probe.map(String::from));
            let why = "The next node moves only if pods work on this one.";
            let step_name = format!("probe-node@{name}");
            let works = NodeNetworkWorks {
                nodes,
                dns: false,
                is_down_before_run: self.has_fault,
                // Once the agents have restarted, a last probe checks all nodes together.
                keeps_servers: self.restarts_cni_agent && matches!(towards, Towards::NewRange),
            };
            steps.push(probe::nodes(&step_name, why, works));
        }
        Ok(steps)
    }

    fn change_pod_cidrs(&self, towards: Towards) -> Option<Step> {
        let PodCidrChange { before, after } = self.pod_cidrs?;
        if self.gets_first_pod_cidr() {
            return Some(self.set_first_pod_cidrs(after));
        }
        let (from, to) = match towards {
            Towards::NewRange => (before, after),
            Towards::OldRange => (after, before),
        };
        let id = &self.node.id;
        let why = "A Node's podCIDR cannot be edited. Everything else about the Node is kept, \
            including its status.";
        let recreate = RecreateWithAddresses::new(id.clone(), from.clone(), to.clone());
        Some(Step::new(
            &format!("recreate-node@{}", id.name),
            why,
            recreate,
        ))
    }

    fn set_first_pod_cidrs(&self, pod_cidrs: &[String]) -> Step {
        let before = json!({"spec": {}});
        let after = json!({"spec": {"podCIDR": pod_cidrs.first(), "podCIDRs": pod_cidrs}});
        let set = SetFields {
            target: Target::of(self.node),
            edits: FieldEdits::between(&before, &after),
        };
        let why = "The network's agent cannot start on a Node that has no podCIDR.";
        Step::new(&format!("set-pod-cidr@{}", self.node.id.name), why, set)
    }

    fn restart_kubelet(&self, survey: &Survey<'_>) -> Result<Vec<Step>> {
        let distro = survey.move_inputs.setup.distro;
        let name = &self.node.id.name;
        let node: Node = self.node.view()?;
        let why = if survey.adds_ipv6() {
            "The kubelet reads --node-ip only when it starts."
        } else {
            "The kubelet registers its CSI drivers with the new Node only when it starts."
        };
        let restart = Step::new(
            "restart-kubelet",
            why,
            RestartUnit::new(name, distro.kubelet_unit(&node)),
        );
        let waits = RestartAndWait::of_kubelet(name, &node).if_pods_can_be_ready(!self.is_drained);
        let no_name_prefix = "";
        Ok(waits.around(no_name_prefix, vec![restart]))
    }
}
