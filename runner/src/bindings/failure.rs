//! The one error type that the bindings convert into their language's exceptions.

use std::any::Any;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use futures_util::FutureExt;
use kuberefit::cidr::CidrError;
use serde::Serialize;

use crate::ErrorKind;

/// These codes are about the cluster, but Python programs rely on catching them as an `InputError`.
const RAISED_AS_INPUT_ERRORS: [&str; 2] = ["admission-changes-spec", "own-pod"];

#[derive(Debug, Serialize)]
pub struct Failure {
    pub code: &'static str,
    pub message: String,
    pub file: Option<String>,
    pub line: Option<usize>,
}

pub type Outcome<T> = Result<T, Failure>;

impl Failure {
    pub(super) fn new(code: &'static str, message: impl Display) -> Self {
        Self {
            code,
            message: message.to_string(),
            file: None,
            line: None,
        }
    }

    /// Tells whether the cause is the state of the cluster, and not the caller's input.
    pub fn is_about_cluster(&self) -> bool {
        ErrorKind::of(self.code) != ErrorKind::Input && !RAISED_AS_INPUT_ERRORS.contains(&self.code)
    }

    fn from_panic(payload: Box<dyn Any + Send>) -> Self {
        let message = if let Some(formatted) = payload.downcast_ref::<String>() {
            formatted.as_str()
        } else if let Some(literal) = payload.downcast_ref::<&str>() {
            literal
        } else {
            "it panicked"
        };
        Self::new("internal", format!("kuberefit has a bug: {message}"))
    }
}

impl From<kuberefit::Error> for Failure {
    fn from(error: kuberefit::Error) -> Self {
        crate::Error::from(error).into()
    }
}

impl From<CidrError> for Failure {
    fn from(error: CidrError) -> Self {
        Self::new(error.code(), error)
    }
}

impl From<crate::Error> for Failure {
    fn from(error: crate::Error) -> Self {
        Self {
            code: error.code(),
            message: error.to_string(),
            file: error.file().map(str::to_owned),
            line: error.line(),
        }
    }
}

/// Runs `work`, and turns a panic into a failure with the code `internal`.
///
/// A run that panics does not clean up. It can be resumed, as if the process had been killed.
pub fn catch_panic<T, E: Into<Failure>>(work: impl FnOnce() -> Result<T, E>) -> Outcome<T> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(result) => result.map_err(Into::into),
        Err(payload) => Err(Failure::from_panic(payload)),
    }
}

/// Like [`catch_panic`], for a future.
pub async fn catch_panic_async<T, E: Into<Failure>>(
    work: impl Future<Output = Result<T, E>>,
) -> Outcome<T> {
    match AssertUnwindSafe(work).catch_unwind().await {
        Ok(result) => result.map_err(Into::into),
        Err(payload) => Err(Failure::from_panic(payload)),
    }
}
