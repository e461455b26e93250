//! The list of jobs, and a job as a line in other lists.

use maud::{Markup, html};
use pinch_http::Result;
use pinch_pattern::{glob, has_wildcards};
use pinch_proto::{Jid, Outcome};
use pinch_value::{Map, Value};

use crate::console::Visit;
use crate::console::command::Command;
use crate::console::layout::Page;
use crate::console::text::{self, number};
use crate::console::ui::{self, Input, Tone};
use crate::events::hide_pillar;
use crate::history::words;
use crate::limits::LOOK_TIME;
use crate::operations::views::{CountOutcomes, ListJobs, Progress};
use crate::store::{JobRecord, Phase, is_test_run};

pub(super) struct Listed {
    pub job: JobRecord,
    /// `None` until there has been time to count.
    progress: Option<Progress>,
}

/// A page of jobs, and where the next begins.
pub(super) async fn list(
    visit: &Visit<'_>,
    before: Option<Jid>,
    only_rollouts: bool,
    most: usize,
    wanted: impl Fn(&JobRecord) -> bool,
) -> Result<(Vec<Listed>, Option<Jid>)> {
    let page = visit.execute(ListJobs { before, only_rollouts, most, wanted }).await?;
    let (runtime, memory) = (&visit.console.runtime, &visit.console.memory);
    let (deadline, may_count, mut all) =
        (runtime.now() + LOOK_TIME, visit.may("rollout.show"), Vec::new());
    for job in page.jobs {
        let key = (job.jid, visit.principal.account_name());
        let mut progress = memory.counted(runtime, &key);
        if progress.is_none() && may_count && (job.finished.is_none() || runtime.now() < deadline) {
            let counted = *progress.insert(visit.execute(CountOutcomes(&job)).await?);
            job.finished.inspect(|_| memory.keep_count(key, counted));
        }
        all.push(Listed { job, progress });
    }
    Ok((all, page.next))
}

pub(super) fn arguments(request: &Map) -> &[Value] {
    request.get("arg").and_then(Value::as_list).unwrap_or_default()
}

/// Its request, without what someone at the next desk should not read.
pub(super) fn masked(job: &JobRecord) -> Map {
    let mut request = job.request();
    hide_pillar(&mut request);
    request
}

pub(super) fn title(job: &JobRecord) -> String {
    let request = job.request();
    match request
        .str("release")
        .filter(|_| ["state.apply", "state.highstate", "state.test"].contains(&&*job.function))
    {
        Some(release) if is_test_run(&job.function, arguments(&request)) => {
            format!("Plan for {release}")
        }
        Some(release) => format!("Rollout of {release}"),
        None => text::cut(job.function.clone(), 100),
    }
}

pub(super) fn target(job: &JobRecord, request: &Map) -> String {
    match request.get("tgt") {
        _ if job.is_on_master() => "the master".into(),
        Some(Value::List(ids)) if ids.len() > 3 => format!("a list of {}", number(ids.len())),
        Some(Value::List(ids)) => Vec::from_iter(ids.iter().map(Value::to_string)).join(", "),
        other => text::cut(other.map(Value::to_string).unwrap_or_default(), 100),
    }
}

pub(super) fn who(request: &Map) -> String {
    match request.get("schedule") {
        Some(name) => text::cut(format!("schedule {name}"), 100),
        None => request.str("user").unwrap_or("unknown").into(),
    }
}

pub(super) fn began(job: &JobRecord, now: i64) -> Markup {
    text::ago((job.jid.0 / 1_000_000) as i64, now)
}

pub(super) fn standing(job: &JobRecord, progress: Option<&Progress>) -> Markup {
    let (tone, words) = match (job.phase, job.finished, progress) {
        (Phase::Halted, ..) => (Tone::Bad, "Halted"),
        (Phase::Cancelled, ..) => (Tone::Warn, "Cancelled"),
        (Phase::Paused, None, _) => (Tone::Held, "Paused"),
        (_, None, _) => (Tone::Busy, "Running"),
        (.., None) => (Tone::Idle, "Finished"),
        (.., Some(it)) if it.failures() == it.total() => (Tone::Bad, "Failed"),
        (.., Some(it)) if it.failures() > 0 => (Tone::Bad, "Some failed"),
        (.., Some(it)) if it.with(Outcome::Succeeded) == 0 => (Tone::Warn, "Not run"),
        (.., Some(it)) if it.with(Outcome::Succeeded) < it.total() => (Tone::Warn, "Some not run"),
        _ => (Tone::Good, "Succeeded"),
    };
    ui::badge(tone, words)
}

pub(super) fn bar(progress: &Progress) -> Markup {
    let (good, bad) = (progress.with(Outcome::Succeeded), progress.failures());
    let not_run = progress.done() - good - bad;
    ui::bar(
        &[
            (Tone::Good, good),
            (Tone::Bad, bad),
            (Tone::Warn, not_run),
            (Tone::Busy, progress.running),
        ],
        progress.total(),
    )
}

fn figures(progress: &Progress) -> String {
    let (good, bad) = (number(progress.with(Outcome::Succeeded)), progress.failures());
    let failed = if bad > 0 { format!(", {} failed", number(bad)) } else { String::new() };
    format!("{good} of {} succeeded{failed}", number(progress.total()))
}

pub(super) fn summary(Listed { job, progress }: &Listed, now: i64) -> Markup {
    html! {
        a.summary href={ "jobs/" (job.jid) } {
            span.title { strong { (title(job)) } (standing(job, progress.as_ref())) }
            @if let Some(progress) = progress { (bar(progress)) }
            span.about {
                @if let Some(progress) = progress { (figures(progress)) " · " }
                bdi { (who(&job.request())) } ", " (began(job, now))
            }
        }
    }
}

pub(super) fn table(all: &[Listed], now: i64) -> Markup {
    let rows = html! {
        @for Listed { job, progress } in all {
            @let request = masked(job);
            tr {
                td { a.id href={ "jobs/" (job.jid) } { (title(job)) } " " span.about.prose { (text::cut(words(arguments(&request)), 80)) } }
                td { (standing(job, progress.as_ref())) }
                td { span.prose { (target(job, &request)) } }
                td { @if let Some(progress) = progress.filter(|_| !job.is_on_master()) { span.progress { (bar(&progress)) span.about { (figures(&progress)) } } } }
                td { (who(&request)) }
                td { (began(job, now)) }
            }
        }
    };
    ui::table("Jobs", &["Job", "Outcome", "Target", "Devices", "By", "Started"], rows)
}

pub(in crate::console) async fn page(visit: &Visit<'_>) -> Result<Page> {
    let (fields, kind) = (&visit.fields, visit.fields.text("kind"));
    let name = fields.text("fun").trim();
    let pattern = if has_wildcards(name) { name.into() } else { format!("*{name}*") };
    let wanted = |job: &JobRecord| {
        glob(&pattern, &job.function)
            && match kind {
                "open" => job.finished.is_none(),
                "master" => job.is_on_master(),
                "all" => true,
                _ => !job.is_on_master(),
            }
    };
    let (all, next) = list(visit, fields.parsed("before"), kind == "rollouts", 30, wanted).await?;
    let kinds = [
        ("", "On devices"),
        ("open", "Under way"),
        ("rollouts", "Rollouts"),
        ("master", "On the master"),
        ("all", "All"),
    ];
    let body = html! {
        (ui::heading("Jobs", "All that the job cache has, newest first.", html! { @if visit.clients.local { a.button.primary href="run" { "Run" } } }))
        form.filters #search action="jobs" role="search" data-preview {
            div.wide { (Input { name: "fun", label: "Function", value: name, example: "state.*", form: "search", ..Input::default() }) }
            (ui::select("kind", "Kind", kind, &kinds))
        }
        div.card #jobs {
            @if !all.is_empty() { (table(&all, visit.now())) }
            @else if next.is_some() { (ui::empty("None among these jobs", "Go on to older ones, or change the search.")) }
            @else { (ui::empty("No jobs", html! { "Change the search, or " a href="run" { "run one" } "." })) }
            (ui::older(fields.has("before").then(|| fields.without(&["before"]).link("jobs")), next.map(|jid| fields.with("before", jid).link("jobs"))))
        }
        (Command::runner("jobs.list_jobs"))
    };
    Ok(Page::new("Jobs", "Jobs", body))
}
