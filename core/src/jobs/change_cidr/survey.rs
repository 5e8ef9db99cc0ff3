//! Where the cluster stands: which ranges it shows, and what is still in the old ones.
//!
//! Nothing records "the" pod range. After a move by hand, files, pools, rules
//! and pods may each show another, so each is read for itself.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::Value;

use super::local_pods::Masquerading;
use super::pods::Pods;
use super::space::{self, Claim, Space};
use super::{Cni, Distribution, Setup, Shift, leases, local_pods, marks};
use crate::cidr;
use crate::error::Result;
use crate::hostfile::firewall::{Backend, Dump};
use crate::intent::ChangeCidr;
use crate::manifest::FieldPath;
use crate::plan::{Move, Place, Use};
use crate::platform::calico::{self, Pool};
use crate::platform::kubeadm;
use crate::platform::microk8s::{self, Host};
use crate::snapshot::Snapshot;
use crate::snapshot::views::{POD, Pod};

pub(super) struct Survey<'s> {
    pub snapshot: &'s Snapshot,
    pub change: &'s ChangeCidr,
    pub setup: Setup,
    pub new: IpNet,
    pub nodes: Vec<NodeSurvey<'s>>,
    pub services: Vec<(IpNet, Claim)>,
    /// The pool of the new range, if someone has made it.
    pub new_pool: Option<Pool<'s>>,
    /// The pools to retire, those in use first.
    pub old_pools: Vec<Pool<'s>>,
    /// Pools of the same family that the plan leaves alone.
    pub other_pools: Vec<Pool<'s>>,
    /// Old ranges that pods have used.
    pub old: BTreeSet<IpNet>,
    /// Other ranges in settings and rules: perhaps once used, perhaps just the stock value.
    pub stale: BTreeSet<IpNet>,
    /// The old pools, and wherever else a pod, tunnel or block lies outside every pool.
    pub ranges: Move,
    /// Networks outside the cluster that the nodes or the intent name. Known once the address space is.
    pub outside: Vec<IpNet>,
    /// Whether a pod serves the cluster's DNS.
    pub has_dns: bool,
    /// The pods with an address to leave.
    pub pods: Pods<'s>,
    /// Under Flannel, the nodes whose lease the new range does not allow. Their pods leave, whatever their addresses.
    pub losing_leases: BTreeSet<&'s str>,
    pub masquerading: Masquerading,
    /// How many pods have an address from the pod network.
    pub pod_count: usize,
}

pub(super) struct NodeSurvey<'s> {
    pub host: Host<'s>,
    /// The range in kube-proxy's flags.
    pub proxy_flag: Option<IpNet>,
    /// The ranges in the rules of the running kube-proxy, if the dumps show any.
    pub proxy_rules: BTreeSet<IpNet>,
    /// Each backend that has a dump, with the ranges of MicroK8s's own rules in it.
    pub own_rules: Vec<(Backend, BTreeSet<IpNet>)>,
    pub tunnels: Vec<IpAddr>,
}

impl<'s> Survey<'s> {
    pub(super) fn take(
        snapshot: &'s Snapshot,
        change: &'s ChangeCidr,
        (setup, new): (Setup, IpNet),
    ) -> Result<Self> {
        let mut survey = Self {
            snapshot,
            change,
            setup,
            new,
            nodes: Vec::new(),
            services: space::services(snapshot)?,
            new_pool: None,
            old_pools: Vec::new(),
            other_pools: Vec::new(),
            old: change.previous.iter().copied().collect(),
            stale: BTreeSet::new(),
            ranges: Move {
                old: Vec::new(),
                new,
            },
            outside: Vec::new(),
            has_dns: false,
            pods: Pods::none(snapshot)?,
            losing_leases: BTreeSet::new(),
            masquerading: Masquerading::Unchanged,
            pod_count: 0,
        };
        microk8s::hosts(snapshot)?
            .into_iter()
            .try_for_each(|host| survey.read_node(host))?;
        survey.old.extend(
            kubeadm::pod_ranges(snapshot)?
                .into_iter()
                .map(|(range, _)| range),
        );
        survey
            .old
            .extend(survey.agent_range()?.map(|(_, range)| range));
        let noted =
            marks::read(snapshot, &calico::agent(), local_pods::FORMER_RANGES)?.unwrap_or_default();
        survey
            .old
            .extend(cidr::scan(&noted).map(|mention| mention.range.trunc()));
        for ranges in [&mut survey.old, &mut survey.stale] {
            ranges.retain(|&range| cidr::same_family(range, new) && range != new);
        }
        survey.sort_pools()?;
        if setup.cni == Cni::Flannel && !(survey.old.is_empty() && survey.stale.is_empty()) {
            let names = survey.nodes.iter().map(|node| node.host.name);
            survey.losing_leases = leases::losing(snapshot, names, new, survey.is_underway())?;
        }
        survey.find_occupants()?;
        if setup.cni == Cni::Calico {
            survey.masquerading = local_pods::assess(&survey)?;
        }
        Ok(survey)
    }

    fn read_node(&mut self, host: Host<'s>) -> Result<()> {
        let mut proxy_flag = None;
        for holder in &microk8s::HOLDERS {
            let ranges = self
                .snapshot
                .read_node_file(host.name, holder.path, |text| holder.ranges(text, self.new))?
                .unwrap_or_default();
            if holder.path == microk8s::KUBE_PROXY {
                proxy_flag = ranges
                    .iter()
                    .copied()
                    .find(|&range| cidr::same_family(range, self.new));
            }
            let runs_here = holder
                .read_by
                .iter()
                .any(|&daemon| host.service(daemon).is_some());
            if holder.is_live && runs_here {
                &mut self.old
            } else {
                &mut self.stale
            }
            .extend(ranges);
        }

        let (mut proxy_rules, mut own_rules) = (BTreeSet::new(), Vec::new());
        for backend in Backend::BOTH {
            let Some((path, text)) = self.snapshot.firewall(host.name, backend)? else {
                continue;
            };
            let dump = Dump::parse(&text).map_err(|error| error.in_file(path))?;
            let own: BTreeSet<IpNet> = dump
                .accepts(microk8s::RULE_COMMENT)
                .into_iter()
                .map(|(range, ..)| range)
                .collect();
            self.stale.extend(&own);
            own_rules.push((backend, own));
            proxy_rules.extend(
                microk8s::proxy_ranges(&dump)
                    .into_iter()
                    .filter(|own| cidr::same_family(*own, self.new)),
            );
        }
        // Rules linger in a backend that kube-proxy has stopped using.
        if proxy_rules.contains(&self.new) {
            proxy_rules = [self.new].into();
        }
        self.old.extend(&proxy_rules);

        let annotations = &host.node.metadata.annotations;
        let tunnels = calico::tunnel_annotations(self.new)
            .iter()
            .filter_map(|key| annotations.get(key)?.parse().ok())
            .collect();
        self.nodes.push(NodeSurvey {
            host,
            proxy_flag,
            proxy_rules,
            own_rules,
            tunnels,
        });
        Ok(())
    }

    /// The live calico-node's range, as it is written and as it is meant.
    pub(super) fn agent_range(&self) -> Result<Option<(String, IpNet)>> {
        let Some(agent) = self.snapshot.get(&calico::agent()) else {
            return Ok(None);
        };
        let value: Value = agent.read()?;
        let Some(written) = calico::pool_variable(self.new)
            .get(&value)
            .and_then(Value::as_str)
            .filter(|text| !text.is_empty())
        else {
            return Ok(None);
        };
        let range =
            cidr::parse_with_host_bits(written).map_err(|error| agent.fault(&error.to_string()))?;
        Ok(Some((written.to_owned(), range.trunc())))
    }

    fn sort_pools(&mut self) -> Result<()> {
        let mut pools = calico::pools(self.snapshot)?;
        pools.retain(|pool| cidr::same_family(pool.range, self.new));
        let is_new = |pool: &Pool<'_>| pool.range == self.new && !pool.is_for_load_balancers();
        self.new_pool = pools
            .iter()
            .position(is_new)
            .map(|index| pools.remove(index));

        let is_only = self.new_pool.is_none()
            && pools
                .iter()
                .filter(|pool| !pool.is_for_load_balancers())
                .count()
                == 1;
        let is_old = |pool: &Pool<'_>| {
            let touches = |range: &IpNet| cidr::overlaps(*range, pool.range);
            let named = pool.is_default()
                || self.new_pool.as_ref().is_some_and(|new| new.replaces(pool))
                || self.change.previous.iter().any(touches);
            // A disabled pool that is only part of an old range may be there to turn NAT off for a network outside.
            let shown = match pool.is_in_use() {
                true => self.old.iter().any(touches),
                false => self.old.contains(&pool.range) || self.stale.contains(&pool.range),
            };
            !pool.is_for_load_balancers() && (is_only || named || shown)
        };
        (self.old_pools, self.other_pools) = pools.into_iter().partition(is_old);
        self.old_pools
            .sort_by_key(|pool| (!pool.is_in_use(), !pool.is_enabled()));

        // A setting that reaches into the Services or another pool says nothing about where pods were.
        let taken: Vec<IpNet> = self
            .services
            .iter()
            .map(|(range, _)| *range)
            .chain(self.other_pools.iter().map(|pool| pool.range))
            .collect();
        for ranges in [&mut self.old, &mut self.stale] {
            ranges.retain(|&range| !taken.iter().any(|&other| cidr::overlaps(range, other)));
        }
        self.old
            .extend(self.old_pools.iter().map(|pool| pool.range));
        self.stale.retain(|range| !self.old.contains(range));
        Ok(())
    }

    fn find_occupants(&mut self) -> Result<()> {
        let mut occupied: Vec<IpNet> = self
            .nodes
            .iter()
            .flat_map(|node| &node.tunnels)
            .map(|&address| address.into())
            .collect();
        for (kind, field) in calico::ALLOCATIONS {
            for object in self.snapshot.all(kind) {
                let value: Value = object.read()?;
                occupied.extend(
                    FieldPath::of(field)
                        .get(&value)
                        .and_then(|range| range.as_str()?.parse::<IpNet>().ok()),
                );
            }
        }
        // Nothing says where an address of these came from, so they move only if it is in a range that others leave.
        let mut unpooled = Vec::new();
        for object in self.snapshot.all(POD) {
            let pod: Pod = object.view()?;
            let addresses = pod.addresses();
            self.pod_count += usize::from(!addresses.is_empty());
            self.has_dns |= pod.serves_dns();
            match addresses.iter().any(|&address| !self.stays(address.into())) {
                true if calico::bypasses_pools(&pod.metadata.annotations) => {
                    unpooled.push((object, addresses))
                }
                true => {
                    occupied.extend(addresses.into_iter().map(IpNet::from));
                    self.pods.add(object, pod);
                }
                false
                    if !addresses.is_empty()
                        && self.losing_leases.contains(&*pod.spec.node_name) =>
                {
                    self.pods.add(object, pod);
                }
                false => {}
            }
        }

        let mut left: BTreeSet<IpNet> = self.old_pools.iter().map(|pool| pool.range).collect();
        for range in occupied.into_iter().filter(|&range| !self.stays(range)) {
            let pools = self.old_pools.iter().map(|pool| &pool.range);
            let known = pools
                .chain(&self.old)
                .chain(&self.stale)
                .find(|known| known.contains(&range));
            left.insert(known.copied().unwrap_or_else(|| self.block_around(range)));
        }
        self.ranges.old = left.into_iter().collect();
        for (object, _) in unpooled
            .into_iter()
            .filter(|(_, addresses)| self.ranges.leaves_any(addresses))
        {
            self.pods.add(object, object.view()?);
        }
        Ok(())
    }

    /// Whether what is at this place is none of the plan's business.
    fn stays(&self, range: IpNet) -> bool {
        !cidr::same_family(range, self.new)
            || self.new.contains(&range)
            || self
                .other_pools
                .iter()
                .any(|pool| pool.range.contains(&range))
    }

    /// The block around a stray address, or as much of it as touches no other pool.
    fn block_around(&self, range: IpNet) -> IpNet {
        let wider = std::iter::successors(Some(range), IpNet::supernet)
            .take_while(|wider| wider.prefix_len() >= cidr::around(range).prefix_len());
        wider
            .take_while(|&wider| {
                !self
                    .other_pools
                    .iter()
                    .any(|pool| cidr::overlaps(pool.range, wider))
            })
            .last()
            .unwrap_or(range)
    }

    /// Whether pods have yet to move, or have just moved. Otherwise only settings have drifted.
    pub(super) fn is_underway(&self) -> bool {
        // Flannel has no pool that goes last, but the old range's FORWARD rules do.
        let mut ruled = self
            .nodes
            .iter()
            .flat_map(|node| &node.own_rules)
            .flat_map(|(_, ranges)| ranges);
        !self.ranges.old.is_empty()
            || (self.setup.cni == Cni::Flannel && ruled.any(|range| *range != self.new))
    }

    pub(super) fn shift(&self) -> Shift {
        Shift {
            new: self.new,
            used: Use::Pods,
            old: self.old.clone(),
            stale: self.stale.clone(),
            outside: self.outside.clone(),
        }
    }

    pub(super) fn space(&self) -> Result<Space> {
        let pools = self.other_pools.iter().map(|pool| {
            (
                pool.range,
                Claim::new(
                    Use::OtherPool,
                    format!("the range of {}", pool.object.id),
                    Place::object(&pool.object.id),
                ),
            )
        });
        let old = self.old.iter().chain(&self.ranges.old).copied().collect();
        Space::of(
            self.snapshot,
            self.change,
            (self.new, &old),
            self.services.iter().cloned().chain(pools).collect(),
        )
    }

    /// In the order of their restarts.
    pub(super) fn hosts(&self) -> Vec<&Host<'s>> {
        microk8s::workers_first(self.nodes.iter().map(|node| &node.host))
    }

    pub(super) fn is_snap(&self) -> bool {
        self.setup.distribution == Distribution::MicroK8s
    }

    /// Whether the nodes have FORWARD rules of MicroK8s's own for this family.
    pub(super) fn has_own_rules(&self) -> bool {
        self.is_snap() && self.new.addr().is_ipv4()
    }

    /// The pool whose settings the pods will have.
    pub(super) fn model_pool(&self) -> Option<&Pool<'s>> {
        self.new_pool.as_ref().or(self.old_pools.first())
    }
}
