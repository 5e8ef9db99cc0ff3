//! One pod's chances on each node, kept up to date as other pods come and go.
//!
//! Counts are kept by topology domain, so a verdict costs the same however many pods there are.

use std::collections::{BTreeMap, HashMap};

use super::Obstacle;
use super::room::{Footprint, Newcomer, Resident, Room, Site};
use super::spec::{PodTerm, Spread, Tie};

/// Pods by topology key and value. A domain with none has no entry.
#[derive(Clone, Default)]
struct Census<'a>(BTreeMap<&'a str, HashMap<&'a str, i64>>);

impl<'a> Census<'a> {
    fn count(&mut self, key: &'a str, site: &'a Site, change: i64) {
        let Some(value) = site.labels.get(key) else {
            return;
        };
        let domains = self.0.entry(key).or_default();
        *domains.entry(value).or_default() += change;
        if domains[value.as_str()] == 0 {
            domains.remove(value.as_str());
        }
    }

    fn has(&self, key: &str, site: &Site) -> bool {
        self.0
            .get(key)
            .zip(site.labels.get(key))
            .is_some_and(|(domains, value)| domains.contains_key(value.as_str()))
    }

    /// A key by which the node shares a domain with a counted pod.
    fn shared(&self, site: &Site) -> Option<String> {
        self.0
            .keys()
            .find(|key| self.has(key, site))
            .map(|&key| key.to_owned())
    }

    fn is_empty(&self) -> bool {
        self.0.values().all(HashMap::is_empty)
    }
}

/// One hard spread constraint.
#[derive(Clone)]
struct Balance<'a> {
    rule: &'a Spread,
    /// For each node, whether its pods count.
    counts_site: Vec<bool>,
    domains: HashMap<&'a str, i64>,
    /// How many domains have each number of pods.
    levels: BTreeMap<i64, usize>,
}

impl<'a> Balance<'a> {
    fn new(rule: &'a Spread, all: &[&Spread], room: &'a Room, pod: &Newcomer) -> Self {
        let counts = |site: &Site| {
            all.iter()
                .all(|rule| site.labels.contains_key(&rule.topology_key))
                && (rule.node_affinity_policy == "Ignore" || pod.spec.mismatch(site).is_none())
                && (rule.node_taints_policy != "Honor"
                    || pod.spec.untolerated(site).next().is_none())
        };
        let counts_site: Vec<bool> = room.sites.iter().map(counts).collect();
        let counted = room
            .sites
            .iter()
            .zip(&counts_site)
            .filter(|(_, counts)| **counts);
        let domains: HashMap<&str, i64> = counted
            .map(|(site, _)| (&*site.labels[&rule.topology_key], 0))
            .collect();
        Self {
            rule,
            counts_site,
            levels: [(0, domains.len())].into(),
            domains,
        }
    }

    fn count(&mut self, site: &Site, change: i64) {
        let Some(pods) = self
            .domains
            .get_mut(site.labels[&self.rule.topology_key].as_str())
        else {
            return;
        };
        self.levels.entry(*pods).and_modify(|domains| *domains -= 1);
        if self.levels[pods] == 0 {
            self.levels.remove(pods);
        }
        *pods += change;
        *self.levels.entry(*pods).or_default() += 1;
    }

    fn allows(&self, site: &Site, pod: &Footprint) -> bool {
        let Some(domain) = site.labels.get(&self.rule.topology_key) else {
            return false;
        };
        let least = self
            .levels
            .keys()
            .next()
            .filter(|_| self.domains.len() >= self.rule.min_domains)
            .unwrap_or(&0);
        let own = self
            .rule
            .label_selector
            .as_ref()
            .is_some_and(|selector| selector.selects(&pod.labels));
        self.domains.get(domain.as_str()).unwrap_or(&0) + i64::from(own) - least
            <= self.rule.max_skew
    }
}

#[derive(Clone)]
pub(crate) struct Search<'a> {
    pub room: &'a Room,
    pub pod: &'a Newcomer,
    /// For each node, what is in use of each resource that the pod asks for, and of each of its ports.
    used: Vec<(Vec<i128>, Vec<i64>)>,
    balances: Vec<Balance<'a>>,
    /// Pods that meet all of its affinity terms.
    company: Census<'a>,
    /// Pods that it keeps away from, and pods that keep away from it.
    shunned: Census<'a>,
    shunning: Census<'a>,
}

impl<'a> Search<'a> {
    /// Among those of the room's pods that `stays` keeps.
    pub(crate) fn new(
        room: &'a Room,
        pod: &'a Newcomer,
        stays: impl Fn(&Resident) -> bool,
    ) -> Self {
        let rules = pod.spec.topology_spread_constraints.iter();
        let rules: Vec<&Spread> = rules
            .filter(|rule| rule.when_unsatisfiable == "DoNotSchedule")
            .collect();
        let mut search = Self {
            room,
            pod,
            used: vec![
                (
                    vec![0; pod.footprint.requests.len()],
                    vec![0; pod.footprint.ports.len()]
                );
                room.sites.len()
            ],
            balances: rules
                .iter()
                .map(|rule| Balance::new(rule, &rules, room, pod))
                .collect(),
            company: Census::default(),
            shunned: Census::default(),
            shunning: Census::default(),
        };
        for resident in room.residents.iter().filter(|resident| stays(resident)) {
            search.count(&resident.footprint, resident.site, 1);
        }
        search
    }

    /// Takes note of a pod that comes to a node, or with -1 leaves it.
    pub(super) fn count(&mut self, other: &'a Footprint, index: usize, change: i64) {
        let (room, own, affinity) = (self.room, &self.pod.footprint, &self.pod.spec.affinity);
        let (site, (amounts, ports)) = (&room.sites[index], &mut self.used[index]);
        for (name, used) in own.requests.keys().zip(amounts) {
            *used += other
                .requests
                .get(name)
                .map_or(0, |amount| amount.0 * i128::from(change));
        }
        for (port, users) in own.ports.iter().zip(ports) {
            *users += change * i64::from(other.ports.iter().any(|taken| taken.clashes(port)));
        }
        for balance in self
            .balances
            .iter_mut()
            .filter(|balance| balance.counts_site[index])
        {
            let selector = balance
                .rule
                .label_selector
                .as_ref()
                .filter(|selector| !selector.is_empty());
            let is_peer = other.namespace == own.namespace && !other.is_leaving;
            if is_peer && selector.is_some_and(|selector| selector.selects(&other.labels)) {
                balance.count(site, change);
            }
        }
        let wanted = &affinity.pod_affinity.required;
        if wanted.iter().all(|term| room.concerns(term, own, other)) {
            wanted
                .iter()
                .for_each(|term| self.company.count(&term.topology_key, site, change));
        }
        for term in own
            .repels
            .iter()
            .filter(|term| room.concerns(term, own, other))
        {
            self.shunned.count(&term.topology_key, site, change);
        }
        for term in other
            .repels
            .iter()
            .filter(|term| room.concerns(term, other, own))
        {
            self.shunning.count(&term.topology_key, site, change);
        }
    }

    /// Why the pod, with these volumes, cannot go to a node now.
    pub(crate) fn obstacle(&self, index: usize, ties: &[Tie]) -> Option<Obstacle> {
        let (site, own, (amounts, ports)) = (
            &self.room.sites[index],
            &self.pod.footprint,
            &self.used[index],
        );
        let port = || {
            own.ports
                .iter()
                .zip(ports)
                .find(|(_, users)| **users > 0)
                .map(|(port, _)| Obstacle::Port(port.host_port))
        };
        let resource = || {
            let mut asked = own
                .requests
                .iter()
                .zip(amounts)
                .filter(|_| !site.allocatable.is_empty());
            let short = asked.find(|((name, amount), used)| {
                *used + amount.0 > site.allocatable.get(*name).map_or(0, |all| all.0)
            });
            short.map(|((name, _), _)| Obstacle::Resource(name.clone()))
        };
        let spread = || {
            self.balances
                .iter()
                .find(|balance| !balance.allows(site, own))
        };
        (self
            .pod
            .spec
            .barrier(site, ties)
            .or_else(port)
            .or_else(resource))
        .or_else(|| spread().map(|balance| Obstacle::Spread(balance.rule.topology_key.clone())))
        .or_else(|| {
            self.lonely(site)
                .map(|term| Obstacle::PodAffinity(term.topology_key.clone()))
        })
        .or_else(|| {
            self.shunned
                .shared(site)
                .or_else(|| self.shunning.shared(site))
                .map(Obstacle::AntiAffinity)
        })
    }

    /// An affinity term that the node does not meet. The first of a group that only wants each other may go anywhere.
    fn lonely(&self, site: &Site) -> Option<&PodTerm> {
        let (own, wanted) = (
            &self.pod.footprint,
            &self.pod.spec.affinity.pod_affinity.required,
        );
        let is_first = || {
            self.company.is_empty() && wanted.iter().all(|term| self.room.concerns(term, own, own))
        };
        wanted.iter().find(|term| {
            !site.labels.contains_key(&term.topology_key)
                || !(self.company.has(&term.topology_key, site) || is_first())
        })
    }
}
