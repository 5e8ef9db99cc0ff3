//! Edits of collections in block style, where an entry is whole lines.

use std::ops::Range;

use super::Editor;
use super::entries::{Addition, Entries, Fate};
use super::write::Parent;
use crate::manifest::tree::Node;

impl<'d> Editor<'d> {
    pub(super) fn edit_block(&mut self, node: Node<'d>, entries: &Entries<'d, '_>) {
        let (layout, slots) = (self.layout, &entries.slots);
        let at = layout.at(node);
        let column = layout.column(at.begin);
        let parent = |item: Node<'d>| self.writer.parent_in(node, item);
        let parents: Vec<Parent<'d>> = slots.iter().map(|slot| parent(slot.value)).collect();
        // As in `- a: 1`, where the first entry shares its line with a dash.
        let is_compact = !layout.starts_line(at.begin);
        let start = |index: usize| match layout.at(slots[index].value).lead {
            lead if index == 0 && is_compact => lead,
            lead => layout.line_start(lead),
        };
        let first = self.splices.len();
        let mut additions = entries.additions.iter().peekable();
        let mut lines_before = |editor: &mut Self, index: usize| {
            let near = index.saturating_sub(1);
            let due = std::iter::from_fn(|| additions.next_if(|addition| addition.before == index));
            due.map(|addition| editor.block_entry(addition, entries, near, parents[near]))
                .collect::<String>()
        };

        let leading = lines_before(self, 0);
        let first_kept = slots
            .iter()
            .position(|slot| !slot.goes())
            .unwrap_or(slots.len());
        // A comment above the first item is about that item, so new ones go above the comment.
        let top = if is_compact || node.index == 0 {
            start(0)
        } else {
            layout.next_line(at.properties_end).min(start(0))
        };
        let mut opening = (is_compact && (first_kept > 0 || !leading.is_empty())).then_some(first);
        self.insert_lines(top, leading);
        for (index, slot) in slots.iter().enumerate() {
            let place = layout.at(slot.value);
            if index == first_kept
                && let Some(first) = opening.take()
            {
                self.reopen(first, at.intro, at.begin..start(index), Some(place.lead));
            }
            let lines = start(index)..layout.next_line(place.end);
            match slot.fate {
                Fate::Idle => {}
                Fate::Stays(old, new) => self.edit(slot.value, old, new, parents[index]),
                Fate::Removed => self.remove_lines(lines, column),
                Fate::Moved => self.splice(lines, ""),
            }
            let following = lines_before(self, index + 1);
            self.insert_lines(self.below(place.end, column), following);
        }
        if let Some(first) = opening {
            self.reopen(first, at.intro, at.begin..self.below(at.end, column), None);
        }
    }

    /// Mends the line of a dash whose first entry changed. The splices from `first` on lie in `span`,
    /// and are whole lines; what they leave is pulled up to the dash, and so is the entry at `next`.
    fn reopen(&mut self, first: usize, intro: usize, span: Range<usize>, next: Option<usize>) {
        let (own, outside): (Vec<_>, Vec<_>) = self
            .splices
            .split_off(first)
            .into_iter()
            .partition(|splice| splice.span.end <= span.end);
        self.splices.extend(outside);
        let margin = next.map_or(String::new(), |_| {
            " ".repeat(self.layout.column(span.start))
        });
        let lines = self.assemble(span.clone(), own).unwrap_or_default() + &margin;
        let (end, pulled) = (next.unwrap_or(span.end), lines.trim_start_matches(' '));
        match pulled.starts_with(['#', '\n', '\r']) {
            true => self.splice(
                intro..end,
                format!(
                    "{}{}{lines}",
                    self.layout.source[intro..span.start].trim_end(),
                    self.layout.newline
                ),
            ),
            false => self.splice(span.start..end, pulled),
        }
    }

    fn block_entry(
        &mut self,
        addition: &Addition<'d, '_>,
        entries: &Entries<'d, '_>,
        near: usize,
        parent: Parent<'d>,
    ) -> String {
        let layout = self.layout;
        let Some((node, old)) = addition.source else {
            return self.writer.block_entry(
                addition.key,
                addition.value,
                &entries.slots[near],
                parent,
            );
        };
        let at = layout.at(node);
        let parent = self.writer.item_parent(node);
        let text = self.moved(
            at.lead..layout.next_line(at.end),
            node,
            (old, addition.value),
            parent,
        );
        let ending = if text.ends_with(['\n', '\r']) {
            ""
        } else {
            layout.newline
        };
        format!("{}{text}{ending}", " ".repeat(layout.column(at.lead)))
    }

    /// The line after an entry that ends at `end`, past the comments that are indented under it.
    fn below(&self, end: usize, column: usize) -> usize {
        let mut at = self.layout.next_line(end);
        while self
            .layout
            .comment_line(at)
            .is_some_and(|mark| mark > column)
        {
            at = self.layout.next_line(at);
        }
        at
    }

    /// Removes lines, apart from those that are only a comment.
    pub(super) fn remove_lines(&mut self, lines: Range<usize>, column: usize) {
        let layout = self.layout;
        let mut at = lines.start;
        while at < layout.source.len() && !lines.is_empty() {
            let next = layout.next_line(at);
            match layout.comment_line(at) {
                // Indented under a block scalar that now precedes it, a comment would become its text.
                Some(mark) if self.writer.cautious && mark > column => {
                    self.splice(at + column..at + mark, "")
                }
                Some(_) => {}
                None if at < lines.end => self.splice(at..next, ""),
                None if self.writer.cautious && layout.ends_line(at) => {
                    if layout.follows_keeping_scalar(lines.start) {
                        self.splice(at..next, "");
                    }
                }
                None => break,
            }
            at = next;
        }
    }
}
