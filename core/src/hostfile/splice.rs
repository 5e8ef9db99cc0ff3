//! Edits of flag and env files that can be stored, guarded and reversed byte for byte.
//!
//! An edit names a [`Setting`], which finds its *slots* in a file: each use of
//! one flag, say. It stores what the slots hold before and after, with the
//! spaces and commas that it changes around them, and no other text of the file.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{env, flags};
use crate::error::{Error, Result};
use crate::text;

/// What an edit is about.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(
    tag = "type",
    rename_all = "camelCase",
    rename_all_fields = "camelCase",
    deny_unknown_fields
)]
pub(crate) enum Setting {
    /// Each use of a flag, and if so said each line that only comments it out.
    Flag { name: String, commented_out: bool },
    /// The edit's own words, where they stand in a flag file's comments.
    CommentWord,
    /// The edit's own entries, in each list that a variable is given.
    ListEntry { variable: String },
    /// The edit's own lines.
    Line,
}

/// One slot, before and after. An empty side means that the slot is not there.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Splice {
    /// For the reviewer only.
    pub line: usize,
    pub before: String,
    pub after: String,
    /// For a slot that comes or goes: how many lines or entries precede it in the text that lacks it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    place: Option<usize>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TextEdit {
    pub setting: Setting,
    pub splices: Vec<Splice>,
}

/// How a text stands to an edit.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Fit {
    Before,
    After,
    /// What the slots hold instead.
    Neither(Vec<String>),
}

/// A slot's content, without what joins it to its neighbours.
pub(crate) fn core(piece: &str) -> &str {
    piece.trim_matches(env::is_glue)
}

impl Setting {
    fn slots(&self, text: &str, words: &[&str]) -> Result<Vec<Range<usize>>> {
        Ok(match self {
            Self::Flag {
                name,
                commented_out,
            } => {
                let mut slots = if *commented_out {
                    flags::commented_out(text, name)
                } else {
                    Vec::new()
                };
                slots.extend(flags::find(text, name).into_iter().map(|flag| flag.span));
                slots.sort_by_key(|slot| slot.start);
                slots.dedup_by(|later, earlier| later.start < earlier.end);
                slots
                    .into_iter()
                    .map(|slot| text::span_of(text, core(&text[slot])))
                    .collect()
            }
            Self::Line => {
                let own = text::lines(text)
                    .map(|line| core(line.text))
                    .filter(|line| words.contains(line));
                own.map(|line| text::span_of(text, line)).collect()
            }
            Self::CommentWord => flags::in_comments(text, words),
            Self::ListEntry { .. } => self
                .units(text)?
                .into_iter()
                .filter(|entry| words.contains(&&text[entry.clone()]))
                .collect(),
        })
    }

    /// What [`Splice::place`] counts.
    fn units(&self, text: &str) -> Result<Vec<Range<usize>>> {
        Ok(match self {
            Self::ListEntry { variable } => env::lists(text, variable)?.concat(),
            _ => text::lines(text)
                .map(|line| line.start..line.next)
                .collect(),
        })
    }
}

fn words<'a>(pieces: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut words: Vec<&str> = pieces.map(core).filter(|word| !word.is_empty()).collect();
    words.sort_unstable();
    words.dedup();
    words
}

impl TextEdit {
    /// Records changes to a text, each of which covers one slot or none. Gives `None` if they change nothing.
    pub(crate) fn new(
        setting: Setting,
        text: &str,
        mut changes: Vec<(Range<usize>, String)>,
    ) -> Result<Option<Self>> {
        changes.retain(|(span, new)| text[span.clone()] != *new);
        if changes.is_empty() {
            return Ok(None);
        }
        changes.sort_by_key(|(span, _)| span.start);
        let words = words(
            changes
                .iter()
                .flat_map(|(span, new)| [&text[span.clone()], new.as_str()]),
        );
        let mut untouched = setting.slots(text, &words)?;
        untouched.retain(|slot| {
            let following = changes.partition_point(|(span, _)| span.start <= slot.start);
            following == 0 || changes[following - 1].0.end < slot.end
        });
        changes.extend(
            untouched
                .into_iter()
                .map(|slot| (slot.clone(), text[slot].to_owned())),
        );
        changes.sort_by_key(|(span, _)| (span.start, span.end));

        let edited = text::splice(text, changes.iter().map(|(span, new)| (span.clone(), new)));
        let (units_before, units_after) = (setting.units(text)?, setting.units(&edited)?);
        let (mut read, mut written, mut line) = (0, 0, 1);
        let mut splices = Vec::new();
        for (span, after) in changes {
            let before = &text[span.clone()];
            written += span.start - read;
            line += text[read..span.start].matches('\n').count();
            let place = match (before.is_empty(), after.is_empty()) {
                (true, _) => Some(units_before.partition_point(|unit| unit.start < span.start)),
                (_, true) => Some(units_after.partition_point(|unit| unit.start < written)),
                _ => None,
            };
            (read, written) = (span.end, written + after.len());
            splices.push(Splice {
                line,
                before: before.to_owned(),
                after,
                place,
            });
            line += before.matches('\n').count();
        }
        let edit = Self { setting, splices };
        let takes = |edit: &Self, from: &str, to: &str| {
            Result::<_>::Ok(edit.fit(from)? == Fit::Before && edit.apply(from)? == to)
        };
        if takes(&edit, text, &edited)? && takes(&edit.reversed(), &edited, text)? {
            return Ok(Some(edit));
        }
        let message = "this setting is written so that an edit could not be taken back exactly; tidy it, on the node too";
        Err(Error::new("setting-unclear", message).on_line(edit.splices[0].line))
    }

    pub(crate) fn reversed(&self) -> Self {
        let swap = |splice: &Splice| Splice {
            before: splice.after.clone(),
            after: splice.before.clone(),
            ..*splice
        };
        Self {
            setting: self.setting.clone(),
            splices: self.splices.iter().map(swap).collect(),
        }
    }

    fn slots(&self, text: &str) -> Result<Vec<Range<usize>>> {
        let pieces = self
            .splices
            .iter()
            .flat_map(|splice| [splice.before.as_str(), splice.after.as_str()]);
        self.setting.slots(text, &words(pieces))
    }

    pub(crate) fn fit(&self, text: &str) -> Result<Fit> {
        let slots = self.slots(text)?;
        // Where only spacing changes, both sides match; the one that explains more of the text is the one there.
        let score = |side: fn(&Splice) -> &String| {
            let pieces: Vec<&String> = self
                .splices
                .iter()
                .map(side)
                .filter(|piece| !piece.is_empty())
                .collect();
            let pairs = || pieces.iter().zip(&slots);
            let matches = pieces.len() == slots.len()
                && pairs().all(|(piece, slot)| core(piece) == &text[slot.clone()]);
            matches.then(|| {
                let found: usize = pairs()
                    .map(|(piece, slot)| with_glue(text, slot, piece).len())
                    .sum();
                (
                    found == pieces.iter().map(|piece| piece.len()).sum::<usize>(),
                    found,
                )
            })
        };
        Ok(
            match (
                score(|splice| &splice.before),
                score(|splice| &splice.after),
            ) {
                (None, None) => Fit::Neither(
                    slots
                        .into_iter()
                        .map(|slot| text[slot].to_owned())
                        .collect(),
                ),
                (before, after) if before > after => Fit::Before,
                _ => Fit::After,
            },
        )
    }

    /// Edits a text whose [`fit`](Self::fit) is `Before`.
    pub(crate) fn apply(&self, text: &str) -> Result<String> {
        let units = self.setting.units(text)?;
        let mut slots = self.slots(text)?.into_iter().peekable();
        let mut changes = Vec::new();
        let mut done = 0;
        for splice in &self.splices {
            let span = if splice.before.is_empty() {
                // Other edits may have shifted the place, but the slots must stay in their order.
                let earliest = units.partition_point(|unit| unit.start < done);
                let latest = slots.peek().map_or(units.len(), |next| {
                    units.partition_point(|unit| unit.end <= next.start)
                });
                let place = splice.place.unwrap_or(0).max(earliest).min(latest);
                let follows_comma = splice
                    .after
                    .trim_start_matches(|c| c != ',' && env::is_glue(c))
                    .starts_with(',');
                let at = match place.checked_sub(1) {
                    Some(previous) if follows_comma => units[previous].end,
                    _ => units.get(place).map_or(text.len(), |unit| unit.start),
                };
                at..at
            } else {
                let Some(slot) = slots.next() else { break };
                with_glue(text, &slot, &splice.before)
            };
            let span = span.start.max(done)..span.end.max(done);
            done = span.end;
            changes.push((span, &splice.after));
        }
        Ok(text::splice(text, changes))
    }
}

/// A slot, widened by the spaces and commas of `piece` on each side where the text still has them.
fn with_glue(text: &str, slot: &Range<usize>, piece: &str) -> Range<usize> {
    let inner = text::span_of(piece, core(piece));
    let (lead, trail) = (&piece[..inner.start], &piece[inner.end..]);
    let start = if text[..slot.start].ends_with(lead) {
        slot.start - lead.len()
    } else {
        slot.start
    };
    start..if text[slot.end..].starts_with(trail) {
        slot.end + trail.len()
    } else {
        slot.end
    }
}
