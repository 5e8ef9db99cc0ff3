//! A snapshot of a cluster: its API objects, and its nodes' files.
//!
//! This file converts a snapshot from and to the files of a snapshot folder. Jobs query a snapshot
//! through the methods in `lookup`, `files` and `prediction`.

mod builder;
mod control_plane;
mod files;
mod head;
mod header;
mod host_network;
mod layout;
mod lookup;
mod need;
mod object;
mod pages;
mod prediction;
mod read;
mod reference;
mod store;
pub(crate) mod views;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::{Arc, OnceLock};

pub use builder::SnapshotBuilder;
use bytes::Bytes;
pub(crate) use files::Presence;
use header::Header;
pub(crate) use layout::{
    ADDRESSES, CNI_LISTING, ENDPOINT_CHECK, ETCD_STATUS, HOST_FACTS, IPV6_ROUTES, IPV6_SYSCTLS,
    K3S_DROP_INS, K3S_KUBELET_DNS, K3S_UNIT, KUBEADM_VERSION, KUBECONFIGS, KUBELET_UNIT_FLAGS,
    KUBELET_VERSION, MACHINE_ID, MANIFEST_LISTING_NAME, RESET_LIST, RESOLVED_NAMES, ROUTES,
    node_file, node_output,
};
use layout::{FileRole, Syntax};
pub use need::Need;
pub(crate) use object::Object;
use pages::Pages;
use prediction::Prediction;
use reference::Key;
pub use reference::Plane;
pub(crate) use reference::{Kind, ObjectRef};
use serde::Serialize;
use store::{Objects, ObjectsByKind};

use crate::error::{Error, Result};
use crate::text;

/// The start of a JSON List, up to the value of `items`.
const LIST_START: &[u8] = br#"{"apiVersion":"v1","kind":"List","items":"#;
/// The same for a List whose last page is missing. Its `continue` token keeps the List incomplete
/// when it is read back.
const PARTIAL_LIST_START: &[u8] =
    br#"{"apiVersion":"v1","kind":"List","metadata":{"continue":"unknown"},"items":"#;

/// A cluster's objects and its nodes' files at one moment.
///
/// What was not collected counts as unknown: a snapshot with no list of pods does not mean that the
/// cluster has none. A plan that needs such an input says so, and gives the command that collects
/// it. Cloning is cheap, because clones share their bytes.
///
/// # Example
///
/// ```
/// let pods = "apiVersion: v1\nkind: List\nitems: []\n";
/// let snapshot = kuberefit::Snapshot::from_files([("cluster/pods.yaml", pods), ("notes.txt", "ignored")])?;
/// assert_eq!(snapshot.to_files().count(), 1);
/// # Ok::<(), kuberefit::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Snapshot {
    objects: ObjectsByKind,
    pages: Pages,
    /// The pods of each node, indexed on first use. It may name pods that have since been removed.
    pods_by_node: Arc<OnceLock<HashMap<Box<str>, Vec<Key>>>>,
    /// The nodes' files, command outputs and logs, by their paths in the snapshot folder.
    files: BTreeMap<String, Bytes>,
    header: Option<Header>,
    prediction: Option<Prediction>,
    /// It is set only by [`knowing_only`](Self::knowing_only).
    known_only: Option<BTreeSet<String>>,
}

impl Snapshot {
    /// The most bytes that a snapshot's files may hold together: 4 GiB.
    pub const MAX_BYTES: u64 = 4 << 30;

    /// Reads a snapshot folder, given as relative paths and their contents.
    ///
    /// A file at a path that snapshots do not use, such as `notes.txt`, is ignored. The data of
    /// Secrets, and node files that hold a private key, are left out.
    ///
    /// # Errors
    ///
    /// Fails if a file of objects cannot be parsed, a file is over its size limit, or a path leads
    /// out of the folder.
    pub fn from_files<P: AsRef<str>, B: Into<Vec<u8>>>(
        files: impl IntoIterator<Item = (P, B)>,
    ) -> Result<Self> {
        // The files are read in the order of their paths, whatever order they come in.
        let mut sorted = BTreeMap::new();
        let mut total_size = 0;
        for (path, bytes) in files {
            let path = layout::normalised(path.as_ref())?;
            let Some(role) = FileRole::of(&path) else {
                continue;
            };
            let bytes = Bytes::from(bytes.into());
            total_size += bytes.len() as u64;
            if total_size > Self::MAX_BYTES {
                let message = "a snapshot may have at most 4 GiB; leave some kinds out";
                return Err(Error::new("too-large", message).in_file(path));
            }
            if sorted.insert(path.clone(), (role, bytes)).is_some() {
                let message = "two files have this path; pass only one of them";
                return Err(Error::new("snapshot-path", message).in_file(path));
            }
        }
        let mut snapshot = Self::default();
        for (path, (role, bytes)) in sorted {
            snapshot
                .read_file(&path, role, bytes)
                .map_err(|error| error.in_file(path))?;
        }
        Ok(snapshot)
    }

    /// The most bytes that the file at this path may have, or `None` if a snapshot ignores it.
    pub(crate) fn size_limit_of(path: &str) -> Option<u64> {
        let path = layout::normalised(path).ok()?;
        Some(FileRole::of(&path)?.size_limit(&path))
    }

    fn read_file(&mut self, path: &str, role: FileRole, bytes: Bytes) -> Result<()> {
        let limit = role.size_limit(path).try_into().unwrap_or(usize::MAX);
        text::check_size(bytes.len(), limit, "this file")?;
        match role {
            FileRole::Objects(plane, syntax) => {
                self.pods_by_node = Arc::default();
                read::objects(
                    &mut self.objects,
                    &mut self.pages,
                    plane,
                    path,
                    syntax,
                    &bytes,
                )?;
            }
            FileRole::Header => self.header = Some(header::read(&bytes)?),
            FileRole::Prediction => self.prediction = Some(header::read(&bytes)?),
            FileRole::NodeFile if files::holds_private_key(&bytes) => {}
            FileRole::NodeFile | FileRole::Output => {
                self.files.insert(path.to_owned(), bytes);
            }
        }
        Ok(())
    }

    /// Adds an object, or a List or slice of objects. Each replaces any of the same kind and name.
    ///
    /// The snapshot then counts as having every object of that kind. To say that there are none,
    /// add an empty list of the kind, such as a `PodList`. After a page that has a `continue` token,
    /// the kind stays unknown until you add the last page.
    ///
    /// # Errors
    ///
    /// Fails if the value does not serialise to objects with `apiVersion`, `kind` and
    /// `metadata.name`.
    ///
    /// ```
    /// let mut snapshot = kuberefit::Snapshot::default();
    /// snapshot.insert(&[serde_json::json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "w1"}})])?;
    /// assert_eq!(snapshot.to_files().next().unwrap().0, "cluster/nodes.json");
    /// assert_eq!((snapshot.captured_at(), snapshot.gaps().count()), (None, 0));
    /// # Ok::<(), kuberefit::Error>(())
    /// ```
    pub fn insert(&mut self, object: &impl Serialize) -> Result<()> {
        let mut json = serde_json::to_vec(object)
            .map_err(|error| Error::json("object-invalid", &error, "pass a Kubernetes object"))?;
        if json.starts_with(b"[") {
            json = [LIST_START, &json, b"}"].concat();
        }
        let mut added = ObjectsByKind::new();
        let mut added_pages = Pages::default();
        let source = "an inserted object";
        read::objects(
            &mut added,
            &mut added_pages,
            Plane::Cluster,
            source,
            Syntax::Json,
            &json.into(),
        )
        .map_err(Error::without_file_and_line)?;
        self.pods_by_node = Arc::default();
        self.pages.extend(added_pages);
        for (kind, objects) in added {
            let stored = Arc::make_mut(self.objects.entry(kind).or_default());
            stored.extend(Arc::unwrap_or_clone(objects));
        }
        Ok(())
    }

    /// When the snapshot was captured, in RFC 3339. It is `None` for one that was filled by hand.
    pub fn captured_at(&self) -> Option<&str> {
        self.header.as_ref()?.captured_at.as_deref()
    }

    /// One line for each thing that a capture could not read, with the reason.
    pub fn gaps(&self) -> impl Iterator<Item = String> {
        let gaps = self.header.iter().flat_map(|header| &header.gaps);
        gaps.map(|(what, why)| text::printable(&format!("{what}: {why}")))
    }

    /// The snapshot as relative paths and contents, which [`from_files`](Self::from_files) reads
    /// back. The objects are written as one JSON List for each kind.
    pub fn to_files(&self) -> impl Iterator<Item = (String, Cow<'_, [u8]>)> {
        let lists = self.objects.iter().map(|(resource, objects)| {
            let (plane, name) = resource;
            let path = format!("{}/{name}.json", plane.folder());
            let start = if self.pages.lacks_last_page(resource) {
                PARTIAL_LIST_START
            } else {
                LIST_START
            };
            (path, Cow::Owned(json_list(start, objects)))
        });
        let files = self
            .files
            .iter()
            .map(|(path, bytes)| (path.clone(), Cow::Borrowed(&bytes[..])));
        let mut metadata_files = Vec::new();
        if let Some(header) = &self.header {
            let yaml = header::write(header);
            metadata_files.push((layout::HEADER.to_owned(), Cow::Owned(yaml)));
        }
        if let Some(prediction) = &self.prediction {
            let yaml = header::write(prediction);
            metadata_files.push((layout::PREDICTION.to_owned(), Cow::Owned(yaml)));
        }
        lists.chain(files).chain(metadata_files)
    }
}

/// A JSON List with each object on a line of its own.
fn json_list(start: &[u8], objects: &Objects) -> Vec<u8> {
    let items_size: usize = objects.values().map(|object| object.json().len() + 2).sum();
    let mut list = Vec::with_capacity(64 + items_size);
    list.extend(start);
    list.push(b'[');
    for (index, object) in objects.values().enumerate() {
        if index > 0 {
            list.push(b',');
        }
        list.push(b'\n');
        list.extend(object.json());
    }
    list.extend(b"\n]}\n");
    list
}

// The contents are left out, because node files and ConfigMaps can hold passwords.
impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let objects: usize = self.objects.values().map(|objects| objects.len()).sum();
        f.debug_struct("Snapshot")
            .field("objects", &objects)
            .field("files", &self.files.len())
            .finish_non_exhaustive()
    }
}
