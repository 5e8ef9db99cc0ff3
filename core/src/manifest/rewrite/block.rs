//! Adds, removes and moves the entries of lists and mappings in block style, which is written with
//! indentation and gives each entry whole lines.

use super::editor::Editor;
use super::entries::{Action, Addition, EntryDiff, ExistingEntry};
use super::source::LINE_BREAKS;
use super::style::Parent;
use crate::manifest::tree::Node;

impl<'d> Editor<'d> {
    pub(super) fn edit_block(&mut self, node: Node<'d>, diff: &EntryDiff<'d, '_>) {
        let layout = self.layout;
        let source = self.source;
        let collection = layout.offsets(node);
        let column = source.column(collection.start);
        // A compact collection starts on the line of its parent's dash, as in `- a: 1`.
        let is_compact = !source.starts_line(collection.start);
        let start_of_entry = |index: usize| {
            let entry_start = layout.offsets(diff.existing[index].value).entry_start;
            if index == 0 && is_compact {
                entry_start
            } else {
                source.line_start(entry_start)
            }
        };
        let first_splice = self.splices.len();
        let mut pending = &diff.additions[..];

        let leading_lines = self.take_additions(&mut pending, 0, node, &diff.existing[0]);
        let has_new_first_entry = !diff.existing[0].stays() || !leading_lines.is_empty();
        // If the first entry of a compact collection changes, the new one must move up to the dash.
        let mut must_join_dash_line = is_compact && has_new_first_entry;
        let is_root = node.index == 0;
        // A comment above the first entry describes that entry, so new ones go above the comment.
        let top = if is_compact || is_root {
            start_of_entry(0)
        } else {
            source
                .next_line(collection.properties_end)
                .min(start_of_entry(0))
        };
        self.insert_lines(top, leading_lines);

        for (index, entry) in diff.existing.iter().enumerate() {
            let offsets = layout.offsets(entry.value);
            let lines = start_of_entry(index)..source.next_line(offsets.end);
            if must_join_dash_line && entry.stays() {
                self.join_dash_line(node, first_splice, lines.start, Some(offsets.entry_start));
                must_join_dash_line = false;
            }
            match entry.action {
                Action::Ignore => {}
                Action::Keep { old, new } => {
                    let parent = Parent::of_block_entry(layout, node, entry.value);
                    self.edit(entry.value, old, new, parent);
                }
                Action::Remove => self.delete_lines(lines, column),
                Action::Move => self.delete(lines),
            }
            let following_lines = self.take_additions(&mut pending, index + 1, node, entry);
            self.insert_lines(self.line_below_entry(offsets.end, column), following_lines);
        }
        if must_join_dash_line {
            let end = self.line_below_entry(collection.end, column);
            self.join_dash_line(node, first_splice, end, None);
        }
    }

    /// Pulls the new first entry of a compact collection up to the line of the parent's dash.
    ///
    /// The splices from `first_splice` on have added and removed whole lines between the start of
    /// the collection and `edited_end`. This merges them into one splice. `kept_entry_start` is the
    /// offset of the key or dash of the first entry that stays, if any does.
    fn join_dash_line(
        &mut self,
        node: Node<'d>,
        first_splice: usize,
        edited_end: usize,
        kept_entry_start: Option<usize>,
    ) {
        let collection = self.layout.offsets(node);
        let mut line_splices = Vec::new();
        for splice in self.splices.split_off(first_splice) {
            if splice.span.end <= edited_end {
                line_splices.push(splice);
            } else {
                self.splices.push(splice);
            }
        }
        let mut lines = self
            .apply_splices(collection.start..edited_end, line_splices)
            .unwrap_or_default();
        if kept_entry_start.is_some() {
            lines += &" ".repeat(self.source.column(collection.start));
        }

        let end = kept_entry_start.unwrap_or(edited_end);
        let unindented = lines.trim_start_matches(' ');
        if unindented.starts_with(['#', '\n', '\r']) {
            // A comment or blank line comes first, so the dash is left on a line of its own.
            let anchor_and_tag =
                self.source.text[collection.indicator_end..collection.start].trim_end();
            let newline = self.layout.newline;
            self.splice(
                collection.indicator_end..end,
                format!("{anchor_and_tag}{newline}{lines}"),
            );
        } else {
            self.splice(collection.start..end, unindented);
        }
    }

    /// Takes the additions that go before the entry at `index` from the front of `pending`, and
    /// returns their lines. New entries copy the style of `neighbour`.
    fn take_additions(
        &mut self,
        pending: &mut &[Addition<'d, '_>],
        index: usize,
        collection: Node<'d>,
        neighbour: &ExistingEntry<'d, '_>,
    ) -> String {
        let mut lines = String::new();
        while let Some((addition, rest)) = pending.split_first()
            && addition.before == index
        {
            lines += &self.added_lines(addition, collection, neighbour);
            *pending = rest;
        }
        lines
    }

    fn added_lines(
        &mut self,
        addition: &Addition<'d, '_>,
        collection: Node<'d>,
        neighbour: &ExistingEntry<'d, '_>,
    ) -> String {
        let layout = self.layout;
        let Some(item) = addition.moved_from else {
            let parent = Parent::of_block_entry(layout, collection, neighbour.value);
            return self
                .writer
                .block_entry(addition.key, addition.value, neighbour, parent);
        };
        let offsets = layout.offsets(item.node);
        let old_span = offsets.entry_start..self.source.next_line(offsets.end);
        let parent = Parent::of_block_entry(layout, collection, item.node);

        let mut lines = " ".repeat(self.source.column(offsets.entry_start));
        lines += &self.moved_text(old_span, item, addition.value, parent);
        if !lines.ends_with(LINE_BREAKS) {
            lines += layout.newline;
        }
        lines
    }

    /// The start of the line after an entry, skipping the comments that are indented under it.
    fn line_below_entry(&self, entry_end: usize, entry_column: usize) -> usize {
        let mut line = self.source.next_line(entry_end);
        while let Some(column) = self.layout.comment_column(line)
            && column > entry_column
        {
            line = self.source.next_line(line);
        }
        line
    }
}
