//! The two ways in which deciding on subnets can end early.

use crate::error::Error;
use crate::finding::Finding;

pub(super) enum Stop {
    /// The caller still gets a plan, which holds this blocker.
    Blocked(Box<Finding>),
    /// The input cannot be read, so the caller gets this error.
    Failed(Error),
}

impl From<Finding> for Stop {
    fn from(blocker: Finding) -> Self {
        Self::Blocked(Box::new(blocker))
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}
