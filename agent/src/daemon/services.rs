//! What functions can ask of the daemon itself.

use std::rc::Rc;

use pinch_lifecycle::update;
use pinch_link::now;
use pinch_proto::limits::UNPACKED_ARGUMENT_BYTES;
use pinch_proto::{AgentId, Ticket};
use pinch_value::pack::unpack;
use pinch_value::{Map, Value, map};
use rustix::process::Signal;

use super::automation::{self, Automation};
use super::environment::Environment;
use super::events::Events;
use super::grains::Grains;
use super::handover;
use super::jobs::Jobs;
use super::uplink::{LINK_STATE, Uplink};
use crate::jobs::Job;

/// Hands each request to the part that it concerns.
pub struct Services {
    pub id: AgentId,
    #[cfg(feature = "states")]
    pub proof: Rc<super::proof::Proof>,
    pub grains: Rc<Grains>,
    pub environment: Rc<Environment>,
    pub jobs: Rc<Jobs>,
    pub events: Rc<Events>,
    pub uplink: Rc<Uplink>,
    pub automation: Rc<Automation>,
}

impl Services {
    /// `caller` is the job that asks, if a job does.
    pub async fn answer(
        &self,
        caller: Option<Ticket>,
        name: &str,
        args: Map,
    ) -> Result<Value, String> {
        match name {
            "jobs.running" => {
                let jobs = self.jobs.read();
                let others =
                    jobs.iter().filter(|job| job.is_running() && Some(job.ticket) != caller);
                Ok(others
                    .map(|job| describe(&self.id, job))
                    .filter(automation::is_listed)
                    .collect())
            }
            "event.send" => self.events.serve(caller, &args).await,
            LINK_STATE => Ok(self.uplink.state().into()),
            update::STATUS => Ok(update::status().into()),
            update::EXEC => handover::exec(&self.jobs, caller, &args),
            #[cfg(feature = "states")]
            pinch_states::undo::LINK => Ok(self.proof.answer(&self.jobs, &args).into()),
            "jobs.signal" => signal(&self.jobs, &args),
            "grains.refresh" => {
                if args.get("refresh_pillar").is_some_and(Value::truthy) {
                    self.automation.refresh_pillar();
                }
                self.grains.refresh().map(Value::from)
            }
            "environ.update" => self
                .environment
                .update(args.get("variables").and_then(Value::as_map))
                .map(Value::from),
            _ => self.automation.answer(caller, name, args).await.unwrap_or_else(|| {
                Err(format!("this agent's daemon does not know the request {name}"))
            }),
        }
    }
}

fn public_name(ticket: Ticket) -> String {
    match ticket {
        Ticket::Issued(_, jid) => jid.to_string(),
        Ticket::Local(_) => ticket.to_string(),
    }
}

fn describe<F>(id: &AgentId, job: &Job<F>) -> Map {
    let read = |packed| unpack(packed, UNPACKED_ARGUMENT_BYTES).ok()?.into_map();
    let arg = job.arguments().and_then(read).and_then(|mut task| task.remove("arg"));
    let mut entry = map! {
        "jid" => public_name(job.ticket),
        "pid" => job.pid(),
        "arg" => arg.unwrap_or(Value::List(Vec::new())),
        "tgt" => id.as_str(),
    };
    entry.extend(read(&job.about).unwrap_or_default());
    entry.remove("began");
    entry
}

/// Gives the worker's pid, or null if the job is not running.
fn signal(jobs: &Jobs, args: &Map) -> Result<Value, String> {
    let number = args.get("signal").and_then(Value::as_int).and_then(|it| it.try_into().ok());
    let signal = number.and_then(Signal::from_named_raw).ok_or("that is not a signal's number")?;
    let mut jobs = jobs.edit();
    let wanted = |job: &&Job<_>| args.str("jid") == Some(&public_name(job.ticket));
    let Some((ticket, pid)) =
        jobs.iter().find(wanted).and_then(|job| Some((job.ticket, job.pid()?)))
    else {
        return Ok(Value::Null);
    };
    if signal == Signal::TERM {
        jobs.stop(ticket, now());
    } else {
        pinch_os::session::signal(pid, true, signal);
    }
    Ok(pid.into())
}
