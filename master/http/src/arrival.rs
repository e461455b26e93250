//! A connection of which no request has been read, for a handler that may pass it elsewhere.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll};

use pinch_link::within;
use smol::io::{AsyncRead, AsyncReadExt, AsyncWrite};

use crate::Io;
use crate::limits::{HEAD_BYTES, HEAD_TIME};
use crate::server::Client;

pub struct Arrival<'a> {
    pub(crate) io: Box<dyn Io>,
    pub(crate) client: &'a Client,
}

impl Arrival<'_> {
    pub fn address(&self) -> SocketAddr {
        self.client.address
    }

    /// Gives the head of the first request, and the connection with that still to be read. From
    /// here on it does not make way for others: whoever serves it decides that.
    pub async fn peek(mut self) -> io::Result<(String, Box<dyn Io>)> {
        let mut early = Vec::new();
        let reading = async {
            let mut piece = [0; 2048];
            loop {
                let (length, looked_at) = (self.io.read(&mut piece).await?, early.len());
                early.extend_from_slice(&piece[..length]);
                let from = looked_at.saturating_sub(2);
                let is_blank = |at: &usize| {
                    matches!(early[*at..], [b'\n', b'\n', ..] | [b'\n', b'\r', b'\n', ..])
                };
                match (from..early.len()).find(is_blank) {
                    Some(end) => return Ok(end),
                    None if length == 0 => return Err(io::Error::from(ErrorKind::UnexpectedEof)),
                    None if early.len() > HEAD_BYTES => return Ok(early.len()),
                    None => {}
                }
            }
        };
        let end = within(HEAD_TIME, reading).await.ok_or(ErrorKind::TimedOut)??;
        self.client.place.keep();
        let head = String::from_utf8_lossy(&early[..end]).into_owned();
        Ok((head, Box::new(Rewound { early, io: self.io })))
    }
}

struct Rewound {
    early: Vec<u8>,
    io: Box<dyn Io>,
}

impl AsyncRead for Rewound {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        into: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        if self.early.is_empty() {
            return Pin::new(&mut self.io).poll_read(context, into);
        }
        let length = self.early.len().min(into.len());
        into[..length].copy_from_slice(&self.early[..length]);
        self.early = self.early.split_off(length);
        Poll::Ready(Ok(length))
    }
}

impl AsyncWrite for Rewound {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(context)
    }

    fn poll_close(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_close(context)
    }
}
