//! Writes new values in flow style (`[…]` and `{…}`), with the spacing of the collections around
//! them.
//!
//! A [`Model`] is the existing node whose style a new value copies.

use serde_json::Value;

use super::flow_style::FlowStyle;
use super::style::Model;
use super::writer::Writer;
use crate::manifest::tree::Node;

impl<'d> Writer<'d> {
    /// Writes a value that goes into an existing flow collection, at or next to `entry`.
    pub(super) fn value_in_flow(
        &self,
        value: &Value,
        model: Model<'d>,
        collection: Node<'d>,
        entry: Node<'d>,
    ) -> String {
        let layout = self.layout;
        let entry_start = layout.offsets(entry).entry_start;
        let mut style = FlowStyle::of(layout, collection);
        // A nested collection inherits the layout of one entry per line only in pretty-printed
        // JSON.
        if !layout.is_json || !layout.source.starts_line(entry_start) {
            style.indent = None;
        }
        let is_multiline = style.indent.is_some()
            || model
                .collection()
                .is_some_and(|node| FlowStyle::of(layout, node).indent.is_some());
        let indentation = if is_multiline {
            layout.source.indentation(entry_start)
        } else {
            ""
        };
        self.flow_value(value, model, style, indentation)
    }

    /// Writes a value in flow style. `indentation` is that of the line on which it starts.
    pub(super) fn flow_value(
        &self,
        value: &Value,
        model: Model<'d>,
        inherited: FlowStyle<'d>,
        indentation: &str,
    ) -> String {
        let style = self.choose_flow_style(value, model, inherited);
        let inner_indentation = format!("{indentation}{}", style.indent.unwrap_or_default());
        match value {
            Value::String(text) => {
                let in_flow = true;
                self.string(text, model, in_flow)
            }
            Value::Array(items) if !items.is_empty() => {
                let item_model = model.for_entry(None).value;
                let mut entries = Vec::with_capacity(items.len());
                for item in items {
                    entries.push(self.flow_value(item, item_model, style, &inner_indentation));
                }
                format!("[{}]", self.join_flow_entries(&entries, style, indentation))
            }
            Value::Object(map) if !map.is_empty() => {
                let mut entries = Vec::with_capacity(map.len());
                for (key, value) in map {
                    let entry_model = model.for_entry(Some(key));
                    let in_flow = true;
                    let mut entry = self.string(key, entry_model.key, in_flow);
                    entry += style.colon;
                    entry += &self.flow_value(value, entry_model.value, style, &inner_indentation);
                    entries.push(entry);
                }
                format!(
                    "{{{}}}",
                    self.join_flow_entries(&entries, style, indentation)
                )
            }
            _ => value.to_string(),
        }
    }

    /// The model's style if it is a flow collection of the same type, or else the inherited one.
    fn choose_flow_style(
        &self,
        value: &Value,
        model: Model<'d>,
        inherited: FlowStyle<'d>,
    ) -> FlowStyle<'d> {
        if let Some(node) = model.collection()
            && node.is_flow()
            && node.is_list() == value.is_array()
        {
            return FlowStyle::of(self.layout, node);
        }
        if value.is_array() {
            return FlowStyle {
                padding: "",
                ..inherited
            };
        }
        inherited
    }

    /// The text between the brackets of a collection.
    fn join_flow_entries(
        &self,
        entries: &[String],
        style: FlowStyle<'d>,
        indentation: &str,
    ) -> String {
        let Some(indent) = style.indent else {
            let padding = style.padding;
            let joined = entries.join(&format!(",{}", style.after_comma));
            return format!("{padding}{joined}{padding}");
        };
        let newline = self.layout.newline;
        let joined = entries.join(&format!(",{newline}{indentation}{indent}"));
        format!("{newline}{indentation}{indent}{joined}{newline}{indentation}")
    }
}
