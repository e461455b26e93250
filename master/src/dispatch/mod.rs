//! Joins the job machine to the store, the agents and whoever watches.

mod request;
mod selection;
mod sieve;
mod watch;

use std::rc::Rc;
use std::time::Duration;

use pinch_config::Config;
use pinch_link::{now, unix_time};
use pinch_proto::fleet::ToAgent;
use pinch_proto::{Jid, Lane, Message};

pub use self::request::{Prepared, Refusal, prepare};
pub use self::selection::Selection;
pub use self::watch::{News, Watch, Watchers};
use crate::daemon::{Master, unix_seconds};
use crate::jobs::{Batch, Change, Effect, Jobs, Recovered};
use crate::store::{self, Database, Write};

impl Master {
    /// Gives the job machine an input. What follows from it is carried out when this task yields.
    pub fn change_jobs<T>(&self, input: impl FnOnce(&mut Jobs, Duration) -> T) -> T {
        self.jobs_changed.raise();
        let mut jobs = self.jobs.borrow_mut();
        jobs.set_wall_clock(unix_time());
        input(&mut jobs, now())
    }

    /// Hands the store the job machine's changes so far, and `also` in the same transaction.
    pub fn store_changes(self: &Rc<Self>, also: Option<Write>) {
        let batch = self.jobs.borrow_mut().take_batch();
        if batch.is_none() && also.is_none() {
            return;
        }
        let Batch { changes, mark } = batch.unwrap_or(Batch { changes: Vec::new(), mark: None });
        let (bytes, seconds) = (changes.iter().map(Change::weight).sum(), unix_seconds());
        let must_last = mark.is_some() || also.is_some();
        let write: Write = Box::new(move |database| {
            changes.iter().try_for_each(|change| database.apply(change, seconds))?;
            also.as_ref().map_or(Ok(()), |also| also(database))
        });
        if !must_last {
            return self.store.write_lazily(bytes, write);
        }
        let (receipt, master) = (self.store.write(bytes, write), self.clone());
        let Some(mark) = mark else { return };
        self.spawn(async move {
            if let Err(trouble) = receipt.next().await {
                master.watchers.trouble(&trouble);
                receipt.durable().await;
            }
            master.change_jobs(|jobs, now| jobs.committed(mark, now));
        });
    }
}

/// The job machine as the store left it.
pub fn recover(database: &Database, config: &Config) -> store::Result<Jobs> {
    // Agents may hold volatile jobs that the store never got. With a clock that is behind, jids
    // count up from the last stored one, and would name those jobs again.
    let skipped = u64::from(u16::from_le_bytes(pinch_link::random())) << 4;
    let mut jobs = Jobs::new(database.epoch()?, Jid(database.last_jid()?.0 + skipped));
    jobs.set_wall_clock(unix_time());
    for job in database.open_jobs()? {
        let records = database.targets(job.jid)?;
        let targets: Vec<_> = records.iter().map(|it| (it.agent.clone(), it.state)).collect();
        match request::spec(&job.request(), targets.len(), config) {
            Ok(spec) => {
                jobs.recover(Recovered { jid: job.jid, spec, phase: job.phase, targets }, now())
            }
            Err(reason) => log::error!("job {} cannot be taken up again: {reason}", job.jid),
        }
        // It counts afresh, since no agent could have come back while the master was away.
        for target in records.iter().filter(|target| !target.absence.is_zero()) {
            jobs.allow_absence(&target.agent, job.jid, target.absence, now());
        }
    }
    Ok(jobs)
}

/// Lets the job machine act whenever it has had an input or a time has come.
pub async fn pump(master: Rc<Master>) {
    loop {
        let next = master.jobs.borrow_mut().tick(now());
        master.store_changes(None);
        while let Some(effect) = { master.jobs.borrow_mut().next_effect() } {
            carry_out(&master, effect);
        }
        master.jobs_changed.wait_until(next).await;
    }
}

fn carry_out(master: &Master, effect: Effect) {
    let (agent, instance, message, payload) = match effect {
        Effect::Tell(jid, update) => return master.watchers.tell(jid, &update),
        Effect::Send { agent, instance, message, payload } => (agent, instance, message, payload),
    };
    let fleet = master.fleet.borrow();
    let session = fleet.agents.get(&agent).and_then(|agent| agent.session.as_ref());
    let Some(session) = session.filter(|it| it.is_welcomed() && it.instance == Some(instance))
    else {
        return;
    };
    // A job's messages keep their order. Only a volatile job may overtake another.
    let lane = match &message {
        ToAgent::Stored { .. } => {
            session.unstored.set(session.unstored.get().saturating_sub(1));
            Lane::Urgent
        }
        ToAgent::Start(start)
            if master.jobs.borrow().job(start.jid).is_some_and(|job| !job.spec.is_durable()) =>
        {
            Lane::Urgent
        }
        _ => Lane::Ordered,
    };
    let message = Message::new(&message);
    session.connection.send(
        lane,
        match payload {
            Some(payload) => message.with(payload),
            None => message,
        },
    );
}
