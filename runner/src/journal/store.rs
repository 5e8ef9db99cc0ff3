//! Where a journal is kept: in a file, or in a store of the caller's choice.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::BoxFuture;
use crate::error::Error;

/// A place other than a local file in which a journal is kept, such as an object store.
///
/// A file is locked during a run, and a store is not. A second run with the same journal takes the
/// cluster's Lease over, and the first then fails with `lease-lost`. So a store should refuse a write if
/// its content has changed since this value last read or wrote it.
pub trait JournalStore: Send + Sync {
    /// The journal's name in error messages.
    fn name(&self) -> String;

    /// Returns the whole journal, or `None` if it does not exist.
    fn read(&self) -> BoxFuture<'_, io::Result<Option<Vec<u8>>>>;

    /// Keeps the first `offset` bytes, and replaces the rest by `bytes`. It creates the journal if
    /// `offset` is 0. It must return only once the bytes would survive a crash.
    fn write_from<'a>(&'a self, offset: u64, bytes: &'a [u8]) -> BoxFuture<'a, io::Result<()>>;
}

/// Where a run's journal is. Any path converts to this, and names a file.
///
/// [`Cluster::journal_in_cluster`](crate::Cluster::journal_in_cluster) gives one in the cluster itself.
#[derive(Clone)]
pub struct JournalLocation(pub(super) Place);

#[derive(Clone)]
pub(super) enum Place {
    File(PathBuf),
    Store(Arc<dyn JournalStore>),
}

impl JournalLocation {
    /// A journal in a store of your own.
    pub fn in_store(store: impl JournalStore + 'static) -> Self {
        Self(Place::Store(Arc::new(store)))
    }
}

impl<P: AsRef<Path>> From<P> for JournalLocation {
    fn from(path: P) -> Self {
        Self(Place::File(path.as_ref().to_owned()))
    }
}

impl fmt::Display for JournalLocation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Place::File(path) => path.display().fmt(formatter),
            Place::Store(store) => formatter.write_str(&store.name()),
        }
    }
}

impl fmt::Debug for JournalLocation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "JournalLocation({self})")
    }
}

pub(super) async fn read(store: &dyn JournalStore) -> Result<Option<Vec<u8>>, Error> {
    store.read().await.map_err(|error| to_error(store, error))
}

pub(super) async fn write_from(
    store: &dyn JournalStore,
    offset: u64,
    text: &str,
) -> Result<(), Error> {
    let written = store.write_from(offset, text.as_bytes()).await;
    written.map_err(|error| to_error(store, error))
}

/// An error of this crate that the store has wrapped keeps its code.
fn to_error(store: &dyn JournalStore, error: io::Error) -> Error {
    error.downcast().unwrap_or_else(|error| {
        Error::new(
            "io",
            format!("the journal {} cannot be used: {error}", store.name()),
        )
    })
}
