//! Labels, which only the master sets.

use pinch_proto::AgentId;

use super::Fleet;
use crate::store::{Labels, Write};

impl Fleet {
    pub fn labels(&self, id: &str) -> Labels {
        self.directory().agents.get(id).map(|it| it.record.labels.clone()).unwrap_or_default()
    }

    /// Sets and removes labels of all these agents, or of none. The store has it first.
    pub async fn label(
        &self,
        ids: &[AgentId],
        set: Labels,
        remove: Vec<String>,
    ) -> Result<(), String> {
        for id in ids {
            let edited = self.labels(id.as_str()).edited(&set, &remove);
            edited.within_limit().map_err(|problem| format!("{id}: {problem}"))?;
        }
        // Not while earlier writes wait: one of those may be the agent's key.
        self.store.flush().await?;
        let write = Write::Label { ids: ids.into(), set: set.clone(), remove: remove.clone() };
        self.store.try_write([write]).await?;
        let mut directory = self.directory_mut();
        ids.iter().for_each(|id| directory.label(id, &set, &remove));
        Ok(())
    }
}
