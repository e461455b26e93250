//! The `pinch-run` command.

fn main() -> std::process::ExitCode {
    pinch_cli::runner::main()
}
