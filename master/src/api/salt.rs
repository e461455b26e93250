//! salt-api's routes for lowstates, jobs, minions, keys, webhooks and files.

use pinch_http::{Format, Problem, Response, Result, StatusCode, files, header};
use pinch_runtime::{Args, args};
use pinch_value::{Map, Value, map};

use super::answer::Part;
use super::call::Call;
use super::lowstate::{self, Client, Lowstate};
use super::routes::Needs;
use super::{clients, sessions};
use crate::limits::HELD_ANSWER_BYTES;
use crate::operations::{Hook, Principal, Trace};

const START_TIME: &str = "%Y, %b %d %H:%M:%S.%6f";

pub(super) async fn welcome(call: &mut Call<'_>) -> Result<Response> {
    let clients: Value = Client::ALL.into_iter().map(|(_, name)| name).collect();
    Ok(call.request.format()?.respond(map! { "return" => "Welcome", "clients" => clients }))
}

async fn posted_lowstates(call: &mut Call<'_>) -> Result<Vec<Lowstate>> {
    let posted = call.posted(usize::MAX).await?;
    call.decode(posted, |body, posted| lowstate::read(body, &posted, None)).await
}

/// All are carried out before any is written, so that a refusal of the last is still the status.
async fn carry_out(call: &mut Call<'_>, lowstates: Vec<Lowstate>) -> Result<Vec<Part>> {
    let (mut answers, mut held_bytes, mut shown) = (Vec::new(), 0, None);
    for (done, low) in lowstates.into_iter().enumerate() {
        if held_bytes > HELD_ANSWER_BYTES {
            let message = format!(
                "the answers to the first {done} lowstates are too large; the rest have not run"
            );
            return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, message));
        }
        // A password takes long to check, so that is done once for a run of the same.
        if call.route.needs == Needs::Credentials && shown.as_ref() != Some(&low.credentials) {
            call.principal = sessions::principal(call, &low.credentials).await?;
            shown = Some(low.credentials.clone());
        }
        let parts = clients::run(call, low).await?;
        held_bytes += parts.iter().map(Part::weight).sum::<usize>();
        answers.extend(parts);
        smol::future::yield_now().await;
    }
    Ok(answers)
}

async fn answer(call: &mut Call<'_>, format: Format, lowstates: Vec<Lowstate>) -> Result<Response> {
    let answers = carry_out(call, lowstates).await?;
    call.respond(format, Part::map([("return", Part::List(answers))])).await
}

pub(super) async fn lowstates(call: &mut Call<'_>) -> Result<Response> {
    let (format, lowstates) = (call.request.format()?, posted_lowstates(call).await?);
    answer(call, format, lowstates).await
}

pub(super) async fn minions(call: &mut Call<'_>) -> Result<Response> {
    let target = call.parts.first().map_or("*", String::as_str);
    let low = Lowstate::of(Client::Local, "grains.items", map! { "tgt" => target });
    answer(call, call.request.format()?, vec![low]).await
}

pub(super) async fn start_jobs(call: &mut Call<'_>) -> Result<Response> {
    let (format, posted) = (call.request.format()?, call.posted(usize::MAX).await?);
    let read = |body, posted| lowstate::read(body, &posted, Some(Client::LocalAsync));
    let lowstates = call.decode(posted, read).await?;
    let started =
        Vec::from_iter(carry_out(call, lowstates).await?.into_iter().map(Part::into_value));
    let link = |jid| map! { "href" => call.link(&format!("/jobs/{jid}")) };
    let links: Value = started.iter().filter_map(|job| job.get("jid")).map(link).collect();
    let answer = map! { "return" => started, "_links" => map! { "jobs" => links } };
    Ok(call.respond(format, answer.into()).await?.status(StatusCode::ACCEPTED))
}

/// Calls the runner that the route names. Clients poll these routes, so that leaves no event.
async fn ask(call: &Call<'_>, client: Client, args: Args) -> Result<Result<Part, String>> {
    let Needs::Runner(function) = call.route.needs else {
        unreachable!("the route names a runner")
    };
    call.need_client(&[client])?;
    match call.run(function, args, Trace::Nothing).await? {
        Ok(answer) => Part::of(answer.tree).map(Ok),
        Err(reason) => Ok(Err(reason)),
    }
}

pub(super) async fn jobs(call: &mut Call<'_>) -> Result<Response> {
    let format = call.request.format()?;
    let jobs = ask(call, Client::Runner, args![]).await?.map_err(Problem::unavailable)?;
    call.respond(format, Part::map([("return", Part::List(vec![jobs]))])).await
}

pub(super) async fn job(call: &mut Call<'_>) -> Result<Response> {
    let format = call.request.format()?;
    let unknown = |reason| {
        let start = call
            .part()
            .parse()
            .map(|jid: pinch_proto::Jid| jid.time().strftime(START_TIME).to_string());
        Part::from(map! {
            "jid" => call.part(), "Function" => "unknown-function", "Arguments" => Value::List(Vec::new()),
            "Target" => "unknown-target", "Target-type" => "", "User" => "unknown", "StartTime" => start.unwrap_or_default(),
            "Result" => Map::new(), "Error" => reason,
        })
    };
    let info = ask(call, Client::Runner, args![call.part()]).await?.unwrap_or_else(unknown);
    let results = info.get("Result").map_or(&[][..], Part::entries).iter();
    let returns =
        results.filter_map(|(id, result)| Some((id.clone(), result.get("return")?.clone())));
    let returns = Part::List(vec![Part::Map(returns.collect())]);
    call.respond(format, Part::map([("info", Part::List(vec![info])), ("return", returns)])).await
}

pub(super) async fn keys(call: &mut Call<'_>) -> Result<Response> {
    let format = call.request.format()?;
    let args = Args { positional: call.parts.iter().map(Into::into).collect(), named: Map::new() };
    let keys = ask(call, Client::Wheel, args).await?.map_err(Problem::bad_request)?;
    call.respond(format, Part::map([("return", keys)])).await
}

pub(super) async fn make_key(call: &mut Call<'_>) -> Result<Response> {
    let mut low = posted_lowstates(call)
        .await?
        .into_iter()
        .next()
        .ok_or(Problem::bad_request("the body is empty"))?;
    call.principal = sessions::principal(call, &low.credentials).await?;
    call.need_client(&[Client::Wheel])?;
    let id = low
        .keys
        .remove("mid")
        .or(low.keys.remove("id_"))
        .ok_or(Problem::bad_request("mid is missing"))?;
    low.keys.insert("id_", &id);
    let args = clients::without_surplus("key.gen_accept", low.into_args());
    let made = call.run("key.gen_accept", args, Trace::Events("wheel")).await?;
    let pair = Part::of(made.map_err(Problem::bad_request)?.tree)?.into_value();
    let mut archive = tar::Builder::new(Vec::new());
    for (name, key, mode) in [("minion.pub", "pub", 0o644), ("minion.pem", "priv", 0o600)] {
        let taken = || {
            Problem::new(StatusCode::CONFLICT, format!("{id} has a key; force=true replaces it"))
        };
        let (text, mut entry) =
            (pair.get(key).and_then(Value::as_bytes).ok_or_else(taken)?, tar::Header::new_ustar());
        entry.set_size(text.len() as u64);
        entry.set_mode(mode);
        entry.set_uid(0);
        entry.set_gid(0);
        entry.set_mtime(call.runtime().unix_time().as_secs());
        archive.append_data(&mut entry, name, text).map_err(Problem::unavailable)?;
    }
    let name = format!(
        "attachment; filename=\"saltkeys-{}.tar\"",
        pinch_http::formats::escaped(&id.to_string())
    );
    let archive = archive.into_inner().map_err(Problem::unavailable)?;
    Ok(Response::new("application/x-tar", archive).with(header::CONTENT_DISPOSITION, &name))
}

/// As Python's `str.title`, which is how reactions know a header.
fn title_case(name: &str) -> String {
    let after_letter = |at: usize| at > 0 && name.as_bytes()[at - 1].is_ascii_alphabetic();
    name.char_indices()
        .map(|(at, it)| if after_letter(at) { it } else { it.to_ascii_uppercase() })
        .collect()
}

pub(super) async fn hook(call: &mut Call<'_>) -> Result<Response> {
    if call.is_open() {
        call.principal = Principal::webhook(Some(call.address));
    }
    let (format, posted) = (call.request.format()?, call.posted(usize::MAX).await?);
    let shape = |post: Value, posted: super::call::Posted| {
        Ok(
            map! { "body" => posted.text, "post" => if post.truthy() { post } else { Map::new().into() } },
        )
    };
    let mut data = call.decode(posted, shape).await?;
    let sent = call.request.head.headers.iter();
    let mut headers: Map = sent
        .map(|(name, value)| {
            (title_case(name.as_str()), String::from_utf8_lossy(value.as_bytes()).into_owned())
        })
        .collect();
    headers.insert("Remote-Addr", call.address.to_string());
    data.insert("headers", headers);
    let tag =
        call.parts.iter().fold("salt/netapi/hook".into(), |tag, part| format!("{tag}/{part}"));
    call.execute(Hook { tag, data }).await?;
    Ok(format.respond(map! { "success" => true }))
}

pub(super) async fn app(call: &mut Call<'_>) -> Result<Response> {
    let page =
        files::serve(call.request, call.api.settings.app.clone().unwrap_or_default()).await?;
    Ok(page.with(header::VARY, "Accept"))
}

pub(super) async fn favicon(call: &mut Call<'_>) -> Result<Response> {
    files::serve(call.request, call.api.settings.favicon.clone().unwrap_or_default()).await
}

pub(super) async fn static_file(call: &mut Call<'_>) -> Result<Response> {
    let folder = call
        .api
        .settings
        .static_files
        .as_deref()
        .ok_or(Problem::not_found("there are no files"))?;
    files::serve(call.request, files::below(folder, &call.parts)?).await
}
