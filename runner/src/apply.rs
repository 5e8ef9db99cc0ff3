//! The checks before a run, and the loop that does what `core` says.

use std::path::Path;

use futures_util::{StreamExt, stream};
use kuberefit::__runner::{
    self as core, Entropy, Journal, Machine, Next, Record, Right, Run, Settings,
};
use kuberefit::{Event, Plan, Status};
use tokio::time::{Instant, sleep};

use crate::api::Lease;
use crate::cluster::Cluster;
use crate::error::{Error, Fault, patiently};
use crate::host::{self, Hosts};
use crate::journal::{JournalFile, random_id};
use crate::options::{Caller, Options};
use crate::session::Session;

struct Work<'a> {
    cluster: &'a Cluster,
    plan: &'a Plan,
    settings: &'a Settings,
    caller: Caller,
    session: Session<'a>,
}

fn complete(settings: Settings, cluster: &Cluster) -> Result<Settings, Error> {
    let mut entropy = Entropy::default();
    getrandom::fill(&mut entropy.0).map_err(|error| {
        Error::access("io", format!("the system gives no random bytes: {error}"))
    })?;
    Ok(Settings {
        probe_image: core::probe_image(&cluster.targets).into(),
        probe_tag: random_id(),
        entropy,
        ..settings
    })
}

pub(crate) async fn check(cluster: &Cluster, plan: &Plan, options: Options) -> Result<(), Error> {
    let settings = complete(options.settings, cluster)?;
    let cluster_id = core::admit(plan)?;
    settings.verify(plan, &Journal::new(plan, String::new()))?;
    let mut work = Work::new((cluster, cluster_id), plan, &settings, options.caller, None);
    let outcome = work.check().await;
    work.session.close().await;
    outcome
}

pub(crate) async fn run(
    cluster: &Cluster,
    plan: &Plan,
    path: &Path,
    options: Options,
) -> Result<Status, Error> {
    let settings = complete(options.settings, cluster)?;
    let cluster_id = core::admit(plan)?;
    let (mut file, journal) = JournalFile::open(plan, path, !settings.rollback).await?;
    settings.verify(plan, &journal)?;
    let lease = Lease::new(journal.id(), &settings.probe_tag);
    let mut work = Work::new(
        (cluster, cluster_id),
        plan,
        &settings,
        options.caller,
        Some(lease),
    );
    let outcome = work.run(&mut file, journal).await;
    if let Some(error) = outcome
        .as_ref()
        .err()
        .filter(|error| error.code() != "stopped")
    {
        // The journal may be what failed.
        _ = file
            .append(&Record::Failed {
                code: error.code().into(),
                message: error.to_string(),
            })
            .await;
    }
    work.session.close().await;
    outcome
}

impl<'a> Work<'a> {
    fn new(
        (cluster, id): (&'a Cluster, &'a str),
        plan: &'a Plan,
        settings: &'a Settings,
        caller: Caller,
        lease: Option<Lease>,
    ) -> Self {
        let probes = core::has_probes(plan, settings).then_some(&*settings.probe_tag);
        Self {
            cluster,
            plan,
            settings,
            caller,
            session: Session::new(cluster, id, lease, probes),
        }
    }

    async fn run(&mut self, file: &mut JournalFile, mut journal: Journal) -> Result<Status, Error> {
        let mut api_down = false;
        if journal.has_begun() || self.settings.rollback {
            self.begin("the cluster and its hosts")?;
            api_down = bearable(patiently!(self.session.enter().await))?;
            self.session.hosts.machines = journal.hosts().clone();
            // One that is out of reach holds up only its own steps.
            let nodes = core::hosts(self.plan, self.settings)
                .into_iter()
                .filter(|node| journal.hosts().contains_key(*node));
            reach(&self.session.hosts, nodes.map(str::to_owned).collect())
                .await
                .into_iter()
                .try_for_each(|outcome| bearable(outcome).map(drop))?;
        } else {
            self.check().await?;
            let nodes = core::hosts(self.plan, &Settings::default());
            let mut hosts = self.session.hosts.machines.clone();
            hosts.retain(|node, _| nodes.contains(node.as_str()));
            let record = Record::Checked { hosts };
            file.append(&record).await?;
            journal.note(&record);
        }
        let mut run = Run::new(self.plan, journal, self.settings, api_down)?;
        self.drive(&mut run, Some(file)).await?;
        Ok(run.journal().status(self.plan)?)
    }

    fn begin(&mut self, what: &str) -> Result<(), Error> {
        if self.caller.wants_stop() {
            return Err(Error::access(
                "stopped",
                "stopped during the checks; run again to go on",
            ));
        }
        self.caller.tell(&kuberefit::__runner::checking(what));
        Ok(())
    }

    async fn check(&mut self) -> Result<(), Error> {
        self.begin("the cluster")?;
        patiently!(self.session.enter().await).map_err(Fault::into_error)?;
        self.begin("rights")?;
        check_rights(
            self.cluster,
            core::rights(self.plan, self.settings)
                .into_iter()
                .chain(Lease::rights())
                .collect(),
        )
        .await?;

        self.begin("that the plan still fits")?;
        let fresh = self.cluster.capture(self.plan.intent()).await?;
        self.session.hosts.machines = Machine::all(&fresh)?;
        let nodes = core::hosts(self.plan, self.settings)
            .into_iter()
            .map(str::to_owned)
            .collect();
        reach(&self.session.hosts, nodes)
            .await
            .into_iter()
            .collect::<Result<(), Fault>>()
            .map_err(Fault::into_error)?;
        core::compare(self.plan, &fresh, self.settings)?;

        if let Some(step) = Run::trial_step(self.plan, self.settings) {
            self.begin("that a probe pod can start on each node")?;
            self.drive(&mut Run::trial(self.plan, &step, self.settings), None)
                .await?;
        }
        Ok(())
    }

    /// Without a file it is a check, of which the caller hears only what holds it up.
    async fn drive(
        &mut self,
        run: &mut Run<'_>,
        mut file: Option<&mut JournalFile>,
    ) -> Result<(), Error> {
        let clock = Instant::now();
        loop {
            let fault = match (
                run.next(clock.elapsed(), self.caller.wants_stop())?,
                &mut file,
            ) {
                (Next::End, _) => return Ok(()),
                (Next::Observe(queries), _) => match self.session.observe(&queries).await {
                    Ok(seen) => run.observed(&seen, clock.elapsed()).map(|()| None)?,
                    Err(fault) => Some(fault),
                },
                (Next::Perform(ops), _) => self
                    .session
                    .perform(&ops)
                    .await
                    .map(|()| run.performed(clock.elapsed()))
                    .err(),
                (Next::Record(record), Some(file)) => file.append(&record).await.map(|()| None)?,
                (Next::Recheck, _) => {
                    self.begin("that the plan still fits, before there is no way back")?;
                    let fresh = self.cluster.capture(self.plan.intent()).await?;
                    core::recheck(self.plan, &fresh, self.settings, run.journal()).map(|()| None)?
                }
                (Next::Pause(pause), _) => {
                    sleep(pause).await;
                    None
                }
                (Next::Tell(event @ Event::Waiting { .. }), _) | (Next::Tell(event), Some(_)) => {
                    self.caller.tell(&event);
                    None
                }
                (Next::Record(_) | Next::Tell(_), None) => None,
            };
            match fault {
                Some(Fault::Transient(setback)) => run.set_back(setback, clock.elapsed())?,
                Some(Fault::Final(error)) => return Err(error),
                None => {}
            }
        }
    }
}

/// Whether something is down, which a resume can live with.
fn bearable(outcome: Result<(), Fault>) -> Result<bool, Error> {
    match outcome {
        Err(Fault::Final(error)) => Err(error),
        outcome => Ok(outcome.is_err()),
    }
}

async fn reach(hosts: &Hosts<'_>, nodes: Vec<String>) -> Vec<Result<(), Fault>> {
    let visits = stream::iter(nodes)
        .map(|node| async move { patiently!(hosts.shell(&node).await).map(drop) });
    visits.buffered(host::AT_ONCE).collect().await
}

async fn check_rights(cluster: &Cluster, rights: Vec<Right>) -> Result<(), Error> {
    let reviews = stream::iter(rights).map(|right| async move {
        (
            patiently!(async { cluster.api_of(&right.at)?.allows(&right).await }.await),
            right,
        )
    });
    let mut missing = Vec::new();
    for (
        allowed,
        Right {
            verb,
            at,
            subresource,
        },
    ) in reviews.buffered(8).collect::<Vec<_>>().await
    {
        if !allowed.map_err(Fault::into_error)? {
            missing.push(if subresource.is_empty() {
                format!("{verb} {at}")
            } else {
                format!("{verb} {at}/{subresource}")
            });
        }
    }
    match missing.len() {
        0 => Ok(()),
        count => {
            let more = if count > 12 {
                format!(", and {} more", count - 12)
            } else {
                String::new()
            };
            let message = format!(
                "the plan or its rollback needs rights that this user lacks: {}{more}",
                missing[..count.min(12)].join(", ")
            );
            Err(Error::access("forbidden", message))
        }
    }
}
