//! The journal's file: locked while a run has it, and synced after each record.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kuberefit::__runner::{Journal, Record};
use kuberefit::{Plan, Status};

use crate::error::{Error, at, within};
use crate::folder::unblocked;

/// Says where a plan's journal stands. It reads only that file, and may be called during a run.
///
/// # Errors
///
/// The file is missing, is no journal, or is that of another plan.
pub async fn status(plan: &Plan, journal: impl AsRef<Path>) -> Result<Status, Error> {
    let path = journal.as_ref();
    let owned = path.to_owned();
    let bytes = unblocked(move || contents(&File::open(owned)?, Journal::MAX_BYTES))
        .await
        .map_err(at(path))?;
    Ok(parse(plan, path, &bytes)?.0.status(plan)?)
}

/// A file that is too large is refused unread. One that does not say its size, such as a pipe, is cut off.
pub(crate) fn contents(file: &File, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(within(file.metadata()?.len(), limit)? as usize);
    file.take(limit + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn parse(plan: &Plan, path: &Path, bytes: &[u8]) -> Result<(Journal, usize), Error> {
    Ok(Journal::read(plan, bytes, random_id())
        .map_err(|error| error.in_file(path.display().to_string()))?)
}

pub(crate) fn random_id() -> String {
    format!("{:016x}", fastrand::u64(..))
}

pub(crate) struct JournalFile {
    file: Arc<File>,
    path: PathBuf,
    /// Where the last whole record ends, before its line break.
    end: u64,
}

impl JournalFile {
    pub(crate) async fn open(
        plan: &Plan,
        path: &Path,
        create: bool,
    ) -> Result<(Self, Journal), Error> {
        let owned = path.to_owned();
        let (file, bytes) = unblocked(move || lock(&owned, create)).await?;
        let (journal, whole) = parse(plan, path, &bytes)?;
        let mut file = Self {
            file: Arc::new(file),
            path: path.to_owned(),
            end: whole as u64,
        };
        // The id must be on disk before a Lease bears it.
        if whole == 0 {
            // It may be a copy that failed, and a rollback of nothing would pass for a success.
            if !create {
                return Err(Error::access(
                    "journal-mismatch",
                    format!("{path:?} has no record of this plan to roll back"),
                ));
            }
            file.write(journal.header()).await?;
        }
        Ok((file, journal))
    }

    pub(crate) async fn append(&mut self, record: &Record) -> Result<(), Error> {
        self.write(format!(
            "\n{}",
            record.line(&format!("{:.0}", jiff::Timestamp::now()))
        ))
        .await
    }

    /// Whatever a torn or failed write left after the last whole record goes first.
    async fn write(&mut self, text: String) -> Result<(), Error> {
        let (file, start, length) = (self.file.clone(), self.end, text.len() as u64);
        let written = unblocked(move || {
            let mut file = &*file;
            file.set_len(start)?;
            file.seek(SeekFrom::Start(start))?;
            file.write_all(text.as_bytes())?;
            file.sync_all()
        });
        written.await.map_err(at(&self.path))?;
        self.end += length - 1;
        Ok(())
    }
}

fn lock(path: &Path, create: bool) -> Result<(File, Vec<u8>), Error> {
    let file = OpenOptions::new()
        .read(true)
        .write(true)
        .create(create)
        .truncate(false)
        .open(path)
        .map_err(at(path))?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => {
            return Err(Error::access(
                "busy",
                format!("another run is using the journal {path:?}; let it end first"),
            ));
        }
        locked => locked.map_err(|error| at(path)(error.into()))?,
    }
    // A new file outlives a power cut only once its folder is synced, which not every file system can do.
    if let Some(folder) = path.canonicalize().map_err(at(path))?.parent() {
        _ = File::open(folder).and_then(|folder| folder.sync_all());
    }
    let bytes = contents(&file, Journal::MAX_BYTES).map_err(at(path))?;
    Ok((file, bytes))
}
