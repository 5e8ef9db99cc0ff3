//! An owner whose settings are beyond a plan's reach. The object is edited, and the operator is told what to put where.

use serde_json::{Value, json};

use super::{Case, Custody};
use crate::error::Result;
use crate::manifest::{self, FieldPath};
use crate::plan::{Code, Finding, Place};

#[derive(Clone)]
pub(super) struct Source {
    /// Such as "the Helm release shop/web".
    pub name: String,
    /// Follows "reverts the edit".
    pub when: String,
    /// Follows "Put this".
    pub place: String,
    pub form: Form,
}

#[derive(Clone)]
pub(super) enum Form {
    Manifest,
    /// With the path of the part, if it is known.
    Values(Option<FieldPath>),
}

impl Form {
    /// Values, for the chart that the object's label names.
    pub(super) fn of_chart(case: &Case<'_>) -> Self {
        Self::Values((case.wish.values_path)(
            case.chart().unwrap_or_default(),
            &Value::Null,
        ))
    }
}

impl Source {
    pub(super) fn custody(self, case: &Case<'_>) -> Result<Custody> {
        let Self {
            name,
            when,
            place,
            form,
        } = self;
        let (id, patch) = (&case.wish.object.id, case.as_patch());
        let wants_path = matches!(form, Form::Values(None));
        let (snippet, remedy) = match form {
            Form::Values(Some(path)) => (path.holding(patch), format!("Put these values {place}.")),
            Form::Values(None) => (
                patch,
                format!(
                    "Put these fields {place}, under the keys that its chart has for this {}.",
                    id.kind
                ),
            ),
            Form::Manifest => {
                let metadata = json!({"name": id.name, "namespace": id.namespace});
                let mut manifest =
                    json!({"apiVersion": id.api_version, "kind": id.kind, "metadata": metadata});
                case.wish.part.force(&mut manifest, patch);
                (manifest, format!("Put this patch {place}."))
            }
        };
        let message =
            format!("The object is edited in the cluster, and {name} reverts the edit {when}.");
        let mut loss = Finding::new(Code::OwnerReverts, message, remedy).at([Place::object(id)]);
        loss.snippet = Some(manifest::to_yaml(&snippet)?);
        Ok(Custody {
            lost_to: vec![format!("Its owner, {name}, reverts it {when}.")],
            // Where the object is already as wanted, its source may well be too.
            loss: (!case.wish.live.is_empty()).then_some(loss),
            wants_path,
            ..Custody::of(name)
        })
    }
}
