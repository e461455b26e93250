//! One job: its devices, and their answers. And one device's answer by itself.

use std::collections::BTreeMap;
use std::rc::Rc;

use maud::{Markup, html};
use pinch_http::{Problem, Result};
use pinch_proto::Outcome;
use pinch_value::Value;

use super::jobs::{self, arguments, masked};
use super::map;
use super::rollout::Rollout;
use crate::console::answers::{Answers, Kind, mishap};
use crate::console::command::Command;
use crate::console::fields::{link, return_link};
use crate::console::layout::Page;
use crate::console::routes::{Reply, Served};
use crate::console::text::{self, number};
use crate::console::ui::{self, Tone};
use crate::console::{Visit, problem, steps};
use crate::history::words;
use crate::limits::SHOWN_TEXT_BYTES;
use crate::operations::views::{ShowJob, ShownJob};
use crate::store::State;

/// Groups on one page, and the devices that each names.
const GROUPS: usize = 20;
const NAMED: usize = 8;

pub(in crate::console) async fn find(visit: &Visit<'_>, jid: &str) -> Result<ShownJob> {
    let found = visit.execute(ShowJob(jid.parse().map_err(Problem::not_found)?)).await?;
    found.ok_or_else(|| {
        Problem::not_found(format!("job {jid} has left the job cache, or you may not read it"))
    })
}

/// The devices of a group, each a link to its own answer.
fn members(shown: &ShownJob, places: &[u32], all: String) -> Markup {
    let mut first = places.to_vec();
    first.sort_unstable();
    html! {
        p.members {
            a href=(all) { strong { (text::devices(places.len())) } }
            @for target in first.iter().take(NAMED).map(|place| &shown.targets()[*place as usize]) {
                a.chip href=(return_link(shown.job.jid, target.agent.as_str())) { (target.agent.as_str()) }
            }
            @if places.len() > NAMED { span.about { "and " (number(places.len() - NAMED)) " more" } }
        }
    }
}

fn explain(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Succeeded | Outcome::Failed => "",
        Outcome::Unreachable => {
            "It was offline, and was sent nothing. A job can wait for such devices."
        }
        Outcome::TimedOut => "It was stopped at the job's deadline.",
        Outcome::Lost => {
            "It was sent the job and went silent. Its answer shows here if it comes later."
        }
        Outcome::Interrupted => "Power loss or a crash cut the job short.",
        Outcome::Cancelled => "The job was cancelled before it had ended there.",
        Outcome::Expired => "It stayed away for as long as the job could wait.",
        Outcome::Skipped => "The job did not start there.",
        Outcome::Reverted => "The device undid the run.",
    }
}

fn mishap_line(outcome: Outcome, note: &str) -> Markup {
    let words = if note.is_empty() { explain(outcome) } else { note };
    html! { div.step { div.title { (ui::outcome(outcome.name())) span.comment { (text::cut(words.into(), 2000)) } } } }
}

fn download_link(shown: &ShownJob, place: usize) -> Markup {
    let target = &shown.targets()[place];
    let to = return_link(shown.job.jid, target.agent.as_str()) + "/download";
    html! { a.button href=(to) download { "Download " bdi { (target.agent.as_str()) } } }
}

async fn results(visit: &Visit<'_>, shown: &Rc<ShownJob>) -> (Markup, bool) {
    let (answers, jid) = (Answers::of(visit, shown).await, shown.job.jid.to_string());
    let groups = answers.groups();
    let mut mishaps = BTreeMap::<_, Vec<u32>>::new();
    for (place, target) in (0..).zip(shown.targets()) {
        mishap(target).into_iter().for_each(|(outcome, note)| {
            mishaps.entry((outcome as usize, note)).or_default().push(place)
        });
    }
    // Each has its place in the order, and is drawn only if it is on this page.
    let mut rows: Vec<(_, Box<dyn Fn() -> Markup + '_>)> = Vec::new();
    for ((outcome, note), places) in &mishaps {
        let (outcome, jid) = (Outcome::ALL[*outcome], &jid);
        let kind = if outcome.is_failure() { Kind::Failure } else { Kind::Others };
        rows.push(((kind, i64::MAX, usize::MAX - places.len(), places.first()), Box::new(move || html! {
            (members(shown, places, link("devices", [("job", jid), ("outcome", outcome.name())])))
            (mishap_line(outcome, note))
        })));
    }
    for (key, group) in &groups.by_key {
        let jid = &jid;
        rows.push(((group.kind, group.order, usize::MAX - group.members.len(), group.members.iter().min()), Box::new(move || html! {
            (members(shown, &group.members, link("devices", [("job", jid), ("answer", &format!("{:.24}", key.to_string()))])))
            div.answer { (group.markup) }
            @if group.kind == Kind::Large {
                div.actions.start { @for place in group.members.iter().take(NAMED) { (download_link(shown, *place as usize)) } }
            }
        })));
    }
    rows.sort_by_key(|(order, _)| *order);
    let (unread, skipped) =
        (groups.unread(shown).count(), visit.fields.skipped(GROUPS, rows.len()));
    let beside = html! {
        span.about role="status" {
            @if let Some(trouble) = &groups.trouble { "Cannot read on: " (trouble) }
            @else if unread > 0 { "Reading " (text::count(unread, "more answer")) "…" }
            @else { "Grouped by identical answer" }
        }
    };
    let body = html! {
        @if rows.is_empty() { (ui::empty("No answer yet", "Answers show here as they come. The job goes on if you leave.")) }
        @else { div.rows { @for (_, row) in rows.iter().skip(skipped).take(GROUPS) { div.group { (row()) } } } }
        (ui::pager(skipped, GROUPS, rows.len(), |skip| link(&format!("jobs/{jid}"), [("skip", &skip.to_string())])))
    };
    (ui::card("answers", "Answers", beside, body), unread > 0)
}

fn about(shown: &ShownJob, now: i64) -> Markup {
    let (job, request) = (&shown.job, masked(&shown.job));
    html! {
        code { (text::cut(format!("{} {}", job.function, words(arguments(&request))).trim_end().into(), 400)) }
        " on " bdi { (jobs::target(job, &request)) } ", by " bdi { (jobs::who(&request)) } ", " (jobs::began(job, now))
    }
}

pub(in crate::console) async fn page(visit: &Visit<'_>) -> Result<Served> {
    let shown = Rc::new(find(visit, &visit.parts[0]).await?);
    let (job, progress) = (&shown.job, shown.progress());
    // A click on a large map names a place.
    if let Some(target) = visit.fields.parsed::<usize>("at").and_then(|at| shown.targets().get(at))
    {
        return Ok(visit.redirect(&return_link(job.jid, target.agent.as_str())).into());
    }
    let rollout = Rollout::of(&shown, progress);
    let actions = match &rollout {
        Some(rollout) => rollout.actions(visit).await?,
        None if job.finished.is_none() && visit.may("rollout.cancel") => {
            ui::action(&link("do/cancel", [("it", &job.jid.to_string())]), "Cancel")
        }
        None => html! {},
    };
    let (results, is_reading) = match job.is_on_master() {
        true => (one_return(visit, &shown, 0).await?, false),
        false => results(visit, &shown).await,
    };
    let title = html! { (jobs::title(job)) " " (jobs::standing(job, Some(&progress))) };
    let body = html! {
        (ui::heading(title, about(&shown, visit.now()), actions))
        @if let Some(rollout) = &rollout { (rollout.notice()) (rollout.rules()) }
        @if !job.is_on_master() { (map::card(&shown, &progress, rollout.as_ref().map_or(&[], |it| &it.canaries))) }
        (results)
        @if !job.is_on_master() { (Command::runner("rollout.attach").word(&job.jid.to_string()).flag("--out=grouped", None)) }
    };
    let every = if job.finished.is_none() || is_reading { 1 } else { 10 };
    Ok(Page::new("Jobs", jobs::title(job), body).every(every).into())
}

/// A card with all of one target's return.
pub(super) async fn one_return(
    visit: &Visit<'_>,
    shown: &ShownJob,
    place: usize,
) -> Result<Markup> {
    let (job, target) = (&shown.job, &shown.targets()[place]);
    let show = |_: &_, value: std::io::Result<Value>| {
        let fits =
            |it: &Value| steps::steps(it).is_some() || text::plain(it).len() <= SHOWN_TEXT_BYTES;
        value.ok().filter(fits).map(|value| steps::whole_return(&value))
    };
    let answer = match target.length {
        0 => None,
        _ => Some(shown.read(&[place], show).await.map_err(problem)?.pop().flatten()),
    };
    let to = return_link(job.jid, target.agent.as_str()) + "/download";
    Ok(html! {
        section.card #content {
            header {
                p { (ui::outcome(ui::state_name(target.state))) " " a href={ "jobs/" (job.jid) } { (jobs::title(job)) }
                    span.about { ", by " bdi { (jobs::who(&job.request())) } ", " (jobs::began(job, visit.now())) } }
                div.actions { @if answer.is_some() { a.button href=(to) download { "Download" } } }
            }
            @if let Some((outcome, note)) = mishap(target) { div.body { (mishap_line(outcome, note)) } }
            @match answer {
                Some(Some(answer)) => (answer),
                Some(None) => (ui::empty("This answer cannot be shown here", "It is too large, or damaged. Download it, as JSON.")),
                None if matches!(target.state, State::Ended(_)) => {},
                None => div.body { (ui::notice(Tone::of_state(target.state), "It has not answered yet. Its answer shows here when it comes.")) },
            }
        }
        (Command::runner("jobs.lookup_jid").word(&job.jid.to_string()))
    })
}

async fn find_target(visit: &Visit<'_>) -> Result<(ShownJob, usize)> {
    let shown = find(visit, &visit.parts[0]).await?;
    let place =
        shown.place_of(&visit.parts[1]).ok_or(Problem::not_found("this job has no such device"))?;
    Ok((shown, place))
}

pub(in crate::console) async fn one_device(visit: &Visit<'_>) -> Result<Page> {
    let (shown, place) = find_target(visit).await?;
    let (id, is_open) = (&visit.parts[1], !matches!(shown.targets()[place].state, State::Ended(_)));
    let actions = html! { @if !shown.job.is_on_master() { a.button href=(crate::console::fields::device_link(id)) { "Open the device" } } };
    let body = html! { (ui::heading(id, about(&shown, visit.now()), actions)) (one_return(visit, &shown, place).await?) };
    Ok(Page::new("Jobs", format!("{id} · {}", jobs::title(&shown.job)), body).every(if is_open {
        1
    } else {
        30
    }))
}

pub(in crate::console) async fn download(visit: &Visit<'_>) -> Result<Served> {
    let (shown, place) = find_target(visit).await?;
    match &shown.targets()[place] {
        target if target.length == 0 => Err(Problem::not_found("it has given no answer")),
        target => Ok(Served::Reply(Reply::Download(shown.job.jid, target.agent.clone()))),
    }
}
