//! An action in words, for the person who reviews a plan.

use serde_json::Value;

use crate::field_edits::FieldEdits;
use crate::field_edits::list_entries_only_in;
use crate::snapshot::{ObjectRef, Plane};

/// A title and a diff.
#[derive(Default)]
pub(crate) struct Description {
    pub title: String,
    pub diff: Vec<DiffLine>,
    /// The Node that the step concerns, if the step's subject is not a node. An example is a patch
    /// of the Node object. The rendered plan may then group the step with that node's other steps.
    pub about_node: Option<String>,
    /// The step's row, for when the rendered plan shows many similar steps as one list.
    pub list_row: Option<String>,
    /// The title of that list, if consecutive steps like this one may be shown as a list.
    pub list_title: Option<String>,
}

/// A line of a diff.
#[derive(Clone, PartialEq)]
pub(crate) struct DiffLine {
    /// `-` for a removed line, `+` for an added line, or `@` for the location of the next lines.
    pub sign: char,
    pub text: String,
}

impl DiffLine {
    pub(crate) fn context(text: impl ToString) -> Self {
        Self {
            sign: '@',
            text: text.to_string(),
        }
    }

    pub(super) fn removed(text: impl ToString) -> Self {
        Self {
            sign: '-',
            text: text.to_string(),
        }
    }

    pub(super) fn added(text: impl ToString) -> Self {
        Self {
            sign: '+',
            text: text.to_string(),
        }
    }
}

impl Description {
    pub(super) fn new(title: impl Into<String>) -> Self {
        Self {
            title: title.into(),
            ..Self::default()
        }
    }

    pub(super) fn with_diff(mut self, lines: impl IntoIterator<Item = DiffLine>) -> Self {
        self.diff.extend(lines);
        self
    }
}

/// An object's kind and name. The API version is added unless it is `v1` or `apps/v1`, and the API
/// server is named if it is not the cluster's own.
pub(super) fn unambiguous_name(id: &ObjectRef) -> String {
    let plane = match id.plane {
        Plane::Cluster => "",
        Plane::Management => " on the management plane",
    };
    match id.api_version.as_str() {
        "v1" | "apps/v1" => format!("{id}{plane}"),
        api_version => format!("{id} ({api_version}){plane}"),
    }
}

/// The diff of some fields. For a list, it shows only the added and removed entries.
pub(super) fn diff_of_fields(edits: &FieldEdits) -> Vec<DiffLine> {
    let mut diff = Vec::new();
    for edit in &edits.fields {
        diff.push(match &edits.within {
            Some(outer_field) => DiffLine::context(format!("{}, in {outer_field}", edit.field)),
            None => DiffLine::context(&edit.field),
        });
        let before = edit.before.as_ref();
        let after = edit.after.as_ref();
        diff.extend(
            values_to_show(before, after)
                .into_iter()
                .map(DiffLine::removed),
        );
        diff.extend(
            values_to_show(after, before)
                .into_iter()
                .map(DiffLine::added),
        );
    }
    diff
}

/// What one side of a diff shows: its value or, for a list, the entries that the other side lacks.
fn values_to_show<'v>(side: Option<&'v Value>, other_side: Option<&'v Value>) -> Vec<&'v Value> {
    match side {
        Some(Value::Array(entries)) if !entries.is_empty() => {
            list_entries_only_in(side, other_side).collect()
        }
        Some(value) => vec![value],
        None => Vec::new(),
    }
}
