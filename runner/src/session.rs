//! Observes and acts for one run, on the right cluster and under its Lease.

use std::sync::Mutex;
use std::time::Duration;

use kuberefit::__runner::{
    Location, Operation, Query, SnapshotBuilder, all_probes, probe_removals, token_secret,
};
use kuberefit::Snapshot;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use crate::api::Lease;
use crate::cluster::Cluster;
use crate::error::{Error, Fault, patiently};
use crate::host::{self, Hosts};

/// How long work on hosts goes on between tries at an API server that is down.
const KNOCK_AFTER: Duration = Duration::from_secs(20);
const KNOCK_LIMIT: Duration = Duration::from_secs(5);
/// How long tidying up may take, at either end of a run.
const TIDY_LIMIT: Duration = Duration::from_secs(30);

pub(crate) struct Session<'c> {
    cluster: &'c Cluster,
    pub hosts: Hosts<'c>,
    /// The UID that `kube-system` must have.
    cluster_id: &'c str,
    /// A check alone takes none.
    lease: Option<Lease>,
    /// The tag of this run's probe pods, if it may have any.
    probes: Option<&'c str>,
    /// The Secrets of the tokens that this run has made.
    tokens: Mutex<Vec<Location>>,
    has_entered: bool,
    knocked: Option<Instant>,
}

impl<'c> Session<'c> {
    pub(crate) fn new(
        cluster: &'c Cluster,
        cluster_id: &'c str,
        lease: Option<Lease>,
        probes: Option<&'c str>,
    ) -> Self {
        Self {
            cluster,
            hosts: Hosts::new(cluster),
            cluster_id,
            lease,
            probes,
            tokens: Mutex::default(),
            has_entered: false,
            knocked: None,
        }
    }

    /// Comes before any use of the API server, however late in the run that first answers.
    pub(crate) async fn enter(&mut self) -> Result<(), Fault> {
        if !self.has_entered {
            self.identify().await?;
        }
        if let Some(lease) = &mut self.lease {
            lease.hold(&self.cluster.api).await?;
            // No other run is going, so these are what a killed one left.
            if !self.has_entered && self.probes.is_some() {
                self.remove_probes(None).await;
            }
        }
        self.has_entered = true;
        Ok(())
    }

    async fn identify(&self) -> Result<(), Fault> {
        self.cluster.api.greet().await?;
        let at = Location {
            api_version: "v1".into(),
            resource: "namespaces".into(),
            name: "kube-system".into(),
            ..Location::default()
        };
        let namespace: Value =
            serde_json::from_slice(&self.cluster.api.get(&at).await?.unwrap_or_default())
                .unwrap_or_default();
        let found = namespace["metadata"]["uid"].as_str().unwrap_or("none");
        if found == self.cluster_id {
            return Ok(());
        }
        let message = format!(
            "this is not the plan's cluster: kube-system has the UID {found}, not {}; check the kubeconfig and its context",
            self.cluster_id
        );
        Err(Error::access("wrong-cluster", message).into())
    }

    /// Work on a host may be what brings the API server back, so it goes on while that is down.
    async fn knock(&mut self) -> Result<(), Fault> {
        if self.knocked.is_some_and(|at| at.elapsed() < KNOCK_AFTER) {
            return Ok(());
        }
        match timeout(KNOCK_LIMIT, self.enter()).await {
            Ok(Err(Fault::Transient(_))) | Err(_) => self.knocked = Some(Instant::now()),
            Ok(outcome) => outcome?,
        }
        Ok(())
    }

    pub(crate) async fn observe(&mut self, queries: &[Query]) -> Result<Snapshot, Fault> {
        match queries
            .iter()
            .all(|query| matches!(query, Query::Host { .. }))
        {
            true => self.knock().await?,
            false => self.enter().await?,
        }
        self.read(queries).await
    }

    async fn read(&self, queries: &[Query]) -> Result<Snapshot, Fault> {
        let mut seen = SnapshotBuilder::default();
        for query in queries {
            let (at, parts) = match query {
                Query::Get(at) => (
                    at,
                    self.cluster
                        .api_of(at)?
                        .get(at)
                        .await?
                        .into_iter()
                        .collect(),
                ),
                Query::List(at, filter) => (at, self.cluster.api_of(at)?.list(at, filter).await?),
                Query::DryRun(at, manifest) => (
                    at,
                    vec![self.cluster.api_of(at)?.dry_run(at, manifest).await?],
                ),
                Query::Host { node, read } => {
                    host::read_all(
                        &self.hosts.shell(node).await?,
                        node,
                        std::slice::from_ref(read),
                        &mut seen,
                    )
                    .await?;
                    continue;
                }
            };
            parts
                .into_iter()
                .try_for_each(|json| seen.objects(at.plane, &at.resource, json))?;
        }
        Ok(seen.snapshot().clone())
    }

    /// A step may have many batches, with no look in between that would renew the Lease.
    pub(crate) async fn perform(&mut self, batch: &[Operation]) -> Result<(), Fault> {
        self.knock().await?;
        self.change(batch).await
    }

    async fn change(&self, ops: &[Operation]) -> Result<(), Fault> {
        for op in ops {
            match op {
                Operation::Create { at, manifest } => {
                    self.cluster.api_of(at)?.create(at, manifest).await?
                }
                Operation::Try { at, manifest } => {
                    self.cluster.api_of(at)?.try_again(at, manifest).await?
                }
                Operation::Patch { at, patch } => self.cluster.api_of(at)?.patch(at, patch).await?,
                Operation::Delete { at, uid } => {
                    self.cluster
                        .api_of(at)?
                        .delete(at, json!({"uid": uid}))
                        .await?
                }
                Operation::Evict { at, uid } => {
                    self.cluster.api_of(at)?.evict(at, uid.as_deref()).await?
                }
                Operation::Issue { at, token, seconds } => {
                    let api = self.cluster.api_of(at)?;
                    let expiration = api.now().await? + Duration::from_secs((*seconds).into());
                    self.tokens
                        .lock()
                        .expect("nothing panics while it is held")
                        .push(at.clone());
                    let secret = token_secret(token, &format!("{expiration:.0}"));
                    api.create(
                        &Location {
                            name: String::new(),
                            ..at.clone()
                        },
                        &secret,
                    )
                    .await?;
                }
                Operation::Replace {
                    node,
                    path,
                    before,
                    after,
                } => {
                    self.hosts
                        .shell(node)
                        .await?
                        .replace(path, before, after)
                        .await?
                }
                Operation::Add {
                    node,
                    path,
                    content,
                } => self.hosts.shell(node).await?.add(path, content).await?,
                Operation::Remove { node, path, before } => {
                    self.hosts.shell(node).await?.remove(path, before).await?
                }
                Operation::Run {
                    node,
                    command,
                    input,
                } => self.hosts.shell(node).await?.run(command, input).await?,
            }
        }
        Ok(())
    }

    /// A probe that cannot be removed ends by itself, and the next run removes it.
    async fn remove_probes(&self, tag: Option<&str>) {
        let removal = async || {
            while let Some(ops) = probe_removals(&self.read(&[all_probes(tag)]).await?)? {
                self.change(&ops).await?;
                sleep(Duration::from_millis(200)).await;
            }
            Ok::<(), Fault>(())
        };
        _ = timeout(TIDY_LIMIT, async { patiently!(removal().await) }).await;
    }

    /// Leaves nothing of the run behind, if the API server answers.
    pub(crate) async fn close(&self) {
        // A join that failed has not revoked its own.
        let tokens =
            std::mem::take(&mut *self.tokens.lock().expect("nothing panics while it is held"));
        for at in &tokens {
            _ = timeout(TIDY_LIMIT, async {
                patiently!(self.cluster.api.delete(at, json!({})).await)
            })
            .await;
        }
        if self.has_entered && self.probes.is_some() {
            self.remove_probes(self.probes).await;
        }
        if let Some(lease) = self.lease.as_ref().filter(|lease| lease.was_taken()) {
            _ = timeout(TIDY_LIMIT, async {
                patiently!(lease.release(&self.cluster.api).await)
            })
            .await;
        }
    }
}
