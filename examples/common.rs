//! What the examples share: reading a file, printing, and the exit code of an error.

use std::error::Error;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::process::ExitCode;

/// Hands a file's bytes to `parse`, and names the file in any error.
pub(crate) fn read<T>(
    path: &Path,
    limit: u64,
    parse: impl FnOnce(&[u8]) -> Result<T, kuberefit::Error>,
) -> Result<T, Box<dyn Error>> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| {
        // One byte past the limit is enough to have a huge file refused.
        bytes.reserve_exact(file.metadata()?.len().min(limit + 1) as usize);
        file.take(limit + 1).read_to_end(&mut bytes)
    });
    read.map_err(|error| format!("{}: {error}", path.display()))?;
    Ok(parse(&bytes).map_err(|error| error.in_file(path.display().to_string()))?)
}

/// A reader such as `head` may leave early, which is no error.
pub(crate) fn print(mut out: impl Write, text: &str) -> io::Result<()> {
    let written = out.write_all(text.as_bytes()).and_then(|()| out.flush());
    written.or_else(|error| {
        if error.kind() == io::ErrorKind::BrokenPipe {
            Ok(())
        } else {
            Err(error)
        }
    })
}

pub(crate) fn exit(outcome: Result<ExitCode, Box<dyn Error>>) -> ExitCode {
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}
