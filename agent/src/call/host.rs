//! How `pinch-call` reaches the master and the daemon.

use std::fs::File;
use std::io::Write;
use std::sync::{Arc, OnceLock};

use pinch_config::Config;
use pinch_link::local::Client;
use pinch_runtime::{Detached, Error, ErrorKind, Host, Result};
use pinch_value::{Map, Value};

use crate::daemon;
use crate::worker::channel::{Channel, DaemonHost};
use crate::worker::protocol::SOCKET_NAME;

pub(crate) fn host(config: &Config) -> Result<Arc<dyn Host>> {
    Ok(Arc::new(CallHost {
        config: config.clone(),
        daemon: OnceLock::new(),
        visit: OnceLock::new(),
    }))
}

/// Connects when it is first needed: through the daemon if one runs, else straight to the master.
struct CallHost {
    config: Config,
    daemon: OnceLock<Option<DaemonHost>>,
    visit: OnceLock<Result<DaemonHost, String>>,
}

impl CallHost {
    fn over(&self, client: Client) -> DaemonHost {
        DaemonHost::new(Channel::new(client, &self.config, None), &self.config)
    }

    fn running_daemon(&self) -> Option<&DaemonHost> {
        let connect = || Client::connect(&self.config.sock_dir(), SOCKET_NAME).ok();
        self.daemon.get_or_init(|| connect().map(|client| self.over(client))).as_ref()
    }

    fn master(&self) -> Result<&dyn Host> {
        if self.config.is_masterless() {
            return Ok(&Detached);
        }
        if let Some(daemon) = self.running_daemon() {
            return Ok(daemon);
        }
        let visit = || daemon::visit(&self.config).map(|socket| self.over(Client::new(socket)));
        match self.visit.get_or_init(visit) {
            Ok(host) => Ok(host),
            Err(reason) => Err(Error::new(ErrorKind::Offline, reason)),
        }
    }
}

impl Host for CallHost {
    fn request(&self, name: &str, args: Map) -> Result<Value> {
        self.master()?.request(name, args)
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
