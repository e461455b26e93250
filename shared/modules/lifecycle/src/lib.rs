//! The agent's own life: its [`keys`], and the jobs that outlast it, self-[`update`] and [`reboot`]s.

pub mod keys;
pub mod limits;
pub mod reboot;
pub mod update;

use std::time::Duration;

use pinch_runtime::{Cx, Module, Result, fail};
use pinch_value::map;

pub const MODULES: &[Module] = &[
    Module::Functions(keys::FUNCTIONS),
    Module::Functions(reboot::FUNCTIONS),
    Module::Functions(update::FUNCTIONS),
    #[cfg(feature = "states")]
    Module::States(reboot::state::STATES),
];

/// Asks the master not to call this job lost for so long, whatever becomes of the link. Success
/// also shows that the master has welcomed the daemon.
fn announce_absence(cx: &Cx, time: Duration) -> Result<()> {
    if cx.is_masterless() {
        return Ok(());
    }
    cx.host()
        .request_if_linked("job.absence", map! { "jid" => cx.jid(), "seconds" => time.as_secs() })
        .map(drop)
}

/// Whether the master answers within `patience`, as it always does where there is none. The job is
/// not called lost for the next `absence`.
pub fn master_answers(cx: &Cx, patience: Duration, absence: Duration) -> bool {
    wait_until(patience, &mut || announce_absence(cx, absence).is_ok())
}

/// Waits at most `limit` for something to hold, and says whether it did.
fn wait_until(limit: Duration, holds: &mut dyn FnMut() -> bool) -> bool {
    let deadline = pinch_link::now() + limit;
    while !holds() {
        if pinch_link::now() >= deadline {
            return false;
        }
        std::thread::sleep(limits::POLL);
    }
    true
}

/// A proxied device's functions run on the machine that fronts it, which is not the one meant.
fn refuse_proxy(cx: &Cx) -> Result<()> {
    if cx.config().is_proxied() {
        fail!("this would act on the agent that fronts this device");
    }
    Ok(())
}
