//! Snapshot folders on disk.

use std::fs;
use std::path::{Path, PathBuf};

use kuberefit::__runner::{SnapshotBuilder, limit_of};
use kuberefit::Snapshot;
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::error::{Error, at, within};

const HEADER: &str = "snapshot.yaml";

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
///
/// ```
/// # tokio::runtime::Runtime::new()?.block_on(async {
/// # let folder = tempfile::tempdir()?;
/// let snapshot = kuberefit::Snapshot::from_files([("logs/controller", "started")])?;
/// kuberefit_runner::save(&snapshot, &folder).await?;
/// assert!(kuberefit_runner::load(&folder).await?.to_files().eq(snapshot.to_files()));
/// # Ok::<(), Box<dyn std::error::Error>>(()) })?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub async fn save(snapshot: &Snapshot, folder: impl AsRef<Path>) -> Result<(), Error> {
    let (snapshot, folder) = (snapshot.clone(), folder.as_ref().to_owned());
    unblocked(move || write(&snapshot, &folder)).await
}

pub(crate) async fn unblocked<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic()))
}

fn unfit(path: &Path, problem: &str) -> Error {
    Error::access("snapshot-folder", format!("{path:?} {problem}"))
}

fn read(folder: &Path) -> Result<Snapshot, Error> {
    let root = folder.canonicalize().map_err(at(folder))?;
    let mut wanted: Vec<(String, PathBuf)> = Vec::new();
    // The depth of the link that the walk is in, if it is in one.
    let (mut size, mut link) = (0, None);
    for entry in WalkDir::new(folder)
        .follow_links(true)
        .min_depth(1)
        .sort_by_file_name()
    {
        let path = entry
            .as_ref()
            .map_or_else(|error| error.path().unwrap_or(folder), |entry| entry.path())
            .to_owned();
        let parts: Vec<_> = path
            .strip_prefix(folder)
            .unwrap_or(&path)
            .iter()
            .map(|part| part.to_string_lossy())
            .collect();
        let name = parts.join("/");
        if let Ok(entry) = &entry {
            link = link
                .filter(|&depth| depth < entry.depth())
                .or(entry.path_is_symlink().then(|| entry.depth()));
        }
        let limit = limit_of(&name);
        // A folder that cannot be opened matters if a file in it would.
        let matters = limit.is_some()
            || (entry.is_err()
                && ["any.json", "files/any"]
                    .iter()
                    .any(|inner| limit_of(&format!("{name}/{inner}")).is_some()));
        if !matters {
            continue;
        }
        let metadata = entry
            .and_then(|entry| entry.metadata())
            .map_err(|error| at(&path)(error.into()))?;
        if link.is_some() && !path.canonicalize().map_err(at(&path))?.starts_with(&root) {
            return Err(unfit(
                &path,
                "is a link that leads out of the snapshot; copy what it points to instead",
            ));
        }
        if metadata.is_file() {
            size += metadata.len();
            if size > Snapshot::MAX_BYTES {
                let most = Snapshot::MAX_BYTES >> 30;
                return Err(Error::access(
                    "too-large",
                    format!("{path:?} takes the snapshot past {most} GiB; leave some kinds out"),
                ));
            }
            within(metadata.len(), limit.unwrap_or_default()).map_err(at(&path))?;
            wanted.push((name, path));
        }
    }
    if wanted.is_empty() {
        return Err(unfit(
            folder,
            "is not a snapshot; give the folder that holds cluster/ and nodes/",
        ));
    }
    let files = wanted
        .into_iter()
        .map(|(name, path)| Ok((name, fs::read(&path).map_err(at(&path))?)));
    Ok(Snapshot::from_files(
        files.collect::<Result<Vec<_>, Error>>()?,
    )?)
}

fn write(snapshot: &Snapshot, folder: &Path) -> Result<(), Error> {
    if fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(unfit(
            folder,
            "is not empty; remove it, or name a new folder",
        ));
    }
    let folder = std::path::absolute(folder).map_err(at(folder))?;
    let mut draft = draft(snapshot, folder.parent().unwrap_or(&folder), &folder)?;
    fs::rename(draft.path(), &folder).map_err(at(&folder))?;
    draft.disable_cleanup(true);
    Ok(())
}

/// Writes the snapshot into a temporary folder under `parent`. Errors name the files as they will be in `folder`.
fn draft(snapshot: &Snapshot, parent: &Path, folder: &Path) -> Result<TempDir, Error> {
    fs::create_dir_all(parent).map_err(at(parent))?;
    let draft = tempfile::Builder::new()
        .prefix(".kuberefit-")
        .tempdir_in(parent)
        .map_err(at(parent))?;
    make_private(draft.path())?;
    for (name, bytes) in snapshot.to_files() {
        let path = draft.path().join(&name);
        let written = fs::create_dir_all(path.parent().unwrap_or(draft.path()))
            .and_then(|()| fs::write(&path, bytes));
        written.map_err(at(&folder.join(name)))?;
    }
    Ok(draft)
}

fn make_private(folder: &Path) -> Result<(), Error> {
    #[cfg(unix)]
    fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(0o700))
        .map_err(at(folder))?;
    Ok(())
}

/// Refuses a folder in which a capture would replace what someone put together by hand, or has no business.
pub(crate) fn check_for_capture(folder: &Path) -> Result<(), Error> {
    let Ok(mut entries) = fs::read_dir(folder) else {
        return Ok(());
    };
    let header = fs::read(folder.join(HEADER))
        .ok()
        .and_then(|bytes| Snapshot::from_files([(HEADER, bytes)]).ok());
    let is_capture = header.is_some_and(|header| header.captured_at().is_some())
        && !folder.join("predicted.yaml").exists();
    let is_kept = |name: &str| {
        ["aws", "logs", ".DS_Store"].contains(&name) || name.starts_with(".kuberefit-")
    };
    if is_capture
        || entries
            .all(|entry| entry.is_ok_and(|entry| is_kept(&entry.file_name().to_string_lossy())))
    {
        return Ok(());
    }
    let problem =
        "holds more than aws/ and logs/, and is not an earlier capture; name a new folder";
    Err(unfit(folder, problem))
}

/// Puts a capture in the place of any earlier one, and keeps the rest of the folder.
pub(crate) fn write_capture(snapshot: &Snapshot, folder: &Path) -> Result<(), Error> {
    check_for_capture(folder)?;
    let draft = draft(snapshot, folder, folder)?;
    make_private(folder)?;
    let (header, interim, old) = (
        folder.join(HEADER),
        draft.path().join("interim"),
        draft.path().join("old"),
    );
    // While the parts are exchanged, no header may say that a missing one was looked for.
    let bare = SnapshotBuilder::capture(
        snapshot.captured_at().unwrap_or_default().into(),
        None,
        [].into(),
    );
    let bare = bare
        .snapshot()
        .to_files()
        .flat_map(|(_, bytes)| bytes.into_owned())
        .collect::<Vec<u8>>();
    fs::write(&interim, bare)
        .and_then(|()| fs::rename(interim, &header))
        .map_err(at(&header))?;
    fs::create_dir(&old).map_err(at(&old))?;
    for (from, to) in [(folder, &*old), (draft.path(), folder)] {
        for part in ["cluster", "management", "nodes"]
            .into_iter()
            .filter(|part| from.join(part).exists())
        {
            fs::rename(from.join(part), to.join(part)).map_err(at(&folder.join(part)))?;
        }
    }
    fs::rename(draft.path().join(HEADER), &header).map_err(at(&header))
}
