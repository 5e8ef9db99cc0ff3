//! Reads and writes the files that the command line names.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use kuberefit::{Intent, Plan, Snapshot};
use tempfile::NamedTempFile;

use crate::Outcome;
use crate::arguments::RunFiles;

/// Fails with a sentence that says what was looked for, if nothing is at the path.
pub(crate) fn require(path: &Path, what: &str) -> Outcome<()> {
    if path.try_exists().is_ok_and(|exists| !exists) {
        return Err(format!("there is no {what} at {path:?}; check the path").into());
    }
    Ok(())
}

/// Reads at most one byte more than `max_bytes`, which is enough for a parser to refuse a huge file.
pub(crate) fn read(path: &Path, what: &str, max_bytes: u64) -> Outcome<Vec<u8>> {
    require(path, what)?;
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot read the {what} at {path:?}: {error}"))?;
    Ok(bytes)
}

/// Adds a file's name to an error about its content.
pub(crate) fn in_file(path: &Path) -> impl FnOnce(kuberefit::Error) -> kuberefit::Error {
    move |error| error.in_file(path.display().to_string())
}

pub(crate) fn read_intent(path: &Path) -> Outcome<Intent> {
    let bytes = read(path, "intent file", Intent::MAX_BYTES)?;
    Intent::from_slice(&bytes).map_err(|error| {
        if Plan::from_json(&bytes).is_ok() {
            return format!("{path:?} is a plan, not an intent; `show` prints a stored plan")
                .into();
        }
        in_file(path)(error).into()
    })
}

pub(crate) fn read_plan(path: &Path) -> Outcome<Plan> {
    let bytes = read(path, "plan", Plan::MAX_BYTES)?;
    Plan::from_json(&bytes).map_err(|error| {
        if Intent::from_slice(&bytes).is_ok() {
            return format!("{path:?} is an intent, not a plan; `plan --out` makes a plan from it")
                .into();
        }
        in_file(path)(error).into()
    })
}

pub(crate) async fn read_snapshot(folder: &Path) -> Outcome<Snapshot> {
    require(folder, "snapshot folder")?;
    Ok(kuberefit_runner::load(folder).await?)
}

/// The path of a file that belongs to a plan. Only `.json` is replaced, so that no two plans share it.
pub(crate) fn beside(plan: &Path, extension: &str) -> PathBuf {
    if plan.extension().is_some_and(|present| present == "json") {
        return plan.with_extension(extension);
    }
    plan.with_added_extension(extension)
}

pub(crate) fn journal_beside(plan: &Path) -> PathBuf {
    beside(plan, "journal")
}

impl RunFiles {
    pub(crate) fn journal(&self) -> PathBuf {
        self.journal
            .clone()
            .unwrap_or_else(|| journal_beside(&self.plan))
    }
}

/// Writes a file in one step, so that it is never left half written. An existing file keeps its
/// permissions, and only its owner can read a new one.
pub(crate) fn replace(path: &Path, content: &str) -> Outcome<()> {
    let write = || -> io::Result<()> {
        let existing = fs::metadata(path).ok();
        if existing
            .as_ref()
            .is_some_and(|metadata| !metadata.is_file())
        {
            // A device such as /dev/stdout must not be replaced by a file.
            return fs::write(path, content);
        }
        // Follow a symbolic link, instead of replacing it.
        let real_path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let mut temporary = NamedTempFile::new_in(real_path.parent().unwrap_or(&real_path))?;
        temporary.write_all(content.as_bytes())?;
        if let Some(metadata) = existing {
            temporary
                .as_file()
                .set_permissions(metadata.permissions())?;
        }
        temporary.as_file().sync_all()?;
        temporary.persist(&real_path)?;
        Ok(())
    };
    // The error's own text would name the temporary file.
    write().map_err(|error| {
        let cause = error.kind();
        format!(
            "cannot write {path:?} ({cause}); check that its folder exists, and that you may \
            write there"
        )
        .into()
    })
}
