//! Patches YAML and JSON manifests, changing only the bytes that must change.
//!
//! Values are read as kubectl reads them: `0644` is 420, `on` is true, and the
//! last of two equal keys counts. After an edit, the document is parsed again and
//! compared with the intended value. A mismatch is an error, never output.
//!
//! # Example
//!
//! ```
//! use kuberefit::manifest::{self, Patch, PatchType};
//!
//! let before = "kind: Deployment\nspec:\n  replicas: 2 # at night\n  mode: 0644\n";
//! let change = Patch::from_slice(PatchType::Strategic, b"spec: {replicas: 3}")?.kind("Deployment");
//! assert_eq!(manifest::patch(before, &change)?, before.replace("replicas: 2", "replicas: 3"));
//! # Ok::<(), kuberefit::Error>(())
//! ```
//!
//! # Limits
//!
//! An edit to an anchored node that its aliases would share is refused. A value
//! that moves to another key or list is written anew, without the comments in it.

mod ambiguity;
mod field;
mod limits;
mod parse;
mod patch;
mod path;
mod rewrite;
mod scalar;
mod tree;

pub(crate) use field::{Selector, find_string, set_string};
pub(crate) use parse::Reader;
pub use patch::{MAX_BYTES, Patch, PatchType, patch};
pub(crate) use patch::{edit_mapping, read_mapping};
pub(crate) use path::FieldPath;
pub(crate) use rewrite::to_yaml;
pub(crate) use tree::Node;
