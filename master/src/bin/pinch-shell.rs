//! The `pinch-shell` command.

fn main() -> std::process::ExitCode {
    pinch_cli::shell::main()
}
