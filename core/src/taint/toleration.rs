//! Tolerations: their text, their rules, what they match, and edits to a list of them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{NO_EXECUTE, Taint, check_count, effect_flaw};
use crate::error::{Error, Result};
use crate::labels;
use crate::view::or_default;

/// An entry of a pod's `spec.tolerations`.
///
/// As text it is `key=value:Effect`. Without `=value` it matches any value, without `:Effect` any effect, and
/// the key `*` is any key. After `:NoExecute` may come ` for 300s`. What `kubectl describe` prints is read too.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Toleration {
    /// Without one, it matches every key.
    #[serde(
        default,
        deserialize_with = "or_default",
        skip_serializing_if = "String::is_empty"
    )]
    pub key: String,
    /// `Exists` or `Equal`, which is the default. Behind a feature gate, also `Lt` or `Gt`.
    #[serde(
        default,
        deserialize_with = "or_default",
        skip_serializing_if = "String::is_empty"
    )]
    pub operator: String,
    /// With `Equal`, an absent value matches only a taint that has none.
    #[serde(
        default,
        deserialize_with = "or_default",
        skip_serializing_if = "String::is_empty"
    )]
    pub value: String,
    /// Without one, it matches every effect.
    #[serde(
        default,
        deserialize_with = "or_default",
        skip_serializing_if = "String::is_empty"
    )]
    pub effect: String,
    /// After this long, a `NoExecute` taint evicts the pod all the same.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub toleration_seconds: Option<i64>,
}

fn invalid(typed: impl fmt::Display, why: &str) -> Error {
    Error::new(
        "toleration-invalid",
        format!("\"{typed}\" is not a toleration: {why}"),
    )
}

/// Kubernetes compares only numbers in their one plain spelling.
fn number(text: &str) -> Option<i64> {
    text.parse()
        .ok()
        .filter(|number: &i64| number.to_string() == text)
}

impl Toleration {
    /// Of this taint's key and effect, and of its value unless `any_value`.
    pub(crate) fn of(taint: &Taint, any_value: bool) -> Self {
        let (operator, value) = if any_value {
            ("Exists", "")
        } else {
            ("Equal", &*taint.value)
        };
        let [key, operator, value, effect] =
            [&*taint.key, operator, value, &taint.effect].map(str::to_owned);
        Self {
            key,
            operator,
            value,
            effect,
            toleration_seconds: None,
        }
    }

    fn operator(&self) -> &str {
        if self.operator.is_empty() {
            "Equal"
        } else {
            &self.operator
        }
    }

    fn matches(&self, taint: &Taint) -> bool {
        let allows = |own: &String, other: &String| own.is_empty() || own == other;
        let numbers = || number(&taint.value).zip(number(&self.value));
        allows(&self.effect, &taint.effect)
            && allows(&self.key, &taint.key)
            && match self.operator() {
                "Exists" => true,
                "Equal" => self.value == taint.value,
                "Lt" => numbers().is_some_and(|(taint, own)| taint < own),
                "Gt" => numbers().is_some_and(|(taint, own)| taint > own),
                _ => false,
            }
    }

    /// Whether it matches every taint that `other` does.
    fn covers(&self, other: &Self) -> bool {
        let allows = |own: &String, other: &String| own.is_empty() || own == other;
        allows(&self.effect, &other.effect)
            && allows(&self.key, &other.key)
            && (self.operator() == "Exists"
                || (self.operator(), &self.value) == (other.operator(), &other.value))
    }

    /// Whether removing `self` removes `other`: whatever `self` leaves out may be anything, except the key.
    fn names(&self, other: &Self) -> bool {
        self.key == other.key && self.covers(other)
    }

    fn flaw(&self) -> Option<String> {
        let key_flaw = labels::key_flaw(&self.key).filter(|_| !self.key.is_empty());
        let flaw = key_flaw.or(match self.operator() {
            _ if self.toleration_seconds.is_some() && self.effect != NO_EXECUTE => {
                Some("only one with the effect NoExecute may have a time")
            }
            "Exists" => {
                (!self.value.is_empty()).then_some("with the operator Exists it may have no value")
            }
            _ if self.key.is_empty() => {
                Some("one for every key needs the operator Exists, and no value")
            }
            "Equal" => labels::value_flaw(&self.value),
            "Lt" | "Gt" => number(&self.value)
                .is_none()
                .then_some("Lt and Gt compare whole numbers"),
            _ => Some("the operators are Equal and Exists"),
        });
        flaw.map(str::to_owned)
            .or_else(|| effect_flaw(&self.effect).filter(|_| !self.effect.is_empty()))
    }
}

impl FromStr for Toleration {
    type Err = Error;

    fn from_str(typed: &str) -> Result<Self> {
        let typed = typed.trim();
        let malformed = || {
            invalid(
                typed,
                "write `key=value:Effect`, `key:Effect` or `key:NoExecute for 300s`",
            )
        };
        let mut words: Vec<&str> = typed.split_whitespace().collect();
        let mut seconds = None;
        if let [.., "for", time] = words[..] {
            seconds = Some(
                time.strip_suffix('s')
                    .and_then(number)
                    .ok_or_else(malformed)?,
            );
            words.truncate(words.len() - 2);
        }
        let (spec, says_exists) = match words[..] {
            ["op=Exists"] => ("*", true),
            [spec] => (spec, false),
            [spec, "op=Exists"] => (spec, true),
            _ => return Err(malformed()),
        };
        let (pair, effect) = spec.split_once(':').unwrap_or((spec, ""));
        let (key, value) = pair
            .split_once('=')
            .map_or((pair, None), |(key, value)| (key, Some(value)));
        // An empty key would tolerate everything, which a slip must not do.
        if spec.ends_with(':')
            || (key.is_empty() && !says_exists)
            || (says_exists && value.is_some())
        {
            return Err(malformed());
        }
        let taint = Taint::new(
            if key == "*" { "" } else { key },
            value.unwrap_or_default(),
            effect,
        );
        let toleration = Self {
            toleration_seconds: seconds,
            ..Self::of(&taint, value.is_none())
        };
        toleration
            .flaw()
            .map_or(Ok(toleration), |flaw| Err(invalid(typed, &flaw)))
    }
}

impl fmt::Display for Toleration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.key.is_empty() { "*" } else { &self.key })?;
        match self.operator() {
            "Exists" if self.value.is_empty() => Ok(()),
            "Equal" => write!(f, "={}", self.value),
            other => write!(f, " {other} {}", self.value),
        }?;
        if !self.effect.is_empty() {
            write!(f, ":{}", self.effect)?;
        }
        self.toleration_seconds
            .map_or(Ok(()), |seconds| write!(f, " for {seconds}s"))
    }
}

/// Whether one of a pod's tolerations matches a taint.
///
/// `Lt` and `Gt` are taken to work, since only a cluster that has their feature gate on accepts them.
pub fn tolerates(tolerations: &[Toleration], taint: &Taint) -> bool {
    tolerations
        .iter()
        .any(|toleration| toleration.matches(taint))
}

/// Whether a `NoExecute` taint removes a running pod, at once or in time. Only the first toleration that matches counts.
pub(crate) fn evicts(taint: &Taint, tolerations: &[Toleration]) -> bool {
    tolerations
        .iter()
        .find(|each| each.matches(taint))
        .is_none_or(|first| first.toleration_seconds.is_some())
}

/// Checks one pod's tolerations as the API server does.
///
/// # Errors
///
/// One is malformed. If the only fault is an `Lt` or `Gt`, the code is `toleration-gated`: a server accepts
/// those from 1.35, with the feature gate `TaintTolerationComparisonOperators`.
///
/// ```
/// let mut toleration: kuberefit::taint::Toleration = "gpu:NoSchedule".parse()?;
/// toleration.toleration_seconds = Some(300); // Only NoExecute takes a time.
/// assert!(kuberefit::taint::validate_tolerations(&[toleration]).is_err());
/// # Ok::<(), kuberefit::Error>(())
/// ```
pub fn validate_tolerations(tolerations: &[Toleration]) -> Result<()> {
    tolerations
        .iter()
        .try_for_each(|each| each.flaw().map_or(Ok(()), |flaw| Err(invalid(each, &flaw))))?;
    tolerations
        .iter()
        .find(|each| ["Lt", "Gt"].contains(&each.operator()))
        .map_or(Ok(()), |gated| {
            let message =
                format!("\"{gated}\" needs the feature gate TaintTolerationComparisonOperators");
            Err(Error::new("toleration-gated", message))
        })
}

#[derive(Default)]
pub(crate) struct TolerationEdits {
    pub add: Vec<Toleration>,
    pub remove: Vec<Toleration>,
}

impl TolerationEdits {
    /// An error comes with the index of the text at fault, counted through both lists.
    pub(crate) fn parse(
        add: &[impl AsRef<str>],
        remove: &[impl AsRef<str>],
    ) -> Result<Self, (usize, Error)> {
        check_count(add.len() + remove.len()).map_err(|error| (0, error))?;
        let mut edits = Self::default();
        for (index, typed) in add
            .iter()
            .map(AsRef::as_ref)
            .chain(remove.iter().map(AsRef::as_ref))
            .enumerate()
        {
            let toleration: Toleration = typed.parse().map_err(|error| (index, error))?;
            if index >= add.len() {
                edits.remove.push(toleration);
            } else if let Some(earlier) = edits
                .add
                .iter()
                .find(|own| own.names(&toleration) && toleration.names(own))
            {
                let message =
                    format!("\"{earlier}\" and \"{typed}\" are the same toleration; keep one");
                return Err((index, Error::new("toleration-invalid", message)));
            } else {
                edits.add.push(toleration);
            }
        }
        match edits
            .remove
            .iter()
            .position(|removed| edits.add.contains(removed))
        {
            Some(index) => {
                let message = format!(
                    "\"{}\" is both added and removed; keep one",
                    edits.remove[index]
                );
                Err((add.len() + index, Error::new("toleration-invalid", message)))
            }
            None => Ok(edits),
        }
    }

    /// Doing it twice is doing it once.
    pub(crate) fn apply(&self, tolerations: &mut Vec<Toleration>) {
        let is_same = |one: &Toleration, other: &Toleration| one.names(other) && other.names(one);
        tolerations.retain(|own| {
            self.add.iter().any(|added| is_same(added, own))
                || !self.remove.iter().any(|removed| removed.names(own))
        });
        for added in &self.add {
            // Of two that match, the first one's time counts.
            let is_timed = |own: &Toleration| own.toleration_seconds != added.toleration_seconds;
            let same = tolerations.iter().position(|own| is_same(added, own));
            let first = tolerations.iter().position(|own| own.covers(added));
            match (same, first) {
                (Some(same), _) => tolerations[same].toleration_seconds = added.toleration_seconds,
                (None, Some(first)) if is_timed(&tolerations[first]) => {
                    tolerations.insert(first, added.clone())
                }
                (None, Some(_)) => {}
                (None, None) => tolerations.push(added.clone()),
            }
        }
    }
}

/// A pod's tolerations with some added and some removed, each given [as text](Toleration).
///
/// One that those already there cover is not added. A removal takes out the entries of its key that it
/// covers, so `gpu` removes every toleration of that key, and `gpu=on:NoSchedule` just the one.
///
/// # Errors
///
/// A text is malformed, is added twice, or is both added and removed.
pub fn edit_tolerations(
    tolerations: &[Toleration],
    add: &[&str],
    remove: &[&str],
) -> Result<Vec<Toleration>> {
    let mut edited = tolerations.to_vec();
    TolerationEdits::parse(add, remove)
        .map_err(|(_, error)| error)?
        .apply(&mut edited);
    Ok(edited)
}
