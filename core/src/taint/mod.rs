//! Taints and tolerations: parsing, validation, matching and editing, by Kubernetes' rules.
//!
//! Both types serialise as the API has them. A toleration lets a pod onto a node; it does not send it there.
//!
//! # Example
//!
//! ```
//! use kuberefit::taint::{self, Taint};
//!
//! let control_plane: Taint = "node-role.kubernetes.io/control-plane:NoSchedule".parse()?;
//! let taints = taint::edit(&[control_plane], &["gpu=on:NoSchedule"])?;
//!
//! // kubeadm's taint has no value, so a toleration of the value "true" does not match it.
//! let tolerations = taint::edit_tolerations(&[], &["node-role.kubernetes.io/control-plane=true", "gpu"], &[])?;
//! assert!(!taint::tolerates(&tolerations, &taints[0]));
//! assert!(taint::tolerates(&tolerations, &taints[1]));
//! # Ok::<(), kuberefit::Error>(())
//! ```
//!
//! # Limits
//!
//! One call takes at most 1,000 edits.

mod edit;
mod toleration;

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;

pub use edit::edit;
pub(crate) use edit::{Change, Edit, changes};
use serde::{Deserialize, Serialize};
pub use toleration::{Toleration, edit_tolerations, tolerates, validate_tolerations};
pub(crate) use toleration::{TolerationEdits, evicts};

use crate::error::{Error, Result};
use crate::view::or_default;
use crate::{labels, text};

pub(crate) const NO_EXECUTE: &str = "NoExecute";
pub(crate) const NO_SCHEDULE: &str = "NoSchedule";
const EFFECTS: [&str; 3] = [NO_SCHEDULE, "PreferNoSchedule", NO_EXECUTE];
/// More than any node or pod has. Each edit is compared with every other.
pub(crate) const MAX_ENTRIES: usize = 1000;

/// An entry of a Node's `spec.taints`.
///
/// As text it is `key=value:Effect` or `key:Effect`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Taint {
    /// A label key.
    #[serde(default, deserialize_with = "or_default")]
    pub key: String,
    /// A label value.
    #[serde(
        default,
        deserialize_with = "or_default",
        skip_serializing_if = "String::is_empty"
    )]
    pub value: String,
    /// `NoSchedule`, `PreferNoSchedule` or `NoExecute`.
    #[serde(default, deserialize_with = "or_default")]
    pub effect: String,
    /// When it was added, in RFC 3339.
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

    /// Whether it keeps the scheduler from a node, and does not merely make it less welcome.
    pub(crate) fn is_hard(&self) -> bool {
        [NO_SCHEDULE, NO_EXECUTE].contains(&&*self.effect)
    }

    /// Whether the node controller adds and removes it, as the node's conditions and cordon change.
    pub(crate) fn is_managed(&self) -> bool {
        let pressures = ["memory-pressure", "disk-pressure", "pid-pressure"];
        let states = [
            "not-ready",
            "unreachable",
            "unschedulable",
            "network-unavailable",
        ];
        self.key
            .strip_prefix("node.kubernetes.io/")
            .is_some_and(|name| pressures.contains(&name) || states.contains(&name))
    }

    fn label_flaw(&self) -> Option<String> {
        labels::key_flaw(&self.key)
            .or_else(|| labels::value_flaw(&self.value))
            .map(str::to_owned)
    }
}

fn effect_flaw(effect: &str) -> Option<String> {
    let meant = || text::near_miss(effect, EFFECTS).map(|effect| format!("did you mean {effect}?"));
    (!EFFECTS.contains(&effect))
        .then(|| meant().unwrap_or_else(|| format!("the effects are {}", text::listed(EFFECTS))))
}

fn invalid(typed: impl fmt::Display, why: &str) -> Error {
    Error::new(
        "taint-invalid",
        format!("\"{typed}\" is not a taint: {why}"),
    )
}

fn check_count(count: usize) -> Result<()> {
    match count {
        ..=MAX_ENTRIES => Ok(()),
        _ => Err(Error::new(
            "too-large",
            format!("there may be at most {MAX_ENTRIES} edits at once"),
        )),
    }
}

/// Checks one node's taints as the API server does.
///
/// # Errors
///
/// A key, value or effect is malformed, or two taints have the same key and effect.
///
/// ```
/// let taints = ["gpu=a:NoSchedule".parse()?, "gpu=b:NoSchedule".parse()?];
/// assert!(kuberefit::taint::validate(&taints[..1]).is_ok() && kuberefit::taint::validate(&taints).is_err());
/// # Ok::<(), kuberefit::Error>(())
/// ```
pub fn validate(taints: &[Taint]) -> Result<()> {
    let mut seen = HashSet::new();
    for taint in taints {
        if let Some(flaw) = effect_flaw(&taint.effect).or_else(|| taint.label_flaw()) {
            return Err(invalid(taint, &flaw));
        }
        if !seen.insert((&taint.key, &taint.effect)) {
            let message =
                format!("\"{taint}\" has the key and effect of an earlier taint; keep one");
            return Err(Error::new("taint-invalid", message));
        }
    }
    Ok(())
}

impl FromStr for Taint {
    type Err = Error;

    fn from_str(typed: &str) -> Result<Self> {
        match Edit::parse(typed)? {
            Edit { removes: true, .. } => Err(invalid(
                typed,
                "with '-' at its end, it is the removal of one",
            )),
            Edit { taint, .. } => Ok(taint),
        }
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{sign}{}:{}", self.key, self.value, self.effect)
    }
}
