//! Holding devices, and forgetting them.

use std::sync::Arc;

use pinch_proto::AgentId;

use super::Fleet;
use crate::store::{self, Hold, Write};

impl Fleet {
    /// Holds devices or, with `None`, lets them go. The store has it first.
    pub async fn hold(&self, ids: &[AgentId], hold: Option<Arc<Hold>>) -> store::Result<()> {
        self.store.flush().await?;
        let write = Write::Hold { ids: ids.into(), hold: hold.as_deref().cloned() };
        self.store.try_write([write]).await?;
        let mut directory = self.directory_mut();
        for id in ids {
            directory.agents.entry(id.clone()).and_modify(|agent| agent.hold.clone_from(&hold));
        }
        Ok(())
    }

    /// Forgets all of these devices but their keys and their histories.
    pub async fn forget(&self, ids: &[AgentId]) -> store::Result<()> {
        self.store.flush().await?;
        self.store.try_write(Vec::from_iter(ids.iter().cloned().map(Write::ForgetDevice))).await?;
        let mut directory = self.directory_mut();
        for id in ids {
            directory.note_new_grains(id);
            self.forget_release_of(id);
            if let Some(agent) = directory.agents.get_mut(id) {
                (agent.record.grains, agent.record.labels, agent.hold, agent.standing) =
                    Default::default();
                agent.meter = Default::default();
            }
        }
        Ok(())
    }
}
