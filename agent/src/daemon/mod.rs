//! The agent's daemon: one thread that holds the link, starts workers and carries their returns.
//!
//! It runs no job's code but instant functions, and waits for nothing but its sockets.

#[cfg_attr(not(feature = "states"), path = "automation/absent.rs")]
mod automation;
mod device;
mod environment;
mod events;
mod handover;
mod identity;
mod local;
mod relay;
mod services;
mod spawn;
mod trust;
mod uplink;

use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::rc::Rc;

use pinch_config::{Config, Role};
use smol::LocalExecutor;

use self::device::Device;
use crate::limits::SETTLING;
use crate::outbox::Folder;

const PROGRAM: &str = "pinch-agent";

pub fn outbox_folder(config: &Config) -> Folder {
    Folder(config.state_dir().join("outbox"))
}

fn check(config: &Config) -> Result<(), String> {
    identity::id(config)?;
    trust::configured(config)?;
    if config.is_proxied() && !cfg!(feature = "states") {
        return Err("--proxyid needs an agent that is built with the states feature".into());
    }
    if config.master().next().is_none() {
        return Err("master is empty: name the master to connect to".into());
    }
    Ok(())
}

pub fn main() -> ExitCode {
    pinch_daemon::main(PROGRAM, Role::Agent, check, run)
}

fn run(config: Config) -> Result<(), String> {
    let stop =
        pinch_link::stop_signal().map_err(|error| format!("cannot catch signals: {error}"))?;
    let executor = Rc::new(LocalExecutor::new());
    let device = Device::new(config, executor.clone())?;
    handover::adopt_children(&device);
    device.open();
    device.spawn(shed_when_idle(device.clone()));
    smol::block_on(executor.run(stop));
    log::info!("stopping; jobs that are running go on, and report at the next start");
    Ok(())
}

/// Lets go of what starting up, connecting or a run of jobs has left in memory.
async fn shed_when_idle(device: Rc<Device>) {
    loop {
        while pinch_link::within(SETTLING, device.has_worked.wait()).await.is_some() {}
        pinch_os::memory::shed();
        device.has_worked.wait().await;
    }
}

/// For `pinch-call` on a device whose daemon is not running: connects to the master on a thread of
/// its own, as a visitor, and gives a socket that takes requests as the daemon's does.
pub fn visit(config: &Config) -> Result<UnixStream, String> {
    let (ours, theirs) = UnixStream::pair().map_err(|error| error.to_string())?;
    let (config, (report, connected)) = (config.clone(), async_channel::bounded(1));
    std::thread::spawn(move || {
        let executor = Rc::new(LocalExecutor::new());
        smol::block_on(executor.run(async {
            let visit = async {
                let device = Device::new(config, executor.clone())?;
                device.spawn(local::serve(device.clone(), theirs, None));
                uplink::visit(&device, &|| drop(report.try_send(Ok(())))).await
            };
            let _ = report.try_send(visit.await);
            std::future::pending::<()>().await;
        }));
    });
    connected.recv_blocking().map_err(|error| error.to_string())?.map(|()| ours)
}
