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

/// Checks a plan against its cluster and carries it out. Run it again with the same journal to resume.
///
/// Ctrl-C stops after the current step, and a second one at once.
/// Exits 0 when it has done what was asked, 1 on an error or Ctrl-C, 2 on wrong usage and 3 if the plan is blocked.
#[derive(Parser)]
#[command(name = "apply")]
struct Arguments {
    /// A file that says how to reach the cluster and its nodes
    targets: PathBuf,
    /// A plan, as `plan --json` prints it
    plan: PathBuf,
    /// The file that records the run. Keep it, and the plan, for as long as you may roll back
    journal: PathBuf,
    /// Undo what the journal says was done
    #[arg(long, group = "mode")]
    rollback: bool,
    /// Only say where the journal stands
    #[arg(long, group = "mode", conflicts_with_all = ["until", "skip", "timeout"])]
    status: bool,
    /// Only run the checks that come before the first change
    #[arg(long, group = "mode")]
    check_only: bool,
    /// Stop after the phase with this number or title
    #[arg(long, value_name = "PHASE", conflicts_with = "rollback")]
    until: Option<String>,
    /// Pass the step with this id. May be repeated
    #[arg(long, value_name = "STEP", value_delimiter = ',')]
    skip: Vec<String>,
    /// How long any step may be held up, in place of its own limit
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..))]
    timeout: Option<u64>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    common::exit(run(Arguments::parse()).await)
}

async fn run(arguments: Arguments) -> Result<ExitCode, Box<dyn Error>> {
    let plan = common::read(&arguments.plan, Plan::MAX_BYTES, |json| {
        Plan::from_json(json)
    })?;
    if plan.is_blocked() {
        eprintln!("error: the plan is blocked; clear its blockers and plan again");
        return Ok(ExitCode::from(3));
    }
    let report = if arguments.status {
        kuberefit_runner::status(&plan, &arguments.journal)
            .await?
            .to_string()
    } else {
        let (cluster, options) = (
            Cluster::load(&arguments.targets).await?,
            options(&arguments),
        );
        let outcome = match (arguments.check_only, arguments.rollback) {
            (true, _) => cluster
                .check(&plan, options)
                .await
                .map(|()| "The plan can be applied.\n".to_owned()),
            (_, true) => cluster
                .rollback(&plan, &arguments.journal, options)
                .await
                .map(|status| status.to_string()),
            _ => cluster
                .apply(&plan, &arguments.journal, options)
                .await
                .map(|status| status.to_string()),
        };
        show("");
        outcome?
    };
    common::print(io::stdout(), &report)?;
    Ok(ExitCode::SUCCESS)
}

fn options(arguments: &Arguments) -> Options {
    let stop = Stop::new();
    let mut options = arguments.skip.iter().fold(
        Options::new().on_event(draw).stop_with(&stop),
        Options::skip,
    );
    options = arguments.until.iter().fold(options, Options::until);
    tokio::spawn(async move {
        if tokio::signal::ctrl_c().await.is_ok() {
            show(
                "Stopping after the current step. Another Ctrl-C stops at once, which loses nothing either.\n",
            );
            stop.request();
            _ = tokio::signal::ctrl_c().await;
            std::process::exit(1);
        }
    });
    arguments
        .timeout
        .map(Duration::from_secs)
        .into_iter()
        .fold(options, Options::timeout)
}

fn draw(event: &Event) {
    show(&match event {
        Event::Phase { .. } => format!("\n{event}\n"),
        Event::Checking { .. } => format!("{event}\n"),
        Event::Finished { acted: true, .. } => String::new(),
        // On a terminal this line is not wrapped, and the next takes its place.
        Event::Waiting { .. } if io::stderr().is_terminal() => {
            format!("\x1b[?7l      {event}\x1b[?7h")
        }
        Event::Waiting { .. } => format!("      {event}\n"),
        _ => format!("  {event}\n"),
    });
}

/// A run must go on even if nobody reads its progress any more.
fn show(text: &str) {
    let clear = if io::stderr().is_terminal() {
        "\r\x1b[K"
    } else {
        ""
    };
    _ = write!(io::stderr(), "{clear}{text}");
}
