//! Spreads a master's connections over its processors, with a gateway on each.
//!
//! To the coordinator they are one gateway. The first is on the master's own thread, and the others
//! are started as connections grow, so a small fleet pays for none of this.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use pinch_config::Config;
use pinch_tunnel::TrustedProxies;
use smol::LocalExecutor;

use super::greeter::{Arrival, Greeter, Progress, Sorting};
use super::mail::{Mailbox, Sender};
use super::{Common, Gateway, SERIAL_STEP};
use crate::fleet::Pillars;
use crate::limits::{
    CONNECTIONS_FOR_A_THREAD, GATEWAY_NEWS, GATEWAY_ORDERS, GATEWAY_THREADS, HANDSHAKE_GRACE,
    HANDSHAKES,
};
use crate::messages::{Post, ToCoordinator, ToGateway};
use crate::runtime::{Machine, Runtime};
use crate::store::Blobs;

const _: () = assert!(GATEWAY_THREADS < SERIAL_STEP as usize);

enum Order {
    Start(u16),
    Message(ToGateway),
    Greet(u64, SocketAddr, Arrival),
    Evict(u64),
}

enum News {
    Message(ToCoordinator),
    Progress(Progress),
}

/// Who is connected to the master, on whichever core.
#[derive(Default)]
struct Census {
    /// By core. The master's own thread is the first.
    connections: Vec<usize>,
    /// Those that have not been answered by the coordinator, oldest first, each with when it came
    /// and its core.
    newcomers: BTreeMap<u64, (Duration, usize)>,
    arrivals: u64,
}

impl Census {
    fn note(&mut self, core: usize, progress: Progress) {
        match progress {
            Progress::Settled(number) => drop(self.newcomers.remove(&number)),
            Progress::Closed => self.connections[core] -= 1,
        }
    }
}

/// How many threads there may be, and how many connections each core has before another is wanted.
#[derive(Clone, Copy)]
struct Spread {
    threads: usize,
    share: usize,
}

impl Spread {
    fn of(config: &Config) -> Self {
        match config.gateway_threads() {
            Some(threads) => Self { threads: (threads as usize).min(GATEWAY_THREADS), share: 0 },
            None => Self { threads: GATEWAY_THREADS, share: CONNECTIONS_FOR_A_THREAD },
        }
    }

    /// The core for one more connection. One past the last is a thread that is to be started.
    fn choose(&mut self, connections: &[usize], processors: impl Fn() -> usize) -> usize {
        if connections[0] < self.share {
            return 0;
        } else if self.share > 0 && connections.len() == 1 && self.threads > 0 {
            // On one processor a second thread could only take turns with the first.
            self.threads = Some(processors()).filter(|it| *it > 1).unwrap_or(0).min(self.threads);
        }
        let least_busy = (1..connections.len()).min_by_key(|core| connections[*core]);
        let has_room = least_busy.is_some_and(|core| connections[core] < self.share.max(1));
        if has_room || connections.len() > self.threads {
            least_busy.unwrap_or(0)
        } else {
            connections.len()
        }
    }
}

fn processors() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

pub struct Cores {
    pub(super) runtime: Runtime,
    common: Common,
    pub(super) sorting: Arc<Sorting>,
    coordinator: Post<ToCoordinator>,
    own: Rc<Greeter>,
    threads: RefCell<Vec<Sender<Order>>>,
    spread: Cell<Spread>,
    census: Rc<RefCell<Census>>,
}

impl Cores {
    pub fn new(
        runtime: &Runtime,
        config: &Config,
        blobs: Arc<dyn Blobs>,
        pillars: Pillars,
        coordinator: Post<ToCoordinator>,
    ) -> Result<Rc<Self>, String> {
        let proxies = TrustedProxies::new(config.trusted_proxies())?;
        let sorting = Arc::new(Sorting { proxies, masters: Default::default() });
        let common = Common::new(config, blobs, pillars);
        let census = Rc::new(RefCell::new(Census { connections: vec![0], ..Census::default() }));
        let (gateway, noted) =
            (Gateway::on_core(0, runtime, common.clone(), coordinator.clone()), census.clone());
        let report = Rc::new(move |progress| noted.borrow_mut().note(0, progress));
        Ok(Rc::new(Self {
            runtime: runtime.clone(),
            own: Greeter::start(gateway, sorting.clone(), report),
            common,
            sorting,
            coordinator,
            threads: RefCell::default(),
            spread: Spread::of(config).into(),
            census,
        }))
    }

    /// As [`Gateway::start`]. It comes before any connection.
    pub fn start(&self, number: u16) {
        self.order(0, Order::Start(number));
    }

    /// As [`Gateway::receive`].
    pub fn receive(&self, message: ToGateway) {
        let core_of = |serial: u64| (serial % SERIAL_STEP) as usize;
        let cores = 0..=self.threads.borrow().len();
        let pass = |core, message| self.order(core, Order::Message(message));
        match message {
            _ if *cores.end() == 0 => pass(0, message),
            ToGateway::To(id, _) => pass(core_of(id.serial), message),
            ToGateway::Answer(number, _) => pass(core_of(number), message),
            ToGateway::ToMany(mut ids, order) => {
                ids.sort_by_key(|id| core_of(id.serial));
                for ids in ids.chunk_by(|one, next| core_of(one.serial) == core_of(next.serial)) {
                    pass(core_of(ids[0].serial), ToGateway::ToMany(ids.into(), order.clone()));
                }
            }
            // A gateway passes over the connections that are not its own.
            _ => cores.for_each(|core| pass(core, message.clone())),
        }
    }

    fn order(&self, core: usize, order: Order) {
        let Some(thread) = core.checked_sub(1) else { return obey(&self.own, order) };
        if self.threads.borrow().get(thread).is_some_and(|it| it.post(order) > GATEWAY_ORDERS) {
            self.runtime.abort("a thread that serves agents is stuck; start the master again");
        }
    }

    pub(super) fn connections(&self) -> usize {
        self.census.borrow().connections.iter().sum()
    }

    /// Whether there may be one more newcomer. The oldest makes way, once it has had its time.
    pub(super) fn make_room_for_newcomer(&self) -> bool {
        let mut census = self.census.borrow_mut();
        if census.newcomers.len() < HANDSHAKES {
            return true;
        }
        let oldest = census.newcomers.first_entry();
        let is_late = |since| self.runtime.now() >= since + HANDSHAKE_GRACE;
        let Some(oldest) = oldest.filter(|it| is_late(it.get().0)) else { return false };
        let (number, (_, core)) = oldest.remove_entry();
        drop(census);
        self.order(core, Order::Evict(number));
        true
    }

    /// Hands a connection to the gateway that is to serve it.
    pub(super) fn admit(&self, peer: SocketAddr, arrival: Arrival) {
        let core = self.choose_core();
        let mut census = self.census.borrow_mut();
        census.arrivals += 1;
        census.connections[core] += 1;
        let number = census.arrivals;
        census.newcomers.insert(number, (self.runtime.now(), core));
        drop(census);
        self.order(core, Order::Greet(number, peer, arrival));
    }

    fn choose_core(&self) -> usize {
        let (mut spread, started) = (self.spread.get(), self.threads.borrow().len());
        let mut core = spread.choose(&self.census.borrow().connections, processors);
        if core > started
            && let Err(error) = self.start_thread(core)
        {
            log::warn!("cannot start another thread for agents: {error}");
            (spread.threads, core) = (started, started);
        }
        self.spread.set(spread);
        core
    }

    fn start_thread(&self, core: usize) -> std::io::Result<()> {
        let (orders, news) = (Mailbox::new(), Mailbox::new());
        let (common, sorting) = (self.common.clone(), self.sorting.clone());
        let ends = (orders.clone(), news.clone());
        std::thread::Builder::new()
            .name(format!("pinch-gate-{core}"))
            .spawn(move || serve(core, common, sorting, &ends.0, &ends.1))?;
        self.threads.borrow_mut().push(Sender::new(&orders, &self.runtime));
        self.census.borrow_mut().connections.push(0);
        let (coordinator, census) = (self.coordinator.clone(), self.census.clone());
        self.runtime.spawn(async move {
            let take = |news| match news {
                News::Message(message) => coordinator(message),
                News::Progress(progress) => census.borrow_mut().note(core, progress),
            };
            news.deliver(take).await;
        });
        let first = &self.own.gateway;
        self.order(core, Order::Start(first.number.get()));
        self.order(core, Order::Message(ToGateway::Keys(first.keys.borrow().clone())));
        Ok(())
    }
}

fn obey(greeter: &Rc<Greeter>, order: Order) {
    match order {
        Order::Start(number) => greeter.gateway.start(number),
        Order::Message(message) => greeter.gateway.receive(message),
        Order::Greet(number, peer, arrival) => greeter.greet(number, peer, arrival),
        Order::Evict(number) => greeter.evict(number),
    }
}

/// A gateway's thread. It lasts as long as the process.
fn serve(
    core: usize,
    common: Common,
    sorting: Arc<Sorting>,
    orders: &Mailbox<Order>,
    news: &Arc<Mailbox<News>>,
) {
    let executor = Rc::new(LocalExecutor::new());
    let runtime = Runtime::new(Rc::new(Machine), &executor);
    let news = Rc::new(Sender::new(news, &runtime));
    let tell = move |it| news.post_within(GATEWAY_NEWS, it);
    let report = tell.clone();
    let gateway =
        Gateway::on_core(core, &runtime, common, Rc::new(move |it| tell(News::Message(it))));
    let greeter = Greeter::start(gateway, sorting, Rc::new(move |it| report(News::Progress(it))));
    smol::block_on(executor.run(orders.deliver(|order| obey(&greeter, order))));
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The connections of each core after so many have come.
    fn spread(threads: Option<usize>, processors: usize, count: usize) -> Vec<usize> {
        let mut spread = match threads {
            Some(threads) => Spread { threads, share: 0 },
            None => Spread { threads: GATEWAY_THREADS, share: 10 },
        };
        let mut connections = vec![0];
        for _ in 0..count {
            let core = spread.choose(&connections, || processors);
            connections.resize(connections.len().max(core + 1), 0);
            connections[core] += 1;
        }
        connections
    }

    #[test]
    fn threads_start_as_connections_grow_up_to_one_for_each_processor() {
        assert_eq!(spread(None, 4, 10), [10]);
        assert_eq!(spread(None, 4, 25), [10, 10, 5]);
        assert_eq!(spread(None, 4, 410), [10, 100, 100, 100, 100]);
        assert_eq!(spread(None, 1, 410), [410]);
        assert_eq!(spread(None, 1000, 10_000).len(), 1 + GATEWAY_THREADS);
    }

    #[test]
    fn a_number_that_is_given_holds_from_the_first_connection() {
        assert_eq!(spread(Some(0), 4, 50), [50]);
        assert_eq!(spread(Some(3), 1, 2), [0, 1, 1]);
        assert_eq!(spread(Some(3), 1, 9), [0, 3, 3, 3]);
    }
}
