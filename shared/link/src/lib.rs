//! Drives the protocol over sockets.
//!
//! The daemons give each connection a task that runs [`Connection::drive`]. Commands and workers,
//! which do one thing at a time, use the blocking [`local::Client`].

mod connection;
pub mod key_file;
pub mod local;
pub mod noise;
mod signal;
pub mod tcp;
mod transport;

use std::time::Duration;

pub use connection::{Connection, Peer};
pub use signal::Signal;
pub use transport::Transport;

/// Time since boot, suspension included. No step of the wall clock moves it.
pub fn now() -> Duration {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Boottime);
    Duration::try_from(time).unwrap_or_default()
}

/// The wall clock, which may be anything.
pub fn unix_time() -> Duration {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// Catches SIGTERM and SIGINT from now on, and gives a future that ends at the first.
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use async_signal::{Signal, Signals};
    let mut signals = Signals::new([Signal::Term, Signal::Int])?;
    Ok(async move { drop(smol::stream::StreamExt::next(&mut signals).await) })
}

/// Runs `work` for at most `limit`.
pub async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    smol::future::or(async { Some(work.await) }, async {
        smol::Timer::after(limit).await;
        None
    })
    .await
}

/// Bytes from the kernel's generator.
pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("Linux has a random number generator");
    bytes
}
