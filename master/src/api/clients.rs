//! Salt's clients: what each does with a lowstate, and the shape of its answer.

use std::rc::Rc;

use pinch_client::request::JobRequest;
use pinch_http::{Problem, Result};
use pinch_proto::{AgentId, Jid, Outcome, Status, control};
use pinch_runtime::{Args, ParamKind};
use pinch_value::{Map, Value, map};

use super::answer::Part;
use super::call::{Call, overdue};
use super::lowstate::{Client, Lowstate};
use crate::fleet::Resolved;
use crate::jobs::{News, Watch};
use crate::limits::WATCH_BYTES;
use crate::operations::permissions::family_of;
use crate::operations::runners::TABLES;
use crate::operations::{Admitted, Called, RunRequest, Trace};
use crate::store::{Body, Phase};

/// Gives one entry of the answer, or for a batch one for each agent.
pub(super) async fn run(call: &Call<'_>, mut low: Lowstate) -> Result<Vec<Part>> {
    let client = low.take_client()?;
    call.need_client(&[client])?;
    let is_full = low.take_flag("full_return");
    if client.is_local() {
        return local(call, client, low.into_job(client)?, is_full).await;
    }
    let function = low.take_function()?;
    let answer = match client {
        Client::Runner | Client::RunnerAsync => runner(call, client, &function, low, is_full).await,
        _ => wheel(call, client, &function, low.into_args()).await,
    };
    Ok(vec![answer?])
}

/// Waits until a job that has just been submitted is stored, if it must be.
pub(super) async fn recorded(call: &Call<'_>, jid: Jid) -> Result<Watch> {
    let jobs = &call.api.master.control.jobs;
    let watch = jobs.watch(jid, false);
    if let News::Trouble(trouble) = watch.next().await {
        jobs.change(|machine, now| machine.steer(jid, Phase::Cancelled, now)).ok();
        return Err(Problem::unavailable(format!("the job is not started: {trouble}")));
    }
    Ok(watch)
}

async fn local(
    call: &Call<'_>,
    client: Client,
    request: JobRequest,
    is_full: bool,
) -> Result<Vec<Part>> {
    let job: Admitted = match call.operations().execute(&call.principal, request).await {
        Err(refusal) if refusal.problem == control::Problem::NoMatch => {
            return Ok(Vec::from_iter((client != Client::LocalBatch).then(|| Map::new().into())));
        }
        admitted => admitted.map_err(|refusal| call.problem(refusal))?,
    };
    let watch = Rc::new(recorded(call, job.submit().map_err(Problem::unavailable)?).await?);
    let (jid, Resolved { ids, unknown, undecided }) = (watch.jid, job.resolved());
    if client == Client::LocalAsync {
        let ids: Value = ids.iter().map(AgentId::as_str).collect();
        return Ok(vec![map! { "jid" => jid.to_string(), "minions" => ids }.into()]);
    }
    let mut ended = call.wait(gather(&watch)).await?;
    let left_out = unknown.iter().map(|id| (id.to_string(), format!("{id} has no accepted key")));
    let left_out =
        left_out.chain(undecided.iter().map(|id| (id.to_string(), Resolved::why_undecided(id))));
    ended.extend(left_out.map(|(id, note)| Ended::absent(id, Outcome::Unreachable, &note)));
    let entries = ended.into_iter().map(|target| target.entry(jid, is_full));
    let held = |entries| Part::Held(Box::new(Part::Map(entries)), watch.clone());
    Ok(match client {
        Client::LocalBatch => entries.map(|entry| held(vec![entry])).collect(),
        _ => vec![held(entries.collect())],
    })
}

struct Ended {
    id: String,
    value: Part,
    retcode: i32,
    outputter: String,
}

impl Ended {
    fn absent(id: String, outcome: Outcome, note: &str) -> Self {
        let reason = match outcome {
            Outcome::Unreachable => "Not connected",
            Outcome::Lost => "No response",
            other => other.name(),
        };
        let value = format!("Minion did not return. [{reason}]\n{note}").trim_end().into();
        Self { id, value, retcode: 1, outputter: "no_return".into() }
    }

    fn entry(self, jid: Jid, is_full: bool) -> (String, Part) {
        if !is_full {
            return (self.id, self.value);
        }
        let mut about = map! { "jid" => jid.to_string(), "retcode" => self.retcode };
        about.extend((!self.outputter.is_empty()).then_some(("out", self.outputter)));
        (self.id, Part::beside(about, "ret", self.value))
    }
}

/// Every target, in the order they end. Only so many returns are kept; the store has the others.
async fn gather(watch: &Watch) -> Vec<Ended> {
    let (mut all, mut kept_bytes) = (Vec::new(), 0);
    loop {
        match watch.next().await {
            News::Finished => return all,
            News::Ended { agent, outcome, status: None, .. } => {
                all.push(Ended::absent(agent.to_string(), outcome, ""));
            }
            News::Ended { agent, outcome, status: Some(Status { note, .. }), body: Some(body) }
                if body.length() == 0 =>
            {
                all.push(Ended::absent(agent.to_string(), outcome, &note));
            }
            News::Ended { agent, outcome, status: Some(status), body } => {
                if let Some(Body::Inline(bytes)) = &body {
                    kept_bytes += bytes.len();
                }
                let body = body.filter(|_| kept_bytes <= WATCH_BYTES);
                // A failed health check, or a deadline, fails a job whose own code is 0.
                let is_hidden = status.retcode == 0 && outcome != Outcome::Succeeded;
                let (id, retcode) = (agent.to_string(), if is_hidden { 1 } else { status.retcode });
                let value = Part::Return(watch.jid, agent, body);
                all.push(Ended { id, value, retcode, outputter: status.outputter });
            }
            _ => {}
        }
    }
}

/// What Salt's `ret` event has, beside the return.
fn about(call: &Call<'_>, client: &str, function: &str, jid: &str, success: bool) -> Map {
    let now = jiff::Timestamp::from_microsecond(call.runtime().unix_micros()).unwrap_or_default();
    map! {
        "fun" => format!("{client}.{function}"),
        "jid" => jid,
        "user" => &*call.principal.user,
        "_stamp" => now.strftime("%Y-%m-%dT%H:%M:%S.%6f").to_string(),
        "success" => success,
    }
}

/// A call's return, and whether it has succeeded. As in Salt, a failure is the return.
async fn outcome(call: &Call<'_>, called: Called) -> Result<(Part, bool)> {
    match call.unless_denied(call.wait(called.answer()).await?)? {
        Ok(answer) => Ok((Part::of(answer.tree)?, answer.retcode == 0)),
        Err(reason) => Ok((reason.into(), false)),
    }
}

fn jid_of(called: &Called) -> String {
    called.jid.or(called.announced).map(|jid| jid.to_string()).unwrap_or_default()
}

async fn runner(
    call: &Call<'_>,
    client: Client,
    function: &str,
    mut low: Lowstate,
    is_full: bool,
) -> Result<Part> {
    if family_of(function) != "runner" {
        return Err(Problem::bad_request(format!("'{function:.200}' is for the wheel client")));
    }
    let is_async = client == Client::RunnerAsync;
    let timeout = low.take_time("timeout")?;
    let trace = match function {
        _ if is_async || call.operations().is_hosted(function) => Trace::Job(Map::new()),
        // A listener would only hear of itself.
        "event.read" => Trace::Nothing,
        _ => Trace::Events("run"),
    };
    let called = call
        .execute(RunRequest { function: function.into(), args: low.into_args(), trace })
        .await?;
    let jid = jid_of(&called);
    if is_async {
        return Ok(map! { "tag" => format!("salt/run/{jid}"), "jid" => jid }.into());
    }
    let (value, success) = match timeout {
        Some(time) => {
            call.runtime().within(time, outcome(call, called)).await.ok_or_else(overdue)?
        }
        None => outcome(call, called).await,
    }?;
    if !is_full {
        return Ok(value);
    }
    let data = Part::beside(about(call, "runner", function, &jid, success), "return", value);
    Ok(Part::map([("tag", format!("salt/run/{jid}/ret").into()), ("data", data)]))
}

/// Clients give the wheel what they like, such as a `match` for every function.
pub(super) fn without_surplus(function: &str, mut args: Args) -> Args {
    if let Some(runner) =
        TABLES.iter().copied().flatten().find(|it| it.declaration.name == function)
    {
        let params = runner.declaration.params;
        args.named.retain(|name, _| {
            params
                .iter()
                .any(|param| param.kind == ParamKind::Extra || name.as_str() == Some(param.name))
        });
    }
    args
}

async fn wheel(call: &Call<'_>, client: Client, function: &str, args: Args) -> Result<Part> {
    // A user's own runner is not on the wheel, whatever its name.
    let is_known = family_of(function) == "wheel" && !call.operations().is_hosted(function);
    let (args, trace) = (without_surplus(function, args), Trace::Events("wheel"));
    let called = match is_known {
        true => Some(call.execute(RunRequest { function: function.into(), args, trace }).await?),
        false => None,
    };
    let jid =
        called.as_ref().map_or_else(|| call.api.master.control.jobs.next_jid().to_string(), jid_of);
    let (tag, unknown) =
        (format!("salt/wheel/{jid}"), format!("'{function:.200}' is not available."));
    let (value, success) = match (called, client) {
        (None, Client::WheelAsync) => return Err(Problem::bad_request(unknown)),
        (None, _) => (unknown.into(), false),
        (Some(_), Client::WheelAsync) => return Ok(map! { "tag" => tag, "jid" => jid }.into()),
        (Some(called), _) => outcome(call, called).await?,
    };
    let mut data = about(call, "wheel", function, &jid, success);
    data.insert("tag", &tag);
    Ok(Part::map([("tag", tag.into()), ("data", Part::beside(data, "return", value))]))
}
