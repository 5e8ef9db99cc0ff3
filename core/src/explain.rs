//! Looks up the code of a finding or an error in the manual, which is built into the library.

use std::fmt;

use serde::Serialize;

use crate::error::{Error, Result};
use crate::text;

/// `core/findings.md` is a link to `docs/findings.md`, because a crate can only have its own files.
const MANUAL: &str = include_str!("../findings.md");

/// What the code of a finding or an error means.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Explanation {
    /// The code, such as `range-overlap`.
    pub code: String,
    /// `blocker`, `risk`, `note` or `error`.
    #[cfg_attr(test, schemars(extend("enum" = ["blocker", "risk", "note", "error"])))]
    pub category: String,
    /// When the code is reported.
    pub meaning: String,
    /// What to do. A note's remedy is in the plan, and some errors give theirs in the message.
    pub remedy: Option<String>,
}

/// Explains the code of a finding or an error.
///
/// # Errors
///
/// There is no such code. The message suggests a similar one.
///
/// ```
/// assert_eq!(kuberefit::explain("unmanaged-pods")?.category, "risk");
/// let error = kuberefit::explain("unmanaged-pod").unwrap_err();
/// assert!(error.to_string().contains("did you mean unmanaged-pods?"));
/// # Ok::<(), kuberefit::Error>(())
/// ```
pub fn explain(code: &str) -> Result<Explanation> {
    let code = code.trim().to_ascii_lowercase();
    let all = read_manual();
    if let Some(found) = all.iter().find(|entry| entry.code == code) {
        return Ok(found.clone());
    }
    let known = all.iter().map(|entry| entry.code.as_str());
    let hint = match text::closest_word(&code, known) {
        Some(similar) => format!("did you mean {similar}?"),
        None => "copy the code from the plan or the error, as in range-overlap".to_owned(),
    };
    let message = format!("no finding or error has the code \"{code}\"; {hint}");
    Err(Error::new("argument-invalid", message).shortened())
}

/// Reads the tables. The first cell of a row has one or more codes.
fn read_manual() -> Vec<Explanation> {
    let mut entries = Vec::new();
    let mut category = "";
    for line in MANUAL.lines() {
        if let Some(heading) = line.strip_prefix("## ") {
            category = heading.trim_end_matches('s');
        }
        let Some(row) = line.strip_prefix("| `") else {
            continue;
        };
        let mut cells = row.trim_end_matches(" |").split(" | ");
        let codes = cells.next().unwrap_or_default();
        let meaning = without_links(cells.next().unwrap_or_default());
        let remedy = cells.next().map(without_links);
        for code in codes.split(", ") {
            entries.push(Explanation {
                code: code.trim_matches('`').to_owned(),
                category: category.to_ascii_lowercase(),
                meaning: meaning.clone(),
                remedy: remedy.clone(),
            });
        }
    }
    entries
}

/// Replaces each Markdown link by its words.
fn without_links(markdown: &str) -> String {
    let mut plain = String::new();
    let mut rest = markdown;
    while let Some((before, after)) = rest.split_once("](") {
        let (before_link, words) = before.rsplit_once('[').unwrap_or(("", before));
        plain.extend([before_link, words]);
        rest = after
            .split_once(')')
            .map_or("", |(_, after_link)| after_link);
    }
    plain + rest
}

impl fmt::Display for Explanation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let options = textwrap::Options::new(100)
            .initial_indent("  ")
            .subsequent_indent("  ");
        writeln!(formatter, "{} ({})", self.code, self.category)?;
        writeln!(formatter, "{}", textwrap::fill(&self.meaning, &options))?;
        if let Some(remedy) = &self.remedy {
            writeln!(
                formatter,
                "{}",
                textwrap::fill(&format!("Remedy: {remedy}"), &options)
            )?;
        }
        if self.category == "risk" {
            writeln!(
                formatter,
                "  To go on anyway, list {} under `accept` in the intent.",
                self.code
            )?;
        }
        Ok(())
    }
}
