//! Renders pillar in worker processes.

use std::sync::Arc;

use pinch_config::Config;
use pinch_render::{Pool, Sources};
use pinch_value::limits::WHOLE_BYTES;
use pinch_value::pack::unpack;
use pinch_value::{Map, Value, map};
use smol::lock::Semaphore;

use super::Freezer;
use crate::limits::PILLARS;
use crate::messages::Facts;

/// A secret by which templates may call runners, for as long as it is held.
pub type Credential = Box<dyn AsRef<str>>;

/// It keeps nothing of any agent. A gateway has one for agents' requests and the coordinator one
/// for targeting, and in one process those are clones that share their workers.
///
/// A render awaits its `credential` only when a worker is about to take it.
#[derive(Clone)]
pub struct Pillars {
    workers: Pool,
    turns: Arc<Semaphore>,
    sources: Arc<Sources>,
    freezer: Arc<dyn Freezer>,
}

impl Pillars {
    pub fn new(config: &Config) -> Self {
        let turns = Semaphore::new(PILLARS).into();
        let sources = Arc::new(Sources::start(config));
        let freezer = sources.clone();
        Self { workers: Pool::new(config).following(sources.settings()), turns, sources, freezer }
    }

    /// For the simulator, which has no disk.
    pub fn with_freezer(self, freezer: Arc<dyn Freezer>) -> Self {
        Self { freezer, ..self }
    }

    pub(super) fn freezer(&self) -> Arc<dyn Freezer> {
        self.freezer.clone()
    }

    /// Where files and pillar come from. Git remotes are fetched for as long as it lasts.
    pub fn sources(&self) -> &Arc<Sources> {
        &self.sources
    }

    pub async fn render(
        &self,
        id: &str,
        facts: &Facts,
        pillarenv: Option<&str>,
        credential: impl Future<Output = Option<Credential>>,
    ) -> Result<Map, String> {
        self.compile(map! { "id" => id, "pillarenv" => pillarenv }, facts, credential).await
    }

    /// Only these keys, with any `_errors` and [`pinch_render::VARIES_KEY`].
    pub(super) async fn pick(
        &self,
        id: &str,
        facts: &Facts,
        names: &[String],
        credential: impl Future<Output = Option<Credential>>,
    ) -> Result<Map, String> {
        self.compile(map! { "id" => id, "pick" => names.to_vec() }, facts, credential).await
    }

    /// For an operator: its `_errors` give their reasons, which may quote secrets.
    pub async fn explain(
        &self,
        id: &str,
        facts: &Facts,
        pillarenv: Option<&str>,
        credential: impl Future<Output = Option<Credential>>,
    ) -> Result<Map, String> {
        let args = map! { "id" => id, "pillarenv" => pillarenv, "explain" => true };
        self.compile(args, facts, credential).await
    }

    async fn compile(
        &self,
        mut args: Map,
        facts: &Facts,
        credential: impl Future<Output = Option<Credential>>,
    ) -> Result<Map, String> {
        let (sources, config) = (self.sources.clone(), self.sources.settings().config());
        let open = move |tree| {
            let tree = sources.archive().open(tree)?;
            tree.check_pillar(&sources.files()).map(|()| (tree.has_pillar(), tree))
        };
        // While it is open, no sweep takes its folders from the worker.
        let (has_pillar, _open) = match facts.tree {
            Some(tree) => {
                self.sources.fetch_tree(tree).await?;
                let (has_pillar, open) = smol::unblock(move || open(tree)).await?;
                args.insert("tree", tree);
                (has_pillar || !config.ext_pillar().is_empty(), Some(open))
            }
            None => (pinch_render::has_pillar(&config), None),
        };
        if !has_pillar {
            return Ok(pinch_render::labels_pillar(facts.labels.map()));
        }
        self.sources.ready().await;
        let _turn = self.turns.acquire().await;
        let credential = credential.await;
        let grains = unpack(&facts.grains, WHOLE_BYTES).ok().and_then(Value::into_map);
        args.insert("grains", grains.unwrap_or_default());
        args.insert("labels", facts.labels.map().clone());
        args.insert("credential", credential.as_deref().map(AsRef::as_ref));
        Ok(self.workers.run("pillar", args).await?.into_map().unwrap_or_default())
    }
}
