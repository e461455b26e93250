//! Sends a command values and returns, no faster than it reads them.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::rc::Rc;
use std::sync::Arc;

use pinch_link::Connection;
use pinch_proto::control::ToCommand;
use pinch_proto::limits::FRAME_BYTES;
use pinch_proto::{AgentId, Jid, Lane, Message, Payload};
use pinch_value::Value;
use pinch_value::pack::pack;
use smol::unblock;

use crate::daemon::Master;
use crate::dispatch::Refusal;
use crate::events::weight;
use crate::jobs::Body;
use crate::limits::READ_BYTES;
use crate::runners::{Answer, Tree};
use crate::store::returns::HEAD_BYTES;

/// A message's payload that leaves room in its frame for an agent's id.
const PIECE_BYTES: usize = FRAME_BYTES - 512;
/// What a message counts for beside its payload.
const MESSAGE_BYTES: usize = 128;

pub(super) struct Reply<'a> {
    pub master: &'a Rc<Master>,
    pub connection: &'a Connection,
    unflushed: usize,
}

impl<'a> Reply<'a> {
    pub fn new(master: &'a Rc<Master>, connection: &'a Connection) -> Self {
        Self { master, connection, unflushed: 0 }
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

    /// Sends part of a return's file, each piece as the message that `kind` makes of its offset.
    pub async fn file(
        &mut self,
        name: &str,
        range: std::ops::Range<u64>,
        kind: impl Fn(u64) -> ToCommand,
    ) -> Result<(), String> {
        let unreadable =
            |error| format!("the master cannot read the stored return {name}: {error}");
        let path = self.master.returns_folder().join(name);
        let file = Arc::new(unblock(|| File::open(path)).await.map_err(unreadable)?);
        let read = |offset: u64| {
            let (file, mut bytes) =
                (file.clone(), vec![0; (range.end - offset).min(READ_BYTES as u64) as usize]);
            unblock(move || {
                file.read_exact_at(&mut bytes, HEAD_BYTES + offset)?;
                std::io::Result::Ok(
                    bytes.chunks(PIECE_BYTES).map(Payload::from).collect::<Vec<_>>(),
                )
            })
        };
        // The next part is read while the last is being sent.
        let mut parts = range.clone().step_by(READ_BYTES).map(|offset| (offset, read(offset)));
        let mut next = parts.next();
        while let Some((mut offset, pieces)) = std::mem::replace(&mut next, parts.next()) {
            for piece in pieces.await.map_err(unreadable)? {
                let length = piece.len() as u64;
                self.send_with(&kind(offset), piece).await;
                offset += length;
            }
        }
        Ok(())
    }

    async fn packed(&mut self, bytes: &[u8]) {
        for piece in bytes.chunks(PIECE_BYTES) {
            self.send_with(&ToCommand::Bytes, piece.into()).await;
        }
        self.send(&ToCommand::End).await;
    }

    /// Sends a return from `offset` on, as one value.
    pub async fn body(&mut self, body: &Body, offset: u64) -> Result<(), String> {
        match body {
            Body::Inline(bytes) => {
                self.packed(bytes.get(offset as usize..).unwrap_or_default()).await
            }
            Body::File { name, length } => {
                self.file(name, offset..*length, |_| ToCommand::Bytes).await?;
                self.send(&ToCommand::End).await;
            }
        }
        Ok(())
    }

    pub async fn stored_body(&self, jid: Jid, agent: &AgentId) -> Result<Body, String> {
        let id = agent.clone();
        let body = self.master.store.call(move |database| database.body(jid, &id)).await?;
        body.ok_or_else(|| format!("the return of {agent} is not in the job cache"))
    }

    async fn value(&mut self, value: Value) -> Result<(), String> {
        // Compressing a large one would hold up every connection.
        let is_large = weight(&value) > READ_BYTES;
        let packed = if is_large { unblock(move || pack(&value)).await } else { pack(&value) };
        self.packed(&packed.map_err(|error| error.to_string())?).await;
        Ok(())
    }

    async fn tree(&mut self, tree: Tree) -> Result<(), String> {
        match tree {
            Tree::Value(value) => self.value(value).await,
            Tree::Job(jid) => self.value(jid.to_string().into()).await,
            Tree::Events(_) => self.value(Value::Null).await,
            Tree::Return(jid, agent) => self.body(&self.stored_body(jid, &agent).await?, 0).await,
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
