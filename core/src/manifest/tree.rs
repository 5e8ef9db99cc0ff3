//! A parsed document that remembers where each node stands in the text.

use std::borrow::Cow;
use std::ops::Range;

use serde_json::{Map, Value};

use super::scalar;
use crate::error::{Error, Result};

/// Nodes in the order of the text, so that a tree is one allocation.
pub(crate) struct Document<'a> {
    pub(super) source: &'a str,
    /// Its part of the source, with the comments and markers around it. This parses alone.
    pub(super) span: Range<usize>,
    /// Where its content may start: past a `---`.
    pub(super) body: usize,
    pub(super) has_anchors: bool,
    pub(super) entries: Vec<Entry<'a>>,
}

pub(super) struct Entry<'a> {
    pub shape: Shape<'a>,
    pub span: Range<usize>,
    pub line: usize,
    /// The first entry that is not inside this one.
    pub next: usize,
    /// How many of an anchor and a tag stand before it.
    pub properties: u8,
}

pub(super) enum Shape<'a> {
    Scalar {
        text: Cow<'a, str>,
        style: Style,
        tag: Option<Box<str>>,
    },
    List {
        flow: bool,
    },
    Map {
        flow: bool,
    },
    Alias(usize),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    Plain,
    Single,
    Double,
    /// `|` or `>`. The span starts at that header.
    Block {
        indent: u32,
    },
}

impl Document<'_> {
    pub(crate) fn root(&self) -> Node<'_> {
        self.node(0)
    }

    pub(super) fn node(&self, index: usize) -> Node<'_> {
        Node {
            document: self,
            index,
        }
    }

    pub(super) fn is_blank(&self) -> bool {
        self.entries.is_empty()
            || (self.root().text().is_some() && self.root().value() == Ok(Value::Null))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Node<'d> {
    document: &'d Document<'d>,
    pub(super) index: usize,
}

impl<'d> Node<'d> {
    pub(super) fn entry(self) -> &'d Entry<'d> {
        &self.document.entries[self.index]
    }

    pub(crate) fn line(self) -> usize {
        self.entry().line
    }

    /// The node that an alias stands for, or this one.
    fn target(self) -> Self {
        match self.entry().shape {
            Shape::Alias(index) => self.document.node(index),
            _ => self,
        }
    }

    pub(super) fn children(self) -> impl Iterator<Item = Node<'d>> {
        let Self { document, index } = self.target();
        let inside = move |child: usize| {
            (child < document.entries[index].next).then(|| document.node(child))
        };
        std::iter::successors(inside(index + 1), move |child| inside(child.entry().next))
    }

    /// A scalar's text, whatever type it would be read as.
    pub(crate) fn text(self) -> Option<&'d str> {
        match &self.target().entry().shape {
            Shape::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    pub(crate) fn items(self) -> Option<impl Iterator<Item = Node<'d>>> {
        matches!(self.target().entry().shape, Shape::List { .. }).then(|| self.children())
    }

    /// A mapping's keys and values as written: duplicates and merge keys too.
    pub(crate) fn pairs(self) -> Option<impl Iterator<Item = (Node<'d>, Node<'d>)>> {
        let mut children = self.children();
        let pairs = std::iter::from_fn(move || children.next().zip(children.next()));
        matches!(self.target().entry().shape, Shape::Map { .. }).then_some(pairs)
    }

    /// Visits a mapping's keys, merged ones too, in an order in which the last of equal keys wins.
    /// As in kubectl, a merge overrides the keys written before it.
    pub(super) fn visit(
        self,
        on_pair: &mut dyn FnMut(Cow<'d, str>, Node<'d>) -> Result<()>,
    ) -> Result<()> {
        let pairs = self
            .pairs()
            .ok_or_else(|| self.fault("a merge key needs a mapping or a list of mappings"))?;
        for (key, value) in pairs {
            if !key.is_merge_key() {
                on_pair(key.key()?, value)?;
                continue;
            }
            let sources: Vec<Node<'d>> =
                value.items().map_or_else(|| vec![value], Iterator::collect);
            sources
                .into_iter()
                .rev()
                .try_for_each(|source| source.visit(on_pair))?;
        }
        Ok(())
    }

    pub(super) fn is_merge_key(self) -> bool {
        matches!(&self.entry().shape, Shape::Scalar { text, style: Style::Plain, tag: None } if text == "<<")
    }

    pub(super) fn key(self) -> Result<Cow<'d, str>> {
        match (self.text(), self.value()?) {
            (Some(text), Value::String(_)) => Ok(text.into()),
            (_, value @ (Value::Bool(_) | Value::Number(_))) => Ok(value.to_string().into()),
            _ => Err(self.fault("a key must be a string, a number or a boolean")),
        }
    }

    /// The value of a mapping's key.
    pub(crate) fn get(self, key: &str) -> Option<Node<'d>> {
        let mut found = None;
        let mut on_pair = |name: Cow<'d, str>, value| {
            if name == key {
                found = Some(value);
            }
            Ok(())
        };
        self.pairs().and_then(|_| self.visit(&mut on_pair).ok())?;
        found
    }

    /// The node as kubectl reads it.
    pub(crate) fn value(self) -> Result<Value> {
        match &self.entry().shape {
            Shape::Alias(_) => self.target().value(),
            Shape::Scalar { text, style, tag } => {
                scalar::read(text, *style == Style::Plain, tag.as_deref())
                    .map_err(|cause| self.fault(cause))
            }
            Shape::List { .. } => self.children().map(Node::value).collect(),
            Shape::Map { .. } => {
                let mut map = Map::new();
                self.visit(&mut |key, value| {
                    map.insert(key.into_owned(), value.value()?);
                    Ok(())
                })?;
                Ok(Value::Object(map))
            }
        }
    }

    /// Whether it is a collection in brackets or braces.
    pub(super) fn is_flow(self) -> bool {
        matches!(
            self.entry().shape,
            Shape::List { flow: true } | Shape::Map { flow: true }
        )
    }

    /// Whether it is a collection that indentation holds together.
    pub(super) fn is_block(self) -> bool {
        matches!(
            self.entry().shape,
            Shape::List { flow: false } | Shape::Map { flow: false }
        )
    }

    /// A scalar's style.
    pub(super) fn style(self) -> Option<Style> {
        match self.entry().shape {
            Shape::Scalar { style, .. } => Some(style),
            _ => None,
        }
    }

    fn fault(self, cause: &str) -> Error {
        Error::new(
            "yaml-value",
            format!("Kubernetes cannot read this: {cause}"),
        )
        .on_line(self.line())
    }
}
