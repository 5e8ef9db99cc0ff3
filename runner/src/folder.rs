//! Snapshot folders on disk.

use std::path::{Path, PathBuf};
use std::{fs, io};

use kuberefit::Snapshot;
use walkdir::WalkDir;

use crate::Error;

/// Reads a snapshot folder.
///
/// # Errors
///
/// The folder is no snapshot, is too large, or has a broken file. A link that
/// leads out of the folder is refused too: copied from a node, it would show
/// this machine's file as the node's.
pub async fn load(folder: impl AsRef<Path>) -> Result<Snapshot, Error> {
    let folder = folder.as_ref().to_owned();
    unblocked(move || read(&folder)).await
}

/// Writes a snapshot into a new or empty folder, all or nothing.
///
/// Only its owner can open the folder, since node files and ConfigMaps can hold passwords.
///
/// # Errors
///
/// The folder already holds something, or cannot be written.
pub async fn save(snapshot: &Snapshot, folder: impl AsRef<Path>) -> Result<(), Error> {
    let (snapshot, folder) = (snapshot.clone(), folder.as_ref().to_owned());
    unblocked(move || write(&snapshot, &folder)).await
}

async fn unblocked<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic()))
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::Io { path: path.to_owned(), source }
}

fn read(folder: &Path) -> Result<Snapshot, Error> {
    let root = folder.canonicalize().map_err(at(folder))?;
    let mut wanted: Vec<(String, PathBuf)> = Vec::new();
    let mut size = 0;
    for entry in WalkDir::new(folder).follow_links(true).min_depth(1).sort_by_file_name() {
        let path = entry.as_ref().map_or_else(|error| error.path().unwrap_or(folder), |entry| entry.path()).to_owned();
        let parts: Vec<_> =
            path.strip_prefix(folder).unwrap_or(&path).iter().map(|part| part.to_string_lossy()).collect();
        let name = parts.join("/");
        // A folder that cannot be opened matters if a file in it would.
        let matters = Snapshot::reads(&name)
            || (entry.is_err()
                && ["any.json", "files/any"].iter().any(|inner| Snapshot::reads(&format!("{name}/{inner}"))));
        if !matters {
            continue;
        }
        let metadata = entry.and_then(|entry| entry.metadata()).map_err(|error| at(&path)(error.into()))?;
        if !path.canonicalize().map_err(at(&path))?.starts_with(&root) {
            return Err(Error::Folder {
                path,
                problem: "is a link that leads out of the snapshot; copy what it points to instead",
            });
        }
        if metadata.is_file() {
            size += metadata.len();
            if size > Snapshot::MAX_BYTES {
                return Err(Error::TooLarge { path });
            }
            wanted.push((name, path));
        }
    }
    if wanted.is_empty() {
        return Err(Error::Folder {
            path: folder.to_owned(),
            problem: "is not a snapshot; give the folder that holds cluster/ and nodes/",
        });
    }
    let files = wanted.into_iter().map(|(name, path)| Ok((name, fs::read(&path).map_err(at(&path))?)));
    Ok(Snapshot::from_files(files.collect::<Result<Vec<_>, Error>>()?)?)
}

fn write(snapshot: &Snapshot, folder: &Path) -> Result<(), Error> {
    if fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(Error::Folder {
            path: folder.to_owned(),
            problem: "is not empty; remove it, or name a new folder",
        });
    }
    let folder = std::path::absolute(folder).map_err(at(folder))?;
    let parent = folder.parent().unwrap_or(&folder);
    fs::create_dir_all(parent).map_err(at(parent))?;
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let mut draft = builder.prefix(".kuberefit-").tempdir_in(parent).map_err(at(parent))?;
    for (name, bytes) in snapshot.to_files() {
        let path = draft.path().join(&name);
        let written = fs::create_dir_all(path.parent().unwrap_or(draft.path())).and_then(|()| fs::write(&path, bytes));
        written.map_err(at(&folder.join(name)))?;
    }
    fs::rename(draft.path(), &folder).map_err(at(&folder))?;
    draft.disable_cleanup(true);
    Ok(())
}
