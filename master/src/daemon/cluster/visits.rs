//! The coordinator's side of commands and HTTP connections, whichever master they have come to.

use std::cell::{OnceCell, RefCell};
use std::os::unix::net::UnixStream;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use pinch_config::Config;
use smol::Async;
use smol::lock::Semaphore;

use super::tunnel::{Tunnel, Visitor};
use crate::cluster::Member;
use crate::control::{Control, LocalUser, Server};
use crate::coordinator::Coordinator;
use crate::gateway::Entrance;
use crate::limits::COMMANDS;
use crate::runtime::Runtime;
use crate::store::Blobs;

/// What serves visitors in one term.
pub struct Serving {
    term: u64,
    control: Rc<Control>,
    commands: Arc<Semaphore>,
    #[cfg(feature = "http")]
    api: Option<crate::api::Visits>,
}

#[derive(Default)]
pub struct Door {
    /// A task of the term holds it.
    serving: RefCell<Weak<Serving>>,
    /// For an agent that asks for a WebSocket on a connection which has been passed on.
    pub entrance: OnceCell<Rc<Entrance>>,
}

impl Door {
    pub fn open(
        &self,
        term: u64,
        runtime: &Runtime,
        config: &Config,
        blobs: &Arc<dyn Blobs>,
        coordinator: &Coordinator,
    ) -> Result<(), String> {
        let control = crate::daemon::control(runtime, blobs, coordinator);
        #[cfg(feature = "http")]
        let api = {
            let entrance = self.entrance.get().ok_or("the master is starting")?;
            crate::api::for_visits(crate::daemon::api_parts(
                config,
                &control,
                coordinator,
                entrance,
            ))?
        };
        #[cfg(not(feature = "http"))]
        let _ = config;
        let serving = Rc::new(Serving {
            term,
            control,
            commands: Semaphore::new(COMMANDS).into(),
            #[cfg(feature = "http")]
            api,
        });
        self.serving.replace(Rc::downgrade(&serving));
        runtime.spawn(async move {
            let _held = serving;
            std::future::pending().await
        });
        Ok(())
    }

    /// Waits until the members have announced their agents, and the database answers. So a request
    /// is not begun that would be cut short, and leave its caller in doubt.
    pub async fn enter(&self, member: &Member, term: u64) -> Result<Rc<Serving>, String> {
        let over = || format!("it is not coordinating term {term}");
        let own = member
            .coordinating()
            .filter(|own| own.number == term && !own.is_ending.get())
            .ok_or_else(over)?;
        let (settled, store) = (own.settled(), own.coordinator.store.clone());
        drop(own);
        settled.await;
        store.epoch().await?;
        self.serving.borrow().upgrade().filter(|it| it.term == term).ok_or_else(over)
    }

    /// Serves a connection that another master passes on.
    pub async fn take(&self, member: &Member, tunnel: Tunnel, term: u64, visitor: Visitor) {
        let entered = self.enter(member, term).await.and_then(|serving| {
            Ok((serving, Async::<UnixStream>::pair().map_err(|error| error.to_string())?))
        });
        let answer = entered.as_ref().map(drop).map_err(String::clone);
        let (Ok(()), Ok((serving, (near, far)))) = (tunnel.send_record(&answer).await, entered)
        else {
            return;
        };
        match visitor {
            Visitor::Command(user) => drop(serving.clone().command(far, user)),
            #[cfg(feature = "http")]
            Visitor::Web(address) => serving.web(Box::new(far), address),
            #[cfg(not(feature = "http"))]
            Visitor::Web(_) => return,
        }
        drop(serving);
        tunnel.carry(near).await;
    }
}

impl Serving {
    /// The connection is closed when the term ends. The returned future ends when serving does.
    pub fn command(
        self: Rc<Self>,
        socket: Async<UnixStream>,
        user: Option<LocalUser>,
    ) -> impl Future<Output = ()> + use<> {
        let (control, place) = (self.control.clone(), self.commands.acquire_arc());
        let (is_served, ended) = async_channel::bounded::<()>(1);
        self.control.runtime.spawn(async move {
            let _held = (place.await, is_served);
            control.serve(socket, user).await;
        });
        async move { _ = ended.recv().await }
    }

    #[cfg(feature = "http")]
    pub fn web(&self, io: Box<dyn pinch_http::Io>, address: std::net::SocketAddr) {
        match &self.api {
            Some(api) => api(io, address),
            None => log::error!(
                "another master has passed on an HTTP connection, and this one has no rest_cherrypy"
            ),
        }
    }
}
