//! The requests of `pinch-shell` and `pinch-cp --pull`.

use std::io::Read;

use pinch_proto::control::ToCommand;
use pinch_proto::limits::FRAME_BYTES;
use pinch_session::record::Purpose;
use pinch_value::{Map, Value, map};

use super::answer::Reply;
use super::requests::{refuse_the_rest, take_flag};
use crate::limits::READ_BYTES;
use crate::operations::{
    Attached, CheckShell, EndShell, OpenShell, Principal, Refusal, ReplayShell, ResumeShell,
};
use crate::store::ShellId;

fn opening(mut request: Map) -> Result<OpenShell, Refusal> {
    let [id, purpose] = ["id", "purpose"].map(|key| request.remove(key).unwrap_or_default());
    let waits = take_flag(&mut request, "wait");
    refuse_the_rest(&request)?;
    let agent = id.as_str().unwrap_or_default().parse().map_err(Refusal::usage)?;
    let purpose = purpose.as_bytes().and_then(Purpose::unpack);
    let unknown = || Refusal::usage("this master does not know that kind of session".into());
    Ok(OpenShell { agent, purpose: purpose.ok_or_else(unknown)?, waits })
}

fn session(mut request: Map) -> Result<ShellId, Refusal> {
    let id = request.remove("session").unwrap_or_default();
    refuse_the_rest(&request)?;
    id.as_str().unwrap_or_default().parse().map_err(Refusal::usage)
}

/// If it gives an attachment, the connection is to carry that and nothing else from now on.
pub(super) async fn answer(
    reply: &mut Reply<'_>,
    principal: &Principal,
    name: &str,
    mut request: Map,
) -> Result<Option<Attached>, Refusal> {
    let operations = &reply.control.operations;
    let attached = match name {
        "shell.open" => operations.execute(principal, opening(request)?).await?,
        "shell.resume" => {
            let has_begun = take_flag(&mut request, "begun");
            operations.execute(principal, ResumeShell { id: session(request)?, has_begun }).await?
        }
        "shell.check" => {
            operations.execute(principal, CheckShell(opening(request)?)).await?;
            return reply.answer(Value::from(true).into()).await.map(|()| None);
        }
        "shell.end" => {
            let is_client = !take_flag(&mut request, "from_outside");
            let is_told = operations
                .execute(principal, EndShell { id: session(request)?, is_client })
                .await?;
            return reply.answer(Value::from(is_told).into()).await.map(|()| None);
        }
        "shell.replay" => return replay(reply, principal, session(request)?).await.map(|()| None),
        _ => return Err(format!("this master does not know the request {name}").into()),
    };
    let opened = map! {
        "session" => attached.id().to_string(),
        "linger" => i64::try_from(attached.linger().as_millis()).unwrap_or(i64::MAX),
        "recorded" => attached.is_recorded(),
    };
    reply.answer(opened.into()).await?;
    reply.connection.flushed().await;
    Ok(Some(attached))
}

async fn replay(reply: &mut Reply<'_>, principal: &Principal, id: ShellId) -> Result<(), Refusal> {
    let mut cast = reply.control.operations.execute(principal, ReplayShell(id)).await?;
    loop {
        let read = reply.control.runtime.unblock(move || {
            let mut bytes = Vec::new();
            cast.by_ref().take(READ_BYTES as u64).read_to_end(&mut bytes).map(|_| (cast, bytes))
        });
        let bytes;
        (cast, bytes) =
            read.await.map_err(|error| format!("cannot read the recording: {error}"))?;
        if bytes.is_empty() {
            reply.send(&ToCommand::Done { retcode: 0 }).await;
            return Ok(());
        }
        for piece in bytes.chunks(FRAME_BYTES / 2) {
            reply.send_with(&ToCommand::Text, piece.into()).await;
        }
    }
}
