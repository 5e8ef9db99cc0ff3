//! Label selectors, and Kubernetes's rules for label keys and values. Taints follow the same rules.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;

use crate::view::views;

pub(crate) type Labels = BTreeMap<String, String>;

/// The longest label value, and the longest label key apart from its prefix.
const MAX_NAME_LENGTH: usize = 63;
const MAX_DOMAIN_LENGTH: usize = 253;

/// The rule that the text breaks, if it is not a valid label key such as `example.com/role`.
pub(crate) fn key_problem(key: &str) -> Option<&'static str> {
    let (prefix, name) = match key.split_once('/') {
        Some((prefix, name)) => (Some(prefix), name),
        None => (None, key),
    };
    if !is_label_name(name) {
        return Some(
            "a key must be 1 to 63 letters, digits, '-', '_' or '.', and must \
             start and end with a letter or digit",
        );
    }
    if prefix.is_some_and(|prefix| !is_dns_subdomain(prefix)) {
        return Some("the part of a key before '/' must be a lower-case domain name");
    }
    None
}

/// The rule that the text breaks, if it is not a valid label value.
pub(crate) fn value_problem(value: &str) -> Option<&'static str> {
    if value.is_empty() || is_label_name(value) {
        return None;
    }
    Some(
        "a value must be at most 63 letters, digits, '-', '_' or '.', and \
         must start and end with a letter or digit",
    )
}

/// Whether the text is a lower-case domain name, as the names of most objects must be.
pub(crate) fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= MAX_DOMAIN_LENGTH
        && !text.contains(|c: char| c.is_ascii_uppercase())
        && text.split('.').all(|part| is_word(part, "-"))
}

fn is_label_name(text: &str) -> bool {
    text.len() <= MAX_NAME_LENGTH && is_word(text, "-_.")
}

/// Whether the text is letters and digits, with the given punctuation allowed except at its ends.
fn is_word(text: &str, punctuation: &str) -> bool {
    let is_alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(is_alphanumeric)
        && text.ends_with(is_alphanumeric)
        && text
            .chars()
            .all(|c| is_alphanumeric(c) || punctuation.contains(c))
}

views! {
    #[derive(PartialEq)]
    LabelSelector {
        match_labels: Labels,
        match_expressions: Vec<Requirement>,
    }

    /// One entry of `matchExpressions`.
    #[derive(PartialEq, Eq)]
    Requirement {
        key: String,
        operator: String,
        values: Vec<String>,
    }
}

impl LabelSelector {
    /// Parses the syntax of `kubectl get -l`, such as `disk=ssd,zone in (a, b),!spot`.
    pub(crate) fn parse(text: &str) -> Result<Self, &'static str> {
        let mut in_parentheses = false;
        // A comma ends a term, unless it is inside a set such as `(a, b)`.
        let ends_term = |c: char| {
            match c {
                '(' => in_parentheses = true,
                ')' => in_parentheses = false,
                _ => {}
            }
            c == ',' && !in_parentheses
        };
        let mut selector = Self::default();
        for term in text.split(ends_term) {
            selector
                .match_expressions
                .push(Requirement::parse(term.trim())?);
        }
        Ok(selector)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    pub(crate) fn selects(&self, labels: &Labels) -> bool {
        for (key, value) in &self.match_labels {
            if labels.get(key) != Some(value) {
                return false;
            }
        }
        self.match_expressions
            .iter()
            .all(|requirement| requirement.matches_labels(labels))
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

    fn parse(term: &str) -> Result<Self, &'static str> {
        let requirement = Self::parse_unchecked(term)?;
        if let Some(problem) = key_problem(&requirement.key) {
            return Err(problem);
        }
        if let Some(problem) = requirement
            .values
            .iter()
            .find_map(|value| value_problem(value))
        {
            return Err(problem);
        }
        Ok(requirement)
    }

    /// Reads one term of a selector, without validating its key and values.
    fn parse_unchecked(term: &str) -> Result<Self, &'static str> {
        if let Some(unclosed) = term.strip_suffix(')')
            && let Some((key_and_operator, set)) = unclosed.split_once('(')
        {
            let words: Vec<&str> = key_and_operator.split_whitespace().collect();
            let values: Vec<&str> = set.split(',').map(str::trim).collect();
            return match words[..] {
                [key, "in"] => Ok(Self::new(key, "In", &values)),
                [key, "notin"] => Ok(Self::new(key, "NotIn", &values)),
                _ => Err("write a set as `key in (a, b)` or `key notin (a, b)`"),
            };
        }
        for (sign, operator) in [("!=", "NotIn"), ("==", "In"), ("=", "In")] {
            if let Some((key, value)) = term.split_once(sign) {
                return Ok(Self::new(key.trim(), operator, &[value.trim()]));
            }
        }
        match term.strip_prefix('!') {
            Some(key) => Ok(Self::new(key.trim(), "DoesNotExist", &[])),
            None => Ok(Self::new(term, "Exists", &[])),
        }
    }

    /// Whether an object with these labels meets the requirement.
    pub(crate) fn matches_labels(&self, labels: &Labels) -> bool {
        self.matches_value(labels.get(&self.key).map(String::as_str))
    }

    /// Whether the requirement is met when its label has this value. `None` means no such label.
    pub(crate) fn matches_value(&self, value: Option<&str>) -> bool {
        match self.operator.as_str() {
            "In" => self.lists_value(value),
            "NotIn" => !self.lists_value(value),
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            "Gt" => self.compare_with_threshold(value) == Some(Ordering::Greater),
            "Lt" => self.compare_with_threshold(value) == Some(Ordering::Less),
            _ => false,
        }
    }

    fn lists_value(&self, value: Option<&str>) -> bool {
        self.values
            .iter()
            .any(|listed| Some(listed.as_str()) == value)
    }

    /// How a label's value compares with the requirement's first value, if both are integers.
    fn compare_with_threshold(&self, value: Option<&str>) -> Option<Ordering> {
        let value: i64 = value?.parse().ok()?;
        let threshold: i64 = self.values.first()?.parse().ok()?;
        Some(value.cmp(&threshold))
    }

    /// Whether everything that meets this requirement also meets `other`.
    /// For example, `zone=a` implies `zone in (a, b)`. The operator of `other` must not be `Gt` or
    /// `Lt`.
    pub(crate) fn implies(&self, other: &Self) -> bool {
        // A space is not a valid label value, so it stands for any value that is in neither list.
        const UNLISTED_VALUE: &str = " ";

        if self.key != other.key {
            return false;
        }
        if matches!(self.operator.as_str(), "Gt" | "Lt") {
            return other.operator == "Exists";
        }
        // There are only three cases to try: no label, an unlisted value, and each listed value.
        let is_implied_for =
            |value: Option<&str>| !self.matches_value(value) || other.matches_value(value);
        let mut listed_values = self.values.iter().chain(&other.values);
        is_implied_for(None)
            && is_implied_for(Some(UNLISTED_VALUE))
            && listed_values.all(|value| is_implied_for(Some(value)))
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
            (operator, values) => {
                let operator = operator.to_lowercase();
                write!(f, "{key} {operator} ({})", values.join(", "))
            }
        }
    }
}
