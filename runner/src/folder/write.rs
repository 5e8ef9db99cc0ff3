//! Writes a snapshot to a folder, so that an interruption never leaves a partial snapshot that
//! looks complete.

use std::collections::BTreeSet;
use std::fs::{self, DirEntry};
use std::path::Path;

use kuberefit::__runner::SnapshotBuilder;
use kuberefit::Snapshot;
use tempfile::TempDir;

use crate::error::{Error, io_error};
use crate::files::run_blocking;

const HEADER_FILE: &str = "snapshot.yaml";
const STAGING_PREFIX: &str = ".kuberefit-";
/// The folders that a new capture replaces.
const CAPTURED_FOLDERS: [&str; 3] = ["cluster", "management", "nodes"];
/// The entries that a capture leaves alone. They may be in a folder before its first capture.
const KEPT_ENTRIES: [&str; 3] = ["aws", "logs", ".DS_Store"];

/// Writes a snapshot into a new or empty folder, either completely or not at all.
///
/// Only the folder's owner can open it, because node files and ConfigMaps can hold passwords.
///
/// # Errors
///
/// Fails if the folder is not empty, or cannot be written.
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
    let snapshot = snapshot.clone();
    let folder = folder.as_ref().to_owned();
    run_blocking(move || write_new_folder(&snapshot, &folder)).await
}

fn write_new_folder(snapshot: &Snapshot, folder: &Path) -> Result<(), Error> {
    let has_entries = fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some());
    if has_entries {
        let message = format!("{folder:?} is not empty; remove it, or name a new folder");
        return Err(Error::new("snapshot-folder", message));
    }
    let folder = std::path::absolute(folder).map_err(io_error(folder))?;
    let parent = folder.parent().unwrap_or(&folder);
    let mut staging = stage(snapshot, parent, &folder)?;
    fs::rename(staging.path(), &folder).map_err(io_error(&folder))?;
    staging.disable_cleanup(true);
    Ok(())
}

/// Writes the snapshot into a temporary folder under `parent`.
///
/// An error names a file by the path that it would have had in `destination`.
fn stage(snapshot: &Snapshot, parent: &Path, destination: &Path) -> Result<TempDir, Error> {
    fs::create_dir_all(parent).map_err(io_error(parent))?;
    let staging = tempfile::Builder::new()
        .prefix(STAGING_PREFIX)
        .tempdir_in(parent)
        .map_err(io_error(parent))?;
    make_private(staging.path())?;
    for (name, bytes) in snapshot.to_files() {
        let path = staging.path().join(&name);
        let final_path = destination.join(&name);
        let containing_folder = path.parent().unwrap_or(staging.path());
        fs::create_dir_all(containing_folder).map_err(io_error(&final_path))?;
        fs::write(&path, bytes).map_err(io_error(&final_path))?;
    }
    Ok(staging)
}

fn make_private(folder: &Path) -> Result<(), Error> {
    #[cfg(unix)]
    fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(0o700))
        .map_err(io_error(folder))?;
    Ok(())
}

/// Refuses a folder that holds unrelated files, or a snapshot that someone assembled by hand.
pub(crate) fn check_can_hold_capture(folder: &Path) -> Result<(), Error> {
    let Ok(mut entries) = fs::read_dir(folder) else {
        return Ok(());
    };
    if is_earlier_capture(folder) || entries.all(|entry| entry.as_ref().is_ok_and(is_kept)) {
        return Ok(());
    }
    let message = format!(
        "{folder:?} holds files other than aws/ and logs/, and is not an earlier capture; \
         name a new folder"
    );
    Err(Error::new("snapshot-folder", message))
}

fn is_earlier_capture(folder: &Path) -> bool {
    let Ok(bytes) = fs::read(folder.join(HEADER_FILE)) else {
        return false;
    };
    let Ok(header) = Snapshot::from_files([(HEADER_FILE, bytes)]) else {
        return false;
    };
    let is_simulated = folder.join("predicted.yaml").exists();
    header.captured_at().is_some() && !is_simulated
}

fn is_kept(entry: &DirEntry) -> bool {
    let file_name = entry.file_name();
    let name = file_name.to_string_lossy();
    KEPT_ENTRIES.contains(&&*name) || name.starts_with(STAGING_PREFIX)
}

/// Replaces any earlier capture in the folder, and keeps the folder's other entries.
pub(crate) fn write_capture(snapshot: &Snapshot, folder: &Path) -> Result<(), Error> {
    check_can_hold_capture(folder)?;
    let staging = stage(snapshot, folder, folder)?;
    make_private(folder)?;

    // Install an interim header while the folders are exchanged. A header lists the kinds that were
    // captured. If the exchange were interrupted under the old or the new header, a missing
    // `cluster/` would mean "the cluster has no such objects", and not "they were not captured".
    let header = folder.join(HEADER_FILE);
    let interim = staging.path().join("interim");
    fs::write(&interim, interim_header(snapshot)).map_err(io_error(&header))?;
    fs::rename(&interim, &header).map_err(io_error(&header))?;

    // The old folders are deleted together with the staging folder.
    let discarded = staging.path().join("old");
    fs::create_dir(&discarded).map_err(io_error(&discarded))?;
    move_captured_folders(folder, &discarded, folder)?;
    move_captured_folders(staging.path(), folder, folder)?;
    fs::rename(staging.path().join(HEADER_FILE), &header).map_err(io_error(&header))
}

/// Returns a header that marks the folder as a capture, but lists nothing as captured.
fn interim_header(snapshot: &Snapshot) -> Vec<u8> {
    let captured_at = snapshot.captured_at().unwrap_or_default();
    let server_version = None;
    let api_versions = BTreeSet::new();
    let empty = SnapshotBuilder::capture(captured_at.into(), server_version, api_versions);
    // The header is the only file of an empty capture.
    let files = empty.snapshot().to_files();
    files.flat_map(|(_, bytes)| bytes.into_owned()).collect()
}

/// Moves the `CAPTURED_FOLDERS` that exist in `from` into `to`.
///
/// An error names a folder by its path in `snapshot_folder`, which is the path that the user knows.
fn move_captured_folders(from: &Path, to: &Path, snapshot_folder: &Path) -> Result<(), Error> {
    for name in CAPTURED_FOLDERS {
        let source = from.join(name);
        if source.exists() {
            fs::rename(source, to.join(name)).map_err(io_error(&snapshot_folder.join(name)))?;
        }
    }
    Ok(())
}
