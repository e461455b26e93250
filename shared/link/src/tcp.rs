//! The handshake over TCP. Callers put a deadline on it.

use std::io;
use std::net::TcpStream;

use pinch_proto::fleet::Hello;
use pinch_proto::handshake::{Dialler, Listener, PREAMBLE, message_length};
use pinch_proto::keys::{Fingerprint, PublicKey, SecretKey};
use pinch_proto::{Fault, Link};
use smol::Async;
use smol::io::{AsyncReadExt, AsyncWriteExt};

pub type Socket = Async<TcpStream>;

async fn read_message(mut socket: &Socket) -> io::Result<Vec<u8>> {
    let mut prefix = [0; 2];
    socket.read_exact(&mut prefix).await?;
    let mut message = vec![0; message_length(prefix)?];
    socket.read_exact(&mut message).await?;
    Ok(message)
}

/// The agent's side. Gives the link and the key that the master used.
pub async fn dial(
    mut socket: &Socket,
    key: &SecretKey,
    trusted: &[Fingerprint],
    hello: &Hello,
) -> io::Result<(Link, Fingerprint)> {
    socket.get_ref().set_nodelay(true)?;
    let mut wire = Vec::new();
    let dialler = Box::new(Dialler::new(key, trusted, &mut wire)?);
    socket.write_all(&std::mem::take(&mut wire)).await?;
    let linked = dialler.finish(&read_message(socket).await?, hello, &mut wire)?;
    socket.write_all(&wire).await?;
    Ok(linked)
}

/// The master's side. Gives the link, the key that the agent proved, and its hello.
pub async fn answer(
    mut socket: &Socket,
    keys: &[SecretKey],
) -> io::Result<(Link, PublicKey, Hello)> {
    socket.get_ref().set_nodelay(true)?;
    let mut preamble = [0; PREAMBLE.len()];
    socket.read_exact(&mut preamble).await?;
    if preamble != *PREAMBLE {
        return Err(Fault::NotPinch.into());
    }
    let mut wire = Vec::new();
    let listener = Box::new(Listener::new(keys, &read_message(socket).await?, &mut wire)?);
    socket.write_all(&wire).await?;
    Ok(listener.finish(&read_message(socket).await?)?)
}
