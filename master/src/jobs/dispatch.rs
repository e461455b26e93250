//! Joins the job machine to the store, the gateways and whoever watches.

use std::cell::{Ref, RefCell};
use std::rc::Rc;
use std::time::Duration;

use pinch_client::request::{JobRequest, Target};
use pinch_link::Signal;
use pinch_proto::fleet::ToAgent;
use pinch_proto::{AgentId, Capabilities, InstanceId, Jid, Lane, Payload};
use pinch_roots::Digest;
use pinch_value::pack::pack;
use smol::future;

use super::fan_out::FanOut;
use super::machine::{Batch, Effect, Jobs, Spec};
use super::pins::Followed;
use super::recording::Unrecorded;
use super::{Tally, Trees, Watch, Watchers, pins};
use crate::fleet::Fleet;
use crate::limits::FAN_OUT;
use crate::messages::{Asker, Gateways, ToGateway};
use crate::runtime::Runtime;
use crate::store::{Receipt, ReleaseChange, Store, Write};

/// Between looks at the agents that owe an answer, and what each of those adds to that, since a
/// look goes over them all.
const EXPECT_INTERVAL: Duration = Duration::from_millis(500);
const EXPECT_INTERVAL_EACH: Duration = Duration::from_micros(25);

pub struct Dispatch {
    runtime: Runtime,
    store: Store,
    fleet: Rc<Fleet>,
    gateways: Rc<Gateways>,
    machine: RefCell<Jobs>,
    changed: Signal,
    unrecorded: RefCell<Unrecorded>,
    tally: RefCell<Tally>,
    /// Writes that go in the transaction of the machine's next changes, ahead of those.
    riders: RefCell<Vec<Write>>,
    pub watchers: Rc<Watchers>,
}

impl Dispatch {
    pub fn start(
        runtime: &Runtime,
        store: &Store,
        fleet: &Rc<Fleet>,
        gateways: &Rc<Gateways>,
        machine: Jobs,
    ) -> Rc<Self> {
        let dispatch = Rc::new(Self {
            runtime: runtime.clone(),
            store: store.clone(),
            fleet: fleet.clone(),
            gateways: gateways.clone(),
            machine: machine.into(),
            changed: Signal::default(),
            unrecorded: RefCell::default(),
            tally: RefCell::default(),
            riders: RefCell::default(),
            watchers: Rc::default(),
        });
        // What recovery has decided is stored before anything that could ask for it.
        dispatch.store_changes(None);
        runtime.spawn(dispatch.clone().pump());
        runtime.spawn(dispatch.clone().expect_answers());
        dispatch
    }

    /// It must not be held across an `await`.
    pub fn machine(&self) -> Ref<'_, Jobs> {
        self.machine.borrow()
    }

    /// Gives the job machine an input. What follows from it is carried out when this task yields.
    pub fn change<T>(&self, input: impl FnOnce(&mut Jobs, Duration) -> T) -> T {
        self.changed.raise();
        let mut machine = self.machine.borrow_mut();
        machine.set_wall_clock(self.runtime.unix_time());
        input(&mut machine, self.runtime.now())
    }

    pub fn tally(&self) -> Ref<'_, Tally> {
        self.tally.borrow()
    }

    pub fn next_jid(&self) -> Jid {
        self.change(|machine, _| machine.next_jid())
    }

    /// With `follows`, the watcher also hears of returns while they arrive.
    pub fn watch(&self, jid: Jid, follows: bool) -> Watch {
        Watch::new(&self.watchers, jid, follows)
    }

    /// Has a write stored with the job that has just been submitted. It is dropped with a job that
    /// is left out of the store.
    pub fn store_with_job(&self, write: Write) {
        self.riders.borrow_mut().push(write);
    }

    /// Hands the store the job machine's changes so far, and `also` in the same transaction.
    pub fn store_changes(self: &Rc<Self>, also: Option<Write>) {
        let batch = self.machine.borrow_mut().take_batch();
        let Batch { mut changes, mark } =
            batch.unwrap_or(Batch { changes: Vec::new(), mark: None });
        changes.iter().for_each(|change| self.tally.borrow_mut().count(change));
        let Followed { changes: pins, strayed } =
            pins::follow(&changes, &self.machine(), &self.fleet, self.runtime.unix_seconds());
        let pins = (!pins.is_empty()).then_some(Write::Releases(pins));
        let must_last = mark.is_some() || also.is_some() || pins.is_some();
        self.unrecorded.borrow_mut().sift(&mut changes, must_last, &self.store);
        let stamp = self.runtime.unix_micros();
        let jobs = (!changes.is_empty()).then_some(Write::Jobs { changes, stamp });
        let mut writes = self.riders.take();
        writes.retain(|_| must_last || self.store.check().is_ok());
        writes.extend(jobs.into_iter().chain(pins).chain(also));
        if must_last {
            let receipt = self.store.write(writes);
            self.runtime.spawn(self.clone().await_commit(receipt, mark));
        } else if !writes.is_empty() {
            self.store.write_all_later(writes);
        }
        for function in ["saltutil.sync_all", "saltutil.refresh_pillar"] {
            if !strayed.is_empty()
                && let Err(why) = self.submit_own(function, &strayed)
            {
                log::warn!(
                    "{function} is not sent to {} agents after a release's job: {why}",
                    strayed.len()
                );
            }
        }
    }

    /// Starts a job that nobody has asked for, as part of one that has passed the gate.
    fn submit_own(&self, function: &str, agents: &[AgentId]) -> Result<Jid, String> {
        let request =
            JobRequest::new(Target::list(agents.iter().map(AgentId::as_str)), function, Vec::new());
        let spec = super::spec(
            &request,
            agents.len(),
            &self.fleet.pillars().sources().settings().config(),
        )?;
        let mut request = request.into_map();
        request.insert("user", "master");
        let request = pack(&request.into()).map_err(|error| error.to_string())?;
        self.change(|machine, now| machine.submit(spec, request.into(), agents.into(), now))
    }

    /// Makes an operator's changes to releases, after those that follow from jobs so far. They count
    /// before this first yields, and are stored when it ends well.
    pub async fn change_releases(
        self: &Rc<Self>,
        changes: Vec<ReleaseChange>,
    ) -> Result<(), String> {
        self.store.check().map_err(|trouble| format!("nothing is changed: {trouble}"))?;
        self.store_changes(None);
        changes.iter().for_each(|change| self.fleet.change_release(change));
        let stored = self.store.write([Write::Releases(changes)]).next().await;
        stored.map_err(|trouble| format!("the change holds until the master restarts: {trouble}"))
    }

    /// The tree for one of an agent's requests, after all that the job machine has decided.
    pub fn tree_for(
        self: &Rc<Self>,
        agent: &AgentId,
        asker: Asker,
    ) -> Result<Option<Digest>, String> {
        self.store_changes(None);
        self.fleet.tree_for(agent, asker)
    }

    /// Removes the frozen trees that no release or job has any more.
    pub async fn sweep_trees(self: &Rc<Self>) {
        let of_jobs = || {
            self.store_changes(None);
            pins::forget_old(&self.fleet, &self.store, self.runtime.unix_seconds());
            let machine = self.machine();
            machine.open_jobs().flat_map(|(_, job)| &job.spec.trees).flat_map(Trees::all).collect()
        };
        if let Err(why) = self.fleet.sweep_trees(of_jobs).await {
            log::warn!("frozen trees that are not needed are kept for now: {why}");
        }
    }

    async fn await_commit(self: Rc<Self>, receipt: Receipt, mark: Option<u64>) {
        let outcome = match receipt.next().await {
            Err(trouble) if !trouble.is_final() => {
                self.watchers.trouble(&trouble.to_string());
                receipt.durable().await
            }
            outcome => outcome,
        };
        match (outcome, mark) {
            // The machine is ahead of the store for good, and only a start from the store mends that.
            // Nothing of the batch has been sent or acknowledged, so nothing is lost.
            (Err(error), _) => self.runtime.abort(&format!("{error}; start the master again")),
            (Ok(()), Some(mark)) => self.change(|machine, now| machine.committed(mark, now)),
            (Ok(()), None) => {}
        }
    }

    /// Lets the job machine act whenever it has had an input or a time has come.
    async fn pump(self: Rc<Self>) {
        loop {
            let next = self.machine.borrow_mut().tick(self.runtime.now());
            self.store_changes(None);
            while self.carry_out_effects() {
                future::yield_now().await;
            }
            match next.map(|next| next.saturating_sub(self.runtime.now())) {
                Some(wait) => drop(self.runtime.within(wait, self.changed.wait()).await),
                None => self.changed.wait().await,
            }
        }
    }

    /// Says whether there may be more than it has had time for.
    fn carry_out_effects(&self) -> bool {
        let mut fan_out = FanOut::new(&self.gateways);
        for _ in 0..FAN_OUT {
            let Some(effect) = self.machine.borrow_mut().next_effect() else { return false };
            match effect {
                Effect::Tell(jid, update) => self.watchers.tell(jid, &update),
                Effect::Send { agent, instance, message, payload } => {
                    self.send(&mut fan_out, &agent, instance, message, payload);
                }
            }
        }
        true
    }

    fn send(
        &self,
        fan_out: &mut FanOut<'_>,
        agent: &AgentId,
        instance: InstanceId,
        message: ToAgent,
        mut payload: Option<Payload>,
    ) {
        let directory = self.fleet.directory();
        let connection = directory.agents.get(agent).and_then(|agent| agent.connection.as_ref());
        let Some(connection) =
            connection.filter(|it| it.is_welcomed() && it.caller.instance == Some(instance))
        else {
            return;
        };
        let machine = self.machine();
        let spec = |jid| machine.job(jid).map(|job| &job.spec);
        let knows_queues = connection.caller.capabilities.has(Capabilities::QUEUED_START);
        let knows_rollouts = connection.caller.capabilities.has(Capabilities::ROLLOUTS);
        if let (ToAgent::Start(start), true) = (&message, knows_rollouts) {
            payload = spec(start.jid).and_then(|spec| spec.newer_payload.clone()).or(payload);
        }
        // A job's messages keep their order. Only a volatile job may overtake another.
        let (lane, message) = match message {
            ToAgent::Stored { .. } => (Lane::Urgent, message),
            ToAgent::Start(start) => match spec(start.jid) {
                Some(spec) if !spec.is_durable() => (Lane::Urgent, ToAgent::Start(start)),
                Some(&Spec { hours: Some(window), queue, .. }) if knows_rollouts => (
                    Lane::Ordered,
                    ToAgent::StartInWindow { start, queued: queue.is_some(), window },
                ),
                Some(spec) if spec.queue.is_some() && knows_queues => {
                    (Lane::Ordered, ToAgent::StartQueued(start))
                }
                _ => (Lane::Ordered, ToAgent::Start(start)),
            },
            _ => (Lane::Ordered, message),
        };
        fan_out.send(connection.id, lane, message, payload);
    }

    /// Has the gateways probe the agents that have owed an answer for longer than a job's timeout.
    async fn expect_answers(self: Rc<Self>) {
        loop {
            let busy = self.machine().busy_count() as u32;
            self.runtime.sleep(EXPECT_INTERVAL + EXPECT_INTERVAL_EACH * busy).await;
            let (directory, machine, now) =
                (self.fleet.directory(), self.machine(), self.runtime.now());
            let overdue =
                machine.busy_agents().filter(|(_, since, timeout)| now >= *since + *timeout);
            let mut owing: Vec<_> = overdue
                .filter_map(|(id, _, timeout)| {
                    Some((directory.agents.get(id)?.present()?.id, timeout))
                })
                .collect();
            owing.sort_unstable();
            let groups = owing.chunk_by(|one, next| one.0.gateway == next.0.gateway);
            for group in groups.flat_map(|group| group.chunks(FAN_OUT)) {
                self.gateways.post(group[0].0.gateway, ToGateway::Expect(group.into()));
            }
        }
    }
}
