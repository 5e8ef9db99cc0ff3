//! Captures the snapshot that an intent needs from a live cluster.

mod common;

use std::error::Error;
use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use kuberefit::Intent;
use kuberefit_runner::Cluster;

/// Captures what is needed to plan an intent from a cluster and its nodes. It changes nothing.
///
/// Anything that cannot be read causes a warning and stays unknown. The plan then says whether it
/// can do without it.
///
/// The exit code is 0 on success, 1 after an error, and 2 for wrong usage.
#[derive(Parser)]
#[command(name = "capture")]
struct Arguments {
    /// A file that says how to reach the cluster and its nodes
    targets: PathBuf,
    /// An intent file, in YAML or JSON
    intent: PathBuf,
    /// The folder to write. It must be new, or hold an earlier capture, which is replaced
    dir: PathBuf,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    common::to_exit_code(run(Arguments::parse()).await)
}

async fn run(arguments: Arguments) -> Result<ExitCode, Box<dyn Error>> {
    let intent = common::read_file_with(&arguments.intent, Intent::MAX_BYTES, Intent::from_slice)?;
    let cluster = Cluster::load(&arguments.targets).await?;
    let snapshot = cluster.capture_into(&intent, &arguments.dir).await?;
    for gap in snapshot.gaps() {
        eprintln!("warning: could not read {gap}");
    }
    let report = format!("Captured into {}\n", arguments.dir.display());
    common::print(io::stdout(), &report)?;
    Ok(ExitCode::SUCCESS)
}
