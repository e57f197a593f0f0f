//! The `hetplan` command.

fn main() -> std::process::ExitCode {
    hetplan::run(std::env::args_os())
}
