//! Checks that the user has the RBAC permissions that a run needs, before its first step.
//!
//! A `Right` is one such permission: a verb on a resource.

use futures_util::{StreamExt, stream};
use kuberefit::__runner::Right;

use crate::connections::Connections;
use crate::error::{AttemptError, Error};
use crate::retry::with_retries;

const MAX_CONCURRENT_REVIEWS: usize = 8;
/// How many of the missing permissions an error lists.
const MAX_LISTED: usize = 12;

/// Fails with the code `forbidden` unless the API server grants all of `rights`.
pub(crate) async fn check_rights(
    connections: &Connections,
    rights: Vec<Right>,
) -> Result<(), Error> {
    let reviews: Vec<_> = stream::iter(rights)
        .map(|right| describe_if_missing(connections, right))
        .buffered(MAX_CONCURRENT_REVIEWS)
        .collect()
        .await;
    let mut missing = Vec::new();
    for review in reviews {
        if let Some(description) = review.map_err(AttemptError::into_error)? {
            missing.push(description);
        }
    }
    if missing.is_empty() {
        return Ok(());
    }

    let unlisted = missing.len().saturating_sub(MAX_LISTED);
    missing.truncate(MAX_LISTED);
    if unlisted > 0 {
        missing.push(format!("and {unlisted} more"));
    }
    let missing = missing.join(", ");
    let message = format!("the plan or its rollback needs permissions that you lack: {missing}");
    Err(Error::new("forbidden", message))
}

/// Returns words such as `patch nodes w1` if the user does not have the permission.
async fn describe_if_missing(
    connections: &Connections,
    right: Right,
) -> Result<Option<String>, AttemptError> {
    let api = connections.api_for(&right.at)?;
    if with_retries(|| api.is_allowed(&right)).await? {
        return Ok(None);
    }
    let mut description = format!("{} {}", right.verb, right.at);
    if !right.subresource.is_empty() {
        description.push('/');
        description.push_str(right.subresource);
    }
    Ok(Some(description))
}
