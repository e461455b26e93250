//! What one life of a master has around it: the store, the other masters, and its coordinators' threads.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use pinch_config::Config;
use pinch_master::cluster::{self, Bid, Card, Down, Line, Roll, Up};
use pinch_master::coordinator::{Coordinator, Surroundings};
use pinch_master::fleet::Pillars;
use pinch_master::fleet::keyring::Keyring;
use pinch_master::operations::Granted;
use pinch_master::runtime::{Runtime, Task};
use pinch_master::store::{self, Backend, Reader, Store, Write, Writer};
use smol::channel::{self, Sender};

use super::blobs::Files;
use super::disk::{Disk, Session};
use super::network::{Dial, Network};
use super::operator::Operator;
use super::{NAMES, rules};
use crate::Sabotage;
use crate::scene::{Scene, Verdict};
use crate::wire::KEYS;

/// What goes with one coordinator.
struct Office {
    term: u64,
    operator: Operator,
    writer: Writer,
    reader: Reader,
}

struct Call {
    bid: Bid,
    card: Card,
    answer: Sender<Result<Roll, String>>,
}

pub struct Host {
    pub at: usize,
    pub config: &'static Config,
    pub disk: Rc<Disk>,
    pub network: Rc<RefCell<Network>>,
    /// This master's way to the blobs.
    pub files: Files,
    pub pillars: Pillars,
    pub sabotage: Option<Sabotage>,
    pub work: Work,
}

#[derive(Default)]
pub struct Work {
    /// Whether the database is out of reach.
    is_cut: Cell<bool>,
    offices: RefCell<Vec<Office>>,
    calls: RefCell<VecDeque<Call>>,
    broken: RefCell<Option<String>>,
}

impl Host {
    pub fn set_cut(&self, is_cut: bool) {
        self.work.is_cut.set(is_cut);
        self.files.set_cut(is_cut);
    }

    fn session(&self, term: u64) -> Session<'_> {
        Session { disk: &self.disk, term, is_cut: self.work.is_cut.get() }
    }

    pub fn start_coordinator(&self, term: u64, runtime: &Runtime) -> store::Result<Coordinator> {
        if self.sabotage == Some(Sabotage::Cursor) {
            self.disk.apply(vec![Write::SetRules(Vec::new())])?;
        }
        let session = self.session(term);
        let (store, writer, reader) = Store::new(session.reads().newest_event()?);
        let surroundings = Surroundings {
            runtime: runtime.clone(),
            config: self.config.clone(),
            store,
            blobs: Arc::new(self.files.clone()),
            keyring: Keyring::of(KEYS[1].0.clone()),
            pillars: self.pillars.clone(),
            policy: Box::new(Granted),
            rules: rules::keys(),
            renderer: Box::new(rules::Templates(runtime.clone())),
            progress_folder: None,
        };
        let coordinator = Coordinator::start(surroundings, &session)?;
        let operator = Operator::new(runtime, &coordinator);
        self.work.offices.borrow_mut().push(Office { term, operator, writer, reader });
        Ok(coordinator)
    }

    pub fn operator(&self, term: u64) -> Option<Operator> {
        let offices = self.work.offices.borrow();
        offices.iter().find(|it| it.term == term).map(|it| it.operator.clone())
    }

    pub fn is_idle(&self) -> bool {
        self.work.offices.borrow().iter().all(|it| it.writer.is_idle())
    }

    pub fn report(&self, scene: &mut Scene) -> Verdict {
        self.work.offices.borrow().iter().try_for_each(|it| it.operator.report(scene))?;
        self.work.broken.take().map_or(Ok(()), Err)
    }

    /// A call to a database that is out of reach mostly hangs, and sometimes fails.
    fn gets_answer(&self, scene: &mut Scene) -> bool {
        !scene.lags() && (!self.work.is_cut.get() || scene.one_in(4))
    }

    /// Gives the store's threads a turn, and says whether they did anything. The writer of a term
    /// that has ended has one turn more: its last commit may have been under way.
    pub fn run_store(&self, scene: &mut Scene) -> bool {
        let mut any = false;
        self.work.offices.borrow_mut().retain_mut(|Office { term, writer, reader, .. }| {
            let (session, writes) = (self.session(*term), self.gets_answer(scene));
            any |= writes && writer.turn(&session, scene.now);
            any |= self.gets_answer(scene) && reader.turn(session.reads());
            !writes || !writer.is_closed()
        });
        any
    }

    /// Carries out the oldest call for the lease, if there is one and it gets through.
    pub fn run_lease(&self, scene: &mut Scene) -> bool {
        let mut calls = self.work.calls.borrow_mut();
        let Some(Call { bid, card, answer }) = calls.pop_front_if(|_| self.gets_answer(scene))
        else {
            return false;
        };
        let name = NAMES[self.at];
        let attend = || self.disk.lease.borrow_mut().attend(name, bid, card, scene.now);
        let mut roll = (!self.work.is_cut.get()).then(attend);
        if let Some(Roll { term, holder, .. }) = &roll
            && !matches!(bid, Bid::Watch | Bid::Renew(_))
        {
            scene.trace(format_args!("{name} bids {bid:?}: term {term} is with {holder:?}"));
        }
        if self.disk.lost_answers.get() > 0 && scene.rng.bool() && roll.take().is_some() {
            self.disk.lost_answers.update(|left| left - 1);
            scene.count("lost answers about the lease", &name);
        }
        let _ = answer.try_send(roll.ok_or_else(|| "the connection is lost".into()));
        true
    }
}

type Answer<T> = Result<T, String>;

fn answered<T: 'static>() -> (Sender<Answer<T>>, Task<Answer<T>>) {
    let (answer, answers) = channel::bounded(1);
    (answer, Box::pin(async move { answers.recv().await.map_err(|it| it.to_string())? }))
}

impl cluster::Host for Host {
    fn attend(&self, bid: Bid, card: Card) -> Task<Result<Roll, String>> {
        let (answer, task) = answered();
        self.work.calls.borrow_mut().push_back(Call { bid, card, answer });
        task
    }

    fn dial(&self, name: &str) -> Task<Result<Line<Up, Down>, String>> {
        let (answer, task) = answered();
        let to = NAMES.iter().position(|it| *it == name).expect("it is a master's name");
        self.network.borrow_mut().dials.push(Dial { from: self.at, to, answer });
        task
    }

    fn coordinate(&self, term: u64, runtime: &Runtime) -> Task<Result<Coordinator, String>> {
        if let Err(broken) = self.disk.lease.borrow_mut().begin(term, NAMES[self.at]) {
            self.work.broken.replace(Some(broken));
        }
        self.disk.events.borrow_mut().push("terms");
        Box::pin(std::future::ready(self.start_coordinator(term, runtime).map_err(String::from)))
    }
}
