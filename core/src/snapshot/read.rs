//! Splits the output of `kubectl get` into objects.

use std::borrow::Cow;
use std::collections::btree_map::Entry;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::head::{self, Berth, Head, Names, Placed};
use super::layout::Syntax;
use super::views::{Metadata, POD, SECRET};
use super::{Object, ObjectRef, Plane, Snapshot, object};
use crate::error::{Error, Result, json_cause};
use crate::manifest::{Node, Reader};
use crate::text;

const COLLECT_AGAIN: &str = "collect the file again with `kubectl get -o yaml` or `-o json`";

/// An object's JSON, and the line where it starts.
type Item = (Bytes, usize);

struct Sink<'s> {
    snapshot: &'s mut Snapshot,
    plane: Plane,
    file: Arc<str>,
    /// The last pod's namespace, owner references and controller. Its siblings tend to follow it.
    family: (String, String, Option<Arc<ObjectRef>>),
}

pub(super) fn objects(
    snapshot: &mut Snapshot,
    plane: Plane,
    path: &str,
    syntax: Syntax,
    bytes: &Bytes,
) -> Result<()> {
    let mut sink = Sink {
        snapshot,
        plane,
        file: path.into(),
        family: Default::default(),
    };
    let text = text::decode(bytes)?;
    match syntax {
        Syntax::Yaml => sink.yaml(&text),
        Syntax::Json if matches!(text, Cow::Borrowed(_)) => {
            sink.json(&text, |part| bytes.slice_ref(part.as_bytes()))
        }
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
        if let Some((frame, items)) = head::split(text)
            && let Ok(list) = Head::of(&frame)
            && list.item_kind().is_some()
        {
            return items
                .into_iter()
                .try_for_each(|(head, own)| self.item(&list, (head, own), item(own)));
        }
        let mut stream =
            serde_json::Deserializer::from_str(text).into_iter::<Head<'_, Option<&RawValue>>>();
        let mut start = 0;
        while let Some(head) = stream.next() {
            let head = head.map_err(|error| match text::json_mishap(text, start, &error) {
                Some((cause, line)) => {
                    Error::new("json-syntax", format!("{cause}; {COLLECT_AGAIN}")).on_line(line)
                }
                None => json_fault(&error).at(error.line(), error.column()),
            })?;
            let whole = item(text[start..stream.byte_offset()].trim_start());
            self.document(
                whole,
                head.items
                    .iter()
                    .flatten()
                    .map(|raw| item(raw.get()))
                    .collect(),
            )?;
            start = stream.byte_offset();
        }
        Ok(())
    }

    fn yaml(&mut self, text: &str) -> Result<()> {
        let item = |node: Node<'_>| {
            Ok((
                Bytes::from(
                    node.value()?
                        .to_string()
                        .into_boxed_str()
                        .into_boxed_bytes(),
                ),
                node.line(),
            ))
        };
        let mut reader = Reader::new(text);
        loop {
            let mut items = Vec::new();
            let Some(document) =
                reader.next_list(&mut |node| item(node).map(|item| items.push(item)))?
            else {
                return Ok(());
            };
            self.document(item(document.root())?, items)?;
        }
    }

    fn document(&mut self, whole: Item, items: Vec<Item>) -> Result<()> {
        let (head, text) = head_of(&whole)?;
        let Some(item_kind) = head.item_kind() else {
            if head.items.is_some() {
                // kubectl prints a List's kind after its items.
                let message = format!(
                    "these items are in no List, so the file may be cut short; {COLLECT_AGAIN}"
                );
                return Err(Error::new("object-invalid", message).on_line(whole.1));
            }
            let managers = managers(&head, text);
            return self.add(head, whole.clone(), managers);
        };
        if items.is_empty() {
            self.known_empty(head.api_version(), item_kind);
        }
        items
            .iter()
            .try_for_each(|item| self.item(&head, head_of(item)?, item.clone()))
    }

    fn item(
        &mut self,
        list: &Head<'_>,
        (mut head, text): (Head<'_>, &str),
        (mut json, line): Item,
    ) -> Result<()> {
        let mut managers = managers(&head, text);
        // The API server leaves these out of a typed list's items.
        if head.kind().is_empty() && json.starts_with(b"{") {
            let names = json!({"apiVersion": list.api_version(), "kind": list.item_kind()});
            json = if head.api_version.is_none()
                && head.kind.is_none()
                && head.metadata.name.is_some()
            {
                let names = names.to_string();
                managers =
                    managers.map(|span| span.start + names.len() - 1..span.end + names.len() - 1);
                [&names.as_bytes()[..names.len() - 1], b",", &json[1..]]
                    .concat()
                    .into()
            } else {
                let mut value: Value = text
                    .parse()
                    .map_err(|error| json_fault(&error).on_line(line))?;
                json_patch::merge(&mut value, &names);
                managers = None;
                value.to_string().into()
            };
            (head.api_version, head.kind) = (
                list.api_version.clone(),
                list.item_kind().map(str::to_owned),
            );
        }
        self.add(head, (json, line), managers)
    }

    fn known_empty(&mut self, api_version: &str, kind: &str) {
        let name = self
            .file
            .rsplit('/')
            .next()
            .and_then(|name| name.rsplit_once('.'))
            .map(|(stem, _)| stem);
        let resource = match name {
            _ if ObjectRef::new(api_version, kind, "", "any").is_valid() => {
                object::resource(api_version, kind)
            }
            Some(stem) => stem.to_ascii_lowercase(),
            None => return,
        };
        self.snapshot
            .objects
            .entry((self.plane, resource))
            .or_default();
    }

    fn index_pod(
        &mut self,
        spec: Option<Berth>,
        owners: Option<&RawValue>,
        pod: &mut Object,
    ) -> Result<()> {
        // Where the head has none, this finds the fault in it.
        pod.node = spec
            .map_or_else(|| pod.view::<Placed>().map(|own| own.spec), Ok)?
            .node_name;
        let (namespace, owners) = (&pod.id.namespace, owners.map_or("[]", RawValue::get));
        if (&self.family.0, &*self.family.1) != (namespace, owners) {
            let owner_references =
                serde_json::from_str(owners).map_err(|error| pod.fault(&json_cause(&error)))?;
            let owner = Metadata {
                owner_references,
                ..Metadata::default()
            }
            .controller(namespace);
            self.family = (namespace.clone(), owners.to_owned(), owner.map(Arc::new));
        }
        pod.pod_owner.clone_from(&self.family.2);
        Ok(())
    }

    fn add(
        &mut self,
        head: Head<'_>,
        (json, line): Item,
        managers: Option<Range<usize>>,
    ) -> Result<()> {
        let Names {
            name,
            namespace,
            uid,
            owner_references,
            ..
        } = head.metadata;
        let [api_version, kind, namespace, name] =
            [head.api_version, head.kind, namespace, name].map(Option::unwrap_or_default);
        let id = ObjectRef {
            plane: self.plane,
            api_version,
            kind,
            namespace,
            name,
        };
        if !id.is_valid() {
            let message =
                format!("this has no valid apiVersion, kind and metadata.name; {COLLECT_AGAIN}");
            return Err(Error::new("object-invalid", message).on_line(line));
        }
        let origin = Some((self.file.clone(), line));
        let mut object = Object {
            id,
            uid,
            node: Box::default(),
            pod_owner: None,
            json,
            managers,
            origin,
        };
        if object.id.is(POD) {
            self.index_pod(head.spec, owner_references, &mut object)?;
        }
        if object.id.is(SECRET) {
            (object.json, object.managers) = (without_data(&object)?, None);
        }
        let objects = self
            .snapshot
            .objects
            .entry((self.plane, object.id.resource()))
            .or_default();
        match Arc::make_mut(objects).entry(object.id.key()) {
            Entry::Vacant(free) => _ = free.insert(object),
            Entry::Occupied(mut taken) if supersedes(&object, taken.get())? => {
                _ = taken.insert(object)
            }
            Entry::Occupied(_) => {}
        }
        Ok(())
    }
}

fn head_of((json, line): &Item) -> Result<(Head<'_>, &str)> {
    let text = text::utf8(json)?;
    Ok((
        Head::of(text).map_err(|error| json_fault(&error).on_line(*line))?,
        text,
    ))
}

fn managers(head: &Head<'_>, text: &str) -> Option<Range<usize>> {
    head.metadata
        .managed_fields
        .map(|raw| text::span_of(text, raw.get()))
}

/// Of two copies of an object, as `kubectl get all` and `kubectl get pods` give, whether the second is newer.
fn supersedes(second: &Object, first: &Object) -> Result<bool> {
    let version = |object: &Object| {
        Head::of(text::utf8(object.json()).ok()?)
            .ok()?
            .metadata
            .resource_version?
            .parse::<u64>()
            .ok()
    };
    match (version(first), version(second)) {
        (Some(first), Some(second)) if first != second => Ok(second > first),
        // Tools differ on whether they print managedFields.
        _ if comparable(first)? == comparable(second)? => Ok(false),
        _ => {
            let other = first.origin.as_ref().map_or(String::new(), |(file, line)| {
                format!(" in {file}, line {line}")
            });
            let message = format!(
                "{} differs from its copy{other}; remove the older one",
                second.id
            );
            Err(Error::new("object-repeated", message)
                .on_line(second.origin.as_ref().map_or(1, |(_, line)| *line)))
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
    for (parent, key) in [
        ("", "data"),
        ("", "stringData"),
        ("/metadata", "annotations"),
    ] {
        value
            .pointer_mut(parent)
            .and_then(Value::as_object_mut)
            .map(|map| map.shift_remove(key));
    }
    Ok(value.to_string().into())
}

pub(super) fn holds_private_key(bytes: &[u8]) -> bool {
    let marks = [
        "PRIVATE KEY-----",
        "client-key-data:",
        "\"client-key-data\"",
    ];
    marks
        .iter()
        .any(|mark| memchr::memmem::find(bytes, mark.as_bytes()).is_some())
}

fn json_fault(error: &serde_json::Error) -> Error {
    if error.is_data() {
        // serde would quote the value, which may be anything that landed in the file.
        Error::new(
            "object-invalid",
            format!("this is not a Kubernetes object or List; {COLLECT_AGAIN}"),
        )
    } else {
        Error::new(
            "json-syntax",
            format!(
                "this is not valid JSON: {}; {COLLECT_AGAIN}",
                json_cause(error)
            ),
        )
    }
}
