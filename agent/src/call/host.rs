//! How `pinch-call` reaches the master and the daemon.

use std::sync::Arc;

use pinch_config::Config;
use pinch_runtime::{Detached, Host, Result};

pub(super) fn host(_config: &Config) -> Result<Arc<dyn Host>> {
    Ok(Arc::new(Detached))
}
