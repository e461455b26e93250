//! Keeps the pillar, users' grains and the mine current, and runs `startup_states`.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use pinch_config::{Config, key};
use pinch_link::{Signal, now};
use pinch_runtime::args;
use pinch_runtime::files::works_offline;
use pinch_value::{Map, Value};

use super::own_job::OwnJobs;
use super::pillar::Pillar;
use crate::daemon::tasks::Tasks;
use crate::daemon::uplink::Uplink;
use crate::limits::{CACHE_PATIENCE, PILLAR_RETRIES, PILLAR_RETRY};

pub struct Refresh {
    config: Config,
    uplink: Rc<Uplink>,
    own_jobs: Rc<OwnJobs>,
    pillar: Rc<Pillar>,
    pillar_is_stale: Signal,
    pillar_came: Cell<bool>,
    mine_is_stale: Signal,
}

impl Refresh {
    pub fn new(
        config: &Config,
        uplink: &Rc<Uplink>,
        own_jobs: &Rc<OwnJobs>,
        pillar: &Rc<Pillar>,
    ) -> Self {
        Self {
            config: config.clone(),
            uplink: uplink.clone(),
            own_jobs: own_jobs.clone(),
            pillar: pillar.clone(),
            pillar_is_stale: Signal::default(),
            pillar_came: Cell::new(false),
            mine_is_stale: Signal::default(),
        }
    }

    pub fn open(self: &Rc<Self>, tasks: &Tasks) {
        if self.is_masterless() {
            self.want_pillar();
        }
        tasks.spawn(self.clone().keep_pillar());
        tasks.spawn(self.clone().keep_mine());
        if pinch_custom::is_synced(&self.config, pinch_custom::Kind::Grains, None) {
            let own_jobs = self.own_jobs.clone();
            tasks.spawn(async move { own_jobs.run_internal("saltutil.refresh_grains").await });
        }
    }

    pub fn want_pillar(&self) {
        self.pillar_is_stale.raise();
    }

    pub fn pillar_has_come(&self) {
        self.pillar_came.set(true);
        self.mine_is_stale.raise();
    }

    fn is_masterless(&self) -> bool {
        self.config.is_masterless()
    }

    fn can_ask(&self) -> bool {
        self.is_masterless() || self.uplink.is_up()
    }

    async fn keep_pillar(self: Rc<Self>) {
        // Without a cache, `startup_states` waits for the link however long that takes.
        let is_cached = !self.config.startup_states().is_empty() && works_offline(&self.config);
        let (mut is_first, mut failures) = (true, 0);
        let mut retry_at = is_cached.then(|| now() + CACHE_PATIENCE);
        loop {
            self.pillar_is_stale.wait_until(retry_at.take()).await;
            if !self.can_ask() {
                if is_cached && std::mem::take(&mut is_first) {
                    self.start_states();
                }
                continue;
            }
            self.pillar_came.set(false);
            self.own_jobs.run_internal("saltutil.refresh_pillar").await;
            if std::mem::take(&mut is_first) {
                self.start_states();
            }
            if self.pillar_came.get() || failures == PILLAR_RETRIES {
                failures = 0;
            } else {
                retry_at = Some(now() + PILLAR_RETRY * (1 << failures));
                failures += 1;
            }
        }
    }

    fn start_states(&self) {
        let config = &self.config;
        let (function, args) = match config.startup_states() {
            "highstate" => ("state.highstate", args![]),
            "sls" => ("state.sls", args![config.get(key::sls_list)]),
            "top" => ("state.top", args![config.get(key::top_file)]),
            _ => return,
        };
        if let Err(why) = self.own_jobs.start(function, args, Map::new()) {
            log::warn!("startup_states: {why}");
        }
    }

    async fn keep_mine(self: Rc<Self>) {
        let (config, mut next) = (&self.config, None);
        let interval = Duration::from_secs(60 * config.mine_interval().min(u32::MAX.into()));
        loop {
            self.mine_is_stale.wait_until(next.take()).await;
            let in_pillar = self.pillar.get().get("mine_functions").is_some_and(Value::truthy);
            if config.mine_enabled()
                && (in_pillar || !config.mine_functions().is_empty())
                && self.can_ask()
            {
                self.own_jobs.run_internal("mine.update").await;
                next = Some(now() + interval);
            }
        }
    }
}
