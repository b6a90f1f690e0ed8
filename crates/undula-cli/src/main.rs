//! The `undula` command.

fn main() -> std::process::ExitCode {
    undula_cli::run(std::env::args_os()).into()
}
