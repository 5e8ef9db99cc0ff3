//! The crate's public error, and the internal distinction between transient and final failures.

use std::io;
use std::path::{Path, PathBuf};

use kuberefit::__runner::{TransientError, printable};

/// Why a capture, a run or a file operation failed. The message says what to do.
///
/// ```
/// # tokio::runtime::Runtime::new()?.block_on(async {
/// let error = kuberefit_runner::load("no-such-folder").await.unwrap_err();
/// assert_eq!((error.code(), error.line()), ("io", None));
/// assert_eq!(error.kind(), kuberefit_runner::ErrorKind::Input);
/// # });
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(Cause);

/// What a caller can do about an [`Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An intent, plan, snapshot, journal or option cannot be used. Correct it.
    Input,
    /// Another run is going on, or something did not answer in time. Try the same call again later.
    Temporary,
    /// The cluster no longer fits the plan. Capture and plan again, or restore what has changed.
    Stale,
    /// The caller stopped the run. The same call resumes it.
    Stopped,
    /// The cluster or a host has refused, or is the wrong one. A person must look at it.
    Cluster,
}

impl ErrorKind {
    pub(crate) fn of(code: &str) -> Self {
        match code {
            "busy" | "lease-lost" | "timeout" | "unreachable" => Self::Temporary,
            "conflict" | "plan-stale" => Self::Stale,
            "stopped" => Self::Stopped,
            "admission-changes-spec"
            | "api-refused"
            | "forbidden"
            | "no-way-back"
            | "node-failed"
            | "not-root"
            | "own-pod"
            | "reverted"
            | "wrong-cluster"
            | "wrong-host" => Self::Cluster,
            _ => Self::Input,
        }
    }
}

#[derive(Debug, thiserror::Error)]
enum Cause {
    /// An input is invalid, or the cluster's state does not let the plan continue.
    #[error(transparent)]
    Core(kuberefit::Error),
    /// The API server, a node, a journal or a folder cannot be used.
    #[error("{}", printable(message))]
    Runner { code: &'static str, message: String },
    #[error("{path:?}: {source}")]
    Io { path: PathBuf, source: io::Error },
}

impl From<kuberefit::Error> for Error {
    fn from(error: kuberefit::Error) -> Self {
        Self(Cause::Core(error))
    }
}

impl Error {
    pub(crate) fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self(Cause::Runner {
            code,
            message: message.into(),
        })
    }

    /// Returns a stable name for this kind of failure, such as `wrong-cluster`.
    pub fn code(&self) -> &'static str {
        match &self.0 {
            Cause::Core(error) => error.code(),
            Cause::Runner { code, .. } => code,
            Cause::Io { source, .. } if source.kind() == io::ErrorKind::FileTooLarge => "too-large",
            Cause::Io { .. } => "io",
        }
    }

    /// Returns the class of the failure, which says whether it is worth trying again.
    pub fn kind(&self) -> ErrorKind {
        ErrorKind::of(self.code())
    }

    /// Returns the file whose content is wrong. For a snapshot, this is a path inside its folder.
    pub fn file(&self) -> Option<&str> {
        match &self.0 {
            Cause::Core(error) => error.file(),
            _ => None,
        }
    }

    /// Returns the number of the line that is wrong, counted from 1.
    pub fn line(&self) -> Option<usize> {
        match &self.0 {
            Cause::Core(error) => error.line(),
            _ => None,
        }
    }
}

/// Returns a function for `map_err` that adds the path to an I/O error.
pub(crate) fn io_error(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |source| {
        Error(Cause::Io {
            path: path.to_owned(),
            source,
        })
    }
}

/// Why one attempt at a request or a host operation failed, and whether a retry could help.
#[derive(Debug)]
pub(crate) enum AttemptError {
    Transient(TransientError),
    Final(Error),
}

impl AttemptError {
    pub(crate) fn transient(message: impl Into<String>) -> Self {
        Self::Transient(TransientError::new(message))
    }

    /// Converts this to the public error, once no more retries will be made. A transient error gets
    /// the code `unreachable`.
    pub(crate) fn into_error(self) -> Error {
        match self {
            Self::Transient(error) => Error::new("unreachable", error.why),
            Self::Final(error) => error,
        }
    }
}

impl<E: Into<Error>> From<E> for AttemptError {
    fn from(error: E) -> Self {
        Self::Final(error.into())
    }
}
