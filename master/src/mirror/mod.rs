//! Keeps a master's own folders in step with the blobs that it shares with other masters.

mod pushed;
mod releases;
mod sources;

use std::sync::Arc;

use pinch_config::Config;

pub use self::releases::Stored;
pub use self::sources::share_modules;
use crate::fleet::Pillars;
use crate::runtime::Runtime;
use crate::store::Blobs;

/// For every master, once, before it serves. It does nothing where blobs are a master's own.
pub fn start(runtime: &Runtime, config: &Config, blobs: &Arc<dyn Blobs>, pillars: &Pillars) {
    let (Some(shared), sources) = (blobs.shared(), pillars.sources()) else { return };
    sources.archive().share_through(Box::new(Stored(shared.clone())));
    runtime.spawn(releases::keep_trim(runtime.clone(), sources.clone()));
    sources::follow(config, &shared, sources);
    if config.file_recv() {
        runtime.spawn(pushed::follow(runtime.clone(), config.cachedir(), shared));
    }
}
