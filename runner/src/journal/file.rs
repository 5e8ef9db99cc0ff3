//! A journal in a local file. It is locked during a run, and synced to disk after each record.
//!
//! While a run waits, a second file beside the journal has the reason.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::sleep;
use std::time::Duration;

use kuberefit::__runner::Journal;

use super::{IfEmpty, missing};
use crate::error::{Error, io_error};
use crate::files::{read_limited, run_blocking};

/// How long to wait before a second attempt at the lock. [`activity`] holds it only for an instant.
const LOCK_RETRY_DELAY: Duration = Duration::from_millis(100);

/// A journal's file, which no other run can use until this is dropped.
pub(super) struct LockedFile {
    file: Arc<File>,
    path: PathBuf,
    has_wait_file: bool,
}

/// What the process that writes a journal is doing.
pub(super) struct Activity {
    /// It is `None` if the file system cannot tell.
    pub is_running: Option<bool>,
    pub waiting_for: Option<String>,
}

fn wait_file(journal: &Path) -> PathBuf {
    journal.with_added_extension("waiting")
}

fn open_error(path: &Path, error: io::Error) -> Error {
    if error.kind() == io::ErrorKind::NotFound {
        return missing(&path.into());
    }
    io_error(path)(error)
}

pub(super) async fn read(path: &Path) -> Result<Vec<u8>, Error> {
    let path = path.to_owned();
    run_blocking(move || {
        let file = File::open(&path).map_err(|error| open_error(&path, error))?;
        read_limited(&file, Journal::MAX_BYTES).map_err(io_error(&path))
    })
    .await
}

pub(super) fn activity(path: &Path) -> Activity {
    let is_running = match File::open(path).map(|file| file.try_lock_shared()) {
        Ok(Ok(())) => Some(false),
        Ok(Err(TryLockError::WouldBlock)) => Some(true),
        Ok(Err(TryLockError::Error(_))) | Err(_) => None,
    };
    // A killed run leaves the file behind.
    let reason = fs::read_to_string(wait_file(path)).ok();
    Activity {
        is_running,
        waiting_for: reason.filter(|reason| is_running == Some(true) && !reason.is_empty()),
    }
}

impl LockedFile {
    /// Locks the file, and returns it with its content.
    pub(super) async fn open(path: &Path, if_empty: IfEmpty) -> Result<(Self, Vec<u8>), Error> {
        let owned_path = path.to_owned();
        let (file, bytes) = run_blocking(move || lock_and_read(&owned_path, if_empty)).await?;
        let mut locked = Self {
            file: Arc::new(file),
            path: path.to_owned(),
            // A killed run may have left one.
            has_wait_file: true,
        };
        locked.report_wait(None).await;
        Ok((locked, bytes))
    }

    /// Replaces everything from the offset `start` on.
    pub(super) async fn write_from(&self, start: u64, text: String) -> Result<(), Error> {
        let file = Arc::clone(&self.file);
        run_blocking(move || {
            let mut file = &*file;
            file.set_len(start)?;
            file.seek(SeekFrom::Start(start))?;
            file.write_all(text.as_bytes())?;
            file.sync_all()
        })
        .await
        .map_err(io_error(&self.path))
    }

    /// Writes or removes the file with the reason for a wait. A failure is ignored, because no run
    /// depends on that file.
    pub(super) async fn report_wait(&mut self, reason: Option<&str>) {
        let path = wait_file(&self.path);
        match reason.map(str::to_owned) {
            Some(reason) => _ = run_blocking(move || fs::write(path, reason)).await,
            None if self.has_wait_file => _ = run_blocking(move || fs::remove_file(path)).await,
            None => {}
        }
        self.has_wait_file = reason.is_some();
    }
}

fn lock_and_read(path: &Path, if_empty: IfEmpty) -> Result<(File, Vec<u8>), Error> {
    let file = OpenOptions::new()
        .read(true)
        .write(true)
        .create(if_empty == IfEmpty::Create)
        .truncate(false)
        .open(path)
        .map_err(|error| match if_empty {
            IfEmpty::Create => io_error(path)(error),
            IfEmpty::Fail => open_error(path, error),
        })?;
    let locked = file.try_lock().or_else(|_| {
        sleep(LOCK_RETRY_DELAY);
        file.try_lock()
    });
    match locked {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => {
            let message =
                format!("another run is using the journal {path:?}; wait for it to finish");
            return Err(Error::new("busy", message));
        }
        Err(TryLockError::Error(error)) => return Err(io_error(path)(error)),
    }
    // A new file survives a power cut only once its folder is synced. Not every file system can
    // sync a folder, so a failure is ignored.
    let real_path = path.canonicalize().map_err(io_error(path))?;
    if let Some(folder) = real_path.parent() {
        _ = File::open(folder).and_then(|folder| folder.sync_all());
    }
    let bytes = read_limited(&file, Journal::MAX_BYTES).map_err(io_error(path))?;
    Ok((file, bytes))
}
