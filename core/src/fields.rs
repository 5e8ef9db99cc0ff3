//! Reads the fields of an intent or a targets file as people type them, and says where one is wrong.

use std::collections::HashMap;

use ipnet::IpNet;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::labels::LabelSelector;
use crate::manifest::Node;
use crate::{cidr, text};

/// The error codes of one kind of file.
#[derive(Clone, Copy)]
pub(crate) struct Codes {
    pub invalid: &'static str,
    pub unknown_field: &'static str,
}

pub(crate) struct Fields<'d> {
    root: Node<'d>,
    codes: Codes,
    /// Each key with its line.
    keys: Vec<(&'d str, usize)>,
}

fn advice(typed: &str, known: &[&str], plural: &str) -> String {
    match text::near_miss(typed, known.iter().copied()) {
        Some(word) => format!("did you mean \"{word}\"?"),
        None => format!("the known {plural} are: {}", known.join(", ")),
    }
}

impl<'d> Fields<'d> {
    /// `expected` is what to say if the node is no mapping. A key that is given twice is refused.
    pub(crate) fn of(root: Node<'d>, codes: Codes, expected: &str) -> Result<Self> {
        let pairs = root
            .pairs()
            .ok_or_else(|| Error::new(codes.invalid, expected).on_line(root.line()))?;
        let keys = pairs
            .map(|(key, _)| (key.text().unwrap_or_default(), key.line()))
            .collect();
        let (fields, mut seen) = (Self { root, codes, keys }, HashMap::new());
        for &(key, line) in &fields.keys {
            if let Some(first) = seen.insert(key, line) {
                return Err(fields.fault(
                    format!("`{key}` is already given on line {first}; keep one"),
                    line,
                ));
            }
        }
        Ok(fields)
    }

    fn fault(&self, message: impl Into<String>, line: usize) -> Error {
        Error::new(self.codes.invalid, message).on_line(line)
    }

    /// An error on the line of a field, or else of the mapping.
    pub(crate) fn invalid(&self, message: impl Into<String>, key: &str) -> Error {
        self.fault(message, self.root.get(key).unwrap_or(self.root).line())
    }

    /// A field, unless it is absent or `null`.
    pub(crate) fn get(&self, key: &str) -> Option<Node<'d>> {
        self.root
            .get(key)
            .filter(|node| node.text().is_none() || node.value() != Ok(Value::Null))
    }

    /// A field that is one string, unless it is blank.
    pub(crate) fn text(&self, key: &str) -> Result<Option<&'d str>> {
        let text = self.get(key).map(|node| {
            node.text()
                .ok_or_else(|| self.invalid(format!("`{key}` takes one string"), key))
        });
        Ok(text
            .transpose()?
            .map(str::trim)
            .filter(|text| !text.is_empty()))
    }

    /// A field that is a label selector in kubectl's syntax.
    pub(crate) fn selector(&self, key: &str) -> Result<Option<&'d str>> {
        match self.text(key)?.map(LabelSelector::parse) {
            Some(Err(flaw)) => {
                Err(self.invalid(format!("this is not a label selector: {flaw}"), key))
            }
            _ => self.text(key),
        }
    }

    /// A field that is true or false. An absent one is false.
    pub(crate) fn flag(&self, key: &str) -> Result<bool> {
        match self.get(key).map(Node::value).transpose()? {
            Some(Value::Bool(flag)) => Ok(flag),
            Some(Value::String(word)) if word.trim().eq_ignore_ascii_case("true") => Ok(true),
            Some(Value::String(word)) if word.trim().eq_ignore_ascii_case("false") => Ok(false),
            Some(_) => Err(self.invalid(format!("`{key}` is true or false"), key)),
            None => Ok(false),
        }
    }

    /// The intent's kind, which must be one of `known`.
    pub(crate) fn kind(&self, known: &[&'static str]) -> Result<&'static str> {
        let Some(node) = self.root.get("kind") else {
            return Err(self.fault(
                format!("the intent has no `kind`; add one of: {}", known.join(", ")),
                self.root.line(),
            ));
        };
        let typed = node.text().unwrap_or_default().trim();
        if let Some(kind) = known.iter().find(|kind| kind.eq_ignore_ascii_case(typed)) {
            return Ok(kind);
        }
        let message = format!(
            "unknown kind \"{typed}\"; {}",
            advice(typed, known, "kinds")
        );
        Err(Error::new("intent-unknown-kind", message).on_line(node.line()))
    }

    /// Refuses a field that is not one of `known`.
    pub(crate) fn allow(&self, known: &[&str]) -> Result<()> {
        let Some(&(key, line)) = self.keys.iter().find(|(key, _)| !known.contains(key)) else {
            return Ok(());
        };
        let message = format!("unknown field \"{key}\"; {}", advice(key, known, "fields"));
        Err(Error::new(self.codes.unknown_field, message).on_line(line))
    }

    /// The items of a list or a comma-separated string, each with its line.
    pub(crate) fn list(&self, key: &str) -> Result<Vec<(&'d str, usize)>> {
        let Some(node) = self.root.get(key) else {
            return Ok(Vec::new());
        };
        let mut items = Vec::new();
        for item in node.items().map_or_else(|| vec![node], Iterator::collect) {
            let wrong = || {
                self.fault(
                    format!("`{key}` takes a list, or one comma-separated string"),
                    item.line(),
                )
            };
            let typed = item.text().ok_or_else(wrong)?;
            if item.value() != Ok(Value::Null) {
                items.extend(
                    typed
                        .split(',')
                        .map(str::trim)
                        .filter(|part| !part.is_empty())
                        .map(|part| (part, item.line())),
                );
            }
        }
        Ok(items)
    }

    /// The entries of a mapping of strings, each with its line. `null` is the empty string.
    pub(crate) fn pairs(&self, key: &str) -> Result<Vec<(&'d str, &'d str, usize)>> {
        let Some(node) = self.get(key) else {
            return Ok(Vec::new());
        };
        let inner = Self::of(
            node,
            self.codes,
            &format!("`{key}` is a mapping, such as {{disk: ssd}}"),
        )?;
        let mut pairs = Vec::new();
        for ((name, line), (_, value)) in inner.keys.iter().zip(node.pairs().into_iter().flatten())
        {
            let text = value
                .text()
                .ok_or_else(|| self.fault(format!("`{name}` takes one string"), *line))?;
            pairs.push((
                name.trim(),
                if value.value() == Ok(Value::Null) {
                    ""
                } else {
                    text.trim()
                },
                *line,
            ));
        }
        Ok(pairs)
    }

    pub(crate) fn ranges(&self, key: &str) -> Result<Vec<IpNet>> {
        let parse =
            |(typed, line)| cidr::parse(typed).map_err(|error| Error::from(error).on_line(line));
        self.list(key)?.into_iter().map(parse).collect()
    }

    pub(crate) fn one_range_per_family(&self, key: &str) -> Result<Vec<IpNet>> {
        let ranges = self.ranges(key)?;
        for (index, &second) in ranges.iter().enumerate() {
            if let Some(first) = ranges[..index]
                .iter()
                .find(|first| cidr::same_family(**first, second))
            {
                let line = self.root.get(key).map_or(1, Node::line);
                return Err(self.fault(
                    format!("`{key}` takes one range for each family; choose {first} or {second}"),
                    line,
                ));
            }
        }
        Ok(ranges)
    }
}
