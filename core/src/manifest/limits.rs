//! Limits that keep a small input from growing into a value that exhausts memory or the stack.

use serde_json::Value;

use crate::error::Error;

/// The deepest nesting allowed, with aliases expanded. Large CRDs reach about 40.
pub(super) const MAX_DEPTH: usize = 100;
/// The most that the aliases of one file may add to it, in estimated bytes of memory.
pub(super) const MAX_EXPANSION: usize = 32 << 20;
/// Roughly how much memory a value takes, apart from its text.
const BYTES_PER_VALUE: usize = 64;

/// The size of a YAML value with its aliases expanded.
#[derive(Clone, Copy)]
pub(super) struct Size {
    /// An estimate of the memory that it takes.
    pub bytes: usize,
    /// How many levels of collections it has. A scalar has none.
    pub depth: usize,
}

impl Size {
    pub(super) const EMPTY_COLLECTION: Self = Self {
        bytes: BYTES_PER_VALUE,
        depth: 1,
    };

    pub(super) fn of_scalar(text: &str) -> Self {
        Self {
            bytes: BYTES_PER_VALUE + text.len(),
            depth: 0,
        }
    }

    pub(super) fn of_value(value: &Value) -> Self {
        let mut size = Self::EMPTY_COLLECTION;
        match value {
            Value::Array(items) => {
                for item in items {
                    size.add_child(Self::of_value(item));
                }
            }
            Value::Object(map) => {
                for (key, value) in map {
                    size.add_child(Self::of_scalar(key));
                    size.add_child(Self::of_value(value));
                }
            }
            _ => return Self::of_scalar(value.as_str().unwrap_or_default()),
        }
        size
    }

    pub(super) fn add_child(&mut self, child: Self) {
        self.bytes += child.bytes;
        self.depth = self.depth.max(child.depth + 1);
    }
}

pub(super) fn too_deep() -> Error {
    let message =
        format!("this is nested over {MAX_DEPTH} levels deep; check that it is the right file");
    Error::new("too-deep", message)
}
