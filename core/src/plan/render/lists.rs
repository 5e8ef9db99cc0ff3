//! Numbered lists of nodes or objects, for the end of a rendered plan.
//!
//! A step with too many names to show refers to a list, as in "On the 500 nodes of list 1".

use std::collections::HashMap;

use super::{Page, Tone};

/// The most names that a comma-separated list shows. The plan's JSON has them all.
const MOST_NAMES: usize = 60;

#[derive(Default)]
pub(super) struct Lists {
    lists: Vec<Vec<String>>,
    /// Each list's number, by its sorted entries. A rollback goes through the same entries
    /// backwards, and sorting gives both orders one number.
    numbers: HashMap<Vec<String>, usize>,
}

impl Lists {
    /// Adds a list if it is new, and returns the number by which the steps refer to it.
    pub(super) fn number(&mut self, entries: &[impl ToString]) -> usize {
        let entries: Vec<String> = entries.iter().map(ToString::to_string).collect();
        let mut sorted = entries.clone();
        sorted.sort_unstable();
        *self.numbers.entry(sorted).or_insert_with(|| {
            self.lists.push(entries);
            self.lists.len()
        })
    }

    pub(super) fn write(&self, page: &mut impl Page) {
        for (entries, number) in self.lists.iter().zip(1..) {
            page.heading(&format!("List {number}"));
            let are_single_words = !entries.iter().any(|entry| entry.contains([' ', ',']));
            if are_single_words {
                page.paragraph(Tone::Plain, &comma_separated(entries));
            } else {
                page.bullets(entries);
            }
        }
    }
}

fn comma_separated(entries: &[String]) -> String {
    let shown = &entries[..entries.len().min(MOST_NAMES)];
    match entries.len() - shown.len() {
        0 => shown.join(", "),
        more => format!(
            "{}, and {more} more that are in the plan's JSON",
            shown.join(", ")
        ),
    }
}
