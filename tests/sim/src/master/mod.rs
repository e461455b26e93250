//! The master: its real code from the gateway to the database, in modelled surroundings.
//!
//! Commits, threads and messages between its parts all come late, and a crash loses those that have not.

pub mod blobs;
mod clock;
mod disk;
mod line;
mod operator;
mod process;
pub mod rules;
pub mod trees;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use pinch_config::{Config, key};
use pinch_master::store::{self, Phase, Token, Write};
use pinch_proto::fleet::Hello;
use pinch_proto::{Epoch, Jid};

use self::blobs::Files;
pub use self::disk::Disk;
pub use self::operator::Operator;
use self::process::Process;
use self::trees::{Contents, Trees};
use crate::Sabotage;
use crate::scene::{Scene, Verdict};
use crate::wire::End;

pub const EPOCH: Epoch = Epoch(7);
pub const VOLATILE_FUNCTION: &str = "file.read";
pub const DURABLE_FUNCTION: &str = "cmd.run";
/// Every device has it, and some masters know it.
pub const TOKEN: &str = "pinch1-sim";

/// Without `auto_accept`, and with it.
static CONFIGS: LazyLock<[Config; 2]> = LazyLock::new(|| {
    [false, true].map(|accepts| {
        let mut config = Config::default();
        config.set(key::auto_accept, accepts);
        config.set(key::gather_job_timeout, 10);
        // Nothing is kept there, and nothing can be.
        config.set(key::cachedir, "/dev/null");
        config.set(key::state_dir, "/dev/null");
        config
    })
});

pub fn stored<T>(result: store::Result<T>) -> Verdict<T> {
    result.map_err(|error| format!("the store failed: {error}"))
}

pub struct Master {
    pub disk: Disk,
    pub trees: Arc<Trees>,
    pub down_until: Duration,
    /// Whether its devices are to send their token.
    pub has_token: bool,
    config: &'static Config,
    process: Option<Process>,
    backup: Option<(Vec<Vec<Write>>, Files, Contents)>,
}

impl Master {
    pub fn new(scene: &mut Scene) -> Verdict<Self> {
        let (accepts, has_token) = (scene.rng.bool(), scene.rng.bool());
        let token = Token {
            hash: Token::hash(TOKEN),
            expires: i64::MAX,
            uses_left: 2,
            ids: "*".into(),
            labels: Default::default(),
        };
        let disk = Disk::new(&[vec![Write::PutToken { token, now: 0 }]], Files::default())?;
        disk.withheld.replace((scene.options.sabotage == Some(Sabotage::Commit)).then(Vec::new));
        disk.forgets_joins.set(scene.options.sabotage == Some(Sabotage::Joining));
        let config = &CONFIGS[usize::from(accepts)];
        Ok(Self {
            disk,
            trees: Arc::default(),
            down_until: Duration::ZERO,
            has_token,
            config,
            process: None,
            backup: None,
        })
    }

    /// `None` while the master is down.
    pub fn operator(&self) -> Option<&Operator> {
        self.process.as_ref().map(|process| &process.operator)
    }

    pub fn open_jobs(&self) -> Vec<(Jid, Phase)> {
        let Some(process) = &self.process else { return Vec::new() };
        process.coordinator.jobs.machine().open_jobs().map(|(jid, job)| (jid, job.phase)).collect()
    }

    pub fn has_pending_keys(&self) -> bool {
        self.process
            .as_ref()
            .is_some_and(|process| process.coordinator.fleet.directory().pending > 0)
    }

    pub fn is_idle(&self) -> bool {
        self.process.as_ref().is_some_and(Process::is_idle)
    }

    /// Without power, it tells no agent that it has gone.
    pub fn crash(&mut self, has_power: bool) {
        if let Some(process) = self.process.take().filter(|_| !has_power) {
            process.lines.iter().for_each(|line| line.end.wire.go_dead());
        }
        self.disk.files = self.disk.files.durable_copy();
        self.disk.withheld.borrow_mut().iter_mut().for_each(Vec::clear);
    }

    pub fn back_up(&mut self) {
        self.backup = Some((
            self.disk.history.borrow().clone(),
            self.disk.files.durable_copy(),
            self.trees.lock().clone(),
        ));
    }

    /// False if there is no backup yet. A plain copy of the files is not known to be a backup, so
    /// only sometimes are the open jobs held.
    pub fn restore(&mut self, scene: &mut Scene) -> Verdict<bool> {
        let Some((history, files, trees)) = self.backup.clone() else { return Ok(false) };
        self.crash(false);
        self.trees.lock().frozen = trees.frozen;
        self.disk = Disk::new(&history, files.durable_copy())?;
        if scene.rng.bool() {
            stored(self.disk.apply(vec![Write::HoldOpenJobs]))?;
        }
        Ok(true)
    }

    /// Takes a connection whose handshake is done.
    pub fn accept(&mut self, end: End, hello: Hello) {
        if let Some(process) = &mut self.process {
            process.accept(end, hello);
        }
    }

    pub fn step(&mut self, scene: &mut Scene) -> Verdict {
        if self.process.is_none() && scene.now >= self.down_until {
            if scene.options.sabotage == Some(Sabotage::Cursor) {
                stored(self.disk.apply(vec![Write::SetRules(Vec::new())]))?;
            }
            self.process = Some(Process::start(self.config, &self.disk, &self.trees, scene)?);
        }
        if let Some(process) = self.process.as_mut().filter(|_| !scene.lags()) {
            process.step(&self.disk, scene)?;
        }
        let events = std::mem::take(&mut self.disk.files.lock().events);
        events.into_iter().for_each(|event| scene.count(event, &"the master"));
        Ok(())
    }
}
