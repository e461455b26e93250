//! `state.fetch`: what a run will need from the master, now.

use pinch_runtime::files::{Url, without_credentials};
use pinch_runtime::{Cx, Extra, Output, Result, functions};
use pinch_sls::engine::Plan;
use pinch_value::{Map, Value};

use super::options::Options;
use super::session::{Goal, Session};
use crate::run::attempt::Attempt;

functions! {
    /// Fetches the master's files that `state.apply` with the same arguments would, and applies
    /// nothing. They stay on the device until a run has used them. With `test=True` it fetches only
    /// what it must render, and returns how many `bytes` the rest would take on the link.
    Durable "state.fetch" fn fetch([cx, out], mods: Value = Value::Null, options: Extra) {
        fetch_for(cx, mods, options.0, out)
    }
}

fn fetch_for(cx: &Cx, mods: Value, given: Map, out: &mut dyn Output) -> Result<()> {
    let mut options = Options::new(cx, given)?;
    let is_test = std::mem::replace(&mut options.test, true);
    let syncs = options.sync_mods || !mods.truthy();
    let goal = if mods.truthy() { Goal::Files(mods) } else { Goal::Top(None) };
    let planned = Session::to_run(cx, &options)
        .and_then(|session| Ok((session.plan(session.high(goal, syncs)?)?, session)));
    let (plan, _session) = match planned {
        Ok(planned) => planned,
        Err(refusal) => return refusal.write(out),
    };
    cx.files().begin_foreseeing(is_test);
    let (from_web, missing) = foresee(cx, &plan);
    let mut result = cx.files().end_foreseeing()?;
    result.extend((!from_web.is_empty()).then_some(("from_web", from_web)));
    if !missing.is_empty() {
        result.insert("missing", missing);
        out.set_retcode(1);
    }
    Ok(out.value(result.into())?)
}

fn add_urls<'a>(value: &'a Value, schemes: &[&str], urls: &mut Vec<&'a str>) {
    match value {
        Value::Str(text) if schemes.iter().any(|it| text.starts_with(it)) => urls.push(text),
        Value::List(items) => items.iter().for_each(|item| add_urls(item, schemes, urls)),
        Value::Map(entries) => {
            entries.keys().chain(entries.values()).for_each(|it| add_urls(it, schemes, urls));
        }
        _ => {}
    }
}

/// Whether this is a `salt://` URL, alone or with its hash, at which the master has no file or folder.
fn is_missing(cx: &Cx, source: &Value, saltenv: &str) -> bool {
    let url = source.as_map().and_then(|it| it.keys().next()).unwrap_or(source).to_string();
    let Ok(Url::Salt { saltenv, path }) = Url::parse(&url, saltenv) else { return false };
    let inside = || cx.files().list(&saltenv, &[&path, "/"].concat());
    !path.is_empty()
        && matches!(cx.files().info(&url, &saltenv), Ok(None))
        && inside().is_ok_and(|it| it.files.is_empty() && it.folders.is_empty())
}

/// Tests each state that names a file of the master's, whatever its requisites. Returns the sources
/// that are on the web, which are left to the run, and those that a state needs and the master lacks.
fn foresee(cx: &Cx, plan: &Plan) -> (Vec<String>, Vec<String>) {
    let (mut from_web, mut missing) = (Vec::new(), Vec::new());
    for chunk in plan.ordered() {
        let (mut urls, mut others) = (Vec::new(), Vec::new());
        chunk.low.values().for_each(|value| add_urls(value, &["salt://"], &mut urls));
        for sources in ["source", "sources"].into_iter().filter_map(|key| chunk.low.get(key)) {
            add_urls(sources, &["http://", "https://", "ftp://"], &mut others);
        }
        from_web.extend(others.into_iter().map(without_credentials));
        if urls.is_empty() {
            continue;
        }
        let report = Attempt { cx, chunk, test: true }.probe();
        let is_due = report.result != Some(true) || chunk.function.starts_with("wait");
        let saltenv = chunk.low.str("saltenv").or(chunk.low.str("__env__")).unwrap_or("base");
        // These two say for themselves which of their sources they need, and what each replaces.
        if is_due && !matches!(&*chunk.module, "file" | "archive") {
            urls.iter().for_each(|url| cx.files().foresee(url, saltenv));
        }
        if let Some(source) = chunk.low.get("source").filter(|_| is_due) {
            let choices = source.as_list().unwrap_or(std::slice::from_ref(source));
            if choices.iter().all(|it| is_missing(cx, it, saltenv)) {
                let mut urls = Vec::new();
                add_urls(source, &["salt://"], &mut urls);
                missing.extend(urls.into_iter().map(str::to_owned));
            }
        }
    }
    (from_web, missing)
}
