//! Answers whose returns stay in the store until the client is ready for them.

use std::rc::Rc;

use pinch_client::value::Packed;
use pinch_http::{Document, Format, Problem, Response, Result};
use pinch_proto::{AgentId, Jid};
use pinch_value::{Map, Token, Value};
use smol::future;

use super::call::Call;
use crate::control::Control;
use crate::events::weight;
use crate::jobs::Watch;
use crate::operations::Tree;
use crate::store::Body;
use crate::store::blobs::Reading;

/// Packed bytes that are unpacked at once. They may grow a thousandfold.
const STEP_BYTES: usize = 256;

#[derive(Clone)]
pub(super) enum Part {
    Value(Value),
    List(Vec<Part>),
    Map(Vec<(String, Part)>),
    /// A return that the gate has let the caller see, with its body if that is at hand.
    Return(Jid, AgentId, Option<Body>),
    /// Keeps a job's returns in the store until they are written.
    Held(Box<Part>, Rc<Watch>),
}

impl<T: Into<Value>> From<T> for Part {
    fn from(value: T) -> Self {
        Self::Value(value.into())
    }
}

impl Part {
    pub fn map<const N: usize>(entries: [(&str, Self); N]) -> Self {
        Self::Map(entries.into_iter().map(|(key, part)| (key.into(), part)).collect())
    }

    /// A mapping's entries, and one more.
    pub fn beside(map: Map, key: &str, part: Self) -> Self {
        let entries = map.into_iter().map(|(key, value)| (key.to_string(), value.into()));
        Self::Map(entries.chain([(key.into(), part)]).collect())
    }

    pub fn of(tree: Tree) -> Result<Self> {
        Ok(match tree {
            Tree::Value(value) => Self::Value(value),
            Tree::Job(jid) => jid.to_string().into(),
            Tree::Return(jid, agent) => Self::Return(jid, agent, None),
            Tree::Map(entries) => {
                let entries = entries.into_iter().map(|(key, tree)| Ok((key, Self::of(tree)?)));
                Self::Map(entries.collect::<Result<_>>()?)
            }
            _ => {
                return Err(Problem::bad_request(
                    "this runner prints lines and has no value; use pinch-run",
                ));
            }
        })
    }

    pub fn entries(&self) -> &[(String, Self)] {
        if let Self::Map(entries) = self { entries } else { &[] }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entries().iter().find(|(name, _)| name == key).map(|(_, part)| part)
    }

    /// With null in the place of each return.
    pub fn into_value(self) -> Value {
        match self {
            Self::Value(value) => value,
            Self::List(parts) => parts.into_iter().map(Self::into_value).collect(),
            Self::Map(entries) => entries
                .into_iter()
                .map(|(key, part)| (key, part.into_value()))
                .collect::<Map>()
                .into(),
            Self::Return(..) => Value::Null,
            Self::Held(part, _) => part.into_value(),
        }
    }

    /// About how much memory it holds.
    pub fn weight(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Value(value) => weight(value),
                Self::List(parts) => parts.iter().map(Self::weight).sum(),
                Self::Map(entries) => {
                    entries.iter().map(|(key, part)| key.len() + part.weight()).sum()
                }
                Self::Return(.., Some(Body::Inline(bytes))) => bytes.len(),
                Self::Return(..) => 0,
                Self::Held(part, _) => part.weight(),
            }
    }

    async fn write(self, control: &Control, document: &mut Document) -> Result<()> {
        match self {
            Self::Value(value) => document.value(&value).await,
            Self::List(parts) => {
                document.put(Token::List);
                for part in parts {
                    Box::pin(part.write(control, document)).await?;
                }
                document.put(Token::End);
            }
            Self::Map(entries) => {
                document.put(Token::Map);
                for (key, part) in entries {
                    document.key(&key);
                    Box::pin(part.write(control, document)).await?;
                }
                document.put(Token::End);
            }
            Self::Return(jid, agent, body) => {
                let written = write_return(control, document, (jid, &agent), body).await;
                written.map_err(|why| {
                    Problem::unavailable(format!(
                        "cannot read the return of {agent} in job {jid}: {why}"
                    ))
                })?;
            }
            Self::Held(part, _watch) => Box::pin(part.write(control, document)).await?,
        }
        Ok(())
    }
}

/// A failure to read on is an error, so that no client takes a part for the whole. A return that is
/// found to be gone or damaged before a byte of it is written is replaced by the reason.
async fn write_return(
    control: &Control,
    document: &mut Document,
    (jid, agent): (Jid, &AgentId),
    body: Option<Body>,
) -> Result<(), String> {
    let body = match body {
        Some(body) => Some(body),
        None => control.store.current().await.body(jid, agent.clone()).await?,
    };
    let mut packed = Packed::default();
    let mut feed = async |document: &mut Document, bytes: &[u8]| {
        for step in bytes.chunks(STEP_BYTES) {
            let _ = packed.feed(step, document);
            document.flush().await;
        }
    };
    let unreadable = |why: &str| Value::from(format!("Minion did not return. [Its return {why}]"));
    match body {
        None => {
            document.value(&unreadable("has left the job cache")).await;
            return Ok(());
        }
        Some(Body::Inline(bytes)) => feed(document, &bytes).await,
        Some(Body::File { name, length }) => {
            let blobs = control.blobs.clone();
            let opened =
                control.runtime.unblock(move || Reading::checked(&*blobs, &name, 0..length));
            let (mut reading, mut bytes) = match opened.await {
                Ok(reading) => (reading, Vec::new()),
                Err(error) => {
                    document.value(&unreadable(&format!("cannot be read: {error}"))).await;
                    return Ok(());
                }
            };
            loop {
                let read = move || reading.read_into(&mut bytes).map(|_| (reading, bytes));
                (reading, bytes) =
                    control.runtime.unblock(read).await.map_err(|it| it.to_string())?;
                if bytes.is_empty() {
                    break;
                }
                feed(document, &bytes).await;
            }
        }
    }
    // What a device has made malformed must not keep its neighbours' returns from their reader.
    if let Ok(Some(damage)) = packed.close(document) {
        log::warn!("the return of {agent} in job {jid} is not whole: {damage}");
    }
    Ok(())
}

impl Call<'_> {
    /// Writes an answer no faster than the client reads it, and only while the login lasts.
    pub async fn respond(&self, format: Format, answer: Part) -> Result<Response> {
        let (control, principal) = (self.api.master.control.clone(), self.principal.clone());
        let write = async move |document: &mut Document| {
            let revoked = async {
                principal.revoked().await;
                Err(Problem::unauthorised("the login has ended"))
            };
            future::or(answer.write(&control, document), revoked).await
        };
        format.stream(write).await
    }
}
