//! Secrets that workers have decrypted, kept in the daemon's memory for all of them.
//!
//! A worker asks `[hash]` of a message, and is given the plaintext or else null. Null is also the
//! turn to decrypt, which it gives back with `[hash, plaintext]`, or with null for a failure. So a
//! fleet that asks at once still has each message decrypted once.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pinch_roots::Digest;
use pinch_runtime::Result;
use pinch_states::pillar::gpg::MEMORY;
use pinch_value::Value;

use crate::limits::{PLAINTEXTS_BYTES, PLAINTEXTS_TIME};
use crate::masks;
use crate::worker::ask;

/// What an entry is counted as, beside its plaintext.
const ENTRY_BYTES: usize = 128;

#[derive(Default)]
struct Known {
    plaintexts: BTreeMap<Digest, Vec<u8>>,
    bytes: usize,
}

static KNOWN: Mutex<Known> = Mutex::new(Known { plaintexts: BTreeMap::new(), bytes: 0 });
static TURN: smol::lock::Mutex<()> = smol::lock::Mutex::new(());

fn known() -> MutexGuard<'static, Known> {
    KNOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The daemon's side, for one task.
#[derive(Default)]
pub(crate) struct Client {
    turn: Option<smol::lock::MutexGuard<'static, ()>>,
}

impl Client {
    pub fn is_decrypting(&self) -> bool {
        self.turn.is_some()
    }

    pub async fn answer(&mut self, question: Value) -> Value {
        let ended_turn = self.turn.take();
        let Some([hash, told @ ..]) = question.as_list() else { return Value::Null };
        let Some(hash) = Digest::from_value(hash) else { return Value::Null };
        if let [told] = told {
            told.as_bytes().inspect(|plaintext| remember(hash, plaintext));
            return Value::Null;
        }
        let find = || known().plaintexts.get(&hash).cloned().map(Value::Bytes);
        if let Some(plaintext) = find() {
            return plaintext;
        }
        drop(ended_turn);
        let turn = TURN.lock().await;
        find().unwrap_or_else(|| {
            self.turn = Some(turn);
            Value::Null
        })
    }
}

fn remember(hash: Digest, plaintext: &[u8]) {
    masks::add(plaintext);
    let mut known = known();
    if known.plaintexts.is_empty() {
        smol::spawn(async {
            smol::Timer::after(PLAINTEXTS_TIME).await;
            *self::known() = Known::default();
        })
        .detach();
    } else if known.bytes + plaintext.len() > PLAINTEXTS_BYTES {
        *known = Known::default();
    }
    known.bytes += plaintext.len() + ENTRY_BYTES;
    known.plaintexts.insert(hash, plaintext.into());
}

/// Makes this worker use the daemon's memory.
pub(crate) fn share() {
    MEMORY.get_or_init(|| recall);
}

fn recall(message: &str, decrypt: &dyn Fn() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
    // An orchestration's parallel states are threads, and the daemon sees one turn for the task.
    static ONE_THREAD: Mutex<()> = Mutex::new(());
    let _alone = ONE_THREAD.lock();
    let hash = Value::from(Digest::of(message.as_bytes()));
    if let Value::Bytes(plaintext) = ask(vec![hash.clone()].into())? {
        return Ok(plaintext);
    }
    let plaintext = decrypt();
    ask(vec![hash, plaintext.clone().map_or(Value::Null, Value::Bytes)].into())?;
    plaintext
}
