//! The risks that an intent accepts, either wholly or for single objects.
//!
//! An entry is stored as `CODE`, or as `CODE:PLACE`. The place is an object such as
//! `networkpolicy shop/db`, or a file of the snapshot. Both parts are stored in lower case.

use std::collections::BTreeSet;

use super::Intent;
use crate::error::Result;
use crate::fields::Fields;
use crate::finding::{Code, Finding, Place};
use crate::manifest::Node;

const KEY: &str = "accept";

pub(super) fn accepted_risks(fields: &Fields<'_>) -> Result<Vec<String>> {
    let items = fields.get(KEY).map(Node::items_or_self).unwrap_or_default();
    let mut entries = Vec::new();
    for item in items {
        if let Some(text) = item.text() {
            if !item.value()?.is_null() {
                entries.extend(text.split(',').map(normal_form));
            }
            continue;
        }
        let text_of = |key| item.get(key).and_then(Node::text);
        let has_two_fields = item.pairs_or_empty().count() == 2;
        let (Some(code), Some(object), true) = (text_of("code"), text_of("object"), has_two_fields)
        else {
            let message = "each item of `accept` is a risk's code, or has a `code` and an `object`, \
                as in {code: unmanaged-pods, object: Pod shop/debug}";
            return Err(fields.invalid(message, KEY).on_line(item.line()));
        };
        entries.push(normal_form(&format!("{code}:{object}")));
    }
    entries.retain(|entry| !entry.is_empty());
    Ok(entries)
}

fn normal_form(entry: &str) -> String {
    let single_spaced = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
    let entry = match entry.split_once(':') {
        Some((code, place)) => format!("{}:{}", code.trim(), single_spaced(place)),
        None => entry.trim().to_owned(),
    };
    entry.to_ascii_lowercase()
}

/// The code in an entry of `accept`.
pub(crate) fn code_of(entry: &str) -> &str {
    entry.split(':').next().unwrap_or(entry)
}

/// The entry that accepts a risk for one place.
fn entry_for(code: &str, place: &Place) -> Option<String> {
    let name = place.object.as_ref().or(place.file.as_ref())?;
    Some(format!("{code}:{}", name.to_ascii_lowercase()))
}

impl Intent {
    /// Whether the intent lists the risk's code, or else every place at which the risk was found.
    pub(crate) fn accepts(&self, risk: &Finding) -> bool {
        let accepted = self.accepted();
        if accepted.contains(&risk.code) {
            return true;
        }
        // Accepting this risk changes the steps, and they cannot be changed for some objects only.
        if risk.code == Code::SecretCopied.name() || risk.places.is_empty() {
            return false;
        }
        let accepted = BTreeSet::from_iter(accepted);
        let mut entries = risk.places.iter().map(|place| entry_for(&risk.code, place));
        entries.all(|entry| entry.is_some_and(|entry| accepted.contains(&entry)))
    }
}
