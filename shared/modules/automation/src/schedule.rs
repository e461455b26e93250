//! `schedule.*`: looks at and edits the jobs that this device runs by itself.

use pinch_runtime::{Args, Cx, Error, Extra, Result, fail, functions};
use pinch_schedule::limits::JOBS;
use pinch_schedule::{Job, is_job_name};
use pinch_value::{Map, Value, map};

use crate::outcome::{Done, outcome, unchanged};
use crate::section::{ENABLED, Options, SCHEDULE};

functions! {
    /// Lists the scheduled jobs: all, or those `where` says, which is `pillar` or `opts`.
    #[lacks = "offline"]
    Volatile "schedule.list" fn list(
        cx,
        show_all: bool = false,
        show_disabled: bool = true,
        r#where: Option<String> = None,
        return_yaml: bool = true,
    ) -> Value {
        let (mut entries, edits) = (SCHEDULE.entries(cx, r#where.as_deref())?, SCHEDULE.edits(cx.config()));
        entries.retain(|name, entry| {
            let name = name.to_string();
            let Some(job) = entry.as_map_mut().filter(|_| is_job_name(&name)) else {
                return show_all || !name.starts_with("__");
            };
            let enabled = job_is_enabled(job);
            let saved = edits.saved.contains(&name) && !edits.passing.contains(&name);
            job.extend([(ENABLED, enabled), ("saved", saved)]);
            enabled || show_disabled
        });
        Ok(SCHEDULE.listing(entries, return_yaml))
    }

    /// Says why each job of the pillar and the config that would not run would not. `state.lint`
    /// asks this.
    Volatile "schedule.check" fn check(cx) -> Vec<String> {
        let mut faults = Vec::new();
        for (name, definition) in SCHEDULE.merged(cx.config(), &*cx.pillar()?) {
            let name = name.to_string();
            match is_job_name(&name).then(|| Job::parse(&name, &definition)) {
                Some(Ok(job)) if !cx.has_function(&job.function) => {
                    faults.push(format!("scheduled job {name:?}: {}", cx.unavailable(&job.function)));
                }
                Some(Err(fault)) => faults.push(fault.to_string()),
                _ => {}
            }
        }
        Ok(faults)
    }

    /// Adds a job. It takes the keys of a job in the config, with `job_args` and `job_kwargs` for
    /// `args` and `kwargs`. With `persist=False` it lasts until the agent next starts.
    Durable "schedule.add" fn add(cx, name: String, test: bool = false, persist: bool = true, kwargs: Extra) -> Map {
        outcome(add_job(cx, &name, kwargs.0, Options { test, persist }))
    }

    /// Changes the given keys of a job, and keeps the others. None removes a key.
    Durable "schedule.modify" fn modify(cx, name: String, test: bool = false, persist: bool = true, kwargs: Extra) -> Map {
        outcome(modify_job(cx, &name, kwargs.0, Options { test, persist }))
    }

    /// Removes a job. One that is in the config comes back when the agent next starts.
    #[lacks = "offline"]
    #[ignores = "*"]
    Durable "schedule.delete" fn delete(cx, name: String, test: bool = false, persist: bool = true) -> Map {
        outcome(delete_job(cx, &name, Options { test, persist }))
    }

    /// Removes every job that is not the pillar's.
    #[lacks = "offline"]
    #[ignores = "*"]
    Durable "schedule.purge" fn purge(cx, test: bool = false, persist: bool = true) -> Map {
        let (mut comments, mut changes) = (Vec::new(), Map::new());
        let entries = SCHEDULE.entries(cx, Some("opts"))?;
        for name in entries.keys().map(Value::to_string).filter(|name| is_job_name(name)) {
            let (comment, change) = delete_job(cx, &name, Options { test, persist })?;
            comments.push(comment);
            changes.extend(change);
        }
        Ok(map! { "comment" => comments, "changes" => changes, "result" => true })
    }

    /// Lets the schedule run again.
    #[ignores = "*"]
    Durable "schedule.enable" fn enable(cx, test: bool = false, persist: bool = true) -> Map {
        outcome(switch_all(cx, true, Options { test, persist }))
    }

    /// Stops the schedule. Runs that are under way go on.
    #[ignores = "*"]
    Durable "schedule.disable" fn disable(cx, test: bool = false, persist: bool = true) -> Map {
        outcome(switch_all(cx, false, Options { test, persist }))
    }

    /// Lets one job run again.
    #[ignores = "*"]
    Durable "schedule.enable_job" fn enable_job(cx, name: String, test: bool = false, persist: bool = true) -> Map {
        outcome(switch_job(cx, &name, true, Options { test, persist }))
    }

    /// Stops one job from running.
    #[ignores = "*"]
    Durable "schedule.disable_job" fn disable_job(cx, name: String, test: bool = false, persist: bool = true) -> Map {
        outcome(switch_job(cx, &name, false, Options { test, persist }))
    }

    /// Starts a job now, within its `maxrunning`. A disabled one takes `force`.
    Durable "schedule.run_job" fn run_job(cx, name: String, force: bool = false) -> Map {
        outcome(existing(cx, &name).and_then(|job| {
            if !force && !job_is_enabled(&job) {
                return unchanged(format!("Job {name} is disabled."));
            }
            cx.host().daemon("schedule.run", map! { "name" => &name })?;
            unchanged(format!("Scheduling Job {name} on minion."))
        }))
    }

    /// Keeps the changes that were made with `persist=False`.
    #[lacks = "test"]
    #[ignores = "*"]
    Durable "schedule.save" fn save(cx) -> Map {
        outcome(SCHEDULE.save(cx).and_then(|()| unchanged("Schedule (non-pillar items) saved.")))
    }

    /// Fetches the pillar's schedule again, and reads the saved one.
    Volatile "schedule.reload" fn reload(cx) -> Map {
        cx.call("saltutil.refresh_pillar", Args::default())?;
        outcome(cx.host().daemon("duties.reload", Map::new()).and_then(|_| unchanged("Reloaded schedule on minion.")))
    }

    /// Returns when a job is next due, in the device's time zone.
    #[ignores = "*"]
    Volatile "schedule.show_next_fire_time" fn show_next_fire_time(cx, name: String) -> Map {
        Ok(match status(cx, &name)?.remove("_next_fire_time") {
            Some(time) => map! { "next_fire_time" => time, "result" => true },
            None => map! { "comment" => "next fire time not available.", "result" => true },
        })
    }

    /// Returns whether the schedule is on or, given a name, that job's definition.
    Volatile "schedule.is_enabled" fn is_enabled(cx, name: Option<String> = None) -> Value {
        let mut entries = SCHEDULE.entries(cx, None)?;
        let Some(name) = name else { return Ok(job_is_enabled(&entries).into()) };
        let mut job = entries.remove(&name).and_then(Value::into_map).unwrap_or_default();
        job.extend((!job.is_empty()).then(|| (ENABLED, job_is_enabled(&job))));
        Ok(job.into())
    }

    /// Returns a job's definition, with `_last_run`, `_next_fire_time`, and counts of its runs:
    /// `_running`, `_missed`, and `_skipped` for `maxrunning`. `_held` says it waits for the clock.
    #[lacks = "time_fmt=%Y-%m-%dT%H:%M:%S"]
    Volatile "schedule.job_status" fn job_status(cx, name: String) -> Map {
        let Some(Value::Map(mut job)) = SCHEDULE.entry(cx, &name)? else { return Ok(Map::new()) };
        job.extend(status(cx, &name)?);
        Ok(job)
    }
}

fn status(cx: &Cx, name: &str) -> Result<Map> {
    Ok(cx.host().daemon("schedule.status", map! { "name" => name })?.into_map().unwrap_or_default())
}

fn job_is_enabled(job: &Map) -> bool {
    job.get(ENABLED).is_none_or(Value::truthy)
}

pub(crate) fn find(cx: &Cx, name: &str) -> Result<Option<Map>> {
    let job = SCHEDULE.entry(cx, name)?.filter(|_| is_job_name(name));
    Ok(job.map(|job| job.into_map().unwrap_or_default()))
}

fn existing(cx: &Cx, name: &str) -> Result<Map> {
    find(cx, name)?.ok_or_else(|| Error::failed(format!("Job {name} does not exist.")))
}

/// Lays `given` over `base`, and spells out the defaults so that equal jobs compare equal.
pub(crate) fn build(name: &str, base: Map, given: Map) -> Map {
    let mut job =
        map! { "name" => name, ENABLED => true, "jid_include" => true, "maxrunning" => 1 };
    for (key, value) in base.into_iter().chain(given) {
        match key.as_str() {
            Some("job_args") => job.insert("args", value),
            Some("job_kwargs") => job.insert("kwargs", value),
            _ => job.insert(key, value),
        };
    }
    job.retain(|_, value| !value.is_null());
    job
}

pub(crate) fn store(cx: &Cx, name: &str, job: Map, options: Options) -> Result<()> {
    if !is_job_name(name) {
        fail!("{name:?} cannot be a job's name");
    }
    let entries = SCHEDULE.entries(cx, None)?;
    if !entries.contains(name) && entries.len() >= JOBS {
        fail!("a schedule holds at most {JOBS} jobs");
    }
    let job = job.into();
    Job::parse(name, &job).map_err(Error::invalid)?;
    SCHEDULE.set(cx, name, &job, options)
}

fn add_job(cx: &Cx, name: &str, given: Map, options: Options) -> Result<Done> {
    if find(cx, name)?.is_some() {
        fail!("Job {name} already exists in schedule.");
    }
    store(cx, name, build(name, Map::new(), given), options)?;
    if options.test {
        return unchanged(format!("Job: {name} would be added to schedule."));
    }
    Ok((format!("Added job: {name} to schedule."), map! { name => "added" }))
}

fn modify_job(cx: &Cx, name: &str, given: Map, options: Options) -> Result<Done> {
    let old = build(name, existing(cx, name)?, Map::new());
    replace_job(cx, name, old.clone(), build(name, old, given), options)
}

pub(crate) fn replace_job(
    cx: &Cx,
    name: &str,
    old: Map,
    new: Map,
    options: Options,
) -> Result<Done> {
    if old == new {
        return unchanged(format!("Job {name} in correct state"));
    }
    store(cx, name, new.clone(), options)?;
    let comment = match options.test {
        true => format!("Job: {name} would be modified in schedule."),
        false => format!("Modified job: {name} in schedule."),
    };
    Ok((comment, map! { name => map! { "old" => old, "new" => new } }))
}

fn delete_job(cx: &Cx, name: &str, options: Options) -> Result<Done> {
    existing(cx, name)?;
    SCHEDULE.set(cx, name, &Value::Null, options)?;
    if options.test {
        return unchanged(format!("Job: {name} would be deleted from schedule."));
    }
    Ok((format!("Deleted Job {name} from schedule."), map! { name => "removed" }))
}

/// The word for a switch's new position, as it starts a sentence and within one.
pub(crate) fn position(on: bool) -> (&'static str, &'static str) {
    if on { ("Enabled", "enabled") } else { ("Disabled", "disabled") }
}

fn switch_all(cx: &Cx, on: bool, options: Options) -> Result<Done> {
    SCHEDULE.set(cx, ENABLED, &on.into(), options)?;
    let (opening, word) = position(on);
    if options.test {
        return unchanged(format!("Schedule would be {word}."));
    }
    Ok((format!("{opening} schedule on minion."), map! { "schedule" => word }))
}

fn switch_job(cx: &Cx, name: &str, on: bool, options: Options) -> Result<Done> {
    let mut job = existing(cx, name)?;
    job.insert(ENABLED, on);
    SCHEDULE.set(cx, name, &job.into(), options)?;
    let (opening, word) = position(on);
    if options.test {
        return unchanged(format!("Job: {name} would be {word} in schedule."));
    }
    Ok((format!("{opening} Job {name} in schedule."), map! { name => word }))
}
