//! Brings every file of a folder into line with a plan that moves a range.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use kuberefit::manifest::MAX_BYTES;
use kuberefit::{NotRewritten, Plan, RewriteMode};
use serde::Serialize;
use serde_json::Value;
use walkdir::{DirEntry, WalkDir};

use crate::error::{Error, io_error};
use crate::files::{read_limited, run_blocking};

/// A file that a rewrite changes, or in which it leaves something for you to change.
#[derive(Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RewrittenFile {
    /// The file's path, which starts with the folder that was given.
    pub path: PathBuf,
    /// Its present text.
    pub before: String,
    /// Its text after the rewrite.
    pub after: String,
    /// What you must change by hand.
    pub left: Vec<NotRewritten>,
}

/// Works out the [rewrite](Plan::rewrite) of every text file in a folder, and changes none of them.
///
/// It skips `.git`, symbolic links, and kuberefit's own plans, journals and captures. A file that is not UTF-8 is not rewritten, and is an error if it
/// mentions an old range.
///
/// # Errors
///
/// Fails if the plan leaves no range, or if a file cannot be read.
pub async fn rewrite_folder(
    plan: &Plan,
    folder: impl AsRef<Path>,
    mode: RewriteMode,
) -> Result<Vec<RewrittenFile>, Error> {
    let (plan, folder) = (plan.clone(), folder.as_ref().to_owned());
    run_blocking(move || {
        // Refuse the wrong plan even if the folder has no file.
        plan.rewrite("", mode)?;
        let is_searched =
            |entry: &DirEntry| entry.file_name() != ".git" && !is_snapshot(entry.path());
        let mut files = Vec::new();
        for entry in WalkDir::new(&folder)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(is_searched)
        {
            let entry = entry.map_err(|error| {
                let path = error.path().unwrap_or(&folder).to_owned();
                let source = error
                    .into_io_error()
                    .unwrap_or_else(|| io::ErrorKind::Other.into());
                io_error(&path)(source)
            })?;
            if entry.file_type().is_file() {
                files.extend(rewrite_file(&plan, entry.path(), mode)?);
            }
        }
        Ok(files)
    })
    .await
}

fn is_snapshot(folder: &Path) -> bool {
    folder.join("snapshot.yaml").is_file() && folder.join("cluster").is_dir()
}

/// A plan and its journal must keep the old range, or the move could not be rolled back.
fn is_plan_or_journal(text: &str) -> bool {
    let first_line: Value = text
        .trim_start_matches('\u{feff}')
        .lines()
        .next()
        .and_then(|line| line.parse().ok())
        .unwrap_or_default();
    let is_journal = first_line["journal"].is_string() && first_line["plan"].is_string();
    is_journal || Plan::from_json(text).is_ok()
}

fn rewrite_file(
    plan: &Plan,
    path: &Path,
    mode: RewriteMode,
) -> Result<Option<RewrittenFile>, Error> {
    let file = File::open(path).map_err(io_error(path))?;
    let bytes = read_limited(&file, MAX_BYTES).map_err(io_error(path))?;
    let (before, is_utf8) = match String::from_utf8(bytes) {
        Ok(text) => (text, true),
        // Without its zero bytes, UTF-16 shows its addresses too.
        Err(error) => (
            String::from_utf8_lossy(error.as_bytes()).replace('\0', ""),
            false,
        ),
    };
    let rewritten = plan.rewrite(&before, mode)?;
    let is_unaffected = rewritten.text == before && rewritten.left.is_empty();
    if is_unaffected || is_plan_or_journal(&before) {
        return Ok(None);
    }
    if !is_utf8 {
        let message = format!(
            "{path:?} mentions an old range, but is not UTF-8; save it as UTF-8, or move it away"
        );
        return Err(Error::new("not-text", message));
    }
    Ok(Some(RewrittenFile {
        path: path.to_owned(),
        before,
        after: rewritten.text,
        left: rewritten.left,
    }))
}
