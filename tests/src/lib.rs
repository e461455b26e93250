//! End-to-end tests, the simulator, the swarm and the benchmark.
//!
//! [`Fleet`] is a master and its agents as real processes in a temporary folder, driven only
//! through their command lines.

pub mod api;
mod binaries;
mod fleet;
mod postgres;
mod process;
mod relay;
mod sshd;
mod store;
pub mod swarm;
mod terminal;
pub mod trace;
mod work;

use std::time::{Duration, Instant};

pub use binaries::binary;
pub use fleet::{Fleet, Plan, reserve_port};
pub use postgres::{Bouncer, Postgres};
pub use process::{Process, Ran, has_ended, kill_children_on_panic};
pub use relay::Relay;
pub use serde_json::{Value as Json, json};
pub use sshd::Sshd;
pub use store::{Database, is_on_postgres};
pub use terminal::Terminal;
pub use work::Work;

/// The longest that a test waits for anything. It is only ever reached by a test that fails.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Waits until `probe` gives something.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let (began, mut pause) = (Instant::now(), Duration::from_millis(2));
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(pause);
        pause = Duration::from_millis(100).min(pause * 3 / 2);
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// For a test that needs something which a developer's machine may lack. It says that the test is
/// skipped; under `CI`, which installs everything, it fails instead.
pub fn can(has: bool, what: &str) -> bool {
    assert!(has || std::env::var_os("CI").is_none(), "CI lacks {what}");
    if !has {
        eprintln!("skipped: this test needs {what}");
    }
    has
}

/// As [`can`], for [`Fleet::in_namespace`].
pub fn has_namespaces() -> bool {
    let made = std::process::Command::new("unshare").args(["-Urm", "true"]).status();
    can(made.is_ok_and(|status| status.success()), "user namespaces")
}
