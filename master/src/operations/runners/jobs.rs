//! The job cache.

use std::ops::Range;

use jiff::civil::DateTime;
use pinch_client::request::JobRequest;
use pinch_pattern::glob;
use pinch_proto::{Ending, Jid, Outcome, REVERTED};
use pinch_runtime::{Args, OneOrMany};
use pinch_value::{Map, Value, map};

use super::{Context, runners};
use crate::events::weight;
use crate::limits::{LISTED_JOB_BYTES, LISTED_JOBS};
use crate::operations::{Action, Answer, Operations, Tree};
use crate::store::{JobRecord, State, TargetRecord};

/// Targets whose notes a lookup shows.
const NOTED_TARGETS: usize = 20;

pub(super) const EVER: Range<Jid> = Jid(0)..Jid(u64::MAX);

pub(super) async fn find(
    cx: &Context,
    jid: &str,
) -> Result<(JobRecord, Vec<TargetRecord>), String> {
    let jid: Jid = jid.parse()?;
    cx.store.current().await;
    cx.job_for(&cx.principal, jid).await?.ok_or(format!("job {jid} is not in the job cache"))
}

/// Refuses a caller who could not have started the whole of a job. One's own can always be stopped.
pub(super) async fn may_steer(cx: &Context, jid: &str, is_stopping: bool) -> Result<(), String> {
    if cx.principal.is_owner() {
        return Ok(());
    }
    cx.jobs.store_changes(None);
    let (seen, _) = find(cx, jid).await?;
    let (job, targets) =
        cx.store.job_with_targets(seen.jid).await?.ok_or("it has left the job cache")?;
    let (stored, targets) = (job.request(), Vec::from_iter(targets.into_iter().map(|it| it.agent)));
    cx.principal.acts_on(&targets);
    if is_stopping && cx.principal.has_started(&stored) {
        return Ok(());
    }
    let asked = JobRequest::from_stored(stored)?;
    let (request, args) = (asked.clone().into_map(), Args::from_list(asked.args.clone()));
    let action = match asked.function.strip_prefix("runner.").filter(|_| job.is_on_master()) {
        Some(runner) => cx.call_of(runner, &args),
        None => Action::Job {
            function: &asked.function,
            args: &asked.args,
            targets: &targets,
            request: &request,
        },
    };
    Ok(cx.allows(&cx.principal, action)?)
}

/// When a job began, on the scale of jids. One that an agent began gets its jid only when its
/// result arrives, so the agent's word is taken for any earlier time.
fn began(jid: Jid, request: &Map) -> Jid {
    let said = request.get("began").and_then(Value::as_int).and_then(|time| time.try_into().ok());
    Jid(said.map_or(jid.0, |time: u64| time.min(jid.0)))
}

/// Salt's description of a job.
pub(super) fn describe(job: &JobRecord) -> Map {
    let mut request = job.request();
    let began = began(job.jid, &request);
    let mut take =
        |key, default: Value| request.remove(key).filter(|it| !it.is_null()).unwrap_or(default);
    let mut described = map! {
        "Function" => &job.function,
        "Arguments" => take("arg", Value::List(Vec::new())),
        "Target" => take("tgt", Value::Null),
        "Target-type" => take("tgt_type", "glob".into()),
        "User" => take("user", "unknown".into()),
        "StartTime" => began.time().strftime("%Y, %b %d %H:%M:%S.%6f").to_string(),
    };
    for (key, name) in
        [("metadata", "Metadata"), ("schedule", "Schedule"), ("first_jid", "First-jid")]
    {
        described.extend(request.remove(key).map(|value| (name, value)));
    }
    described
}

/// What a target gave. Where it gave nothing and never will, that is said in words.
fn returned(jid: Jid, target: &TargetRecord) -> Option<Tree> {
    let why = match (target.state, &target.status) {
        _ if target.length > 0 => return Some(Tree::Return(jid, target.agent.clone())),
        (State::Ended(outcome), Some(status)) => format!("{outcome}: {}", status.note),
        (
            State::Ended(outcome @ (Outcome::Expired | Outcome::Cancelled | Outcome::Skipped)),
            None,
        ) => {
            format!("{outcome}: the job was not run")
        }
        _ => return None,
    };
    Some(Tree::Value(format!("Minion did not return. [{why}]").into()))
}

pub(super) fn state_name(state: State) -> &'static str {
    match state {
        State::Ready | State::Parked => "waiting",
        State::Sent(_) => "running",
        State::Ended(outcome) => outcome.name(),
    }
}

/// Whether the function ran to its end with code 0, in time or not.
pub(super) fn succeeded(target: &TargetRecord) -> bool {
    target.status.as_ref().is_some_and(|it| it.ending == Ending::Returned && it.retcode == 0)
}

/// What has gone wrong on targets whose returns do not show it, such as a health check that failed.
fn hidden_failures(targets: &[TargetRecord]) -> Option<String> {
    let line = |target: &TargetRecord| {
        let (State::Ended(outcome), Some(status)) = (target.state, &target.status) else {
            return None;
        };
        let is_plain = outcome == Outcome::Failed && status.note.is_empty();
        let note =
            if status.note.is_empty() { String::new() } else { format!(": {}", status.note) };
        let note = note.replacen(REVERTED, "", usize::from(status.is_reverted()));
        (target.length > 0 && outcome != Outcome::Succeeded && !is_plain)
            .then(|| format!("Minion {} ended as {outcome}{note}", target.agent))
    };
    let mut lines: Vec<_> = targets.iter().filter_map(line).collect();
    let more = lines.len().saturating_sub(NOTED_TARGETS);
    lines.truncate(NOTED_TARGETS);
    lines.extend((more > 0).then(|| format!("{more} more did; see jobs.list_job")));
    (!lines.is_empty()).then(|| lines.join("\n"))
}

fn entries(map: Map) -> Vec<(String, Tree)> {
    map.into_iter().map(|(key, value)| (key.to_string(), Tree::Value(value))).collect()
}

fn in_full(job: &JobRecord, targets: &[TargetRecord]) -> Vec<(String, Tree)> {
    let result = |target: &TargetRecord| {
        let status = target.status.as_ref();
        let mut result = map! {
            "retcode" => status.map_or(1, |status| status.retcode),
            "success" => succeeded(target),
            "outcome" => state_name(target.state),
        };
        result.extend(status.filter(|it| !it.note.is_empty()).map(|it| ("note", &it.note)));
        let mut result = entries(result);
        result.insert(0, ("return".into(), returned(job.jid, target)?));
        Some((target.agent.to_string(), Tree::Map(result)))
    };
    let mut described = describe(job);
    described.insert("Minions", targets.iter().map(|it| it.agent.as_str()).collect::<Value>());
    let mut described = entries(described);
    described.push(("Result".into(), Tree::Map(targets.iter().filter_map(result).collect())));
    described
}

/// The newest jobs that pass a test, oldest first, and whether there were more than `most` or than
/// there is room for.
pub(super) async fn newest(
    cx: &Context,
    span: Range<Jid>,
    only_rollouts: bool,
    most: usize,
    wanted: impl Fn(&JobRecord) -> Option<Map>,
) -> Result<(Vec<(Jid, Map)>, bool), String> {
    let (mut found, mut bytes, mut is_cut, mut before) = (Vec::new(), 0, false, span.end);
    let store = cx.store.current().await;
    while !is_cut && before > span.start {
        let page = store.jobs_before(before, only_rollouts).await?;
        before = page.last().map_or(span.start, |job| job.jid);
        for job in page.into_iter().filter(|job| span.contains(&job.jid)) {
            let job = cx.listed_for(&cx.principal, job).await?;
            let Some((jid, job)) = job.and_then(|job| Some((job.jid, wanted(&job)?))) else {
                continue;
            };
            bytes += job.values().map(weight).sum::<usize>();
            is_cut = found.len() == most || bytes > LISTED_JOB_BYTES;
            if is_cut {
                break;
            }
            found.push((jid, job));
        }
    }
    found.reverse();
    Ok((found, is_cut))
}

fn only_the_newest(count: usize) -> String {
    format!("Only the newest {count} jobs are listed; narrow the search")
}

pub(super) fn listing((jobs, is_cut): (Vec<(Jid, Map)>, bool)) -> Answer {
    let notice = is_cut.then(|| only_the_newest(jobs.len()));
    let entries = jobs.into_iter().map(|(jid, job)| (jid.to_string(), Tree::Value(job.into())));
    Answer { notice, ..Tree::Map(entries.collect()).into() }
}

/// A time in UTC, as `2026-12-25 13:00` or as a job's `StartTime`.
pub(super) fn jid_at(text: &str) -> Result<Jid, String> {
    let read = |format| DateTime::strptime(format, text);
    let civil = text.parse::<DateTime>().or_else(|_| read("%Y, %b %d %H:%M:%S%.f"));
    let civil = civil.or_else(|_| read("%Y, %b %d %H:%M"));
    let time = civil.and_then(|civil| jiff::tz::Offset::UTC.to_timestamp(civil));
    let time = time.map_err(|_| format!("{text:?} is not a time such as \"2026-12-25 13:00\""))?;
    Ok(Jid(time.as_microsecond().max(0) as u64))
}

fn matches(patterns: &OneOrMany<String>, text: &str) -> bool {
    let mut each = patterns.0.iter().flat_map(|list| list.split(','));
    patterns.0.is_empty() || each.any(|pattern| glob(pattern.trim(), text))
}

/// What the jobs in a listing must have. An empty part asks for nothing.
struct Search {
    function: OneOrMany<String>,
    target: OneOrMany<String>,
    metadata: Map,
}

impl Search {
    /// Describes a job if it is wanted.
    fn test(&self, job: &JobRecord) -> Option<Map> {
        let job = matches(&self.function, &job.function).then(|| describe(job))?;
        let target = job.get("Target").unwrap_or(&Value::Null);
        let listed = target.as_list().unwrap_or(std::slice::from_ref(target));
        let has_target = listed.iter().any(|target| matches(&self.target, &target.to_string()));
        let metadata = job.get("Metadata").and_then(Value::as_map);
        let has = |(key, value)| metadata.and_then(|it| it.get_key(key)) == Some(value);
        let has_metadata = self.metadata.is_empty() || self.metadata.iter().any(has);
        (has_target && has_metadata).then_some(job)
    }
}

async fn under_its_jid(cx: &Context, jid: String) -> Result<Tree, String> {
    let (job, targets) = find(cx, &jid).await?;
    Ok(Tree::Map(vec![(jid, Tree::Map(in_full(&job, &targets)))]))
}

runners! {
    on Operations;

    /// Returns what each target of a job gave. With `missing`, the others are listed too.
    "jobs.lookup_jid" fn lookup_jid(cx, jid: String, returned: bool = true, missing: bool = false) -> Answer {
        let (job, targets) = find(cx, &jid).await?;
        let entry = |target: &TargetRecord| {
            let tree = match self::returned(job.jid, target) {
                Some(tree) => returned.then_some(tree)?,
                None => missing.then(|| Tree::Value("Minion did not return".into()))?,
            };
            Some((target.agent.to_string(), tree))
        };
        let outputters = targets.iter().filter_map(|target| Some(&target.status.as_ref()?.outputter));
        let outputter = outputters.max().filter(|name| !name.is_empty()).cloned();
        Ok(Answer { outputter, notice: hidden_failures(&targets), ..Tree::Map(targets.iter().filter_map(entry).collect()).into() })
    }

    /// Describes a job, with each target's return, code and outcome.
    "jobs.list_job" fn list_job(cx, jid: String) -> Tree {
        let (job, targets) = find(cx, &jid).await?;
        let mut described = in_full(&job, &targets);
        described.insert(0, ("jid".into(), Tree::Value(jid.into())));
        Ok(Tree::Map(described))
    }

    /// As `jobs.list_job`, under the jid.
    "jobs.print_job" fn print_job(cx, jid: String) -> Tree {
        under_its_jid(cx, jid).await
    }

    /// As `jobs.print_job`, for the newest job that the searches find; `False` if there is none.
    "jobs.last_run" fn last_run(
        cx,
        function: OneOrMany<String> = OneOrMany::default(),
        target: OneOrMany<String> = OneOrMany::default(),
        metadata: Map = Map::new(),
    ) -> Tree {
        let search = Search { function, target, metadata };
        match newest(cx, EVER, false, 1, |job| search.test(job)).await?.0.pop() {
            Some((jid, _)) => under_its_jid(cx, jid.to_string()).await,
            None => Ok(Tree::Value(false.into())),
        }
    }

    /// Lists the jobs in the cache. The searches are globs; the times are UTC, as `2026-12-25 13:00`.
    "jobs.list_jobs" fn list_jobs(
        cx,
        search_function: OneOrMany<String> = OneOrMany::default(),
        search_target: OneOrMany<String> = OneOrMany::default(),
        search_metadata: Map = Map::new(),
        start_time: Option<String> = None,
        end_time: Option<String> = None,
    ) -> Answer {
        let start = start_time.as_deref().map_or(Ok(EVER.start), jid_at)?;
        let end = end_time.as_deref().map_or(Ok(EVER.end), jid_at)?;
        let search = Search { function: search_function, target: search_target, metadata: search_metadata };
        let is_in_span = |job: &JobRecord| (start..end) == EVER || (start..end).contains(&began(job.jid, &job.request()));
        let wanted = |job: &JobRecord| is_in_span(job).then(|| search.test(job)).flatten();
        // A job's jid may be any time after its start.
        newest(cx, start..EVER.end, false, LISTED_JOBS, wanted).await.map(listing)
    }

    /// Gives one page of `jobs`, newest first and each with its `State`. `next` is the next page's
    /// `before`, or None on the last. With `active`, only unfinished ones are listed.
    "jobs.list_page" fn list_page(
        cx,
        before: Option<String> = None,
        limit: u32 = 100,
        search_function: OneOrMany<String> = OneOrMany::default(),
        rollouts: bool = false,
        active: bool = false,
    ) -> Map {
        let end = before.map_or(Ok(EVER.end), |jid| jid.parse())?;
        let wanted = |job: &JobRecord| {
            let is_wanted = matches(&search_function, &job.function) && !(active && job.finished.is_some());
            let mut described = is_wanted.then(|| describe(job))?;
            described.insert("State", super::rollout::state(job));
            Some(described)
        };
        let most = LISTED_JOBS.min(limit as usize);
        let (jobs, is_cut) = newest(cx, EVER.start..end, rollouts, most, wanted).await?;
        let next = jobs.first().filter(|_| is_cut).map(|(jid, _)| jid.to_string());
        let jobs: Map = jobs.into_iter().rev().map(|(jid, job)| (jid.to_string(), job)).collect();
        Ok(map! { "jobs" => jobs, "next" => next })
    }

    /// Lists the newest `count` jobs.
    "jobs.list_jobs_filter" fn list_jobs_filter(cx, count: u32) -> Answer {
        let most = LISTED_JOBS.min(count as usize);
        let (jobs, is_cut) = newest(cx, EVER, false, most, |job| Some(describe(job))).await?;
        let notice = (is_cut && jobs.len() < count as usize).then(|| only_the_newest(jobs.len()));
        let with_jid = |(jid, mut job): (Jid, Map)| {
            job.insert("JID", jid.to_string());
            job
        };
        Ok(Answer { notice, ..jobs.into_iter().map(with_jid).collect::<Value>().into() })
    }

    /// Lists the jobs that have not finished, with the targets that run, wait and have returned.
    "jobs.active" fn active(cx) -> Tree {
        let mut entries = Vec::new();
        for record in cx.store.current().await.open_jobs().await? {
            let sight = cx.principal.sight(&record.request());
            let Some(record) = cx.listed_for(&cx.principal, record).await? else { continue };
            let (jobs, sight) = (cx.jobs.machine(), &sight);
            let Some(job) = jobs.job(record.jid) else { continue };
            let those = |wanted: fn(State) -> bool| {
                job.targets.iter().filter(move |it| wanted(it.state) && sight.shows(it.agent.as_str())).map(|it| it.agent.as_str())
            };
            // Salt gives each running target's pid, which the master here does not know.
            let running = those(|state| matches!(state, State::Sent(_))).map(|id| map! { id => () });
            let returned = those(|state| matches!(state, State::Ended(Outcome::Succeeded | Outcome::Failed | Outcome::Reverted)));
            let waiting = those(|state| matches!(state, State::Ready | State::Parked));
            let mut described = describe(&record);
            described.insert("Running", running.collect::<Value>());
            described.insert("Returned", returned.collect::<Value>());
            described.insert("Waiting", waiting.collect::<Value>());
            entries.push((record.jid.to_string(), Tree::Value(described.into())));
        }
        Ok(Tree::Map(entries))
    }

    /// Says for each target whether the job has succeeded there.
    "jobs.exit_success" fn exit_success(cx, jid: String) -> Map {
        let (_, targets) = find(cx, &jid).await?;
        Ok(targets.iter().map(|target| (target.agent.as_str(), succeeded(target))).collect())
    }
}
