//! Applies a patch to the documents of a text that it selects.

mod embedded;
mod lists;
mod merge;
mod operations;
mod schema;
mod strategic;

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

pub(crate) use embedded::{edit_mapping, read_mapping};
use serde::Serialize;
use serde_json::Value;

use super::parse::Reader;
use super::rewrite::{Trace, rewrite};
use super::tree::Node;
use crate::error::{Error, Result};
use crate::text;

/// The most bytes that a manifest or a patch may have: 64 MiB.
pub const MAX_BYTES: u64 = 64 << 20;

/// How a patch is read. The names are those of `kubectl patch --type`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum PatchType {
    /// Like `Merge`, but the lists of built-in workloads, Services and Nodes merge by key.
    #[default]
    Strategic,
    /// RFC 7386: mappings merge, `null` removes, and lists are replaced.
    Merge,
    /// RFC 6902: a list of operations.
    Json,
}

impl FromStr for PatchType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match &*name.trim().to_ascii_lowercase() {
            "strategic" => Ok(Self::Strategic),
            "merge" => Ok(Self::Merge),
            "json" => Ok(Self::Json),
            _ => Err(invalid(format!(
                "unknown patch type \"{name}\"; use strategic, merge or json"
            ))),
        }
    }
}

/// A change, and which objects it is for.
///
/// With nothing selected it is for every document, as in kubectl. A strategic or
/// merge patch that has both `kind` and `metadata.name` selects that object.
#[derive(Clone)]
pub struct Patch {
    body: Body,
    /// Kind, name and namespace.
    wanted: Names,
}

#[derive(Clone)]
enum Body {
    Strategic(Value),
    Merge(Value),
    Json(Vec<json_patch::PatchOperation>),
}

type Names = [Option<String>; 3];

fn invalid(message: impl Into<String>) -> Error {
    Error::new("patch-invalid", message)
}

impl Patch {
    /// A patch from anything that serialises, such as a `serde_json::Value`.
    ///
    /// # Errors
    ///
    /// It is not of the shape that its type calls for.
    ///
    /// ```
    /// use kuberefit::manifest::{Patch, PatchType, patch};
    ///
    /// let change = Patch::new(PatchType::Merge, &serde_json::json!({"paused": "on"}))?;
    /// assert_eq!(patch("paused: maybe # why\n", &change)?, "paused: \"on\" # why\n");
    /// # Ok::<(), kuberefit::Error>(())
    /// ```
    pub fn new(patch_type: PatchType, patch: &impl Serialize) -> Result<Self> {
        let json = text::as_yaml(patch)
            .map_err(|error| Error::json("patch-invalid", &error, "pass plain data"))?;
        Self::from_slice(patch_type, json.as_bytes()).map_err(Error::unplaced)
    }

    /// Reads a patch file, in YAML or JSON.
    ///
    /// # Errors
    ///
    /// It does not parse, has several documents or none, or is not of the shape that its type calls for.
    pub fn from_slice(patch_type: PatchType, bytes: &[u8]) -> Result<Self> {
        text::check_size(bytes.len(), MAX_BYTES as usize, "a patch")?;
        let text = text::decode(bytes)?;
        let mut reader = Reader::new(&text);
        let document = reader
            .next_document()?
            .ok_or_else(|| invalid("the patch is empty; write {} for one that changes nothing"))?;
        if let Some(second) = reader.next_document()? {
            return Err(invalid("a second patch starts here; apply one at a time")
                .on_line(second.root().line()));
        }
        let (root, mut value) = (document.root(), document.root().value()?);
        let wanted = Some(names(root))
            .filter(|[kind, name, _]| kind.is_some() && name.is_some())
            .unwrap_or_default();
        // A kind that selects does so in any case, so it must not be written as it is spelt.
        if let (Some(fields), Some(_)) = (value.as_object_mut(), &wanted[0]) {
            fields.shift_remove("kind");
        }
        let body = match patch_type {
            PatchType::Json => Body::Json(operations::read(root)?),
            // RFC 7386 would put such a patch in the document's place, which nobody means.
            _ if !value.is_object() => {
                return Err(invalid("a strategic or merge patch is a mapping; a list of operations has the type json")
                    .on_line(root.line()));
            }
            PatchType::Merge => Body::Merge(value),
            PatchType::Strategic => Body::Strategic(value),
        };
        Ok(Self { body, wanted })
    }

    /// Selects the objects of a kind. Case does not matter.
    #[must_use]
    pub fn kind(self, kind: impl Into<String>) -> Self {
        self.wanting(0, kind.into())
    }

    /// Selects the objects of a name.
    #[must_use]
    pub fn name(self, name: impl Into<String>) -> Self {
        self.wanting(1, name.into())
    }

    /// Selects the objects that say they are in a namespace.
    #[must_use]
    pub fn namespace(self, namespace: impl Into<String>) -> Self {
        self.wanting(2, namespace.into())
    }

    fn wanting(mut self, index: usize, value: String) -> Self {
        self.wanted[index] = Some(value.trim().to_owned());
        self
    }

    fn selects(&self, [kind, name, namespace]: &Names) -> bool {
        let [wanted_kind, wanted_name, wanted_namespace] = &self.wanted;
        wanted_kind.as_ref().is_none_or(|wanted| {
            kind.as_ref()
                .is_some_and(|kind| kind.eq_ignore_ascii_case(wanted))
        }) && (wanted_name.is_none() || wanted_name == name)
            && (wanted_namespace.is_none() || wanted_namespace == namespace)
    }

    /// `list` is the `apiVersion` and kind that a typed List gives its items.
    fn apply(
        &self,
        object: &mut Value,
        trace: &mut Trace,
        list: (Option<&str>, Option<&str>),
    ) -> Result<()> {
        let kind = object["kind"].as_str().or(list.1);
        let scope = embedded::Scope::top(kind.is_some());
        match &self.body {
            Body::Strategic(patch) => strategic::apply(
                object,
                patch,
                schema::of(object["apiVersion"].as_str().or(list.0), kind),
                scope,
            ),
            Body::Merge(patch) => merge::apply(object, patch, scope),
            Body::Json(list) => operations::apply(object, trace, list, scope),
        }
    }
}

// The change stays out: it may set a Secret's data.
impl fmt::Debug for Patch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Patch")
            .field("selects", &describe(&self.wanted))
            .finish_non_exhaustive()
    }
}

fn names(object: Node<'_>) -> Names {
    let metadata = object.get("metadata");
    let nodes = [
        object.get("kind"),
        metadata.and_then(|node| node.get("name")),
        metadata.and_then(|node| node.get("namespace")),
    ];
    nodes.map(|node| Some(node?.text()?.to_owned()))
}

fn describe([kind, name, namespace]: &Names) -> String {
    let name = name
        .as_ref()
        .map_or(String::new(), |name| format!(" \"{name}\""));
    let namespace = namespace.as_ref().map_or(String::new(), |namespace| {
        format!(" in the namespace \"{namespace}\"")
    });
    format!("{}{name}{namespace}", kind.as_deref().unwrap_or("object"))
}

/// Patches a YAML or JSON text, which must be UTF-8, and keeps every byte that need not change.
///
/// The items of a `List` are selected like documents. Where the patch goes on into
/// a string that holds YAML or JSON, that is edited in place in the same way.
///
/// # Errors
///
/// The text is invalid anywhere or over a limit, the patch selects nothing or
/// does not apply, or the edit would change another value too, as through an alias.
///
/// ```
/// use kuberefit::manifest::{Patch, PatchType, patch};
///
/// let before = "kind: ConfigMap\ndata:\n  config: |\n    mode: iptables # default\n";
/// let change = Patch::from_slice(PatchType::Merge, b"data: {config: {mode: ipvs}}")?;
/// assert_eq!(patch(before, &change)?, before.replace("iptables", "ipvs"));
/// assert_eq!(patch(before, &change.kind("Secret")).unwrap_err().code(), "patch-no-target");
/// # Ok::<(), kuberefit::Error>(())
/// ```
pub fn patch(text: impl AsRef<[u8]>, patch: &Patch) -> Result<String> {
    text::check_size(text.as_ref().len(), MAX_BYTES as usize, "a manifest")?;
    let text = text::utf8(text.as_ref())?;
    match run(text, patch, true)? {
        Some(patched) => Ok(patched),
        None => run(text, patch, false).map(Option::unwrap_or_default),
    }
}

/// An object of a document, and where it is.
struct Candidate {
    names: Names,
    line: usize,
    is_mapping: bool,
    /// Its own text, if it is a List's item that can be edited alone.
    span: Option<Range<usize>>,
}

/// With `by_item`, no List is held whole, and the result is `None` if one has to be.
fn run(text: &str, patch: &Patch, by_item: bool) -> Result<Option<String>> {
    let candidate = |object: Node<'_>| Candidate {
        names: names(object),
        line: object.line(),
        is_mapping: object.pairs().is_some(),
        span: lists::span(text, object),
    };
    let mut reader = Reader::new(text);
    let (mut changes, mut passed_over, mut is_found) = (Vec::new(), Vec::new(), false);
    loop {
        let mut streamed = Vec::new();
        let mut on_item = |item: Node<'_>| {
            streamed.push(candidate(item));
            Ok(())
        };
        let Some(document) = (if by_item {
            reader.next_list(&mut on_item)
        } else {
            reader.next_document()
        })?
        else {
            break;
        };
        let (root, own) = (document.root(), names(document.root()));
        let is_wanted_whole = patch.wanted[0].is_some() && patch.selects(&own);
        // A List has no name, unlike an object whose kind merely ends so.
        let item_kind = own[0].as_deref().and_then(|kind| kind.strip_suffix("List"));
        let item_kind =
            item_kind.filter(|kind| !is_wanted_whole && (kind.is_empty() || own[1].is_none()));
        let items = item_kind.and_then(|_| root.get("items")?.items());
        let (is_list, is_streamed) = (items.is_some(), !streamed.is_empty());
        if is_streamed && !(is_list && lists::is_separable(&document)) {
            return Ok(None);
        }
        let list = (
            root.get("apiVersion").and_then(Node::text),
            item_kind.filter(|kind| is_list && !kind.is_empty()),
        );
        let objects = if is_streamed {
            streamed
        } else {
            items.map_or_else(
                || vec![candidate(root)],
                |items| items.map(candidate).collect(),
            )
        };

        let mut targets = Vec::new();
        for (index, mut object) in objects
            .into_iter()
            .enumerate()
            .filter(|(_, object)| object.is_mapping || !is_list)
        {
            object.names[0] = object.names[0].take().or(list.1.map(str::to_owned));
            if patch.selects(&object.names) {
                targets.push((index, object))
            } else {
                passed_over.push(object.names)
            }
        }
        is_found |= !targets.is_empty() || patch.wanted == Names::default();
        if is_streamed {
            for (_, Candidate { span, .. }) in targets {
                let edited = span.and_then(|span| {
                    Some((
                        span.clone(),
                        lists::edit(&text[span], |item, trace| patch.apply(item, trace, list))?,
                    ))
                });
                let Some(change) = edited else {
                    return Ok(None);
                };
                changes.push(change);
            }
        } else if !targets.is_empty() {
            changes.extend(rewrite(&document, |value, trace| {
                targets.iter().try_for_each(|(index, target)| {
                    let applied = match is_list {
                        true => {
                            lists::in_item(value, trace, Some("items"), *index, |item, trace| {
                                patch.apply(item, trace, list)
                            })
                        }
                        false => patch.apply(value, trace, list),
                    };
                    applied.map_err(|error| error.on_line(target.line))
                })
            })?);
        }
    }
    if is_found {
        Ok(Some(text::splice(text, changes)))
    } else {
        Err(no_target(&patch.wanted, passed_over))
    }
}

fn no_target(wanted: &Names, mut present: Vec<Names>) -> Error {
    let distance = |found: &Names| -> usize {
        let pairs = wanted.iter().zip(found).filter_map(|(wanted, found)| {
            Some((wanted.as_deref()?, found.as_deref().unwrap_or("")))
        });
        let short = |text: &str| text.chars().take(64).collect::<String>().to_lowercase();
        pairs
            .map(|(wanted, found)| strsim::damerau_levenshtein(&short(wanted), &short(found)))
            .sum()
    };
    present.sort_by_cached_key(distance);
    let message = match present.is_empty() {
        true => "there is no document here to patch".to_owned(),
        false => format!(
            "there is no {} here; the nearest: {}",
            describe(wanted),
            text::listed(present.iter().take(3).map(describe))
        ),
    };
    Error::new("patch-no-target", message)
}
