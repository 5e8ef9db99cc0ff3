//! Why reading or writing failed.

use std::io;
use std::path::PathBuf;

/// Why reading or writing failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// What was read makes no sense.
    #[error(transparent)]
    Input(#[from] kuberefit::Error),
    /// The system refused.
    #[error("{path:?}: {source}")]
    #[non_exhaustive]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// The system's reason.
        source: io::Error,
    },
    /// A folder cannot be used for a snapshot.
    #[error("{path:?} {problem}")]
    #[non_exhaustive]
    Folder {
        /// The folder, or the entry of it at fault.
        path: PathBuf,
        /// What is wrong, and what to do.
        problem: &'static str,
    },
    /// A folder holds more than [`kuberefit::Snapshot::MAX_BYTES`].
    #[error("{path:?} takes the snapshot past {} GiB; leave some kinds out", kuberefit::Snapshot::MAX_BYTES >> 30)]
    #[non_exhaustive]
    TooLarge {
        /// The file with which the limit is passed.
        path: PathBuf,
    },
}

impl Error {
    /// A stable name for this kind of failure.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Input(error) => error.code(),
            Self::Io { .. } => "io",
            Self::Folder { .. } => "snapshot-folder",
            Self::TooLarge { .. } => "too-large",
        }
    }
}
