//! Requests that are not jobs or runners: the event stream, webhooks, and what needs only a privilege.

use std::rc::Rc;

use pinch_render::masks::MASK;
use pinch_value::{Map, Value};

use super::{Action, Operations, Principal, Refusal, Request};
use crate::events::Reader;
use crate::store::Tags;

/// The request for the events after a position, or from now on, that the principal may see.
pub struct Listen {
    pub tags: Tags,
    pub since: Option<u64>,
}

impl Request for Listen {
    type Response = Reader;

    async fn carry_out(
        self,
        operations: &Rc<Operations>,
        principal: &Principal,
    ) -> Result<Reader, Refusal> {
        operations.pass(principal, Action::Listen)?;
        let newest = operations.events.newest().await;
        Ok(operations.reader(principal, self.since.unwrap_or(newest).min(newest), self.tags))
    }
}

impl Operations {
    pub(super) fn reader(&self, principal: &Principal, position: u64, tags: Tags) -> Reader {
        let reader = self.events.after(position, tags);
        if principal.is_owner() { reader } else { reader.through(Rc::new(principal.clone())) }
    }
}

/// The request to fire a webhook's event, whose data has `post`, `body` and `headers`.
pub struct Hook {
    pub tag: String,
    pub data: Map,
}

impl Request for Hook {
    type Response = ();

    async fn carry_out(
        self,
        operations: &Rc<Operations>,
        principal: &Principal,
    ) -> Result<(), Refusal> {
        let Self { tag, mut data } = self;
        let entry = operations.pass(principal, Action::Hook { tag: &tag })?;
        hide_credentials(&mut data, &|secret| operations.access.authenticate(secret).is_some());
        entry.begin_later();
        let fired =
            async { Ok::<_, Refusal>(operations.events.try_fire(&tag, data, None)?.next().await?) };
        let fired = fired.await;
        entry.end(fired.as_ref().map(|()| "").map_err(|refusal| &*refusal.message));
        fired
    }
}

/// Takes out what could log in here. A sender's own signature stays, since reactions check that.
fn hide_credentials(data: &mut Map, is_token: &dyn Fn(&str) -> bool) {
    if let Some(headers) = data.get_mut("headers").and_then(Value::as_map_mut) {
        headers.retain(|name, value| {
            let (name, value) = (name.to_string().to_ascii_lowercase(), value.to_string());
            let is_basic = value.to_ascii_lowercase().starts_with("basic ");
            !(["x-auth-token", "cookie"].contains(&&*name)
                || (name.ends_with("authorization") && is_basic)
                || value.split(' ').any(is_token))
        });
    }
    let mut has_credentials = false;
    if let Some(post) = data.get_mut("post").and_then(Value::as_map_mut) {
        for (key, value) in post.iter_mut() {
            if key.as_str() == Some("password") || value.as_str().is_some_and(is_token) {
                (*value, has_credentials) = (MASK.into(), true);
            }
        }
    }
    if has_credentials {
        data.insert("body", MASK);
    }
}

/// The request to use a privilege that concerns no particular device, such as `metrics`.
pub struct Use(&'static str);

impl Use {
    pub fn of(privilege: &'static str) -> Self {
        Self(privilege)
    }
}

impl Request for Use {
    type Response = ();

    async fn carry_out(
        self,
        operations: &Rc<Operations>,
        principal: &Principal,
    ) -> Result<(), Refusal> {
        operations
            .pass(principal, Action::Use { privilege: self.0, targets: &[], detail: "" })
            .map(drop)
    }
}
