//! What a runner gives.

use pinch_proto::{AgentId, Jid};
use pinch_value::{Map, Value};

use super::Operations;
use super::runners::AuditRows;
use crate::events::{Reader, weight};
use crate::limits::RUNNER_RETURN_BYTES;
use crate::store::blobs::read_value;

/// A runner's value, in which returns stay in the store until they are sent.
pub enum Tree {
    Value(Value),
    Map(Vec<(String, Tree)>),
    Return(Jid, AgentId),
    /// A job for the caller to watch; as a value, its jid.
    Job(Jid),
    /// Events for the caller to print as they come; as a value, null.
    Events(Listening),
    /// Rows for the caller to print as JSON lines; as a value, a list of them.
    Lines(Box<AuditRows>),
}

/// Events for the caller to read as they come.
pub struct Listening {
    pub reader: Reader,
    /// How many; `None` for no end.
    pub count: Option<u64>,
    pub quiet: bool,
    pub pretty: bool,
    /// Whether each event is given its `_position`.
    pub positions: bool,
}

pub struct Answer {
    pub tree: Tree,
    pub retcode: i32,
    pub outputter: Option<String>,
    /// For the operator, beside the value.
    pub notice: Option<String>,
}

impl From<Tree> for Answer {
    fn from(tree: Tree) -> Self {
        Self { tree, retcode: 0, outputter: None, notice: None }
    }
}

impl From<Value> for Answer {
    fn from(value: Value) -> Self {
        Tree::Value(value).into()
    }
}

impl From<Map> for Answer {
    fn from(map: Map) -> Self {
        Value::from(map).into()
    }
}

impl Operations {
    /// Reads the stored returns that a tree refers to.
    pub async fn value_of(&self, tree: Tree) -> Result<Value, String> {
        self.read_tree(tree, &mut { RUNNER_RETURN_BYTES }).await
    }

    /// Takes what the returns unpack to from `room`.
    async fn read_tree(&self, tree: Tree, room: &mut usize) -> Result<Value, String> {
        match tree {
            Tree::Value(value) => Ok(value),
            Tree::Job(jid) => Ok(jid.to_string().into()),
            Tree::Events(_) => Err("state.event prints events, and has no value".into()),
            Tree::Lines(mut rows) => {
                let mut all = Vec::new();
                while let Some(page) = rows.next().await? {
                    let page = page.into_iter().map(Value::from);
                    all.extend(page.inspect(|row| *room = room.saturating_sub(weight(row))));
                    if *room == 0 {
                        return Err(format!(
                            "the rows are over {RUNNER_RETURN_BYTES} bytes; ask for fewer"
                        ));
                    }
                }
                Ok(all.into())
            }
            Tree::Return(jid, agent) => {
                let Some(body) = self.store.body(jid, agent).await? else { return Ok(Value::Null) };
                if body.length() > *room as u64 {
                    return Err(format!(
                        "the returns of job {jid} are over {RUNNER_RETURN_BYTES} bytes"
                    ));
                }
                let (blobs, limit) = (self.blobs.clone(), *room);
                let value = self.runtime.unblock(move || read_value(&*blobs, &body, limit)).await;
                let value =
                    value.map_err(|error| format!("cannot read a return of job {jid}: {error}"))?;
                *room = room.saturating_sub(weight(&value));
                Ok(value)
            }
            Tree::Map(entries) => {
                let mut map = Map::new();
                for (key, tree) in entries {
                    map.insert(key, Box::pin(self.read_tree(tree, room)).await?);
                }
                Ok(map.into())
            }
        }
    }
}
