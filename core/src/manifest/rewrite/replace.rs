//! Replaces a whole node with newly written text. The editor does this for a scalar, for a value
//! that changes its type, and for anything else that it cannot edit in parts.

use std::ops::Range;

use serde_json::Value;

use super::editor::Editor;
use super::style::{Model, Parent};
use super::writer::NodeText;
use crate::manifest::tree::{Node, Shape};

/// The column to which `delete_lines` may move the comments of a replaced node.
const LEFT_MARGIN: usize = 0;

impl<'d> Editor<'d> {
    pub(super) fn replace(&mut self, node: Node<'d>, new: &Value, parent: Parent<'d>) {
        let offsets = self.layout.offsets(node);
        self.delete_outdated_tag(node, new);
        if node.is_flow() {
            self.copy_comments_above(offsets.start..offsets.end);
        }
        let text = self.writer.value(new, Model::Replaced(node), parent);

        if text.lines_below.is_empty() && !node.is_block() && !node.is_block_scalar() {
            let separator = self.separator_before(node, parent);
            self.splice(
                offsets.start..offsets.end,
                format!("{separator}{}", text.inline),
            );
            return;
        }
        let is_root = matches!(parent, Parent::Root);
        let starts_line = self.source.starts_line(offsets.start);
        let follows_marker = self.source.text[..offsets.indicator_end].ends_with("---");
        if is_root && (starts_line || follows_marker) {
            self.replace_root(node, text);
        } else if starts_line && offsets.start < offsets.end {
            self.replace_below_key(node, text);
        } else {
            self.replace_beside_key(node, text, parent);
        }
    }

    /// Deletes the node's tag, unless it is `!!str` and the new value is a string too.
    fn delete_outdated_tag(&mut self, node: Node<'d>, new: &Value) {
        let offsets = self.layout.offsets(node);
        let has_string_tag = match &node.data().shape {
            Shape::Scalar { tag, .. } => tag.as_deref() == Some("str"),
            _ => false,
        };
        if offsets.tag.is_empty() || (has_string_tag && new.is_string()) {
            return;
        }
        let spaces_start = self.source.text[..offsets.tag.start]
            .trim_end_matches(' ')
            .len();
        self.delete(spaces_start.max(offsets.indicator_end)..offsets.tag.end);
    }

    /// What must be written between the node's key or dash and its new value.
    fn separator_before(&self, node: Node<'d>, parent: Parent<'d>) -> &'static str {
        let offsets = self.layout.offsets(node);
        let is_omitted = offsets.start == offsets.end;
        if is_omitted {
            return if offsets.lacks_colon { ": " } else { " " };
        }
        // `"a":1` is fine in JSON, but YAML reads `a:b` as one word.
        let touches_colon = offsets.start == offsets.indicator_end
            && self.source.text[..offsets.indicator_end].ends_with(':');
        let is_yaml_flow = matches!(parent, Parent::Flow { .. }) && !self.layout.is_json;
        if touches_colon && is_yaml_flow {
            " "
        } else {
            ""
        }
    }

    /// Replaces a root node that starts its line, or that follows `---` on the same line.
    fn replace_root(&mut self, node: Node<'d>, text: NodeText) {
        let offsets = self.layout.offsets(node);
        let newline = self.layout.newline;
        let mut lines = format!("{}{newline}{}", text.inline, text.lines_below);
        let start = if self.source.starts_line(offsets.start) {
            self.source.line_start(offsets.start)
        } else {
            lines.insert_str(0, newline);
            offsets.start
        };
        self.insert(start, lines);

        let comment = self.source.comment_after(offsets.end).trim_start();
        if !node.is_block() && !comment.is_empty() {
            self.insert(start, format!("{comment}{newline}"));
        }
        self.delete_lines(start..self.source.next_line(offsets.end), LEFT_MARGIN);
    }

    /// Replaces a node that starts on a line below its key or dash.
    fn replace_below_key(&mut self, node: Node<'d>, text: NodeText) {
        let offsets = self.layout.offsets(node);
        if !text.inline.is_empty() {
            self.insert(offsets.properties_end, format!(" {}", text.inline));
        }
        let first_line = self.source.line_start(offsets.start);
        self.insert_lines(first_line, text.lines_below);
        self.delete_lines(first_line..self.source.next_line(offsets.end), LEFT_MARGIN);
    }

    /// Replaces a node that starts on the line of its key or dash.
    fn replace_beside_key(&mut self, node: Node<'d>, text: NodeText, parent: Parent<'d>) {
        let offsets = self.layout.offsets(node);
        let inline_end = if node.is_block() {
            self.source.line_end(offsets.start)
        } else if node.is_block_scalar() {
            self.source.block_header_end(offsets.start)
        } else {
            offsets.end
        };
        if text.inline.is_empty() {
            self.delete(offsets.properties_end..inline_end);
        } else {
            let separator = self.separator_before(node, parent);
            self.splice(
                offsets.start..inline_end,
                format!("{separator}{}", text.inline),
            );
        }
        let line_below = self.source.next_line(inline_end);
        self.insert_lines(line_below, text.lines_below);
        self.delete_lines(line_below..self.source.next_line(offsets.end), LEFT_MARGIN);
    }

    /// Saves the comment lines in a span that is about to be replaced, by copying them above it.
    fn copy_comments_above(&mut self, span: Range<usize>) {
        let source = self.source;
        if !source.text[span.clone()].contains('#') {
            return;
        }
        let mut comments = String::new();
        let mut line = source.next_line(span.start);
        while line < span.end {
            if let Some(column) = self.layout.comment_column(line) {
                comments += source.indentation(span.start);
                comments += &source.text[line + column..source.line_end(line)];
                comments += self.layout.newline;
            }
            line = source.next_line(line);
        }
        self.insert_lines(source.line_start(span.start), comments);
    }
}
