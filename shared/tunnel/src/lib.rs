//! Carries a link where a plain connection cannot go: through a web proxy, a WebSocket, TLS or a
//! program.
//!
//! Each layer is a [`Transport`](pinch_link::Transport) over another. Noise runs above them all,
//! so none of them is trusted. Callers put a deadline on whatever waits here.

mod address;
pub mod command;
mod forwarded;
mod http;
pub mod limits;
#[cfg(test)]
mod mock;
mod proxy;
mod stream;
#[cfg(feature = "tls")]
pub mod tls;
mod unsent;
pub mod websocket;

pub use address::{Address, Host, Scheme};
pub use forwarded::TrustedProxies;
pub use proxy::Proxy;
pub use stream::Stream;

use std::io;

fn invalid(what: &'static str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what)
}

/// Moves what fits from the start of `held`, and lets its memory go when nothing is left.
fn take(held: &mut Vec<u8>, into: &mut [u8]) -> usize {
    let length = held.len().min(into.len());
    into[..length].copy_from_slice(&held[..length]);
    discard(held, length);
    length
}

fn discard(held: &mut Vec<u8>, length: usize) {
    if length == held.len() {
        *held = Vec::new();
    } else {
        held.drain(..length);
    }
}
