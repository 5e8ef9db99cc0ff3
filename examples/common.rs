//! Helpers that the examples share.

use std::error::Error;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::process::ExitCode;

/// Reads a file of at most `max_bytes`, and passes its bytes to `process`. Any error names the
/// file.
pub(crate) fn read_file_with<T>(
    path: &Path,
    max_bytes: u64,
    process: impl FnOnce(&[u8]) -> Result<T, kuberefit::Error>,
) -> Result<T, Box<dyn Error>> {
    let name = path.display().to_string();
    // One byte past the limit is enough for the parser to refuse a huge file.
    let bytes = read_at_most(path, max_bytes + 1).map_err(|error| format!("{name}: {error}"))?;
    Ok(process(&bytes).map_err(|error| error.in_file(name))?)
}

fn read_at_most(path: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let size = file.metadata()?.len().min(max_bytes);
    let mut bytes = Vec::with_capacity(size as usize);
    file.take(max_bytes).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Writes text. It is not an error if the reader, such as `head`, exits early.
pub(crate) fn print(mut out: impl Write, text: &str) -> io::Result<()> {
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

/// Returns the program's exit code, after printing the error if there is one.
pub(crate) fn to_exit_code(outcome: Result<ExitCode, Box<dyn Error>>) -> ExitCode {
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}
