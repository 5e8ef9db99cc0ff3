//! The errors that several parts of this module return.

use crate::error::Error;

pub(super) fn invalid(message: impl Into<String>) -> Error {
    Error::new("aws-invalid", message)
}

/// The inventory lacks something that the output of `aws ec2 SUBCOMMAND` would supply.
pub(super) fn missing_output(problem: &str, subcommand: &str) -> Error {
    let message = format!("{problem}; add the output of `aws ec2 {subcommand} --output json`");
    Error::new("aws-input-missing", message)
}
