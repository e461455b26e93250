//! A worker's life: one runner after another, each in a context of its own.

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::{Arc, OnceLock};

use pinch_config::{Config, key};
use pinch_custom::Kind;
use pinch_render::reactor;
use pinch_runtime::{Cx, Declaration, Described, Returned};
use pinch_value::{Map, Value, map};

use crate::call::{self, Call};
use crate::spool::{self, Spool};
use crate::{GRAINS_TASK, HELP_TASK, RUNNERS};

static IN_DAEMON: OnceLock<Vec<&'static Declaration>> = OnceLock::new();

/// The runners that the daemon runs itself.
pub(crate) fn in_daemon() -> impl Iterator<Item = &'static Declaration> {
    IN_DAEMON.get().into_iter().flatten().copied()
}

/// Serves a pool until it closes the pipe. `in_daemon` is the runners to leave to the daemon.
pub fn worker_main(in_daemon: Vec<&'static Declaration>) -> ExitCode {
    IN_DAEMON.get_or_init(|| in_daemon);
    // The daemon's own is for its keys; what a runner writes is made as on a device.
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o022));
    let mut as_device = None;
    pinch_render::serve(&mut |config, task, args| {
        let (config, grains) = as_device.get_or_insert_with(|| describe_machine(config));
        if task == GRAINS_TASK {
            return Ok(Value::Null);
        } else if task == reactor::TASK {
            let credential = args.str("credential").unwrap_or_default().into();
            let call = Call { credential, ..Call::default() };
            return reactor::render(&call.context(config.clone(), grains.clone()), args);
        }
        let (call, args) = Call::from_task(args);
        // Only a job has a place in the store for a value that comes in parts.
        let spool = call.jid.is_some().then(|| Spool::new(config.state_dir()));
        let cx = call.context(config.clone(), grains.clone());
        if task == HELP_TASK {
            return Ok(help(&cx).into());
        }
        let (returned, spool) = spool::using(spool, || call::outermost(&cx, task, args));
        let Returned { mut value, retcode } = returned.map_err(|error| error.into_message())?;
        if let Some(spool) = spool.filter(|spool| !spool.is_empty()) {
            let written = spool.write(&value, Parts);
            written.map_err(|error| format!("cannot hand over the return of {task}: {error}"))?;
            value = map! { "outputter" => value.get("outputter") }.into();
        }
        Ok(map! { "value" => value, "retcode" => retcode }.into())
    })
}

/// Each write goes to the master as one part of the task's result.
struct Parts;

impl Write for Parts {
    fn write(&mut self, part: &[u8]) -> io::Result<usize> {
        pinch_render::hand_over(part).map(|()| part.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// What a worker answered to a runner's call. Of a value that came in parts it has only `outputter`.
pub fn read_answer(answer: Value) -> Returned {
    let mut answer = answer.into_map().unwrap_or_default();
    let retcode = answer.get("retcode").and_then(Value::as_int).and_then(|it| it.try_into().ok());
    Returned { value: answer.remove("value").unwrap_or_default(), retcode: retcode.unwrap_or(1) }
}

/// The master as a device that has no master: its configuration and its grains.
fn describe_machine(config: &Config) -> (Config, Arc<Map>) {
    let mut config = config.clone();
    config.set(key::file_client, "local");
    let grains = pinch_modules::grains::collect(&config);
    (config, Arc::new(grains))
}

/// Of two runners with one name, the one that a call reaches is inserted last.
fn help(cx: &Cx) -> Map {
    let built_in = RUNNERS.functions().map(|runner| Described::from(&runner.declaration));
    let all =
        built_in.chain(pinch_custom::list(cx, Kind::Runners)).chain(in_daemon().map(Into::into));
    let mut help: Map =
        all.map(|it| (it.name.clone(), format!("{}\n\n{}", it.signature(), it.help))).collect();
    help.sort();
    help
}
