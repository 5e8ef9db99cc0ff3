//! Stores each object under its kind and name, as a snapshot is loaded.
//!
//! It also caches a pod's node and controller, removes a Secret's data, and keeps the newer of two
//! copies of an object.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use serde_json::Value;
use serde_json::value::RawValue;

use super::head::{self, Head};
use super::object::{Object, Origin};
use super::pages::{Pages, Resource};
use super::reference::{self, Key, ObjectRef, Plane};
use super::views::{Metadata, POD, SECRET};
use crate::error::{Error, Result, json_cause};
use crate::text;

pub(super) const COLLECT_AGAIN: &str =
    "collect the file again with `kubectl get -o yaml` or `-o json`";

/// The objects of one kind.
pub(super) type Objects = BTreeMap<Key, Object>;
/// Objects by plane and resource name. An entry without objects means that the kind has none.
pub(super) type ObjectsByKind = BTreeMap<Resource, Arc<Objects>>;

/// An object's JSON, and the line of its file where it starts.
#[derive(Clone)]
pub(super) struct RawObject {
    pub json: Bytes,
    pub line: usize,
}

/// Adds the objects of one file to a snapshot.
pub(super) struct Store<'s> {
    objects: &'s mut ObjectsByKind,
    pages: &'s mut Pages,
    /// The resources of which the current document has objects.
    in_document: BTreeSet<Resource>,
    plane: Plane,
    file: Arc<str>,
    last_pod: LastPod,
}

/// Caches the previous pod's controller. The pods of one controller tend to follow each other, so
/// their owner references are parsed only once.
#[derive(Default)]
struct LastPod {
    namespace: String,
    /// The JSON of its `ownerReferences`.
    owner_references: String,
    controller: Option<Arc<ObjectRef>>,
}

impl<'s> Store<'s> {
    pub(super) fn new(
        objects: &'s mut ObjectsByKind,
        pages: &'s mut Pages,
        plane: Plane,
        file: &str,
    ) -> Self {
        Self {
            objects,
            pages,
            in_document: BTreeSet::new(),
            plane,
            file: file.into(),
            last_pod: LastPod::default(),
        }
    }

    /// Records that a kind has no objects. A plain `List` names no kind, so the file's name does.
    pub(super) fn add_empty_list(&mut self, api_version: &str, item_kind: &str) {
        // Only the version and the kind are being checked, so the object's name is made up.
        let names_a_kind = ObjectRef::new(api_version, item_kind, "", "any").is_valid();
        let resource = if names_a_kind {
            reference::resource(api_version, item_kind)
        } else {
            let file_name = self.file.rsplit('/').next().unwrap_or_default();
            let Some((stem, _extension)) = file_name.rsplit_once('.') else {
                return;
            };
            stem.to_ascii_lowercase()
        };
        self.in_document.insert((self.plane, resource.clone()));
        self.objects.entry((self.plane, resource)).or_default();
    }

    /// Ends a document whose objects have all been added. For a list, it records whether more pages
    /// follow. `list` is `None` if the document is a single object.
    pub(super) fn end_document(&mut self, list: Option<&Head<'_>>) {
        let resources = std::mem::take(&mut self.in_document);
        if let Some(list) = list {
            self.pages.note_list(resources, list.is_continued());
        }
    }

    pub(super) fn add(
        &mut self,
        head: Head<'_>,
        raw: RawObject,
        managed_fields: Option<Range<usize>>,
    ) -> Result<()> {
        if head.metadata.has_python_names {
            let message = "this object has the Python client's field names, such as \
                resource_version; convert it with `ApiClient().sanitize_for_serialization`";
            return Err(Error::new("object-invalid", message).on_line(raw.line));
        }
        let id = ObjectRef {
            plane: self.plane,
            api_version: head.api_version.unwrap_or_default(),
            kind: head.kind.unwrap_or_default(),
            namespace: head.metadata.namespace.unwrap_or_default(),
            name: head.metadata.name.unwrap_or_default(),
        };
        if !id.is_valid() {
            let message = format!(
                "this object lacks a valid apiVersion, kind or metadata.name; {COLLECT_AGAIN}"
            );
            return Err(Error::new("object-invalid", message).on_line(raw.line));
        }
        let mut object = Object {
            id,
            uid: head.metadata.uid,
            node: Box::default(),
            pod_controller: None,
            json: raw.json,
            managed_fields,
            origin: Some(Origin {
                file: self.file.clone(),
                line: raw.line,
            }),
        };
        if object.id.is(POD) {
            object.node = match head.spec {
                Some(spec) => spec.node_name,
                // The spec is missing or malformed. Reading it again reports what is wrong with it.
                None => object.view::<head::Pod>()?.spec.node_name,
            };
            object.pod_controller = self.controller_of(&object, head.metadata.owner_references)?;
        }
        if object.id.is(SECRET) {
            object.json = without_data(&object)?;
            object.managed_fields = None;
        }
        self.keep_newest(object)
    }

    fn controller_of(
        &mut self,
        pod: &Object,
        owner_references: Option<&RawValue>,
    ) -> Result<Option<Arc<ObjectRef>>> {
        let namespace = &pod.id.namespace;
        let owner_references = owner_references.map_or("[]", RawValue::get);
        let last = &self.last_pod;
        if last.namespace != *namespace || last.owner_references != owner_references {
            let metadata = Metadata {
                owner_references: serde_json::from_str(owner_references)
                    .map_err(|error| pod.unreadable_error(&json_cause(&error)))?,
                ..Metadata::default()
            };
            self.last_pod = LastPod {
                namespace: namespace.clone(),
                owner_references: owner_references.to_owned(),
                controller: metadata.controller(namespace).map(Arc::new),
            };
        }
        Ok(self.last_pod.controller.clone())
    }

    fn keep_newest(&mut self, object: Object) -> Result<()> {
        let kind = (self.plane, object.id.resource());
        if !self.in_document.contains(&kind) {
            self.in_document.insert(kind.clone());
        }
        let objects = Arc::make_mut(self.objects.entry(kind).or_default());
        match objects.entry(object.id.key()) {
            Entry::Vacant(entry) => {
                entry.insert(object);
            }
            Entry::Occupied(mut entry) => {
                if is_newer(&object, entry.get())? {
                    entry.insert(object);
                }
            }
        }
        Ok(())
    }
}

/// Whether `copy` is newer than `stored`. One object can be in two files, such as the outputs of
/// `kubectl get all` and `kubectl get pods`.
///
/// Fails if the two differ and their resource versions do not say which is newer.
fn is_newer(copy: &Object, stored: &Object) -> Result<bool> {
    if let Some(stored_version) = resource_version(stored)
        && let Some(copy_version) = resource_version(copy)
        && copy_version != stored_version
    {
        return Ok(copy_version > stored_version);
    }
    // Tools differ on whether they print managedFields.
    if without_managed_fields(stored)? == without_managed_fields(copy)? {
        return Ok(false);
    }
    let stored_at = match &stored.origin {
        Some(Origin { file, line }) => format!(" in {file}, line {line}"),
        None => String::new(),
    };
    let message = format!(
        "{} differs from its copy{stored_at}; remove the older one",
        copy.id
    );
    let line = copy.origin.as_ref().map_or(1, |origin| origin.line);
    Err(Error::new("object-repeated", message).on_line(line))
}

fn resource_version(object: &Object) -> Option<u64> {
    let json = text::utf8(object.json()).ok()?;
    let head = Head::parse(json).ok()?;
    head.metadata.resource_version?.parse().ok()
}

fn without_managed_fields(object: &Object) -> Result<Value> {
    let mut value: Value = object.read()?;
    if let Some(Value::Object(metadata)) = value.get_mut("metadata") {
        metadata.shift_remove("managedFields");
    }
    Ok(value)
}

/// Returns a Secret's JSON without its data. The annotations are removed too, because `kubectl
/// apply` keeps a copy of the data in one.
fn without_data(secret: &Object) -> Result<Bytes> {
    let mut value: Value = secret.read()?;
    if let Value::Object(fields) = &mut value {
        fields.shift_remove("data");
        fields.shift_remove("stringData");
    }
    if let Some(Value::Object(metadata)) = value.get_mut("metadata") {
        metadata.shift_remove("annotations");
    }
    Ok(value.to_string().into())
}
