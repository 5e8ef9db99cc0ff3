//! Kubernetes' rules for label keys and values, which taints share, and label selectors.

use std::collections::BTreeMap;
use std::fmt;

use crate::view::views;

pub(crate) type Labels = BTreeMap<String, String>;

/// Why text is not a key such as `example.com/role`.
pub(crate) fn key_flaw(key: &str) -> Option<&'static str> {
    let (prefix, name) = key
        .split_once('/')
        .map_or((None, key), |(prefix, name)| (Some(prefix), name));
    match () {
        () if name.len() > 63 || !is_word(name, "-_.") => Some(
            "a key has 1 to 63 letters, digits, '-', '_' or '.', with a letter or digit at each end",
        ),
        () if !prefix.is_none_or(is_domain) => {
            Some("the part of a key before '/' is a lower-case domain name")
        }
        () => None,
    }
}

/// Whether text is a lower-case domain name, as most objects' names must be.
pub(crate) fn is_domain(text: &str) -> bool {
    text.len() <= 253
        && text
            .split('.')
            .all(|part| is_word(part, "-") && part == part.to_ascii_lowercase())
}

pub(crate) fn value_flaw(value: &str) -> Option<&'static str> {
    (!value.is_empty() && (value.len() > 63 || !is_word(value, "-_."))).then_some(
        "a value has up to 63 letters, digits, '-', '_' or '.', with a letter or digit at each end",
    )
}

fn is_word(text: &str, inner: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(plain)
        && text.ends_with(plain)
        && text.chars().all(|c| plain(c) || inner.contains(c))
}

views! {
    #[derive(PartialEq)]
    LabelSelector { match_labels: Labels, match_expressions: Vec<Requirement> }
    #[derive(PartialEq, Eq)]
    Requirement { key: String, operator: String, values: Vec<String> }
}

impl LabelSelector {
    /// Reads what `kubectl get -l` takes, such as `disk=ssd,zone in (a, b),!spot`.
    pub(crate) fn parse(text: &str) -> Result<Self, &'static str> {
        let mut in_set = false;
        let terms = text.split(|c| {
            in_set = (in_set || c == '(') && c != ')';
            c == ',' && !in_set
        });
        let match_expressions = terms
            .map(|term| Requirement::parse(term.trim()))
            .collect::<Result<_, _>>()?;
        Ok(Self {
            match_expressions,
            ..Self::default()
        })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    pub(crate) fn selects(&self, labels: &Labels) -> bool {
        self.match_labels
            .iter()
            .all(|(key, value)| labels.get(key) == Some(value))
            && self
                .match_expressions
                .iter()
                .all(|requirement| requirement.holds(labels))
    }
}

impl Requirement {
    pub(crate) fn new(key: &str, operator: &str, values: &[&str]) -> Self {
        Self {
            key: key.into(),
            operator: operator.into(),
            values: values.iter().map(|&value| value.into()).collect(),
        }
    }

    fn parse(text: &str) -> Result<Self, &'static str> {
        let comparison = ["!=", "==", "="]
            .into_iter()
            .find_map(|sign| Some((sign, text.split_once(sign)?)));
        let (key, operator, values) = match (
            text.strip_suffix(')').and_then(|rest| rest.split_once('(')),
            comparison,
        ) {
            (Some((head, set)), _) => match head.split_whitespace().collect::<Vec<_>>()[..] {
                [key, "in"] => (key, "In", set.split(',').map(str::trim).collect()),
                [key, "notin"] => (key, "NotIn", set.split(',').map(str::trim).collect()),
                _ => return Err("a set is written as `key in (a, b)` or `key notin (a, b)`"),
            },
            (None, Some((sign, (key, value)))) => (
                key,
                if sign == "!=" { "NotIn" } else { "In" },
                vec![value.trim()],
            ),
            (None, None) => text
                .strip_prefix('!')
                .map_or((text, "Exists", vec![]), |key| {
                    (key, "DoesNotExist", vec![])
                }),
        };
        let flaw =
            key_flaw(key.trim()).or_else(|| values.iter().find_map(|value| value_flaw(value)));
        flaw.map_or_else(|| Ok(Self::new(key.trim(), operator, &values)), Err)
    }

    pub(crate) fn holds(&self, labels: &Labels) -> bool {
        self.allows(labels.get(&self.key).map(String::as_str))
    }

    /// Whether it holds where its key has this value, or none.
    pub(crate) fn allows(&self, value: Option<&str>) -> bool {
        let is_listed = || self.values.iter().any(|own| Some(own.as_str()) == value);
        let order = || {
            Some(
                value?
                    .parse::<i64>()
                    .ok()?
                    .cmp(&self.values.first()?.parse().ok()?),
            )
        };
        match self.operator.as_str() {
            "In" => is_listed(),
            "NotIn" => !is_listed(),
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            "Gt" => order().is_some_and(|order| order.is_gt()),
            "Lt" => order().is_some_and(|order| order.is_lt()),
            _ => false,
        }
    }

    /// Whether `other`, which is no comparison, holds wherever this does.
    pub(crate) fn implies(&self, other: &Self) -> bool {
        // Any value that neither lists behaves as this one, which no label can have.
        let values = self
            .values
            .iter()
            .chain(&other.values)
            .map(|value| Some(value.as_str()));
        let mut cases = values.chain([None, Some(" ")]);
        self.key == other.key
            && match self.operator.as_str() {
                "Gt" | "Lt" => other.operator == "Exists",
                _ => cases.all(|value| !self.allows(value) || other.allows(value)),
            }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = &self.key;
        match (self.operator.as_str(), &self.values[..]) {
            ("Exists", _) => write!(f, "{key}"),
            ("DoesNotExist", _) => write!(f, "!{key}"),
            ("In", [value]) => write!(f, "{key}={value}"),
            ("NotIn", [value]) => write!(f, "{key}!={value}"),
            ("Gt", [value]) => write!(f, "{key}>{value}"),
            ("Lt", [value]) => write!(f, "{key}<{value}"),
            (operator, values) => write!(
                f,
                "{key} {} ({})",
                operator.to_lowercase(),
                values.join(", ")
            ),
        }
    }
}
