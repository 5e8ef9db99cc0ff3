//! Brings a file of a GitOps folder into line with a plan that moves a range.
//!
//! During a move, a policy must allow both ranges. So the new range is first added beside the old
//! one, and takes its place once the move is done.

mod lists;
mod mapping;

use std::fmt;

use serde::Serialize;

use crate::error::{Error, Result};
use crate::plan::Plan;
use crate::{cidr, manifest, text};
use mapping::Mapping;

/// Where a rewrite puts a new range.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum RewriteMode {
    /// Beside the old range, wherever that is in a list. Use this before the move.
    Beside,
    /// In place of the old range. Use this after the move.
    Replace,
}

/// A text after a rewrite.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Rewritten {
    /// The new text. Only the bytes that must change differ from the old one.
    pub text: String,
    /// What you must change by hand.
    pub left: Vec<NotRewritten>,
}

/// A mention of an old range that a rewrite has left as it was.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct NotRewritten {
    /// The line in the new text, from 1.
    pub line: usize,
    /// The range or address, as it is written.
    pub mention: String,
    /// Why it was left, as words that follow the mention in a sentence.
    pub reason: String,
}

impl fmt::Display for NotRewritten {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "line {}: {} {}.",
            self.line, self.mention, self.reason
        )
    }
}

impl Plan {
    /// Rewrites the mentions of the plan's old ranges in a manifest, or in any other text.
    ///
    /// A part of an old range, or a single address, keeps its offset in the new range. A Service's
    /// cluster IP and a Node's podCIDR become what the plan gives them.
    ///
    /// # Errors
    ///
    /// The plan leaves no range, or the text is over [the limit](manifest::MAX_BYTES).
    pub fn rewrite(&self, source: &str, mode: RewriteMode) -> Result<Rewritten> {
        text::check_size(
            source.len(),
            manifest::MAX_BYTES as usize,
            "a file to rewrite",
        )?;
        let mapping = Mapping::of(self);
        if mapping.is_empty() {
            let message = "this plan leaves no range, so there is nothing to rewrite; give the plan \
                that was made before the move";
            return Err(Error::new("argument-invalid", message));
        }
        let mut left = Vec::new();
        let has_mentions =
            cidr::scan(source).any(|mention| mapping.new_text(source, &mention).is_some());
        let text = match mode {
            _ if !has_mentions => source.to_owned(),
            RewriteMode::Beside => lists::add_beside(source, &mapping, &mut left),
            RewriteMode::Replace => mapping.replace_all(&lists::remove_added(source, &mapping)),
        };
        left.extend(mapping.find_unmovable(&text));
        left.sort();
        left.dedup();
        Ok(Rewritten { text, left })
    }
}
