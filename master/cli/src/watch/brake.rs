//! What Ctrl-C does to a job, and what the operator is then told.

use std::thread::{self, JoinHandle};

use pinch_client::limits::TICK;
use pinch_client::{Master, Result, Stop};
use pinch_os::interrupt;
use pinch_proto::Jid;
use pinch_value::Value;

use super::tally::Tally;
use crate::flags::Call;

/// Pauses a rollout on Ctrl-C. It has a thread of its own because the watching one may be stuck
/// behind a pager that has stopped reading.
pub(super) struct Brake {
    jid: Jid,
    thread: JoinHandle<Result<Value>>,
}

impl Brake {
    pub(super) fn new(master: &Master, jid: Jid) -> Result<Self> {
        let dial = master.dial();
        let thread = thread::Builder::new().spawn(move || {
            while !interrupt::was_caught() {
                thread::park_timeout(TICK / 8);
            }
            let pause = Call::new("rollout.pause", vec![jid.to_string().into()]);
            Master::by(dial, crate::exit::notice)?.ask("run", pause.request())
        });
        Ok(Self { jid, thread: thread.map_err(Stop::failed)? })
    }

    /// After Ctrl-C: waits for the pause, and words where the rollout stands.
    pub(super) fn finish(self) -> String {
        let jid = self.jid;
        self.thread.thread().unpark();
        match self.thread.join().unwrap_or(Err(Stop::Interrupted)) {
            Ok(status) => {
                let [done, running, waiting] = ["done", "running", "not_started"]
                    .map(|key| status.get(key).and_then(Value::as_int).unwrap_or_default());
                let counts = format!("{done} done, {running} running, {waiting} not started");
                let advice = advice(jid, "resume", "starts the rest");
                format!("\nJob {jid} is paused: {counts}.{advice}")
            }
            Err(stop) => {
                format!("\nJob {jid} is not paused: {stop}{}", advice(jid, "pause ", "tries again"))
            }
        }
    }
}

/// A job that is no rollout has started everywhere, so Ctrl-C only ends the watching.
pub(super) fn goes_on(jid: Jid, tally: &Tally) -> String {
    let counts = format!("{} done, {} running or queued", tally.done(), tally.left());
    format!("\nJob {jid} goes on: {counts}.{}", advice_to_attach(jid))
}

pub(crate) fn advice_to_attach(jid: Jid) -> String {
    advice(jid, "attach", "watches it again")
}

fn advice(jid: Jid, runner: &str, effect: &str) -> String {
    format!(
        "\n  pinch-run rollout.{runner} {jid}    {effect}\
         \n  pinch-run rollout.cancel {jid}    stops it everywhere"
    )
}
