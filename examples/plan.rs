//! Prints the plan for a snapshot and an intent.

mod common;

use std::error::Error;
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use kuberefit::Intent;

/// Prints the plan that takes a cluster from a snapshot to an intent. It changes nothing.
///
/// Exits 0 with a plan, 1 on an error, 2 on wrong usage, 3 if the plan is blocked,
/// and 4 if --check finds something to do.
#[derive(Parser)]
#[command(name = "plan")]
struct Arguments {
    /// A snapshot folder. Without one, the bundled sample is planned
    #[arg(requires = "intent")]
    snapshot: Option<PathBuf>,
    /// An intent file, in YAML or JSON
    intent: Option<PathBuf>,
    /// Print the plan as JSON, the form in which it is stored
    #[arg(long, conflicts_with = "markdown")]
    json: bool,
    /// Print the plan as Markdown, for a change ticket
    #[arg(long)]
    markdown: bool,
    /// Write the snapshot as it would be after the plan into a new folder
    #[arg(long, value_name = "DIR")]
    simulate: Option<PathBuf>,
    /// Exit 4 if there is anything to do
    #[arg(long)]
    check: bool,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    common::exit(run(Arguments::parse()).await)
}

async fn run(arguments: Arguments) -> Result<ExitCode, Box<dyn Error>> {
    let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("samples/microk8s-pods");
    let intent = common::read(
        &arguments.intent.unwrap_or(sample.join("intent.yaml")),
        Intent::MAX_BYTES,
        Intent::from_slice,
    )?;
    let snapshot =
        kuberefit_runner::load(arguments.snapshot.unwrap_or(sample.join("snapshot"))).await?;
    let plan = kuberefit::plan(&snapshot, &intent)?;

    if let Some(folder) = arguments.simulate.filter(|_| !plan.is_blocked()) {
        kuberefit_runner::save(&plan.simulate(&snapshot)?, folder).await?;
    }
    match (arguments.json, arguments.markdown) {
        (true, _) => common::print(io::stdout(), &plan.to_json())?,
        (_, true) => common::print(io::stdout(), &plan.to_markdown())?,
        // This stream drops the colours unless it is a terminal.
        _ => common::print(anstream::stdout(), &plan.to_ansi())?,
    }

    Ok(ExitCode::from(
        match (plan.is_blocked(), arguments.check && !plan.is_empty()) {
            (true, _) => 3,
            (_, true) => 4,
            _ => 0,
        },
    ))
}
