//! The job table on the real disk, and the connections to its workers.

use std::cell::{Ref, RefCell, RefMut};
use std::rc::Rc;

use pinch_config::{Config, key};
use pinch_link::{Connection, Signal, now};
use pinch_proto::{Lane, Message, Ticket};
use pinch_value::{Map, Value, map};

use crate::jobs::{JobTable, Settings};
use crate::limits::DURABLE_WORKERS;
use crate::outbox::Folder;
use crate::worker::protocol::ToWorker;

pub fn outbox_folder(config: &Config) -> Folder {
    Folder(config.state_dir().join("outbox"))
}

pub struct Jobs {
    table: RefCell<JobTable<Folder>>,
    workers: RefCell<Vec<(Ticket, Rc<Connection>)>>,
    /// Wakes the pump, which lets the table act.
    changed: Rc<Signal>,
    /// Set while the pillar has a blackout, to what that still allows.
    blackout: RefCell<Option<Value>>,
}

impl Jobs {
    pub fn new(config: &Config, changed: Rc<Signal>) -> Self {
        let wanted_workers = config.process_count_max().unwrap_or_default() as usize;
        let settings = Settings {
            durable_workers: Some(wanted_workers)
                .filter(|count| (1..DURABLE_WORKERS).contains(count))
                .unwrap_or(DURABLE_WORKERS),
            outbox_bytes: config.outbox_size(),
            grace: config.outbox_grace(),
        };
        let seed = u64::from_le_bytes(pinch_link::random());
        let table = JobTable::new(outbox_folder(config), settings, seed, now());
        Self {
            table: table.into(),
            workers: RefCell::default(),
            changed,
            blackout: RefCell::default(),
        }
    }

    pub fn follow_blackout(&self, pillar: &Map) {
        self.blackout.replace(pinch_runtime::blackout(pillar).cloned());
    }

    /// The config for a job, if the pillar has a blackout.
    pub fn with_blackout(&self, config: &Config) -> Option<Config> {
        let (allowed, mut config) = (self.blackout.borrow().clone()?, config.clone());
        let (is_set, list) =
            (key::minion_blackout.as_str(), key::minion_blackout_whitelist.as_str());
        config.set(key::__blackout, map! { is_set => true, list => allowed });
        Some(config)
    }

    /// Takes up what an earlier daemon left in the outbox.
    pub fn recover(&self, boot_id: String) {
        let mut table = self.edit();
        table.set_boot(boot_id);
        table.recover();
    }

    pub fn read(&self) -> Ref<'_, JobTable<Folder>> {
        self.table.borrow()
    }

    /// The table acts on the change once the caller yields.
    pub fn edit(&self) -> RefMut<'_, JobTable<Folder>> {
        self.changed.raise();
        self.table.borrow_mut()
    }

    /// For those who see to it themselves that the table acts.
    pub fn edit_quietly(&self) -> RefMut<'_, JobTable<Folder>> {
        self.table.borrow_mut()
    }

    pub fn attach(&self, ticket: Ticket, worker: Rc<Connection>) {
        self.workers.borrow_mut().push((ticket, worker));
    }

    pub fn detach(&self, worker: &Rc<Connection>) {
        self.workers.borrow_mut().retain(|(_, other)| !Rc::ptr_eq(other, worker));
    }

    pub fn tell(&self, ticket: Ticket, message: &ToWorker) {
        if let Some((_, worker)) = self.workers.borrow().iter().find(|it| it.0 == ticket) {
            worker.send(Lane::Ordered, Message::new(message));
        }
    }

    /// Stops every job, and says whether any job or worker has yet to end.
    #[cfg(feature = "states")]
    pub fn stop_all(&self) -> bool {
        let mut table = self.edit();
        let open = table.iter().filter(|job| !job.is_finished());
        let tickets: Vec<_> = open.map(|job| job.ticket).collect();
        tickets.iter().for_each(|ticket| table.stop(*ticket, now()));
        !tickets.is_empty() || !self.workers.borrow().is_empty()
    }
}
