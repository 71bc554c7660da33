//! The `cuvet` command.

fn main() -> std::process::ExitCode {
    cuvet_cli::run(std::env::args_os()).into()
}
