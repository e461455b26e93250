//! The `cron` functions and states, through `crontab`.

mod tab;

use pinch_files::text::{decode, encode};
use pinch_os::accounts;
use pinch_runtime::{Cx, Error, Report, Result, Step, fail, functions, states};
use pinch_undo::recording;
use pinch_value::{Map, Value, map};

use self::tab::{Entry, Job, Tab, tidy_comment};
use crate::accounts::check_name;
use crate::tool::{self, Tool};
use crate::{check, source};

/// Each field of a schedule, with the range from which `random` picks.
const FIELDS: [(&str, u16, u16); 5] =
    [("minute", 0, 59), ("hour", 0, 23), ("daymonth", 1, 28), ("month", 1, 12), ("dayweek", 0, 6)];

functions! {
    /// Returns a user's crontab as text.
    Volatile "cron.raw_cron" fn raw_cron(cx, user: String) -> String {
        read(cx, &user)
    }

    /// Returns a user's crontab: the lines that are not managed, then variables and jobs.
    Volatile "cron.list_tab" fn list_tab(cx, user: String) -> Map {
        let tab = Tab::parse(&read(cx, &user)?);
        let (mut env, mut crons, mut special) = (Vec::new(), Vec::new(), Vec::new());
        for entry in tab.managed {
            match entry {
                Entry::Variable { name, value } => {
                    env.push(map! { "name" => name, "value" => value })
                }
                Entry::Job(job) if job.schedule.len() == 1 => special.push(describe(job)),
                Entry::Job(job) => crons.push(describe(job)),
                Entry::Other(_) => {}
            }
        }
        Ok(map! { "pre" => tab.own, "crons" => crons, "special" => special, "env" => env })
    }

    /// Sets a job, and returns "new", "updated" or "present".
    Durable "cron.set_job" fn set_job(
        cx, user: String, minute: String, hour: String, daymonth: String, month: String,
        dayweek: String, cmd: String, commented: bool = false, comment: Option<String> = None,
        identifier: Option<String> = None,
    ) -> &'static str {
        let schedule = vec![minute, hour, daymonth, month, dayweek];
        let job = Job { schedule, command: cmd, comment, identifier, commented };
        Ok(edit(cx, &user, false, &|tab| put(tab, &job))?.word("present"))
    }

    /// Sets a job with a schedule such as `@reboot`, and returns "new", "updated" or "present".
    Durable "cron.set_special" fn set_special(
        cx, user: String, special: String, cmd: String, commented: bool = false,
        comment: Option<String> = None, identifier: Option<String> = None,
    ) -> &'static str {
        let job = Job { schedule: vec![special], command: cmd, comment, identifier, commented };
        Ok(edit(cx, &user, false, &|tab| put(tab, &job))?.word("present"))
    }

    /// Removes a job, and returns "removed" or "absent".
    #[lacks = "minute hour daymonth month dayweek"]
    Durable "cron.rm_job" fn rm_job(
        cx, user: String, cmd: String, identifier: Option<String> = None,
    ) -> &'static str {
        Ok(edit(cx, &user, false, &|tab| remove(tab, &cmd, identifier.as_deref()))?.word("absent"))
    }

    /// Sets a variable, and returns "new", "updated" or "present".
    Durable "cron.set_env" fn set_env(
        cx, user: String, name: String, value: String = String::new(),
    ) -> &'static str {
        Ok(edit(cx, &user, false, &|tab| put_variable(tab, &name, Some(&value)))?.word("present"))
    }

    /// Removes a variable, and returns "removed" or "absent".
    Durable "cron.rm_env" fn rm_env(cx, user: String, name: String) -> &'static str {
        Ok(edit(cx, &user, false, &|tab| put_variable(tab, &name, None))?.word("absent"))
    }
}

states! {
    /// Keeps the command `name` in a user's crontab. The job is known by `identifier`, which is the
    /// command unless given. A field may be `random`, or `LOW:HIGH` for a random pick that then
    /// stays; `special` is a schedule such as `@reboot`.
    "cron.present" fn present(
        step, name: String, user: String = "root".into(), minute: String = "*".into(),
        hour: String = "*".into(), daymonth: String = "*".into(), month: String = "*".into(),
        dayweek: String = "*".into(), comment: Option<String> = None, commented: bool = false,
        identifier: Value = false.into(), special: Option<String> = None,
    ) {
        let schedule =
            special.map_or_else(|| vec![minute, hour, daymonth, month, dayweek], |it| vec![it]);
        let identifier = identifier_for(&name, &identifier);
        let job = Job { schedule, command: name.clone(), comment, identifier, commented };
        converge(step, "Cron", name.trim(), &user, "present", &|tab| put(tab, &job))
    }

    /// Removes a job. As in Salt, it is found by its identifier or command alone. The other
    /// arguments of `cron.present` are taken, so that one state can be turned into the other.
    #[ignores = "*"]
    "cron.absent" fn absent(
        step, name: String, user: String = "root".into(), identifier: Value = false.into(),
        special: Value = Value::Null, minute: Value = Value::Null, hour: Value = Value::Null,
        daymonth: Value = Value::Null, month: Value = Value::Null, dayweek: Value = Value::Null,
        comment: Value = Value::Null, commented: Value = Value::Null,
    ) {
        let _ = (special, minute, hour, daymonth, month, dayweek, comment, commented);
        let identifier = identifier_for(&name, &identifier);
        converge(step, "Cron", name.trim(), &user, "absent", &|tab| {
            remove(tab, &name, identifier.as_deref())
        })
    }

    /// Keeps a variable in a user's crontab.
    "cron.env_present" fn env_present(
        step, name: String, value: String = String::new(), user: String = "root".into(),
    ) {
        converge(step, "Cron env", &name, &user, "present", &|tab| {
            put_variable(tab, &name, Some(&value))
        })
    }

    /// Removes a variable from a user's crontab.
    "cron.env_absent" fn env_absent(step, name: String, user: String = "root".into()) {
        converge(step, "Cron env", &name, &user, "absent", &|tab| put_variable(tab, &name, None))
    }

    /// Makes the file `name` a user's whole crontab. It is fetched and rendered as by
    /// `file.managed`.
    #[lacks = "backup"]
    #[ignores = "*"]
    "cron.file" fn file(
        step, name: String, source_hash: Value = Value::Null, source_hash_name: Value = Value::Null,
        user: String = "root".into(), template: Value = Value::Null, context: Value = Value::Null,
        replace: bool = true, defaults: Value = Value::Null,
    ) {
        let old = if is_to_come(step, &user)? { String::new() } else { read(step, &user)? };
        if !replace && !old.is_empty() {
            return Ok(Report::unchanged(format!(
                "User {user} already has a crontab. No changes made"
            )));
        }
        let how = map! {
            "source" => name, "source_hash" => source_hash, "source_hash_name" => source_hash_name,
            "template" => template, "context" => context, "defaults" => defaults,
        };
        // cron wants a final newline, and would take a carriage return as part of a command.
        let new = crate::machine::join_lines(&crate::machine::lines(&source::rendered(step, how)?));
        if new == old {
            return Ok(Report::unchanged(format!(
                "Crontab for user {user} is in the correct state"
            )));
        }
        let changes = map! { "diff" => pinch_files::diff::unified(&old, &new) };
        if step.test {
            return Ok(Report::pending(
                format!("Crontab for user {user} is set to be updated"),
                changes,
            ));
        }
        write(step, &user, &new)?;
        Ok(Report::changed(format!("Crontab for user {user} was updated"), changes))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Change {
    None,
    New,
    Updated,
    Removed,
}

impl Change {
    fn word(self, unchanged: &'static str) -> &'static str {
        match self {
            Self::None => unchanged,
            Self::New => "new",
            Self::Updated => "updated",
            Self::Removed => "removed",
        }
    }
}

type Edit<'a> = &'a dyn Fn(&mut Tab) -> Result<Change>;

fn is_self(user: &str) -> Result<bool> {
    Ok(accounts::current_user()?.is_some_and(|it| it.name == user))
}

fn crontab(cx: &Cx, user: &str) -> Result<Tool> {
    let is_self = is_self(user)?;
    let mut tool = Tool::new(cx, "crontab");
    tool.option("-u", Some(check_name(user)?).filter(|_| !is_self));
    Ok(tool)
}

fn read(cx: &Cx, user: &str) -> Result<String> {
    let (mut text, mut complaint) = (Vec::new(), Vec::new());
    let exit = crontab(cx, user)?.arg("-l").command()?.stream(&mut text, &mut complaint)?;
    let complaint = String::from_utf8_lossy(&complaint);
    // Any other failure must not pass for an empty crontab, which would then replace the real one.
    let is_empty = ["no crontab for", "No such file"].iter().any(|it| complaint.contains(it));
    if exit.code != 0 && !is_empty {
        fail!("cannot read the crontab of {user}: {}", complaint.trim());
    }
    Ok(decode(text))
}

fn write(cx: &Cx, user: &str, text: &str) -> Result<()> {
    let what = format!("crontab of {user}");
    if recording::wants(&what) {
        let old = read(cx, user)?;
        let words =
            if is_self(user)? { &["crontab", "-"][..] } else { &["crontab", "-u", user, "-"] };
        tool::undo_by(cx, &what, words, Some(&encode(&old)))?;
    }
    crontab(cx, user)?.arg("-").stdin(&encode(text)).run().map(drop)
}

fn edit(cx: &Cx, user: &str, dry_run: bool, edit: Edit) -> Result<Change> {
    let mut tab = Tab::parse(&read(cx, user)?);
    let before = tab.clone();
    let change = edit(&mut tab)?;
    if tab == before {
        return Ok(Change::None);
    }
    if !dry_run {
        write(cx, user, &tab.to_string())?;
    }
    Ok(change)
}

/// Whether an edit would do nothing, by what the run has read before. One that would do something
/// reads the crontab afresh.
fn is_settled(cx: &Cx, user: &str, edit: Edit) -> bool {
    let text = crontab(cx, user).and_then(|mut tool| tool.arg("-l").recall(cx));
    let Some(before) = text.ok().map(|text| Tab::parse(&text)) else { return false };
    let mut tab = before.clone();
    edit(&mut tab).is_ok() && tab == before
}

/// Whether this is a test run in which an earlier state may bring the user, or cron itself.
fn is_to_come(step: &Step, user: &str) -> Result<bool> {
    Ok(step.test && (accounts::user_by_name(user)?.is_none() || !tool::exists(step, "crontab")))
}

fn converge(
    step: &Step,
    kind: &str,
    name: &str,
    user: &str,
    goal: &str,
    how: Edit,
) -> Result<Report> {
    let is_gone = goal == "absent" && accounts::user_by_name(user)?.is_none();
    let change = match is_gone || is_to_come(step, user)? {
        true => {
            Some(how(&mut Tab::default())?).filter(|it| *it == Change::New).unwrap_or(Change::None)
        }
        false if is_settled(step, user, how) => Change::None,
        false => edit(step, user, step.test, how)?,
    };
    let (verb, place) = match change {
        Change::None => return Ok(Report::unchanged(format!("{kind} {name} already {goal}"))),
        Change::New => ("added", format!(" to {user}'s crontab")),
        Change::Updated => ("updated", String::new()),
        Change::Removed => ("removed", format!(" from {user}'s crontab")),
    };
    if step.test {
        return Ok(Report::pending(format!("{kind} {name} is set to be {verb}"), Map::new()));
    }
    Ok(Report::changed(format!("{kind} {name} {verb}{place}"), map! { user => name }))
}

fn identifier_for(command: &str, given: &Value) -> Option<String> {
    match given {
        Value::Bool(false) => Some(command.trim().into()),
        Value::Null => None,
        other => Some(other.to_string().trim().into()),
    }
}

fn put(tab: &mut Tab, wanted: &Job) -> Result<Change> {
    let command = check::line("a cron job's command", wanted.command.trim())?;
    let identifier = wanted.identifier.as_deref().map(str::trim).filter(|it| !it.is_empty());
    check::line("identifier", identifier.unwrap_or_default())?;
    // A job that was known by its command is the same job once it is given an identifier.
    let is_renamed = |job: &Job| {
        job.identifier.as_deref() == Some(command)
            && job.command == command
            && schedule(&wanted.schedule, &job.schedule).is_ok_and(|it| it == job.schedule)
    };
    let jobs: Vec<_> = tab.jobs().collect();
    let at = (jobs
        .iter()
        .position(|job| identifier.is_some() && job.identifier.as_deref() == identifier))
    .or_else(|| jobs.iter().position(|job| job.is(command, identifier) || is_renamed(job)));
    let old = at.and_then(|at| jobs.into_iter().nth(at));
    let job = Job {
        schedule: schedule(&wanted.schedule, old.as_ref().map_or(&[], |job| &job.schedule))?,
        command: command.into(),
        comment: match &wanted.comment {
            Some(comment) => tidy_comment(comment),
            None => old.as_ref().and_then(|job| job.comment.clone()),
        },
        identifier: identifier.map(Into::into),
        commented: wanted.commented,
    };
    let alone = Tab { own: Vec::new(), managed: vec![Entry::Job(job.clone())] };
    if Tab::parse(&alone.to_string()) != alone {
        return Err(Error::invalid(format!(
            "{:?} with its command is not a cron job",
            job.schedule.join(" ")
        )));
    }
    let Some(old) = old else {
        tab.managed.push(Entry::Job(job));
        return Ok(Change::New);
    };
    *old = job;
    Ok(Change::Updated)
}

/// Settles the random fields, keeping an earlier pick.
fn schedule(wanted: &[String], old: &[String]) -> Result<Vec<String>> {
    let mut fields = Vec::new();
    for (at, (field, (name, low, high))) in wanted.iter().zip(FIELDS).enumerate() {
        let field = check::word(name, field.trim())?.to_lowercase();
        let range =
            field.split_once(':').and_then(|(low, high)| low.parse().ok().zip(high.parse().ok()));
        let Some((from, to)) = range.or((field == "random").then_some((low, high))) else {
            fields.push(field);
            continue;
        };
        let Some(span) = to.checked_sub(from) else {
            return Err(Error::invalid(format!("the range {field} of {name} is empty")));
        };
        let earlier = old.get(at).and_then(|it| it.parse().ok());
        let pick = u32::from_ne_bytes(source::random()?) % (u32::from(span) + 1) + u32::from(from);
        let kept = earlier.filter(|it| field == "random" || (from..=to).contains(it));
        fields.push(kept.map_or(pick, u32::from).to_string());
    }
    Ok(fields)
}

fn remove(tab: &mut Tab, command: &str, identifier: Option<&str>) -> Result<Change> {
    tab.managed.retain(|it| !matches!(it, Entry::Job(job) if job.is(command.trim(), identifier)));
    Ok(Change::Removed)
}

fn put_variable(tab: &mut Tab, name: &str, value: Option<&str>) -> Result<Change> {
    check::word_without("variable", name, "=#@*")?;
    let value = value.map(|it| check::line("a variable's value", it.trim())).transpose()?;
    Ok(match (tab.set_variable(name, value), value) {
        (_, None) => Change::Removed,
        (true, _) => Change::Updated,
        (false, _) => Change::New,
    })
}

fn describe(job: Job) -> Map {
    let mut about: Map = match job.schedule.as_slice() {
        [special] => map! { "spec" => special },
        fields => FIELDS.iter().map(|field| field.0).zip(fields).collect(),
    };
    about.extend(map! {
        "cmd" => job.command, "identifier" => job.identifier, "comment" => job.comment,
        "commented" => job.commented,
    });
    about
}
