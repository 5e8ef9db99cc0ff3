//! Applies a patch to the documents of a text that it selects.

mod embedded;
mod merge;
mod operations;
mod schema;
mod strategic;

use std::fmt;
use std::str::FromStr;

use serde::Serialize;
use serde_json::Value;

use super::parse::Reader;
use super::rewrite::rewrite;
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
            _ => Err(invalid(format!("unknown patch type \"{name}\"; use strategic, merge or json"))),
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
    pub fn new(kind: PatchType, patch: &impl Serialize) -> Result<Self> {
        let json =
            serde_json::to_vec(patch).map_err(|error| Error::json("patch-invalid", &error, "pass plain data"))?;
        Self::from_slice(kind, &json).map_err(Error::unplaced)
    }

    /// Reads a patch file, in YAML or JSON.
    ///
    /// # Errors
    ///
    /// It does not parse, has several documents or none, or is not of the shape that its type calls for.
    pub fn from_slice(kind: PatchType, bytes: &[u8]) -> Result<Self> {
        text::check_size(bytes.len(), MAX_BYTES as usize, "a patch")?;
        let text = text::decode(bytes)?;
        let mut reader = Reader::new(&text);
        let document = reader
            .next_document()?
            .ok_or_else(|| invalid("the patch is empty; write {} for one that changes nothing"))?;
        if let Some(second) = reader.next_document()? {
            return Err(invalid("a second patch starts here; apply one at a time").on_line(second.root().line()));
        }
        let (root, value) = (document.root(), document.root().value()?);
        let wanted = Some(names(root)).filter(|[kind, name, _]| kind.is_some() && name.is_some()).unwrap_or_default();
        let body = match kind {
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
        wanted_kind.as_ref().is_none_or(|wanted| kind.as_ref().is_some_and(|kind| kind.eq_ignore_ascii_case(wanted)))
            && (wanted_name.is_none() || wanted_name == name)
            && (wanted_namespace.is_none() || wanted_namespace == namespace)
    }

    /// `list` is the `apiVersion` and kind that a typed List gives its items.
    fn apply(&self, object: &mut Value, list: (Option<&str>, Option<&str>)) -> Result<()> {
        let kind = object["kind"].as_str().or(list.1);
        let scope = embedded::Scope::top(kind.is_some());
        match &self.body {
            Body::Strategic(patch) => {
                strategic::apply(object, patch, schema::of(object["apiVersion"].as_str().or(list.0), kind), scope)
            }
            Body::Merge(patch) => merge::apply(object, patch, scope),
            Body::Json(list) => operations::apply(object, list, scope),
        }
    }
}

// The change stays out: it may set a Secret's data.
impl fmt::Debug for Patch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Patch").field("selects", &describe(&self.wanted)).finish_non_exhaustive()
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
    let name = name.as_ref().map_or(String::new(), |name| format!(" \"{name}\""));
    let namespace = namespace.as_ref().map_or(String::new(), |namespace| format!(" in the namespace \"{namespace}\""));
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
    let mut reader = Reader::new(text);
    let (mut changes, mut passed_over, mut is_found) = (Vec::new(), Vec::new(), false);
    while let Some(document) = reader.next_document()? {
        let (root, own) = (document.root(), names(document.root()));
        let is_wanted_whole = patch.wanted[0].is_some() && patch.selects(&own);
        let item_kind = own[0].as_deref().and_then(|kind| kind.strip_suffix("List")).filter(|_| !is_wanted_whole);
        let items = item_kind.and_then(|_| root.get("items")?.items());
        let list =
            (root.get("apiVersion").and_then(Node::text), item_kind.filter(|kind| items.is_some() && !kind.is_empty()));
        let objects: Vec<(Option<usize>, Node<'_>)> =
            items.map_or_else(|| vec![(None, root)], |items| (0..).map(Some).zip(items).collect());

        let mut targets = Vec::new();
        for (index, object) in objects {
            let mut found = names(object);
            found[0] = found[0].take().or(list.1.map(str::to_owned));
            if patch.selects(&found) { targets.push((index, object.line())) } else { passed_over.push(found) }
        }
        if !targets.is_empty() {
            is_found = true;
            changes.extend(rewrite(&document, |value| {
                targets.iter().try_for_each(|&(index, line)| {
                    let object = if let Some(index) = index { &mut value["items"][index] } else { &mut *value };
                    patch.apply(object, list).map_err(|error| error.on_line(line))
                })
            })?);
        }
    }
    if is_found { Ok(text::splice(text, changes)) } else { Err(no_target(&patch.wanted, passed_over)) }
}

fn no_target(wanted: &Names, mut present: Vec<Names>) -> Error {
    let distance = |found: &Names| -> usize {
        let pairs = wanted
            .iter()
            .zip(found)
            .filter_map(|(wanted, found)| Some((wanted.as_deref()?, found.as_deref().unwrap_or(""))));
        let short = |text: &str| text.chars().take(64).collect::<String>().to_lowercase();
        pairs.map(|(wanted, found)| strsim::damerau_levenshtein(&short(wanted), &short(found))).sum()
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
