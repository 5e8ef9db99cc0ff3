//! Edits collections in flow style, which use brackets or braces. All of JSON is in this style.

use serde_json::Value;

use super::editor::Editor;
use super::entries::{Action, Addition, EntryDiff, ExistingEntry};
use super::flow_style::FlowStyle;
use super::layout::{Layout, Offsets};
use super::style::Parent;
use crate::manifest::tree::Node;

/// The flow collection that is being edited. Its methods take the index of an existing entry.
struct FlowCollection<'d, 'e> {
    layout: &'d Layout<'d>,
    node: Node<'d>,
    entries: &'e [ExistingEntry<'d, 'e>],
    /// The index of the last entry that stays.
    last_kept: usize,
    /// Whether there is a comment in the tail, which is the entries after the last one that stays.
    has_comment_in_tail: bool,
    space_after_comma: &'d str,
}

impl<'d, 'e> FlowCollection<'d, 'e> {
    fn new(layout: &'d Layout<'d>, node: Node<'d>, entries: &'e [ExistingEntry<'d, 'e>]) -> Self {
        let last = entries.len() - 1;
        let last_kept = entries
            .iter()
            .rposition(ExistingEntry::stays)
            .unwrap_or(last);
        let tail_start = layout.offsets(entries[last_kept].value).end;
        let tail_end = layout.offsets(entries[last].value).end;
        Self {
            layout,
            node,
            entries,
            last_kept,
            has_comment_in_tail: layout.source.text[tail_start..tail_end].contains('#'),
            space_after_comma: FlowStyle::of(layout, node).after_comma,
        }
    }

    fn offsets(&self, index: usize) -> &'d Offsets {
        self.layout.offsets(self.entries[index].value)
    }

    fn parent(&self, index: usize) -> Parent<'d> {
        Parent::Flow {
            collection: self.node,
            entry: self.entries[index].value,
        }
    }

    /// The offset of the comma after an entry, which may be on a later line.
    fn comma_after(&self, index: usize) -> Option<usize> {
        let comma_end = self
            .layout
            .source
            .after_token(self.offsets(index).end, b',')?;
        Some(comma_end - 1)
    }

    /// The offset of the comma after an entry, if it is on a later line.
    fn detached_comma(&self, index: usize) -> Option<usize> {
        let after_spaces = self.layout.source.skip_spaces(self.offsets(index).end);
        self.comma_after(index)
            .filter(|&comma| comma != after_spaces)
    }

    fn has_trailing_comma(&self) -> bool {
        self.comma_after(self.entries.len() - 1).is_some()
    }

    /// The end of an entry, including its comma if that is on the same line.
    fn end_with_comma(&self, index: usize) -> usize {
        let source = self.layout.source;
        let end = self.offsets(index).end;
        let after_spaces = source.skip_spaces(end);
        if source.has_byte(after_spaces, b',') {
            after_spaces + 1
        } else {
            end
        }
    }

    fn starts_line(&self, index: usize) -> bool {
        self.layout
            .source
            .starts_line(self.offsets(index).entry_start)
    }

    /// Whether an entry and its comma share their lines with nothing but comments.
    fn has_own_lines(&self, index: usize) -> bool {
        self.starts_line(index)
            && self.layout.source.ends_line(self.end_with_comma(index))
            && self.detached_comma(index).is_none()
    }

    /// The whitespace to write after a comma, so that what follows is placed like this entry.
    fn whitespace_before(&self, index: usize) -> String {
        if !self.starts_line(index) {
            return self.space_after_comma.to_owned();
        }
        let indentation = self
            .layout
            .source
            .indentation(self.offsets(index).entry_start);
        format!("{}{indentation}", self.layout.newline)
    }
}

/// The text of an entry to add, without its comma.
struct AddedEntry<'d> {
    text: String,
    /// The end-of-line comment that a moved item takes with it, or else "".
    comment: &'d str,
}

impl<'d> Editor<'d> {
    /// Edits a flow collection in which at least one entry stays.
    pub(super) fn edit_flow(&mut self, node: Node<'d>, diff: &EntryDiff<'d, '_>) {
        let collection = FlowCollection::new(self.layout, node, &diff.existing);
        let mut additions = diff.additions.iter().peekable();
        for (index, entry) in diff.existing.iter().enumerate() {
            if !entry.stays() {
                self.delete_flow_entry(&collection, index);
                continue;
            }
            while let Some(addition) = additions.next_if(|addition| addition.before <= index) {
                self.insert_flow_entry(&collection, index, addition);
            }
            if let Action::Keep { old, new } = entry.action {
                self.edit(entry.value, old, new, collection.parent(index));
            }
        }

        let appended: Vec<AddedEntry<'d>> = additions
            .map(|addition| self.added_entry(&collection, collection.last_kept, addition))
            .collect();
        if !appended.is_empty() {
            self.add_space_after_bare_colon(&collection);
        }
        if !appended.is_empty() && collection.has_own_lines(collection.last_kept) {
            self.append_on_new_lines(&collection, &appended);
        } else {
            self.append_after_last_entry(&collection, &appended);
        }
    }

    fn delete_flow_entry(&mut self, collection: &FlowCollection<'d, '_>, index: usize) {
        let source = self.source;
        let offsets = collection.offsets(index);
        if collection.has_own_lines(index) {
            let lines = source.line_start(offsets.entry_start)..source.next_line(offsets.end);
            if matches!(collection.entries[index].action, Action::Move) {
                self.delete(lines);
            } else {
                // Indentation has no meaning in flow style, so no comment needs to move left.
                self.delete_lines(lines, usize::MAX);
            }
            return;
        }

        // The whitespace on one side is deleted with the entry. That is the side after it, unless
        // the entry ends its line or comes after the last entry that stays.
        let end = collection.end_with_comma(index);
        let is_in_tail = index > collection.last_kept;
        let span = if is_in_tail && !collection.has_comment_in_tail {
            // Line breaks go too, so that the closing bracket follows the last entry that stays.
            self.start_of_whitespace(offsets.entry_start, &[' ', '\t', '\n', '\r'])..end
        } else if (is_in_tail || source.ends_line(end)) && !collection.starts_line(index) {
            self.start_of_whitespace(offsets.entry_start, &[' ', '\t'])..end
        } else {
            offsets.entry_start..source.skip_spaces(end)
        };
        self.delete(span);
        if let Some(comma) = collection.detached_comma(index) {
            self.delete(comma..comma + 1);
        }
    }

    /// The start of the whitespace before an offset, leaving out what the last splice covers.
    fn start_of_whitespace(&self, offset: usize, whitespace: &[char]) -> usize {
        let start = self.source.text[..offset]
            .trim_end_matches(whitespace)
            .len();
        let last_splice_end = self.splices.last().map_or(0, |splice| splice.span.end);
        start.max(last_splice_end.min(offset))
    }

    /// Inserts an entry before the existing one at `index`.
    fn insert_flow_entry(
        &mut self,
        collection: &FlowCollection<'d, '_>,
        index: usize,
        addition: &Addition<'d, '_>,
    ) {
        let AddedEntry { mut text, comment } = self.added_entry(collection, index, addition);
        text.push(',');
        if collection.starts_line(index) {
            text += comment;
        }
        text += &collection.whitespace_before(index);
        self.insert(collection.offsets(index).entry_start, text);
    }

    /// Keeps a comma from directly following `a:`, because kubectl reads `a:,` as one word.
    fn add_space_after_bare_colon(&mut self, collection: &FlowCollection<'d, '_>) {
        let offsets = collection.offsets(collection.last_kept);
        let ends_with_colon = offsets.start == offsets.end && !offsets.lacks_colon;
        let action = collection.entries[collection.last_kept].action;
        let stays_null = matches!(
            action,
            Action::Keep {
                new: Value::Null,
                ..
            }
        );
        if ends_with_colon && stays_null {
            self.insert(offsets.end, " ");
        }
    }

    fn append_on_new_lines(
        &mut self,
        collection: &FlowCollection<'d, '_>,
        appended: &[AddedEntry<'d>],
    ) {
        let last_kept = collection.offsets(collection.last_kept);
        if collection.comma_after(collection.last_kept).is_none() {
            self.insert(last_kept.end, ",");
        }
        let has_trailing_comma = collection.has_trailing_comma();
        let indentation = self.source.indentation(last_kept.entry_start);
        let mut lines = String::new();
        for (index, entry) in appended.iter().enumerate() {
            lines += indentation;
            lines += &entry.text;
            if has_trailing_comma || index + 1 < appended.len() {
                lines.push(',');
            }
            lines += entry.comment;
            lines += self.layout.newline;
        }
        self.insert_lines(self.source.next_line(last_kept.end), lines);
    }

    /// Appends entries, if there are any, directly after the last entry that stays. It also deletes
    /// the comma that would otherwise be left before the closing bracket.
    fn append_after_last_entry(
        &mut self,
        collection: &FlowCollection<'d, '_>,
        appended: &[AddedEntry<'d>],
    ) {
        let last_kept = collection.last_kept;
        if let Some(comma) = collection.comma_after(last_kept)
            && !collection.has_trailing_comma()
        {
            self.delete(comma..comma + 1);
        }
        // New entries are spaced like the last entry that stays. But the first entry may start a
        // line only because the bracket ended one, so it is copied only if it has its lines to
        // itself.
        let whitespace = if last_kept > 0 || collection.has_own_lines(0) {
            collection.whitespace_before(last_kept)
        } else {
            collection.space_after_comma.to_owned()
        };
        let mut text = String::new();
        for entry in appended {
            text.push(',');
            text += &whitespace;
            text += &entry.text;
        }
        self.insert(collection.offsets(last_kept).end, text);
    }

    /// Writes an entry that is added next to the existing one at index `neighbour`.
    fn added_entry(
        &mut self,
        collection: &FlowCollection<'d, '_>,
        neighbour: usize,
        addition: &Addition<'d, '_>,
    ) -> AddedEntry<'d> {
        let Some(item) = addition.moved_from else {
            let neighbour = &collection.entries[neighbour];
            let text =
                self.writer
                    .flow_entry(addition.key, addition.value, neighbour, collection.node);
            return AddedEntry { text, comment: "" };
        };
        let offsets = self.layout.offsets(item.node);
        let old_span = offsets.entry_start..offsets.end;
        let text = self.moved_text(old_span, item, addition.value, collection.parent(neighbour));
        let mut comment = "";
        if self.source.starts_line(offsets.entry_start) {
            let comma_length = usize::from(self.source.has_byte(offsets.end, b','));
            comment = self.source.comment_after(offsets.end + comma_length);
        }
        AddedEntry { text, comment }
    }
}
