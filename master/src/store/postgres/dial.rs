//! Finds the one of the URL's hosts that can write, and logs in there.

use std::io;
use std::net::{TcpStream, ToSocketAddrs};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;

use futures_rustls::TlsConnector;
use futures_rustls::pki_types::ServerName;
use futures_rustls::rustls;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType, sockopt};
use smol::io::{AsyncReadExt, AsyncWriteExt};
use tokio_postgres::NoTls;
use tokio_postgres::config::SslMode;

use super::session::{Request, Session, Trouble};
use super::socket::{Socket, Stream};
use super::tls::{self, Mode};
use super::url::{Host, Url};
use crate::store::{Error, Result};

/// What the server shows as each session's application.
pub(super) const APPLICATION: &str = "pinch";

/// The protocol's SSLRequest.
const ASK_FOR_TLS: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];

/// So that a firewall between does not forget an idle connection.
const KEEP_ALIVE: Duration = Duration::from_secs(30);

/// Tries each host in turn from the one at `first`, each for `time`. Gives the session with its host's index.
pub(super) fn dial(url: &Url, first: usize, time: Duration) -> Result<(Session, usize)> {
    let tls = tls::connector(&url.tls).map_err(Error::Failed)?;
    let mut login = tokio_postgres::Config::new();
    login.user(&url.user).dbname(&url.database).application_name(APPLICATION);
    // Any TLS is beneath what the library sees.
    login.ssl_mode(SslMode::Disable);
    url.password().map_err(Error::Failed)?.map(|password| login.password(password));
    url.options.as_ref().map(|options| login.options(options));
    let dialer = Dialer { login, tls, needs_tls: url.tls.mode() >= Mode::Require, time };
    let (mut reasons, mut may_pass) = (Vec::new(), false);
    for index in (0..url.hosts.len()).map(|step| (first + step) % url.hosts.len()) {
        let host = &url.hosts[index];
        let reason = match dialer.host(host) {
            Ok(session) => return Ok((session, index)),
            Err(Error::Away(reason)) => {
                may_pass = true;
                reason
            }
            Err(Error::Failed(reason)) => reason,
            Err(other) => other.to_string(),
        };
        reasons.push(format!("{host}: {reason}"));
    }
    Err(if may_pass { Error::Away } else { Error::Failed }(reasons.join("; ")))
}

struct Dialer {
    login: tokio_postgres::Config,
    tls: Option<TlsConnector>,
    needs_tls: bool,
    time: Duration,
}

impl Dialer {
    fn away(&self, error: io::Error) -> Error {
        Trouble::of_socket(error, self.time).error
    }

    fn host(&self, host: &Host) -> Result<Session> {
        if host.is_local_socket() {
            let path = Path::new(&host.name).join(format!(".s.PGSQL.{}", host.port));
            return self.log_in(unix(&path).map_err(|it| self.away(it))?, None);
        }
        let mut failure = Error::Away("the name has no address".into());
        // One name may stand for the primary and its replicas.
        for address in (&*host.name, host.port).to_socket_addrs().map_err(|it| self.away(it))? {
            let attempt = |tls| {
                let socket = TcpStream::connect_timeout(&address, self.time).and_then(tuned);
                self.log_in(socket.map_err(|it| self.away(it))?, tls)
            };
            match attempt(self.tls.as_ref().map(|tls| (tls, &*host.name))) {
                Ok(session) => return Ok(session),
                Err(error @ Error::Away(_)) => failure = error,
                Err(error) => return Err(error),
            }
        }
        Err(failure)
    }

    fn log_in(&self, fd: OwnedFd, tls: Option<(&TlsConnector, &str)>) -> Result<Session> {
        let socket = Socket::new(fd);
        let connected = socket.run(self.time, async {
            let stream = match tls {
                Some((tls, name)) => self.encrypt(socket.clone(), tls, name).await?,
                None => Stream(Box::pin(socket.clone())),
            };
            self.login.connect_raw(stream, NoTls).await.map_err(|it| Trouble::from(it).error)
        });
        let mut session = Session::new(socket.clone(), connected.map_err(|it| self.away(it))??);
        let (ask, mut can_write) = (Request::new("SHOW transaction_read_only", Vec::new()), false);
        let asked = session.exchange(vec![ask], self.time, &mut |row| {
            can_write = row.bytes(0) == b"off";
            Ok(true)
        });
        asked.map_err(|trouble| trouble.error)?;
        let read_only = "the server is read-only, as a replica is; store must name the primary too";
        can_write.then_some(session).ok_or_else(|| Error::Away(read_only.into()))
    }

    async fn encrypt(&self, mut socket: Socket, tls: &TlsConnector, name: &str) -> Result<Stream> {
        let mut answer = [0];
        socket.write_all(&ASK_FOR_TLS).await.map_err(|it| self.away(it))?;
        socket.read_exact(&mut answer).await.map_err(|it| self.away(it))?;
        match &answer {
            b"S" => {}
            b"N" if !self.needs_tls => return Ok(Stream(Box::pin(socket))),
            b"N" => {
                return Err(Error::Failed("the server has no TLS, and sslmode asks for it".into()));
            }
            _ => return Err(Error::Away("what answers there is no working PostgreSQL".into())),
        }
        let name = ServerName::try_from(name.to_owned());
        let name = name.map_err(|_| Error::Failed("no certificate can have this name".into()))?;
        match tls.connect(name, socket).await {
            Ok(stream) => Ok(Stream(Box::pin(stream))),
            Err(error) => Err(match error.get_ref().and_then(|it| it.downcast_ref()) {
                Some(rustls::Error::InvalidCertificate(_)) => Error::Failed(format!(
                    "{error}. The server's certificate must be X.509 v3, come from an authority in \
                     sslrootcert and, for verify-full, have the host as a subjectAltName"
                )),
                Some(_) => Error::Failed(format!("no TLS handshake: {error}")),
                None => self.away(error),
            }),
        }
    }
}

fn tuned(socket: TcpStream) -> io::Result<OwnedFd> {
    socket.set_nodelay(true)?;
    sockopt::set_socket_keepalive(&socket, true)?;
    sockopt::set_tcp_keepidle(&socket, KEEP_ALIVE)?;
    Ok(socket.into())
}

/// Where std would wait for a server whose queue is full, this fails.
fn unix(path: &Path) -> io::Result<OwnedFd> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    rustix::net::connect(&socket, &SocketAddrUnix::new(path)?)?;
    Ok(socket)
}
