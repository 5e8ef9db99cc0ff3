//! Drains a node by kubectl's rules, and reports the risks of the drain.

use super::budgets::{Budgets, Replacement};
use super::downtime::Downtime;
use crate::action::Drain;
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::inputs::{Importance, Inputs};
use crate::plan::{Change, Step};
use crate::schedule;
use crate::schedule::WORKLOADS;
use crate::snapshot::views::{BUDGET, CRON_JOB, POD, Pod};
use crate::snapshot::{Object, Snapshot};
use crate::text::counted;

pub(crate) fn request_inputs(inputs: &mut Inputs<'_>) {
    inputs.request_objects(Importance::Required, &[POD]);
    inputs.request_objects(Importance::ForChecks, &WORKLOADS);
    inputs.request_objects(Importance::ForChecks, &[CRON_JOB, BUDGET]);
}

/// What a drain of one node would do to its pods.
pub(crate) struct DrainPreview<'s> {
    node: &'s str,
    evicted: Vec<(&'s Object, Pod)>,
    /// The "stranded" pods: those whose replacements fit on no other node. Each has the reason.
    stranded: Vec<(&'s Object, String)>,
    /// The node's static pods, which a drain leaves alone.
    pub static_pods: Vec<Place>,
    /// Whether the node takes pods again afterwards.
    node_returns: bool,
}

impl<'s> DrainPreview<'s> {
    pub(crate) fn of(snapshot: &'s Snapshot, node: &'s str) -> Result<Self> {
        let mut preview = Self {
            node,
            evicted: Vec::new(),
            stranded: Vec::new(),
            static_pods: Vec::new(),
            node_returns: true,
        };
        for object in snapshot.pods_on(node) {
            let pod: Pod = object.view()?;
            if pod.is_finished_or_terminating() {
                continue;
            }
            if pod.is_static() {
                preview.static_pods.push(Place::object(&object.id));
            }
            if pod.is_evicted_by_drain() {
                preview.evicted.push((object, pod));
            }
        }
        for (object, obstacle) in schedule::stranded(snapshot, node, &preview.replaced_pods())? {
            let reason = match obstacle {
                Some(obstacle) => obstacle.to_string(),
                None => "there is no other node".to_owned(),
            };
            preview.stranded.push((object, reason));
        }
        Ok(preview)
    }

    /// The same drain, of a node that does not come back.
    pub(crate) fn for_good(mut self) -> Self {
        self.node_returns = false;
        self
    }

    /// The evicted pods that a controller replaces.
    pub(crate) fn replaced_pods(&self) -> Vec<&'s Object> {
        let replaced = self
            .evicted
            .iter()
            .filter(|(_, pod)| pod.would_be_recreated());
        replaced.map(|(object, _)| *object).collect()
    }

    /// The pods that stay down until the node is back.
    pub(crate) fn stranded_pods(&self) -> Vec<&'s Object> {
        self.stranded.iter().map(|(object, _)| *object).collect()
    }

    /// Which workloads have no ready pod during the drain, and which get a rolling restart.
    pub(crate) fn downtime(&self, snapshot: &'s Snapshot) -> Result<Downtime<'s>> {
        let mut downtime = Downtime::of_evicting(snapshot, &self.replaced_pods())?;
        for object in self.stranded_pods() {
            downtime.confine(object, &object.view()?);
        }
        downtime.forecast_rolling_restarts(snapshot)?;
        Ok(downtime)
    }

    fn evicted_where(&self, test: impl Fn(&Pod) -> bool) -> Vec<Place> {
        let matching = self.evicted.iter().filter(|(_, pod)| test(pod));
        matching
            .map(|(object, _)| Place::object(&object.id))
            .collect()
    }

    /// The PodDisruptionBudgets that would refuse an eviction. The order of the evictions is not
    /// known, so this assumes the worst: stranded pods go first.
    fn refusing_budgets(&self, snapshot: &Snapshot) -> Result<Vec<Place>> {
        let mut budgets = Budgets::of(snapshot)?;
        let is_stranded = |object: &Object| {
            self.stranded
                .iter()
                .any(|(stranded, _)| stranded.id == object.id)
        };
        let (stranded, others): (Vec<_>, Vec<_>) = self
            .evicted
            .iter()
            .partition(|(object, _)| is_stranded(object));
        for (object, pod) in stranded {
            budgets.evict(object, pod, Replacement::AfterNodeReturns);
        }
        for (object, pod) in others {
            budgets.evict(object, pod, Replacement::Soon);
        }
        Ok(budgets.refusing().collect())
    }

    pub(crate) fn check(&self, snapshot: &Snapshot) -> Result<Vec<Finding>> {
        let belongs_to_job = |pod: &Pod| {
            // Only the controller's kind matters here, so no namespace is passed.
            pod.metadata
                .controller("")
                .is_some_and(|owner| owner.kind == "Job")
        };
        let has_scratch_data = |pod: &Pod| {
            pod.spec
                .volumes
                .iter()
                .any(|volume| volume.empty_dir.is_some() || volume.ephemeral.is_some())
        };
        let stranded = self
            .stranded
            .iter()
            .map(|(object, reason)| Place::object(&object.id).with_detail(reason));
        let findings = [
            Finding::new(
                Code::UnmanagedPods,
                "These pods have no controller. They are evicted, and nothing recreates them.",
                "Save what you need, and create them again afterwards.",
            )
            .if_found_at(self.evicted_where(|pod| !pod.would_be_recreated())),
            Finding::new(
                Code::RunningJobs,
                "These pods belong to Jobs. The drain evicts them, and their work so far is lost.",
                "Cordon the node, and let them finish.",
            )
            .if_found_at(self.evicted_where(belongs_to_job)),
            Finding::new(
                Code::EmptyDir,
                "These pods lose what they have in emptyDir and ephemeral volumes.",
                "Check that it is only scratch data.",
            )
            .if_found_at(self.evicted_where(has_scratch_data)),
            Finding::new(
                Code::EvictionRefused,
                "These PodDisruptionBudgets would refuse an eviction, and the drain would stop \
                 halfway.",
                "Add a replica, or loosen the budget.",
            )
            .if_found_at(self.refusing_budgets(snapshot)?),
            Finding::new(
                Code::PodsStranded,
                if self.node_returns {
                    "No other node can take these pods. They are down until this node is back."
                } else {
                    "No other node can take these pods. They are down until one can."
                },
                "Make room elsewhere, or plan for the outage.",
            )
            .if_found_at(stranded),
        ];
        Ok(findings.into_iter().flatten().collect())
    }

    /// The step that drains the node. It needs no rollback step, since pods can return once the
    /// node is uncordoned.
    pub(crate) fn change(&self) -> Result<Change> {
        let node = self.node;
        let mut stranded_workloads = Vec::new();
        for (object, _) in &self.stranded {
            let pod: Pod = object.view()?;
            if let Some(owner) = pod.metadata.controller(&object.id.namespace)
                && !stranded_workloads.contains(&owner)
            {
                stranded_workloads.push(owner);
            }
        }
        let why = "Each eviction respects the pod's disruption budget. The next one waits until \
            all of the workload's pods are ready again.";
        let mut change = Change::default();
        change.steps.push(Step::new(
            "drain",
            why,
            Drain {
                node: node.into(),
                stranded: stranded_workloads,
                rolling_restarts: false,
            },
        ));

        let evicted = match self.evicted.len() {
            1 => "1 is".to_owned(),
            count => format!("{count} are"),
        };
        change.summary.restarts.push(format!(
            "Every pod on {node}. {evicted} evicted, one at a time."
        ));
        change.summary.disruption.push(match self.stranded.len() {
            0 => "Each evicted pod loses its open connections.".into(),
            count if !self.node_returns => {
                format!("{} will fit on no node.", counted(count, "pod"))
            }
            count => format!(
                "{} must wait until the node is back.",
                counted(count, "pod")
            ),
        });
        Ok(change)
    }
}
