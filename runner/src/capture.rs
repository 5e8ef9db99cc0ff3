//! Reads what an intent needs, round by round, until `core` asks for nothing new.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use kuberefit::__runner::{Filter, Location, Machine, Plane, Read, SnapshotBuilder};
use kuberefit::{Intent, Need, Snapshot};

use crate::api::{Api, Discovery};
use crate::cluster::Cluster;
use crate::error::{Error, Fault, patiently};
use crate::host::{self, Found, Hosts};

const LISTS_AT_ONCE: usize = 4;

pub(crate) async fn capture(cluster: &Cluster, intent: &Intent) -> Result<Snapshot, Error> {
    let discovery = patiently!(Discovery::run(&cluster.api).await).map_err(Fault::into_error)?;
    let now = format!("{:.0}", jiff::Timestamp::now());
    let mut seen = SnapshotBuilder::capture(now, discovery.version.clone(), discovery.apis());
    let (mut hosts, mut tried) = (Hosts::new(cluster), BTreeSet::new());
    loop {
        let (mut resources, mut reads) = (Vec::new(), BTreeMap::<String, Vec<Read>>::new());
        let needs =
            SnapshotBuilder::untried(kuberefit::needs(seen.snapshot(), intent)?, &mut tried);
        if needs.is_empty() {
            return Ok(seen.snapshot().clone());
        }
        for need in needs {
            match need {
                Need::Objects { resource, .. } => resources.push(resource),
                Need::Management {
                    resource,
                    api_version,
                    namespace,
                    ..
                } => {
                    let plural = resource.split('.').next().unwrap_or_default().to_owned();
                    let at = Location {
                        plane: Plane::Management,
                        api_version,
                        resource: plural,
                        namespace,
                        name: String::new(),
                    };
                    match patiently!(
                        async { cluster.api_of(&at)?.list(&at, &Filter::default()).await }.await
                    ) {
                        Ok(pages) => pages
                            .into_iter()
                            .try_for_each(|page| seen.objects(at.plane, &resource, page))?,
                        Err(fault) => seen.failed(resource, &fault.into_error().to_string()),
                    }
                }
                Need::Files { node, paths, .. } => reads
                    .entry(node)
                    .or_default()
                    .extend(paths.into_iter().map(Read::File)),
                Need::Output {
                    node,
                    file,
                    command,
                    ..
                } => reads.entry(node).or_default().push(Read::Output {
                    name: file,
                    command,
                }),
                other => seen.failed(other.command(), "this version cannot collect it"),
            }
        }
        if !reads.is_empty() {
            hosts.machines = Machine::all(seen.snapshot())?;
        }
        let lists =
            stream::iter(resources).map(|resource| list(&cluster.api, &discovery, resource));
        let visits = stream::iter(reads).map(|(node, reads)| visit(&hosts, node, reads));
        let (lists, visits): (Vec<_>, Vec<_>) = tokio::join!(
            lists.buffer_unordered(LISTS_AT_ONCE).collect(),
            visits.buffer_unordered(host::AT_ONCE).collect()
        );

        for (resource, pages) in lists {
            match pages {
                Ok(pages) => {
                    pages
                        .into_iter()
                        .try_for_each(|page| seen.objects(Plane::Cluster, &resource, page))?;
                    seen.listed(&resource);
                }
                Err(fault) => seen.failed(resource, &fault.into_error().to_string()),
            }
        }
        for (node, outcome) in visits {
            match outcome.map_err(Fault::into_error) {
                Ok(found) => found
                    .into_iter()
                    .try_for_each(|(read, found)| match found {
                        Ok(found) => host::keep(&mut seen, &node, &read, found),
                        Err(complaint) => {
                            seen.failed(format!("{} of {node}", host::name(&read)), &complaint);
                            Ok(())
                        }
                    })?,
                // The targets are wrong, and may be so for other nodes in ways that do not show.
                Err(error) if error.code() == "wrong-host" => return Err(error),
                Err(error) => seen.failed(format!("node {node}"), &error.to_string()),
            }
        }
    }
}

async fn list(
    api: &Api,
    discovery: &Discovery,
    resource: String,
) -> (String, Result<Vec<Bytes>, Fault>) {
    let pages = match patiently!(discovery.locate(api, &resource).await) {
        Ok(Some(at)) => patiently!(api.list(&at, &Filter::default()).await),
        other => other.map(|_| Vec::new()),
    };
    (resource, pages)
}

async fn visit(
    hosts: &Hosts<'_>,
    node: String,
    reads: Vec<Read>,
) -> (String, Result<Vec<(Read, Found)>, Fault>) {
    let found = patiently!(async { hosts.shell_to_read(&node).await?.read(&reads).await }.await);
    (
        node,
        found.map(|found| reads.into_iter().zip(found).collect()),
    )
}
