//! A TLS 1.3 client that checks no certificate. It is there to pass networks that allow nothing
//! else, and protects nothing: Noise does that inside it.
//!
//! embedded-tls is async and borrows its buffers, so it lives in a future of its own, the *engine*.
//! The engine is never woken. Each read and write polls it, and it goes as far as it can.

mod suite;

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};

use embedded_io_async::{ErrorType, Read, Write};
use embedded_tls::alert::AlertDescription::{HandshakeFailure, ProtocolVersion};
use embedded_tls::{TlsConfig, TlsConnection, TlsContext, TlsError};
use pinch_link::Transport;
use pinch_link::transport::{closed, unless_blocked};

use self::suite::{APPLICATION_DATA, IS_OPEN, Suite};
use crate::limits::{READS_IN_A_ROW, TLS_READ_BYTES, TLS_WRITE_BYTES};
use crate::unsent::Unsent;
use crate::{Host, invalid};

type Engine = Pin<Box<dyn Future<Output = Result<(), TlsError>>>>;

pub struct Tls {
    /// `None` once it has failed.
    engine: RefCell<Option<Engine>>,
    shared: Rc<Shared>,
}

/// What the engine and its owner both use.
struct Shared {
    lower: Box<dyn Transport>,
    is_open: Cell<bool>,
    /// Decrypted, and not yet read. The engine reads no further until this is empty.
    input: RefCell<Vec<u8>>,
    /// For the engine to encrypt.
    output: RefCell<Vec<u8>>,
    unsent: Unsent,
    /// Reads that the engine may still make in this turn.
    reads_left: Cell<usize>,
    place: Cell<Place>,
    /// Why the engine stopped, until that has been reported.
    failure: Cell<Option<io::Error>>,
}

/// Opens a connection to `host`, which is at the other end of `lower`.
pub async fn connect(lower: Box<dyn Transport>, host: &Host) -> io::Result<Tls> {
    let shared = Rc::new(Shared {
        lower,
        is_open: Cell::new(false),
        input: RefCell::default(),
        output: RefCell::default(),
        unsent: Unsent::default(),
        reads_left: Cell::new(0),
        place: Cell::default(),
        failure: Cell::new(None),
    });
    let name = Some(host.name()).filter(|name| name.parse::<IpAddr>().is_err());
    let engine = run(shared.clone(), name.map(|name| name.trim_end_matches('.').into()));
    let tls = Tls { engine: RefCell::new(Some(Box::pin(engine))), shared };
    poll_fn(|context| {
        loop {
            tls.shared.reads_left.set(READS_IN_A_ROW);
            if !tls.turn() {
                return Poll::Ready(Err(tls.failure()));
            }
            ready!(tls.poll_flush(context))?;
            if tls.shared.is_open.get() {
                return Poll::Ready(Ok(()));
            }
            ready!(tls.poll_readable(context))?;
        }
    })
    .await?;
    Ok(tls)
}

async fn run(shared: Rc<Shared>, name: Option<String>) -> Result<(), TlsError> {
    let (mut incoming, mut outgoing) = (vec![0; TLS_READ_BYTES], vec![0; TLS_WRITE_BYTES]);
    let mut connection = TlsConnection::new(Wire(&shared), &mut incoming, &mut outgoing);
    let mut config = TlsConfig::new().enable_rsa_signatures();
    if let Some(name) = &name {
        config = config.with_server_name(name);
    }
    Box::pin(connection.open(TlsContext::new(&config, Suite))).await?;
    shared.is_open.set(true);
    let (mut reader, mut writer) = connection.split();
    let decrypt = async {
        loop {
            let mut record = reader.read_buffered().await?;
            shared.input.borrow_mut().extend_from_slice(record.pop_all());
        }
    };
    let encrypt = async {
        loop {
            let taken = || Some(shared.output.take()).filter(|bytes| !bytes.is_empty());
            let bytes = poll_fn(|_| taken().map_or(Poll::Pending, Poll::Ready)).await;
            writer.write_all(&bytes).await?;
            writer.flush().await?;
        }
    };
    futures_lite::future::or(decrypt, encrypt).await
}

fn explain(error: TlsError, is_open: bool) -> io::Error {
    match error {
        TlsError::ConnectionClosed => closed(),
        TlsError::HandshakeAborted(_, ProtocolVersion) => invalid("the server has no TLS 1.3"),
        TlsError::HandshakeAborted(_, HandshakeFailure) => {
            invalid("the server has no TLS 1.3 with TLS_AES_128_GCM_SHA256 and P-256")
        }
        TlsError::InvalidRecord if !is_open => invalid("what answers there does not speak TLS 1.3"),
        error => io::Error::other(format!("TLS failed: {error}")),
    }
}

impl Tls {
    /// Returns whether the engine still runs.
    fn turn(&self) -> bool {
        let mut engine = self.engine.borrow_mut();
        if let Some(running) = &mut *engine
            && let Poll::Ready(end) = running.as_mut().poll(&mut Context::from_waker(Waker::noop()))
        {
            let explained = || end.err().map(|error| explain(error, self.shared.is_open.get()));
            self.shared.failure.set(self.shared.failure.take().or_else(explained));
            *engine = None;
        }
        engine.is_some()
    }

    fn failure(&self) -> io::Error {
        self.shared.failure.take().unwrap_or_else(closed)
    }
}

impl Transport for Tls {
    fn read(&self, into: &mut [u8]) -> io::Result<usize> {
        self.shared.reads_left.set(READS_IN_A_ROW);
        let mut filled = 0;
        loop {
            let runs = self.turn();
            let length = crate::take(&mut self.shared.input.borrow_mut(), &mut into[filled..]);
            filled += length;
            match (filled, runs) {
                (0, true) => return Err(ErrorKind::WouldBlock.into()),
                (0, false) => return Err(self.failure()),
                _ if length == 0 || filled == into.len() => return Ok(filled),
                _ => {}
            }
        }
    }

    fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        let Shared { lower, unsent, output, reads_left, .. } = &*self.shared;
        if !unsent.send(&**lower)? {
            return Err(ErrorKind::WouldBlock.into());
        }
        reads_left.set(0);
        output.replace(bytes.to_vec());
        if !self.turn() {
            return Err(self.failure());
        }
        unsent.send(&**lower)?;
        Ok(bytes.len())
    }

    fn poll_readable(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.engine.borrow().is_none() || !self.shared.input.borrow().is_empty() {
            return Poll::Ready(Ok(()));
        }
        self.shared.lower.poll_readable(context)
    }

    fn poll_writable(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.shared.unsent.poll_empty(&*self.shared.lower, context)
    }

    fn poll_flush(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_writable(context))?;
        self.shared.lower.poll_flush(context)
    }
}

/// Where the next byte that arrives falls in its record, which begins with a kind, two bytes of
/// version and two of length.
#[derive(Clone, Copy, Default)]
struct Place {
    at: usize,
    length: usize,
}

impl Place {
    /// Moves past `bytes`. Returns false if a record that is not encrypted begins among them.
    fn pass(&mut self, mut bytes: &[u8]) -> bool {
        let mut is_encrypted = true;
        while let Some(&byte) = bytes.first() {
            let mut step = 1;
            match self.at {
                0 => is_encrypted &= byte == APPLICATION_DATA,
                1 | 2 => {}
                3 | 4 => self.length = self.length << 8 | usize::from(byte),
                at => step = bytes.len().min(5 + self.length - at),
            }
            (self.at, bytes) = (self.at + step, &bytes[step..]);
            if self.at == 5 + self.length {
                *self = Self::default();
            }
        }
        is_encrypted
    }
}

/// The engine's socket.
#[derive(Clone)]
struct Wire<'a>(&'a Shared);

impl Wire<'_> {
    fn try_read(&self, into: &mut [u8]) -> io::Result<Option<usize>> {
        let Shared { lower, is_open, input, reads_left, place, .. } = self.0;
        if reads_left.get() == 0 || !input.borrow().is_empty() {
            return Ok(None);
        }
        let read = unless_blocked(lower.read(into))?;
        reads_left.update(|left| if read.is_some() { left - 1 } else { 0 });
        let mut moved = place.get();
        let is_encrypted = moved.pass(&into[..read.unwrap_or(0)]);
        place.set(moved);
        IS_OPEN.set(is_open.get());
        match read {
            Some(0) => Err(closed()),
            // embedded-tls would panic on a handshake message.
            _ if is_open.get() && !is_encrypted => Err(invalid("a TLS record is not encrypted")),
            read => Ok(read),
        }
    }
}

impl ErrorType for Wire<'_> {
    type Error = TlsError;
}

impl Read for Wire<'_> {
    async fn read(&mut self, into: &mut [u8]) -> Result<usize, TlsError> {
        let read = poll_fn(|_| self.try_read(into).transpose().map_or(Poll::Pending, Poll::Ready));
        read.await.map_err(|error| {
            self.0.failure.set(Some(error));
            TlsError::IoError
        })
    }
}

impl Write for Wire<'_> {
    async fn write(&mut self, bytes: &[u8]) -> Result<usize, TlsError> {
        self.0.unsent.0.borrow_mut().extend_from_slice(bytes);
        Ok(bytes.len())
    }

    async fn flush(&mut self) -> Result<(), TlsError> {
        Ok(())
    }
}

#[cfg(test)]
mod tests;
