//! Captures a snapshot of a live cluster.
//!
//! What an intent needs depends on what has been read so far: the Nodes, for example, say which
//! hosts to read. So a capture goes in rounds, until the planner asks for nothing new.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use kuberefit::__runner::{
    ApiPath, Filter, Machine, Plane, Read, SnapshotBuilder, is_without_api, named_hosts,
    works_without_api,
};
use kuberefit::{Intent, Need, Plan, Snapshot};

use crate::api::{Api, Discovery};
use crate::connections::Connections;
use crate::error::{AttemptError, Error};
use crate::files::run_blocking;
use crate::host::{self, Hosts, ReadOutcome};
use crate::retry::with_retries;

const MAX_CONCURRENT_LISTS: usize = 4;

impl Connections {
    /// Reads what is needed to plan the intent. What cannot be read is recorded as a gap.
    pub(crate) async fn capture(&self, intent: &Intent) -> Result<Snapshot, Error> {
        self.capture_for(Some(intent)).await
    }

    /// Without an intent, this reads what is needed to inspect the cluster.
    pub(crate) async fn capture_for(&self, intent: Option<&Intent>) -> Result<Snapshot, Error> {
        let discovery = with_retries(|| Discovery::run(&self.api)).await;
        let capture = match discovery.map_err(AttemptError::into_error) {
            Ok(discovery) => Capture::new(self, Some(discovery)),
            Err(error) if intent.is_some_and(works_without_api) => {
                let mut capture = Capture::new(self, None);
                capture.add_gap("the API".into(), &error);
                capture
            }
            Err(error) => return Err(error),
        };
        capture.read_all(intent).await
    }

    /// Captures as the plan's own snapshot was captured: with the API, or from the hosts alone.
    pub(crate) async fn capture_again(&self, plan: &Plan) -> Result<Snapshot, Error> {
        if is_without_api(plan) {
            return Capture::new(self, None).read_all(Some(plan.intent())).await;
        }
        let discovery = with_retries(|| Discovery::run(&self.api)).await;
        let discovery = discovery.map_err(AttemptError::into_error)?;
        Capture::new(self, Some(discovery))
            .read_all(Some(plan.intent()))
            .await
    }
}

/// Some jobs find their needs by planning, which is too slow for the async runtime's own thread.
async fn find_needs(snapshot: Snapshot, intent: Option<Intent>) -> Result<Vec<Need>, Error> {
    let needs = run_blocking(move || match &intent {
        Some(intent) => kuberefit::needs(&snapshot, intent),
        None => kuberefit::inspection_needs(&snapshot),
    });
    Ok(needs.await?)
}

/// A capture in progress.
struct Capture<'c> {
    connections: &'c Connections,
    /// It is `None` if only the hosts are read.
    discovery: Option<Discovery>,
    hosts: Hosts,
    builder: SnapshotBuilder,
}

/// The result of listing one resource, such as `daemonsets.apps`.
struct Listing {
    resource: String,
    pages: Result<Vec<Bytes>, AttemptError>,
}

/// The result of one round's reads on one host.
struct HostReport {
    node: String,
    reads: Vec<Read>,
    /// One outcome for each read, unless the host could not be used at all.
    outcomes: Result<Vec<ReadOutcome>, AttemptError>,
}

impl<'c> Capture<'c> {
    fn new(connections: &'c Connections, discovery: Option<Discovery>) -> Self {
        let now = format!("{:.0}", jiff::Timestamp::now());
        let server_version = discovery
            .as_ref()
            .and_then(|found| found.server_version.clone());
        let api_versions = discovery
            .as_ref()
            .map(Discovery::api_versions)
            .unwrap_or_default();
        let mut builder = SnapshotBuilder::capture(now, server_version, api_versions);
        builder.note_api_host(connections.api.host.clone());
        Self {
            connections,
            discovery,
            hosts: connections.hosts(),
            builder,
        }
    }

    async fn read_all(mut self, intent: Option<&Intent>) -> Result<Snapshot, Error> {
        if intent.is_some_and(works_without_api) {
            self.builder
                .note_hosts(named_hosts(&self.connections.targets));
        }
        let mut tried = BTreeSet::new();
        loop {
            let needs = find_needs(self.builder.snapshot().clone(), intent.cloned()).await?;
            let new_needs = SnapshotBuilder::untried(needs, &mut tried);
            if new_needs.is_empty() {
                return Ok(self.builder.snapshot().clone());
            }
            self.read_round(new_needs, intent).await?;
        }
    }

    async fn read_round(&mut self, needs: Vec<Need>, intent: Option<&Intent>) -> Result<(), Error> {
        let mut resources = Vec::new();
        let mut reads_by_node: BTreeMap<String, Vec<Read>> = BTreeMap::new();
        for need in needs {
            match need {
                Need::Objects { resource, .. } => resources.push(resource),
                Need::Management {
                    resource,
                    api_version,
                    namespace,
                    ..
                } => {
                    self.read_management_plane(resource, api_version, namespace)
                        .await?;
                }
                Need::Files { node, paths, .. } => {
                    let reads = reads_by_node.entry(node).or_default();
                    reads.extend(paths.into_iter().map(Read::File));
                }
                Need::Output {
                    node,
                    file: name,
                    command,
                    ..
                } => {
                    let reads = reads_by_node.entry(node).or_default();
                    reads.push(Read::Output { name, command });
                }
                unknown => {
                    let reason = "this version of kuberefit cannot capture it";
                    self.builder.failed(unknown.command(), reason);
                }
            }
        }
        if !reads_by_node.is_empty() {
            self.hosts.machines = Machine::all(self.builder.snapshot(), intent)?;
        }

        let mut requests = Vec::new();
        if let Some(discovery) = &self.discovery {
            for resource in resources {
                requests.push(list(&self.connections.api, discovery, resource));
            }
        }
        let listings = stream::iter(requests)
            .buffer_unordered(MAX_CONCURRENT_LISTS)
            .collect::<Vec<_>>();
        let reports = stream::iter(reads_by_node)
            .map(|(node, reads)| read_host(&self.hosts, node, reads))
            .buffer_unordered(host::MAX_CONCURRENT_HOSTS)
            .collect::<Vec<_>>();
        let (listings, reports) = tokio::join!(listings, reports);

        for listing in listings {
            self.add_listing(listing)?;
        }
        for report in reports {
            self.add_host_report(report)?;
        }
        Ok(())
    }

    /// Lists a resource on the separate API server of a service that manages the cluster, such as
    /// Platform9.
    async fn read_management_plane(
        &mut self,
        resource: String,
        api_version: String,
        namespace: String,
    ) -> Result<(), Error> {
        let plural = resource.split('.').next().unwrap_or_default();
        let collection = ApiPath {
            plane: Plane::Management,
            api_version,
            resource: plural.to_owned(),
            namespace,
            name: String::new(),
        };
        let pages = with_retries(|| async {
            let api = self.connections.api_for(&collection)?;
            api.list(&collection, &Filter::default()).await
        });
        match pages.await {
            Ok(pages) => {
                for page in pages {
                    self.builder.objects(Plane::Management, &resource, page)?;
                }
            }
            Err(failure) => self.add_gap(resource, &failure.into_error()),
        }
        Ok(())
    }

    fn add_listing(&mut self, listing: Listing) -> Result<(), Error> {
        let resource = listing.resource;
        match listing.pages {
            Ok(pages) => {
                for page in pages {
                    self.builder.objects(Plane::Cluster, &resource, page)?;
                }
                self.builder.listed(&resource);
            }
            Err(failure) => self.add_gap(resource, &failure.into_error()),
        }
        Ok(())
    }

    fn add_host_report(&mut self, report: HostReport) -> Result<(), Error> {
        let node = report.node;
        let outcomes = match report.outcomes.map_err(AttemptError::into_error) {
            Ok(outcomes) => outcomes,
            // If the targets lead to a machine that is not this Node's, the whole capture fails.
            // They may also be wrong for other nodes, in ways that cannot be detected.
            Err(error) if error.code() == "wrong-host" => return Err(error),
            Err(error) => {
                self.add_gap(format!("node {node}"), &error);
                return Ok(());
            }
        };
        for (read, outcome) in report.reads.iter().zip(outcomes) {
            match outcome {
                Ok(content) => host::add_to_snapshot(&mut self.builder, &node, read, content)?,
                Err(reason) => {
                    let (Read::File(name) | Read::Output { name, .. }) = read;
                    self.builder.failed(format!("{name} of {node}"), &reason);
                }
            }
        }
        Ok(())
    }

    fn add_gap(&mut self, what: String, error: &Error) {
        self.builder.failed(what, &error.to_string());
    }
}

async fn list(api: &Api, discovery: &Discovery, resource: String) -> Listing {
    let pages = match with_retries(|| discovery.find_collection(api, &resource)).await {
        Ok(Some(collection)) => {
            let everything = Filter::default();
            with_retries(|| api.list(&collection, &everything)).await
        }
        // The server does not serve this resource, so the cluster has no such objects.
        Ok(None) => Ok(Vec::new()),
        Err(failure) => Err(failure),
    };
    Listing { resource, pages }
}

async fn read_host(hosts: &Hosts, node: String, reads: Vec<Read>) -> HostReport {
    let outcomes = with_retries(|| async {
        let shell = hosts.shell_for_capture(&node).await?;
        shell.read(&reads).await
    })
    .await;
    HostReport {
        node,
        reads,
        outcomes,
    }
}
