//! The change that a patch makes, and how it is applied to the value of one object.

use json_patch::PatchOperation;
use serde_json::Value;

use super::embedded::Nesting;
use super::{json, merge, schema, strategic};
use crate::error::Result;
use crate::manifest::rewrite::Trace;

#[derive(Clone)]
pub(super) enum Body {
    Strategic(Value),
    Merge(Value),
    Json(Vec<PatchOperation>),
}

/// The `apiVersion` and `kind` of an object that omits them, as the items of a PodList do.
#[derive(Clone, Copy)]
pub(super) struct DefaultType<'a> {
    pub api_version: Option<&'a str>,
    pub kind: Option<&'a str>,
}

impl Body {
    pub(super) fn apply(
        &self,
        object: &mut Value,
        trace: &mut Trace,
        default_type: DefaultType<'_>,
    ) -> Result<()> {
        let kind = object["kind"].as_str().or(default_type.kind);
        let nesting = Nesting::top_level(kind.is_some());
        match self {
            Self::Strategic(patch) => {
                let api_version = object["apiVersion"].as_str().or(default_type.api_version);
                let schema = schema::for_kind(api_version, kind);
                strategic::apply(object, patch, schema, nesting)
            }
            Self::Merge(patch) => merge::apply(object, patch, nesting),
            Self::Json(operations) => json::apply(object, trace, operations, nesting),
        }
    }
}
