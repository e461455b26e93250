//! Jobs that the daemon starts by itself.

use std::cell::RefCell;
use std::rc::Rc;

use async_channel::{Receiver, Sender};
use pinch_config::Config;
use pinch_proto::Ticket;
use pinch_proto::limits::{ABOUT_BYTES, UNPACKED_ARGUMENT_BYTES};
use pinch_runtime::{Args, Class};
use pinch_value::pack::{pack, unpack};
use pinch_value::{Map, Value, map};

use super::clock::Witness;
use crate::daemon::jobs::Jobs;
use crate::jobs::Order;

/// Keys of a job's `about`, which the journal keeps for the next daemon.
pub const UNREPORTED: &str = "unreported";
pub const UNLISTED: &str = "unlisted";

pub fn about(packed: &[u8]) -> Map {
    unpack(packed, UNPACKED_ARGUMENT_BYTES).ok().and_then(Value::into_map).unwrap_or_default()
}

pub struct OwnJobs {
    config: Config,
    jobs: Rc<Jobs>,
    clock: Rc<Witness>,
    /// The jobs whose end somebody awaits. Dropping the sender tells them.
    watched: RefCell<Vec<(Ticket, Sender<()>)>>,
}

impl OwnJobs {
    pub fn new(config: &Config, jobs: &Rc<Jobs>, clock: &Rc<Witness>) -> Self {
        Self {
            config: config.clone(),
            jobs: jobs.clone(),
            clock: clock.clone(),
            watched: RefCell::default(),
        }
    }

    /// `notes` go into the job's `about`.
    pub fn start(&self, function: &str, args: Args, notes: Map) -> Result<Ticket, String> {
        self.start_with(function, args, Map::new(), notes)
    }

    /// `options` are as in a job from the master.
    pub fn start_with(
        &self,
        function: &str,
        args: Args,
        mut options: Map,
        notes: Map,
    ) -> Result<Ticket, String> {
        let packed = |map: &Map| pack(&map.clone().into()).map_err(|error| error.to_string());
        let mut about = map! { "arg" => args.into_list() };
        options.extend(&about);
        let payload = packed(&options)?.into();
        let is_reported = !notes.contains(UNREPORTED);
        about.insert("fun", function);
        about.extend(notes);
        if is_reported {
            // The master may hear of the job only days from now.
            about.extend(self.clock.believed_time().map(|time| ("began", time)));
        }
        for optional in ["arg", "metadata"] {
            if packed(&about)?.len() > ABOUT_BYTES {
                about.remove(optional);
            }
        }
        let about = packed(&about)?;
        if about.len() > ABOUT_BYTES {
            return Err(format!("not run: its name and function take over {ABOUT_BYTES} bytes"));
        }
        let durable = is_reported
            || pinch_catalog::registry(&self.config).class(&self.config, function)
                == Class::Durable;
        let mut jobs = self.jobs.edit();
        let ticket =
            jobs.start_local(Order { function: function.into(), payload, durable, about })?;
        if !is_reported {
            jobs.mute(ticket);
        }
        Ok(ticket)
    }

    /// Ends when the job does. Call it before the job table next acts.
    pub fn end_of(&self, ticket: Ticket) -> impl Future<Output = ()> + use<> {
        let (sender, ended): (_, Receiver<()>) = async_channel::bounded(1);
        self.watched.borrow_mut().push((ticket, sender));
        async move { ended.recv().await.unwrap_or_default() }
    }

    pub fn finished(&self, ticket: Ticket) {
        self.watched.borrow_mut().retain(|(watched, _)| *watched != ticket);
    }

    /// Runs a function to its end, unseen by the master and by `saltutil.running`.
    pub async fn run_internal(&self, function: &str) {
        match self.start(function, Args::default(), map! { UNREPORTED => true, UNLISTED => true }) {
            Ok(ticket) => self.end_of(ticket).await,
            Err(why) => log::warn!("{function}: {why}"),
        }
    }

    /// Takes over an earlier daemon's own jobs, and gives the scheduled ones that still run.
    pub fn adopt(&self) -> Vec<(Ticket, String)> {
        let mut jobs = self.jobs.edit();
        let own = jobs.iter().filter(|job| matches!(job.ticket, Ticket::Local(_)));
        let (mut unreported, mut scheduled) = (Vec::new(), Vec::new());
        for job in own {
            let about = about(&job.about);
            unreported.extend(about.contains(UNREPORTED).then_some(job.ticket));
            let name = about.str("schedule").filter(|_| !job.is_finished());
            scheduled.extend(name.map(|name| (job.ticket, name.to_owned())));
        }
        unreported.into_iter().for_each(|ticket| jobs.mute(ticket));
        scheduled
    }
}
