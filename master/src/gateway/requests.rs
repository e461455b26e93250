//! What agents can ask for: files, their pillar, to send a file, and what the coordinator serves.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use pinch_proto::fleet::ToAgent;
use pinch_proto::limits::ANSWER_BYTES;
use pinch_proto::{Jid, Lane, Message, Payload};
use pinch_roots::{Digest, Served};
use pinch_value::pack::pack;
use pinch_value::{Map, Value};
use smol::lock::Semaphore;

use super::session::Session;
use super::streams::{ReadAt, Share, Stream};
use super::{Gateway, push};
use crate::fleet::Pillars;
use crate::limits::{FILE_LOOKUPS, FILE_WALKS};
use crate::messages::{Answer, Asker, Question};
use crate::store::blobs::{Area, staged_name};

/// Where answers come from.
pub(super) struct Sources {
    pillars: Pillars,
    walks: Semaphore,
    lookups: Semaphore,
}

impl Sources {
    pub fn new(pillars: Pillars) -> Self {
        let (walks, lookups) = (Semaphore::new(FILE_WALKS), Semaphore::new(FILE_LOOKUPS));
        Self { pillars, walks, lookups }
    }
}

pub(super) async fn answer(
    gateway: Rc<Gateway>,
    stream: Stream,
    name: String,
    offset: u64,
    args: Map,
) {
    log::debug!("{} asks for {name}", stream.session.id);
    let (runtime, mut room) = (&gateway.runtime, None);
    let packed = loop {
        let packed = match serve(&gateway, &stream, &name, offset, &args).await {
            Ok(value @ (Value::Null | Value::Bool(_))) => pack_answer(&value),
            // Compressing a large one takes a while.
            Ok(value) => runtime.unblock(move || pack_answer(&value)).await,
            Err(error) => Err(error),
        };
        // Only requests that change nothing have large answers, so one can be worked out again.
        let bytes = match packed {
            Ok(payload) if !gateway.answers.admit(&payload, room.take()) => payload.len(),
            packed => break packed,
        };
        room = gateway.answers.room(bytes + bytes / 8, runtime, || stream.is_open()).await;
        if room.is_none() {
            break Err("the request was given up".into());
        }
    };
    let reply = |error| Message::new(&ToAgent::Reply { stream: stream.id, error });
    let message = match packed {
        Ok(packed) => reply(None).with(packed),
        Err(error) => reply(Some(error.chars().take(2000).collect())),
    };
    stream.session.wire.send(Lane::Urgent, message);
}

fn pack_answer(value: &Value) -> Result<Payload, String> {
    match pack(value).map_err(|error| error.to_string())? {
        packed if packed.len() <= ANSWER_BYTES => Ok(packed.into()),
        packed => Err(format!("the answer is {} bytes; the limit is {ANSWER_BYTES}", packed.len())),
    }
}

async fn serve(
    gateway: &Gateway,
    stream: &Stream,
    name: &str,
    offset: u64,
    args: &Map,
) -> Result<Value, String> {
    let (Gateway { runtime, sources, .. }, session) = (gateway, &stream.session);
    let send = async |file: ReadAt| {
        let sent = stream.send_file(file, offset, &Share::of(&gateway.traffic), runtime).await;
        sent.map_err(|error| format!("the master cannot read the file: {error}"))
    };
    match name {
        "pillar" => {
            let facts = match gateway.ask(session, Question::Facts(asker(session, args))).await {
                Answer::Facts(facts) => facts,
                other => return Err(failure(name, other)),
            };
            let pillar = sources.pillars.render(session.id.as_str(), &facts, args.str("pillarenv"));
            let (mut pillar, have) = (pillar.await?, args.get("have").cloned());
            facts.hold.inspect(|why| pinch_runtime::hold_pillar(&mut pillar, why, args));
            Ok(runtime.unblock(move || pinch_runtime::pillar_answer(pillar, have.as_ref())).await)
        }
        "cp.staged" => {
            let (blobs, token) =
                (gateway.blobs.clone(), args.str("token").and_then(Digest::from_hex));
            let open = move || blobs.open(Area::Transfers, &staged_name(token?)).ok();
            let (blob, _) =
                runtime.unblock(open).await.ok_or("the master no longer has this file")?;
            send(Arc::new(move |into, offset| blob.read_at(into, offset))).await.map(Value::from)
        }
        "cp.push" => push::receive(gateway, stream, args).await.map(|()| true.into()),
        _ if name.starts_with("files.") => {
            let tree = match gateway.ask(session, Question::Tree(asker(session, args))).await {
                Answer::Tree(tree) => tree,
                other => return Err(failure(name, other)),
            };
            let from = sources.pillars.sources().clone();
            if tree.is_none() {
                from.ready().await;
            }
            let turns = if name == "files.manifest" { &sources.walks } else { &sources.lookups };
            let (asked, turn) = (Instant::now(), turns.acquire().await);
            let (name, args) = (name.to_owned(), args.clone());
            let served = runtime.unblock(move || from.serve(tree, &name, &args, asked)).await?;
            drop(turn);
            match served {
                Served::Value(value) => Ok(value),
                Served::File { file, reply } => send(reading(file)).await.map(|()| reply),
            }
        }
        _ => {
            let question = Question::Request { name: name.into(), args: args.clone() };
            match gateway.ask(session, question).await {
                Answer::Value(value) => Ok(value),
                other => Err(failure(name, other)),
            }
        }
    }
}

fn asker(session: &Session, args: &Map) -> Asker {
    match args.get("job").and_then(Value::as_int) {
        Some(jid) => Asker::Job(Jid(jid as u64)),
        None if session.names_jobs || !session.takes_jobs => Asker::Device,
        None => Asker::Unknown,
    }
}

fn failure(name: &str, answer: Answer) -> String {
    match answer {
        Answer::Failed(reason) => reason,
        other => format!("the coordinator answered {name} with {other:?}"),
    }
}

fn reading(file: File) -> ReadAt {
    Arc::new(move |into: &mut [u8], offset| -> io::Result<usize> { file.read_at(into, offset) })
}
