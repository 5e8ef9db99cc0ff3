//! The result of a guard, which compares the cluster with what a step expects, and the comparisons
//! that several guards share.

use serde_json::Value;

use crate::field_edits::FieldEdits;
use crate::text::listed;

/// What an observation says about a step.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// The step has yet to act.
    ToDo,
    /// The cluster already has what the step sets.
    Done,
    /// The cluster has neither what the plan started from nor what the step sets.
    #[non_exhaustive]
    Conflict {
        /// What the plan expects.
        expected: String,
        /// What is there.
        found: String,
    },
}

impl State {
    pub(super) fn conflict(expected: impl ToString, found: impl ToString) -> Self {
        Self::Conflict {
            expected: expected.to_string(),
            found: found.to_string(),
        }
    }

    pub(super) fn missing_file(path: &str) -> Self {
        Self::conflict(path, "no such file")
    }

    pub(super) fn done_if(is_done: bool) -> Self {
        if is_done { Self::Done } else { Self::ToDo }
    }

    /// The state of an edit of one value. `None` stands for an absent value.
    pub(super) fn of_value<T: PartialEq + ToString>(
        found: Option<T>,
        before: Option<T>,
        after: Option<T>,
    ) -> Self {
        if found == after {
            return Self::Done;
        }
        if found == before {
            return Self::ToDo;
        }
        let show =
            |value: Option<T>| value.map_or("no value".to_owned(), |value| value.to_string());
        Self::conflict(show(before), show(found))
    }

    /// The state of the edits of several fields in a mapping.
    pub(super) fn of_fields(edits: &FieldEdits, mapping: &Value) -> Self {
        let mut state = Self::Done;
        for edit in &edits.fields {
            let before = edit.before.as_ref();
            let after = edit.after.as_ref();
            let mut found = edit.field.get(mapping);
            // The API server leaves an empty list out, so in an object that counts as no value.
            let is_empty_list = found.and_then(Value::as_array).is_some_and(Vec::is_empty);
            if is_empty_list && edits.within.is_none() && found != before && found != after {
                found = None;
            }
            match Self::of_value(found, before, after) {
                Self::Conflict { expected, found } => {
                    return Self::conflict(format!("{expected} at {}", edit.field), found);
                }
                Self::ToDo => state = Self::ToDo,
                Self::Done => {}
            }
        }
        state
    }
}

/// Lists the non-empty values for a conflict's message, or returns "nothing" if there are none.
pub(super) fn listed_or_nothing<S: AsRef<str>>(values: &[S]) -> String {
    let values: Vec<&str> = values
        .iter()
        .map(S::as_ref)
        .filter(|value| !value.is_empty())
        .collect();
    if values.is_empty() {
        "nothing".to_owned()
    } else {
        listed(values)
    }
}
