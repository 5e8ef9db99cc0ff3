//! Finds a load balancer's failure in an Event.

use serde::Serialize;
use serde_json::Value;

use super::errors::invalid;
use super::failure::Failure;
use super::log::read_log;
use crate::error::Error;

/// Returns the failure that an Event reports, if it is about a load balancer's subnets.
///
/// The Event's API version may be `v1` or `events.k8s.io/v1`.
///
/// # Errors
///
/// `aws-invalid` if the value is anything but a single Event.
///
/// ```
/// let message = "Not enough IP space available in subnet-0a.";
/// let event = serde_json::json!({"kind": "Event", "message": message});
/// assert_eq!(kuberefit::aws::read_event(&event)?.unwrap().subnet.unwrap(), "subnet-0a");
/// # Ok::<(), kuberefit::Error>(())
/// ```
pub fn read_event(event: &impl Serialize) -> Result<Option<Failure>, Error> {
    let event = serde_json::to_value(event).unwrap_or_default();
    // The subject is the object that the Event is about. Each API version has its own key for it.
    let subject = ["involvedObject", "regarding"]
        .into_iter()
        .map(|key| &event[key])
        .find(|subject| subject.is_object());
    // The Python client's `to_dict` uses snake_case keys, which would hide the Event's subject.
    let has_snake_case_keys = event.get("api_version").is_some();
    if subject.is_none() && (event["kind"] != "Event" || has_snake_case_keys) {
        return Err(invalid(
            "one Event is expected here, such as an item of `kubectl get events -o json`",
        ));
    }

    let message = event["message"].as_str().or(event["note"].as_str());
    let failures = read_log(message.unwrap_or_default())?;
    let Some(mut failure) = failures.into_iter().next() else {
        return Ok(None);
    };
    failure.service = subject.and_then(|subject| service_name(subject, &event));
    failure.line = None;
    Ok(Some(failure))
}

/// The subject of an Event as `namespace/name`, if it is a Service.
fn service_name(subject: &Value, event: &Value) -> Option<String> {
    if subject["kind"] != "Service" {
        return None;
    }
    let event_namespace = event["metadata"]["namespace"].as_str();
    let namespace = subject["namespace"].as_str().or(event_namespace)?;
    let name = subject["name"].as_str()?;
    Some(format!("{namespace}/{name}"))
}
