//! Prints a manifest with a patch applied.

mod common;

use std::error::Error;
use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use kuberefit::manifest::{self, Patch, PatchType};

/// Prints a YAML or JSON manifest with a patch applied, and every other byte as it was.
///
/// Exits 0 on success, 1 on an error, and 2 on wrong usage.
#[derive(Parser)]
#[command(name = "patch")]
struct Arguments {
    /// The manifest. It is not changed
    file: PathBuf,
    /// The patch, in YAML or JSON
    patch_file: PathBuf,
    /// strategic, merge or json, as in kubectl
    #[arg(long = "type", value_name = "TYPE", default_value = "strategic")]
    patch_type: PatchType,
    /// Patch only objects of this kind
    #[arg(long)]
    kind: Option<String>,
    /// Patch only objects of this name
    #[arg(long)]
    name: Option<String>,
    /// Patch only objects that say they are in this namespace
    #[arg(long)]
    namespace: Option<String>,
}

fn main() -> ExitCode {
    common::exit(run(Arguments::parse()))
}

fn run(arguments: Arguments) -> Result<ExitCode, Box<dyn Error>> {
    let mut patch = common::parse_file(&arguments.patch_file, manifest::MAX_BYTES, |bytes| {
        Patch::from_slice(arguments.patch_type, bytes)
    })?;
    if let Some(kind) = arguments.kind {
        patch = patch.kind(kind);
    }
    if let Some(name) = arguments.name {
        patch = patch.name(name);
    }
    if let Some(namespace) = arguments.namespace {
        patch = patch.namespace(namespace);
    }
    let patched = common::parse_file(&arguments.file, manifest::MAX_BYTES, |bytes| {
        manifest::patch(bytes, &patch)
    })?;
    common::print(io::stdout(), &patched)?;
    Ok(ExitCode::SUCCESS)
}
