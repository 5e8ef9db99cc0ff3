//! Handles Ctrl-C. During a run, the first one asks the run to stop. Any other ends the process.

use std::io;
use std::sync::Mutex;
use std::thread;

use kuberefit_runner::Stop;

use crate::Exit;
use crate::output::tell;

/// The stop of the current run, until Ctrl-C has requested it.
static CURRENT_RUN: Mutex<Option<Stop>> = Mutex::new(None);

/// Starts to watch for Ctrl-C. That takes a thread of its own, because the main one may be blocked in
/// a question to the user.
pub(crate) fn watch() -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build()?;
    thread::spawn(move || {
        while runtime.block_on(tokio::signal::ctrl_c()).is_ok() {
            let Some(stop) = CURRENT_RUN.lock().ok().and_then(|mut run| run.take()) else {
                std::process::exit(Exit::Error as i32);
            };
            tell(
                "\nStopping at the next safe point. Press Ctrl-C again to stop at once. You can \
                 resume either way.",
            );
            stop.request();
        }
    });
    Ok(())
}

/// Returns a stop that the next Ctrl-C requests.
pub(crate) fn stop_for_run() -> Stop {
    let stop = Stop::new();
    if let Ok(mut run) = CURRENT_RUN.lock() {
        *run = Some(stop.clone());
    }
    stop
}
