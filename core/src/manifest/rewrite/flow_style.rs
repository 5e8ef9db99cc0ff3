//! Reads the spacing of existing flow collections (`[…]` and `{…}`), so that new text can match it.

use super::layout::Layout;
use crate::manifest::tree::Node;

/// The spacing of a flow collection.
#[derive(Clone, Copy)]
pub(super) struct FlowStyle<'d> {
    /// The spaces just inside the brackets.
    pub padding: &'d str,
    /// The colon after a key, with its space if it has one.
    pub colon: &'d str,
    pub after_comma: &'d str,
    /// One level of indentation if each entry has its own line, and otherwise `None`.
    pub indent: Option<&'d str>,
}

impl<'d> FlowStyle<'d> {
    /// The spacing of a JSON document's top collection. For YAML, it is the usual spacing.
    pub(super) fn of_document(layout: &Layout<'d>) -> Self {
        let mut style = Self {
            padding: "",
            colon: ": ",
            after_comma: " ",
            indent: None,
        };
        if layout.is_json {
            style.copy_from(layout, layout.document.root());
        }
        style
    }

    /// The spacing of a collection. Any spacing that the collection has no example of is taken from
    /// the document's style.
    pub(super) fn of(layout: &Layout<'d>, collection: Node<'d>) -> Self {
        let mut style = Self::of_document(layout);
        style.copy_from(layout, collection);
        style
    }

    /// Copies the spacing that the first entry of a collection shows.
    fn copy_from(&mut self, layout: &Layout<'d>, collection: Node<'d>) {
        if !layout.has_brackets(collection) {
            return;
        }
        let source = layout.source;
        let mut children = collection.children();
        if collection.is_map() {
            // Skip the first key.
            children.next();
        }
        let Some(first_value) = children.next() else {
            return;
        };
        let first = layout.offsets(first_value);
        let has_second_entry = children.next().is_some();

        let bracket = layout.offsets(collection).start;
        if source.starts_line(first.entry_start) {
            let outer = source.indentation(bracket);
            let inner = source.indentation(first.entry_start);
            self.padding = "";
            self.indent = Some(inner.strip_prefix(outer).unwrap_or("  "));
        } else {
            self.padding = source.spaces_at(bracket + 1);
            self.indent = None;
        }

        let is_minified =
            layout.is_json && collection.is_map() && first.start == first.indicator_end;
        if is_minified {
            self.colon = ":";
            self.after_comma = "";
        }
        if has_second_entry
            && let Some(comma_end) = source.after_token(first.end, b',')
            && !source.ends_line(comma_end)
        {
            let has_space = !source.spaces_at(comma_end).is_empty();
            self.after_comma = if has_space { " " } else { "" };
        }
    }
}
