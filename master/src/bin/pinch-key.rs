//! The `pinch-key` command.

fn main() -> std::process::ExitCode {
    pinch_cli::key::main()
}
