//! Plays a rollout through, as each controller would, taking every pod that is placed to become ready.

use std::collections::HashMap;

use serde_json::Value;

use super::room::{Resident, Room, Site};
use super::spec::Tie;
use super::{Obstacle, Search, Workload};
use crate::error::Result;
use crate::snapshot::Snapshot;
use crate::snapshot::views::{DEPLOYMENT, STATEFUL_SET};
use crate::taint::NO_EXECUTE;

/// For each node that a pod could otherwise have, what keeps it away.
type Obstacles = Vec<(usize, Obstacle)>;

#[derive(Default)]
pub(crate) struct Forecast {
    pub wanted: usize,
    /// How many of those find a place once every old pod is gone, and why the next finds none.
    pub fitting: usize,
    pub shortage: Obstacles,
    /// If the rollout stops short, why the next pod finds no place.
    pub stuck: Option<Obstacles>,
    /// The nodes that lose a DaemonSet's pod for good.
    pub removed: Obstacles,
    /// Whether pods are ready now, and at some point none is.
    pub has_outage: bool,
}

/// A number, or a percentage of `total`.
fn share(given: &Value, default: &str, total: usize, rounds_up: bool) -> usize {
    let text = if given.is_null() {
        default.to_owned()
    } else {
        given.as_str().map_or_else(|| given.to_string(), Into::into)
    };
    let number = text.trim_end_matches('%').parse::<u32>().unwrap_or(0) as usize;
    match text.ends_with('%') {
        true if rounds_up => (number * total).div_ceil(100),
        true => number * total / 100,
        false => number,
    }
}

#[derive(Clone)]
struct Stage<'a> {
    search: Search<'a>,
    /// The nodes that no taint, selector or cordon closes.
    open: Vec<usize>,
    /// The workload's pods on each node that has any, old and new.
    present: HashMap<usize, usize>,
    exclusive_claim: Option<String>,
    /// Where the next search starts, which spreads new pods as a scheduler would.
    turn: usize,
    ready: usize,
    least_ready: usize,
}

impl<'a> Stage<'a> {
    fn obstacle(&self, site: usize, ties: &[Tie]) -> Option<Obstacle> {
        let is_elsewhere = self.present.len() > usize::from(self.present.contains_key(&site));
        let attached = || {
            self.exclusive_claim
                .clone()
                .filter(|_| is_elsewhere)
                .map(Obstacle::Volume)
        };
        self.search.obstacle(site, ties).or_else(attached)
    }

    fn obstacles(&self, ties: &[Tie]) -> Obstacles {
        self.open
            .iter()
            .filter_map(|&site| Some((site, self.obstacle(site, ties)?)))
            .collect()
    }

    fn place(&mut self, ties: &[Tie]) -> bool {
        let mut turns = (self.turn..self.turn + self.open.len()).map(|turn| turn % self.open.len());
        let Some(turn) = turns.find(|&turn| self.obstacle(self.open[turn], ties).is_none()) else {
            return false;
        };
        self.turn = turn + 1;
        self.settle(self.open[turn]);
        true
    }

    fn settle(&mut self, site: usize) {
        self.search.count(&self.search.pod.footprint, site, 1);
        *self.present.entry(site).or_default() += 1;
        self.ready += 1;
    }

    fn add(&mut self, old: &'a Resident) {
        self.search.count(&old.footprint, old.site, 1);
        *self.present.entry(old.site).or_default() += 1;
        self.ready += usize::from(old.is_ready);
        self.least_ready = self.ready;
    }

    fn remove(&mut self, old: &'a Resident) {
        self.search.count(&old.footprint, old.site, -1);
        if let Some(pods @ 2..) = self.present.remove(&old.site) {
            self.present.insert(old.site, pods - 1);
        }
        self.ready -= usize::from(old.is_ready);
        self.least_ready = self.least_ready.min(self.ready);
    }
}

impl Workload {
    /// What happens when the pods that it has in the room are replaced with those of its template.
    pub(crate) fn forecast(&self, room: &Room, snapshot: &Snapshot) -> Result<Forecast> {
        let ties = self.ties(snapshot)?;
        let mut stage = Stage {
            search: Search::new(room, &self.pod, |resident| !self.owns(resident)),
            open: (0..room.sites.len())
                .filter(|&site| self.pod.spec.barrier(&room.sites[site], &[]).is_none())
                .collect(),
            present: HashMap::new(),
            exclusive_claim: self.exclusive_claim(snapshot)?,
            turn: 0,
            ready: 0,
            least_ready: 0,
        };
        let mut forecast = self.capacity(stage.clone(), &ties);
        let old = room
            .residents
            .iter()
            .filter(|resident| self.owns(resident) && !resident.footprint.is_leaving);
        let mut old: Vec<&Resident> = old.collect();
        old.iter().for_each(|resident| stage.add(resident));
        let was_up = stage.ready > 0;
        for pod in old.extract_if(.., |pod| {
            self.replicas.is_none() && self.expulsion(&room.sites[pod.site]).is_some()
        }) {
            stage.remove(pod);
            forecast.removed.extend(
                self.expulsion(&room.sites[pod.site])
                    .map(|why| (pod.site, why)),
            );
        }
        forecast.stuck = match () {
            () if self.hold().is_some() => None,
            () if self.id.is(DEPLOYMENT) => self.roll_deployment(&mut stage, old, &ties[0]),
            () if self.id.is(STATEFUL_SET) => self.roll_stateful_set(&mut stage, &old, &ties),
            () => self.roll_daemon_set(&mut stage, &old, &ties[0]),
        };
        forecast.has_outage = was_up && stage.least_ready == 0 && forecast.wanted > 0;
        Ok(forecast)
    }

    /// Why a DaemonSet's controller deletes its pod from a node at once, whatever its strategy.
    fn expulsion(&self, site: &Site) -> Option<Obstacle> {
        let evicting = || {
            self.pod
                .spec
                .untolerated(site)
                .find(|taint| taint.effect == NO_EXECUTE)
        };
        self.pod
            .spec
            .mismatch(site)
            .or_else(|| evicting().cloned().map(Obstacle::Taint))
    }

    fn capacity(&self, mut stage: Stage<'_>, ties: &[Vec<Tie>]) -> Forecast {
        let Some(wanted) = self.replicas else {
            let (wanted, shortage) = (stage.open.len(), stage.obstacles(&ties[0]));
            return Forecast {
                wanted,
                fitting: wanted - shortage.len(),
                shortage,
                ..Forecast::default()
            };
        };
        let mut forecast = Forecast {
            wanted,
            ..Forecast::default()
        };
        // Pods that their volumes tie down have first choice.
        let mut pods: Vec<&Vec<Tie>> = ties.iter().cycle().take(wanted).collect();
        pods.sort_by_key(|own| own.is_empty());
        for own in pods {
            if stage.place(own) {
                forecast.fitting += 1;
            } else if forecast.shortage.is_empty() {
                forecast.shortage = stage.obstacles(own);
            } else if ties.len() == 1 || own.is_empty() {
                break;
            }
        }
        forecast
    }

    /// How many pods may be extra, and how many missing. One of the two is always allowed.
    fn pace(&self, total: usize) -> (usize, usize) {
        let (pace, is_deployment) = (&self.strategy.rolling_update, self.id.is(DEPLOYMENT));
        let surge = share(
            &pace.max_surge,
            if is_deployment { "25%" } else { "0" },
            total,
            true,
        );
        match share(
            &pace.max_unavailable,
            if is_deployment { "25%" } else { "1" },
            total,
            !is_deployment,
        ) {
            _ if self.strategy.r#type == "Recreate" => (0, total),
            0 if surge == 0 => (0, 1),
            missing => (surge, missing),
        }
    }

    fn roll_deployment<'a>(
        &self,
        stage: &mut Stage<'a>,
        mut old: Vec<&'a Resident>,
        ties: &[Tie],
    ) -> Option<Obstacles> {
        let wanted = self.replicas.unwrap_or(0);
        let (surge, missing) = self.pace(wanted);
        // Pods that are not ready go first. Which of the others does is not known, so take the worst: those in the way stay.
        old.sort_by_key(|pod| (!pod.is_ready, stage.open.binary_search(&pod.site).is_err()));
        let mut placed = 0;
        loop {
            let before = (old.len(), placed);
            // The controller deletes all that it may without waiting for a new pod.
            while let Some(pod) =
                old.pop_if(|pod| !pod.is_ready || stage.ready > wanted.saturating_sub(missing))
            {
                stage.remove(pod);
            }
            while placed < wanted && old.len() + placed < wanted + surge && stage.place(ties) {
                placed += 1;
            }
            if before == (old.len(), placed) {
                return (placed < wanted).then(|| stage.obstacles(ties));
            }
        }
    }

    fn roll_stateful_set<'a>(
        &self,
        stage: &mut Stage<'a>,
        old: &[&'a Resident],
        ties: &[Vec<Tie>],
    ) -> Option<Obstacles> {
        let old: HashMap<&str, &Resident> =
            old.iter().map(|pod| (pod.name.as_str(), *pod)).collect();
        let wanted = self.replicas.unwrap_or(0);
        let from_last: Vec<usize> = (self.partition()..wanted).rev().collect();
        for batch in from_last.chunks(self.pace(wanted).1.max(1)) {
            batch
                .iter()
                .filter_map(|&index| old.get(&*self.pod_name(index)))
                .for_each(|pod| stage.remove(pod));
            if let Some(own) = batch
                .iter()
                .map(|index| &ties[index % ties.len()])
                .find(|own| !stage.place(own))
            {
                return Some(stage.obstacles(own));
            }
        }
        None
    }

    fn roll_daemon_set<'a>(
        &self,
        stage: &mut Stage<'a>,
        old: &[&'a Resident],
        ties: &[Tie],
    ) -> Option<Obstacles> {
        let old: HashMap<usize, &Resident> = old.iter().map(|pod| (pod.site, *pod)).collect();
        let (open, mut stuck) = (stage.open.clone(), Obstacles::new());
        let (surge, missing) = self.pace(open.len());
        let (occupied, free): (Vec<usize>, Vec<usize>) =
            open.into_iter().partition(|site| old.contains_key(site));
        for batch in [&free[..]]
            .into_iter()
            .chain(occupied.chunks(surge.max(missing)))
        {
            let leaving = || batch.iter().filter_map(|site| old.get(site));
            leaving()
                .filter(|_| surge == 0)
                .for_each(|pod| stage.remove(pod));
            for &site in batch {
                match stage.obstacle(site, ties) {
                    Some(obstacle) => stuck.push((site, obstacle)),
                    None => stage.settle(site),
                }
            }
            if !stuck.is_empty() {
                return Some(stuck);
            }
            leaving()
                .filter(|_| surge > 0)
                .for_each(|pod| stage.remove(pod));
        }
        None
    }
}
