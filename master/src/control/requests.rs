//! From a request on the socket to one for the gate.

use pinch_client::request::{JobRequest, Target};
use pinch_proto::control::ToCommand;
use pinch_runtime::Args;
use pinch_value::{Map, Value};

use super::answer::Reply;
use super::resume::Resume;
use super::{Control, job, listen};
use crate::events::Cause;
use crate::operations::{
    Answer, Called, Nested, Origin, Principal, Refusal, RunRequest, Trace, Tree,
};

/// Takes out of a request the keys that say who is asking.
pub(super) fn principal(
    control: &Control,
    request: &mut Map,
    caller: Option<&Principal>,
) -> Result<Principal, Refusal> {
    let [credential, user, is_nested, cause] = ["credential", "user", "nested", "cause"]
        .map(|key| request.remove(key).unwrap_or_default());
    if let Some(caller) = caller {
        return Ok(caller.clone());
    } else if let Some(secret) = credential.as_str() {
        return Ok(control.operations.holder_of(secret)?);
    }
    let console = Principal::console(user.as_str().unwrap_or("unknown"));
    Ok(console.caused_by(Cause::from_value(&cause), is_nested.truthy()))
}

pub(super) fn refuse_the_rest(request: &Map) -> Result<(), Refusal> {
    let unknown = request.keys().next();
    unknown.map_or(Ok(()), |key| Err(Refusal::usage(format!("this request has no option '{key}'"))))
}

pub(super) fn take_flag(request: &mut Map, key: &str) -> bool {
    request.remove(key).is_some_and(|flag| flag.truthy())
}

/// The function and the arguments of a runner's call, which are all that may be left of a request.
fn call(mut request: Map) -> Result<(String, Args), Refusal> {
    let [function, args] = ["fun", "arg"].map(|key| request.remove(key).unwrap_or_default());
    refuse_the_rest(&request)?;
    let args = if let Value::List(items) = args { items } else { Vec::new() };
    Ok((function.to_string(), Args::from_list(args)))
}

pub(super) async fn job(
    reply: &mut Reply<'_>,
    principal: &Principal,
    mut request: Map,
) -> Result<(), Refusal> {
    let (is_async, resume) = (take_flag(&mut request, "async"), Resume::take(&mut request));
    let request = JobRequest::from_map(request).map_err(Refusal::usage)?;
    job::start(reply, principal, request, is_async, &resume).await
}

pub(super) async fn targets(
    reply: &mut Reply<'_>,
    principal: &Principal,
    mut request: Map,
) -> Result<(), Refusal> {
    let (target, _) = (Target::take(&mut request), Resume::take(&mut request));
    refuse_the_rest(&request)?;
    let ids = reply.control.operations.execute(principal, target).await?;
    reply.answer(Answer::from(ids.iter().map(|id| id.as_str()).collect::<Value>())).await
}

pub(super) async fn nested(
    reply: &mut Reply<'_>,
    principal: &Principal,
    request: Map,
) -> Result<(), Refusal> {
    let (function, args) = call(request)?;
    reply.control.operations.execute(principal, Nested { function, args }).await?;
    reply.answer(Value::from(true).into()).await
}

pub(super) async fn run(
    reply: &mut Reply<'_>,
    principal: &Principal,
    mut request: Map,
) -> Result<(), Refusal> {
    let (operations, is_async) = (&reply.control.operations, take_flag(&mut request, "async"));
    let resume = Resume::take(&mut request);
    let (function, args) = call(request)?;
    resume.may_call(&function)?;
    // Key changes fire their own events, and a reader of events would only hear of its own call.
    let is_quiet =
        function.starts_with("key.") || matches!(&*function, "state.event" | "event.read");
    // What a pillar asks for is part of it, and is asked for again for each device.
    let trace = if principal.origin == Origin::Pillar {
        Trace::Nothing
    } else if is_async || operations.is_hosted(&function) {
        Trace::Job(Map::new())
    } else if principal.is_nested || is_quiet {
        Trace::Nothing
    } else {
        Trace::Events("run")
    };
    let called = operations.execute(principal, RunRequest { function, args, trace }).await?;
    match called.jid {
        Some(jid) if is_async => return reply.answer(Called::receipt(jid)).await,
        Some(jid) => reply.send(&ToCommand::Recorded { jid }).await,
        None => {}
    }
    let answer = called.answer().await?;
    match answer.tree {
        Tree::Job(jid) => job::attach(reply, principal, jid, &resume).await,
        Tree::Events(listening) => listen::stream(reply, listening).await,
        Tree::Lines(rows) => listen::lines(reply, *rows).await,
        _ => reply.answer(answer).await,
    }
}
