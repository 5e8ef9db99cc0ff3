//! Writes one node's turn in a move that goes node by node: at most a cordon, a drain, a new Node
//! object, some restarts, a probe and an uncordon. The rollback takes the same steps towards the
//! old range.

use serde_json::json;

use super::pod_cidrs::PodCidrChange;
use super::rollback::Rollback;
use super::survey::Survey;
use crate::action::wait::{HostReady, NodeNetworkWorks, Wait};
use crate::action::{
    Action, EvictPodNetworkPods, RecreateNodePods, RecreateWithAddresses, SetFields, SteerPods,
    Target,
};
use crate::cni::{AgentRestart, SubnetChange, Towards};
use crate::distro::RestartAndWait;
use crate::error::Result;
use crate::field_edits::FieldEdits;
use crate::jobs::blocks::{cordon, probe};
use crate::jobs::change_cidr::MoveInputs;
use crate::plan::{Change, Draft, RollbackStep, Step, triggers_of};
use crate::ranges::RangeMove;
use crate::snapshot::Object;
use crate::snapshot::views::Node;

const HOST_CHECK_TIMEOUT_MINUTES: u64 = 2;

/// A node's turn: what happens to one node before the plan goes on to the next.
pub(super) struct Turn<'s> {
    pub node: &'s Object,
    /// The change of the Node's podCIDRs, if any. A Node that already has one must be recreated.
    pub pod_cidrs: Option<&'s PodCidrChange>,
    /// Whether its pod network is broken before the plan begins.
    pub has_fault: bool,
    /// Whether its pods are evicted and it gets another subnet.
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
    /// Whether it is a control plane from which the workers get their range.
    pub leads_workers: bool,
    /// The edits of the distribution's settings that are made just before the restarts.
    pub edits: Vec<Step>,
}

/// The steps that change a Node's podCIDRs, by their place around the kubelet's restart.
#[derive(Default)]
struct PodCidrSteps {
    before_restart: Option<Step>,
    after_restart: Option<Step>,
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

    /// Whether it drains a control plane that leads the workers, and restarts its API server.
    pub(super) fn moves_leading_control_plane(&self) -> bool {
        self.leads_workers && self.is_drained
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
        let moves = survey.moves_on(name)?;
        let leave_subnet = self
            .change_subnet(survey, &moves, Towards::NewRange)
            .before_agent_restart;
        let network = survey.move_inputs.setup.network;
        for step in self.steps(survey, &moves, Towards::NewRange)? {
            let changes_node = match step.action {
                Action::RecreateWithAddresses(_) => true,
                // The kubelet then gives its Node an IPv6 address, or runs the network anew.
                Action::RestartUnit(_) => survey.adds_ipv6() || network.runs_with_kubelet(),
                _ => leave_subnet.contains(&step) || self.edits.contains(&step),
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

        undo.extend(rollback.move_back(survey, self, &node_change_ids)?);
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

    pub(super) fn kube_proxy_restart(&self, towards: Towards) -> Option<&Step> {
        let (forward, backward) = self.kube_proxy_restarts.as_ref()?;
        Some(match towards {
            Towards::NewRange => forward,
            Towards::OldRange => backward,
        })
    }

    pub(super) fn agent_restart(&self, survey: &Survey<'_>, moves: &[RangeMove]) -> AgentRestart {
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
    pub(super) fn steps(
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
        let pod_cidrs = self.change_pod_cidrs(survey, towards)?;
        steps.extend(pod_cidrs.before_restart);
        steps.extend(self.edits_towards(towards));
        let subnet = self.change_subnet(survey, moves, towards);
        steps.extend(subnet.before_agent_restart);

        let agent = self.agent_restart(survey, moves);
        steps.extend(agent.clean_up_before);
        steps.extend(agent.restart);
        steps.extend(subnet.after_agent_restart);
        steps.extend(self.kube_proxy_restart(towards).cloned());
        if self.restarts_kubelet {
            steps.extend(self.restart_kubelet(survey, towards, pod_cidrs.after_restart)?);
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

    /// Whether the Node has no podCIDR while its settings are edited and its kubelet restarts. The
    /// network then waits for one, whereas it would fail on one outside its range. So the control
    /// plane can start at any point in between.
    fn restarts_without_pod_cidr(&self, survey: &Survey<'_>) -> bool {
        self.leads_workers && survey.move_inputs.setup.network.runs_with_kubelet()
    }

    pub(super) fn pod_cidr_removal_id(&self) -> String {
        format!("remove-pod-cidr@{}", self.name())
    }

    pub(super) fn pod_cidr_assignment_id(&self) -> String {
        format!("set-pod-cidr@{}", self.name())
    }

    fn change_pod_cidrs(&self, survey: &Survey<'_>, towards: Towards) -> Result<PodCidrSteps> {
        let mut steps = PodCidrSteps::default();
        let Some(PodCidrChange { before, after }) = self.pod_cidrs else {
            return Ok(steps);
        };
        let (from, to) = match towards {
            Towards::NewRange => (before, after),
            Towards::OldRange => (after, before),
        };
        if self.restarts_without_pod_cidr(survey) {
            if !from.is_empty() {
                let why = "With no podCIDR, the node can start with either range. Everything else \
                    about the Node is kept, including its status.";
                let removal = self.recreation(survey, from, &[])?;
                steps.before_restart = Some(Step::new(&self.pod_cidr_removal_id(), why, removal));
            }
            let why = "The node's network has been waiting for a podCIDR in its range.";
            let assignment = self.recreation(survey, &[], to)?;
            steps.after_restart = Some(Step::new(&self.pod_cidr_assignment_id(), why, assignment));
        } else if self.gets_first_pod_cidr() {
            steps.before_restart = Some(self.set_first_pod_cidrs(after));
        } else {
            let why = "A Node's podCIDR cannot be edited. Everything else about the Node is kept, \
                including its status.";
            let id = format!("recreate-node@{}", self.name());
            steps.before_restart = Some(Step::new(&id, why, self.recreation(survey, from, to)?));
        }
        Ok(steps)
    }

    fn recreation(
        &self,
        survey: &Survey<'_>,
        from: &[String],
        to: &[String],
    ) -> Result<RecreateWithAddresses> {
        let setup = survey.move_inputs.setup;
        let mut recreation =
            RecreateWithAddresses::new(self.node.id.clone(), from.into(), to.into());
        let dropped = setup.network.annotations_to_drop().iter();
        recreation.dropped_annotations = dropped.map(|&start| start.into()).collect();
        setup
            .distro
            .protect_recreated_node(&self.node.view()?, &mut recreation);
        Ok(recreation)
    }

    fn edits_towards(&self, towards: Towards) -> Vec<Step> {
        if towards == Towards::NewRange {
            return self.edits.clone();
        }
        let undo = |edit: &Step| {
            Some(Step {
                id: edit.id.clone(),
                ..edit.undo()?.step
            })
        };
        self.edits.iter().rev().filter_map(undo).collect()
    }

    fn change_subnet(
        &self,
        survey: &Survey<'_>,
        moves: &[RangeMove],
        towards: Towards,
    ) -> SubnetChange {
        match &survey.subnet_network {
            Some(subnets) if self.is_drained => subnets.change_subnet(self.name(), moves, towards),
            _ => SubnetChange::default(),
        }
    }

    fn set_first_pod_cidrs(&self, pod_cidrs: &[String]) -> Step {
        let before = json!({"spec": {}});
        let after = json!({"spec": {"podCIDR": pod_cidrs.first(), "podCIDRs": pod_cidrs}});
        let set = SetFields {
            target: Target::of(self.node),
            edits: FieldEdits::between(&before, &after),
        };
        let why = "The network's agent cannot start on a Node that has no podCIDR.";
        Step::new(&self.pod_cidr_assignment_id(), why, set)
    }

    /// `next` goes between the restart and the waits that follow it.
    fn restart_kubelet(
        &self,
        survey: &Survey<'_>,
        towards: Towards,
        next: Option<Step>,
    ) -> Result<Vec<Step>> {
        let MoveInputs {
            snapshot, setup, ..
        } = survey.move_inputs;
        let name = &self.node.id.name;
        let node: Node = self.node.view()?;
        let why = if survey.adds_ipv6() {
            "The kubelet reads --node-ip only when it starts."
        } else if setup.network.runs_with_kubelet() {
            "The kubelet, kube-proxy and the network run in one process, which gets the range only \
             when it starts."
        } else {
            "The kubelet registers its CSI drivers with the new Node only when it starts."
        };
        let restart = setup.distro.kubelet_restart(snapshot, self.node)?;
        let effects = survey
            .distro_settings
            .effects_of_kubelet_restart(name, towards);
        let mut steps = vec![Step::new("restart-kubelet", why, restart).with_effects(effects)];
        steps.extend(next);
        let waits = RestartAndWait::of_kubelet(name, &node).if_pods_can_be_ready(!self.is_drained);
        let no_name_prefix = "";
        Ok(waits.around(no_name_prefix, steps))
    }
}
