//! Reads and appends a journal, wherever it is kept.

mod config_maps;
mod file;
mod store;

use std::sync::Arc;

use kuberefit::__runner::{Journal, Record};
use kuberefit::{Plan, Status};
use tracing::debug;

use crate::error::Error;
use crate::files::run_blocking;
use crate::random::random_id;
pub(crate) use config_maps::ConfigMaps;
use file::LockedFile;
use store::Place;
pub use store::{JournalLocation, JournalStore};

/// Reports how far a plan has been applied, according to its journal.
///
/// It reads only the journal, and may be called during a run.
///
/// # Errors
///
/// Fails if the journal is missing, is not a journal, or belongs to another plan.
pub async fn status(plan: &Plan, journal: impl Into<JournalLocation>) -> Result<Status, Error> {
    let location = journal.into();
    let mut status = read(plan, &location).await?.status(plan)?;
    if let Place::File(path) = location.0 {
        let activity = run_blocking(move || file::activity(&path)).await;
        status.is_running = activity.is_running;
        status.waiting_for = activity.waiting_for;
    }
    Ok(status)
}

/// Reads a journal without locking it.
pub(crate) async fn read(plan: &Plan, location: &JournalLocation) -> Result<Journal, Error> {
    let bytes = match &location.0 {
        Place::File(path) => file::read(path).await?,
        Place::Store(store) => store::read(&**store)
            .await?
            .ok_or_else(|| missing(location))?,
    };
    let (journal, _complete_length) = parse(plan, location, &bytes)?;
    Ok(journal)
}

fn missing(location: &JournalLocation) -> Error {
    let message = format!(
        "there is no journal at {location}; either the plan has never been applied, or its \
         journal is elsewhere"
    );
    Error::new("io", message)
}

/// Returns the journal, and the length in bytes of its complete records.
fn parse(plan: &Plan, location: &JournalLocation, bytes: &[u8]) -> Result<(Journal, usize), Error> {
    let id_if_new = random_id();
    Journal::read(plan, bytes, id_if_new)
        .map_err(|error| error.in_file(location.to_string()).into())
}

/// What to do with a journal that is missing or empty.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum IfEmpty {
    /// Start a new journal.
    Create,
    /// Fail, as a rollback does. The file may be empty because copying it failed, and rolling back
    /// nothing would look like a success.
    Fail,
}

/// A journal that a run is writing.
pub(crate) struct JournalWriter {
    destination: Destination,
    /// The offset at which the last complete record ends, before its line break.
    end: u64,
}

enum Destination {
    File(LockedFile),
    Store(Arc<dyn JournalStore>),
}

impl JournalWriter {
    /// Opens the journal for writing, and returns it with what it already holds.
    pub(crate) async fn open(
        plan: &Plan,
        location: &JournalLocation,
        if_empty: IfEmpty,
    ) -> Result<(Self, Journal), Error> {
        let (destination, bytes) = match &location.0 {
            Place::File(path) => {
                let (file, bytes) = LockedFile::open(path, if_empty).await?;
                (Destination::File(file), bytes)
            }
            Place::Store(store) => {
                let bytes = store::read(&**store).await?.unwrap_or_default();
                (Destination::Store(Arc::clone(store)), bytes)
            }
        };
        let (journal, complete_length) = parse(plan, location, &bytes)?;
        let mut writer = Self {
            destination,
            end: complete_length as u64,
        };
        if complete_length == 0 {
            if if_empty == IfEmpty::Fail {
                let message = format!(
                    "the journal \"{location}\" is empty, so there is nothing to roll back; \
                     check that it is the right file"
                );
                return Err(Error::new("journal-mismatch", message));
            }
            // Write the header now, because the Lease will name the journal's id. If this run is
            // killed, the next one needs that id to take the Lease over.
            writer.write_at_end(journal.header()).await?;
        }
        debug!(%location, id = journal.id(), "opened the journal");
        Ok((writer, journal))
    }

    pub(crate) async fn append(&mut self, record: &Record) -> Result<(), Error> {
        let now = format!("{:.0}", jiff::Timestamp::now());
        let line = record.line(&now);
        // `end` is before the previous record's line break, so that is written again.
        self.write_at_end(format!("\n{line}")).await?;
        log_record(record);
        Ok(())
    }

    /// Lets [`status`] in another process say what the run waits for. `None` ends the wait.
    pub(crate) async fn report_wait(&mut self, reason: Option<&str>) {
        if let Destination::File(file) = &mut self.destination {
            file.report_wait(reason).await;
        }
    }

    /// Writes `text`, which ends in a line break, after the last complete record.
    ///
    /// Anything that an interrupted or failed write left there is removed first.
    async fn write_at_end(&mut self, text: String) -> Result<(), Error> {
        let new_end = self.end + text.len() as u64 - 1;
        match &self.destination {
            Destination::File(file) => file.write_from(self.end, text).await?,
            Destination::Store(store) => store::write_from(&**store, self.end, &text).await?,
        }
        self.end = new_end;
        Ok(())
    }
}

/// Logs a record's kind, and its step or error code. The other fields are left out, because they
/// can hold a copy of an object, or an error message that quotes a command's output.
fn log_record(record: &Record) {
    match record {
        Record::Checked { .. } => debug!(event = "checked", "wrote a record"),
        Record::Started { step, .. } => debug!(event = "started", step, "wrote a record"),
        Record::Finished { step, .. } => debug!(event = "finished", step, "wrote a record"),
        Record::Skipped { step, .. } => debug!(event = "skipped", step, "wrote a record"),
        Record::RollingBack { .. } => debug!(event = "rollingBack", "wrote a record"),
        Record::Failed { code, .. } => debug!(event = "failed", code, "wrote a record"),
    }
}
