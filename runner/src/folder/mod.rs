//! Snapshot folders on disk.

mod read;
mod write;

pub use read::load;
pub use write::save;
pub(crate) use write::{check_can_hold_capture, write_capture};
