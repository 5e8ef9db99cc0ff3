//! Builds a snapshot piece by piece, as `kuberefit-runner` reads from a live cluster.

use std::collections::BTreeSet;

use bytes::Bytes;

use super::Snapshot;
use super::header::Header;
use super::layout::{FileRole, Syntax, node_file, node_output};
use super::need::Need;
use super::reference::Plane;
use crate::error::{Error, Result};

/// Takes what the runner reads, and records what it looked for.
#[derive(Default)]
pub struct SnapshotBuilder {
    snapshot: Snapshot,
    size: u64,
}

impl SnapshotBuilder {
    /// Starts a capture of a server with this version, which serves these groups and versions.
    pub fn capture(at: String, server_version: Option<String>, apis: BTreeSet<String>) -> Self {
        let mut builder = Self::default();
        let header = builder.header();
        header.captured_at = Some(at);
        header.server_version = server_version;
        header.apis = apis;
        builder
    }

    /// Records the name or address by which the capture reaches the API.
    pub fn note_api_host(&mut self, host: Option<String>) {
        self.header().api_host = host;
    }

    /// Records the hosts that the targets name, for a job that can work without the API.
    pub fn note_hosts(&mut self, hosts: BTreeSet<String>) {
        self.header().hosts = hosts;
    }

    fn header(&mut self) -> &mut Header {
        self.snapshot.header.get_or_insert_default()
    }

    fn add(&mut self, path: &str, role: FileRole, bytes: Bytes) -> Result<()> {
        self.size += bytes.len() as u64;
        if self.size > Snapshot::MAX_BYTES {
            return Err(Error::new("too-large", "a snapshot may have at most 4 GiB").in_file(path));
        }
        self.snapshot
            .read_file(path, role, bytes)
            .map_err(|error| error.in_file(path))
    }

    /// Adds an object or a page of a list, as the API server sent it.
    pub fn objects(&mut self, plane: Plane, resource: &str, json: Bytes) -> Result<()> {
        let path = format!("{}/{resource}.json", plane.folder());
        self.add(&path, FileRole::Objects(plane, Syntax::Json), json)
    }

    /// Records that every object of a resource has been added.
    pub fn listed(&mut self, resource: &str) {
        self.header().listed.insert(resource.to_owned());
    }

    /// Adds a node's file, or records that it has none.
    pub fn file(&mut self, node: &str, path: &str, content: Option<Bytes>) -> Result<()> {
        match content {
            Some(content) => self.add(&node_file(node, path), FileRole::NodeFile, content)?,
            None => self.header().note_absent(node, path),
        }
        Ok(())
    }

    /// Adds what a command printed on a node.
    pub fn output(&mut self, node: &str, name: &str, content: Bytes) -> Result<()> {
        self.add(&node_output(node, name), FileRole::Output, content)
    }

    /// Records a gap: `what` could not be read, and `why` is the reason.
    pub fn failed(&mut self, what: String, why: &str) {
        self.header().gaps.insert(what, why.to_owned());
    }

    /// Keeps the needs that are not yet in `tried`, and adds them to it. A capture reads in rounds
    /// until none is left, so without this it would retry an unreadable input forever.
    pub fn untried(needs: Vec<Need>, tried: &mut BTreeSet<(String, String)>) -> Vec<Need> {
        // An entry of `tried` is a source and a name. The source of a file or an output is its
        // node's name. The sources of objects are not valid node names, so they cannot collide.
        const CLUSTER_API: &str = "";
        const MANAGEMENT_API: &str = "/management";
        let mut is_first_try =
            |source: &str, name: &str| tried.insert((source.to_owned(), name.to_owned()));
        let mut untried = Vec::new();
        for mut need in needs {
            let is_untried = match &mut need {
                Need::Objects { resource } => is_first_try(CLUSTER_API, resource),
                Need::Management { resource, .. } => is_first_try(MANAGEMENT_API, resource),
                Need::Output { node, file, .. } => is_first_try(node, file),
                Need::Files { node, paths } => {
                    paths.retain(|path| is_first_try(node, path));
                    !paths.is_empty()
                }
            };
            if is_untried {
                untried.push(need);
            }
        }
        untried
    }

    /// What has been gathered so far.
    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }
}
