//! The `pinch` command.

fn main() -> std::process::ExitCode {
    pinch_cli::job::main()
}
