//! Divides nodes into batches, whose nodes are taken out of service at the same time.
//!
//! A node can always go alone. It joins others only if the batch then stays within `maxUnavailable`,
//! one zone, one control plane, the cluster's spare room, and what each workload can spare. It never
//! takes all of the nodes that a workload can run on.

use std::collections::{BTreeSet, HashMap};

use super::budgets::Budgets;
use crate::action::evictions_at_once;
use crate::error::Result;
use crate::finding::{Code, Finding};
use crate::plan::Summary;
use crate::schedule::{DrainedRoom, NodeGroups, SpareRoom, ZONE_LABEL};
use crate::snapshot::views::{DAEMON_SET, NODE, Node, POD, Pod};
use crate::snapshot::{ObjectRef, Snapshot};
use crate::text::{counted, listed, shortened_list};

/// A node is tried in only this many of the latest batches, so that planning stays linear.
const BATCHES_TRIED: usize = 16;

/// Pods of which only some may be down at once.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum PodGroup<'s> {
    /// The pods of the PodDisruptionBudget at this position.
    Budget(usize),
    /// The pods of a controller that no budget covers.
    Controller(&'s ObjectRef),
}

/// What keeps a node out of a batch.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Limit {
    Zone,
    ControlPlane,
    Room,
    Group,
    Workload,
}

impl Limit {
    fn describe(self) -> &'static str {
        match self {
            Self::Zone => "a batch stays in one zone",
            Self::ControlPlane => "no two control planes are in one batch",
            Self::Room => "the other nodes would have no room for the pods",
            Self::Group => "a zone or a workload would have none of its nodes left",
            Self::Workload => {
                "a workload or its PodDisruptionBudget could not spare that many pods"
            }
        }
    }
}

/// What a node would take away from the cluster.
struct Candidate<'s> {
    name: &'s str,
    zone: Option<String>,
    is_control_plane: bool,
    pods: HashMap<PodGroup<'s>, usize>,
}

#[derive(Default)]
struct OpenBatch<'s> {
    nodes: Vec<&'s str>,
    zone: Option<String>,
    has_control_plane: bool,
    pods: HashMap<PodGroup<'s>, usize>,
    room: DrainedRoom,
}

pub(crate) struct Batcher<'s> {
    snapshot: &'s Snapshot,
    most_nodes: usize,
    control_planes: Vec<&'s str>,
    /// It is `None` if the nodes go one at a time, and nothing needs to be checked.
    cluster: Option<ClusterLimits<'s>>,
    limits_met: BTreeSet<Limit>,
    largest_batch: usize,
}

struct ClusterLimits<'s> {
    budgets: Budgets<'s>,
    replicas: HashMap<&'s ObjectRef, usize>,
    room: SpareRoom,
    groups: NodeGroups,
}

impl<'s> Batcher<'s> {
    pub(crate) fn new(
        snapshot: &'s Snapshot,
        control_planes: Vec<&'s str>,
        most_nodes: usize,
    ) -> Result<Self> {
        let cluster = (most_nodes > 1).then(|| ClusterLimits::of(snapshot, most_nodes));
        Ok(Self {
            snapshot,
            most_nodes,
            control_planes,
            cluster: cluster.transpose()?,
            limits_met: BTreeSet::new(),
            largest_batch: 0,
        })
    }

    /// Divides the nodes, of which the first `alone` get a batch each. Each other node joins the
    /// earliest batch that can take it.
    pub(crate) fn divide(&mut self, nodes: &[&'s str], alone: usize) -> Result<Vec<Vec<&'s str>>> {
        let (first_nodes, other_nodes) = nodes.split_at(alone.min(nodes.len()));
        let Some(cluster) = &self.cluster else {
            return Ok(nodes.iter().map(|&node| vec![node]).collect());
        };
        let mut batches: Vec<OpenBatch<'s>> = Vec::new();
        let candidates = other_nodes.iter().map(|name| self.candidate(name, cluster));
        let mut candidates = candidates.collect::<Result<Vec<_>>>()?;
        // Nodes without pods fit into any batch, so they fill the places that the others leave.
        candidates.sort_by_key(|candidate| candidate.pods.is_empty());
        for candidate in candidates {
            let mut position = batches.len().saturating_sub(BATCHES_TRIED);
            while let Some(batch) = batches.get(position) {
                if batch.nodes.len() < self.most_nodes {
                    match cluster.limit_on(batch, &candidate) {
                        Some(limit) => self.limits_met.insert(limit),
                        None => break,
                    };
                }
                position += 1;
            }
            if position == batches.len() {
                batches.push(OpenBatch::default());
            }
            batches[position].add(candidate, &cluster.room);
            self.largest_batch = self.largest_batch.max(batches[position].nodes.len());
        }
        let singles = first_nodes.iter().map(|&node| vec![node]);
        Ok(singles
            .chain(batches.into_iter().map(|batch| batch.nodes))
            .collect())
    }

    fn candidate(&self, name: &'s str, cluster: &ClusterLimits<'s>) -> Result<Candidate<'s>> {
        let mut pods = HashMap::new();
        for object in self.snapshot.pods_on(name) {
            let pod: Pod = object.view()?;
            let controller = object.pod_controller.as_deref();
            let serves_only_this_node =
                pod.is_static() || controller.is_some_and(|owner| owner.is(DAEMON_SET));
            if serves_only_this_node || pod.is_finished_or_terminating() {
                continue;
            }
            let budgets = cluster
                .budgets
                .covering(&object.id.namespace, &pod.metadata.labels);
            let mut groups = Vec::from_iter(budgets.into_iter().map(PodGroup::Budget));
            if groups.is_empty() {
                groups.extend(controller.map(PodGroup::Controller));
            }
            for group in groups {
                *pods.entry(group).or_default() += 1;
            }
        }
        let node = self.snapshot.get(&NODE.named("", name));
        let node: Node = node
            .map(|node| node.view())
            .transpose()?
            .unwrap_or_default();
        Ok(Candidate {
            name,
            zone: node.metadata.labels.get(ZONE_LABEL).cloned(),
            is_control_plane: self.control_planes.contains(&name),
            pods,
        })
    }

    /// The note for batches that all stay below `maxUnavailable`, although there were more nodes.
    pub(crate) fn note_if_lowered(&self, what: &str) -> Option<Finding> {
        if self.limits_met.is_empty() || self.largest_batch == self.most_nodes {
            return None;
        }
        let reasons = listed(self.limits_met.iter().map(|limit| limit.describe()));
        let message = format!(
            "For {what}, `maxUnavailable` is lowered from {} to {}, because {reasons}.",
            counted(self.most_nodes, "node"),
            self.largest_batch
        );
        let remedy = "Nothing more is needed: the move only takes longer.";
        Some(Finding::new(Code::MaxUnavailableLowered, message, remedy))
    }
}

impl<'s> ClusterLimits<'s> {
    fn of(snapshot: &'s Snapshot, most_nodes: usize) -> Result<Self> {
        let mut replicas = HashMap::new();
        for controller in snapshot
            .all(POD)
            .flat_map(|pod| pod.pod_controller.as_deref())
        {
            *replicas.entry(controller).or_default() += 1;
        }
        Ok(Self {
            budgets: Budgets::of(snapshot)?,
            replicas,
            room: SpareRoom::of(snapshot)?,
            groups: NodeGroups::of(snapshot, most_nodes)?,
        })
    }

    fn pods_to_spare(&self, group: PodGroup<'s>) -> usize {
        match group {
            PodGroup::Budget(position) => self.budgets.disruptions_left(position),
            PodGroup::Controller(owner) => evictions_at_once(self.replicas[owner]),
        }
    }

    fn limit_on(&self, batch: &OpenBatch<'s>, node: &Candidate<'s>) -> Option<Limit> {
        let takes_too_many = |(&group, count): (&PodGroup<'s>, &usize)| {
            let on_other_nodes = batch.pods.get(&group);
            on_other_nodes.is_some_and(|others| others + count > self.pods_to_spare(group))
        };
        if batch.zone != node.zone {
            Some(Limit::Zone)
        } else if batch.has_control_plane && node.is_control_plane {
            Some(Limit::ControlPlane)
        } else if !self.room.allows(&batch.room, node.name) {
            Some(Limit::Room)
        } else if node.pods.iter().any(takes_too_many) {
            Some(Limit::Workload)
        } else if !self.groups.allows(&batch.nodes, node.name) {
            Some(Limit::Group)
        } else {
            None
        }
    }
}

impl<'s> OpenBatch<'s> {
    fn add(&mut self, node: Candidate<'s>, room: &SpareRoom) {
        self.nodes.push(node.name);
        self.zone = node.zone;
        self.has_control_plane |= node.is_control_plane;
        for (group, count) in node.pods {
            *self.pods.entry(group).or_default() += count;
        }
        room.note_drained(&mut self.room, node.name);
    }
}

/// Adds the line that lists the batches, if any has several nodes. `what_happens` starts the sentence.
pub(crate) fn describe(what_happens: &str, batches: &[Vec<&str>], summary: &mut Summary) {
    if batches.iter().all(|batch| batch.len() == 1) {
        return;
    }
    let each = batches
        .iter()
        .map(|batch| format!("({})", shortened_list(batch)));
    summary.disruption.push(format!(
        "{what_happens} in {} batches: {}.",
        batches.len(),
        shortened_list(each)
    ));
}
