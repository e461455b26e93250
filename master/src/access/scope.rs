//! The devices that a grant is for.

use std::cell::RefCell;
use std::time::Duration;

use pinch_proto::AgentId;
use pinch_value::Map;

use crate::fleet::{Fleet, Selection};
use crate::limits::PILLAR_SCOPE_AGE;

pub struct Scope {
    selection: Selection,
    /// Whether it can be decided for a device of which nothing is known but the id.
    is_by_id: bool,
    /// For a scope by pillar, which takes a render: when it was last resolved, and to what.
    resolved: RefCell<Option<(Duration, Vec<AgentId>)>>,
}

impl Scope {
    pub(super) fn parse(compound: &str, nodegroups: &Map) -> Result<Self, String> {
        let selection = Selection::compound(compound, nodegroups)
            .map_err(|why| format!("'{compound}' is not a target: {why}"))?;
        Ok(Self { selection, is_by_id: !compound.contains('@'), resolved: RefCell::default() })
    }

    pub(super) fn can_be_claimed(&self) -> bool {
        !self.selection.is_masters_word()
    }

    /// A device on which it cannot be decided is outside.
    pub(super) fn holds(&self, fleet: &Fleet, id: &str) -> bool {
        if !self.selection.needs_pillar() {
            let is_known = self.is_by_id || fleet.directory().agents.contains_key(id);
            return is_known && fleet.matches(&self.selection, id) == Ok(true);
        }
        let resolved = self.resolved.borrow();
        resolved
            .as_ref()
            .is_some_and(|(_, ids)| ids.binary_search_by(|it| it.as_str().cmp(id)).is_ok())
    }

    pub(super) async fn refresh(&self, fleet: &Fleet, now: Duration) {
        let is_fresh =
            self.resolved.borrow().as_ref().is_some_and(|(then, _)| now < *then + PILLAR_SCOPE_AGE);
        if self.selection.needs_pillar() && !is_fresh {
            let ids = fleet.resolve(&self.selection).await.unwrap_or_default().ids;
            self.resolved.replace(Some((now, ids)));
        }
    }
}
