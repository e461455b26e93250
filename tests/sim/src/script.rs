//! What a job does on an agent. It follows from their names, so that anyone can check a return.

use std::sync::LazyLock;
use std::time::Duration;

use fastrand::Rng;
use pinch_agent::limits::LEAST_SPOOL_BYTES;
use pinch_proto::limits::WHOLE_RETURN_BYTES;
use pinch_proto::{AgentId, Jid};

const RING_BYTES: usize = LEAST_SPOOL_BYTES as usize;

/// Every return is a slice of this.
static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut bytes = vec![0; 4 * RING_BYTES];
    Rng::with_seed(0).fill(&mut bytes);
    bytes
});

#[derive(Clone, Copy)]
pub struct Script {
    pub takes: Duration,
    pub output: &'static [u8],
    pub retcode: i32,
}

impl Script {
    pub fn of(jid: Jid, agent: &AgentId) -> Self {
        let mut rng = Rng::with_seed(jid.0 ^ u64::from(crc32fast::hash(agent.as_str().as_bytes())));
        let length = match rng.u8(..24) {
            0 => rng.usize(RING_BYTES..RING_BYTES * 9 / 4),
            1..5 => rng.usize(WHOLE_RETURN_BYTES..4 * WHOLE_RETURN_BYTES),
            5 => WHOLE_RETURN_BYTES + rng.usize(..2),
            _ => rng.usize(..200),
        };
        Self {
            takes: Duration::from_millis(if rng.u8(..4) == 0 { rng.u64(..20_000) } else { 0 }),
            output: &NOISE[rng.usize(..RING_BYTES)..][..length],
            retcode: i32::from(rng.u8(..8) == 0),
        }
    }
}
