//! A live cluster, and all that can be done with one.

use std::fmt;
use std::fs::File;
use std::path::{Path, PathBuf};

use kuberefit::__runner::{Location, Plane, api_server, management_server};
use kuberefit::{Intent, Plan, Snapshot, Status, Targets};

use crate::api::{self, Api};
use crate::error::{Error, at};
use crate::folder::{self, unblocked};
use crate::options::Options;
use crate::{apply, capture, journal};

/// A cluster's API server and nodes. Making one contacts neither.
#[derive(Clone)]
pub struct Cluster {
    pub(crate) api: Api,
    management: Option<Api>,
    pub(crate) targets: Targets,
    /// What the targets' relative paths start from.
    pub(crate) base: PathBuf,
}

impl Cluster {
    /// With no `kubeconfig` in the targets, it is found as kubectl finds it, or else in the pod that this runs in.
    ///
    /// # Errors
    ///
    /// The kubeconfig cannot be read, or lacks the context.
    pub async fn new(targets: Targets) -> Result<Self, Error> {
        Self::at(targets, PathBuf::new()).await
    }

    /// Reads a targets file. Its relative paths start from its own folder.
    ///
    /// # Errors
    ///
    /// The file or its kubeconfig cannot be read.
    pub async fn load(targets: impl AsRef<Path>) -> Result<Self, Error> {
        let path = targets.as_ref();
        let owned = path.to_owned();
        let bytes = unblocked(move || journal::contents(&File::open(owned)?, Targets::MAX_BYTES))
            .await
            .map_err(at(path))?;
        let targets = Targets::from_slice(&bytes)
            .map_err(|error| error.in_file(path.display().to_string()))?;
        Self::at(targets, path.parent().unwrap_or(path).to_owned()).await
    }

    async fn at(targets: Targets, base: PathBuf) -> Result<Self, Error> {
        let (kubeconfig, context) = api_server(&targets);
        let api = api::connect(kubeconfig.map(|typed| resolve(&base, typed)), context).await?;
        Self::beside(api, targets, base).await
    }

    async fn beside(api: Api, targets: Targets, base: PathBuf) -> Result<Self, Error> {
        let mut management = None;
        if let Some((kubeconfig, context)) = management_server(&targets) {
            management = Some(
                api::connect(kubeconfig.map(|typed| resolve(&base, typed)), context)
                    .await?
                    .partial(),
            );
        }
        Ok(Self {
            api,
            management,
            targets,
            base,
        })
    }

    pub(crate) fn api_of(&self, at: &Location) -> Result<&Api, Error> {
        let missing = || {
            Error::access(
                "no-target",
                "the targets do not say how to reach the management plane; add `management`",
            )
        };
        match at.plane {
            Plane::Cluster => Ok(&self.api),
            Plane::Management => self.management.as_ref().ok_or_else(missing),
        }
    }

    /// Uses a client that the caller has, and not the targets' `kubeconfig` and `context`.
    ///
    /// Build it with `Config::default_retry` off. Otherwise it retries a refused eviction by itself,
    /// and a run can only say that the server does not answer.
    ///
    /// # Errors
    ///
    /// The targets name a management plane whose kubeconfig cannot be read.
    #[cfg(feature = "kube-5")]
    pub async fn with_client(client: kube::Client, targets: Targets) -> Result<Self, Error> {
        Self::beside(Api::new(client), targets, PathBuf::new()).await
    }

    /// Reads what planning this intent needs, and changes nothing.
    ///
    /// What is forbidden or out of reach stays unknown, and [`Snapshot::gaps`] says why.
    ///
    /// # Errors
    ///
    /// The API server does not answer, or a host is not the machine of its Node.
    pub async fn capture(&self, intent: &Intent) -> Result<Snapshot, Error> {
        capture::capture(self, intent).await
    }

    /// Captures into a folder, and gives what the folder then holds.
    ///
    /// An earlier capture is replaced. `aws/` and `logs/` are kept.
    ///
    /// # Errors
    ///
    /// As for [`capture`](Self::capture), or the folder holds something else.
    pub async fn capture_into(
        &self,
        intent: &Intent,
        folder: impl AsRef<Path>,
    ) -> Result<Snapshot, Error> {
        let (first, second) = (folder.as_ref().to_owned(), folder.as_ref().to_owned());
        unblocked(move || folder::check_for_capture(&first)).await?;
        let snapshot = self.capture(intent).await?;
        unblocked(move || folder::write_capture(&snapshot, &second)).await?;
        folder::load(folder).await
    }

    /// Runs the checks with which [`apply`](Self::apply) starts. It changes nothing, but may start and remove probe pods.
    ///
    /// # Errors
    ///
    /// A risk is not accepted, the cluster or a host is the wrong one, a right is missing, or the plan is stale.
    pub async fn check(&self, plan: &Plan, options: Options) -> Result<(), Error> {
        apply::check(self, plan, options).await
    }

    /// Checks a plan and carries it out or, if its journal has begun, goes on from where that ends.
    ///
    /// Dropping the future is like killing the process: nothing is lost, but the Lease and any probe pods
    /// stay until the next run. [`Stop`](crate::Stop) leaves neither.
    ///
    /// # Errors
    ///
    /// A check fails, another run has the cluster, or a step meets a conflict, fails or runs out of time.
    pub async fn apply(
        &self,
        plan: &Plan,
        journal: impl AsRef<Path>,
        options: Options,
    ) -> Result<Status, Error> {
        apply::run(self, plan, journal.as_ref(), options).await
    }

    /// Undoes the steps that the journal says have acted. It resumes as `apply` does, and works while the API is down.
    ///
    /// # Errors
    ///
    /// As for [`apply`](Self::apply), or a phase with no way back has begun.
    pub async fn rollback(
        &self,
        plan: &Plan,
        journal: impl AsRef<Path>,
        mut options: Options,
    ) -> Result<Status, Error> {
        options.settings.rollback = true;
        apply::run(self, plan, journal.as_ref(), options).await
    }
}

/// A path as a targets file has it.
pub(crate) fn resolve(base: &Path, typed: &str) -> PathBuf {
    let in_home = typed.strip_prefix("~/").zip(std::env::home_dir());
    in_home.map_or_else(|| base.join(typed), |(rest, home)| home.join(rest))
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cluster")
            .field("targets", &self.targets)
            .finish_non_exhaustive()
    }
}
