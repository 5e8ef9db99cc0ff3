//! Why reading, writing or acting failed.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use kuberefit::__runner::{TransientError, printable};

/// Why reading, writing or acting failed. The message says what to do.
///
/// ```
/// # tokio::runtime::Runtime::new()?.block_on(async {
/// let error = kuberefit_runner::load("no-such-folder").await.unwrap_err();
/// assert_eq!((error.code(), error.line()), ("io", None));
/// # });
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(Cause);

#[derive(Debug, thiserror::Error)]
enum Cause {
    /// What was read makes no sense, or what was observed does not let the plan go on.
    #[error(transparent)]
    Core(kuberefit::Error),
    /// The API server, a node, a journal or a folder cannot be used.
    #[error("{}", printable(message))]
    Access { code: &'static str, message: String },
    #[error("{path:?}: {source}")]
    Io { path: PathBuf, source: io::Error },
}

impl From<kuberefit::Error> for Error {
    fn from(error: kuberefit::Error) -> Self {
        Self(Cause::Core(error))
    }
}

impl Error {
    pub(crate) fn access(code: &'static str, message: impl Into<String>) -> Self {
        Self(Cause::Access {
            code,
            message: message.into(),
        })
    }

    /// A stable name for this kind of failure, such as `wrong-cluster`.
    pub fn code(&self) -> &'static str {
        match &self.0 {
            Cause::Core(error) => error.code(),
            Cause::Access { code, .. } => code,
            Cause::Io { source, .. } if source.kind() == io::ErrorKind::FileTooLarge => "too-large",
            Cause::Io { .. } => "io",
        }
    }

    /// The file whose content is at fault. In a snapshot, its path inside the folder.
    pub fn file(&self) -> Option<&str> {
        if let Cause::Core(error) = &self.0 {
            error.file()
        } else {
            None
        }
    }

    /// The line at fault, counted from 1.
    pub fn line(&self) -> Option<usize> {
        if let Cause::Core(error) = &self.0 {
            error.line()
        } else {
            None
        }
    }
}

pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |source| {
        Error(Cause::Io {
            path: path.to_owned(),
            source,
        })
    }
}

/// A file's size, unless it is past a limit.
pub(crate) fn within(size: u64, limit: u64) -> io::Result<u64> {
    let message = || {
        format!(
            "this may have at most {} MiB; check that it is the right file",
            limit >> 20
        )
    };
    if size <= limit {
        Ok(size)
    } else {
        Err(io::Error::new(io::ErrorKind::FileTooLarge, message()))
    }
}

/// A failure, and whether trying again could help.
#[derive(Debug)]
pub(crate) enum Fault {
    Transient(TransientError),
    Final(Error),
}

impl Fault {
    pub(crate) fn passing(why: impl Into<String>) -> Self {
        Self::Transient(TransientError::new(why))
    }

    pub(crate) fn into_error(self) -> Error {
        match self {
            Self::Transient(setback) => Error::access("unreachable", setback.why),
            Self::Final(error) => error,
        }
    }
}

impl<E: Into<Error>> From<E> for Fault {
    fn from(error: E) -> Self {
        Self::Final(error.into())
    }
}

/// Outside a step, a fault that outlasts these is more likely a wrong setting, and is reported at once.
pub(crate) const PAUSES: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(2)];

/// Evaluates a `Result<_, Fault>` again after each of the [`PAUSES`], while its fault is a passing one.
macro_rules! patiently {
    ($attempt:expr) => {{
        let mut pauses = $crate::error::PAUSES.into_iter();
        loop {
            match ($attempt, pauses.next()) {
                (Err($crate::error::Fault::Transient(setback)), Some(pause)) => {
                    tokio::time::sleep(pause.max(setback.retry_after)).await;
                }
                (outcome, _) => break outcome,
            }
        }
    }};
}
pub(crate) use patiently;
