//! `saltutil` functions on the jobs that are running here.

use pinch_runtime::{Cx, ErrorKind, Result, functions};
use pinch_value::{Map, Value, map};

const SIGKILL: i64 = 9;
const SIGTERM: i64 = 15;

fn running(cx: &Cx) -> Result<Vec<Value>> {
    match cx.host().daemon("jobs.running", Map::new()) {
        Ok(Value::List(jobs)) => Ok(jobs),
        Err(error) if error.kind != ErrorKind::Offline => Err(error),
        _ => Ok(Vec::new()),
    }
}

fn signal(cx: &Cx, jid: &str, signal: i64) -> Result<String> {
    Ok(match cx.host().daemon("jobs.signal", map! { "jid" => jid, "signal" => signal })? {
        Value::Null => String::new(),
        pid => format!("Signal {signal} sent to job {jid} at pid {pid}"),
    })
}

fn signal_all(cx: &Cx, number: i64) -> Result<Vec<String>> {
    let jobs = running(cx)?;
    jobs.iter()
        .filter_map(|job| job.get("jid")?.as_str())
        .map(|jid| signal(cx, jid, number))
        .collect()
}

functions! {
    /// Lists the other jobs that are running on this device.
    Volatile "saltutil.running" fn list(cx) -> Vec<Value> {
        running(cx)
    }

    /// Lists the running jobs whose function matches a glob.
    Volatile "saltutil.is_running" fn is_running(cx, fun: String) -> Vec<Value> {
        let mut jobs = running(cx)?;
        let function = |job: &Value| job.get("fun").map(Value::to_string).unwrap_or_default();
        jobs.retain(|job| pinch_pattern::glob(&fun, &function(job)));
        Ok(jobs)
    }

    /// Describes a running job, or returns an empty mapping.
    Volatile "saltutil.find_job" fn find_job(cx, jid: String) -> Value {
        let jid = Value::Str(jid);
        let found = running(cx)?.into_iter().find(|job| job.get("jid") == Some(&jid));
        Ok(found.unwrap_or_else(|| Map::new().into()))
    }

    /// Sends a signal, by number, to a job and all that it has started.
    Volatile "saltutil.signal_job" fn signal_job(cx, jid: String, sig: i64) -> String {
        signal(cx, &jid, sig)
    }

    /// Ends a job and all that it has started: SIGTERM now, and SIGKILL five seconds later.
    Volatile "saltutil.term_job" fn term_job(cx, jid: String) -> String {
        signal(cx, &jid, SIGTERM)
    }

    /// Sends SIGKILL to a job and all that it has started.
    Volatile "saltutil.kill_job" fn kill_job(cx, jid: String) -> String {
        signal(cx, &jid, SIGKILL)
    }

    /// Ends every other job, as `saltutil.term_job` does.
    Volatile "saltutil.term_all_jobs" fn term_all_jobs(cx) -> Vec<String> {
        signal_all(cx, SIGTERM)
    }

    /// Sends SIGKILL to every other job.
    Volatile "saltutil.kill_all_jobs" fn kill_all_jobs(cx) -> Vec<String> {
        signal_all(cx, SIGKILL)
    }
}
