//! Sends a command values and returns, no faster than it reads them.

use std::ops::Range;

use pinch_link::Connection;
use pinch_proto::control::ToCommand;
use pinch_proto::limits::FRAME_BYTES;
use pinch_proto::{AgentId, Jid, Lane, Message, Payload};
use pinch_value::Value;
use pinch_value::pack::pack;

use super::Control;
use crate::events::weight;
use crate::limits::READ_BYTES;
use crate::operations::{Answer, Refusal, Tree};
use crate::store::Body;
use crate::store::blobs::{Area, Reading};

/// Whether a return has just been checked as it arrived, or has lain in the store.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Age {
    Fresh,
    Stored,
}

/// A message's payload that leaves room in its frame for an agent's id.
const PIECE_BYTES: usize = FRAME_BYTES - 512;
/// What a message counts for beside its payload.
const MESSAGE_BYTES: usize = 128;

pub(super) struct Reply<'a> {
    pub control: &'a Control,
    pub connection: &'a Connection,
    unflushed: usize,
}

impl<'a> Reply<'a> {
    pub fn new(control: &'a Control, connection: &'a Connection) -> Self {
        Self { control, connection, unflushed: 0 }
    }

    pub async fn send(&mut self, message: &ToCommand) {
        self.send_with(message, Payload::default()).await;
    }

    pub async fn send_with(&mut self, message: &ToCommand, payload: Payload) {
        self.unflushed += MESSAGE_BYTES + payload.len();
        self.connection.send(Lane::Ordered, Message::new(message).with(payload));
        if self.unflushed >= READ_BYTES {
            self.unflushed = 0;
            self.connection.flushed().await;
        }
    }

    pub async fn notice(&mut self, message: String) {
        self.send(&ToCommand::Notice { message }).await;
    }

    /// Sends part of a return's blob, each piece as the message that `kind` makes of its offset.
    pub async fn blob(
        &mut self,
        name: &str,
        part: Range<u64>,
        age: Age,
        kind: impl Fn(u64) -> ToCommand,
    ) -> Result<(), String> {
        let unreadable =
            |error| format!("the master cannot read the stored return {name}: {error}");
        let (runtime, blobs, blob) =
            (&self.control.runtime, self.control.blobs.clone(), name.to_owned());
        let mut offset = part.start;
        let open = move || match age {
            Age::Fresh => Reading::unchecked(&*blobs, Area::Returns, &blob, part),
            Age::Stored => Reading::checked(&*blobs, &blob, part),
        };
        let read = |mut reading: Reading, mut bytes: Vec<u8>| {
            runtime.unblock(move || {
                reading.read_into(&mut bytes)?;
                let pieces: Vec<_> = bytes.chunks(PIECE_BYTES).map(Payload::from).collect();
                std::io::Result::Ok((reading, bytes, pieces))
            })
        };
        let mut next = read(runtime.unblock(open).await.map_err(unreadable)?, Vec::new());
        loop {
            let (reading, bytes, pieces) = next.await.map_err(unreadable)?;
            if pieces.is_empty() {
                return Ok(());
            }
            // The next part is read while this one is being sent.
            next = read(reading, bytes);
            for piece in pieces {
                let length = piece.len() as u64;
                self.send_with(&kind(offset), piece).await;
                offset += length;
            }
        }
    }

    async fn packed(&mut self, bytes: &[u8]) {
        for piece in bytes.chunks(PIECE_BYTES) {
            self.send_with(&ToCommand::Bytes, piece.into()).await;
        }
        self.send(&ToCommand::End).await;
    }

    /// Sends a return from `offset` on, as one value.
    pub async fn body(&mut self, body: &Body, offset: u64, age: Age) -> Result<(), String> {
        match body {
            Body::Inline(bytes) => {
                self.packed(bytes.get(offset as usize..).unwrap_or_default()).await
            }
            Body::File { name, length } => {
                self.blob(name, offset..*length, age, |_| ToCommand::Bytes).await?;
                self.send(&ToCommand::End).await;
            }
        }
        Ok(())
    }

    pub async fn stored_body(&self, jid: Jid, agent: &AgentId) -> Result<Body, String> {
        let body = self.control.store.current().await.body(jid, agent.clone()).await?;
        body.ok_or_else(|| format!("the return of {agent} is not in the job cache"))
    }

    async fn value(&mut self, value: Value) -> Result<(), String> {
        // Compressing a large one would hold up every connection.
        let is_large = weight(&value) > READ_BYTES;
        let packed = if is_large {
            self.control.runtime.unblock(move || pack(&value)).await
        } else {
            pack(&value)
        };
        self.packed(&packed.map_err(|error| error.to_string())?).await;
        Ok(())
    }

    async fn tree(&mut self, tree: Tree) -> Result<(), String> {
        match tree {
            Tree::Value(value) => self.value(value).await,
            Tree::Job(jid) => self.value(jid.to_string().into()).await,
            Tree::Events(_) | Tree::Lines(_) => self.value(Value::Null).await,
            Tree::Return(jid, agent) => {
                self.body(&self.stored_body(jid, &agent).await?, 0, Age::Stored).await
            }
            Tree::Map(entries) => {
                self.send(&ToCommand::Open).await;
                for (name, tree) in entries {
                    self.send(&ToCommand::Key { name }).await;
                    Box::pin(self.tree(tree)).await?;
                }
                self.send(&ToCommand::Close).await;
                Ok(())
            }
        }
    }

    pub async fn answer(&mut self, answer: Answer) -> Result<(), Refusal> {
        let Answer { tree, retcode, outputter, notice } = answer;
        if let Some(notice) = notice {
            self.notice(notice).await;
        }
        if let Some(name) = outputter {
            self.send(&ToCommand::Outputter { name }).await;
        }
        self.tree(tree).await?;
        self.send(&ToCommand::Done { retcode }).await;
        Ok(())
    }
}
