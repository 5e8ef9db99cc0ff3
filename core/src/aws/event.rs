//! Finds a failure in an Event.

use serde::Serialize;

use super::{Failure, invalid, read_log};
use crate::error::Error;

/// The failure that an Event of `v1` or `events.k8s.io/v1` reports, if it is about a load balancer's subnets.
///
/// # Errors
///
/// `aws-invalid` for anything but one Event.
///
/// ```
/// let event = serde_json::json!({"kind": "Event", "message": "Not enough IP space available in subnet-0a."});
/// assert_eq!(kuberefit::aws::read_event(&event)?.unwrap().subnet.unwrap(), "subnet-0a");
/// # Ok::<(), kuberefit::Error>(())
/// ```
pub fn read_event(event: &impl Serialize) -> Result<Option<Failure>, Error> {
    let event = serde_json::to_value(event).unwrap_or_default();
    let about = [&event["involvedObject"], &event["regarding"]]
        .into_iter()
        .find(|about| about.is_object());
    if about.is_none() && (event["kind"] != "Event" || event.get("api_version").is_some()) {
        return Err(invalid(
            "one Event is expected here, such as an item of `kubectl get events -o json`",
        ));
    }
    let service = about
        .filter(|about| about["kind"] == "Service")
        .and_then(|about| {
            let namespace = about["namespace"]
                .as_str()
                .or(event["metadata"]["namespace"].as_str())?;
            Some(format!("{namespace}/{}", about["name"].as_str()?))
        });
    let said = event["message"]
        .as_str()
        .or(event["note"].as_str())
        .unwrap_or_default();
    Ok(read_log(said)?.into_iter().next().map(|failure| Failure {
        service,
        line: None,
        ..failure
    }))
}
