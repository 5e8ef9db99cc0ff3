//! The same command under the name by which kubectl finds it as `kubectl refit`.

fn main() -> std::process::ExitCode {
    kuberefit_cli::main("kubectl refit", std::env::args_os().skip(1)).into()
}
