//! Finds where a snapshot's files have the object that a finding is about.

use crate::finding::Place;
use crate::snapshot::Snapshot;

impl Snapshot {
    /// The place, with the file and line at which this snapshot has its object.
    ///
    /// A plan does not store those, so that it is the same however the snapshot's files are laid
    /// out. A place is returned unchanged if it has no object, or if the object came from no file.
    pub fn locate(&self, place: &Place) -> Place {
        let mut located = place.clone();
        let Some(wanted) = &place.object else {
            return located;
        };
        // The comparison of the name alone spares building most objects' full names.
        let found = self
            .every_object()
            .find(|object| wanted.ends_with(&object.id.name) && object.id.to_string() == *wanted);
        if let Some((file, line)) = found.and_then(|object| object.file_and_line()) {
            located.file = Some(file.to_owned());
            located.line = Some(line);
        }
        located
    }
}
