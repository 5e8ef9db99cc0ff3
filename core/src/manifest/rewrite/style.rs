//! Describes the surroundings of a YAML node that is about to be written. Its [`Parent`] is the
//! collection that holds it, and its [`Model`] is the existing node whose style it copies.

use super::entries::ExistingEntry;
use super::layout::Layout;
use crate::manifest::tree::Node;

/// The width of `- `, which is the usual distance from a dash to its item.
pub(super) const DEFAULT_DASH_WIDTH: usize = 2;
/// How many entries of a model are looked at. Without a limit, writing would take quadratic time.
const MAX_MODEL_ENTRIES: usize = 16;

/// What holds a node.
#[derive(Clone, Copy)]
pub(super) enum Parent<'d> {
    Root,
    BlockMap {
        /// The column of the keys.
        column: usize,
        /// An existing node. New collections are indented like the ones nearest to it.
        nearby: Node<'d>,
    },
    BlockList {
        /// The column of the dashes.
        column: usize,
        /// The distance from a dash to its item.
        dash_width: usize,
        /// The same as in `BlockMap`.
        nearby: Node<'d>,
    },
    Flow {
        collection: Node<'d>,
        /// The existing entry that the node replaces or is written next to.
        entry: Node<'d>,
    },
}

impl<'d> Parent<'d> {
    /// Describes a block collection as the parent of one of its values.
    pub(super) fn of_block_entry(
        layout: &Layout<'d>,
        collection: Node<'d>,
        value: Node<'d>,
    ) -> Self {
        let source = layout.source;
        let entry_start = layout.offsets(value).entry_start;
        let column = source.column(entry_start);
        if !collection.is_list() {
            return Self::BlockMap {
                column,
                nearby: value,
            };
        }
        let dash_end = entry_start + 1;
        let dash_width = if source.ends_line(dash_end) {
            DEFAULT_DASH_WIDTH
        } else {
            source.skip_spaces(dash_end) - entry_start
        };
        Self::BlockList {
            column,
            dash_width,
            nearby: value,
        }
    }

    /// The column of a block parent's keys or dashes. For any other parent it is 0.
    pub(super) fn column(self) -> usize {
        match self {
            Self::BlockMap { column, .. } | Self::BlockList { column, .. } => column,
            Self::Root | Self::Flow { .. } => 0,
        }
    }
}

/// The existing node whose style a new node copies.
#[derive(Clone, Copy)]
pub(super) enum Model<'d> {
    None,
    /// The node that the new one replaces.
    Replaced(Node<'d>),
    /// A node with the same role, such as the previous list item or the same field of that item.
    SameRole(Node<'d>),
    /// The value of a different key. Only its quotes are copied.
    OtherKey(Node<'d>),
}

impl<'d> Model<'d> {
    pub(super) fn node(self) -> Option<Node<'d>> {
        match self {
            Self::None => None,
            Self::Replaced(node) | Self::SameRole(node) | Self::OtherKey(node) => Some(node),
        }
    }

    /// The model's node, if it is a collection with entries whose style can be copied.
    pub(super) fn collection(self) -> Option<Node<'d>> {
        let (Self::Replaced(node) | Self::SameRole(node)) = self else {
            return None;
        };
        let has_entries = node.is_collection() && node.children().next().is_some();
        has_entries.then_some(node)
    }

    /// The models for one entry of the new collection. `key` is `None` for a list item.
    pub(super) fn for_entry(self, key: Option<&str>) -> EntryModel<'d> {
        let mut model = EntryModel {
            key: Self::None,
            value: Self::None,
        };
        let Some(collection) = self.collection() else {
            return model;
        };
        let Some(pairs) = collection.pairs() else {
            model.value = collection
                .children()
                .next()
                .map_or(Self::None, Self::SameRole);
            return model;
        };
        // Use the entry with the same key, or else the last one that was looked at.
        for (model_key, model_value) in pairs.take(MAX_MODEL_ENTRIES) {
            model.key = Self::SameRole(model_key);
            if model_key.text() == key {
                model.value = Self::SameRole(model_value);
                break;
            }
            model.value = Self::OtherKey(model_value);
        }
        model
    }
}

/// The models for the key and the value of a new entry.
#[derive(Clone, Copy)]
pub(super) struct EntryModel<'d> {
    pub key: Model<'d>,
    pub value: Model<'d>,
}

impl<'d> EntryModel<'d> {
    /// The models for an entry that is added next to an existing one.
    pub(super) fn next_to(neighbour: &ExistingEntry<'d, '_>) -> Self {
        match neighbour.key {
            Some(key) => Self {
                key: Model::SameRole(key),
                value: Model::OtherKey(neighbour.value),
            },
            None => Self {
                key: Model::None,
                value: Model::SameRole(neighbour.value),
            },
        }
    }
}
