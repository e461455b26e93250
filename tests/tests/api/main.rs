//! The HTTP API, on real processes. `tests/acceptance/api.py` checks what it shares with salt-api.

mod bad_input;
mod browsers;
mod console;
mod laptop;
mod monitoring;
mod resources;
mod salt;
mod sign_on;
mod streams;

use std::process::Command;

fn has(tool: &str) -> bool {
    let found = Command::new("sh").args(["-c", "command -v \"$0\"", tool]).output();
    pinch_tests::can(found.is_ok_and(|it| it.status.success()), tool)
}
