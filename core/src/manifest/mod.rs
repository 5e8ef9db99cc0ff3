//! Reads YAML and JSON as kubectl does, and edits them by splicing the text.
//!
//! An edit replaces only the bytes of the value that changes. The result is
//! parsed again and compared with the intended value before it is returned.

mod edit;
mod parse;
mod path;
mod scalar;
mod tree;

pub(crate) use edit::{Selector, find_string, set_string};
pub(crate) use parse::Reader;
pub(crate) use path::FieldPath;
pub(crate) use tree::Node;
