//! One run's access to a cluster.
//!
//! A session uses the API server only after it has verified that this is the plan's cluster, and
//! only while it holds the Lease. Doing those two things is called acquiring the session. A check
//! and the preview of a rollback take no Lease. The session also cleans up after the run.

use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::BoxStream;
use kube::core::params::Preconditions;
use kuberefit::__runner::{
    ApiPath, Filter, Operation, Query, SnapshotBuilder, all_probes, probe_removals, token_secret,
};
use kuberefit::Snapshot;
use kuberefit::join::Token;
use serde_json::Value;
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};
use tokio::time::error::Elapsed;
use tokio::time::{Instant, sleep, timeout};

use crate::api::Lease;
use crate::connections::Connections;
use crate::error::{AttemptError, Error};
use crate::host::{self, Hosts};
use crate::retry::with_retries;

/// How long work on hosts continues between attempts to reach an API server that is down.
const API_DOWN_RETRY_INTERVAL: Duration = Duration::from_secs(20);
/// How long work on hosts waits for the API server before it treats the server as down.
const API_DOWN_TIMEOUT: Duration = Duration::from_secs(5);
/// The time limit for each cleanup task, at the start or the end of a run.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(30);
const PROBE_DELETION_POLL_INTERVAL: Duration = Duration::from_millis(200);
/// These two limits keep a large batch within the usual limit of 1,024 open files.
const MAX_CONCURRENT_REQUESTS: usize = 32;
const MAX_WATCHING_STEPS: usize = 32;

pub(crate) struct Session {
    pub connections: Connections,
    pub hosts: Hosts,
    /// The UID that the namespace `kube-system` must have. It is `None` for a plan that was made
    /// from the hosts alone. Such a run never contacts the API, and so takes no Lease.
    cluster_id: Option<String>,
    claim: Mutex<Claim>,
    /// The label value of this run's probe pods. `None` if the run creates none.
    probe_tag: Option<String>,
    /// The Secrets of the bootstrap tokens that this run may have created.
    token_secrets: Mutex<Vec<ApiPath>>,
    /// When [`acquire_if_api_is_up`](Self::acquire_if_api_is_up) last found the server down.
    api_seen_down_at: Mutex<Option<Instant>>,
    requests: Semaphore,
    watching_steps: Arc<Semaphore>,
}

/// The run's hold on the cluster.
struct Claim {
    /// `None` if the run only checks the plan, or previews its rollback.
    lease: Option<Lease>,
    /// Whether [`Session::acquire`] has ever succeeded.
    was_acquired: bool,
}

impl Session {
    pub(crate) fn new(
        connections: Connections,
        cluster_id: Option<String>,
        lease: Option<Lease>,
        probe_tag: Option<String>,
    ) -> Self {
        let connections = connections.sharing_ssh_connections();
        Self {
            hosts: connections.hosts(),
            connections,
            cluster_id,
            claim: Mutex::new(Claim {
                lease,
                was_acquired: false,
            }),
            probe_tag,
            token_secrets: Mutex::default(),
            api_seen_down_at: Mutex::default(),
            requests: Semaphore::new(MAX_CONCURRENT_REQUESTS),
            watching_steps: Arc::new(Semaphore::new(MAX_WATCHING_STEPS)),
        }
    }

    /// Verifies the cluster's identity on the first call, and takes or renews the Lease.
    ///
    /// This comes before any other use of the API server. If a run is resumed while the server is
    /// down, it may first succeed after some steps have already run on hosts.
    async fn acquire(&self) -> Result<(), AttemptError> {
        let Some(cluster_id) = &self.cluster_id else {
            return Ok(());
        };
        let mut claim = self.claim.lock().await;
        if !claim.was_acquired {
            self.verify_cluster(cluster_id).await?;
        }
        if let Some(lease) = &mut claim.lease {
            lease.take_or_renew(&self.connections.api).await?;
            // Delete the probe pods that a killed run may have left. This run now holds the Lease,
            // so no other apply or rollback is using them.
            if !claim.was_acquired && self.probe_tag.is_some() {
                let any_tag = None;
                self.delete_probe_pods(any_tag).await;
            }
        }
        claim.was_acquired = true;
        Ok(())
    }

    /// Calls [`acquire`](Self::acquire) with brief retries, for use outside a step.
    pub(crate) async fn acquire_with_retries(&self) -> Result<(), AttemptError> {
        with_retries(|| self.acquire()).await
    }

    /// Like [`acquire`](Self::acquire), but succeeds if the API server is down. Work on a host
    /// must continue then, because it may be what brings the server back.
    async fn acquire_if_api_is_up(&self) -> Result<(), AttemptError> {
        if let Some(seen_down_at) = *self.api_seen_down_at.lock().await
            && seen_down_at.elapsed() < API_DOWN_RETRY_INTERVAL
        {
            return Ok(());
        }
        match timeout(API_DOWN_TIMEOUT, self.acquire()).await {
            Ok(Err(AttemptError::Transient(_))) | Err(Elapsed { .. }) => {
                *self.api_seen_down_at.lock().await = Some(Instant::now());
                Ok(())
            }
            Ok(outcome) => outcome,
        }
    }

    async fn verify_cluster(&self, expected: &str) -> Result<(), AttemptError> {
        let api = &self.connections.api;
        api.check_access_and_readiness().await?;
        let kube_system = ApiPath {
            api_version: "v1".into(),
            resource: "namespaces".into(),
            name: "kube-system".into(),
            ..ApiPath::default()
        };
        let json = api.get(&kube_system).await?.unwrap_or_default();
        let namespace: Value = serde_json::from_slice(&json).unwrap_or_default();
        let found = namespace["metadata"]["uid"].as_str().unwrap_or("none");
        if found == expected {
            return Ok(());
        }
        let message = format!(
            "this is not the plan's cluster: kube-system has the UID {found}, not {expected}; \
             check the kubeconfig and its context"
        );
        Err(Error::new("wrong-cluster", message).into())
    }

    /// Reads the objects and host data that a step asks for, and returns a snapshot of only those.
    pub(crate) async fn observe(&self, queries: &[Query]) -> Result<Snapshot, AttemptError> {
        let _permit = self.requests.acquire().await;
        let only_reads_hosts = queries
            .iter()
            .all(|query| matches!(query, Query::Host { .. }));
        if only_reads_hosts {
            self.acquire_if_api_is_up().await?;
        } else {
            self.acquire().await?;
        }
        self.read(queries).await
    }

    async fn read(&self, queries: &[Query]) -> Result<Snapshot, AttemptError> {
        let mut builder = SnapshotBuilder::default();
        for query in queries {
            match query {
                Query::Get(at) => {
                    if let Some(object) = self.connections.api_for(at)?.get(at).await? {
                        builder.objects(at.plane, &at.resource, object)?;
                    }
                }
                Query::List(at, filter) => {
                    for page in self.connections.api_for(at)?.list(at, filter).await? {
                        builder.objects(at.plane, &at.resource, page)?;
                    }
                }
                Query::DryRun(at, manifest) => {
                    let api = self.connections.api_for(at)?;
                    let object = api.preview_create(at, manifest).await?;
                    builder.objects(at.plane, &at.resource, object)?;
                }
                Query::DryRunIfAllowed(at, manifest) => {
                    let api = self.connections.api_for(at)?;
                    if let Some(object) = api.preview_create_if_allowed(at, manifest).await? {
                        builder.objects(at.plane, &at.resource, object)?;
                    }
                }
                Query::Host { node, read } => {
                    let shell = self.hosts.shell(node).await?;
                    host::read_into(&mut builder, &shell, std::slice::from_ref(read)).await?;
                }
            }
        }
        Ok(builder.snapshot().clone())
    }

    /// Lets one more step open watches, unless too many have.
    pub(crate) fn permit_to_watch(&self) -> Option<OwnedSemaphorePermit> {
        Arc::clone(&self.watching_steps).try_acquire_owned().ok()
    }

    /// Returns a stream that has an item whenever the query's result may have changed. It is `None`
    /// if the query cannot be watched, as when the user lacks that permission.
    pub(crate) async fn watch(&self, query: &Query) -> Option<BoxStream<'static, ()>> {
        let (at, filter) = match query {
            Query::Get(at) => {
                let by_name = Filter {
                    field_selector: format!("metadata.name={}", at.name),
                    ..Filter::default()
                };
                (at, by_name)
            }
            Query::List(at, filter) => (at, filter.clone()),
            Query::DryRun(..) | Query::DryRunIfAllowed(..) | Query::Host { .. } => return None,
        };
        self.connections.api_for(at).ok()?.watch(at, &filter).await
    }

    /// Performs operations in order, and stops at the first that fails.
    pub(crate) async fn perform(&self, operations: &[Operation]) -> Result<(), AttemptError> {
        let _permit = self.requests.acquire().await;
        // Renew the Lease here too. A step can make many changes in a row, with no call to `observe`.
        self.acquire_if_api_is_up().await?;
        for operation in operations {
            if let Operation::CreateBootstrapToken { at, .. } = operation {
                self.token_secrets.lock().await.push(at.clone());
            }
            self.execute(operation).await?;
        }
        Ok(())
    }

    async fn execute(&self, operation: &Operation) -> Result<(), AttemptError> {
        let connections = &self.connections;
        match operation {
            Operation::Create { at, manifest } => {
                connections.api_for(at)?.create(at, manifest).await
            }
            Operation::DryRunCreate { at, manifest } => {
                connections
                    .api_for(at)?
                    .check_can_recreate(at, manifest)
                    .await
            }
            Operation::Patch { at, patch } => connections.api_for(at)?.patch(at, patch).await,
            Operation::Delete { at, uid } => {
                let preconditions = Preconditions {
                    uid: uid.clone(),
                    resource_version: None,
                };
                connections.api_for(at)?.delete(at, preconditions).await
            }
            Operation::Evict { at, uid } => {
                connections.api_for(at)?.evict(at, uid.as_deref()).await
            }
            Operation::CreateBootstrapToken { at, token, seconds } => {
                let lifetime = Duration::from_secs(u64::from(*seconds));
                self.create_token_secret(at, token, lifetime).await
            }
            Operation::ReplaceFile {
                node,
                path,
                before,
                after,
            } => {
                let shell = self.hosts.shell(node).await?;
                shell.replace_file(path, before, after).await
            }
            Operation::CreateFile {
                node,
                path,
                content,
            } => {
                let shell = self.hosts.shell(node).await?;
                shell.create_file(path, content).await
            }
            Operation::RemoveFile { node, path, before } => {
                let shell = self.hosts.shell(node).await?;
                shell.remove_file(path, before).await
            }
            Operation::Run {
                node,
                command,
                input,
            } => {
                let shell = self.hosts.shell(node).await?;
                shell.run(command, input).await
            }
        }
    }

    async fn create_token_secret(
        &self,
        secret: &ApiPath,
        token: &Token,
        lifetime: Duration,
    ) -> Result<(), AttemptError> {
        let api = self.connections.api_for(secret)?;
        let expiration = api.server_time().await? + lifetime;
        let manifest = token_secret(token, &format!("{expiration:.0}"));
        let collection = ApiPath {
            name: String::new(),
            ..secret.clone()
        };
        api.create(&collection, &manifest).await
    }

    /// Deletes the probe pods with this tag, and waits until they are gone. With no tag, it deletes
    /// those of every run.
    ///
    /// A probe pod that cannot be deleted exits by itself, and the next run deletes it.
    async fn delete_probe_pods(&self, tag: Option<&str>) {
        clean_up(|| async {
            loop {
                let pods = self.read(&[all_probes(tag)]).await?;
                let Some(deletions) = probe_removals(&pods)? else {
                    return Ok(());
                };
                for deletion in &deletions {
                    self.execute(deletion).await?;
                }
                sleep(PROBE_DELETION_POLL_INTERVAL).await;
            }
        })
        .await;
    }

    /// Deletes the run's bootstrap tokens, probe pods and Lease, if the API server answers.
    pub(crate) async fn close(&self) {
        let api = &self.connections.api;
        // Delete the tokens here, because a join that failed has not revoked its token.
        for secret in self.token_secrets.lock().await.iter() {
            clean_up(|| api.delete(secret, Preconditions::default())).await;
        }
        let claim = self.claim.lock().await;
        if claim.was_acquired
            && let Some(tag) = &self.probe_tag
        {
            self.delete_probe_pods(Some(tag)).await;
        }
        if let Some(lease) = &claim.lease
            && lease.was_ever_held()
        {
            clean_up(|| lease.release(api)).await;
        }
    }
}

/// Runs a cleanup task with retries and a time limit. Its failure does not fail the run.
async fn clean_up<F>(task: impl FnMut() -> F)
where
    F: Future<Output = Result<(), AttemptError>>,
{
    _ = timeout(CLEANUP_TIMEOUT, with_retries(task)).await;
}
