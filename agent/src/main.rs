//! The one program on a device. The name it is started under picks what it is.

use std::path::PathBuf;
use std::process::ExitCode;

fn main() -> ExitCode {
    let started_as = std::env::args_os().next().map(PathBuf::from).unwrap_or_default();
    match started_as.file_name().and_then(|name| name.to_str()) {
        Some("pinch-call" | "salt-call") => pinch_agent::call::main(),
        _ => {
            eprintln!("pinch-agent: start this program as pinch-call");
            ExitCode::from(64)
        }
    }
}
