//! The `kuberefit` command. It is a library so that the Python and Node packages can contain it too.
//!
//! Each subcommand converts its arguments, calls `kuberefit` or `kuberefit-runner`, and prints the
//! result. Results go to standard output, and progress and errors to standard error.

mod arguments;
mod connection;
mod edit;
mod files;
mod interrupt;
mod output;
mod progress;
mod review;
mod run;

use std::error::Error;
use std::ffi::OsString;

use clap::{CommandFactory, FromArgMatches};

use arguments::{Arguments, Command};

/// How the command ends. The number is its exit code.
#[derive(Clone, Copy)]
enum Exit {
    Success = 0,
    Error = 1,
    WrongUsage = 2,
    Blocked = 3,
    ChangesNeeded = 4,
}

type Outcome<T = Exit> = Result<T, Box<dyn Error>>;

/// How the command was started, for the messages that say what to run next.
struct Invocation {
    program: &'static str,
    /// The whole command line, quoted for a shell.
    line: String,
}

impl Invocation {
    fn new(program: &'static str, arguments: &[OsString]) -> Self {
        let words = Vec::from_iter(arguments.iter().map(|word| word.to_string_lossy()));
        // Only a zero byte cannot be quoted, and no argument has one.
        let quoted = shlex::try_join(words.iter().map(AsRef::as_ref)).unwrap_or_default();
        Self {
            program,
            line: format!("{program} {quoted}"),
        }
    }
}

/// Runs the command, and returns its exit code. `program` is what the user typed to start it, and
/// `arguments` is the rest of the command line.
///
/// It takes over the handling of Ctrl-C, so the process should do nothing else.
pub fn main(program: &'static str, arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let arguments = Vec::from_iter(arguments);
    let invocation = Invocation::new(program, &arguments);
    let command_line = [program.into()].into_iter().chain(arguments);
    let matches = Arguments::command()
        .bin_name(program)
        .try_get_matches_from(command_line);
    let outcome = match matches.and_then(|matches| Arguments::from_arg_matches(&matches)) {
        Ok(arguments) => run_on_new_runtime(&invocation, arguments.command),
        Err(message) => {
            _ = message.print();
            // clap reports `--help` and `--version` as errors too, but prints them to standard output.
            Ok(if message.use_stderr() {
                Exit::WrongUsage
            } else {
                Exit::Success
            })
        }
    };
    let exit = outcome.unwrap_or_else(|error| {
        output::report_error(&*error);
        Exit::Error
    });
    exit as u8
}

fn run_on_new_runtime(invocation: &Invocation, command: Command) -> Outcome {
    interrupt::watch()?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(dispatch(invocation, command));
    // Do not wait for blocking tasks, because one may be a credential plugin that hangs.
    runtime.shutdown_background();
    outcome
}

async fn dispatch(invocation: &Invocation, command: Command) -> Outcome {
    match command {
        Command::Inspect(arguments) => review::inspect(arguments).await,
        Command::Capture(arguments) => review::capture(arguments).await,
        Command::Plan(arguments) => review::plan(invocation.program, arguments).await,
        Command::Show(arguments) => review::show(&arguments),
        Command::Apply(arguments) => run::apply(&invocation.line, arguments).await,
        Command::Status(arguments) => run::status(arguments).await,
        Command::Rollback(arguments) => run::rollback(&invocation.line, arguments).await,
        Command::Explain { code, json } => output::print_data(&kuberefit::explain(&code)?, json),
        Command::Patch(arguments) => edit::patch(arguments),
        Command::Rewrite(arguments) => edit::rewrite(arguments).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "kuberefit", &mut script);
            output::print(&String::from_utf8(script)?)
        }
    }
}
