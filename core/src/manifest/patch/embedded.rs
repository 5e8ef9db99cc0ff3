//! YAML or JSON that is held inside a string, such as a ConfigMap's file or a chart's values.

use serde_json::Value;

use crate::error::{Error, Result};
use crate::manifest::field::select;
use crate::manifest::rewrite::{Trace, ends_unclearly, fresh, rewrite};
use crate::text;

/// How many strings within strings a patch may enter.
const MAX_LEVELS: u8 = 8;

/// Where in a document a patch is at work.
#[derive(Clone, Copy)]
pub(super) struct Scope {
    /// In a Kubernetes object, a schema fixes each field's type, so a string never turns into a mapping.
    is_object: bool,
    level: u8,
}

impl Scope {
    pub(super) fn top(is_object: bool) -> Self {
        Self {
            is_object,
            level: 0,
        }
    }

    /// Whether a mapping that is merged onto this string is meant for what the string holds.
    /// Otherwise it takes the string's place, as RFC 7386 says.
    pub(super) fn enters(self, text: &str) -> bool {
        let is_file = text.contains('\n') || text.trim_start().starts_with(['{', '[']);
        let holds_mapping = || {
            select(text, None).is_ok_and(|document| {
                document.is_some_and(|document| document.root().pairs().is_some())
            })
        };
        if self.is_object {
            is_file || text.is_empty() || holds_mapping()
        } else {
            is_file && holds_mapping()
        }
    }

    /// Changes the mapping that a string holds.
    pub(super) fn merge(
        self,
        text: &mut String,
        name: &str,
        change: impl FnOnce(&mut Value, Self) -> Result<()>,
    ) -> Result<()> {
        self.edit(text, name, |held, _, inner| {
            if held.is_object() {
                change(held, inner)
            } else {
                Err(no_mapping())
            }
        })
    }

    /// Changes the mapping or list that a string holds. `name` is where the string is.
    pub(super) fn edit(
        self,
        text: &mut String,
        name: &str,
        change: impl FnOnce(&mut Value, &mut Trace, Self) -> Result<()>,
    ) -> Result<()> {
        let inner = Self {
            is_object: false,
            level: self.level + 1,
        };
        if inner.level > MAX_LEVELS {
            return Err(Error::new(
                "too-deep",
                format!("a patch may enter at most {MAX_LEVELS} strings within strings"),
            ));
        }
        *text = edit_text(text, |value, trace| change(value, trace, inner)).map_err(|error| {
            Error::new(error.code(), format!("in the string at {name}, {error}"))
        })?;
        Ok(())
    }
}

/// The mapping that a string holds, unless it has no document.
pub(crate) fn read_mapping(text: &str) -> Result<Option<Value>> {
    match select(text, None)?
        .map(|document| document.root().value())
        .transpose()?
    {
        Some(value) if !value.is_object() => Err(no_mapping()),
        value => Ok(value),
    }
}

/// Changes the mapping that a string holds. With `was_blank`, a mapping that this empties goes altogether.
pub(crate) fn edit_mapping(
    text: &str,
    was_blank: bool,
    change: impl Fn(&mut Value) -> Result<()>,
) -> Result<String> {
    if let Some(mut value) = read_mapping(text)?.filter(|_| was_blank)
        && let Some(comments) = text.strip_suffix(&fresh(&value)?)
        && change(&mut value).is_ok_and(|()| value.as_object().is_some_and(|map| map.is_empty()))
    {
        return Ok(comments.to_owned());
    }
    edit_text(text, |value, _| change(value))
}

fn edit_text(
    text: &str,
    change: impl FnOnce(&mut Value, &mut Trace) -> Result<()>,
) -> Result<String> {
    match select(text, None)? {
        Some(document) if document.root().text().is_some() => Err(no_mapping()),
        Some(document) if ends_unclearly(&document) => {
            // kubectl adds a final newline to a file, but nothing adds one to a string. So this is a `|-`, and is edited as one.
            let header = document.node(document.entries.len() - 1).entry().span.start;
            let (mark, rest) = text[header..].split_at(1);
            let (written, plain) = (
                &text[header..],
                format!("{mark}-{}", rest.strip_prefix('+').unwrap_or(rest)),
            );
            let edited = edit_document(&format!("{}{plain}", &text[..header]), change)?;
            Ok(edited
                .strip_suffix(&plain)
                .map_or_else(|| edited.clone(), |start| format!("{start}{written}")))
        }
        Some(document) => Ok(text::splice(text, rewrite(&document, change)?)),
        None => {
            let mut value = Value::Object(Default::default());
            change(&mut value, &mut Trace::default())?;
            let gap = if text.is_empty() || text.ends_with('\n') {
                ""
            } else {
                "\n"
            };
            Ok(if value.as_object().is_some_and(|map| map.is_empty()) {
                text.to_owned()
            } else {
                format!("{text}{gap}{}", fresh(&value)?)
            })
        }
    }
}

fn edit_document(
    text: &str,
    change: impl FnOnce(&mut Value, &mut Trace) -> Result<()>,
) -> Result<String> {
    Ok(text::splice(
        text,
        select(text, None)?
            .map(|document| rewrite(&document, change))
            .transpose()?
            .flatten(),
    ))
}

fn no_mapping() -> Error {
    Error::new(
        "patch-failed",
        "it holds no YAML or JSON mapping; set the whole string instead",
    )
}
