//! Prints the plan for a snapshot and an intent.

mod common;

use std::error::Error;
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use kuberefit::Intent;

const EXIT_BLOCKED: u8 = 3;
const EXIT_CHANGES_NEEDED: u8 = 4;

/// Prints the steps that would bring the cluster in a snapshot to the state that an intent asks
/// for. It changes nothing.
///
/// The exit code is 0 on success, 1 after an error, 2 for wrong usage, 3 if the plan is blocked,
/// and 4 if --check is given and the plan has steps.
#[derive(Parser)]
#[command(name = "plan")]
struct Arguments {
    /// A snapshot folder. The default is the bundled sample
    #[arg(requires = "intent")]
    snapshot: Option<PathBuf>,
    /// An intent file, in YAML or JSON
    intent: Option<PathBuf>,
    /// Print the plan as JSON, which is the form that `apply` reads
    #[arg(long, conflicts_with = "markdown")]
    json: bool,
    /// Print the plan as Markdown, for a change ticket
    #[arg(long)]
    markdown: bool,
    /// Simulate the plan, and write the resulting snapshot to a new folder
    #[arg(long, value_name = "DIR")]
    simulate: Option<PathBuf>,
    /// Exit with code 4 if the plan has any steps
    #[arg(long)]
    check: bool,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    common::to_exit_code(run(Arguments::parse()).await)
}

async fn run(arguments: Arguments) -> Result<ExitCode, Box<dyn Error>> {
    let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("samples/microk8s-pods");
    let intent_file = arguments.intent.unwrap_or(sample.join("intent.yaml"));
    let snapshot_folder = arguments.snapshot.unwrap_or(sample.join("snapshot"));

    let intent = common::read_file_with(&intent_file, Intent::MAX_BYTES, Intent::from_slice)?;
    let snapshot = kuberefit_runner::load(snapshot_folder).await?;
    let plan = kuberefit::plan(&snapshot, &intent)?;

    if let Some(folder) = arguments.simulate
        && !plan.is_blocked()
    {
        kuberefit_runner::save(&plan.simulate(&snapshot)?, folder).await?;
    }
    if arguments.json {
        common::print(io::stdout(), &plan.to_json())?;
    } else if arguments.markdown {
        common::print(io::stdout(), &plan.to_markdown())?;
    } else {
        // This stream removes the colours unless the output is a terminal.
        common::print(anstream::stdout(), &plan.to_ansi())?;
    }

    if plan.is_blocked() {
        return Ok(ExitCode::from(EXIT_BLOCKED));
    }
    if arguments.check && !plan.is_empty() {
        return Ok(ExitCode::from(EXIT_CHANGES_NEEDED));
    }
    Ok(ExitCode::SUCCESS)
}
