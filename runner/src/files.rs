//! Helpers for files on the local machine.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::error::{Error, io_error};

/// Runs blocking work on another thread, so that it does not stall the async runtime.
pub(crate) async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(value) => value,
        Err(failure) => std::panic::resume_unwind(failure.into_panic()),
    }
}

/// Resolves a path from a targets file. It may start with `~/`, or be relative to `base_dir`.
pub(crate) fn resolve_path(base_dir: &Path, path: &str) -> PathBuf {
    if let Some(below_home) = path.strip_prefix("~/")
        && let Some(home) = std::env::home_dir()
    {
        return home.join(below_home);
    }
    base_dir.join(path)
}

/// Fails if a file's size is over the limit.
pub(crate) fn check_size(size: u64, limit: u64) -> io::Result<()> {
    if size <= limit {
        return Ok(());
    }
    let limit_mib = limit >> 20;
    let message =
        format!("the file is over the limit of {limit_mib} MiB; check that it is the right file");
    Err(io::Error::new(io::ErrorKind::FileTooLarge, message))
}

/// Reads an open file, or refuses it unread if it is over the limit.
///
/// A pipe does not report its size, so reading stops one byte past the limit. The caller's parser
/// checks the same limit, and that extra byte makes it refuse the input.
pub(crate) fn read_limited(file: &File, limit: u64) -> io::Result<Vec<u8>> {
    let size = file.metadata()?.len();
    check_size(size, limit)?;
    let mut bytes = Vec::with_capacity(size as usize);
    file.take(limit + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Opens a file and reads it as [`read_limited`] does, without blocking the runtime.
pub(crate) async fn read_file(path: &Path, limit: u64) -> Result<Vec<u8>, Error> {
    let owned_path = path.to_owned();
    run_blocking(move || read_limited(&File::open(owned_path)?, limit))
        .await
        .map_err(io_error(path))
}
