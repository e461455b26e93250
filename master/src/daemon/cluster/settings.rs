//! The config as it is now. A follower needs its roots, and all of it when it is elected.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use event_listener::Event;
use pinch_config::Config;
use pinch_render::Reloaded;

use crate::access::Rules;
use crate::operations::ConfigFiles;
use crate::runtime::Runtime;

pub struct Current {
    runtime: Runtime,
    files: ConfigFiles,
    roots: Reloaded,
    /// The last that had no mistake.
    config: RefCell<Config>,
    pub has_local_users: Cell<bool>,
    pub changed: Event,
}

impl Current {
    pub fn follow(
        runtime: &Runtime,
        config: &Config,
        roots: &Reloaded,
    ) -> Result<Rc<Self>, String> {
        let current = Rc::new(Self {
            runtime: runtime.clone(),
            files: ConfigFiles::default(),
            roots: roots.clone(),
            config: config.clone().into(),
            has_local_users: Rules::read(config)?.has_local_users().into(),
            changed: Event::new(),
        });
        current.files.begin(config);
        let follower = current.clone();
        runtime.spawn(async move {
            loop {
                follower.runtime.sleep(ConfigFiles::LOOK_INTERVAL).await;
                follower.config().await;
            }
        });
        Ok(current)
    }

    /// It sees any edit that was made before the call.
    pub async fn config(&self) -> Config {
        let _turn = self.files.turn.lock().await;
        let known = self.config.borrow().clone();
        if !self.files.have_changed() {
            return known;
        }
        match self.files.load(&self.runtime, &known).await {
            Ok((rules, newer)) => {
                self.roots.take(&newer);
                self.has_local_users.set(rules.has_local_users());
                self.changed.notify(usize::MAX);
                self.config.replace(newer.clone());
                newer
            }
            Err(reason) => {
                log::error!("this master keeps its last good config: {reason}");
                known
            }
        }
    }
}
