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
pub mod transport;

use std::time::Duration;

pub use connection::{Connection, Peer};
pub use pinch_os::clock::{since_boot as now, unix_time};
pub use signal::Signal;
pub use transport::Transport;

/// Catches SIGTERM and SIGINT from now on, and gives a future that ends at the first.
///
/// SIGHUP is caught too, and does nothing: logrotate and service managers send it to ask for a
/// reload, and a closed terminal by accident. To ignore it instead would pass that on to children.
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use async_signal::{Signal, Signals};
    let mut signals = Signals::new([Signal::Term, Signal::Int, Signal::Hup])?;
    Ok(async move {
        while let Some(Ok(Signal::Hup)) = futures_lite::stream::StreamExt::next(&mut signals).await
        {
            log::warn!(
                "SIGHUP changes nothing: the config is read only at the start, though a master reloads its grants, nodegroups and roots by itself"
            );
        }
    })
}

/// Runs `work` for at most `limit`.
pub async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    futures_lite::future::or(async { Some(work.await) }, async {
        async_io::Timer::after(limit).await;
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
