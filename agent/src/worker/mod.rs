//! The process that runs one job.
//!
//! It is started as `pinch-agent --worker`, with its daemon's socket as stdin and its spool as
//! stdout. It leads a session of its own and needs the daemon for nothing but requests and room,
//! so it outlives one. All the memory that a job takes goes back when it ends.

#[cfg(feature = "states")]
mod brief;
pub mod channel;
pub mod durability;
pub mod health;
mod outlet;
mod output;
pub mod protocol;
pub mod task;
pub mod tree;
#[cfg(feature = "states")]
mod undo;

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use pinch_config::Config;
use pinch_lifecycle::limits::RESULT_WAIT;
use pinch_lifecycle::reboot::{self, Departure};
use pinch_link::local::Client;
use pinch_proto::limits::UNPACKED_ARGUMENT_BYTES;
use pinch_proto::{Ending, Fault, Status, Ticket};
use pinch_runtime::{Cx, fail};
#[cfg(feature = "states")]
use pinch_states::announce_joining;
use pinch_value::pack::unpack;
use pinch_value::{Map, Sink, Value};

use self::channel::{Channel, DaemonHost};
use self::health::Health;
use self::outlet::Outlet;
use self::output::JobOutput;
use self::protocol::{Assignment, Keeping, ToDaemon, ToWorker};
use self::task::Task;
use self::tree::Tree;
use crate::jobs::pause_name;
use crate::limits::{PROCEED_WAIT, SYNC_DELAY};
use crate::outbox::Folder;
use crate::outbox::spool::{self, Writer};

pub const FLAG: &str = "--worker";

pub fn main() -> io::Result<()> {
    rustix::process::setsid()?;
    pinch_os::heap::pool_small_blocks();
    let _ = rustix::thread::set_name(c"pinch-worker");
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let file = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    // No child may inherit either. An empty root has no /dev/null, so a closed pipe stands in.
    let (nothing, _) = io::pipe()?;
    rustix::stdio::dup2_stdin(&nothing)?;
    rustix::stdio::dup2_stdout(io::stderr())?;

    let mut client = Client::new(socket);
    let mut next_map = || {
        let (_, payload) = client.receive::<ToWorker>()?;
        io::Result::Ok(unpack(payload, UNPACKED_ARGUMENT_BYTES)?.into_map().unwrap_or_default())
    };
    let (config, grains) = (Config::from(next_map()?), next_map()?);
    let (assignment, is_queued, payload) = match client.receive()? {
        (ToWorker::Run(assignment), payload) => (assignment, false, payload),
        (ToWorker::RunQueued(assignment), payload) => (assignment, true, payload),
        _ => return Err(Fault::Unexpected("no job").into()),
    };
    let task = Task::unpack(payload);
    #[cfg(feature = "states")]
    let command = crc32fast::hash(payload) ^ crc32fast::hash(assignment.function.as_bytes());
    pinch_daemon::start_logging(&config);

    let Assignment { ticket, function, capacity, keeping } = assignment;
    let host = Arc::new(DaemonHost::new(Channel::new(client, &config, Some(ticket)), &config));
    let outbox = crate::daemon::outbox_folder(&config);
    let (writer, on_disk) = (Writer::new(file, capacity), keeping == Keeping::OnDisk);
    let mut outlet = Outlet::new(writer, host.clone(), on_disk, config.outbox_grace());
    outlet.follow = task.as_ref().is_ok_and(|task| task.follow);
    let mut output = JobOutput::new(outlet, config.max_return_size());
    let (mut leaving, mut joining) = (None, None);
    let joining_wait = config.state_outage_wait();
    if may_run(&keeping, &outbox, &mut host.channel()) {
        let jid = if let Ticket::Issued(_, jid) = ticket { Some(jid.to_string()) } else { None };
        let registry = pinch_catalog::registry(&config);
        let cx = Cx::new(config, Arc::new(grains), registry, host.clone(), jid);
        if is_queued {
            cx.mark_queued();
        }
        if on_disk {
            reboot::keep_in(&cx, outbox.0.join(pause_name(ticket)));
        }
        #[cfg(feature = "states")]
        let task = task.and_then(|task| {
            let marker = on_disk.then(|| outbox.0.join(crate::jobs::undo_name(ticket)));
            undo::arrange(&cx, ticket, marker, &function, task)
        });
        let departure = run(&cx, &host, &function, task, &mut output, &mut joining);
        output.own_up();
        match departure {
            // The job has no result yet. The daemon finds its pause when this process has gone.
            Some(departure) if departure.pauses() => return depart(&cx, departure),
            departure => leaving = departure.map(|departure| (cx, departure)),
        }
    } else {
        let why = "not run: the disk takes no journal, and the master did not confirm the job";
        output.status = Status::cut(Ending::Refused, why);
    }
    pinch_os::notice::take().iter().for_each(|notice| output.status.add_note(notice));
    if let Keeping::InMemory { cause, .. } = &keeping {
        output.status.add_note(&format!("degraded: not persisted on the device: {cause}"));
    }
    let (writer, status) = (&output.packer.writer().writer, &output.status);
    #[cfg(feature = "states")]
    if status.outputter == output::STATE_RUN {
        brief::offer(writer, command, &mut host.channel());
    }
    let outbox = on_disk.then_some(&outbox);
    let handed = hand_over(writer, status, outbox, leaving.is_some(), &mut host.channel());
    if joining.is_some() && leaving.is_none() && !matches!(handed, Ok(true)) {
        while matches!(host.channel().receive(Some(joining_wait), is_release), Ok(false)) {}
    }
    handed.and(leaving.map_or(Ok(()), |(cx, departure)| depart(&cx, departure)))
}

fn depart(cx: &Cx, departure: Departure) -> io::Result<()> {
    departure.go(cx).map_err(io::Error::other)
}

/// Makes sure that a durable job cannot be started a second time: by the journal, or failing that
/// by the master's record.
fn may_run(keeping: &Keeping, outbox: &Folder, channel: &mut Channel) -> bool {
    let Some(journalled) = durability::secure_start(keeping, outbox) else { return true };
    let _ = channel.tell(&ToDaemon::Started { journalled });
    let is_leave = |message, _: &[u8]| matches!(message, ToWorker::Proceed);
    journalled || channel.receive(Some(PROCEED_WAIT), is_leave).unwrap_or(false)
}

/// Gives the reboot that is due now, if the job has asked for one. `joining` is set if the job's
/// result will put the device on a release, and keeps the next state run waiting.
fn run(
    cx: &Cx,
    host: &DaemonHost,
    function: &str,
    task: pinch_runtime::Result<Task>,
    output: &mut JobOutput,
    joining: &mut Option<File>,
) -> Option<Departure> {
    let (mut health, mut tree) = (None, None);
    let is_resumed = function == reboot::RESUME;
    let ran = task.and_then(|task| {
        (health, tree) = (task.health, task.tree);
        if health.is_some() {
            cx.permitting_job("cmd.run")?;
        }
        // A blackout that has begun since must not leave a run half undone.
        if function != crate::jobs::SETTLE {
            cx.permitting_job(function)?;
        }
        let is_state_run = function.starts_with("state.");
        // The master drops the check for `test=True`, but cannot know of `test` in the config.
        let is_test = cx.config().test() && task.args.named.get("test").is_none_or(Value::is_null);
        health.take_if(|_| is_state_run && is_test);
        if is_test && tree == Some(Tree::Trial) {
            fail!("not run: `test` is set in this agent's config, so say test=True or test=False");
        }
        // A run that goes on after a reboot names its job, in case that has a tree of its own. It
        // may use the cache, which it filled itself before the reboot.
        host.name_job(tree.is_some() || is_resumed, tree.is_some());
        // Another state run would change what the check is to judge.
        let is_judged = health.as_ref().is_some_and(Health::is_repeated);
        keep_runs_off(cx, is_resumed || is_state_run && (is_judged || tree.is_some()));
        cx.run(function, task.args, output)
    });
    output.packer.writer().closing = true;
    let mut written = Ok(());
    if let Err(error) = ran {
        output.status.retcode = 1;
        if output.packer.grammar().is_empty() {
            output.status.outputter.clear();
            written = output.text(&error.as_return(function));
        } else {
            output.status.add_note(&error.as_return(function));
        }
    }
    if let Err(error) = written.and_then(|()| output.packer.finish()) {
        let why = format!("it ended with code {}, but its return was lost", output.status.retcode);
        output.status = Status::cut(Ending::Interrupted, &format!("{why}: {error}"));
    }
    if is_resumed {
        let mut saved = reboot::saved_options(cx);
        (health, tree) = (Health::take(&mut saved), saved.str("tree").and_then(Tree::named));
    }
    let mut departure = Departure::take(cx);
    if let Some(pausing) = departure.as_mut().filter(|it| it.pauses()) {
        let mut options = Map::new();
        health.as_ref().inspect(|health| health.add_to(&mut options));
        options.extend(tree.map(|tree| ("tree", tree.name())));
        let Err(error) = pausing.prepare(cx, options) else {
            keep_runs_off(cx, false);
            return departure;
        };
        output.status.retcode = 1;
        output.status.add_note(&format!("the job ends here, with no reboot: {error}"));
        departure = None;
    }
    // A run with `auto_revert` has had its health check, and undoing it may call for a reboot.
    #[cfg(feature = "states")]
    if undo::report(cx, &mut output.status) {
        (health, departure) = (None, departure.or_else(|| Departure::take(cx)));
    }
    if let Some(health) = health.filter(|_| output.status.retcode == 0)
        && let Err(error) = health.check(cx)
    {
        output.status.retcode = 1;
        output.status.add_note(&format!("the health check failed: {error}"));
    }
    if tree.is_some_and(|tree| tree.is_given_back(output.status.retcode == 0)) {
        host.name_job(false, true);
        tree::give_back(cx);
    } else if tree == Some(Tree::Trial) {
        *joining = announce_joining(cx);
    }
    keep_runs_off(cx, false);
    departure
}

fn keep_runs_off(_cx: &Cx, _is_wanted: bool) {
    #[cfg(feature = "states")]
    pinch_states::keep_lock(_cx, _is_wanted);
}

#[cfg(not(feature = "states"))]
fn announce_joining(_: &Cx) -> Option<File> {
    None
}

fn is_release(message: ToWorker, _: &[u8]) -> bool {
    matches!(message, ToWorker::Released)
}

/// Gives the daemon the result, and sees to it that a durable one is on one disk or the other.
/// If the device `is_leaving`, the master is given longer to store it. Says whether the master has.
fn hand_over(
    writer: &Writer<File>,
    status: &Status,
    outbox: Option<&Folder>,
    is_leaving: bool,
    channel: &mut Channel,
) -> io::Result<bool> {
    let sealed = outbox.map(|_| spool::seal(writer.file(), writer.progress(), status));
    let told = channel.tell(&ToDaemon::Finished(writer.progress(), status.clone()));
    if outbox.is_none() && !is_leaving {
        return Ok(false);
    }
    let patience = if is_leaving { RESULT_WAIT } else { SYNC_DELAY };
    if told.and_then(|()| channel.receive(Some(patience), is_release)).unwrap_or(false) {
        return Ok(true);
    }
    let Some((outbox, sealed)) = outbox.zip(sealed) else { return Ok(false) };
    sealed?;
    durability::secure_result(writer.file(), outbox).map(|()| false)
}
