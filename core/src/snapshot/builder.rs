//! Builds a snapshot from what the runner reads.

use std::collections::BTreeSet;

use bytes::Bytes;

use super::Snapshot;
use super::header::Header;
use super::layout::{OldRangeHandling, Syntax, node_file, node_output};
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

    fn header(&mut self) -> &mut Header {
        self.snapshot.header.get_or_insert_default()
    }

    fn add(&mut self, path: &str, role: OldRangeHandling, bytes: Bytes) -> Result<()> {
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
        self.add(&path, OldRangeHandling::Objects(plane, Syntax::Json), json)
    }

    /// Records that every object of a resource has been added.
    pub fn listed(&mut self, resource: &str) {
        self.header().listed.insert(resource.to_owned());
    }

    /// Adds a node's file, or records that it has none.
    pub fn file(&mut self, node: &str, path: &str, content: Option<Bytes>) -> Result<()> {
        match content {
            Some(content) => {
                self.add(&node_file(node, path), OldRangeHandling::NodeFile, content)?
            }
            None => self.header().note_absent(node, path),
        }
        Ok(())
    }

    /// Adds what a command printed on a node.
    pub fn output(&mut self, node: &str, name: &str, content: Bytes) -> Result<()> {
        self.add(&node_output(node, name), OldRangeHandling::Output, content)
    }

    /// Records why something stays unknown.
    pub fn failed(&mut self, what: String, why: &str) {
        self.header().gaps.insert(what, why.to_owned());
    }

    /// Keeps the needs that are not yet in `tried`, and adds them to it.
    pub fn untried(needs: Vec<Need>, tried: &mut BTreeSet<(String, String)>) -> Vec<Need> {
        // For files and outputs, the scope is the node's name. For objects, it is a string that is
        // not a valid node name, so that the two cannot collide.
        let mut is_first_try =
            |scope: &str, name: &str| tried.insert((scope.to_owned(), name.to_owned()));
        let mut untried = Vec::new();
        for mut need in needs {
            let is_untried = match &mut need {
                Need::Objects { resource } => is_first_try("", resource),
                Need::Management { resource, .. } => is_first_try("/management", resource),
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
