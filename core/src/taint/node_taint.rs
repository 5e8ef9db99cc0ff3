//! A Node's taint: its fields, its text form and its validation.

use std::collections::HashSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::rules::{NO_EXECUTE, NO_SCHEDULE, check_effect};
use crate::error::{Error, Result};
use crate::labels;
use crate::view::or_default;

/// An entry of a Node's `spec.taints`.
///
/// Its text form is `key=value:Effect` or `key:Effect`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Taint {
    /// The taint's key, which follows the rules for label keys.
    #[serde(default, deserialize_with = "or_default")]
    pub key: String,
    /// The taint's value, which follows the rules for label values.
    #[serde(
        default,
        deserialize_with = "or_default",
        skip_serializing_if = "String::is_empty"
    )]
    pub value: String,
    /// `NoSchedule`, `PreferNoSchedule` or `NoExecute`.
    #[serde(default, deserialize_with = "or_default")]
    pub effect: String,
    /// When the taint was added, in RFC 3339 format.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_added: Option<String>,
}

impl Taint {
    pub(crate) fn new(key: &str, value: &str, effect: &str) -> Self {
        Self {
            key: key.into(),
            value: value.into(),
            effect: effect.into(),
            time_added: None,
        }
    }

    /// Whether the taint forbids scheduling. `PreferNoSchedule` only discourages it.
    pub(crate) fn forbids_scheduling(&self) -> bool {
        self.effect == NO_SCHEDULE || self.effect == NO_EXECUTE
    }

    /// Whether Kubernetes itself adds and removes this taint, to reflect a Node's conditions or its
    /// cordon.
    pub(crate) fn is_managed(&self) -> bool {
        const MANAGED: [&str; 7] = [
            "memory-pressure",
            "disk-pressure",
            "pid-pressure",
            "not-ready",
            "unreachable",
            "unschedulable",
            "network-unavailable",
        ];
        let name = self.key.strip_prefix("node.kubernetes.io/");
        name.is_some_and(|name| MANAGED.contains(&name))
    }

    /// Checks the effect, the key and the value. An error says which rule is broken.
    pub(super) fn check(&self) -> Result<(), String> {
        check_effect(&self.effect)?;
        self.check_key_and_value()
    }

    pub(super) fn check_key_and_value(&self) -> Result<(), String> {
        let problem = labels::key_problem(&self.key).or_else(|| labels::value_problem(&self.value));
        match problem {
            Some(problem) => Err(problem.to_owned()),
            None => Ok(()),
        }
    }
}

pub(super) fn invalid_taint(taint_text: impl fmt::Display, problem: &str) -> Error {
    Error::new(
        "taint-invalid",
        format!("\"{taint_text}\" is not a taint: {problem}"),
    )
}

/// Checks one node's taints as the API server does.
///
/// # Errors
///
/// Fails if a key, value or effect is malformed, or if two taints have the same key and effect.
///
/// ```
/// let taints = ["gpu=a:NoSchedule".parse()?, "gpu=b:NoSchedule".parse()?];
/// assert!(kuberefit::taint::validate(&taints[..1]).is_ok());
/// assert!(kuberefit::taint::validate(&taints).is_err());
/// # Ok::<(), kuberefit::Error>(())
/// ```
pub fn validate(taints: &[Taint]) -> Result<()> {
    let mut seen = HashSet::new();
    for taint in taints {
        taint
            .check()
            .map_err(|problem| invalid_taint(taint, &problem))?;
        if !seen.insert((&taint.key, &taint.effect)) {
            let message = format!(
                "\"{taint}\" has the same key and effect as an earlier taint; keep \
                 one of them"
            );
            return Err(Error::new("taint-invalid", message));
        }
    }
    Ok(())
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.key)?;
        if !self.value.is_empty() {
            write!(f, "={}", self.value)?;
        }
        write!(f, ":{}", self.effect)
    }
}
