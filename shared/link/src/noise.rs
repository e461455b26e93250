//! The handshake, over any transport. Callers put a deadline on it.

use std::io;

use pinch_proto::fleet::Hello;
use pinch_proto::handshake::{Dialler, Listener, PREAMBLE, message_length};
use pinch_proto::keys::{Fingerprint, PublicKey, SecretKey};
use pinch_proto::{Fault, Link};

use crate::transport::{Transport, read_exact, write_all};

async fn read_message(transport: &dyn Transport) -> io::Result<Vec<u8>> {
    let mut prefix = [0; 2];
    read_exact(transport, &mut prefix).await?;
    // Any text, such as a web server's or a login banner, begins with a length that is too large.
    let mut message = vec![0; message_length(prefix).map_err(|_| Fault::NotPinch)?];
    read_exact(transport, &mut message).await?;
    Ok(message)
}

/// The agent's side. Gives the link and the key that the master used.
pub async fn dial(
    transport: &dyn Transport,
    key: &SecretKey,
    trusted: &[Fingerprint],
    hello: &Hello,
) -> io::Result<(Link, Fingerprint)> {
    let mut wire = Vec::new();
    let dialler = Box::new(Dialler::new(key, trusted, &mut wire)?);
    write_all(transport, &std::mem::take(&mut wire)).await?;
    let linked = dialler.finish(&read_message(transport).await?, hello, &mut wire)?;
    write_all(transport, &wire).await?;
    Ok(linked)
}

/// The master's side. Gives the link, the key that the agent proved, and its hello.
pub async fn answer(
    transport: &dyn Transport,
    keys: &[SecretKey],
) -> io::Result<(Link, PublicKey, Hello)> {
    let mut preamble = [0; PREAMBLE.len()];
    read_exact(transport, &mut preamble).await?;
    if preamble != *PREAMBLE {
        return Err(Fault::NotPinch.into());
    }
    let mut wire = Vec::new();
    let listener = Box::new(Listener::new(keys, &read_message(transport).await?, &mut wire)?);
    write_all(transport, &wire).await?;
    Ok(listener.finish(&read_message(transport).await?)?)
}
