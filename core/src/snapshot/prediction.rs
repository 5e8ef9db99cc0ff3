//! `predicted.yaml`, which marks a snapshot as the result of a simulation. A plan that is made from
//! such a snapshot cannot be applied.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Snapshot;
use crate::format::Format;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Prediction {
    format: Format,
    /// A sentence for each effect of the plan that the snapshot's objects and files do not show,
    /// such as a new address in the API server's certificate.
    #[serde(default)]
    not_shown: BTreeSet<String>,
}

impl Snapshot {
    pub(crate) fn is_predicted(&self) -> bool {
        self.prediction.is_some()
    }

    /// Whether a simulation has recorded an effect with exactly this sentence.
    pub(crate) fn has_effect_not_shown(&self, not_shown: &str) -> bool {
        self.prediction
            .as_ref()
            .is_some_and(|prediction| prediction.not_shown.contains(not_shown))
    }

    /// The rest of each recorded sentence that starts with these words.
    pub(super) fn effects_not_shown_after(&self, start: &str) -> Vec<&str> {
        let Some(prediction) = &self.prediction else {
            return Vec::new();
        };
        let from_start = prediction.not_shown.range(start.to_owned()..);
        from_start
            .map_while(|sentence| sentence.strip_prefix(start))
            .collect()
    }

    /// Forgets a recorded effect, because a later step has undone it.
    pub(crate) fn forget_effect_not_shown(&mut self, not_shown: &str) {
        if let Some(prediction) = &mut self.prediction {
            prediction.not_shown.remove(not_shown);
        }
    }

    pub(crate) fn mark_predicted(&mut self) {
        self.prediction.get_or_insert_default();
    }

    /// Marks the snapshot as predicted, and records an effect that the simulation leaves out.
    pub(crate) fn note_effect_not_shown(&mut self, effect: &str) {
        let prediction = self.prediction.get_or_insert_default();
        prediction.not_shown.insert(effect.to_owned());
    }
}
