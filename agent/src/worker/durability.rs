//! A worker's two syncs, apart from its process so that the simulator runs them too.

use std::io;

use super::protocol::Keeping;
use crate::outbox::{Blob, Disk, JOURNAL_NAME};

/// Makes a job's "started" record last, and says whether it will. `None` if the job needs none.
pub fn secure_start(keeping: &Keeping, outbox: &impl Disk) -> Option<bool> {
    match keeping {
        Keeping::Volatile => None,
        Keeping::InMemory { recorded: false, .. } => Some(false),
        _ => Some(outbox.open(JOURNAL_NAME).and_then(|journal| journal.sync()).is_ok()),
    }
}

/// Makes a sealed spool last, and its name.
pub fn secure_result(spool: &impl Blob, outbox: &impl Disk) -> io::Result<()> {
    spool.sync()?;
    outbox.sync()
}
