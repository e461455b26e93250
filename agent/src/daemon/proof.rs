//! Shows a state run that is on trial whether this device can still connect to its master.
//!
//! Only a new connection shows that: one that is open can outlive the firewall rule, the route or
//! the name that would stop the next.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use pinch_link::now;
use pinch_value::{Map, Value, map};

use super::dial::Dialler;
use super::jobs::Jobs;
use super::probe::{Unwelcome, probe};
use super::tasks::Tasks;
use crate::limits::PROOF_AGAIN;

pub struct Proof {
    tasks: Tasks,
    dialler: Rc<Dialler>,
    is_trying: Cell<bool>,
    /// When the last try began, and how it went.
    last: RefCell<Option<(Duration, Result<(), String>)>>,
}

impl Proof {
    pub fn new(tasks: &Tasks, dialler: &Rc<Dialler>) -> Rc<Self> {
        let (is_trying, last) = Default::default();
        Rc::new(Self { tasks: tasks.clone(), dialler: dialler.clone(), is_trying, last })
    }

    /// Answers [`pinch_states::undo::LINK`].
    pub fn answer(self: &Rc<Self>, jobs: &Jobs, args: &Map) -> Map {
        let jobs = jobs.read();
        let ticket = args.str("job").and_then(|name| name.parse().ok());
        let is_running = jobs.iter().any(|job| Some(job.ticket) == ticket && job.is_running());
        let mut said = map! { "linked" => jobs.away_for(now()).is_none(), "running" => is_running };
        let Some(since) = args.get("since").and_then(Value::as_int) else { return said };
        let since = Duration::from_micros(since as u64);
        match self.last.borrow().as_ref().filter(|(began, _)| *began >= since) {
            Some((_, Ok(()))) => drop(said.insert("connected", true)),
            Some((_, Err(fault))) => drop(said.insert("fault", fault)),
            None => {}
        }
        if !said.contains("connected") && !self.is_trying.replace(true) {
            self.tasks.spawn(self.clone().try_masters());
        }
        said
    }

    async fn try_masters(self: Rc<Self>) {
        let (began, mut tried) = (now(), Err(String::new()));
        for route in self.dialler.routes.in_order() {
            tried = probe(&self.dialler, route).await.map_err(|fault| match fault {
                Unwelcome::NotDialled(error) => format!("{route}: {error}"),
                Unwelcome::Refused(reason) => format!("{route}: {reason}"),
            });
            if tried.is_ok() {
                break;
            }
        }
        let has_failed = tried.is_err();
        if let Err(fault) = &tried
            && self.last.borrow().as_ref().is_none_or(|(_, before)| *before != tried)
        {
            log::warn!("a state run is on trial, and has no fresh connection yet: {fault}");
        }
        self.last.replace(Some((began, tried)));
        if has_failed {
            async_io::Timer::after(PROOF_AGAIN).await;
        }
        self.is_trying.set(false);
    }
}
