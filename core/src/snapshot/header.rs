//! A snapshot's records about itself: `snapshot.yaml` and `predicted.yaml`.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Kind;
use crate::error::{Error, Result};
use crate::format::{Format, Versioned};
use crate::manifest::Reader;
use crate::text;

/// What was looked for, which tells "none" from "unknown".
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Header {
    format: Format,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub captured_at: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub server_version: Option<String>,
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
        let is_served =
            |api: &String| super::object::group(api) == super::object::group(kind.api_version);
        self.listed.contains(&kind.resource())
            || (!self.apis.is_empty() && !self.apis.iter().any(is_served))
    }

    pub(super) fn note_absence(&mut self, node: &str, path: &str, is_absent: bool) {
        if is_absent {
            self.absent
                .entry(node.to_owned())
                .or_default()
                .insert(path.to_owned());
        } else if let Some(paths) = self.absent.get_mut(node) {
            paths.remove(path);
        }
    }

    pub(super) fn found_absent(&self, node: &str, path: &str) -> bool {
        self.absent
            .get(node)
            .is_some_and(|paths| paths.contains(path))
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Prediction {
    format: Format,
    #[serde(default)]
    pub not_shown: BTreeSet<String>,
}

pub(super) fn read<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let text = text::decode(bytes)?;
    // serde_yaml has no limit on aliases, so our reader goes first.
    let mut reader = Reader::new(&text);
    while reader.next_document()?.is_some() {}
    let invalid = |error: serde_yaml::Error| {
        let fault = Error::new(
            "snapshot-invalid",
            format!("{error}; mend the file, or remove it"),
        );
        error
            .location()
            .map_or(fault.clone(), |at| fault.on_line(at.line()))
    };
    Format::try_from(
        serde_yaml::from_str::<Versioned>(&text)
            .map_err(invalid)?
            .format,
    )?;
    serde_yaml::from_str(&text).map_err(invalid)
}

pub(super) fn write(record: &impl Serialize) -> Vec<u8> {
    serde_yaml::to_string(record)
        .expect("strings, lists and maps with string keys serialise")
        .into_bytes()
}
