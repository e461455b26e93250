//! Carries a member's link through a tunnel.

use std::cell::{Cell, RefCell};
use std::io;

use pinch_link::Signal;
use serde::Serialize;
use serde::de::DeserializeOwned;
use smol::future;

use super::tunnel::{Tunnel, add_record};
use crate::cluster::Line;
use crate::limits::{UNREAD_MASTER_MESSAGES, UNSENT_MASTER_BYTES};
use crate::runtime::Runtime;

/// Gives the member's end.
pub fn over<Out: Serialize + 'static, In: DeserializeOwned + 'static>(
    runtime: &Runtime,
    tunnel: Tunnel,
) -> Line<Out, In> {
    let ((out, taken), (given, incoming)) =
        (async_channel::unbounded(), async_channel::bounded(UNREAD_MASTER_MESSAGES));
    let (carried, clock) = (Line { out: given, incoming: taken }, runtime.clone());
    runtime.spawn(async move {
        match carry(&clock, &tunnel, &carried).await {
            Err(error) if error.kind() == io::ErrorKind::InvalidData => log::error!(
                "a link to another master is closed: {error}; are both of versions that can work \
                 together?"
            ),
            Err(error) if error.kind() == io::ErrorKind::Other => {
                log::error!("a link to another master is closed: {error}");
            }
            _ => {}
        }
    });
    Line { out, incoming }
}

async fn carry<In: DeserializeOwned, Out: Serialize>(
    runtime: &Runtime,
    tunnel: &Tunnel,
    line: &Line<In, Out>,
) -> io::Result<()> {
    let (unsent, added, is_closed) =
        (RefCell::new(Vec::new()), Signal::default(), Cell::new(false));
    // It never waits for the socket, so the line stays empty and `unsent` is all that piles up.
    let gathering = async {
        while let Ok(message) = line.incoming.recv().await {
            add_record(&mut unsent.borrow_mut(), &message)?;
            if unsent.borrow().len() > UNSENT_MASTER_BYTES {
                return Err(io::Error::other("it takes messages too slowly"));
            }
            added.raise();
        }
        is_closed.set(true);
        added.raise();
        // A master that reads nothing is not waited for.
        runtime.sleep(std::time::Duration::from_secs(1)).await;
        Ok(())
    };
    let sending = async {
        while !(is_closed.get() && unsent.borrow().is_empty()) {
            added.wait().await;
            tunnel.send(&unsent.take()).await?;
        }
        Ok(())
    };
    let receiving = async {
        loop {
            // If the member has closed its end, `gathering` ends the link once all is sent.
            let _ = line.out.send(tunnel.record().await?).await;
        }
    };
    future::or(gathering, future::or(receiving, sending)).await
}
