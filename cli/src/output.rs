//! Prints results and errors.

use std::error::Error;
use std::fmt::Display;
use std::io::{self, Write};

use kuberefit::{Plan, Snapshot};
use serde::Serialize;

use crate::arguments::PlanForm;
use crate::{Exit, Outcome};

/// It is no error if the reader, such as `head`, exits early.
fn write(mut stream: impl Write, text: &str) -> Outcome {
    match stream
        .write_all(text.as_bytes())
        .and_then(|()| stream.flush())
    {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(Exit::Success),
    }
}

pub(crate) fn print(text: &str) -> Outcome {
    write(io::stdout(), text)
}

/// Prints to standard error. A failure is ignored, because a run must go on even if nobody reads it.
pub(crate) fn tell(text: impl Display) {
    _ = writeln!(io::stderr(), "{text}");
}

pub(crate) fn print_data(data: &(impl Display + Serialize), as_json: bool) -> Outcome {
    if as_json {
        return print(&format!("{}\n", serde_json::to_string_pretty(data)?));
    }
    print(&data.to_string())
}

pub(crate) fn print_plan(plan: &Plan, form: &PlanForm) -> Outcome {
    match form {
        PlanForm { json: true, .. } => print(&plan.to_json()),
        PlanForm {
            markdown: true,
            summary: true,
            ..
        } => print(&plan.to_short_markdown()),
        PlanForm { markdown: true, .. } => print(&plan.to_markdown()),
        PlanForm { summary: true, .. } => print(&plan.to_short_text()),
        // This stream removes the colours if the output is no terminal, or if NO_COLOR is set.
        _ => write(anstream::stdout(), &plan.to_ansi()),
    }?;
    Ok(if plan.is_blocked() {
        Exit::Blocked
    } else {
        Exit::Success
    })
}

/// Warns of what a capture could not read. A large cluster can have the same gap on every node.
pub(crate) fn warn_of_gaps(snapshot: &Snapshot) {
    const MOST_SHOWN: usize = 5;
    for gap in snapshot.gaps().take(MOST_SHOWN) {
        tell(format_args!("warning: could not read {gap}"));
    }
    let more = snapshot.gaps().skip(MOST_SHOWN).count();
    if more > 0 {
        tell(format_args!("warning: {more} more could not be read"));
    }
}

/// Prints an error, with its code if it has one, so that the user can pass that to `explain`.
pub(crate) fn report_error(error: &(dyn Error + 'static)) {
    let code = error
        .downcast_ref::<kuberefit::Error>()
        .map(kuberefit::Error::code)
        .or_else(|| error.downcast_ref().map(kuberefit_runner::Error::code));
    match code {
        Some(code) => tell(format_args!("error: {error} [{code}]")),
        None => tell(format_args!("error: {error}")),
    }
}
