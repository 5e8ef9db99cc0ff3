//! Prints the plan for a snapshot and an intent.

use std::error::Error;
use std::fs::File;
use std::io::{self, Read, Write};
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
    run(Arguments::parse()).await.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}

async fn run(arguments: Arguments) -> Result<ExitCode, Box<dyn Error>> {
    let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("samples/microk8s-pods");
    let intent = read_intent(&arguments.intent.unwrap_or(sample.join("intent.yaml")))?;
    let snapshot = kuberefit_runner::load(arguments.snapshot.unwrap_or(sample.join("snapshot"))).await?;
    let plan = kuberefit::plan(&snapshot, &intent)?;

    if let Some(folder) = arguments.simulate.filter(|_| !plan.is_blocked()) {
        kuberefit_runner::save(&plan.simulate(&snapshot)?, folder).await?;
    }
    let printed = match (arguments.json, arguments.markdown) {
        (true, _) => io::stdout().write_all(plan.to_json().as_bytes()),
        (_, true) => io::stdout().write_all(plan.to_markdown().as_bytes()),
        // This stream drops the colours unless it is a terminal.
        _ => anstream::stdout().write_all(plan.to_ansi().as_bytes()),
    };
    // A reader such as `head` may leave early.
    printed.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })?;

    Ok(ExitCode::from(match (plan.is_blocked(), arguments.check && !plan.is_empty()) {
        (true, _) => 3,
        (_, true) => 4,
        _ => 0,
    }))
}

fn read_intent(path: &Path) -> Result<Intent, Box<dyn Error>> {
    let mut bytes = Vec::new();
    // One byte past the limit is enough to have a huge file refused.
    let read = File::open(path).and_then(|file| file.take(Intent::MAX_BYTES + 1).read_to_end(&mut bytes));
    read.map_err(|error| format!("{}: {error}", path.display()))?;
    Ok(Intent::from_slice(&bytes).map_err(|error| error.in_file(path.display().to_string()))?)
}
