//! Lists that are too long to stand among the steps. Each is given once, after them.

use std::collections::HashMap;

use super::{Page, Tone};

#[derive(Default)]
pub(super) struct Lists {
    all: Vec<Vec<String>>,
    /// By the sorted entries, since a rollback goes through a list backwards.
    numbers: HashMap<Vec<String>, usize>,
}

impl Lists {
    pub(super) fn number(&mut self, entries: &[impl ToString]) -> usize {
        let entries: Vec<String> = entries.iter().map(ToString::to_string).collect();
        let mut sorted = entries.clone();
        sorted.sort_unstable();
        *self.numbers.entry(sorted).or_insert_with(|| {
            self.all.push(entries);
            self.all.len()
        })
    }

    pub(super) fn write(&self, page: &mut impl Page) {
        for (entries, number) in self.all.iter().zip(1..) {
            page.heading(&format!("List {number}"));
            if entries.iter().any(|entry| entry.contains([' ', ','])) {
                page.bullets(entries);
            } else {
                page.paragraph(Tone::Plain, &entries.join(", "));
            }
        }
    }
}
