//! What is true of a cluster: its objects, and its nodes' files.

mod gather;
mod head;
mod header;
mod layout;
mod need;
mod object;
mod read;
pub(crate) mod views;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
pub use gather::SnapshotBuilder;
use header::{Header, Prediction};
use layout::Part;
pub(crate) use layout::{
    ADDRESSES, KUBEADM_VERSION, KUBELET_VERSION, MACHINE_ID, RESET_LIST, ROUTES, node_file,
    node_output,
};
pub use need::Need;
pub use object::Plane;
pub(crate) use object::{Kind, Object, ObjectRef};
use serde::Serialize;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::hostfile::firewall::Backend;
use crate::text;

/// A namespace and a name.
type Key = (String, String);
/// The objects of one kind.
type Objects = BTreeMap<Key, Object>;

/// A cluster's objects and its nodes' files at one moment.
///
/// What a snapshot does not show is unknown, not empty: a recipe that needs it
/// says so, with the command that collects it. Clones share their bytes.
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
    /// By plane and resource name. A kind that is here with no objects is known to have none.
    objects: BTreeMap<(Plane, String), Arc<Objects>>,
    /// The pods of each node, once someone has asked. It may name pods that have since been removed.
    by_node: Arc<OnceLock<HashMap<Box<str>, Vec<Key>>>>,
    /// Every other file, by its path in the folder.
    files: BTreeMap<String, Bytes>,
    header: Option<Header>,
    prediction: Option<Prediction>,
}

/// What a snapshot says of a node's file.
pub(crate) enum Presence {
    There,
    Absent,
    /// The node has other files, and nothing records whether this one was looked for.
    TakenAsAbsent,
    Unknown,
}

impl Snapshot {
    /// The most bytes that a snapshot's files may hold together: 4 GiB.
    pub const MAX_BYTES: u64 = 4 << 30;

    /// Reads a snapshot folder, given as relative paths and their contents.
    ///
    /// Files outside the layout are ignored. The data of Secrets, and node files
    /// that hold a private key, are left out.
    ///
    /// # Errors
    ///
    /// A file of objects is broken or over a limit, or a path leaves the folder.
    pub fn from_files<P: AsRef<str>, B: Into<Vec<u8>>>(
        files: impl IntoIterator<Item = (P, B)>,
    ) -> Result<Self> {
        let mut sorted = BTreeMap::new();
        let mut total = 0;
        for (path, bytes) in files {
            let path = layout::normalised(path.as_ref())?;
            let Some(part) = Part::of(&path) else {
                continue;
            };
            let bytes = Bytes::from(bytes.into());
            total += bytes.len() as u64;
            if total > Self::MAX_BYTES {
                return Err(Error::new(
                    "too-large",
                    "a snapshot may have at most 4 GiB; leave some kinds out",
                )
                .in_file(path));
            }
            if sorted.insert(path.clone(), (part, bytes)).is_some() {
                return Err(
                    Error::new("snapshot-path", "this path is given twice; keep one").in_file(path),
                );
            }
        }
        let mut snapshot = Self::default();
        for (path, (part, bytes)) in sorted {
            snapshot
                .read_file(&path, part, bytes)
                .map_err(|error| error.in_file(path))?;
        }
        Ok(snapshot)
    }

    pub(crate) fn limit_of(path: &str) -> Option<u64> {
        let path = layout::normalised(path).ok()?;
        Some(Part::of(&path)?.limit(&path))
    }

    fn read_file(&mut self, path: &str, part: Part, bytes: Bytes) -> Result<()> {
        text::check_size(
            bytes.len(),
            part.limit(path).try_into().unwrap_or(usize::MAX),
            "this file",
        )?;
        match part {
            Part::Objects(plane, syntax) => {
                self.by_node = Arc::default();
                read::objects(self, plane, path, syntax, &bytes)?;
            }
            Part::Header => self.header = Some(header::read(&bytes)?),
            Part::Prediction => self.prediction = Some(header::read(&bytes)?),
            Part::NodeFile if read::holds_private_key(&bytes) => {}
            Part::NodeFile | Part::Output => _ = self.files.insert(path.to_owned(), bytes),
        }
        Ok(())
    }

    /// Adds an object, or a List or slice of them, in place of any of the same kind and name.
    ///
    /// A kind is then taken as known in full, also from an empty list of that kind, such as a `PodList`.
    ///
    /// # Errors
    ///
    /// It does not serialise to an object with `apiVersion`, `kind` and `metadata.name`.
    ///
    /// ```
    /// let mut snapshot = kuberefit::Snapshot::default();
    /// snapshot.insert(&[serde_json::json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "w1"}})])?;
    /// assert_eq!(snapshot.to_files().next().unwrap().0, "cluster/nodes.json");
    /// assert_eq!((snapshot.captured_at(), snapshot.gaps().count()), (None, 0));
    /// # Ok::<(), kuberefit::Error>(())
    /// ```
    pub fn insert(&mut self, object: &impl Serialize) -> Result<()> {
        let json = serde_json::to_vec(object)
            .map_err(|error| Error::json("object-invalid", &error, "pass an object"))?;
        let json = match json.first() {
            Some(b'[') => [
                br#"{"apiVersion":"v1","kind":"List","items":"#,
                &json[..],
                b"}",
            ]
            .concat(),
            _ => json,
        };
        let mut added = Self::default();
        read::objects(
            &mut added,
            Plane::Cluster,
            "an inserted object",
            layout::Syntax::Json,
            &json.into(),
        )
        .map_err(Error::unplaced)?;
        self.by_node = Arc::default();
        for (kind, objects) in added.objects {
            Arc::make_mut(self.objects.entry(kind).or_default())
                .extend(Arc::unwrap_or_clone(objects));
        }
        Ok(())
    }

    /// When a capture made the snapshot, in RFC 3339. One that was filled by hand does not say.
    pub fn captured_at(&self) -> Option<&str> {
        self.header.as_ref()?.captured_at.as_deref()
    }

    /// One line for each thing that a capture could not read, with the reason.
    pub fn gaps(&self) -> impl Iterator<Item = String> {
        let gaps = self.header.iter().flat_map(|header| &header.gaps);
        gaps.map(|(what, why)| text::printable(&format!("{what}: {why}")))
    }

    /// The snapshot as relative paths and contents, which [`from_files`](Self::from_files) reads back.
    /// Objects come as one JSON List for each kind.
    pub fn to_files(&self) -> impl Iterator<Item = (String, Cow<'_, [u8]>)> {
        let lists = self.objects.iter().map(|((plane, resource), objects)| {
            let mut list = Vec::with_capacity(
                64 + objects
                    .values()
                    .map(|own| own.json.len() + 2)
                    .sum::<usize>(),
            );
            list.extend(br#"{"apiVersion":"v1","kind":"List","items":["#);
            for (index, object) in objects.values().enumerate() {
                list.extend(if index == 0 { &b"\n"[..] } else { b",\n" });
                list.extend(object.json());
            }
            list.extend(b"\n]}\n");
            (
                format!("{}/{resource}.json", plane.folder()),
                Cow::Owned(list),
            )
        });
        let records = [
            self.header
                .as_ref()
                .map(|header| (layout::HEADER, header::write(header))),
            self.prediction
                .as_ref()
                .map(|prediction| (layout::PREDICTION, header::write(prediction))),
        ];
        let records = records
            .into_iter()
            .flatten()
            .map(|(path, bytes)| (path.to_owned(), Cow::Owned(bytes)));
        lists
            .chain(
                self.files
                    .iter()
                    .map(|(path, bytes)| (path.clone(), Cow::Borrowed(&bytes[..]))),
            )
            .chain(records)
    }
}

/// Objects.
impl Snapshot {
    /// Whether the snapshot shows all the cluster's objects of a kind, be that none.
    pub(crate) fn knows(&self, kind: Kind) -> bool {
        let resource = kind.resource();
        let plural = resource.split('.').next().unwrap_or_default();
        [resource.as_str(), plural].iter().any(|name| {
            self.objects
                .contains_key(&(Plane::Cluster, name.to_string()))
        }) || self
            .header
            .as_ref()
            .is_some_and(|header| header.covers(kind))
    }

    pub(crate) fn all(&self, kind: Kind) -> impl Iterator<Item = &Object> {
        self.objects
            .get(&(Plane::Cluster, kind.resource()))
            .into_iter()
            .flat_map(|objects| objects.values())
    }

    pub(crate) fn pods_on(&self, node: &str) -> impl Iterator<Item = &Object> + use<'_> {
        let index = self.by_node.get_or_init(|| {
            let mut index: HashMap<Box<str>, Vec<Key>> = HashMap::new();
            self.all(views::POD).for_each(|pod| {
                index
                    .entry(pod.node.clone())
                    .or_default()
                    .push(pod.id.key())
            });
            index
        });
        let pods = self.objects.get(&(Plane::Cluster, views::POD.resource()));
        index
            .get(node)
            .into_iter()
            .flatten()
            .filter_map(move |key| pods?.get(key))
    }

    /// Whether the snapshot shows the management plane's objects of a kind.
    pub(crate) fn knows_managed(&self, kind: Kind) -> bool {
        self.objects
            .contains_key(&(Plane::Management, kind.resource()))
    }

    /// Whether the server has this group and version. Only a capture says.
    pub(crate) fn serves(&self, api_version: &str) -> Option<bool> {
        self.header
            .as_ref()
            .filter(|header| !header.apis.is_empty())
            .map(|header| header.apis.contains(api_version))
    }

    /// The cluster's objects of every kind.
    pub(crate) fn every_object(&self) -> impl Iterator<Item = &Object> {
        self.objects
            .iter()
            .filter(|((plane, _), _)| *plane == Plane::Cluster)
            .flat_map(|(_, objects)| objects.values())
    }

    pub(crate) fn get(&self, id: &ObjectRef) -> Option<&Object> {
        self.objects.get(&(id.plane, id.resource()))?.get(&id.key())
    }

    /// Stores an object's new state. Its name and kind are those of `id`.
    pub(crate) fn put(&mut self, id: &ObjectRef, value: &Value) {
        let objects = Arc::make_mut(self.objects.entry((id.plane, id.resource())).or_default());
        let object = Object::predicted(id.clone(), value);
        if id.is(views::POD)
            && objects
                .get(&id.key())
                .is_none_or(|old| old.node != object.node)
        {
            self.by_node = Arc::default();
        }
        objects.insert(id.key(), object);
    }

    pub(crate) fn remove(&mut self, id: &ObjectRef) {
        if let Some(objects) = self.objects.get_mut(&(id.plane, id.resource())) {
            Arc::make_mut(objects).remove(&id.key());
        }
    }

    /// The UID of `kube-system`, which tells one cluster from another.
    pub(crate) fn cluster_id(&self) -> Option<String> {
        self.get(&views::NAMESPACE.named("", "kube-system"))?
            .uid
            .clone()
    }

    pub(crate) fn server_version(&self) -> Option<&str> {
        self.header.as_ref()?.server_version.as_deref()
    }
}

/// Nodes' files.
impl Snapshot {
    pub(crate) fn file(&self, path: &str) -> Option<&[u8]> {
        self.files.get(path).map(|bytes| &bytes[..])
    }

    /// The files whose paths start so.
    pub(crate) fn files_under(&self, start: &str) -> impl Iterator<Item = (&str, &[u8])> {
        let following = self
            .files
            .range(start.to_owned()..)
            .map(|(path, bytes)| (path.as_str(), &bytes[..]));
        following.take_while(move |(path, _)| path.starts_with(start))
    }

    pub(crate) fn set_file(&mut self, path: String, content: String) {
        // Without its spare room, which adds up over thousands of firewall dumps.
        self.files
            .insert(path, content.into_bytes().into_boxed_slice().into());
    }

    /// Makes a file, or removes it so that it is known to be absent.
    pub(crate) fn write_node_file(&mut self, node: &str, path: &str, content: Option<String>) {
        if let Some(header) = &mut self.header {
            header.note_absence(node, path, content.is_none());
        }
        match content {
            Some(content) => self.set_file(node_file(node, path), content),
            None => _ = self.files.remove(&node_file(node, path)),
        }
    }

    /// Files all that is known of a host under another name.
    pub(crate) fn rename_host(&mut self, old: &str, new: &str) {
        let start = node_output(old, "");
        let moved: Vec<(String, Bytes)> = self
            .files
            .extract_if(.., |path, _| path.starts_with(&start))
            .collect();
        self.files.extend(
            moved
                .into_iter()
                .map(|(path, bytes)| (node_output(new, &path[start.len()..]), bytes)),
        );
        if let Some(header) = &mut self.header
            && let Some(paths) = header.absent.remove(old)
        {
            header.absent.insert(new.to_owned(), paths);
        }
    }

    /// Reads a node's file as text, if it is there. An error names the file.
    pub(crate) fn read_node_file<T>(
        &self,
        node: &str,
        path: &str,
        read: impl FnOnce(&str) -> Result<T>,
    ) -> Result<Option<T>> {
        let path = node_file(node, path);
        self.file(&path)
            .map(|bytes| {
                text::verbatim(bytes)
                    .and_then(read)
                    .map_err(|error| error.in_file(&path))
            })
            .transpose()
    }

    /// A node's files, by their absolute paths.
    pub(crate) fn files_of(&self, node: &str) -> impl Iterator<Item = (&str, &[u8])> + use<'_> {
        let prefix = node_file(node, "/");
        let following = self.files.range(prefix.clone()..);
        following.map_while(move |(path, bytes)| {
            path.starts_with(&prefix)
                .then(|| (&path[prefix.len() - 1..], &bytes[..]))
        })
    }

    pub(crate) fn presence(&self, node: &str, path: &str) -> Presence {
        match &self.header {
            _ if self.files.contains_key(&node_file(node, path)) => Presence::There,
            Some(header) if header.found_absent(node, path) => Presence::Absent,
            None if self.files_of(node).next().is_some() => Presence::TakenAsAbsent,
            _ => Presence::Unknown,
        }
    }

    /// The names of the folders under `nodes/`.
    pub(crate) fn node_folders(&self) -> BTreeSet<&str> {
        self.files
            .keys()
            .filter_map(|path| path.strip_prefix("nodes/")?.split('/').next())
            .collect()
    }

    /// The path and text of a node's dump of one backend.
    pub(crate) fn firewall(
        &self,
        node: &str,
        backend: Backend,
    ) -> Result<Option<(String, Cow<'_, str>)>> {
        for (name, is_plain) in [
            (format!("{backend}-save"), false),
            (layout::PLAIN_DUMP.to_owned(), true),
        ] {
            let path = node_output(node, &name);
            let Some(bytes) = self.file(&path) else {
                continue;
            };
            let dump = text::decode(bytes).map_err(|error| error.in_file(&path))?;
            let shows = || Backend::of_dump(&dump).map_err(|error| error.in_file(&path));
            if !is_plain || (!dump.trim().is_empty() && shows()? == backend) {
                return Ok(Some((path, dump)));
            }
        }
        Ok(None)
    }
}

/// Predictions.
impl Snapshot {
    pub(crate) fn is_predicted(&self) -> bool {
        self.prediction.is_some()
    }

    pub(crate) fn predicts(&self, not_shown: &str) -> bool {
        self.prediction
            .as_ref()
            .is_some_and(|prediction| prediction.not_shown.contains(not_shown))
    }

    pub(crate) fn retract(&mut self, not_shown: &str) {
        self.prediction
            .iter_mut()
            .for_each(|prediction| _ = prediction.not_shown.remove(not_shown));
    }

    /// Marks the snapshot as predicted, and records an effect that it does not show.
    pub(crate) fn mark_predicted(&mut self, not_shown: Option<&str>) {
        self.prediction
            .get_or_insert_default()
            .not_shown
            .extend(not_shown.map(str::to_owned));
    }
}

// Contents stay out: node files and ConfigMaps can hold passwords.
impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let objects: usize = self.objects.values().map(|objects| objects.len()).sum();
        f.debug_struct("Snapshot")
            .field("objects", &objects)
            .field("files", &self.files.len())
            .finish_non_exhaustive()
    }
}
