//! The one program on a device. The name it is started under picks what it is.

use std::path::PathBuf;
use std::process::ExitCode;

#[cfg(feature = "states")]
use pinch_agent::helpers;
use pinch_agent::{call, daemon, worker};

#[global_allocator]
static HEAP: pinch_os::heap::Heap = pinch_os::heap::Heap;

fn main() -> ExitCode {
    let mut words = std::env::args_os();
    let started_as = words.next().map(PathBuf::from).unwrap_or_default();
    let flag = words.next().unwrap_or_default();
    match started_as.file_name().and_then(|name| name.to_str()) {
        Some("pinch-call" | "salt-call") => call::main(),
        _ if flag == worker::FLAG => match worker::main() {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => pinch_daemon::fail("pinch-agent: a job's worker failed", error),
        },
        #[cfg(feature = "states")]
        _ if helpers::FLAGS.iter().any(|it| flag == *it) => match helpers::main(&flag) {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => pinch_daemon::fail("pinch-agent", error),
        },
        #[cfg(feature = "shell")]
        _ if flag == pinch_agent::holder::FLAG => match pinch_agent::holder::main() {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => pinch_daemon::fail("pinch-agent: a shell session failed", error),
        },
        _ => daemon::main(),
    }
}
