//! The `kuberefit` command.

fn main() -> std::process::ExitCode {
    kuberefit_cli::main("kuberefit", std::env::args_os().skip(1)).into()
}
