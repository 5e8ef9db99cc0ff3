//! A pod's toleration: its text form, its validation, and which taints it matches.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::node_taint::Taint;
use super::rules::{NO_EXECUTE, check_effect};
use crate::error::{Error, Result};
use crate::labels;
use crate::view::or_default;

/// An entry of a pod's `spec.tolerations`.
///
/// Its text form is `key=value:Effect`. Without `=value` it matches any value, and without
/// `:Effect` it matches any effect. The key `*` matches any key. To set `tolerationSeconds`, write
/// `key:NoExecute for 300s`. The form that `kubectl describe` prints is accepted too.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Toleration {
    /// The taint key to match. If it is empty, every key matches.
    #[serde(
        default,
        deserialize_with = "or_default",
        skip_serializing_if = "String::is_empty"
    )]
    pub key: String,
    /// `Equal` (the default) or `Exists`. A feature gate also allows `Lt` and `Gt`.
    #[serde(
        default,
        deserialize_with = "or_default",
        skip_serializing_if = "String::is_empty"
    )]
    pub operator: String,
    /// The taint value to match. With `Equal`, an empty value matches only a taint without one.
    #[serde(
        default,
        deserialize_with = "or_default",
        skip_serializing_if = "String::is_empty"
    )]
    pub value: String,
    /// The taint effect to match. If it is empty, every effect matches.
    #[serde(
        default,
        deserialize_with = "or_default",
        skip_serializing_if = "String::is_empty"
    )]
    pub effect: String,
    /// How many seconds the pod may stay on a node with a `NoExecute` taint before it is evicted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub toleration_seconds: Option<i64>,
}

fn invalid_toleration(toleration_text: impl fmt::Display, problem: &str) -> Error {
    let message = format!("\"{toleration_text}\" is not a toleration: {problem}");
    Error::new("toleration-invalid", message)
}

/// Parses an integer as Kubernetes does for `Lt` and `Gt`, which refuse a `+` and leading zeros.
fn parse_canonical_integer(text: &str) -> Option<i64> {
    let number: i64 = text.parse().ok()?;
    (number.to_string() == text).then_some(number)
}

/// Whether a toleration's key or effect matches `actual`. An empty one matches anything.
fn field_matches(tolerated: &str, actual: &str) -> bool {
    tolerated.is_empty() || tolerated == actual
}

impl Toleration {
    /// The toleration of a taint's key and effect. It requires the same value unless `any_value`.
    pub(crate) fn of(taint: &Taint, any_value: bool) -> Self {
        let mut toleration = Self {
            key: taint.key.clone(),
            effect: taint.effect.clone(),
            ..Self::default()
        };
        if any_value {
            toleration.operator = "Exists".to_owned();
        } else {
            toleration.operator = "Equal".to_owned();
            toleration.value = taint.value.clone();
        }
        toleration
    }

    fn operator(&self) -> &str {
        if self.operator.is_empty() {
            "Equal"
        } else {
            &self.operator
        }
    }

    fn matches(&self, taint: &Taint) -> bool {
        if !field_matches(&self.effect, &taint.effect) || !field_matches(&self.key, &taint.key) {
            return false;
        }
        match self.operator() {
            "Exists" => true,
            "Equal" => self.value == taint.value,
            "Lt" => self.compare_value_of(taint) == Some(Ordering::Less),
            "Gt" => self.compare_value_of(taint) == Some(Ordering::Greater),
            _ => false,
        }
    }

    /// How the taint's value compares with this toleration's, if both are integers.
    fn compare_value_of(&self, taint: &Taint) -> Option<Ordering> {
        let taint_value = parse_canonical_integer(&taint.value)?;
        let threshold = parse_canonical_integer(&self.value)?;
        Some(taint_value.cmp(&threshold))
    }

    /// Whether this toleration matches every taint that `other` does.
    pub(super) fn covers(&self, other: &Self) -> bool {
        if !field_matches(&self.effect, &other.effect) || !field_matches(&self.key, &other.key) {
            return false;
        }
        self.operator() == "Exists"
            || (self.operator() == other.operator() && self.value == other.value)
    }

    /// Checks the API server's rules. An error says which rule is broken.
    fn check(&self) -> Result<(), String> {
        if !self.key.is_empty()
            && let Some(problem) = labels::key_problem(&self.key)
        {
            return Err(problem.to_owned());
        }
        if self.toleration_seconds.is_some() && self.effect != NO_EXECUTE {
            return Err("tolerationSeconds is allowed only with the effect NoExecute".to_owned());
        }
        if let Some(problem) = self.operator_problem() {
            return Err(problem.to_owned());
        }
        if self.effect.is_empty() {
            return Ok(());
        }
        check_effect(&self.effect)
    }

    /// Why the operator is unknown or does not suit the key and value, if that is so.
    fn operator_problem(&self) -> Option<&'static str> {
        match self.operator() {
            "Exists" if self.value.is_empty() => None,
            "Exists" => Some("the value must be empty when the operator is Exists"),
            _ if self.key.is_empty() => Some(
                "a toleration for every key must have the operator Exists and no \
                 value",
            ),
            "Equal" => labels::value_problem(&self.value),
            "Lt" | "Gt" if parse_canonical_integer(&self.value).is_some() => None,
            "Lt" | "Gt" => Some("the value must be an integer when the operator is Lt or Gt"),
            _ => Some("the operator must be Equal or Exists"),
        }
    }

    /// Reads the text form without validating the fields. Returns `None` if its syntax is wrong.
    fn parse_unchecked(toleration_text: &str) -> Option<Self> {
        let mut words: Vec<&str> = toleration_text.split_whitespace().collect();
        let mut seconds = None;
        if let [.., "for", duration] = words[..] {
            seconds = Some(parse_canonical_integer(duration.strip_suffix('s')?)?);
            words.truncate(words.len() - 2);
        }
        // `kubectl describe` prints the operator as a word of its own: `gpu:NoSchedule op=Exists`.
        let has_exists_word = words.last() == Some(&"op=Exists");
        let spec = match words[..] {
            ["op=Exists"] => "*",
            [spec] | [spec, "op=Exists"] => spec,
            _ => return None,
        };
        let (key_and_value, effect) = spec.split_once(':').unwrap_or((spec, ""));
        let (key, value) = key_and_value.split_once('=').unwrap_or((key_and_value, ""));
        let has_value = key_and_value.contains('=');
        if spec.ends_with(':') || (has_exists_word && has_value) {
            return None;
        }
        // An empty key tolerates every taint, which must not happen through a typing mistake.
        if key.is_empty() && !has_exists_word {
            return None;
        }

        let key = if key == "*" { "" } else { key };
        let any_value = !has_value;
        let mut toleration = Self::of(&Taint::new(key, value, effect), any_value);
        toleration.toleration_seconds = seconds;
        Some(toleration)
    }
}

impl FromStr for Toleration {
    type Err = Error;

    fn from_str(toleration_text: &str) -> Result<Self> {
        let toleration_text = toleration_text.trim();
        let Some(toleration) = Self::parse_unchecked(toleration_text) else {
            let advice = "write `key=value:Effect`, `key:Effect` or `key:NoExecute for 300s`";
            return Err(invalid_toleration(toleration_text, advice));
        };
        toleration
            .check()
            .map_err(|problem| invalid_toleration(toleration_text, &problem))?;
        Ok(toleration)
    }
}

impl fmt::Display for Toleration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = if self.key.is_empty() { "*" } else { &self.key };
        f.write_str(key)?;
        match self.operator() {
            "Exists" if self.value.is_empty() => {}
            "Equal" => write!(f, "={}", self.value)?,
            operator => write!(f, " {operator} {}", self.value)?,
        }
        if !self.effect.is_empty() {
            write!(f, ":{}", self.effect)?;
        }
        if let Some(seconds) = self.toleration_seconds {
            write!(f, " for {seconds}s")?;
        }
        Ok(())
    }
}

/// Whether one of a pod's tolerations matches a taint.
///
/// `Lt` and `Gt` are assumed to work, because a cluster accepts them only if their feature gate is
/// on.
pub fn tolerates(tolerations: &[Toleration], taint: &Taint) -> bool {
    tolerations
        .iter()
        .any(|toleration| toleration.matches(taint))
}

/// Whether a `NoExecute` taint evicts a running pod, either at once or after `tolerationSeconds`.
/// Only the first toleration that matches counts. The caller must check the taint's effect.
pub(crate) fn evicts(taint: &Taint, tolerations: &[Toleration]) -> bool {
    match tolerations
        .iter()
        .find(|toleration| toleration.matches(taint))
    {
        Some(toleration) => toleration.toleration_seconds.is_some(),
        None => true,
    }
}

/// Checks one pod's tolerations as the API server does.
///
/// # Errors
///
/// Fails if a toleration is malformed. If the only problem is the operator `Lt` or `Gt`, the code
/// is `toleration-gated`. The API server accepts those operators from Kubernetes 1.35 on, with the
/// feature gate `TaintTolerationComparisonOperators`.
///
/// ```
/// let mut toleration: kuberefit::taint::Toleration = "gpu:NoSchedule".parse()?;
/// toleration.toleration_seconds = Some(300); // Only NoExecute takes a time.
/// assert!(kuberefit::taint::validate_tolerations(&[toleration]).is_err());
/// # Ok::<(), kuberefit::Error>(())
/// ```
pub fn validate_tolerations(tolerations: &[Toleration]) -> Result<()> {
    for toleration in tolerations {
        toleration
            .check()
            .map_err(|problem| invalid_toleration(toleration, &problem))?;
    }
    for toleration in tolerations {
        if matches!(toleration.operator(), "Lt" | "Gt") {
            let message = format!(
                "\"{toleration}\" needs the feature gate TaintTolerationComparisonOperators"
            );
            return Err(Error::new("toleration-gated", message));
        }
    }
    Ok(())
}
