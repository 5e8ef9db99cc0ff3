//! Patches YAML and JSON manifests, changing only the bytes that must change.
//!
//! Values are read as kubectl reads them: `0644` is 420, `on` is true, and the
//! last of two duplicate keys counts. After an edit, the document is parsed again and
//! compared with the intended value. If they differ, the result is an error.
//!
//! # Example
//!
//! ```
//! use kuberefit::manifest::{self, Patch, PatchType};
//!
//! let before = "kind: Deployment\nspec:\n  replicas: 2 # at night\n  mode: 0644\n";
//! let change = Patch::from_slice(PatchType::Strategic, b"spec: {replicas: 3}")?;
//! let change = change.kind("Deployment");
//! assert_eq!(manifest::patch(before, &change)?, before.replace("replicas: 2", "replicas: 3"));
//! # Ok::<(), kuberefit::Error>(())
//! ```
//!
//! # Limits
//!
//! Editing an anchored value is refused if an alias would change with it. A value that moves to
//! another key or list is rewritten, and loses its comments.

mod ambiguity;
mod field;
mod limits;
mod parse;
mod parts;
mod patch;
mod path;
mod rewrite;
mod scalar;
mod tree;

pub(crate) use field::{Selector, edit_object, find_string, read_object, set_string};
pub(crate) use parse::Reader;
pub(crate) use parts::without_inner_marks;
pub use patch::{MAX_BYTES, Patch, PatchType, patch};
pub(crate) use patch::{edit_mapping, read_mapping};
pub(crate) use path::FieldPath;
pub(crate) use rewrite::{edit_each_document, to_yaml};
pub(crate) use tree::Node;
