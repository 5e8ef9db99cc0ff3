//! Reads a snapshot from a folder.

use std::fs;
use std::path::{Path, PathBuf};

use kuberefit::__runner::size_limit_of;
use kuberefit::Snapshot;
use walkdir::WalkDir;

use crate::error::{Error, io_error};
use crate::files::{check_size, run_blocking};

/// Reads a snapshot folder.
///
/// # Errors
///
/// Fails if the folder is not a snapshot, is too large, or has an invalid file. A symlink that
/// leads out of the folder is refused too. If such a link was copied from a node, it now points
/// to a file of the local machine, which would be mistaken for the node's.
pub async fn load(folder: impl AsRef<Path>) -> Result<Snapshot, Error> {
    let folder = folder.as_ref().to_owned();
    run_blocking(move || read_folder(&folder)).await
}

struct SnapshotFile {
    /// The path inside the snapshot, with `/` as its separator.
    name: String,
    path: PathBuf,
}

fn read_folder(folder: &Path) -> Result<Snapshot, Error> {
    let files = find_files(folder)?;
    if files.is_empty() {
        let message =
            format!("{folder:?} is not a snapshot; give the folder that holds cluster/ and nodes/");
        return Err(Error::new("snapshot-folder", message));
    }
    let mut contents = Vec::with_capacity(files.len());
    for file in files {
        let bytes = fs::read(&file.path).map_err(io_error(&file.path))?;
        contents.push((file.name, bytes));
    }
    Ok(Snapshot::from_files(contents)?)
}

/// Lists the files that belong to the snapshot, and checks their sizes before any is read.
fn find_files(folder: &Path) -> Result<Vec<SnapshotFile>, Error> {
    let real_folder = folder.canonicalize().map_err(io_error(folder))?;
    let mut files = Vec::new();
    let mut total_size = 0;
    // The depth of the outermost symlink on the way to the current entry, if there is one. Only an
    // entry that is a symlink, or is below one, can lead out of the folder.
    let mut symlink_depth = None;

    let walk = WalkDir::new(folder)
        .follow_links(true)
        .min_depth(1)
        .sort_by_file_name();
    for entry in walk {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => {
                let path = error.path().unwrap_or(folder).to_owned();
                if may_belong_to_snapshot(&name_in_snapshot(folder, &path)) {
                    return Err(io_error(&path)(error.into()));
                }
                continue;
            }
        };
        let is_below_symlink = symlink_depth.is_some_and(|depth| depth < entry.depth());
        if !is_below_symlink {
            symlink_depth = entry.path_is_symlink().then(|| entry.depth());
        }

        let path = entry.path();
        let name = name_in_snapshot(folder, path);
        let Some(size_limit) = size_limit_of(&name) else {
            continue;
        };
        let metadata = entry
            .metadata()
            .map_err(|error| io_error(path)(error.into()))?;
        if symlink_depth.is_some() {
            check_stays_inside(path, &real_folder)?;
        }
        if metadata.is_file() {
            total_size += metadata.len();
            check_total_size(total_size, path)?;
            check_size(metadata.len(), size_limit).map_err(io_error(path))?;
            let path = entry.into_path();
            files.push(SnapshotFile { name, path });
        }
    }
    Ok(files)
}

fn name_in_snapshot(folder: &Path, path: &Path) -> String {
    let relative = path.strip_prefix(folder).unwrap_or(path);
    let parts: Vec<_> = relative.iter().map(|part| part.to_string_lossy()).collect();
    parts.join("/")
}

/// Tells whether an entry that cannot be opened could be a file of the snapshot, or contain one.
fn may_belong_to_snapshot(name: &str) -> bool {
    // `size_limit_of` returns a size limit only for a path that a snapshot's file can have. To test a
    // folder, ask about made-up files inside it.
    size_limit_of(name).is_some()
        || size_limit_of(&format!("{name}/any.json")).is_some()
        || size_limit_of(&format!("{name}/files/any")).is_some()
}

fn check_stays_inside(path: &Path, real_folder: &Path) -> Result<(), Error> {
    let real_path = path.canonicalize().map_err(io_error(path))?;
    if real_path.starts_with(real_folder) {
        return Ok(());
    }
    let message = format!(
        "{path:?} is a link that leads out of the snapshot; \
         replace it with a copy of its target"
    );
    Err(Error::new("snapshot-folder", message))
}

fn check_total_size(total_size: u64, last_file: &Path) -> Result<(), Error> {
    if total_size <= Snapshot::MAX_BYTES {
        return Ok(());
    }
    let limit_gib = Snapshot::MAX_BYTES >> 30;
    let message = format!(
        "with {last_file:?}, the snapshot is over the limit of {limit_gib} GiB; \
         leave out some kinds of object"
    );
    Err(Error::new("too-large", message))
}
