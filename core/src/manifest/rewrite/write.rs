//! Writes new nodes in the style of their neighbours.

use serde_json::Value;

use super::entries::Slot;
use super::layout::Layout;
use crate::manifest::scalar;
use crate::manifest::tree::{Node, Style};

/// What holds a node.
#[derive(Clone, Copy)]
pub(super) enum Parent<'d> {
    Root,
    /// A block mapping with its keys in this column. `near` is a node close by, whose indentation counts.
    Map {
        column: usize,
        near: Node<'d>,
    },
    /// A block list with its dashes in this column, and its items `gap` further in.
    List {
        column: usize,
        gap: usize,
        near: Node<'d>,
    },
    /// A flow collection, and the entry of it at or beside which the node stands.
    Flow {
        collection: Node<'d>,
        entry: Node<'d>,
    },
}

/// The node whose style a new one takes.
#[derive(Clone, Copy)]
pub(super) enum Model<'d> {
    None,
    /// One that it takes the place of.
    Replaced(Node<'d>),
    /// One that plays the same part: the item before it in a list, or that item's field.
    Twin(Node<'d>),
    /// The value of another key, which counts only for its quotes.
    Neighbour(Node<'d>),
}

impl<'d> Model<'d> {
    fn node(self) -> Option<Node<'d>> {
        match self {
            Self::None => None,
            Self::Replaced(node) | Self::Twin(node) | Self::Neighbour(node) => Some(node),
        }
    }

    /// The model, if it is a collection with entries whose style to take.
    fn collection(self) -> Option<Node<'d>> {
        self.node().filter(|node| {
            !matches!(self, Self::Neighbour(_))
                && (node.is_flow() || node.is_block())
                && node.children().next().is_some()
        })
    }

    /// The models of an entry's key and value.
    fn entry(self, key: Option<&str>) -> (Self, Self) {
        let Some(node) = self.collection() else {
            return (Self::None, Self::None);
        };
        // Only the first few are looked at, so that a long model does not make the writing quadratic.
        let pairs = || node.pairs().into_iter().flatten().take(16);
        match (pairs().find(|(own, _)| own.text() == key), pairs().last()) {
            (Some((key, value)), _) => (Self::Twin(key), Self::Twin(value)),
            (None, Some((key, value))) => (Self::Twin(key), Self::Neighbour(value)),
            (None, None) => (
                Self::None,
                node.children().next().map_or(Self::None, Self::Twin),
            ),
        }
    }
}

/// A node as what follows its key or dash on the same line, and the whole lines below.
#[derive(Default)]
pub(super) struct Written {
    pub head: String,
    pub body: String,
}

/// The spacing of a flow collection.
#[derive(Clone, Copy)]
pub(super) struct Flow<'d> {
    /// Inside the brackets.
    pad: &'d str,
    colon: &'d str,
    /// After a comma.
    pub comma: &'d str,
    /// One level of indentation, if each entry has a line of its own.
    step: Option<&'d str>,
}

#[derive(Clone, Copy)]
pub(super) struct Writer<'d> {
    pub layout: &'d Layout<'d>,
    /// Whether to keep away from block scalars, which depend on the lines around them.
    pub cautious: bool,
}

impl<'d> Writer<'d> {
    /// The parent that a block collection is to one of its values.
    pub(super) fn parent_in(&self, collection: Node<'d>, value: Node<'d>) -> Parent<'d> {
        match collection.items() {
            Some(_) => self.item_parent(value),
            None => Parent::Map {
                column: self.layout.column(self.layout.at(value).lead),
                near: value,
            },
        }
    }

    pub(super) fn item_parent(&self, item: Node<'d>) -> Parent<'d> {
        let lead = self.layout.at(item).lead;
        let gap = if self.layout.ends_line(lead + 1) {
            2
        } else {
            self.layout.past_spaces(lead + 1) - lead
        };
        Parent::List {
            column: self.layout.column(lead),
            gap,
            near: item,
        }
    }

    /// A new entry of a block collection, as whole lines.
    pub(super) fn block_entry(
        &self,
        key: Option<&str>,
        value: &Value,
        beside: &Slot<'d, '_>,
        parent: Parent<'d>,
    ) -> String {
        self.line(key, value, models(beside), parent)
    }

    /// A new entry of a flow collection, without its comma.
    pub(super) fn flow_entry(
        &self,
        key: Option<&str>,
        value: &Value,
        beside: &Slot<'d, '_>,
        parent: Parent<'d>,
    ) -> String {
        let (key_model, model) = models(beside);
        let colon = match parent {
            Parent::Flow { collection, .. } => self.flow_style(Some(collection)).colon,
            _ => ": ",
        };
        key.map_or(String::new(), |key| {
            self.string(key, key_model, true) + colon
        }) + &self.value(value, model, parent).head
    }

    fn line(
        &self,
        key: Option<&str>,
        value: &Value,
        (key_model, model): (Model<'d>, Model<'d>),
        parent: Parent<'d>,
    ) -> String {
        let Written { head, body } = self.value(value, model, parent);
        let (column, lead) = match (parent, key) {
            (Parent::List { column, gap, .. }, _) => (column, format!("{:gap$}", "-")),
            (Parent::Map { column, .. }, Some(key)) => (
                column,
                self.string(key, key_model, false) + if head.is_empty() { ":" } else { ": " },
            ),
            _ => (0, String::new()),
        };
        [
            &" ".repeat(column),
            &lead,
            &head,
            self.layout.newline,
            &body,
        ]
        .concat()
    }

    pub(super) fn value(&self, value: &Value, model: Model<'d>, parent: Parent<'d>) -> Written {
        let layout = self.layout;
        let inline = |head| Written {
            head,
            body: String::new(),
        };
        let near = match parent {
            Parent::Flow { collection, entry } => {
                let lead = layout.at(entry).lead;
                let mut style = self.flow_style(Some(collection));
                style.step = style
                    .step
                    .filter(|_| layout.is_json && layout.starts_line(lead));
                let is_tall = style.step.is_some()
                    || model
                        .collection()
                        .is_some_and(|node| self.flow_style(Some(node)).step.is_some());
                return inline(self.flow(
                    value,
                    model,
                    style,
                    if is_tall { layout.margin(lead) } else { "" },
                ));
            }
            Parent::Map { near, .. } | Parent::List { near, .. } => near,
            Parent::Root => layout.document.root(),
        };
        let is_filled = value.as_object().is_some_and(|map| !map.is_empty())
            || value.as_array().is_some_and(|list| !list.is_empty());
        if layout.is_json || (is_filled && model.collection().is_some_and(Node::is_flow)) {
            let margin = match parent {
                Parent::Map { column, .. } | Parent::List { column, .. } => " ".repeat(column),
                _ => String::new(),
            };
            return inline(self.flow(value, model, self.flow_style(None), &margin));
        }
        let step = layout.indent_near(near, false).unwrap_or(2);
        let column = match parent {
            Parent::Map { column, .. } if value.is_array() => {
                column + layout.indent_near(near, true).unwrap_or(0)
            }
            Parent::Map { column, .. } => column + step,
            Parent::List { column, gap, .. } => column + gap,
            _ => 0,
        };
        let lines: String = match value {
            Value::Object(map) if is_filled => map
                .iter()
                .map(|(key, value)| {
                    self.line(
                        Some(key),
                        value,
                        model.entry(Some(key)),
                        Parent::Map { column, near },
                    )
                })
                .collect(),
            Value::Array(list) if is_filled => list
                .iter()
                .map(|item| {
                    self.line(
                        None,
                        item,
                        model.entry(None),
                        Parent::List {
                            column,
                            gap: 2,
                            near,
                        },
                    )
                })
                .collect(),
            Value::String(text) if column > 0 => {
                return self
                    .block_scalar(text, model, column)
                    .unwrap_or_else(|| inline(self.string(text, model, false)));
            }
            Value::String(text) => return inline(self.string(text, model, false)),
            _ => return inline(value.to_string()),
        };
        match lines
            .split_once(layout.newline)
            .filter(|_| !matches!(parent, Parent::Map { .. }))
        {
            Some((first, rest)) => Written {
                head: first.trim_start_matches(' ').to_owned(),
                body: rest.to_owned(),
            },
            None => Written {
                head: String::new(),
                body: lines,
            },
        }
    }

    fn block_scalar(&self, text: &str, model: Model<'d>, column: usize) -> Option<Written> {
        let replaced = if let Model::Replaced(node) = model {
            node.style()
        } else {
            None
        };
        let (wanted, column) = match replaced {
            Some(Style::Block { indent }) => {
                (true, if indent == 0 { column } else { indent as usize })
            }
            Some(Style::Single | Style::Double) if model.node()?.text()?.contains('\n') => {
                (false, column)
            }
            _ => (text.contains('\n'), column),
        };
        let (content, header) = text
            .strip_suffix('\n')
            .map_or((text, "|-"), |content| (content, "|"));
        let fits = content
            .trim_start_matches('\n')
            .starts_with(|c: char| !c.is_whitespace())
            && !content.ends_with('\n')
            && !content.contains(|c| scalar::needs_escape(c) && !"\n\t".contains(c));
        let margin = " ".repeat(column);
        let line = |line: &str| {
            [
                if line.is_empty() { "" } else { &margin },
                line,
                self.layout.newline,
            ]
            .concat()
        };
        (wanted && fits && !self.cautious).then(|| Written {
            head: header.into(),
            body: content.split('\n').map(line).collect(),
        })
    }

    fn string(&self, text: &str, model: Model<'d>, in_flow: bool) -> String {
        let like = model
            .node()
            .and_then(|node| Some((node.style()?, node.text()?)));
        let is_plain = match like {
            _ if self.layout.is_json => return scalar::double_quoted(text),
            Some((Style::Plain, _)) if !self.cautious => scalar::can_stay_plain(text, in_flow),
            // A neighbour's quotes are a style only where it could do without them.
            Some((Style::Single | Style::Double, own))
                if matches!(model, Model::Replaced(_)) || scalar::can_stay_plain(own, in_flow) =>
            {
                false
            }
            _ => scalar::is_safe_plain(text),
        };
        match like {
            _ if is_plain => text.to_owned(),
            Some((Style::Single, _)) if !text.contains(scalar::needs_escape) => {
                format!("'{}'", text.replace('\'', "''"))
            }
            _ => scalar::double_quoted(text),
        }
    }

    /// The spacing of a flow collection. What it does not show is as in the document's top one, or as is usual.
    pub(super) fn flow_style(&self, node: Option<Node<'d>>) -> Flow<'d> {
        let layout = self.layout;
        let mut style = Flow {
            pad: "",
            colon: ": ",
            comma: " ",
            step: None,
        };
        let spaces = |at: usize| &layout.source[at..layout.past_spaces(at)];
        for node in layout
            .is_json
            .then(|| layout.document.root())
            .into_iter()
            .chain(node)
            .filter(|node| layout.has_brackets(*node))
        {
            let mut values = node.children().skip(usize::from(node.items().is_none()));
            let Some(first) = values.next().map(|value| layout.at(value)) else {
                continue;
            };
            let is_tall = layout.starts_line(first.lead);
            style.pad = if is_tall {
                ""
            } else {
                spaces(layout.at(node).begin + 1)
            };
            style.step = is_tall.then(|| {
                layout
                    .margin(first.lead)
                    .strip_prefix(layout.margin(layout.at(node).begin))
                    .unwrap_or("  ")
            });
            if layout.is_json && node.items().is_none() && first.begin == first.intro {
                (style.colon, style.comma) = (":", "");
            }
            if let Some(past) = layout
                .past(first.end, b',')
                .filter(|&past| values.next().is_some() && !layout.ends_line(past))
            {
                style.comma = if spaces(past).is_empty() { "" } else { " " };
            }
        }
        style
    }

    fn flow(&self, value: &Value, model: Model<'d>, inherited: Flow<'d>, margin: &str) -> String {
        let like = model
            .collection()
            .filter(|node| node.is_flow() && node.items().is_some() == value.is_array());
        let style = like.map_or(
            Flow {
                pad: if value.is_array() { "" } else { inherited.pad },
                ..inherited
            },
            |node| self.flow_style(Some(node)),
        );
        let inner = format!("{margin}{}", style.step.unwrap_or_default());
        let (brackets, entries): (_, Vec<String>) = match value {
            Value::String(text) => return self.string(text, model, true),
            Value::Array(list) if !list.is_empty() => (
                ["[", "]"],
                list.iter()
                    .map(|item| self.flow(item, model.entry(None).1, style, &inner))
                    .collect(),
            ),
            Value::Object(map) if !map.is_empty() => {
                let entry = |(key, value): (&String, &Value)| {
                    let (key_model, model) = model.entry(Some(key));
                    self.string(key, key_model, true)
                        + style.colon
                        + &self.flow(value, model, style, &inner)
                };
                (["{", "}"], map.iter().map(entry).collect())
            }
            _ => return value.to_string(),
        };
        let newline = self.layout.newline;
        let (open, between, close) = match style.step {
            Some(_) => (
                format!("{newline}{inner}"),
                format!(",{newline}{inner}"),
                format!("{newline}{margin}"),
            ),
            None => (
                style.pad.to_owned(),
                format!(",{}", style.comma),
                style.pad.to_owned(),
            ),
        };
        [
            brackets[0],
            &open,
            &entries.join(&between),
            &close,
            brackets[1],
        ]
        .concat()
    }
}

/// The models that an entry gives the key and value of one beside it.
fn models<'d>(beside: &Slot<'d, '_>) -> (Model<'d>, Model<'d>) {
    match beside.key {
        Some(key) => (Model::Twin(key), Model::Neighbour(beside.value)),
        None => (Model::None, Model::Twin(beside.value)),
    }
}
