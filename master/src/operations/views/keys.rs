//! The keys that are not accepted, without a look at the fingerprints of all that are.

use std::rc::Rc;

use pinch_proto::AgentId;
use pinch_proto::keys::PublicKey;
use pinch_runtime::Args;

use crate::operations::{Operations, Principal, Refusal, Request};
use crate::store::KeyState;

/// The request for the keys in one state, in the order of their ids.
pub struct ListKeys(pub KeyState);

pub struct WaitingKey {
    pub id: AgentId,
    pub key: PublicKey,
}

impl Request for ListKeys {
    type Response = Vec<WaitingKey>;

    async fn carry_out(
        self,
        operations: &Rc<Operations>,
        principal: &Principal,
    ) -> Result<Vec<WaitingKey>, Refusal> {
        operations.glance(principal, "key.finger", Args::default())?;
        let directory = operations.fleet.directory();
        let seen = directory.keys(self.0).filter(|(id, _)| principal.sees(id));
        Ok(seen.map(|(id, key)| WaitingKey { id: id.clone(), key }).collect())
    }
}
