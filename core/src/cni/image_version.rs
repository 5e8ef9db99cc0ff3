//! Reads a pod network's version from the image of its agent.

use serde_json::Value;

use crate::error::Result;
use crate::snapshot::Object;

/// A version's major and minor numbers.
pub(super) type Release = (u32, u32);

/// The release in a version such as `v3.29.3` or `1.18.0-rc.1`.
pub(super) fn release_in(version: &str) -> Option<Release> {
    let mut numbers = version.trim_start_matches('v').split(['.', '-']);
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

/// The release in the tag of a DaemonSet's first container, if the tag is a version.
pub(super) fn of_daemon_set(daemon_set: &Object) -> Result<Option<Release>> {
    let value: Value = daemon_set.view()?;
    let image = value["spec"]["template"]["spec"]["containers"][0]["image"].as_str();
    let without_digest = image.and_then(|image| image.split('@').next());
    let tag = without_digest.and_then(|image| image.rsplit_once(':'));
    Ok(tag.and_then(|(_, tag)| release_in(tag)))
}
