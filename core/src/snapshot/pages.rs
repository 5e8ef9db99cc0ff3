//! Tracks paginated lists as a snapshot is loaded.
//!
//! The API server sends a long list in pages. Until the last page has been read, the snapshot must
//! not claim to have every object of that kind.

use std::collections::BTreeSet;

use super::reference::Plane;

/// An API server, and the name of one of its resources, such as `daemonsets.apps`.
pub(super) type Resource = (Plane, String);

/// Which lists have been read. Their pages may come in any order.
#[derive(Clone, Default)]
pub(super) struct Pages {
    /// The resources that had a page with a `continue` token.
    continued: BTreeSet<Resource>,
    /// The resources that had a list without such a token: the last page, or the only one.
    ended: BTreeSet<Resource>,
}

impl Pages {
    pub(super) fn note_list(&mut self, resources: BTreeSet<Resource>, is_continued: bool) {
        if is_continued {
            self.continued.extend(resources);
        } else {
            self.ended.extend(resources);
        }
    }

    pub(super) fn extend(&mut self, other: Self) {
        self.continued.extend(other.continued);
        self.ended.extend(other.ended);
    }

    /// Whether a page has said that more objects follow, and no last page has come.
    pub(super) fn lacks_last_page(&self, resource: &Resource) -> bool {
        self.continued.contains(resource) && !self.ended.contains(resource)
    }
}
