//! The public handle to a live cluster.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kuberefit::{Intent, Plan, Snapshot, Status, Targets};

use crate::connections::Connections;
use crate::error::Error;
use crate::files::{read_file, run_blocking};
use crate::host::Transport;
use crate::journal::{ConfigMaps, JournalLocation};
use crate::options::Options;
use crate::{apply, folder};

/// A cluster's API server and nodes. Creating a `Cluster` contacts neither.
#[derive(Clone)]
pub struct Cluster {
    connections: Connections,
}

impl Cluster {
    /// Prepares to reach the cluster that the targets describe.
    ///
    /// If the targets name no `kubeconfig`, it is found as kubectl finds it. If there is none, the
    /// service account of the pod in which this program runs is used.
    ///
    /// # Errors
    ///
    /// Fails if the kubeconfig cannot be read, or does not have the context.
    pub async fn new(targets: Targets) -> Result<Self, Error> {
        let connections = Connections::new(targets, PathBuf::new()).await?;
        Ok(Self { connections })
    }

    /// Reads a targets file. Relative paths in the file start from the folder that contains it.
    ///
    /// # Errors
    ///
    /// Fails if the file or its kubeconfig cannot be read.
    pub async fn load(targets: impl AsRef<Path>) -> Result<Self, Error> {
        Self::load_with(targets, |targets| targets).await
    }

    /// Like [`load`](Self::load), but lets `adjust` change the targets first, for example to choose
    /// another context.
    ///
    /// # Errors
    ///
    /// Fails if the file or its kubeconfig cannot be read.
    pub async fn load_with(
        targets: impl AsRef<Path>,
        adjust: impl FnOnce(Targets) -> Targets,
    ) -> Result<Self, Error> {
        let path = targets.as_ref();
        let bytes = read_file(path, Targets::MAX_BYTES).await?;
        let targets = Targets::from_slice(&bytes)
            .map_err(|error| error.in_file(path.display().to_string()))?;
        let base_dir = path.parent().unwrap_or(path).to_owned();
        let connections = Connections::new(adjust(targets), base_dir).await?;
        Ok(Self { connections })
    }

    /// Uses an existing client, and ignores the `kubeconfig` and `context` of the targets.
    ///
    /// Build the client with `Config::default_retry` turned off. Otherwise it retries a refused
    /// eviction by itself, and a run can only report that the API server does not answer.
    ///
    /// # Errors
    ///
    /// Fails if the targets name a management plane whose kubeconfig cannot be read.
    #[cfg(feature = "kube-5")]
    pub async fn with_client(client: kube::Client, targets: Targets) -> Result<Self, Error> {
        let api = crate::api::Api::new(client);
        let connections = Connections::with_api(api, targets, PathBuf::new()).await?;
        Ok(Self { connections })
    }

    /// Reaches the hosts through this transport, and ignores the `nodes` of the targets.
    #[must_use]
    pub fn with_transport(mut self, transport: impl Transport + 'static) -> Self {
        self.connections.transport = Some(Arc::new(transport));
        self
    }

    /// The kubeconfig's context and the API server's host, such as `prod at 192.0.2.10`.
    pub fn name(&self) -> &str {
        &self.connections.api.name
    }

    /// A journal that is kept in this cluster, in the ConfigMaps `NAME-0`, `NAME-1` and so on.
    ///
    /// It suits a program in a pod that has no volume. Such a journal cannot be read or written while
    /// the API server is down, so use a file for a plan that restarts the API server.
    pub fn journal_in_cluster(&self, namespace: &str, name: &str) -> JournalLocation {
        JournalLocation::in_store(ConfigMaps::new(
            self.connections.api.clone(),
            namespace,
            name,
        ))
    }

    /// Reads what [`kuberefit::inspect`] and [`kuberefit::free_range`] need. It changes nothing.
    ///
    /// # Errors
    ///
    /// Fails as [`capture`](Self::capture) does.
    pub async fn capture_for_inspection(&self) -> Result<Snapshot, Error> {
        let no_intent = None;
        self.connections.capture_for(no_intent).await
    }

    /// Reads what is needed to plan this intent. It changes nothing.
    ///
    /// Anything that is forbidden or unreachable is left out of the snapshot, and
    /// [`Snapshot::gaps`] says why.
    ///
    /// # Errors
    ///
    /// Fails if the API server does not answer, or if the targets lead to a host that is not the
    /// Node's machine. For `RenewCertificates` and `ChangeNodeAddress`, an API that does not answer
    /// is only a gap, and the hosts are read without it.
    pub async fn capture(&self, intent: &Intent) -> Result<Snapshot, Error> {
        self.connections.capture(intent).await
    }

    /// Captures into a folder, and returns the snapshot that the folder then holds.
    ///
    /// An earlier capture in the folder is replaced, but `aws/` and `logs/` are kept.
    ///
    /// # Errors
    ///
    /// Fails as [`capture`](Self::capture) does, or if the folder holds other files.
    pub async fn capture_into(
        &self,
        intent: &Intent,
        folder: impl AsRef<Path>,
    ) -> Result<Snapshot, Error> {
        let path = folder.as_ref().to_owned();
        run_blocking(move || folder::check_can_hold_capture(&path)).await?;

        let snapshot = self.capture(intent).await?;
        let path = folder.as_ref().to_owned();
        run_blocking(move || folder::write_capture(&snapshot, &path)).await?;
        folder::load(folder).await
    }

    /// Runs the checks that [`apply`](Self::apply) runs before its first step.
    ///
    /// It may create and delete probe pods, and changes nothing else.
    ///
    /// # Errors
    ///
    /// Fails if a risk is not accepted, the cluster or a host is the wrong one, a permission is
    /// missing, or the plan is stale.
    pub async fn check(&self, plan: &Plan, options: Options) -> Result<(), Error> {
        apply::check(&self.connections, plan, options).await
    }

    /// Checks a plan and applies it. If the journal records an earlier run, this resumes that run.
    ///
    /// Dropping the future is like killing the process. No progress is lost, but the Lease and any
    /// probe pods remain until the next run. A run that ends through [`Stop`](crate::Stop) removes
    /// both.
    ///
    /// # Errors
    ///
    /// Fails if a check fails, if another run holds the cluster's Lease, or if a step meets a
    /// conflict, fails or times out.
    pub async fn apply(
        &self,
        plan: &Plan,
        journal: impl Into<JournalLocation>,
        options: Options,
    ) -> Result<Status, Error> {
        apply::run(&self.connections, plan, &journal.into(), options).await
    }

    /// Shows what [`rollback`](Self::rollback) would do to the cluster as it is now, and changes
    /// nothing.
    ///
    /// The result has findings and steps as any plan does, but it cannot be applied.
    ///
    /// # Errors
    ///
    /// Fails if the cluster cannot be read or is the wrong one, if the journal is not the plan's,
    /// or if a phase that cannot be rolled back has started.
    pub async fn preview_rollback(
        &self,
        plan: &Plan,
        journal: impl Into<JournalLocation>,
        mut options: Options,
    ) -> Result<Plan, Error> {
        options.settings.rollback = true;
        apply::preview_rollback(&self.connections, plan, &journal.into(), options).await
    }

    /// Undoes the steps that have changed something, according to the journal.
    ///
    /// It is refused if its [preview](Self::preview_rollback) has a blocker, or a risk that is not
    /// [accepted](Options::accept). While the API server is down, it runs without that check. It
    /// resumes as [`apply`](Self::apply) does.
    ///
    /// # Errors
    ///
    /// Fails as [`apply`](Self::apply) does, or if a phase that cannot be rolled back has started.
    pub async fn rollback(
        &self,
        plan: &Plan,
        journal: impl Into<JournalLocation>,
        mut options: Options,
    ) -> Result<Status, Error> {
        options.settings.rollback = true;
        apply::run(&self.connections, plan, &journal.into(), options).await
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cluster")
            .field("targets", &self.connections.targets)
            .finish_non_exhaustive()
    }
}
