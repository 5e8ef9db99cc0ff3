//! Edits of a node's flag and env files, in the form that a plan stores. A step's guard can tell
//! from the file whether such an edit is already made, and a rollback can reverse it byte for byte.
//!
//! An edit names a [`Setting`], such as one flag, and has a [`Splice`] for each occurrence of that
//! setting in a file. It stores no other text of the file, which may hold passwords.
//!
//! A splice has two sides: the text before the edit, and the text after it. Each side includes any
//! separators (whitespace, commas and backslashes) that change along with the occurrence. For
//! example, removing `b` from `NO_PROXY=a,b` turns `,b` into an empty string.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{env, flags};
use crate::error::{Error, Result};
use crate::text;

/// A span of a text, and what replaces it.
type Change = (Range<usize>, String);

/// The part of a file that an edit changes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(
    tag = "type",
    rename_all = "camelCase",
    rename_all_fields = "camelCase",
    deny_unknown_fields
)]
pub(crate) enum Setting {
    /// Each use of a flag. With `commented_out`, also each comment line that is only that flag.
    Flag { name: String, commented_out: bool },
    /// The words in the edit's splices, wherever they are in a flag file's comments. MicroK8s looks
    /// for some flags with `grep`, so a flag's name has an effect even in a comment.
    CommentWord,
    /// The entries in the edit's splices, in each list that is assigned to a variable such as
    /// `NO_PROXY`.
    ListEntry { variable: String },
    /// The whole lines in the edit's splices.
    Line,
    /// The [words](words) in the edit's splices, such as one range in a unit's command line.
    Word,
}

/// The runs of characters that a name, an address or a range can consist of.
pub(crate) fn words(text: &str) -> impl Iterator<Item = &str> {
    let ends_word = |c: char| !c.is_alphanumeric() && !"-_.:/".contains(c);
    text.split(ends_word).filter(|word| !word.is_empty())
}

/// The text of one occurrence of the setting, before and after the edit. An empty string means that
/// the occurrence does not exist on that side.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Splice {
    /// The line number, which is used only for display.
    pub line: usize,
    pub before: String,
    pub after: String,
    /// For an occurrence that is added or removed: how many lines or list entries come before it,
    /// in the text that lacks it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    place: Option<usize>,
}

/// An edit of one setting in one file. The splices are in the file's order.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TextEdit {
    pub setting: Setting,
    pub splices: Vec<Splice>,
}

/// Whether a text matches the state before an edit, or the state after it.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Fit {
    Before,
    After,
    /// The text matches neither state. This holds the occurrences that it has instead.
    Neither(Vec<String>),
}

/// How closely a text matches one side of an edit. A greater value is a closer match. The derived
/// order compares `has_all_separators` first.
#[derive(PartialEq, PartialOrd)]
struct Closeness {
    has_all_separators: bool,
    matched_bytes: usize,
}

/// One side of a splice, without the separators around it.
pub(crate) fn without_separators(side: &str) -> &str {
    side.trim_matches(env::is_separator)
}

impl Setting {
    /// Where the setting occurs, in order. `words` are the words, entries or lines in the edit's
    /// splices. A flag is found by its name, so it ignores them.
    fn occurrences(&self, text: &str, words: &[&str]) -> Result<Vec<Range<usize>>> {
        match self {
            Self::Flag {
                name,
                commented_out,
            } => Ok(flag_occurrences(text, name, *commented_out)),
            Self::CommentWord => Ok(flags::in_comments(text, words)),
            Self::ListEntry { .. } => {
                let mut entries = self.lines_or_entries(text)?;
                entries.retain(|entry| words.contains(&&text[entry.clone()]));
                Ok(entries)
            }
            Self::Word => Ok(self::words(text)
                .filter(|word| words.contains(word))
                .map(|word| text::span_of(text, word))
                .collect()),
            Self::Line => Ok(text::lines(text)
                .map(|line| without_separators(line.text))
                .filter(|line| words.contains(line))
                .map(|line| text::span_of(text, line))
                .collect()),
        }
    }

    /// The spans that [`Splice::place`] counts: the variable's entries for a list, and otherwise
    /// the lines.
    fn lines_or_entries(&self, text: &str) -> Result<Vec<Range<usize>>> {
        if let Self::ListEntry { variable } = self {
            return Ok(env::lists(text, variable)?.concat());
        }
        Ok(text::lines(text)
            .map(|line| line.start..line.next)
            .collect())
    }
}

fn flag_occurrences(text: &str, name: &str, with_commented_out: bool) -> Vec<Range<usize>> {
    let mut spans = Vec::new();
    if with_commented_out {
        spans = flags::commented_out(text, name);
    }
    spans.extend(flags::find(text, name).into_iter().map(|flag| flag.span));
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|later, earlier| later.start < earlier.end);
    spans
        .into_iter()
        .map(|span| text::span_of(text, without_separators(&text[span])))
        .collect()
}

fn distinct_words<'a>(sides: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut words: Vec<&str> = sides
        .map(without_separators)
        .filter(|word| !word.is_empty())
        .collect();
    words.sort_unstable();
    words.dedup();
    words
}

impl TextEdit {
    /// Records changes to a text, each of which covers at most one occurrence of the setting.
    /// Gives `None` if they change nothing.
    pub(crate) fn new(
        setting: Setting,
        text: &str,
        mut changes: Vec<Change>,
    ) -> Result<Option<Self>> {
        changes.retain(|(span, new)| text[span.clone()] != *new);
        if changes.is_empty() {
            return Ok(None);
        }
        changes.sort_by_key(|(span, _)| span.start);
        // `fit` compares every occurrence in the file with a splice, so those that do not change
        // need a splice too.
        for span in untouched_occurrences(&setting, text, &changes)? {
            changes.push((span.clone(), text[span].to_owned()));
        }
        changes.sort_by_key(|(span, _)| (span.start, span.end));

        let edited = text::splice(text, changes.iter().map(|(span, new)| (span.clone(), new)));
        let splices = to_splices(&setting, text, &edited, changes)?;
        let edit = Self { setting, splices };
        // Accept the edit only if replaying it works exactly, both forwards and backwards.
        if edit.turns_into(text, &edited)? && edit.reversed().turns_into(&edited, text)? {
            return Ok(Some(edit));
        }
        let message = "this setting is written in a way that a rollback could not restore \
                       exactly; simplify it, both here and on the node";
        Err(Error::new("setting-unclear", message).on_line(edit.splices[0].line))
    }

    fn turns_into(&self, from: &str, to: &str) -> Result<bool> {
        Ok(self.fit(from)? == Fit::Before && self.apply(from)? == to)
    }

    pub(crate) fn reversed(&self) -> Self {
        let mut reversed = self.clone();
        for splice in &mut reversed.splices {
            std::mem::swap(&mut splice.before, &mut splice.after);
        }
        reversed
    }

    fn occurrences(&self, text: &str) -> Result<Vec<Range<usize>>> {
        let sides = self
            .splices
            .iter()
            .flat_map(|splice| [splice.before.as_str(), splice.after.as_str()]);
        self.setting.occurrences(text, &distinct_words(sides))
    }

    /// Whether the edit is still to be made in this text, is already made, or conflicts with it.
    pub(crate) fn fit(&self, text: &str) -> Result<Fit> {
        let occurrences = self.occurrences(text)?;
        let befores = self.splices.iter().map(|splice| splice.before.as_str());
        let afters = self.splices.iter().map(|splice| splice.after.as_str());
        let before_closeness = closeness(text, &occurrences, befores);
        let after_closeness = closeness(text, &occurrences, afters);
        if before_closeness.is_none() && after_closeness.is_none() {
            let found = occurrences.into_iter().map(|span| text[span].to_owned());
            return Ok(Fit::Neither(found.collect()));
        }
        // Where only the spacing changes, both sides match, and the closer one counts.
        if before_closeness > after_closeness {
            Ok(Fit::Before)
        } else {
            Ok(Fit::After)
        }
    }

    /// Edits a text whose [`fit`](Self::fit) is `Before`.
    pub(crate) fn apply(&self, text: &str) -> Result<String> {
        let parts = self.setting.lines_or_entries(text)?;
        let mut occurrences = self.occurrences(text)?.into_iter().peekable();
        let mut changes = Vec::new();
        let mut last_change_end = 0;
        for splice in &self.splices {
            let span = if splice.before.is_empty() {
                let next_occurrence = occurrences.peek();
                let offset =
                    splice.insertion_offset(text, &parts, last_change_end, next_occurrence);
                offset..offset
            } else {
                let Some(occurrence) = occurrences.next() else {
                    break;
                };
                with_separators(text, &occurrence, &splice.before)
            };
            // Trim any overlap: two adjacent occurrences may both include the separator between
            // them.
            let span = span.start.max(last_change_end)..span.end.max(last_change_end);
            last_change_end = span.end;
            changes.push((span, &splice.after));
        }
        Ok(text::splice(text, changes))
    }
}

impl Splice {
    /// The byte offset for a new occurrence. `parts` are the text's lines or list entries.
    ///
    /// If the file was edited after planning, the stored `place` may be wrong. The new occurrence
    /// still goes after what this edit has already changed, and before the next occurrence, so that
    /// the order is kept.
    fn insertion_offset(
        &self,
        text: &str,
        parts: &[Range<usize>],
        last_change_end: usize,
        next_occurrence: Option<&Range<usize>>,
    ) -> usize {
        let earliest = parts.partition_point(|part| part.start < last_change_end);
        let latest = match next_occurrence {
            Some(next) => parts.partition_point(|part| part.end <= next.start),
            None => parts.len(),
        };
        let place = self.place.unwrap_or(0).max(earliest).min(latest);
        let starts_with_comma = self
            .after
            .trim_start_matches(|c| c != ',' && env::is_separator(c))
            .starts_with(',');
        // An entry such as `,b` brings its own comma, so it directly follows the previous entry.
        if starts_with_comma && place > 0 {
            return parts[place - 1].end;
        }
        parts.get(place).map_or(text.len(), |part| part.start)
    }
}

/// The occurrences that none of the changes covers. The changes are sorted by their start.
fn untouched_occurrences(
    setting: &Setting,
    text: &str,
    changes: &[Change],
) -> Result<Vec<Range<usize>>> {
    let sides = changes
        .iter()
        .flat_map(|(span, new)| [&text[span.clone()], new.as_str()]);
    let mut occurrences = setting.occurrences(text, &distinct_words(sides))?;
    occurrences.retain(|occurrence| {
        let started_count = changes.partition_point(|(span, _)| span.start <= occurrence.start);
        let nearest = changes[..started_count].last();
        nearest.is_none_or(|(span, _)| span.end < occurrence.end)
    });
    Ok(occurrences)
}

/// Converts the sorted changes that turn `text` into `edited` to splices, which have no byte
/// offsets.
fn to_splices(
    setting: &Setting,
    text: &str,
    edited: &str,
    changes: Vec<Change>,
) -> Result<Vec<Splice>> {
    let old_parts = setting.lines_or_entries(text)?;
    let new_parts = setting.lines_or_entries(edited)?;
    let mut old_offset = 0;
    let mut new_offset = 0;
    let mut line = 1;
    let mut splices = Vec::new();
    for (span, after) in changes {
        let unchanged = &text[old_offset..span.start];
        new_offset += unchanged.len();
        line += unchanged.matches('\n').count();

        let before = &text[span.clone()];
        let place = if before.is_empty() {
            Some(old_parts.partition_point(|part| part.start < span.start))
        } else if after.is_empty() {
            Some(new_parts.partition_point(|part| part.start < new_offset))
        } else {
            None
        };
        old_offset = span.end;
        new_offset += after.len();
        splices.push(Splice {
            line,
            before: before.to_owned(),
            after,
            place,
        });
        line += before.matches('\n').count();
    }
    Ok(splices)
}

/// Compares a text's occurrences with `expected`, which is the same side of every splice. Gives
/// `None` if they differ in more than their separators.
fn closeness<'a>(
    text: &str,
    occurrences: &[Range<usize>],
    expected: impl Iterator<Item = &'a str>,
) -> Option<Closeness> {
    let sides: Vec<&str> = expected.filter(|side| !side.is_empty()).collect();
    if sides.len() != occurrences.len() {
        return None;
    }
    let mut expected_bytes = 0;
    let mut matched_bytes = 0;
    for (side, occurrence) in sides.into_iter().zip(occurrences) {
        if without_separators(side) != &text[occurrence.clone()] {
            return None;
        }
        expected_bytes += side.len();
        matched_bytes += with_separators(text, occurrence, side).len();
    }
    Some(Closeness {
        has_all_separators: matched_bytes == expected_bytes,
        matched_bytes,
    })
}

/// Widens an occurrence by the separators of `side`, at each end where the text still has them.
fn with_separators(text: &str, occurrence: &Range<usize>, side: &str) -> Range<usize> {
    let content = text::span_of(side, without_separators(side));
    let leading = &side[..content.start];
    let trailing = &side[content.end..];
    let mut span = occurrence.clone();
    if text[..span.start].ends_with(leading) {
        span.start -= leading.len();
    }
    if text[span.end..].starts_with(trailing) {
        span.end += trailing.len();
    }
    span
}
