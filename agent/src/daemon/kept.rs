//! The last pillars, in memory alone, so that the master need not send them again.
//!
//! They stay packed as a worker gave them, and the daemon never looks into one. No job uses one
//! until the master has said that it is current.

use std::cell::{Cell, RefCell};

use pinch_proto::Payload;
use pinch_runtime::{KEEP_PILLAR, KEPT_PILLAR};

use crate::limits::{KEPT_PILLAR_BYTES, KEPT_PILLARS};

// The bytes that are kept, for this device and all that it fronts together.
thread_local!(static BYTES: Cell<usize> = const { Cell::new(0) });

struct Pillar {
    pillarenv: String,
    packed: Payload,
}

impl Drop for Pillar {
    fn drop(&mut self) {
        BYTES.set(BYTES.get() - self.packed.len());
    }
}

/// The newest first.
#[derive(Default)]
pub struct Kept(RefCell<Vec<Pillar>>);

impl Kept {
    /// The packed answer, or `None` if the request is for another part.
    pub fn answer(&self, name: &str, payload: &[u8]) -> Option<Payload> {
        // The two bytes are a packed null: one plain block that holds its token.
        let (mut pillars, null) = (self.0.borrow_mut(), || Payload::from([4, 0]));
        if let Some(pillarenv) = name.strip_prefix(KEPT_PILLAR) {
            let found = pillars.iter().find(|it| it.pillarenv == pillarenv);
            return Some(found.map_or_else(null, |it| it.packed.clone()));
        }
        let pillarenv = name.strip_prefix(KEEP_PILLAR)?;
        pillars.retain(|it| it.pillarenv != pillarenv);
        pillars.truncate(KEPT_PILLARS - 1);
        if BYTES.get() + payload.len() <= KEPT_PILLAR_BYTES {
            BYTES.set(BYTES.get() + payload.len());
            pillars.insert(0, Pillar { pillarenv: pillarenv.into(), packed: payload.into() });
        }
        Some(null())
    }
}
