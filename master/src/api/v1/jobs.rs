//! Jobs, and rollouts, which are jobs that start on a few devices at a time.

use jiff::tz::Offset;
use pinch_client::request::JobRequest;
use pinch_http::schema::Schema::{
    self, Any, Choice, Either, Flag, List, MapOf, Matching, Named, Number, Object, Text, Whole,
};
use pinch_http::schema::{Field, optional, required};
use pinch_http::{Problem, Result, StatusCode};
use pinch_proto::Jid;
use pinch_runtime::{Args, args};
use pinch_value::{Map, Value, map};

use super::releases::NAME as RELEASE;
use super::{
    COUNT, GET, JID, LIMIT, Paging, Resource, ask, ask_for, change, cursor, page_of, unfit,
};
use crate::api::answer::Part;
use crate::api::call::Call;
use crate::api::routes::Needs;
use crate::operations::StartOnce;

pub(super) const TARGET_TYPE: Field = optional(
    "target_type",
    Choice(&[
        "glob",
        "list",
        "label",
        "compound",
        "nodegroup",
        "pcre",
        "grain",
        "grain_pcre",
        "pillar",
        "pillar_pcre",
        "ipcidr",
    ]),
    "How the target is read: `glob` unless given, and `list` for a list.",
);

const SECONDS: Schema = Number(0.0, 366.0 * 86_400.0);
const SHARE: Schema = Either(&[Whole(1, 10_000_000), Matching("([1-9][0-9]?|100)%")]);
const KEY: &str = "Idempotency-Key";
const ID: Field = required("jid", JID, "The job's id.");

/// After the first six, the options of a job under their own names.
const REQUEST_FIELDS: &[Field] = &[
    required(
        "target",
        Either(&[Text, List(&Text)]),
        "The devices: an expression, or a list of ids.",
    ),
    TARGET_TYPE,
    required("function", Matching("[A-Za-z0-9_.-]{1,200}"), "Such as `state.apply`."),
    optional("args", List(&Any), "Its arguments by position, exactly as given."),
    optional("kwargs", MapOf(&Any), "Its arguments by name."),
    optional("metadata", MapOf(&Any), "The caller's own, kept with the job."),
    optional("timeout", SECONDS, "Seconds that a device may be silent before it is probed."),
    optional("deadline", SECONDS, "Seconds that the job may run on one device."),
    optional("queue", SECONDS, "Seconds that the job is held for devices that are away."),
    optional("subset", SHARE, "Only this many of the matching devices."),
    optional("batch", SHARE, "How many devices may have the job at once."),
    optional("batch_wait", SECONDS, "Seconds before a freed place in the batch is used again."),
    optional("canary", SHARE, "How many devices must succeed before any other starts."),
    optional("canary_target", Text, "Which devices may be canaries, as a compound target."),
    optional("canary_pause", Flag, "Pause when the canaries have passed."),
    optional("per_site", SHARE, "How many devices of one site may be down at once."),
    optional("site_label", Text, "The label that says which site a device is at."),
    optional(
        "window",
        Text,
        "When in a device's own day the job may start, such as `02:00-05:00`.",
    ),
    optional("release", RELEASE, "The release to roll out."),
    optional("max_failures", SHARE, "How many failures halt the job."),
    optional("failhard", Flag, "The first failure halts the job."),
    optional("health_check", Text, "A shell command that must succeed after the job."),
    optional("health_timeout", SECONDS, "Seconds for which that check is tried until it passes."),
    optional("soak", SECONDS, "Seconds for which it must then keep passing."),
    optional(
        "auto_revert",
        SECONDS,
        "Undo a state run unless the device connects afresh within these seconds.",
    ),
    optional("ret", Text, "The returners that get its returns."),
];

const STARTED: Schema = Named(
    "Started",
    &Object(&[
        ID,
        required("repeated", Flag, "Whether an earlier request with this key had started it."),
    ]),
);

const JOB: Schema = Named(
    "Job",
    &Object(&[
        ID,
        required(
            "state",
            Choice(&["running", "paused", "halted", "cancelled", "finished"]),
            "Where it stands.",
        ),
        required("function", Text, "What it runs."),
        required("args", List(&Any), "Its arguments by position."),
        required("kwargs", MapOf(&Any), "Its arguments by name."),
        required("target", Any, "Its target, as it was given."),
        required("target_type", Text, "How that was read."),
        required("user", Text, "Who started it."),
        required("started", Text, "When, in RFC 3339."),
        optional("metadata", Any, "What its caller has kept with it."),
        optional(
            "done",
            COUNT,
            "Devices on which it has ended. This and the rest are not in a list.",
        ),
        optional("running", COUNT, "Devices that have been sent it."),
        optional("not_started", COUNT, "Devices that wait for their turn."),
        optional("outcomes", MapOf(&COUNT), "How many devices have ended in each outcome."),
        optional("targets", MapOf(&List(&Text)), "The ids, by what has become of them."),
    ]),
);

const RETURN: Schema = Named(
    "Return",
    &Object(&[
        required("id", Text, "The device."),
        required("outcome", Text, "How the job has ended there, such as `succeeded`."),
        required("retcode", Whole(i32::MIN as i64, i32::MAX as i64), "The function's return code."),
        optional("note", Text, "What should be known beside the return."),
        required("return", Any, "What the function has returned, of any size."),
    ]),
);

const LIST: Resource = Resource {
    path: "/api/v1/jobs",
    name: "listJobs",
    about: "Lists the jobs in the cache, newest first",
    needs: Needs::Runner("jobs.list_page"),
    query: &[
        optional("function", Text, "Only those whose function this glob matches."),
        optional("active", Flag, "Only those that have not finished."),
        cursor(JID),
        LIMIT,
    ],
    answer: page_of!(JOB),
    run: |call, given| Box::pin(list(call, given, false)),
    ..GET
};

const START: Resource = Resource {
    method: "POST",
    path: "/api/v1/jobs",
    name: "startJob",
    about: "Starts a job, and does not wait for it",
    headers: &[optional(
        KEY,
        Matching("[!-~]{1,255}"),
        "A request that repeats one with this key starts nothing, and gets the same job.",
    )],
    body: Some(Named("JobRequest", &Object(REQUEST_FIELDS))),
    status: StatusCode::ACCEPTED,
    answer: Some(STARTED),
    makes: Some(("/api/v1/jobs", "jid")),
    run: |call, given| Box::pin(start(call, given)),
    ..GET
};

const SHOW: Resource = Resource {
    path: "/api/v1/jobs/{jid}",
    name: "getJob",
    about: "Shows a job, with what has become of each device",
    needs: Needs::Runner("rollout.show"),
    parts: &[ID],
    answer: Some(JOB),
    run: |call, _| Box::pin(async { find(call).await.map(Part::Value) }),
    ..GET
};

const STEER: Resource = Resource {
    method: "POST",
    parts: &[ID],
    status: StatusCode::NO_CONTENT,
    run: |call, _| {
        Box::pin(async { change(call, args![call.part()], find(call)).await.map(Part::Value) })
    },
    ..GET
};

pub(super) const RESOURCES: &[Resource] = &[
    LIST,
    START,
    SHOW,
    Resource {
        path: "/api/v1/jobs/{jid}/returns",
        name: "listReturns",
        about: "Lists what the devices have returned so far, by id",
        needs: Needs::Runner("jobs.list_job"),
        parts: &[ID],
        query: &[cursor(Text), LIMIT],
        answer: page_of!(RETURN),
        run: |call, given| Box::pin(list_returns(call, given)),
        ..GET
    },
    Resource {
        path: "/api/v1/jobs/{jid}/returns/{id}",
        name: "getReturn",
        about: "Gives what one device has returned",
        needs: Needs::Runner("jobs.list_job"),
        parts: &[ID, required("id", Text, "The device's id.")],
        answer: Some(RETURN),
        run: |call, _| Box::pin(one_return(call)),
        ..GET
    },
    Resource {
        path: "/api/v1/jobs/{jid}/cancel",
        name: "cancelJob",
        about: "Cancels a job: devices that wait never run it, and those that run it are stopped",
        needs: Needs::Runner("rollout.cancel"),
        ..STEER
    },
    Resource {
        path: "/api/v1/rollouts",
        name: "listRollouts",
        about: "Lists the jobs that are rollouts, newest first",
        run: |call, given| Box::pin(list(call, given, true)),
        ..LIST
    },
    Resource {
        path: "/api/v1/rollouts",
        name: "startRollout",
        about: "Starts a job in batches, of a tenth of its devices unless `batch` is given",
        makes: Some(("/api/v1/rollouts", "jid")),
        run: |call, mut given| {
            given.extend((!given.contains("batch")).then_some(("batch", "10%")));
            Box::pin(start(call, given))
        },
        ..START
    },
    Resource { path: "/api/v1/rollouts/{jid}", name: "getRollout", ..SHOW },
    Resource {
        path: "/api/v1/rollouts/{jid}/pause",
        name: "pauseRollout",
        about: "Starts no more devices until the rollout is resumed",
        needs: Needs::Runner("rollout.pause"),
        ..STEER
    },
    Resource {
        path: "/api/v1/rollouts/{jid}/resume",
        name: "resumeRollout",
        about: "Goes on with a paused rollout, or approves its canaries",
        needs: Needs::Runner("rollout.resume"),
        ..STEER
    },
    Resource {
        path: "/api/v1/rollouts/{jid}/cancel",
        name: "cancelRollout",
        about: "Cancels a rollout",
        needs: Needs::Runner("rollout.cancel"),
        ..STEER
    },
    Resource {
        method: "POST",
        path: "/api/v1/rollouts/{jid}/retry",
        name: "retryRollout",
        about: "Runs a finished job again where it has failed, as a new job",
        needs: Needs::Runner("rollout.retry"),
        parts: &[ID],
        query: &[optional("not_started", Flag, "Also where it never ran.")],
        status: StatusCode::ACCEPTED,
        answer: Some(Object(&[ID])),
        makes: Some(("/api/v1/rollouts", "jid")),
        run: |call, given| Box::pin(retry(call, given)),
        ..GET
    },
];

/// From Salt's description of a job.
fn plain(jid: &str, mut job: Map) -> Map {
    let mut take = |key| job.remove(key).unwrap_or_default();
    let Args { positional, named } =
        Args::from_list(take("Arguments").as_list().unwrap_or_default().into());
    let started =
        jiff::civil::DateTime::strptime("%Y, %b %d %H:%M:%S%.f", take("StartTime").to_string());
    let started = started.and_then(|time| Offset::UTC.to_timestamp(time)).unwrap_or_default();
    map! {
        "jid" => jid,
        "state" => take("State"),
        "function" => take("Function"),
        "args" => positional,
        "kwargs" => named,
        "target" => take("Target"),
        "target_type" => take("Target-type").to_string(),
        "user" => take("User").to_string(),
        "started" => started.to_string(),
        "metadata" => take("Metadata"),
    }
}

async fn find(call: &Call<'_>) -> Result<Value> {
    let shown = ask_for(call, "rollout.show", args![call.part()], StatusCode::NOT_FOUND).await?;
    let mut shown = shown.into_value().into_map().unwrap_or_default();
    let mut job =
        plain(call.part(), shown.remove("job").and_then(Value::into_map).unwrap_or_default());
    job.extend(shown);
    Ok(job.into())
}

async fn list(call: &Call<'_>, mut given: Map, rollouts: bool) -> Result<Part> {
    let (limit, function) = (Paging::take(&mut given.clone()).limit, given.remove("function"));
    let (before, active) = (given.remove("cursor"), given.remove("active"));
    let args = args![; before = before, limit = limit, search_function = function, rollouts = rollouts, active = active];
    let mut page = ask(call, args, StatusCode::CONFLICT).await?.into_map().unwrap_or_default();
    let jobs = page.remove("jobs").and_then(Value::into_map).unwrap_or_default().into_iter();
    let items: Value = jobs
        .map(|(jid, job)| plain(&jid.to_string(), job.into_map().unwrap_or_default()))
        .collect();
    Ok(map! { "items" => items, "next" => page.remove("next") }.into())
}

async fn start(call: &Call<'_>, mut given: Map) -> Result<Part> {
    let [key, target, kind, function, args, kwargs] =
        [KEY, "target", "target_type", "function", "args", "kwargs"]
            .map(|name| given.remove(name).unwrap_or_default());
    let mut args = Args::from_list(args.as_list().unwrap_or_default().into());
    args.named.extend(kwargs.into_map().unwrap_or_default());
    let kind = if kind.is_null() && target.as_list().is_some() { "list".into() } else { kind };
    given.extend(
        map! { "tgt" => target, "tgt_type" => kind, "fun" => function, "arg" => args.into_list() },
    );
    let job = JobRequest::from_map(given).map_err(|why| Problem::new(StatusCode::CONFLICT, why))?;
    let started = call.execute(StartOnce { key: key.as_str().map(Into::into), job }).await?;
    let (jid, repeated): (Jid, bool) =
        started.ok_or_else(|| unfit(format!("this {KEY} was used for another request")))?;
    Ok(map! { "jid" => jid.to_string(), "repeated" => repeated }.into())
}

async fn retry(call: &Call<'_>, given: Map) -> Result<Part> {
    let jid = change(call, Args { named: given, ..args![call.part()] }, find(call)).await?;
    Ok(map! { "jid" => jid }.into())
}

/// The returns stay in the store until they are written.
async fn returns(
    call: &Call<'_>,
    wanted: impl Fn(&str) -> bool,
    most: usize,
) -> Result<Vec<(String, Part)>> {
    let job = ask_for(call, "jobs.list_job", args![call.part()], StatusCode::NOT_FOUND).await?;
    let results = job.get("Result").map_or(&[][..], Part::entries).iter();
    let shape = |(id, result): &(String, Part)| {
        let fields = ["outcome", "retcode", "note", "return"].into_iter();
        let fields = fields.filter_map(|key| Some((key.into(), result.get(key)?.clone())));
        (id.clone(), Part::Map([("id".into(), id.into())].into_iter().chain(fields).collect()))
    };
    Ok(results.filter(|(id, _)| wanted(id)).take(most).map(shape).collect())
}

async fn list_returns(call: &Call<'_>, mut given: Map) -> Result<Part> {
    let paging = Paging::take(&mut given);
    let mut found = returns(call, |id| paging.is_past(id), paging.limit + 1).await?;
    let is_cut = found.len() > paging.limit;
    found.truncate(paging.limit);
    let next = found.last().filter(|_| is_cut).map(|(id, _)| id.clone());
    let items = Part::List(found.into_iter().map(|(_, item)| item).collect());
    Ok(Part::map([("items", items), ("next", next.into())]))
}

async fn one_return(call: &Call<'_>) -> Result<Part> {
    let (id, missing) = (&call.parts[1], "has not returned anything for this job");
    let found = returns(call, |it| it == id, 1).await?.pop();
    found.map(|(_, item)| item).ok_or_else(|| Problem::not_found(format!("{id:?} {missing}")))
}

#[cfg(test)]
mod tests {
    use pinch_client::request::Options;

    #[test]
    fn every_option_of_a_job_is_in_the_document() {
        let mut declared: Vec<_> =
            super::REQUEST_FIELDS[6..].iter().map(|field| field.name).collect();
        let mut known = Options::NAMES.to_vec();
        declared.sort_unstable();
        known.sort_unstable();
        assert_eq!(declared, known);
    }
}
