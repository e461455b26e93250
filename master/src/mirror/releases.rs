//! Frozen trees among the shared blobs, of which each master's archive is a cache.

use std::io::{self, Read};
use std::sync::Arc;

use pinch_archive::Origin;
use pinch_render::Sources;

use crate::limits::TRIM_INTERVAL;
use crate::runtime::Runtime;
use crate::store::blobs::{Area, Shared, Whole};

pub struct Stored(pub Arc<dyn Shared>);

impl Origin for Stored {
    fn put(&self, name: &str, from: &mut dyn Read) -> io::Result<()> {
        self.0.put(Area::Kept, name, &[], from).map(drop)
    }

    fn get(&self, name: &str) -> io::Result<(Box<dyn Read>, u64)> {
        let (whole, length) = Whole::open(&*self.0, Area::Kept, name)?;
        Ok((Box::new(whole), length))
    }

    fn names(&self, prefix: &str) -> io::Result<Vec<String>> {
        self.0.names(Area::Kept, prefix)
    }

    fn touch(&self, names: &[String]) -> io::Result<Vec<String>> {
        self.0.touch(Area::Kept, names)
    }

    fn clock(&self) -> io::Result<i64> {
        self.0.clock()
    }

    fn remove_untouched(&self, names: &[String], since: i64) -> io::Result<()> {
        self.0.remove_untouched(Area::Kept, names, since)
    }
}

/// Lets go of the trees that a coordinator has removed from the store.
pub(super) async fn keep_trim(runtime: Runtime, sources: Arc<Sources>) {
    loop {
        if sources.archive().exists() {
            let sources = sources.clone();
            if let Err(reason) = runtime.unblock(move || sources.archive().trim()).await {
                log::debug!("{reason}");
            }
        }
        runtime.sleep(TRIM_INTERVAL).await;
    }
}
