//! Renders pillar in worker processes.

use std::sync::Arc;

use pinch_config::Config;
use pinch_render::Pool;
use pinch_value::limits::WHOLE_BYTES;
use pinch_value::pack::unpack;
use pinch_value::{Map, Value, map};
use smol::lock::Semaphore;

use crate::limits::PILLARS;

/// It keeps nothing of any agent. A gateway has one for agents' requests and the coordinator one
/// for targeting, and in one process those are clones that share their workers.
#[derive(Clone)]
pub struct Pillars {
    config: Config,
    workers: Pool,
    turns: Arc<Semaphore>,
}

impl Pillars {
    pub fn new(config: &Config) -> Self {
        let turns = Semaphore::new(PILLARS).into();
        Self { config: config.clone(), workers: Pool::new(config), turns }
    }

    pub async fn render(
        &self,
        id: &str,
        packed_grains: &[u8],
        pillarenv: Option<&str>,
    ) -> Result<Map, String> {
        if !pinch_render::has_pillar(&self.config) {
            return Ok(Map::new());
        }
        let _turn = self.turns.acquire().await;
        let grains = unpack(packed_grains, WHOLE_BYTES).ok().and_then(Value::into_map);
        let args =
            map! { "id" => id, "grains" => grains.unwrap_or_default(), "pillarenv" => pillarenv };
        Ok(self.workers.run("pillar", args).await?.into_map().unwrap_or_default())
    }
}
