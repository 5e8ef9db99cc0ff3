//! Applies a reviewed plan to a live cluster, resumes it, or rolls it back.

mod common;

use std::error::Error;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use kuberefit::{Event, Plan};
use kuberefit_runner::{Cluster, Options, Stop};

const EXIT_BLOCKED: u8 = 3;

// Escape sequences for the terminal.
const CLEAR_LINE: &str = "\r\x1b[K";
const DISABLE_WRAPPING: &str = "\x1b[?7l";
const ENABLE_WRAPPING: &str = "\x1b[?7h";

/// Checks a plan against its cluster and applies it. To resume, run it again with the same journal.
///
/// Ctrl-C stops the run after the current step. A second Ctrl-C stops it at once.
///
/// The exit code is 0 on success, 1 after an error or Ctrl-C, 2 for wrong usage, and 3 if the plan
/// or the preview of its rollback is blocked.
#[derive(Parser)]
#[command(name = "apply")]
struct Arguments {
    /// A file that says how to reach the cluster and its nodes
    targets: PathBuf,
    /// A plan, as printed by `plan --json`
    plan: PathBuf,
    /// The file that records the run. Keep it and the plan for as long as you may roll back
    journal: PathBuf,
    /// Undo the changes that the journal records
    #[arg(long)]
    rollback: bool,
    /// Only print how far the plan has been applied
    #[arg(long, conflicts_with_all = ["rollback", "check_only", "accept", "until", "skip", "timeout"])]
    status: bool,
    /// Only run the checks that come before the first change. With --rollback, print its preview
    #[arg(long)]
    check_only: bool,
    /// Stop after the phase with this number or title
    #[arg(long, value_name = "PHASE", conflicts_with = "rollback")]
    until: Option<String>,
    /// Skip the step with this id. This flag may be repeated
    #[arg(long, value_name = "STEP", value_delimiter = ',')]
    skip: Vec<String>,
    /// Accept the rollback's risk with this code. This flag may be repeated
    #[arg(
        long,
        value_name = "CODE",
        value_delimiter = ',',
        requires = "rollback"
    )]
    accept: Vec<String>,
    /// Use this timeout for every step, instead of the step's own
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..))]
    timeout: Option<u64>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    common::to_exit_code(run(Arguments::parse()).await)
}

async fn run(arguments: Arguments) -> Result<ExitCode, Box<dyn Error>> {
    let plan = common::read_file_with(&arguments.plan, Plan::MAX_BYTES, |json| {
        Plan::from_json(json)
    })?;
    if plan.is_blocked() {
        eprintln!("error: the plan is blocked; resolve its blockers and plan again");
        return Ok(ExitCode::from(EXIT_BLOCKED));
    }
    if arguments.rollback && arguments.check_only {
        return print_rollback_preview(&plan, &arguments).await;
    }
    let report = if arguments.status {
        let status = kuberefit_runner::status(&plan, &arguments.journal).await?;
        status.to_string()
    } else {
        let cluster = Cluster::load(&arguments.targets).await?;
        let outcome = run_on_cluster(&cluster, &plan, &arguments).await;
        // Erase the last "Waiting" line, if it is still on the terminal.
        print_progress("");
        outcome?
    };
    common::print(io::stdout(), &report)?;
    Ok(ExitCode::SUCCESS)
}

async fn print_rollback_preview(
    plan: &Plan,
    arguments: &Arguments,
) -> Result<ExitCode, Box<dyn Error>> {
    let cluster = Cluster::load(&arguments.targets).await?;
    let options = options(arguments).on_event(print_event);
    let preview = cluster
        .preview_rollback(plan, &arguments.journal, options)
        .await?;
    common::print(io::stdout(), &preview.to_string())?;
    if preview.is_blocked() {
        return Ok(ExitCode::from(EXIT_BLOCKED));
    }
    Ok(ExitCode::SUCCESS)
}

/// Checks, rolls back or applies the plan, and returns the report to print.
async fn run_on_cluster(
    cluster: &Cluster,
    plan: &Plan,
    arguments: &Arguments,
) -> Result<String, kuberefit_runner::Error> {
    let stop = Stop::new();
    let options = options(arguments).on_event(print_event).stop_with(&stop);
    tokio::spawn(stop_on_ctrl_c(stop));

    if arguments.check_only {
        cluster.check(plan, options).await?;
        return Ok("The plan can be applied.\n".to_owned());
    }
    let status = if arguments.rollback {
        cluster.rollback(plan, &arguments.journal, options).await?
    } else {
        cluster.apply(plan, &arguments.journal, options).await?
    };
    Ok(status.to_string())
}

fn options(arguments: &Arguments) -> Options {
    let mut options = Options::new();
    for step in &arguments.skip {
        options = options.skip(step);
    }
    for code in &arguments.accept {
        options = options.accept(code);
    }
    if let Some(phase) = &arguments.until {
        options = options.until(phase);
    }
    if let Some(seconds) = arguments.timeout {
        options = options.timeout(Duration::from_secs(seconds));
    }
    options
}

/// Requests a stop on the first Ctrl-C, and exits on the second.
async fn stop_on_ctrl_c(stop: Stop) {
    if tokio::signal::ctrl_c().await.is_err() {
        return;
    }
    print_progress(
        "Stopping after the current step. \
         Press Ctrl-C again to stop at once; you can resume either way.\n",
    );
    stop.request();
    _ = tokio::signal::ctrl_c().await;
    std::process::exit(1);
}

fn print_event(event: &Event) {
    let text = match event {
        Event::Phase { .. } => format!("\n{event}\n"),
        Event::Checking { .. } => format!("{event}\n"),
        // The step was already printed when it started.
        Event::Finished { acted: true, .. } => String::new(),
        // On a terminal, the next output replaces this line. That works only if it is not wrapped.
        Event::Waiting { .. } if io::stderr().is_terminal() => {
            format!("{DISABLE_WRAPPING}      {event}{ENABLE_WRAPPING}")
        }
        Event::Waiting { .. } => format!("      {event}\n"),
        _ => format!("  {event}\n"),
    };
    print_progress(&text);
}

/// Prints to standard error. Write errors are ignored, because a run must continue even if nobody
/// reads its progress any more.
fn print_progress(text: &str) {
    let mut stderr = io::stderr();
    let clear = if stderr.is_terminal() { CLEAR_LINE } else { "" };
    _ = write!(stderr, "{clear}{text}");
}
