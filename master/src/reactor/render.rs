//! Has reactor files rendered, in worker processes.

use pinch_config::Config;
use pinch_render::limits::Limits;
use pinch_render::reactor::{Reaction, TASK};
use pinch_render::{Pool, Reloaded};
use pinch_value::{Map, Value, map};

use crate::events::Event;
use crate::operations::Credential;
use crate::runtime::Task;

pub trait Renderer {
    /// The reactions to the first of these events, and to as many more as one task gets to. A slow
    /// file holds up no other. What the template itself calls is done by the credential.
    fn render(
        &self,
        file: &str,
        events: &[Event],
        credential: Credential,
    ) -> Task<Result<Vec<Vec<Reaction>>, String>>;
}

/// One pool for all rules. It grows only while some are slow, and its workers end when idle.
pub struct Workers(Pool);

impl Workers {
    pub fn new(config: &Config, settings: &Reloaded) -> Self {
        Self(
            Pool::of(pinch_orchestrate::WORKER_FLAG, config, Limits::reactor()).following(settings),
        )
    }

    /// Some grains are slow to find once, and are then cached. So the first event need not wait.
    pub fn find_grains(&self) -> impl Future<Output = ()> + use<> {
        let pool = self.0.clone();
        async move { drop(pool.run(pinch_orchestrate::GRAINS_TASK, Map::new()).await) }
    }
}

impl Renderer for Workers {
    fn render(
        &self,
        file: &str,
        events: &[Event],
        credential: Credential,
    ) -> Task<Result<Vec<Vec<Reaction>>, String>> {
        let context = |event: &Event| map! { "tag" => &event.tag, "data" => event.data.clone() };
        let events: Value = events.iter().map(context).collect();
        let task = map! { "file" => file, "events" => events, "credential" => credential.secret() };
        let pool = self.0.clone();
        Box::pin(async move {
            let items = |list| if let Value::List(items) = list { items } else { Vec::new() };
            let rendered = items(pool.run(TASK, task).await?).into_iter();
            drop(credential);
            Ok(rendered
                .map(|list| items(list).into_iter().map(Reaction::from_value).collect())
                .collect())
        })
    }
}
