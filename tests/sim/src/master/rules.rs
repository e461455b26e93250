//! The reactor's rules. Each reaction names the position of its event, so the audit can pair them.

use std::time::Duration;

use pinch_master::events::Event;
use pinch_master::operations::Credential;
use pinch_master::reactor::Renderer;
use pinch_master::runtime::{Runtime, Task};
use pinch_master::store::RuleKey;
use pinch_render::reactor::{Action, Reaction};
use pinch_value::map;

use super::DURABLE_FUNCTION;

/// An event with this tag has a job run on its sender.
pub const JOB_TAG: &str = "sim/job";
/// An event with this one has a runner log [`ECHO_TAG`], followed by its position.
pub const RUNNER_TAG: &str = "sim/runner";
pub const ECHO_TAG: &str = "sim/echo/";

pub fn keys() -> Vec<RuleKey> {
    [JOB_TAG, RUNNER_TAG].map(|tag| RuleKey { tag: tag.into(), file: format!("/{tag}.sls") }).into()
}

/// Stands in for the worker processes, which take a while and may not get to every event.
pub struct Templates(pub Runtime);

fn reaction(file: &str, event: &Event) -> Reaction {
    let action = match &*event.tag {
        JOB_TAG => map! {
            "client" => "local",
            "fun" => DURABLE_FUNCTION,
            "arg" => vec![event.position],
            "tgt" => event.data.get("id"),
        },
        _ => map! {
            "client" => "runner",
            "fun" => "event.send",
            "arg" => vec![format!("{ECHO_TAG}{}", event.position)],
        },
    };
    Reaction { source: file.into(), name: "it".into(), action: Ok(Action::from_map(action)) }
}

impl Renderer for Templates {
    fn render(
        &self,
        file: &str,
        events: &[Event],
        _: Credential,
    ) -> Task<Result<Vec<Vec<Reaction>>, String>> {
        let mut random = self.0.random();
        let got_to = &events[..random.usize(1..=events.len())];
        let rendered = got_to.iter().map(|event| vec![reaction(file, event)]).collect();
        let delay = random.bool().then(|| self.0.sleep(Duration::from_millis(random.u64(..500))));
        Box::pin(async move {
            if let Some(delay) = delay {
                delay.await;
            }
            Ok(rendered)
        })
    }
}
