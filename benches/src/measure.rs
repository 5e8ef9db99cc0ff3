//! Runs a program as a child process, and measures its time and memory.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use wait4::Wait4;

/// A result whose error is only printed.
pub type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

/// What one run took.
#[derive(Clone, Copy)]
pub struct Cost {
    /// Seconds of user and system time.
    pub cpu: f64,
    /// Seconds of elapsed time.
    pub wall: f64,
    /// Bytes of memory at the peak.
    pub peak: f64,
}

/// Runs a command that must succeed, and writes its standard output to the file `out`.
pub fn run(command: &mut Command, out: &Path) -> Outcome<Cost> {
    // Reset this process's peak memory. Generating the input raised it, and a child inherits it.
    fs::write("/proc/self/clear_refs", "5")
        .unwrap_or_else(|_| eprintln!("peak memory includes this program's own"));
    let out = File::create(out)?;
    let start = Instant::now();
    let exited = command
        .stdout(out)
        .spawn()
        .map_err(|error| format!("{command:?}: {error}"))?
        .wait4()?;
    if !exited.status.success() {
        return Err(format!("{command:?} failed").into());
    }
    let cpu = (exited.rusage.utime + exited.rusage.stime).as_secs_f64();
    Ok(Cost {
        cpu,
        wall: start.elapsed().as_secs_f64(),
        peak: exited.rusage.maxrss as f64,
    })
}

/// Returns the median run, when the runs are ordered by the figure that `by` selects.
pub fn median(mut runs: Vec<Cost>, by: fn(&Cost) -> f64) -> Cost {
    runs.sort_by(|one, other| by(one).total_cmp(&by(other)));
    runs[runs.len() / 2]
}

/// Returns a command for a program that cargo has built. `name` is relative to the folder of the
/// running program, as in `examples/plan`.
pub fn built_program(name: &str) -> Outcome<Command> {
    Ok(Command::new(std::env::current_exe()?.with_file_name(name)))
}
