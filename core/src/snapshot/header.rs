//! The header of a snapshot, `snapshot.yaml`, in which a capture records what it looked for.
//!
//! That tells a file or object that does not exist from one that was never collected.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::reference::{Kind, group};
use crate::error::{Error, Result};
use crate::format::{Format, WorkloadMetadata};
use crate::manifest::Reader;
use crate::text;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Header {
    format: Format,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub captured_at: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub server_version: Option<String>,
    /// The name or address by which the capture reached the API.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub api_host: Option<String>,
    /// The hosts that the targets name. It is set only for a job that can work without the API.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub hosts: BTreeSet<String>,
    /// Every group and version that the server serves.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub apis: BTreeSet<String>,
    /// Resources that were listed in full.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub listed: BTreeSet<String>,
    /// For each node, the files that it does not have.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub absent: BTreeMap<String, BTreeSet<String>>,
    /// What could not be read, and why.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub gaps: BTreeMap<String, String>,
}

impl Header {
    /// Whether the kind was listed, or cannot exist because its group is not served.
    pub(super) fn covers(&self, kind: Kind) -> bool {
        if self.listed.contains(&kind.resource()) {
            return true;
        }
        let wanted_group = group(kind.api_version);
        let is_served = self.apis.iter().any(|api| group(api) == wanted_group);
        !self.apis.is_empty() && !is_served
    }

    pub(super) fn note_absent(&mut self, node: &str, path: &str) {
        let paths = self.absent.entry(node.to_owned()).or_default();
        paths.insert(path.to_owned());
    }

    pub(super) fn note_present(&mut self, node: &str, path: &str) {
        if let Some(paths) = self.absent.get_mut(node) {
            paths.remove(path);
        }
    }

    pub(super) fn found_absent(&self, node: &str, path: &str) -> bool {
        self.absent
            .get(node)
            .is_some_and(|paths| paths.contains(path))
    }
}

/// Reads `snapshot.yaml` or `predicted.yaml`.
pub(super) fn read<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let text = text::decode(bytes)?;
    // A small YAML file can expand hugely through aliases. Our own reader limits that, so it checks
    // the text before serde_yaml does.
    let mut reader = Reader::new(&text);
    while reader.next_document()?.is_some() {}
    // Check the format's version first, so that the error for a later format is about its version,
    // and not about a field that this release does not know.
    let versioned: WorkloadMetadata = serde_yaml::from_str(&text).map_err(invalid)?;
    Format::try_from(versioned.format)?;
    serde_yaml::from_str(&text).map_err(invalid)
}

fn invalid(cause: serde_yaml::Error) -> Error {
    let message = format!("{cause}; correct the file, or remove it");
    let error = Error::new("snapshot-invalid", message);
    match cause.location() {
        Some(location) => error.on_line(location.line()),
        None => error,
    }
}

pub(super) fn write(content: &impl Serialize) -> Vec<u8> {
    serde_yaml::to_string(content)
        .expect("strings, lists and maps with string keys serialise")
        .into_bytes()
}
