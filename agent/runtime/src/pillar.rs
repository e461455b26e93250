//! The job's pillar, fetched when it is first needed.

use std::sync::Arc;

use pinch_value::Map;

use crate::{Cx, Result};

#[derive(Default)]
struct Pillar(Option<Arc<Map>>);

impl Cx {
    pub fn pillar(&self) -> Result<Arc<Map>> {
        if let Some(pillar) = self.with(|known: &mut Pillar| known.0.clone()) {
            return Ok(pillar);
        }
        let fetched = self.host().request("pillar", Map::new())?;
        Ok(self.set_pillar(fetched.into_map().unwrap_or_default()))
    }

    /// Replaces the pillar for the rest of this job.
    pub fn set_pillar(&self, pillar: Map) -> Arc<Map> {
        self.with(|known: &mut Pillar| known.0.insert(Arc::new(pillar)).clone())
    }
}
