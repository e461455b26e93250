//! The agent's daemon: one thread that holds the link, starts workers and carries their returns.
//!
//! It runs no job's code but instant functions, and waits for nothing but its sockets. Each part
//! owns its state, and is given the parts that it uses when [`device`] puts them together. Imports
//! run one way, in the order that the test in `layers.rs` lists.

#[cfg_attr(not(feature = "states"), path = "automation/absent.rs")]
mod automation;
mod connector;
mod device;
mod diagnosis;
mod dial;
mod environment;
mod events;
#[cfg(feature = "states")]
mod fronted;
mod grains;
mod handover;
mod identity;
mod intake;
mod jobs;
mod kept;
mod launcher;
#[cfg(test)]
mod layers;
mod local;
mod probe;
mod program;
#[cfg(feature = "states")]
mod proof;
mod pump;
mod relay;
mod route;
mod services;
mod session;
#[cfg_attr(not(feature = "shell"), path = "shells/absent.rs")]
mod shells;
mod tasks;
mod traffic;
mod trust;
mod uplink;

use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::ExitCode;

use pinch_config::{Config, Role};
use pinch_proto::limits::{ANSWER_BYTES, UNPACKED_ARGUMENT_BYTES};
use pinch_value::pack::{pack, unpack};

pub use self::connector::Visit;
use self::device::Device;
pub use self::diagnosis::{Finding, Obstacle};
pub use self::jobs::outbox_folder;
use self::tasks::Tasks;
pub use self::uplink::LINK_STATE;

fn check(config: &Config) -> Result<(), String> {
    let lacks_proxies = config.is_proxied() && !cfg!(feature = "states");
    let problems = [
        identity::id(config).err(),
        trust::configured(config).err(),
        shells::check(config).err(),
        lacks_proxies
            .then(|| "--proxyid needs an agent that is built with the states feature".into()),
        route::check(config, trust::may_know_master(config)).err(),
        (!reaches_workers(config))
            .then(|| "the settings are too large, or nested too deep, to be given to a job".into()),
    ];
    let lines: String = problems.into_iter().flatten().map(|problem| problem + "\n").collect();
    if lines.is_empty() { Ok(()) } else { Err(lines.trim_end().into()) }
}

fn reaches_workers(config: &Config) -> bool {
    pack(&config.map().clone().into()).is_ok_and(|packed| {
        packed.len() <= ANSWER_BYTES && unpack(&packed, UNPACKED_ARGUMENT_BYTES).is_ok()
    })
}

pub fn main() -> ExitCode {
    pinch_daemon::main(program::NAME, Role::Agent, check, run)
}

fn run(config: Config) -> Result<(), String> {
    let stop =
        pinch_link::stop_signal().map_err(|error| format!("cannot catch signals: {error}"))?;
    let tasks = Tasks::new();
    let device = Device::new(config.clone(), tasks.clone())?;
    handover::adopt_children(&tasks);
    device.open();
    tasks.spawn(device.shed_when_idle());
    #[cfg(feature = "states")]
    tasks.spawn(fronted::keep(device, config, tasks.clone()));
    tasks.run_until(stop);
    log::info!("stopping; jobs that are running go on, and report at the next start");
    Ok(())
}

/// For `pinch-call --diagnose`. It fails for what would keep the daemon from starting.
pub fn diagnose(config: &Config, folder: Option<&Path>) -> Result<Vec<Finding>, String> {
    let config = pinch_daemon::with_boot_file(config.clone(), folder, check)?;
    check(&config).and_then(|()| diagnosis::examine(&config))
}

/// For `pinch-call` on a device whose daemon is not running: connects to the master on a thread of
/// its own, as a visitor, and gives a socket that takes requests as the daemon's does, with how
/// the first try went.
pub fn visit(config: &Config) -> Result<(UnixStream, Visit), String> {
    let (ours, theirs) = UnixStream::pair().map_err(|error| error.to_string())?;
    let (config, (report, connected)) = (config.clone(), async_channel::bounded(1));
    std::thread::spawn(move || {
        let tasks = Tasks::new();
        tasks.run_until(async {
            let visit = async {
                let device = Device::new(config.clone(), tasks.clone())?;
                device.visit(theirs, &|visit| drop(report.try_send(Ok(visit)))).await
            };
            if let Err(reason) = visit.await {
                let _ = report.try_send(Err(reason));
            }
        });
    });
    connected.recv_blocking().map_err(|error| error.to_string())?.map(|visit| (ours, visit))
}
