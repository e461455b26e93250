//! The device, as a trial sees it from a job's process.

use std::time::Duration;

use pinch_runtime::limits::CACHED_VALUE_BYTES;
use pinch_runtime::process::Command;
use pinch_runtime::{Args, Cx, Error, Report, Result, Step, fail};
use pinch_sls::compile::Chunk;
use pinch_undo::{Device, Terms};
use pinch_value::pack::unpack;
use pinch_value::{Map, Value, map};

use crate::limits::{CONNECTION_POLL, UNDO_COMMAND_TIME};
use crate::run::attempt::Attempt;

/// A request to the daemon, which may be newer or older than the job, so it never changes.
///
/// It is answered with `linked`, and with `running` for the `job` that it names. With `since`, in
/// microseconds from the boot, the daemon also tries a new connection, and adds `connected` once
/// one that it dialled after that time has been welcomed, or else the last try's `fault`.
pub const LINK: &str = "undo.link";

pub(super) struct ThisDevice<'a>(pub &'a Cx);

pub(super) fn unpack_map(packed: &[u8]) -> Result<Map> {
    Ok(unpack(packed, CACHED_VALUE_BYTES)?.into_map().unwrap_or_default())
}

impl Device for ThisDevice<'_> {
    fn now(&self) -> Duration {
        pinch_os::clock::since_boot()
    }

    fn boot(&self) -> String {
        std::fs::read_to_string(self.0.config().boot_id_file()).unwrap_or_default()
    }

    fn connect(&self, since: Duration) -> Result<(), String> {
        let fault = match self.0.host().daemon(LINK, map! { "since" => since.as_micros() as u64 }) {
            Ok(said) if said.get("connected").is_some_and(Value::truthy) => return Ok(()),
            Ok(said) => said.get("fault").map(Value::to_string).unwrap_or_default(),
            Err(error) => error.into_message(),
        };
        std::thread::sleep(CONNECTION_POLL);
        Err(fault)
    }

    fn check_health(&self, terms: &Terms) -> Result<(), String> {
        let check = super::job(self.0).check_health.ok_or("only a job can run it")?;
        let checked = unpack_map(&terms.health).and_then(|it| check(self.0, it, terms.time));
        checked.map_err(|error| error.into_message())
    }

    fn perform(&self, action: &[u8]) -> Result<(), String> {
        unpack_map(action).and_then(|it| perform(self.0, it)).map_err(|error| error.into_message())
    }
}

fn perform(cx: &Cx, mut action: Map) -> Result<()> {
    let mut args = action.remove("args").and_then(Value::into_map).unwrap_or_default();
    let report = if let Some(name) = action.str("function") {
        return cx.call(name, Args::named(args)).map(drop);
    } else if let Some([program, words @ ..]) = action.get("program").and_then(Value::as_list) {
        let mut command = Command::new(cx, program.to_string());
        command.args(words.iter().map(Value::to_string)).timeout(UNDO_COMMAND_TIME);
        if let Some(bytes) = action.get("stdin").and_then(Value::as_bytes) {
            command.stdin(bytes);
        }
        return command.checked().map(drop);
    } else if let Some(name) = action.str("state") {
        let step = Step { cx, id: "", sls: "", saltenv: "base", test: false, low: &args.clone() };
        step.run_state(name, Args::named(args))?
    } else {
        // A command that hangs must not keep the rest from being put back.
        if args.str("state") == Some("cmd") && !args.contains("timeout") {
            args.insert("timeout", UNDO_COMMAND_TIME.as_secs());
        }
        let chunk = &Chunk::from_low(args).map_err(Error::failed)?;
        let attempt = Attempt { cx, chunk, test: false };
        let report = if action.contains("handler") { attempt.react() } else { attempt.apply(&[]) };
        let is_secret = chunk.low.get("no_log").is_some_and(Value::truthy);
        Report { comment: if is_secret { "it failed".into() } else { report.comment }, ..report }
    };
    if report.result == Some(false) {
        fail!("{}", report.comment);
    }
    Ok(())
}
