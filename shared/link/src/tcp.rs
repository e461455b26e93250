//! The [handshake](crate::noise) straight over TCP, with short frames sent at once.

use std::io;
use std::net::TcpStream;

use async_io::Async;
use pinch_proto::Link;
use pinch_proto::fleet::Hello;
use pinch_proto::keys::{Fingerprint, SecretKey};

use crate::noise;

pub type Socket = Async<TcpStream>;

pub async fn dial(
    socket: &Socket,
    key: &SecretKey,
    trusted: &[Fingerprint],
    hello: &Hello,
) -> io::Result<(Link, Fingerprint)> {
    socket.get_ref().set_nodelay(true)?;
    noise::dial(socket, key, trusted, hello).await
}
