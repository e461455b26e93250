//! How `pinch-call` reaches the master and the daemon.

use std::fs::File;
use std::io::Write;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use pinch_config::Config;
use pinch_link::local::Client;
use pinch_runtime::{Detached, Error, ErrorKind, Host, Result};
use pinch_value::{Map, Value};

use crate::daemon::{self, Visit};
use crate::worker::channel::{Channel, DaemonHost};
use crate::worker::protocol::SOCKET_NAME;

pub(crate) fn host(config: &Config) -> Result<Arc<dyn Host>> {
    Ok(Arc::new(CallHost {
        config: config.clone(),
        daemon: OnceLock::new(),
        visit: OnceLock::new(),
        outage_wait: OnceLock::new(),
    }))
}

/// `None` if no daemon runs.
pub(super) fn ask_daemon(config: &Config, name: &str) -> Option<Result<Value>> {
    let client = Client::connect(&config.sock_dir(), SOCKET_NAME).ok()?;
    Some(DaemonHost::new(Channel::new(client, config, None), config).daemon(name, Map::new()))
}

/// Connects when it is first needed: through the daemon if one runs, else straight to the master.
struct CallHost {
    config: Config,
    daemon: OnceLock<Option<DaemonHost>>,
    visit: OnceLock<Result<(DaemonHost, Visit), String>>,
    outage_wait: OnceLock<Duration>,
}

impl CallHost {
    fn over(&self, client: Client) -> DaemonHost {
        DaemonHost::new(Channel::new(client, &self.config, None), &self.config)
    }

    fn running_daemon(&self) -> Option<&DaemonHost> {
        let connect = || Client::connect(&self.config.sock_dir(), SOCKET_NAME).ok();
        self.daemon.get_or_init(|| connect().map(|client| self.over(client))).as_ref()
    }

    /// A visit that began with the master away is used only by a job that waits out outages.
    /// Any other hears the reason at once.
    fn master(&self) -> Result<&dyn Host> {
        if self.config.is_masterless() {
            return Ok(&Detached);
        }
        let visit = || {
            let (socket, visit) = daemon::visit(&self.config)?;
            if let (Visit::Away(reason), Some(_)) = (&visit, self.outage_wait.get()) {
                log::warn!("{reason}");
            }
            Ok((self.over(Client::new(socket)), visit))
        };
        let waits = self.outage_wait.get().is_some();
        let host = match self.running_daemon().ok_or_else(|| self.visit.get_or_init(visit)) {
            Ok(host) | Err(Ok((host, Visit::Linked))) => host,
            Err(Ok((host, Visit::Away(_)))) if waits => host,
            Err(Ok((_, Visit::Away(reason))) | Err(reason)) => {
                return Err(Error::new(ErrorKind::Offline, reason));
            }
        };
        self.outage_wait.get().inspect(|limit| host.wait_out_outages(**limit));
        Ok(host)
    }
}

impl Host for CallHost {
    fn request(&self, name: &str, args: Map) -> Result<Value> {
        self.master()?.request(name, args)
    }

    fn request_if_linked(&self, name: &str, args: Map) -> Result<Value> {
        self.master()?.request_if_linked(name, args)
    }

    fn wait_out_outages(&self, limit: Duration) {
        self.outage_wait.get_or_init(|| limit);
    }

    fn limit_waits(&self, limit: Duration) {
        self.running_daemon().inspect(|daemon| daemon.limit_waits(limit));
    }

    fn download(&self, name: &str, args: Map, offset: u64, into: &mut dyn Write) -> Result<Value> {
        self.master()?.download(name, args, offset, into)
    }

    fn upload(&self, name: &str, args: Map, file: &File) -> Result<Value> {
        self.master()?.upload(name, args, file)
    }

    fn daemon(&self, name: &str, args: Map) -> Result<Value> {
        match self.running_daemon() {
            Some(daemon) => daemon.daemon(name, args),
            None => Detached.daemon(name, args),
        }
    }
}
