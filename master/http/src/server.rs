//! Accepts connections, and serves each with hyper.

use std::cell::Cell;
use std::convert::Infallible;
use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use pinch_link::within;
use rustix::net::sockopt;
use rustix::process::{Resource, getrlimit};
use smol::io::{AsyncRead, AsyncWrite};
use smol::{Async, Timer, future};
use smol_hyper::rt::{FuturesIo, SmolTimer};

use crate::limits::{CONNECTIONS, HEAD_BYTES, HEAD_TIME, HEADERS, PIECE_BYTES, STALL_TIME};
use crate::places::{Place, Places};
use crate::request::Sequel;
use crate::{Arrival, Body, Certificates, Request, Response, Upgraded};

/// The kernel caps this at `net.core.somaxconn`.
const BACKLOG: i32 = 4096;
/// After a connection could not be taken, as when there are no more file descriptors.
const PAUSE: Duration = Duration::from_millis(50);

pub type Task<T = ()> = Pin<Box<dyn Future<Output = T>>>;

/// A connection, with or without TLS.
pub trait Io: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

pub trait Handler: 'static {
    /// The future is dropped if the client goes away.
    fn handle(self: &Rc<Self>, request: &mut Request) -> impl Future<Output = Response>;

    fn spawn(&self, task: Task);

    /// Has each connection first, after TLS, and gives it back if it is to be served here.
    fn divert(
        &self,
        arrival: Arrival<'_>,
    ) -> impl Future<Output = io::Result<Option<Box<dyn Io>>>> {
        std::future::ready(Ok(Some(arrival.io)))
    }
}

pub struct Server {
    listener: Option<Async<TcpListener>>,
    certificates: Option<Certificates>,
    places: Rc<Places>,
}

/// What a connection's requests share.
pub(crate) struct Client {
    pub address: SocketAddr,
    pub place: Place,
    pub sequel: Cell<Option<Sequel>>,
}

/// The daemon raises its limit on open files to the hard one, and most of that is for agents.
fn most_connections() -> usize {
    let files = getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX);
    (files / 4).min(CONNECTIONS as u64) as usize
}

impl Server {
    pub fn bind(address: (&str, u16), certificates: Option<Certificates>) -> io::Result<Self> {
        let listener = TcpListener::bind(address)?;
        rustix::net::listen(&listener, BACKLOG)?;
        let places = Places::new(most_connections());
        Ok(Self { listener: Some(Async::new(listener)?), certificates, places })
    }

    /// One with no port, for connections that other servers [divert](Handler::divert) to it. It has
    /// fewer places than they have, so that it is the one which makes strangers give way.
    pub fn behind_others() -> Self {
        Self { listener: None, certificates: None, places: Places::new(most_connections() * 3 / 4) }
    }

    /// Serves a connection that another server has accepted from `address`.
    pub fn take(&self, io: Box<dyn Io>, address: SocketAddr, handler: &Rc<impl Handler>) {
        self.admit(std::future::ready(Ok(io)), address, handler);
    }

    /// The system's choice, if it was bound to port 0.
    pub fn port(&self) -> u16 {
        let address = self.listener.as_ref().and_then(|it| it.get_ref().local_addr().ok());
        address.map_or(0, |address| address.port())
    }

    pub fn connections(&self) -> usize {
        self.places.open.get()
    }

    pub async fn serve(self: Rc<Self>, handler: Rc<impl Handler>) {
        while let Some(listener) = &self.listener {
            let (socket, address) = match listener.accept().await {
                Ok(accepted) => accepted,
                Err(error) => {
                    log::debug!("cannot accept an HTTP connection: {error}");
                    Timer::after(PAUSE).await;
                    continue;
                }
            };
            let server = self.clone();
            self.admit(async move { server.open(socket).await }, address, &handler);
            future::yield_now().await;
        }
    }

    fn admit(
        &self,
        opening: impl Future<Output = io::Result<Box<dyn Io>>> + 'static,
        address: SocketAddr,
        handler: &Rc<impl Handler>,
    ) {
        let Some(place) = self.places.take() else { return };
        let evicted = place.evicted.clone();
        let address = SocketAddr::new(address.ip().to_canonical(), address.port());
        let client = Rc::new(Client { address, place, sequel: None.into() });
        let served = Self::connection(Box::pin(opening), client, handler.clone());
        handler.spawn(Box::pin(future::or(async move { evicted.wait().await }, async move {
            if let Err(error) = served.await {
                log::debug!("the HTTP connection of {address} has ended: {error}");
            }
        })));
    }

    async fn open(&self, socket: Async<TcpStream>) -> io::Result<Box<dyn Io>> {
        sockopt::set_tcp_nodelay(&socket, true)?;
        // The kernel then ends a connection whose client has vanished, or has stopped reading.
        sockopt::set_tcp_user_timeout(&socket, STALL_TIME.as_millis() as u32)?;
        let Some(certificates) = &self.certificates else { return Ok(Box::new(socket)) };
        let handshake = certificates.acceptor().await.accept(socket);
        Ok(Box::new(within(HEAD_TIME, handshake).await.ok_or(io::ErrorKind::TimedOut)??))
    }

    async fn connection(
        opening: Task<io::Result<Box<dyn Io>>>,
        client: Rc<Client>,
        handler: Rc<impl Handler>,
    ) -> io::Result<()> {
        // Each stage is boxed, so that a long connection does not keep the room of the others.
        let arrival = Arrival { io: opening.await?, client: &client };
        let Some(io) = Box::pin(handler.divert(arrival)).await? else { return Ok(()) };
        let service = service_fn(|request| -> Task<Result<http::Response<Body>, Infallible>> {
            let (handler, mut request) = (handler.clone(), Request::new(request, client.clone()));
            Box::pin(async move {
                let response = handler.handle(&mut request).await;
                request.finish().await;
                Ok(response.into())
            })
        });
        let mut builder = http1::Builder::new();
        builder.timer(SmolTimer::new()).header_read_timeout(HEAD_TIME).title_case_headers(true);
        builder.max_headers(HEADERS).max_header_size(HEAD_BYTES).max_buf_size(PIECE_BYTES);
        let connection = builder.serve_connection(FuturesIo::new(io), service).with_upgrades();
        Box::pin(connection).await.map_err(io::Error::other)?;
        if let Some((upgrade, sequel)) = client.sequel.take()
            && let Ok(parts) =
                upgrade.await.map_err(io::Error::other)?.downcast::<FuturesIo<Box<dyn Io>>>()
        {
            let early = Vec::from(&*{ parts.read_buf });
            sequel(Upgraded { io: parts.io.into_inner(), early }).await;
        }
        Ok(())
    }
}
