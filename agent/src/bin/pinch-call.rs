//! Starts the `pinch-agent` beside this file as `pinch-call`. Packages install a link in its place;
//! `cargo install` cannot.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let agent =
        env::current_exe().map_or("pinch-agent".into(), |it| it.with_file_name("pinch-agent"));
    let error = Command::new(&agent).arg0("pinch-call").args(env::args_os().skip(1)).exec();
    eprintln!("pinch-call: cannot start {}: {error}", agent.display());
    ExitCode::FAILURE
}
