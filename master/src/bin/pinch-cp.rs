//! The `pinch-cp` command.

fn main() -> std::process::ExitCode {
    pinch_cli::copy::main()
}
