//! Splits the output of `kubectl get` into objects.

use std::borrow::Cow;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::layout::Syntax;
use super::views::{Metadata, POD, SECRET};
use super::{Object, ObjectRef, Plane, Snapshot, object};
use crate::error::{Error, Result, json_cause};
use crate::manifest::{Node, Reader};
use crate::text;
use crate::view::{or_default, views};

const COLLECT_AGAIN: &str = "collect the file again with `kubectl get -o yaml` or `-o json`";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a Kubernetes object")]
struct Head<'a> {
    #[serde(deserialize_with = "given")]
    api_version: Option<String>,
    #[serde(deserialize_with = "given")]
    kind: Option<String>,
    #[serde(borrow, deserialize_with = "or_default")]
    metadata: Names<'a>,
    #[serde(borrow)]
    spec: Option<&'a RawValue>,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Names<'a> {
    name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    #[serde(borrow)]
    owner_references: Option<&'a RawValue>,
}

views! { Berth { node_name: Box<str> } }

/// Tells a key that has `null` from one that is not there.
fn given<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    or_default(from).map(Some)
}

impl Head<'_> {
    fn api_version(&self) -> &str {
        self.api_version.as_deref().unwrap_or_default()
    }

    fn kind(&self) -> &str {
        self.kind.as_deref().unwrap_or_default()
    }

    /// The kind of a list's items: `Pod` for a `PodList`, and empty for a plain `List`.
    fn item_kind(&self) -> Option<&str> {
        let is_list = self.items.is_some() || self.metadata.name.is_none();
        self.kind().strip_suffix("List").filter(|_| is_list)
    }
}

/// An object's JSON, and the line where it starts.
type Item = (Bytes, usize);

struct Sink<'s> {
    snapshot: &'s mut Snapshot,
    plane: Plane,
    file: Arc<str>,
    /// That of the last pod, whose siblings tend to follow it.
    pod_owner: Option<Arc<ObjectRef>>,
}

pub(super) fn objects(snapshot: &mut Snapshot, plane: Plane, path: &str, syntax: Syntax, bytes: &Bytes) -> Result<()> {
    let mut sink = Sink { snapshot, plane, file: path.into(), pod_owner: None };
    let text = text::decode(bytes)?;
    match syntax {
        Syntax::Yaml => sink.yaml(&text),
        Syntax::Json if matches!(text, Cow::Borrowed(_)) => sink.json(&text, |part| bytes.slice_ref(part.as_bytes())),
        Syntax::Json => sink.json(&text, |part| Bytes::copy_from_slice(part.as_bytes())),
    }
}

impl Sink<'_> {
    fn json(&mut self, text: &str, keep: impl Fn(&str) -> Bytes) -> Result<()> {
        let (mut counted, mut line) = (0, 1);
        let mut item = |part: &str| {
            let start = text::span_of(text, part).start;
            line += text::line_at(&text[counted..], start - counted) - 1;
            counted = start;
            (keep(part), line)
        };
        let mut stream = serde_json::Deserializer::from_str(text).into_iter::<Head<'_>>();
        let mut start = 0;
        while let Some(head) = stream.next() {
            let head = head.map_err(|error| json_fault(&error).at(error.line(), error.column()))?;
            let whole = item(text[start..stream.byte_offset()].trim_start());
            let items = head.items.iter().flatten().map(|raw| item(raw.get())).collect();
            self.document(&head, whole, items)?;
            start = stream.byte_offset();
        }
        Ok(())
    }

    fn yaml(&mut self, text: &str) -> Result<()> {
        let item = |node: Node<'_>| {
            Ok((Bytes::from(node.value()?.to_string().into_boxed_str().into_boxed_bytes()), node.line()))
        };
        let mut reader = Reader::new(text);
        loop {
            let mut items = Vec::new();
            let Some(document) = reader.next_list(&mut |node| item(node).map(|item| items.push(item)))? else {
                return Ok(());
            };
            let (json, line) = item(document.root())?;
            let head = serde_json::from_slice(&json).map_err(|error| json_fault(&error).on_line(line))?;
            self.document(&head, (json.clone(), line), items)?;
        }
    }

    fn document(&mut self, head: &Head<'_>, whole: Item, items: Vec<Item>) -> Result<()> {
        let Some(item_kind) = head.item_kind() else {
            if head.items.is_some() {
                // kubectl prints a List's kind after its items.
                let message = format!("these items are in no List, so the file may be cut short; {COLLECT_AGAIN}");
                return Err(Error::new("object-invalid", message).on_line(whole.1));
            }
            return self.add(head, whole);
        };
        if items.is_empty() {
            self.known_empty(head.api_version(), item_kind);
        }
        for (mut json, line) in items {
            let fault = |error| json_fault(&error).on_line(line);
            let source = json.clone();
            let mut item: Head<'_> = serde_json::from_slice(&source).map_err(fault)?;
            // The API server leaves these out of a typed list's items.
            if item.kind().is_empty() && json.starts_with(b"{") {
                let names = json!({"apiVersion": head.api_version(), "kind": item_kind});
                json = if item.api_version.is_none() && item.kind.is_none() && item.metadata.name.is_some() {
                    let names = names.to_string();
                    [&names.as_bytes()[..names.len() - 1], b",", &json[1..]].concat().into()
                } else {
                    let mut value: Value = serde_json::from_slice(&json).map_err(fault)?;
                    json_patch::merge(&mut value, &names);
                    value.to_string().into()
                };
                (item.api_version, item.kind) = (head.api_version.clone(), Some(item_kind.to_owned()));
            }
            self.add(&item, (json, line))?;
        }
        Ok(())
    }

    fn known_empty(&mut self, api_version: &str, kind: &str) {
        let name = self.file.rsplit('/').next().and_then(|name| name.rsplit_once('.')).map(|(stem, _)| stem);
        let resource = match name {
            _ if ObjectRef::new(api_version, kind, "", "any").is_valid() => object::resource(api_version, kind),
            Some(stem) => stem.to_ascii_lowercase(),
            None => return,
        };
        self.snapshot.objects.entry((self.plane, resource)).or_default();
    }

    fn index_pod(&mut self, head: &Head<'_>, pod: &mut Object) -> serde_json::Result<()> {
        pod.node = serde_json::from_str::<Berth>(head.spec.map_or("{}", RawValue::get))?.node_name;
        let owner_references = serde_json::from_str(head.metadata.owner_references.map_or("[]", RawValue::get))?;
        let owner = Metadata { owner_references, ..Metadata::default() }.controller(&pod.id.namespace);
        if owner.as_ref() != self.pod_owner.as_deref() {
            self.pod_owner = owner.map(Arc::new);
        }
        pod.pod_owner.clone_from(&self.pod_owner);
        Ok(())
    }

    fn add(&mut self, head: &Head<'_>, (json, line): Item) -> Result<()> {
        let Names { name, namespace, uid, .. } = &head.metadata;
        let (name, namespace) = (name.as_deref().unwrap_or(""), namespace.as_deref().unwrap_or(""));
        let id = ObjectRef { plane: self.plane, ..ObjectRef::new(head.api_version(), head.kind(), namespace, name) };
        if !id.is_valid() {
            let message = format!("this has no valid apiVersion, kind and metadata.name; {COLLECT_AGAIN}");
            return Err(Error::new("object-invalid", message).on_line(line));
        }
        let origin = Some((self.file.clone(), line));
        let mut object = Object { id, uid: uid.clone(), node: Box::default(), pod_owner: None, json, origin };
        if object.id.is(POD) {
            self.index_pod(head, &mut object).map_err(|error| object.fault(&json_cause(&error)))?;
        }
        if object.id.is(SECRET) {
            object.json = without_data(&object)?;
        }
        let objects = self.snapshot.objects.entry((self.plane, object.id.resource())).or_default();
        match Arc::make_mut(objects).entry(object.id.key()) {
            Entry::Vacant(free) => _ = free.insert(object),
            Entry::Occupied(mut taken) if supersedes(&object, taken.get())? => _ = taken.insert(object),
            Entry::Occupied(_) => {}
        }
        Ok(())
    }
}

/// Of two copies of an object, as `kubectl get all` and `kubectl get pods` give, whether the second is newer.
fn supersedes(second: &Object, first: &Object) -> Result<bool> {
    let version = |object: &Object| {
        object.read::<Head<'_>>().ok().and_then(|head| head.metadata.resource_version?.parse::<u64>().ok())
    };
    match (version(first), version(second)) {
        (Some(first), Some(second)) if first != second => Ok(second > first),
        // Tools differ on whether they print managedFields.
        _ if comparable(first)? == comparable(second)? => Ok(false),
        _ => {
            let other = first.origin.as_ref().map_or(String::new(), |(file, line)| format!(" in {file}, line {line}"));
            let message = format!("{} differs from its copy{other}; remove the older one", second.id);
            Err(Error::new("object-repeated", message).on_line(second.origin.as_ref().map_or(1, |(_, line)| *line)))
        }
    }
}

fn comparable(object: &Object) -> Result<Value> {
    let mut value: Value = object.read()?;
    if let Some(metadata) = value.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.shift_remove("managedFields");
    }
    Ok(value)
}

/// Annotations go too: `kubectl apply` keeps a copy of the data in one.
fn without_data(secret: &Object) -> Result<Bytes> {
    let mut value: Value = secret.read()?;
    for (parent, key) in [("", "data"), ("", "stringData"), ("/metadata", "annotations")] {
        value.pointer_mut(parent).and_then(Value::as_object_mut).map(|map| map.shift_remove(key));
    }
    Ok(value.to_string().into())
}

pub(super) fn holds_private_key(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    text::lines(&text).map(|line| line.text.trim()).any(|line| {
        (line.starts_with("-----BEGIN ") && line.ends_with("PRIVATE KEY-----")) || line.starts_with("client-key-data:")
    })
}

fn json_fault(error: &serde_json::Error) -> Error {
    if error.is_data() {
        // serde would quote the value, which may be anything that landed in the file.
        Error::new("object-invalid", format!("this is not a Kubernetes object or List; {COLLECT_AGAIN}"))
    } else {
        Error::new("json-syntax", format!("this is not valid JSON: {}; {COLLECT_AGAIN}", json_cause(error)))
    }
}
