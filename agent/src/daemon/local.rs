//! The daemon's end of its connections to workers and to `pinch-call`.

use std::cell::RefCell;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::rc::Rc;

use async_io::Async;
use async_lock::Semaphore;
use pinch_link::{Connection, Peer, now};
use pinch_proto::limits::{ARGUMENT_BYTES, UNPACKED_ARGUMENT_BYTES};
use pinch_proto::{Bulk, Fault, Incoming, Lane, Link, Message, StreamId, Ticket, decode};
use pinch_value::pack::{pack, unpack};

use super::jobs::Jobs;
use super::kept::Kept;
use super::relay::Relay;
use super::services::Services;
use super::tasks::Tasks;
use crate::limits::{LOCAL_CONNECTIONS, ORPHAN_POLL};
use crate::worker::protocol::{SOCKET_NAME, ToDaemon, ToWorker};

pub struct Local {
    tasks: Tasks,
    jobs: Rc<Jobs>,
    relay: Rc<RefCell<Relay>>,
    services: Services,
    kept: Kept,
}

impl Local {
    pub fn new(
        tasks: &Tasks,
        jobs: Rc<Jobs>,
        relay: Rc<RefCell<Relay>>,
        services: Services,
    ) -> Self {
        Self { tasks: tasks.clone(), jobs, relay, services, kept: Kept::default() }
    }

    pub async fn listen(self: Rc<Self>, folder: PathBuf) {
        let listener = match pinch_link::local::listen(&folder, SOCKET_NAME).and_then(Async::new) {
            Ok(listener) => listener,
            Err(error) => {
                return log::warn!(
                    "degraded: cannot make a socket in {}: {error}",
                    folder.display()
                );
            }
        };
        let places = std::sync::Arc::new(Semaphore::new(LOCAL_CONNECTIONS));
        loop {
            let place = places.acquire_arc().await;
            match listener.read_with(|listener| listener.accept()).await {
                Ok((socket, _)) if pinch_link::local::is_owner(&socket) => {
                    let served = self.clone().serve(socket, None);
                    self.tasks.spawn(async move {
                        served.await;
                        drop(place);
                    });
                }
                Ok(_) => log::warn!("refused a local connection from another user"),
                Err(error) => {
                    log::warn!("cannot accept a local connection: {error}");
                    async_io::Timer::after(ORPHAN_POLL).await;
                }
            }
        }
    }

    /// Serves one connection until it ends. `worker` is given for one that this daemon has started.
    pub async fn serve(
        self: Rc<Self>,
        socket: UnixStream,
        worker: Option<(Ticket, Rc<Connection>)>,
    ) {
        let (ticket, connection) = worker.unzip();
        let connection = connection.unwrap_or_default();
        let mut caller = Caller { local: &self, connection: &connection, ticket };
        if let Ok(socket) = Async::new(socket) {
            let reason =
                connection.drive(&socket, &mut Link::local(ARGUMENT_BYTES), &mut caller).await;
            log::trace!("a local connection has ended: {reason}");
        }
        self.jobs.detach(&connection);
        self.relay.borrow_mut().abandon(&connection);
        // This wakes the pump in any case: another request may now have its turn.
        let mut jobs = self.jobs.edit();
        if let (None, Some(attached)) = (ticket, caller.ticket) {
            jobs.worker_detached(attached);
        }
    }
}

struct Caller<'a> {
    local: &'a Rc<Local>,
    connection: &'a Rc<Connection>,
    ticket: Option<Ticket>,
}

impl Caller<'_> {
    fn ask(&self, name: String, payload: &[u8]) -> Result<(), Fault> {
        if let Some(packed) = self.local.kept.answer(&name, payload) {
            let reply = Message::new(&ToWorker::Reply { error: None }).with(packed);
            self.connection.send(Lane::Ordered, reply);
            return Ok(());
        }
        let args = unpack(payload, UNPACKED_ARGUMENT_BYTES).map_err(|_| Fault::Malformed)?;
        let args = args.into_map().ok_or(Fault::Malformed)?;
        let (local, connection, caller) =
            (self.local.clone(), self.connection.clone(), self.ticket);
        self.local.tasks.spawn(async move {
            let answer = local.services.answer(caller, &name, args).await;
            let reply = match answer.and_then(|value| pack(&value).map_err(|it| it.to_string())) {
                Ok(packed) => Message::new(&ToWorker::Reply { error: None }).with(packed),
                Err(error) => Message::new(&ToWorker::Reply { error: Some(error) }),
            };
            connection.send(Lane::Ordered, reply);
        });
        Ok(())
    }
}

impl Bulk for Caller<'_> {
    fn fill(&mut self, _: &mut [u8]) -> Option<(StreamId, usize)> {
        None
    }
}

impl Peer for Caller<'_> {
    fn receive(&mut self, incoming: Incoming<'_>) -> Result<(), Fault> {
        let Incoming::Message(bytes) = incoming else { return Err(Fault::Unexpected("data")) };
        let (message, payload) = decode(bytes)?;
        let (local, connection) = (self.local, self.connection);
        let (mut jobs, mut relay) = (local.jobs.edit(), local.relay.borrow_mut());
        match (message, self.ticket) {
            (ToDaemon::Attach { ticket, pid }, None) => {
                // A worker that the table does not take had its spool in the memory of an earlier
                // daemon. Its return is lost, but it may still make the requests that its job needs
                // to finish.
                if jobs.worker_attached(ticket, pid) {
                    self.ticket = Some(ticket);
                    local.jobs.attach(ticket, connection.clone());
                }
            }
            (ToDaemon::Started { journalled }, Some(ticket)) => {
                jobs.worker_started(ticket, journalled)
            }
            (ToDaemon::Wrote(progress), Some(ticket)) => jobs.worker_wrote(ticket, progress),
            (ToDaemon::Outgrowing, Some(ticket)) => jobs.worker_outgrows(ticket),
            (ToDaemon::Waiting { acked }, Some(ticket)) => jobs.worker_waits(ticket, acked),
            (ToDaemon::Finished(progress, status), Some(ticket)) => {
                jobs.worker_finished(ticket, progress, status);
            }
            (ToDaemon::WantsBase { command }, Some(ticket)) => {
                jobs.worker_wants_base(ticket, command)
            }
            (ToDaemon::Brief(brief), Some(ticket)) => jobs.worker_told(ticket, brief, payload),
            (ToDaemon::Ask { name }, _) => self.ask(name, payload)?,
            (ToDaemon::Request { name, offset }, _) => match jobs.away_for(now()) {
                Some(since) => {
                    connection.send(Lane::Ordered, Message::new(&ToWorker::Away { since }))
                }
                None => relay.begin(connection, name, offset, payload)?,
            },
            (ToDaemon::Credit { offset }, _) => relay.grant(connection, offset),
            (ToDaemon::Bytes, _) => relay.upload(connection, Some(payload)),
            (ToDaemon::End, _) => relay.upload(connection, None),
            (ToDaemon::Abandon, _) => relay.abandon(connection),
            _ => return Err(Fault::Unexpected("a message that is not its to send")),
        }
        Ok(())
    }

    fn has_room(&self) -> bool {
        self.local.relay.borrow().has_room(self.connection)
    }
}
