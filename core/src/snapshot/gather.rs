//! A snapshot while the runner fills it.

use std::collections::BTreeSet;

use bytes::Bytes;

use super::layout::{Part, Syntax};
use super::{Header, Need, Plane, Snapshot, node_file, node_output};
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
        let mut gathering = Self::default();
        let header = gathering.header();
        (header.captured_at, header.server_version, header.apis) = (Some(at), server_version, apis);
        gathering
    }

    fn header(&mut self) -> &mut Header {
        self.snapshot.header.get_or_insert_default()
    }

    fn add(&mut self, path: &str, part: Part, bytes: Bytes) -> Result<()> {
        self.size += bytes.len() as u64;
        if self.size > Snapshot::MAX_BYTES {
            return Err(Error::new("too-large", "a snapshot may have at most 4 GiB").in_file(path));
        }
        self.snapshot
            .read_file(path, part, bytes)
            .map_err(|error| error.in_file(path))
    }

    /// Adds an object or a page of a list, as the API server sent it.
    pub fn objects(&mut self, plane: Plane, resource: &str, json: Bytes) -> Result<()> {
        self.add(
            &format!("{}/{resource}.json", plane.folder()),
            Part::Objects(plane, Syntax::Json),
            json,
        )
    }

    /// Records that every object of a resource has been added.
    pub fn listed(&mut self, resource: &str) {
        self.header().listed.insert(resource.to_owned());
    }

    /// Adds a node's file, or records that it has none.
    pub fn file(&mut self, node: &str, path: &str, content: Option<Bytes>) -> Result<()> {
        match content {
            Some(content) => self.add(&node_file(node, path), Part::NodeFile, content)?,
            None => self.header().note_absence(node, path, true),
        }
        Ok(())
    }

    /// Adds what a command printed on a node.
    pub fn output(&mut self, node: &str, name: &str, content: Bytes) -> Result<()> {
        self.add(&node_output(node, name), Part::Output, content)
    }

    /// Records why something stays unknown.
    pub fn failed(&mut self, what: String, why: &str) {
        self.header().gaps.insert(what, why.to_owned());
    }

    /// What the intent still needs, of all that has not been `tried`.
    pub fn untried(needs: Vec<Need>, tried: &mut BTreeSet<(String, String)>) -> Vec<Need> {
        let mut is_new =
            |scope: &str, name: &str| tried.insert((scope.to_owned(), name.to_owned()));
        let untried = needs.into_iter().filter_map(|mut need| {
            let wanted = match &mut need {
                Need::Objects { resource } => is_new("", resource),
                Need::Management { resource, .. } => is_new("/management", resource),
                Need::Output { node, file, .. } => is_new(node, file),
                Need::Files { node, paths } => {
                    paths.retain(|path| is_new(node, path));
                    !paths.is_empty()
                }
            };
            wanted.then_some(need)
        });
        untried.collect()
    }

    /// What has been gathered so far.
    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }
}
