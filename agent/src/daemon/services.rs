//! What functions can ask of the daemon itself.

use std::rc::Rc;

use pinch_lifecycle::update;
use pinch_link::now;
use pinch_proto::Ticket;
use pinch_proto::limits::UNPACKED_ARGUMENT_BYTES;
use pinch_value::pack::unpack;
use pinch_value::{Map, Value, map};
use rustix::process::Signal;

use super::automation;
use super::device::Device;
use crate::jobs::Job;

/// `caller` is the job that asks, if a job does.
pub async fn answer(
    device: &Rc<Device>,
    caller: Option<Ticket>,
    name: &str,
    args: Map,
) -> Result<Value, String> {
    match name {
        "jobs.running" => {
            let jobs = device.jobs.borrow();
            let others = jobs.iter().filter(|job| job.is_running() && Some(job.ticket) != caller);
            let described = others.map(|job| describe(device, job));
            Ok(described.filter(automation::is_listed).collect())
        }
        "event.send" => super::events::serve(device, caller, &args).await,
        update::STATUS => Ok(update::status().into()),
        update::EXEC => super::handover::exec(device, caller, &args),
        "jobs.signal" => signal(device, &args),
        "grains.refresh" => {
            if args.get("refresh_pillar").is_some_and(Value::truthy) {
                automation::refresh_pillar(device);
            }
            device.set_grains(pinch_modules::grains::collect(&device.config)).map(Value::from)
        }
        "environ.update" => device
            .environment
            .update(args.get("variables").and_then(Value::as_map))
            .map(Value::from),
        _ => automation::answer(device, caller, name, args).await,
    }
}

pub fn unknown(name: &str) -> String {
    format!("this agent's daemon does not know the request {name}")
}

fn public_name(ticket: Ticket) -> String {
    match ticket {
        Ticket::Issued(_, jid) => jid.to_string(),
        Ticket::Local(_) => ticket.to_string(),
    }
}

fn describe<F>(device: &Device, job: &Job<F>) -> Map {
    let read = |packed| unpack(packed, UNPACKED_ARGUMENT_BYTES).ok()?.into_map();
    let arg = job.arguments().and_then(read).and_then(|mut task| task.remove("arg"));
    let mut entry = map! {
        "jid" => public_name(job.ticket),
        "pid" => job.pid(),
        "arg" => arg.unwrap_or(Value::List(Vec::new())),
        "tgt" => device.id.as_str(),
    };
    entry.extend(read(&job.about).unwrap_or_default());
    entry
}

/// Gives the worker's pid, or null if the job is not running.
fn signal(device: &Device, args: &Map) -> Result<Value, String> {
    let number = args.get("signal").and_then(Value::as_int).and_then(|it| it.try_into().ok());
    let signal = number.and_then(Signal::from_named_raw).ok_or("that is not a signal's number")?;
    let mut jobs = device.jobs.borrow_mut();
    let wanted = |job: &&Job<_>| args.str("jid") == Some(&public_name(job.ticket));
    let Some((ticket, pid)) =
        jobs.iter().find(wanted).and_then(|job| Some((job.ticket, job.pid()?)))
    else {
        return Ok(Value::Null);
    };
    if signal == Signal::TERM {
        jobs.stop(ticket, now());
        device.changed.raise();
    } else {
        pinch_os::session::signal(pid, true, signal);
    }
    Ok(pid.into())
}
