//! What agents can ask for: files, their pillar, to send a file, and what the coordinator serves.

use std::rc::Rc;
use std::sync::Arc;

use pinch_config::Config;
use pinch_proto::fleet::ToAgent;
use pinch_proto::limits::ANSWER_BYTES;
use pinch_proto::{Jid, Lane, Message, Payload};
use pinch_value::pack::pack;
use pinch_value::{Map, Value};
use smol::lock::Semaphore;

use super::ration::CAPPED;
use super::session::Session;
use super::streams::Stream;
use super::{Gateway, files, pillar, push};
use crate::fleet::Pillars;
use crate::limits::RESTORED_BRIEFS;
use crate::messages::{Answer, Asker, Question};

/// Where answers come from. All the gateways of a master have the same.
pub(super) struct Sources {
    pub pillars: Pillars,
    pub files: files::Files,
    /// Places for pillars that wait to be patched, and turns at restoring a brief.
    offers: Arc<Semaphore>,
    pub briefs: Semaphore,
}

impl Sources {
    pub fn new(pillars: Pillars, config: &Config) -> Self {
        Self {
            pillars,
            files: files::Files::new(config),
            offers: pillar::places(),
            briefs: Semaphore::new(RESTORED_BRIEFS),
        }
    }
}

pub(super) async fn answer(
    gateway: Rc<Gateway>,
    stream: Stream,
    name: String,
    offset: u64,
    mut args: Map,
) {
    log::debug!("{} asks for {name}", stream.session.id);
    let (runtime, mut room) = (&gateway.runtime, None);
    let mut is_unpaid_bulk = name == "files.bundle";
    let packed = loop {
        let packed = match serve(&gateway, &stream, &name, offset, &args).await {
            Ok(value @ (Value::Null | Value::Bool(_))) => pack_answer(&value),
            // Compressing a large one takes a while.
            Ok(value) => runtime.unblock(move || pack_answer(&value)).await,
            Err(error) => Err(error),
        };
        // Only requests that change nothing have large answers, so one can be worked out again.
        let size = packed.as_ref().map_or(0, |payload| payload.len() as u64);
        // The device needs a bundle's first file, and has only guessed at the others.
        if is_unpaid_bulk
            && stream.must_pay(size)
            && let Some(Value::List(paths)) = args.get_mut("paths")
            && paths.len() > 1
            && stream.session.ration.spare_file(stream.session.wire.carried(), runtime.now())
        {
            paths.truncate(1);
            continue;
        }
        if std::mem::take(&mut is_unpaid_bulk) && stream.must_pay(size) {
            drop(packed);
            if stream.pay(size, runtime).await {
                continue;
            }
            break Err("the request was given up".into());
        }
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
        _ if stream.turns.has_given_up.get() => reply(Some(CAPPED.into())),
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
    gateway: &Rc<Gateway>,
    stream: &Stream,
    name: &str,
    offset: u64,
    args: &Map,
) -> Result<Value, String> {
    let (sources, session) = (&gateway.sources, &stream.session);
    match name {
        "pillar" => {
            pillar::answer(gateway, session, (&sources.pillars, &sources.offers), args).await
        }
        "cp.push" => push::receive(gateway, stream, args).await.map(|()| true.into()),
        _ if name.starts_with("files.") || name == "cp.staged" => {
            Box::pin(files::serve(gateway, stream, name, offset, args)).await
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

pub(super) fn asker(session: &Session, args: &Map) -> Asker {
    match args.get("job").and_then(Value::as_int) {
        Some(jid) => Asker::Job(Jid(jid as u64)),
        None if session.names_jobs || !session.takes_jobs => Asker::Device,
        None => Asker::Unknown,
    }
}

pub(super) fn failure(name: &str, answer: Answer) -> String {
    match answer {
        Answer::Failed(reason) => reason,
        other => format!("the coordinator answered {name} with {other:?}"),
    }
}
