//! Checks, applies, resumes and rolls back a plan, for the methods of `Cluster`.
//!
//! The checks come first, and then `drive` runs the steps. The `kuberefit` crate, which makes every
//! decision, is imported here as `core`.

use futures_util::{StreamExt, stream};
use kuberefit::__runner::{self as core, Journal, Machine, Record, Run, Settings};
use kuberefit::{Plan, Snapshot, Status};

use crate::api::Lease;
use crate::connections::Connections;
use crate::drive::{Driver, replan};
use crate::error::{AttemptError, Error};
use crate::host::{self, Hosts};
use crate::journal::{self, IfEmpty, JournalLocation, JournalWriter};
use crate::options::{Caller, Options};
use crate::random::{random_id, secret_entropy};
use crate::retry::with_retries;
use crate::rights::check_rights;
use crate::runner_pod::runner_pod_uid;
use crate::session::Session;

/// One check, apply or rollback in progress.
struct Execution<'a> {
    plan: &'a Plan,
    settings: &'a Settings,
    caller: Caller,
    session: Session,
}

/// Completes the caller's settings with the probe image from the targets, and with random values.
fn complete_settings(chosen: Settings, connections: &Connections) -> Result<Settings, Error> {
    Ok(Settings {
        probe_image: core::probe_image(&connections.targets).into(),
        probe_tag: random_id(),
        entropy: secret_entropy()?,
        ..chosen
    })
}

/// Runs only the checks. It uses no journal and takes no Lease.
pub(crate) async fn check(
    connections: &Connections,
    plan: &Plan,
    options: Options,
) -> Result<(), Error> {
    let settings = complete_settings(options.settings, connections)?;
    let cluster_id = core::check_applicable(plan)?;
    let empty_journal = Journal::new(plan, String::new());
    settings.verify(plan, &empty_journal)?;
    let no_lease = None;
    let mut execution = Execution::new(
        connections,
        cluster_id,
        plan,
        &settings,
        options.caller,
        no_lease,
    );
    let outcome = execution.check().await;
    execution.session.close().await;
    outcome
}

/// Shows what a rollback would do. It changes nothing, and takes no Lease.
pub(crate) async fn preview_rollback(
    connections: &Connections,
    plan: &Plan,
    location: &JournalLocation,
    options: Options,
) -> Result<Plan, Error> {
    let settings = options.settings;
    let cluster_id = core::check_applicable(plan)?;
    let journal = journal::read(plan, location).await?;
    settings.verify(plan, &journal)?;

    let no_lease = None;
    let mut execution = Execution::new(
        connections,
        cluster_id,
        plan,
        &settings,
        options.caller,
        no_lease,
    );
    execution.check_cluster().await?;
    let fresh = execution.capture_for_rollback().await?;
    execution.preview_rollback(&journal, &fresh).await
}

/// Applies, resumes or rolls back a plan, according to the options and the journal.
pub(crate) async fn run(
    connections: &Connections,
    plan: &Plan,
    location: &JournalLocation,
    options: Options,
) -> Result<Status, Error> {
    let settings = complete_settings(options.settings, connections)?;
    let cluster_id = core::check_applicable(plan)?;
    let if_empty = if settings.rollback {
        IfEmpty::Fail
    } else {
        IfEmpty::Create
    };
    let (mut writer, journal) = JournalWriter::open(plan, location, if_empty).await?;
    settings.verify(plan, &journal)?;

    // The probe tag is a random value of this process, so it also serves as the process's ID.
    let lease = Lease::new(journal.id(), &settings.probe_tag).announcing(&plan.summary().title);
    let mut execution = Execution::new(
        connections,
        cluster_id,
        plan,
        &settings,
        options.caller,
        Some(lease),
    );
    let outcome = execution.run(&mut writer, journal).await;
    if let Err(error) = &outcome
        && error.code() != "stopped"
    {
        let failure = Record::Failed {
            code: error.code().into(),
            message: error.to_string(),
        };
        // Writing the journal may be what failed, so a second failure is ignored.
        _ = writer.append(&failure).await;
    }
    writer.report_wait(None).await;
    execution.session.close().await;
    outcome
}

impl<'a> Execution<'a> {
    fn new(
        connections: &'a Connections,
        cluster_id: &str,
        plan: &'a Plan,
        settings: &'a Settings,
        caller: Caller,
        lease: Option<Lease>,
    ) -> Self {
        let probe_tag = core::has_probes(plan, settings).then(|| settings.probe_tag.clone());
        let cluster_id = (!core::is_without_api(plan)).then(|| cluster_id.to_owned());
        let session = Session::new(connections.clone(), cluster_id, lease, probe_tag);
        Self {
            plan,
            settings,
            caller,
            session,
        }
    }

    async fn run(
        &mut self,
        writer: &mut JournalWriter,
        mut journal: Journal,
    ) -> Result<Status, Error> {
        let mut api_down = false;
        if journal.has_begun() || self.settings.rollback {
            // A resume or a rollback must start even if the API server is down, because its steps
            // on the hosts may be what brings the server back.
            self.caller.begin_check("the cluster and its hosts")?;
            api_down = is_api_down(self.session.acquire_with_retries().await)?;
            self.verify_recorded_hosts(&journal).await?;
            if self.settings.rollback
                && !api_down
                && core::must_check_rollback(&journal, self.settings)
            {
                self.check_rollback(&journal).await?;
            }
        } else {
            self.check().await?;
            let record = self.checked_record();
            writer.append(&record).await?;
            journal.note(&record);
        }
        let mut run = core::start_run(self.plan, journal, self.settings, api_down)?;
        self.driver(Some(writer)).drive(&mut run).await?;
        let mut status = run.journal().status(self.plan)?;
        status.is_running = Some(false);
        Ok(status)
    }

    /// Previews the rollback on a fresh capture, and fails if it has a blocker or an open risk.
    async fn check_rollback(&mut self, journal: &Journal) -> Result<(), Error> {
        let fresh = match self.capture_for_rollback().await {
            Ok(fresh) => fresh,
            // Skip the check if the API server has gone down, because the rollback may repair it.
            Err(error) if error.code() == "unreachable" => return Ok(()),
            Err(error) if error.code() == "stopped" => return Err(error),
            Err(error) => return Err(rollback_not_checked(&error)),
        };
        let preview = self
            .preview_rollback(journal, &fresh)
            .await
            .map_err(|error| rollback_not_checked(&error))?;
        core::refuse_unsafe_rollback(&preview)?;
        self.refuse_to_cut_off_runner_pod(&preview, &fresh).await
    }

    async fn preview_rollback(
        &mut self,
        journal: &Journal,
        fresh: &Snapshot,
    ) -> Result<Plan, Error> {
        let (journal, fresh) = (journal.clone(), fresh.clone());
        replan(self.plan, self.settings, move |plan, settings| {
            core::preview_rollback(plan, &journal, &fresh, settings)
        })
        .await
    }

    async fn capture_for_rollback(&mut self) -> Result<Snapshot, Error> {
        self.caller
            .begin_check("that the rollback still fits the cluster")?;
        self.session.connections.capture_again(self.plan).await
    }

    /// Fails if this program runs in a pod of the cluster, and a step would end that pod or its
    /// access to the API server.
    async fn refuse_to_cut_off_runner_pod(
        &mut self,
        plan: &Plan,
        fresh: &Snapshot,
    ) -> Result<(), Error> {
        if let Some(uid) = runner_pod_uid().await {
            core::refuse_to_cut_off_runner_pod(plan, fresh, self.settings, &uid)?;
        }
        Ok(())
    }

    /// Before a resume or a rollback, verifies that the hosts are those that the journal recorded.
    async fn verify_recorded_hosts(&mut self, journal: &Journal) -> Result<(), Error> {
        self.session.hosts.machines = journal.hosts().clone();
        let mut nodes = self.nodes_to_change();
        nodes.retain(|node| journal.hosts().contains_key(node));
        for outcome in verify_hosts(&self.session.hosts, nodes).await {
            // A host that is unreachable, or that refuses a command, holds up only its own steps.
            if let Err(AttemptError::Final(error)) = outcome
                && error.code() != "node-failed"
            {
                return Err(error);
            }
        }
        Ok(())
    }

    /// Returns the record that the checks passed. It identifies every host that the plan changes,
    /// even if this run skips that host's steps, because a later run may have other options.
    fn checked_record(&self) -> Record {
        let nodes = core::hosts(self.plan, &Settings::default());
        let mut hosts = self.session.hosts.machines.clone();
        hosts.retain(|node, _| nodes.contains(node.as_str()));
        Record::Checked { hosts }
    }

    /// Returns the nodes whose hosts this run may change.
    fn nodes_to_change(&self) -> Vec<String> {
        let nodes = core::hosts(self.plan, self.settings);
        nodes.into_iter().map(str::to_owned).collect()
    }

    /// Checks that the API server responds, and that this is the plan's cluster. It also takes the
    /// Lease, if the session uses one.
    async fn check_cluster(&mut self) -> Result<(), Error> {
        self.caller.begin_check("the cluster")?;
        let acquired = self.session.acquire_with_retries().await;
        acquired.map_err(AttemptError::into_error)
    }

    /// Runs the checks that come before a plan's first step.
    async fn check(&mut self) -> Result<(), Error> {
        self.check_cluster().await?;

        if !core::is_without_api(self.plan) {
            self.caller.begin_check("RBAC permissions")?;
            let mut rights = Vec::from_iter(core::rights(self.plan, self.settings));
            rights.extend(core::lease_rights());
            check_rights(&self.session.connections, rights).await?;
        }

        self.caller
            .begin_check("that the plan is still up to date")?;
        let fresh = self.session.connections.capture_again(self.plan).await?;
        self.session.hosts.machines = Machine::all(&fresh, Some(self.plan.intent()))?;
        let nodes = self.nodes_to_change();
        for outcome in verify_hosts(&self.session.hosts, nodes).await {
            outcome.map_err(AttemptError::into_error)?;
        }
        self.refuse_to_cut_off_runner_pod(self.plan, &fresh).await?;
        replan(self.plan, self.settings, move |plan, settings| {
            core::compare(plan, &fresh, settings)
        })
        .await?;

        if let Some(step) = core::probe_check(self.plan, self.settings) {
            self.caller
                .begin_check("that probe pods work on each node")?;
            let mut probe_run = Run::of_check(self.plan, &step, self.settings);
            let no_journal = None;
            self.driver(no_journal).drive(&mut probe_run).await?;
        }
        Ok(())
    }

    fn driver<'d>(&'d mut self, writer: Option<&'d mut JournalWriter>) -> Driver<'d> {
        Driver {
            plan: self.plan,
            settings: self.settings,
            session: &self.session,
            caller: &mut self.caller,
            writer,
        }
    }
}

fn rollback_not_checked(cause: &Error) -> Error {
    let message = format!(
        "the rollback could not be checked: {cause}; to roll back without the check, skip the step \
         check-rollback"
    );
    Error::new(cause.code(), message)
}

/// Returns `true` if acquiring the session failed with a transient error, which is taken to mean
/// that the API server is down. A final error, such as `wrong-cluster`, is passed on.
fn is_api_down(outcome: Result<(), AttemptError>) -> Result<bool, Error> {
    match outcome {
        Ok(()) => Ok(false),
        Err(AttemptError::Transient(_)) => Ok(true),
        Err(AttemptError::Final(error)) => Err(error),
    }
}

/// Connects to each node's host and verifies its identity. Returns one outcome for each node.
async fn verify_hosts(hosts: &Hosts, nodes: Vec<String>) -> Vec<Result<(), AttemptError>> {
    stream::iter(nodes)
        .map(|node| async move {
            with_retries(|| hosts.shell(&node)).await?;
            Ok::<(), AttemptError>(())
        })
        .buffered(host::MAX_CONCURRENT_HOSTS)
        .collect()
        .await
}
