//! What agents can ask for: files, their pillar, the mine, and to send a file.

use std::fs::File;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use pinch_proto::fleet::ToAgent;
use pinch_proto::limits::ANSWER_BYTES;
use pinch_proto::{AgentId, Jid, Lane, Message};
use pinch_roots::Served;
use pinch_value::limits::WHOLE_BYTES;
use pinch_value::pack::{pack, unpack};
use pinch_value::{Map, Value, map};
use smol::unblock;

use super::streams::{Share, Stream};
use super::{mine, push};
use crate::daemon::Master;
use crate::limits::LONGEST_ABSENCE;

pub(super) async fn answer(
    master: Rc<Master>,
    stream: Stream,
    name: String,
    offset: u64,
    args: Map,
) {
    let packed = match serve(&master, &stream, name, offset, args).await {
        Ok(value @ (Value::Null | Value::Bool(_))) => pack_answer(&value),
        // Compressing a large one takes a while.
        Ok(value) => unblock(move || pack_answer(&value)).await,
        Err(error) => Err(error),
    };
    let reply = |error| Message::new(&ToAgent::Reply { stream: stream.id, error });
    let message = match packed {
        Ok(packed) => reply(None).with(packed),
        Err(error) => reply(Some(error.chars().take(2000).collect())),
    };
    stream.session.connection.send(Lane::Urgent, message);
}

fn pack_answer(value: &Value) -> Result<Vec<u8>, String> {
    match pack(value).map_err(|error| error.to_string())? {
        packed if packed.len() <= ANSWER_BYTES => Ok(packed),
        packed => Err(format!("the answer is {} bytes; the limit is {ANSWER_BYTES}", packed.len())),
    }
}

async fn serve(
    master: &Rc<Master>,
    stream: &Stream,
    name: String,
    offset: u64,
    args: Map,
) -> Result<Value, String> {
    let agent = &stream.session.id;
    log::debug!("{agent} asks for {name}");
    let send = async |file: Arc<File>| {
        let sent = stream.send_file(file, offset, &Share::of(&master.traffic)).await;
        sent.map_err(|error| format!("the master cannot read the file: {error}"))
    };
    match name.as_str() {
        "pillar" => {
            let pillar = pillar_of(master, agent.as_str(), args.get("pillarenv").into()).await?;
            Ok(pinch_runtime::pillar_answer(pillar, args.get("have")))
        }
        "cp.staged" => {
            let file = master.staged.open(args.str("token").unwrap_or_default()).map(Arc::new);
            send(file.ok_or("the pinch-cp that offered this file has ended")?)
                .await
                .map(Value::from)
        }
        "event.send" => crate::events::take_one(master, agent, args).await,
        "job.absence" => {
            let seconds = args.get("seconds").and_then(Value::as_int).unwrap_or_default();
            let time = Duration::from_secs(seconds.max(0) as u64).min(LONGEST_ABSENCE);
            if let Some(jid) = args.str("jid").and_then(|jid| jid.parse().ok()) {
                allow_absence(master, agent.clone(), jid, time).await;
            }
            Ok(Value::Null)
        }
        "cp.push" => push::receive(master, stream, &args).await.map(|()| true.into()),
        "mine.set" | "mine.get" | "mine.delete" => mine::serve(master, agent, &name, args).await,
        _ if name.starts_with("files.") => {
            let files = master.files.clone();
            match unblock(move || files.serve(&name, &args)).await? {
                Served::Value(value) => Ok(value),
                Served::File { file, reply } => send(Arc::new(file)).await.map(|()| reply),
            }
        }
        _ => Err(format!("this master does not know the request {name}")),
    }
}

/// A store that is in trouble must not keep a device from rebooting: memory then has to do.
async fn allow_absence(master: &Master, agent: AgentId, jid: Jid, time: Duration) {
    master.change_jobs(|jobs, now| jobs.allow_absence(&agent, jid, time, now));
    if let Err(error) = master.store.call(move |it| it.put_absence(jid, &agent, time)).await {
        log::warn!("job {jid}: a restart would cut short the wait for its device: {error}");
    }
}

/// Renders an agent's pillar from the grains that the master has for it.
pub async fn pillar_of(master: &Master, agent: &str, pillarenv: Value) -> Result<Map, String> {
    if !pinch_render::has_pillar(&master.config) {
        return Ok(Map::new());
    }
    let _turn = master.traffic.pillar_turn().await;
    let packed = master.fleet.borrow().agents.get(agent).map(|agent| agent.record.grains.clone());
    let grains = unpack(&packed.unwrap_or_default(), WHOLE_BYTES).ok().and_then(Value::into_map);
    let args =
        map! { "id" => agent, "grains" => grains.unwrap_or_default(), "pillarenv" => pillarenv };
    Ok(master.render.run("pillar", args).await?.into_map().unwrap_or_default())
}
