//! The worker's side: takes tasks on stdin, one at a time, and answers on stdout.

use std::io::{self, Read, Write};
use std::process::ExitCode;

use pinch_config::Config;
use pinch_value::limits::WHOLE_BYTES;
use pinch_value::pack::unpack;
use pinch_value::{Map, Value};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};

use crate::{message, plaintexts, tasks};

/// Does a task, given the master's configuration, the task's name and its arguments.
pub type Tasks<'a> = &'a mut dyn FnMut(&Config, &str, Map) -> Result<Value, String>;

/// Renders for a pool until it closes the pipe.
pub fn worker_main() -> ExitCode {
    serve(&mut tasks::run)
}

/// Serves a pool until it closes the pipe.
pub fn serve(tasks: Tasks<'_>) -> ExitCode {
    match answer_requests(tasks) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            log::error!("a worker stops: {error}");
            ExitCode::FAILURE
        }
    }
}

fn answer_requests(run: Tasks<'_>) -> io::Result<()> {
    let config = set_up(receive()?)?;
    plaintexts::share();
    std::thread::Builder::new().spawn(|| {
        // With no event asked for, only the closing of the pipe ends the wait.
        while poll(&mut [PollFd::new(&io::stdin(), PollFlags::empty())], None).is_err() {}
        abandon()
    })?;
    loop {
        let request = match receive() {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => abandon(),
            request => request?,
        };
        let Some([Value::Str(task), Value::Map(args)]) = message::pair(request) else {
            return Err(io::Error::other("a request is malformed"));
        };
        let encode = |ok: bool, value| message::encode(&Value::List(vec![ok.into(), value]));
        let result = run(&config, &task, args);
        let answer = result.and_then(|value| encode(true, value).map_err(|it| it.to_string()));
        let mut stdout = io::stdout().lock();
        stdout.write_all(&answer.or_else(|reason| encode(false, reason.into()))?)?;
        stdout.flush()?;
    }
}

/// Asks the pool, in the middle of a task.
pub(crate) fn ask(question: Value) -> io::Result<Value> {
    let question = message::encode(&Value::List(vec![Value::Null, question]))?;
    let mut stdout = io::stdout().lock();
    let reply = stdout.write_all(&question).and_then(|()| stdout.flush()).and_then(|()| receive());
    Ok(reply.unwrap_or_else(|_| abandon()))
}

/// Sends a part of the task's result ahead of it, and waits until there is room for the next. The
/// task must have been started by [`Pool::run_in_parts`](crate::Pool::run_in_parts).
pub fn hand_over(part: &[u8]) -> io::Result<()> {
    let is_taken = ask(Value::Bytes(part.into()))?.truthy();
    is_taken.then_some(()).ok_or_else(|| io::Error::other("the master takes no parts of it"))
}

/// The master is gone, and nobody is left to stop a task that runs away.
fn abandon() -> ! {
    pinch_os::session::signal(std::process::id(), false, Signal::KILL);
    std::process::exit(0)
}

fn receive() -> io::Result<Value> {
    let (mut stdin, mut header) = (io::stdin().lock(), message::Header::default());
    stdin.read_exact(&mut header)?;
    let mut packed = Vec::new();
    stdin.take(message::length(header) as u64).read_to_end(&mut packed)?;
    unpack(&packed, WHOLE_BYTES)
}

fn set_up(setup: Value) -> io::Result<Config> {
    let mut setup = setup.into_map().unwrap_or_default();
    pinch_os::logging::start(setup.str("log_level").unwrap_or("quiet"))
        .map_err(io::Error::other)?;
    let memory = setup.get("memory_bytes").and_then(Value::as_int).map(i64::unsigned_abs);
    // The heap and not the address space, which programs that templates run may reserve freely.
    // A core dump would hold pillar.
    for (resource, limit) in [(Resource::Data, memory), (Resource::Core, Some(0))] {
        let Rlimit { current, maximum } = getrlimit(resource);
        setrlimit(resource, Rlimit { current: limit.into_iter().chain(current).min(), maximum })?;
    }
    let config = Config::from(setup.remove("config").and_then(Value::into_map).unwrap_or_default());
    pinch_os::logging::set_format(config.log_format());
    Ok(config)
}
